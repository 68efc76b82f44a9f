"""The upward pass: the outflow of every node, for a tile of 16 rows.

The plain outflows of a guarded gate are rescaled if they grow small, and a bound on what underflow may have lost goes
up with them. The bound is dropped where it is negligible beside every node of a gate. A row whose bound reaches the
top is *unsure*: it is impossible or needs the wide arithmetic, and gets NaN.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.engine.conditioning import (
    OWN,
    Space,
    condition,
    copy_rows,
    known_density,
    make_space,
    observe,
    regressors_are_known,
)
from cgpdg.engine.layout import CEILING, MISSING, ONE, WIDTH, Cells, Tables
from cgpdg.engine.program import NODE, Program
from cgpdg.engine.simd.arithmetic import Buffer, Wide, get, lift, put, times, wide_max, zero
from cgpdg.engine.simd.elementary import LOG_2, exp, log
from cgpdg.engine.simd.jit import Flag, allocating, checkpoint, inlined, step
from cgpdg.engine.simd.loops import few, span
from cgpdg.engine.simd.vector import (
    Lanes,
    expect_load,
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
from cgpdg.engine.sums import run_sums

_UNDERFLOW = 1e-295  # more than all the gates that are not rescaled can lose
_FLOOR = 1e-30  # a gate is rescaled when its largest outflow falls below this
_NEGLIGIBLE = 1e-17
_MOST_KEPT = 1 << 16  # 8 MB; out of cache, conditioning again is as fast

SCALE, LOST, SEEN = range(3)


class Scratch(NamedTuple):
    """What the passes need beside the work buffer."""

    stops: Ints  # the leaves and the guarded gates, children first. The sums between them need no attention
    per_gate: Floats  # what its outflows were multiplied by, and the bound that was sent up to it
    marks: Bools  # whether each of those is there, as few are, and whether it is a leaf that every row has seen
    likelihoods: Floats  # wide numbers, one for each state
    space: Space
    kept: Floats  # the conditioned regressions of the first copies, laid out as the numbers


@allocating
def make_scratch(tables: Tables, keep: Flag) -> Scratch:
    """Scratch memory for one thread, which may `keep` what the downward pass would have to compute again."""
    most_states = 0
    for layer in tables.layers:
        most_states = layer.states if layer.states > most_states else most_states
    stops = np.empty(len(tables.order), np.int64)
    n_stops = 0
    for g in tables.order[::-1]:
        stops[n_stops] = g
        n_stops += tables.gates[g].is_leaf | tables.gates[g].is_guarded
    per_gate = np.empty((2, len(tables.gates), WIDTH))
    marks = np.zeros((3, len(tables.gates)), np.bool_)
    likelihoods = np.empty((most_states, 2, WIDTH))
    kept = np.empty((min(len(tables.numbers), _MOST_KEPT) * keep, WIDTH))
    return Scratch(stops[:n_stops], per_gate, marks, likelihoods, make_space(tables), kept)


@inlined
def outflows(
    tables: Tables, program: Program, cells: Cells, row: int, work: Buffer, scratch: Scratch, maximise: Flag
) -> Wide:
    """Fill `work` with the outflows of all nodes, and give the evidence's probability.

    With `maximise`, sums over states become maxima.
    """
    per_gate, marks = scratch.per_gate, scratch.marks
    matches = splat(0.0)
    # All that has been divided out is exp(log_scale) × scale × 2^doublings.
    log_scale, scale, doublings = splat(0.0), splat(1.0), splat(0.0)
    put(work, 0, lift(work, splat(1.0)))
    n_done = np.int64(0)  # of the runs
    for i in few(0, len(scratch.stops)):
        checkpoint()
        g = np.uint64(scratch.stops[i])
        gate = tables.gates[g]
        nodes = span(work, gate.slot, gate.nodes)
        if gate.is_leaf:
            layer = tables.layers[np.uint64(gate.layer)]
            column = cells.column[np.uint64(layer.variable)]
            codes = load_codes(cells.codes, column, row) if column >= 0 else splat(MISSING)
            if column >= 0:
                expect_load(cells.codes, column, row + 2 * WIDTH)  # the next tile may begin in this one's last line
            marks[SEEN, g] = not (layer.members or some(codes < 0))
            if layer.members or some(codes < MISSING):
                shift = _likelihoods(tables, layer, cells, row, codes, nodes, scratch)
                matches, log_scale = matches + shift[0], log_scale + shift[1]
            else:
                _indicators(codes, nodes)
            continue
        run_sums(program, n_done, program.spans[g, NODE, 1], work, maximise)
        n_done = program.spans[g, NODE, 1]
        if work.ndim == 2:
            is_due = gate.guard == ONE or gate.gain > CEILING
            top = _largest(nodes, math.inf if is_due else _FLOOR)
            marks[SCALE, g] = is_due or some(top < _FLOOR)
            if marks[SCALE, g]:
                top = larger(top, splat(_UNDERFLOW))
                store(per_gate, SCALE, g, 1.0 / top)
                doublings, scale = doublings + exponent(scale * top), mantissa(scale * top)
            if marks[SCALE, g] or marks[LOST, g]:
                _rescale(gate, g, nodes, scratch)
    if work.ndim == 2:
        is_sure = load(per_gate, LOST, ONE) == 0.0 if marks[LOST, ONE] else splat(0.0) == 0.0
        marks[LOST, ONE] = False
        return matches, where(is_sure, log_scale + log(scale) + doublings * LOG_2, math.nan)
    evidence: Wide = get(work, tables.gates[-1].slot)
    return evidence


@inlined
def _indicators(codes: Lanes, nodes: Buffer) -> None:
    """likelihood(state) = 1 if the state is seen or the cell is missing, and else 0."""
    otherwise = where(codes < 0, 1.0, 0.0)
    for state in few(0, len(nodes)):
        put(nodes, state, lift(nodes, where(codes == state, 1.0, otherwise)))


@step
def _likelihoods(
    tables: Tables, layer: Any, cells: Cells, row: int, codes: Lanes, nodes: Buffer, scratch: Scratch
) -> Wide:
    """Write each state's likelihood under soft or continuous evidence, and give what they were all divided by."""
    column = cells.column[layer.variable]
    soft = some(codes < MISSING)
    informed = layer.members > 0 and observe(tables, layer, cells, row, scratch.space)
    shift = splat(0.0), splat(0.0)
    if not (soft or informed):
        _indicators(codes, nodes)
        return shift
    is_known = informed and regressors_are_known(tables, layer, scratch.space)
    likelihoods = scratch.likelihoods
    top = zero(likelihoods)
    for state in range(layer.states):
        checkpoint()
        likelihood = splat(0.0), where((codes == state) | (codes < 0), 0.0, -math.inf)
        if soft:
            put(likelihoods, state, likelihood)
            for lane in range(WIDTH):
                if cells.codes[column, row + lane] < MISSING:
                    likelihoods[state, 1, lane] = cells.soft[state - 2 - cells.codes[column, row + lane]]
            likelihood = get(likelihoods, state)
        copy = layer.first_number + state * layer.numbers
        if is_known:
            likelihood = times(likelihood, known_density(tables, layer, copy, scratch.space))
        elif informed:
            likelihood = times(likelihood, condition(tables, layer, copy, scratch.space))
            if layer.members > 1 and copy + layer.numbers <= len(scratch.kept):
                copy_rows(scratch.space.rows[OWN], scratch.kept[copy:], layer.numbers)
        put(likelihoods, state, likelihood)
        top = wide_max(top, likelihood)
    for state in range(layer.states):
        likelihood = get(likelihoods, state)
        if nodes.ndim == 2:
            # Fewer matches count for nothing, unless all else is 0, and then the row is unsure.
            put(nodes, state, where(likelihood[0] == top[0], exp(likelihood[1] - top[1]), 0.0))
        else:
            put(nodes, state, likelihood)
    return top if nodes.ndim == 2 else shift


