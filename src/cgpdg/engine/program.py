"""Both passes' arithmetic, listed in the order in which `engine.sums` runs it.

Each outflow, and each inflow of either child, is a sum of *terms*: weight × one slot × another. Sums whose terms
have one operand in common make a *bundle*, which loads that operand once. Bundles of one shape make a *run*, whose
loops have the same length each time, so that the processor foresees their ends.
"""

from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.limits import check_memory
from cgpdg.engine.hashing import clear, hash_table, stirred
from cgpdg.engine.layout import ONE, Tables
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel, step
from cgpdg.engine.simd.loops import few

BAND = 3  # the most sums in a bundle; with more, AVX2 runs out of registers
_BYTES_PER_EDGE = 44  # three terms, each with a weight and one or two slots

RUN = np.dtype(
    [
        ("size", "u2"),  # the sums in each bundle
        ("has_own", "u2"),  # whether a term has a second operand, which it does not share
        ("degree", "u4"),  # the terms of each sum
        ("bundles", "i8"),
        ("first_slot", "i8"),
        ("first_weight", "i8"),
    ],
    align=True,
)

# A gate's *sides* are its own nodes and those of each child. An edge has an end on each.
NODE, LEFT, RIGHT, N_SIDES = range(4)


class Program(NamedTuple):
    """The runs from `spans[g, side, 0]` to `spans[g, side, 1]` give gate g's outflows, or a child's inflows.

    For each term of a bundle in turn, `slots` has the shared operand and each sum's own, and `weights` has each sum's
    weight. Then `slots` says where the sums go.
    """

    spans: Ints
    runs: Array
    slots: Ints
    weights: Floats


class _Listing(NamedTuple):
    """Scratch memory: the terms of one side's sums, and their bundles."""

    starts: Ints  # of each sum's terms
    operands: Ints  # two for each term, first that of the larger gate
    weights: Floats
    table: Ints
    lasts: Ints  # for the first of the sums that share an operand, the last so far
    nexts: Ints  # for each sum, the next that shares its operand
    counts: Ints  # how many share it, from this one on
    shared: Ints  # which of the two operands that is
    bundles: Ints  # each by its first sum, in order of shape
    shapes: Ints  # where those of each shape go
    ends: Ints  # of the runs, the slots and the weights so far


def program_of(tables: Tables) -> Program:
    """The program of scheduled tables."""
    check_memory(_BYTES_PER_EDGE * len(tables.edges), "Running this graph", "Ask about fewer variables")
    gates = tables.gates
    most_nodes = gates["nodes"].max()
    most_edges = int((tables.edge_starts[gates["slot"] + gates["nodes"]] - tables.edge_starts[gates["slot"]]).max())
    n_sums = 2 * len(tables.edge_starts)
    n_terms = N_SIDES * len(tables.edges)
    program = Program(
        np.zeros((len(gates), N_SIDES, 2), np.int64),
        np.empty(n_sums, RUN),
        np.empty(2 * n_terms + n_sums, np.uint32),
        np.empty(n_terms),
    )
    lasts, nexts, counts, shared, bundles = np.empty((5, most_nodes), np.int32)
    listing = _Listing(
        starts=np.empty(most_nodes + 2, np.uint32),
        operands=np.empty((most_edges, 2), np.uint32),
        weights=np.empty(most_edges),
        table=hash_table(most_nodes),
        lasts=lasts,
        nexts=nexts,
        counts=counts,
        shared=shared,
        bundles=bundles,
        shapes=np.empty(BAND * (most_edges + 1) + 1, np.uint32),
        ends=np.zeros(3, np.int64),
    )
    _write_program(tables, program, listing)
    for array, end in zip(program[1:], listing.ends, strict=True):
        array.resize(end, refcheck=False)
    return program


@kernel
def _write_program(tables: Tables, program: Program, listing: _Listing) -> None:
    n_gates = len(tables.order)
    for turn in range(2 * n_gates):
        is_upward = turn < n_gates
        g = tables.order[n_gates - 1 - turn if is_upward else turn - n_gates]
        gate = tables.gates[g]
        for side in range(NODE if is_upward else LEFT, LEFT if is_upward else N_SIDES):
            checkpoint()
            program.spans[g, side, 0] = listing.ends[0]
            has_left = gate.left != ONE
            if not gate.is_leaf and (has_left or side != LEFT):
                target = tables.gates[g if side == NODE else gate.left if side == LEFT else gate.right]
                _list_terms(tables, gate, side, target.nodes, listing)
                _find_sharers(listing, target.nodes, 1 + has_left)
                n_bundles = _sort_bundles(listing, target.nodes)
                _write_runs(program, listing, n_bundles, target.slot if is_upward else target.inflow_slot, has_left)
            program.spans[g, side, 1] = listing.ends[0]


