"""The likeliest configuration of some discrete variables, with all others summed or integrated out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints, places_within
from cgpdg.core.errors import TooLargeError
from cgpdg.core.variables import Discrete
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.solver import Solver
from cgpdg.tables.coded import Coded

BUDGET = 4e10  # about a minute: a tile of 16 partial configurations spends 16 for each edge
_WIDEST = 2_000_000  # partial configurations held at once
_BEAM = 8
_MARGIN = 1e-9


def joint_mode(solver: Solver, coded: Coded, variables: Mapping[str, Discrete]) -> Coded:
    """A copy of possible rows, with these variables fixed at their likeliest configuration."""
    coded = coded.widened(list(variables))
    if not variables:
        return coded
    if len(solver.runners) == 1 and all(
        name in variables or (name in coded.discrete and (coded.column(name) >= 0).all())
        for name in solver.runners[0].discrete
    ):
        for name, states in solver.runners[0].likeliest(coded).items():
            coded.column(name)[:] = states
        return coded
    # Rows with the same evidence share one search.
    cells = np.vstack([coded.codes, coded.values.view(np.int64), *(e.view(np.int64) for e in coded.intervals.values())])
    _, firsts, copies = np.unique(cells[:, : coded.n_rows], axis=1, return_index=True, return_inverse=True)
    return _ModeSearch(solver, coded.take(firsts), variables).run().take(copies.ravel())


class _Level(NamedTuple):
    """Partial configurations, each with its row and the log of its posterior probability."""

    coded: Coded
    owners: Ints
    logs: Floats


class _ModeSearch:
    """Branch and bound. A partial configuration's probability bounds that of all its completions."""

    def __init__(self, solver: Solver, coded: Coded, variables: Mapping[str, Discrete]) -> None:
        self.solver = solver
        self.coded = coded
        self.cost = solver.cost
        self.spent = 0.0
        layout = AnswerLayout({name: v for name, v in variables.items() if (coded.column(name) < 0).any()})
        answers = solver.answers(coded, layout)
        # The surest variables go first, which keeps the early levels narrow.
        self.order = sorted(layout.targets, key=lambda name: -answers[layout.rows[name]].max(axis=0).mean())
        self.variables = variables

    def run(self) -> Coded:
        floors = np.full(self.coded.n_rows, -np.inf)
        found = self._best(self._descend(floors, _BEAM))
        return self._best(self._descend(found.logs - _MARGIN, None)).coded

    def _descend(self, floors: Floats, beam: int | None) -> _Level:
        level = _Level(self.coded, np.arange(self.coded.n_rows), np.zeros(self.coded.n_rows))
        for name in self.order:
            self._spend(level)
            layout = AnswerLayout({name: self.variables[name]})
            with np.errstate(divide="ignore"):
                logs = level.logs + np.log(self.solver.answers(level.coded, layout)[LOG_EVIDENCE + 1 :])
            parents, states = np.nonzero(floors[level.owners, None] < logs.T)
            owners, logs = level.owners[parents], logs[states, parents]
            kept = _top(owners, logs, beam) if beam else slice(None)
            level = _Level(level.coded.take(parents[kept]), owners[kept], logs[kept])
            level.coded.column(name)[:] = states[kept]
        return level

    def _best(self, level: _Level) -> _Level:
        kept = _top(level.owners, level.logs, 1)
        return _Level(level.coded.take(kept), level.owners[kept], level.logs[kept])

    def _spend(self, level: _Level) -> None:
        extra = max(len(level.owners) - _BEAM * self.coded.n_rows, 0)
        self.spent += extra * self.cost
        if self.spent > BUDGET or extra > _WIDEST:
            raise TooLargeError(
                f"The search for the likeliest configuration of {len(self.order)} variables passed its budget, "
                f"with {len(level.owners):,} partial configurations still open. Give more evidence, or take "
                "each variable's own mode from query."
            )


def _top(owners: Ints, logs: Floats, count: int) -> Ints:
    """The positions of each row's best few."""
    order = np.lexsort((-logs, owners))
    return order[places_within(owners[order]) < count]
