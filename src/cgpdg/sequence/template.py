"""One step of a dynamic network: its variables, and the distribution that each has at each step."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import ModelError, listing, unknown
from cgpdg.core.variables import Continuous, Discrete, State, Variable
from cgpdg.distributions import Categorical, Distribution, Emission, Formula, Gaussian, NoisyMax, Poisson
from cgpdg.distributions.conditional import Conditional, variable_of
from cgpdg.distributions.gaussian_algebra import Regression
from cgpdg.distributions.logistic import Logistic
from cgpdg.distributions.threshold import Threshold
from cgpdg.network.structure.dag import DAG

FOREVER = 1 << 62  # the end of a range of steps that has none

Inputs = Iterable[str] | Mapping[str, Iterable[State] | Variable | None]
First = Mapping[str, Conditional | Sequence[Conditional]]
FamilyKey = tuple[str, int]

_LAGGED = re.compile(r"(.+)\[-([1-9][0-9]{0,8})\]", re.DOTALL)


def axis_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """What a step along each axis adds to a flat index."""
    return tuple(math.prod(shape[i + 1 :]) for i in range(len(shape)))


class Lagged(NamedTuple):
    """A variable so many steps back. It prints as a list of parents writes it."""

    name: str
    lag: int = 0

    @classmethod
    def of(cls, label: str) -> "Lagged":
        """What `X` or `X[-k]` stands for."""
        match = _LAGGED.fullmatch(label)
        return cls(match[1], int(match[2])) if match else cls(label)

    def __str__(self) -> str:
        return f"{self.name}[-{self.lag}]" if self.lag else self.name


@dataclass(frozen=True, eq=False)
class StepFamily:
    """A variable's checked distribution from step `start` up to step `stop`. `shape` is that of `discrete`."""

    name: str
    distribution: Conditional
    start: int
    stop: int
    discrete: tuple[Lagged, ...]
    continuous: tuple[Lagged, ...]
    shape: tuple[int, ...]

    @property
    def key(self) -> FamilyKey:
        """What statistics and new parameters are filed under."""
        return self.name, self.start

    @property
    def parents(self) -> tuple[Lagged, ...]:
        """The discrete parents and then the continuous ones."""
        return self.discrete + self.continuous

    @property
    def n_configurations(self) -> int:
        """That of the discrete parents."""
        return math.prod(self.shape)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """What each discrete parent's state counts for in the number of a configuration."""
        return axis_strides(self.shape)

    @cached_property
    def arrays(self) -> Any:
        """The parameters by configuration."""
        return self.distribution.arrays(self.shape)

    @property
    def gaussian(self) -> Gaussian | None:
        """The distribution as a linear Gaussian, if it is one."""
        if isinstance(self.distribution, Formula):
            return self.distribution.gaussian
        return self.distribution if isinstance(self.distribution, Gaussian) else None

    @cached_property
    def regression(self) -> Regression:
        """The parameters of that Gaussian."""
        assert self.gaussian
        return self.gaussian.arrays(self.shape)

    @property
    def has_table(self) -> bool:
        """Whether the distribution is one table of probabilities, the same at each step."""
        return isinstance(self.distribution, Categorical | NoisyMax)

    @cached_property
    def table(self) -> Floats:
        """That table, by configuration and state."""
        assert isinstance(self.distribution, Categorical | NoisyMax)
        return Categorical(self.distribution.states, self.distribution.probabilities).arrays(self.shape)


class Stage(NamedTuple):
    """A range of steps that have the same families, which are listed parents first."""

    start: int
    stop: int
    families: tuple[StepFamily, ...]


