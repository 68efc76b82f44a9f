"""The training sequences of a dynamic network."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats, Ints, ranges
from cgpdg.core.errors import CellError, DataError, unknown
from cgpdg.core.variables import Continuous
from cgpdg.distributions.gaussian_algebra import variance_floor
from cgpdg.learning.data.profile import Profile, bulk
from cgpdg.learning.data.summaries import rounding_step
from cgpdg.sequence import HMM, DynamicNetwork
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.question import Question
from cgpdg.sequence.sequences import Sequences
from cgpdg.sequence.tiled.coded_steps import Steps
from cgpdg.tables.partitions import is_partitioned

_TRIAL_ROWS = 100_000
_PIECE_ROWS = 2000
_PROBE_ROWS = 1024  # enough to see a column's resolution and spread


class Corpus:
    """Coded sequences. Each counts for its weight, or without `weights` once."""

    def __init__(self, steps: Steps, sequences: Sequences, weights: Floats | None = None) -> None:
        self.steps = steps
        self.sequences = sequences
        self.weights = weights
        self.n_rows = steps.coded.n_rows
        self.total_weight = float(self.n_rows if weights is None else weights @ sequences.lengths)
        self.mean_length = self.total_weight / (len(sequences.lengths) if weights is None else weights.sum())
        self.used = np.arange(len(sequences.lengths)) if weights is None else np.flatnonzero(weights)
        """The sequences that have any weight."""
        self.unit = 1.0 if weights is None else float(weights[self.used].min(initial=1.0))
        """The weight that counts as one row."""

    @classmethod
    def of(cls, question: Question, steps: Steps, row_weights: Floats | None) -> "Corpus":
        """The rows of a call. All the rows of a sequence must have one weight."""
        if not question.n_rows:
            raise DataError("The table has no rows. Give at least one.")
        sequences = question.sequences
        for name, ends in steps.coded.intervals.items():
            row = sequences.row(0, int(np.isnan(ends[0]).argmin()))
            raise CellError(row, name, "a model cannot learn from an interval. Give a number, or leave the cell empty.")
        if row_weights is None:
            return cls(steps, sequences)
        by_step = sequences.arranged(row_weights, np.nan)
        weights = by_step[sequences.origins]
        if (differs := np.abs(by_step - weights.repeat(sequences.lengths)) > 0).any():
            row = sequences.row(0, int(differs.argmax()))
            raise CellError(row, "weights", "the weight changes within a sequence. Give all its rows the same one.")
        if not weights.any():
            raise DataError("Every row's weight is zero. Give at least one sequence a positive weight.")
        return cls(steps, sequences, weights)

    @cached_property
    def panel(self) -> Panel:
        """The sequences that are `used`."""
        lengths = self.sequences.lengths[self.used]
        coded = self.steps.coded if lengths.sum() == self.n_rows else self.steps.coded.take(self.used_rows)
        return Panel(coded, lengths.cumsum() - lengths, lengths)

    @cached_property
    def used_rows(self) -> Ints:
        """The step that each of the panel's rows is."""
        return ranges(self.sequences.origins[self.used], self.sequences.lengths[self.used])

    @cached_property
    def profile(self) -> Profile:
        """That of the continuous columns."""
        coded = self.steps.coded
        weights = np.ones(self.n_rows) if self.weights is None else self.weights.repeat(self.sequences.lengths)
        return Profile.of_chunk(dict.fromkeys(coded.continuous, Continuous()), coded, weights)

    def shows(self, name: str) -> bool:
        """Whether any step says something of a variable."""
        coded = self.steps.coded
        if name not in coded.discrete and name not in coded.continuous:
            return False
        first = coded.column(name)[0]  # which nearly always settles it
        return bool(first >= 0 if name in coded.discrete else not np.isnan(first)) or not coded.missing(name).all()

    def floor(self, name: str, variable: Continuous) -> float:
        """The least variance of a column, from its resolution and its spread in rows from all over the table."""
        column = self.steps.coded.column(name)
        seen = column[~np.isnan(column)] if np.isnan(column.min()) else column
        if not len(seen):
            return variance_floor(variable, self.profile.finest_variance)
        probe = seen[:: 1 + len(seen) // _PROBE_ROWS]
        probe = seen if probe.min() == probe.max() else probe
        median, variance = bulk(probe)
        return variance_floor(Continuous(step=variable.step or rounding_step(probe)), variance, median)

    def for_trials(self, may_cut: bool, rng: np.random.Generator) -> "Corpus":
        """This corpus or, of a large one, random sequences. If it `may_cut` them, random pieces."""
        if self.n_rows <= _TRIAL_ROWS:
            return self
        origins = self.sequences.origins
        if may_cut:
            origins = np.union1d(origins, np.arange(0, self.n_rows, _PIECE_ROWS))
        lengths = np.diff(origins, append=self.n_rows)
        owners = self.sequences.origins.searchsorted(origins, side="right") - 1
        weights = None if self.weights is None else self.weights[owners]
        order = rng.permutation(len(origins) if weights is None else np.flatnonzero(weights))
        chosen = np.sort(order[: 1 + lengths[order].cumsum().searchsorted(_TRIAL_ROWS)])
        lengths = lengths[chosen]
        steps = self.steps.take(ranges(origins[chosen], lengths))
        pieces = Sequences(lengths.cumsum() - lengths, lengths)
        return Corpus(steps, pieces, None if weights is None else weights[chosen])


def corpus_of(model: DynamicNetwork, question: Question, weights: Floats | None, hidden: Iterable[str] = ()) -> Corpus:
    """A question's rows, without the columns of variables that are to be `hidden`."""
    steps = question.whole() if isinstance(model, HMM) else Steps(question.panel().coded)
    for name in hidden:
        if name not in model.variables:
            raise unknown(name, "variable", model.variables, "hidden")
        steps.coded.hide(name)
    return Corpus.of(question, steps, weights)


def check_whole(rows: Any) -> None:
    """Refuse a table that is not in memory."""
    if is_partitioned(rows):
        raise DataError("Learning needs each sequence whole. Give a table, as from read_table or compute().")
