"""Compiling one step of discrete variables to a tree of products of two tensors each.

The leaves are the step's factors and the *message* from the step before, which is the joint posterior of the variables
that later steps read. The root is the next message. Variables that no factor links have their own trees and messages.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from cgpdg.core.arrays import Ints
from cgpdg.network.structure.walks import linked_groups
from cgpdg.sequence.packing import as_rows
from cgpdg.sequence.template import Lagged

MESSAGE, ONES, CONSTANTS, LOGS, PRODUCT = range(5)
KIND, SOURCE, ANSWER, LEFT, RIGHT, ROLE, SUMMED, OWN, END = range(9)
INNER, FINAL, CARRIED = range(3)  # a tensor's role: within a tree, the root of one, or a root that is a message
NONE = -1


class Leaf(NamedTuple):
    """A factor for a range of steps, whose numbers are at `source` with these strides.

    If the last axis's marginal is wanted, `answer` is the first column of that.
    """

    kind: int
    start: int
    stop: int
    axes: tuple[Lagged, ...]
    strides: tuple[int, ...]
    source: int = 0
    answer: int = NONE


class DiscreteColumn(NamedTuple):
    """A discrete variable: its row of codes, its states, and how many of them a step is likely to leave open."""

    name: str
    position: int
    n_states: int
    has_gaps: bool
    likely: float
    is_static: bool


class StepProgram(NamedTuple):
    """`axes` has a column, a lag and a size each. `stages` has a last step and a range of `tensors`, children first.

    A tensor has ranges of `scopes` (an axis, and a leaf's stride) for the axes that it sums over and for its own.
    """

    axes: Ints
    stages: Ints
    tensors: Ints
    scopes: Ints


class _Tensor(NamedTuple):
    number: int
    axes: tuple[Lagged, ...]


@lru_cache(256)
def compiled(leaves: tuple[Leaf, ...], columns: tuple[DiscreteColumn, ...]) -> tuple[StepProgram, int]:
    """The program of each stage, and the number of messages."""
    builder = _Builder({column.name: column for column in columns})
    scopes = [[name for name, _ in scope] for leaf in leaves if (scope := builder.open_axes(leaf))]
    groups = [tuple(dict.fromkeys(chain(*group))) for group in linked_groups(scopes, iter)]
    bounds = sorted({bound for leaf in leaves for bound in (leaf.start, leaf.stop)})
    stages = []
    for start, stop in pairwise(bounds):
        first = len(builder.tensors)
        active = [leaf for leaf in leaves if leaf.start <= start < leaf.stop]
        for names in groups:
            own = [leaf for leaf in active if any(name in names for name, _ in leaf.axes)]
            builder.add_tree(own, builder.interface(names, leaves), start)
        for leaf in active:
            if not builder.open_axes(leaf):
                builder.add_leaf(leaf, FINAL)
        stages.append((stop, first, len(builder.tensors)))
    axes = [(builder.columns[name].position, lag, builder.columns[name].n_states) for name, lag in builder.axes]
    program = StepProgram(
        as_rows(axes, 3), as_rows(stages, 3), as_rows(builder.tensors, END + 1), as_rows(builder.scopes, 2)
    )
    return program, len(groups)


class _Builder:
    def __init__(self, columns: Mapping[str, DiscreteColumn]) -> None:
        self.columns = columns
        self.axes: dict[Lagged, int] = {}
        self.tensors: list[tuple[int, ...]] = []
        self.scopes: list[tuple[int, int]] = []

    def open_axes(self, leaf: Leaf) -> tuple[Lagged, ...]:
        return tuple(axis for axis in leaf.axes if self.columns[axis.name].has_gaps)

    def interface(self, names: Collection[str], leaves: Iterable[Leaf]) -> list[Lagged]:
        """The axes of the message into a step."""
        lags = dict.fromkeys(names, 0)
        for name, lag in (axis for leaf in leaves for axis in leaf.axes if axis.name in names):
            lags[name] = max(lags[name], lag)
        static = [Lagged(name) for name in names if self.columns[name].is_static]
        return static + [Lagged(name, lag) for name in names for lag in range(lags[name], 0, -1)]

    def add_leaf(self, leaf: Leaf, role: int = INNER) -> _Tensor:
        own = list(zip(leaf.axes, leaf.strides, strict=True))
        return _Tensor(
            self._add((leaf.kind, leaf.source, leaf.answer, NONE, NONE, role), [], own), self.open_axes(leaf)
        )

    def add_tree(self, leaves: list[Leaf], interface: list[Lagged], start: int) -> None:
        """Eliminate the axes that the next step does not read, the cheapest first."""
        incoming = tuple(axis for axis in interface if start or axis.lag)
        outgoing = tuple(Lagged(name, max(lag - 1, 0)) for name, lag in interface)
        message = Leaf(MESSAGE, start, start, incoming, (0,) * len(incoming))
        left = [self.add_leaf(leaf) for leaf in (message, *leaves)]
        while len(left) > 1:
            pair = self._next_pair(left, outgoing)
            left = [tensor for tensor in left if tensor not in pair]
            wanted = {*outgoing, *(axis for tensor in left for axis in tensor.axes)}
            axes = dict.fromkeys(pair[0].axes + pair[1].axes)
            own = tuple(axis for axis in axes if axis in wanted) if left else outgoing
            about = PRODUCT, 0, NONE, pair[0].number, pair[1].number, INNER if left else CARRIED
            summed = [(axis, 0) for axis in axes if axis not in wanted]
            left.append(_Tensor(self._add(about, summed, [(axis, 0) for axis in own]), own))

    def _next_pair(self, tensors: list[_Tensor], outgoing: tuple[Lagged, ...]) -> tuple[_Tensor, _Tensor]:
        by_size = sorted(tensors, key=lambda tensor: self._size(tensor.axes))
        for i, small in enumerate(by_size):
            for large in by_size[i + 1 :]:
                if set(small.axes).issubset(large.axes):
                    return large, small
        buckets: dict[Lagged, list[_Tensor]] = {}
        for tensor in by_size:
            for axis in tensor.axes:
                if axis not in outgoing:
                    buckets.setdefault(axis, []).append(tensor)
        shared = [bucket for bucket in buckets.values() if len(bucket) > 1]
        bucket = min(shared, key=lambda some: self._size({a for t in some for a in t.axes}), default=by_size)
        return bucket[1], bucket[0]

    def _size(self, axes: Iterable[Lagged]) -> float:
        return math.fsum(math.log(self.columns[name].likely) for name, _ in axes)

    def _add(self, about: tuple[int, ...], summed: list[tuple[Lagged, int]], own: list[tuple[Lagged, int]]) -> int:
        first = len(self.scopes)
        self.scopes += [(self.axes.setdefault(axis, len(self.axes)), stride) for axis, stride in summed + own]
        self.tensors.append((*about, first, first + len(summed), len(self.scopes)))
        return len(self.tensors) - 1
