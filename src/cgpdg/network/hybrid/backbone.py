"""A hybrid network's structure, and the conditional Gaussian network that is left of it."""

import graphlib
import math
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions import Distribution, Gaussian
from cgpdg.distributions.categorical import uniform
from cgpdg.distributions.pointwise import Pointwise
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE, MATCHES
from cgpdg.network.compile.factors import Factors
from cgpdg.network.inference import FactorInference
from cgpdg.network.structure.walks import reached
from cgpdg.tables.coded import Coded

Scope = tuple[str, ...]
"""Discrete variables, whose configurations are counted with the last changing fastest."""

_FLAT = 1e30  # the std of a stand-in whose density is the same, to the last digit, at any count


class Backbone:
    """A discrete `pointwise` node is a uniform root. A continuous one is a flat root if a Gaussian needs it."""

    def __init__(self, variables: Mapping[str, Variable], distributions: Mapping[str, Distribution]) -> None:
        self.variables = variables
        self.distributions = distributions
        self.parents = {name: tuple(distribution.parents) for name, distribution in distributions.items()}
        self.order = list(graphlib.TopologicalSorter(self.parents).static_order())
        self.sizes = {name: len(v.states) for name, v in variables.items() if isinstance(v, Discrete)}
        self.pointwise = {name: own for name in self.order if isinstance(own := distributions[name], Pointwise)}
        kept = {name: own for name, own in distributions.items() if name not in self.pointwise}
        regressors = {parent for name in kept for parent in self.parents[name]}
        self.log_stand_ins: dict[str, float] = {}
        """The log of each stand-in's probability or density, which is to be taken out of an answer."""
        for name in self.pointwise:
            if size := self.sizes.get(name):
                kept[name] = uniform(range(size))
                self.log_stand_ins[name] = -math.log(size)
            elif name in regressors:
                kept[name] = Gaussian(np.zeros(()), np.array(_FLAT))
                self.log_stand_ins[name] = -math.log(_FLAT * math.sqrt(2 * math.pi))
        self.factors = Factors.of_network({name: v for name, v in variables.items() if name in kept}, kept)
        self.ids = {name: i for i, name in enumerate(self.factors.variables)}
        self.inference = lru_cache(16)(self._inference)

    def discrete_parents(self, name: str) -> Scope:
        return tuple(parent for parent in self.parents[name] if parent in self.sizes)

    def continuous_parents(self, name: str) -> list[str]:
        return [parent for parent in self.parents[name] if parent not in self.sizes]

    def shape(self, scope: Scope) -> tuple[int, ...]:
        return tuple(self.sizes[name] for name in scope)

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """These variables, and all above them."""
        found = set(names)
        return found | reached(found, self.parents)

    def ceilings(self, coded: Coded, names: Iterable[str]) -> Floats:
        """The most that these variables' cells can add to each row's matches and log evidence, under any parents."""
        ceilings = np.zeros((FIRST_ANSWER, coded.n_rows))
        for name in names:
            if size := self.sizes.get(name):
                ceilings[LOG_EVIDENCE] += coded.log_likelihood(name, np.arange(size)[:, None]).max(axis=0)
            elif isinstance(own := self.distributions[name], Gaussian):
                narrowest = np.min(own.std)
                kind, most = (
                    (LOG_EVIDENCE, -math.log(narrowest * math.sqrt(2 * math.pi))) if narrowest else (MATCHES, 1)
                )
                ceilings[kind] += most * coded.exact(name)
        return ceilings

    @cached_property
    def rank(self) -> dict[str, int]:
        """Each variable's place in the `order`."""
        return {name: i for i, name in enumerate(self.order)}

    def _inference(self, scopes: tuple[Scope, ...]) -> FactorInference:
        """With a `selector` for each scope: a child whose state is its configuration, and which takes a likelihood."""
        base = self.factors
        factors = Factors(dict(base.variables), list(base.tables), base.regressions, directed=True)
        for scope in scopes:
            shape = self.shape(scope)
            child = len(factors.variables)
            factors.variables[selector(scope)] = Discrete(range(math.prod(shape)))
            table = np.eye(math.prod(shape)).reshape(*shape, -1)
            factors.add_table([*(self.ids[name] for name in scope), child], table, child)
        return FactorInference(factors.variables, factors)


def selector(scope: Scope) -> str:
    """A name that no variable has."""
    return "\0".join(["", *scope])
