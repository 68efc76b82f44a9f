"""Bayesian networks: discrete, Gaussian and conditional Gaussian."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.errors import ModelError, listing, unknown
from cgpdg.graph.parameters import finite
from cgpdg.inference.report import Report
from cgpdg.network.dag import DAG
from cgpdg.network.distributions import Distribution, Gaussian
from cgpdg.network.factored import Factored
from cgpdg.network.factors import Factors
from cgpdg.variables import Variable

_SINGULAR = 1e-13  # a variance that is left with less than this share of itself is 0


class Network(Factored):
    """Each variable's distribution given its parents, in any order.

    >>> from cgpdg import Categorical, Gaussian
    >>> net = Network({
    ...     "Route": Categorical(["A", "A-B"], [0.7, 0.3]),
    ...     "Fuel": Gaussian(intercept=[5, 10], std=[1, 1.2], parents=["Route"]),
    ... })
    >>> round(net.query({"Fuel": 8})["Route"]["A-B"], 3)
    0.889
    """

    def __init__(
        self,
        distributions: Mapping[str, Distribution],
        *,
        hidden: Iterable[str] = (),
        report: Report | None = None,
    ) -> None:
        if not isinstance(distributions, Mapping):
            raise ModelError("A network takes a dict from each variable's name to its distribution.")
        variables = {name: _variable(name, distribution) for name, distribution in distributions.items()}
        super().__init__(variables, hidden, report)
        families = {name: _parents(name, distribution, variables) for name, distribution in distributions.items()}
        self._dag = DAG([(parent, name) for name, parents in families.items() for parent in parents], variables)
        self._distributions = {
            name: distribution.checked(name, variables[name], families[name])
            for name, distribution in distributions.items()
        }

    @classmethod
    def from_gaussian(cls, names: Sequence[str], mean: ArrayLike, covariance: ArrayLike) -> "Network":
        """A multivariate normal distribution, with each variable regressed on those before it."""
        means, matrix = finite(mean, "The Gaussian", "mean"), finite(covariance, "The Gaussian", "covariance")
        n = len(names)
        if means.shape != (n,) or matrix.shape != (n, n) or len(set(names)) < n:
            raise ModelError(
                f"For {n} different names, give a mean of shape ({n},) and a covariance of shape ({n}, {n})."
            )
        scale = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
        for j, k in np.argwhere(np.abs(matrix - matrix.T) > 1e-9 * scale)[:1]:
            raise ModelError(
                f"The covariance of {names[j]!r} and {names[k]!r} differs across the diagonal. Make it symmetric."
            )
        # Gaussian elimination. Row j of `residuals` writes what is unexplained of variable j in the variables.
        residuals, distributions = np.eye(n), {}
        for j, name in enumerate(names):
            variance, links = matrix[j, j], matrix[j + 1 :, j]
            exact = variance <= _SINGULAR * scale[j, j]
            if variance < -1e-9 * scale[j, j] or (exact and (np.abs(links) > 1e-6 * scale[j + 1 :, j]).any()):
                raise ModelError(f"The covariance is not positive semidefinite at {name!r}. Check its row.")
            spreads = np.sqrt(scale.diagonal()[:j])
            weights = np.where(
                np.abs(residuals[j, :j]) * spreads > _SINGULAR * scale[j, j] ** 0.5, -residuals[j, :j], 0.0
            )
            by_name = {names[k]: weights[k] for k in np.flatnonzero(weights).tolist()}
            distributions[name] = Gaussian(
                means[j] - weights @ means[:j], 0 if exact else variance**0.5, by_name, list(by_name)
            )
            if not exact:
                residuals[j + 1 :] -= np.outer(links / variance, residuals[j])
                matrix[j + 1 :, j + 1 :] -= np.outer(links / variance, links)
        return cls(distributions)

    @property
    def distributions(self) -> Mapping[str, Distribution]:
        """Each variable's distribution, with read-only arrays that have an axis for each discrete parent."""
        return MappingProxyType(self._distributions)

    @property
    def dag(self) -> DAG:
        """The structure."""
        return self._dag

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return sum(distribution.n_parameters() for distribution in self._distributions.values())

    @cached_property
    def _factors(self) -> Factors:
        return Factors.of_network(self._all, self._distributions)


def _variable(name: str, distribution: Distribution) -> Variable:
    if not isinstance(distribution, Distribution):
        raise ModelError(
            f"Variable {name!r} has a {type(distribution).__name__}. Give a Categorical, a Gaussian or a NoisyMax."
        )
    try:
        return distribution.variable()
    except ModelError as error:
        raise ModelError(f"Variable {name!r}: {error}") from None


def _parents(name: str, distribution: Distribution, variables: Mapping[str, Variable]) -> dict[str, Variable]:
    if isinstance(distribution.parents, str | set) or not isinstance(distribution.parents, Iterable):
        raise ModelError(f"Variable {name!r}: the parents are {distribution.parents!r}. Give a list of names.")
    names = list(distribution.parents)
    for parent in (parent for parent in names if not isinstance(parent, str) or parent not in variables):
        raise ModelError(str(unknown(parent, "variable", variables, f"The parents of {name!r}")))
    if len(set(names)) < len(names):
        raise ModelError(f"Variable {name!r} has the parents {listing(names)}. List each once.")
    return {parent: variables[parent] for parent in names}
