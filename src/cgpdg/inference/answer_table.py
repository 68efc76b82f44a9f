"""A layout's answers as a table, with a column for each number and for each mode."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import DataError, listing
from cgpdg.core.names import repeats
from cgpdg.core.variables import Discrete
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.answer_layout import AnswerLayout, modes
from cgpdg.tables.frames import Frame
from cgpdg.tables.wide_frames import Codes, Numbers, WideFrames

_NUMBERS_IN_CACHE = 1 << 16


class AnswerTable:
    """Where each of a layout's answers goes. See `Predictions.to_frame` for the columns."""

    def __init__(self, layout: AnswerLayout) -> None:
        names: list[str] = []
        self._positions = np.empty(layout.height, np.intp)  # for each row of answers
        self._variances = [row + 1 for row in layout.means]
        # Variables with equally many states get their modes together. A pooled state is never one.
        by_size: dict[int, list[tuple[Discrete, int, int]]] = defaultdict(list)
        for name, variable in layout.targets.items():
            rows = layout.rows[name]
            if isinstance(variable, Discrete):
                by_size[len(variable.states) - variable.is_pooled].append((variable, len(names), rows.start))
                names += [name, *(f"{name}={state}" for state in variable.states)]
            else:
                names += [name, f"{name}.std"]
            self._positions[rows] = range(len(names) - (rows.stop - rows.start), len(names))
        self._positions[LOG_EVIDENCE] = len(names)
        names.append("log_evidence")
        if repeated := repeats(names):
            raise DataError(f"Two answers would share the column {listing(repeated)}. Read them by name instead.")
        self._frames = WideFrames(names)
        self._groups = [
            (group, np.add.outer(np.arange(size), [first for *_, first in group])) for size, group in by_size.items()
        ]

    def like(self, frame: Frame, answers: Floats) -> Any:
        """The table of some rows' answers, which are padded."""
        return self._frames.like(frame, list(self._numbers(answers)), list(self._modes(answers[:, : frame.n_rows])))

    def _numbers(self, answers: Floats) -> Iterator[Numbers]:
        """The runs of rows between variances, as they stand, and then the deviations."""
        starts = [LOG_EVIDENCE, *(row + 1 for row in self._variances)]
        for start, stop in zip(starts, [*self._variances, len(answers)], strict=True):
            if start < stop:
                yield Numbers(answers[start:stop], self._positions[start:stop].copy())
        if self._variances:
            variances = answers[self._variances]
            with np.errstate(invalid="ignore"):  # the padding may hold anything
                yield Numbers(np.sqrt(variances, out=variances), self._positions[self._variances])

    def _modes(self, answers: Floats) -> Iterator[Codes]:
        for group, rows in self._groups:
            codes = np.empty((len(group), answers.shape[1]), np.min_scalar_type(-len(rows) - 1))
            length = 1 + _NUMBERS_IN_CACHE // rows.size
            for start in range(0, answers.shape[1], length):
                codes[:, start : start + length] = modes(answers[rows, start : start + length])
            for (variable, position, _), column in zip(group, codes, strict=True):
                yield Codes(variable, column, position)
