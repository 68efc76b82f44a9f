"""A regression in which configurations share some parameters, or some are fixed."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.distributions.gaussian import Gaussian, RegressionEstimator
from cgpdg.distributions.gaussian_algebra import Moments, Regression, regress

PARAMETERS = ("intercept", "weights", "std")

_FIXED = -1  # as a label, it files a parameter's sums in a spare last place
_ROUNDING = 1e-12  # of a regressor's mean: a smaller distance from it is no spread


def weight_of(parent: object) -> str:
    """What stands for one of the weights among the `PARAMETERS`."""
    return f"weight of {parent}"


def labels_of(own_shape: tuple[int, ...], shape: tuple[int, ...]) -> Ints:
    """For each configuration of `shape`, its entry in an array that has length 1 on some of those axes."""
    return np.broadcast_to(np.arange(math.prod(own_shape)).reshape(own_shape), shape).ravel()


@dataclass(frozen=True)
class SharedRegression:
    """An estimator under which configurations with the same label have one value of that parameter.

    Each call maximises over the coefficients at the stds `before`, and then over the stds, which is enough for EM
    (Meng and Rubin, 1993). `free` has the prior and the floor. The labels of `weights` are by configuration and
    regressor, and no two regressors have the same.
    """

    free: RegressionEstimator
    intercepts: Ints
    weights: Ints
    stds: Ints

    @classmethod
    def like(
        cls, free: RegressionEstimator, gaussian: Gaussian, shape: tuple[int, ...], fixed: Collection[str], tied: bool
    ) -> "SharedRegression":
        """Some of the `PARAMETERS` are `fixed`. If `tied`, the others stay shared where `gaussian` shares them."""

        def labels(array: Floats, is_fixed: bool, first: int = 0) -> Ints:
            own = labels_of(array.shape if tied else shape, shape) + first
            return np.full_like(own, _FIXED) if is_fixed else own

        weights = np.empty((math.prod(shape), len(gaussian.weights)), np.intp)
        for j, (parent, weight) in enumerate(gaussian.weights.items()):
            is_fixed = "weights" in fixed or weight_of(parent) in fixed
            weights[:, j] = labels(weight, is_fixed, weights[:, :j].max(initial=_FIXED) + 1)
        return cls(
            free, labels(gaussian.intercept, "intercept" in fixed), weights, labels(gaussian.std, "std" in fixed)
        )

    @property
    def n_parameters(self) -> int:
        """The number of free ones."""
        return sum(int(labels.max(initial=_FIXED)) + 1 for labels in (self.intercepts, self.weights, self.stds))

    def estimate(self, moments: Moments, before: Regression) -> Regression:
        total = self.free.total(moments)
        n_weights = self.weights.max(initial=_FIXED) + 1
        if self.intercepts[0] == _FIXED and not n_weights:
            found = before
        elif self.intercepts[-1] + 1 == len(total.count) and n_weights == self.weights.size:
            found = self.free.estimate(moments, before)
        else:
            found = self._coefficients(total, before)
        if self.stds[0] == _FIXED:
            return found._replace(stds=before.stds)
        extra = np.multiply(self.free.extra_rows, self.free.extra_variance)
        squares = np.bincount(self.stds, total.squared_residuals(found) + extra)[self.stds]
        rows = np.bincount(self.stds, total.count + self.free.extra_rows)[self.stds]
        variances = np.divide(squares, rows, out=np.square(before.stds), where=rows > 0)
        return found._replace(stds=np.sqrt(np.maximum(variances, self.free.floor)))

    def log_likelihood(self, regression: Regression, moments: Moments) -> float:
        return self.free.log_likelihood(regression, moments)

    def log_prior(self, regression: Regression) -> float:
        return self.free.log_prior(regression)

    def _coefficients(self, moments: Moments, before: Regression) -> Regression:
        """Weighted least squares of the residuals under `before`, which gives the change in each free coefficient."""
        precisions = 1 / np.maximum(np.square(before.stds), self.free.floor)
        shares = moments.count * precisions
        signs, biases = moments.residuals(before)
        # The columns are the residual, each free weight's regressor, and the spare one.
        size = self.weights.max(initial=_FIXED) + 3
        places = np.where(self.weights == _FIXED, size - 1, self.weights + 1)
        means = np.zeros((len(shares), size))
        means[:, 0] = biases
        np.put_along_axis(means, places, moments.mean[:, 1:], axis=1)
        centres = np.zeros_like(means)
        if self.intercepts[0] != _FIXED:
            np.add.at(centres, self.intercepts, shares[:, None] * means)
            totals = np.bincount(self.intercepts, shares)[self.intercepts, None]
            centres = np.divide(centres[self.intercepts], totals, out=np.zeros_like(means), where=totals > 0)
        gaps = means - centres
        gaps[np.abs(gaps) < _ROUNDING * np.abs(means)] = 0.0
        scatter = (gaps.T * shares) @ gaps
        within = moments.scatter[:, :, 1:] * precisions[:, None, None]
        np.add.at(scatter, (places[:, :, None], places[:, None, :]), within[:, 1:])
        np.add.at(scatter[:, 0], places, np.einsum("cj,cjk->ck", signs, within))
        changes = np.zeros(size)
        changes[1:-1] = regress(Moments(np.ones(1), np.zeros((1, size - 1)), scatter[None, :-1, :-1])).weights[0]
        intercepts = before.intercepts + centres[:, 0] - centres @ changes
        return Regression(intercepts, before.weights + changes[places], before.stds)
