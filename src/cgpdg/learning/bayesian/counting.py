"""Counts and moments of the rows in which a whole family is seen."""

from collections.abc import Sequence

import numpy as np

from cgpdg.arrays import Floats, Ints, starts
from cgpdg.engine.jit import kernel, step
from cgpdg.learning.bayesian.families import Family, Moments, Tally
from cgpdg.tables.coded import Coded

_TILE = 1024
_COPIES = 4  # of a small table, so that a run of equal rows does not wait on one counter
_SMALL = 2048


def tally(families: Sequence[Family], coded: Coded, weights: Floats) -> Tally:
    """Each family's statistics. A family with a member that has no column gets zeros."""
    tables = [family for family in families if family.n_states]
    statistics = Tally(zip((family.child for family in tables), _counts(tables, coded, weights), strict=True))
    for family in (family for family in families if not family.n_states):
        known = _has_columns(family, coded)
        switches = [coded.discrete[name] for name in family.switches] if known else []
        measured = [coded.continuous.get(name, 0) for name in family.measured]
        statistics[family.child] = moments(
            coded.codes, switches, family.shape, coded.values, measured, weights if known else weights[:0]
        )
    return statistics


def moments(
    codes: Ints, switches: Sequence[int], shape: Sequence[int], values: Floats, measured: Sequence[int], weights: Floats
) -> Moments:
    """The moments of some rows of `values`, for each configuration of some rows of `codes`."""
    size, width = int(np.prod(shape)), len(measured)
    count, centres, sums = np.zeros(size + 1), np.zeros((size + 1, width)), np.zeros((size + 1, width))
    products = np.zeros((size + 1, width, width))
    axes = np.array(switches, np.int64), np.array(shape, np.int64)
    _add_moments(codes, *axes, values, np.array(measured, np.int64), weights, count, centres, sums, products)
    products += np.tril(products, -1).swapaxes(1, 2)
    return Moments.about(count[:-1], centres[:-1], sums[:-1], products[:-1])


def _has_columns(family: Family, coded: Coded) -> bool:
    return all(name in coded.discrete or name in coded.continuous for name in family.members)


def _counts(families: list[Family], coded: Coded, weights: Floats) -> list[Floats]:
    offsets = starts(family.n_configurations * family.n_states for family in families)
    scopes = [family.members if _has_columns(family, coded) else () for family in families]
    columns = [coded.discrete[name] for scope in scopes for name in scope]
    sizes = [n for f, scope in zip(families, scopes, strict=True) if scope for n in (*f.shape, f.n_states)]
    counts = np.zeros(offsets[-1])
    axes = np.array(columns, np.int64), np.array(sizes, np.int64)
    _add_counts(coded.codes, starts(map(len, scopes)), *axes, weights, offsets, counts)
    return [counts[offsets[i] : offsets[i + 1]].reshape(-1, f.n_states) for i, f in enumerate(families)]


@step
def _locate(codes: Ints, columns: Ints, sizes: Ints, start: int, beyond: int, cells: Ints) -> None:
    """The configuration of each row from `start` on, or `beyond` if one of its cells is not a state."""
    for i in range(len(cells)):
        cells[i] = 0
    for axis in range(len(columns)):
        column, size = codes[columns[axis], start:], np.int32(sizes[axis])
        for i in range(len(cells)):
            cells[i] = np.int32(cells[i] * size + column[i]) | np.int32(cells[i] | column[i]) >> 31
    for i in range(len(cells)):
        cells[i] = cells[i] if cells[i] >= 0 else beyond


@kernel
def _add_counts(
    codes: Ints, first: Ints, columns: Ints, sizes: Ints, weights: Floats, offsets: Ints, counts: Floats
) -> None:
    tile, copies = np.empty(_TILE, np.int32), np.empty((_SMALL + 1, _COPIES))
    for f in range(len(first) - 1):
        if first[f] == first[f + 1]:
            continue
        table, axes = counts[offsets[f] : offsets[f + 1]], slice(first[f], first[f + 1])
        copies[: len(table) + 1] = 0.0
        for start in range(0, len(weights), _TILE):
            own = weights[start : start + _TILE]
            cells = tile[: len(own)]
            _locate(codes, columns[axes], sizes[axes], start, len(table), cells)
            if len(table) <= _SMALL:
                for i in range(len(own)):
                    copies[np.uint32(cells[i]), i & (_COPIES - 1)] += own[i]
            else:
                for i in range(len(own)):
                    if cells[i] < len(table):
                        table[cells[i]] += own[i]
        for cell in range(len(table) if len(table) <= _SMALL else 0):
            for copy in range(_COPIES):
                table[cell] += copies[cell, copy]


@kernel
def _add_moments(
    codes: Ints,
    switches: Ints,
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
    tile, d, beyond = np.empty(_TILE, np.int32), np.empty(len(measured)), len(count) - 1
    for start in range(0, len(weights), _TILE):
        own = weights[start : start + _TILE]
        cells = tile[: len(own)]
        _locate(codes, switches, shape, start, beyond, cells)
        for j in range(len(measured)):
            column = values[measured[j], start:]
            for i in range(len(own)):
                cells[i] = cells[i] if column[i] == column[i] else beyond
        for i in range(len(own)):
            cell, row = np.uint32(cells[i]), np.uint64(start + i)
            if count[cell] == 0:
                for j in range(len(measured)):
                    centres[cell, j] = values[measured[j], row]
            count[cell] += own[i]
            for j in range(len(measured)):
                d[j] = values[np.uint64(measured[j]), row] - centres[cell, j]
                weighted = own[i] * d[j]
                sums[cell, j] += weighted
                for k in range(j + 1):
                    products[cell, j, k] += weighted * d[k]
