"""A table of probabilities. Its statistics are counts, by configuration and state."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints, frozen, places_in_rows
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete, State
from cgpdg.distributions.checks import (
    Parents,
    discrete_parents,
    finite,
    normalised,
    row_of,
    with_parent_axes,
)
from cgpdg.distributions.conditional import Conditional, ParameterTable, discrete_shape

TRACE = 1e-12  # the probability of what is possible, though no row shows it
_SURELY_FITS = 1 << 20  # cells: a smaller table is not worth a look at the memory limit


@dataclass(frozen=True, eq=False)
class Categorical(Conditional):
    """A table of `probabilities`, with an axis for each parent and then one for the `states`."""

    states: Iterable[State]
    probabilities: Any
    parents: Iterable[str] = ()

    record_tag: ClassVar = "categorical"
    record_fields: ClassVar = {"states": list[State], "parents": list[str], "probabilities": Any}

    def variable(self) -> Discrete:
        return Discrete(self.states)

    def checked(self, name: str, variable: Any, parents: Parents) -> "Categorical":
        place = f"Variable {name!r}"
        axes = discrete_parents(name, parents)
        size = math.prod(self.probabilities.shape) if isinstance(self.probabilities, np.ndarray) else 0
        if size > _SURELY_FITS:
            check_memory(24.0 * size, f"The table of {name!r}", "Give it fewer parents or use NoisyMax")
        table = finite(self.probabilities, place, "probabilities", signed=False)
        table = with_parent_axes(table, place, "probabilities", axes, (len(variable.states),))
        return Categorical(variable.states, frozen(normalised(table, row_of(place, axes, table))), tuple(parents))

    def n_parameters(self) -> int:
        return int(self.probabilities.size - self.probabilities.size // self.probabilities.shape[-1])

    def arrays(self, shape: tuple[int, ...]) -> Floats:
        table: Floats = self.probabilities
        n_states = table.shape[-1]
        if table.shape[:-1] != shape:
            table = np.broadcast_to(table, (*shape, n_states))
        return table.reshape(-1, n_states)

    def with_arrays(self, arrays: Floats, shape: tuple[int, ...]) -> "Categorical":
        return replace(self, probabilities=arrays.reshape(*shape, -1))

    def parameter_table(self, parents: Parents) -> ParameterTable:
        return ParameterTable.by_configuration(parents, self.states, self.arrays(discrete_shape(parents)), True)

    def draw(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> Ints:
        return drawn_states(self.arrays(shape), configurations, rng)


@dataclass(frozen=True)
class TableEstimator:
    """The probabilities of the states on the last axis, under a Dirichlet prior of `imaginary` counts.

    A cell that is not `allowed` stays 0. Any other gets at least `trace`, so that no new row is impossible.
    """

    imaginary: Floats | float = 0.0
    allowed: Bools | bool = True
    trace: Floats | float = TRACE

    def estimate(self, counts: Floats, before: Floats | None = None) -> Floats:
        """The posterior mean. A row with no counts stays as it was `before`, or else is uniform."""
        counts = (counts + self.imaginary) * self.allowed
        totals = counts.sum(axis=-1, keepdims=True)
        if np.count_nonzero(totals) < totals.size:
            counts = np.where(totals > 0, counts, self.allowed if before is None else before)
            totals = counts.sum(axis=-1, keepdims=True)
        probabilities: Floats = counts / totals
        if probabilities.item(probabilities.argmin()) < TRACE:  # min() takes several times as long on a small table
            probabilities = np.maximum(probabilities, np.multiply(self.trace, self.allowed))
            probabilities /= probabilities.sum(axis=-1, keepdims=True)
        return probabilities

    def log_likelihood(self, probabilities: Floats, counts: Floats) -> float:
        seen = counts > 0
        return float(counts[seen] @ np.log(probabilities[seen]))

    def log_prior(self, probabilities: Floats) -> float:
        if not np.count_nonzero(self.imaginary):
            return 0.0
        return self.log_likelihood(probabilities, np.where(probabilities > 0, self.imaginary, 0.0))


def cumulative(table: Floats) -> Floats:
    """Running sums that end at exactly 1, so that no draw lands on a state of probability 0."""
    sums = np.cumsum(table, axis=1)
    return sums / sums[:, -1:]


def drawn_states(table: Floats, configurations: Ints, rng: np.random.Generator) -> Ints:
    """A state from each of these rows of a table."""
    return places_in_rows(cumulative(table), configurations, rng.random(len(configurations))).astype(np.int32)


def states_at(weights: Floats, uniforms: Floats) -> Ints:
    """The state that each uniform number picks, where each has its own `weights` along the first axis."""
    bounds = weights.cumsum(axis=0)
    states: Ints = (uniforms * bounds[-1] >= bounds[:-1]).sum(axis=0, dtype=np.int32)
    return states


def uniform(states: Sequence[State]) -> Categorical:
    """Each state equally often."""
    return Categorical(states, np.full(len(states), 1 / len(states)))
