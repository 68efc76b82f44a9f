"""One step of a linear Gaussian system, in square-root form.

The state is mean + rootᵀ e, with e standard normal. A step's *vector* has its own variables and some or all of the
state, and then e if there is room. Each is a sum of independent standard normal *sources*, and a *block* has a row of
loadings for each source.

Gram-Schmidt turns the sources into one for each cell that is seen, one for each coordinate of the next e, and a
remainder. So no variance is ever subtracted or inverted, and a std may be 0, or vast beside the others.
"""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import checkpoint, inlined, step
from cgpdg.engine.simd.vector import load, splat, store
from cgpdg.sequence.packing import LOG_ROOT_2PI
from cgpdg.sequence.panel import Runs

# The last rows of a block: for each entry of the vector, the size of the terms that made it, the reciprocal of its std
# when it was seen, and its variance in the remainder, and in the remainder and the next e together.
SCALE, PRECISION, REMAINING, FILTERED = range(-4, 0)
EXTRA_ROWS = 4
# A source's *direction* has its entry's loadings in the remainder, and then 1 / std and the range of those not 0.
_INVERSE, _FIRST, _STOP = range(-3, 0)

Count = int | np.int64  # pass np.int64(1), since Numba compiles a function again for each literal

_ROUNDING = 1e-13  # of the terms that made it: a smaller std is what rounding leaves of none
_MATCH = 1e-10  # of the same: a value so near a point mass is on it


class System(NamedTuple):
    """`matrices[configuration]` has the vector's loadings on 1, each regressor, the state, and each variable's noise.

    A configuration numbers the stage, of which `stops` has the last steps, and the discrete parents in `axes` (column,
    lag and stride). `regressors` has a column and a lag, and `observed` a column and a place in the vector. `carried`
    has the places of the next state, and `size` counts the entries before e.
    """

    matrices: Floats
    stops: Ints
    axes: Ints
    regressors: Ints
    observed: Ints
    carried: Ints
    size: int


