"""A discrete variable that says between which cuts a sum of its parents lies. With noise, an ordered probit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import scipy

from cgpdg.core.arrays import Array, Floats, Ints, frozen
from cgpdg.core.errors import ModelError
from cgpdg.core.variables import Discrete, State
from cgpdg.distributions.checks import Parents, deviations, finite, regressor_weights, row_of, with_parent_axes
from cgpdg.distributions.generalised_linear import GeneralisedLinear, by_configuration, stacked
from cgpdg.distributions.potentials import Interval, Potential
from cgpdg.distributions.scoring import Coefficients, Rows, RowTerms, ScoringEstimator, state_shares
from cgpdg.distributions.truncation import Truncated


@dataclass(frozen=True, eq=False)
class Threshold(GeneralisedLinear):
    """The state in which Σ `weights[parent]` × parent falls, once normal noise of this `std` is added.

    The last axis of `cuts` has one entry fewer than the `states`. A value on a cut is in the state above it.
    """

    states: Iterable[State]
    cuts: Any
    weights: Mapping[str, Any] = field(default_factory=dict)
    std: Any = 0.0
    parents: Iterable[str] = ()

    labelled_fields: ClassVar = {"cut": "cuts", "std": "std"}
    record_tag: ClassVar = "threshold"
    record_fields: ClassVar = {
        "states": list[State],
        "parents": list[str],
        "cuts": Any,
        "weights": dict[str, Any],
        "std": Any,
    }

    def variable(self) -> Discrete:
        return Discrete(self.states)

    def checked(self, name: str, variable: Any, parents: Parents) -> "Threshold":
        place = f"Variable {name!r}"
        axes, weights = regressor_weights(self.weights, place, parents, ())
        cuts = np.atleast_1d(finite(self.cuts, place, "cuts"))
        n_cuts = len(variable.states) - 1
        if cuts.shape[-1] != n_cuts:
            raise ModelError(
                f"{place}: the last axis of the cuts has {cuts.shape[-1]} entries. "
                f"Give {n_cuts}, one fewer than there are states."
            )
        cuts = with_parent_axes(cuts, place, "cuts", axes, (n_cuts,))
        for index in map(tuple, np.argwhere((np.diff(cuts) <= 0).any(axis=-1)).tolist()):
            raise ModelError(
                f"{row_of(place, axes, cuts)(index)}: the cuts are {cuts[index].tolist()}. "
                "Give them in rising order, each once."
            )
        std = with_parent_axes(deviations(self.std, place), place, "std", axes, ())
        return Threshold(variable.states, frozen(cuts), weights, frozen(std), tuple(parents))

    @property
    def has_zeros(self) -> bool:
        return not self.std.all()

    def n_parameters(self) -> int:
        """The std only sets the scale."""
        return int(sum(array.size for array in (self.cuts, *self.weights.values())))

    def _last_axis(self) -> list[State]:
        """A cut is where its state begins."""
        return list(self.states)[1:]

    def coefficients(self, shape: tuple[int, ...]) -> Coefficients:
        weights = stacked(self.weights, shape, 1)
        return Coefficients(np.zeros((len(weights), 1)), weights)

    def arrays(self, shape: tuple[int, ...]) -> Coefficients:
        """Of how many stds the sum lies above each cut. The std must not be 0."""
        stds = by_configuration(self.std, shape)[:, None]
        return Coefficients(-by_configuration(self.cuts, shape) / stds, stacked(self.weights, shape, 1) / stds[:, None])

    def with_arrays(self, arrays: Coefficients, shape: tuple[int, ...]) -> "Threshold":
        stds = by_configuration(self.std, shape)
        weights = {parent: (arrays.weights[:, 0, i] * stds).reshape(shape) for i, parent in enumerate(self.weights)}
        return replace(self, cuts=(-arrays.offsets * stds[:, None]).reshape(*shape, -1), weights=weights)

    def potential(self, shape: tuple[int, ...], configurations: Ints, outcomes: Array) -> Potential:
        cuts = by_configuration(self.cuts, shape)
        ends = np.full((len(cuts), 1), np.inf)
        # The last entry serves a state of -1.
        low = np.hstack([-ends, cuts, -ends])[configurations, outcomes]
        high = np.hstack([cuts, ends, ends])[configurations, outcomes]
        return Interval(low, high, by_configuration(self.std, shape)[configurations], np.ones(low.shape, bool))

    def probabilities_at(self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats]) -> Floats:
        """By state and row."""
        states = np.arange(self.cuts.shape[-1] + 1)[:, None]
        sums = self.predictors(shape, configurations, values)
        return np.exp(self.potential(shape, configurations, states).log_value(sums))

    def quantile(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], uniforms: Floats
    ) -> Ints:
        noise = by_configuration(self.std, shape)[configurations] * scipy.special.ndtri(uniforms[0])
        sums = self.predictors(shape, configurations, values)[0] + noise
        states: Ints = (sums >= by_configuration(self.cuts, shape).T[:, configurations]).sum(axis=0, dtype=np.int32)
        return states

    def estimator(self, rows: float = 0.0, unit: float = 1.0) -> "ProbitEstimator | None":
        """A threshold with no noise is a definition, and is not fitted."""
        return ProbitEstimator(rows, unit) if self.std.all() else None


@dataclass(frozen=True)
class ProbitEstimator(ScoringEstimator):
    """Ordered probit regression, with a predictor for each cut."""

    def terms(self, predictors: Floats, outcomes: Array) -> RowTerms:
        rows = np.arange(len(outcomes))
        ends = np.pad(-predictors, ((1, 1), (0, 0)), constant_values=((-np.inf, np.inf), (0, 0)))
        low = ends[outcomes, rows]
        high = ends[outcomes + 1, rows]
        logs = np.where(low < high, Truncated(low, high).log_mass, -np.inf)
        log_scale = np.where(logs > -np.inf, logs, 0.0) + 0.5 * np.log(2 * np.pi)
        at_low = np.exp(-0.5 * low**2 - log_scale)
        at_high = np.exp(-0.5 * high**2 - log_scale)
        gradient = np.zeros(ends.shape)
        gradient[outcomes, rows] = at_low
        gradient[outcomes + 1, rows] = -at_high
        curvature = gradient[:, None] * gradient
        curvature[outcomes, outcomes, rows] -= np.nan_to_num(low) * at_low
        curvature[outcomes + 1, outcomes + 1, rows] += np.nan_to_num(high) * at_high
        return RowTerms(logs, gradient[1:-1], curvature[1:-1, 1:-1])

    def imagined(self, predictors: Floats) -> tuple[Array, Floats]:
        shares = np.diff(scipy.special.ndtr(-predictors), axis=0, prepend=0.0, append=1.0)
        return np.indices(shares.shape)[0], shares

    def flat_offsets(self, rows: Rows, n_predictors: int) -> Floats:
        offsets: Floats = -scipy.special.ndtri(state_shares(rows, n_predictors + 1).cumsum()[:-1])
        return offsets
