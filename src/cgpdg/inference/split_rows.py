"""Rows of evidence whose likelihood is a sum over several others, such as one for each value of a count."""

import numpy as np

from cgpdg.core.arrays import Floats, Ints, places_within
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE, MATCHES
from cgpdg.inference.answer_layout import AnswerLayout, shares

_MARGIN = 1e-9  # keeps a draw within its own row, whatever the rounding in a running sum


class SplitRows:
    """The `answers` of some terms. Each row owns one or more, and the `owners` are in rising order."""

    def __init__(self, answers: Floats, owners: Ints) -> None:
        self._answers = answers
        self.owners = owners
        places = places_within(owners)
        self.firsts = np.flatnonzero(places == 0)
        """Each row's first term."""
        table = np.full((places.max() + 1, FIRST_ANSWER, len(self.firsts)), -np.inf)
        table[places, :, owners] = answers[:FIRST_ANSWER].T
        weights, self.matches, self.log_evidence = shares(table)
        self.weights: Floats = weights[places, owners]
        """Each term's share of its row, which is 0 in an impossible one."""

    def write(self, layout: AnswerLayout, out: Floats) -> None:
        """Each row's answers, with variances by the law of total variance."""
        is_used = self.weights > 0
        values = np.where(is_used, self._answers, 0.0)
        out[FIRST_ANSWER:] = self._mean(values[FIRST_ANSWER:])
        for row in layout.means:
            # A number on which the terms agree must stay exact.
            means = np.where(is_used, values[row], np.nan)
            out[row] = out[row].clip(np.fmin.reduceat(means, self.firsts), np.fmax.reduceat(means, self.firsts))
            out[row + 1] += self._mean(np.square(values[row] - out[row, self.owners]))
        out[MATCHES] = self.matches
        out[LOG_EVIDENCE] = self.log_evidence
        out[FIRST_ANSWER:, self.log_evidence == -np.inf] = np.nan

    def drawn(self, rows: Ints, rng: np.random.Generator) -> Ints:
        """One term for each of these possible rows."""
        bounds = self.weights.cumsum()
        starts = np.append(0.0, bounds)[self.firsts]
        return np.asarray(bounds.searchsorted(starts[rows] + rng.uniform(_MARGIN, 1 - _MARGIN, len(rows))))

    def _mean(self, values: Floats) -> Floats:
        return np.add.reduceat(values * self.weights, self.firsts, axis=-1)