@step
def _list_terms(tables: Tables, gate: Any, side: int, n_sums: int, listing: _Listing) -> None:
    """Sort a gate's edges by their ends on one side, by counting. Their other two ends are the operands."""
    left, right = tables.gates[gate.left], tables.gates[gate.right]
    starts = listing.starts  # each sum's count stands two places on, and its next term one place on
    for i in range(n_sums + 2):
        starts[i] = 0
    for node in range(gate.nodes):
        for e in few(tables.edge_starts[gate.slot + node], tables.edge_starts[gate.slot + node + 1]):
            starts[np.uint64(_end(tables.edges[e], node, side) + 2)] += 1
    for i in range(n_sums):
        starts[i + 2] += starts[i + 1]
    larger, smaller = (RIGHT, LEFT) if side == NODE else (NODE, RIGHT if side == LEFT else LEFT)
    sizes = gate.nodes, left.nodes, right.nodes
    if sizes[larger] < sizes[smaller]:
        larger, smaller = smaller, larger
    firsts = gate.inflow_slot, left.slot, right.slot
    first_larger, first_smaller = firsts[larger], firsts[smaller]
    for node in range(gate.nodes):
        checkpoint()
        for e in few(tables.edge_starts[gate.slot + node], tables.edge_starts[gate.slot + node + 1]):
            edge = tables.edges[e]
            place = np.uint64(_end(edge, node, side) + 1)
            term = starts[place]
            starts[place] += 1
            listing.operands[term, 0] = first_larger + _end(edge, node, larger)
            listing.operands[term, 1] = first_smaller + _end(edge, node, smaller)
            listing.weights[term] = edge.weight


@inlined
def _end(edge: Any, node: int, side: int) -> Any:
    return node if side == NODE else np.int64(edge.left if side == LEFT else edge.right)


@step
def _find_sharers(listing: _Listing, n_sums: int, n_operands: int) -> None:
    """Link the sums that have the same first operands, and then those of the rest that have the same second ones."""
    starts = listing.starts
    for i in range(n_sums):
        listing.counts[i] = 1
    for operand in range(n_operands):
        mask = clear(listing.table, n_sums)
        for i in few(0, n_sums):
            checkpoint()
            if listing.counts[i] != 1:
                continue
            digest = np.uint64(0)
            for term in few(starts[i], starts[i + 1]):
                digest = stirred(digest, listing.operands[term, operand])
            place = np.int64(digest) & mask
            while listing.table[place] >= 0 and not _share(listing, i, listing.table[place], operand):
                place = (place + 1) & mask
            if listing.table[place] < 0:
                listing.table[place] = i
            else:
                listing.nexts[listing.lasts[listing.table[place]]] = i
                listing.counts[i] = 0
            first = listing.table[place]
            listing.counts[first] += first != i
            listing.lasts[first] = i
            listing.shared[i] = operand


@inlined
def _share(listing: _Listing, i: int, j: int, operand: int) -> bool:
    if _degree(listing, i) != _degree(listing, j):
        return False
    same = True
    for t in few(0, _degree(listing, i)):
        same &= listing.operands[listing.starts[i] + t, operand] == listing.operands[listing.starts[j] + t, operand]
    return same


@inlined
def _degree(listing: _Listing, i: int) -> Any:
    return np.int64(listing.starts[i + 1] - listing.starts[i])


@step
def _sort_bundles(listing: _Listing, n_sums: int) -> int:
    """Cut each set of sharers into bundles of like size, and sort those by shape, by counting."""
    counts, shapes = listing.counts, listing.shapes
    n_shapes = 0
    for i in range(n_sums):
        if counts[i] > BAND:
            size = BAND - (counts[i] == BAND + 1)  # so as to leave no sum alone
            rest = i
            for _ in few(0, size):
                rest = listing.nexts[rest]
            counts[rest] = counts[i] - size
            counts[i] = size
        while n_shapes <= _shape(listing, i) + 1:
            shapes[n_shapes] = 0
            n_shapes += 1
        shapes[_shape(listing, i) + 1] += counts[i] > 0
    for shape in range(1, n_shapes):
        shapes[shape] += shapes[shape - 1]
    for i in range(n_sums):
        if counts[i]:
            listing.bundles[shapes[_shape(listing, i)]] = i
            shapes[_shape(listing, i)] += 1
    return int(shapes[n_shapes - 1])


@inlined
def _shape(listing: _Listing, i: int) -> Any:
    return BAND * _degree(listing, i) + listing.counts[i] % BAND


@step
def _write_runs(program: Program, listing: _Listing, n_bundles: int, first_target: int, has_own: bool) -> None:
    n_runs, n_slots, n_weights = listing.ends[0], listing.ends[1], listing.ends[2]
    shape = -1
    for first in listing.bundles[:n_bundles]:
        checkpoint()
        size = listing.counts[first]
        degree = _degree(listing, first)
        shared = listing.shared[first]
        if _shape(listing, first) != shape:
            shape = _shape(listing, first)
            run = program.runs[n_runs]
            run.size = size
            run.has_own = has_own
            run.degree = degree
            run.bundles = 0
            run.first_slot = n_slots
            run.first_weight = n_weights
            n_runs += 1
        program.runs[n_runs - 1].bundles += 1
        stride = 1 + size * has_own
        i = first
        for member in few(0, size):
            for t in few(0, degree):
                term = np.uint64(listing.starts[i] + t)
                program.slots[np.uint64(n_slots + t * stride)] = listing.operands[term, shared]
                if has_own:
                    program.slots[np.uint64(n_slots + t * stride + 1 + member)] = listing.operands[term, 1 - shared]
                program.weights[np.uint64(n_weights + t * size + member)] = listing.weights[term]
            program.slots[n_slots + degree * stride + member] = first_target + i
            i = listing.nexts[i]
        n_slots += degree * stride + size
        n_weights += degree * size
    listing.ends[0], listing.ends[1], listing.ends[2] = n_runs, n_slots, n_weights
