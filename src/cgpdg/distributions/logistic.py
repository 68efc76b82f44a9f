"""A discrete variable whose log odds are linear in its continuous parents. Its statistics are the rows themselves."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints, frozen
from cgpdg.core.variables import Discrete, State
from cgpdg.distributions.categorical import states_at
from cgpdg.distributions.checks import Parents, finite, regressor_weights, with_parent_axes
from cgpdg.distributions.generalised_linear import GeneralisedLinear, by_configuration, stacked
from cgpdg.distributions.potentials import ChosenState, Potential, softmax
from cgpdg.distributions.scoring import Coefficients, Rows, RowTerms, ScoringEstimator, state_shares


@dataclass(frozen=True, eq=False)
class Logistic(GeneralisedLinear):
    """Each state's probability is in proportion to exp(`intercept` + Σ `weights[parent]` × parent): a softmax.

    The last axis of the intercept and of each weight is the `states`.
    """

    states: Iterable[State]
    intercept: Any
    weights: Mapping[str, Any] = field(default_factory=dict)
    parents: Iterable[str] = ()

    labelled_fields: ClassVar = {"intercept": "intercept"}
    record_tag: ClassVar = "logistic"
    record_fields: ClassVar = {
        "states": list[State],
        "parents": list[str],
        "intercept": Any,
        "weights": dict[str, Any],
    }

    def variable(self) -> Discrete:
        return Discrete(self.states)

    def checked(self, name: str, variable: Any, parents: Parents) -> "Logistic":
        place = f"Variable {name!r}"
        last = (len(variable.states),)
        axes, weights = regressor_weights(self.weights, place, parents, last)
        intercept = with_parent_axes(finite(self.intercept, place, "intercept"), place, "intercept", axes, last)
        return Logistic(variable.states, frozen(intercept), weights, tuple(parents))

    @property
    def has_zeros(self) -> bool:
        return False

    def n_parameters(self) -> int:
        return int(sum(array[..., 1:].size for array in (self.intercept, *self.weights.values())))

    def _last_axis(self) -> list[State]:
        return list(self.states)

    def coefficients(self, shape: tuple[int, ...]) -> Coefficients:
        """Of the log odds of each other state to the first."""
        offsets = by_configuration(self.intercept, shape)
        weights = stacked(self.weights, shape, offsets.shape[1])
        return Coefficients(offsets[:, 1:] - offsets[:, :1], weights[:, 1:] - weights[:, :1])

    def arrays(self, shape: tuple[int, ...]) -> Coefficients:
        return self.coefficients(shape)

    def with_arrays(self, arrays: Coefficients, shape: tuple[int, ...]) -> "Logistic":
        def with_first_state(others: Floats) -> Floats:
            return np.pad(others, ((0, 0), (1, 0))).reshape(*shape, -1)

        weights = {parent: with_first_state(arrays.weights[..., i]) for i, parent in enumerate(self.weights)}
        return replace(self, intercept=with_first_state(arrays.offsets), weights=weights)

    def potential(self, shape: tuple[int, ...], configurations: Ints, outcomes: Array) -> Potential:
        return ChosenState(outcomes)

    def probabilities_at(self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats]) -> Floats:
        """By state and row."""
        return softmax(self.predictors(shape, configurations, values))

    def quantile(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], uniforms: Floats
    ) -> Ints:
        return states_at(self.probabilities_at(shape, configurations, values), uniforms[0])

    def estimator(self, rows: float = 0.0, unit: float = 1.0) -> "LogisticEstimator":
        return LogisticEstimator(rows, unit)


@dataclass(frozen=True)
class LogisticEstimator(ScoringEstimator):
    """Multinomial logistic regression."""

    def terms(self, predictors: Floats, outcomes: Array) -> RowTerms:
        potential = ChosenState(outcomes)
        return RowTerms(potential.log_value(predictors), *potential.derivatives(predictors))

    def imagined(self, predictors: Floats) -> tuple[Array, Floats]:
        shares = softmax(predictors)
        return np.indices(shares.shape)[0], shares

    def flat_offsets(self, rows: Rows, n_predictors: int) -> Floats:
        shares = state_shares(rows, n_predictors + 1)
        offsets: Floats = np.log(shares[1:] / shares[0])
        return offsets
