"""Counting the steps between the rows of a stream."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.arrays import Bools, Ints
from cgpdg.core.errors import CellError
from cgpdg.sequence.clocks import Clock, clock_of
from cgpdg.sequence.sequences import Sequences
from cgpdg.sequence.time_order import check_skipped, spacing_of, strides_of
from cgpdg.sequence.times import times_of
from cgpdg.tables.frames import Frame


class StreamTimes:
    """The last time of each sequence that may go on. The first part with a second row of any settles the clock."""

    def __init__(self) -> None:
        self._clock: Clock | None = None
        self._last: dict[Any, Any] = {}

    def strides(self, frame: Frame, sequences: Sequences, labels: list[Any], may_go_on: Bools) -> Ints:
        """For a part's rows, with each sequence's together: the steps since its row before, or 1 for its first."""
        strides = np.ones(frame.n_rows, np.int64)
        if sequences.time is None:
            return strides
        times = times_of(frame, sequences.time)
        times = times if sequences.order is None else times[sequences.order]
        goes_on = np.array([label in self._last for label in labels])
        earlier = [self._last[label] for label in compress(labels, goes_on)]
        self._last.update(zip(compress(labels, may_go_on), times[sequences.lasts[may_go_on]], strict=True))
        before = np.arange(len(times)) - 1
        before[sequences.origins] = np.where(goes_on, len(times) + goes_on.cumsum() - 1, -1)
        if not len(later := np.flatnonzero(before >= 0)):
            return strides
        times = times.append(pd.Index(earlier)) if earlier else times
        clock = self._clock or clock_of(times)
        ticks = clock.ticks(times)
        gaps = ticks[later] - ticks[before[later]]
        self._clock = self._clock or replace(clock, spacing=spacing_of(gaps[gaps > 0]))
        strides[later] = strides_of(gaps, self._clock.spacing)
        if (strides < 1).any():
            cause = (
                "the time is not a whole number of steps after the one before, as the first rows space them. A stream "
                "must be in order of time: sort it, read it whole with read_table, or pass order=False."
            )
            raise CellError(sequences.row(0, int((strides < 1).argmax())), sequences.time, cause)
        check_skipped(strides, sequences.time)
        return strides
