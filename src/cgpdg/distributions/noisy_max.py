"""The noisy-MAX, whose size grows with the number of its parents and not with their configurations."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from cgpdg.core.arrays import Floats, Ints, frozen
from cgpdg.core.errors import ModelError
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete, State
from cgpdg.distributions.categorical import drawn_states
from cgpdg.distributions.checks import (
    Parents,
    discrete_parents,
    finite,
    normalised,
    row_of,
)
from cgpdg.distributions.conditional import Conditional, ParameterTable, discrete_shape


@dataclass(frozen=True, eq=False)
class NoisyMax(Conditional):
    """The most severe of independent effects: one from each parent, and a `leak`. With two states, noisy-OR.

    `effects[parent]` has a distribution over the `states` for each state of that parent. The states run
    from absent to most severe, or with `absent_last` the other way. The leak is absent unless given.
    """

    states: Iterable[State]
    effects: Mapping[str, Any]
    leak: Any = None
    absent_last: bool = False

    record_tag: ClassVar = "noisy_max"
    record_fields: ClassVar = {"states": list[State], "effects": dict[str, Any], "leak": Any, "absent_last": bool}

    @property
    def parents(self) -> tuple[str, ...]:
        """The parents, in the order of `effects`."""
        return tuple(self.effects)

    def variable(self) -> Discrete:
        if not isinstance(self.effects, Mapping):
            raise ModelError("Give the effects as a dict from each parent to its table.")
        return Discrete(self.states)

    def checked(self, name: str, variable: Any, parents: Parents) -> "NoisyMax":
        """A valid copy, which has a leak."""
        place = f"Variable {name!r}"
        width = len(variable.states)

        def table(values: Any, what: str, axes: dict[str, Discrete]) -> Floats:
            numbers = finite(values, place, what, signed=False)
            if numbers.shape != (shape := (*(len(kind.states) for kind in axes.values()), width)):
                raise ModelError(f"{place}: the shape of the {what} is {numbers.shape}. Give it the shape {shape}.")
            return frozen(normalised(numbers, row_of(f"{place}, {what}", axes, numbers)))

        effects = {
            p: table(self.effects[p], f"effect of {p!r}", {p: kind})
            for p, kind in discrete_parents(name, parents).items()
        }
        absent = np.arange(width) == (width - 1 if self.absent_last else 0)
        return NoisyMax(
            variable.states,
            effects,
            table(absent if self.leak is None else self.leak, "leak", {}),
            bool(self.absent_last),
        )

    def n_parameters(self) -> int:
        """A row that is certain of absence has no free parameters."""
        rows = np.vstack([self.leak, *self.effects.values()])
        return int((rows[:, -1 if self.absent_last else 0] < 1).sum() * (rows.shape[1] - 1))

    def with_parents(self, names: Sequence[str], renamed: Mapping[str, str]) -> "NoisyMax":
        return replace(self, effects=dict(zip(names, self.effects.values(), strict=True)))

    def arrays(self, shape: tuple[int, ...]) -> list[Floats]:
        """The leak as a table of one row, and then each effect. Each is estimated as the table of a hidden variable."""
        return [self.leak[None], *self.effects.values()]

    def with_arrays(self, arrays: list[Floats], shape: tuple[int, ...]) -> "NoisyMax":
        return replace(self, leak=arrays[0].ravel(), effects=dict(zip(self.effects, arrays[1:], strict=True)))

    def parameter_table(self, parents: Parents) -> ParameterTable:
        """The leak, and then the effect of each state of each parent."""
        causes = [(name, state) for name, parent in discrete_parents("", parents).items() for state in parent.states]
        words = [("", "leak"), *((f"{name}={state}", "effect") for name, state in causes)]
        numbers = np.vstack(self.arrays(()))
        return ParameterTable(("cause", "state"), [("leak", "-"), *causes], list(self.states), numbers, True, words)

    def with_parameters(self, numbers: Floats, parents: Parents) -> "NoisyMax":
        return self.with_arrays(np.split(numbers, np.cumsum([1, *discrete_shape(parents)])[:-1]), ())

    def draw(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> Ints:
        states = np.unravel_index(configurations, (1, *shape))
        effects = [drawn_states(table, own, rng) for table, own in zip(self.arrays(shape), states, strict=True)]
        most_severe: Ints = np.min(effects, axis=0) if self.absent_last else np.max(effects, axis=0)
        return most_severe

    def raised(self, so_far: Floats, effect: Floats) -> Floats:
        """The distribution of the more severe of two, with the axes of the first and then of the second."""
        order = slice(None, None, -1 if self.absent_last else 1)
        first = so_far[..., None, order]
        second = effect[:, order]
        # Sums of products, where a difference of cumulative products would lose small probabilities.
        milder = np.cumsum(first, axis=-1)
        milder = np.concatenate([np.zeros_like(milder[..., :1]), milder[..., :-1]], axis=-1)
        raised: Floats = (first * np.cumsum(second, axis=-1) + milder * second)[..., order]
        return raised

    @property
    def probabilities(self) -> Floats:
        """The full table, as a `Categorical` would hold it."""
        size = len(self.leak) * math.prod(len(effect) for effect in self.effects.values())
        check_memory(
            32.0 * size,
            f"The full table of a noisy-MAX with {len(self.effects)} parents",
            "Keep it as NoisyMax",
        )
        table: Floats = self.leak
        for effect in self.effects.values():
            table = self.raised(table, effect)
        return table
