"""The Kalman filter and smoother, on the blocks of `gaussian_step`.

Given all the rows, the next e has some mean and covariance, and the remainder is still standard normal. So

    smoothed vector = filtered vector + loadingsᵀ × mean of the next e
    its covariance = loadingsᵀ × covariance of the next e × loadings + remainderᵀ × remainder

and the vector ends with this step's e, which is the next e of the step before. The remainder's part is added on the
way forward, so that the way back needs no block.
"""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel, step
from cgpdg.engine.simd.vector import load, splat, store
from cgpdg.sequence.panel import Runs
from cgpdg.sequence.recursions.gaussian_step import (
    FILTERED,
    REMAINING,
    System,
    add_rows,
    condition,
    first_configuration,
    move,
    next_root,
    product,
    remainder_rows,
)
from cgpdg.sequence.recursions.memo import N_STEPS, NEXT, NUMBER, SLOT, Memo, copy, look_up, mixed, node_of, reset
from cgpdg.sequence.recursions.part import DRAW, EXPECT, FILTER, SMOOTH
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores


class Ahead(NamedTuple):
    """The forward pass's memo. A slot has a block, its peak and, for statistics, the remainder's covariances."""

    memo: Memo
    blocks: Floats
    peaks: Floats
    spreads: Floats


class Behind(NamedTuple):
    """What going back needs: a *link* for each step that the forward memo has numbered, and each row's number and e.

    A link has a row for each coordinate of the next e: the loadings of the vector and of e, and then a row of e's
    covariance in the remainder. The memo's nodes are covariances of e. A slot has one, and in `spreads` what the next e
    adds to the vector's variances or, for statistics, to its covariances.
    """

    links: Floats
    path: Ints
    early: Floats
    memo: Memo
    covariances: Floats
    spreads: Floats


class Estimates(NamedTuple):
    """By row, the means and variances of the `wanted` entries of the vector, and for statistics the configuration.

    `scatter` sums the covariances by configuration, times the rows' `scales`. A draw takes `noise` for the last e and
    for the remainder.
    """

    wanted: Ints
    means: Floats
    variances: Floats
    configurations: Ints
    scatter: Floats
    scales: Floats
    noise: Floats


class _Scratch(NamedTuple):
    """Two square matrices, a vector, room for `condition`, and a row of products for each coordinate of e."""

    squares: Floats
    vector: Floats
    directions: Floats
    products: Floats


@kernel
def sweep(
    system: System, runs: Runs, job: int, state: Floats, ahead: Ahead, behind: Behind, out: Estimates, scores: Scores
) -> bool:
    """Do a job. Gives whether each sequence had room for its links.

    `state` has the first mean and then the first root, and is left with the last.
    """
    n = len(system.carried)
    _, n_rows, width = ahead.blocks.shape
    start = state.copy()
    squares = np.zeros((2, n, n + -n % WIDTH))
    products = np.zeros((n + 1, width))[:n]  # lanes run past the last row
    scratch = _Scratch(squares, np.empty(width), np.empty((n_rows, n_rows)), products)
    for s in range(len(runs.lengths)):
        checkpoint()
        if s == 0 or (job >= SMOOTH and ahead.memo.counters[N_STEPS] + runs.lengths[s] > len(behind.links)):
            reset(ahead.memo)
            reset(behind.memo)
        for i in range(n):
            state[0, i] = start[0, i]
        if not _forward(system, runs, job, s, state, start[1:], ahead, behind, out, scores, scratch):
            return False
        if job >= SMOOTH and scores.failures[s] == POSSIBLE:
            _backward(system, runs, job, s, state[0], behind, out, scratch)
    return True


@inlined
def _kind_of_step(system: System, runs: Runs, row: int, t: int) -> tuple[int, int]:
    """A step's configuration, and a hash of which of its cells are missing."""
    configuration = first_configuration(system, t)
    for a in range(len(system.axes)):
        if system.axes[a, 1] <= t:
            configuration += max(runs.codes[system.axes[a, 0], row - system.axes[a, 1]], 0) * system.axes[a, 2]
    gaps = 0
    for j in range(len(system.observed)):
        if math.isnan(runs.values[system.observed[j, 0], row]):
            gaps = mixed(gaps, j)
    return configuration, gaps


