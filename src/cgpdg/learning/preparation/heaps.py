"""The values that a column keeps coming back to, such as round prices or the midpoints of bands, and their room.

Unlike an atom, a heap keeps its place in the column's order, and so its part in linear relations. Each one takes as
much of the Gaussian as it would if its rows were smeared over their surroundings, which is what a learner does to them.
"""

import numpy as np
import scipy

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.core.coding import Heap
from cgpdg.inference.scales import SINGLE, Scale
from cgpdg.learning.preparation.atoms import FEWEST_ROWS, NEIGHBOURS

_MOST_HEAPS = 48
_LEAST_SHARE = 0.002  # of the rows, in one heap
# In a short column many values only just make a heap, and a row at one of them was likelier than not learned from.
_SHORT_COLUMN = 400  # rows
_FEWEST_IF_SHORT = 12
_LEAST_EXCESS = 0.05  # of the rows, in all heaps beyond what their neighbours suggest
_RATIO = 1.5  # times as common as its neighbours
_CHANCE = 1e-3
_ROUNDS = 3  # a large heap hides the small ones beside it
_SURROUNDINGS = 0.12  # of the rows, on the nearer side
_WIDEST = 0.5  # standard deviations of the column
_SMEAR = np.linspace(-5, 5, 41)
_QUANTILES = 256  # at which the other rows are followed
_TRACE = 0.02  # of a row, which even an empty gap has
_NO_ROOM = 1e-6  # likewise between two neighbours on a grid, which only keeps them in order


def find_heaps(scale: Scale, numbers: Floats, weights: Floats) -> tuple[Heap, ...]:
    """Those among some numbers, which are all in the range of a scale that has none yet."""
    _, firsts, cells, rows = np.unique(scale.variable.snap(numbers), True, True, True)
    values = numbers[firsts]
    counts = np.bincount(cells, weights).astype(np.float64)
    # A heavy row is still one row, whose value is not to be saved.
    fewest = FEWEST_ROWS if len(numbers) >= _SHORT_COLUMN else _FEWEST_IF_SHORT
    is_common = (np.minimum(rows, counts) >= fewest) & (counts >= _LEAST_SHARE * counts.sum())
    is_common &= np.isfinite(scale.at_least(values) + scale.at_most(values))
    is_common[1:] &= scale.step > 0 or np.diff(values) > 2 * SINGLE * np.abs(values[1:])
    if len(values) <= NEIGHBOURS or not is_common.any():
        return ()
    is_heap, usual = _standing_out(values, counts, is_common, scale.step)
    chosen = np.sort(np.argsort(-counts * is_heap, kind="stable")[: min(_MOST_HEAPS, is_heap.sum())])
    if (counts - usual)[chosen].sum() < _LEAST_EXCESS * counts.sum():
        return ()
    cuts = _cuts(scale, values, counts, chosen)
    return tuple(Heap(value, *ends) for value, ends in zip(values[chosen].tolist(), cuts.tolist(), strict=True))


def _standing_out(values: Floats, counts: Floats, is_common: Bools, step: float) -> tuple[Bools, Floats]:
    """Which values are far commoner than the cells around them, and the count that those suggest."""
    if not step:
        return is_common, np.zeros(len(values))
    reaches = np.array([[1], [NEIGHBOURS]])  # the peak of a smooth column stands out only from the farther cells
    firsts = np.maximum(np.arange(len(values)) - reaches, 0)
    lasts = np.minimum(np.arange(len(values)) + reaches, len(values) - 1)

    def around(each: Floats) -> Floats:
        sums = np.r_[0, each.cumsum()]
        others: Floats = sums[lasts + 1] - sums[firsts] - each
        return others

    is_heap = np.zeros(len(values), bool)
    for _ in range(_ROUNDS):
        n_cells = np.round((values[lasts] - values[firsts]) / step) - around(1.0 * is_heap)
        usual = (np.maximum(around(counts * ~is_heap), 1) / np.maximum(n_cells, 1)).max(axis=0)
        is_heap |= is_common & (counts >= _RATIO * usual) & (scipy.special.gammainc(counts, usual) < _CHANCE)
    return is_heap, usual


def _cuts(scale: Scale, values: Floats, counts: Floats, heaps: Ints) -> Floats:
    """The quantiles of the smeared rows, at the shares of the rows that lie below each heap and above it."""
    gaussians = scale.inward(values)
    totals = counts.cumsum()
    std = np.sqrt(np.cov(gaussians, aweights=counts, ddof=0))
    reach = _SURROUNDINGS * totals[-1]
    padded = np.r_[-np.inf, gaussians, np.inf]
    below = padded[np.r_[0, totals].searchsorted((totals - counts)[heaps] - reach)]
    above = padded[totals.searchsorted(totals[heaps] + reach) + 1]
    widths = np.minimum(np.minimum(gaussians[heaps] - below, above - gaussians[heaps]), _WIDEST * std)
    rest = counts.copy()
    rest[heaps] = 0
    smears = gaussians[heaps, None] + widths[:, None] * _SMEAR
    grid = np.unique([*smears.ravel(), *np.quantile(gaussians, np.linspace(0, 1, _QUANTILES))])
    smeared = scipy.special.ndtr((grid[:, None] - gaussians[heaps]) / widths) @ counts[heaps]
    smeared += np.interp(grid, gaussians, rest.cumsum() - rest / 2)
    # The more rows there are outside heaps, the likelier it is that an empty gap is so by chance.
    has_room = np.r_[True, scale.has_room(values[heaps]), True]
    spare = np.where(has_room, _TRACE + rest.sum() / totals[-1], _NO_ROOM)
    pieces = np.empty(2 * len(heaps) + 1)
    pieces[::2] = np.diff(np.r_[0, rest.cumsum()[heaps], rest.sum()]) + spare
    pieces[1::2] = counts[heaps]
    levels = smeared[0] + (smeared[-1] - smeared[0]) * pieces.cumsum()[:-1] / pieces.sum()
    return np.reshape(np.interp(levels, smeared, grid), (-1, 2))
