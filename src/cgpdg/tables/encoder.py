"""A table matched against a model's variables, and coded a chunk at a time."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from cgpdg.arrays import Array, Ints
from cgpdg.engine.layout import MISSING
from cgpdg.errors import CellError, DataError, Notice, listing, notify
from cgpdg.evidence import Between, Likelihood, OneOf
from cgpdg.tables.coded import LARGEST, Coded, is_blank, log_likelihoods, number, padded
from cgpdg.tables.frames import Frame, distinct, numbers
from cgpdg.tables.numerals import MISSING_MARKS
from cgpdg.threads import parallel_map
from cgpdg.variables import Discrete, Matcher, Variable

Unknown = Literal["error", "missing"]

_CHUNK_CELLS = 1 << 22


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
        if unknown not in ("error", "missing"):
            raise DataError(f"unknown={unknown!r} is not an option. Use 'error' or 'missing'.")
        self.frame, self.variables, self.unknown = Frame(rows), variables, unknown
        self.n_rows = self.frame.n_rows
        self.columns = match_columns(self.frame.names, list(variables))
        matched = set(self.columns.values())
        if extra := [name for name in self.frame.names if name not in matched and name not in expected]:
            notify(Notice(f"These columns are not variables of the model, and were not used: {listing(extra)}."))

    def chunks(self, hide: Collection[str] = ()) -> Iterator[tuple[int, Coded]]:
        """Each chunk's first row and its evidence, without the variables in `hide`."""
        cells = {name: self.frame.column(column) for name, column in self.columns.items() if name not in hide}
        length = padded(min(max(_CHUNK_CELLS // len(self.variables), 64), 1 << 18))
        for start in range(0, self.n_rows, length):
            yield start, self._encode(cells, start, min(start + length, self.n_rows))

    def spelled(self, name: str, codes: Ints) -> Array:
        """States as this table's column already writes them."""
        variable = self.variables[name]
        assert isinstance(variable, Discrete)
        spellings = np.array(variable.states, dtype=object)
        for cell in reversed(distinct(self.frame.column(self.columns[name]))[1]):
            if (state := variable.find(cell)) is not None:
                spellings[state] = cell
        return spellings[codes]

    def _encode(self, cells: Mapping[str, Any], start: int, stop: int) -> Coded:
        coded = Coded.blank(stop - start, {name: self.variables[name] for name in cells})
        whole = stop - start == self.n_rows

        def encode(name: str) -> None:
            column = _Column(self.variables[name], self.columns[name], start, self.unknown)
            vague[name] = column.encode(cells[name] if whole else cells[name][start:stop], coded.column(name))

        vague: dict[str, tuple[Ints, dict[int, Any]]] = {}
        list(parallel_map(encode, list(cells)) if coded.n_rows > 10_000 else map(encode, cells))
        for name in cells:
            positions, meanings = vague[name]
            if meanings:
                _add_vague(coded, name, positions, meanings)
        return coded


def matching_columns(columns: list[Any], names: list[str]) -> dict[str, Any]:
    """The column of each variable: by its exact name, or else by case and outer spaces, if that is unique."""
    exact = set(columns) & set(names)
    matcher, found = Matcher(names), {name: name for name in columns if name in exact}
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
    """Codes one column of one chunk, looking at each distinct cell once."""

    def __init__(self, variable: Variable, label: Any, start: int, unknown: Unknown) -> None:
        self.variable, self.label, self.start, self.unknown = variable, label, start, unknown

    def encode(self, cells: Any, out: Array) -> tuple[Ints, dict[int, Any]]:
        """Write the exact cells. Gives each cell's distinct value, and what the vague ones among those mean."""
        if not isinstance(self.variable, Discrete):
            values = numbers(cells)
            if values is not None and not (np.abs(values) > LARGEST).any():
                out[:] = values
                return np.empty(0, np.intp), {}
        positions, uniques = distinct(cells)
        blank = MISSING if isinstance(self.variable, Discrete) else np.nan
        lookup, vague = np.full(len(uniques) + 1, blank, out.dtype), {}
        for i, cell in enumerate(uniques):
            try:
                meaning = self._meaning(cell)
            except DataError as error:
                if (rows := np.flatnonzero(positions == i)).size:
                    raise CellError(self.start + int(rows[0]), self.label, str(error)) from None
                continue
            if isinstance(meaning, int | float):
                lookup[i] = meaning
            elif meaning is not None:
                vague[i] = meaning
        lookup.take(positions, out=out, mode="wrap")
        return positions, vague

    def _meaning(self, cell: object) -> Any:
        if not isinstance(self.variable, Discrete):
            if isinstance(cell, Between):
                return cell.low, cell.high
            return None if is_missing_mark(cell) else number(cell)
        if isinstance(cell, OneOf | Likelihood):
            return log_likelihoods(self.variable, cell)
        if is_blank(cell):
            return None
        state = self.variable.find(cell)
        if state is None and self.unknown == "error" and not is_missing_mark(cell):
            return self.variable.index(cell)
        return state


def _add_vague(coded: Coded, name: str, positions: Ints, meanings: dict[int, Any]) -> None:
    """Store a column's sets, likelihoods or intervals."""
    rows = np.flatnonzero(np.isin(positions, list(meanings)))
    which, table = (
        np.searchsorted(list(meanings), positions[rows]),
        np.array(list(meanings.values()), np.float64),
    )
    if name in coded.discrete:
        coded.column(name)[rows] = coded.add_soft(table)[which]
    else:
        coded.intervals[name] = np.full((2, coded.codes.shape[1]), np.nan)
        coded.intervals[name][:, rows] = table[which].T
