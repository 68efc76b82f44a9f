"""The downward pass: flows, and the posteriors and expected statistics that they give.

A flow is inflow × outflow / evidence: the posterior probability of passing through a node or a pair.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cgpdg.arrays import Bools, Floats, Ints
from cgpdg.engine.arithmetic import Buffer, get, lift, lower, over, plus, put, times, weighted, zero
from cgpdg.engine.gaussian import (
    COVARIANCE,
    MEAN,
    MIXED_MEAN,
    MIXED_SPREAD,
    SPREAD,
    SUM,
    Space,
    condition,
    moments,
    observe,
)
from cgpdg.engine.jit import inlined, kernel, step
from cgpdg.engine.layout import CONSTANT, HEAD, VARIANCE, WIDTH, Cells, Tables
from cgpdg.engine.upward import SCALE, Scratch, make_scratch, outflows
from cgpdg.engine.vector import Lanes, load, some, splat, store, total, where

MATCHES, LOG_EVIDENCE, FIRST_ANSWER = range(3)


class Answers(NamedTuple):
    """Where to write, with a column for each row of evidence from `offset` on.

    `slot[key]` is the first row of `out` for a key, or -1: a row for each state, or a mean and a variance.
    The rows MATCHES and LOG_EVIDENCE are always written.
    """

    slot: Ints
    out: Floats
    offset: int


class Counts(NamedTuple):
    """Expected statistics to add to, if there are `row_weights`.

    `edges` is laid out as the edge weights. `moments` is laid out as the numbers: for each member, the
    sums of d, d² and d times the d of each variable in its context, where d is the distance from `centres`.
    """

    row_weights: Floats
    centres: Floats
    edges: Floats
    moments: Floats


@kernel
def infer(tables: Tables, cells: Cells, rows: tuple[int, int], work: Buffer, answers: Answers, counts: Counts) -> None:
    """Run both passes on a range of rows, which begins a tile."""
    scratch = make_scratch(tables)
    counting = len(counts.row_weights) > 0
    wanted = np.zeros(len(tables.layers), np.bool_)
    _mark_wanted(tables, answers.slot, counting, wanted)
    for row in range(rows[0], rows[1], WIDTH):
        matches, log_evidence = outflows(tables, cells, row, work, scratch, np.bool_(False))
        store(answers.out, MATCHES, answers.offset + row, matches)
        store(answers.out, LOG_EVIDENCE, answers.offset + row, log_evidence)
        source = where(log_evidence > -math.inf, load(counts.row_weights, row) if counting else splat(1.0), 0.0)
        if wanted[0] and some(source > 0.0):
            _flows(tables, cells, row, work, scratch, source, wanted, answers, counts)


@inlined
def _mark_wanted(tables: Tables, slot: Ints, everything: bool, wanted: Bools) -> None:
    for v in range(len(wanted) - 1, -1, -1):
        layer = tables.layers[v]
        wanted[v] |= everything or slot[layer.variable] >= 0
        for j in range(layer.first_member, layer.first_member + layer.members):
            wanted[v] |= slot[tables.members[j].variable] >= 0
        wanted[max(layer.parent, 0)] |= wanted[v]


@inlined
def _flows(
    tables: Tables,
    cells: Cells,
    row: int,
    work: Buffer,
    scratch: Scratch,
    source: Lanes,
    wanted: Bools,
    answers: Answers,
    counts: Counts,
) -> None:
    """Replace the outflow of each wanted pair by its flow, and write what follows from that."""
    put(work, tables.layers[0].pair_slot, lift(work, source))
    for v in range(1, len(wanted)):
        if not wanted[v]:
            continue
        layer = tables.layers[v]
        _node_flows(tables, layer, work, scratch.free)
        _pair_flows(tables, layer, work, scratch.free, lift(work, load(scratch.per_layer, SCALE, v)), counts)
        if answers.slot[layer.variable] >= 0:
            _state_flows(tables, layer, work, answers.out[answers.slot[layer.variable] :], answers.offset + row)
        if layer.members:
            _block_flows(tables, layer, cells, row, work, scratch.space, answers, counts)


@inlined
def _node_flows(tables: Tables, layer: Any, work: Buffer, free: int) -> None:
    """flow(node) = Σ flow(pair), over the parent's pairs that lead to it. They go in the free slots."""
    parent = tables.layers[layer.parent]
    for node in range(layer.nodes):
        put(work, free + node, zero(work))
    at = np.uint64(parent.first_link + layer.link)
    for pair in range(parent.pair_slot, parent.pair_slot + parent.pairs):
        slot = free - layer.node_slot + tables.links[at]
        put(work, slot, plus(get(work, slot), get(work, pair)))
        at += np.uint64(parent.links)


