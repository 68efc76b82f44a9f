"""A network as the compiler reads it: numbered variables, tables and regressions."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats
from cgpdg.core.names import unused_name
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions import Categorical, Distribution, Gaussian, NoisyMax

Columns = Mapping[int, Array]  # each variable's states or values, by row

_SMALL_TABLE = 256  # a noisy-MAX up to this size is cheaper as a table than as a chain


class Factor(NamedTuple):
    """A non-negative table with an axis for each variable of `scope`. It is the distribution of `child`, if any."""

    scope: tuple[int, ...]
    table: Floats
    child: int = -1


class GaussianFactor(NamedTuple):
    """A continuous variable's parameters, each with an axis of full length or 1 for each variable of `scope`."""

    child: int
    scope: tuple[int, ...]
    intercept: Floats
    std: Floats
    weights: dict[int, Floats]
    stands_for: int = -1  # an observed variable of another block, if this is only its value

    def at(self, parameter: Floats, columns: Columns) -> Floats:
        """One of the parameters at each row's states."""
        places: Array | int = 0
        for v, n in zip(self.scope, parameter.shape, strict=True):
            if n > 1:
                places = places * n + columns[v].astype(np.intp)
        values: Floats = parameter.take(places)
        return values

    def terms(self, columns: Columns) -> list[Floats]:
        """What adds up to each row's mean."""
        return [self.at(self.intercept, columns), *(self.at(w, columns) * columns[p] for p, w in self.weights.items())]


@dataclass(frozen=True)
class Factors:
    """The product of `tables` and `regressions`. Their numbers are positions in `variables`."""

    variables: dict[str, Variable]
    tables: list[Factor]
    regressions: list[GaussianFactor]
    directed: bool = False  # whether each variable has a factor that is its distribution

    @classmethod
    def of_network(cls, variables: Mapping[str, Variable], distributions: Mapping[str, Distribution]) -> "Factors":
        """A Bayesian network's factors. A large noisy-MAX adds a chain of hidden running maxima."""
        factors = cls(dict(variables), [], [], directed=True)
        ids = {name: i for i, name in enumerate(variables)}
        for name, distribution in distributions.items():
            scope = [ids[parent] for parent in distribution.parents]
            if isinstance(distribution, Categorical):
                factors.add_table([*scope, ids[name]], distribution.probabilities, ids[name])
            elif isinstance(distribution, Gaussian):
                scope = [ids[parent] for parent in distribution.parents if isinstance(variables[parent], Discrete)]
                factors._add_regression(ids[name], scope, distribution, ids)
            else:
                assert isinstance(distribution, NoisyMax)
                factors._add_noisy_max(name, ids[name], scope, distribution)
        return factors

    def cut(self, observed: Set[int], dropped: Set[int]) -> "Factors":
        """The same factors for rows that all observe some continuous variables, and have no use for others.

        An observed variable no longer links its children's blocks: each gets its value as an input.
        """
        kept = [regression for regression in self.regressions if regression.child not in dropped]
        leaders = {regression.child: regression.child for regression in kept}

        def leader(v: int) -> int:
            while leaders[v] != v:
                leaders[v] = leaders[leaders[v]]
                v = leaders[v]
            return v

        for regression in kept:
            for parent in regression.weights.keys() - observed:
                leaders[leader(regression.child)] = leader(parent)
        inputs: dict[tuple[int, int], int] = {}

        def source(parent: int, child: int) -> int:
            if leader(parent) == leader(child):
                return parent
            return inputs.setdefault((leader(child), parent), len(self.variables) + len(inputs))

        kept = [r._replace(weights={source(p, r.child): w for p, w in r.weights.items()}) for r in kept]
        kept += [GaussianFactor(v, (), np.zeros(()), np.ones(()), {}, parent) for (_, parent), v in inputs.items()]
        return Factors(self.variables, self.tables, kept, self.directed)

    def add_table(self, scope: Sequence[int], table: Floats, child: int = -1) -> None:
        """Add a table, without the axes of length 1, on which it does not depend."""
        if 1 not in table.shape:
            self.tables.append(Factor(tuple(scope), table, child))
            return
        kept = [axis for axis, v in enumerate(scope) if table.shape[axis] > 1 or v == child]
        self.tables.append(
            Factor(tuple(scope[axis] for axis in kept), table.reshape([table.shape[a] for a in kept]), child)
        )

    def _add_regression(self, child: int, scope: list[int], gaussian: Gaussian, ids: Mapping[str, int]) -> None:
        arrays = [gaussian.intercept, gaussian.std, *gaussian.weights.values()]
        kept = [axis for axis in range(len(scope)) if any(array.shape[axis] > 1 for array in arrays)]
        if len(kept) < len(scope):
            arrays = [array.reshape([array.shape[axis] for axis in kept]) for array in arrays]
        weights = dict(zip([ids[parent] for parent in gaussian.weights], arrays[2:], strict=True))
        self.regressions.append(
            GaussianFactor(child, tuple(scope[axis] for axis in kept), arrays[0], arrays[1], weights)
        )

    def _add_noisy_max(self, name: str, child: int, parents: list[int], noisy: NoisyMax) -> None:
        if math.prod(map(len, noisy.effects.values())) <= _SMALL_TABLE:
            self.add_table([*parents, child], noisy.probabilities, child)
            return
        before: list[int] = []
        so_far = noisy.leak
        for parent, (parent_name, effect) in zip(parents, noisy.effects.items(), strict=True):
            link = child
            if parent != parents[-1]:
                link = len(self.variables)
                label = unused_name(f"{name} up to {parent_name}", self.variables)
                self.variables[label] = self.variables[name]
            self.add_table([*before, parent, link], noisy.raised(so_far, effect), link)
            before = [link]
            so_far = np.eye(len(noisy.leak))
