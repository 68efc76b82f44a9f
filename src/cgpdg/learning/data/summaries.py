"""What one pass over a column finds out. Summaries of a table's parts add up to that of the whole."""

import datetime
import math
import re
from collections import Counter, UserDict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.dates import ISO
from cgpdg.core.errors import CellError
from cgpdg.core.variables import State
from cgpdg.tables.coded import LARGEST
from cgpdg.tables.date_columns import NAMED_MONTH, date_forms, day_numbers, digit_forms
from cgpdg.tables.encoder import is_missing_mark
from cgpdg.tables.frames import distinct, numbers

MOST_STATES = 10_000
N_ENDS = 4
_DECIMALS = 6  # a finer grid is as good as none
_PROBED = 64  # values that are tried on a grid before all of them are
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|[+-]?inf(?:inity)?", re.IGNORECASE)
_PADDED = re.compile(r"0\d+", re.ASCII)
_DATE = re.compile(r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d)(?:[ T]\d\d?:\d\d.*)?")
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64, pd.Period)


@dataclass(frozen=True)
class ColumnSummary:
    """Counts of a column's filled cells by kind, its distinct values, and the range and grid of its numbers."""

    n_filled: int = 0
    n_numbers: int = 0
    n_dates: int = 0
    n_objects: int = 0
    n_distinct: int = 0
    """It is exact while `counts` is kept, and otherwise only known to be large."""
    counts: Mapping[State, int] | None = field(default_factory=dict)
    """How often each value occurs, or `None` past `MOST_STATES` values."""
    categorical: bool = False
    ends: tuple[tuple[float, int], ...] = ()
    """The `N_ENDS` least numbers and the `N_ENDS` greatest in order, each with how often it occurs."""
    grid: int = 0
    """The greatest common divisor of the numbers in millionths, or 1 if they are finer than that."""
    text: str | None = None
    """The first cell that is not a number."""
    date_forms: Mapping[str, bool] = field(default_factory=dict)
    """Each form of dates that all the cells have, and whether any has a time of day."""
    order: tuple[Any, ...] = ()
    """The categories, if they are ordered."""
    is_padded: bool = False
    """Whether some number is text with a leading zero, as a code is."""

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        counts = None
        if self.counts is not None and other.counts is not None:
            counts = _capped(Counter(self.counts) + Counter(other.counts))
        ends = sorted((Counter(dict(self.ends)) + Counter(dict(other.ends))).items())
        del ends[N_ENDS:-N_ENDS]
        return ColumnSummary(
            self.n_filled + other.n_filled,
            self.n_numbers + other.n_numbers,
            self.n_dates + other.n_dates,
            self.n_objects + other.n_objects,
            self.n_distinct + other.n_distinct if counts is None else len(counts),
            counts,
            self.categorical or other.categorical,
            tuple(ends),
            math.gcd(self.grid, other.grid),
            self.text or other.text,
            self._shared_forms(other),
            self.order or other.order,
            self.is_padded or other.is_padded,
        )

    def _shared_forms(self, other: "ColumnSummary") -> Mapping[str, bool]:
        if not (self.n_filled and other.n_filled):
            return self.date_forms or other.date_forms
        shared = self.date_forms.keys() & other.date_forms.keys()
        return {form: self.date_forms[form] or other.date_forms[form] for form in sorted(shared)}

    def within(self, low: float, high: float) -> "ColumnSummary":
        """As far as its ends go, the column without its numbers outside a range."""
        return replace(self, ends=tuple(end for end in self.ends if low <= end[0] <= high))

    @property
    def step(self) -> float:
        """The round number that all the numbers are multiples of, or 0."""
        grid = math.gcd(self.grid, 10 ** (_DECIMALS + 3))
        return grid / 10**_DECIMALS if self.grid and grid >= 10 else 0.0

    @property
    def whole(self) -> bool:
        """Whether every number is an integer."""
        return not self.grid % 10**_DECIMALS


