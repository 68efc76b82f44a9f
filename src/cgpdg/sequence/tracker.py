"""Filtering one row at a time, in memory that does not grow."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.arguments import whole_number
from cgpdg.core.arrays import Array
from cgpdg.core.errors import CellError, DataError, ImpossibleEvidenceError, Notice, listing, notify
from cgpdg.core.evidence import Given
from cgpdg.core.limits import Bounded
from cgpdg.core.variables import known_name
from cgpdg.engine.layout import MISSING
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.question import check_counts
from cgpdg.sequence.recursions.part import FILTER, Gaps, Request, StepFindings
from cgpdg.sequence.sequence_scores import POSSIBLE
from cgpdg.sequence.step_answers import StepAnswers
from cgpdg.sequence.step_inference import StepInference
from cgpdg.sequence.time_order import names_time
from cgpdg.tables.coded import Coded, Extra, encode_case, usable
from cgpdg.tables.encoder import Table, Unknown


class Belief(Mapping[str, Any]):
    """Each variable's posterior at one step, by name. `log_prob` is that of its row, given those before it."""

    def __init__(self, names: Mapping[str, Any], answers: StepAnswers, log_prob: float, merged: float) -> None:
        self._names = names
        self._answers = answers
        self.log_prob = log_prob
        self.merged = merged
        """The probability of the Gaussians that `max_gaussians` merged into others at this step."""

    def __getitem__(self, name: str) -> Any:
        return self._answers.one(known_name(name, self._names))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<Belief about {listing(self)}>"


