"""The columns of an HMM, given the posterior of its hidden state."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.variables import Discrete
from cgpdg.inference.answers import ContinuousAnswer, DiscreteAnswer
from cgpdg.sequence.count_answer import CountAnswer
from cgpdg.sequence.panel import Panel, check_steps
from cgpdg.sequence.recursions.part import FILTER, NormalTerms, NumberPosterior, OtherTerms, Request, StepFindings
from cgpdg.sequence.sequence_scores import Scores
from cgpdg.sequence.step_answers import StepAnswer, normal_mixtures, seen_states
from cgpdg.sequence.step_inference import StepInference
from cgpdg.sequence.template import Template
from cgpdg.sequence.tiled.emitter import Emitter

_NUMBERS_PER_CELL = 8  # of a case: the cell, its answer, and their copies


def gaps_given_states(one_step: StepInference, panel: Panel, probabilities: Floats, scores: Scores) -> StepFindings:
    """The posteriors of a panel's unseen cells. `one_step` is that of the model if it may start in any state.

    Given its state, a step depends on no other. So each step with a gap is one short *case* for each of its states.
    """
    template = one_step.template
    state, *columns = template.variables
    unseen = {name: panel.unseen(name) for name in columns}
    gaps = np.flatnonzero(np.any([*unseen.values()], axis=0))
    check_steps(len(gaps), _NUMBERS_PER_CELL * probabilities.shape[1] * len(columns), "Answering the gaps in")
    owners, states = np.nonzero(probabilities[gaps] > 0)
    found = StepFindings(scores)
    if not len(rows := gaps[owners]):
        return found
    weights = probabilities[rows, states]
    cases = Panel(panel.coded.take(rows), np.arange(len(rows)), np.ones(len(rows), np.int64))
    cases.coded.column(state)[:] = states
    each = one_step.run(cases, Request(FILTER))
    for name, shares in each.states.items():
        found.states[name] = seen_states(template, panel, name)
        np.add.at(found.states[name], rows, (weights * unseen[name][rows])[:, None] * shares)
    found.numbers = {name: partial(_weighed, terms, rows, weights) for name, terms in each.numbers.items()}
    return found


def _weighed(of_cases: Callable[[], NumberPosterior], rows: Ints, weights: Floats) -> NumberPosterior:
    terms = of_cases()
    assert not isinstance(terms, OtherTerms)
    if terms.rows is None:
        return NormalTerms(rows, weights, terms.means, terms.variances)
    return terms._replace(rows=rows[terms.rows], weights=weights[terms.rows] * terms.weights)


def blank_steps(template: Template, emitter: Emitter, weights: Floats, name: str) -> StepAnswer:
    """A variable's answer in steps of which nothing is seen, each a mixture over the states with these weights."""
    variable = template.variables[name]
    if isinstance(variable, Discrete):
        return DiscreteAnswer(name, variable, weights @ emitter.tables[name] if name in emitter.tables else weights)
    if name in emitter.rates:
        return CountAnswer(name, weights, np.broadcast_to(emitter.rates[name], weights.shape), np.zeros(len(weights)))
    assert emitter.gaussians
    j = emitter.gaussians.rank[name]
    means = emitter.gaussians.means[:, j]
    variances = emitter.gaussians.stds[:, j] ** 2
    mean = weights @ means
    variance = weights @ variances + (weights * (means - mean[:, None]) ** 2).sum(axis=1)
    mixtures = partial(normal_mixtures, weights.T, means[:, None], variances[:, None])
    return ContinuousAnswer(name, variable, mean, variance, mixtures)
