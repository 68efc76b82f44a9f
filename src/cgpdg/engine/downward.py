"""The downward pass: flows, and the posteriors and expected statistics that they give.

A flow is inflow × outflow / evidence: the posterior probability of passing through a node or an edge.
The inflows here are already divided by the evidence.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.engine.conditioning import (
    COVARIANCE,
    MEAN,
    MIXED_MEAN,
    MIXED_SPREAD,
    OWN,
    SPREAD,
    SUM,
    Space,
    condition,
    copy_rows,
    known_moments,
    moments,
    observe,
    regressors_are_known,
)
from cgpdg.engine.layout import CONSTANT, HEAD, ONE, VARIANCE, WIDTH, Cells, Tables
from cgpdg.engine.program import LEFT, RIGHT, Program
from cgpdg.engine.simd.arithmetic import Buffer, get, lift, lower, over, put, times, weighted
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel, step
from cgpdg.engine.simd.loops import few, span
from cgpdg.engine.simd.vector import Lanes, expect_store, load, smaller, some, splat, store, total, where
from cgpdg.engine.sums import run_sums
from cgpdg.engine.upward import SCALE, SEEN, Scratch, make_scratch, outflows

MATCHES, LOG_EVIDENCE, FIRST_ANSWER = range(3)

# The pass stops at a gate to write a leaf's answers, or else to rescale or count and then do some runs.
_STOP = np.dtype([("gate", "u8"), ("first_run", "i8"), ("last_run", "i8")], align=True)


class Answers(NamedTuple):
    """Where to write, with a column for each row of evidence from `offset` on.

    `slot[key]` is the first row of `out` for a key, or -1: a row for each state, or a mean and a variance.
    If a block's own key has a slot, a member's has its mean under each copy, and then its variance under each.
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
def infer(
    tables: Tables,
    program: Program,
    cells: Cells,
    rows: tuple[int, int],
    work: Buffer,
    answers: Answers,
    counts: Counts,
) -> None:
    """Run both passes on a range of rows, which begins a tile."""
    counting = len(counts.row_weights) > 0
    wanted = np.zeros(len(tables.gates), np.bool_)
    _mark_wanted(tables, answers.slot, counting, wanted)
    scratch = make_scratch(tables, wanted[-1])
    stops = np.empty(len(tables.gates), _STOP)
    needs = np.zeros(len(tables.gates), np.bool_)
    n_stops = 0
    for row in range(rows[0], rows[1], WIDTH):
        checkpoint()
        matches, log_evidence = outflows(tables, program, cells, row, work, scratch, np.bool_(False))
        store(answers.out, MATCHES, answers.offset + row, matches)
        store(answers.out, LOG_EVIDENCE, answers.offset + row, log_evidence)
        source = where(log_evidence > -math.inf, load(counts.row_weights, row) if counting else splat(1.0), 0.0)
        if wanted[-1] and some(source > 0.0):
            if _mark_needs(tables, scratch, wanted, counting, needs) or not n_stops:
                n_stops = _list_stops(tables, program, wanted, needs, counting, stops)
            _flows(tables, program, cells, row, work, scratch, source, stops[:n_stops], answers, counts)


@inlined
def _mark_wanted(tables: Tables, slot: Ints, everything: bool, wanted: Bools) -> None:
    """The leaves that have an answer to write, and all gates above them."""
    for g in range(1, len(wanted)):
        gate = tables.gates[g]
        layer = tables.layers[gate.layer]
        if gate.is_leaf:
            wanted[g] = everything or slot[layer.variable] >= 0
            for j in range(layer.first_member, layer.first_member + layer.members):
                wanted[g] |= slot[tables.members[j].variable] >= 0
        else:
            wanted[g] = wanted[gate.left] or wanted[gate.right]


@inlined
def _mark_needs(tables: Tables, scratch: Scratch, wanted: Bools, everything: bool, needs: Bools) -> bool:
    """Mark the wanted leaves that some row has not seen, as only those need inflows. Says whether that is a change."""
    has_changed = False
    for i in few(0, len(scratch.stops)):
        g = np.uint64(scratch.stops[i])
        if tables.gates[g].is_leaf:
            is_needed = wanted[g] & (everything | (not scratch.marks[SEEN, g]))
            has_changed |= is_needed != needs[g]
            needs[g] = is_needed
    return has_changed


