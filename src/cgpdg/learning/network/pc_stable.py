"""Structure from tests of conditional independence: PC-stable (Colombo and Maathuis, 2014)."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from cgpdg.core.arrays import Floats
from cgpdg.learning.network.constraints import Constraints
from cgpdg.learning.network.contingency import elements
from cgpdg.learning.network.scores import FamilyScores, SearchRows
from cgpdg.network.structure.dag import PDAG
from cgpdg.network.structure.walks import reached

Test = Callable[[int, int, Sequence[int]], float | None]
"""The p-value of the independence of two variables given others, or `None` if the rows cannot tell."""

_FEWEST_ROWS = 10  # that a conditional test needs, once rows with gaps are set aside


class OnSeenRows:
    """Each test on the rows that show all of its variables."""

    def __init__(self, sample: SearchRows) -> None:
        self.sample = sample
        self.seen = np.vstack([sample.codes >= 0, ~np.isnan(sample.values)])
        self._complete = set(np.flatnonzero(self.seen.all(axis=1)).tolist())
        self._showing = lru_cache(16)(self._test_on)

    def __call__(self, x: int, y: int, given: Sequence[int]) -> float | None:
        gapped = frozenset([x, y, *given]) - self._complete
        places, test = self._showing(gapped)
        if test is None or (given and gapped and test.sample.n_rows < _FEWEST_ROWS):
            return None if given else 1.0
        return test(places[x], places[y], [places[v] for v in given])

    def _test_on(self, gapped: frozenset[int]) -> tuple[dict[int, int], "LikelihoodRatio | None"]:
        variables = sorted(self._complete | gapped)
        rows = np.flatnonzero(self.seen[list(gapped)].all(axis=0))
        test = LikelihoodRatio(self.sample.select(variables).take(rows)) if len(rows) else None
        return {v: place for place, v in enumerate(variables)}, test


class LikelihoodRatio:
    """The G² test and its conditional Gaussian form, on complete rows."""

    def __init__(self, sample: SearchRows) -> None:
        self.sample = sample
        self._around = lru_cache(1 << 14)(FamilyScores(sample).around)

    def __call__(self, x: int, y: int, given: Sequence[int]) -> float | None:
        n_discrete = len(self.sample.sizes)
        condition = sum(1 << v for v in given)
        if x >= n_discrete or y >= n_discrete:
            ratio = self._gain(x, condition, y) if x >= n_discrete else self._gain(y, condition, x)
        else:
            # Between discrete variables, the continuous conditions are children: their interaction counts too.
            parents = condition % (1 << n_discrete)
            ratio = self._gain(x, parents, y)
            for child in (v for v in given if v >= n_discrete):
                ratio += self._gain(child, parents | 1 << x, y) - self._gain(child, parents, y)
                parents |= 1 << child
        gain, freedom = ratio
        if np.isnan(gain):
            return None
        return float(chdtrc(freedom, 2 * gain)) if freedom and gain > 0 else 1.0

    def _gain(self, child: int, parents: int, new: int) -> Floats:
        """What a new parent adds to the log likelihood, and to the number of parameters."""
        around = self._around(child, parents)
        count = self.sample.n_parameters
        gain = around[new] - around[-1] if around[new] > -np.inf else np.nan
        return np.array([gain, count(child, parents | 1 << new) - count(child, parents)])


def pc_stable(test: Test, constraints: Constraints, significance: float, max_given: int) -> list[list[int]]:
    """Each variable's parents, surest first, in one DAG of the class that the tests point to."""
    neighbours, separators, p_values = _skeleton(test, constraints, significance, max_given)
    children: dict[str, list[str]] = {name: [] for name in constraints.names}
    names = constraints.names
    allowed = constraints.allowed
    edges = {(x, y) for x, near in enumerate(neighbours) for y in near if x < y}

    def can_point(parent: int, child: int) -> bool:
        is_open = (min(parent, child), max(parent, child)) in edges and bool(allowed[child] >> parent & 1)
        return names[child] in children[names[parent]] or (
            is_open and names[parent] not in reached([names[child]], children)
        )

    def point(parent: int, child: int) -> None:
        if (edge := (min(parent, child), max(parent, child))) in edges:
            children[names[parent]] += [names[child]] * can_point(parent, child)
            edges.remove(edge)

    for child, required in enumerate(constraints.required):
        for parent in elements(required):
            point(parent, child)
    for x, y in sorted(edges, key=lambda edge: (p_values[edge], edge)):
        if not (allowed[x] >> y & allowed[y] >> x & 1):
            point(*((x, y) if allowed[y] >> x & 1 else (y, x)))
    # Where colliders contradict each other, the one with the clearest separation wins.
    for x, y in sorted(separators, key=lambda pair: (-p_values[pair], pair)):
        for z in sorted(neighbours[x] & neighbours[y] - set(separators[x, y])):
            if can_point(x, z) and can_point(y, z):
                point(x, z)
                point(y, z)
    arcs = [(parent, child) for parent, own in children.items() for child in own]
    dag = PDAG(arcs, [(names[x], names[y]) for x, y in sorted(edges)], names).completed().to_dag(strict=False)
    ids = {name: v for v, name in enumerate(names)}

    def ranked(child: int) -> list[int]:
        # A required arc has no p-value, and so comes first.
        parents = [ids[name] for name in dag.parents(names[child])]
        return sorted(parents, key=lambda v: (p_values.get((min(v, child), max(v, child)), -1), v))

    return list(map(ranked, range(len(names))))


def strongest(ranked: list[list[int]], sample: SearchRows, constraints: Constraints) -> list[int]:
    """Each variable's first parents: within the limit, and beyond one, no more than the rows can fit."""
    parents = list(constraints.required)
    for child, candidates in enumerate(ranked):
        for v in candidates:
            more = parents[child] | 1 << v
            is_fit = not parents[child] or sample.n_parameters(child, more) <= sample.size
            if is_fit and more.bit_count() <= constraints.max_parents:
                parents[child] = more
    return parents


def _skeleton(
    test: Test, constraints: Constraints, significance: float, max_given: int
) -> tuple[list[set[int]], dict[tuple[int, int], tuple[int, ...]], dict[tuple[int, int], float]]:
    """The neighbours that no test separates, and each pair's best separator and highest p-value."""
    allowed = constraints.allowed
    required = constraints.required
    everyone = range(len(allowed))
    neighbours = [{y for y in everyone if (allowed[x] >> y | allowed[y] >> x) & 1} for x in everyone]
    separators: dict[tuple[int, int], tuple[int, ...]] = {}
    p_values: dict[tuple[int, int], float] = {}
    for size in range(max_given + 1):
        # Edges go only when a level is done, so the variables' order does not matter.
        for x, near in enumerate(map(sorted, neighbours)):
            for given in combinations(near, size):
                for y in (y for y in near if y not in given and not (required[x] >> y | required[y] >> x) & 1):
                    pair = min(x, y), max(x, y)
                    if (p := test(x, y, given) or 0.0) > p_values.setdefault(pair, 0.0):
                        p_values[pair] = p
                        if p > significance:
                            separators[pair] = given
        for x, y in separators:
            neighbours[x].discard(y)
            neighbours[y].discard(x)
    return neighbours, separators, p_values
