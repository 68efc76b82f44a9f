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
    system: System, configuration: int, root: Floats, runs: Runs, row: int, block: Floats, unit: Floats
) -> float:
    """Write a step's block, which no seen value moves. Gives the log density that the likeliest values would have."""
    n = len(system.carried)
    n_observed = len(system.observed)
    _spread(system, configuration, root, block)
    peak = 0.0
    n_done = 0  # the first entries, of which nothing is left in the remainder
    for j in range(n_observed):
        checkpoint()
        if not math.isnan(runs.values[system.observed[j, 0], row]):
            place = system.observed[j, 1]
            std = _project(block, n_observed + n, j, place, n_done, unit)
            n_done += place == n_done
            block[len(block) + PRECISION, place] = 1.0 / std if std > 0.0 else 0.0
            peak -= LOG_ROOT_2PI + math.log(std) if std > 0.0 else 0.0
    for i in range(n):
        checkpoint()
        place = system.carried[i]
        if _project(block, n_observed + n, n_observed + i, place, n_done, unit) == 0.0:
            for c in range(n_observed, n_observed + i):
                if abs(block[c, place]) <= _ROUNDING * block[len(block) + SCALE, place]:
                    block[c, place] = 0.0
        n_done += place == n_done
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
def _project(block: Floats, remainder: int, source: int, place: int, n_done: int, unit: Floats) -> float:
    """Move all that is left of one entry from the remainder to a source of its own. Gives its std."""
    first = len(block) - EXTRA_ROWS
    last = remainder
    variance = 0.0
    for c in range(remainder, len(block) - EXTRA_ROWS):
        unit[c] = block[c, place]
        variance += unit[c] * unit[c]
        if unit[c] != 0.0:
            first = min(first, c)
            last = c + 1
    std = math.sqrt(variance)
    std = std if std > _ROUNDING * block[len(block) + SCALE, place] else 0.0
    inverse = 1.0 / std if std > 0.0 else 0.0
    for c in range(first, last):
        unit[c] *= inverse
    for lane in range(0, block.shape[1], WIDTH):
        if lane + WIDTH <= n_done:
            store(block, source, lane, 0.0)
            continue
        even = splat(0.0)
        odd = unit[last - 1] * load(block, last - 1, lane) if last > first and (last - first) % 2 else splat(0.0)
        for c in range(first, last - 1, 2):  # two sums halve the wait for each addition
            even += unit[c] * load(block, c, lane)
            odd += unit[c + 1] * load(block, c + 1, lane)
        loading = even + odd
        store(block, source, lane, loading)
        for c in range(first, last):
            store(block, c, lane, load(block, c, lane) - unit[c] * loading)
    for c in range(first, last):
        block[c, place] = 0.0
    return std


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
