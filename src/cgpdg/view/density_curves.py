"""Points on the exact density of a continuous answer, placed so that no narrow peak falls between them."""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.distributions.truncation import Truncated
from cgpdg.inference.answers import Answer, ContinuousAnswer, DiscreteAnswer
from cgpdg.inference.components import Components
from cgpdg.inference.quadrature import Law

_REACH = 4.0  # standard deviations
_TAIL = 0.001  # the probability that a picture may leave out at each end
_LONG_TAIL = 0.01  # and at an end that lies far from the rest
_UNSEEN = 1e-6  # the lightest components, which weigh this much together, would not colour a pixel
_MOST_PEAKS = 12
_MOST_PANELS = 32
_POINTS_A_PEAK = 24  # a narrower component gets so many points of its own
_THINNEST = 1 / 40  # of the axis; the room for a thinner spike is set by its area, not its height
_FULL_HEIGHT = 0.1  # of the probability. A density with less is drawn lower, or it would tower over the stems


class Curve(NamedTuple):
    """The density `y` at each `x`, and the point masses beside it as (value, probability)."""

    x: list[float]
    y: list[float]
    masses: list[tuple[float, float]]
    top: float
    """The height to make room for. A spike as thin as a line runs past it, and does not flatten all else."""


class _OfGaussians:
    """A mixture's point masses, and its smooth part, whose components say where its peaks are."""

    def __init__(self, mixture: Components) -> None:
        is_point = ((mixture.noises == 0) & (mixture.slopes == 0))[:, 0]
        weights = mixture.weights[:, 0]
        lightest_first = np.argsort(weights)
        has_weight = np.empty(len(weights), bool)
        has_weight[lightest_first] = weights[lightest_first].cumsum() > _UNSEEN
        self.points, which = np.unique(mixture.means[is_point & has_weight, 0], return_inverse=True)
        self.masses = np.bincount(which, mixture.weights[is_point & has_weight, 0])
        self._smooth = Components(*(field[~is_point & has_weight] for field in mixture))
        self._lefts, self._rights = _ends(self._smooth)
        self._rough = _rough(self._smooth)
        self.total = float(self._smooth.weights.sum())
        self.ends = np.r_[self._lefts, self._rights]

    def pdf(self, x: Floats) -> Floats:
        return _at(self._smooth, x).pdf(x)

    def rough_cdf(self, x: Floats) -> Floats:
        return _at(self._rough, x).cdf(x)

    def details(self, spacing: float) -> Floats:
        """Points on the peaks that points so far apart would miss."""
        is_narrow = self._rights - self._lefts < _POINTS_A_PEAK * spacing
        heaviest_first = np.argsort(-self._smooth.weights[:, 0])
        peaks = heaviest_first[(is_narrow | (self._smooth.noises[:, 0] == 0))[heaviest_first]][:_MOST_PEAKS]
        # An interval cuts a density off sharply, so there is a point just inside and just outside each end.
        steps = np.r_[-0.5, -1e-6, 1e-6, np.arange(1, _POINTS_A_PEAK) / _POINTS_A_PEAK, 1 - 1e-6, 1 + 1e-6, 1.5]
        return np.ravel(self._lefts[peaks, None] + (self._rights - self._lefts)[peaks, None] * steps)


class _OfLaw:
    """The same for any posterior, from the panels on which its density is smooth."""

    def __init__(self, law: Law) -> None:
        self.points = law.points
        self.masses = law.masses
        self.pdf = law.density
        self.total = max(1 - float(law.masses.sum()), 0.0)
        self.ends = law.edges
        self._widths = np.diff(self.ends)
        self._areas = self._widths * law.density(self.ends[:-1] + self._widths / 2)

    def rough_cdf(self, x: Floats) -> Floats:
        if not self._areas.any():
            return np.zeros(len(x))
        below: Floats = np.interp(x, self.ends, np.r_[0, self._areas.cumsum()])
        return below * float(self.total / self._areas.sum())

    def details(self, spacing: float) -> Floats:
        """Points in the heaviest panels, and on both sides of their ends, where the density may jump."""
        heaviest = np.argsort(-self._areas)[:_MOST_PANELS]
        steps = np.array([-1e-6, 1e-6, 0.25, 0.5, 0.75, 1 - 1e-6, 1 + 1e-6])
        return np.ravel(self.ends[heaviest, None] + self._widths[heaviest, None] * steps)


