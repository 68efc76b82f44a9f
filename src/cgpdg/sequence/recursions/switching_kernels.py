"""The forward recursion over hypotheses, and the way back through the graph that it leaves.

At each step a hypothesis *branches* on the discrete variables that are not seen, and each branch takes a Kalman step.
Branches that arrive at the same hypothesis become one, which is what keeps a gap cheap once its lags have passed.
"""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.engine.simd.jit import allocating, checkpoint, inlined, kernel
from cgpdg.sequence.panel import Runs
from cgpdg.sequence.recursions.gaussian_step import (
    System,
    condition,
    first_configuration,
    move,
    next_root,
    remainder_rows,
)
from cgpdg.sequence.recursions.hypotheses import LOG, MATCHES, Hypotheses, alike, match_moments, nearest, pooled
from cgpdg.sequence.recursions.part import DECODE, DRAW, SCORE
from cgpdg.sequence.sequence_scores import Scores

DONE, NEEDS_ROOM, TOO_MANY = range(3)
COLUMN, LAG, SIZE, LATER, STRIDE = range(5)
START, STOP, IS_TABLE, OFFSET, CHILD, FIRST, LAST = range(7)
ROW, BEFORE, AFTER, CONFIGURATION, CODES = range(5)
SHARE, WEIGHT = range(2)
NONE = -1


class Choices(NamedTuple):
    """The discrete side of a step.

    An axis has a column, a lag, a size, the axis that it is a step later, and its stride in the system's configuration.
    The factors come parents first, and each has a range of `scopes`: an axis and a stride.
    """

    axes: Ints
    factors: Ints
    scopes: Ints
    log_tables: Floats


class Limits(NamedTuple):
    """With a `bound`, more hypotheses are merged. Without, more than `most` are refused, as are so many `branches`.

    Only the last steps of a `horizon` are kept, and if `is_free` they keep one hypothesis for each configuration.
    """

    bound: int
    most: int
    branches: int
    horizon: int
    is_free: bool


class Branches(NamedTuple):
    """Each has a row, the hypotheses before and after it, a configuration and codes; its share in the hypothesis after
    it, and its probability; and the vector's mean, its loadings on the next e, and its remaining covariance.
    """

    records: Ints
    weights: Floats
    vectors: Floats


@kernel
def forward(
    choices: Choices,
    system: System,
    logs: Floats,
    runs: Runs,
    job: int,
    limits: Limits,
    start: Hypotheses,
    block: Floats,
    out: Branches,
    merged: Floats,
    scores: Scores,
) -> tuple[int, int, Hypotheses]:
    """Gives a status, the number of branches kept or else the step that was too large, and the last hypotheses."""
    now = start
    n_kept = 0
    n_nodes = 0
    for s in range(len(runs.lengths)):
        now = start
        first_kept = n_kept
        for i in range(runs.lengths[s]):
            checkpoint()
            row = runs.origins[s] + i
            t = runs.elapsed + i
            codes, sources, weights = _branch(choices, logs, runs, row, t, now, limits.branches)
            if len(codes) > limits.branches:
                return TOO_MANY, t, now
            is_ahead = i >= runs.lengths[s] - limits.horizon
            keeps = job != SCORE and (is_ahead or limits.horizon == 0)
            if keeps and n_kept + len(codes) > len(out.records):
                return NEEDS_ROOM, n_kept + len(codes), now
            at = n_kept if keeps else NONE
            after = _advance(choices, system, runs, row, t, now, codes, sources, weights, block, out, at, n_nodes)
            if len(after.codes) == 0:
                scores.log_probs[s] = -math.inf
                scores.failures[s] = t
                n_kept = first_kept
                break
            everything, probabilities = pooled(after, np.zeros(len(after.codes), np.int64), np.int64(1), job == DECODE)
            scores.log_probs[s] += everything.weights[0, LOG]
            scores.matches[s] += everything.weights[0, MATCHES]
            for h in range(len(after.codes)):
                after.weights[h, LOG] -= everything.weights[0, LOG]
                after.weights[h, MATCHES] -= everything.weights[0, MATCHES]
            n_nodes += len(now.codes)
            bound = 1 if is_ahead and limits.is_free else limits.bound
            now, labels, shares, lost = _merge(after, bound, job == DECODE)
            merged[row] = lost
            if bound == 0 and len(now.codes) > limits.most and i < runs.lengths[s] - 1:
                return TOO_MANY, t, now
            for h in range(len(labels) if keeps else 0):
                out.records[n_kept, AFTER] = n_nodes + labels[h]
                out.weights[n_kept, SHARE] = shares[h]
                out.weights[n_kept, WEIGHT] = probabilities[h]
                n_kept += 1
        n_nodes += len(now.codes)
    return DONE, n_kept, now


