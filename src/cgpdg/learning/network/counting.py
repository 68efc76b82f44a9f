"""Counts and moments of the rows in which a whole family is seen."""

import math
from collections.abc import Sequence

import numpy as np

from cgpdg.core.arrays import Floats, Ints, starts
from cgpdg.core.tally import Tally
from cgpdg.distributions.gaussian_algebra import Moments
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import checkpoint, kernel, step
from cgpdg.engine.simd.vector import load, splat, total
from cgpdg.learning.network.families import Family
from cgpdg.tables.coded import Coded

_TILE = 2048
_JOINT = 4096
_FEW_CELLS = 3  # a pass over the rows for each is quicker than counters that wait on themselves


def tally(families: Sequence[Family], coded: Coded, weights: Floats) -> Tally:
    """Each family's statistics. A family with a variable that has no column gets zeros."""
    statistics = Tally({f.child: np.zeros((f.n_configurations, f.n_states)) for f in families if f.n_states})
    statistics.update(_counts([f for f in families if f.n_states and _has_columns(f, coded)], coded, weights))
    for family in (family for family in families if not family.n_states):
        known = _has_columns(family, coded)
        discrete = [coded.discrete[name] for name in family.discrete_parents] if known else []
        measured = [coded.continuous.get(name, 0) for name in family.measured]
        statistics[family.child] = moments(
            coded.codes, discrete, family.shape, coded.values, measured, weights if known else weights[:0]
        )
    return statistics


def moments(
    codes: Ints, discrete: Sequence[int], shape: Sequence[int], values: Floats, measured: Sequence[int], weights: Floats
) -> Moments:
    """The moments of some rows of `values`, for each configuration of some rows of `codes`."""
    size = math.prod(shape)
    width = len(measured)
    count = np.zeros(size)
    centres = np.zeros((size, width))
    sums = np.zeros((size, width))
    products = np.zeros((size, width, width))
    axes = np.array(discrete, np.int64), np.array(shape, np.int64)
    _add_moments(codes, *axes, values, np.array(measured, np.int64), weights, count, centres, sums, products)
    return Moments.about(count, centres, sums, products)


def _has_columns(family: Family, coded: Coded) -> bool:
    return all(name in coded.discrete or name in coded.continuous for name in family.names)


def _counts(families: list[Family], coded: Coded, weights: Floats) -> dict[str, Floats]:
    offsets = starts(1 + family.n_configurations * family.n_states for family in families)
    columns = np.array([coded.discrete[name] for family in families for name in family.names], np.int64)
    sizes = np.array([size for family in families for size in (*family.shape, family.n_states)], np.int64)
    counts = np.zeros(offsets[-1])
    _add_counts(coded.codes, starts(len(f.names) for f in families), columns, sizes, weights, offsets, counts)
    return {f.child: counts[offsets[i] + 1 : offsets[i + 1]].reshape(-1, f.n_states) for i, f in enumerate(families)}


@step
def _locate(codes: Ints, columns: Ints, sizes: Ints, start: int, cells: Ints) -> None:
    """The configuration of each row from `start` on, or -1 if one of its cells is not a state."""
    for i in range(len(cells)):
        cells[i] = 0
    for axis in range(len(columns)):
        column = codes[columns[axis], start:]
        size = np.int32(sizes[axis])
        for i in range(len(cells)):
            cells[i] = np.int32(cells[i] * size + column[i]) | np.int32(cells[i] | column[i]) >> 31


@step
def _locate_jointly(codes: Ints, first: Ints, columns: Ints, sizes: Ints, start: int, cells: Ints) -> bool:
    """Each row's cell in the joint table of some families, in one pass for each axis. It fails if there is a gap."""
    for i in range(len(cells)):
        cells[i] = 0
    unit = 1
    signs = np.int32(0)
    for f in range(len(first) - 2, -1, -1):
        stride = unit
        placed = np.int32(unit)
        for axis in range(first[f + 1] - 1, first[f] - 1, -1):
            column = codes[columns[axis], start:]
            factor = np.int32(stride)
            for i in range(len(cells)):
                cells[i] += column[i] * factor + placed
                signs = np.int32(signs | column[i])
            stride = stride * sizes[axis]
            placed = np.int32(0)
        if signs < 0:
            return False
        unit += stride
    return True


