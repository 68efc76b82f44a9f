"""The few cells that lie absurdly far from the rest of their column, and numbers that mark gaps."""

import math
import re
from itertools import product
from typing import Any

import numpy as np

from cgpdg.core.errors import Notice, notify
from cgpdg.core.variables import Continuous
from cgpdg.learning.data.summaries import N_ENDS, ColumnSummary
from cgpdg.learning.data.supports import FEW_CELLS, few_cells

_FEWEST_VALUES = 20  # of a column, for any to be a stray
_STRAY = 20  # times the range of a column's other cells
_NINES = re.compile(r"-?9{2,}[789]?(?:\.9+)?")
_FAR_MARK = 3  # times the range of a column's other cells


def bulk_of(column: ColumnSummary, kind: Any) -> tuple[float, float] | None:
    """The range of a column without its stray cells, if it has any. None lies within a bound that was given."""
    given = kind if isinstance(kind, Continuous) else Continuous()
    if len(column.ends) < 2 * N_ENDS or given.dates or column.date_forms:
        return None
    return _without_marks(column, given) or (
        _without_strays(column, given) if column.n_distinct >= _FEWEST_VALUES else None
    )


def _without_marks(column: ColumnSummary, given: Continuous) -> tuple[float, float] | None:
    """The range without numbers such as -999, which stand for gaps: they recur, and lie far out or alone below 0."""
    are_nines = [bool(_NINES.fullmatch(f"{value:.15g}")) for value, _ in column.ends]
    first = 0 if math.isfinite(given.low) else [*are_nines[: N_ENDS - 1], False].index(False)
    last = -1 - (0 if math.isfinite(given.high) else [*are_nines[:-N_ENDS:-1], False].index(False))
    values, counts = zip(*column.ends, strict=True)
    reach = _FAR_MARK * (values[last] - values[first])
    if first and not (values[first] - values[first - 1] > reach or values[first - 1] < 0 <= values[first]):
        first = 0
    if last < -1 and values[last + 1] - values[last] <= reach:
        last = -1
    n_marks = sum(counts[:first]) + sum(counts[len(counts) + last + 1 :])
    return (values[first], values[last]) if FEW_CELLS <= n_marks <= column.n_filled / 2 else None


def _without_strays(column: ColumnSummary, given: Continuous) -> tuple[float, float] | None:
    values, counts = zip(*column.ends, strict=True)
    belows, aboves = (range(1 if math.isfinite(bound) else N_ENDS)[::-1] for bound in (given.low, given.high))
    for below, above in product(belows, aboves):
        first, last = below, len(values) - 1 - above
        gaps = [values[i + 1] - values[i] for i in (first - 1, last) if 0 <= i < len(values) - 1]
        are_few = sum(counts[:first] + counts[last + 1 :]) <= few_cells(column)
        if gaps and are_few and min(gaps) > _STRAY * (values[last] - values[first]):
            return values[first], values[last]
    return None


def tell_of_strays(name: str, column: ColumnSummary, bulk: tuple[float, float]) -> None:
    strays = {f"{value:g}": count for value, count in column.ends if not bulk[0] <= value <= bulk[1]}
    marks = [text for text in strays if _NINES.fullmatch(text)] or list(strays)
    notify(
        Notice(
            f"Column {name!r} runs from {bulk[0]:g} to {bulk[1]:g}, but for {sum(strays.values()):,} cells of "
            f"{', '.join(strays)}, which would shift every mean. Those tell the model nothing, and stay as they are. "
            f"If they mark gaps, read the file with --missing {marks[0]}, or missing=[{marks[0]}] in Python. To learn "
            "from them, give the column a Continuous(low, high) with finite bounds in types."
        )
    )


def limits_of(column: ColumnSummary, bulk: tuple[float, float]) -> tuple[float, float]:
    """Part of the way from the bulk to the nearest stray, on each side that has one."""
    low, high = bulk
    unit = 10.0 ** math.floor(math.log10(high - low))
    belows = [low - value for value, _ in column.ends if value < low]
    aboves = [value - high for value, _ in column.ends if value > high]
    below, above = (min(min(gaps) / 2, _STRAY * (high - low)) if gaps else math.inf for gaps in (belows, aboves))
    unit = min(unit, 10.0 ** math.floor(math.log10(min(below, above))))
    return float(np.floor((low - below) / unit) * unit), float(np.ceil((high + above) / unit) * unit)
