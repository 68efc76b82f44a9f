"""Bayesian and Markov networks, and their compiler."""
