"""EM on the structure of a dynamic network or a hidden Markov model."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from cgpdg.core.tally import Tally
from cgpdg.distributions import Categorical
from cgpdg.distributions.gaussian import RegressionEstimator
from cgpdg.distributions.gaussian_algebra import Moments, Regression
from cgpdg.inference.parameter_map import Expected, Numbers
from cgpdg.inference.report import Report
from cgpdg.learning.estimation.em import EM, Fitted
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.estimation.sharing import SharedRegression
from cgpdg.learning.sequence.centres import expected_step
from cgpdg.learning.sequence.corpus import Corpus
from cgpdg.learning.sequence.e_steps import EStep, e_step, with_numbers
from cgpdg.learning.sequence.estimators import estimators_of, pooling
from cgpdg.learning.sequence.freedom import Freedom
from cgpdg.learning.sequence.leaps import Leaps
from cgpdg.learning.sequence.parameter_sets import ParameterSet, Regressions
from cgpdg.sequence import HMM, DynamicNetwork
from cgpdg.sequence.template import Template

Solution = Fitted[Numbers, Expected]


class SequenceTrainer:
    """A model, whose zeros stay, with an estimator for each set of its free parameters."""

    def __init__(
        self, model: DynamicNetwork, corpus: Corpus, freedom: Freedom, prior: Prior, max_gaussians: int | None = None
    ) -> None:
        self.model = model
        self.template = model.template
        self.freedom = freedom
        self._prior = prior
        self._max_gaussians = max_gaussians
        self._expected = expected_step(prior.centre, model, corpus.mean_length) if prior.centre else {}
        self._estimators = estimators_of(self.template, corpus, freedom, prior, self._expected)
        self.whole = self.e_step(corpus)
        self.given = self.whole.given

    def numbers(self, template: Template) -> Numbers:
        """The free parameters that a template of this structure has."""
        return {some: some.arrays(template) for some in self._estimators}

    def e_step(self, corpus: Corpus) -> EStep:
        """That on some sequences."""
        return e_step(self.model, corpus, list(self._estimators), self._max_gaussians)

    def run(self, on: EStep, em: EM, start: Numbers) -> Solution:
        """One run of EM."""
        done = itertools.count()
        is_plain = isinstance(self.model, HMM)  # whose iterations are those of Baum-Welch

        def expect(numbers: Numbers) -> tuple[Expected, float]:
            found = on(numbers, count=not is_plain or next(done) < em.max_iterations)  # no M step follows the last
            log_prior = self._estimators.log_prior(numbers) if self._prior.rows or self._prior.count else 0.0
            return found, (found.log_likelihood + log_prior) / on.corpus.total_weight

        def maximise(numbers: Numbers, found: Expected) -> Numbers:
            return self._estimators.estimate(found.statistics, numbers)

        leaps = None if is_plain else Leaps(self._estimators, (em.tolerance or 0.0) * on.corpus.total_weight)
        return em.run(start, expect, maximise, leaps)

    def rough_estimate(self, statistics: Tally, before: Numbers, extra_count: float) -> Numbers:
        """The M step, with an `extra_count` in each cell of each table."""
        tables = [some for some in self._estimators if some.families[0].has_table]
        return self._estimators.estimate(statistics + Tally(dict.fromkeys(tables, extra_count)), before)

    def completed(self, fitted: Solution) -> Solution:
        """A fit in which a regression with too few rows to show an error has a typical one, as in a network."""
        statistics = fitted.statistics.statistics
        numbers = dict(fitted.parameters)
        for some, estimator in self._estimators.items():
            if isinstance(some, Regressions) and isinstance(estimator, RegressionEstimator):
                numbers[some] = self._completed(some, numbers[some], statistics[some])
        if all(numbers[some] is before for some, before in fitted.parameters.items()):
            return fitted
        return Fitted(numbers, self.whole(numbers, count=False), fitted.history, fitted.converged)

    def result(self, fitted: Solution) -> Any:
        """The model that a fit ended at, with its report. Fixed parameters and zeros cost nothing in the BIC."""
        template = with_numbers(self.template, fitted.parameters)
        size = sum(self._size(some, template, arrays) for some, arrays in fitted.parameters.items())
        corpus = self.whole.corpus
        report = fitted.report(fitted.statistics.log_likelihood, size, corpus.n_rows, corpus.total_weight)
        return rebuilt(self.model, template, report)

    def _completed(self, regressions: Regressions, arrays: Regression, moments: Moments) -> Regression:
        whole = Regression(*map(np.array, arrays))
        is_changed = False
        for family, groups, own in zip(regressions.families, regressions.groups, regressions.split(whole), strict=True):
            seen = Moments(moments.count[groups], moments.mean[groups], moments.scatter[groups])
            seen = seen.select(range(1 + len(family.continuous)))
            scale = pooling(self.template, self.whole.corpus, family)
            if (filled := scale.completed(own, seen, self._prior.rows, self._expected.get(family.key))) is not own:
                is_changed = True
                for place, numbers in zip(own, filled, strict=True):
                    place[:] = numbers
        return whole if is_changed else arrays

    def _size(self, some: ParameterSet, template: Template, arrays: Any) -> int:
        if isinstance(estimator := self._estimators[some], SharedRegression):
            return estimator.n_parameters
        if isinstance(some.families[0].distribution, Categorical):
            return int(np.count_nonzero(arrays)) - len(arrays)
        return sum(template.families[family.key].distribution.n_parameters() for family in some.families)


@functools.singledispatch
def rebuilt(model: DynamicNetwork, template: Template, report: Report | None = None) -> Any:
    """A checked model of the same kind, with the distributions of a template of its structure."""
    own: Mapping[str, list[Any]] = {name: [f.distribution for f in template.of(name)] for name in template.variables}
    changing = [name for name in own if name not in template.static]
    return DynamicNetwork(
        {name: own[name][-1] for name in changing},
        {name: own[name][:-1] for name in changing if own[name][:-1]},
        {name: own[name][0] for name in own if name in template.static},
        template.inputs,
        report=report,
    )


@rebuilt.register
def _hmm(model: HMM, template: Template, report: Report | None = None) -> HMM:
    start, transition = (family.table for family in template.of(model.state_name))
    emissions: dict[str, Any] = {
        name: template.families[name, 0].distribution.with_parents(tuple(given.parents), {})
        for name, given in model.emissions.items()
    }
    return HMM(model.states, start[0], transition, emissions, report=report)
