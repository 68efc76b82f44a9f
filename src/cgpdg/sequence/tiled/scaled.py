"""The forward and backward recursions in plain arithmetic, rescaled at each step.

    filtered(t, i) ∝ predicted(t, i) × likelihood(t, i)
    predicted(t + 1, j) = Σ filtered(t, i) × transition(i, j)
    smoothed(t, i) = filtered(t, i) × Σ transition(i, j) × ratio(t + 1, j), with ratio = smoothed / predicted

Each works in place: log likelihoods become filtered probabilities, and those become smoothed ones.

Underflow can lose a state only where a positive factor is below SMALL, which is FAINT. The loss can matter only
where a predicted probability is below SMALL, which is THIN. A sequence with both is left to `logarithmic`.
"""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.elementary import LOG_2, exp, log
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.engine.simd.vector import Lanes, Mask, exponent, load, mantissa, some, splat, store, total, where
from cgpdg.sequence.tiled.chain import Chain, highest
from cgpdg.sequence.tiled.tracks import LANE_NUMBERS, Tracks, locate

SMALL = 1e-90  # its cube, times _RESCALE_BELOW, is still a normal number
_LOG_SMALL = math.log(SMALL)
_RESCALE_BELOW = 1e-30
FAINT, THIN, UNSURE = 1, 2, 3


class ForwardOutput(NamedTuple):
    """What a forward pass writes. `predicted` may be empty, and `ahead` is the prediction past the last step."""

    log_probs: Floats
    doubts: Ints
    predicted: Floats
    ahead: Floats


@inlined
def _exponentiate(chain: Chain, work: Floats, tile: int, live: Mask, from_logs: bool) -> tuple[Lanes, Mask]:
    """Turn a tile's logs into likelihoods, the largest of them 1. Gives that one's log, and where any is faint."""
    faint = splat(0.0)
    if not from_logs:
        for i in range(work.shape[1] if some(~live) else 0):
            store(work, tile, i, where(live, load(work, tile, i), 0.0))
        return splat(0.0), faint > 0.0
    top = highest(work, tile, live)
    shift = where(live, top, math.inf)
    for i in range(work.shape[1] if chain.least < SMALL else 0):  # otherwise nothing can be thin
        gap = load(work, tile, i) - shift
        faint = where((gap < _LOG_SMALL) & (gap > -math.inf), 1.0, faint)
    for i in range(work.shape[1]):
        store(work, tile, i, exp(load(work, tile, i) - shift))
    return top, faint > 0.0


@inlined
def _spread(weights: Floats, matrix: Floats, k: int, out: Floats) -> None:
    """out = weights · matrix, with states across the lanes. Two sums halve the wait for each addition."""
    if k == 2:
        first, second = weights[0], weights[1]
        out[0], out[1] = first * matrix[0, 0] + second * matrix[1, 0], first * matrix[0, 1] + second * matrix[1, 1]
        return
    for j in range(0, matrix.shape[1], WIDTH):
        checkpoint()
        even = splat(0.0)
        odd = weights[k - 1] * load(matrix, k - 1, j) if k % 2 else splat(0.0)
        for i in range(0, k - 1, 2):
            even += weights[i] * load(matrix, i, j)
            odd += weights[i + 1] * load(matrix, i + 1, j)
        store(out, j, even + odd)


@inlined
def _mix(matrix: Floats, tiles: Floats, tile: int, scale: Lanes, out: Floats) -> None:
    """out = scale × matrix · tiles[tile], with sequences across the lanes. Two rows at once share each load."""
    k = tiles.shape[1]
    for row in range(0, k, 2):
        other = min(row + 1, k - 1)
        first = second = splat(0.0)
        for i in range(k):
            lanes = load(tiles, tile, i)
            first, second = first + matrix[row, i] * lanes, second + matrix[other, i] * lanes
        store(out, row, first * scale)
        store(out, other, second * scale)


