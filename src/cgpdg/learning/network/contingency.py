"""Scores of sets of discrete variables, from tables that cross a set with every other variable at once.

A set is an integer with a bit for each member. Each variable is recoded so that its commonest state is 0, and
state 0 is never counted: it is what the other states leave of a total. So a set's table needs only the rows in
which its most lopsided member is not 0, and the table of the other members.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.limits import memory_limit
from cgpdg.engine.simd.jit import allocating, checkpoint, inlined, kernel

_LARGEST_TABLE = 1 << 22
_KEPT_CELLS = 1 << 25
_TILE = 8  # rows whose marks add up within four bits
_FULL_BYTE = 31 * _TILE
_LOW_BITS = np.uint64(0x0F0F0F0F0F0F0F0F)


def elements(variables: int) -> Iterator[int]:
    """The numbers of a set's variables, in rising order."""
    while variables:
        lowest = variables & -variables
        yield lowest.bit_length() - 1
        variables ^= lowest


class Recoded(NamedTuple):
    """Recoded rows. A table has totals in column 0, and then a column for each state but 0 of each variable.

    `marks[row]` has a 1 in each of the row's columns, four bits wide, so that one addition counts 16 columns. Its
    bytes hold the first half of the columns in their low bits. One more row of zeros fills the last tile.
    """

    codes: Ints
    sizes: Ints
    marks: Ints


