"""A table matched against a model's variables, and coded a chunk at a time."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from cgpdg.core.arguments import check_option
from cgpdg.core.arrays import Array, Ints
from cgpdg.core.errors import CellError, DataError, Notice, listing, notify
from cgpdg.core.evidence import Between, Likelihood, OneOf
from cgpdg.core.threads import parallel_map
from cgpdg.core.variables import Continuous, Discrete, Matcher, Variable
from cgpdg.engine.layout import MISSING
from cgpdg.tables.arrow import codes_of, dictionary_array, whole
from cgpdg.tables.coded import LARGEST, Coded, ends_for, is_blank, log_likelihoods, number_for, padded
from cgpdg.tables.date_columns import dates_like, day_numbers
from cgpdg.tables.filling import States
from cgpdg.tables.frames import Frame, distinct, numbers
from cgpdg.tables.grouping import group, look_up
from cgpdg.tables.numerals import MISSING_MARKS, TRUTHS

Unknown = Literal["error", "missing"]

_CHUNK_CELLS = 1 << 22
_FEW_ROWS = 12
_ROWS_FOR_KERNELS = 512
_ROWS_FOR_SPELLING = 1 << 14
_ROWS_FOR_THREADS = 8192

_Vague = tuple[Ints, dict[int, Any]]
"""Each cell's position among the distinct values, and the meaning of those that are sets, likelihoods or intervals."""


class _Meanings(NamedTuple):
    """Of distinct cells: each one's code or number, after that of a blank; the vague ones; and those with neither."""

    exact: Array
    vague: dict[int, Any]
    strangers: dict[int, Any]


def is_missing_mark(cell: object) -> bool:
    """Whether a cell is blank, or text that people write for a missing value."""
    return cell.strip().casefold() in MISSING_MARKS if isinstance(cell, str) else is_blank(cell)


