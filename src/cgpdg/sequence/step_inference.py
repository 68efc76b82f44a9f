"""Answering a question about steps, through the recursions that its gaps call for."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.arrays import Array, Ints, ranges
from cgpdg.core.limits import check_memory
from cgpdg.inference.answer_layout import modes
from cgpdg.inference.answers import DiscreteAnswer
from cgpdg.sequence.forward_draws import Ancestral
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.recursions.part import DECODE, FILTER, SCORE, SMOOTH, Gaps, Request, StepFindings
from cgpdg.sequence.recursions.plan import StepPlan, gaps_of
from cgpdg.sequence.results import Answered
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores
from cgpdg.sequence.step_answers import StepAnswers
from cgpdg.sequence.template import Template
from cgpdg.tables.coded import Coded

if TYPE_CHECKING:
    from cgpdg.sequence.question import Question

_PLANS_KEPT = 32


class StepInference:
    """That of a template. `max_gaussians` bounds a mixture, which is otherwise exact or refused."""

    def __init__(self, template: Template) -> None:
        self.template = template
        self._plans: dict[Gaps, StepPlan] = {}

    @cached_property
    def ancestral(self) -> Ancestral:
        """Draws from the variables' own distributions."""
        return Ancestral(self.template)

    def plan(self, gaps: Gaps) -> StepPlan:
        """The recursions for panels with these gaps."""
        if (plan := self._plans.get(gaps)) is None:
            plan = StepPlan(self.template, gaps)
            self._plans = {**self._plans, gaps: plan} if len(self._plans) < _PLANS_KEPT else {gaps: plan}
        return plan

    def run(self, panel: Panel, request: Request) -> StepFindings:
        """Do a job on a panel."""
        return self.plan(gaps_of(self.template, panel)).run(panel, request)

    def score(self, question: "Question", max_gaussians: int | None) -> StepFindings:
        """Each sequence's log probability."""
        return self.run(question.panel(lazy=True), Request(SCORE, max_gaussians))

    def posteriors(self, question: "Question", smooth: bool, max_gaussians: int | None) -> Answered:
        """The answers for each row of the table."""
        request = Request(SMOOTH if smooth else FILTER, max_gaussians)
        return self._answered(question.panel(lazy=True), request, question.sequences.steps)

    def forecast(self, question: "Question", horizon: int, inputs: Coded | None, max_gaussians: int | None) -> Answered:
        """The answers for so many steps after each sequence, with the `inputs` of those."""
        n_steps = question.n_steps + horizon * len(question.sequences.lengths)
        check_memory(32.0 * n_steps * len(self.template.columns), f"A forecast of {horizon:,} steps", "Forecast fewer")
        panel = question.panel().resized(question.sequences.lengths + horizon)
        panel.hold(self.template.static)
        rows = ranges(panel.origins + question.sequences.lengths, np.full(len(panel.origins), horizon))
        for name in (*inputs.discrete, *inputs.continuous) if inputs else ():
            panel.coded.column(name)[rows] = inputs.column(name)  # type: ignore[union-attr]
        answered = self._answered(panel, Request(FILTER, max_gaussians, horizon=horizon), rows)
        if answered.merged is None:
            return answered
        # What was merged in the rows bears on the first step after them.
        merged = answered.merged[rows]
        merged[::horizon] = np.maximum.reduceat(
            answered.merged, np.column_stack([panel.origins, rows[::horizon]]).ravel()
        )[::2]
        return answered._replace(merged=merged)

    def decode(self, question: "Question", max_gaussians: int | None) -> Answered:
        """The likeliest states of all the discrete cells together. Its answers are codes and means by step."""
        panel = question.panel()
        gaps = gaps_of(self.template, panel)
        found = self.plan(gaps).run(panel, Request(DECODE, max_gaussians))
        return Answered(found.scores, PathCells(self, panel, found.scores), self._hidden(gaps), found.merged)

    def _answered(self, panel: Panel, request: Request, rows: Ints | None) -> Answered:
        gaps = gaps_of(self.template, panel)
        found = self.plan(gaps).run(panel, request)
        return Answered(found.scores, StepAnswers(self.template, panel, found, rows), self._hidden(gaps), found.merged)

    def _hidden(self, gaps: Gaps) -> tuple[str, ...]:
        return tuple(name for name in self.template.variables if name in gaps.blank and self.template.n_states(name))

    def __getstate__(self) -> dict[str, Any]:
        return {"template": self.template, "_plans": {}}


class PathCells:
    """Gives a variable's cells in a panel whose hidden path is filled in. Any gap has its mode or its mean."""

    def __init__(self, inference: StepInference, panel: Panel, scores: Scores) -> None:
        self._inference = inference
        self._panel = panel
        self._is_possible = scores.failures == POSSIBLE

    def __call__(self, name: str) -> Array:
        panel = self._panel
        cells = panel.coded.column(name).copy()
        is_possible = self._is_possible.repeat(panel.lengths)
        if panel.unseen(name)[is_possible].any():
            cells[is_possible] = best_guess(self._smoothed(name))
        cells[~is_possible] = np.nan if cells.dtype.kind == "f" else -1
        return cells

    @cached_property
    def _smoothed(self) -> StepAnswers:
        panel = self._panel.resized(self._panel.lengths[self._is_possible], np.flatnonzero(self._is_possible))
        return StepAnswers(self._inference.template, panel, self._inference.run(panel, Request(SMOOTH)), None)


def best_guess(answer: Any) -> Array:
    """The code of each row's mode, or its mean."""
    return modes(answer.probabilities.T) if isinstance(answer, DiscreteAnswer) else np.asarray(answer.mean)