class Contingency:
    """The *term* of a set is Σ n log n over its cells, or with `imaginary` rows Σ log Γ(n + α) / Γ(α).

    A family's log likelihood, or its BDeu score, is its term less that of its parents. A row counts for `scale`.
    """

    def __init__(self, codes: Ints, sizes: Ints, scale: float, imaginary: float) -> None:
        self._scale = scale
        self._imaginary = imaginary
        self._n_rows = codes.shape[1]
        self._sizes = sizes.tolist()
        self._width = int(1 + (sizes - 1).sum())
        n_words = -(-(self._width - 1) // 16)
        self._is_marked = 8 * n_words * self._n_rows < memory_limit() / 4
        marks = np.zeros((self._n_rows + 1, n_words * self._is_marked), np.uint64)
        kind = np.min_scalar_type(max(self._sizes, default=1) - 1)
        self._rows = Recoded(np.empty(codes.shape, kind), sizes, marks)
        _recode(codes, self._rows, marks.view(np.uint8))
        self._uncommon = [np.flatnonzero(column > 0).astype(np.uint32) for column in self._rows.codes]
        counts = np.arange(0 if imaginary or not len(sizes) else self._n_rows + 1) * scale
        self._n_log_n: Floats = np.asarray(xlogy(counts, counts), np.float64)
        self._rank = np.argsort(np.argsort([len(rows) for rows in self._uncommon], kind="stable")).tolist()
        self._tables: dict[int, Ints] = {}
        self._n_cells = 0
        self._terms: dict[int, Floats] = {}

    def terms(self, variables: int) -> Floats:
        """The set's term with each variable added or, if it is a member, removed. The last is the set's own."""
        if (terms := self._terms.get(variables)) is None:
            axes = sorted(elements(variables), key=self._rank.__getitem__)
            if math.prod([self._sizes[v] for v in axes]) * self._width > _LARGEST_TABLE or not self._is_marked:
                terms = self._sparse_terms(axes)
            else:
                table = self._table(variables, axes)
                terms = np.zeros(len(self._sizes) + 1)
                weighing = self._n_log_n, self._scale, self._imaginary
                _add_terms(table, np.array(axes, np.int64), self._rows.sizes, *weighing, terms)
            self._terms[variables] = terms
        return terms

    def _table(self, variables: int, axes: list[int]) -> Ints:
        """Counts by the set's configuration and by column."""
        if (table := self._tables.get(variables)) is None:
            table = np.zeros((math.prod([self._sizes[v] for v in axes]), self._width), np.int32)
            rows = self._uncommon[axes[0]] if axes else np.arange(self._n_rows, dtype=np.uint32)
            rest = self._table(variables ^ 1 << axes[0], axes[1:]) if axes else table[:0]
            alone = self._table(1 << axes[0], axes[:1]) if len(axes) > 1 else table[:0]
            _count(*self._rows, rows, np.array(axes, np.int64), rest, alone, table)
            if self._n_cells > _KEPT_CELLS:
                self._tables = {}
                self._n_cells = 0
            self._tables[variables] = table
            self._n_cells += table.size
        return table

    def _sparse_terms(self, axes: list[int]) -> Floats:
        """`terms` by sorting, for a set whose table would be mostly empty."""
        codes = self._rows.codes
        sizes = self._sizes

        def refined(cells: Ints, *variables: int) -> Ints:
            for v in variables:
                cells = np.unique(cells * sizes[v] + codes[v], return_inverse=True)[1]
            return cells

        def term(cells: Ints, variables: list[int]) -> float:
            counts = np.bincount(cells) * self._scale
            alpha = self._imaginary / math.prod(sizes[v] for v in variables)
            return float((gammaln(counts + alpha) - gammaln(alpha) if alpha else xlogy(counts, counts)).sum())

        none = np.zeros(codes.shape[1], np.int64)
        own = refined(none, *axes)
        terms = np.empty(len(sizes) + 1)
        for v in range(len(sizes)):
            rest = [other for other in axes if other != v]
            terms[v] = term(refined(none, *rest), rest) if v in axes else term(refined(own, v), [*axes, v])
        terms[-1] = term(own, axes)
        return terms


@kernel
def _recode(codes: Ints, rows: Recoded, marks: Ints) -> None:
    first = 0
    half = marks.shape[1]
    for v in range(len(codes)):
        checkpoint()
        own = codes[v]
        recoded = rows.codes[v]
        commonest = _commonest(codes[v], rows.sizes[v])
        for row in range(len(own)):
            recoded[row] = 0 if own[row] == commonest else own[row] + (own[row] < commonest)
        for row in range(len(own) if half and rows.sizes[v] > 1 else 0):
            column = first + max(recoded[row] - 1, 0)
            is_high = column >= half
            marks[row, np.uint64(column - half * is_high)] |= (recoded[row] > 0) << 4 * is_high
        first += rows.sizes[v] - 1


@inlined
def _add_marks(marks: Ints, rows: Ints, sums: Ints) -> None:
    """Add up whole tiles of rows, into `sums[0]` for the low bits of each byte and `sums[1]` for the high ones."""
    for word in range(marks.shape[1]):
        low = high = np.uint64(0)
        for tile in range(len(rows) // _TILE):
            total = np.uint64(0)
            for i in range(_TILE):
                total += marks[rows[tile * _TILE + i], word]
            low, high = low + (total & _LOW_BITS), high + (total >> np.uint64(4) & _LOW_BITS)
        sums[0, word], sums[1, word] = low, high


@kernel
def _count(
    codes: Ints, sizes: Ints, marks: Ints, chosen: Ints, axes: Ints, rest: Ints, alone: Ints, table: Ints
) -> None:
    """Count the chosen rows, given the tables of the first axis `alone` and of the `rest`, which may be empty."""
    cells = np.zeros(len(chosen), np.uint32)
    for v in axes[1:]:
        checkpoint()
        column = codes[v]
        size = np.uint32(sizes[v])
        for i in range(len(chosen)):
            cells[i] = cells[i] * size + column[chosen[i]]
    # The busiest configuration of the rest is left out too, and is what the others leave of `alone`.
    busiest = _commonest(cells, len(rest)) if len(alone) else -1
    kept = np.empty_like(chosen)
    n_kept = np.uint64(0)
    for i in range(len(chosen)):
        cell = cells[i]
        cells[n_kept], kept[n_kept] = cell, chosen[i]
        n_kept += np.uint64(cell != busiest)
    cells, chosen = cells[:n_kept], kept[:n_kept]
    for v in axes[:1]:
        for i in range(len(chosen)):
            cells[i] += len(rest) * (codes[v, chosen[i]] if sizes[v] > 2 else 1)
    # Sort the rows by cell, with each cell's run filled up to whole tiles.
    places = np.zeros(len(table), np.uint32)
    end = 0
    for cell in cells:
        places[cell] += 1
    for cell in range(len(table)):
        table[cell, 0] = places[cell]
        places[cell] = end
        end += table[cell, 0] + -table[cell, 0] % _TILE
    by_cell = np.full(end, len(marks) - 1, np.uint32)
    for i in range(len(chosen)):
        by_cell[places[cells[i]]] = chosen[i]
        places[cells[i]] += 1
    sums = np.zeros((2, marks.shape[1]), np.uint64)
    by_column = sums.reshape(-1).view(np.uint8)
    for cell in range(len(table)):
        end = places[cell] + -table[cell, 0] % _TILE
        for start in range(places[cell] - table[cell, 0], end, _FULL_BYTE):
            checkpoint()
            _add_marks(marks, by_cell[start : min(start + _FULL_BYTE, end)], sums)
            for column in range(table.shape[1] - 1):
                table[cell, column + 1] += by_column[column]
    for state in range(1, len(alone)):
        first = state * len(rest)
        _fill_in(table, first + busiest, range(first, first + len(rest)), alone[state])
    for cell in range(len(rest)):
        _fill_in(table, cell, range(cell, len(table), len(rest)), rest[cell])


@inlined
def _fill_in(table: Ints, cell: int, among: range, totals: Ints) -> None:
    """Make a cell's counts what the others leave of their totals."""
    own = table[cell]
    for column in range(len(own)):
        own[column] = totals[column]
    for other in among:
        counts = table[other]
        for column in range(len(own) if other != cell and counts[0] else 0):
            own[column] -= counts[column]


@allocating
def _commonest(codes: Ints, size: int) -> int:
    """The commonest code among a few. Any would give the right counts."""
    counts = np.zeros(size, np.int32)
    for code in codes[:: 1 + len(codes) // 256]:
        counts[code] += 1
    return int(counts.argmax())


@inlined
def _term(count: int, n_log_n: Floats, scale: float, alpha: float) -> float:
    if alpha == 0.0:
        return float(n_log_n[np.uint64(count)])
    return math.lgamma(count * scale + alpha) - math.lgamma(alpha) if count else 0.0


@kernel
def _add_terms(
    table: Ints, axes: Ints, sizes: Ints, n_log_n: Floats, scale: float, imaginary: float, terms: Floats
) -> None:
    alpha = imaginary / len(table)
    alphas = np.empty(len(sizes))
    for v in range(len(sizes)):
        alphas[v] = alpha / sizes[v]
    for cell in range(len(table)):
        if table[cell, 0] == 0:
            continue
        terms[-1] += _term(table[cell, 0], n_log_n, scale, alpha)
        column = np.uint64(1)
        for v in range(len(sizes)):
            common = table[cell, 0]
            term = 0.0
            for _ in range(sizes[v] - 1):
                term += _term(table[cell, column], n_log_n, scale, alphas[v])
                common = common - table[cell, column]
                column = column + np.uint64(1)
            terms[v] += term + _term(common, n_log_n, scale, alphas[v])
    stride = len(table)
    for v in axes:
        terms[v] = 0.0
        stride = stride // sizes[v]
        for outer in range(0, len(table), stride * sizes[v]):
            for cell in range(outer, outer + stride):
                count = 0
                for state in range(sizes[v]):
                    count += table[cell + state * stride, 0]
                terms[v] += _term(count, n_log_n, scale, alpha * sizes[v])