class Table:
    """A user's rows, with `columns` giving the column that each matched variable has.

    Columns in `expected` get no notice for matching nothing.
    """

    def __init__(
        self,
        rows: Any,
        variables: Mapping[str, Variable],
        unknown: Unknown = "error",
        expected: Collection[str] = (),
    ) -> None:
        check_option("unknown", unknown, "error", "missing")
        self.frame = rows if isinstance(rows, Frame) else Frame(rows)
        self.variables = variables
        self.unknown = unknown
        self.n_rows = self.frame.n_rows
        self.columns = match_columns(self.frame.names, list(variables))
        matched = set(self.columns.values())
        if extra := [name for name in self.frame.names if name not in matched and name not in expected]:
            notify(_unused(extra, variables.keys() - self.columns.keys()))

    def chunks(self, hide: Collection[str] = ()) -> Iterator[tuple[int, Coded]]:
        """Each chunk's first row and its evidence, without the variables in `hide`."""
        if 0 < self.n_rows <= _FEW_ROWS and (few := self._few_rows(hide)) is not None:
            yield 0, few
            return
        columns = self._readers(hide)
        length = padded(min(max(_CHUNK_CELLS // len(self.variables), 64), 1 << 18))
        for start in range(0, self.n_rows, length):
            yield start, self._encode(columns, start, min(start + length, self.n_rows))

    def coded(self) -> Coded:
        """All the rows' evidence in one piece."""
        return self._encode(self._readers(), 0, self.n_rows)

    def spelled(self, name: str, codes: Array) -> Any:
        """Coded cells as this table's column already writes its states or its dates, for `Frame.filled`."""
        variable = self.variables[name]
        if isinstance(variable, Continuous):
            return dates_like(self.frame.column(self.columns[name]), codes, variable.dates) if variable.dates else codes
        spellings = np.array(variable.states, dtype=object)
        some = whole(self.frame.cells(self.columns[name])[:_ROWS_FOR_SPELLING])
        some = some.dictionary if isinstance(some, pa.DictionaryArray) else some
        cells = _groups(some, np.empty(len(some), np.int32))[1]
        finders = variable.find, partial(_synonym, variable)
        found = [
            (state, cell)
            for find in finders
            for cell in cells
            if not is_blank(cell) and (state := find(cell)) is not None
        ]
        own = [(state, cell) for state, cell in found if cell == variable.states[state]]
        for state, cell in reversed(own + found):  # the first spelling wins, unless the state's own is there too
            spellings[state] = cell
        is_used = np.bincount(codes, minlength=len(spellings)) > 0
        return States(spellings[is_used], codes if is_used.all() else (np.cumsum(is_used) - 1).take(codes))

    def widened(self, columns: Collection[Any]) -> Any:
        """The rows, with these columns in types that hold whatever could be imputed, so that parts stay alike."""
        nowhere = np.zeros(self.n_rows, bool)
        fills = {}
        for name, column in self.columns.items():
            if column not in columns:
                continue
            if isinstance(variable := self.variables[name], Discrete):
                fills[column] = nowhere, self.spelled(name, np.arange(len(variable.states) - variable.is_pooled))
            elif variable.dates:
                fills[column] = nowhere, self.spelled(name, np.zeros(1))
            else:
                fills[column] = nowhere, variable.snap([-1e15, -1.5, 0.5, variable.step, 1e15])
        return self.frame.filled(fills)

    def _few_rows(self, hide: Collection[str]) -> Coded | None:
        """The rows cell by cell, which takes less than setting up arrays, unless some cell is not exact or blank."""
        coded = Coded.blank(self.n_rows, {name: self.variables[name] for name in self.columns if name not in hide})
        try:
            cells = self.frame.lists()
            for names, out, blank in ((coded.discrete, coded.codes, MISSING), (coded.continuous, coded.values, np.nan)):
                meanings = []
                for name in names:
                    variable = self.variables[name]
                    read = variable.index if isinstance(variable, Discrete) else partial(number_for, variable)
                    meanings += [blank if is_blank(cell) else read(cell) for cell in cells[self.columns[name]]]
                out[:, : self.n_rows] = np.array(meanings, out.dtype).reshape(-1, self.n_rows)
        except ValueError:  # also a nanosecond, which Python's times lack
            return None
        return coded

    def _readers(self, hide: Collection[str] = ()) -> "dict[str, _Column]":
        return {
            name: _Column(self.variables[name], label, self.frame.cells(label), self.unknown)
            for name, label in self.columns.items()
            if name not in hide
        }

    def _encode(self, columns: "Mapping[str, _Column]", start: int, stop: int) -> Coded:
        coded = Coded.blank(0, {name: self.variables[name] for name in columns})
        n_rows = stop - start
        # Left unwritten, so that each thread is the first to touch its own columns.
        codes = np.empty((len(coded.discrete), padded(n_rows)), np.int32)
        values = np.empty((len(coded.continuous), padded(n_rows)))
        codes[:, n_rows:] = MISSING
        values[:, n_rows:] = np.nan
        coded.n_rows = n_rows
        coded.codes = codes
        coded.values = values

        def encode(name: str) -> _Vague | None:
            return columns[name].encode(start, coded.column(name))

        found = list(parallel_map(encode, list(columns)) if n_rows >= _ROWS_FOR_THREADS else map(encode, columns))
        for name, vague in zip(columns, found, strict=True):
            if vague:
                _add_vague(coded, name, *vague)
        counts = [f"{n:,} of {word!r} in {c.label!r}" for c in columns.values() for word, n in c.gap_words.items()]
        if counts and stop == self.n_rows:
            notify(Notice(f"These cells are not states, and count as missing: {', '.join(counts[:12])}."))
        return coded


def _unused(columns: list[Any], unmatched: Collection[str]) -> Notice:
    def letters(name: object) -> str:
        return "".join(filter(str.isalnum, str(name).casefold()))

    near = {letters(name): name for name in sorted(unmatched)}
    hints = [f"{column!r} to {near[letters(column)]!r}" for column in columns if letters(column) in near]
    hint = f" To use them, rename {', '.join(hints[:12])}." if hints else ""
    return Notice(f"These columns are not variables of the model, and were not used: {listing(columns)}.{hint}")


def matching_columns(columns: list[Any], names: list[str]) -> dict[str, Any]:
    """The column of each variable: by its exact name, or else by case and outer spaces, if that is unique."""
    exact = set(columns) & set(names)
    matcher = Matcher(names)
    found = {name: name for name in columns if name in exact}
    for column in columns:
        position = None if column in exact else matcher.find(column)
        if position is None or names[position] in exact:
            continue
        if (other := found.setdefault(names[position], column)) != column:
            raise DataError(
                f"The columns {other!r} and {column!r} both match the variable {names[position]!r}. "
                "Rename or drop one of them."
            )
    return found


def match_columns(columns: list[Any], names: list[str]) -> dict[str, Any]:
    """`matching_columns`, of which there must be one."""
    if not (found := matching_columns(columns, names)):
        raise DataError(
            f"No column is a variable of the model. The columns are {listing(columns) or 'none'}, and the "
            f"variables are {listing(names)}. Name the columns after the variables."
        )
    return found


class _Column:
    """Codes one column a chunk at a time, looking at each distinct cell once."""

    def __init__(self, variable: Variable, label: Any, cells: Any, unknown: Unknown) -> None:
        self.variable = variable
        self.label = label
        self.cells = cells
        self.unknown = unknown
        self.gap_words: dict[str, int] = {}
        self.is_discrete = isinstance(variable, Discrete)
        # Categories are the same in every chunk.
        self._categories: _Meanings | None = None
        self._is_coded = False  # with the states' own positions
        if isinstance(variable, Discrete) and isinstance(cells, pd.Categorical):
            self.cells = cells.codes
            categories = cells.categories.tolist()
            self._is_coded = tuple(categories) == variable.states
            self._categories = None if self._is_coded else self._meanings(categories)

    def encode(self, start: int, out: Array) -> _Vague | None:
        """Write the exact cells of the rows from `start` on, and give the others."""
        cells = whole(self.cells if len(out) == len(self.cells) else self.cells[start : start + len(out)])
        if self._is_coded:
            out[:] = cells
            return None
        if not self.is_discrete and (values := self._numbers(cells)) is not None:
            out[:] = values
            if np.fmin.reduce(out, initial=0) >= -LARGEST and np.fmax.reduce(out, initial=0) <= LARGEST:
                return None
        if self._categories is None:
            positions, uniques = _groups(cells, out if self.is_discrete else None)
            exact, vague, strangers = self._meanings(uniques)
        else:
            positions = cells
            exact, vague, strangers = self._categories
        if strangers:
            self._judge(strangers, positions, start)
        kept = (positions.copy(), vague) if vague else None
        if self.is_discrete and len(out) >= _ROWS_FOR_KERNELS:
            if positions.dtype != np.int8 and positions is not out:
                out[:], positions = positions, out
            look_up(positions, exact, out)
        else:
            out[:] = exact.take(np.add(positions, 1, dtype=np.intp))
        return kept

    def _numbers(self, cells: Any) -> Array | None:
        form = self.variable.dates if isinstance(self.variable, Continuous) else None
        return day_numbers(cells, form) if form else numbers(cells)

    def _judge(self, strangers: dict[int, Any], positions: Ints, start: int) -> None:
        """Refuse the first cell that has no meaning, but count words such as NA. An unused category is neither."""
        faults = [i for i, cell in strangers.items() if not is_missing_mark(cell)]
        if (rows := np.flatnonzero(np.isin(positions, faults))).size:
            try:
                self._meaning(strangers[positions[rows[0]]], explain=True)
            except DataError as error:
                raise CellError(start + int(rows[0]), self.label, str(error)) from None
        for i, count in Counter(positions[np.isin(positions, list(strangers))].tolist()).items():
            self.gap_words[strangers[i]] = self.gap_words.get(strangers[i], 0) + count

    def _meanings(self, uniques: list[Any]) -> _Meanings:
        blank = MISSING if self.is_discrete else np.nan
        exact = [blank]
        vague = {}
        strangers = {}
        for i, cell in enumerate(uniques):
            try:
                meaning = self._meaning(cell)
            except DataError:
                meaning = None
                strangers[i] = cell
            is_exact = isinstance(meaning, int | float)
            exact.append(meaning if is_exact else blank)
            if not is_exact and meaning is not None:
                vague[i] = meaning
        return _Meanings(np.array(exact, np.int32 if self.is_discrete else np.float64), vague, strangers)

    def _meaning(self, cell: object, explain: bool = False) -> Any:
        if not isinstance(self.variable, Discrete):
            if isinstance(cell, Between):
                return ends_for(self.variable, cell)
            return None if is_missing_mark(cell) else number_for(self.variable, cell)
        if isinstance(cell, OneOf | Likelihood):
            return log_likelihoods(self.variable, cell)
        if is_blank(cell):
            return None
        if (state := self.variable.find(cell)) is not None or (state := _synonym(self.variable, cell)) is not None:
            return state
        is_gap = is_missing_mark(cell) and not (
            has_text_states(self.variable) and isinstance(cell, str) and cell.strip()
        )
        if self.variable.is_pooled and not is_gap:
            return len(self.variable.states) - 1
        if is_gap or self.unknown == "missing":
            return None
        if not explain:  # finding the nearest state is slow, and a column may hold a million strangers
            raise DataError
        return self.variable.index(cell)


def has_text_states(variable: Variable | None) -> bool:
    """Whether a variable is discrete, with text among its states."""
    return isinstance(variable, Discrete) and any(isinstance(state, str) for state in variable.states)


def _synonym(variable: Discrete, cell: object) -> int | None:
    """The state that says yes or no as the cell does, if the states are just that: Y and TRUE for yes."""
    if (truth := TRUTHS.get(str(cell).strip().casefold())) is None:
        return None
    truths = [TRUTHS.get(word) if (word := str(state).casefold()).isalpha() else None for state in variable.states]
    return truths.index(truth) if set(truths) == {0, 1} and len(truths) == 2 else None


def _groups(cells: Any, room: Ints | None) -> tuple[Ints, list[Any]]:
    """As `distinct`, but quicker, since equal cells may get different positions. These may be written to `room`."""
    is_coded = isinstance(cells, pa.DictionaryArray) and len(cells.dictionary) <= len(cells)
    if not is_coded and not isinstance(cells, pd.Categorical):
        if len(cells) <= _FEW_ROWS:
            return np.arange(len(cells)), cells.tolist()
        if room is not None and len(cells) >= _ROWS_FOR_KERNELS and (firsts := group(cells, room)) is not None:
            is_numpy = isinstance(cells, np.ndarray)
            return room, cells[firsts].tolist() if is_numpy else [cells[row].as_py() for row in firsts.tolist()]
    try:
        return distinct(cells)
    except (TypeError, NotImplementedError):  # lists and the like cannot be hashed
        return np.arange(len(cells)), cells.tolist()


def categorical(cells: pa.Array) -> pa.Array:
    """Arrow's `dictionary_encode`, but quicker."""
    positions = np.empty(len(cells), np.int32)
    if len(cells) < _ROWS_FOR_KERNELS or (firsts := group(cells, positions)) is None:
        return cells.dictionary_encode()
    some = cells.take(firsts).dictionary_encode()
    return dictionary_array(codes_of(some).take(positions), some.dictionary)


def _add_vague(coded: Coded, name: str, positions: Ints, meanings: dict[int, Any]) -> None:
    """Store a column's sets, likelihoods or intervals."""
    rows = np.flatnonzero(np.isin(positions, list(meanings)))
    which = np.searchsorted(list(meanings), positions[rows])
    table = np.array(list(meanings.values()), np.float64)
    if name in coded.discrete:
        coded.column(name)[rows] = coded.add_soft(table)[which]
    else:
        coded.intervals[name] = np.full((2, coded.codes.shape[1]), np.nan)
        coded.intervals[name][:, rows] = table[which].T
