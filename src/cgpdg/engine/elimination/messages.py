"""One bucket's message on the way up, and its inputs' flows on the way down.

The inputs fall in two groups, *outer* and *inner*. Some axes of the context move only the outer ones, and some only
the inner ones. So each group's rows are multiplied out once, and a context costs one product of two rows.
"""

from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.elimination.domains import Domains
from cgpdg.engine.elimination.pool import ZERO, Buckets, Walk, begin, count_up, first_lanes, row_product
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import Flag, checkpoint, inlined, step
from cgpdg.engine.simd.loops import few, span, stay_apart
from cgpdg.engine.simd.vector import Lanes, load, splat, store, total

MOST_ROWS = 128  # of the inner group, which stay in the nearest cache with their flows
_FEW_CONTEXTS = 16  # not worth the search for two groups
_ROW_COST = 3  # of a row of a group, in inputs that are multiplied into it


class Kept(NamedTuple):
    """For each of the inner group's rows: its product, the sum that gives its flows, and its place in the message."""

    rows: Floats
    sums: Floats
    places: Ints


class _Split(NamedTuple):
    """The outer inputs come first. So do the axes that move both groups, then those of the outer one."""

    n_outer: int
    n_inputs: int
    outer_axis: int
    inner_axis: int
    n_axes: int


@step
def visit(domains: Domains, buckets: Buckets, walk: Walk, kept: Kept, v: int, flows: Floats, n_flowing: int) -> None:
    """Write layer v's message or, with `n_flowing`, add to the flows of its states and of the inputs up to that one.

    `flows` has those of the states first, and then the pool's. The message's must have been divided by it.
    """
    stay_apart()
    split = _split(domains, buckets, walk, v)
    variable = buckets.variables[v]
    pool_flows = span(flows, len(domains.choices), len(flows) - len(domains.choices))
    n_blocks = _contexts(walk, ZERO, split.outer_axis)
    for state in range(0, domains.sizes[variable], WIDTH):
        states = first_lanes(walk, domains.sizes[variable] - state)
        state_flows = splat(0.0)
        for _ in few(0, n_blocks):
            n_kept = _keep_inner_rows(buckets.pool, walk, split, kept, state, states)
            if n_flowing:
                state_flows += _flow(buckets.pool, walk, split, kept, n_kept, state, states, pool_flows, n_flowing)
            else:
                _send(buckets.pool, walk, split, kept, n_kept, state, states)
            count_up(walk, ZERO, split.outer_axis, ZERO, split.n_inputs + 1)
        if n_flowing:
            _add(flows, domains.first[variable] + state, state_flows)


@inlined
def _keep_inner_rows(pool: Floats, walk: Walk, split: _Split, kept: Kept, state: int, states: Lanes) -> Any:
    n_kept = _contexts(walk, split.inner_axis, split.n_axes)
    origin = walk.places[split.n_inputs]
    for j in few(0, n_kept):
        store(kept.rows, j, row_product(pool, walk, split.n_outer, split.n_inputs, state, states))
        kept.places[j] = walk.places[split.n_inputs] - origin
        count_up(walk, split.inner_axis, split.n_axes, split.n_outer, split.n_inputs + 1)
    return n_kept


@inlined
def _send(pool: Floats, walk: Walk, split: _Split, kept: Kept, n_kept: int, state: int, states: Lanes) -> None:
    """message(context) = Σ outer(state) × inner(state)."""
    for _ in few(0, _contexts(walk, split.outer_axis, split.inner_axis)):
        checkpoint()
        outer = row_product(pool, walk, ZERO, split.n_outer, state, states)
        origin = walk.places[split.n_inputs]
        for j in few(0, n_kept):
            pool[np.uint64(origin + kept.places[j])] += total(outer * load(kept.rows, j))
        count_up(walk, split.outer_axis, split.inner_axis, ZERO, split.n_inputs + 1)


