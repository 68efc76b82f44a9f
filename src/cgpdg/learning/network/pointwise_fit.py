"""Fitting the nodes that are not tables or regressions, such as a discrete child of a continuous parent.

The rest of the network is fitted as if these were roots. That is exact unless a gap lies above one of them, or in one
that has children. Then it is the start of Monte Carlo EM (Wei and Tanner, 1990), on draws from the gaps' posterior.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cgpdg.core.arrays import Bools, Floats
from cgpdg.core.errors import DataError, Notice, listing, notify
from cgpdg.core.limits import check_memory
from cgpdg.core.tally import Tally
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.distributions import Categorical, Formula, Gaussian, Logistic, NoisyMax, Piecewise, Poisson
from cgpdg.distributions.categorical import uniform
from cgpdg.distributions.generalised_linear import GeneralisedLinear
from cgpdg.distributions.scoring import Coefficients, Rows
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.learning.data.source import Source, pad
from cgpdg.learning.estimation.em import EM, Fitted
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.network import tying
from cgpdg.learning.network.expectation import impossible_row
from cgpdg.learning.network.families import Family
from cgpdg.learning.network.repeats import all_rows
from cgpdg.network.bayesian import Network
from cgpdg.network.structure.dag import DAG
from cgpdg.tables.coded import Coded

Distributions = dict[str, Any]

_DRAWN_ROWS = (10_000, 60_000)  # in each stage: rough steps while they gain, and then finer ones
_FEWEST_DRAWS = (2, 8)  # of each row, which leave so small a part of the error that its gaps cause anyway
_MOST_DRAWS = 2_000
_WEIGHT_SPREAD = 0.5  # of a random weight on a hidden number, whose std starts near 1


def pointwise_nodes(dag: DAG, variables: Mapping[str, Variable], given: Network | None) -> Distributions:
    """A network's own, or for a DAG a `Logistic` that says nothing for each discrete child of a continuous parent."""
    if given:
        return {
            n: own for n, own in given.distributions.items() if not isinstance(own, Categorical | Gaussian | NoisyMax)
        }
    nodes = {}
    for name, variable in variables.items():
        parents = {parent: variables[parent] for parent in dag.parents(name)}
        numbers = [parent for parent, kind in parents.items() if isinstance(kind, Continuous)]
        if numbers and isinstance(variable, Discrete):
            zeros = np.zeros(len(variable.states))
            nodes[name] = Logistic(variable.states, zeros, dict.fromkeys(numbers, zeros)).checked(
                name, variable, parents
            )
    return nodes


def as_roots(dag: DAG, given: Network | None, names: Collection[str]) -> tuple[DAG, Network | None]:
    """The structure without the arcs into some nodes, which become plain tables and Gaussians."""
    cut = DAG([arc for arc in dag.arcs if arc[1] not in names], dag.nodes)
    if given is None:
        return cut, None
    roots = {
        name: uniform(v.states) if isinstance(v := given.all_variables[name], Discrete) else Gaussian(0, 1, support=v)
        for name in names
    }
    return cut, Network({**given.distributions, **roots}, hidden=given.hidden)


