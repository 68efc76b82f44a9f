"""Weighted Gaussians, each with the states of the discrete variables that later steps read, and how they are merged."""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.simd.jit import allocating, checkpoint, inlined
from cgpdg.sequence.recursions.gaussian_step import Count
from cgpdg.sequence.recursions.memo import mixed

LOG, MATCHES = range(2)

_ROUNDING = 1e-14  # of a variance: less is what rounding leaves of none


class Hypotheses(NamedTuple):
    """Each has `codes` by axis, a log weight and a count of point masses, and a mean followed by a root."""

    codes: Ints
    weights: Floats
    states: Floats


@allocating
def alike(hypotheses: Hypotheses, n_rows: Count) -> tuple[Ints, int]:
    """Labels, equal where the codes and the first rows of `states` are, and their number."""
    codes = hypotheses.codes
    states = hypotheses.states
    size = 2
    while size < 2 * len(codes):
        size *= 2
    table = np.full(size, -1)
    labels = np.empty(len(codes), np.int64)
    count = 0
    for h in range(len(codes)):
        checkpoint()
        key = 0
        for a in range(codes.shape[1]):
            key = mixed(key, codes[h, a])
        for c in range(n_rows):
            for i in range(states.shape[2]):
                key = mixed(key, int(np.float64(states[h, c, i] + 0.0).view(np.int64)))
        at = mixed(key, 0) & (size - 1)
        while table[at] >= 0 and not _equal(hypotheses, h, table[at], n_rows):
            at = (at + 1) & (size - 1)
        if table[at] < 0:
            table[at] = h
            labels[h] = count
            count += 1
        labels[h] = labels[table[at]]
    return labels, count


@inlined
def _equal(hypotheses: Hypotheses, h: int, other: int, n_rows: Count) -> bool:
    is_equal = True
    for a in range(hypotheses.codes.shape[1]):
        is_equal &= hypotheses.codes[h, a] == hypotheses.codes[other, a]
    for c in range(n_rows):
        for i in range(hypotheses.states.shape[2]):
            is_equal &= hypotheses.states[h, c, i] == hypotheses.states[other, c, i]
    return is_equal


@inlined
def _is_heavier(weights: Floats, h: int, other: int) -> bool:
    """A point mass outweighs any density."""
    if other < 0 or weights[h, MATCHES] != weights[other, MATCHES]:
        return bool(other < 0 or weights[h, MATCHES] > weights[other, MATCHES])
    return bool(weights[h, LOG] > weights[other, LOG])


@allocating
def _heaviest(weights: Floats, labels: Ints, count: Count) -> Ints:
    best = np.full(count, -1)
    for h in range(len(labels)):
        if _is_heavier(weights, h, best[labels[h]]):
            best[labels[h]] = h
    return best


@allocating
def pooled(hypotheses: Hypotheses, labels: Ints, count: Count, maximise: bool) -> tuple[Hypotheses, Floats]:
    """For each label, the heaviest with the weight of all or, to `maximise`, its own. Also each one's share in that."""
    codes, weights, states = hypotheses
    best = _heaviest(weights, labels, count)
    shares = np.zeros(len(labels))
    totals = np.zeros(count)
    for h in range(len(labels)):
        top = best[labels[h]]
        if h == top or (weights[h, MATCHES] == weights[top, MATCHES] and not maximise):
            shares[h] = math.exp(weights[h, LOG] - weights[top, LOG])
            totals[labels[h]] += shares[h]
    for h in range(len(labels)):
        shares[h] /= totals[labels[h]]
    n = states.shape[2]
    out = Hypotheses(np.empty((count, codes.shape[1]), np.int64), np.empty((count, 2)), np.empty((count, 1 + n, n)))
    for k in range(count):
        checkpoint()
        out.weights[k, LOG] = weights[best[k], LOG] + math.log(totals[k])
        out.weights[k, MATCHES] = weights[best[k], MATCHES]
        for a in range(codes.shape[1]):
            out.codes[k, a] = codes[best[k], a]
        for c in range(1 + n):
            for i in range(n):
                out.states[k, c, i] = states[best[k], c, i]
    return out, shares


