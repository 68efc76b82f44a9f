"""The values of a variable, cut into the states of a discrete one."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.engine.conditioning import TOLERANCE

NONE = np.empty(0)
ENDS = (1e-9, 1 - 1e-9)  # of a cell, just inside, so that a jump at its edge is on its own side


@dataclass(frozen=True)
class Pieces:
    """The states are the `points`, and then the cells between the `edges`, within which all values are alike.

    A `pinned` point has no mass, but some evidence singles it out. The edges of a `whole` variable lie halfway
    between whole numbers. An end that `is_open` also takes what rounding puts beyond it.
    """

    edges: Floats
    whole: bool = False
    points: Floats = field(default_factory=lambda: NONE)
    pinned: Bools = field(default_factory=lambda: np.empty(0, bool))
    is_open: tuple[bool, bool] = (False, False)

    @classmethod
    def of_units(cls, first: float, last: float) -> "Pieces":
        """A cell for each whole number."""
        return cls(np.arange(first - 0.5, last + 1), whole=True)

    @cached_property
    def size(self) -> int:
        return len(self.points) + max(len(self.edges) - 1, 0)

    @cached_property
    def widths(self) -> Floats:
        """By state. A cell of one whole number is that number."""
        widths = np.diff(self.edges)
        return np.concatenate([0 * self.points, widths * (widths > 1) if self.whole else widths])

    @cached_property
    def centres(self) -> Floats:
        return np.concatenate([self.points, (self.edges[:-1] + self.edges[1:]) / 2])

    @cached_property
    def has_width(self) -> bool:
        return bool(self.widths.any())

    @cached_property
    def catching_edges(self) -> Floats:
        edges = self.edges.copy()
        if len(edges):
            edges[[0, -1]] = np.where(self.is_open, [-np.inf, np.inf], edges[[0, -1]])
        return edges

    def at(self, fractions: Floats) -> Floats:
        """The value so far through each state, by fraction and state."""
        return self.centres + (fractions[:, None] - 0.5) * self.widths

    def locate(self, values: Floats, slack: Floats) -> Ints:
        """The state of each value, or -1. A point holds those that only rounding, or the `slack`, parts from it."""
        cells = self.catching_edges.searchsorted(values, "right") - 1
        states = np.where((cells >= 0) & (cells < len(self.edges) - 1), len(self.points) + cells, -1)
        if not len(self.points):
            return states
        nearest = ((self.points[:-1] + self.points[1:]) / 2).searchsorted(values)
        return np.where(np.abs(self.points[nearest] - values) <= TOLERANCE * np.abs(values) + slack, nearest, states)


def spread_out(pieces: Mapping[str, Pieces], fractions: Mapping[str, Sequence[float]]) -> dict[str, Floats]:
    """Values that broadcast to an axis for every combination of the `fractions`, and then one for each variable.

    Any other variable is at the centre of each state.
    """
    combinations = np.array(list(itertools.product(*fractions.values())))
    columns = dict(zip(fractions, combinations.T, strict=True))
    values = {}
    for axis, (name, own) in enumerate(pieces.items()):
        cells = own.at(columns[name]) if name in columns else own.centres[None]
        values[name] = cells.reshape(len(cells), *(-1 if other == axis else 1 for other in range(len(pieces))))
    return values


def distinct(values: Floats) -> Floats:
    """In order, without those that only rounding parts from the one before."""
    values = np.unique(values)
    return values[np.diff(values, prepend=-np.inf) > 1e-12 * np.abs(values)]