@allocating
def _branch(
    choices: Choices, logs: Floats, runs: Runs, row: int, t: int, now: Hypotheses, most: int
) -> tuple[Ints, Ints, Floats]:
    """The codes, the hypothesis and the log weight of each possible branch. It stops at more than `most`."""
    axes = choices.axes
    scopes = choices.scopes
    codes = now.codes.copy()
    sources = np.empty(len(codes), np.int64)
    weights = np.empty(len(codes))
    for h in range(len(codes)):
        sources[h] = h
        weights[h] = now.weights[h, LOG]
    for a in range(len(axes)):
        code = runs.codes[axes[a, COLUMN], row - axes[a, LAG]] if axes[a, LAG] <= t else 0
        for h in range(len(codes) if code >= 0 else 0):
            codes[h, a] = code
    for f in range(len(choices.factors)):
        factor = choices.factors[f]
        if t < factor[START] or t >= factor[STOP]:
            continue
        child = factor[CHILD]
        width = axes[child, SIZE] if child != NONE and runs.codes[axes[child, COLUMN], row] < 0 else 1
        if len(codes) * width > most:
            return np.empty((most + 1, 0), np.int64), sources, weights
        numbers = choices.log_tables if factor[IS_TABLE] else logs[row]
        more_codes = np.empty((len(codes) * width, len(axes)), np.int64)
        more_sources = np.empty(len(more_codes), np.int64)
        more_weights = np.empty(len(more_codes))
        count = 0
        for h in range(len(codes)):
            checkpoint()
            for state in range(width):
                for a in range(len(axes)):
                    more_codes[count, a] = state if a == child and width > 1 else codes[h, a]
                at = factor[OFFSET]
                for i in range(factor[FIRST], factor[LAST]):
                    at += more_codes[count, scopes[i, 0]] * scopes[i, 1]
                more_sources[count] = sources[h]
                more_weights[count] = weights[h] + numbers[at]
                count += numbers[at] > -math.inf
        codes = more_codes[:count]
        sources = more_sources[:count]
        weights = more_weights[:count]
    return codes, sources, weights


