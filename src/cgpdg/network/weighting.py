"""Likelihood weighting: an estimate, on request, for a network too large to answer exactly."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.arguments import generator, whole_number
from cgpdg.core.arrays import Array, Floats
from cgpdg.core.errors import DataError
from cgpdg.core.evidence import Given
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete, Variable, known_name
from cgpdg.distributions import Categorical, Distribution, NoisyMax
from cgpdg.distributions.expressions.inversion import Inversion, NotInvertibleError
from cgpdg.distributions.formula import Formula, with_gaussians
from cgpdg.distributions.pointwise import Pointwise
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE, MATCHES
from cgpdg.engine.layout import MISSING, Cells
from cgpdg.inference.answer_layout import shares
from cgpdg.inference.answers import ContinuousAnswer, DiscreteAnswer
from cgpdg.inference.inward import inward, seen_draws
from cgpdg.network.bayesian import Network
from cgpdg.network.compile.factors import Factors
from cgpdg.network.compile.scorer import Scorer
from cgpdg.network.sampling import draw_forward, parents_in
from cgpdg.tables.coded import encode_case

if TYPE_CHECKING:
    from cgpdg.inference.components import Components


class Estimate(Mapping[str, Any]):
    """Each variable's estimated answer by name, from weighted draws."""

    def __init__(
        self, variables: Mapping[str, Variable], draws: Mapping[str, Array], weights: Floats, log_evidence: float
    ) -> None:
        self._variables = variables
        self._draws = draws
        self._weights = weights
        self.log_evidence = log_evidence
        """The log of an unbiased estimate of the evidence's probability or density."""
        self.effective_sample_size = float(1 / (weights @ weights))
        """How many independent draws the weighted ones are worth. Below about 100, trust nothing here."""

    def __getitem__(self, name: str) -> Any:
        """A `DiscreteAnswer`, or a `ContinuousAnswer` whose distribution is the weighted draws."""
        name = known_name(name, self._variables)
        variable = self._variables[name]
        draws = self._draws[name]
        weights = self._weights
        if isinstance(variable, Discrete):
            return DiscreteAnswer(name, variable, np.bincount(draws, weights, len(variable.states)).astype(np.float64))

        def points() -> Iterator["Components"]:
            from cgpdg.inference.components import Components

            yield Components(weights[:, None], draws[:, None], *np.zeros((4, len(draws), 1)))

        mean = float(draws[0] + weights @ (draws - draws[0]))
        return ContinuousAnswer(name, variable, mean, float(weights @ (draws - mean) ** 2), points)

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def standard_error(self, name: str) -> Any:
        """The standard error of each state's probability, or of a continuous variable's mean."""
        answer = self[name]
        name = answer.name
        squares = self._weights**2
        if isinstance(answer, ContinuousAnswer):
            return float(np.sqrt(squares @ (self._draws[name] - answer.mean) ** 2))
        p = answer.probabilities
        inside = np.bincount(self._draws[name], squares, len(answer.states))
        return np.sqrt(inside * (1 - p) ** 2 + np.maximum(squares.sum() - inside, 0) * p**2)

    def __repr__(self) -> str:
        return f"<Estimate from {len(self._weights):,} draws, worth {self.effective_sample_size:,.0f}>"