class Tracker(Bounded):
    """One sequence so far: its number of `steps`, its `log_prob`, and by `[name]` the posteriors at its last step."""

    def __init__(
        self,
        inference: StepInference,
        unknown: Unknown,
        extra: Extra,
        max_gaussians: int | None,
        ignored: Collection[str] = (),
    ) -> None:
        self._inference = inference
        self._ignored = set(ignored)
        self._template = template = inference.template
        usable(template.columns, {}, unknown, extra)
        self._leniency = None if (unknown, extra) == ("error", "error") else (unknown, extra)
        self._request = Request(FILTER, max_gaussians)
        # No plan for fewer gaps would do for whatever rows may come.
        self._gaps = Gaps(frozenset(template.variables))
        self._depth = max(*template.lags.values(), bool(template.static))
        self._origins = np.array([self._depth], np.int64)
        self._one = np.ones(1, np.int64)
        self._blank = Coded.blank(self._depth + 1, template.columns)
        self._recent = self._blank
        self._carry: Any = None
        self._belief: Belief | None = None
        self.steps = 0
        self.log_prob = 0.0

    def update(self, row: Given = None) -> Belief:
        """Take the next step, whose cells are a dict as for `query`. A row that is refused changes nothing."""
        template = self._template
        case = encode_case(template.columns, self._cells(row))
        for name in template.counts:
            if name in case.continuous:
                try:
                    check_counts(case, name, 0)
                except CellError as error:
                    raise DataError(f"Variable {name!r}: {error.cause}") from None
        panel, found = self.advance(case, self._request)
        if found.scores.failures[0] != POSSIBLE:
            raise ImpossibleEvidenceError(
                f"The row is impossible under the model at step {self.steps}, counted from 0, and was not taken. "
                "Change it, or give the model a path to it."
            )
        self.commit(panel, found)
        answers = StepAnswers(template, panel, found, self._origins)
        merged = 0.0 if found.merged is None else found.merged.item(self._depth)
        self._belief = Belief(template.variables, answers, found.scores.log_probs.item(), merged)
        return self._belief

    def __getitem__(self, name: str) -> Any:
        if self._belief is None:
            raise DataError("The tracker has taken no step yet. Call update(row), or forecast(1).")
        return self._belief[name]

    def forecast(self, steps: int = 1, inputs: Any = None) -> dict[str, Any]:
        """Each variable's answer for the next steps, with a leading axis of those. `inputs` has a row for each."""
        steps = whole_number("steps", steps, 1)
        rows = Coded.blank(steps, {}) if inputs is None else Table(inputs, self._template.inputs).coded()
        if rows.n_rows != steps:
            raise DataError(f"inputs has {rows.n_rows:,} rows for {steps:,} steps. Give one each.")
        panel, found = self.advance(rows, self._request._replace(horizon=steps))
        answers = StepAnswers(self._template, panel, found, self._depth + np.arange(steps))
        return {name: answers(name) for name in self._template.variables}

    def advance(self, rows: Coded, request: Request) -> tuple[Panel, StepFindings]:
        """Do a forward job on the next rows, without taking them. It serves cgpdg's own tools, as does `commit`."""
        depth = self._depth
        recent = self._recent
        blank = self._blank if rows.n_rows == 1 else Coded.blank(depth + rows.n_rows, self._template.columns)
        codes = _continued(recent.codes, recent.n_rows, blank.codes, depth)
        values = _continued(recent.values, recent.n_rows, blank.values, depth)
        coded = Coded(blank.n_rows, blank.discrete, blank.continuous, codes, values, rows.soft)
        for name, place in rows.discrete.items():
            codes[blank.discrete[name], depth : blank.n_rows] = rows.codes[place, : rows.n_rows]
        for name, place in rows.continuous.items():
            values[blank.continuous[name], depth : blank.n_rows] = rows.values[place, : rows.n_rows]
        for name, ends in rows.intervals.items():
            coded.intervals[name] = np.full((2, values.shape[1]), np.nan)
            coded.intervals[name][:, depth : blank.n_rows] = ends[:, : rows.n_rows]
        for name in self._template.static if self.steps or rows.n_rows > 1 else ():
            self._hold(name, coded.column(name))
        gaps = self._gaps
        if len(rows.soft):
            gaps = gaps._replace(vague=frozenset(n for n in rows.discrete if rows.column(n).min(initial=0) < MISSING))
        panel = Panel(coded, self._origins, self._one if rows.n_rows == 1 else self._one * rows.n_rows, self.steps)
        return panel, self._inference.plan(gaps).run(panel, request, self._carry)

    def commit(self, panel: Panel, found: StepFindings) -> None:
        """Take the rows that were advanced over."""
        coded = panel.coded
        if coded.n_rows > self._depth + 1:
            coded = replace(coded, intervals={}).take(np.arange(coded.n_rows - self._depth, coded.n_rows))
        self._recent = coded
        self._carry = found.carry
        self.steps += panel.coded.n_rows - self._depth
        self.log_prob += found.scores.log_probs.item()

    def _cells(self, row: Given) -> Given:
        """A row without the keys that are passed over, of which its time is one."""
        columns = self._template.columns
        if self._leniency:
            row = usable(columns, row, *self._leniency)
        if isinstance(row, pd.Series):
            row = row.to_dict()
        if not isinstance(row, Mapping):
            return row
        for key in row:
            if key not in columns and key not in self._ignored and names_time(key):
                self._ignored.add(key)
                notify(
                    Notice(
                        f"A tracker passes over {key!r}, and takes each row as one step. Give a skipped one as {{}}."
                    )
                )
        return {key: cell for key, cell in row.items() if key not in self._ignored} if self._ignored else row

    def _hold(self, name: str, cells: Array) -> None:
        """A static variable keeps the cell of the first step."""
        first = cells[self._depth - bool(self.steps)]
        later = cells[self._depth + (not self.steps) :]
        is_seen = later >= 0 if cells.dtype.kind == "i" else ~np.isnan(later)
        if (later[is_seen] != first).any():
            raise DataError(
                f"Variable {name!r} is static. Give its value in the first row, and later the same or none."
            )
        later[:] = first

    def __repr__(self) -> str:
        return f"<Tracker at {self.steps:,} steps, log probability {self.log_prob:.6g}>"


def _continued(recent: Array, n_recent: int, blank: Array, depth: int) -> Array:
    """Blank cells that begin with the last of the recent ones."""
    if not len(blank):
        return blank
    cells = blank.copy()
    cells[:, :depth] = recent[:, n_recent - depth : n_recent]
    return cells
