"""Putting each sequence's rows in order of time, with a missing row for each step that was skipped."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.arrays import Array, Ints
from cgpdg.core.errors import CellError, DataError, Notice, listing, notify, unknown
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Matcher, spelling
from cgpdg.sequence.clocks import clock_of
from cgpdg.sequence.sequences import Sequences
from cgpdg.sequence.times import MONTHS, kind_of_time, times_of
from cgpdg.tables.frames import Frame, numbers

INDEX = "index"  # as `order`, a pandas frame's index, unless a column has that name

_DATE_NAMES = ("date", "datetime", "timestamp")
_PARTS_OF_A_YEAR = ("quarter", "month", "week", "day")
_OFF_THE_GRID = 0.02  # of a step: months as years with three decimals are nearer than this
_USUAL_STEPS = 3  # if most rows are farther apart than so many of the least spacing, that is no grid
_BYTES_PER_STEP = 64
_FAR = 2.0**62  # steps, which a whole number still holds


def find_column(frame: Frame, name: Any, role: str) -> Any:
    """The label of the column that an argument names."""
    if (position := Matcher(frame.names).find(name)) is None:
        raise unknown(name, "column", frame.names, role)
    return frame.names[position]


def time_column(frame: Frame, order: Any, taken: Collection[Any]) -> Any:
    """The column that `order` names or, if that is None, the lone date or year among those not `taken`, or None."""
    if order is False:
        return None
    index = frame.rows.index if isinstance(frame.rows, pd.DataFrame) else None
    if order is not None:
        if index is not None and order not in frame.names and order in (INDEX, index.name):
            return _index_label(frame, index)
        return find_column(frame, order, "order")
    if found := _time_like(frame, taken):
        return found[0] if len(found) == 1 and not _parts_of(frame, found[0]) else None
    if index is None or (index.name is None and type(index) is pd.RangeIndex):
        return None
    is_named = names_time(index.name) and index.name not in frame.names and not _parts_of(frame, index.name)
    is_time = (is_named and index.name not in taken) or kind_of_time(index) is not None
    return label if is_time and (label := _index_label(frame, index)) not in frame.names else None


def check_unordered(sequences: Sequences, frame: Frame, taken: Collection[Any]) -> None:
    """Refuse rows that no one column puts in order, if every column that could be their time goes backwards."""
    found = _time_like(frame, taken)
    remedy = "Sort the rows, name one column of time with order="
    if not found and isinstance(frame.rows, pd.DataFrame) and isinstance(index := frame.rows.index, pd.MultiIndex):
        frame = Frame({name: index.get_level_values(i) for i, name in enumerate(index.names)})
        found = _time_like(frame, taken)
        remedy = "Make columns of the index with reset_index(), and name that of sequences with by="
    if not found:
        return
    within = _within(sequences)
    try:
        falls = [(np.diff(sequences.arranged(_ranks(frame, name), 0))[within] < 0).any() for name in found]
    except DataError:  # so it is no time
        return
    if all(falls):
        columns = listing([*found, *_parts_of(frame, found[0])])
        raise DataError(
            f"The rows are not in order of time by {columns}, and no one column was taken for it. {remedy}, "
            "or pass order=False to keep the table's order."
        )


def calendar_columns(frame: Frame, taken: Collection[Any]) -> list[Any]:
    """The columns that only tell the time, where no one of them is taken for it: several dates, or a year in parts."""
    found = _time_like(frame, taken)
    return [*found, *(part for name in found for part in _parts_of(frame, name) if part not in taken)]


def tell_of_calendar(columns: list[Any]) -> None:
    """Say that a learner leaves out those columns. Its regimes would otherwise be calendar periods."""
    if columns:
        notify(Notice(f"{listing(columns)} only tell the time, so they are left out. To model one, give it in types."))


def names_time(name: Any) -> bool:
    """Whether a name is one that a column of time often has."""
    return spelling(name) in (*_DATE_NAMES, "year")


def _index_label(frame: Frame, index: "pd.Index[Any]") -> Any:
    return index.name if isinstance(index.name, str) and index.name not in frame.names else INDEX


def _time_like(frame: Frame, taken: Collection[Any]) -> list[Any]:
    """The dates that are not `taken` or, without any, the quarters and months in text, or else the years."""
    if not (free := [name for name in frame.names if name not in taken]):
        return []
    spellings = set(map(spelling, taken))
    kinds = {
        name: "date" if spelling(name) in _DATE_NAMES else kind_of_time(frame.column(name))
        for name in free
        if spelling(name) not in spellings
    }
    return (
        [name for name in kinds if kinds[name] == "date"]
        or [name for name in kinds if kinds[name] == "period"]
        or [name for name in kinds if spelling(name) == "year"]
    )


def _parts_of(frame: Frame, name: Any) -> list[Any]:
    """The columns that divide a year, from the coarsest."""
    parts = _PARTS_OF_A_YEAR if spelling(name) == "year" else ()
    return [column for part in parts for column in frame.names if spelling(column) == part]


def _ranks(frame: Frame, name: Any) -> Array:
    """Numbers that rise with a column's times and, within a year, with its numbered quarters or months."""
    ranks = times_of(frame, name).factorize(sort=True)[0].astype(float)
    for part in _parts_of(frame, name)[:1]:
        if spelling(part) in ("quarter", "month") and (own := numbers(frame.cells(part))) is not None:
            ranks += own / (1 + MONTHS)
    return np.asarray(ranks)


