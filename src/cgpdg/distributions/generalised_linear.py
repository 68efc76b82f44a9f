"""Distributions that depend on their continuous parents only through linear predictors."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.distributions.checks import Parents
from cgpdg.distributions.conditional import ParameterTable, discrete_shape
from cgpdg.distributions.pointwise import Pointwise
from cgpdg.distributions.potentials import Potential
from cgpdg.distributions.scoring import Coefficients, ScoringEstimator


class GeneralisedLinear(Pointwise):
    """A distribution whose outcome is a log-concave `Potential` on its predictors.

    That is enough to integrate over Gaussian parents that are not seen.
    """

    weights: Mapping[str, Any]
    labelled_fields: ClassVar[Mapping[str, str]]
    """The field behind each label of its `parameter_table`, apart from the weights."""

    @abstractmethod
    def coefficients(self, shape: tuple[int, ...]) -> Coefficients:
        """Those of the predictors that `potential` reads, with the parents in the order of `weights`."""

    @abstractmethod
    def potential(self, shape: tuple[int, ...], configurations: Ints, outcomes: Array) -> Potential:
        """What each row's outcome says. A state of -1, or a number that is NaN, says nothing."""

    @abstractmethod
    def estimator(self, rows: float = 0.0, unit: float = 1.0) -> ScoringEstimator | None:
        """What fits its `arrays`, under a prior of so many `rows`. `unit` is the weight of one row."""

    def predictors(self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats]) -> Floats:
        """By predictor and row."""
        return self.coefficients(shape).predictors(configurations, [values[parent] for parent in self.weights])

    def log_density(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], outcomes: Array
    ) -> Floats:
        return self.potential(shape, configurations, outcomes).log_value(self.predictors(shape, configurations, values))

    def parameter_table(self, parents: Parents) -> ParameterTable:
        shape = discrete_shape(parents)
        columns = {}
        for label, parameter in self._labelled().items():
            numbers = by_configuration(parameter, shape)
            if numbers.ndim == 1:
                columns[label] = numbers
            else:
                columns |= {
                    f"{label} for {state}": own for state, own in zip(self._last_axis(), numbers.T, strict=True)
                }
        return ParameterTable.by_configuration(parents, columns, np.column_stack(list(columns.values())))

    def with_parameters(self, numbers: Floats, parents: Parents) -> Self:
        shape = discrete_shape(parents)
        new = {}
        for label, parameter in self._labelled().items():
            last = parameter.shape[len(shape) :]
            own, numbers = np.hsplit(numbers, [math.prod(last)])
            new[label] = own.reshape(shape + last)
        weights = {parent: new[f"weight of {parent}"] for parent in self.weights}
        return replace(self, weights=weights, **{field: new[label] for label, field in self.labelled_fields.items()})  # type: ignore[type-var]

    def _labelled(self) -> dict[str, Floats]:
        fields = {label: getattr(self, field) for label, field in self.labelled_fields.items()}
        return fields | {f"weight of {parent}": weight for parent, weight in self.weights.items()}

    def _last_axis(self) -> Sequence[Any]:
        """The states that a parameter with an axis of its own has a number for."""
        return ()

    def with_parents(self, names: Sequence[str], renamed: Mapping[str, str]) -> Self:
        weights = {renamed.get(parent, parent): weight for parent, weight in self.weights.items()}
        return replace(self, weights=weights, parents=tuple(names))  # type: ignore[type-var]


def by_configuration(parameter: Floats, shape: tuple[int, ...]) -> Floats:
    """A checked parameter with one axis for all the configurations, and then any of its own."""
    own = parameter.shape[len(shape) :]
    full = parameter if parameter.shape[: len(shape)] == shape else np.broadcast_to(parameter, shape + own)
    return full.reshape(math.prod(shape), *own)


def stacked(weights: Mapping[str, Floats], shape: tuple[int, ...], width: int) -> Floats:
    """Each parent's weights, which have `width` numbers for a configuration, as `Coefficients` holds them."""
    table = np.empty((math.prod(shape), width, len(weights)))
    for i, weight in enumerate(weights.values()):
        table[..., i] = by_configuration(weight, shape).reshape(-1, width)
    return table
