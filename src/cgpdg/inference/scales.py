"""The rising map between one range of a column and its Gaussian, and the moments of what is seen through it."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.core.coding import Range
from cgpdg.core.variables import Continuous

SINGLE = float(np.finfo(np.float32).eps)
"""A value that was stored in single precision is only so near to itself."""
_TINY = float(np.finfo(float).tiny)
_ULPS = 4 * np.finfo(float).eps  # a multiple of a decimal step is only so near to its grid


class Stretch(NamedTuple):
    """Where the Gaussian z runs from `low` to `high`, the unrounded number is `origin` plus `size` times a term.

    That term is z - `anchor` if `rate` is 0, and else exp(`rate` × (z - `anchor`)).
    """

    low: float
    high: float
    origin: float
    size: float
    anchor: float
    rate: float

    @property
    def numbers(self) -> tuple[float, float]:
        """The unrounded numbers at its ends."""
        terms = [self.low - self.anchor, self.high - self.anchor] if self.size else [0.0, 0.0]
        bottom, top = (self.origin + self.size * (math.exp(self.rate * term) if self.rate else term) for term in terms)
        return bottom, top


class Scale:
    """One range of a variable.

    On a grid, an atom takes its whole cell, so the scale closes up over each such *hole*. Heaps part the range
    into *gaps*, in each of which the Gaussian is a linear function of the *bare* one, which has no heaps.
    """

    def __init__(self, variable: Continuous, part: Range) -> None:
        self.variable = variable
        self.range = part
        self.step = variable.step
        atoms = np.array(variable.coding.atoms if variable.coding and self.step else ())
        self.holes = atoms[(part.low < atoms) & (atoms < part.high)]
        self._seams = self.holes - self.step * (np.arange(len(self.holes)) + 0.5)
        self._low, self._low_bend, self._high_bend, self._high = (
            float(self._closed(end)) for end in (part.low, part.low_bend, part.high_bend, part.high)
        )
        self.first = max(float(self._on_grid(part.low + self.step / 2)), variable.low)
        """The least value."""
        self.last = min(float(self._on_grid(part.high - self.step / 2)), variable.high)
        if variable.coding is None or not variable.coding.ranges:  # a bound that is off the grid is a value too
            self.first = variable.low
            self.last = variable.high
        self.heaps = np.array([heap.value for heap in part.heaps])
        self.cuts = np.array([heap[1:] for heap in part.heaps]).reshape(-1, 2)
        """Between which values of the Gaussian each heap is seen."""
        self._slopes = np.ones(len(self.heaps) + 1)
        self._offsets = np.zeros(len(self.heaps) + 1)
        if part.heaps:
            bare = self._bare(self._on_grid(self.heaps)[:, None] + [-self.step / 2, self.step / 2])
            gaps = self.cuts[1:, 0] - self.cuts[:-1, 1]
            np.divide(gaps, bare[1:, 0] - bare[:-1, 1], out=self._slopes[1:-1], where=self.has_room(self.heaps))
            self._offsets[0] = self.cuts[0, 0] - bare[0, 0]
            self._offsets[1:] = self.cuts[:, 1] - self._slopes[1:] * bare[:, 1]

    def inward(self, numbers: ArrayLike) -> Floats:
        """The Gaussian's value for unrounded numbers. It is infinite past an end, and central in a heap."""
        return self._but_in_heaps(numbers, self._in_gaps(numbers), self.cuts.mean(axis=1))

    def heap_of(self, numbers: ArrayLike) -> Ints:
        """The position of the heap that each number is at, or -1."""
        if not len(self.heaps):
            return np.full(np.shape(numbers), -1)
        nearest = ((self.heaps[1:] + self.heaps[:-1]) / 2).searchsorted(numbers)
        values = self.heaps[nearest]
        return np.where(np.abs(numbers - values) <= (self.step / 2 or SINGLE * np.abs(values)), nearest, -1)

    @property
    def heap_widths(self) -> Floats:
        """How wide each heap would be if it were smeared over the numbers that it stands for."""
        return np.diff(self._from_bare(self.cuts))[:, 0]

    def has_room(self, values: Floats) -> Bools:
        """Whether the range has another value between each of some rising ones and the next."""
        return np.diff(self._closed(values)) > 1.5 * self.step

    def _but_in_heaps(self, numbers: ArrayLike, found: Floats, by_heap: Floats) -> Floats:
        if not len(self.heaps):
            return found
        heaps = self.heap_of(numbers)
        return np.where(heaps < 0, found, by_heap[heaps])

    def _in_gaps(self, numbers: ArrayLike, side: Literal["left", "right"] = "left") -> Floats:
        """A number that is just at a heap is in the gap on this side of it."""
        if not len(self.heaps):
            return self._bare(numbers)
        gaps = self.heaps.searchsorted(numbers, side)
        gaussians: Floats = self._offsets[gaps] + self._slopes[gaps] * self._bare(numbers)
        return gaussians

    def _bare(self, numbers: ArrayLike) -> Floats:
        closed = self._closed(numbers)
        scaled = closed
        with np.errstate(divide="ignore", invalid="ignore"):
            for sign, end, bend in self._tails():
                reach = abs(bend - end)
                distance = sign * (closed - end)
                bent = bend + sign * reach * np.log(np.maximum(distance, 0) / reach) if reach else -sign * np.inf
                scaled = np.where(distance < reach, bent, scaled)
        return self.range.shift + self.range.factor * scaled

    def log_slope(self, numbers: Floats) -> Floats:
        """The log of the derivative of `inward`, which turns the Gaussian's density into the number's.

        For a heap it is that of the width, which turns it into about the heap's probability.
        """
        closed = self._closed(numbers)
        logs = np.full(closed.shape, math.log(self.range.factor))
        with np.errstate(divide="ignore", invalid="ignore"):
            for sign, end, bend in self._tails():
                if reach := abs(bend - end):
                    logs -= np.log(np.minimum(sign * (closed - end) / reach, 1))
        if len(self.heaps):
            logs += np.log(self._slopes)[self.heaps.searchsorted(numbers)]
        return self._but_in_heaps(numbers, logs, np.log(self.cuts[:, 1] - self.cuts[:, 0]))

    def unrounded(self, gaussians: ArrayLike) -> Floats:
        """The inverse of `inward`."""
        return self._with_heaps(gaussians, lambda numbers: numbers)

    def outward(self, gaussians: ArrayLike) -> Floats:
        """The value that is seen."""
        seen = self._with_heaps(gaussians, lambda numbers: np.clip(self._on_grid(numbers), self.first, self.last))
        # A bent tail never reaches its end, which may be an atom, but in doubles it would.
        for sign, end, bend in () if self.step else self._tails():
            if bend != end:
                seen = np.where((seen == end) & np.isfinite(gaussians), end + sign * max(math.ulp(end), _TINY), seen)
        return seen

    def _with_heaps(self, gaussians: ArrayLike, rounded: Callable[[Floats], Floats]) -> Floats:
        """A heap is seen as it was recorded, even if that is just off the grid."""
        gaussians = np.asarray(gaussians, np.float64)
        if not len(self.heaps):
            return rounded(self._from_bare(gaussians))
        gaps, is_heap = np.divmod(self.cuts.ravel().searchsorted(gaussians), 2)
        numbers = rounded(self._from_bare((gaussians - self._offsets[gaps]) / self._slopes[gaps]))
        return np.where(is_heap, self.heaps.take(gaps, mode="clip"), numbers)

    def _from_bare(self, gaussians: Floats) -> Floats:
        scaled = (gaussians - self.range.shift) / self.range.factor
        closed = scaled
        for sign, end, bend in self._tails():
            depth = np.minimum(sign * (scaled - bend), 0)
            reach = abs(bend - end)
            closed = np.where(depth < 0, end + sign * reach * np.exp(depth / reach) if reach else end, closed)
        return closed + self.step * self._seams.searchsorted(closed, "right") if len(self.holes) else closed

    def at_most(self, x: ArrayLike) -> Floats:
        """The value that the Gaussian is at most, just when the seen value is at most x."""
        x = np.asarray(x, np.float64)
        edge = x
        if self.step:
            nearest = self._on_grid(x)
            edge = np.where(nearest > x + self._slack(x), -0.5, 0.5) * self.step + nearest
        return np.where(x < self.first, -np.inf, np.where(x >= self.last, np.inf, self._in_gaps(edge, "right")))

    def at_least(self, x: ArrayLike) -> Floats:
        """The value that the Gaussian is at least, just when the seen value is at least x."""
        x = np.asarray(x, np.float64)
        edge = x
        if self.step:
            nearest = self._on_grid(x)
            edge = np.where(nearest < x - self._slack(x), 0.5, -0.5) * self.step + nearest
        return np.where(x <= self.first, -np.inf, np.where(x > self.last, np.inf, self._in_gaps(edge)))

    @property
    def linear(self) -> tuple[float, float]:
        """The ends of the numbers on which the scale is linear, which has no such part if it has holes or heaps."""
        is_broken = len(self.holes) or len(self.heaps)
        return (math.inf, -math.inf) if is_broken else (self.range.low_bend, self.range.high_bend)

    def stretches(self) -> Iterator[Stretch]:
        """The whole line of the Gaussian, in parts on which the number has one formula. An end value has its own."""
        start = float(self.at_most(self.first)) if self.first > -math.inf else -math.inf
        stop = float(self.at_least(self.last)) if self.last < math.inf else math.inf
        if start > -math.inf:
            yield Stretch(-math.inf, start, self.first, 0.0, 0.0, 0.0)
        if start > stop:  # there is only one value
            return
        shift, factor = self.range.shift, self.range.factor
        low_bend, high_bend = shift + factor * self._low_bend, shift + factor * self._high_bend
        seams = self._bare(self.holes)
        ends = [start, *self.cuts.ravel().tolist(), stop]
        for gap, (offset, slope) in enumerate(zip(self._offsets.tolist(), self._slopes.tolist(), strict=True)):
            if gap:
                yield Stretch(ends[2 * gap - 1], ends[2 * gap], self.range.heaps[gap - 1].value, 0.0, 0.0, 0.0)
            bottom, top, *moved = (offset + slope * bare for bare in (low_bend, high_bend, *seams.tolist()))
            first, last = ends[2 * gap : 2 * gap + 2]
            for low, high in pairwise(sorted({min(max(z, first), last) for z in (first, last, bottom, top, *moved)})):
                opened = self.step * sum(seam <= low for seam in moved)
                if high <= bottom:
                    reach = self._low_bend - self._low
                    yield Stretch(low, high, self._low + opened, reach, bottom, 1 / (slope * factor * reach))
                elif low >= top:
                    reach = self._high - self._high_bend
                    yield Stretch(low, high, self._high + opened, -reach, top, -1 / (slope * factor * reach))
                else:
                    yield Stretch(low, high, opened, 1 / (slope * factor), offset + slope * shift, 0.0)
        if stop < math.inf:
            yield Stretch(stop, math.inf, self.last, 0.0, 0.0, 0.0)

    def _slack(self, x: Floats) -> Floats:
        """How far a value of the grid may have been recorded from it."""
        return np.where(np.isin(x, self.heaps), self.step / 2, _ULPS * np.abs(np.nan_to_num(x)))

    def _tails(self) -> Iterator[tuple[int, float, float]]:
        """For each finite end: the direction from it into the range, the end, and its bend."""
        if self._low > -math.inf:
            yield 1, self._low, self._low_bend
        if self._high < math.inf:
            yield -1, self._high, self._high_bend

    def _closed(self, numbers: ArrayLike) -> Floats:
        closed = opened = np.asarray(numbers, np.float64)
        for hole in self.holes.tolist():
            closed = closed - np.clip(opened - hole + self.step / 2, 0, self.step)
        return closed

    def _on_grid(self, numbers: ArrayLike) -> Floats:
        return Continuous(step=self.step).snap(numbers)


def scales_of(variable: Continuous) -> tuple[Scale, ...]:
    """A scale for each range. A variable with none has one that is linear up to its bounds, where mass piles up."""
    return _scales_of(variable, variable.coding)


@lru_cache(4096)
def _scales_of(variable: Continuous, _coding: object) -> tuple[Scale, ...]:
    """The coding is part of the key, since variables are compared without it."""
    low, high = variable.low - variable.step / 2, variable.high + variable.step / 2
    if variable.coding and variable.coding.ranges:
        return tuple(Scale(variable, part) for part in variable.coding.ranges)
    return (Scale(variable, Range(low, max(high, math.nextafter(low, math.inf)), low, high)),)