@inlined
def _largest(nodes: Floats, enough: float) -> Lanes:
    """The largest outflow, or any that is `enough` in every row."""
    top = splat(0.0)
    for node in few(0, len(nodes)):
        top = larger(top, load(nodes, node))
        if not some(top < enough):
            break
    return top


@step
def _rescale(gate: Any, g: Any, nodes: Floats, scratch: Scratch) -> None:
    """Multiply a gate's outflows by its SCALE if it has one, and send its guard what is left of the bound."""
    per_gate, marks = scratch.per_gate, scratch.marks
    lost = (_UNDERFLOW + (load(per_gate, LOST, g) if marks[LOST, g] else splat(0.0))) * gate.gain
    marks[LOST, g] = False
    if marks[SCALE, g]:
        factor = load(per_gate, SCALE, g)
        bottom = splat(math.inf)
        for node in range(len(nodes)):
            bottom = smaller(bottom, load(nodes, node))
            store(nodes, node, load(nodes, node) * factor)
        lost = where(lost < _NEGLIGIBLE * bottom, 0.0, lost * factor)
    if some(~(lost == 0.0)):
        sibling = load(per_gate, LOST, gate.guard) if marks[LOST, gate.guard] else splat(0.0)
        store(per_gate, LOST, gate.guard, sibling + lost)
        marks[LOST, gate.guard] = True
