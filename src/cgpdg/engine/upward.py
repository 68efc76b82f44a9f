"""The upward pass: the outflow of every node, for a tile of 16 rows.

Plain outflows are rescaled in each layer, and a bound on what underflow may have lost goes up with them.
The bound is dropped where it is negligible beside every node of a layer. A row whose bound reaches the
top is *unsure*: it is impossible or needs the wide arithmetic, and gets NaN.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cgpdg.arrays import Floats
from cgpdg.engine.arithmetic import Buffer, Wide, best, get, lift, plus, put, times, weighted, wide_max, zero
from cgpdg.engine.elementary import LOG_2, exp, log
from cgpdg.engine.gaussian import Space, condition, make_space, observe
from cgpdg.engine.jit import Flag, inlined, kernel, step
from cgpdg.engine.layout import MISSING, WIDTH, Cells, Tables
from cgpdg.engine.vector import (
    exponent,
    larger,
    load,
    load_codes,
    mantissa,
    smaller,
    some,
    splat,
    store,
    where,
)

_UNDERFLOW = 1e-300  # more than one layer can lose
_NEGLIGIBLE = 1e-17

SCALE, LOST = range(2)


class Scratch(NamedTuple):
    """What the passes need beside the work buffer."""

    per_layer: Floats  # what its outflows were multiplied by, and the bound that its children sent up
    likelihoods: Floats  # wide numbers, one for each state
    space: Space
    free: int  # the first slot of the work buffer that no node or pair has


@kernel
def make_scratch(tables: Tables) -> Scratch:
    """Scratch memory for one thread."""
    states = 0
    for layer in tables.layers:
        states = max(states, layer.states)
    last = tables.layers[-1]
    per_layer = np.zeros((2, len(tables.layers), WIDTH))
    return Scratch(per_layer, np.zeros((states, 2, WIDTH)), make_space(tables), last.pair_slot + last.pairs)


@step
def outflows(tables: Tables, cells: Cells, row: int, work: Buffer, scratch: Scratch, maximise: Flag) -> Wide:
    """Fill `work` with the outflows of pairs and nodes, and give the evidence's probability.

    With `maximise`, sums over states become maxima.
    """
    per_layer = scratch.per_layer
    matches, log_scale, scale, doublings, lost = splat(0.0), splat(0.0), splat(1.0), splat(0.0), splat(0.0)
    for v in range(len(tables.layers) - 1, -1, -1):
        layer = tables.layers[v]
        shift = _likelihoods(tables, layer, cells, row, work, scratch)
        matches, log_scale = matches + shift[0], log_scale + shift[1]
        _pair_outflows(tables, layer, work, scratch.free)
        _node_outflows(tables, layer, work, maximise)
        if work.ndim == 2:
            top, bottom = _extremes(layer, work)
            lost = (load(per_layer, LOST, v) + _UNDERFLOW) * larger(splat(layer.gain), splat(1.0))
            top = larger(top, splat(_UNDERFLOW))
            inverse = 1.0 / top
            lost = where(lost < _NEGLIGIBLE * bottom, 0.0, lost * inverse)
            for slot in range(layer.node_slot, layer.node_slot + layer.nodes):
                store(work, slot, load(work, slot) * inverse)
            store(per_layer, SCALE, v, inverse)
            store(per_layer, LOST, v, 0.0)
            if v > 0:
                store(per_layer, LOST, layer.parent, load(per_layer, LOST, layer.parent) + lost)
            scale *= top
            doublings, scale = doublings + exponent(scale), mantissa(scale)
        else:
            store(per_layer, SCALE, v, 1.0)
    if work.ndim == 2:
        return matches, where(lost == 0.0, log_scale + log(scale) + doublings * LOG_2, math.nan)
    evidence: Wide = get(work, 0)
    return evidence


@inlined
def _likelihoods(tables: Tables, layer: Any, cells: Cells, row: int, work: Buffer, scratch: Scratch) -> Wide:
    """Put each state's likelihood in the free slots, and give what they were all divided by."""
    column = cells.column[layer.variable]
    codes = load_codes(cells.codes, column, row) if column >= 0 else splat(MISSING)
    soft = some(codes < MISSING)
    informed = layer.members > 0 and observe(tables, layer, cells, row, scratch.space)
    shift = splat(0.0), splat(0.0)
    if not (soft or informed):
        for state in range(layer.states):
            put(work, scratch.free + state, lift(work, where((codes == state) | (codes < 0), 1.0, 0.0)))
        return shift
    likelihoods, top = scratch.likelihoods, zero(scratch.likelihoods)
    for state in range(layer.states):
        likelihood = splat(0.0), where((codes == state) | (codes < 0), 0.0, -math.inf)
        if soft:
            put(likelihoods, state, likelihood)
            for lane in range(WIDTH):
                if cells.codes[column, row + lane] < MISSING:
                    likelihoods[state, 1, lane] = cells.soft[state - 2 - cells.codes[column, row + lane]]
            likelihood = get(likelihoods, state)
        if informed:
            copy = layer.first_number + state * layer.numbers
            likelihood = times(likelihood, condition(tables, layer, copy, scratch.space))
        put(likelihoods, state, likelihood)
        top = wide_max(top, likelihood)
    for state in range(layer.states):
        likelihood = get(likelihoods, state)
        if work.ndim == 2:
            # Fewer matches count for nothing, unless all else is 0, and then the row is unsure.
            put(work, scratch.free + state, where(likelihood[0] == top[0], exp(likelihood[1] - top[1]), 0.0))
        else:
            put(work, scratch.free + state, likelihood)
    return top if work.ndim == 2 else shift


@inlined
def _pair_outflows(tables: Tables, layer: Any, work: Buffer, free: int) -> None:
    """pair = likelihood(state) × ∏ outflow(successor)."""
    at = np.uint64(layer.first_link)
    for pair in range(layer.pair_slot, layer.pair_slot + layer.pairs):
        product = get(work, free + tables.links[at])
        for link in range(at + np.uint64(1), at + np.uint64(layer.links)):
            product = times(product, get(work, tables.links[link]))
        put(work, pair, product)
        at += np.uint64(layer.links)


@inlined
def _node_outflows(tables: Tables, layer: Any, work: Buffer, maximise: Flag) -> None:
    """outflow(node) = Σ weight × pair, over the node's edges."""
    pairs = work[layer.pair_slot :]
    for node in range(layer.node_slot, layer.node_slot + layer.nodes):
        outflow = zero(work)
        edges = range(np.uint64(tables.edge_starts[node]), np.uint64(tables.edge_starts[node + 1]))
        if maximise:
            for e in edges:
                outflow = best(outflow, weighted(get(pairs, tables.edge_pairs[e]), tables.edge_weights[e]))
        else:
            for e in edges:
                outflow = plus(outflow, weighted(get(pairs, tables.edge_pairs[e]), tables.edge_weights[e]))
        put(work, node, outflow)


@inlined
def _extremes(layer: Any, work: Floats) -> tuple[Any, Any]:
    top, bottom = splat(0.0), splat(math.inf)
    for slot in range(layer.node_slot, layer.node_slot + layer.nodes):
        top, bottom = larger(top, load(work, slot)), smaller(bottom, load(work, slot))
    return top, bottom