class PointwiseFit:
    """`refit` gives the other nodes' distributions from other rows. The copies of each stem in `tied` share theirs."""

    def __init__(
        self,
        nodes: Distributions,
        variables: Mapping[str, Variable],
        source: Source,
        prior: Prior,
        tied: Collection[str],
        refit: Callable[[Source], Distributions],
    ) -> None:
        if prior.centre is not None:
            raise DataError(f"A prior cannot have a centre where {listing(nodes)} is fitted. Give it only rows.")
        self._nodes = nodes
        self._variables = variables
        self._source = source
        self._prior = prior
        self._refit = refit
        linear = [
            Family.of(n, own.parents, variables) for n, own in nodes.items() if isinstance(own, GeneralisedLinear)
        ]
        self.families = tying.with_owners(linear, tied, variables)
        self._held: list[str] = []

    def run(self, others: Distributions, em: EM, rng: np.random.Generator) -> Fitted[Distributions, float]:
        """From the other nodes' first fit. The statistic is the log likelihood."""
        source = self._source
        check_memory(64.0 * source.n_rows * len(self._variables), f"Fitting {listing(self._nodes)}", "Give fewer rows")
        coded, weights = all_rows(source)
        rows = np.flatnonzero(weights)
        self._coded = coded.take(rows) if len(rows) < coded.n_rows else coded
        self._weights = weights[rows]
        self._unit = float(self._weights.min(initial=1.0))
        self._check_counts()
        start = others | self._estimates(self._coded, self._weights, self._at_random(rng))
        parents = {parent for own in start.values() for parent in own.parents}
        above = {parent for own in self._nodes.values() for parent in own.parents} | (parents & self._nodes.keys())
        if any(self._gaps(name).any() for name in above):
            fitted = self._monte_carlo(start, [name for name in self._variables if name in parents], em, rng)
        else:
            fitted = replace(replace(em, max_iterations=0).run(start, self._expect, lambda p, _: p), converged=True)
        if written := [name for name, own in self._nodes.items() if _is_written(own) and not self._gaps(name).all()]:
            notify(
                Notice(
                    f"The rows do not change {listing(written)}, since a Formula or a Piecewise stays as written. "
                    "To have one fitted, give it a Gaussian or a Poisson, or make it with Piecewise.fit."
                )
            )
        if self._held:
            notify(
                Notice(
                    f"The rows do not bound the weights of {listing(self._held)}: the classes are separated, or some "
                    "group has too few rows. A few imaginary rows keep them moderate. For more, give a prior."
                )
            )
        return fitted

    def _monte_carlo(
        self, start: Distributions, drawn: list[str], em: EM, rng: np.random.Generator
    ) -> Fitted[Distributions, float]:
        """Each stage ends where the draws' noise hides the gain. A gap with no child says nothing, and is not drawn."""
        has_gap = np.any([self._gaps(name) for name in drawn], axis=0)
        history: tuple[float, ...] = ()
        for n_drawn, fewest in zip(_DRAWN_ROWS, _FEWEST_DRAWS, strict=True):
            copies = min(max(math.ceil(n_drawn / has_gap.sum()), fewest), _MOST_DRAWS)
            check_memory(96.0 * copies * has_gap.sum() * len(self._variables), "Completing the rows", "Give fewer")
            stage = replace(em, max_iterations=em.max_iterations - len(history))
            fitted = stage.run(start, self._expect, partial(self._maximise, has_gap, drawn, copies, rng))
            start = fitted.parameters
            history += fitted.history[:-1]
        return replace(fitted, history=(*history, fitted.history[-1]))

    def _maximise(
        self, has_gap: Bools, drawn: list[str], copies: int, rng: np.random.Generator, now: Distributions, _: float
    ) -> Distributions:
        some = self._coded.take(np.flatnonzero(has_gap))
        repeats = np.tile(np.arange(some.n_rows), copies)
        draws = self._network(now).inference.solver_for_draws(some, drawn).draw(some, repeats, drawn, rng)
        rows = np.append(np.flatnonzero(has_gap)[repeats], np.flatnonzero(~has_gap))
        whole = Coded.blank(len(rows), self._variables)
        whole.soft = self._coded.soft
        for name in (*self._coded.discrete, *self._coded.continuous):
            whole.column(name)[:] = self._coded.column(name)[rows]
        for name, values in draws.items():
            whole.column(name)[: len(repeats)] = values
        weights = self._weights[rows] / np.where(has_gap[rows], copies, 1)
        return self._refit(Source(self._variables, [(whole, pad(weights))])) | self._estimates(whole, weights, now)

    def _expect(self, distributions: Distributions) -> tuple[float, float]:
        logs = self._network(distributions).inference.answers(self._coded)[LOG_EVIDENCE]
        if logs.min() == -np.inf:
            remedy = "Correct it or, if it contradicts a Threshold or a Formula, give that some noise"
            raise impossible_row(self._coded, int(logs.argmin()), self._variables, remedy)
        total = float(self._weights @ logs)
        return total, total / float(self._weights.sum())

    def _network(self, distributions: Distributions) -> Network:
        """The network of the variables as they are fitted: all visible, and with no column's coding."""
        plain = {n: replace(d, support=Continuous()) for n, d in distributions.items() if isinstance(d, Gaussian)}
        return Network(distributions | plain)

    def _estimates(self, coded: Coded, weights: Floats, before: Distributions) -> Distributions:
        """Each node's, from the rows that show its whole family."""
        statistics = Tally()
        statistics.add((family.owner, _rows_of(family, coded, weights)) for family in self.families)
        found = {}
        self._held = []
        for family in (family for family in self.families if family.child == family.owner):
            own = before[family.child].checked(family.child, family.variable, self._parents(family))
            imaginary = self._prior.rows + self._prior.count * family.n_states * family.n_configurations
            if estimator := own.estimator(imaginary, self._unit):
                found[family.child], was_held = estimator.fitted(statistics[family.child], _coefficients(own, family))
                self._held += [family.child] * was_held
        return self._nodes | {
            family.child: self._nodes[family.child].with_arrays(found[family.owner], family.shape)
            for family in self.families
            if family.owner in found
        }

    def _at_random(self, rng: np.random.Generator) -> Distributions:
        """The nodes, with random numbers where a parent is hidden and they do not yet tell its values apart."""
        nodes = dict(self._nodes)
        for family in self.families:
            own = nodes[family.child]
            if not own.estimator():
                continue
            offsets, weights = _coefficients(own, family)
            is_hidden = np.array([self._gaps(name).all() for name in family.regressors], bool)
            if is_hidden.any() and not weights[..., is_hidden].any():
                weights = weights + is_hidden * rng.normal(0, _WEIGHT_SPREAD, weights.shape[1:])
            if any(self._gaps(name).all() for name in family.discrete_parents) and not np.ptp(offsets, axis=0).any():
                offsets = offsets + rng.standard_normal((len(offsets), 1))
            nodes[family.child] = own.with_arrays(Coefficients(offsets, weights), family.shape)
        return nodes

    def _parents(self, family: Family) -> dict[str, Variable]:
        return {name: self._variables[name] for name in family.parents}

    def _gaps(self, name: str) -> Bools:
        return ~self._coded.exact(name)

    def _check_counts(self) -> None:
        for name in (n for n, own in self._nodes.items() if isinstance(own, Poisson) and n in self._coded.continuous):
            values = self._coded.column(name)
            for wrong in values[(values < 0) | (values > np.floor(values))][:1]:
                raise DataError(f"Column {name!r}: {wrong:g} is not a count. Give whole numbers that are 0 or more.")


def _is_written(distribution: Any) -> bool:
    """Whether it is random, and yet has nothing to fit. A formula with no draws is a definition."""
    return isinstance(distribution, Piecewise) or (isinstance(distribution, Formula) and bool(distribution.draws))


def _coefficients(distribution: GeneralisedLinear, family: Family) -> Coefficients:
    arrays = distribution.arrays(family.shape)
    if isinstance(arrays, Coefficients):
        return arrays
    return Coefficients(np.log(np.maximum(arrays, 1e-12))[:, None], np.empty((len(arrays), 1, 0)))  # a Poisson's rates


def _rows_of(family: Family, coded: Coded, weights: Floats) -> Rows:
    rows = np.flatnonzero(np.all([coded.exact(name) for name in family.names], axis=0))
    columns = {name: coded.column(name)[rows] if len(rows) else np.empty(0, np.intp) for name in family.names}
    configurations = np.zeros(len(rows), np.intp)
    for name, size in zip(family.discrete_parents, family.shape, strict=True):
        configurations = configurations * size + columns[name]
    regressors = np.array([columns[name] for name in family.regressors], float).reshape(
        len(family.regressors), len(rows)
    )
    return Rows(configurations, regressors, columns[family.child], weights[rows])
