"""The recursions in logarithms, for sequences that plain arithmetic cannot settle. Nothing underflows here.

A number is a pair, as in `engine.simd.arithmetic`: a count of point masses that were hit, and a log. `wide` has a plane
of tiles for each, and a step's view of it has the shape (2, states).
"""

import math

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.simd.jit import Flag, checkpoint, inlined, kernel
from cgpdg.sequence.tiled.tracks import Tracks, locate

MATCHES, LOG = range(2)

_NEGLIGIBLE = -40.0  # the log of a term that cannot change a sum of 1


@inlined
def _strongest(numbers: Floats, weights: Floats) -> tuple[int, float, float]:
    """The position and the value of the largest of number × weight."""
    position = 0
    matches = 0.0
    top = -math.inf
    for i in range(numbers.shape[1]):
        term = numbers[LOG, i] + weights[i]
        if term > -math.inf and (top == -math.inf or (numbers[MATCHES, i], term) > (matches, top)):
            position = i
            matches = numbers[MATCHES, i]
            top = term
    return position, matches, top


@inlined
def _sum(numbers: Floats, weights: Floats, maximise: Flag) -> tuple[float, float, float]:
    """Σ number × weight, as its largest term and the log of what the others multiply that by."""
    position, matches, top = _strongest(numbers, weights)
    others = 0.0
    for i in range(0 if maximise else numbers.shape[1]):
        gap = numbers[LOG, i] + weights[i] - top
        if i != position and numbers[MATCHES, i] == matches and gap > _NEGLIGIBLE:
            others += math.exp(gap)
    return matches, top, math.log1p(others) if others else 0.0


@kernel
def forward(
    into: Floats, tracks: Tracks, wide: Floats, ahead: Floats, maximise: bool, scores: tuple[Floats, Floats, Ints]
) -> None:
    """Turn likelihoods into filtered probabilities, or with `maximise` into the best paths' relative scores.

    `ahead` comes in as the start, and leaves as the prediction past the last step. `scores` is a plain `Scores`.
    """
    log_probs, hits, failures = scores
    k = wide.shape[2]
    start = ahead.copy()
    evenly = np.zeros(k)
    for s in np.flatnonzero(tracks.lengths):
        log_probs[s] = hits[s] = 0.0
        for t in range(tracks.lengths[s]):
            checkpoint()
            tile, lane = locate(tracks, s, t)
            now = wide[:, tile, :, lane]
            predicted = ahead if t else start
            for i in range(k):
                now[MATCHES, i] += predicted[MATCHES, i]
                now[LOG, i] += predicted[LOG, i]
            matches, top, rest = _sum(now, evenly, maximise)
            log_probs[s] = log_probs[s] + top + rest
            hits[s] = hits[s] + matches
            if top == -math.inf:
                failures[s] = t
                break
            for i in range(k):
                now[MATCHES, i] = now[MATCHES, i] - matches
                now[LOG, i] = now[LOG, i] - top - rest
            for j in range(k):
                checkpoint()
                matches, top, rest = _sum(now, into[j], maximise)
                ahead[MATCHES, j] = matches
                ahead[LOG, j] = top + rest


@kernel
def backward(into: Floats, tracks: Tracks, wide: Floats, smooth: bool, out: Floats, moves: Floats) -> None:
    """Write each step's probabilities, filtered or smoothed, and add the expected count of each move."""
    k = wide.shape[2]
    for s in range(len(tracks.lengths)):
        for t in range(tracks.lengths[s] - 1, -1, -1):
            checkpoint()
            tile, lane = locate(tracks, s, t)
            now = wide[:, tile, :, lane]
            final = not smooth or t == tracks.lengths[s] - 1
            for i in range(k):
                out[tile, i, lane] = math.exp(now[LOG, i]) if final and now[MATCHES, i] == 0 else 0.0
            next_tile, next_lane = locate(tracks, s, t + 1)
            for j in range(0 if final else k):
                checkpoint()
                arriving = out[next_tile, j, next_lane]
                if arriving == 0.0:
                    continue
                # What arrives in j is shared among the states before it, in proportion to filtered × transition.
                matches, top, rest = _sum(now, into[j], np.bool_(False))
                for i in range(k):
                    if now[MATCHES, i] == matches and into[j, i] > -math.inf:
                        move = arriving * math.exp(now[LOG, i] + into[j, i] - top - rest)
                        out[tile, i, lane] += move
                        moves[i, j] += move


@kernel
def trace(into: Floats, tracks: Tracks, wide: Floats, path: Ints) -> None:
    """After `forward` with `maximise`, write the state of each row."""
    evenly = np.zeros(wide.shape[2])
    for s in range(len(tracks.lengths)):
        weights = evenly
        for t in range(tracks.lengths[s] - 1, -1, -1):
            checkpoint()
            tile, lane = locate(tracks, s, t)
            state = path[tracks.origins[s] + t] = _strongest(wide[:, tile, :, lane], weights)[0]
            weights = into[state]
