"""The one layer between the engine's Gaussians and the columns that users see, with their atoms, bounds and grids."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.core.variables import Continuous, Discrete, Variable, with_flags
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.coded_inference import Inference
from cgpdg.inference.inward import InnerRows, given_numbers, inward, seen_draws
from cgpdg.inference.scales import scales_of
from cgpdg.inference.settled import Equations
from cgpdg.inference.solver import NO_TARGETS, Solver
from cgpdg.inference.split_rows import SplitRows
from cgpdg.tables.coded import Coded

if TYPE_CHECKING:
    from cgpdg.inference.marginal import Marginal

_CLEAR = 6.0  # standard deviations from a bend, beyond which it does not move a mean
_FINE = 3.0  # steps to a standard deviation, from which rounding only adds a uniform error


def seen_through(variables: Mapping[str, Variable], inner: Inference) -> Inference:
    """The answers about these variables, from those about their Gaussians and flags."""
    ruled = Equations(variables).names
    scaled = {n: v for n, v in variables.items() if isinstance(v, Continuous) and (not v.is_gaussian or n in ruled)}
    return OutwardInference(variables, scaled, inner) if scaled else inner


class OutwardInference(Inference):
    """Codes evidence inward, and answers, draws and likelihoods outward. `scaled` are the variables that differ."""

    def __init__(self, variables: Mapping[str, Variable], scaled: Mapping[str, Continuous], inner: Inference) -> None:
        super().__init__(variables)
        self.scaled = scaled
        self.inner = inner
        self.equations = Equations(variables)
        self.refines_each_case = inner.refines_each_case

    @property
    def has_zeros(self) -> bool:
        return self.inner.has_zeros

    def solver(self, coded: Coded, targets: Collection[str]) -> Solver:
        return _OutwardSolver(self, lambda: self.inner.solver(inward(self.scaled, coded).coded, self.flagged(targets)))

    def needs_a_graph_for_each_row(self, coded: Coded, targets: Collection[str]) -> bool:
        return self.inner.needs_a_graph_for_each_row(inward(self.scaled, coded).coded, self.flagged(targets))

    def first_layout(self, case: Coded) -> AnswerLayout:
        """A scaled variable's moments may take further passes, so each waits until it is asked for."""
        return self._unscaled if self.inner.first_layout(inward(self.scaled, case).coded).targets else NO_TARGETS

    def marginals(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int = 0) -> None:
        terms = inward(self.scaled, coded)
        is_split = terms.coded.n_rows > coded.n_rows
        room, start = (layout.blank(terms.coded.n_rows), 0) if is_split else (out, offset)
        self.inner.marginals(terms.coded, layout, room, start)
        found = room[:, start : start + terms.coded.n_rows]
        found[LOG_EVIDENCE] += terms.log_factors
        found[FIRST_ANSWER:, np.flatnonzero(terms.log_factors == -np.inf)] = np.nan
        for name in self.scaled.keys() & layout.targets.keys() if layout.means else ():
            known = self.equations.moments(coded, name)[:, terms.owners]
            self._rescale(terms.coded, name, known, found[LOG_EVIDENCE] > -np.inf, *found[layout.rows[name]])
        if is_split:
            SplitRows(found, terms.owners).write(layout, out[:, offset : offset + coded.n_rows])

    def modes(self, coded: Coded, variables: Mapping[str, Discrete]) -> Coded:
        terms = inward(self.scaled, coded)
        if terms.coded.n_rows > coded.n_rows:
            return super().modes(coded, variables)
        return _with_states(coded, self.inner.modes(terms.coded, variables), variables)

    def likeliest(self, case: Coded, variables: Mapping[str, Discrete]) -> Coded | None:
        terms = inward(self.scaled, case)
        if not terms.is_simple:
            return super().likeliest(case, variables)
        mode = self.inner.likeliest(terms.coded, variables)
        return mode and _with_states(case, mode, variables)

    def drawer(self, case: Coded, rng: np.random.Generator) -> Callable[[int], dict[str, Array]]:
        terms = inward(self.scaled, case)
        if terms.coded.n_rows > 1:
            return super().drawer(case, rng)
        draw = self.inner.drawer(terms.coded, rng)
        return lambda n: seen_draws(self.variables, draw(n), case, np.zeros(n, np.intp))

    def flagged(self, names: Iterable[str]) -> list[str]:
        """The names, and those of their flags."""
        return list(with_flags(self.named(names)))

    def weighed(self, terms: InnerRows) -> SplitRows:
        """With each term's share of its row."""
        found = self.inner.answers(terms.coded)
        found[LOG_EVIDENCE] += terms.log_factors
        return SplitRows(found, terms.owners)

    def is_linear(self, name: str, mean: Floats, variance: Floats) -> Bools:
        """Where the variable is its Gaussian, but for fine rounding, going by that Gaussian's moments."""
        variable = self.scaled[name]
        if variable.coding and not variable.coding.is_plain:
            return np.zeros(len(mean), bool)
        low, high = scales_of(variable)[0].linear
        std = np.sqrt(variance)
        return (low < mean - _CLEAR * std) & (mean + _CLEAR * std < high) & (std >= _FINE * variable.step)

    @cached_property
    def _unscaled(self) -> AnswerLayout:
        return AnswerLayout({name: v for name, v in self.variables.items() if name not in self.scaled})

    def _rescale(self, coded: Coded, name: str, known: Floats, possible: Bools, mean: Floats, variance: Floats) -> None:
        """Turn the Gaussian's moments, in inner rows, into the variable's. Those that are `known` are not NaN."""
        from cgpdg.inference.scaled_posteriors import moments

        is_given = ~np.isnan(known[0]) & possible
        rows = np.flatnonzero(possible & ~is_given)
        rows = rows[~self.is_linear(name, mean[rows], variance[rows])]
        variance += self.scaled[name].step ** 2 / 12
        np.copyto(mean, known[0], where=is_given)
        np.copyto(variance, known[1], where=is_given)
        if rows.size:
            mean[rows], variance[rows] = moments(self.inner, coded.take(rows), name, self.scaled[name])


