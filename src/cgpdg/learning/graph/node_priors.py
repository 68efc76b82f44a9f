"""What `prior=` means when a given graph or mixture is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import DataError
from cgpdg.distributions.categorical import TableEstimator
from cgpdg.distributions.gaussian import RegressionEstimator
from cgpdg.distributions.gaussian_algebra import Moments, Regression
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.mixture import Mixture
from cgpdg.graph.mixture_map import SHARES, MixtureParameters
from cgpdg.inference.parameter_map import Expected, GraphParameters, Numbers
from cgpdg.inference.solver import Solver
from cgpdg.learning.data.source import Source, pad
from cgpdg.learning.estimation.fitter import Estimators
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.graph.starts import Margins
from cgpdg.tables.coded import Coded

_RIDGE = 1e-3  # of a regressor's variance, for each imaginary row: it only settles what the rows leave open


def estimators_for(
    structure: MixtureParameters,
    prior: Prior | float | None,
    margins: Sequence[Margins],
    source: Source,
    start: Numbers,
) -> Estimators:
    """An estimator for each of a model's parameters."""
    members = list(enumerate(structure.members))
    if not isinstance(prior, Prior):
        rows = Prior.of(prior).rows
        each = {i: _for_each_node(member, rows, margins[i]) for i, member in members}
        return Estimators(each | {SHARES: TableEstimator(rows / len(members))})
    seen = source.sum(partial(_of_complete_rows, structure, structure.runner(start))).statistics
    centre = _of_centre(prior, structure)
    # The members divide the imaginary rows as they do the real ones, unless a centre has done so.
    divided = prior if centre else replace(prior, rows=prior.rows / len(members))
    each = {i: _of_prior(member, divided, margins[i], seen[i], centre.get(i, {})) for i, member in members}
    return Estimators(each | {SHARES: prior.for_table(structure.shares.shape, expected=centre.get(SHARES))})


@dataclass(frozen=True)
class _TowardCommonVariance:
    """Extra rows that have the variance common to a variable's nodes.

    That is a parameter too. The harmonic mean is its best value, so EM still never loses ground.
    """

    estimator: RegressionEstimator

    def estimate(self, moments: Moments, before: Regression) -> Regression:
        return self._at(before).estimate(moments, before)

    def log_prior(self, regression: Regression) -> float:
        own = self._at(regression)
        return own.log_prior(regression) + len(regression.stds) * float(own.extra_rows * np.log(own.extra_variance)) / 2

    def _at(self, regression: Regression) -> RegressionEstimator:
        return replace(self.estimator, extra_variance=1 / np.mean(regression.stds**-2.0))


def _for_each_node(graph: GraphParameters, rows: float, margins: Margins) -> Estimators:
    estimators = Estimators({link.name: TableEstimator(rows / link.shape[1]) for link in graph.tables})
    for name, (_, *regressors) in graph.measured.items():
        ridge = _RIDGE * rows * np.array([margins[regressor].variance for regressor in regressors])
        estimators[name] = _TowardCommonVariance(RegressionEstimator(margins[name].floor, ridge=ridge, extra_rows=rows))
    return estimators


def _of_prior(
    graph: GraphParameters, prior: Prior, margins: Margins, seen: Mapping[str, Any], centre: Mapping[str, Any]
) -> Estimators:
    estimators = Estimators({n: prior.for_table(shape, expected=centre.get(n)) for n, shape, _, _ in graph.tables})
    for name, measured in graph.measured.items():
        means, variances, floors = np.array([margins[column] for column in measured]).T
        estimators[name] = prior.for_regression(seen[name], means, variances, floors[0], centre.get(name))
    return estimators


def _of_complete_rows(structure: MixtureParameters, runner: Solver, coded: Coded, weights: Floats) -> Expected:
    has_gap = (coded.codes < 0).any(axis=0) | np.isnan(coded.values).any(axis=0)
    return structure.expected(runner, coded, weights * ~has_gap)


def _of_centre(prior: Prior, structure: MixtureParameters) -> Mapping[Any, Any]:
    """The statistics of one row from the prior's centre, if it has one."""
    if prior.centre is None:
        return {}
    if isinstance(prior.centre, DecisionGraph | Mixture):
        centre = MixtureParameters(prior.centre)
        if centre.has_structure_of(structure):
            return centre.expected(centre.runner(centre.given()), Coded.blank(1, {}), pad(np.ones(1))).statistics
    raise DataError("The prior's centre must have the nodes and edges of the model. Pass the centre itself to fit.")
