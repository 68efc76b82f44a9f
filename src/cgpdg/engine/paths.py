"""Following one path down the graph for each row: a random one, or the likeliest."""

import math
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.downward import LOG_EVIDENCE, MATCHES
from cgpdg.engine.layout import WIDTH, Cells, Tables
from cgpdg.engine.program import Program
from cgpdg.engine.simd.arithmetic import Buffer, share
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.engine.simd.vector import store
from cgpdg.engine.upward import SCALE, make_scratch, outflows


@inlined
def uniform(seed: int, counter: int) -> float:
    """Draw number `counter` of a SplitMix64 stream, so that no draw depends on which thread takes it."""
    z = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel
def follow(
    tables: Tables,
    program: Program,
    cells: Cells,
    rows: tuple[int, int],
    work: Buffer,
    seed: int,
    out: Floats,
    states: Ints,
) -> None:
    """Write `states[layer, draw, row]`: posterior draws or, with a negative seed, the likeliest path."""
    scratch = make_scratch(tables, np.bool_(False))
    reached = np.zeros((len(tables.gates), WIDTH), np.int64)  # the node of each gate
    _, n_draws, n_rows = states.shape
    for row in range(rows[0], rows[1], WIDTH):
        checkpoint()
        matches, log_evidence = outflows(tables, program, cells, row, work, scratch, seed < 0)
        store(out, MATCHES, row, matches)
        store(out, LOG_EVIDENCE, row, log_evidence)
        for draw in range(n_draws):
            for g in tables.order:
                checkpoint()
                gate = tables.gates[g]
                for lane in range(WIDTH):
                    if not out[LOG_EVIDENCE, row + lane] > -math.inf:
                        continue
                    if gate.is_leaf:
                        states[gate.layer, draw, row + lane] = reached[g, lane]
                        continue
                    slot = gate.slot + reached[g, lane]
                    edge = np.int64(tables.edge_starts[slot])
                    if tables.edge_starts[slot + 1] > edge + 1:
                        u = -1.0 if seed < 0 else uniform(seed, (gate.layer * n_draws + draw) * n_rows + row + lane)
                        scale = scratch.per_gate[SCALE, g, lane] if scratch.marks[SCALE, g] else 1.0
                        edge = _pick(tables, gate, work, slot, lane, u, scale)
                    reached[gate.left, lane] = tables.edges[edge].left
                    reached[gate.right, lane] = tables.edges[edge].right


@inlined
def _pick(tables: Tables, gate: Any, work: Buffer, slot: int, lane: int, u: float, scale: float) -> Any:
    """The edge of a node at which the posterior passes u or, if u is negative, its likeliest edge."""
    maximise = u < 0
    first_left, first_right = tables.gates[gate.left].slot, tables.gates[gate.right].slot
    edge: Any = np.int64(tables.edge_starts[slot])
    top = 0.0
    for e in range(edge, np.int64(tables.edge_starts[slot + 1])):
        left, right = first_left + tables.edges[e].left, first_right + tables.edges[e].right
        mass = tables.edges[e].weight * scale * share(work, left, right, slot, lane)
        if (mass > top) if maximise else (mass > 0.0) & (u >= 0.0):
            edge, top = e, mass
        u -= mass
    return edge
