"""How a learned model reaches a column's numbers from the Gaussian that the engine holds for it."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from cgpdg.core.errors import ModelError


class Heap(NamedTuple):
    """A value that recurs. It is seen wherever the Gaussian is from `low` to `high`."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Range:
    """The numbers between `low` and `high`, on a scale that covers the whole line.

    The scale is linear from `low_bend` to `high_bend`. Beyond a bend it is the logarithm of the distance to that end,
    so no mass passes the end. The Gaussian is `shift` plus `factor` times the scale, but that `heaps` take
    their parts of it. The numbers between two heaps are squeezed into what is left there.
    """

    low: float = -math.inf
    high: float = math.inf
    low_bend: float = -math.inf
    high_bend: float = math.inf
    shift: float = 0.0
    factor: float = 1.0
    heaps: tuple[Heap, ...] = ()

    def __post_init__(self) -> None:
        in_order = self.low <= self.low_bend <= self.high_bend <= self.high and self.low < self.high
        ends = ((self.low, self.low_bend), (self.high, self.high_bend))
        if not (in_order and all(math.isfinite(end) == math.isfinite(bend) for end, bend in ends)):
            raise ModelError(f"{self} is not valid. Give a bend for each finite end, and keep all four in order.")
        if not (math.isfinite(self.shift) and 0 < self.factor < math.inf):
            raise ModelError(f"{self} is not valid. It needs a finite shift and a positive factor.")
        values = [self.low, *(heap.value for heap in self.heaps), self.high]
        cuts = [-math.inf, *(end for heap in self.heaps for end in heap[1:]), math.inf]
        if not all(a < b for rising in (values, cuts) for a, b in pairwise(rising)):
            raise ModelError(f"The heaps {self.heaps} are not valid. Give them in rising order, inside their range.")

    @property
    def is_plain(self) -> bool:
        """Whether the Gaussian is the number itself, between the bends."""
        return self.shift == 0 and self.factor == 1 and not self.heaps


@dataclass(frozen=True)
class Sum:
    """A constant, plus each named variable times its weight."""

    constant: float
    weights: tuple[tuple[str, float], ...]

    @property
    def terms(self) -> list[str]:
        return [name for name, _ in self.weights]


@dataclass(frozen=True)
class Product:
    """A factor times powers of named variables, each plus `offset`. With a `base`, it is the logarithm of that."""

    factor: float
    powers: tuple[tuple[str, float], ...]
    offset: float = 0.0
    base: float | None = None

    def __post_init__(self) -> None:
        if not all(power and math.isfinite(power) for _, power in self.powers):
            raise ModelError(f"{self} is not valid. Give finite powers that are not 0.")

    @property
    def terms(self) -> list[str]:
        return [name for name, _ in self.powers]


@dataclass(frozen=True)
class Bands:
    """A discrete variable that says which band a number is in. `states` has its position in each, from the lowest."""

    name: str
    cuts: tuple[float, ...]
    """Where each band but the lowest begins."""
    states: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.states) != len(self.cuts) + 1 or any(a >= b for a, b in pairwise(self.cuts)):
            raise ModelError(f"{self} is not valid. Give rising cuts, and one more state than there are cuts.")


@dataclass(frozen=True)
class Coding:
    """What was learned of a column beyond its bounds and its step.

    A number is in one of the `ranges`, or is one of the `atoms`. With more than one choice, a hidden discrete
    variable, the column's *flag*, says which: its states are the ranges and then the atoms. At an atom the Gaussian
    is unseen. With no ranges, the number is the Gaussian, rounded and kept within the bounds.
    """

    ranges: tuple[Range, ...] = ()
    atoms: tuple[float, ...] = ()
    bulk: tuple[float, float] = (-math.inf, math.inf)
    """A cell outside these is a stray, which tells nothing about its row."""
    at_most: tuple[str, ...] = ()
    """The variables that it never passes."""
    equals: Sum | Product | None = None
    """What it always is, but for rounding."""
    noise: float | None = None
    """The standard deviation of that rounding. With it, each of those variables is answered from all the others."""
    bands: tuple[Bands, ...] = ()

    def __post_init__(self) -> None:
        if self.atoms and not self.ranges:
            raise ModelError("It has atoms and no range. Give a range for its other values.")
        if not all(map(math.isfinite, self.atoms)) or any(a >= b for a, b in pairwise(self.atoms)):
            raise ModelError(f"The atoms {self.atoms} are not valid. Give finite numbers in rising order.")
        if any(lower.high != upper.low for lower, upper in pairwise(self.ranges)):
            raise ModelError("Its ranges leave a gap or overlap. Begin each where the one before it ends.")

    @property
    def points(self) -> tuple[float, ...]:
        """The values that have a probability of their own: the atoms and the heaps."""
        return tuple(sorted([*self.atoms, *(heap.value for part in self.ranges for heap in part.heaps)]))

    @property
    def n_parts(self) -> int:
        """How many ranges and atoms there are. With more than one, there is a flag."""
        return len(self.ranges) + len(self.atoms)

    @property
    def is_plain(self) -> bool:
        """Whether the Gaussian is the number itself, but for its tails. Then its parameters read as usual."""
        return self.n_parts <= 1 and all(part.is_plain for part in self.ranges)


def flag_name(name: str) -> str:
    """The name of a column's flag."""
    return f"{name} (part)"
