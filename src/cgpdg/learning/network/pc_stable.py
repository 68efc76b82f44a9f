"""Structure from tests of conditional independence: PC-stable (Colombo and Maathuis, 2014)."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.learning.network.constraints import Constraints
from cgpdg.learning.network.contingency import elements
from cgpdg.learning.network.scores import FamilyScores, SearchRows
from cgpdg.network.structure.dag import PDAG
from cgpdg.network.structure.walks import reached

Test = Callable[[int, Ints, Sequence[int]], Floats]
"""The p-values of a variable's independence of each of some others, given more. It is 0 if the rows cannot tell."""

_FEWEST_ROWS = 10  # that a conditional test needs, once rows with gaps are set aside
_KEPT_SCORES = 1 << 20  # 8 MB for each set of rows


class OnSeenRows:
    """Each test on the rows that show all of its variables."""

    def __init__(self, sample: SearchRows) -> None:
        self.sample = sample
        self.seen = np.vstack([sample.codes >= 0, ~np.isnan(sample.values)])
        self._has_gaps: Bools = ~np.asarray(self.seen.all(axis=1))
        self._showing = lru_cache(16)(self._test_on)

    def __call__(self, x: int, ys: Ints, given: Sequence[int]) -> Floats:
        gapped = frozenset(v for v in (x, *given) if self._has_gaps[v])
        p_values = np.empty(len(ys))
        alone = self._has_gaps[ys]
        if not alone.all():
            p_values[~alone] = self._on_rows_with(gapped, x, ys[~alone], given)
        for i in alone.nonzero()[0]:
            p_values[i : i + 1] = self._on_rows_with(gapped | {ys[i]}, x, ys[i : i + 1], given)
        return p_values

    def _on_rows_with(self, gapped: frozenset[int], x: int, ys: Ints, given: Sequence[int]) -> Floats | float:
        places, test = self._showing(gapped)
        if test is None or (given and gapped and test.sample.n_rows < _FEWEST_ROWS):
            return 0.0 if given else 1.0
        return test(places.item(x), places[ys], [places.item(v) for v in given])

    def _test_on(self, gapped: frozenset[int]) -> tuple[Ints, "LikelihoodRatio | None"]:
        """The test on the rows that show these variables, and each variable's number there."""
        kept = ~self._has_gaps
        kept[list(gapped)] = True
        rows = np.flatnonzero(self.seen[list(gapped)].all(axis=0))
        test = LikelihoodRatio(self.sample.select(kept.nonzero()[0].tolist()).take(rows)) if len(rows) else None
        return kept.cumsum() - 1, test


class LikelihoodRatio:
    """The G² test and its conditional Gaussian form, on complete rows."""

    def __init__(self, sample: SearchRows) -> None:
        self.sample = sample
        self._around = lru_cache(1 + _KEPT_SCORES // sample.n_variables)(FamilyScores(sample).around)
        self._new_states = np.concatenate([sample.sizes - 1.0, np.zeros(len(sample.values))])

    def __call__(self, x: int, ys: Ints, given: Sequence[int]) -> Floats:
        n_discrete = len(self.sample.sizes)
        condition = sum(1 << v for v in given)
        if x >= n_discrete:
            gains, freedoms = self._gains(x, condition, ys)
        else:
            # Between discrete variables, the continuous conditions are children: their interaction counts too.
            parents = condition % (1 << n_discrete)
            ratios = self._gains(x, parents, ys)
            for child in (v for v in given if v >= n_discrete):
                ratios += self._gains(child, parents | 1 << x, ys) - self._gains(child, parents, ys)
                parents |= 1 << child
            for i in (ys >= n_discrete).nonzero()[0]:
                ratios[:, i] = self._gains(ys.item(i), condition, np.array([x]))[:, 0]
            gains, freedoms = ratios
        p_values: Floats = np.where((freedoms > 0) & (gains > 0), chdtrc(freedoms, 2 * gains), ~np.isnan(gains))
        return p_values

    def _gains(self, child: int, parents: int, news: Ints) -> Floats:
        """What each new parent adds to the log likelihood, and to the number of parameters."""
        sample = self.sample
        around = self._around(child, parents)
        gains = around[news] - around[-1]
        gains[gains == -np.inf] = np.nan
        freedoms = self._new_states[news] * sample.n_parameters(child, parents)
        freedoms[news >= len(sample.sizes)] = sample.n_configurations(parents)
        return np.array([gains, freedoms])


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
        parents = [ids[name] for name in dag.parents(names[child])]
        return sorted(parents, key=lambda v: (p_values[v, child], v))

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
) -> tuple[list[set[int]], dict[tuple[int, int], tuple[int, ...]], Floats]:
    """The neighbours that no test separates, and each pair's best separator and highest p-value.

    A required arc is not tested. Its p-value is -1, so that it is the surest.
    """
    allowed = constraints.allowed
    everyone = range(len(allowed))
    neighbours = [{y for y in everyone if (allowed[x] >> y | allowed[y] >> x) & 1} for x in everyone]
    separators: dict[tuple[int, int], tuple[int, ...]] = {}
    p_values = np.zeros((len(allowed), len(allowed)))
    for x, bound in enumerate(constraints.bound):
        p_values[x, [*elements(bound)]] = -1
    for size in range(max_given + 1):
        # Edges go only when a level is done, so the variables' order does not matter.
        for x, near in enumerate(map(sorted, neighbours)):
            highest = p_values[x]
            doubted = [y for y in near if highest[y] >= 0]
            for given in combinations(near, size):
                if len(ys := np.array([y for y in doubted if y not in given])):
                    found = test(x, ys, given)
                    for i in (found > highest[ys]).nonzero()[0].tolist():
                        y = ys.item(i)
                        p_values[x, y] = p_values[y, x] = found[i]
                        if found[i] > significance:
                            separators[min(x, y), max(x, y)] = given
        for x, y in separators:
            neighbours[x].discard(y)
            neighbours[y].discard(x)
    return neighbours, separators, p_values