class _NumberCounts(UserDict[State, int]):
    """How often each number occurs. The dict is made when it is read, which for a measurement is never."""

    def __init__(self, values: Floats, counts: Ints) -> None:
        self._values = values
        self._counts = counts

    @cached_property
    def data(self) -> dict[State, int]:  # type: ignore[override]
        return dict(zip(self._values.tolist(), self._counts.tolist(), strict=True))


def summarise(cells: Any, label: Any) -> ColumnSummary:
    """One part of the column called `label`."""
    if cells.dtype.kind in "iuf" and (floats := numbers(cells)) is not None:
        if (measured := _of_measurements(floats)) is not None:
            return measured
        _check_finite(floats, np.arange(len(floats)), label)
        values, counts = np.unique(floats[~np.isnan(floats)], return_counts=True)
        exact = cells.dtype.kind == "f" or not np.abs(values).max(initial=0) >= 2**53
        if exact:
            tally = _NumberCounts(values, counts) if _few(values) else None
            return ColumnSummary(int(counts.sum()), n_distinct=len(values), counts=tally, **_of_numbers(values, counts))
    if cells.dtype.kind in "mM":
        n_filled = int(np.sum(~cells.isna()))
        days = day_numbers(cells, ISO) if cells.dtype.kind == "M" else None
        if days is None:
            return ColumnSummary(n_filled, n_dates=n_filled, counts=None)
        days = np.unique(days[~np.isnan(days)])
        seen = Counter(days.tolist()) if _few(days) else None  # enough to tell a constant
        return ColumnSummary(n_filled, 0, n_filled, 0, len(days), seen, date_forms={ISO: bool((days % 1).any())})
    try:
        positions, uniques = distinct(cells)
    except (TypeError, NotImplementedError):
        n_filled = int(np.sum(~cells.isna()))
        return ColumnSummary(n_filled, n_objects=n_filled, counts=None)
    found = _of_cells(positions, uniques, label, isinstance(cells, pd.Categorical) or "dictionary" in str(cells.dtype))
    return replace(found, order=tuple(uniques)) if isinstance(cells, pd.Categorical) and cells.ordered else found


def rounding_step(values: Floats) -> float:
    """The step that some finite numbers were rounded to, or 0."""
    return ColumnSummary(len(values), grid=_grid(np.unique(values))).step


