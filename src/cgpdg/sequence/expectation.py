"""The E step of a dynamic network."""

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.tally import Tally
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.recursions.part import EXPECT, SCORE, Request
from cgpdg.sequence.recursions.plan import StepPlan, gaps_of
from cgpdg.sequence.sequence_scores import Scores
from cgpdg.sequence.template import Template


class StepExpectation:
    """A panel, ready to be weighed by templates of one structure. `weights` scale each sequence's statistics."""

    def __init__(
        self, template: Template, panel: Panel, max_gaussians: int | None = None, weights: Floats | None = None
    ) -> None:
        self._scales = np.ones(panel.coded.n_rows) if weights is None else np.repeat(1.0 * weights, panel.lengths)
        self._panel = panel
        self._plan = StepPlan(template, gaps_of(template, panel), for_statistics=True)
        self._max_gaussians = max_gaussians

    def run(self, template: Template) -> tuple[Tally, Scores]:
        """Each family's expected statistics, summed over the steps. They are of no use if a sequence is impossible.

        A table has counts by configuration and state, a Gaussian `Moments` by configuration, and any other `Rows`.
        """
        self._plan.refit(template)
        found = self._plan.run(self._panel, Request(EXPECT, self._max_gaussians, scales=self._scales))
        return found.statistics, found.scores

    def scores(self, template: Template) -> Scores:
        """Those alone."""
        self._plan.refit(template)
        return self._plan.run(self._panel, Request(SCORE, self._max_gaussians)).scores
