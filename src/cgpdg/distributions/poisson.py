"""Counts. With no continuous parents, their statistics are the number of rows and the sum of their counts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import scipy

from cgpdg.core.arrays import Array, Bools, Floats, Ints, frozen
from cgpdg.core.errors import ModelError
from cgpdg.core.variables import Continuous
from cgpdg.distributions.categorical import TRACE
from cgpdg.distributions.checks import LARGEST, Parents, finite, regressor_weights, with_parent_axes
from cgpdg.distributions.generalised_linear import GeneralisedLinear, by_configuration, stacked
from cgpdg.distributions.potentials import CountRange, Potential
from cgpdg.distributions.scoring import Coefficients, Rows, RowTerms, ScoringEstimator

_LARGEST_RATE = 1e18  # NumPy draws 64-bit integers
_LARGEST_STEPPED = 1e12  # past this mean, the corrected normal quantile is off by far less than a count
_LOG_LEAST_RATE = -700.0  # near the least double


@dataclass(frozen=True, eq=False)
class Poisson(GeneralisedLinear):
    """A count whose mean is `rate` × exp(Σ `weights[parent]` × parent), over its continuous parents.

    In an `HMM` it has one rate for each hidden state, or one for them all.
    """

    rate: Any
    weights: Mapping[str, Any] = field(default_factory=dict)
    parents: Iterable[str] = ()

    labelled_fields: ClassVar = {"rate": "rate"}
    record_tag: ClassVar = "poisson"
    record_fields: ClassVar = {"parents": list[str], "rate": Any, "weights": dict[str, Any]}

    def variable(self) -> Continuous:
        return Continuous(low=0.0, step=1.0, is_direct=True)

    def checked(self, name: str, variable: Any, parents: Parents) -> "Poisson":
        place = f"Variable {name!r}"
        axes, weights = regressor_weights(self.weights, place, parents, ())
        rate = with_parent_axes(finite(self.rate, place, "rate", signed=False), place, "rate", axes, ())
        return Poisson(frozen(rate), weights, tuple(parents))

    @property
    def has_zeros(self) -> bool:
        return not self.rate.all()

    def n_parameters(self) -> int:
        return int(sum(array.size for array in (self.rate, *self.weights.values())))

    def coefficients(self, shape: tuple[int, ...]) -> Coefficients:
        """Of the log of the mean's ratio to the rate, which may be 0."""
        weights = stacked(self.weights, shape, 1)
        return Coefficients(np.zeros((len(weights), 1)), weights)

    def arrays(self, shape: tuple[int, ...]) -> Floats | Coefficients:
        """The rates or, if it has continuous parents, the coefficients of the log of the mean."""
        rates = by_configuration(self.rate, shape)
        if not self.weights:
            return rates.copy()
        return Coefficients(np.log(np.maximum(rates, TRACE))[:, None], stacked(self.weights, shape, 1))

    def with_arrays(self, arrays: Floats | Coefficients, shape: tuple[int, ...]) -> "Poisson":
        if not isinstance(arrays, Coefficients):
            return replace(self, rate=arrays.reshape(shape))
        if arrays.offsets.min() < _LOG_LEAST_RATE or arrays.offsets.max() > np.log(LARGEST):
            raise ModelError(
                "The rate of a Poisson, where its continuous parents are 0, is too small or too large for a number. "
                "Subtract a typical value from each of those parents, such as the first year from a year."
            )
        weights = {parent: arrays.weights[:, 0, i].reshape(shape) for i, parent in enumerate(self.weights)}
        return replace(self, rate=np.exp(arrays.offsets).reshape(shape), weights=weights)

    def potential(self, shape: tuple[int, ...], configurations: Ints, outcomes: Array) -> Potential:
        rates = by_configuration(self.rate, shape)[configurations]
        # What is no count is as impossible as a count of 1 at a rate of 0.
        if (is_wrong := (outcomes < 0) | (outcomes > np.floor(outcomes))).any():
            outcomes = np.where(is_wrong, 1.0, outcomes)
            rates = np.where(is_wrong, 0.0, rates)
        return CountRange(np.fmax(outcomes, 0.0), np.fmin(outcomes, np.inf), rates)

    def means(self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats]) -> Floats:
        """Each row's mean count."""
        with np.errstate(divide="ignore", over="ignore"):
            logs = np.log(by_configuration(self.rate, shape))[configurations]
            means: Floats = np.exp(logs + self.predictors(shape, configurations, values)[0])
        return means

    def quantile(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], uniforms: Floats
    ) -> Floats:
        means = _drawable(self.means(shape, configurations, values))
        # A normal quantile with a term for the skew is within a few counts, and steps do the rest.
        normal = scipy.special.ndtri(uniforms[0])
        counts = np.maximum(np.round(means + np.sqrt(means) * normal + (normal**2 - 1) / 6 * (means > 1)), 0.0)
        rows = np.flatnonzero(means < _LARGEST_STEPPED)
        while len(rows):
            own = counts[rows]
            too_low = scipy.special.pdtr(own, means[rows]) < uniforms[0, rows]
            too_high = (own > 0) & (scipy.special.pdtr(own - 1, means[rows]) >= uniforms[0, rows]) & ~too_low
            counts[rows] += 1.0 * too_low - too_high
            rows = rows[too_low | too_high]
        return np.asarray(counts)

    def draw(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> Ints:
        means = self.means(shape, configurations, values) if self.weights else by_configuration(self.rate, shape)
        return rng.poisson(_drawable(means) if self.weights else _drawable(means)[configurations])

    def estimator(self, rows: float = 0.0, unit: float = 1.0) -> "LogLinearEstimator":
        return LogLinearEstimator(rows, unit)


def _drawable(means: Floats) -> Floats:
    if means.max(initial=0.0) > _LARGEST_RATE:
        raise ModelError(f"The rate is above {_LARGEST_RATE:g}. To draw from it, use a Gaussian.")
    return means


@dataclass(frozen=True)
class LogLinearEstimator(ScoringEstimator):
    """Poisson regression."""

    def terms(self, predictors: Floats, outcomes: Array) -> RowTerms:
        potential = CountRange(outcomes, outcomes, np.ones(len(outcomes)))
        return RowTerms(potential.log_value(predictors), *potential.derivatives(predictors))

    def imagined(self, predictors: Floats) -> tuple[Array, Floats]:
        return np.exp(predictors), np.ones_like(predictors)

    def flat_offsets(self, rows: Rows, n_predictors: int) -> Floats:
        return np.log([(rows.weights @ rows.outcomes + 0.5) / (rows.weights.sum() + 0.5)])


@dataclass(frozen=True)
class RateEstimator:
    """Each state's rate, under a Gamma prior of `imaginary` statistics. A rate that is not `allowed` stays 0."""

    imaginary: Floats | float = 0.0
    allowed: Bools | bool = True

    def estimate(self, totals: Floats, before: Floats | None = None) -> Floats:
        """The posterior mean, which leaves no count impossible. A state with no rows stays as it was `before`."""
        rows, sums = (totals + self.imaginary).T
        rates = np.maximum(sums / np.where(rows > 0, rows, 1.0), TRACE) * self.allowed
        return np.asarray(rates if before is None else np.where(rows > 0, rates, before))

    def log_likelihood(self, rates: Floats, totals: Floats) -> float:
        rows, sums = totals.T
        return float(sums @ np.log(np.where(rates > 0, rates, 1.0)) - rows @ rates)

    def log_prior(self, rates: Floats) -> float:
        return self.log_likelihood(rates, np.asarray(self.imaginary)) if np.any(self.imaginary) else 0.0
