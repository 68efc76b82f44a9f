"""What a recursion says of each sequence as a whole."""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints

POSSIBLE = -1


class Scores(NamedTuple):
    """For each sequence, a log probability, the point masses hit, and its first impossible step or POSSIBLE."""

    log_probs: Floats
    matches: Floats
    failures: Ints

    @classmethod
    def blank(cls, n: int) -> "Scores":
        failures = np.empty(n, np.int64)
        failures.fill(POSSIBLE)
        return cls(np.zeros(n), np.zeros(n), failures)

    def joined(self, other: "Scores") -> "Scores":
        """Those of two independent parts of the same sequences."""
        # As an unsigned number, POSSIBLE comes after every step.
        failures = np.minimum(self.failures.view(np.uint64), other.failures.view(np.uint64)).view(np.int64)
        return Scores(self.log_probs + other.log_probs, self.matches + other.matches, failures)
