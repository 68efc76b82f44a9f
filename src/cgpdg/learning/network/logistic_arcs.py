"""Structure search where a discrete variable may have continuous parents, and so be a `Logistic`."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.distributions.logistic import LogisticEstimator
from cgpdg.distributions.scoring import Coefficients, Rows
from cgpdg.learning.network.constraints import Constraints
from cgpdg.learning.network.contingency import elements
from cgpdg.learning.network.scores import FamilyScores
from cgpdg.network.structure.walks import linked_groups

_IMAGINARY_ROWS = 1.0  # as in the fit that follows, and enough to keep separated classes finite
_MOST_CONFIGURATIONS = 256  # of one cluster, which leaves room for vague evidence
_MOST_DIMENSIONS = 4  # of one cluster's integral, to which a cdf adds one


class LogisticScores(FamilyScores):
    """A family with a continuous parent of a discrete child is scored by BIC. Only `allowed` parents are tried."""

    def __init__(self, plain: FamilyScores, allowed: Sequence[int]) -> None:
        super().__init__(plain.sample, plain.penalty, plain.imaginary, plain.arc_cost)
        self._allowed = allowed
        self._cost = math.log(max(self.sample.size, 2.0)) / 2
        self._logistic = cache(self._score)

    def around(self, child: int, parents: int) -> Floats:
        if child >= self.n_discrete or not self._allowed[child] >> self.n_discrete:
            return super().around(child, parents)
        regressors, discrete = divmod(parents, 1 << self.n_discrete)
        scores = super().around(child, discrete)
        table = scores[-1]
        if regressors:
            scores[:] = -np.inf
            scores[-1] = self._logistic(child, parents)
        for v in elements(self._allowed[child]):
            toggled = parents ^ 1 << v
            if not toggled >> self.n_discrete:
                scores[v] = table if regressors else scores[v]
            # No log likelihood is above 0, so a family whose parameters cost too much cannot gain.
            elif toggled < parents or -self._cost * self.sample.n_parameters(child, toggled) > scores[-1]:
                scores[v] = self._logistic(child, toggled)
        return scores

    def _score(self, child: int, parents: int) -> float:
        sample = self.sample
        regressors, discrete = divmod(parents, 1 << self.n_discrete)
        configurations = np.zeros(sample.n_rows, np.intp)
        for v in elements(discrete):
            configurations = configurations * sample.sizes[v] + sample.codes[v]
        weights = np.full(sample.n_rows, sample.scale)
        rows = Rows(configurations, sample.values[[*elements(regressors)]], sample.codes[child], weights)
        shape = sample.n_configurations(discrete), int(sample.sizes[child]) - 1
        estimator = LogisticEstimator(_IMAGINARY_ROWS)
        found = estimator.estimate(rows, Coefficients(np.zeros(shape), np.zeros((*shape, len(rows.regressors)))))
        cost = self._cost * sample.n_parameters(child, parents) + self.arc_cost * parents.bit_count()
        return estimator.log_likelihood(found, rows) - cost


def thinned(parents: Sequence[int], scores: FamilyScores, constraints: Constraints) -> tuple[list[int], int]:
    """The parents without the weakest arcs that would put some question out of reach, and how many those were."""
    parents = list(parents)
    n_dropped = 0
    while arcs := [(p, v) for p, v in _burdens(parents, scores) if not constraints.required[v] >> p & 1]:
        around = {child: scores.around(child, parents[child]) for child in {child for _, child in arcs}}
        parent, child = min(arcs, key=lambda arc: around[arc[1]][-1] - around[arc[1]][arc[0]])
        parents[child] ^= 1 << parent
        n_dropped += 1
    return parents, n_dropped


def _burdens(parents: Sequence[int], scores: FamilyScores) -> Iterator[tuple[int, int]]:
    """The arcs that widen a cluster which is too wide when no continuous variable is seen."""
    n_discrete = scores.n_discrete
    sizes = scores.sample.sizes.tolist()
    numbers = [own >> n_discrete << n_discrete for own in parents]
    has_child = 0
    for own in parents:
        has_child |= own
    for members in linked_groups(range(len(parents)), lambda v: elements(numbers[v] | (v >= n_discrete) << v)):
        if not (nodes := [v for v in members if v < n_discrete and numbers[v]]):
            continue
        arcs = [(p, v) for v in members for p in elements(parents[v] ^ numbers[v])]
        inner = [v for v in nodes if has_child >> v & 1]
        if math.prod(sizes[v] for v in {*inner, *(p for p, _ in arcs)}) > _MOST_CONFIGURATIONS:
            yield from arcs
            yield from ((p, v) for v in inner for p in elements(numbers[v]))
        arcs = [(p, v) for v in nodes for p in elements(numbers[v])]
        n_predictors = sum(min(sizes[v] - 1, numbers[v].bit_count()) for v in nodes)
        if min(n_predictors, len({p for p, _ in arcs})) > _MOST_DIMENSIONS:
            yield from arcs
