"""The E step on a corpus: that of any dynamic network, and a quicker one for a hidden Markov model."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.tally import Tally
from cgpdg.core.threads import parallel_map
from cgpdg.distributions import Categorical
from cgpdg.distributions.categorical import uniform
from cgpdg.distributions.gaussian_algebra import Moments, Regression
from cgpdg.engine.layout import MISSING, WIDTH
from cgpdg.inference.parameter_map import Expected, Numbers
from cgpdg.learning.sequence.corpus import Corpus
from cgpdg.learning.sequence.parameter_sets import ParameterSet, Regressions, visited
from cgpdg.sequence import HMM, DynamicNetwork
from cgpdg.sequence.expectation import StepExpectation
from cgpdg.sequence.impossible import tell_of_impossible
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores
from cgpdg.sequence.template import FamilyKey, StepFamily, Template
from cgpdg.sequence.tiled.coded_steps import Steps
from cgpdg.sequence.tiled.emitter import GAUSSIANS, Emitter
from cgpdg.sequence.tiled.gaussians import Gaussians
from cgpdg.sequence.tiled.passes import Passes
from cgpdg.sequence.tiled.tracks import Tracks, plan

_NONE = -1  # pads a small family, and picks a 0 that is put after the real numbers


class Hint(NamedTuple):
    """A guess at a hidden variable: the log likelihoods of its states at a step are `logs[labels[step]]`."""

    labels: Ints
    logs: Floats


class EStep(ABC):
    """A corpus, laid out once for all the iterations."""

    def __init__(self, template: Template, corpus: Corpus, sets: Collection[ParameterSet]) -> None:
        self.corpus = corpus
        self.given: Numbers = {some: some.arrays(template) for some in sets}
        """The model's own parameters."""
        self._sets = sets

    @abstractmethod
    def __call__(self, numbers: Numbers, count: bool = True) -> Expected:
        """Each set's statistics, or without `count` only the log likelihood. An impossible sequence is an error."""

    @abstractmethod
    def hinted(self, hints: Mapping[str, Hint], numbers: Numbers) -> Tally:
        """The statistics with some guesses as further evidence, and no rule on which state may follow which."""

    def _refuse(self, parts: list[tuple[Ints, Scores]]) -> None:
        """Name the impossible sequences, given some sequences' numbers and their scores."""
        scores = Scores.blank(len(self.corpus.sequences.lengths))
        for sequences, part in parts:
            scores.failures[sequences] = part.failures
        tell_of_impossible(scores, self.corpus.sequences, refuse=True)


@functools.singledispatch
def e_step(model: DynamicNetwork, corpus: Corpus, sets: Collection[ParameterSet], max_gaussians: int | None) -> EStep:
    """That of a model, some of whose parameters are in `sets`."""
    return TemplateEStep(model.template, corpus, sets, max_gaussians)


@e_step.register
def _of_hmm(model: HMM, corpus: Corpus, sets: Collection[ParameterSet], max_gaussians: int | None) -> EStep:
    return ChainEStep(model, corpus, sets)


def with_numbers(template: Template, numbers: Numbers) -> Template:
    """A template with the parameters of some sets."""
    found = {key: own for some, arrays in numbers.items() for key, own in some.distributions(arrays).items()}
    return template.with_distributions(found)


class TemplateEStep(EStep):
    """By the recursions of any dynamic network."""

    def __init__(
        self, template: Template, corpus: Corpus, sets: Collection[ParameterSet], max_gaussians: int | None
    ) -> None:
        super().__init__(template, corpus, sets)
        self._template = template
        self._weights = None if corpus.weights is None else corpus.weights[corpus.used]
        self._max_gaussians = max_gaussians
        self._expectation = StepExpectation(template, corpus.panel, max_gaussians, self._weights)

    def __call__(self, numbers: Numbers, count: bool = True) -> Expected:
        template = with_numbers(self._template, numbers)
        by_family, scores = self._expectation.run(template) if count else (None, self._expectation.scores(template))
        if scores.failures.max() != POSSIBLE:
            self._refuse([(self.corpus.used, scores)])
        statistics = Tally({} if by_family is None else {some: some.statistics(by_family) for some in self._sets})
        return Expected(statistics, _total(scores, self._weights))

    def hinted(self, hints: Mapping[str, Hint], numbers: Numbers) -> Tally:
        panel = self.corpus.panel.copy()
        coded = panel.coded
        for name, (labels, logs) in hints.items():
            cells = coded.column(name)
            np.copyto(cells, coded.add_soft(logs)[labels[self.corpus.used_rows]], where=cells == MISSING)
        template = with_numbers(self._template, numbers)
        tables = [family for family in template.families.values() if family.name in hints and family.has_table]
        template = template.with_distributions({family.key: _uniform(template, family) for family in tables})
        by_family, _ = StepExpectation(template, panel, self._max_gaussians, self._weights).run(template)
        return Tally({some: some.statistics(by_family) for some in self._sets})


