"""The two kinds of variable."""

import math
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats
from cgpdg.core.coding import Coding, flag_name
from cgpdg.core.dates import ISO
from cgpdg.core.errors import DataError, ModelError, unknown

State = str | int | float | bool

_DENOMINATORS = 10**6, 10**12  # of a step, the small first: a larger one may come closer to its double

RARE = "(rare values)"
"""As a variable's last state, this stands for every value that is not one of the others."""
_NO_CODING = Coding()
_LARGEST_STEP = 1e100  # its square must stay finite


def spelling(value: object) -> Hashable:
    """What is left of a name or a state once case, outer spaces, Unicode forms and number formats are set aside."""
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    if "_" not in text:  # Python would read 1_2 as 12
        for number in (int, float):
            try:
                parsed = number(text)
            except ValueError:
                continue
            return parsed if -math.inf < parsed < math.inf else text
    return text


def known_name(label: Any, names: Collection[str], kind: str = "variable") -> str:
    """The name that a label stands for. One that is not text, such as pandas' 0 or 1, stands for its text."""
    if not isinstance(label, Hashable):
        raise DataError(f"{label!r} is not a {kind}. Give one name, as text.")
    if label in names:
        return cast(str, label)
    if str(label) in names:
        return str(label)
    raise unknown(label, kind, names)


class Matcher:
    """Finds a value among known ones: exactly, or else by the only one with the same `spelling`."""

    def __init__(self, known: Iterable[Hashable]) -> None:
        self.exact = {value: position for position, value in enumerate(known)}

    @cached_property
    def _loose(self) -> dict[Hashable, int | None]:
        loose: dict[Hashable, int | None] = {}
        for value, position in self.exact.items():
            key = spelling(value)
            loose[key] = None if key in loose else position
        return loose

    def find(self, value: object) -> int | None:
        """The position of the match, or `None`."""
        try:
            position = self.exact.get(value)
        except TypeError:
            return None
        return self._loose.get(spelling(value)) if position is None else position


@dataclass(frozen=True, init=False)
class Discrete:
    """A variable with a finite list of states: text, numbers or booleans."""

    states: tuple[State, ...]
    _matcher: Matcher = field(repr=False, compare=False)

    def __init__(self, states: Iterable[State]) -> None:
        if isinstance(states, str) or not isinstance(states, Iterable):
            raise ModelError(f"The states are {states!r}. Give a list of them, such as ['no', 'yes'].")
        if not (plain := tuple(states)):
            raise ModelError("There are no states. Give at least one.")
        if set(map(type, plain)) != {str}:
            plain = tuple(state.item() if isinstance(state, np.generic) else state for state in plain)
            for state in plain:
                if not isinstance(state, State) or (isinstance(state, float) and not math.isfinite(state)):
                    raise ModelError(f"{state!r} cannot be a state. Use text, a finite number or a boolean.")
        matcher = Matcher(plain)
        if len(matcher.exact) < len(plain):
            repeated = next(state for i, state in enumerate(plain) if matcher.exact[state] != i)
            raise ModelError(f"The state {repeated!r} is listed twice. Give each state its own name.")
        object.__setattr__(self, "states", plain)
        object.__setattr__(self, "_matcher", matcher)

    @property
    def is_pooled(self) -> bool:
        """Whether the last state stands for all the rare values, seen or not."""
        return self.states[-1] == RARE and len(self.states) > 1

    def code(self, cell: object) -> int:
        """The position of the state that a cell counts as. In a pooled variable, every value has one."""
        if (position := self._matcher.find(cell)) is not None:
            return position
        return len(self.states) - 1 if self.is_pooled and isinstance(cell, State | np.generic) else self.index(cell)

    def find(self, state: object) -> int | None:
        """The position of a state, matched by value, or `None`."""
        return self._matcher.find(state)

    def index(self, state: object, place: str = "") -> int:
        """The position of a state, matched by value. An error begins with `place`."""
        position = self._matcher.find(state)
        if position is None:
            raise unknown(state, "state", self.states, place)
        return position