@inlined
def first_configuration(system: System, t: int) -> int:
    """That of a step's stage."""
    stage = 0
    while system.stops[stage] <= t:
        stage += 1
    return stage * (len(system.matrices) // len(system.stops)) if stage else 0


@inlined
def remainder_rows(system: System, block: Floats) -> slice:
    """A block's last sources."""
    return slice(len(system.observed) + len(system.carried), len(block) - EXTRA_ROWS)


@step
def condition(
    system: System, configuration: int, root: Floats, runs: Runs, row: int, block: Floats, directions: Floats
) -> float:
    """Write a step's block, which no seen value moves. Gives the log density that the likeliest values would have.

    `directions` is a square matrix as long as the block. Entries are taken out of one strip of lanes for as long as
    they lie in it, and only then out of the others, so that each strip stays in the nearest cache meanwhile.
    """
    n = len(system.carried)
    n_observed = len(system.observed)
    _spread(system, configuration, root, block)
    peak = 0.0
    n_done = 0  # the first entries, of which nothing is left in the remainder
    strip = 0
    first = 0  # the first source that only this strip has
    for source in range(n_observed + n):
        checkpoint()
        place = system.observed[source, 1] if source < n_observed else system.carried[source - n_observed]
        if place // WIDTH * WIDTH != strip:
            _project_others(block, directions, first, source, strip, n_done)
            strip = place // WIDTH * WIDTH
            first = source
        if source < n_observed and math.isnan(runs.values[system.observed[source, 0], row]):
            directions[source, _INVERSE:] = 0.0
            continue
        std = _take_out(block, n_observed + n, source, place, directions[source])
        n_done += place == n_done
        if source < n_observed:
            block[len(block) + PRECISION, place] = 1.0 / std if std > 0.0 else 0.0
            peak -= LOG_ROOT_2PI + math.log(std) if std > 0.0 else 0.0
        elif std == 0.0:
            for c in range(n_observed, source):
                if abs(block[c, place]) <= _ROUNDING * block[len(block) + SCALE, place]:
                    block[c, place] = 0.0
    _project_others(block, directions, first, n_observed + n, strip, n_done)
    for lane in range(0, system.size, WIDTH):
        variance = splat(0.0)
        for c in range(n_observed + n, len(block) - EXTRA_ROWS):
            variance += load(block, c, lane) * load(block, c, lane)
        store(block, len(block) + REMAINING, lane, variance)
        for c in range(n_observed, n_observed + n):
            variance += load(block, c, lane) * load(block, c, lane)
        store(block, len(block) + FILTERED, lane, variance)
    return peak


@inlined
def _spread(system: System, configuration: int, root: Floats, block: Floats) -> None:
    """Write the loadings on e and on each variable's noise, as the remainder."""
    matrix = system.matrices[configuration]
    n = len(system.carried)
    size = system.size
    remainder = len(system.observed) + n
    states = 1 + len(system.regressors)
    for lane in range(0, block.shape[1], WIDTH):
        checkpoint()
        scale = splat(0.0)
        for c in range(n):
            loading = splat(0.0)
            for i in range(c, n if lane < size else 0):
                term = root[c, i] * load(matrix, states + i, lane)
                loading += term
                scale += abs(term)
            store(block, remainder + c, lane, loading)
        for c in range(n, len(matrix) - states):
            store(block, remainder + c, lane, load(matrix, states + c, lane))
            scale += abs(load(matrix, states + c, lane))
        store(block, len(block) + SCALE, lane, scale)
    for c in range(n if size + n <= block.shape[1] else 0):
        block[remainder + c, size + c] = 1.0


@inlined
def _take_out(block: Floats, remainder: int, source: int, place: int, direction: Floats) -> float:
    """Move all that is left of one entry from the remainder to a source of its own, in its strip. Gives its std."""
    variance = 0.0
    for c in range(np.uint64(remainder), np.uint64(len(block) - EXTRA_ROWS)):
        loading = direction[c] = block[c, np.uint64(place)]
        block[c, np.uint64(place)] = 0.0
        variance += loading * loading
    first = remainder
    stop = len(block) - EXTRA_ROWS
    while first < stop and direction[first] == 0.0:
        first += 1
    while first < stop and direction[stop - 1] == 0.0:
        stop -= 1
    std = math.sqrt(variance)
    std = std if std > _ROUNDING * block[len(block) + SCALE, place] else 0.0
    direction[_INVERSE] = 1.0 / std if std > 0.0 else 0.0
    direction[_FIRST] = first
    direction[_STOP] = stop
    _project(block, source, place // WIDTH * WIDTH, direction)
    block[source, place] = std
    return std


@inlined
def _project_others(block: Floats, directions: Floats, first: int, stop: int, strip: int, n_done: int) -> None:
    """Give some sources, which one strip has, to the other strips."""
    for lane in range(0, block.shape[1], WIDTH):
        for source in range(first, stop if lane != strip else first):
            checkpoint()
            if lane + WIDTH <= n_done:
                store(block, source, lane, 0.0)
            else:
                _project(block, source, lane, directions[source])


@inlined
def _project(block: Floats, source: int, lane: int, direction: Floats) -> None:
    """Move what a strip has along a direction from the remainder to a source."""
    first = int(direction[_FIRST])
    stop = int(direction[_STOP])
    a = b = d = e = splat(0.0)  # four sums quarter the wait for the additions
    for c in range(first, stop - 3, 4):
        a += direction[np.uint64(c)] * load(block, c, lane)
        b += direction[np.uint64(c + 1)] * load(block, c + 1, lane)
        d += direction[np.uint64(c + 2)] * load(block, c + 2, lane)
        e += direction[np.uint64(c + 3)] * load(block, c + 3, lane)
    for c in range(stop - (stop - first) % 4, stop):
        a += direction[np.uint64(c)] * load(block, c, lane)
    loading = ((a + b) + (d + e)) * direction[_INVERSE]
    store(block, source, lane, loading)
    loading *= direction[_INVERSE]
    for c in range(first, stop):
        store(block, c, lane, load(block, c, lane) - direction[np.uint64(c)] * loading)


@inlined
def move(
    system: System, configuration: int, block: Floats, mean: Floats, runs: Runs, row: int, t: int, vector: Floats
) -> tuple[float, int]:
    """Write the vector's mean given a row. Gives its log density less the peak, and the point masses that it hits."""
    matrix = system.matrices[configuration]
    states = 1 + len(system.regressors)
    for lane in range(0, len(vector), WIDTH):
        total = load(matrix, 0, lane)
        for i in range(len(system.regressors)):
            total += regressor(system, i, runs, row, t) * load(matrix, 1 + i, lane)
        for i in range(len(mean) if lane < system.size else 0):
            total += mean[i] * load(matrix, states + i, lane)
        store(vector, lane, total)
    log_density = 0.0
    matches = 0
    for j in range(len(system.observed)):
        value = runs.values[system.observed[j, 0], row]
        if math.isnan(value):
            continue
        place = system.observed[j, 1]
        precision = block[len(block) + PRECISION, place]
        if precision > 0.0:
            innovation = (value - vector[place]) * precision
            log_density -= 0.5 * innovation * innovation
            for lane in range(0, len(vector), WIDTH):
                store(vector, lane, load(vector, lane) + innovation * load(block, j, lane))
        else:
            size = abs(value) + abs(matrix[0, place]) + block[len(block) + SCALE, place]
            for i in range(len(mean)):
                size += abs(mean[i] * matrix[states + i, place])
            log_density = log_density if abs(value - vector[place]) <= _MATCH * size else -math.inf
            matches += 1
        vector[place] = value
    return log_density, matches


@inlined
def regressor(system: System, i: int, runs: Runs, row: int, t: int) -> float:
    """A regressor's value, or 0 where it has none, which is only where it has no weight."""
    lag = system.regressors[i, 1]
    value = runs.values[system.regressors[i, 0], row - lag] if lag <= t else 0.0
    return 0.0 if math.isnan(value) else value


@inlined
def next_root(system: System, block: Floats, root: Floats) -> None:
    """Copy the root of the next state, which is upper triangular."""
    for c in range(len(root)):
        for i in range(len(root)):
            root[c, i] = block[len(system.observed) + c, system.carried[i]] if i >= c else 0.0


@inlined
def add_rows(weights: Floats, rows: Floats, vector: Floats) -> None:
    """vector += weights · rows"""
    for lane in range(0, len(vector), WIDTH):
        total = load(vector, lane)
        for c in range(len(rows)):
            total += weights[c] * load(rows, c, lane)
        store(vector, lane, total)


@step
def product(left: Floats, left_first: Count, right: Floats, right_first: Count, out: Floats) -> None:
    """out = leftᵀ · right, each from a first column on. Four rows of `out` at once share each load."""
    last = left_first + len(out) - 1
    for a in range(left_first, last + 1, 4):
        checkpoint()
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for lane in range(0, out.shape[1], WIDTH):
            first = second = third = fourth = splat(0.0)
            for g in range(len(right)):
                lanes = load(right, g, right_first + lane)
                first += left[g, np.uint64(a)] * lanes
                second += left[g, np.uint64(b)] * lanes
                third += left[g, np.uint64(c)] * lanes
                fourth += left[g, np.uint64(d)] * lanes
            store(out, a - left_first, lane, first)
            store(out, b - left_first, lane, second)
            store(out, c - left_first, lane, third)
            store(out, d - left_first, lane, fourth)
