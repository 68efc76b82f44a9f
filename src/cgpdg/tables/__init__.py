"""Frames and files to coded arrays, and back."""
