"""Credible intervals for a network's parameters."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.arguments import check_share, generator, whole_number
from cgpdg.core.arrays import Floats
from cgpdg.core.errors import DataError, listing
from cgpdg.core.limits import check_memory
from cgpdg.learning.data.columns import Types
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.network.counting import tally
from cgpdg.learning.network.families import Parameters, as_matrix
from cgpdg.learning.network.node_variables import Hidden
from cgpdg.learning.network.parameters import DEFAULT_EM, DEFAULT_RESTARTS, Problem
from cgpdg.learning.network.posteriors import NormalInverseGamma, posterior
from cgpdg.learning.network.repeats import repeated_rows
from cgpdg.network.bayesian import Network
from cgpdg.network.structure.dag import DAG
from cgpdg.tables.frames import new_frame

if TYPE_CHECKING:
    import pandas as pd

_JEFFREYS = Prior(count=0.5)


def credible_intervals(
    dag_or_network: DAG | Network,
    rows: Any,
    hidden: Hidden | None = None,
    *,
    level: float = 0.95,
    prior: Prior | float = _JEFFREYS,
    weights: Any = None,
    types: Types | None = None,
    draws: int | None = None,
    seed: int | None = 0,
) -> "pd.DataFrame":
    """The central posterior interval of each parameter, beside the estimate that `fit` gives under the same prior.

    The frame's columns are `variable`, `given`, `parameter`, `estimate`, `low` and `high`. The default prior is
    Jeffreys' for tables, and for regressions gives the classical t and chi-squared intervals. Missing cells, hidden
    variables and noisy-MAX leave no closed form: ask for an estimate from so many `draws` of a Gibbs sampler.
    """
    if not isinstance(dag_or_network, DAG | Network):
        raise DataError(f"A {type(dag_or_network).__name__} has no credible intervals. Give a DAG or a Network.")
    check_share(level=level)
    prior = Prior.of(prior)
    rng = generator(seed)
    ends = [(1 - level) / 2, (1 + level) / 2]
    if not (prior.rows or prior.count):
        raise DataError("An empty prior is certain that what was not seen cannot happen. Give it rows or a count.")
    problem = Problem.of(dag_or_network, rows, hidden, weights, types, prior, "error")
    if problem.pointwise:
        raise DataError(
            f"There are credible intervals only for tables and Gaussians, and not for {listing(problem.pointwise)}. "
            "Fit resamples of the rows instead, as effect does."
        )
    if problem.expectation.regions and draws is None:
        raise DataError(
            "With missing cells, hidden variables or a noisy-MAX, the posterior has no closed form. For an estimate "
            "by Gibbs sampling, pass draws=2000."
        )
    fitted = problem.solve(DEFAULT_EM, rng, DEFAULT_RESTARTS)
    posteriors = {name: posterior(own, fitted.statistics.statistics[name]) for name, own in problem.estimators.items()}
    bounds = {name: np.array([own.quantile(q) for q in ends]) for name, own in posteriors.items()}
    if problem.expectation.regions and draws is not None:
        for name, sampled in _gibbs(problem, problem.estimates(fitted), draws, rng).items():
            is_known = own.proper if isinstance(own := posteriors[name], NormalInverseGamma) else slice(None)
            bounds[name][:, is_known] = np.quantile(sampled, ends, axis=0)[:, is_known]
    return _frame(problem, problem.network(fitted), bounds)


def _gibbs(problem: Problem, parameters: Parameters, draws: int, rng: np.random.Generator) -> dict[str, Floats]:
    """Draws of the parameters that depend on the gaps, each after a draw of the gaps. A tenth more go first."""
    whole_number("draws", draws, 2)
    source = problem.source
    families = [f for region in problem.expectation.regions for f in region.families]
    shapes = {family.child: as_matrix(parameters[family.child]).shape for family in families}
    needed = 8.0 * draws * sum(map(np.prod, shapes.values())) + 32.0 * source.total_weight * len(problem.variables)
    check_memory(needed, "Gibbs sampling", "Ask for fewer draws, or give fewer rows")
    coded = repeated_rows(source, "Gibbs sampling completes each row on its own")
    sampled = {name: np.empty((draws, *shape)) for name, shape in shapes.items()}
    ones = np.ones(coded.n_rows)
    for i in range(-(draws // 10), draws):
        statistics = tally(families, problem.expectation.completed(parameters, coded, rng), ones)
        parameters = parameters | {
            name: posterior(problem.estimators[name], own).draw(rng, parameters[name])
            for name, own in statistics.items()
        }
        for family in families:
            sampled[family.child][max(i, 0)] = as_matrix(parameters[family.child])
    return sampled


def _frame(problem: Problem, net: Network, bounds: dict[str, Floats]) -> "pd.DataFrame":
    records = []
    for name, own in net.distributions.items():
        table = own.parameter_table({parent: net.all_variables[parent] for parent in own.parents})
        assert table is not None
        parts = problem.structure.unrolled[name].estimated if name in problem.structure.unrolled else [name]
        ends = np.hstack([bounds[part].reshape(2, -1) for part in parts])
        numbers = np.column_stack([table.numbers.ravel(), *ends]).tolist()
        records += [(name, *label, *three) for label, three in zip(table.labels(), numbers, strict=True)]
    header = "variable", "given", "parameter", "estimate", "low", "high"
    return new_frame(dict(zip(header, zip(*records, strict=True), strict=True)))
