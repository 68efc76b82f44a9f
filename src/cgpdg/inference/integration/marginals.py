"""The posterior of one variable under tilted shocks. Each of its probabilities is one more integral."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cgpdg.core.accuracy import Accuracy
from cgpdg.core.arrays import Array, Floats
from cgpdg.distributions.potentials import CountRange, Interval
from cgpdg.inference.blend import CountLaw, SampledLaw, searched_quantile
from cgpdg.inference.components import Components
from cgpdg.inference.integration.shocks import DEPENDENT, Affine, Tilt, lengths, times
from cgpdg.inference.integration.tilted import Tilted
from cgpdg.inference.marginal import Marginal
from cgpdg.inference.quadrature import Law

LEAST_AIM = 0.01  # of the tolerance: a cdf is integrated as closely as the probabilities were, but no closer than this

_REMEDY = "observe more of the continuous variables that are linked to it"
# In standard deviations. A steep term can leave one side much narrower than that, and the other with a long tail.
_EDGES = np.r_[-16, -11, -8:-3, -3:3:0.5, 3:9, 11, 16]


@dataclass(frozen=True)
class _Integrated:
    """A variable's own `linear` function of the shocks, their `terms`, and what is known of each case's posterior."""

    name: str
    accuracy: Accuracy
    terms: Sequence[Tilt]
    linear: Affine
    log_mass: Floats
    mean: Floats
    variance: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return 8 * (1 + len(self.terms)) * (1 + self.linear.loadings.shape[2]), len(self.mean)

    def _share(self, terms: Sequence[Tilt], log_factor: Floats | float = 0.0, scale: Floats | float = 1.0) -> Floats:
        """The mass under these terms, times a factor, over that under our own. `scale` makes it a probability."""
        tilted = Tilted(terms, *self.linear.loadings.shape[::2], moments=False)
        aim = max(self.accuracy.error, LEAST_AIM * self.accuracy.tolerance) / 2  # our own mass has an error too
        tilted.refine(aim / np.clip(np.exp(tilted.log_mass + log_factor - self.log_mass) * scale, aim, 1.0))
        shares: Floats = np.exp(tilted.log_mass + log_factor - self.log_mass)
        error = (tilted.error * np.minimum(shares * scale, 1.0)).max(initial=0.0)
        self.accuracy.record(error, f"Integrating the distribution of {self.name!r}", _REMEDY)
        return shares


@dataclass(frozen=True)
class TiltedMarginal(_Integrated):
    """The linear function plus independent normal `noise`, with a row for each case."""

    noise: Floats

    def of_rows(self, rows: Array) -> "TiltedMarginal":
        terms = [term.of_cases(rows) for term in self.terms]
        arrays = (field[rows] for field in (self.log_mass, self.mean, self.variance, self.noise))
        return TiltedMarginal(self.name, self.accuracy, terms, self.linear.of_cases(rows), *arrays)

    def cdf(self, x: Floats) -> Floats:
        """From the lesser tail, which keeps its digits."""
        is_lower = (x < self.mean) | (self._std == 0)
        finite = np.where(np.isfinite(x), x, self.mean)
        low = np.where(is_lower, -np.inf, finite)
        high = np.where(is_lower, finite, np.inf)
        tail = self._share([*self.terms, Tilt(Interval(low, high, self.noise, np.zeros(len(x), bool)), self.linear)])
        return np.where(np.isfinite(x), np.clip(np.where(is_lower, tail, 1 - tail), 0, 1), np.clip(x, 0, 1))

    def pdf(self, x: Floats) -> Floats:
        """The normal density, times the terms' mass given the value."""
        own = self.linear.loadings
        std = np.where(self._std > 0, self._std, 1.0)
        with np.errstate(over="ignore"):
            distance = np.clip(np.nan_to_num((x - self.linear.centres[:, 0]) / std), -1e6, 1e6)
        shift = own[:, 0] * (distance / std)[:, None]
        shrink = 1 / (std * (std + self.noise))

        def given(term: Tilt) -> Tilt:
            centres, loadings = term.predictors.shifted(shift)
            rest = loadings - times(loadings, own.swapaxes(1, 2)) * own * shrink[:, None, None]
            rest[lengths(rest) <= DEPENDENT * lengths(loadings)] = 0.0
            return Tilt(term.potential, Affine(centres, rest))

        log_normal = -0.5 * distance**2 - np.log(std * math.sqrt(2 * math.pi))
        density = self._share(list(map(given, self.terms)), log_normal, np.sqrt(self.variance))
        return np.where(np.isnan(x), np.nan, np.where(self._std > 0, density, np.where(distance == 0, np.inf, 0.0)))

    def quantile(self, q: Floats) -> Floats:
        return searched_quantile(self, q, self.mean, self.variance, self._support, self.accuracy.tolerance)

    def law(self, row: int = 0) -> Law:
        own = self.of_rows(np.array([row]))
        if own.variance[0] == 0:
            return SampledLaw(own, own.mean, np.ones(1), np.empty(0))
        std = np.sqrt(own.variance)
        # Edges lie on multiples of powers of 2, so that a mixture's many terms share a few.
        steps = np.exp2(np.floor(np.log2(std * np.gradient(_EDGES))))
        grid = steps * np.round((own.mean + std * _EDGES) / steps)
        low, high = (end[row] for end in self._support)
        return SampledLaw(own, np.empty(0), np.empty(0), np.unique(np.clip(grid, low, high)))

    @cached_property
    def _std(self) -> Floats:
        """That before the terms."""
        return np.hypot(lengths(self.linear.loadings[:, 0]), self.noise)

    @cached_property
    def _support(self) -> tuple[Floats, Floats]:
        """The ends that bounds on the variable itself, or on a multiple of it, give."""
        own = self.linear.loadings[:, 0]
        low = np.where(self._std > 0, -np.inf, self.mean)
        high = np.where(self._std > 0, np.inf, self.mean)
        for potential, (centres, loadings) in self.terms:
            if isinstance(potential, Interval):
                slope = (loadings[:, 0] * own).sum(axis=1) / np.where(self._std > 0, self._std, 1.0) ** 2
                is_multiple = lengths(loadings[:, 0] - slope[:, None] * own) < DEPENDENT * lengths(loadings[:, 0])
                is_multiple &= (potential.noise == 0) & (self.noise == 0)
                slope = np.where(is_multiple, slope, 1.0)
                offset = centres[:, 0] - slope * self.linear.centres[:, 0]
                ends = np.sort((np.array([potential.low, potential.high]) - offset) / slope, axis=0)
                low = np.where(is_multiple, np.maximum(low, ends[0]), low)
                high = np.where(is_multiple, np.minimum(high, ends[1]), high)
        return low, high


