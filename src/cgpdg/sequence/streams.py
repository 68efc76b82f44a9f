"""Scoring and filtering a table that comes in parts.

A sequence that may go on in a later part has a tracker. At first that is only the last one of each part, and the
others are answered together. If one of those does go on, the earlier parts are read again, and each has a tracker.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress, count, islice
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints, ranges
from cgpdg.core.errors import DataError, Notice
from cgpdg.core.variables import Discrete
from cgpdg.inference.answers import DiscreteAnswer
from cgpdg.sequence.impossible import tell_of_impossible, tell_of_merges
from cgpdg.sequence.panel import Panel, spread
from cgpdg.sequence.question import Asked, Question
from cgpdg.sequence.recursions.part import FILTER, SCORE, Request, StepFindings
from cgpdg.sequence.results import Answered, Trajectory
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores
from cgpdg.sequence.sequences import Sequences
from cgpdg.sequence.step_answers import StepAnswers
from cgpdg.sequence.step_inference import StepInference
from cgpdg.sequence.stream_times import StreamTimes
from cgpdg.sequence.tracker import Tracker
from cgpdg.tables.coded import Coded
from cgpdg.tables.partitions import Stream, map_parts

_Piece = tuple[Ints | slice, StepAnswers]
"""Some of a part's rows, counted with each sequence's together, and their answers."""


class _Summary(NamedTuple):
    """As much of a number's answer as a frame shows."""

    mean: Floats
    std: Floats


