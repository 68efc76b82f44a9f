"""Parameters that the components of a member partly share, and gradient ascent on them by Adam."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cgpdg.core.arrays import Array, starts
from cgpdg.learning.mixture.predictive.features import REAL, quickest

Values = dict[Hashable, Array]
"""For each parameter, its values or its gradient, as `[row, member, component]`."""

_MOMENTUM = 0.9
_MEMORY = 0.99  # of squared gradients
_AVERAGING = 0.05  # of the way to the latest coefficients, at each step
_TINY = 1e-8


class Term(NamedTuple):
    """Coefficients that reach the components through `design[coefficient, component]`, under a ridge penalty."""

    design: Array
    rate: float
    penalty: float
    start: Array | float = 0.0


class Parameter(NamedTuple):
    """A fixed `base[row, member, component]`, plus some terms. These reach the rows through any `basis[row, shape]`."""

    base: Array
    terms: list[Term]
    basis: csr_array | None = None


class Adam:
    """Holds every coefficient in one vector, along with its running average, which predicts better than it does."""

    def __init__(self, parameters: Mapping[Hashable, Parameter], n_rows: float) -> None:
        """The objective is a mean over `n_rows` rows."""
        self._bases = {name: np.ascontiguousarray(own.base, REAL) for name, own in parameters.items()}
        self._shapes = {
            name: (quickest(own.basis), quickest(own.basis.T.tocsr()))
            for name, own in parameters.items()
            if own.basis is not None
        }
        self._designs: Values = {}
        entries = []
        for name, own in parameters.items():
            if moving := [term for term in own.terms if term.rate]:
                self._designs[name] = np.vstack([term.design for term in moving]).astype(REAL)
                entries.append(np.concatenate([_spelled_out(term, own) for term in moving], axis=-1).reshape(3, -1))
        bounds = starts(entry.shape[1] for entry in entries).tolist()
        self._places = dict(zip(self._designs, map(slice, bounds, bounds[1:]), strict=True))
        self.latest, self._rates, self._penalties = np.hstack(entries)
        self._penalties /= n_rows
        self.average = self.latest.copy()
        self._mean, self._square = np.zeros((2, len(self.latest)), REAL)
        self._n_steps = 0

    def values(self, coefficients: Array) -> Values:
        """The parameters under `latest` or `average`."""
        values = dict(self._bases)
        for name, design in self._designs.items():
            own = coefficients[self._places[name]]
            if name in self._shapes:
                own = _times(self._shapes[name][0], own)
            moves = own.reshape(-1, len(design)) @ design
            values[name] = values[name] + moves.reshape(values[name].shape)
        return values

    def step(self, gradients: Values) -> None:
        """Climb, from the gradients at `latest`."""
        gradient = -self._penalties * self.latest
        for name, design in self._designs.items():
            own = gradients[name].reshape(-1, design.shape[1]) @ design.T
            if name in self._shapes:
                own = _times(self._shapes[name][1], own)
            gradient[self._places[name]] += own.ravel()
        self._n_steps += 1
        self._mean += (1 - _MOMENTUM) * (gradient - self._mean)
        self._square += (1 - _MEMORY) * (np.square(gradient) - self._square)
        unbiased = (1 - _MEMORY**self._n_steps) ** 0.5 / (1 - _MOMENTUM**self._n_steps)
        self.latest += unbiased * self._rates * self._mean / (np.sqrt(self._square) + _TINY)
        self.average += max(_AVERAGING, 2 / (self._n_steps + 1)) * (self.latest - self.average)


def _times(matrix: csr_array | Array, entries: Array) -> Array:
    product: Array = matrix @ entries.reshape(matrix.shape[1], -1)
    return product


def _spelled_out(term: Term, parameter: Parameter) -> Array:
    """The start, the rate and the penalty of each of a term's coefficients."""
    base, _, basis = parameter
    entries = np.empty((3, len(base) if basis is None else basis.shape[1], base.shape[1], len(term.design)), REAL)
    entries[0] = term.start
    entries[1] = term.rate
    entries[2] = term.penalty
    return entries
