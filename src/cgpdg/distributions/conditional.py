"""What every kind of distribution provides.

One is only a description until a model checks it against its parents, and keeps a copy with frozen arrays.
A parameter has no parent axes, or one for each discrete parent, of length 1 where it does not vary.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from types import UnionType
from typing import Any, ClassVar, NamedTuple, Protocol, Self, get_args

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.errors import ModelError, listing, unknown
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions.checks import Parents


class ParameterTable(NamedTuple):
    """A distribution's `numbers`, with labels. Each of the `rows` has a value for each of the `row_names`."""

    row_names: tuple[str, ...]
    rows: list[tuple[Any, ...]]
    columns: list[Any]
    numbers: Floats
    of_probabilities: bool = False
    """Whether the columns are states, and each row adds up to 1."""
    row_words: list[tuple[str, str]] | None = None
    """For each row, what is given and what its numbers are, where the parents' states do not say it."""

    @classmethod
    def by_configuration(
        cls, parents: Parents, columns: Iterable[Any], numbers: Floats, of_probabilities: bool = False
    ) -> "ParameterTable":
        """With a row for each configuration of the discrete parents."""
        states = {name: parent.states for name, parent in parents.items() if isinstance(parent, Discrete)}
        return cls(tuple(states), list(product(*states.values())), list(columns), numbers, of_probabilities)

    def labels(self) -> Iterator[tuple[str, str]]:
        """For each number, the configuration and the parameter in words."""
        givens = (
            ", ".join(f"{name}={state}" for name, state in zip(self.row_names, row, strict=True)) for row in self.rows
        )
        for given, kind in self.row_words or ((given, "probability") for given in givens):
            yield from ((given, f"{kind} of {column}" if self.of_probabilities else column) for column in self.columns)


def discrete_shape(parents: Parents) -> tuple[int, ...]:
    """The number of states of each discrete parent."""
    return tuple(len(parent.states) for parent in parents.values() if isinstance(parent, Discrete))


class Conditional(ABC):
    """The base of the distributions, which are frozen dataclasses. The methods after `checked` need a checked one."""

    record_tag: ClassVar[str]
    """Its "type" in our JSON."""
    record_fields: ClassVar[Mapping[str, Any]]
    """The type of each of its fields in our JSON, in the order of writing. One with a default may be left out."""

    @property
    def parents(self) -> Iterable[str]:
        """The names of the parents."""
        return ()

    @abstractmethod
    def variable(self) -> Variable:
        """The variable that this is a distribution of."""

    def place_of(self, name: str, parent: Any) -> str:
        """Words for where the variable `name` has this parent, with which an error about it begins."""
        return f"The parents of {name!r}"

    @abstractmethod
    def checked(self, name: str, variable: Any, parents: Parents) -> Self:
        """A valid copy, whose arrays have every parent axis."""

    def n_parameters(self) -> int:
        """The number of free parameters."""
        return 0

    def with_parents(self, names: Sequence[str], renamed: Mapping[str, str]) -> Self:
        """The same arrays under these parents, of which `renamed` gives the new name of each that has changed."""
        return replace(self, parents=tuple(names))  # type: ignore[type-var]

    def arrays(self, shape: tuple[int, ...]) -> Any:
        """What its `Estimator` fits, if anything: with one axis for all the configurations of this `shape`."""
        return ()

    def with_arrays(self, arrays: Any, shape: tuple[int, ...]) -> Self:
        """The inverse of `arrays`: this distribution with other numbers."""
        return self

    @abstractmethod
    def draw(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> Array:
        """A state's index or a number for each row, given its configuration and its continuous parents' values."""

    def parameter_table(self, parents: Parents) -> ParameterTable | None:
        """The parameters as people read them, if they make a table."""
        return None

    def with_parameters(self, numbers: Floats, parents: Parents) -> Self:
        """This distribution, not yet checked, with other numbers in its `parameter_table`."""
        return self.with_arrays(numbers, discrete_shape(parents))

    def record(self) -> dict[str, Any]:
        """The value of each of the `record_fields`."""
        return {name: getattr(self, name) for name in self.record_fields}


class Estimator(Protocol):
    """The M step of one kind of distribution, on bare arrays whose first axis is the configuration.

    Statistics are whatever adds across rows by `+`: counts, `Moments`, or the rows themselves where nothing less is
    sufficient. A prior is imaginary statistics, so that one estimator serves every prior and every kind of model.
    """

    def estimate(self, statistics: Any, before: Any = None, /) -> Any:
        """The parameters that maximise `log_likelihood` plus `log_prior`. What no row settles stays as `before`."""

    def log_likelihood(self, parameters: Any, statistics: Any, /) -> float:
        """That of the rows which gave these statistics, but for any term that no parameter moves."""

    def log_prior(self, parameters: Any, /) -> float:
        """The log likelihood of the imaginary rows."""


def variable_of(name: str, distribution: Any, kinds: UnionType) -> Variable:
    """The variable that a distribution describes. It must be of one of `kinds`."""
    if not isinstance(distribution, kinds):
        *others, last = (f"a {kind.__name__}" for kind in get_args(kinds))
        raise ModelError(f"Variable {name!r} has a {type(distribution).__name__}. Give {', '.join(others)} or {last}.")
    try:
        variable: Variable = distribution.variable()
    except ModelError as error:
        raise ModelError(f"Variable {name!r}: {error}") from None
    return variable


def parents_of(name: str, distribution: Conditional, variables: Parents) -> dict[str, Variable]:
    """A distribution's parents, which must be different ones of the `variables`."""
    if isinstance(distribution.parents, str | set) or not isinstance(distribution.parents, Iterable):
        raise ModelError(f"Variable {name!r}: the parents are {distribution.parents!r}. Give a list of names.")
    names = list(distribution.parents)
    for parent in names:
        if not isinstance(parent, str) or parent not in variables:
            raise ModelError(str(unknown(parent, "variable", variables, distribution.place_of(name, parent))))
    if len(set(names)) < len(names):
        raise ModelError(f"Variable {name!r} has the parents {listing(names)}. List each once.")
    return {parent: variables[parent] for parent in names}
