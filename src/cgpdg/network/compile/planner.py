"""Choosing the graph that answers a question: the whole model's, one for these rows, or one for each row.

The answers are the same whichever it is. The choice goes by `costs`.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import numpy as np

from cgpdg.core.arrays import Bools, Floats
from cgpdg.core.errors import ModelError, TooLargeError
from cgpdg.core.limits import memory_limit
from cgpdg.core.threads import parallel_map
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE, MATCHES
from cgpdg.engine.layout import WIDTH, Cells
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.runner import Runner
from cgpdg.inference.solver import NO_TARGETS, NothingPossible, Solver
from cgpdg.network.compile import costs
from cgpdg.network.compile.absorption import Absorber
from cgpdg.network.compile.compiler import Compiled, Compiler, Plan, UnderflowError
from cgpdg.network.compile.contest import Contest
from cgpdg.network.compile.factors import Factors
from cgpdg.network.compile.relevance import Relevance
from cgpdg.network.compile.scorer import Scorer
from cgpdg.tables.coded import Coded

_T = TypeVar("_T")

_FUSING_BYTES = 120  # for each edge, in both circuits and between them
_CONTEST_BYTES = 1000  # likewise, in all the leaders
_CONTEST_SHARE = 0.3  # of a job's time. A contest saves about a fifth, on this chunk of rows and on all later ones
_MOST_ROUNDS = 64
_SMALL = 3  # a model whose compilation costs no more than so many plans is always compiled whole
_ORDERING_SHARE = 0.3  # of the rows' cost, for a better order of the whole model: the first can be twice too large
_GLANCE = 256
_MOST_AT_ONCE = 16  # rows that are absorbed side by side
_ENTRIES_AT_ONCE = 5e6  # in all of those. Past that, planning costs little beside eliminating
_PROBES = 8  # rows whose plans stand for the rest


class Planner:
    """Compiles a model's graphs, and keeps the whole model's and the latest other one."""

    def __init__(self, factors: Factors) -> None:
        self.factors = factors
        self.compiler = Compiler(factors)
        self._plan_cost = costs.planning(len(factors.variables))
        self._whole: Solver | None = None
        self._latest: tuple[Plan | None, Solver] = None, NothingPossible()
        self._spent = 0.0  # on other graphs: once that passes the whole one's cost, it would have been cheaper

    @cached_property
    def whole_plan(self) -> Plan:
        """The plan for the whole model, whose order improves as it comes into use."""
        return _possible(self.compiler.plan())

    @cached_property
    def log_partition(self) -> float:
        """The log of the product's sum."""
        log_total = 0.0 if self.compiler.directed else self.whole_plan.improve().log_total()
        return _possible(log_total if log_total > -math.inf else None)

    def compile_whole(self) -> Compiled:
        """The whole model, not yet merged."""
        return self._compile_prior(self.whole_plan)

    def whole(self) -> Solver:
        """The solver for any evidence."""
        if self._whole is None:
            self._whole = Solver([Runner(self.compiler.ids, self.compile_whole().merge().circuit())])
        return self._whole

    def solver(self, coded: Coded, targets: Collection[str]) -> Solver:
        """The cheapest solver for all these rows at once."""
        plain = self._plain_solver(coded, targets)
        solver = _fused_if_it_pays(plain, coded.n_rows, plain is self._whole)
        if plain is self._whole and solver is not plain and (n_rounds := self._rounds(plain, coded.n_rows)):
            return self._contest.after(n_rounds)
        return solver

    @cached_property
    def _contest(self) -> Contest:
        return Contest(self.whole_plan, self.whole().fused)

    def _rounds(self, whole: Solver, n_rows: int) -> int:
        """How many rounds of the contest these rows pay for. Blocks cost the same under most orders."""
        circuit = whole.runners[0].circuit
        if circuit.blocks or _CONTEST_BYTES * circuit.cost > memory_limit():
            return 0
        budget = _CONTEST_SHARE * costs.running(circuit.cost, n_rows)
        return int(min(budget / costs.one_round(self.whole_plan, circuit), _MOST_ROUNDS))

    def _plain_solver(self, coded: Coded, targets: Collection[str]) -> Solver:
        if self._whole_will_do(coded.n_rows):
            return self.whole()
        if (self._is_small or self._whole is not None) and coded.n_rows > _GLANCE:
            # More rows never shrink a plan, so the first few can show that the whole graph is needed.
            glance = self._relevance.plan(coded.take(np.arange(_GLANCE)), targets)
            if self._whole_cost(coded.n_rows) < self._cost(glance, coded.n_rows):
                return self.whole()
        plan = self._relevance.plan(coded, targets)
        if self._whole_cost(coded.n_rows) < self._cost(plan, coded.n_rows):
            return self.whole()
        return self._solver_for(plan, coded.n_rows)

    def sampler(self, coded: Coded, targets: Collection[str]) -> Solver:
        """A solver that does not depend on earlier questions, since a seed's draws depend on the graph."""
        if self._is_small:
            return self.whole()
        return self._solver_for(self._relevance.plan(coded, targets, fresh=True), coded.n_rows)

    def marginals(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int) -> None:
        """Write the layout's answers into `out`, from column `offset` on."""
        if self._whole_will_do(coded.n_rows):
            self.whole().marginals(coded, layout, out, offset)
        elif not layout.targets and (complete := self._complete_rows(coded)).any():
            self._score(coded, complete, out[:, offset : offset + coded.n_rows])
        elif coded.n_rows > 1 and self._rows_apart_are_cheaper(coded, layout):
            runs = coded.in_runs(self._rows_at_once(coded, layout))
            for answers in parallel_map(lambda some: self._apart(some, layout), list(runs)):
                out[:, offset : offset + answers.shape[1]] = answers
                offset += answers.shape[1]
        else:
            self._together(coded, layout, out, offset)

    def needs_a_graph_for_each_row(self, coded: Coded, targets: Collection[str]) -> bool:
        """Whether joint modes or draws cost less that way. Like `sampler`, it ignores earlier questions."""
        if coded.n_rows == 1 or self._is_small:
            return False

        def cost(rows: Coded) -> float:
            size = plan.first_size if (plan := self._relevance.plan(rows, targets)) else 0
            return size * costs.COMPILE + costs.running(size / 2, rows.n_rows) if size < memory_limit() else math.inf

        shared = cost(coded) / coded.n_rows
        floor = 3 * self._plan_cost
        return floor < shared and bool(floor + np.mean([cost(case) for case in _probes(coded)]) < shared)

    def answers_all_at_once(self, case: Coded, layout: AnswerLayout) -> bool:
        """Whether every marginal costs little more than the evidence's probability alone."""
        if self._whole_will_do(1):
            return True
        everything = min(self._whole_cost(1), self._row_cost(case, self._relevance.plan(case, layout.targets)))
        if everything < 3 * self._plan_cost:
            return True
        return everything < 2 * self._row_cost(case, self._relevance.plan(case, ()))

    @cached_property
    def _relevance(self) -> Relevance:
        return Relevance(self.compiler)

    @cached_property
    def _absorber(self) -> Absorber:
        return Absorber(self._relevance)

    @cached_property
    def _is_small(self) -> bool:
        size = self.whole_plan.first_size
        return size * costs.COMPILE < _SMALL * self._plan_cost and 64 * size < memory_limit()

    def _whole_will_do(self, n_rows: int) -> bool:
        """Whether the whole graph is too cheap for anything else to be worth planning."""
        return (self._whole is not None or self._is_small) and n_rows <= self._rows_for_one_plan

    @cached_property
    def _rows_for_one_plan(self) -> int:
        """How many rows the whole graph answers in the time that weighing another would take."""
        return WIDTH * int(2 * self._plan_cost / costs.running(self.whole().runners[0].circuit.cost, WIDTH))

    def _whole_cost(self, n_rows: int) -> float:
        if self._whole is not None:
            return costs.running(self._whole.runners[0].circuit.cost, n_rows)
        # Merging and a better order leave about a third of the entries.
        compiling = max(self._cost(self.whole_plan, 0) - self._spent, 0)
        return compiling + costs.running(self.whole_plan.size / 3, n_rows)

    def _cost(self, plan: Plan | None, n_rows: int) -> float:
        if plan is None:
            return 0.0
        if 16 * plan.size > memory_limit() and plan.memory > memory_limit():
            return math.inf
        # A small model ignores what it has at hand, so that a repeated call repeats every digit.
        at_hand = plan is self._latest[0] and not self._is_small
        compiling = 0 if at_hand else self._plan_cost + plan.size * costs.COMPILE
        if self._whole is not None and n_rows:
            return compiling + 1.5 * self._whole_cost(n_rows) * plan.first_size / self.whole_plan.first_size
        return compiling + costs.running(plan.size / 2, n_rows)

    def _compile_prior(self, plan: Plan) -> Compiled:
        try:
            return _possible(plan.improve(4).compile())
        except UnderflowError:
            if not self.compiler.directed:
                raise
        # With children first, each node holds a row of the network's own table, which cannot underflow.
        return _possible(plan.without_evidence(children_first=True).improve().compile())

    def _solver_for(self, plan: Plan | None, n_rows: int) -> Solver:
        latest_plan, solver = self._latest
        if plan is latest_plan:
            return solver
        try:
            compiled = plan.improve(4 if n_rows > 4 * WIDTH else 0.3).compile() if plan else None
        except UnderflowError:
            # Leave the evidence to the engine which, unlike the compiler, can weigh any probability.
            assert plan is not None
            if plan.present.sum() == self.whole_plan.present.sum() and plan.compiler is self.compiler:
                return self.whole()
            compiled = self._compile_prior(plan.without_evidence())
        if plan is None or compiled is None:
            return NothingPossible()
        self._spent += plan.size * costs.COMPILE
        circuit = (compiled.merge() if n_rows > 4 * WIDTH else compiled).circuit()
        solver = Solver([Runner(self.compiler.ids, circuit)], [compiled.log_total - self.log_partition])
        self._latest = plan, solver
        return solver

    def _answers(self, coded: Coded, layout: AnswerLayout) -> Floats:
        out = layout.blank(coded.n_rows)
        self._together(coded, layout, out, 0)
        return out

    def _together(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int) -> None:
        """One graph for all rows or, if that is too large, one for each half of the targets and its ancestors."""
        try:
            if coded.n_rows == 1 and (answers := self._read_off(coded, layout)) is not None:
                out[:, offset] = answers[:, 0]
            else:
                self.solver(coded, layout.targets).marginals(coded, layout, out, offset)
        except TooLargeError:
            least = self._relevance.plan(coded, ()) if len(layout.targets) > 1 else None
            if least is None or least.improve().memory > memory_limit():
                raise
            names = list(layout.targets)
            columns = slice(offset, offset + coded.n_rows)
            for half in (names[: len(names) // 2], names[len(names) // 2 :]):
                part = AnswerLayout({name: layout.targets[name] for name in half})
                rows = np.r_[MATCHES, LOG_EVIDENCE, layout.rows[half[0]].start : layout.rows[half[-1]].stop]
                out[rows, columns] = self._answers(coded, part)[:, : coded.n_rows]

    def _apart(self, coded: Coded, layout: AnswerLayout) -> Floats:
        """The answers from a plan for each row."""
        if coded.n_rows == 1:
            return self._answers(coded, layout)[:, :1]
        plan = self._absorber.plan(coded, layout)
        # A row that is far larger than the probes is worth a better order.
        if plan and plan.size < 4 * _ENTRIES_AT_ONCE:
            with suppress(TooLargeError):
                if (answers := self._absorbed(plan, layout)) is not None:
                    return answers
        return np.hstack([self._apart(case, layout) for case in coded.in_runs(1)])

    def _rows_at_once(self, coded: Coded, layout: AnswerLayout) -> int:
        if not self._absorber.absorbs(coded):
            return 1
        plans = [self._relevance.plan(case, layout.targets) for case in _probes(coded)]
        size = np.mean([plan.first_size if plan else math.inf for plan in plans])
        return int(np.clip(_ENTRIES_AT_ONCE / (1 + size), 1, _MOST_AT_ONCE))

    def _read_off(self, case: Coded, layout: AnswerLayout) -> Floats | None:
        """One row's answers from its plan alone, if that absorbs all its evidence and is the cheapest way."""
        if not self._absorber.absorbs(case):
            return None
        plan = self._relevance.plan(case, layout.targets)
        if plan is None or self._whole_cost(1) < self._row_cost(case, plan):
            return None
        return self._absorbed(plan.improve(0.05), layout)

    def _absorbed(self, plan: Plan, layout: AnswerLayout) -> Floats | None:
        if (answers := self._absorber.answers(plan, layout)) is not None:
            self._spent += costs.planning(plan.compiler.n_variables) + costs.absorbing(plan)
            answers[LOG_EVIDENCE] -= self.log_partition
        return answers

    def _row_cost(self, case: Coded, plan: Plan | None) -> float:
        cost = self._cost(plan, 1)
        is_absorbed = plan is not None and cost < math.inf and self._absorber.absorbs(case)
        return min(cost, self._plan_cost + costs.absorbing(plan)) if plan and is_absorbed else cost

    def _rows_apart_are_cheaper(self, coded: Coded, layout: AnswerLayout) -> bool:
        together = self._whole_cost(coded.n_rows)
        n_at_once = min(coded.n_rows, _MOST_AT_ONCE) if self._absorber.absorbs(coded) else 1
        floor = costs.planning_apart(len(self.factors.variables), n_at_once) * coded.n_rows
        if together > floor:
            together = min(together, self._cost(self._relevance.plan(coded, layout.targets), coded.n_rows))
        if together < floor or together == math.inf:
            return together == math.inf
        probed = [self._row_cost(case, self._relevance.plan(case, layout.targets)) for case in _probes(coded)]
        apart = floor + max(sum(probed) / len(probed) - self._plan_cost, 0) * coded.n_rows
        if self._whole is None and _ORDERING_SHARE * apart < self._cost(self.whole_plan, 0) < math.inf:
            self.whole_plan.improve(_ORDERING_SHARE * apart / (self.whole_plan.size * costs.COMPILE))
        # Only zeros shrink a graph far below its plan.
        could_win = self.compiler.has_zero.any() or costs.running(self.whole_plan.size / 3, coded.n_rows) < apart
        if self._whole is None and could_win and self._cost(self.whole_plan, 0) < apart + self._spent < math.inf:
            # Only compiling shows how far the graph shrinks, and that is now cheap beside the rows so far.
            with suppress(TooLargeError, UnderflowError):
                self.whole()
                together = min(together, self._whole_cost(coded.n_rows))
        return apart < together

    def _complete_rows(self, coded: Coded) -> Bools:
        if len(coded.discrete) + len(coded.continuous) < len(self.factors.variables):
            return np.zeros(coded.n_rows, bool)
        return np.asarray((coded.codes >= 0).all(axis=0) & ~np.isnan(coded.values).any(axis=0))[: coded.n_rows]

    def _score(self, coded: Coded, complete: Bools, out: Floats) -> None:
        """A complete row needs no graph: its probability is the product of the factors."""
        if not complete.all():
            rest = coded.take(np.flatnonzero(~complete))
            answers = NO_TARGETS.blank(rest.n_rows)
            self.marginals(rest, NO_TARGETS, answers, 0)
            out[:, ~complete] = answers[:, : rest.n_rows]
            coded = coded.take(np.flatnonzero(complete))
        scores = np.zeros((FIRST_ANSWER, coded.n_rows))
        scores[LOG_EVIDENCE] -= self.log_partition
        rows = coded.discrete | coded.continuous
        column = np.array([rows[name] for name in self.factors.variables], np.int32)
        self._scorer.add_to(scores[MATCHES], scores[LOG_EVIDENCE], Cells(column, coded.codes, coded.values, coded.soft))
        out[:, slice(None) if complete.all() else complete] = scores

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.factors.tables, self.factors.regressions)


def _probes(coded: Coded) -> list[Coded]:
    return [coded.take(row[None]) for row in np.unique(np.linspace(0, coded.n_rows - 1, _PROBES).astype(int))]


def _fused_if_it_pays(solver: Solver, n_rows: int, is_kept: bool) -> Solver:
    """The choice goes by these rows alone, so that a repeated call repeats every digit.

    Out of cache, fusing halves a graph's time. So one that is kept is fused, if that costs less than compiling did.
    """
    if not solver.runners:
        return solver
    circuit = solver.runners[0].circuit
    fusing = costs.fusing(circuit)
    is_long = n_rows > WIDTH and costs.running(circuit.cost, n_rows) > fusing
    pays = is_long or (is_kept and circuit.cost > costs.CACHED_EDGES and fusing < costs.COMPILE * circuit.cost)
    return solver.fused if pays and _FUSING_BYTES * circuit.cost < memory_limit() else solver


def _possible(result: _T | None) -> _T:
    if result is None:
        raise ModelError("The factors' product is 0 everywhere, so nothing is possible. Replace one of the zeros.")
    return result