@allocating
def nearest(hypotheses: Hypotheses, bound: int) -> tuple[Ints, int]:
    """Labels that keep the heaviest of each configuration, then the heaviest of the rest up to the bound.

    Each other one has the label of the nearest that was kept of its configuration.
    """
    weights = hypotheses.weights
    states = hypotheses.states
    groups, n_groups = alike(hypotheses, np.int64(0))
    labels = np.full(len(groups), -1)
    best = _heaviest(weights, groups, n_groups)
    kept = np.empty(max(bound, n_groups), np.int64)
    for k in range(len(kept)):
        checkpoint()
        top = best[k] if k < n_groups else -1
        for h in range(len(groups) if k >= n_groups else 0):
            if labels[h] < 0 and _is_heavier(weights, h, top):
                top = h
        kept[k] = top
        labels[top] = k
    variances = np.zeros((len(groups), states.shape[2]))
    for h in range(len(groups)):
        for c in range(1, states.shape[1]):
            for i in range(states.shape[2]):
                variances[h, i] += states[h, c, i] ** 2
    for h in range(len(groups)):
        checkpoint()
        if labels[h] < 0:
            labels[h] = groups[h]
            least = _distance(states, variances, h, kept[groups[h]])
            for k in range(n_groups, len(kept)):
                distance = _distance(states, variances, h, kept[k]) if groups[kept[k]] == groups[h] else math.inf
                if distance < least:
                    least = distance
                    labels[h] = k
    return labels, len(kept)


@inlined
def _distance(states: Floats, variances: Floats, h: int, other: int) -> float:
    """The symmetric divergence of two Gaussians, by their coordinates one at a time."""
    distance = 0.0
    for i in range(states.shape[2]):
        own = variances[h, i]
        others = variances[other, i]
        gap = (states[h, 0, i] - states[other, 0, i]) ** 2
        if gap > 0.0 or own != others:
            distance += (gap * (own + others) + (own - others) ** 2) / (own * others) if own * others > 0 else math.inf
    return distance


@allocating
def match_moments(states: Floats, labels: Ints, shares: Floats, out: Floats) -> None:
    """Give each label that several share the Gaussian with the mean and the covariance of their mixture."""
    n = states.shape[2]
    counts = np.zeros(len(out), np.int64)
    shifts = np.zeros((len(out), n))
    covariances = np.zeros((len(out), n, n))
    for h in range(len(labels)):
        counts[labels[h]] += shares[h] > 0.0
        for i in range(n):
            shifts[labels[h], i] += shares[h] * (states[h, 0, i] - out[labels[h], 0, i])
    for h in range(len(labels)):
        checkpoint()
        k = labels[h]
        for i in range(n):
            for j in range(i, n):
                product = (states[h, 0, i] - out[k, 0, i] - shifts[k, i]) * (
                    states[h, 0, j] - out[k, 0, j] - shifts[k, j]
                )
                for c in range(i + 1):
                    product += states[h, 1 + c, i] * states[h, 1 + c, j]
                covariances[k, i, j] += shares[h] * product
    for k in range(len(out)):
        checkpoint()
        for i in range(n if counts[k] > 1 else 0):
            out[k, 0, i] += shifts[k, i]
            _cholesky_row(covariances[k], out[k, 1:], i)


@inlined
def _cholesky_row(covariance: Floats, root: Floats, i: int) -> None:
    std = 0.0
    for j in range(i, len(root)):
        rest = covariance[i, j]
        for c in range(i):
            rest -= root[c, i] * root[c, j]
        if j == i:
            std = math.sqrt(rest) if rest > _ROUNDING * covariance[i, i] else 0.0
        root[i, j] = rest / std if std > 0.0 else 0.0