@dataclass(frozen=True)
class Continuous:
    """A real-valued variable.

    Its values lie from `low` to `high`, and are multiples of `step` unless that is 0. A learned one also has a
    `coding`, with its atoms and its scale. Variables that can hold the same values are equal. A variable of
    `dates` counts days since 1970, and that field is `"iso"` or the `strftime` form of its cells.
    """

    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0
    dates: str | None = field(default=None, kw_only=True, repr=False)
    coding: Coding | None = field(default=None, kw_only=True, compare=False, repr=False)
    is_direct: bool = field(default=False, kw_only=True, compare=False, repr=False)
    """Whether its distribution gives such values itself, as a Poisson does, with no Gaussian to bound and round."""

    def __post_init__(self) -> None:
        if not (self.low <= self.high and 0 <= self.step < _LARGEST_STEP):
            raise ModelError(f"{self} is not valid. It needs low <= high and a step from 0 to {_LARGEST_STEP:g}.")
        if self.dates is not None and not (isinstance(self.dates, str) and (self.dates == ISO or "%d" in self.dates)):
            raise ModelError(f"dates is {self.dates!r}. Give 'iso', or a form such as '%d/%m/%Y'.")

    @property
    def is_gaussian(self) -> bool:
        """Whether it is just the number that the engine holds, with no bound, rounding or coding."""
        is_plain = self.low == -math.inf and self.high == math.inf and not self.step
        return self.is_direct or (is_plain and self.coding in (None, _NO_CODING))

    @property
    def is_censored(self) -> bool:
        """Whether it was written by hand with bounds or a step, so that it is a Gaussian, rounded and clipped."""
        return self.coding is None and not self.is_gaussian

    @property
    def has_flag(self) -> bool:
        """Whether a hidden discrete variable says which atom or range its value is in."""
        return self.coding is not None and self.coding.n_parts > 1

    def snap(self, values: ArrayLike) -> Floats:
        """The nearest values that the column could hold."""
        snapped = np.asarray(values, dtype=np.float64)
        if self.step:
            numerator, denominator = step_ratio(self.step)
            snapped = np.round(snapped / self.step) * numerator / denominator + 0.0
        if self.low > -math.inf or self.high < math.inf:
            snapped = np.clip(snapped, self.low, self.high)
        return snapped


Variable = Discrete | Continuous


@lru_cache
def step_ratio(step: float) -> tuple[float, float]:
    """A step as a ratio, of whole numbers if small ones will do: 3 / 10 is 0.3, where 3 × 0.1 is not."""
    for most in _DENOMINATORS:
        if float(ratio := Fraction(float(step)).limit_denominator(most)) == step:
            return float(ratio.numerator), float(ratio.denominator)
    return float(step), 1.0


def has_dates(variable: Variable | None) -> bool:
    """Whether a variable's numbers stand for dates."""
    return isinstance(variable, Continuous) and variable.dates is not None


def with_flags(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """The variables, with each one's flag just before it."""
    inner: dict[str, Variable] = {}
    for name, variable in variables.items():
        if isinstance(variable, Continuous) and variable.coding and variable.has_flag:
            n_ranges = len(variable.coding.ranges)
            ranges = ["other"] if n_ranges == 1 else [f"range {i + 1}" for i in range(n_ranges)]
            inner[flag_name(name)] = Discrete(
                [*ranges, *(f"at {atom!r}".removesuffix(".0") for atom in variable.coding.atoms)]
            )
        inner[name] = variable
    return inner


def check_flags(variables: Mapping[str, Variable], hidden: Collection[str]) -> None:
    """Each variable that has atoms or several ranges needs its flag, which must be hidden, and its rules must fit."""
    for name, variable in variables.items():
        if isinstance(variable, Continuous) and variable.coding:
            _check_rules(name, variable.coding, variables)
        if isinstance(variable, Continuous) and variable.coding and variable.has_flag:
            flag = variables.get(flag_name(name))
            if (
                not isinstance(flag, Discrete)
                or len(flag.states) != variable.coding.n_parts
                or flag_name(name) not in hidden
            ):
                raise ModelError(
                    f"Variable {name!r} has atoms or ranges, so it needs the hidden variable {flag_name(name)!r}, "
                    f"with {variable.coding.n_parts} states. Keep the two together."
                )


def _check_rules(name: str, coding: Coding, variables: Mapping[str, Variable]) -> None:
    """A rule may name a variable that is gone, and then does nothing."""
    if coding.equals and (not coding.equals.terms or name in coding.equals.terms):
        raise ModelError(f"Variable {name!r} equals a sum or product of itself, or of nothing. Name other variables.")
    for bands in (bands for bands in coding.bands if bands.name in variables):
        banded = variables[bands.name]
        if not isinstance(banded, Discrete) or max(bands.states) >= len(banded.states):
            raise ModelError(f"Variable {name!r} has bands that are no states of {bands.name!r}. Give their positions.")


def check_plain(variables: Mapping[str, Variable], refusal: str, error: type[Exception] = ModelError) -> None:
    """Refuse a job that takes each variable for its Gaussian. `refusal` is followed by the first that is not."""
    for name, variable in variables.items():
        if isinstance(variable, Continuous) and variable.coding and not variable.coding.is_plain:
            raise error(
                f"{refusal} {name!r}, which has atoms or a scale. Learn the model with that column as "
                '"gaussian" in types (--gaussian on the command line).'
            )
