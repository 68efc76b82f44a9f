"""The table of a step that is a function of its inputs.

A combination of the inputs' states is a box. On each of the two triangles of a box, the function is taken as linear,
so that its value has a triangular distribution. Those fit together with no gap or overlap.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from cgpdg.core.arrays import Floats, Ints, owned_ranges
from cgpdg.distributions.expressions.laws import LAWS
from cgpdg.network.formulas.pieces import ENDS, Pieces, spread_out
from cgpdg.network.formulas.steps import Step

_LEVEL = 1e-7  # a corner is at a value if it is within this share of its box's range
_ROUNDING = 1e-13  # of a result, as a share of its inputs
_NUDGE = 1e-6  # for a slope, as a share of the value
_LARGEST = 1e100


class ComputedTable:
    """The values of a step at the corners of its boxes."""

    def __init__(self, step: Step, inputs: Mapping[str, Pieces]) -> None:
        self._step = step
        self._inputs = inputs
        self._shape = tuple(pieces.size for pieces in inputs.values())
        fractions = {name: ENDS for name, pieces in inputs.items() if pieces.has_width}
        applies, (values,), valid = step.at(spread_out(inputs, fractions))
        n_corners = 2 ** len(fractions)
        corners = self._by_box(np.clip(values, -_LARGEST, _LARGEST), n_corners)
        self._applies = self._by_box(applies, n_corners)[0]
        valid = self._by_box(valid | np.isinf(values), n_corners).all(axis=0)
        self.has_gaps = bool((self._applies & ~valid).any() or np.isinf(values).any())
        """Whether it has no value somewhere."""
        with np.errstate(invalid="ignore"):
            is_flat = (corners == corners[0]).all(axis=0)
        self.flat = np.flatnonzero(self._applies & valid & is_flat)
        """The boxes on which it has one value."""
        self.flat_values: Floats = corners[0, self.flat]
        self._spread = np.flatnonzero(self._applies & valid & ~is_flat)
        self._corners = corners[:, self._spread].repeat(4 // n_corners, axis=0)

    @property
    def ends(self) -> Floats:
        """Its least and its greatest value on the boxes that need cells, if any do."""
        return np.array([self._corners.min(), self._corners.max()]) if self.is_spread else np.empty(0)

    @property
    def is_spread(self) -> bool:
        """Whether it needs cells."""
        return bool(len(self._spread))

    def table(self, child: Pieces, sliver: float) -> Floats:
        """With an axis for each input and then the child. A pinned point is as wide as the `sliver`."""
        table = np.zeros((len(self._applies), child.size))
        table[~self._applies] = 1.0
        for boxes, states, weights in self._entries(child, sliver):
            table[boxes, states] = weights
        return table.reshape(*self._shape, child.size)

    def mixed(self, child: Pieces, shares: Floats) -> Floats:
        """The sum of the table's rows, each times its box's share. Nearly all entries are 0, and those cost nothing."""
        total = np.zeros(child.size)
        for boxes, states, weights in self._entries(child, 0.0):
            total += np.bincount(states, shares[boxes] * weights, child.size)
        return total

    def _entries(self, child: Pieces, sliver: float) -> Iterator[tuple[Ints, Ints, Floats]]:
        if len(self.flat):
            states = child.locate(self.flat_values, self._slack())
            weights = np.ones(len(states))
            if child.pinned.any():
                hits = np.isin(states, np.flatnonzero(child.pinned))
                weights[hits] = 1 / self._slopes()[hits]
            yield self.flat[states >= 0], states[states >= 0], weights[states >= 0]
        if self.is_spread:
            triangles = self._triangles()
            for state in np.flatnonzero(child.pinned):
                yield (
                    self._spread,
                    np.full_like(self._spread, state),
                    sliver * self._density(triangles, child.points[state]),
                )
            if len(child.edges):
                boxes, cells, masses = self._in_cells(triangles, child.catching_edges)
                yield boxes, cells + len(child.points), masses

    def _in_cells(self, triangles: Floats, edges: Floats) -> tuple[Ints, Ints, Floats]:
        firsts = np.maximum(edges.searchsorted(triangles[0].min(axis=0), "right") - 1, 0)
        lasts = np.minimum(edges.searchsorted(triangles[2].max(axis=0)), len(edges) - 1)
        boxes, cells = owned_ranges(firsts, np.maximum(lasts - firsts, 0))
        # Most cells end at or past their box's highest value, and only the others need the triangles.
        up_to = np.ones(len(cells))
        inner = np.flatnonzero(edges[cells + 1] < triangles[2].max(axis=0)[boxes])
        up_to[inner] = _below(edges[cells[inner] + 1], *triangles.take(boxes[inner], axis=2))
        is_first = cells == firsts[boxes]
        before = np.where(is_first, 0.0, np.roll(up_to, 1))
        cut_off = np.flatnonzero(is_first & (cells == 0))
        before[cut_off] = _below(edges[0], *triangles.take(boxes[cut_off], axis=2))
        return self._spread[boxes], cells, np.maximum(up_to - before, 0.0)

    def _triangles(self) -> Floats:
        """By lowest, middle or highest corner, then triangle, then box."""
        corners = self._corners
        low = np.minimum(corners[0], corners[3])
        high = np.maximum(corners[0], corners[3])
        third = corners[1:3]
        return np.array([np.minimum(low, third), np.clip(third, low, high), np.maximum(high, third)])

    def _density(self, triangles: Floats, x: float) -> Floats:
        low, mode, high = triangles
        slack = _LEVEL * (high.max(axis=0) - low.min(axis=0)) + _ROUNDING * abs(x)
        with np.errstate(all="ignore"):
            heights = np.where(x < mode, (x - low) / (mode - low), (high - x) / (high - mode)) / (high - low)
        density: Floats = np.where((low < x) & (x < high), heights, 0.0).sum(axis=0)
        # Where a whole side of a box has this value, an input is at a pinned point, which has a box of its own.
        level = np.abs(self._corners - x) <= slack
        return np.where((level[0] | level[3]) & (level[1] | level[2]), 0.0, density)

    def _slack(self) -> Floats:
        sizes = sum(np.abs(values) for values in spread_out(self._inputs, {}).values())
        return np.asarray(_ROUNDING * self._by_box(sizes, 1)[0, self.flat])

    def _slopes(self) -> Floats:
        """How fast the value of each flat box moves with its inputs that are pinned, or 1 if it does not."""
        slopes = np.zeros(len(self.flat))
        centres = spread_out(self._inputs, {})
        for name, pieces in self._inputs.items():
            if pieces.pinned.any():
                nudges: Floats = np.zeros(pieces.size)
                nudges[: len(pieces.points)] = (
                    pieces.pinned * _NUDGE * np.where(pieces.points, np.abs(pieces.points), 1.0)
                )
                nudges = nudges.reshape(centres[name].shape)
                before, after = (self._step.at(centres | {name: centres[name] + s * nudges})[1][0] for s in (-1, 1))
                with np.errstate(all="ignore"):
                    slopes = np.fmax(slopes, self._by_box(np.abs(after - before) / (2 * nudges), 1)[0, self.flat])
        return np.where(slopes > 0, slopes, 1.0)

    def _by_box(self, values: Floats | float, n_corners: int) -> Floats:
        return np.broadcast_to(values, (n_corners, *self._shape)).reshape(n_corners, math.prod(self._shape))


def _below(x: Floats, low: Floats, mode: Floats, high: Floats) -> Floats:
    """The probability of less than x, over both triangles."""
    with np.errstate(all="ignore"):
        each = LAWS["Triangular"].below(x, low, mode, high)
    return (each[0] + each[1]) / 2  # type: ignore[no-any-return]
