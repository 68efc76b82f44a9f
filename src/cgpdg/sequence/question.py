"""The arguments of a question about steps, checked against a model."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import CellError, DataError
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions.checks import LARGEST
from cgpdg.engine.layout import MISSING
from cgpdg.inference.report import Report
from cgpdg.sequence.panel import Panel, check_steps
from cgpdg.sequence.sequences import Sequences
from cgpdg.sequence.template import Template
from cgpdg.sequence.tiled.coded_steps import Steps
from cgpdg.sequence.tiled.emitter import Lookup
from cgpdg.sequence.time_order import check_unordered, find_column, ordered, time_column
from cgpdg.tables.coded import Coded
from cgpdg.tables.encoder import Table, Unknown, matching_columns
from cgpdg.tables.frames import Frame


class Asked(Protocol):
    """A model of steps. A variable of its template that is not among its `variables` is the hidden state."""

    @property
    def variables(self) -> Mapping[str, Variable]: ...
    @property
    def template(self) -> Template: ...
    @property
    def report(self) -> Report | None: ...


class Question:
    """The arguments of a call, checked against a model. `expected` columns get no notice for being unused."""

    def __init__(
        self,
        model: Asked,
        rows: Any,
        by: Any = None,
        known: Any = None,
        log_likelihoods: ArrayLike | None = None,
        unknown: Unknown = "error",
        expected: Iterable[Any] = (),
        order: Any = None,
    ) -> None:
        self._template = template = model.template
        self._columns = {**model.variables, **template.inputs}
        self.state = next((name for name in template.variables if name not in self._columns), None)
        """The name of an HMM's hidden state."""
        self._matrix = None if log_likelihoods is None else _matrix(log_likelihoods, len(self._state().states))
        if rows is None and self._matrix is None:
            raise DataError(
                "There are no steps. Give a table of rows" + ", or log_likelihoods" * bool(self.state) + "."
            )
        self.frame = frame = Frame({} if rows is None else rows)
        self.n_rows = len(self._matrix) if self._matrix is not None and not frame.names else frame.n_rows
        if self._matrix is not None and len(self._matrix) != self.n_rows:
            raise DataError(f"log_likelihoods has {len(self._matrix):,} rows for {self.n_rows:,} steps. Give one each.")
        self.by = None if by is None else find_column(frame, by, "by")
        self.sequences = Sequences.one(self.n_rows) if by is None else Sequences.of(frame.column(self.by), self.by)
        self._paths: list[Lookup] = []
        self._whole: Steps | None = None
        used: set[Any] = {self.by, self.state}
        if known is not None:
            used.add(self.add_path(known))
        taken = {*self._columns, *used}
        if (time := time_column(frame, order, taken)) is not None:
            self.sequences = ordered(self.sequences, frame, time, is_guess=order is None)
        elif order is None:
            check_unordered(self.sequences, frame, taken)
        used.update([self.sequences.time, *expected, *(model.report.left_out if model.report else ())])
        self.table = None
        if self._matrix is None or matching_columns(frame.names, list(self._columns)):
            self.table = Table(frame, self._columns, unknown, used)

    @property
    def n_steps(self) -> int:
        """The rows and the steps that they skip."""
        return self.n_rows if self.sequences.order is None else len(self.sequences.order)

    def add_path(self, path: Any) -> Any:
        """Take some hidden states as known: a column's name, or a state or None for each row. Gives that column."""
        state = self._state()
        label = find_column(self.frame, path, "The known states") if isinstance(path, str) else None
        name, cells = ("path", path) if label is None else (str(label), self.frame.column(label))
        if not isinstance(cells, Sized) or len(cells) != self.n_rows:
            raise DataError(f"Give the states as a column's name, or as a state or None for all {self.n_rows:,} rows.")
        self._paths.append(Lookup.of(Table({name: cells}, {name: state}).coded(), name, np.eye(len(state.states))))
        self._whole = None
        return label

    def whole(self) -> Steps:
        """Every step, with each sequence's together and in order."""
        if self._whole is None:
            self._whole = self._arranged(self._steps(0, self._coded(), self._columns))
        return self._whole

    def chunks(self) -> Iterator[Steps]:
        """The steps of a lone sequence, a bounded number at a time if the table has them in order."""
        if self.table is None or self.sequences.order is not None:
            yield self.whole()
            return
        for start, coded in self.table.chunks():
            yield self._steps(start, coded, self._columns)

    def panel(self, *, lazy: bool = False) -> Panel:
        """Every step in the columns of the template, of which a `lazy` panel leaves the absent ones unwritten.

        What is known of a hidden state is in its vague cells.
        """
        steps = self._whole or self._arranged(self._steps(0, self._coded(), {}))
        given = steps.coded
        template = self._template
        check_steps(given.n_rows, len(template.columns), "Holding")
        layout = Coded.blank(0, template.columns)
        codes = np.empty((len(layout.discrete), given.codes.shape[1]), np.int32)
        values = np.empty((len(layout.continuous), given.values.shape[1]))
        coded = Coded(given.n_rows, layout.discrete, layout.continuous, codes, values, given.soft, given.intervals)
        for name, place in coded.discrete.items():
            codes[place] = given.codes[given.discrete[name]] if name in given.discrete else MISSING
        for name, place in given.continuous.items():
            values[coded.continuous[name]] = given.values[place]
        if self.state and steps.hints:
            hints = [(given.column(name), table) for name, table in steps.hints.items()]
            logs = [np.where(entries[:, None] < 0, 0.0, table[entries]) for entries, table in hints]
            coded.column(self.state)[:] = coded.add_soft(np.sum(logs, axis=0))
        panel = Panel(
            coded, self.sequences.origins, self.sequences.lengths, 0, {*coded.continuous} - {*given.continuous}
        )
        panel.write_blanks(template.variables.keys() - template.static if lazy else ())
        for name in self._template.static:
            self._gather_static(panel, name)
        return panel

    def _state(self) -> Discrete:
        if self.state is None:
            raise DataError("known and log_likelihoods are for the state of an HMM. Give a variable its own column.")
        state = self._template.variables[self.state]
        assert isinstance(state, Discrete)
        return state

    def _coded(self) -> Coded:
        check_steps(self.n_steps, 2 * len(self._columns), "Holding")
        return self.table.coded() if self.table else Coded.blank(self.n_rows, {})

    def _arranged(self, steps: Steps) -> Steps:
        return steps if self.sequences.order is None else steps.take(self.sequences.order)

    def _steps(self, start: int, coded: Coded, wanted: Mapping[str, Variable]) -> Steps:
        """Those with a column, if only a blank one, for each that is `wanted`."""
        for name in self._template.counts:
            if name in coded.continuous:
                check_counts(coded, name, start)
        for name, variable in wanted.items():
            if name not in coded.discrete and name not in coded.continuous:
                coded = coded.widened([name]) if isinstance(variable, Discrete) else coded.with_number(name)
        steps = Steps(coded)
        for path in self._paths:
            steps = steps.hinted(path.entries[start:], path.table)
        if self._matrix is not None:
            steps = steps.hinted(np.arange(coded.n_rows), self._matrix[start : start + coded.n_rows])
        return steps

    def _gather_static(self, panel: Panel, name: str) -> None:
        """Any row of a sequence may give a static variable's cell, which then counts once."""
        cells = panel.coded.column(name)
        steps = np.flatnonzero(cells != MISSING if name in panel.coded.discrete else ~np.isnan(cells))
        owners = panel.origins.searchsorted(steps, side="right") - 1
        firsts = steps[owners.searchsorted(owners)]
        differs = cells[steps] != cells[firsts]
        if (
            is_vague := differs & (cells[steps] < MISSING) & (cells[firsts] < MISSING) & (name in panel.coded.discrete)
        ).any():
            states = np.arange(self._template.n_states(name))
            own, first = (panel.coded.soft[-2 - cells[some[is_vague], None] + states] for some in (steps, firsts))
            differs[is_vague] = (own != first).any(axis=1)
        if differs.any():
            row, other = (self.sequences.row(0, int(some[differs.argmax()])) for some in (steps, firsts))
            remedy = "Give it one value in each sequence" + ", and name those with by=" * (self.by is None)
            raise CellError(row, name, f"the variable is static, and row {other} has another value. {remedy}.")
        cells[panel.origins[owners]] = cells[firsts]
        panel.hold([name])