def _of_measurements(floats: Floats) -> ColumnSummary | None:
    """A long column, without sorting it, if its first cells show that it has very many values and no grid."""
    if len(floats) < 2 * MOST_STATES:
        return None
    n_filled = len(floats) - int(np.count_nonzero(np.isnan(floats)))
    first = floats[: 11 * MOST_STATES * len(floats) // (10 * n_filled + 1)]  # a tenth more filled cells than needed
    first = np.unique(first[np.abs(first) <= LARGEST])
    if _few(first) or _grid(first[:: len(first) // _PROBED]) != 1:
        return None
    outer = floats[(floats <= first[N_ENDS - 1]) | (floats >= first[-N_ENDS])]
    if np.abs(outer).max() > LARGEST:
        return None
    ends = _ends(*np.unique(outer, return_counts=True))
    return ColumnSummary(n_filled, n_numbers=n_filled, n_distinct=len(first), counts=None, ends=ends, grid=1)


def _of_cells(positions: Ints, uniques: list[Any], label: Any, categorical: bool) -> ColumnSummary:
    counts = np.bincount(np.add(positions, 1, dtype=np.intp), minlength=len(uniques) + 1)[1:]
    tally: Counter[State] = Counter()
    values = np.full(len(uniques) + 1, np.nan)
    n_dates = n_objects = 0
    text = None
    is_padded = False
    filled = []
    # Among numbers or dates, a word such as NA is a gap. Among other words it is a value.
    words = (cell.strip() for cell, count in zip(uniques, counts, strict=True) if count and isinstance(cell, str))
    has_words = any(not (is_missing_mark(word) or _NUMBER.fullmatch(word) or _is_date(word)) for word in words)
    for i, (raw, count) in enumerate(zip(uniques, counts.tolist(), strict=True)):
        cell = raw.strip() if isinstance(raw, str) else raw.item() if isinstance(raw, np.number | np.bool_) else raw
        if not count or (is_missing_mark(cell) and not (has_words and isinstance(cell, str) and cell)):
            continue
        filled.append(cell)
        if isinstance(cell, str) and _PADDED.fullmatch(cell) and float(cell) <= LARGEST:
            is_padded = True
            values[i] = float(cell)
        elif _NUMBER.fullmatch(cell) if isinstance(cell, str) else type(cell) in (int, float, Decimal):
            values[i] = float(cell)
        else:
            text = text or str(cell)
            n_dates += count * (_is_date(cell) if isinstance(cell, str) else isinstance(cell, _TIMES))
        n_objects += count * (not isinstance(cell, (State, Decimal, pd.Interval, *_TIMES)))
        tally[cell if isinstance(cell, State) else str(cell)] += count
    if text is None:
        _check_finite(values, positions, label)
    numeric = np.flatnonzero(np.abs(values) <= LARGEST)
    spelled, same = np.unique(values[numeric], return_inverse=True)  # "1" and "1.0" are one number
    found = _of_numbers(spelled, np.bincount(same, counts[numeric], len(spelled)).astype(np.int64))
    if text is not None:
        found["date_forms"] = date_forms(filled) if n_dates == tally.total() else {}
    kinds = {
        "n_dates": n_dates,
        "n_objects": n_objects,
        "categorical": categorical,
        "text": text,
        "is_padded": is_padded,
    }
    return ColumnSummary(tally.total(), n_distinct=len(tally), counts=_capped(tally), **kinds, **found)  # type: ignore[arg-type]


def _is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text) or NAMED_MONTH.fullmatch(text))


def _of_numbers(values: Floats, counts: Ints) -> dict[str, Any]:
    """The fields that come from distinct numbers in rising order."""
    if not len(values):
        return {}
    return {
        "n_numbers": int(counts.sum()),
        "ends": _ends(values, counts),
        "grid": _grid(values),
        "date_forms": digit_forms(values),
    }


def _grid(values: Floats) -> int:
    largest = np.abs(values).max()
    few = values[:: 1 + len(values) // _PROBED]
    if largest >= 2**53:
        return 1

    def is_rounded(values: Floats, scale: int) -> bool:
        # Decimals that were stored in single precision are only that close to their grid.
        precision = 1.2e-7 if np.array_equal(values.astype(np.float32), values) else 1e-15
        error = np.abs(values * scale - np.round(values * scale)).max()
        return bool(error <= min(largest * scale * precision, 0.01) and largest * scale < 2**53)

    # One loose test of every scale at once settles most columns of measurements.
    scales = 10 ** np.arange(_DECIMALS)
    scaled = few * scales[:, None]
    for scale in scales[np.abs(scaled - np.round(scaled)).max(axis=1) <= 0.01].tolist():
        if is_rounded(few, scale) and is_rounded(values, scale):
            return int(np.gcd.reduce(np.round(values * scale).astype(np.int64))) * int(10**_DECIMALS // scale)
    return 1


def _check_finite(values: Floats, positions: Ints, label: Any) -> None:
    if (huge := np.abs(values) > LARGEST).any() and (rows := np.flatnonzero(huge[positions])).size:
        cause = f"{values[positions[rows[0]]]} is not a finite number below {LARGEST:g}."
        raise CellError(int(rows[0]), label, f"{cause} Give one, or leave the cell empty.")


def _few(values: Floats) -> bool:
    return len(values) <= MOST_STATES


def _capped(counts: Counter[State]) -> Counter[State] | None:
    return counts if len(counts) <= MOST_STATES else None


def _ends(values: Floats, counts: Ints) -> tuple[tuple[float, int], ...]:
    middle = slice(N_ENDS, -N_ENDS)
    return tuple(zip(np.delete(values, middle).tolist(), np.delete(counts, middle).tolist(), strict=True))