class ChainEStep(EStep):
    """By forward-backward on tiles of sequences, with all the Gaussian columns as one block."""

    def __init__(self, hmm: HMM, corpus: Corpus, sets: Collection[ParameterSet]) -> None:
        super().__init__(hmm.template, corpus, sets)
        self._own = hmm.passes
        self._start_key, self._transition_key = (family.key for family in hmm.template.of(hmm.state_name))
        used = corpus.used
        batches = plan(corpus.sequences.origins[used], corpus.sequences.lengths[used], len(hmm.states))
        self._tracks = [some._replace(sequences=used[some.sequences]) for some in batches]
        self._batches = self._laid(corpus.steps)
        gaussians = hmm.passes.emitter.gaussians
        self._places = {s: _Places.of(s, gaussians) for s in sets if gaussians and isinstance(s, Regressions)}
        self._others = {some.families[0].key: some for some in sets if some not in self._places}

    def __call__(self, numbers: Numbers, count: bool = True) -> Expected:
        return self._expected(self._batches, self._own if numbers is self.given else self._passes(numbers), count)

    def hinted(self, hints: Mapping[str, Hint], numbers: Numbers) -> Tally:
        steps = self.corpus.steps
        for hint in hints.values():
            steps = steps.hinted(*hint)
        return self._expected(self._laid(steps), self._free, True).statistics

    @functools.cached_property
    def _free(self) -> Passes:
        k = len(self._own.start)
        return Passes(np.full(k, 1 / k), np.full((k, k), 1 / k), self._own.emitter)

    def _laid(self, steps: Steps) -> list[tuple[Steps, Tracks]]:
        return [(steps.laid(tracks), tracks) for tracks in self._tracks]

    def _passes(self, numbers: Numbers) -> Passes:
        given = self._own
        emitter = given.emitter
        k = emitter.n_states

        def current(key: FamilyKey, fixed: Floats) -> Any:
            found = numbers[self._others[key]] if key in self._others else fixed
            return found if len(found) == len(fixed) else found.repeat(len(fixed), axis=0)  # all states share it

        gaussians = emitter.gaussians
        if gaussians and self._places:
            block = gaussians.block
            arrays = Regression(block.intercepts.copy(), _padded(block.weights), block.stds.copy())
            for some, places in self._places.items():
                places.write(numbers[some], arrays)
            gaussians = gaussians.refitted(arrays.intercepts, arrays.weights[:, :-1], arrays.stds)
        tables = {name: current((name, 0), table) for name, table in emitter.tables.items()}
        rates = {name: current((name, 0), own) for name, own in emitter.rates.items()}
        start = current(self._start_key, given.start[None])[0]
        return Passes(start, current(self._transition_key, given.transition), Emitter(k, tables, rates, gaussians))

    def _expected(self, batches: list[tuple[Steps, Tracks]], passes: Passes, count: bool) -> Expected:
        corpus = self.corpus
        failed: list[tuple[Ints, Scores]] = []

        def job(batch: tuple[Steps, Tracks]) -> Expected:
            steps, tracks = batch
            weights = None if corpus.weights is None else corpus.weights[tracks.sequences]
            part, states, moves = passes.sweep(steps, tracks, smooth=count, count=count, weights=weights)
            totals = Tally()
            if part.failures.max() != POSSIBLE:
                failed.append((tracks.sequences, part))
            elif count:
                totals[self._start_key] = states[tracks.firsts // WIDTH, :, tracks.firsts % WIDTH].sum(axis=0)[None]
                totals[self._transition_key] = moves
                totals.update({(name, 0): own for name, own in passes.emitter.totals(steps.coded, states).items()})
            return Expected(totals, _total(part, weights))

        found = job(batches[0]) if len(batches) == 1 else reduce(add, parallel_map(job, batches))
        if failed:
            self._refuse(failed)
        if not count:
            return found
        totals = found.statistics
        statistics = Tally({some: some.statistics(totals) for some in self._others.values()})
        if gaussians := passes.emitter.gaussians:
            visits = totals[self._start_key][0] + totals[self._transition_key].sum(axis=0)
            centres = _padded(gaussians.means)
            sums = _padded(totals[GAUSSIANS, 0])
            statistics.update({some: places.moments(visits, centres, sums) for some, places in self._places.items()})
        return Expected(statistics, found.log_likelihood)


class _Places(NamedTuple):
    """Where a block has the parameters and the sums of some `Regressions`. `states` has that of each group."""

    states: Ints
    members: Ints
    arcs: Ints
    sums: Ints
    products: Ints

    @classmethod
    def of(cls, regressions: Regressions, gaussians: Gaussians) -> "_Places":
        own_arcs = gaussians.block.own_arcs()
        n = len(regressions.families)
        size = 1 + regressions.n_regressors
        shapes = (n, size), (n, size - 1), (n, size), (n, size, size)
        members, arcs, sums, products = (np.full(shape, _NONE) for shape in shapes)
        for i, family in enumerate(regressions.families):
            j = gaussians.rank[family.name]
            own = [j, *gaussians.block.arcs[own_arcs[j], 1].tolist()]
            m = len(own)
            members[i, :m] = own
            arcs[i, : m - 1] = own_arcs[j]
            sums[i, :m], products[i, :m, :m] = gaussians.places(own)
        k = gaussians.block.n_nodes
        return cls(np.tile(np.arange(k), n), *(places.repeat(k, axis=0) for places in (members, arcs, sums, products)))

    def write(self, found: Regression, block: Regression) -> None:
        block.intercepts[self.states, self.members[:, 0]] = found.intercepts
        block.weights[self.states[:, None], self.arcs] = found.weights
        block.stds[self.states, self.members[:, 0]] = found.stds

    def moments(self, visits: Floats, centres: Floats, sums: Floats) -> Moments:
        states = self.states[:, None]
        about = centres[states, self.members]
        products = sums[states[:, None], self.products]
        return visited(Moments.about(visits[self.states], about, sums[states, self.sums], products))


def _uniform(template: Template, family: StepFamily) -> Categorical:
    return uniform(template.states(family.name)).with_parents(tuple(family.distribution.parents), {})


def _padded(array: Floats) -> Floats:
    return np.concatenate([array, np.zeros((len(array), 1))], axis=1)


def _total(scores: Scores, weights: Floats | None) -> float:
    return float(scores.log_probs.sum() if weights is None else scores.log_probs @ weights)
