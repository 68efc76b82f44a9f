"""Hidden Markov models."""

from cgpdg.sequence.hmm import HMM
from cgpdg.sequence.poisson import Poisson

__all__ = ["HMM", "Poisson"]
