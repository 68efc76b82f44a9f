"""The tables of bucket elimination, which lie in one pool, and how to walk through those of a bucket together."""

from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints, lengths
from cgpdg.engine.elimination.domains import Domains, TableProduct
from cgpdg.engine.elimination.ordering import Order
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import inlined, step
from cgpdg.engine.simd.loops import few
from cgpdg.engine.simd.vector import Lanes, load

_ONES = np.repeat([1.0, 0.0], WIDTH)
ZERO: Any = np.int64(0)  # Numba compiles a step again for each literal that it is given


class Buckets(NamedTuple):
    """The inputs of elimination. Input v is layer v's message, and the product's `tables` follow.

    Input t lies in `pool` from `offsets[t]` on. Its scope is the layers `scopes[first_scope[t]:]`, upper
    ones first, and for a table `axes` has the product's matching axes. Layer v's bucket holds
    `inputs[first_input[v]:]`, each of which ends with v. So an input has a *row* of v's states for each context.
    """

    variables: Ints
    tables: Ints
    first_scope: Ints
    scopes: Ints
    axes: Ints
    first_input: Ints
    inputs: Ints
    offsets: Ints
    pool: Floats  # with a tile of room past its end


class Walk(NamedTuple):
    """Where a walk through a bucket's contexts stands, in each of its `inputs` and then in its message."""

    inputs: Ints
    places: Ints
    strides: Ints  # by axis of the context, and input
    sizes: Ints  # of the axes
    digits: Ints  # 0 between walks
    axes: Ints  # in the order of counting
    ones: Floats  # a tile of them, then one of zeros


def lay_buckets(
    product: TableProduct, domains: Domains, order: Order, tables: Ints, table_axes: Ints, first_axis: Ints
) -> tuple[Buckets, Ints]:
    """The buckets of an order, and each layer's parent. Table i keeps the `table_axes` from `first_axis[i]` on."""
    n_layers = len(order.variables) + 1
    variables = np.append(0, order.variables[::-1])
    layer_of = np.zeros(len(domains.sizes), np.int64)
    layer_of[variables[1:]] = np.arange(1, n_layers)
    inputs = np.concatenate([
        np.arange(n_layers - 1, 0, -1).repeat(lengths(order.first_context)),
        np.arange(n_layers, n_layers + len(tables)).repeat(lengths(first_axis)),
    ])  # fmt: skip
    layers = layer_of[np.append(order.contexts, product.axes[table_axes])]
    sort = np.argsort(inputs * n_layers + layers)
    scopes = layers[sort]
    axes = np.concatenate([np.zeros(len(order.contexts), np.int64), table_axes])[sort]
    first_scope = inputs[sort].searchsorted(np.arange(n_layers + len(tables) + 1))
    homes = np.where(lengths(first_scope) > 0, np.append(0, scopes)[first_scope[1:]], 0)
    homes[0] = -1
    by_home = homes.argsort(kind="stable")
    offsets = np.append(0, products(domains.sizes[variables[scopes]], first_scope).astype(np.int64).cumsum())
    first_input = homes[by_home].searchsorted(np.arange(n_layers + 1))
    buckets = Buckets(
        variables,
        tables,
        first_scope,
        scopes,
        axes,
        first_input,
        by_home,
        offsets,
        np.zeros(offsets[-1] + WIDTH),
    )
    return buckets, homes[:n_layers].copy()


def products(sizes: Ints, first: Ints) -> Array:
    """The product of each run of sizes."""
    of_runs = np.multiply.reduceat(np.append(sizes, 1.0), first[:-1])
    return np.where(lengths(first) > 0, of_runs, 1.0)


def make_walk(most_inputs: int, most_axes: int) -> Walk:
    """Room to walk through any bucket up to this size."""
    inputs, places = np.empty((2, most_inputs + 1), np.int64)
    sizes, digits, axes = np.zeros((3, most_axes + 1), np.int64)
    return Walk(inputs, places, np.empty((most_axes, most_inputs + 1), np.int64), sizes, digits, axes, _ONES)


@step
def begin(domains: Domains, buckets: Buckets, walk: Walk, v: int, inputs: Ints) -> int:
    """Stand at the first context of layer v, and give its number of axes."""
    scope = buckets.scopes[buckets.first_scope[v] : buckets.first_scope[v + 1]]
    for axis in few(0, len(scope)):
        walk.sizes[axis] = domains.sizes[buckets.variables[scope[axis]]]
        walk.axes[axis] = axis
    for i in few(0, len(inputs) + 1):
        is_input = i < len(inputs)
        t = inputs[i] if is_input else v
        walk.places[i] = buckets.offsets[t]
        own = buckets.first_scope[t + 1] - 1 - is_input  # its last axis that is one of the context's
        stride = domains.sizes[buckets.variables[v]] if is_input else 1
        for axis in range(len(scope) - 1, -1, -1):
            has_axis = own >= buckets.first_scope[t] and buckets.scopes[own] == scope[axis]
            walk.strides[axis, i] = stride * has_axis
            if has_axis:
                own -= 1
                stride *= walk.sizes[axis]
    return len(scope)


@inlined
def count_up(walk: Walk, first_axis: int, last_axis: int, first: int, last: int) -> None:
    """Count up along some of `walk.axes`, and move the places from `first` to `last`. The end leads to the start."""
    for back in few(0, last_axis - first_axis):
        axis = np.uint64(walk.axes[np.uint64(last_axis - 1 - back)])
        digit = walk.digits[axis]
        move = 1 if digit + 1 < walk.sizes[axis] else -digit
        walk.digits[axis] = digit + move
        for i in few(first, last):
            walk.places[i] += move * walk.strides[axis, i]
        if move > 0:
            return


@inlined
def first_lanes(walk: Walk, n: int) -> Lanes:
    """1 in the first n lanes, and 0 in the others."""
    return load(walk.ones, WIDTH - n if n < WIDTH else 0)


@inlined
def row_product(pool: Floats, walk: Walk, first: int, last: int, state: int, product: Lanes) -> Lanes:
    """`product` times the rows of the inputs from `first` to `last`, with the states from `state` on in the lanes."""
    for i in few(first, last):
        product *= load(pool, walk.places[i] + state)
    return product
