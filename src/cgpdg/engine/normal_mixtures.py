"""The distribution function, density and quantiles of mixtures of Gaussians, with one component in each lane."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.threads import parallel_map
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.elementary import exp
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel, step
from cgpdg.engine.simd.vector import Lanes, load, smaller, splat, total, where

_WEIGHT, _MEAN, _STD, _N_FIELDS = range(4)
_JOB_COST = 1 << 20  # components: a few milliseconds

_ROOT_2PI = math.sqrt(2 * math.pi)
_FARTHEST = 38.0  # standard deviations, beyond which a tail is no normal double
_ROUNDING = 2.0**-53
_SETTLED = 1e-8  # of the narrowest component: after so short a step of Newton's, the next would be lost in rounding
_PIVOT = 5.0
# P(T > t) × exp(t² / 2) × (t + _PIVOT), as a polynomial in (t - _PIVOT) / (t + _PIVOT), highest power first.
# It interpolates at Chebyshev's points, and is right to the last digit from 0 to _FARTHEST.
_TAIL_SERIES = (
    2.2432847650742764e-09, 7.687142926942085e-09, -1.0608696930107922e-08, -6.68060839493076e-08,
    4.3658784470803284e-08, 4.3455551452017027e-07, -3.3735897515446004e-07, -2.770367409722471e-06,
    3.9810916716527455e-06, 1.66817080194477e-05, -4.9762818944859676e-05, -5.937586319369767e-05,
    0.0005448990551012208, -0.0007978693760496965, -0.0029933767681178934, 0.020795066797741506,
    -0.06911863870654726, 0.1650203661704895, -0.313533156671295, 0.4953056159699744,
    -0.6653825028900568, 0.769193049750063,
)  # fmt: skip


class Mixtures(NamedTuple):
    """Arrays by component and row. A `std` of 0 is a point mass."""

    weights: Floats
    means: Floats
    stds: Floats


def distributions(mixtures: Mixtures, rows: Ints, x: Floats) -> Floats:
    """The distribution function and the density of each of these rows, at its x."""
    return _on_all_threads(_distributions, mixtures, rows, x, 2)


def quantiles(mixtures: Mixtures, rows: Ints, q: Floats) -> Floats:
    """The quantile of each of these rows, at its q between 0 and 1. It is NaN for a row with a point mass."""
    found: Floats = _on_all_threads(_quantiles, mixtures, rows, q, 1)[0]
    return found


def _on_all_threads(run: Callable[..., None], mixtures: Mixtures, rows: Ints, points: Floats, height: int) -> Floats:
    mixtures = Mixtures._make(np.require(field, np.float64, ["C", "W"]) for field in mixtures)
    rows = rows.astype(np.int64)
    points = points.astype(np.float64)
    out = np.empty((height, len(rows)))
    width = len(mixtures.weights) + WIDTH
    length = 1 + _JOB_COST // width

    def job(some: slice) -> None:
        run(mixtures, rows[some], points[some], np.zeros((_N_FIELDS, width)), *out[:, some])

    list(parallel_map(job, [slice(start, start + length) for start in range(0, len(rows), length)]))
    return out


@kernel
def _distributions(mixtures: Mixtures, rows: Ints, x: Floats, room: Floats, cdf: Floats, pdf: Floats) -> None:
    n = 0
    for i in range(len(rows)):
        checkpoint()
        if i == 0 or rows[i] != rows[i - 1]:
            n = _gather(mixtures, rows[i], 0.0, 1.0, room)
        cdf[i], pdf[i] = _at(room, n, x[i])


@kernel
def _quantiles(mixtures: Mixtures, rows: Ints, q: Floats, room: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        checkpoint()
        sign = 1.0 if q[i] <= 0.5 else -1.0  # the lower tail keeps its digits
        level = min(q[i], 1 - q[i])
        n = _gather(mixtures, rows[i], _ROUNDING * level / len(mixtures.weights), sign, room)
        out[i] = sign * _lower_quantile(room, n, level)


@step
def _gather(mixtures: Mixtures, row: int, least_weight: float, sign: float, room: Floats) -> int:
    """Put a row's heavier components side by side, padded to a whole tile, and give their number."""
    n = 0
    for k in range(len(mixtures.weights)):
        room[_WEIGHT, n] = mixtures.weights[k, row]
        room[_MEAN, n] = sign * mixtures.means[k, row]
        room[_STD, n] = mixtures.stds[k, row]
        n += mixtures.weights[k, row] > least_weight
    for k in range(n, n + -n % WIDTH):
        room[_WEIGHT, k] = 0.0
        room[_MEAN, k] = 0.0
        room[_STD, k] = 1.0
    return n


@step
def _at(room: Floats, n: int, x: float) -> tuple[float, float]:
    """Σ weight × Φ(t) and Σ weight × φ(t) / std, where t = (x - mean) / std."""
    cdf = pdf = splat(0.0)
    for k in range(0, n, WIDTH):
        weight = load(room, _WEIGHT, k)
        gap = x - load(room, _MEAN, k)
        std = load(room, _STD, k)
        precision = 1.0 / std
        t = smaller(abs(gap) * precision, splat(_FARTHEST))
        bell = exp(-0.5 * t * t)
        tail = bell * _tail_over_bell(t)
        cdf += weight * where(gap >= 0.0, 1.0 - tail, tail)
        pdf += where(std > 0.0, weight * bell * precision, where(gap == 0.0, math.inf, 0.0))
    return total(cdf), total(pdf) / _ROOT_2PI


@inlined
def _tail_over_bell(t: Lanes) -> Lanes:
    inverse = 1.0 / (t + _PIVOT)
    y = (t - _PIVOT) * inverse
    series = splat(0.0)
    for term in _TAIL_SERIES:
        series = series * y + term
    return series * inverse


@step
def _lower_quantile(room: Floats, n: int, q: float) -> float:
    """Newton's method on the log of the distribution function, with a halving wherever that would not close in."""
    reach = math.sqrt(-2 * math.log(q))  # past a normal's quantile, by Chernoff's bound
    low = narrowest = math.inf
    high = -math.inf
    x = 0.0
    for k in range(n):
        low = min(low, room[_MEAN, k] - reach * room[_STD, k])
        high = max(high, room[_MEAN, k])
        narrowest = min(narrowest, room[_STD, k])
        x += room[_WEIGHT, k] * (room[_MEAN, k] - (reach - 1.2) * room[_STD, k])  # near each one's own quantile
    if not (narrowest > 0 and -math.inf < low <= high < math.inf):
        return math.nan
    x = min(max(x, low), high)
    latest = before = high - low
    while True:
        cdf, pdf = _at(room, n, x)
        if cdf < q:
            low = x
        else:
            high = x
        move = math.log(q / cdf) * cdf / pdf if pdf > 0 else math.inf
        if abs(move) <= _SETTLED * narrowest + _ROUNDING * abs(x):
            return x + move
        if not (low < x + move < high and abs(move) < before / 2):
            move = (low / 2 + high / 2) - x
            if not low < x + move < high:
                return high
        before, latest = latest, abs(move)
        x += move
