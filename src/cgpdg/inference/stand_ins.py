"""Continuous variables that the engine answers through a hidden discrete one, its *stand-in*.

Given the stand-in's state, such a variable depends on nothing else that is unseen. So what is seen of it is a
likelihood on the states, and its posterior is a mixture over them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE, MATCHES
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.coded_inference import Inference
from cgpdg.inference.marginal import Marginal
from cgpdg.inference.solver import NO_TARGETS, Solver
from cgpdg.tables.coded import Coded, padded

_NUMBERS_AT_ONCE = 1 << 19  # likelihoods held at a time, which stay in the cache


class Weighed:
    """Some rows as the engine takes them, and what their answers lack: `totals[MATCHES or LOG_EVIDENCE, row]`."""

    def __init__(self, coded: Coded, n_stand_ins: int) -> None:
        self.coded = coded
        self.totals = np.zeros((FIRST_ANSWER, coded.n_rows))
        self.n_soft = len(coded.soft)
        self._soft = coded.soft
        self._n_stand_ins = n_stand_ins

    def room(self, size: int) -> Floats:
        """At least so much room after the likelihoods so far. The other stand-ins may want as much."""
        if self.n_soft + size > len(self._soft):
            soft = np.empty(2 * self.n_soft + size * self._n_stand_ins)
            soft[: self.n_soft] = self._soft[: self.n_soft]
            self._soft = soft
        return self._soft[self.n_soft :]

    def use(self, size: int) -> None:
        """Keep so much of the room."""
        self.n_soft += size

    def add_likelihoods(self, label: str, rows: Array, logs: Floats) -> None:
        """Give some rows log likelihoods on a stand-in's states, by row and state."""
        if logs.shape[1] == 1:
            self.totals[LOG_EVIDENCE, rows] += logs[:, 0]
            return
        self.coded.column(label)[rows] = -2 - self.n_soft - logs.shape[1] * np.arange(len(logs))
        self.room(logs.size)[: logs.size].reshape(logs.shape)[:] = logs
        self.use(logs.size)

    def finished(self) -> Coded:
        """The rows, once every stand-in has weighed them."""
        self.coded.soft = self._soft[: self.n_soft]
        return self.coded


class StandIn(ABC):
    """The hidden variable `label`, of `n_states`, that stands in for `name`. `shares` are by state and row."""

    def __init__(self, name: str, label: str, n_states: int) -> None:
        self.name = name
        self.label = label
        self.variable = Discrete(range(n_states))
        self.flags: tuple[str, ...] = ()
        """Hidden continuous variables that `weigh` fills too."""

    @abstractmethod
    def weigh(self, coded: Coded, into: Weighed) -> None:
        """Pass on what the rows say of the variable."""

    @abstractmethod
    def moments(self, coded: Coded) -> tuple[Floats, Floats]:
        """The mean and the variance under each state, by state and row, or with one column for all rows."""

    @abstractmethod
    def marginal(self, coded: Coded, shares: Floats) -> Marginal:
        """The posterior in each row."""

    @abstractmethod
    def draw(self, coded: Coded, rows: Ints, states: Ints, rng: np.random.Generator) -> Floats:
        """A value for each entry of `rows`, under its state."""

    def write_moments(self, coded: Coded, answers: Floats, first: int, out: Floats, place: int, offset: int) -> None:
        """Those of the posterior, from the shares in `answers[first:]`, into `out[place:]` from column `offset` on."""
        shares = answers[first : first + len(self.variable.states), : coded.n_rows]
        out[place : place + 2, offset : offset + coded.n_rows] = _mixed(self, coded, shares)

    def bounds(self, coded: Coded) -> tuple[Floats, Floats]:
        """Between which values each row has the variable. They are equal where it is seen."""
        lows, highs = np.full((2, coded.n_rows), [[-np.inf], [np.inf]])
        if self.name not in coded.continuous:
            return lows, highs
        values = coded.column(self.name)
        ends = coded.intervals[self.name][:, : coded.n_rows] if self.name in coded.intervals else (values, values)
        return np.fmax(np.fmax(lows, values), ends[0]), np.fmin(np.fmin(highs, values), ends[1])


