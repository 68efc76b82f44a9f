"""What an interval on one variable does to the Gaussians that are correlated with it.

Each is X = mean + slope × T + independent noise, where T is the interval's variable in standard units.
Without an interval the slope is 0 and T is unbounded.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from cgpdg.core.arrays import Floats
from cgpdg.engine.conditioning import TOLERANCE

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)

# The tanh-sinh rule on (0, 1), which reaches about 1e-12 whatever happens at the ends.
_STEPS = np.arange(-52, 53) / 16
_NODES = 1 / (1 + np.exp(-math.pi * np.sinh(_STEPS)))
_WEIGHTS = math.pi * np.cosh(_STEPS) * _NODES * _NODES[::-1] / 16
_EDGE = 1e-16  # the levels nearest to 0 and 1 whose quantiles are finite
_FAR = 1e150  # in standard units: its square is still finite
_AT_ONCE = 1024


@dataclass(frozen=True)
class Truncated:
    """Standard normal variables, each cut to lie from `low` to `high`."""

    low: Floats
    high: Floats
    width: Floats | None = None
    """`high - low`, where that is known to more digits than the ends show."""

    @cached_property
    def log_mass(self) -> Floats:
        """log P(low ≤ T ≤ high), taken in the lower tail, where it keeps its digits."""
        _, low, high = self._mirrored
        upper = scipy.special.log_ndtr(high)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            wide = upper + np.log(-np.expm1(scipy.special.log_ndtr(low) - upper))
            middle = (low + high) / 2
            width = high - low if self.width is None else self.width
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
        level = np.where(sign > 0, q, 1 - q)
        with np.errstate(divide="ignore"):
            inside = np.log(level) + self.log_mass
        t = scipy.special.ndtri_exp(np.minimum(np.logaddexp(scipy.special.log_ndtr(low), inside), -1e-17))
        quantiles: Floats = sign * np.where(level == 0, low, np.where(level == 1, high, np.clip(t, low, high)))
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
        rest = np.minimum(np.exp(Truncated(below.high, self.high).log_mass - self.log_mass), 1.0)
        total = np.where(noise > 0, 0.0, np.where(slope > 0, split, rest))
        noisy = np.flatnonzero(noise > 0)
        for some in np.array_split(noisy, 1 + len(noisy) // _AT_ONCE):
            cut = Truncated(self.low[some], self.high[some])
            middle = split[some]
            for start, width in ((0.0, middle), (middle, 1 - middle)):
                t = cut.quantile(np.clip(start + width * _NODES[:, None], _EDGE, 1 - _EDGE))
                total[some] += width * (_WEIGHTS @ scipy.special.ndtr((gap[some] - slope[some] * t) / noise[some]))
        return total


def standardised(low: Floats, high: Floats, mean: Floats, std: Floats) -> Truncated:
    """An interval in standard units. With a deviation of 0 it holds everything or, beyond rounding, nothing."""
    scale = np.where(std > 0, std, 1.0)
    slack = TOLERANCE * np.abs(mean)
    reach = np.where((low <= mean + slack) & (mean - slack <= high), np.inf, 0.0)
    with np.errstate(over="ignore"):
        lower, upper, width = (low - mean) / scale, (high - mean) / scale, (high - low) / scale
    lower = np.where(lower < -_FAR, -np.inf, np.minimum(lower, _FAR))
    upper = np.where(upper > _FAR, np.inf, np.maximum(upper, -_FAR))
    # Ends that are far from the mean may round to one number, but no interval is empty.
    upper = np.maximum(upper, np.nextafter(lower, np.inf))
    return Truncated(np.where(std > 0, lower, -reach), np.where(std > 0, upper, reach), np.where(std > 0, width, reach))