@step
def _list_stops(tables: Tables, program: Program, wanted: Bools, needs: Bools, counting: bool, stops: Array) -> int:
    """Where the pass has more to do than to go on with the next run."""
    for g in range(1, len(needs)):
        if not tables.gates[g].is_leaf:
            needs[g] = needs[tables.gates[g].left] | needs[tables.gates[g].right]
    n_stops = 0
    latest = 0  # the last stop that has runs. The first is the root's, which is guarded
    for g in tables.order:
        gate = tables.gates[g]
        if not (wanted[g] if gate.is_leaf else needs[g]):
            continue
        first = program.spans[g, LEFT, 0 if needs[gate.left] else 1]
        last = program.spans[g, RIGHT, 1 if needs[gate.right] else 0]
        if gate.is_leaf or gate.is_guarded or (counting and gate.layer) or first != stops[latest].last_run:
            stops[n_stops].gate = g
            stops[n_stops].first_run = first
            latest = latest if gate.is_leaf else n_stops
            n_stops += 1
        if not gate.is_leaf:
            stops[latest].last_run = last
    return n_stops


@inlined
def _flows(
    tables: Tables,
    program: Program,
    cells: Cells,
    row: int,
    work: Buffer,
    scratch: Scratch,
    source: Lanes,
    stops: Array,
    answers: Answers,
    counts: Counts,
) -> None:
    """Find the inflows that are needed, and write what follows from them."""
    root = tables.gates[-1]
    put(work, root.inflow_slot, over(lift(work, source), get(work, root.slot)))
    for i in few(0, len(stops)):
        checkpoint()
        g = stops[i].gate
        gate = tables.gates[g]
        inflows = span(work, gate.inflow_slot, gate.nodes)
        if not gate.is_leaf:
            for node in range(gate.nodes if scratch.marks[SCALE, g] else 0):
                put(inflows, node, times(get(inflows, node), lift(work, load(scratch.per_gate, SCALE, g))))
            if len(counts.row_weights) and gate.layer:
                _count_edges(tables, gate, work, inflows, counts.edges)
            run_sums(program, stops[i].first_run, stops[i].last_run, work, np.bool_(False))
            continue
        layer = tables.layers[np.uint64(gate.layer)]
        likelihoods = span(work, gate.slot, gate.nodes)
        slot = answers.slot[np.uint64(layer.variable)]
        if slot >= 0:
            _write_posterior(
                inflows, likelihoods, scratch.marks[SEEN, g], span(answers.out, slot, gate.nodes), answers.offset + row
            )
        if layer.members:
            _block_flows(tables, layer, cells, row, inflows, likelihoods, scratch, answers, counts)


@inlined
def _write_posterior(inflows: Buffer, likelihoods: Buffer, is_seen: bool, out: Floats, column: int) -> None:
    """P(state | evidence) = inflow(state) × likelihood(state). Rounding takes none past 1, nor a sure one below."""
    whole = splat(0.0)
    for state in few(0, 0 if is_seen else len(inflows)):
        whole += lower(times(get(inflows, state), get(likelihoods, state)))
    for state in few(0, len(inflows)):
        if is_seen:
            store(out, state, column, lower(get(likelihoods, state)))
        else:
            flow = lower(times(get(inflows, state), get(likelihoods, state)))
            store(out, state, column, where(flow == whole, 1.0, smaller(splat(1.0), flow)))
        expect_store(out, state, column + WIDTH)  # too many rows for the processor to follow


@step
def _count_edges(tables: Tables, gate: Any, work: Buffer, inflows: Buffer, counts: Floats) -> None:
    """flow(edge) = inflow(node) × weight × outflow(left) × outflow(right), summed over the rows."""
    starts = span(tables.edge_starts, gate.slot, gate.nodes + 1)
    lefts = work[tables.gates[gate.left].slot :]
    rights = work[tables.gates[gate.right].slot :]
    has_left = gate.left != ONE
    for node in range(len(inflows)):
        if work.ndim == 3:
            checkpoint()
        inflow = get(inflows, node)
        for e in few(starts[node], starts[node + 1]):
            edge = tables.edges[e]
            flow = times(inflow, get(rights, edge.right))
            if has_left:
                flow = times(flow, get(lefts, edge.left))
            counts[e] += (
                total(lower(flow)) * edge.weight if work.ndim == 2 else total(lower(weighted(flow, edge.weight)))
            )


