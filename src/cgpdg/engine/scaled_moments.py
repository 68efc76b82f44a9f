"""The moments of cut Gaussians that are seen through a rising scale, and then rounded.

The scale is a table of stretches. Where the Gaussian z runs from LOW to HIGH, the unrounded number runs from BOTTOM to
TOP, and is ORIGIN + SIZE × (z - ANCHOR) if RATE is 0, and else ORIGIN + SIZE × exp(RATE × (z - ANCHOR)).
"""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.simd.jit import checkpoint, kernel, step

LOW, HIGH, ORIGIN, SIZE, ANCHOR, RATE, BOTTOM, TOP = range(8)

_REACH = 7.0  # standard deviations, beyond which there is no mass worth adding
_CELL_REACH = 5.5  # likewise, to the accuracy that rounding is worked out to
_FEW_CELLS = 9  # over more than these, rounding adds a uniform error to within 1e-5 of a step
_UNDERFLOW = -25.0  # standard deviations, below which a tail is taken from its series
_ROOT_2PI = math.sqrt(2 * math.pi)

# Many terms are alike, so the moments of the light ones, and of all on a scale with many stretches, are interpolated
# on a lattice of means and standard deviations. That is right to about 1e-5 of a term's standard deviation.
_FEW_STRETCHES = 12
_LOG_LIGHT = math.log(1e-3)
_LEVELS = 16  # standard deviations to a doubling
_SPACING = 0.25  # of the means, in standard deviations
_LAGRANGE = 1 / 4, -1 / 6, 1 / 24  # by a node's distance from the middle one
_FARTHEST = 1e9  # standard deviations from 0, past which a double cannot place a node
_SLOTS = 1 << 14
_STRIDE = 397  # slots from one level to the next
_LEVEL, _PLACE, _MEAN, _VARIANCE = range(4)


class Normals(NamedTuple):
    """Terms of some rows. Each is mean + std × T, with T standard normal from low to high.

    T's density there is the standard one times exp(`log_weights`).
    """

    rows: Ints
    log_weights: Floats
    means: Floats
    stds: Floats
    lows: Floats
    highs: Floats


class Rounding(NamedTuple):
    """The step that numbers are rounded to, or 0, and the least and the greatest value."""

    step: float
    first: float
    last: float


class _Normal(NamedTuple):
    log_weight: float
    mean: float
    std: float
    low: float
    high: float


def blank_lattice() -> Floats:
    """Room for the nodes that `add_moments` works out for one scale, and for the sums of one."""
    return np.full((_SLOTS + 1, 4), np.nan)


@kernel
def add_moments(
    stretches: Floats, grid: Rounding, normals: Normals, centres: Floats, sums: Floats, lattice: Floats
) -> None:
    """To each row of `sums`, add its terms' mass, and their first and second moments about that row's centre."""
    for i in range(len(normals.rows)):
        checkpoint()
        row = normals.rows[i]
        normal = _Normal(normals.log_weights[i], normals.means[i], normals.stds[i], normals.lows[i], normals.highs[i])
        is_whole = normal.low == -math.inf and normal.high == math.inf and abs(normal.mean) < _FARTHEST * normal.std
        if is_whole and (len(stretches) > _FEW_STRETCHES or normal.log_weight < _LOG_LIGHT):
            _add_from_lattice(stretches, grid, normal, centres[row], sums[row], lattice)
        else:
            _add_term(stretches, grid, normal, centres[row], sums[row])


@step
def _add_from_lattice(
    stretches: Floats, grid: Rounding, normal: _Normal, centre: float, sums: Floats, lattice: Floats
) -> None:
    """A term as five slightly narrower ones on a lattice, under weights that give it its first four moments."""
    level = math.floor(math.log2(normal.std) * _LEVELS)
    std = math.exp(level * math.log(2) / _LEVELS)
    spacing = _SPACING * std
    middle = math.floor(normal.mean / spacing + 0.5)
    first = normal.mean / spacing - middle
    excess = ((normal.std / std) ** 2 - 1) / _SPACING**2
    second = first * first + excess
    third = first * second + 2 * excess * first
    fourth = first * third + 3 * excess * second
    weight = math.exp(normal.log_weight)
    sums[0] += weight
    for k in range(-2, 3):
        node = lattice[(level * _STRIDE + middle + k) & (_SLOTS - 1)]
        if node[_LEVEL] != level or node[_PLACE] != middle + k:
            node[_LEVEL] = level
            node[_PLACE] = middle + k
            _fill(node, stretches, grid, _Normal(0.0, (middle + k) * spacing, std, -math.inf, math.inf), lattice[-1])
        # The mean of Lagrange's polynomial for this node.
        share = weight * (fourth + k * third + (k * k - 5) * (second + k * first) + 4 * (k == 0)) * _LAGRANGE[abs(k)]
        gap = node[_MEAN] - centre
        sums[1] += share * gap
        sums[2] += share * (node[_VARIANCE] + gap * gap)


@step
def _fill(node: Floats, stretches: Floats, grid: Rounding, normal: _Normal, sums: Floats) -> None:
    centre = _number_at(stretches, normal.mean)
    sums[:] = 0.0
    _add_term(stretches, grid, normal, centre, sums)
    node[_MEAN] = centre + sums[1] / sums[0]
    node[_VARIANCE] = sums[2] / sums[0] - (sums[1] / sums[0]) ** 2