@dataclass(frozen=True)
class CountMarginal(_Integrated):
    """A Poisson count whose mean is `rate` × exp(the linear function). Its `pdf` is the probability of a count."""

    rate: Floats

    def of_rows(self, rows: Array) -> "CountMarginal":
        terms = [term.of_cases(rows) for term in self.terms]
        arrays = (field[rows] for field in (self.log_mass, self.mean, self.variance, self.rate))
        return CountMarginal(self.name, self.accuracy, terms, self.linear.of_cases(rows), *arrays)

    def cdf(self, x: Floats) -> Floats:
        is_inside = (x >= 0) & (x < np.inf)
        count = np.floor(np.where(is_inside, x, 0.0))
        is_lower = count <= self.mean
        tail = self._between(np.where(is_lower, 0.0, count + 1), np.where(is_lower, count, np.inf))
        return np.where(is_inside, np.clip(np.where(is_lower, tail, 1 - tail), 0, 1), np.clip(x, 0, 1))

    def pdf(self, x: Floats) -> Floats:
        is_count = (x >= 0) & (x < np.inf) & (x == np.floor(x))
        count = np.where(is_count, x, 0.0)
        return np.where(np.isnan(x), np.nan, self._between(count, count) * is_count)

    def quantile(self, q: Floats) -> Floats:
        support = np.zeros(len(q)), np.where(self.rate > 0, np.inf, 0.0)
        return searched_quantile(self, q, self.mean, self.variance, support, None)

    def law(self, row: int = 0) -> Law:
        return CountLaw(self.of_rows(np.array([row])))

    def _between(self, low: Floats, high: Floats) -> Floats:
        return self._share([*self.terms, Tilt(CountRange(low, high, self.rate), self.linear)])


def linear_marginal(name: str, tilted: Tilted, linear: Affine, noise: Floats, accuracy: Accuracy) -> Marginal:
    """That of one linear function of the shocks plus noise, with a row for each case. It is exact if `tilted` is."""
    if tilted.is_exact.all():
        is_cut = (tilted.cut.low > -np.inf) | (tilted.cut.high < np.inf)
        slopes = (linear.loadings[:, 0] * tilted.basis[:, 0]).sum(axis=1) * is_cut
        variances = np.square(lengths(linear.loadings[:, 0])) + noise**2
        rest = variances - slopes**2
        noises = np.sqrt(np.where(rest > DEPENDENT**2 * variances, rest, 0.0))
        fields = np.ones(len(noise)), linear.centres[:, 0], noises, slopes, tilted.cut.low, tilted.cut.high
        return Components(*(field[None] for field in fields))
    shifts, variances = tilted.moments(linear.loadings)
    mean = (linear.centres + shifts)[:, 0]
    return TiltedMarginal(
        name, accuracy, tilted.terms, linear, tilted.log_mass, mean, variances[:, 0] + noise**2, noise
    )
