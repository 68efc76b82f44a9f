"""An estimator for each family of a template that is not fixed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.variables import Continuous
from cgpdg.distributions import Categorical, Gaussian, NoisyMax, Poisson
from cgpdg.distributions.categorical import TableEstimator, uniform
from cgpdg.distributions.gaussian import RegressionEstimator
from cgpdg.distributions.gaussian_algebra import Moments
from cgpdg.distributions.generalised_linear import GeneralisedLinear
from cgpdg.learning.estimation.fitter import Estimators
from cgpdg.learning.estimation.priors import Pooling, Prior
from cgpdg.learning.estimation.sharing import SharedRegression
from cgpdg.learning.sequence.corpus import Corpus
from cgpdg.learning.sequence.freedom import Freedom
from cgpdg.learning.sequence.parameter_sets import OneFamily, Rates, Regressions
from cgpdg.sequence.template import FamilyKey, StepFamily, Template

_BATCH_NUMBERS = 1 << 14  # in a larger batch, the padding costs more than the calls that it saves


def estimators_of(
    template: Template, corpus: Corpus, freedom: Freedom, prior: Prior, expected: Mapping[FamilyKey, Any]
) -> Estimators:
    """One for each `ParameterSet`. `expected` is what the prior's centre expects of an average step."""
    estimators = Estimators()
    plain = []
    for key, family in template.families.items():
        distribution = family.distribution
        is_tied = key in freedom.tied
        if key in freedom.fixed:
            continue
        if isinstance(distribution, Gaussian):
            if not (prior.rows or is_tied or key in freedom.partly_fixed):
                plain.append(family)
                continue
            free = _regression(pooling(template, corpus, family), family, prior, expected.get(key))
            shared = SharedRegression.like(free, distribution, family.shape, freedom.partly_fixed.get(key, ()), is_tied)
            estimators[Regressions([family], is_tied)] = shared if is_tied or key in freedom.partly_fixed else free
        elif isinstance(distribution, Categorical):
            own = OneFamily(family, is_tied)
            table = own.arrays(template)
            estimators[own] = prior.for_table(table.shape, table > 0, own.statistics(expected) if expected else None)
        elif isinstance(distribution, NoisyMax):
            counts = prior.for_table(family.table.shape, family.table > 0, expected.get(key))
            estimators[OneFamily(family)] = NoisyMaxEstimator(template, family, counts)
        elif isinstance(distribution, Poisson) and not family.continuous:
            own = Rates(family, is_tied)
            centre = own.statistics(expected) if expected else None
            estimators[own] = prior.for_rates(own.arrays(template) > 0, corpus.profile.mean(family.name), centre)
        elif isinstance(distribution, GeneralisedLinear) and (found := distribution.estimator(prior.rows, corpus.unit)):
            estimators[OneFamily(family, is_tied)] = found
    plain.sort(key=lambda family: -len(family.continuous))
    while plain:
        n = 1 + _BATCH_NUMBERS // (plain[0].n_configurations * (1 + len(plain[0].continuous)) ** 2)
        batch = plain[:n]
        floors = [_floor(template, corpus, family) for family in batch]
        estimators[Regressions(batch)] = RegressionEstimator(np.repeat(floors, [f.n_configurations for f in batch]))
        plain = plain[n:]
    return estimators


def pooling(template: Template, corpus: Corpus, family: StepFamily) -> Pooling:
    """The scale of a regression, and its floor."""
    spread = corpus.profile.spread([family.name, *(parent.name for parent in family.continuous)])
    return Pooling(*spread, _floor(template, corpus, family), corpus.unit)


@dataclass(frozen=True)
class NoisyMaxEstimator:
    """The effects and the leak that fit a table of counts, by `fit` on the family alone. `counts` has the prior."""

    template: Template
    family: StepFamily
    counts: TableEstimator

    def estimate(self, counts: Floats, before: Any) -> Any:
        from cgpdg.learning.network.parameters import DEFAULT_EM, Problem
        from cgpdg.network.bayesian import Network

        family = self.family
        if not counts.any():
            return before
        states = {str(parent): self.template.states(parent.name) for parent in family.discrete}
        roots: dict[str, Any] = {label: uniform(own) for label, own in states.items()}
        noisy: Any = family.distribution.with_arrays(before, family.shape)
        net = Network(roots | {family.name: noisy})
        cells = zip(*product(*states.values(), self.template.states(family.name)), strict=True)
        rows = dict(zip([*states, family.name], map(list, cells), strict=True))
        problem = Problem.of(net, rows, None, (counts + self.counts.imaginary).ravel(), None, Prior(), "error")
        fitted = problem.network(problem.solve(DEFAULT_EM, np.random.default_rng(0)))
        return fitted.distributions[family.name].arrays(family.shape)

    def log_prior(self, arrays: Any) -> float:
        noisy = self.family.distribution.with_arrays(arrays, self.family.shape)
        assert isinstance(noisy, NoisyMax)
        return self.counts.log_prior(noisy.probabilities.reshape(math.prod(self.family.shape), -1))


def _regression(scale: Pooling, family: StepFamily, prior: Prior, expected: Moments | None) -> RegressionEstimator:
    n = family.n_configurations
    size = len(scale.means)
    unseen = Moments(np.zeros(n), np.zeros((n, size)), np.zeros((n, size, size)))  # its parents may be hidden
    return prior.for_regression(unseen, scale.means, scale.variances, scale.floor, expected, scale.unit)


def _floor(template: Template, corpus: Corpus, family: StepFamily) -> float:
    variable = template.variables[family.name]
    assert isinstance(variable, Continuous)
    return corpus.floor(family.name, variable)
