"""Where a column's rows pile up on one value, and where a small group of them lies far from the rest."""

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.variables import Continuous

_MOST_ATOMS = 8
FEWEST_ROWS = 5  # so that a saved atom is nobody's own value
NEIGHBOURS = 3  # distinct values on each side, which show how often a value repeats by chance
_CLEAR = 4.0  # standard deviations of such a count

# An atom's least share of the rows, and how many times as common as its neighbours it is.
_AT_AN_END = 0.01, 2.0
_INSIDE = 0.1, 4.0
_OFF_GRID = 0.02, 4.0
# Inside a column, an atom takes its rows out of every linear relation, which few rows cannot make up for.
_FEWEST_INSIDE = 30
_MANY_ROWS = 100
_AMONG_MANY = 0.05
_HEAVY_END = 0.1  # a share beside a bound that no smooth density gets right, as the first few counts have
_HEAVY_ZERO = 0.05
_ROWS_FOR_SHARES = 50
_SMALL_GROUP = 0.1


def find_atoms(variable: Continuous, values: Floats, counts: Floats, *, ends_only: bool = False) -> list[float]:
    """The atoms among a column's rising distinct `values`. They leave at least two values for the Gaussian."""
    total = counts.sum()
    heavy = np.flatnonzero(counts >= max(FEWEST_ROWS, _AT_AN_END[0] * total)).tolist()
    found = set()
    for i in heavy:
        is_end = values[i] in (variable.low, variable.high)
        share, ratio = _AT_AN_END if is_end else _INSIDE if variable.step else _OFF_GRID
        # An end cannot be a heap, so there the empty cells before the next value count as neighbours.
        spacing = np.abs(np.delete(values, i) - values[i]).min() / variable.step if is_end and variable.step else 1
        if counts[i] >= _MANY_ROWS:
            share = min(share, _AMONG_MANY)
        if values[i] == 0:
            share = _AT_AN_END[0]
        is_common = counts[i] >= (share * total if is_end else max(share * total, _FEWEST_INSIDE))
        # An unbent Gaussian spills onto an end that is no atom, so there a rise further in must not hide one.
        stands_out = _stands_out(counts, i, ratio, spacing) or (ends_only and _stands_out(counts, i, ratio, spacing, 1))
        if is_common and stands_out and (is_end or not ends_only):
            found.add(i)
    for start, direction, bound in ((0, 1, variable.low), (len(values) - 1, -1, variable.high)):
        if values[start] == bound and not variable.step:  # no density gives the bound itself
            found.add(start)
        i = start
        while i in heavy and variable.step and total >= _ROWS_FOR_SHARES:
            is_next = abs(abs(values[i] - bound) - abs(i - start) * variable.step) < variable.step / 2
            if not is_next or counts[i] < (_HEAVY_ZERO if values[i] == 0 else _HEAVY_END) * total:
                break
            found.add(i)
            i += direction
    commonest = sorted(found, key=lambda i: -counts[i])[: max(min(_MOST_ATOMS, len(values) - 2), 0)]
    return sorted(variable.snap(values[commonest]).tolist())


def far_cut(values: Floats, counts: Floats) -> float | None:
    """The middle of a gap that is most of a column's range, if a small group of rows lies beyond it."""
    gaps = np.diff(values)
    if len(gaps) < 3 or 2 * gaps.max() <= values[-1] - values[0] or gaps.argmax() in (0, len(gaps) - 1):
        return None
    widest = int(gaps.argmax())
    smaller = min(counts[: widest + 1].sum(), counts[widest + 1 :].sum())
    return float(values[widest] + gaps[widest] / 2) if FEWEST_ROWS <= smaller <= _SMALL_GROUP * counts.sum() else None


def _stands_out(counts: Floats, i: int, ratio: float, spacing: float, reach: int = NEIGHBOURS) -> bool:
    """Whether a count is far above those on each side of it. A count on a slope is above only one side's."""
    sides = counts[max(i - reach, 0) : i], counts[i + 1 : i + 1 + reach]
    usual = max((float(np.median(side)) for side in sides if len(side)), default=np.inf)
    usual /= spacing
    return bool(counts[i] >= max(ratio * usual, usual + _CLEAR * np.sqrt(usual)))
