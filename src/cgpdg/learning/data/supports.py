"""The bounds and the step of a column of numbers."""

import math

from cgpdg.core.variables import Continuous
from cgpdg.learning.data.summaries import N_ENDS, ColumnSummary

FEW_CELLS = 3
_FEW_SHARE = 1 / 200  # of a long column
_PILE = 0.7  # of the cells at the next value
_SURE_PILE = 5  # rows
_CUT_OFF = 8  # rows
_COARSE = 2.5  # steps between a column's last two values
_WHOLES = 1.0, 100.0
_CROWDED = 0.98  # of a whole: the few greatest values of any other measurement seldom all lie just below it


def support_of(column: ColumnSummary) -> Continuous:
    """The support ends where values pile up at an extreme, or else at zero if they never cross it, or at a whole."""
    (low, at_low), (high, at_high) = column.ends[0], column.ends[-1]
    pile = few_cells(column) if low < high else math.inf
    if len(column.ends) > 2:
        at_low *= _is_pile(column.ends[:N_ENDS], column.step)
        at_high *= _is_pile(column.ends[: -N_ENDS - 1 : -1], column.step)
    return Continuous(
        low if at_low >= pile else 0.0 if low >= 0 else -math.inf,
        high if at_high >= pile else 0.0 if high <= 0 and low < 0 else _whole_share(column),
        column.step if column.n_distinct > 2 else min(column.step, 1.0),
    )


def few_cells(column: ColumnSummary) -> float:
    """Up to so many may be strays, and so many at one value are a pile."""
    return max(FEW_CELLS, _FEW_SHARE * column.n_filled)


def _is_pile(ends: tuple[tuple[float, int], ...], step: float) -> bool:
    """From an end inward. A tail that dwindles on a coarse grid is no pile, nor are a few cells that tie by chance.

    One that is cut off is, if its ratios of counts would put many rows in the next cell.
    """
    values, counts = zip(*ends, strict=True)
    if counts[0] < _SURE_PILE and abs(values[1] - values[0]) > _COARSE * step:
        return False  # so fine a value is likely one person's, in a few rows
    if len(counts) > 2:
        ratio = counts[0] / counts[1]
        if counts[0] * ratio * min(ratio * counts[2] / counts[1], 1) >= _CUT_OFF:
            return True
    return bool(counts[0] >= _PILE * counts[1] and (counts[0] >= _SURE_PILE or min(counts) >= FEW_CELLS))


def _whole_share(column: ColumnSummary) -> float:
    """1 for proportions and 100 for percentages, which crowd below it and never pass it, and else infinity."""
    if len(column.ends) < 2 * N_ENDS or column.ends[0][0] < 0:
        return math.inf
    crowded = (top for top in _WHOLES if _CROWDED * top < column.ends[-N_ENDS][0] and column.ends[-1][0] <= top)
    return next(crowded, math.inf)