def _within(sequences: Sequences) -> Array:
    """Whether each step but the last is followed by one of its own sequence."""
    within = np.ones(max(sequences.lengths.sum() - 1, 0), bool)
    within[sequences.origins[1:] - 1] = False
    return within


def ordered(sequences: Sequences, frame: Frame, label: Any, is_guess: bool) -> Sequences:
    """The same sequences by time. A column that was only guessed is passed over if it never changes within one."""
    hint = f" {label!r} was taken for the time; to keep the table's order, pass order=False." * is_guess
    try:
        times = times_of(frame, label)
    except CellError as error:
        raise CellError(error.row, error.column, error.cause + hint) from None
    clock = clock_of(times)
    rows = np.arange(len(times)) if sequences.order is None else sequences.order
    ticks = clock.ticks(times)[rows]
    within = _within(sequences)
    is_moved = bool((np.diff(ticks)[within] < 0).any())
    if is_moved:
        by_time = np.lexsort((ticks, np.arange(len(sequences.lengths)).repeat(sequences.lengths)))
        rows = rows[by_time]
        ticks = ticks[by_time]
    gaps = np.diff(ticks)[within]
    if is_guess and len(gaps) and not gaps.any():
        return sequences
    if not gaps.all():
        at = np.flatnonzero(within)[(gaps == 0).argmax()]
        remedy = "Keep one row for each time" + ", or name the column of sequences with by=" * (
            sequences.labels is None
        )
        cause = f"the time {times[rows[at]]} is also in row {rows[at]}. {remedy}.{hint}"
        raise CellError(int(rows[at + 1]), label, cause)
    spacing = spacing_of(gaps)
    strides = strides_of(gaps, spacing)
    last = ticks[sequences.lasts[sequences.lengths > 0]]
    result = replace(sequences, order=rows if is_moved else sequences.order, time=label, times=times)
    result = replace(result, clock=replace(clock, spacing=spacing), last_ticks=last)
    if n_skipped := check_skipped(strides, label):
        result = _with_skipped(result, rows, within, strides)
    if is_guess:
        counts = "step counts as a missing row" if n_skipped == 1 else "steps count as missing rows"
        skipped = f", and {n_skipped:,} skipped {counts}" * bool(n_skipped)
        notify(Notice(f"The steps are in the order of {label!r}{skipped}. Name it with order=, or pass order=False."))
    elif 2 * n_skipped > len(rows) and strides.max() > _USUAL_STEPS:  # as where 202352 is followed by 202401
        at = np.flatnonzero(within)[strides.argmax()]
        notify(
            Notice(
                f"The times in {label!r} skip {n_skipped:,} steps, as between {times[rows[at]]} and "
                f"{times[rows[at + 1]]}. Those count as missing rows. If they are not, write the times as dates."
            )
        )
    if spacing is None and len(gaps):
        notify(Notice(f"The times in {label!r} are not evenly spaced, so each row counts as one step."))
    return result


def strides_of(gaps: Array, spacing: Any) -> Ints:
    """How many steps each gap between times is, or less than 1 if no whole number. Without a spacing, each is one."""
    if spacing is None or (gaps == spacing).all():
        return (gaps > 0).astype(np.int64)
    strides = np.rint(gaps / spacing)
    return np.where(np.abs(gaps / spacing - strides) <= _OFF_THE_GRID, np.minimum(strides, _FAR), 0).astype(np.int64)


def check_skipped(strides: Ints, label: Any) -> int:
    """The number of steps that are skipped, which must fit in memory."""
    n_skipped = int(strides.sum(dtype=float)) - len(strides)
    if n_skipped:
        job = f"A missing row for each of the {n_skipped:,} steps that {label!r} skips"
        check_memory(_BYTES_PER_STEP * float(n_skipped), job, "Mend any mistyped time, split the rows with by")
    return n_skipped


def spacing_of(gaps: Array) -> Any:
    """That of the times, or None if they have none."""
    if not len(gaps):
        return None
    spacing = (gaps[gaps < 1.5 * gaps.min()].mean() if gaps.dtype.kind == "f" else gaps.min()).item()
    strides = strides_of(gaps, spacing)
    return spacing if strides.all() and 2 * np.count_nonzero(strides <= _USUAL_STEPS) >= len(gaps) else None


def _with_skipped(sequences: Sequences, rows: Ints, within: Array, strides: Ints) -> Sequences:
    advances = np.ones(len(rows), np.int64)
    advances[1:][within] = strides
    steps = advances.cumsum() - 1
    order = np.full(steps[-1] + 1, -1)
    order[steps] = rows
    origins = steps[sequences.origins]
    return replace(sequences, origins=origins, lengths=np.diff(origins, append=len(order)), order=order)
