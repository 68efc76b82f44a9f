"""The one encoding of evidence, for a single case and for a table."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from cgpdg.core.accuracy import Accuracy
from cgpdg.core.arguments import check_option
from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.core.dates import day_number
from cgpdg.core.errors import DataError, listing
from cgpdg.core.evidence import Between, Given, Likelihood, OneOf
from cgpdg.core.variables import Continuous, Discrete, Variable, known_name
from cgpdg.engine.layout import MISSING, WIDTH

Extra = Literal["error", "ignore"]

LARGEST = 1e100  # its square must stay far from overflow
_SOFT = (OneOf, Likelihood)
_NO_SOFT = np.empty(0)
_NO_CODES = np.empty((0, WIDTH), np.int32)
_NO_VALUES = np.empty((0, WIDTH))


def padded(n_rows: int) -> int:
    """The length of whole tiles that hold so many rows."""
    return n_rows + -n_rows % WIDTH


@dataclass(slots=True)
class Coded:
    """Rows of evidence as the engine reads them (see `Cells`), padded with missing cells.

    `discrete` and `continuous` give each name's row of `codes` or `values`. `intervals[name]` has a row of
    lower ends and one of upper ends, with NaN in the cells that are not intervals. Copies share the `accuracy`.
    """

    n_rows: int
    discrete: dict[str, int]
    continuous: dict[str, int]
    codes: Ints
    values: Floats
    soft: Floats = field(default_factory=lambda: np.empty(0))
    intervals: dict[str, Floats] = field(default_factory=dict)
    accuracy: Accuracy = field(default_factory=Accuracy)

    @classmethod
    def blank(cls, n_rows: int, variables: Mapping[str, Variable]) -> "Coded":
        """Rows with a missing cell for each variable."""
        discrete: dict[str, int] = {}
        continuous: dict[str, int] = {}
        for name, variable in variables.items():
            kind = discrete if isinstance(variable, Discrete) else continuous
            kind[name] = len(kind)
        codes = np.full((len(discrete), padded(n_rows)), MISSING, np.int32)
        return cls(n_rows, discrete, continuous, codes, np.full((len(continuous), padded(n_rows)), np.nan))

    def column(self, name: str) -> Array:
        """A writable view of one variable's codes or values, without the padding."""
        cells = self.codes[self.discrete[name]] if name in self.discrete else self.values[self.continuous[name]]
        view: Array = cells[: self.n_rows]
        return view

    def missing(self, name: str) -> Bools:
        """Where a variable's cell says nothing at all."""
        if name in self.discrete:
            return np.equal(self.column(name), MISSING)
        blank = np.isnan(self.column(name))
        return blank & np.isnan(self.intervals[name][0, : self.n_rows]) if name in self.intervals else blank

    def exact(self, name: str) -> Bools:
        """Where a variable's cell is one state or one number. With no column, that is nowhere."""
        if name in self.discrete:
            return np.greater_equal(self.column(name), 0)
        return ~np.isnan(self.column(name)) if name in self.continuous else np.zeros(self.n_rows, bool)

    def hide(self, name: str) -> None:
        """Blank a variable's states or numbers, in place."""
        self.column(name)[:] = MISSING if name in self.discrete else np.nan

    def pattern(self, names: Sequence[str]) -> Bools | None:
        """Which of some continuous variables have a number, if that is the same in every row."""
        seen = np.zeros(len(names), bool)
        for j, name in enumerate(names):
            if name in self.continuous:
                n_blanks = np.count_nonzero(np.isnan(self.column(name)))
                if 0 < n_blanks < self.n_rows:
                    return None
                seen[j] = not n_blanks
        return seen

    def take(self, rows: Ints) -> "Coded":
        """A copy of some rows, which may repeat."""
        index = np.zeros(padded(len(rows)), np.intp)
        index[: len(rows)] = rows

        def pick(cells: Array, blank: float) -> Array:
            picked = cells.take(index, axis=1)
            picked[:, len(rows) :] = blank
            return picked

        codes = pick(self.codes, MISSING)
        values = pick(self.values, np.nan)
        intervals = {name: pick(ends, np.nan) for name, ends in self.intervals.items()}
        return replace(self, n_rows=len(rows), codes=codes, values=values, intervals=intervals)

    def copy(self) -> "Coded":
        """A copy whose cells can be written."""
        return self.take(np.arange(self.n_rows))

    def in_runs(self, length: int) -> Iterator["Coded"]:
        """Copies of the rows, so many at a time."""

        def pick(cells: Array, blank: float, start: int, n_rows: int) -> Array:
            picked = np.empty((len(cells), padded(n_rows)), cells.dtype)
            picked[:, :n_rows] = cells[:, start : start + n_rows]
            picked[:, n_rows:] = blank
            return picked

        for start in range(0, self.n_rows, length):
            n_rows = min(length, self.n_rows - start)
            codes = pick(self.codes, MISSING, start, n_rows)
            values = pick(self.values, np.nan, start, n_rows)
            intervals = {name: pick(ends, np.nan, start, n_rows) for name, ends in self.intervals.items()}
            yield replace(self, n_rows=n_rows, codes=codes, values=values, intervals=intervals)

    def widened(self, names: list[str]) -> "Coded":
        """A copy that has a column for each of these discrete variables."""
        new = [name for name in names if name not in self.discrete]
        codes = np.pad(self.codes, ((0, len(new)), (0, 0)), constant_values=MISSING)
        return replace(self, discrete={name: i for i, name in enumerate([*self.discrete, *new])}, codes=codes)

    def with_number(self, name: str) -> "Coded":
        """The rows with a column for this continuous variable. They share their cells if they have one."""
        if name in self.continuous:
            return self
        values = np.pad(self.values, ((0, 1), (0, 0)), constant_values=np.nan)
        return replace(self, continuous=self.continuous | {name: len(self.values)}, values=values)

    def only(self, names: Container[str], discrete: Sequence[str] = (), continuous: Sequence[str] = ()) -> "Coded":
        """A copy with the evidence on these variables alone, and with blank columns for some more of each kind."""

        def kept(rows: dict[str, int], cells: Array, new: Sequence[str], blank: float) -> tuple[dict[str, int], Array]:
            old = {name: row for name, row in rows.items() if name in names}
            picked = np.empty((len(old) + len(new), cells.shape[1]), cells.dtype)
            for row, source in enumerate(old.values()):
                picked[row] = cells[source]
            picked[len(old) :] = blank
            return {name: row for row, name in enumerate([*old, *new])}, picked

        states, codes = kept(self.discrete, self.codes, discrete, MISSING)
        numbers, values = kept(self.continuous, self.values, continuous, np.nan)
        intervals = {name: np.ascontiguousarray(ends) for name, ends in self.intervals.items() if name in names}
        return Coded(self.n_rows, states, numbers, codes, values, self.soft, intervals, self.accuracy)

    def log_likelihood(self, name: str, states: Ints) -> Floats:
        """The log weight that each row's cell gives to its entry of `states`, which broadcast with the rows."""
        codes = self.column(name)
        logs = np.where((codes == states) | (codes < 0), 0.0, -np.inf)
        is_soft = np.broadcast_to(codes < MISSING, logs.shape)
        logs[is_soft] = self.soft[(states - 2 - codes)[is_soft]]
        return logs

    def add_soft(self, log_likelihoods: Floats) -> Ints:
        """Store log likelihoods, with a row for each cell and a column for each state. Gives their codes."""
        codes: Ints = -2 - len(self.soft) - log_likelihoods.shape[1] * np.arange(len(log_likelihoods))
        self.soft = np.concatenate([self.soft, log_likelihoods.ravel()])
        return codes


