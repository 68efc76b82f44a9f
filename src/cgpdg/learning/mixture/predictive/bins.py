"""Narrow bins for the numbers on which a target jumps about, where no Gaussian could follow it.

A binned number has a hidden parent, which says which bin it is in. The latent classes differ in that parent's
probabilities, and share each bin's Gaussian.
"""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints

_MOST_BINS = 128
_LEAST_ROWS = 5  # of a bin, which must not give one row away
_MOST_BINNED = 6  # columns. Each is as slow to train as all the others together
_SMOOTH_DEGREE = 4  # of the polynomial in a number's rank that Gaussian classes can follow
_CLEAR = 2.2  # standard errors
_LEAST_GAIN = 0.01  # of the targets' variance
_REACH = 0.3  # of the way to the next bin: the least deviation, which leaves no number between two bins improbable


class Bins(NamedTuple):
    """A column's bins, in its standard units. A number on an edge is in the bin above it."""

    edges: Floats
    means: Floats
    stds: Floats

    @classmethod
    def of(cls, cells: Array, least_std: float) -> "Bins":
        """Half the edges are spaced by rows and half by distinct values, so a value that recurs gets its own bin."""
        ordered = np.sort(cells[~np.isnan(cells)]).astype(np.float64)
        firsts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
        shares = np.arange(_MOST_BINS // 2) / (_MOST_BINS // 2)
        by_rows = np.searchsorted(firsts, shares * len(ordered), "right") - 1
        chosen = np.union1d(by_rows, (shares * len(firsts)).astype(int))
        starts = [0]
        for first in (firsts if len(firsts) <= _MOST_BINS else firsts[chosen]).tolist():
            if starts[-1] + _LEAST_ROWS <= first <= len(ordered) - _LEAST_ROWS:
                starts.append(first)
        counts = np.diff([*starts, len(ordered)])
        means = np.add.reduceat(ordered, starts) / counts
        stds = np.sqrt(np.add.reduceat(np.square(ordered - means.repeat(counts)), starts) / counts)
        gaps = np.diff(means, prepend=-np.inf, append=np.inf)
        reaches = _REACH * np.minimum(gaps[:-1], gaps[1:])
        return cls(ordered[starts[1:]], means, np.maximum(np.maximum(stds, reaches), least_std))

    def codes(self, cells: Array) -> Ints:
        """Each cell's bin, or -1 for a gap."""
        return np.where(np.isnan(cells), -1, np.searchsorted(self.edges, cells, "right"))


def choose_bins(cells: Array, least_stds: Floats, residuals: Floats) -> dict[int, Bins]:
    """The bins of those of `cells[column, row]` that explain the most of a linear model's `residuals[output, row]`."""
    found = {}
    for j, column in enumerate(cells):
        seen = ~np.isnan(column)
        if seen.sum() > _LEAST_ROWS * _SMOOTH_DEGREE:
            bins = Bins.of(column, least_stds[j])
            if (gain := _gain(bins, bins.codes(column[seen]), residuals[:, seen]) / len(column)) > _LEAST_GAIN:
                found[j] = gain, bins
    return {j: found[j][1] for j in sorted(sorted(found, key=lambda j: -found[j][0])[:_MOST_BINNED])}


def _gain(bins: Bins, codes: Ints, residuals: Floats) -> float:
    """The sum of squares that the bins explain beyond a smooth curve, without bias. It is 0 if it may be chance."""
    counts = np.bincount(codes)
    ranks = (2 * counts.cumsum() - counts) / len(codes) - 1
    curves = np.column_stack([np.polynomial.legendre.legvander(ranks, _SMOOTH_DEGREE), bins.means, bins.means**2])
    roots = np.sqrt(counts)[:, None]
    sums = np.column_stack([np.bincount(codes, own) for own in residuals])
    smooth = curves @ np.linalg.lstsq(curves * roots, sums / roots, rcond=None)[0]
    rests = np.square(residuals - smooth.T[:, codes])
    squares = np.column_stack([np.bincount(codes, own) / counts for own in rests])
    gain = np.square((sums - smooth * counts[:, None]) / roots).sum() - squares.sum()
    # Two outputs of one label are the same but for their sign, so their errors add.
    return float(gain) if gain > _CLEAR * np.sqrt(2 * np.square(squares.sum(axis=1)).sum()) else 0.0