@inlined
def _flow(
    pool: Floats,
    walk: Walk,
    split: _Split,
    kept: Kept,
    n_kept: int,
    state: int,
    states: Lanes,
    flows: Floats,
    n_flowing: int,
) -> Lanes:
    """flow(context, state) = share(context) × outer(state) × inner(state), summed for each row. Gives the states'."""
    state_flows = splat(0.0)
    for j in few(0, n_kept):
        store(kept.sums, j, 0.0)
    for _ in few(0, _contexts(walk, split.outer_axis, split.inner_axis)):
        checkpoint()
        outer = row_product(pool, walk, ZERO, split.n_outer, state, states)
        origin = walk.places[split.n_inputs]
        inner_sum = splat(0.0)
        for j in few(0, n_kept):
            share = flows[np.uint64(origin + kept.places[j])]
            inner_sum += share * load(kept.rows, j)
            store(kept.sums, j, load(kept.sums, j) + share * outer)
        state_flows += outer * inner_sum
        _add_to_inputs(flows, walk, ZERO, split.n_outer, n_flowing, state, outer * inner_sum)
        count_up(walk, split.outer_axis, split.inner_axis, ZERO, split.n_inputs + 1)
    for j in few(0, n_kept):
        row = load(kept.rows, j) * load(kept.sums, j)
        _add_to_inputs(flows, walk, split.n_outer, split.n_inputs, n_flowing, state, row)
        count_up(walk, split.inner_axis, split.n_axes, split.n_outer, split.n_inputs)
    return state_flows


@inlined
def _add_to_inputs(flows: Floats, walk: Walk, first: int, last: int, n_flowing: int, state: int, row: Lanes) -> None:
    for i in few(first, last):
        if walk.inputs[i] < n_flowing:
            _add(flows, walk.places[i] + state, row)


@inlined
def _add(flows: Floats, at: int, row: Lanes) -> None:
    store(flows, at, load(flows, at) + row)


@inlined
def _contexts(walk: Walk, first_axis: int, last_axis: int) -> Any:
    n_contexts = 1
    for a in few(first_axis, last_axis):
        n_contexts *= walk.sizes[walk.axes[a]]
    return n_contexts


@step
def _split(domains: Domains, buckets: Buckets, walk: Walk, v: int) -> _Split:
    """Begin a walk in which the inner inputs are those with the *pivot*, the axis that leaves the fewest rows."""
    inputs = buckets.inputs[buckets.first_input[v] : buckets.first_input[v + 1]]
    n_axes = begin(domains, buckets, walk, v, inputs)
    n_contexts = buckets.offsets[v + 1] - buckets.offsets[v]
    pivot = -1
    least = n_contexts * (len(inputs) + _ROW_COST)
    for axis in few(0, n_axes if n_contexts > _FEW_CONTEXTS else 0):
        checkpoint()
        cost = _cost(walk, len(inputs), n_axes, axis, np.bool_(False))
        cost += _cost(walk, len(inputs), n_axes, axis, np.bool_(True))
        if cost < least:
            least = cost
            pivot = axis
    n_outer = 0
    n_inner = 0
    for i in few(0, len(inputs)):
        if pivot >= 0 and walk.strides[pivot, i] > 0:
            n_inner += 1
            walk.inputs[len(inputs) - n_inner] = inputs[i]
        else:
            walk.inputs[n_outer] = inputs[i]
            n_outer += 1
    if n_inner:
        begin(domains, buckets, walk, v, walk.inputs[: len(inputs)])
    inner_axis = n_axes
    n_rows = 1
    for a in range(n_axes - 1, -1, -1):
        if n_rows * walk.sizes[a] <= MOST_ROWS and not _moves(walk, a, ZERO, n_outer):
            n_rows *= walk.sizes[a]
            inner_axis -= 1
            _move_axis(walk, a, inner_axis)
    outer_axis = inner_axis
    for a in range(inner_axis - 1, -1, -1):
        if not _moves(walk, walk.axes[a], n_outer, len(inputs)):
            outer_axis -= 1
            _move_axis(walk, a, outer_axis)
    return _Split(n_outer, len(inputs), outer_axis, inner_axis, n_axes)


@inlined
def _cost(walk: Walk, n_inputs: int, n_axes: int, pivot: int, is_inner: Flag) -> Any:
    """Of multiplying out the rows of one group."""
    n_rows = 1
    for axis in few(0, n_axes):
        is_moved = False
        for i in few(0, n_inputs):
            is_moved |= ((walk.strides[pivot, i] > 0) == is_inner) & (walk.strides[axis, i] > 0)
        n_rows *= walk.sizes[axis] if is_moved else 1
    n_members = 0
    for i in few(0, n_inputs):
        n_members += (walk.strides[pivot, i] > 0) == is_inner
    return n_rows * (n_members + _ROW_COST)


@inlined
def _moves(walk: Walk, axis: int, first: int, last: int) -> bool:
    is_moved = False
    for i in few(first, last):
        is_moved |= walk.strides[axis, i] > 0
    return is_moved


@inlined
def _move_axis(walk: Walk, old: int, new: int) -> None:
    """Move an axis to a later place in the order of counting."""
    axis = walk.axes[old]
    for a in few(old, new):
        walk.axes[a] = walk.axes[a + 1]
    walk.axes[new] = axis
