"""The rows of a table, split into sequences."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.arrays import Array, Ints
from cgpdg.core.errors import CellError
from cgpdg.sequence.clocks import Clock
from cgpdg.tables.coded import is_blank
from cgpdg.tables.frames import distinct


@dataclass(frozen=True)
class Sequences:
    """Sequences in order of first appearance, as runs of steps. `order` has each step's row, or -1 if it has none.

    If the column `time` put them in order, it has `times` for the rows, which a `clock` counts.
    """

    origins: Ints
    lengths: Ints
    labels: Array | None = None
    order: Ints | None = None
    time: Any = None
    times: Any = None
    clock: Clock | None = None
    last_ticks: Array | None = None

    @classmethod
    def one(cls, n_rows: int) -> "Sequences":
        """The whole table."""
        return cls(np.zeros(1, np.int64), np.array([n_rows], np.int64))

    @classmethod
    def of(cls, cells: Any, by: Any) -> "Sequences":
        """One sequence for each value in the column `by`."""
        numbered = cells.dtype.kind in "iu" and not isinstance(cells, pd.Categorical) and not cells.isna().any()
        keys = np.asarray(cells) if numbered else distinct(cells)[0]
        heads = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)])
        runs = np.diff(heads, append=len(keys))
        owners, labels = cells[heads].factorize(use_na_sentinel=False)
        for position, label in enumerate([] if numbered else labels.tolist()):
            if is_blank(label) or label is pd.NaT or not str(label).strip():
                row = int(heads[(owners == position).argmax()])
                raise CellError(row, by, "the cell is empty. Name the sequence of every row.")
        if len(labels) == len(heads):
            return cls(heads, runs, np.asarray(labels))
        lengths = np.bincount(owners, runs).astype(np.int64)
        return cls(
            np.cumsum(lengths) - lengths, lengths, np.asarray(labels), owners.repeat(runs).argsort(kind="stable")
        )

    @cached_property
    def steps(self) -> Ints | None:
        """The step of each row of the table, unless that is its own number."""
        if self.order is None:
            return None
        present = np.flatnonzero(self.order >= 0)
        steps = np.empty(len(present), np.intp)
        steps[self.order[present]] = present
        return steps

    @property
    def lasts(self) -> Ints:
        """The last step of each sequence."""
        return self.origins + self.lengths - 1

    def row(self, s: int, t: int) -> int:
        """The row of the table that holds a step, or -1 if it was skipped."""
        return int(self.origins[s] + t if self.order is None else self.order[self.origins[s] + t])

    def restored(self, by_step: Array) -> Array:
        """Values for the steps, in the order of the table."""
        return by_step if self.steps is None else by_step.take(self.steps, axis=0)

    def arranged(self, by_row: Array, blank: Any) -> Array:
        """Values for the table's rows, in the order of the steps."""
        if self.order is None:
            return by_row
        by_step = by_row.take(self.order, axis=0)
        by_step[self.order < 0] = blank
        return by_step

    def times_from_last(self, owners: Ints, offsets: Ints) -> Any:
        """The times so many steps after the last of some sequences, or None if they are not evenly spaced."""
        if self.clock is None or self.clock.spacing is None or self.last_ticks is None:
            return None
        return self.clock.times(self.last_ticks[owners] + offsets * self.clock.spacing)