def is_blank(cell: object) -> bool:
    """Whether a cell is `None`, NaN, or pandas' NA or NaT."""
    return (
        cell is None
        or (isinstance(cell, float | np.floating) and cell != cell)
        or type(cell).__name__ in ("NAType", "NaTType")
    )


def log_likelihoods(variable: Discrete, cell: OneOf | Likelihood) -> Floats:
    """The log weight of each state."""
    if isinstance(cell, OneOf):
        logs = np.full(len(variable.states), -np.inf)
        logs[[variable.index(state) for state in cell.states]] = 0.0
        return logs
    weights = {variable.index(state): weight for state, weight in cell.weights}
    if absent := [state for i, state in enumerate(variable.states) if i not in weights]:
        raise DataError(f"{cell} has no weight for {listing(absent)}. Name every state; a weight may be 0.")
    return np.array([math.log(weights[i]) if weights[i] else -math.inf for i in range(len(weights))])


def number(cell: object) -> float:
    """A continuous variable's cell as a finite number."""
    if isinstance(cell, OneOf | Likelihood):
        raise DataError(f"{cell} is for discrete variables, and this one is continuous. Give a number or Between.")
    try:
        value = float(cell if isinstance(cell, Real) else str(cell).replace("_", "?"))  # Python reads 1_2 as 12
    except (ValueError, OverflowError):
        raise DataError(f"{cell!r} is not a number. Give a number, or leave the cell empty.") from None
    if not abs(value) <= LARGEST:
        raise DataError(f"{cell!r} is not a finite number below {LARGEST:g}. Give one, or leave the cell empty.")
    return value


