"""New parameters for a mixture from `learn`, which plain EM would overfit.

Its smoothing lies in its own parameters, so those are the centre of the prior. Held-out rows say how much it weighs.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.tally import Tally
from cgpdg.distributions.categorical import TableEstimator
from cgpdg.distributions.gaussian import RegressionEstimator
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.graph.mixture_map import SHARES, MixtureParameters
from cgpdg.inference.parameter_map import Expected, Numbers
from cgpdg.inference.solver import Solver
from cgpdg.learning.data.source import Source, pad, subset
from cgpdg.learning.estimation.em import EM, Fitted
from cgpdg.learning.estimation.fitter import Estimators, Fitter
from cgpdg.learning.graph.starts import Margins
from cgpdg.learning.mixture.members import held_out_weights, sample_of
from cgpdg.tables.coded import Coded

_STRENGTHS = 4.0 ** np.arange(2, -6, -1)  # of the prior, beside the rows
_ITERATIONS = 2  # at each strength, from where the last one ended


class Ensemble(MixtureParameters):
    """A mixture whose members each describe every row, and so keep their weights."""

    def expected(self, runner: Solver, coded: Coded, row_weights: Floats) -> Expected:
        found = [member.expected(runner.runners[i], coded, row_weights) for i, member in enumerate(self.members)]
        statistics = Tally(enumerate(own.statistics for own in found)) + Tally(
            {SHARES: self.shares * row_weights.sum()}
        )
        return Expected(statistics, float(np.mean([own.log_likelihood for own in found])))


def refit(
    structure: Ensemble, source: Source, margins: Sequence[Margins], em: EM, rng: np.random.Generator
) -> Fitted[Numbers, Expected]:
    """Weaken the prior while held-out rows gain, and then take as many steps on all the rows."""
    given = structure.given()
    centre = structure.expected(structure.runner(given), Coded.blank(1, {}), pad(np.ones(1))).statistics

    def fitter(rows: Source, strength: float) -> Fitter:
        imaginary = strength * rows.total_weight
        estimators = Estimators({SHARES: TableEstimator()})
        for i, member in enumerate(structure.members):
            estimators[i] = Estimators({t.name: TableEstimator(centre[i][t.name] * imaginary) for t in member.tables})
            for name in member.measured:
                estimators[i][name] = RegressionEstimator(margins[i][name].floor, centre[i][name] * imaginary)
        return Fitter(structure, estimators, rows)

    coded, weights = sample_of(source, rng)
    held = held_out_weights(weights[: coded.n_rows], rng)
    kept = weights[: coded.n_rows] - held
    n_stages = 0
    if held.any() and kept.any():
        trained = Source(source.variables, [subset((coded, kept), np.flatnonzero(kept))])
        checked = coded.take(np.flatnonzero(held))

        def score(numbers: Numbers) -> float:
            return float(structure.runner(numbers).answers(checked)[LOG_EVIDENCE] @ held[held > 0])

        numbers = given
        best = score(numbers)
        for strength in _STRENGTHS:
            numbers = fitter(trained, strength).run(EM(_ITERATIONS, None, em.progress), numbers).parameters
            if (found := score(numbers)) <= best:
                break
            best = found
            n_stages += 1
    steps = replace(em, max_iterations=min(n_stages * _ITERATIONS, em.max_iterations))
    fitted = fitter(source, _STRENGTHS[max(n_stages - 1, 0)]).run(steps, given)
    return replace(fitted, converged=steps.max_iterations == n_stages * _ITERATIONS)