@step
def _block_flows(
    tables: Tables,
    layer: Any,
    cells: Cells,
    row: int,
    inflows: Buffer,
    likelihoods: Buffer,
    scratch: Scratch,
    answers: Answers,
    counts: Counts,
) -> None:
    """Mix the copies' posteriors by their flows, by the law of total variance."""
    space = scratch.space
    each = space.each
    was_conditioned = observe(tables, layer, cells, row, space) and layer.members > 1
    for j in range(layer.members):
        store(each, MIXED_MEAN, j, 0.0)
        store(each, MIXED_SPREAD, j, 0.0)
    is_known = regressors_are_known(tables, layer, space)
    for at in range(layer.numbers if is_known and len(counts.row_weights) else 0):
        store(space.rows, COVARIANCE, at, 0.0)
    by_copy = answers.slot[layer.variable] >= 0
    so_far = splat(0.0)
    for copy in range(layer.states):
        checkpoint()
        flow = lower(times(get(inflows, copy), get(likelihoods, copy)))
        if not (by_copy or some(flow > 0.0)):
            continue
        first = layer.first_number + copy * layer.numbers
        if is_known:
            known_moments(tables, layer, first, space)
        else:
            if was_conditioned and first + layer.numbers <= len(scratch.kept):
                copy_rows(scratch.kept[first:], space.rows[OWN], layer.numbers)
            else:
                condition(tables, layer, first, space)
            moments(tables, layer, space)
        if len(counts.row_weights):
            count_moments(tables, layer, space, flow, counts.centres[first:], counts.moments[first:])
            continue
        if by_copy:
            _write_moments(tables, layer, each[MEAN], each[SPREAD], answers, copy, layer.states, row)
            continue
        old = where(flow > 0.0, so_far / (so_far + flow), 1.0)
        new = where(flow > 0.0, flow / (so_far + flow), 0.0)
        so_far += flow
        for j in few(0, layer.members):
            gap = load(each, MEAN, j) - load(each, MIXED_MEAN, j)
            spread = old * load(each, MIXED_SPREAD, j) + new * load(each, SPREAD, j) + (old * gap) * (new * gap)
            store(each, MIXED_MEAN, j, load(each, MIXED_MEAN, j) + new * gap)
            store(each, MIXED_SPREAD, j, spread)
    if not by_copy:
        _write_moments(tables, layer, each[MIXED_MEAN], each[MIXED_SPREAD], answers, np.int64(0), np.int64(1), row)


@inlined
def _write_moments(
    tables: Tables, layer: Any, means: Floats, spreads: Floats, answers: Answers, copy: Any, n_copies: Any, row: int
) -> None:
    for j in range(layer.members):
        slot = answers.slot[tables.members[layer.first_member + j].variable]
        if slot >= 0:
            store(answers.out, slot + copy, answers.offset + row, load(means, j))
            store(answers.out, slot + n_copies + copy, answers.offset + row, load(spreads, j))


@inlined
def count_moments(tables: Tables, layer: Any, space: Space, flow: Lanes, centres: Floats, sums: Floats) -> None:
    for j in range(layer.members):
        member = tables.members[layer.first_member + j]
        d = load(space.each, MEAN, j) - centres[member.row + CONSTANT]
        store(space.each, SUM, j, d)
        sums[member.row + CONSTANT] += total(flow * d)
        sums[member.row + VARIANCE] += total(flow * (d * d + load(space.each, SPREAD, j)))
        for i in few(0, member.width):
            other = load(space.each, SUM, tables.contexts[member.first_context + i])
            at = member.row + HEAD + i
            sums[at] += total(flow * (d * other + load(space.rows, COVARIANCE, at)))
