"""The likeliest path, on a chain of logs.

    best(t, j) = likelihood(t, j) + max (best(t - 1, i) + transition(i, j))

`best` replaces the log likelihoods. The path is then found again from it, which is cheaper than keeping pointers.
"""

import math

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.engine.simd.vector import Lanes, Mask, larger, load, splat, store, total, where
from cgpdg.sequence.tiled.chain import Chain, highest
from cgpdg.sequence.tiled.tracks import LANE_NUMBERS, Tracks, locate


@inlined
def _level(work: Floats, tile: int, live: Mask) -> Lanes:
    """Take out what all states share, so that one outlier does not cost every later step its digits."""
    top = highest(work, tile, live)
    for i in range(work.shape[1]):
        store(work, tile, i, load(work, tile, i) - top)
    return top


@kernel
def decode_along(chain: Chain, tracks: Tracks, work: Floats, log_probs: Floats, path: Ints) -> None:
    """Write the state of each row, for sequences that run along the lanes."""
    k = work.shape[1]
    ahead = np.empty(len(chain.start))
    for s in range(len(tracks.lengths)):
        checkpoint()
        if k == 2:  # the commonest size is worth a copy without inner loops
            log_probs[s] = _decode_one(chain, tracks, s, 2, work, ahead, path)
        else:
            log_probs[s] = _decode_one(chain, tracks, s, k, work, ahead, path)


@inlined
def _decode_one(chain: Chain, tracks: Tracks, s: int, k: int, work: Floats, ahead: Floats, path: Ints) -> float:
    length = tracks.lengths[s]
    shared = 0.0
    for i in range(k):
        ahead[i] = chain.start[i]
    for t in range(0, length, WIDTH):
        if k != 2:  # where it would cost a tenth, and a hundred million steps take under a second
            checkpoint()
        tile, _ = locate(tracks, s, t)
        shared += total(_level(work, tile, load(LANE_NUMBERS) < length - t))
        for lane in range(min(WIDTH, length - t)):
            if k == 2:
                first, second = work[tile, 0, lane] + ahead[0], work[tile, 1, lane] + ahead[1]
                work[tile, 0, lane], work[tile, 1, lane] = first, second
                for j in range(2):
                    ahead[j] = max(first + chain.out_of[0, j], second + chain.out_of[1, j])
                continue
            for i in range(k):
                work[tile, i, lane] += ahead[i]
            for j in range(0, len(ahead), WIDTH):
                checkpoint()
                best = work[tile, 0, lane] + load(chain.out_of, 0, j)
                for i in range(1, k):
                    best = larger(best, work[tile, i, lane] + load(chain.out_of, i, j))
                store(ahead, j, best)
    return shared + _trace(chain, tracks, s, k, work, path)


@kernel
def decode_across(chain: Chain, tracks: Tracks, work: Floats, log_probs: Floats, path: Ints) -> None:
    """Write the state of each row, for sequences that run across the lanes."""
    k = work.shape[1]
    lengths = tracks.lengths.astype(np.float64)
    moves = np.empty((k, WIDTH))
    states = np.empty(WIDTH)
    following = np.empty(WIDTH, np.int64)
    for s in range(0, len(lengths), WIDTH):
        shared = splat(0.0)
        for t in range(tracks.lengths[s]):
            tile, _ = locate(tracks, s, t)
            shared += _level(work, tile, load(lengths, s) > t)
            for j in range(k):
                best = splat(-math.inf if t else chain.start[j])
                for i in range(k if t else 0):
                    best = larger(best, load(work, tile - np.uint64(1), i) + chain.into[j, i])
                store(work, tile, j, load(work, tile, j) + best)
        store(log_probs, s, shared)
        # `moves` has each lane's logs of the moves into its next state. It starts at 0, before the last step.
        moves[:] = 0.0
        following[:] = -1
        for t in range(tracks.lengths[s] - 1, -1, -1):
            checkpoint()
            tile, _ = locate(tracks, s, t)
            best = splat(-math.inf)
            state = splat(0.0)
            for i in range(k):
                candidate = load(work, tile, i) + load(moves, i)
                state = where(candidate > best, i, state)
                best = larger(candidate, best)
            store(log_probs, s, load(log_probs, s) + where(load(lengths, s) == t + 1, best, 0.0))
            store(states, state)
            for lane in range(WIDTH):
                if t < tracks.lengths[s + lane]:
                    chosen = path[np.uint64(tracks.origins[s + lane] + t)] = np.uint32(states[lane])
                    if chosen != following[lane]:
                        following[lane] = chosen
                        for i in range(k):
                            moves[i, lane] = chain.into[chosen, i]


@inlined
def _trace(chain: Chain, tracks: Tracks, s: int, k: int, work: Floats, path: Ints) -> float:
    """Follow the best path back from its last step, and give its score."""
    last = tracks.lengths[s] - 1
    state = np.uint64(0)
    score = 0.0
    for t in range(last, -1, -1):
        if k != 2:
            checkpoint()
        tile, lane = locate(tracks, s, t)
        following = state
        best = -math.inf
        for i in range(k):
            candidate = work[tile, i, lane] + (chain.into[following, i] if t < last else 0.0)
            if candidate > best:
                state = np.uint64(i)
                best = candidate
        path[np.uint64(tracks.origins[s] + t)] = state
        if t == last:
            score = best
    return score