@inlined
def _pair_flows(tables: Tables, layer: Any, work: Buffer, free: int, scale: Any, counts: Counts) -> None:
    """flow(pair) = pair × Σ weight × flow(node) / outflow(node), over the edges that share the pair."""
    pairs, inflows = work[layer.pair_slot :], work[free + layer.nodes :]
    for pair in range(layer.pairs):
        put(inflows, pair, zero(work))
    for node in range(layer.node_slot, layer.node_slot + layer.nodes):
        inflow = over(times(get(work, free - layer.node_slot + node), scale), get(work, node))
        edges = range(np.uint64(tables.edge_starts[node]), np.uint64(tables.edge_starts[node + 1]))
        for e in edges:
            pair = tables.edge_pairs[e]
            put(inflows, pair, plus(get(inflows, pair), weighted(inflow, tables.edge_weights[e])))
        if len(counts.row_weights):
            for e in edges:
                flow = times(weighted(inflow, tables.edge_weights[e]), get(pairs, tables.edge_pairs[e]))
                counts.edges[e] += total(lower(flow))
    for pair in range(layer.pairs):
        put(pairs, pair, times(get(pairs, pair), get(inflows, pair)))


@inlined
def _state_flows(tables: Tables, layer: Any, work: Buffer, out: Floats, row: int) -> None:
    """P(state | evidence) = Σ flow(pair), over the pairs of that state."""
    for state in range(layer.states):
        store(out, state, row, 0.0)
    for pair in range(layer.pairs):
        state = tables.links[layer.first_link + pair * layer.links]
        store(out, state, row, load(out, state, row) + lower(get(work, layer.pair_slot + pair)))


@step
def _block_flows(
    tables: Tables,
    layer: Any,
    cells: Cells,
    row: int,
    work: Buffer,
    space: Space,
    answers: Answers,
    counts: Counts,
) -> None:
    """Mix the copies' posteriors by their flows, by the law of total variance."""
    each = space.each
    observe(tables, layer, cells, row, space)
    for j in range(layer.members):
        store(each, MIXED_MEAN, j, 0.0)
        store(each, MIXED_SPREAD, j, 0.0)
    so_far = splat(0.0)
    for copy in range(layer.states):
        flow = lower(get(work, layer.pair_slot + copy))
        if not some(flow > 0.0):
            continue
        # Conditioning again is cheaper than holding every copy's posterior out of cache.
        first = layer.first_number + copy * layer.numbers
        condition(tables, layer, first, space)
        moments(tables, layer, space)
        if len(counts.row_weights):
            _count_moments(tables, layer, space, flow, counts.centres[first:], counts.moments[first:])
            continue
        old, new = (
            where(flow > 0.0, so_far / (so_far + flow), 1.0),
            where(flow > 0.0, flow / (so_far + flow), 0.0),
        )
        so_far += flow
        for j in range(layer.members):
            gap = load(each, MEAN, j) - load(each, MIXED_MEAN, j)
            spread = old * load(each, MIXED_SPREAD, j) + new * load(each, SPREAD, j) + (old * gap) * (new * gap)
            store(each, MIXED_MEAN, j, load(each, MIXED_MEAN, j) + new * gap)
            store(each, MIXED_SPREAD, j, spread)
    for j in range(layer.members):
        slot = answers.slot[tables.members[layer.first_member + j].variable]
        if slot >= 0:
            store(answers.out, slot, answers.offset + row, load(each, MIXED_MEAN, j))
            store(answers.out, slot + 1, answers.offset + row, load(each, MIXED_SPREAD, j))


@inlined
def _count_moments(tables: Tables, layer: Any, space: Space, flow: Lanes, centres: Floats, sums: Floats) -> None:
    for j in range(layer.members):
        member = tables.members[layer.first_member + j]
        d = load(space.each, MEAN, j) - centres[member.row + CONSTANT]
        store(space.each, SUM, j, d)
        sums[member.row + CONSTANT] += total(flow * d)
        sums[member.row + VARIANCE] += total(flow * (d * d + load(space.each, SPREAD, j)))
        for i in range(member.width):
            other, at = (
                load(space.each, SUM, tables.contexts[member.first_context + i]),
                member.row + HEAD + i,
            )
            sums[at] += total(flow * (d * other + load(space.rows, COVARIANCE, at)))
