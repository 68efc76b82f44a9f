"""The densities and the moments of Gaussians whose regressors are seen."""

import math

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.conditioning import TOLERANCE
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.engine.simd.vector import load, store, where
from cgpdg.sequence.packing import (
    COLUMN,
    CONTINUOUS,
    DISCRETE,
    END,
    PLACE,
    SPAN,
    START,
    STOP,
    Packed,
    configuration_at,
    normal_at,
    regression_of,
)
from cgpdg.sequence.panel import Runs


@kernel
def write_normal_logs(packed: Packed, offsets: Ints, runs: Runs, logs: Floats) -> None:
    """Write `logs[row, i]`, for the configuration that is `offsets[i]` past that of the parents which are seen."""
    line = np.empty(WIDTH)
    for f in range(len(packed.families)):
        family = packed.families[f]
        # Rows go 16 at a time where they have the same configurations, none of which is then a point mass.
        is_alike = family[DISCRETE] == family[CONTINUOUS] and family[SPAN] > 1
        for s in range(len(runs.lengths)):
            row = runs.origins[s] + max(family[START] - runs.elapsed, 0)
            stop = runs.origins[s] + min(family[STOP] - runs.elapsed, runs.lengths[s])
            while row < stop:
                checkpoint()
                if is_alike and row + 1 < stop and row + WIDTH <= runs.values.shape[1]:
                    _write_tile(packed, family, offsets, runs, row, min(WIDTH, stop - row), line, logs)
                    row += WIDTH
                else:
                    _write_row(packed, family, offsets, runs, row, logs)
                    row += 1


@inlined
def _write_row(packed: Packed, family: Ints, offsets: Ints, runs: Runs, row: int, logs: Floats) -> None:
    value = runs.values[family[COLUMN], row]
    seen = configuration_at(packed, family, runs, row)
    for i in range(family[PLACE], family[PLACE] + family[SPAN]):
        mean, std, peak = normal_at(packed, family, seen + offsets[i], runs, row)
        if math.isnan(value):
            logs[row, i] = 0.0
        elif std > 0.0:
            logs[row, i] = peak - 0.5 * ((value - mean) / std) ** 2
        else:
            logs[row, i] = 0.0 if abs(value - mean) <= TOLERANCE * (abs(value) + abs(mean)) else -math.inf


@inlined
def _write_tile(
    packed: Packed, family: Ints, offsets: Ints, runs: Runs, row: int, n_rows: int, line: Floats, logs: Floats
) -> None:
    values = load(runs.values, family[COLUMN], row)
    n_weights = family[END] - family[CONTINUOUS]
    for i in range(family[PLACE], family[PLACE] + family[SPAN]):
        numbers = packed.numbers[regression_of(family, offsets[i]) :]
        residual = values - numbers[0]
        for j in range(n_weights):
            parent = packed.parents[family[CONTINUOUS] + j]
            residual -= numbers[1 + j] * load(runs.values, parent[0], row - parent[1])
        residual *= 1.0 / numbers[n_weights + 1]
        store(line, where(values == values, numbers[n_weights + 2] - 0.5 * residual * residual, 0.0))
        for lane in range(n_rows):
            logs[np.uint64(row + lane), np.uint64(i)] = line[lane]


@kernel
def add_moments(
    points: Floats, groups: Ints, offsets: Ints, weights: Floats, count: Floats, mean: Floats, scatter: Floats
) -> None:
    """Each point counts in group `groups[row] + offsets[i]` with `weights[row, i]`. The totals begin at 0."""
    size = points.shape[1]
    for row in range(len(points)):
        checkpoint()
        for i in range(len(offsets)):
            g = groups[row] + offsets[i]
            count[g] += weights[row, i]
            for j in range(size):
                mean[g, j] += weights[row, i] * points[row, j]
    for g in range(len(count)):
        for j in range(size):
            mean[g, j] = mean[g, j] / count[g] if count[g] > 0.0 else 0.0
    for row in range(len(points)):
        checkpoint()
        for i in range(len(offsets)):
            g = groups[row] + offsets[i]
            for j in range(size):
                weighted = weights[row, i] * (points[row, j] - mean[g, j])
                for k in range(j + 1):
                    scatter[g, j, k] += weighted * (points[row, k] - mean[g, k])
    for g in range(len(count)):
        for j in range(size):
            for k in range(j):
                scatter[g, k, j] = scatter[g, j, k]