@inlined
def _count(pairs: Floats, flows: Floats) -> None:
    """Add filtered(t, i) × ratio(t + 1, j), which times the transition is the posterior of the move."""
    for i in range(len(flows)):
        filtered = load(pairs, 0, i)
        for j in range(len(flows)):
            flows[i, j] += total(filtered * load(pairs, 1, j))


@kernel
def forward_along(chain: Chain, tracks: Tracks, work: Floats, from_logs: bool, out: ForwardOutput) -> None:
    """Filter sequences that run along the lanes."""
    k = work.shape[1]
    weights = np.empty(k)
    for s in range(len(tracks.lengths)):
        checkpoint()
        if k == 2:  # the commonest size is worth a copy without inner loops
            _filter_one(chain, tracks, s, 2, work, from_logs, weights, out)
        else:
            _filter_one(chain, tracks, s, k, work, from_logs, weights, out)


@inlined
def _filter_one(
    chain: Chain, tracks: Tracks, s: int, k: int, work: Floats, from_logs: bool, weights: Floats, out: ForwardOutput
) -> None:
    ahead = out.ahead
    length = tracks.lengths[s]
    keep = len(out.predicted) > 0
    # `ahead` sums to 1 / `inverse`. Scaling it only now and then keeps the division out of the next step's wait.
    inverse = 1.0
    log_prob = 0.0
    doubts = 0
    for i in range(k):
        ahead[i] = chain.start[i]
    for t in range(0, length, WIDTH):
        checkpoint()
        tile, _ = locate(tracks, s, t)
        top, faint = _exponentiate(chain, work, tile, load(LANE_NUMBERS) < length - t, from_logs)
        log_prob += total(top)
        doubts |= FAINT * some(faint)
        for lane in range(min(WIDTH, length - t)):
            evidence = 0.0
            for i in range(k):
                weights[i] = ahead[i] * work[tile, i, lane]
                evidence += weights[i]
                if keep:
                    out.predicted[tile, i, lane] = ahead[i] * inverse
            _spread(weights, chain.out_of, k, ahead)
            inverse = 1.0 / evidence
            for i in range(k):
                work[tile, i, lane] = weights[i] * inverse
            if not evidence >= _RESCALE_BELOW:
                if not evidence >= SMALL * _RESCALE_BELOW:
                    out.doubts[s] = UNSURE
                    return
                log_prob += _rescale(ahead, inverse)
                inverse = 1.0
            if chain.least < SMALL:
                for i in range(k):
                    doubts |= (THIN | FAINT * (ahead[i] > 0.0)) * (ahead[i] * inverse < SMALL)
    out.log_probs[s] = log_prob + _rescale(ahead, inverse)
    out.doubts[s] |= doubts


@inlined
def _rescale(ahead: Floats, inverse: float) -> float:
    for j in range(0, len(ahead), WIDTH):
        store(ahead, j, load(ahead, j) * inverse)
    return -math.log(inverse)


@kernel
def backward_along(chain: Chain, tracks: Tracks, work: Floats, predicted: Floats, flows: Floats) -> None:
    """Smooth sequences that run along the lanes, and add to `flows` unless it is empty."""
    k = work.shape[1]
    scratch = np.empty(k), np.zeros(len(chain.start)), np.empty((2, k, WIDTH))
    for s in range(len(tracks.lengths)):
        checkpoint()
        if k == 2:
            _smooth_one(chain, tracks, s, 2, work, predicted, flows, scratch)
        else:
            _smooth_one(chain, tracks, s, k, work, predicted, flows, scratch)