@kernel
def _add_counts(
    codes: Ints, first: Ints, columns: Ints, sizes: Ints, weights: Floats, offsets: Ints, counts: Floats
) -> None:
    """Adding to a counter is the slow step, so small tables are counted jointly and then summed apart.

    Each table begins with one more cell, for the rows that it cannot place.
    """
    tile = np.empty(_TILE, np.int32)
    joint_tile = np.empty(_TILE, np.int32)
    f = 0
    while f < len(first) - 1:
        end = f + 1
        size = offsets[f + 1] - offsets[f]
        while end < len(first) - 1 and size * (offsets[end + 1] - offsets[end]) <= min(_JOINT, len(weights) // 16):
            size = size * (offsets[end + 1] - offsets[end])
            end = end + 1
        copies = 2 if size <= _JOINT else 1  # so that a run of equal rows does not wait on one counter
        joint = np.zeros(copies * size)
        for start in range(0, len(weights), _TILE):
            checkpoint()
            own = weights[start : start + _TILE]
            cells = tile[: len(own)]
            joint_cells = joint_tile[: len(own)]
            if not _locate_jointly(codes, first[f : end + 1], columns, sizes, start, joint_cells):
                joint_cells[:] = 0
                for g in range(f, end):
                    _locate(codes, columns[first[g] : first[g + 1]], sizes[first[g] : first[g + 1]], start, cells)
                    length = np.int32(offsets[g + 1] - offsets[g])
                    for i in range(len(own)):
                        joint_cells[i] = joint_cells[i] * length + cells[i] + 1
            even, odd = joint[:size], joint[-size:]
            for i in range(len(own) // 2):
                even[np.uint32(joint_cells[2 * i])] += own[2 * i]
                odd[np.uint32(joint_cells[2 * i + 1])] += own[2 * i + 1]
            if len(own) % 2:
                even[joint_cells[-1]] += own[-1]
        for cell in joint.nonzero()[0]:
            rest = cell % size
            for g in range(end - 1, f - 1, -1):
                rest, place = divmod(rest, offsets[g + 1] - offsets[g])
                counts[offsets[g] + place] += joint[cell]
        f = end


@kernel
def _add_moments(
    codes: Ints,
    discrete: Ints,
    shape: Ints,
    values: Floats,
    measured: Ints,
    weights: Floats,
    count: Floats,
    centres: Floats,
    sums: Floats,
    products: Floats,
) -> None:
    """Distances are from a configuration's first row, so that a large mean costs the variance no digits."""
    tile = np.empty(_TILE, np.int32)
    places = np.zeros(len(count), np.int32)
    met = np.empty(_TILE + 1, np.int32)
    by_cell = np.empty(_TILE + 1, np.uint32)
    d = np.zeros((len(measured) + 1, _TILE + WIDTH))  # the last row has the weights
    for start in range(0, len(weights), _TILE):
        checkpoint()
        own = weights[start : start + _TILE]
        cells = tile[: len(own)]
        _locate(codes, discrete, shape, start, cells)
        for j in range(len(measured)):
            column = values[measured[j], start:]
            for i in range(len(own)):
                cells[i] = cells[i] if (column[i] == column[i]) & (own[i] > 0) else -1
        begin = 0
        for cell in met[: _sort(cells, places, met, by_cell)]:
            rows = by_cell[begin : places[cell]]
            begin = places[cell]
            places[cell] = 0
            for i in range(len(rows) + -len(rows) % WIDTH):
                d[len(measured), i] = own[rows[i]] if i < len(rows) else 0.0
            for j in range(len(measured)):
                column = values[measured[j], start:]
                centre = centres[cell, j] = centres[cell, j] if count[cell] else column[rows[0]]
                for i in range(len(rows)):
                    d[j, i] = column[rows[i]] - centre
            count[cell] += _add_products(d, len(rows), sums[cell], products[cell])


@step
def _sort(cells: Ints, places: Ints, met: Ints, by_cell: Ints) -> int:
    """Group the placed rows, and list the cells that they have. Each such cell's place becomes the end of its run."""
    n_met = end = 0
    if len(places) <= _FEW_CELLS:
        for cell in range(len(places)):
            begin = end
            for i in range(len(cells)):
                by_cell[np.uint32(end)] = i
                end += cells[i] == cell
            met[n_met] = cell
            n_met += end > begin
            places[cell] = end if end > begin else 0
        return n_met
    for cell in cells:
        if cell >= 0:
            met[n_met] = cell
            n_met += places[cell] == 0
            places[cell] += 1
    for cell in met[:n_met]:
        places[cell], end = end, end + places[cell]
    for i in range(len(cells)):
        if cells[i] >= 0:
            by_cell[np.uint32(places[cells[i]])] = i
            places[cells[i]] += 1
    return n_met


@step
def _add_products(d: Floats, n_rows: int, sums: Floats, products: Floats) -> float:
    """Add Σ w d and Σ w d dᵀ, and give Σ w."""
    w = len(sums)
    weight = splat(0.0)
    for j in range(len(sums)):
        checkpoint()
        lanes = splat(0.0)
        for row in range(0, n_rows, WIDTH):
            lanes += load(d, w, row) * load(d, j, row)
        sums[j] += total(lanes)
        for k in range(j + 1):
            lanes = splat(0.0)
            for row in range(0, n_rows, WIDTH):
                lanes += load(d, w, row) * load(d, j, row) * load(d, k, row)
            products[j, k] = products[k, j] = products[j, k] + total(lanes)
    for row in range(0, n_rows, WIDTH):
        weight += load(d, w, row)
    return float(total(weight))