@step
def _add_term(stretches: Floats, grid: Rounding, normal: _Normal, centre: float, sums: Floats) -> None:
    if grid.step:
        bottom = max(normal.low, min(normal.high, 0.0) - _CELL_REACH)
        top = min(normal.high, max(normal.low, 0.0) + _CELL_REACH)
        least = _number_at(stretches, normal.mean + normal.std * bottom)
        most = _number_at(stretches, normal.mean + normal.std * top)
        if most - least < _FEW_CELLS * grid.step:
            _add_cells(stretches, grid, normal, least, most, centre, sums)
            return
    for s in range(len(stretches)):
        _add_stretch(stretches[s], grid.step, normal, centre, sums)


@step
def _add_cells(
    stretches: Floats, grid: Rounding, normal: _Normal, least: float, most: float, centre: float, sums: Floats
) -> None:
    """A narrow term, as a sum over the few values that it can be rounded to."""
    start = math.floor(least / grid.step + 0.5)
    stop = math.floor(most / grid.step + 0.5)
    low = normal.low
    for cell in range(start, stop + 1):
        edge = (_gaussian_at(stretches, (cell + 0.5) * grid.step) - normal.mean) / normal.std
        high = normal.high if cell == stop else min(max(edge, low), normal.high)
        mass = _mass(low, high, normal.log_weight)
        gap = min(max(cell * grid.step, grid.first), grid.last) - centre
        sums[0] += mass
        sums[1] += mass * gap
        sums[2] += mass * gap * gap
        low = high


@step
def _add_stretch(stretch: Floats, width: float, normal: _Normal, centre: float, sums: Floats) -> None:
    """The part of a term that lies on one stretch, in closed form. `width` is that of the grid's cells."""
    std = normal.std
    log_weight = normal.log_weight
    low = max((stretch[LOW] - normal.mean) / std, normal.low)
    high = min((stretch[HIGH] - normal.mean) / std, normal.high)
    if low >= high or high < min(normal.high, 0.0) - _REACH or low > max(normal.low, 0.0) + _REACH:
        return
    mass = _mass(low, high, log_weight)
    origin = stretch[ORIGIN] - centre
    size = stretch[SIZE]
    offset = normal.mean - stretch[ANCHOR]
    tilt = stretch[RATE] * std
    # The integrals of what SIZE multiplies, and of its square.
    first = offset * mass
    second = (offset * offset + std * std) * mass
    if tilt:
        first = _mass(low - tilt, high - tilt, log_weight + stretch[RATE] * offset + tilt * tilt / 2)
        second = _mass(low - 2 * tilt, high - 2 * tilt, log_weight + 2 * stretch[RATE] * offset + 2 * tilt * tilt)
    for sign, end in ((1.0, low), (-1.0, high)):
        if size and abs(end) < math.inf:
            density = math.exp(log_weight - end * end / 2) / _ROOT_2PI
            term = offset + std * end
            slope = std
            if tilt:
                term = math.exp(min(stretch[RATE] * term, 0.0))
                slope = tilt * term
            else:
                first += sign * density * std
                second += sign * density * std * (offset + term)
            if width and density and slope:
                # Euler-Maclaurin: rounding adds a uniform error, but for this at each end.
                edge = sign * min(density / abs(size * slope), 2 * mass / width) * width * width / 12
                sums[1] += edge
                sums[2] += 2 * edge * (origin + size * term)
    sums[0] += mass
    sums[1] += origin * mass + size * first
    sums[2] += origin * (origin * mass + 2 * size * first) + size * size * second
    if size:
        sums[2] += mass * width * width / 12


@step
def _mass(low: float, high: float, log_factor: float) -> float:
    """exp(log_factor) × P(low < T < high), also where one factor would overflow and the other underflow."""
    if low > -high:  # the lower tail keeps its digits
        low, high = -high, -low
    if high > _UNDERFLOW:
        return math.exp(log_factor) * (math.erfc(-high / math.sqrt(2)) - math.erfc(-low / math.sqrt(2))) / 2
    return _far_tail(high, log_factor) - _far_tail(low, log_factor)


@step
def _far_tail(t: float, log_factor: float) -> float:
    inverse = 1 / (t * t)
    series = 1 - inverse * (1 - 3 * inverse * (1 - 5 * inverse * (1 - 7 * inverse)))
    return math.exp(log_factor - t * t / 2) * series / (-t * _ROOT_2PI)


@step
def _number_at(stretches: Floats, z: float) -> float:
    s = 0
    while s < len(stretches) - 1 and z > stretches[s, HIGH]:
        s += 1
    if not stretches[s, SIZE]:
        return float(stretches[s, BOTTOM])
    term = z - stretches[s, ANCHOR]
    if stretches[s, RATE]:
        term = math.exp(stretches[s, RATE] * term)
    return float(stretches[s, ORIGIN] + stretches[s, SIZE] * term)


@step
def _gaussian_at(stretches: Floats, number: float) -> float:
    for s in range(len(stretches)):
        if number <= stretches[s, BOTTOM]:
            return float(stretches[s, LOW])
        if number < stretches[s, TOP]:
            term = (number - stretches[s, ORIGIN]) / stretches[s, SIZE]
            return float(stretches[s, ANCHOR] + (math.log(term) / stretches[s, RATE] if stretches[s, RATE] else term))
    return math.inf
