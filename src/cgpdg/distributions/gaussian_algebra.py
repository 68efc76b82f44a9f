"""The statistics of Gaussian variables, and the regression that they give.

Every array has a first axis of *groups*: configurations of discrete parents, copies of a block, or hidden states.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.variables import Continuous

_COLLINEAR = 1e-11  # a ridge on correlations: above their rounding error, and too slight to move a real weight
_NARROWEST = 1e-9  # of a variance: a residual below this is mostly the rounding error of sums of squares
_RESOLUTION = 1e-13  # of a number: some hundreds of units in its last place
_EMPTY = 1e-200  # a count or a sum of squares that stands for none, and can still be divided by


class Regression(NamedTuple):
    """For each group, a linear Gaussian: `intercepts[g]`, `weights[g, regressor]` and `stds[g]`."""

    intercepts: Floats
    weights: Floats
    stds: Floats


@dataclass(frozen=True)
class Moments:
    """For each group: the `count[g]` of rows, their `mean[g, j]`, and their `scatter[g, j, k]` about that mean.

    They add across rows with `+`, and `*` weighs the rows. In a regression the child is the first variable.
    """

    count: Floats
    mean: Floats
    scatter: Floats

    @classmethod
    def about(cls, count: Floats, centres: Floats, sums: Floats, products: Floats) -> "Moments":
        """From the sums of d and d dᵀ, where d is the distance from `centres`."""
        shift = _shares(sums, count[:, None])
        scatter = products - sums[:, :, None] * shift[:, None, :]
        # All that a constant leaves is the rounding error of the subtraction, which must not pass for spread.
        varies = scatter.diagonal(0, 1, 2) >= _RESOLUTION * products.diagonal(0, 1, 2)
        if not varies.all():
            scatter *= varies[:, :, None] & varies[:, None, :]
        return cls(count, centres + shift, scatter)

    @classmethod
    def expected(cls, count: Floats, regression: Regression, means: Floats, variances: Floats) -> "Moments":
        """Those of `count` rows from a regression, whose regressors are independent with these means and variances."""
        size = 1 + len(means)
        loadings = np.zeros((len(count), size, size))
        loadings[:, 0, 0] = regression.stds
        loadings[:, 0, 1:] = regression.weights * np.sqrt(variances)
        loadings[:, 1:, 1:] = np.diag(np.sqrt(variances))
        mean = np.empty((len(count), size))
        mean[:, 0] = regression.intercepts + regression.weights @ means
        mean[:, 1:] = means
        return cls(count, mean, count[:, None, None] * (loadings @ loadings.swapaxes(1, 2)))

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        gap = other.mean - self.mean
        share = _shares(other.count, count)[:, None]
        between = (self.count[:, None] * share * gap)[:, :, None] * gap[:, None, :]
        # Stepping from the heavier side keeps its digits.
        mean = np.where(share > 0.5, other.mean - (1 - share) * gap, self.mean + share * gap)
        return Moments(count, mean, self.scatter + other.scatter + between)

    def __mul__(self, factor: float) -> "Moments":
        return Moments(self.count * factor, self.mean, self.scatter * factor)

    def pooled(self, labels: Ints | None = None, n_labels: int = 1) -> "Moments":
        """The moments of the groups that have each label, or of all together."""
        if labels is None and len(self.count) == n_labels == 1:
            return self
        labels = np.zeros(len(self.count), np.intp) if labels is None else labels

        def total(values: Floats) -> Floats:
            sums = np.zeros((n_labels, *values.shape[1:]))
            np.add.at(sums, labels, values)
            return sums

        count = total(self.count)
        mean = total(_shares(self.count, count[labels])[:, None] * self.mean)
        gap = self.mean - mean[labels]
        return Moments(count, mean, total(self.scatter + self.count[:, None, None] * gap[:, :, None] * gap[:, None, :]))

    def select(self, variables: Sequence[int] | Ints) -> "Moments":
        """The moments of some variables, in that order."""
        index = np.asarray(variables, np.intp)
        return Moments(self.count, self.mean[:, index], self.scatter[:, index[:, None], index])

    def residuals(self, regression: Regression) -> tuple[Floats, Floats]:
        """For each group, each variable's factor in the residual, and the residual's mean."""
        signs = np.hstack([np.ones((len(self.count), 1)), -regression.weights])
        return signs, (signs * self.mean).sum(axis=1) - regression.intercepts

    def squared_residuals(self, regression: Regression) -> Floats:
        """Their sum in each group."""
        signs, biases = self.residuals(regression)
        spread = np.einsum("gj,gjk,gk->g", signs, self.scatter, signs)
        squares: Floats = np.maximum(spread, 0.0) + self.count * np.square(biases)
        return squares

    def log_likelihood(self, regression: Regression) -> float:
        """That of the child in these rows, given its regressors."""
        squares = self.squared_residuals(regression)
        variances = np.square(regression.stds)
        return float(-0.5 * (squares / variances + self.count * np.log(2 * math.pi * variances)).sum())

    def gradient(self, regression: Regression) -> Floats:
        """The derivatives of `log_likelihood` by each group's intercept, weights and std, as columns."""
        signs, biases = self.residuals(regression)
        covaried = np.einsum("gj,gjk->gk", signs, self.scatter)  # Σ (residual - bias) × each variable
        squares = (covaried * signs).sum(axis=1) + self.count * np.square(biases)
        by_weight = covaried[:, 1:] + (self.count * biases)[:, None] * self.mean[:, 1:]
        by_std = squares / regression.stds - self.count * regression.stds
        gradient: Floats = (
            np.column_stack([self.count * biases, by_weight, by_std]) / np.square(regression.stds)[:, None]
        )
        return gradient


