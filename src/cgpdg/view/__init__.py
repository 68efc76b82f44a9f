"""Pictures, notebook display and the explorer page."""
