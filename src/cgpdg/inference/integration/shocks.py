"""Potentials on linear functions of independent standard normal variables, the *shocks*."""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats
from cgpdg.distributions.potentials import Potential

DEPENDENT = 1e-7  # a direction that keeps less of its length beside some others is taken to lie in their span


class Affine(NamedTuple):
    """Some variables, each `centres[case, variable]` plus `loadings[case, variable, shock]` times each shock."""

    centres: Floats
    loadings: Floats

    def of_cases(self, cases: Array | slice) -> "Affine":
        return Affine(self.centres[cases], self.loadings[cases])

    def at(self, shocks: Floats) -> Floats:
        """The values by variable, case and point, from shocks by case, shock and point."""
        return (self.centres[..., None] + times(self.loadings, shocks)).swapaxes(0, 1)

    def shifted(self, shift: Floats) -> "Affine":
        """The same variables, of shocks whose mean has moved from 0 to `shift[case, shock]`."""
        return Affine(self.centres + times(self.loadings, shift[..., None])[..., 0], self.loadings)


class Tilt(NamedTuple):
    """A potential and its predictors."""

    potential: Potential
    predictors: Affine

    def of_cases(self, cases: Array | slice) -> "Tilt":
        return Tilt(self.potential.of_rows(cases), self.predictors.of_cases(cases))

    def log_value(self, shocks: Floats) -> Floats:
        """By case and point."""
        return self.potential.of_rows((slice(None), None)).log_value(self.predictors.at(shocks))

    def shifted(self, shift: Floats) -> "Tilt":
        return Tilt(self.potential, self.predictors.shifted(shift))


def times(left: Floats, right: Floats) -> Floats:
    """A product of stacked matrices. NumPy's own is slow where the inner length is 1."""
    return left * right if left.shape[-1] == 1 else left @ right


def lengths(vectors: Floats) -> Floats:
    """The Euclidean norm along the last axis."""
    norms: Floats = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return norms
