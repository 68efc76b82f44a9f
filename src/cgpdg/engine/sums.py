"""Running a program's sums on a tile of rows."""

from typing import Any

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.engine.program import Program
from cgpdg.engine.simd.arithmetic import Buffer, Number, best, get, plus, put, times, weighted, zero
from cgpdg.engine.simd.jit import Flag, checkpoint, inlined, step
from cgpdg.engine.simd.loops import few, span, stay_apart
from cgpdg.engine.simd.vector import expect_load

_AHEAD = 384  # slots or weights. The processor itself falls behind a list that is not in cache


@inlined
def run_sums(program: Program, first: Any, last: int, work: Buffer, maximise: Flag) -> None:
    """Do the runs from `first` to `last`. With `maximise`, sums become maxima."""
    _run_all(span(program.runs, first, last - first), program.slots, program.weights, work, maximise)


@step
def _run_all(runs: Array, slots: Ints, weights: Floats, work: Buffer, maximise: Flag) -> None:
    stay_apart()
    for r in few(0, len(runs)):
        checkpoint()
        run = runs[r]
        if work.ndim == 3 or maximise:
            _sum_bundles(run, slots, weights, work, np.int64(run.size), run.has_own != 0, maximise)
        elif run.has_own:
            _sum_by_size(run, slots, weights, work, np.bool_(True))
        else:
            _sum_by_size(run, slots, weights, work, np.bool_(False))


@inlined
def _sum_by_size(run: Any, slots: Ints, weights: Floats, work: Buffer, has_own: Flag) -> None:
    """Each call has constant arguments, and so loops without a test."""
    if run.size == 3:
        _sum_bundles(run, slots, weights, work, np.int64(3), has_own, np.bool_(False))
    elif run.size == 2:
        _sum_bundles(run, slots, weights, work, np.int64(2), has_own, np.bool_(False))
    else:
        _sum_bundles(run, slots, weights, work, np.int64(1), has_own, np.bool_(False))


@inlined
def _sum_bundles(
    run: Any, slots: Ints, weights: Floats, work: Buffer, size: Any, has_own: Flag, maximise: Flag
) -> None:
    """sum = Σ weight × shared × own, for each of a bundle's sums a, b and c."""
    s = run.first_slot
    w = run.first_weight
    degree = run.degree
    for _ in few(0, run.bundles):
        if work.ndim == 3:  # in plain arithmetic, a whole run is soon done
            checkpoint()
        a = b = c = zero(work)
        for _ in few(0, degree):
            if size == 3:
                expect_load(slots, s + _AHEAD)
                expect_load(weights, w + _AHEAD)
            shared = get(work, slots[np.uint64(s)])
            a = _with_term(a, shared, slots[np.uint64(s + 1)], weights[np.uint64(w)], work, has_own, maximise)
            if size > 1:
                b = _with_term(b, shared, slots[np.uint64(s + 2)], weights[np.uint64(w + 1)], work, has_own, maximise)
            if size > 2:
                c = _with_term(c, shared, slots[np.uint64(s + 3)], weights[np.uint64(w + 2)], work, has_own, maximise)
            s += 1 + size * has_own
            w += size
        put(work, slots[np.uint64(s)], a)
        if size > 1:
            put(work, slots[np.uint64(s + 1)], b)
        if size > 2:
            put(work, slots[np.uint64(s + 2)], c)
        s += size


@inlined
def _with_term(
    so_far: Number, shared: Number, own: int, weight: float, work: Buffer, has_own: Flag, maximise: Flag
) -> Number:
    term = weighted(times(shared, get(work, own)) if has_own else shared, weight)
    return best(so_far, term) if maximise else plus(so_far, term)