def likelihood_weighting(net: Network, given: Given = None, *, n: int = 100_000, seed: int | None = None) -> Estimate:
    """Estimate the posterior from `n` draws of the unobserved variables, each weighted by the evidence.

    Unlike `query`, this is approximate, and its cost does not depend on how tangled the network is.
    """
    if not isinstance(net, Network):
        raise DataError(f"Likelihood weighting needs a Network, and this is a {type(net).__name__}. Use query.")
    n = whole_number("The number of draws", n, 1)
    net = net.uncensored()
    seen = encode_case(net.variables, given)
    # An interval is weighed on the draws as they are seen.
    case, _, log_factors = inward(net.variables, replace(seen, intervals={}))
    variables = net.all_variables
    distributions = with_gaussians(net.distributions)
    check_memory(n * (12.0 * len(variables) + 64), f"Holding {n:,} draws", "Draw fewer")
    exact = [name for name in case.discrete if case.column(name)[0] >= 0]
    fixed = {name: case.column(name) for name in (*exact, *case.continuous) if not case.missing(name)[0]}
    scores = np.zeros((FIRST_ANSWER, n))
    matches = scores[MATCHES]
    logs = scores[LOG_EVIDENCE]
    if net.beyond_gaussians:
        whole = {name: cell.repeat(n) for name, cell in fixed.items()}
        columns = draw_forward(variables, distributions, net.dag.topological_order(), n, generator(seed), whole)
        plain = {name: _as_factor(distributions[name]) for name in fixed if name not in net.beyond_gaussians}
        factors = Factors.of_network(variables, plain)
        for name in (name for name in fixed if name not in plain):
            if isinstance(own := distributions[name], Pointwise):
                logs += own.log_density(*parents_in(columns, n, variables, own), columns[name])
            else:
                on_point, log_density = _weighed_formula(name, own, columns, fixed)
                matches += on_point
                logs += log_density
    else:
        factors = net.factor_inference.factors
        ids = net.factor_inference.planner.compiler.ids
        drawn = net.factor_inference.sampler.draw(n, generator(seed), {ids[name]: fixed[name] for name in fixed})
        columns = {name: drawn[i] for name, i in ids.items()}
    _weigh_by_factors(factors, columns, fixed, matches, logs)
    for name in (name for name in case.discrete if case.column(name)[0] < MISSING):
        logs += case.log_likelihood(name, columns[name])
    draws = seen_draws(net.variables, columns, seen, np.zeros(n, np.intp))
    logs += log_factors
    for name, ends in seen.intervals.items():
        logs[(draws[name] < ends[0, 0]) | (draws[name] > ends[1, 0])] = -np.inf
    weights, _, log_total = shares(scores.T[..., None])
    if log_total[0] == -np.inf:
        raise DataError(
            f"None of the {n:,} draws fits the evidence, which is impossible or rare. Draw more, or give less."
        )
    return Estimate(net.variables, draws, weights[:, 0], float(log_total[0] - np.log(n)))


def _weighed_formula(
    name: str, formula: Formula, columns: Mapping[str, Array], seen: Collection[str]
) -> tuple[Array, Floats]:
    """Whether each draw has the seen value as a point mass, and the log of that mass or else of the density."""
    with suppress(NotInvertibleError), formula.located(columns):
        found = Inversion(formula.tree, columns).chances(columns[name])
        on_point = found.log_mass > -np.inf
        if formula.draws or on_point.any() or all(parent in seen for parent in formula.parents):
            return on_point, np.where(on_point, found.log_mass, found.log_density)
    raise DataError(f"Draws of its parents cannot hit one value of {name!r}. Give a Between, or use query.")


def _weigh_by_factors(
    factors: Factors, columns: Mapping[str, Array], fixed: Collection[str], matches: Floats, logs: Floats
) -> None:
    """Add the score of each `fixed` variable, given its parents."""
    names = list(factors.variables)
    tables = [table for table in factors.tables if names[table.child] in fixed]
    regressions = [regression for regression in factors.regressions if names[regression.child] in fixed]
    for regression in regressions:
        if not regression.std.all() and any(names[parent] not in fixed for parent in regression.weights):
            name = names[regression.child]
            raise DataError(f"{name!r} can have a std of 0, so draws of its parents cannot hit it. Observe them too.")
    discrete = sorted({v for table in tables for v in table.scope} | {v for r in regressions for v in r.scope})
    continuous = sorted({v for regression in regressions for v in (regression.child, *regression.weights)})
    column = np.zeros(len(names), np.int32)
    column[discrete] = range(len(discrete))
    column[continuous] = range(len(continuous))
    codes = np.array([columns[names[v]] for v in discrete], np.int32).reshape(-1, len(logs))
    values = np.array([columns[names[v]] for v in continuous], np.float64).reshape(-1, len(logs))
    Scorer(tables, regressions).add_to(matches, logs, Cells(column, codes, values, np.empty(0)))


def _as_factor(distribution: Distribution) -> Distribution:
    """A noisy-MAX as one table, since its chain of running maxima is not drawn."""
    if isinstance(distribution, NoisyMax):
        return Categorical(distribution.states, distribution.probabilities, distribution.parents)
    return distribution
