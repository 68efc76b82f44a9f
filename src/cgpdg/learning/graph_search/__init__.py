"""The search for one decision graph: find a forest, grow its nodes downward, then prune them upward."""