class Density:
    """One case's posterior of a continuous variable. Nearly all of it lies from `low` to `high`."""

    def __init__(self, answer: ContinuousAnswer) -> None:
        marginal = next(answer.marginals())
        self._shape = _OfGaussians(marginal) if isinstance(marginal, Components) else _OfLaw(marginal.law())
        masses = zip(self._shape.points.tolist(), self._shape.masses.tolist(), strict=True)
        self._masses = [(value, probability) for value, probability in masses if probability >= _TAIL / 10]
        ends = [value for value, _ in self._masses] + self._bulk(answer.variable.low, answer.variable.high)
        self.low, self.high = min(ends, default=answer.mean), max(ends, default=answer.mean)

    def curve(self, low: float, high: float, n_points: int = 120) -> Curve:
        """The density over a range."""
        if not len(self._shape.ends):
            return Curve([], [], self._masses, 0.0)
        extra = self._shape.details((high - low) / n_points)
        x = np.union1d(np.linspace(low, high, n_points), extra[(extra > low) & (extra < high)])
        y = self._shape.pdf(x)
        width = _THINNEST * (high - low)
        areas = np.r_[0, np.cumsum(np.diff(x) * (y[1:] + y[:-1]) / 2)]
        blurred = (np.interp(x + width, x, areas) - areas) / width
        height = np.clip(self._shape.total, _TAIL, _FULL_HEIGHT) / _FULL_HEIGHT
        return Curve(x.tolist(), y.tolist(), self._masses, float(min(y.max(), 3 * blurred.max()) / height))

    def distance(self, other: "Density") -> float:
        """About the widest gap between two distribution functions, which serves to rank variables."""
        x = np.union1d(np.linspace(self.low, self.high, 16), np.linspace(other.low, other.high, 16))
        return float(np.abs(self.rough_cdf(x) - other.rough_cdf(x)).max())

    def rough_cdf(self, x: Floats) -> Floats:
        """About the probability of at most x."""
        return self._shape.rough_cdf(x) + sum(probability * (x >= value) for value, probability in self._masses)

    def _bulk(self, least: float, most: float) -> list[float]:
        """The ends of the smooth part without its thin tails, within the column's support."""
        total = self._shape.total
        if total < 2 * _TAIL:
            return []
        low, high = self._shape.ends.min(), self._shape.ends.max()
        for _ in range(2):  # the second pass refines a grid that a far, light component has stretched
            x = np.linspace(low, high, 48)
            levels = [_TAIL, total * _LONG_TAIL, total * (1 - _LONG_TAIL), total - _TAIL]
            places = np.searchsorted(self._shape.rough_cdf(x), np.array(levels)) - np.array([1, 1, 0, 0])
            low, inner_low, inner_high, high = x.take(places, mode="clip")
        reach = 0.2 * (inner_high - inner_low)
        low, high = max(low, inner_low - reach), min(high, inner_high + reach)
        is_inside = low < most and least < high
        return [float(max(low, least)), float(min(high, most))] if is_inside else [float(low), float(high)]


def shift(before: Answer, now: Answer) -> float:
    """How far a belief has moved, from 0 to 1."""
    if isinstance(before, DiscreteAnswer) and isinstance(now, DiscreteAnswer):
        return float(np.abs(now.probabilities - before.probabilities).sum() / 2)
    assert isinstance(before, ContinuousAnswer)
    assert isinstance(now, ContinuousAnswer)
    return Density(now).distance(Density(before))


def shared_range(*densities: Density) -> tuple[float, float]:
    """An axis that shows all of these, with a margin."""
    low, high = min(density.low for density in densities), max(density.high for density in densities)
    margin = 0.05 * (high - low) or max(0.1 * abs(low), 1.0)
    return low - margin, high + margin


def _at(mixture: Components, x: Floats) -> Components:
    return Components(*(np.broadcast_to(field, (len(field), len(x))) for field in mixture))


def _rough(mixture: Components) -> Components:
    """A stand-in that is good enough to choose an axis. It has a Gaussian wherever `cdf` would need quadrature."""
    rough = Components(*map(np.copy, mixture))
    slow = (mixture.slopes != 0) & (mixture.noises > 0)
    mean, variance = Truncated(mixture.lows[slow], mixture.highs[slow]).moments
    rough.means[slow] += mixture.slopes[slow] * mean
    rough.noises[slow] = np.hypot(mixture.noises[slow], mixture.slopes[slow] * np.sqrt(variance))
    rough.slopes[slow] = 0
    return rough


def _ends(mixture: Components) -> tuple[Floats, Floats]:
    """Where each component begins and ends."""
    first = np.maximum(mixture.lows, np.minimum(mixture.highs, 0) - _REACH) * mixture.slopes
    last = np.minimum(mixture.highs, np.maximum(mixture.lows, 0) + _REACH) * mixture.slopes
    lefts = mixture.means + np.minimum(first, last) - _REACH * mixture.noises
    rights = mixture.means + np.maximum(first, last) + _REACH * mixture.noises
    return lefts[:, 0], rights[:, 0]