class StandInInference(Inference):
    """`inner` has all the other `variables`, and the stand-ins."""

    def __init__(self, variables: Mapping[str, Variable], inner: Inference, stand_ins: Sequence[StandIn]) -> None:
        super().__init__(variables)
        self._solver = _StandInSolver(inner, {stand_in.name: stand_in for stand_in in stand_ins})

    @property
    def has_zeros(self) -> bool:
        return True

    def solver(self, coded: Coded, targets: Collection[str]) -> Solver:
        return self._solver

    def first_layout(self, case: Coded) -> AnswerLayout:
        return self._first_layout

    @cached_property
    def _first_layout(self) -> AnswerLayout:
        return self.full_layout if self._solver.inner.first_layout(Coded.blank(1, {})).targets else NO_TARGETS

    def needs_a_graph_for_each_row(self, coded: Coded, targets: Collection[str]) -> bool:
        return self._solver.inner.needs_a_graph_for_each_row(
            self._solver.weighed(coded)[0], self._solver.labels(targets)
        )

    def drawer(self, case: Coded, rng: np.random.Generator) -> Callable[[int], dict[str, Array]]:
        draw = self._solver.inner.drawer(self._solver.weighed(case)[0], rng)
        return lambda n: self._solver.with_values(draw(n), case, np.zeros(n, np.intp), list(self.variables), rng)


