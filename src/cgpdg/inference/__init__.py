"""Posteriors, and the methods that all models share."""
