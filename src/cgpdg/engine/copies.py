"""The posterior of a block under one chosen copy for each row."""

from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.conditioning import (
    HIDDEN,
    MEAN,
    OWN,
    SPREAD,
    SUM,
    Space,
    condition,
    make_space,
    moments,
    observe,
    regress,
)
from cgpdg.engine.layout import HEAD, VARIANCE, WIDTH, Cells, Tables
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.engine.simd.vector import load, root, store, where


class Choice(NamedTuple):
    """A copy for each row of evidence. `shocks[member, row]` may be empty, and is overwritten.

    Standard normal shocks become a draw's distances from the mean. With `covary`, shocks that are the
    weights of a linear combination become its covariance with each member.
    """

    layer: int
    copies: Ints
    shocks: Floats
    covary: bool


@kernel
def condition_copies(tables: Tables, cells: Cells, rows: tuple[int, int], choice: Choice, out: Floats) -> None:
    """Write `out[0, member, row]`, the mean, and `out[1, member, row]`, the variance."""
    layer = tables.layers[choice.layer]
    space = make_space(tables)
    firsts, gathered = np.zeros(WIDTH, np.int64), np.zeros(WIDTH)
    for row in range(rows[0], rows[1], WIDTH):
        checkpoint()
        for lane in range(WIDTH):
            firsts[lane] = layer.first_number + choice.copies[row + lane] * layer.numbers
        observe(tables, layer, cells, row, space)
        condition(tables, layer, (firsts, gathered), space)
        moments(tables, layer, space)
        for j in range(layer.members):
            store(out, 0, j, row, load(space.each, MEAN, j))
            store(out, 1, j, row, load(space.each, SPREAD, j))
        if len(choice.shocks):
            _spread_shocks(tables, layer, space, choice, row)


@inlined
def _spread_shocks(tables: Tables, layer: Any, space: Space, choice: Choice, row: int) -> None:
    """With x = W x + noise of variance D: a draw is (I - W)⁻¹ √D z, a covariance (I - W)⁻¹ D (I - W)⁻ᵀ z."""
    shocks = choice.shocks
    if choice.covary:
        for j in range(layer.members - 1, -1, -1):
            member = tables.members[layer.first_member + j]
            for i in range(member.width):
                k = tables.contexts[member.first_context + i]
                weight = load(space.rows, OWN, member.row + HEAD + i)
                store(shocks, k, row, load(shocks, k, row) + weight * load(shocks, j, row))
    for j in range(layer.members):
        member = tables.members[layer.first_member + j]
        variance = load(space.rows, OWN, member.row + VARIANCE)
        own = load(shocks, j, row) * (variance if choice.covary else root(variance))
        distance = where(load(space.each, HIDDEN, j) > 0.0, own + regress(tables, member, space, SUM), 0.0)
        store(space.each, SUM, j, distance)
        store(shocks, j, row, distance)
