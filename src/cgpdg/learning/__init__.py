"""Statistics, the one EM loop, and structure search."""