class _StandInSolver(Solver):
    def __init__(self, inner: Inference, stand_ins: Mapping[str, StandIn]) -> None:
        super().__init__([], [])
        self.inner = inner
        self._stand_ins = stand_ins
        self._latest = NO_TARGETS, NO_TARGETS
        self._n_states = sum(len(stand_in.variable.states) for stand_in in stand_ins.values())

    @cached_property
    def cost(self) -> float:
        return self.inner.solver(Coded.blank(1, {}), self.inner.variables).cost

    def labels(self, names: Collection[str]) -> list[str]:
        """The inner variable for each of some outer ones."""
        return [self._stand_ins[name].label if name in self._stand_ins else name for name in names]

    def weighed(self, coded: Coded) -> tuple[Coded, Floats]:
        """The rows with evidence on the stand-ins, and what their answers will lack."""
        seen = [stand_in for name, stand_in in self._stand_ins.items() if name in coded.continuous]
        labels = [stand_in.label for stand_in in seen]
        flags = [flag for stand_in in seen for flag in stand_in.flags]
        into = Weighed(coded.only(self.inner.variables, labels, flags), len(seen))
        for stand_in in seen:
            stand_in.weigh(coded, into)
        return into.finished(), into.totals

    def marginals(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int = 0) -> None:
        inner_layout = self._inner_layout(layout)
        for start, some in self._slices(coded):
            rows, totals = self.weighed(some)
            answers = inner_layout.blank(some.n_rows)
            self.inner.marginals(rows, inner_layout, answers)
            columns = out[:, offset + start : offset + start + some.n_rows]
            columns[:FIRST_ANSWER] = answers[:FIRST_ANSWER, : some.n_rows] + totals
            for name, places in layout.rows.items():
                if stand_in := self._stand_ins.get(name):
                    first = inner_layout.rows[stand_in.label].start
                    stand_in.write_moments(some, answers, first, out, places.start, offset + start)
                else:
                    columns[places] = answers[inner_layout.rows[name], : some.n_rows]
            if (impossible := columns[LOG_EVIDENCE] == -np.inf).any():
                columns[FIRST_ANSWER:, impossible] = np.nan
                columns[MATCHES, impossible] = -np.inf

    def components(self, coded: Coded, name: str) -> Iterator[Marginal]:
        for _, some in self._slices(coded):
            rows, totals = self.weighed(some)
            if not (stand_in := self._stand_ins.get(name)):
                yield from self.inner.components([rows], name)()
                continue
            shares = self.inner.answers(rows, AnswerLayout({stand_in.label: stand_in.variable}))[FIRST_ANSWER:]
            yield stand_in.marginal(some, np.where(totals[LOG_EVIDENCE] > -np.inf, shares, np.nan))

    def covariance(self, case: Coded, names: Sequence[str]) -> tuple[Floats, Floats]:
        """By the law of total covariance, over each stand-in's states in turn."""
        layout = AnswerLayout({name: Continuous() for name in names})
        answers = self.answers(case, layout)[:, 0]
        means = answers[layout.means]
        covariance = np.zeros((len(names), len(names)))
        rows = self.weighed(case)[0]
        if plain := [i for i, name in enumerate(names) if name not in self._stand_ins]:
            inner_names = [names[i] for i in plain]
            covariance[np.ix_(plain, plain)] = self.inner.solver(rows, inner_names).covariance(rows, inner_names)[1]
        for i, stand_in in ((i, self._stand_ins[name]) for i, name in enumerate(names) if i not in plain):
            inner_layout = self._inner_layout(layout)
            shares = self.inner.answers(rows, inner_layout)[inner_layout.rows[stand_in.label], 0]
            states = np.flatnonzero(shares > 0)
            fixed = rows.take(0 * states).widened([stand_in.label])
            fixed.column(stand_in.label)[:] = states
            given = self.inner.answers(fixed, inner_layout)
            gaps = np.array([
                _mixed(other, case, given[inner_layout.rows[other.label]])[0]
                if (other := self._stand_ins.get(name))
                else given[inner_layout.rows[name].start]
                for name in names
            ]) - means[:, None]  # fmt: skip
            covariance[i] = covariance[:, i] = gaps @ (shares[states] * gaps[i])
            covariance[i, i] = answers[layout.means[i] + 1]
        return means, covariance

    def draw(self, coded: Coded, rows: Ints, names: Sequence[str], rng: np.random.Generator) -> dict[str, Array]:
        weighed = self.weighed(coded)[0]
        labels = self.labels(names)
        drawn = self.inner.solver_for_draws(weighed, labels).draw(weighed, rows, labels, rng)
        return self.with_values(drawn, coded, rows, names, rng)

    def with_values(
        self, drawn: Mapping[str, Array], coded: Coded, rows: Ints, names: Sequence[str], rng: np.random.Generator
    ) -> dict[str, Array]:
        """Draws of the named variables, from those of the inner ones."""
        return {
            name: stand_in.draw(coded, rows, drawn[stand_in.label], rng)
            if (stand_in := self._stand_ins.get(name))
            else drawn[name]
            for name in names
        }

    def _inner_layout(self, layout: AnswerLayout) -> AnswerLayout:
        outer, inner = self._latest
        if outer is not layout:
            inner = AnswerLayout(self.inner.named(self.labels(layout.targets)))
            self._latest = layout, inner
        return inner

    def _slices(self, coded: Coded) -> Iterator[tuple[int, Coded]]:
        length = padded(1 + _NUMBERS_AT_ONCE // max(self._n_states, 1))
        return zip(count(0, length), coded.in_runs(length) if coded.n_rows > length else [coded])


def _mixed(stand_in: StandIn, coded: Coded, shares: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of each row's mixture."""
    means, variances = stand_in.moments(coded)
    mean = (shares * means).sum(axis=0)
    variance = (shares * (variances + np.square(means - mean))).sum(axis=0)
    if stand_in.name in coded.continuous:
        values = coded.column(stand_in.name)
        return np.where(np.isnan(values), mean, values), np.where(np.isnan(values), variance, 0.0)
    return mean, variance
