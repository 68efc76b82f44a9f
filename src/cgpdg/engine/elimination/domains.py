"""A product of tables, and what evidence and zeros leave of it."""

from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel, step
from cgpdg.engine.simd.loops import few


class TableProduct(NamedTuple):
    """Table f has the `axes` (variables) and `strides` from `first_axis[f]` on, and values from `first_value[f]` on."""

    first_axis: Ints
    axes: Ints
    strides: Ints
    first_value: Ints
    values: Floats


class Domains(NamedTuple):
    """Variable v may still take the `sizes[v]` states that stand in `choices` from `first[v]` on."""

    first: Ints
    sizes: Ints
    choices: Ints


@inlined
def advance(product: TableProduct, domains: Domains, axes: Ints, digits: Ints, at: int) -> int:
    """Count `digits` up by one over these axes of a table, and give the new place in `values`, or -1 at the end."""
    for i in range(len(axes) - 1, -1, -1):
        v, stride = product.axes[axes[i]], product.strides[axes[i]]
        at -= domains.choices[domains.first[v] + digits[i]] * stride
        digits[i] = digits[i] + 1 if digits[i] + 1 < domains.sizes[v] else 0
        at += domains.choices[domains.first[v] + digits[i]] * stride
        if digits[i]:
            return int(at)
    return -1


@inlined
def last_axis(product: TableProduct, domains: Domains, axes: Ints) -> tuple[Ints, Any]:
    """The choices along the last of a table's axes, and its stride. With no axes, one choice that moves nothing."""
    if not len(axes):
        return domains.first[:1], np.int64(0)
    v = product.axes[axes[-1]]
    return domains.choices[domains.first[v] : domains.first[v] + domains.sizes[v]], product.strides[axes[-1]]


@step
def origin(product: TableProduct, domains: Domains, f: int) -> int:
    """The place in `values` where every variable of a table takes its first choice."""
    at = product.first_value[f]
    for axis in range(product.first_axis[f], product.first_axis[f + 1]):
        at += domains.choices[domains.first[product.axes[axis]]] * product.strides[axis]
    return int(at)


@kernel
def narrow(
    product: TableProduct,
    domains: Domains,
    tables: Ints,
    supported: Bools,
    changed: Ints,
    visited: Ints,
    spare: Ints,
) -> bool:
    """Drop each state for which one of `tables` has only zeros, until none is left to drop (arc consistency).

    `changed` has a time for each variable and `visited` one for each table. False means that nothing is possible.
    """
    axes, digits = spare[0], spare[1]
    clock = turn = quiet = 0
    while quiet < 2 * len(tables):
        checkpoint()
        # Sweep forwards, then backwards.
        f = tables[turn if turn < len(tables) else 2 * len(tables) - 1 - turn]
        turn = (turn + 1) % (2 * len(tables))
        quiet += 1
        is_stale = False
        width = 0
        for axis in range(product.first_axis[f], product.first_axis[f + 1]):
            is_stale |= changed[product.axes[axis]] >= visited[f]
            axes[width] = axis
            width += domains.sizes[product.axes[axis]] > 1
        if not is_stale:
            continue
        at = origin(product, domains, f)
        possible = width == 0 and product.values[at] > 0
        choices, stride = last_axis(product, domains, axes[:width])
        while width and at >= 0:
            checkpoint()
            last = supported[domains.first[product.axes[axes[width - 1]]] :]
            any_in_run = False
            for s in few(0, len(choices)):
                is_positive = product.values[np.uint64(at + (choices[s] - choices[0]) * stride)] > 0
                last[s] |= is_positive
                any_in_run |= is_positive
            for i in few(0, width - 1 if any_in_run else 0):
                supported[domains.first[product.axes[axes[i]]] + digits[i]] = True
            possible |= any_in_run
            at = advance(product, domains, axes[: width - 1], digits, at)
        if not possible:
            return False
        clock += 1
        visited[f] = clock + 1  # its own changes need no second visit
        for i in range(width):
            v = product.axes[axes[i]]
            kept = 0
            for place in range(domains.first[v], domains.first[v] + domains.sizes[v]):
                domains.choices[domains.first[v] + kept] = domains.choices[place]
                kept += supported[place]
                supported[place] = False
            if kept < domains.sizes[v]:
                domains.sizes[v] = kept
                changed[v] = clock
                quiet = 0
    return True
