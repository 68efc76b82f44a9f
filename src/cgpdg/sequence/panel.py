"""Coded sequences of a template's columns, and how NumPy and the kernels read a family's cells from them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints, ranges
from cgpdg.core.limits import check_memory
from cgpdg.engine.layout import MISSING
from cgpdg.sequence.template import Lagged, StepFamily, Template
from cgpdg.tables.coded import Coded

_SURELY_FITS = 1 << 14  # numbers; fewer are not worth a look at the memory limit
EVERY_ROW = slice(None)  # as rows, for a family that has no lags


class Runs(NamedTuple):
    """A panel for the kernels. Row `origins[s] + t` is step `elapsed + t` of sequence s."""

    codes: Ints
    values: Floats
    origins: Ints
    lengths: Ints
    elapsed: int


@dataclass(frozen=True)
class Panel:
    """Sequences as runs of coded rows, with the columns in a template's `positions`.

    A sequence that is taken up again after `elapsed` steps has the rows that its lags reach before its origin.
    """

    coded: Coded
    origins: Ints
    lengths: Ints
    elapsed: int = 0
    unwritten: set[str] = field(default_factory=set)
    """Columns of numbers that are all missing, and hold anything until `write_blanks`. Many are never read."""

    @classmethod
    def blank(cls, template: Template, lengths: Ints) -> "Panel":
        """Sequences in which every cell is missing."""
        return cls(Coded.blank(int(lengths.sum()), template.columns), np.cumsum(lengths) - lengths, lengths)

    @cached_property
    def runs(self) -> Runs:
        """The arrays alone."""
        return Runs(self.coded.codes, self.coded.values, self.origins, self.lengths, self.elapsed)

    def write_blanks(self, but: Collection[str] = ()) -> None:
        """Write the cells of those columns."""
        for name in self.unwritten.difference(but):
            self.coded.values[self.coded.continuous[name]] = np.nan
            self.unwritten.remove(name)

    def copy(self) -> "Panel":
        """The same cells, to be written on."""
        return replace(self, coded=self.coded.copy())

    def resized(self, lengths: Ints, sources: Ints | None = None) -> "Panel":
        """A copy of the sequences, or of some `sources` among them, cut or continued with blank rows."""
        chosen = slice(None) if sources is None else sources
        origins = np.cumsum(lengths) - lengths
        kept = np.minimum(lengths, self.lengths[chosen])
        rows = np.full(lengths.sum(), -1)
        rows[ranges(origins, kept)] = ranges(self.origins[chosen], kept)
        return Panel(spread(self.coded, rows), origins, lengths)

    def hold(self, names: Iterable[str]) -> None:
        """Copy the cells of static variables from the first step of each sequence to the others."""
        for name in names:
            column = self.coded.column(name)
            column[:] = column[self.rows(0, 1)].repeat(self.lengths[self.lengths > 0])

    def rows(self, start: int, stop: int) -> Ints:
        """The rows of a range of steps."""
        skipped = max(start - self.elapsed, 0)
        counts = np.maximum(np.minimum(self.lengths, stop - self.elapsed) - skipped, 0)
        return ranges(self.origins + skipped, counts)

    def cells(self, parent: Lagged, rows: Ints | slice) -> Array:
        """The codes or values that some rows have for a parent."""
        column = self.coded.column(parent.name)
        return column[rows] if isinstance(rows, slice) else column.take(rows - parent.lag if parent.lag else rows)

    def regressors(self, family: StepFamily, rows: Ints | slice) -> dict[str, Floats]:
        """The continuous parents' values, as a distribution takes them."""
        return {str(parent): self.cells(parent, rows) for parent in family.continuous}

    def configurations(self, family: StepFamily, rows: Ints | slice, without: Iterable[Lagged] = ()) -> Ints:
        """The discrete parents' configuration in each row, in which those `without` count as their first state."""
        if isinstance(rows, slice) and len(family.discrete) == 1:
            return self.cells(family.discrete[0], rows)
        numbers = np.zeros(self.coded.n_rows if isinstance(rows, slice) else len(rows), np.int64)
        for parent, stride in zip(family.discrete, family.strides, strict=True):
            if parent not in without:
                numbers += np.int64(stride) * self.cells(parent, rows)
        return numbers

    def unseen(self, name: str) -> Array:
        """Where a column's cell is missing or vague."""
        return ~self.coded.exact(name)


def check_steps(n_steps: float, numbers_each: float, job: str, remedy: str = "Give fewer rows at a time") -> None:
    """Refuse a job on so many steps if it would not fit in memory."""
    if n_steps * numbers_each > _SURELY_FITS:
        check_memory(8.0 * n_steps * numbers_each, f"{job} {n_steps:,.0f} steps", remedy)


def spread(coded: Coded, rows: Ints) -> Coded:
    """A copy of some rows, where -1 stands for a blank one."""
    if not coded.n_rows:
        coded = replace(
            coded, codes=np.pad(coded.codes, ((0, 0), (0, 1))), values=np.pad(coded.values, ((0, 0), (0, 1)))
        )
    taken = coded.take(rows)
    if len(blank := np.flatnonzero(rows < 0)):
        taken.codes[:, blank] = MISSING
        for cells in (taken.values, *taken.intervals.values()):
            cells[:, blank] = np.nan
    return taken
