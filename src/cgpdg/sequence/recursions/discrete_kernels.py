"""The forward and backward recursions over the messages of discrete variables.

Going forward keeps only the messages. Going back computes each step's tensors again from its message, and hands the
posterior of that message to the step before. A sequence runs in plain arithmetic until some positive number is so
small that a product could underflow, and then starts again in logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.elementary import exp
from cgpdg.engine.simd.jit import Flag, checkpoint, inlined, kernel, step
from cgpdg.engine.simd.vector import larger, load, some, splat, store, where
from cgpdg.sequence.panel import Runs
from cgpdg.sequence.recursions.contraction import (
    ANSWER,
    CARRIED,
    CONSTANTS,
    END,
    INNER,
    KIND,
    LOGS,
    MESSAGE,
    NONE,
    ONES,
    OWN,
    PRODUCT,
    ROLE,
    SOURCE,
    StepProgram,
)
from cgpdg.sequence.recursions.part import DECODE, EXPECT, FILTER, SMOOTH
from cgpdg.sequence.recursions.tensors import (
    BASE,
    CHOSEN,
    IN_LOGS,
    LIST,
    MAXIMISING,
    PLAIN,
    SIZE,
    START,
    TensorLayout,
    choose,
    distribute,
    lay_out,
    multiply,
    read_cells,
)
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores
from cgpdg.sequence.tiled.tracks import LANE_NUMBERS

DONE, NEEDS_ROOM, NEEDS_STACK, _UNSURE = range(4)

_SMALL = 1e-150  # its square is still a normal number
_LOG_SMALL = math.log(_SMALL)


class Sources(NamedTuple):
    """The tables and their logs, the matrix of logs, the logs of the first messages, and uniforms by row and tensor."""

    tables: Floats
    log_tables: Floats
    logs: Floats
    carry: Floats
    uniforms: Floats


class Sinks(NamedTuple):
    """By row, the variables' marginals and the posteriors of the matrix's columns; and the tables' counts.

    Each row counts in statistics by its scale.
    """

    marginals: Floats
    weights: Floats
    counts: Floats
    scales: Floats


@kernel
def sweep(
    program: StepProgram,
    sources: Sources,
    runs: Runs,
    job: int,
    first: int,
    room: Floats,
    stack: Floats,
    sinks: Sinks,
    scores: Scores,
) -> tuple[int, int, float]:
    """Do a job from sequence `first` on, in the four rows of `room` and with messages on the `stack`.

    Gives a status, the sequence that it stopped at, and a size: that which is needed, or that of the last messages,
    whose logs a forward job leaves on the stack.
    """
    axes = np.zeros((3, len(program.axes)), np.int64)
    places = np.empty((len(program.tensors), CHOSEN + 1), np.int64)
    layout = TensorLayout(axes[0], axes[1], axes[2], places, room[0].view(np.uint32), room[1], room[2])
    stage = np.full(1, NONE)
    size = 0.0
    for s in range(first, len(runs.lengths)):
        checkpoint()
        mode = MAXIMISING if job == DECODE else PLAIN
        status = _UNSURE
        while status == _UNSURE:
            status, size = _forward(program, sources, runs, job, s, mode, stage, layout, stack, sinks, scores)
            mode = IN_LOGS if status == _UNSURE else mode
        if status != DONE:
            return status, s, size
        if job >= SMOOTH and scores.failures[s] == POSSIBLE:
            _backward(program, sources, runs, job, s, mode, stage, layout, stack, int(size), room[3], sinks)
        if job < SMOOTH and mode == PLAIN and s == len(runs.lengths) - 1:
            for i in range(int(size)):
                stack[i] = math.log(stack[i])
    return DONE, len(runs.lengths), size


@inlined
def _forward(
    program: StepProgram,
    sources: Sources,
    runs: Runs,
    job: int,
    s: int,
    mode: int,
    stage: Ints,
    layout: TensorLayout,
    stack: Floats,
    sinks: Sinks,
    scores: Scores,
) -> tuple[int, float]:
    """Gives a status, and a size: that which is needed, or where the messages end or, before a way back, begin."""
    top = len(sources.carry)
    for i in range(top):
        if mode == PLAIN and -math.inf < sources.carry[i] < _LOG_SMALL:
            return _UNSURE, 0.0
        stack[i] = math.exp(sources.carry[i]) if mode == PLAIN else sources.carry[i]
    at = 0
    log_prob = 0.0
    for t in range(runs.lengths[s]):
        checkpoint()
        row = runs.origins[s] + t
        needed = _enter(program, runs, row, runs.elapsed + t, stage, layout)
        if needed > len(layout.values):
            return NEEDS_ROOM, needed
        first, last = program.stages[stage[0], 1], program.stages[stage[0], 2]
        evidence = _upward(program, sources, first, last, row, mode, layout, stack, at)
        if mode == PLAIN and _has_faint(layout, last):
            return _UNSURE, 0.0
        if evidence == -math.inf:
            scores.log_probs[s] = -math.inf
            scores.failures[s] = runs.elapsed + t
            return DONE, 0.0
        log_prob += evidence
        at = top if job >= SMOOTH else 0
        top = at
        for k in range(first, last):
            if program.tensors[k, ROLE] == CARRIED:
                start, size = layout.places[k, START], layout.places[k, SIZE]
                if top + size > len(stack):
                    return NEEDS_STACK, float(top + size)
                total = _total(layout.values, start, size, mode)
                for i in range(size):
                    value = layout.values[np.uint64(start + i)]
                    stack[np.uint64(top + i)] = value / total if mode == PLAIN else value - total
                top += size
        if job == FILTER:
            _downward(program, first, last, row, mode, layout, stack, np.bool_(True), job, sinks)
    scores.log_probs[s] = log_prob
    return DONE, float(at if job >= SMOOTH else top)


@inlined
def _backward(
    program: StepProgram,
    sources: Sources,
    runs: Runs,
    job: int,
    s: int,
    mode: int,
    stage: Ints,
    layout: TensorLayout,
    stack: Floats,
    at: int,
    handed: Floats,
    sinks: Sinks,
) -> None:
    """`handed` takes the messages' posteriors, or their chosen entries, from each step to the one before."""
    for t in range(runs.lengths[s] - 1, -1, -1):
        checkpoint()
        row = runs.origins[s] + t
        _enter(program, runs, row, runs.elapsed + t, stage, layout)
        first, last = program.stages[stage[0], 1], program.stages[stage[0], 2]
        for k in range(first, last):
            at -= layout.places[k, SIZE] if program.tensors[k, KIND] == MESSAGE else 0
        _upward(program, sources, first, last, row, mode, layout, stack, at)
        is_last = t == runs.lengths[s] - 1
        if job >= DECODE:
            _trace(program, sources, runs, first, last, row, mode, layout, handed, is_last)
        else:
            _downward(program, first, last, row, mode, layout, handed, is_last, job, sinks)