class Streamed:
    """The sequences of a stream. Its first part settles the column of time."""

    def __init__(
        self, model: Asked, inference: StepInference, by: Any, options: dict[str, Any], max_gaussians: int | None
    ) -> None:
        for name in ("known", "log_likelihoods"):
            if not isinstance(options.get(name), str | None):
                raise DataError(
                    f"A stream takes no list or matrix as {name}. Name a column as known, or read it whole."
                )
        self._model = model
        self._inference = inference
        self._by = by
        self._options = options
        self._max_gaussians = max_gaussians
        self._first: Sequences | None = None
        self._begin(tracks_all=False)

    def log_probs(self, stream: Stream) -> Floats:
        """That of each sequence, in order of first appearance."""
        for _ in self._parts(SCORE, stream):
            pass
        self._finish()
        return self._scores().log_probs

    def frames(self, stream: Stream) -> Iterator[Any]:
        """The filter's `to_frame()` for each part."""
        for question, pieces in self._parts(FILTER, stream):
            if self._by is None:
                self._tell_of_impossible(refuse=True)
            answered = Answered(Scores.blank(0), partial(self._joined, question.sequences, pieces), ())
            yield Trajectory(self._inference.template.variables, question, answered).to_frame()
        self._finish()

    def _begin(self, tracks_all: bool) -> None:
        self.lengths: dict[Any, int] = {None: 0} if self._by is None else {}
        """The steps that each sequence has taken so far, by its label, in order of first appearance."""
        self._tracks_all = tracks_all
        self._times = StreamTimes()
        self._trackers: dict[Any, Tracker] = {}
        self._log_probs: dict[Any, float] = {}
        self._failures: dict[Any, int] = {}
        self._merged: dict[Any, float] = {}

    def _parts(self, job: int, stream: Stream) -> Iterator[tuple[Question, list[_Piece]]]:
        positions = count()

        def answer(frame: Any) -> tuple[Question, list[_Piece]]:
            question = self._question(frame)
            position = next(positions)
            if any(label in self._log_probs and label not in self._trackers for label in _labels(question)):
                self._begin(tracks_all=True)
                with warnings.catch_warnings(action="ignore", category=Notice):
                    for earlier in islice(stream.frames(), position):
                        self._advance(SCORE, self._question(earlier))
            return question, self._advance(job, question)

        return map_parts(answer, stream.frames())

    def _question(self, frame: Any) -> Question:
        """A part's rows as they stand."""
        if self._first is None or not self._first.lengths.any():
            self._first = Question(self._model, frame, self._by, **self._options).sequences
        unordered: dict[str, Any] = self._options | {"order": False}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "These columns are not variables")  # the first part has said so
            question = Question(self._model, frame, self._by, **unordered)
        question.sequences = replace(question.sequences, time=self._first.time)
        return question

    def _advance(self, job: int, question: Question) -> list[_Piece]:
        if not question.n_rows:
            return []
        sequences = question.sequences
        labels = _labels(question)
        is_tracked = np.array([self._tracks_all or label in self._trackers for label in labels])
        is_tracked[sequences.arranged(np.arange(question.n_rows), 0)[sequences.lasts].argmax()] = True
        steps = self._times.strides(question.frame, sequences, labels, is_tracked).cumsum() - 1
        rows = np.full(steps[-1] + 1, -1)
        rows[steps] = np.arange(len(steps))
        lengths = np.diff(steps[sequences.lasts], prepend=-1)
        origins = lengths.cumsum() - lengths
        coded = question.panel().coded
        for label, length in zip(labels, lengths.tolist(), strict=True):
            self.lengths[label] = self.lengths.get(label, 0) + length
        pieces: list[_Piece] = []
        request = Request(job, self._max_gaussians)
        for s in np.flatnonzero(is_tracked).tolist():
            own = slice(sequences.origins[s], sequences.origins[s] + sequences.lengths[s])
            if tracked := self._track(labels[s], request, spread(coded, rows[origins[s] : origins[s] + lengths[s]])):
                panel, found = tracked
                chosen = steps[own] + (panel.origins[0] - origins[s])
                pieces.append((own, StepAnswers(self._inference.template, panel, found, chosen)))
        if (ended := ~is_tracked).any():
            rows = rows[ranges(origins[ended], lengths[ended])]
            panel = Panel(spread(coded, rows), lengths[ended].cumsum() - lengths[ended], lengths[ended])
            found = self._whole(list(compress(labels, ended)), request, panel)
            present = np.flatnonzero(rows >= 0)
            pieces.append((rows[present], StepAnswers(self._inference.template, panel, found, present)))
        return pieces

    def _whole(self, labels: list[Any], request: Request, panel: Panel) -> StepFindings:
        """Answer sequences that are taken to end here."""
        panel.hold(self._inference.template.static)
        found = self._inference.run(panel, request)
        self._log_probs.update(zip(labels, found.scores.log_probs.tolist(), strict=True))
        for s in np.flatnonzero(found.scores.failures != POSSIBLE):
            self._failures[labels[s]] = int(found.scores.failures[s])
        if found.merged is not None:
            self._merged.update(zip(labels, np.maximum.reduceat(found.merged, panel.origins), strict=True))
        return found

    def _track(self, label: Any, request: Request, coded: Coded) -> tuple[Panel, StepFindings] | None:
        """Take a sequence further, unless it is impossible."""
        if label not in self._trackers:
            self._trackers[label] = Tracker(self._inference, "error", "error", self._max_gaussians)
        if label in self._failures:
            return None
        tracker = self._trackers[label]
        panel, found = tracker.advance(coded, request)
        if found.scores.failures[0] != POSSIBLE:
            self._failures[label] = int(found.scores.failures[0])
            return None
        tracker.commit(panel, found)
        self._log_probs[label] = tracker.log_prob
        if found.merged is not None:
            self._merged[label] = max(self._merged.get(label, 0.0), found.merged.max())
        return panel, found

    def _joined(self, sequences: Sequences, pieces: list[_Piece], name: str) -> DiscreteAnswer | _Summary:
        template = self._inference.template
        by_step = np.full((sequences.lengths.sum(), template.n_states(name) or 2), np.nan)
        for rows, answers in pieces:
            own = answers(name)
            by_step[rows] = own.probabilities if isinstance(own, DiscreteAnswer) else np.c_[own.mean, own.std]
        by_row = sequences.restored(by_step)
        variable = template.variables[name]
        return DiscreteAnswer(name, variable, by_row) if isinstance(variable, Discrete) else _Summary(*by_row.T)

    def _scores(self) -> Scores:
        failures = np.array([self._failures.get(label, POSSIBLE) for label in self.lengths], np.int64)
        log_probs = np.array([self._log_probs.get(label, 0.0) for label in self.lengths])
        return Scores(np.where(failures == POSSIBLE, log_probs, -np.inf), np.zeros(len(failures)), failures)

    def _finish(self) -> None:
        self._tell_of_impossible(refuse=False)
        tell_of_merges(np.array([*self._merged.values()]), "sequences")

    def _tell_of_impossible(self, refuse: bool) -> None:
        if self._failures:
            labels = None if self._by is None else np.array(list(self.lengths), object)
            tell_of_impossible(self._scores(), Sequences(np.empty(0, int), np.empty(0, int), labels), refuse=refuse)


def _labels(question: Question) -> list[Any]:
    labels = question.sequences.labels
    return [None] if labels is None else list(labels.tolist())