def variance_floor(variable: Continuous, variance: float, mean: float = 0.0) -> float:
    """The least variance that a fit may give to a column, whose values typically have this `variance` and `mean`.

    A rounded value stands for an interval of one step, whose probability is at most 1. So no density may pass
    1 / step, and repeated values cannot inflate the likelihood. Other values are as fine as doubles allow.
    """
    return max(variable.step**2 / (2 * math.pi), _NARROWEST * variance, (_RESOLUTION * mean) ** 2) or _NARROWEST


def regress(
    moments: Moments,
    *,
    floor: ArrayLike = 0.0,
    ridge: ArrayLike = 0.0,
    extra_rows: float = 0.0,
    extra_variance: ArrayLike = 0.0,
) -> Regression:
    """Each group's regression of the first variable on the others, with a variance of at least `floor`.

    `ridge` charges for each squared weight, in squared residuals. The variance also counts `extra_rows` residuals
    of `extra_variance`. Collinear regressors share their weight. An empty group gets its `mean`, no weights, and
    the extra variance or the floor.
    """
    among = moments.scatter[:, 1:, 1:]
    towards = moments.scatter[:, 1:, 0]
    squares = moments.scatter[:, 0, 0]
    intercepts = moments.mean[:, 0].copy()
    weights = np.zeros_like(towards)
    if size := towards.shape[1]:
        among = among + np.eye(size) * np.asarray(ridge)[..., None]
        scale = np.sqrt(np.maximum(among.diagonal(0, 1, 2), _EMPTY))
        correlations = among / scale[:, :, None] / scale[:, None, :] + _COLLINEAR * np.eye(size)
        weights = np.linalg.solve(correlations, (towards / scale)[..., None])[..., 0] / scale
        squares = squares + np.einsum("gk,gk->g", weights, np.einsum("gkl,gl->gk", among, weights) - 2 * towards)
        intercepts -= np.einsum("gk,gk->g", weights, moments.mean[:, 1:])
    rows = moments.count + extra_rows
    variance = (np.maximum(squares, 0.0) + np.multiply(extra_rows, extra_variance)) / np.maximum(rows, _EMPTY)
    variance = np.where(rows > _EMPTY, variance, extra_variance)
    return Regression(intercepts, weights, np.sqrt(np.maximum(variance, floor)))


def chained(means: Floats, scales: Floats, covariances: Floats) -> Regression:
    """Each variable's regression on all before it, from the `covariances` of the variables over their `scales`.

    The variables are the last axis, and their weights lie end to end.
    """
    factors = np.linalg.cholesky(covariances)
    stds = factors.diagonal(0, -2, -1)
    residuals = np.tril(np.linalg.inv(factors / stds[..., None, :])) * scales[..., None] / scales[..., None, :]
    weights = -residuals[..., np.tri(means.shape[-1], k=-1, dtype=bool)]
    return Regression((residuals @ means[..., None])[..., 0], weights, stds * scales)


def _shares(parts: Floats, wholes: Floats) -> Floats:
    return parts / np.where(wholes > 0, wholes, 1.0)
