"""Answering for an HMM, whose one chain runs in tiles: each batch on a thread, and the results put together."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.threads import parallel_map
from cgpdg.core.variables import Discrete
from cgpdg.distributions.categorical import uniform
from cgpdg.inference.answers import DiscreteAnswer
from cgpdg.sequence.emitted import blank_steps, gaps_given_states
from cgpdg.sequence.panel import check_steps
from cgpdg.sequence.question import Question
from cgpdg.sequence.recursions.part import StepFindings
from cgpdg.sequence.results import Answered
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores
from cgpdg.sequence.step_answers import StepAnswers
from cgpdg.sequence.step_inference import PathCells, StepInference
from cgpdg.sequence.template import Template
from cgpdg.sequence.tiled.coded_steps import Steps
from cgpdg.sequence.tiled.passes import Passes
from cgpdg.sequence.tiled.tracks import Tracks, plan, to_rows
from cgpdg.tables.coded import Coded


class ChainInference(StepInference):
    """The hidden state comes from the `passes`. The general recursions answer for the columns' gaps, if asked."""

    def __init__(self, template: Template, passes: Passes) -> None:
        super().__init__(template)
        self.passes = passes
        self.state = next(iter(template.variables))

    @cached_property
    def one_step(self) -> StepInference:
        """That of the same model if it may start in any state."""
        start = {(self.state, 0): uniform(self.template.states(self.state))}
        return StepInference(self.template.with_distributions(start))

    def score(self, question: Question, max_gaussians: int | None) -> StepFindings:
        passes = self.passes

        def job(steps: Steps, tracks: Tracks) -> Scores:
            return passes.stream(lambda: [steps]) if len(tracks.lengths) == 1 else passes.sweep(steps, tracks).scores

        scores = passes.stream(question.chunks) if question.by is None else self._each_batch(question, job)
        return StepFindings(scores)

    def posteriors(self, question: Question, smooth: bool, max_gaussians: int | None) -> Answered:
        scores, by_step = self._probabilities(question, smooth)
        return Answered(scores, _Posteriors(self, question, scores, by_step), (self.state,))

    def forecast(self, question: Question, horizon: int, inputs: Coded | None, max_gaussians: int | None) -> Answered:
        sequences = question.sequences
        transition = self.passes.transition
        shape = len(sequences.lengths), horizon, len(transition)
        check_steps(horizon, shape[0] * shape[2], "A forecast of", "Forecast fewer")
        scores, filtered = self._probabilities(question, smooth=False)
        ahead = np.empty(shape)
        ahead[:, 0] = filtered[sequences.lasts] @ transition if len(filtered) else self.passes.start
        for t in range(1, horizon):
            ahead[:, t] = ahead[:, t - 1] @ transition
        answers = partial(blank_steps, self.template, self.passes.emitter, ahead.reshape(-1, len(transition)))
        return Answered(scores, answers, (self.state,))

    def decode(self, question: Question, max_gaussians: int | None) -> Answered:
        """The likeliest path of the hidden state alone, with the missing cells summed out."""
        path = np.empty(question.n_steps, np.int32)
        scores = self._each_batch(question, lambda steps, tracks: self.passes.decode(steps, tracks, path))
        _blank_impossible(scores, question, path, -1)
        return Answered(scores, _Path(self, question, scores, path), (self.state,))

    def of_state(self, probabilities: Floats) -> DiscreteAnswer:
        """The answer for the hidden state."""
        state = self.template.variables[self.state]
        assert isinstance(state, Discrete)
        return DiscreteAnswer(self.state, state, probabilities)

    def _probabilities(self, question: Question, smooth: bool) -> tuple[Scores, Floats]:
        shape = question.n_steps, len(self.passes.start)
        check_steps(*shape, "An answer for")
        out = np.empty(shape)

        def job(steps: Steps, tracks: Tracks) -> Scores:
            sweep = self.passes.sweep(steps, tracks, smooth=smooth)
            to_rows(tracks, sweep.probabilities, out)
            return sweep.scores

        scores = self._each_batch(question, job)
        _blank_impossible(scores, question, out, np.nan)
        return scores, out

    def _each_batch(self, question: Question, job: Callable[[Steps, Tracks], Scores]) -> Scores:
        steps = question.whole()
        sequences = question.sequences
        batches = plan(sequences.origins, sequences.lengths, len(self.passes.start))
        scores = Scores.blank(len(sequences.lengths))
        largest = self.passes.most_bytes(max((tracks.n_slots for tracks in batches), default=0))
        parts = parallel_map(lambda some: job(steps.laid(some), some), batches, largest)
        for tracks, part in zip(batches, parts, strict=True):
            for field, values in zip(scores, part, strict=True):
                field[tracks.sequences] = values
        return scores

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"state": self.state, "passes": self.passes}


class _Posteriors:
    def __init__(self, inference: ChainInference, question: Question, scores: Scores, by_step: Floats) -> None:
        self._inference = inference
        self._question = question
        self._scores = scores
        self._by_step = by_step
        self._state = inference.of_state(question.sequences.restored(by_step))

    def __call__(self, name: str) -> Any:
        return self._state if name == self._state.name else self._columns(name)

    @cached_property
    def _columns(self) -> StepAnswers:
        panel = self._question.panel()
        found = gaps_given_states(self._inference.one_step, panel, self._by_step, self._scores)
        return StepAnswers(self._inference.template, panel, found, self._question.sequences.steps)


class _Path:
    def __init__(self, inference: ChainInference, question: Question, scores: Scores, path: Ints) -> None:
        self._inference = inference
        self._question = question
        self._scores = scores
        self._path = path

    def __call__(self, name: str) -> Array:
        return self._path if name == self._inference.state else self._columns(name)

    @cached_property
    def _columns(self) -> PathCells:
        panel = self._question.panel()
        panel.coded.column(self._inference.state)[:] = self._path
        return PathCells(self._inference, panel, self._scores)


def _blank_impossible(scores: Scores, question: Question, out: Array, blank: float) -> None:
    if np.count_nonzero(failed := scores.failures != POSSIBLE):
        out[failed.repeat(question.sequences.lengths)] = blank