class _OutwardSolver(Solver):
    """It has no graphs of its own: each question goes to the inner inference, which plans for it."""

    def __init__(self, outer: OutwardInference, inner_solver: Callable[[], Solver]) -> None:
        super().__init__([], [])
        self._outer = outer
        self._inner_solver = lru_cache(1)(inner_solver)

    @property
    def cost(self) -> float:
        return self._inner_solver().cost

    def marginals(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int = 0) -> None:
        self._outer.marginals(coded, layout, out, offset)

    def components(self, coded: Coded, name: str) -> Iterator["Marginal"]:
        from cgpdg.inference.scaled_posteriors import posteriors, runs

        outer = self._outer
        if name not in outer.scaled and (whole := inward(outer.scaled, coded)).is_simple:
            yield from outer.inner.components([whole.coded], name)()
            return
        for some in runs(coded):
            terms = inward(outer.scaled, some)
            variable = outer.scaled.get(name, Continuous())
            weights = outer.weighed(terms).weights
            found = posteriors(outer.inner, terms, weights, name, variable, given_numbers(some, name))
            yield outer.equations.posterior(some, name, found, np.bincount(terms.owners, weights) > 0)

    def covariance(self, case: Coded, names: Sequence[str]) -> tuple[Floats, Floats]:
        """The Gaussians' covariance, but that a variable which bends is integrated over, with the rest given it."""
        outer = self._outer
        layout = AnswerLayout(outer.named(names))
        means, variances = self.answers(case, layout)[FIRST_ANSWER:, 0].reshape(-1, 2).T
        terms = inward(outer.scaled, case)
        covariance = np.zeros((len(names), len(names)))
        for term, share in enumerate(outer.weighed(terms).weights.tolist()):
            if share > 0:
                one = terms.coded.take(np.array([term]))
                centre, within = outer.inner.solver(one, names).covariance(one, names)
                covariance += share * (within + np.outer(centre - means, centre - means))
        for i, name in enumerate(names):
            if not variances[i]:
                covariance[i] = covariance[:, i] = 0.0
            elif name in outer.scaled and not outer.is_linear(name, means[i : i + 1], variances[i : i + 1])[0]:
                values, masses = next(self.components(case, name)).law().nodes()
                given = _with_numbers(case, name, values)
                gaps = np.nan_to_num(self.answers(given, layout)[FIRST_ANSWER::2] - means[:, None])
                covariance[i] = covariance[:, i] = gaps @ (masses * (values - means[i]))
        np.fill_diagonal(covariance, variances)
        return means, covariance

    def draw(self, coded: Coded, rows: Ints, names: Sequence[str], rng: np.random.Generator) -> dict[str, Array]:
        outer = self._outer
        terms = inward(outer.scaled, coded)
        chosen = outer.weighed(terms).drawn(rows, rng) if terms.coded.n_rows > coded.n_rows else rows
        inner_names = outer.flagged(names)
        draws = outer.inner.solver_for_draws(terms.coded, inner_names).draw(terms.coded, chosen, inner_names, rng)
        return seen_draws(outer.named(names), draws, coded, rows)


def _with_states(coded: Coded, found: Coded, names: Collection[str]) -> Coded:
    """A copy of some rows, with these discrete columns from others."""
    copy = coded.widened(list(names))
    for name in names:
        copy.column(name)[:] = found.column(name)
    return copy


def _with_numbers(case: Coded, name: str, values: Floats) -> Coded:
    """One case many times over, each with another value for this variable."""
    rows = case.with_number(name).take(np.zeros(len(values), np.intp))
    rows.intervals.pop(name, None)
    rows.column(name)[:] = values
    return rows