@inlined
def _forward(
    system: System,
    runs: Runs,
    job: int,
    s: int,
    state: Floats,
    first_root: Floats,
    ahead: Ahead,
    behind: Behind,
    out: Estimates,
    scores: Scores,
    scratch: _Scratch,
) -> bool:
    squares, vector, directions, _ = scratch
    mean = state[0]
    table = ahead.memo.table
    node = 0
    slot = -1
    log_prob = 0.0
    matches = 0
    for t in range(runs.lengths[s]):
        checkpoint()
        row = runs.origins[s] + t
        configuration, gaps = _kind_of_step(system, runs, row, runs.elapsed + t)
        at, is_new = look_up(ahead.memo, node, configuration, gaps)
        block = ahead.blocks[table[at, SLOT]]
        if is_new:
            if slot < 0:
                copy(first_root, squares[0])
            else:
                next_root(system, ahead.blocks[slot], squares[0])
            ahead.peaks[table[at, SLOT]] = condition(system, configuration, squares[0], runs, row, block, directions)
            next_root(system, block, squares[1])
            table[at, NEXT] = node_of(ahead.memo, squares[1], node, squares[0])
            if job >= SMOOTH:
                if table[at, NUMBER] == len(behind.links):
                    return False
                _link(system, block, squares[0], behind.links[table[at, NUMBER]], ahead.spreads[table[at, SLOT]])
        slot = table[at, SLOT]
        node = table[at, NEXT]
        log_density, hits = move(system, configuration, block, mean, runs, row, runs.elapsed + t, vector)
        if not log_density > -math.inf:
            scores.log_probs[s] = -math.inf
            scores.failures[s] = runs.elapsed + t
            return True
        log_prob += ahead.peaks[slot] + log_density
        matches += hits
        for i in range(len(mean)):
            mean[i] = vector[np.uint64(system.carried[i])]
        if job == DRAW:
            add_rows(out.noise[row, len(mean) :], block[remainder_rows(system, block)], vector)
        for i in range(len(out.wanted)):
            out.means[row, i] = vector[np.uint64(out.wanted[i])]
        for i in range(out.variances.shape[1]):
            out.variances[row, i] = block[len(block) + (FILTERED if job == FILTER else REMAINING), out.wanted[i]]
        if job == EXPECT:
            out.configurations[row] = configuration
            _add_scaled(out.scales[row], ahead.spreads[slot], out.scatter[configuration])
        if job >= SMOOTH:
            behind.path[t] = table[at, NUMBER]
            for i in range(len(mean)):
                behind.early[t, i] = vector[np.uint64(system.size + i)]
    if slot >= 0 and job < SMOOTH:
        next_root(system, ahead.blocks[slot], state[1:])
    scores.log_probs[s] = log_prob
    scores.matches[s] = matches
    return True


@step
def _link(system: System, block: Floats, square: Floats, link: Floats, spreads: Floats) -> None:
    """Write a step's link, and any `spreads` of its remainder."""
    n = len(link)
    remainder = block[remainder_rows(system, block)]
    product(remainder, system.size, remainder, system.size, square)
    product(remainder, np.int64(0), remainder, np.int64(0), spreads)
    for a in range(n):
        for i in range(system.size + n):
            link[a, i] = block[len(system.observed) + a, i]
        for b in range(n):
            link[a, np.uint64(system.size + n + b)] = square[a, b]


@inlined
def _add_scaled(scale: float, matrix: Floats, total: Floats) -> None:
    for a in range(len(total)):
        for lane in range(0, total.shape[1], WIDTH):
            store(total, a, lane, load(total, a, lane) + scale * load(matrix, a, lane))


@inlined
def _backward(
    system: System, runs: Runs, job: int, s: int, later: Floats, behind: Behind, out: Estimates, scratch: _Scratch
) -> None:
    """`later` is the mean of the next e."""
    squares, shift, _, products = scratch
    n = len(later)
    table = behind.memo.table
    for i in range(n):
        later[i] = out.noise[runs.origins[s], i] if job == DRAW and runs.lengths[s] > 0 else 0.0
    node = 0
    slot = -1
    for t in range(runs.lengths[s] - 1, -1, -1):
        checkpoint()
        row = runs.origins[s] + t
        link = behind.links[behind.path[t]]
        for lane in range(0, len(shift), WIDTH):
            store(shift, lane, 0.0)
        add_rows(later, link, shift)
        for i in range(n):
            later[i] = behind.early[t, i] + shift[np.uint64(system.size + i)]
        for i in range(len(out.wanted)):
            out.means[row, i] += shift[np.uint64(out.wanted[i])]
        if job == DRAW:
            continue
        at, is_new = look_up(behind.memo, node, behind.path[t], 0)
        if is_new:
            for a in range(n):
                for b in range(n):
                    squares[0, a, b] = behind.covariances[slot, a, b] if slot >= 0 else 1.0 * (a == b)
            earlier = behind.covariances[table[at, SLOT]]
            _smooth(system.size, job, link, squares[0], products, earlier, behind.spreads[table[at, SLOT]])
            table[at, NEXT] = node_of(behind.memo, earlier, node, squares[0])
        slot = table[at, SLOT]
        node = table[at, NEXT]
        for i in range(out.variances.shape[1]):
            out.variances[row, i] += behind.spreads[slot, 0, np.uint64(out.wanted[i])]
        if job == EXPECT:
            _add_scaled(out.scales[row], behind.spreads[slot], out.scatter[out.configurations[row]])


@step
def _smooth(
    size: int, job: int, link: Floats, later: Floats, products: Floats, earlier: Floats, spreads: Floats
) -> None:
    """From the covariance of the next e, write that of this step's, and the vector's `spreads`."""
    n = len(later)
    first = np.int64(0)
    product(later, first, link, first, products)
    product(link, size, products, size, earlier)
    for a in range(n):
        for lane in range(0, n, WIDTH):
            store(earlier, a, lane, load(earlier, a, lane) + load(link, a, size + n + lane))
    if job == EXPECT:
        product(link, first, products, first, spreads)
        return
    for lane in range(0, size, WIDTH):
        variance = splat(0.0)
        for a in range(n):
            variance += load(link, a, lane) * load(products, a, lane)
        store(spreads, 0, lane, variance)
