"""What an interval on one variable does to the Gaussians that are correlated with it.

Each is X = mean + slope × T + independent noise, where T is the interval's variable in standard units.
Without an interval the slope is 0 and T is unbounded.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from cgpdg.arrays import Floats

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)

# The tanh-sinh rule on (0, 1), which reaches about 1e-12 whatever happens at the ends.
_STEPS = np.arange(-52, 53) / 16
_NODES = special.expit(math.pi * np.sinh(_STEPS))
_WEIGHTS = math.pi * np.cosh(_STEPS) * _NODES * _NODES[::-1] / 16


@dataclass(frozen=True)
class Truncated:
    """Standard normal variables, each cut to lie from `low` to `high`."""

    low: Floats
    high: Floats

    @cached_property
    def log_mass(self) -> Floats:
        """log P(low ≤ T ≤ high), taken in the lower tail, where it keeps its digits."""
        _, low, high = self._mirrored
        upper = special.log_ndtr(high)
        with np.errstate(divide="ignore", invalid="ignore"):
            wide = upper + np.log(-np.expm1(special.log_ndtr(low) - upper))
            middle, width = (low + high) / 2, high - low
            narrow = np.log(width) - middle**2 / 2 - _LOG_ROOT_2PI + (middle**2 - 1) * width**2 / 24
            return np.where(low < high, np.where(width * (1 - middle) < 1e-3, narrow, wide), -np.inf)

    @cached_property
    def _mirrored(self) -> tuple[Floats, Floats, Floats]:
        sign = np.where(self.low > -self.high, -1.0, 1.0)
        return (
            sign,
            np.minimum(sign * self.low, sign * self.high),
            np.maximum(sign * self.low, sign * self.high),
        )

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance."""
        sign, low, high = self._mirrored
        possible = self.log_mass > -np.inf
        low, high = np.where(possible, low, -np.inf), np.where(possible, high, np.inf)
        log_mass = np.where(possible, self.log_mass, 0.0)
        at_low, at_high = (np.exp(-0.5 * end**2 - _LOG_ROOT_2PI - log_mass) for end in (low, high))
        mean = at_low - at_high
        variance = 1 - mean**2 + np.nan_to_num(low) * at_low - np.nan_to_num(high) * at_high
        # Those terms cancel in a narrow or a distant interval. There, integrate down from its upper end.
        if (hard := (high < -8) | (high - low < 0.1)).any():
            end = high[hard][:, None]
            depth = _NODES * np.minimum(end - low[hard][:, None], 40 / np.maximum(-end, 1))
            mass = _WEIGHTS * np.exp(end * depth - 0.5 * depth**2)
            mass /= mass.sum(axis=1, keepdims=True)
            centre = (mass * depth).sum(axis=1, keepdims=True)
            mean[hard], variance[hard] = (end - centre)[:, 0], (mass * (depth - centre) ** 2).sum(axis=1)
        return sign * mean, variance

    def quantile(self, q: Floats) -> Floats:
        """The inverse of the distribution function."""
        sign, low, high = self._mirrored
        with np.errstate(divide="ignore"):
            inside = np.log(np.where(sign > 0, q, 1 - q)) + self.log_mass
        t = special.ndtri_exp(np.minimum(np.logaddexp(special.log_ndtr(low), inside), -1e-17))
        quantiles: Floats = sign * np.clip(t, low, high)
        return quantiles

    def pdf(self, gap: Floats, slope: Floats, noise: Floats) -> Floats:
        """The density of slope × T + noise at `gap`, where the slope is not 0."""
        std = np.hypot(slope, noise)
        # Given the sum, T is normal, and the interval weighs it.
        inside = standardised(self.low, self.high, slope * gap / std**2, noise / std)
        log_density = -0.5 * (gap / std) ** 2 - np.log(std) - _LOG_ROOT_2PI
        density: Floats = np.exp(log_density + inside.log_mass - self.log_mass)
        return density

    def cdf(self, gap: Floats, slope: Floats, noise: Floats) -> Floats:
        """P(slope × T + noise ≤ gap), integrated over T's quantiles on each side of the steepest point."""
        below = Truncated(self.low, np.clip(gap / slope, self.low, self.high))
        split = np.minimum(np.exp(below.log_mass - self.log_mass), 1.0)
        total = np.where(noise > 0, 0.0, np.where(slope > 0, split, 1 - split))
        if (noise > 0).any():
            scale = np.where(noise > 0, noise, 1.0)
            for start, width in ((0.0, split), (split, 1 - split)):
                for node, weight in zip(_NODES, _WEIGHTS, strict=True):
                    t = self.quantile(np.clip(start + width * node, 1e-300, 1 - 1e-16))
                    total += (noise > 0) * weight * width * special.ndtr((gap - slope * t) / scale)
        return total


def standardised(low: Floats, high: Floats, mean: Floats, std: Floats) -> Truncated:
    """An interval in standard units. With a deviation of 0 it holds everything or nothing."""
    scale = np.where(std > 0, std, 1.0)
    inside = (low <= mean) & (mean <= high)
    return Truncated(
        np.where(std > 0, (low - mean) / scale, np.where(inside, -np.inf, 0.0)),
        np.where(std > 0, (high - mean) / scale, np.where(inside, np.inf, 0.0)),
    )
