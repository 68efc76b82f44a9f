"""Remembering the covariances of a Kalman recursion, which depend on the cells that are missing but on no value.

Each distinct matrix is a numbered *node*, and each step from one has a number too, and a *slot* for what it computed.
Sequences with the same gaps share their slots, and a long one needs few once its matrices come round again.
"""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.simd.jit import inlined, step

N_NODES, N_STEPS, ANCHOR, MISSES, PATIENCE = range(5)
SLOT, NUMBER, NEXT = range(3, 6)  # the columns of a table, after the three of its key

_SETTLED = 1e-14  # of a matrix's column: a smaller change is the rounding of one step
_MIXER = -0x61C8864680B583EB  # 2⁶⁴ over the golden ratio


class Memo(NamedTuple):
    """A hash table with twice as many rows as slots, some counters, and the matrix of the node that is the anchor."""

    table: Ints
    counters: Ints
    anchor: Floats

    @classmethod
    def blank(cls, n_slots: int, n: int) -> "Memo":
        """`n_slots` is a power of two."""
        return cls(np.empty((2 * n_slots, NEXT + 1), np.int64), np.empty(PATIENCE + 1, np.int64), np.empty((n, n)))


@step
def reset(memo: Memo) -> None:
    """Forget all nodes but the first, which is number 0."""
    memo.table[:, SLOT] = -1
    memo.counters[:] = 0
    memo.counters[N_NODES] = 1
    memo.counters[ANCHOR] = -1


@inlined
def mixed(key: int, number: int) -> int:
    """A hash of both."""
    product = (key + number + 1) * _MIXER
    return product ^ (product >> 32)


@inlined
def look_up(memo: Memo, a: int, b: int, c: int) -> tuple[int, bool]:
    """A key's row of the table, and whether it is new. A full table is emptied."""
    table = memo.table
    home = mixed(mixed(mixed(0, a), b), c) & (len(table) - 1)
    at = home
    while table[at, SLOT] >= 0:
        if table[at, 0] == a and table[at, 1] == b and table[at, 2] == c:
            return at, False
        at = (at + 1) & (len(table) - 1)
    slot = memo.counters[N_STEPS] & (len(table) // 2 - 1)
    if slot == 0:
        table[:, SLOT] = -1
        at = home
    table[at, 0] = a
    table[at, 1] = b
    table[at, 2] = c
    table[at, SLOT] = slot
    table[at, NUMBER] = memo.counters[N_STEPS]
    memo.counters[N_STEPS] += 1
    return at, True


@step
def node_of(memo: Memo, matrix: Floats, node: int, before: Floats) -> int:
    """The node of the matrix that follows `before`: the same one, the anchor, or a new one.

    The anchor moves on ever less often, as in Brent's search for a cycle, and so is met again in one of any length.
    """
    counters = memo.counters
    if counters[ANCHOR] >= 0 and _alike(matrix, memo.anchor):
        counters[MISSES] = 0
        return int(counters[ANCHOR])
    is_settled = _alike(matrix, before)
    if not is_settled:
        node = counters[N_NODES]
        counters[N_NODES] += 1
        counters[MISSES] += 1
    if is_settled or counters[MISSES] > counters[PATIENCE]:
        counters[PATIENCE] += 0 if is_settled else counters[MISSES]
        counters[MISSES] = 0
        counters[ANCHOR] = node
        copy(matrix, memo.anchor)
    return node


@inlined
def copy(source: Floats, target: Floats) -> None:
    """Copy a square matrix."""
    for a in range(len(target)):
        for b in range(len(target)):
            target[a, b] = source[a, b]


@inlined
def _alike(matrix: Floats, other: Floats) -> bool:
    for b in range(len(matrix)):
        size = 0.0
        change = 0.0
        for a in range(len(matrix)):
            size = max(size, abs(matrix[a, b]))
            change = max(change, abs(matrix[a, b] - other[a, b]))
        if not change <= _SETTLED * size:
            return False
    return True