@allocating
def _advance(
    choices: Choices,
    system: System,
    runs: Runs,
    row: int,
    t: int,
    now: Hypotheses,
    codes: Ints,
    sources: Ints,
    weights: Floats,
    block: Floats,
    out: Branches,
    at: int,
    first_node: int,
) -> Hypotheses:
    """Where each branch that is still possible arrives. Those are kept from `at` on, unless that is NONE."""
    axes = choices.axes
    n = len(system.carried)
    later = np.zeros(codes.shape, np.int64)
    totals = np.empty((len(codes), 2))
    states = np.empty((len(codes), 1 + n, n))
    vector = np.empty(block.shape[1])
    directions = np.empty((len(block), len(block)))
    count = 0
    for b in range(len(codes)):
        checkpoint()
        configuration = first_configuration(system, t)
        for a in range(len(axes)):
            configuration += codes[b, a] * axes[a, STRIDE]
        before = now.states[sources[b]]
        peak = condition(system, configuration, before[1:], runs, row, block, directions)
        log_density, matches = move(system, configuration, block, before[0], runs, row, t, vector)
        if not log_density > -math.inf:
            continue
        totals[count, LOG] = weights[b] + peak + log_density
        totals[count, MATCHES] = now.weights[sources[b], MATCHES] + matches
        for i in range(n):
            states[count, 0, i] = vector[system.carried[i]]
        next_root(system, block, states[count, 1:])
        for a in range(len(axes)):
            if axes[a, LATER] != NONE:
                later[count, axes[a, LATER]] = codes[b, a]
        if at != NONE:
            record = out.records[at + count]
            record[ROW] = row
            record[BEFORE] = first_node + sources[b]
            record[CONFIGURATION] = configuration
            for a in range(len(axes)):
                record[CODES + a] = codes[b, a]
            _keep_vector(system, block, vector, out.vectors[at + count])
        count += 1
    return Hypotheses(later[:count], totals[:count], states[:count])


@inlined
def _keep_vector(system: System, block: Floats, vector: Floats, kept: Floats) -> None:
    n = len(system.carried)
    remainder = block[remainder_rows(system, block)]
    for i in range(kept.shape[1]):
        kept[0, i] = vector[i]
        for c in range(n):
            kept[1 + c, i] = block[len(system.observed) + c, i]
        for j in range(system.size):
            covariance = 0.0
            for c in range(len(remainder)):
                covariance += remainder[c, i] * remainder[c, j]
            kept[1 + n + j, i] = covariance


@allocating
def _merge(after: Hypotheses, bound: int, maximise: bool) -> tuple[Hypotheses, Ints, Floats, float]:
    """The next hypotheses, each branch's label and share, and the probability that was merged into another Gaussian."""
    labels, count = alike(after, after.states.shape[1])
    distinct, shares = pooled(after, labels, count, maximise)
    if bound == 0 or count <= bound:
        return distinct, labels, shares, 0.0
    targets, n_kept = nearest(distinct, bound)
    kept, parts = pooled(distinct, targets, n_kept, maximise)
    match_moments(distinct.states, targets, parts, kept.states)
    for h in range(len(labels)):
        shares[h] *= parts[labels[h]]
        labels[h] = targets[labels[h]]
    largest = np.zeros(n_kept)
    total = 0.0
    lost = 0.0
    for h in range(count):
        weight = math.exp(distinct.weights[h, LOG]) if distinct.weights[h, MATCHES] == 0.0 else 0.0
        total += weight
        lost += min(weight, largest[targets[h]])
        largest[targets[h]] = max(weight, largest[targets[h]])
    return kept, labels, shares, lost / total


@kernel
def backward(records: Ints, weights: Floats, is_last: Bools, job: int, uniforms: Floats, totals: Floats) -> None:
    """Turn filtered probabilities into smoothed ones or, to decode or draw, into 1 for the branch that is chosen.

    `is_last` and `uniforms` are by row, and `totals` has a 0 for each hypothesis.
    """
    stop = len(records)
    while stop > 0:
        checkpoint()
        row = records[stop - 1, ROW]
        start = stop - 1
        while start > 0 and records[start - 1, ROW] == row:
            start -= 1
        left = uniforms[row] if job == DRAW else 0.0
        chosen = start
        for b in range(start, stop):
            if not is_last[row]:
                weights[b, WEIGHT] = weights[b, SHARE] * totals[records[b, AFTER]]
            chosen = b if weights[b, WEIGHT] > 0.0 and left >= 0.0 else chosen
            left -= weights[b, WEIGHT]
        for b in range(start, stop):
            if job >= DECODE:
                weights[b, WEIGHT] = 1.0 if b == chosen else 0.0
            totals[records[b, BEFORE]] += weights[b, WEIGHT]
        stop = start