@inlined
def _enter(program: StepProgram, runs: Runs, row: int, t: int, stage: Ints, layout: TensorLayout) -> float:
    """Lay out a step unless the one before was alike. Gives the room that it needs, or 0."""
    number = 0
    while program.stages[number, 0] <= t:
        number += 1
    if read_cells(program, runs, row, t, layout) or number != stage[0]:
        stage[0] = number
        return lay_out(program, program.stages[number, 1], program.stages[number, 2], layout)
    return 0.0


@step
def _upward(
    program: StepProgram,
    sources: Sources,
    first: int,
    last: int,
    row: int,
    mode: int,
    layout: TensorLayout,
    stack: Floats,
    at: int,
) -> float:
    """Compute every tensor. Gives the log of the step's evidence."""
    values = layout.values
    evidence = 0.0
    scale = 1.0
    for k in range(first, last):
        tensor = program.tensors[k]
        start, size = layout.places[k, START], layout.places[k, SIZE]
        if tensor[KIND] == PRODUCT:
            multiply(program, k, layout, mode)
        elif tensor[KIND] == MESSAGE:
            for i in range(size):
                values[np.uint64(start + i)] = stack[np.uint64(at + i)]
            at += size
        else:
            evidence += _load(program, sources, k, row, mode, layout)
        if tensor[ROLE] != INNER and mode != PLAIN:
            evidence += _total(values, start, size, mode)
        elif tensor[ROLE] != INNER:
            scale *= _total(values, start, size, mode)
            if scale < _SMALL:
                evidence += math.log(scale)
                scale = 1.0
    return evidence + math.log(scale)


