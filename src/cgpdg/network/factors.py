"""A network as the compiler reads it: numbered variables, tables and regressions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgpdg.arrays import Floats
from cgpdg.network.distributions import Categorical, Distribution, Gaussian, NoisyMax
from cgpdg.variables import Discrete, Variable

_SMALL_TABLE = 256  # a noisy-MAX up to this size is cheaper as a table than as a chain


class Factor(NamedTuple):
    """A non-negative table with an axis for each variable of `scope`. It is the distribution of `child`, if any."""

    scope: tuple[int, ...]
    table: Floats
    child: int = -1


class Regression(NamedTuple):
    """A continuous variable's parameters, each with an axis of full length or 1 for each variable of `scope`."""

    child: int
    scope: tuple[int, ...]
    intercept: Floats
    std: Floats
    weights: dict[int, Floats]


@dataclass(frozen=True)
class Factors:
    """The product of `tables` and `regressions`. Their numbers are positions in `variables`."""

    variables: dict[str, Variable]
    tables: list[Factor]
    regressions: list[Regression]

    @classmethod
    def of_network(cls, variables: Mapping[str, Variable], distributions: Mapping[str, Distribution]) -> "Factors":
        """A Bayesian network's factors. A large noisy-MAX adds a chain of hidden running maxima."""
        factors = cls(dict(variables), [], [])
        ids = {name: i for i, name in enumerate(variables)}
        for name, distribution in distributions.items():
            scope = [ids[parent] for parent in distribution.parents if isinstance(variables[parent], Discrete)]
            if isinstance(distribution, Gaussian):
                factors._add_regression(ids[name], scope, distribution, ids)
            elif (
                isinstance(distribution, Categorical)
                or np.prod([float(len(e)) for e in distribution.effects.values()]) <= _SMALL_TABLE
            ):
                factors.add_table([*scope, ids[name]], distribution.probabilities, ids[name])
            else:
                factors._add_chain(name, ids[name], scope, distribution)
        return factors

    def add_table(self, scope: Sequence[int], table: Floats, child: int = -1) -> None:
        """Add a table, without the axes of length 1, on which it does not depend."""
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
        self.regressions.append(Regression(child, tuple(scope[axis] for axis in kept), arrays[0], arrays[1], weights))

    def _add_chain(self, name: str, child: int, parents: list[int], noisy: NoisyMax) -> None:
        before: list[int] = []
        so_far = noisy.leak
        for parent, (parent_name, effect) in zip(parents, noisy.effects.items(), strict=True):
            link = child
            if parent != parents[-1]:
                link, label = len(self.variables), f"{name} up to {parent_name}"
                while label in self.variables:
                    label += "'"
                self.variables[label] = self.variables[name]
            self.add_table([*before, parent, link], noisy.raised(so_far, effect), link)
            before, so_far = [link], np.eye(len(noisy.leak))
