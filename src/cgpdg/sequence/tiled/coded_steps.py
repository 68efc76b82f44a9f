"""A user's table as coded steps."""

from dataclasses import dataclass, field, replace

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.sequence.panel import spread
from cgpdg.sequence.tiled.tracks import Tracks, to_slots
from cgpdg.tables.coded import Coded


@dataclass(frozen=True)
class Steps:
    """Coded cells for every column of a model.

    Evidence on the hidden state is a *hint*: a further column of codes, each a row of its table of log
    likelihoods by state.
    """

    coded: Coded
    hints: dict[str, Floats] = field(default_factory=dict)

    def hinted(self, index: Ints, table: Floats) -> "Steps":
        """The same steps with one more hint."""
        name = f"\0hint {len(self.hints)}"
        coded = self.coded.widened([name])
        coded.column(name)[:] = index[: coded.n_rows]
        return Steps(coded, self.hints | {name: np.require(table, np.float64, ["C", "W"])})

    def take(self, rows: Ints) -> "Steps":
        """A copy of some rows, where -1 stands for a blank one."""
        return Steps(spread(self.coded, rows), self.hints)

    def laid(self, tracks: Tracks) -> "Steps":
        """A batch's steps by slot. The spare slots hold harmless cells."""
        coded = self.coded
        if len(tracks.lengths) == 1 and tracks.lengths[0] == coded.n_rows:
            return self

        is_ragged = tracks.lengths.sum() < tracks.n_slots

        def copy(cells: Array, spare: float) -> Array:
            by_slot = np.empty((len(cells), tracks.n_slots), cells.dtype)
            if is_ragged:
                by_slot.fill(spare)
            if len(cells):
                to_slots(tracks, cells, by_slot)
            return by_slot

        codes = copy(coded.codes, 0)
        values = copy(coded.values, 0.0)
        intervals = {name: copy(ends, np.nan) for name, ends in coded.intervals.items()}
        n_rows = int(tracks.lengths[0]) if len(tracks.lengths) == 1 else tracks.n_slots
        return Steps(replace(coded, n_rows=n_rows, codes=codes, values=values, intervals=intervals), self.hints)