@inlined
def _has_faint(layout: TensorLayout, last: int) -> bool:
    """Whether any entry of any tensor is so small that plain arithmetic may not do."""
    size = layout.places[last - 1, START] + layout.places[last - 1, SIZE]
    faint = splat(0.0)
    for i in range(0, size, WIDTH):
        lanes = load(layout.values, i)
        faint = where((lanes > 0.0) & (lanes < _SMALL) & (load(LANE_NUMBERS) < size - i), 1.0, faint)
    return bool(some(faint > 0.0))


@inlined
def _load(program: StepProgram, sources: Sources, k: int, row: int, mode: int, layout: TensorLayout) -> float:
    """Copy a factor's entries. Logs are scaled so that the largest is 0, and the log of that scale is given."""
    tensor = program.tensors[k]
    place = layout.places[k]
    values = layout.values
    start = place[START]
    size = place[SIZE]
    listed = place[LIST]
    base = tensor[SOURCE]
    for i in range(tensor[OWN], tensor[END]):
        base += layout.codes[program.scopes[i, 0]] * program.scopes[i, 1]
    place[BASE] = base
    if tensor[KIND] == ONES:
        values[start : start + size] = 1.0 if mode == PLAIN else 0.0
        return 0.0
    numbers = sources.logs[row] if tensor[KIND] == LOGS else sources.tables if mode == PLAIN else sources.log_tables
    top = -math.inf
    for i in range(size):
        number = numbers[np.uint64(base + layout.lists[np.uint64(listed + i)])]
        values[np.uint64(start + i)] = number
        top = max(top, number)
    if tensor[KIND] == CONSTANTS:
        return 0.0
    for i in range(start, start + size, WIDTH):
        gap = load(values, i) - (top if top > -math.inf else 0.0)
        # What is faint is kept positive, so that it is noticed.
        store(values, i, gap if mode != PLAIN else where(gap > -math.inf, exp(larger(gap, splat(2 * _LOG_SMALL))), 0.0))
    return top


@inlined
def _total(values: Floats, start: int, size: int, mode: int) -> float:
    """The sum of a tensor's entries, in the mode's arithmetic."""
    top = -math.inf
    total = 0.0
    for i in range(size if mode != PLAIN else 0):
        top = max(top, values[start + i])
    if mode == MAXIMISING or (mode == IN_LOGS and top == -math.inf):
        return top
    for i in range(size):
        value = values[np.uint64(start + i)]
        total += value if mode == PLAIN else math.exp(value - top)
    return total if mode == PLAIN else top + math.log(total)


@inlined
def _probability(value: float, total: float, mode: int) -> float:
    return value / total if mode == PLAIN else math.exp(value - total)