@dataclass(frozen=True, eq=False)
class Template:
    """The families of the modelled `variables`, each variable's in order of time.

    A static variable has one, for step 0.
    """

    variables: Mapping[str, Variable]
    inputs: Mapping[str, Variable]
    static: frozenset[str]
    families: Mapping[FamilyKey, StepFamily]

    @classmethod
    def checked(
        cls, distributions: Mapping[str, Conditional], first: First, static: Mapping[str, Conditional], inputs: Inputs
    ) -> "Template":
        """That of a user's distributions."""
        for what, argument in (("distributions", distributions), ("first", first), ("static", static)):
            if not isinstance(argument, Mapping):
                raise ModelError(f"Give {what} as a dict from each variable's name to its distribution.")
        columns = _input_variables(inputs)
        _check_names([*static, *distributions, *columns])
        for name in first:
            if name not in distributions:
                raise ModelError(str(unknown(name, "variable that changes", distributions, "first")))
        variables = {name: _variable(name, given) for name, given in {**static, **distributions}.items()}
        known = variables | columns
        families = [replace(_family(name, given, known, static, 0), stop=1) for name, given in static.items()]
        for name, given in distributions.items():
            try:
                families += _succession(name, [*_listed(first.get(name, ())), given], known, static)
            except ModelError as error:
                raise ModelError(f"{error}{_about_inputs(str(error), columns)}") from None
        template = cls(variables, columns, frozenset(static), {family.key: family for family in families})
        if not template.stages[0].families:  # finding the stages refuses a cycle
            raise ModelError("The model has no variables. Give at least one.")
        return template

    def with_distributions(self, distributions: Mapping[FamilyKey, Conditional]) -> "Template":
        """The same structure with other numbers, which are not checked again."""
        families = dict(self.families)
        for key, distribution in distributions.items():
            families[key] = replace(families[key], distribution=distribution)
        twin = replace(self, families=families)
        vars(twin)["stages"] = tuple(
            stage._replace(families=tuple(families[family.key] for family in stage.families)) for stage in self.stages
        )
        return twin

    def of(self, name: str) -> list[StepFamily]:
        """A variable's families, in order of time."""
        return [family for family in self.families.values() if family.name == name]

    @cached_property
    def columns(self) -> dict[str, Variable]:
        """The variables and the inputs."""
        return {**self.variables, **self.inputs}

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each column's row in the codes or the values of a `Panel`."""
        discrete = [name for name, variable in self.columns.items() if isinstance(variable, Discrete)]
        continuous = [name for name, variable in self.columns.items() if isinstance(variable, Continuous)]
        return {name: i for names in (discrete, continuous) for i, name in enumerate(names)}

    @cached_property
    def lags(self) -> dict[str, int]:
        """How far back each column is read."""
        lags = dict.fromkeys(self.columns, 0)
        for family in self.families.values():
            for name, lag in family.parents:
                lags[name] = max(lags[name], lag)
        return lags

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The ranges of steps, of which the last has no end."""
        starts = sorted({0, *(f.start for f in self.families.values()), *([1] if self.static else [])})
        stages = []
        for start, stop in zip(starts, [*starts[1:], FOREVER], strict=True):
            active = {f.name: f for f in self.families.values() if f.start <= start < f.stop}
            arcs = [(p.name, name) for name, f in active.items() for p in f.parents if not p.lag and p.name in active]
            try:
                order = DAG(arcs, active).topological_order()
            except ModelError as error:
                raise ModelError(f"{error} A parent in an earlier step is written with its lag, as in X[-1].") from None
            stages.append(Stage(start, stop, tuple(active[name] for name in order)))
        return tuple(stages)

    @cached_property
    def counts(self) -> tuple[str, ...]:
        """The variables that are Poisson at every step."""
        others = {family.name for family in self.families.values() if not isinstance(family.distribution, Poisson)}
        return tuple(name for name in self.variables if name not in others)

    def states(self, name: str) -> tuple[State, ...]:
        """Those of a discrete column, or none for a continuous one."""
        variable = self.columns[name]
        return variable.states if isinstance(variable, Discrete) else ()

    def n_states(self, name: str) -> int:
        """Their number."""
        return len(self.states(name))


def _variable(name: str, distribution: Any) -> Variable:
    return variable_of(name, distribution, Distribution | Emission | Logistic | Threshold)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _input_variables(inputs: Inputs) -> dict[str, Variable]:
    if not isinstance(inputs, Iterable):
        raise ModelError(f"The inputs are {inputs!r}. Give a list of names, or a dict from names to states or None.")
    if not isinstance(inputs, Mapping):
        names = [inputs] if isinstance(inputs, str) else list(inputs)
        _check_names(names)
        return dict.fromkeys(names, Continuous())
    return {
        name: Continuous() if kind is None else kind if isinstance(kind, Variable) else Discrete(kind)
        for name, kind in inputs.items()
    }


def _about_inputs(message: str, inputs: Mapping[str, Variable]) -> str:
    """A hint for an error about a continuous parent, which may be an input that was meant to be discrete."""
    named = [name for name, kind in inputs.items() if isinstance(kind, Continuous) and f"'{name}" in message]
    if named and "continuous" in message:
        return f" A discrete input is listed with its states, as in inputs={{{named[0]!r}: ['no', 'yes']}}."
    return ""


def _check_names(names: list[Any]) -> None:
    for name in names:
        if not isinstance(name, str) or not name:
            raise ModelError(f"{name!r} cannot be a variable's name. Use text that is not empty.")
        if (lagged := Lagged.of(name)).lag:
            raise ModelError(
                f"{name!r} stands for an earlier step of {lagged.name!r}, so it can only be a parent. "
                "Give the distributions of the first steps as first=."
            )
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ModelError(f"{repeated!r} is listed twice among the variables, the static ones and the inputs. Keep one.")


def _succession(
    name: str, distributions: list[Conditional], known: Mapping[str, Variable], static: Mapping[str, Conditional]
) -> list[StepFamily]:
    """A variable's families. Each begins once its parents exist, and lasts for at least a step."""
    families: list[StepFamily] = []
    for given in distributions:
        own = _variable(name, given)
        if (isinstance(own, Discrete) or isinstance(known[name], Discrete)) and own != known[name]:
            raise ModelError(f"Variable {name!r} is {known[name]}, and in first it is {own}. Make the two alike.")
        families.append(_family(name, given, known, static, families[-1].start + 1 if families else 0))
    if families[0].start:
        lagged = listing(str(parent) for parent in families[0].parents if parent.lag)
        raise ModelError(
            f"Variable {name!r} depends on {lagged}, which the first step lacks. Give it a distribution without "
            f"lagged parents for the first steps, as first={{{name!r}: ...}}."
        )
    stops = [*(family.start for family in families[1:]), FOREVER]
    return [replace(family, stop=stop) for family, stop in zip(families, stops, strict=True)]


