"""Each step's log likelihood under each state, and the sums that the M step needs, on arrays of tiles."""

import math

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.conditioning import condition, make_space, moments, observe
from cgpdg.engine.downward import count_moments
from cgpdg.engine.layout import CONSTANT, HEAD, LOG_DEVIATION, PRECISION, VARIANCE, WIDTH, Cells, Tables
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.engine.simd.vector import load, some, store, where
from cgpdg.sequence.packing import LOG_ROOT_2PI

_TILES_AT_ONCE = 16  # their cells stay in cache while every state reads them
_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(256)])


@kernel
def look_up(table: Floats, index: Ints, tiles: Floats, add: bool) -> None:
    """Write or add `table[index[slot], state]`."""
    rows = np.empty(WIDTH, np.uint64)
    flat = table.ravel()
    for tile in range(len(tiles)):
        checkpoint()
        _rows(index, tile, table, rows)
        for i in range(tiles.shape[1]):
            for lane in range(WIDTH):
                number = flat[rows[lane] + np.uint64(i)]
                tiles[tile, i, lane] = tiles[tile, i, lane] + number if add else number


@inlined
def _rows(index: Ints, tile: int, table: Floats, rows: Ints) -> None:
    """Where each lane's row of a table begins. The last row is for a missing cell."""
    for lane in range(WIDTH):
        code = index[np.uint64(tile * WIDTH + lane)]
        rows[lane] = (code if code >= 0 else len(table) - 1) * table.shape[1]


@kernel
def count_looked_up(index: Ints, weights: Floats, counts: Floats) -> None:
    """Add each step's weights to `counts[index[slot], state]`."""
    rows = np.empty(WIDTH, np.uint64)
    flat = counts.ravel()
    for tile in range(len(weights)):
        checkpoint()
        _rows(index, tile, counts, rows)
        for i in range(weights.shape[1]):
            for lane in range(WIDTH):
                flat[rows[lane] + np.uint64(i)] += weights[tile, i, lane]


@kernel
def add_poisson(rates: Floats, log_rates: Floats, values: Floats, logs: Floats) -> None:
    """Add n log rate - rate - log n! for each count n that is not missing."""
    factorials = np.empty(WIDTH)
    for tile in range(len(logs)):
        checkpoint()
        for lane in range(WIDTH):
            count = values[tile * WIDTH + lane]
            factorials[lane] = _LOG_FACTORIALS[int(count)] if count < len(_LOG_FACTORIALS) else math.lgamma(count + 1)
        n = load(values, tile * WIDTH)
        for i in range(len(rates)):
            term = where(n > 0.0, n * log_rates[i], 0.0) - rates[i] - load(factorials)
            store(logs, tile, i, load(logs, tile, i) + where(n == n, term, 0.0))


@inlined
def _column(tables: Tables, cells: Cells, j: int) -> int:
    return int(cells.column[tables.members[j].variable])


@kernel
def normal_logs(tables: Tables, cells: Cells, logs: Floats) -> None:
    """Write the Gaussians' log density, where no cell of a regression is missing and there is no point mass."""
    size = tables.layers[-1].numbers
    numbers = tables.numbers
    for tile in range(len(logs)):
        checkpoint()
        for j in range(len(tables.members)):
            member = tables.members[j]
            value = load(cells.values, _column(tables, cells, j), tile * WIDTH)
            complete = not some(~(value == value))
            for i in range(logs.shape[1]):
                row = np.uint64(i * size + member.row)
                residual = value - numbers[row + np.uint64(CONSTANT)]
                for c in range(member.width):
                    column = _column(tables, cells, tables.contexts[member.first_context + c])
                    residual -= numbers[row + np.uint64(HEAD + c)] * load(cells.values, column, tile * WIDTH)
                peak = -LOG_ROOT_2PI - numbers[row + np.uint64(LOG_DEVIATION)]
                term = peak - 0.5 * numbers[row + np.uint64(PRECISION)] * residual * residual
                if not complete:
                    term = where(value == value, term, 0.0)
                store(logs, tile, i, load(logs, tile, i) + term if j else term)


@kernel
def normal_sums(tables: Tables, cells: Cells, weights: Floats, centres: Floats, sums: Floats) -> None:
    """Add the weighted moments of such cells, laid out as in `engine.downward.Counts`, with a last axis of lanes."""
    size = tables.layers[-1].numbers
    for first in range(0, len(weights), _TILES_AT_ONCE):
        tiles = range(first, min(first + _TILES_AT_ONCE, len(weights)))
        for i in range(weights.shape[1]):
            for j in range(len(tables.members)):
                checkpoint()
                member = tables.members[j]
                row = i * size + member.row
                column = _column(tables, cells, j)
                centre = centres[row + CONSTANT]
                variance = tables.numbers[row + VARIANCE]
                plain = load(sums, row + CONSTANT)
                squared = load(sums, row + VARIANCE)
                for tile in tiles:
                    gap = load(cells.values, column, tile * WIDTH) - centre
                    weight = load(weights, tile, i)
                    squared += weight * where(gap == gap, gap * gap, variance)
                    plain += weight * where(gap == gap, gap, 0.0)
                store(sums, row + CONSTANT, plain)
                store(sums, row + VARIANCE, squared)
                for c in range(member.width):
                    other = tables.contexts[member.first_context + c]
                    other_column = _column(tables, cells, other)
                    other_centre = centres[i * size + tables.members[other].row + CONSTANT]
                    crossed = load(sums, row + HEAD + c)
                    for tile in tiles:
                        gap = load(cells.values, column, tile * WIDTH) - centre
                        product = gap * (load(cells.values, other_column, tile * WIDTH) - other_centre)
                        crossed += load(weights, tile, i) * where(product == product, product, 0.0)
                    store(sums, row + HEAD + c, crossed)


@kernel
def conditioned_logs(tables: Tables, cells: Cells, logs: Floats, matches: Floats) -> None:
    """Write the Gaussians' log density for any cells, and the point masses hit unless `matches` is empty."""
    layer = tables.layers[-1]
    space = make_space(tables)
    for tile in range(len(logs)):
        checkpoint()
        observe(tables, layer, cells, tile * WIDTH, space)
        for i in range(logs.shape[1]):
            hit, log_density = condition(tables, layer, i * layer.numbers, space)
            store(logs, tile, i, log_density)
            if len(matches):
                store(matches, tile, i, hit)


@kernel
def conditioned_sums(tables: Tables, cells: Cells, weights: Floats, centres: Floats, sums: Floats) -> None:
    """Add the weighted, expected moments of any cells, laid out as `engine.downward.Counts` has them."""
    layer = tables.layers[-1]
    space = make_space(tables)
    for tile in range(len(weights)):
        checkpoint()
        observe(tables, layer, cells, tile * WIDTH, space)
        for i in range(weights.shape[1]):
            weight = load(weights, tile, i)
            first = i * layer.numbers
            if some(weight > 0.0):
                condition(tables, layer, first, space)
                moments(tables, layer, space)
                count_moments(tables, layer, space, weight, centres[first:], sums[first:])