@step
def _downward(
    program: StepProgram,
    first: int,
    last: int,
    row: int,
    mode: int,
    layout: TensorLayout,
    handed: Floats,
    is_last: Flag,
    job: int,
    sinks: Sinks,
) -> None:
    """Find each tensor's posterior, from those that are `handed` back or, at the last step, from the roots alone."""
    values = layout.values
    posteriors = layout.posteriors
    places = layout.places
    posteriors[: places[last - 1, START] + places[last - 1, SIZE]] = 0.0
    at = 0
    for k in range(first, last):
        start, size = places[k, START], places[k, SIZE]
        if program.tensors[k, ROLE] == CARRIED and not is_last:
            for i in range(size):
                posteriors[np.uint64(start + i)] = handed[np.uint64(at + i)]
            at += size
        elif program.tensors[k, ROLE] != INNER:
            total = _total(values, start, size, mode)
            for i in range(start, start + size):
                posteriors[i] = _probability(values[i], total, mode)
    for k in range(last - 1, first - 1, -1):
        if program.tensors[k, KIND] == PRODUCT:
            distribute(program, k, layout, mode)
        elif program.tensors[k, KIND] != MESSAGE:
            _report(program, k, row, layout, job, sinks)
    at = 0
    for k in range(first, last if job != FILTER else 0):
        if program.tensors[k, KIND] == MESSAGE:
            for i in range(places[k, SIZE]):
                handed[np.uint64(at + i)] = posteriors[np.uint64(places[k, START] + i)]
            at += places[k, SIZE]


@inlined
def _report(program: StepProgram, k: int, row: int, layout: TensorLayout, job: int, sinks: Sinks) -> None:
    """Pass on a leaf's posterior."""
    tensor = program.tensors[k]
    place = layout.places[k]
    start, size = place[START], place[SIZE]
    if (tensor[KIND] == LOGS and len(sinks.weights) > 0) or (tensor[KIND] == CONSTANTS and job == EXPECT):
        sums = sinks.weights[row] if tensor[KIND] == LOGS else sinks.counts
        scale = sinks.scales[row] if job == EXPECT else 1.0
        for i in range(size):
            at = np.uint64(place[BASE] + layout.lists[np.uint64(place[LIST] + i)])
            sums[at] = scale * layout.posteriors[np.uint64(start + i)] + (
                sums[at] if tensor[KIND] == CONSTANTS else 0.0
            )
    if tensor[ANSWER] != NONE and job != EXPECT:
        child = program.scopes[tensor[END] - 1, 0]
        extent = layout.extents[child]
        for state in range(extent):
            total = 0.0
            i = state
            while i < size:
                total += layout.posteriors[np.uint64(start + i)]
                i += extent
            sinks.marginals[row, tensor[ANSWER] + layout.codes[child] + state] = total if extent > 1 else 1.0


@step
def _trace(
    program: StepProgram,
    sources: Sources,
    runs: Runs,
    first: int,
    last: int,
    row: int,
    mode: int,
    layout: TensorLayout,
    handed: Floats,
    is_last: bool,
) -> None:
    """Choose an entry of each tensor, and write the states that they stand for in the row's cells."""
    places = layout.places
    at = 0
    for k in range(first, last):
        if program.tensors[k, ROLE] == CARRIED:
            uniform = sources.uniforms[row, last - first + at] if mode != MAXIMISING else 0.0
            places[k, CHOSEN] = _pick(layout, k, mode, uniform) if is_last else int(handed[at])
            at += 1
    for k in range(last - 1, first - 1, -1):
        tensor = program.tensors[k]
        if tensor[KIND] == PRODUCT:
            choose(program, k, layout, mode, sources.uniforms[row, k - first] if mode != MAXIMISING else 0.0)
        elif tensor[KIND] == MESSAGE:
            at -= 1
            handed[at] = places[k, CHOSEN]
        elif tensor[ANSWER] != NONE:
            child = program.scopes[tensor[END] - 1, 0]
            runs.codes[program.axes[child, 0], row] = layout.codes[child] + places[k, CHOSEN] % layout.extents[child]


@inlined
def _pick(layout: TensorLayout, k: int, mode: int, uniform: float) -> int:
    """A root's largest entry, or else a draw."""
    start, size = layout.places[k, START], layout.places[k, SIZE]
    total = _total(layout.values, start, size, mode)
    chosen = 0
    for i in range(size):
        if mode == MAXIMISING and layout.values[start + i] == total:
            return i
        share = _probability(layout.values[start + i], total, mode)
        chosen = i if share > 0.0 and uniform >= 0.0 else chosen
        uniform -= share
    return chosen
