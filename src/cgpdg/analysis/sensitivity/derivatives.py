"""The derivative of a case's log probability by every parameter of a network, from one E step."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cgpdg.analysis.sensitivity.covariation import ParameterList
from cgpdg.core.arrays import Floats
from cgpdg.distributions.conditional import discrete_shape
from cgpdg.distributions.gaussian_algebra import Moments, Regression
from cgpdg.learning.data.source import pad
from cgpdg.learning.network.noisy import SpelledOut
from cgpdg.learning.network.regions import compile_families
from cgpdg.network.bayesian import Network
from cgpdg.network.compile.compiler import Compiler
from cgpdg.network.compile.factors import Factors
from cgpdg.network.compile.relevance import Relevance
from cgpdg.tables.coded import Coded

NEAR_ZERO = 1e-100
"""What stands in for a probability of 0. An expected count is the probability times its derivative, so at a true 0 it
says nothing. This one moves no answer in any digit, and leaves the count room in a double."""

_LOG_SAFE = -400.0  # buckets drop what is below 1e-290, which must be nothing beside this times NEAR_ZERO
_LIGHT_SEARCH = 0.05  # for an order that is used once
_ONE_ROW = pad(np.ones(1))


class Derivatives:
    """The graph of a network, whose parameters are among these.

    `exact` has the states that every case will show, which the graph then need not branch on.
    """

    def __init__(self, net: Network, parameters: ParameterList, exact: Mapping[str, int]) -> None:
        self._parameters = parameters
        variables = net.all_variables
        structure = SpelledOut(net.dag, variables, net)
        self._own = {
            name: structure.unrolled[name].estimated if name in structure.unrolled else [name] for name in variables
        }
        self._numbers = structure.given_arrays()
        for name in (name for own in self._own.values() for name in own):
            if not isinstance(self._numbers[name], Regression):
                self._numbers[name] = np.maximum(self._numbers[name], NEAR_ZERO)
        # With ones, the compiler keeps every context, and meets no product of several near zeros.
        shapes = {
            name: own if isinstance(own, Regression) else np.ones_like(own) for name, own in self._numbers.items()
        }
        self._map = compile_families(structure.families, structure.variables, shapes, math.inf, exact)
        self._runner = self._map.runner(self._numbers)

    def of(self, case: Coded) -> tuple[float, Floats]:
        """The log probability, and its partial derivative by each parameter."""
        expected = self._map.expected(self._runner, case, _ONE_ROW)
        derivatives = np.zeros(len(self._parameters.values))
        for name, own in self._own.items():
            parts = [_derivative(expected.statistics[part], self._numbers[part]) for part in own]
            derivatives[self._parameters.places[name]] = np.vstack(parts).ravel()
        return expected.log_likelihood, derivatives


class TableDerivatives:
    """The same for a network of tables alone and exact evidence, read off the buckets with no graph."""

    def __init__(self, net: Network, parameters: ParameterList) -> None:
        self._values = np.maximum(parameters.values, NEAR_ZERO)
        ids = {name: i for i, name in enumerate(net.all_variables)}
        factors = Factors(dict(net.all_variables), [], [], directed=True)
        for name, place in parameters.places.items():
            family = (*net.dag.parents(name), name)
            shape = discrete_shape({member: net.all_variables[member] for member in family})
            factors.add_table([ids[member] for member in family], self._values[place].reshape(shape), ids[name])
        self._relevance = Relevance(Compiler(factors))

    def of(self, case: Coded) -> tuple[float, Floats] | None:
        """As `Derivatives.of`, or `None` for a case that needs the graph."""
        if len(case.soft) or (plan := self._relevance.plan(case, ())) is None:
            return None
        log_probability, counts = plan.improve(_LIGHT_SEARCH).expected_counts()
        return (log_probability, counts / self._values) if log_probability > _LOG_SAFE else None


def _derivative(statistics: Any, parameters: Any) -> Floats:
    """Fisher's identity: the derivative is the expected derivative of the complete rows' log likelihood."""
    if isinstance(statistics, Moments):
        return statistics.gradient(parameters)
    derivative: Floats = statistics / parameters
    return derivative