def _family(
    name: str, given: Conditional, known: Mapping[str, Variable], static: Mapping[str, Conditional], earliest: int
) -> StepFamily:
    if isinstance(given.parents, str | set) or not isinstance(given.parents, Iterable):
        raise ModelError(f"Variable {name!r}: the parents are {given.parents!r}. Give a list of names.")
    parents = [_parent(name, label, known, static) for label in given.parents]
    if len(set(parents)) < len(parents):
        raise ModelError(f"Variable {name!r} has the parents {listing(map(str, parents))}. List each once.")
    kinds = {parent: known[parent.name] for parent in parents}
    checked = given.checked(name, known[name], {str(parent): kind for parent, kind in kinds.items()})
    sizes = {parent: len(kind.states) for parent, kind in kinds.items() if isinstance(kind, Discrete)}
    continuous = tuple(parent for parent in parents if parent not in sizes)
    start = max([earliest, *(parent.lag for parent in parents)])
    return StepFamily(name, checked, start, FOREVER, tuple(sizes), continuous, tuple(sizes.values()))


def _parent(child: str, label: Any, known: Mapping[str, Variable], static: Mapping[str, Conditional]) -> Lagged:
    parent = Lagged.of(label) if isinstance(label, str) else None
    if parent is None or parent.name not in known:
        error = unknown(parent.name if parent else label, "variable", known, f"The parents of {child!r}")
        raise ModelError(f"{error} Write an earlier step as X[-1], and list a column that is not modelled in inputs.")
    if parent.lag and parent.name in static:
        raise ModelError(f"Variable {child!r} has the parent {label!r}, which is static. Write it as {parent.name!r}.")
    if child in static and parent.name not in static:
        raise ModelError(f"Variable {child!r} is static, and its parent {label!r} changes. Make both static.")
    return parent