def check_counts(coded: Coded, name: str, start: int) -> None:
    """Refuse a cell that a Poisson cannot emit. The first row is `start` in the table."""
    values = coded.column(name)
    if name in coded.intervals:
        row = int(np.isnan(coded.intervals[name][0]).argmin())
        raise CellError(start + row, name, "a count cannot be an interval. Give a number, or leave the cell empty.")
    if (wrong := (values < 0) | (values > np.floor(values))).any():
        row = int(wrong.argmax())
        raise CellError(start + row, name, f"{values[row]:g} is not a count. Give a whole number that is 0 or more.")


def _matrix(log_likelihoods: ArrayLike, n_states: int) -> Floats:
    try:
        matrix = np.asarray(log_likelihoods, np.float64)
    except (TypeError, ValueError):
        raise DataError("log_likelihoods must be numbers, in rows of equal length.") from None
    if matrix.ndim != 2 or matrix.shape[1] != n_states:
        raise DataError(f"log_likelihoods has the shape {matrix.shape}. Give it the shape (steps, {n_states}).")
    if not matrix.max(initial=0.0) <= LARGEST:
        row = int((matrix <= LARGEST).all(axis=1).argmin())
        raise DataError(f"Row {row} of log_likelihoods is {matrix[row]}. Give finite logs or -inf, and 0s for a gap.")
    return matrix
