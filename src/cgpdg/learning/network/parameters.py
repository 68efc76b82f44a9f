"""The parameters of a Bayesian network, by counting or by EM."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cgpdg.core.arguments import generator, whole_number
from cgpdg.core.coding import flag_name
from cgpdg.core.errors import Notice, listing, notify
from cgpdg.core.variables import Variable
from cgpdg.distributions.categorical import TRACE
from cgpdg.inference.parameter_map import Expected
from cgpdg.learning.data.columns import Types
from cgpdg.learning.data.source import Source, open_source
from cgpdg.learning.estimation.em import EM, Fitted, Progress
from cgpdg.learning.estimation.fitter import Estimators
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.network import starts, tying
from cgpdg.learning.network.centres import expected_row
from cgpdg.learning.network.expectation import Expectation
from cgpdg.learning.network.families import Family, Parameters
from cgpdg.learning.network.first_pass import FirstPass
from cgpdg.learning.network.node_variables import Hidden, flags_in, hidden_variables, of_dag, of_network, with_atoms
from cgpdg.learning.network.noisy import SpelledOut
from cgpdg.learning.network.pointwise_fit import Distributions, PointwiseFit, as_roots, pointwise_nodes
from cgpdg.learning.preparation.broken_rules import tell_of_broken_rules
from cgpdg.learning.preparation.inner_rows import inner_source, rescored
from cgpdg.network.bayesian import Network
from cgpdg.network.structure.dag import DAG
from cgpdg.tables.encoder import Unknown

Solution = Fitted[Parameters, Expected]

DEFAULT_EM = EM(max_iterations=1000, tolerance=1e-7)
DEFAULT_RESTARTS = 5
LEARNED_PRIOR = 1.0
"""The imaginary rows for a structure that was searched for, whose families are as large as the rows allow."""


def fit_network(
    structure: DAG | Network,
    rows: Any,
    hidden: Hidden | None = None,
    *,
    weights: Any = None,
    types: Types | None = None,
    prior: Prior | float | None = None,
    tied: tying.Tied = False,
    unknown: Unknown = "error",
    max_iterations: int = 1000,
    tolerance: float = 1e-7,
    restarts: int = DEFAULT_RESTARTS,
    seed: int | None = 0,
    progress: Progress | None = None,
) -> Network:
    """`fit` for a DAG or a network."""
    em = EM.checked(max_iterations, tolerance, progress)
    whole_number("restarts", restarts, 1)
    if prior is None and isinstance(structure, Network) and _was_searched(structure):
        prior = LEARNED_PRIOR
    problem = Problem.of(structure, rows, hidden, weights, types, Prior.of(prior), unknown, tied)
    net = problem.fit(em, generator(seed), restarts)
    assert net.report is not None
    em.tell_if_unfinished(net.report.converged)
    return net


def _was_searched(net: Network) -> bool:
    """Whether it came from `learn_network`. One that was converted has no rows, or hidden nodes with exact tables."""
    is_learned = bool(net.report and net.report.learned_structure and net.report.n_rows)
    return is_learned and set(net.hidden) <= flags_in(net.dag.nodes).keys()


class Problem:
    """A structure with the rows and the prior that its parameters are to come from.

    `given` is the network that has the structure, if any. `largest` bounds the entries of a graph for the E step.
    The copies of each stem in `tied` share their parameters. The `pointwise` nodes, which are not tables or
    regressions, are roots to all but `fit`.
    """

    def __init__(
        self,
        dag: DAG,
        variables: Mapping[str, Variable],
        source: Source,
        prior: Prior,
        given: Network | None = None,
        largest: float = math.inf,
        tied: Collection[str] = (),
    ) -> None:
        self.source = source
        self.seen = source
        """The rows as users see them, where `source` has their flags and Gaussians."""
        self.names = list(variables)
        self.pointwise = pointwise_nodes(dag, variables, given)
        self._original = given
        if self.pointwise:
            dag, given = as_roots(dag, given, self.pointwise)
        self._on = partial(Problem, dag, variables, prior=prior, given=given, largest=largest, tied=tied)
        self._tied = tied
        self.structure = SpelledOut(dag, variables, given)
        self.variables = self.structure.variables
        self.families = tying.with_owners(self.structure.families, tied, self.variables)
        self._owners = [family for family in self.families if family.owner == family.child]
        self._given = given
        self._given_arrays = self.structure.given_arrays()
        self._prior = prior
        self._first_pass = first_pass = FirstPass.of(self.families, source)
        gaps = first_pass.profile.gaps
        self._hidden = {name for name in variables if gaps.get(name, source.n_rows) == source.n_rows}
        self._hidden -= set(gaps) if first_pass.has_soft_cells else set()
        self._expected = expected_row(prior.centre, self._owners, self.variables, first_pass) if prior.centre else {}
        self.estimators = Estimators({family.child: self._estimator(family) for family in self._owners})
        self.expectation = Expectation(self.families, self.variables, source, first_pass, self.estimators, largest)

    @classmethod
    def of(
        cls,
        structure: DAG | Network,
        rows: Any,
        hidden: Hidden | None,
        weights: Any,
        types: Types | None,
        prior: Prior,
        unknown: Unknown,
        tied: tying.Tied = False,
    ) -> "Problem":
        """The problem that `fit`'s arguments describe."""
        given = structure if isinstance(structure, Network) else None
        dag = structure.dag if isinstance(structure, Network) else structure.named_by_text()
        declared = hidden_variables(hidden, dag)
        copies = tying.copies(dag.nodes, tied)
        if given:
            variables = of_network(given, declared, types)
            unread = {*declared, *given.hidden}
        else:
            variables = tying.common_variables(of_dag(dag, rows, declared, types, prior.centre), copies.values())
            unread = {*declared, *flags_in(dag.nodes)}
        visible = {name: variable for name, variable in variables.items() if name not in unread}
        seen = open_source(rows, visible, weights, unknown=unknown)
        tell_of_broken_rules(seen)
        if not given:
            variables = with_atoms(variables, seen)
            visible = {name: variables[name] for name in visible}
        problem = cls(dag, variables, inner_source(seen, visible), prior, given, tied=copies)
        problem.seen = seen
        shown = {family.owner for family in problem.families if family.child not in problem._hidden}
        unseen = [f.child for f in problem.families if f.child in visible and f.owner not in shown]
        if absent := [name for name in unseen if flag_name(name) not in shown]:  # atoms show only in the flag
            notify(Notice(f"No row shows {listing(absent)}, so each was fitted as a hidden variable."))
        return problem

    def fit(self, em: EM, rng: np.random.Generator, restarts: int = 1) -> Network:
        """The network with the best parameters, and its report."""
        if not self.pointwise:
            return self.network(self.solve(em, rng, restarts))
        quiet = replace(em, progress=None)

        def others(problem: Problem) -> Distributions:
            return problem._distributions(problem.estimates(problem.solve(quiet, rng, restarts)))

        variables = {name: self.variables[name] for name in self.names}
        whole = PointwiseFit(
            self.pointwise, variables, self.source, self._prior, self._tied, lambda source: others(self._on(source))
        )
        first = self.solve(em, rng, restarts)
        fitted = whole.run(self._distributions(self.estimates(first)), em, rng)
        owners = (self.estimators.keys() - self.pointwise.keys()) | {family.owner for family in whole.families}
        if len(fitted.history) == 1:
            fitted = replace(fitted, converged=first.converged)
        return self._reported(fitted.parameters, owners, fitted, fitted.statistics)

    def solve(self, em: EM, rng: np.random.Generator, restarts: int = 1) -> Solution:
        """Count, or run EM. Where hidden variables start at random, the best of some short runs goes on."""
        if not self.expectation.regions:
            counted = self._run(replace(em, max_iterations=0), self._maximise(self._first_pass.seen))
            if em.progress:
                em.progress(f"Counted: objective {counted.history[0]:.6f} a row")
            return replace(counted, converged=True)
        start, unknown = self._start()
        if not unknown:
            return self._run(em, start)
        candidates = (
            start | {f.child: starts.at_random(f, self._hidden, self._first_pass, rng) for f in unknown}
            for _ in range(restarts)
        )
        return em.best_of(candidates, self._run)

    def estimates(self, fitted: Solution) -> Parameters:
        """The fitted parameters, with those of thinly seen regressions filled in."""
        estimates = dict(fitted.parameters)
        for family in (family for family in self._owners if not family.n_states):
            name = family.child
            pooling = self._first_pass.pooling(family)
            moments = fitted.statistics.statistics[name]
            estimates[name] = pooling.completed(estimates[name], moments, self._prior.rows, self._expected.get(name))
        return estimates

    def log_likelihood(self, fitted: Solution, estimates: Parameters) -> float:
        """That of the rows under a fit's `estimates`."""
        is_same = all(estimates[name] is before for name, before in fitted.parameters.items())
        return (fitted.statistics if is_same else self.expectation(estimates)).log_likelihood

    def network(self, fitted: Solution) -> Network:
        """The network with the fitted parameters, and its report."""
        estimates = self.estimates(fitted)
        log_likelihood = self.log_likelihood(fitted, estimates)
        return self._reported(self._distributions(estimates), self.estimators, fitted, log_likelihood)

    def _distributions(self, estimates: Parameters) -> Distributions:
        by_child = {family.child: estimates[family.owner] for family in self.families}
        distributions: Distributions = {f.child: f.distribution(by_child[f.child]) for f in self.families}
        distributions |= {name: noisy.rolled(by_child) for name, noisy in self.structure.unrolled.items()}
        return {name: distributions[name] for name in self.names}

    def _reported(
        self, distributions: Distributions, owners: Collection[str], fitted: Fitted[Any, Any], log_likelihood: float
    ) -> Network:
        given = self._original
        flags = flags_in(self.names).keys() - self.seen.variables.keys()
        net = Network(distributions, hidden=given.hidden if given else flags)
        n_parameters = sum(own.n_parameters() for name, own in net.distributions.items() if name in owners)
        sizes = n_parameters, self.source.n_rows, self.source.total_weight
        net = net.with_annotations(given.annotations) if given else net
        report = fitted.report(log_likelihood, *sizes, given.report if given else None)
        return rescored(net.with_report(report), self.seen)

    def _estimator(self, family: Family) -> Any:
        name = family.child
        # A given network's zeros are rules, unless the rows break them.
        trace = TRACE * (self._given_arrays[name] > 0) if self._given and family.n_states else TRACE
        allowed = self.structure.allowed.get(name, True)
        return self._first_pass.estimator(family, self._prior, self._expected.get(name), allowed=allowed, trace=trace)

    def _run(self, em: EM, start: Parameters) -> Solution:
        return em.run(start, self._expect, lambda _, expected: self._maximise(expected.statistics))

    def _expect(self, parameters: Parameters) -> tuple[Expected, float]:
        expected = self.expectation(parameters)
        return expected, (expected.log_likelihood + self.estimators.log_prior(parameters)) / self.source.total_weight

    def _maximise(self, statistics: Mapping[str, Any]) -> Parameters:
        return {name: estimator.estimate(statistics[name]) for name, estimator in self.estimators.items()}

    def _start(self) -> tuple[Parameters, list[Family]]:
        """The first parameters, and the families that have to start at random."""
        inferred = {family.owner for region in self.expectation.regions for family in region.families}
        shown = {family.owner for family in self.families if self._hidden.isdisjoint(family.names)}
        start: Parameters = {}
        blind = []
        for family in self._owners:
            name = family.child
            if name in self.structure.allowed:
                start[name] = starts.from_noisy_max(self._given_arrays[name], self.structure.allowed[name])
            elif name not in inferred:
                start[name] = self.estimators[name].estimate(self._first_pass.seen[name])
            elif name in shown:
                start[name] = starts.from_seen_rows(family, self._first_pass)
            else:
                blind.append(family)
        if self._given is None:
            return start, blind
        start |= {f.child: starts.from_given(f, self._given_arrays[f.child], self._first_pass) for f in blind}
        stuck = starts.symmetric(self.families, start, self._hidden)
        return start, [family for family in blind if not stuck.isdisjoint(family.parents)]
