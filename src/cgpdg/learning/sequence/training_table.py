"""A table from which a model of sequences is to be learned, with the part that each column plays."""

from collections.abc import Iterable, Mapping
from typing import Any

from cgpdg.core.errors import DataError
from cgpdg.core.variables import spelling
from cgpdg.learning.data.columns import Types
from cgpdg.learning.data.source import row_weights, weights_column
from cgpdg.learning.sequence.blanks import StepColumns
from cgpdg.learning.sequence.corpus import Corpus, check_whole, corpus_of
from cgpdg.learning.sequence.freedom import names_in
from cgpdg.sequence import DynamicNetwork
from cgpdg.sequence.question import Question
from cgpdg.sequence.template import Lagged
from cgpdg.sequence.time_order import calendar_columns, check_unordered, find_column, tell_of_calendar, time_column
from cgpdg.tables.frames import Frame


class TrainingTable:
    """A learner's arguments. `columns` has the variables and the inputs, and `inputs` may also be lags of those."""

    def __init__(
        self,
        rows: Any,
        by: Any,
        order: Any,
        weights: Any,
        types: Types | None,
        inputs: Iterable[str],
        known: Any = None,
    ) -> None:
        check_whole(rows)
        self.frame = frame = Frame(rows)
        self.known_column = find_column(frame, known, "known") if isinstance(known, str) else None
        self.inputs = _input_columns(frame, inputs)
        self._rows = rows
        self._weights = None if weights is None else row_weights(frame, weights)
        self._by = None if by is None else find_column(frame, by, "by")
        keys = [self._by, self.known_column, *weights_column(weights)]
        self._taken = [*keys, *(given.name for given in self.inputs), *_typed_columns(types)]
        self._time = time_column(frame, order, self._taken)
        self._order = False if self._time is None else order
        self._calendar = calendar_columns(frame, self._taken) if self._time is None and order is None else []
        self.columns = StepColumns.of(rows, types, [*keys, self._time, *self._calendar])
        tell_of_calendar(self._calendar)
        self.columns.check_inputs(given.name for given in self.inputs)

    @property
    def left_out(self) -> dict[str, str]:
        """Why columns are not variables, for a report. A later call should heed those of sequences and of time."""
        heeded = str(self._by), str(self._time)
        return {name: reason for name, reason in self.columns.left_out.items() if name not in heeded}

    def corpus(self, model: DynamicNetwork, known: Any = None, rows: Any = None) -> Corpus:
        """The steps as a model codes them. `rows` may be the same table with more columns."""
        rows = self._rows if rows is None else rows
        question = Question(model, rows, self._by, known, expected=self.frame.names, order=self._order)
        if self._calendar:
            check_unordered(question.sequences, self.frame, self._taken)
        return corpus_of(model, question, self._weights)


def check_lags(lags: int, longest: int) -> None:
    """Refuse lags that no step of the `longest` sequence has."""
    if 0 < longest <= lags:
        raise DataError(f"No sequence has more than {lags:,} steps. Give longer ones, or fewer lags.")


def _input_columns(frame: Frame, inputs: Iterable[str]) -> list[Lagged]:
    found = [Lagged(label) if label in frame.names else Lagged.of(str(label)) for label in names_in(inputs or ())]
    return list(dict.fromkeys(Lagged(str(find_column(frame, name, "inputs")), lag) for name, lag in found))


def _typed_columns(types: Types | None) -> list[str]:
    """Those that a user has asked to be variables, and which therefore are not taken for the time."""
    return [name for name, kind in types.items() if spelling(kind) != "ignore"] if isinstance(types, Mapping) else []
