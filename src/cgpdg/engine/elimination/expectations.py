"""Bucket elimination that carries an expected value beside each probability, and keeps some variables.

An entry is a pair (p, u). Pairs multiply as (p₁ p₂, u₁ + u₂), and add as (Σ p, Σ p u / Σ p).
"""

import math
from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.limits import check_memory
from cgpdg.engine.elimination.ordering import RULES, WEIGHTED_FILL, Cliques, eliminate
from cgpdg.engine.layout import TINY
from cgpdg.engine.simd.jit import checkpoint, kernel, step

_DONE, _UNDERFLOW, _FULL = range(3)
_MOST_AXES = 64  # of two states each, they would fill any pool
_FIRST_ROOM = 2048  # entries of messages, which take about as long to fill as a better order takes to find
_WORTH_EVERY_RULE = 1e5  # table entries
_LAST = 1e30  # a jitter that holds a variable back until all others have gone
_BYTES_PER_PAIR = 16


class Summation:
    """How to sum the first `n_summed` variables out of some tables, whatever their numbers are.

    The first `n_weights` tables multiply, and the rest add. A table has an axis for each variable of its scope.
    """

    def __init__(self, sizes: Sequence[int], scopes: Sequence[Sequence[int]], n_summed: int, n_weights: int) -> None:
        self._shape = (2, *sizes[n_summed:])
        self._counts = n_summed, n_weights
        self._first_axis = np.array([0, *accumulate(map(len, scopes))], np.int64)
        axes = np.array([*chain(*scopes)], np.int64)
        self._order: tuple[Ints, Ints, int] = np.array(sizes, np.int64), axes, _FIRST_ROOM

    def run(self, tables: Sequence[Floats]) -> Floats | None:
        """The product but for a constant, and the mean of the sum, with an axis for each kept variable.

        The mean is 0 where the product is. It gives `None` if a product is too small for a double.
        """
        values = np.concatenate(tables, axis=None) if tables else np.empty(0)
        out = np.empty(self._shape)
        while True:
            sizes, axes, room = self._order
            pool = np.empty((len(values) + room + out.size // 2, 2))
            outcome = sum_out(sizes, self._first_axis, axes, values, *self._counts, pool, out.reshape(2, -1))
            if outcome != _FULL:
                return out if outcome == _DONE else None
            self._order = self._better(sizes, axes)

    def _better(self, sizes: Ints, axes: Ints) -> tuple[Ints, Ints, int]:
        """The variables numbered in a good order, and the room that its messages take."""
        n_summed = self._counts[0]
        kept = np.arange(n_summed, len(sizes))
        first = np.append(self._first_axis, len(axes) + len(kept))
        cliques = Cliques(first, np.append(axes, kept), np.full(len(first) - 1, -1))
        present = np.ones(len(sizes), bool)
        jitter = np.ones(len(sizes))
        jitter[n_summed:] = _LAST
        order = eliminate(cliques, sizes, present, WEIGHTED_FILL, jitter)
        if order.size > _WORTH_EVERY_RULE:
            order = min((eliminate(cliques, sizes, present, rule, jitter) for rule in RULES), key=lambda o: o.size)
        # A message is its bucket's table without one axis, of two states or more.
        check_memory(_BYTES_PER_PAIR * order.size / 2, "Exact expected utility", "Give more evidence or fewer arcs")
        old = np.append(order.variables[order.variables < n_summed], kept)
        return sizes[old], old.argsort()[axes], int(order.size / 2) + 1


@kernel
def sum_out(
    sizes: Ints, first_axis: Ints, axes: Ints, values: Floats, n_summed: int, n_weights: int, pool: Floats, out: Floats
) -> int:
    """Sum out variable 0, then 1, and so on. The inputs are the tables and then the messages, all in `pool`."""
    n_tables = len(first_axis) - 1
    n_inputs = n_tables + n_summed + 1
    first = np.empty(n_inputs + 1, np.int64)
    scopes = np.empty(len(axes) + _MOST_AXES * (n_summed + 1), np.int64)
    offsets = np.zeros(n_inputs + 1, np.int64)
    heads = np.full(n_summed + 1, -1, np.int64)  # each bucket's inputs are a linked list
    nexts = np.empty(n_inputs, np.int64)
    axis_of = np.full(len(sizes), -1, np.int64)
    members = np.empty(n_inputs, np.int64)
    for t in range(n_tables + 1):
        first[t] = first_axis[t]
    for i in range(len(axes)):
        scopes[i] = axes[i]
    for t in range(n_tables):
        checkpoint()
        offsets[t + 1] = offsets[t] + int(_entries(sizes, scopes[first[t] : first[t + 1]]))
        for i in range(offsets[t], offsets[t + 1]):
            pool[i, 0] = values[i] if t < n_weights else 1.0
            pool[i, 1] = 0.0 if t < n_weights else values[i]
        _file(heads, nexts, t, scopes[first[t] : first[t + 1]])
    for v in range(n_summed + 1):
        checkpoint()
        message = n_tables + v
        scope = scopes[first[message] :]
        width = n_members = 0
        for kept in range(n_summed, len(sizes) if v == n_summed else 0):
            scope[width] = kept
            axis_of[kept] = width
            width += 1
        t = heads[v]
        while t >= 0:
            members[n_members] = t
            n_members += 1
            for other in scopes[first[t] : first[t + 1]]:
                if other != v and axis_of[other] < 0:
                    if width == _MOST_AXES:
                        return _FULL
                    scope[width] = other
                    axis_of[other] = width
                    width += 1
            t = nexts[t]
        scope = scope[:width]
        if offsets[message] + _entries(sizes, scope) > len(pool):
            return _FULL
        first[message + 1] = first[message] + width
        offsets[message + 1] = offsets[message] + int(_entries(sizes, scope))
        # A row for each axis of the message, one for the summed variable, and one for each input's place.
        strides = np.zeros((width + 2, n_members), np.int64)
        for i in range(n_members):
            stride = 1
            for at in range(first[members[i] + 1] - 1, first[members[i]] - 1, -1):
                strides[axis_of[scopes[at]] if axis_of[scopes[at]] >= 0 else width, i] = stride
                stride *= sizes[scopes[at]]
            strides[width + 1, i] = offsets[members[i]]
        for other in scope:
            axis_of[other] = -1
        result = pool[offsets[message] : offsets[message + 1]]
        if not _send(pool, result, sizes, scope, sizes[v] if v < n_summed else 1, strides, np.zeros(width, np.int64)):
            return _UNDERFLOW
        _file(heads, nexts, message, scope)
    for i in range(out.shape[1]):
        out[0, i] = pool[offsets[n_inputs - 1] + i, 0]
        out[1, i] = pool[offsets[n_inputs - 1] + i, 1]
    return _DONE


@step
def _entries(sizes: Ints, scope: Ints) -> float:
    entries = 1.0
    for v in scope:
        entries *= sizes[v]
    return entries


@step
def _file(heads: Ints, nexts: Ints, t: int, scope: Ints) -> None:
    """Put an input in the bucket of its first variable to go, or else in the last."""
    home = len(heads) - 1
    for v in scope:
        home = v if v < home else home
    nexts[t] = heads[home]
    heads[home] = t


@step
def _send(pool: Floats, message: Floats, sizes: Ints, scope: Ints, n_states: int, strides: Ints, digits: Ints) -> bool:
    """Write a bucket's message, scaled so that its largest probability is 1. False means an underflow."""
    along = strides[len(scope)]
    places = strides[len(scope) + 1]
    top = 0.0
    for context in range(len(message)):
        checkpoint()
        mass = moment = 0.0
        for state in range(n_states):
            p = 1.0
            u = 0.0
            for i in range(len(places)):
                at = np.uint64(places[i] + state * along[i])
                p *= pool[at, 0]
                u += pool[at, 1]
                if p < TINY:
                    if pool[at, 0] > 0:
                        return False
                    break
            mass += p
            moment += p * u
        message[context, 0] = mass
        message[context, 1] = moment / mass if mass > 0 else 0.0
        top = mass if mass > top else top
        for axis in range(len(scope) - 1, -1, -1):
            digits[axis] += 1
            move = 1 if digits[axis] < sizes[scope[axis]] else 1 - digits[axis]
            for i in range(len(places)):
                places[i] += move * strides[axis, i]
            if move == 1:
                break
            digits[axis] = 0
    for context in range(len(message) if 0 < top < math.inf else 0):
        message[context, 0] /= top
    return True