@inlined
def _smooth_one(
    chain: Chain,
    tracks: Tracks,
    s: int,
    k: int,
    work: Floats,
    predicted: Floats,
    flows: Floats,
    scratch: tuple[Floats, Floats, Floats],
) -> None:
    ratios, gains, pairs = scratch
    length = tracks.lengths[s]
    for i in range(k):
        ratios[i] = 0.0
        gains[i] = 1.0
        store(pairs, 1, i, 0.0)
    for t in range((length - 1) // WIDTH * WIDTH, -1, -WIDTH):
        checkpoint()
        tile, _ = locate(tracks, s, t)
        for i in range(k):
            filtered = load(work, tile, i)
            store(pairs, 0, i, filtered)
            store(predicted, tile, i, where(filtered > 0.0, filtered / load(predicted, tile, i), 0.0))
        for lane in range(min(WIDTH, length - t) - 1, -1, -1):
            for i in range(k):
                pairs[1, i, lane] = ratios[i]
                work[tile, i, lane] *= gains[i]
                ratios[i] = predicted[tile, i, lane] * gains[i]
            _spread(ratios, chain.into, k, gains)
        _count(pairs, flows)


@kernel
def forward_across(chain: Chain, tracks: Tracks, work: Floats, from_logs: bool, out: ForwardOutput) -> None:
    """Filter sequences that run across the lanes."""
    k = work.shape[1]
    lengths = tracks.lengths.astype(np.float64)
    ahead = np.empty((k, WIDTH))
    doubts = np.empty(WIDTH)
    for s in range(0, len(lengths), WIDTH):
        log_prob = splat(0.0)
        scale = splat(1.0)  # the probability is exp(log_prob) × scale
        faint = thin = splat(0.0)
        for i in range(k):
            store(ahead, i, chain.start[i])
        for t in range(tracks.lengths[s]):
            checkpoint()
            tile, _ = locate(tracks, s, t)
            live = load(lengths, s) > t
            top, is_faint = _exponentiate(chain, work, tile, live, from_logs)
            evidence = where(live, 0.0, 1.0)
            for i in range(k):
                weight = load(ahead, i) * load(work, tile, i)
                evidence += weight
                store(work, tile, i, weight)
                if len(out.predicted):
                    store(out.predicted, tile, i, load(ahead, i))
            inverse = 1.0 / evidence
            lost = ~(evidence >= SMALL)
            faint = where(is_faint | lost, FAINT, faint)
            thin = where(lost, THIN, thin)
            _mix(chain.into, work, tile, inverse, ahead)
            for i in range(k):
                store(work, tile, i, load(work, tile, i) * inverse)
            if chain.least < SMALL:
                for j in range(k):
                    small = live & (load(ahead, j) < SMALL)
                    faint = where(small & (load(ahead, j) > 0.0), FAINT, faint)
                    thin = where(small, THIN, thin)
            scale *= evidence
            log_prob = log_prob + top + exponent(scale) * LOG_2
            scale = mantissa(scale)
        store(out.log_probs, s, log_prob + log(scale))
        store(doubts, faint + thin)
        for lane in range(WIDTH):
            out.doubts[s + lane] |= int(doubts[lane])


@kernel
def backward_across(chain: Chain, tracks: Tracks, work: Floats, predicted: Floats, flows: Floats) -> None:
    """Smooth sequences that run across the lanes, and add to `flows` unless it is empty."""
    k = work.shape[1]
    lengths = tracks.lengths.astype(np.float64)
    pairs = np.zeros((2, k, WIDTH))
    gains = np.empty((k, WIDTH))
    for s in range(0, len(lengths), WIDTH):
        end = tracks.firsts[s + WIDTH] if s + WIDTH < len(lengths) else tracks.n_slots
        for i in range(k):
            store(pairs, 1, i, 0.0)
        for t in range((end - tracks.firsts[s]) // WIDTH - 1, -1, -1):
            checkpoint()
            tile, _ = locate(tracks, s, t)
            left = load(lengths, s) - t
            _mix(chain.out_of, pairs, 1, splat(1.0), gains)
            for i in range(k):
                filtered = where(left > 0.0, load(work, tile, i), 0.0)
                store(pairs, 0, i, filtered)
                store(work, tile, i, filtered * where(left > 1.0, load(gains, i), 1.0))
            _count(pairs, flows)
            for i in range(k):
                smoothed = load(work, tile, i)
                store(pairs, 1, i, where(smoothed > 0.0, smoothed / load(predicted, tile, i), 0.0))
