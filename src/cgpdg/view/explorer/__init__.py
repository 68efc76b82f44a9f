"""A local page on which each variable is a card that answers to evidence."""
