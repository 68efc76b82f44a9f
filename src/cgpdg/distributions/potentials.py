"""What an outcome says about the linear predictors that it depends on: a log-concave function of them.

A potential's fields have an entry for each row. `predictors` have one more axis, in front, and broadcast with them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import scipy

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.distributions.checks import LARGEST
from cgpdg.distributions.truncation import Truncated, standardised

_LARGEST_EXPONENT = 200.0  # its exponential is far past any count, and can still be squared
_LEAST = 1e-300


@dataclass(frozen=True)
class Potential(ABC):
    """The likelihood of some predictors, in each row."""

    @property
    @abstractmethod
    def informs(self) -> Bools:
        """The rows in which it is not simply 1."""

    @abstractmethod
    def log_value(self, predictors: Floats) -> Floats:
        """The log likelihood."""

    @abstractmethod
    def derivatives(self, predictors: Floats) -> tuple[Floats, Floats]:
        """The gradient of `log_value`, and the negative of its Hessian, with one and two axes in front."""

    def of_rows(self, rows: Any) -> Self:
        """Some rows, in the shape of their index."""
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})


@dataclass(frozen=True)
class ChosenState(Potential):
    """A `state` was chosen, or with -1 none is known. The predictors are the log odds of the others to the first."""

    state: Ints

    @property
    def informs(self) -> Bools:
        return self.state >= 0

    def log_value(self, predictors: Floats) -> Floats:
        if len(predictors) == 1:
            odds = predictors[0] * (2 * self.state - 1)
            logs = np.minimum(odds, 0.0)
            np.negative(np.abs(odds, out=odds), out=odds)
            logs -= np.log1p(np.exp(odds, out=odds), out=odds)
        else:
            top = predictors.max(axis=0, initial=0.0)
            chosen = sum((self.state == k) * odds for k, odds in enumerate(predictors, 1))
            logs = chosen - top - np.log(np.exp(-top) + np.exp(predictors - top).sum(axis=0))
        return np.asarray(logs if self.state.min(initial=0) >= 0 else logs * self.informs)

    def derivatives(self, predictors: Floats) -> tuple[Floats, Floats]:
        shares = softmax(predictors)[1:] * self.informs
        gradient = np.array([self.state == k for k in range(1, len(predictors) + 1)]) - shares
        curvature = -shares[:, None] * shares
        diagonal = np.arange(len(shares))
        curvature[diagonal, diagonal] += shares
        return gradient, curvature


def softmax(log_odds: Floats) -> Floats:
    """The probability of each state along the first axis, from the log odds of all but the first."""
    top = log_odds.max(axis=0, initial=0.0)
    shares = np.empty((len(log_odds) + 1, *top.shape))
    np.negative(top, out=shares[0])
    np.subtract(log_odds, top, out=shares[1:])
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=0)
    return shares


@dataclass(frozen=True)
class Interval(Potential):
    """The predictor, plus normal `noise` that may be 0, lies from `low` to `high`. `is_cut` leaves out `high`."""

    low: Floats
    high: Floats
    noise: Floats
    is_cut: Bools

    @property
    def informs(self) -> Bools:
        return (self.low > -np.inf) | (self.high < np.inf)

    def log_value(self, predictors: Floats) -> Floats:
        if not self.noise.all() or not (np.isinf(self.low) | np.isinf(self.high)).all():
            return self.of_normal(predictors[0], 0.0).log_mass
        is_below = self.low == -np.inf
        scale = np.where(is_below, -1.0, 1.0) / self.noise
        logs: Floats = scipy.special.log_ndtr((predictors[0] - np.where(is_below, self.high, self.low)) * scale)
        return logs

    def derivatives(self, predictors: Floats) -> tuple[Floats, Floats]:
        noise = np.where(self.noise > 0, self.noise, np.inf)
        mean, variance = self.of_normal(predictors[0], 0.0).moments
        return (mean / noise)[None], (np.maximum(1 - variance, 0.0) / noise**2)[None, None]

    def of_normal(self, mean: Floats, std: Floats | float) -> Truncated:
        """The interval in the standard units of a normal predictor plus the noise."""
        low, high, mean, spread = np.broadcast_arrays(self.low, self.high, mean, np.hypot(std, self.noise))
        # A value that lies on a cut belongs to the state above it.
        if (is_point := self.is_cut & (spread == 0)).any():
            inside = (low <= mean) & (mean < high)
            low = np.where(is_point, np.where(inside, -np.inf, np.inf), low)
            high = np.where(is_point, -low, high)
        return standardised(low, high, mean, spread)


@dataclass(frozen=True)
class CountRange(Potential):
    """A Poisson count whose mean is `rate` × exp(predictor) lies from `low` to `high`, which are whole numbers."""

    low: Floats
    high: Floats
    rate: Floats

    @property
    def informs(self) -> Bools:
        return (self.low > 0) | (self.high < np.inf)

    def log_value(self, predictors: Floats) -> Floats:
        mean = self._mean(predictors)
        logs = (
            scipy.special.xlogy(self.low, self.rate)
            - scipy.special.gammaln(self.low + 1)
            + self.low * predictors[0]
            - mean
        )
        if (self.low == self.high).all():
            return np.asarray(logs)
        low, high, mean = np.broadcast_arrays(self.low, self.high, mean)
        wide = low != high
        logs[wide] = _log_range(low[wide], high[wide], mean[wide])
        return np.asarray(logs)

    def derivatives(self, predictors: Floats) -> tuple[Floats, Floats]:
        mean = self._mean(predictors)
        if (self.low == self.high).all():
            return (self.low - mean)[None], mean[None, None]
        # The mass that a rising mean brings in at the lower end, and takes out at the upper.
        total = np.maximum(self.log_value(predictors), -LARGEST)
        ends = np.array([self.low, np.minimum(self.high + 1, LARGEST)])
        inflow, outflow = ends * np.exp(np.minimum(_log_mass(ends, mean) - total, _LARGEST_EXPONENT / 4))
        gradient = inflow - outflow
        curvature = gradient**2 - inflow * (ends[0] - mean) + outflow * (ends[1] - mean)
        return gradient[None], np.clip(curvature, 0.0, mean)[None, None]

    def _mean(self, predictors: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            mean: Floats = np.exp(np.minimum(np.log(self.rate) + predictors[0], _LARGEST_EXPONENT))
        return mean


def _log_mass(count: Floats, mean: Floats) -> Floats:
    return np.asarray(scipy.special.xlogy(count, mean) - mean - scipy.special.gammaln(count + 1))


def _log_range(low: Floats, high: Floats, mean: Floats) -> Floats:
    """log P(low ≤ count ≤ high), from the nearer tail. Where that underflows, the nearest count stands for all."""
    from_above = np.where(low > 0, scipy.special.gammainc(low, mean), 1.0) - scipy.special.gammainc(high + 1, mean)
    from_below = scipy.special.gammaincc(high + 1, mean) - np.where(low > 0, scipy.special.gammaincc(low, mean), 0.0)
    mass = np.where(mean < low, from_above, from_below)
    nearest = np.clip(np.floor(mean), low, np.maximum(high, low))
    far = _log_mass(nearest, mean)
    return np.where(low > high, -np.inf, np.where(mass > _LEAST, np.log(np.maximum(mass, _LEAST)), far))
