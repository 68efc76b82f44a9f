"""Many categories that are each weakly tied to a few common factors, as ratings and questionnaires are.

Hundreds of latent classes are needed to cover those factors, and each then has too few rows for its own frequencies.
A Wiener filter keeps of each class's frequencies what lies along the factors, and takes the rest for noise.
"""

from collections.abc import Mapping

import numpy as np

from cgpdg.core.arrays import Floats, starts
from cgpdg.tables.coded import Coded

_MOST_ROWS = 1 << 14
_RAREST = 0.05  # times a state's own frequency: the least that the filter leaves it


class CommonFactors:
    """The principal components of the states of some discrete columns, whose frequencies are `margins`."""

    def __init__(self, margins: Mapping[str, Floats], coded: Coded, weights: Floats) -> None:
        self._names = list(margins)
        self._sizes = [len(margin) for margin in margins.values()]
        self._margins = np.concatenate(list(margins.values()))
        rows = slice(min(coded.n_rows, _MOST_ROWS))
        codes = np.array([coded.column(name)[rows] for name in margins]).repeat(self._sizes, axis=0)
        states = np.concatenate([np.arange(size) for size in self._sizes])
        is_seen = (codes >= 0) * np.sqrt(weights[rows], dtype=np.float32)
        margin = self._margins[:, None].astype(np.float32)
        deviations = ((codes == states[:, None]) - margin) / np.sqrt(margin) * is_seen
        covariance = deviations @ deviations.T / np.maximum(is_seen @ is_seen.T, np.finfo(np.float32).tiny)
        variances, directions = np.linalg.eigh(covariance.astype(np.float64))
        # Each column's frequencies add up to 1, which leaves one direction with no variance.
        self._noise = float(np.median(variances[len(margins) :]))
        # By Marchenko and Pastur's law, noise alone gives variances up to this edge.
        n_seen = np.square(is_seen).sum(axis=1).mean()
        edge = self._noise * (1 + np.sqrt((len(variances) - len(margins)) / max(n_seen, 1.0))) ** 2
        is_factor = variances > edge
        self._signals = variances[is_factor] - edge
        self._directions = directions[:, is_factor]

    def filtered(self, statistics: Mapping[str, Floats], rows: Floats, caution: float) -> dict[str, Floats]:
        """For each column, the frequencies that the factors expect in each class, which has so many `rows`.

        `caution` is a factor on the noise.
        """
        counts = np.hstack([statistics[name] for name in self._names])
        bounds = starts(self._sizes)
        seen = np.add.reduceat(counts, bounds[:-1], axis=1).repeat(self._sizes, axis=1)
        filled = np.maximum(rows[:, None] * seen.sum(axis=0) / rows.sum(), 1e-9)
        roots = np.sqrt(self._margins)
        scores = (counts - seen * self._margins) / filled / roots @ self._directions
        signals = rows[:, None] * self._signals
        scores *= signals / (signals + caution * max(self._noise, 1e-9))
        expected = np.maximum(self._margins + scores @ self._directions.T * roots, _RAREST * self._margins)
        return dict(zip(self._names, np.split(expected, bounds[1:-1], axis=1), strict=True))
