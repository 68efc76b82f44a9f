"""The means of many short sequences at once, 16 across the lanes, where each step has one block for them all.

The vector begins with the observed entries, which here hold their standardised innovations, and then the carried ones.
"""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.engine.simd.vector import load, splat, store, where
from cgpdg.sequence.panel import Runs
from cgpdg.sequence.recursions.gaussian_step import (
    PRECISION,
    System,
    condition,
    first_configuration,
    next_root,
    product,
)


class Maps(NamedTuple):
    """For each step, two matrices of loadings and a peak.

    `ahead` has the vector's on the *givens*: 1, the regressors, the state's mean and the seen cells. `behind` has the
    block's first rows, which are those of the vector and e on the innovations and the next e.
    """

    ahead: Floats
    behind: Floats
    peaks: Floats


@kernel
def write_maps(system: System, runs: Runs, row: int, block: Floats, maps: Maps) -> bool:
    """From the sequence that begins at a row. Gives False if a seen cell has a point mass, which has no innovation."""
    n = len(system.carried)
    n_observed = len(system.observed)
    first_cell = maps.ahead.shape[1] - n_observed
    root = np.zeros((n, n))
    directions = np.empty((len(block), len(block)))
    for t in range(len(maps.peaks)):
        configuration = first_configuration(system, t)
        maps.peaks[t] = condition(system, configuration, root, runs, row + t, block, directions)
        next_root(system, block, root)
        for c in range(maps.behind.shape[1]):
            for i in range(system.size + n):
                maps.behind[t, c, i] = block[c, i]
        for g in range(maps.ahead.shape[1]):
            checkpoint()
            vector = maps.ahead[t, g]
            for i in range(system.size):
                vector[i] = system.matrices[configuration, g, i] if g < first_cell else 0.0
            for j in range(n_observed):
                if block[len(block) + PRECISION, j] == 0.0:
                    return False
                vector[j] = ((g == first_cell + j) - vector[j]) * block[len(block) + PRECISION, j]
                for i in range(j + 1, system.size):
                    vector[i] += vector[j] * block[j, i]
    return True


@kernel
def sweep_across(system: System, runs: Runs, maps: Maps, tiles: Floats, means: Floats, log_probs: Floats) -> None:
    """Write `means[entry, row]`, for the entries after the observed ones. They are smoothed if `maps` go `behind`.

    `tiles[t]` has room for a step's givens and then its vector, and there is one spare.
    """
    n = len(system.carried)
    n_observed = len(system.observed)
    n_givens = maps.ahead.shape[1]
    state = 1 + len(system.regressors)
    hidden = n_givens + n_observed
    first = np.int64(0)
    lengths = np.zeros(WIDTH)
    totals = np.empty(WIDTH)
    for s in range(0, len(runs.lengths), WIDTH):
        n_lanes = min(WIDTH, len(runs.lengths) - s)
        longest = 0
        for lane in range(WIDTH):
            lengths[lane] = runs.lengths[s + lane] if lane < n_lanes else 0
            longest = max(longest, int(lengths[lane]))
        _gather(system, runs, s, n_lanes, longest, tiles)
        log_prob = splat(0.0)
        for t in range(longest):
            for i in range(n):
                store(tiles, t, state + i, load(tiles, t - 1, hidden + i) if t else splat(0.0))
            product(maps.ahead[t], first, tiles[t, :n_givens], first, tiles[t, n_givens:])
            squares = splat(0.0)
            for j in range(n_givens, hidden):
                squares += load(tiles, t, j) * load(tiles, t, j)
            log_prob += where(load(lengths) > t, maps.peaks[t] - 0.5 * squares, 0.0)
        store(totals, log_prob)
        for lane in range(n_lanes):
            log_probs[s + lane] = totals[lane]
        if maps.behind.shape[1]:
            _go_back(system, maps, lengths, longest, tiles)
        for i in range(len(means)):
            checkpoint()
            for lane in range(n_lanes):
                origin = runs.origins[s + lane]
                for t in range(runs.lengths[s + lane]):
                    means[i, np.uint64(origin + t)] = tiles[np.uint64(t), np.uint64(hidden + i), lane]


@inlined
def _go_back(system: System, maps: Maps, lengths: Floats, longest: int, tiles: Floats) -> None:
    """Smooth the vectors. The spare tile has each step's innovations and next e, and then what follows from those."""
    n = len(system.carried)
    n_observed = len(system.observed)
    n_givens = maps.ahead.shape[1]
    sources = tiles[-1, : n_observed + n]
    found = tiles[-1, n_givens:]
    first = np.int64(0)
    for t in range(longest - 1, -1, -1):
        for j in range(n_observed):
            store(sources, j, load(tiles, t, n_givens + j))
        for i in range(n):
            store(sources, n_observed + i, where(load(lengths) > t + 1, load(found, i), 0.0))
        product(maps.behind[t, n_observed:], n_observed, sources[n_observed:], first, found[n_observed:])
        for i in range(n_observed, system.size):
            store(tiles, t, n_givens + i, load(tiles, t, n_givens + i) + load(found, i))
        product(maps.behind[t], system.size, sources, first, found[: n if t else 0])


@inlined
def _gather(system: System, runs: Runs, first: int, n_lanes: int, longest: int, tiles: Floats) -> None:
    """Write the givens that are cells. One that does not exist is 0."""
    n_regressors = len(system.regressors)
    for t in range(longest):
        store(tiles, t, 0, 1.0)
    for k in range(n_regressors + len(system.observed)):
        checkpoint()
        is_regressor = k < n_regressors
        column = system.regressors[k, 0] if is_regressor else system.observed[k - n_regressors, 0]
        lag = system.regressors[k, 1] if is_regressor else 0
        given = 1 + k if is_regressor else 1 + len(system.carried) + k
        for t in range(longest):
            store(tiles, t, given, 0.0)
        for lane in range(n_lanes):
            origin = runs.origins[first + lane] - lag
            for t in range(lag, runs.lengths[first + lane]):
                value = runs.values[column, np.uint64(origin + t)]
                tiles[np.uint64(t), given, lane] = value if value == value else 0.0