def number_for(variable: Continuous, cell: object) -> float:
    """A cell as a number of this variable, which may be one of dates."""
    return day_number(cell, variable.dates) if variable.dates else number(cell)


def ends_for(variable: Continuous, cell: Between) -> tuple[float, float]:
    """An interval's ends, likewise."""
    low, high = (
        number_for(variable, end) if variable.dates and math.isfinite(end) else end for end in (cell.low, cell.high)
    )
    return low, high


def usable(variables: Mapping[str, Variable], given: Given, unknown: str, extra: Extra) -> Given:
    """A case without its values that are no states, if those are `"missing"`, and the keys to `"ignore"`."""
    check_option("unknown", unknown, "error", "missing")
    check_option("extra", extra, "error", "ignore")

    def is_usable(label: Any, cell: object) -> bool:
        if (variable := variables.get(str(label))) is None:
            return extra == "error"
        if unknown == "missing" and isinstance(variable, Discrete) and not isinstance(cell, (*_SOFT, Between)):
            return variable.is_pooled or variable.find(cell) is not None
        return True

    return {label: cell for label, cell in _items(given) if is_usable(label, cell)}


def _items(given: Given) -> Iterable[tuple[str, Any]]:
    try:
        return () if given is None else given.items()
    except AttributeError:
        raise DataError(f"The evidence is a {type(given).__name__}. Give a dict from names to values.") from None


def encode_case(variables: Mapping[str, Variable], given: Given) -> Coded:
    """One case as one row."""
    codes: dict[str, int] = {}
    values: dict[str, float] = {}
    soft: dict[str, Floats] = {}
    intervals: dict[str, Floats] = {}
    for name, cell in _items(given):
        if (variable := variables.get(name)) is None:
            name = known_name(name, variables)
            variable = variables[name]
        try:
            if type(cell) is not str and is_blank(cell):
                continue
            if isinstance(variable, Discrete):
                if isinstance(cell, _SOFT):
                    codes[name] = MISSING
                    soft[name] = log_likelihoods(variable, cell)
                else:
                    codes[name] = variable.code(cell)
            elif isinstance(cell, Between):
                values[name] = math.nan
                intervals[name] = np.full((2, WIDTH), np.nan)
                intervals[name][:, 0] = ends_for(variable, cell)
            else:
                values[name] = number_for(variable, cell)
        except DataError as error:
            raise type(error)(f"Variable {name!r}: {error}") from None
    coded = Coded(1, {}, {}, _NO_CODES, _NO_VALUES, _NO_SOFT, intervals)
    for name, logs in soft.items():
        codes[name] = int(coded.add_soft(logs[None])[0])
    if codes:
        coded.discrete, coded.codes = _first_lane(codes, MISSING, np.int32)
    if values:
        coded.continuous, coded.values = _first_lane(values, math.nan, np.float64)
    return coded


def _first_lane(cells: Mapping[str, float], blank: float, dtype: type) -> tuple[dict[str, int], Array]:
    """Each name's row, and a tile that has the cells in its first lane."""
    tile: Array = np.empty((len(cells), WIDTH), dtype)
    tile.fill(blank)
    tile[:, 0] = list(cells.values())
    return {name: row for row, name in enumerate(cells)}, tile
