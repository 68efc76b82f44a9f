"""HTML for notebooks. It needs no extra, runs no script, and takes its text colour from the notebook's theme."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.errors import DataError, MissingExtraError, listing
from cgpdg.core.variables import Discrete, Variable
from cgpdg.decision.diagram import InfluenceDiagram
from cgpdg.decision.nodes import Utility
from cgpdg.decision.solution import Solution
from cgpdg.distributions import Formula
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.mixture import Mixture
from cgpdg.inference.answers import ContinuousAnswer, DiscreteAnswer
from cgpdg.inference.model import Model
from cgpdg.inference.posterior import Posterior
from cgpdg.inference.predictions import Predictions
from cgpdg.inference.report import Report
from cgpdg.network.bayesian import Network
from cgpdg.network.structure.dag import DAG
from cgpdg.sequence.dynamic import DynamicNetwork
from cgpdg.sequence.hmm import HMM
from cgpdg.sequence.results import Decoding, Forecast, Trajectory
from cgpdg.sequence.template import Lagged
from cgpdg.view import cards, style, time_series
from cgpdg.view.drawing import plot
from cgpdg.view.markup import Html, beside, faint, image, more, table, tag
from cgpdg.view.policies import policy_tables

_MOST_ROWS = 10
_MOST_COLUMNS = 8
_MOST_CARDS = 24
_MOST_NAMED = 6  # states or parents in one cell
_MOST_EMISSIONS = 4
_MOST_DRAWN = 40  # variables of a structure, whose layout should not hold up a notebook


def to_html(thing: object) -> str:
    """A short view of a model, a posterior, predictions, a DAG, an HMM or a decoding."""
    return str(tag("div", *_view(thing), css="font:13px/1.5 system-ui,sans-serif;font-variant-numeric:tabular-nums"))


@functools.singledispatch
def _view(thing: object) -> list[str]:
    return [tag("pre", repr(thing))]


@_view.register(Model)
def _model(model: Model | InfluenceDiagram) -> list[str]:
    has_picture = not isinstance(model, Mixture) and len(model.all_variables) <= _MOST_DRAWN
    return [
        _heading(style.kind(model), *model_facts(model)),
        beside(variable_table(model, _MOST_ROWS), _picture(model) if has_picture else ""),
        *_fit(model.report),
    ]


@_view.register
def _network(net: Network | InfluenceDiagram) -> list[str]:
    shown = [_parameters(net, name) for name in _first(net.variables, _MOST_CARDS)]
    return [
        *_model(net),
        tag("details", tag("summary", "Parameters"), beside(*shown), more(len(net.variables) - len(shown))),
    ]


@_view.register
def _solution(solution: Solution) -> list[str]:
    facts = [f"expected utility {solution.expected_utility:.6g}"]
    facts += [f"not proved the best, which has at most {solution.bound:.6g}"] * (not solution.is_optimal)
    if seen := style.seen(solution.given):
        facts.append(f"given {style.findings(seen, solution.network.variables)}")
    return [_heading("Policies", *facts), *policy_tables(solution)]


def _parameters(net: Network | InfluenceDiagram, name: str) -> Html:
    distribution = net.distributions[name]
    if isinstance(distribution, Utility) and isinstance(distribution.values, Formula):
        distribution = distribution.values
    return _numbers(name, distribution, {parent: net.all_variables[parent] for parent in distribution.parents})


def _numbers(name: str, distribution: Any, parents: Mapping[str, Variable]) -> Html:
    own = distribution.parameter_table(parents)
    if isinstance(distribution, Formula):
        return tag("div", tag("b", name), " = ", tag("code", distribution.expression))
    if own is None:
        return tag("div", tag("b", name), faint(f" · {style.kind(distribution)}"))
    numbers = own.numbers[:_MOST_ROWS, :_MOST_COLUMNS].tolist()
    rows = [[*labels, *(f"{number:.4g}" for number in row)] for labels, row in zip(own.rows, numbers, strict=False)]
    header = [*own.row_names, *own.columns[:_MOST_COLUMNS]]
    return tag("div", tag("b", name), table(header, rows, len(own.rows)))


def model_facts(model: Model | InfluenceDiagram | DynamicNetwork) -> list[str]:
    """A model's size, in a few phrases."""
    n_discrete = sum(isinstance(variable, Discrete) for variable in model.variables.values())
    kinds = {"discrete": n_discrete, "continuous": len(model.variables) - n_discrete, "hidden": len(model.hidden)}
    facts = [
        ", ".join(f"{n:,} {kind}" for kind, n in kinds.items() if n),
        style.counted(model.n_parameters, "parameter"),
    ]
    if isinstance(model, InfluenceDiagram):
        n_chances = len(model.observable) - len(model.decisions)
        counts = {"chance node": n_chances, "decision": len(model.decisions), "utility node": len(model.utilities)}
        facts[0] = ", ".join(style.counted(n, kind) for kind, n in counts.items())
        facts += ["full memory" if model.remember else "limited memory"] * (len(model.decisions) > 1)
    if isinstance(model, DecisionGraph):
        facts += [style.counted(model.n_nodes, "node"), style.counted(model.n_edges, "edge")]
    if isinstance(model, Mixture):
        facts.append(style.counted(len(model.members), "member"))
    return facts


def variable_table(model: Model | InfluenceDiagram, limit: int) -> Html:
    """The first variables, with their values and any parents."""
    header = ["variable", "values"]
    rows = [[name, _values(variable)] for name, variable in _first(model.variables.items(), limit)]
    if isinstance(model, Network | InfluenceDiagram):
        header.append("parents")
        rows = [[*row, _some(model.dag.parents(row[0]))] for row in rows]
    return table(header, rows, len(model.variables))


@_view.register
def _dag(dag: DAG) -> list[str]:
    body = table(["node", "parents"], [[node, _some(dag.parents(node))] for node in _first(dag.nodes)], len(dag.nodes))
    heading = _heading("DAG", style.counted(len(dag.nodes), "node"), style.counted(len(dag.arcs), "arc"))
    return [heading, beside(body, _picture(dag) if 0 < len(dag.nodes) <= _MOST_DRAWN else "")]


@_view.register
def _dynamic(model: DynamicNetwork) -> list[str]:
    template = model.template
    roles = {name: _some(template.of(name)[-1].parents) for name in template.variables}
    roles |= {name: faint("an input") for name in template.inputs}
    rows = [
        [name + " (static)" * (name in template.static), _values(template.columns[name]), roles[name]]
        for name in _first(roles)
    ]
    shown = [
        _numbers(
            family.name + ", at first" * (family is not template.of(family.name)[-1]),
            family.distribution,
            {label: template.columns[Lagged.of(label).name] for label in family.distribution.parents},
        )
        for family in _first(template.families.values(), _MOST_CARDS)
    ]
    return [
        _heading(style.kind(model), *model_facts(model)),
        beside(
            table(["variable", "values", "parents"], rows, len(roles)),
            _picture(model) if len(roles) <= _MOST_DRAWN else "",
        ),
        *_fit(model.report),
        tag("details", tag("summary", "Parameters"), beside(*shown), more(len(template.families) - len(shown))),
    ]


@_view.register
def _trajectory(trajectory: Trajectory) -> list[str]:
    names = _first(time_series.names_of(trajectory), _MOST_COLUMNS)
    answers = [time_series.answer_of(trajectory, name) for name in names]
    n_rows = len(trajectory.merged)
    places = {"sequence": trajectory.labels, "time": trajectory.times}
    places |= {"ahead": trajectory.steps} if isinstance(trajectory, Forecast) else {"row": range(n_rows)}
    keys = {word: cells for word, cells in places.items() if cells is not None}
    rows = [
        [*(cells[row] for cells in keys.values()), *(_cell(answer, row) for answer in answers)]
        for row in _first(range(n_rows))
    ]
    title = "Forecast" if isinstance(trajectory, Forecast) else "Beliefs"
    heading = _heading(title, style.counted(n_rows, "step"), f"log probability {trajectory.log_prob.sum():.6g}")
    return [heading, table([*keys, *names], rows, n_rows)]


@_view.register
def _hmm(hmm: HMM) -> list[str]:
    targets = hmm.states[:_MOST_COLUMNS]
    emissions = _first(hmm.emissions.items(), _MOST_EMISSIONS)
    rows = [
        [state, f"{hmm.start[i]:.3g}", *(f"{p:.3g}" for p in hmm.transition[i, : len(targets)])]
        + [style.emission(distribution, i) for _, distribution in emissions]
        for i, state in enumerate(_first(hmm.states))
    ]
    header = ["state", "start", *(f"→ {state}" for state in targets), *(name for name, _ in emissions)]
    facts = [(len(hmm.states), "state"), (len(hmm.emissions), "column"), (hmm.n_parameters, "parameter")]
    heading = _heading(style.kind(hmm), *itertools.starmap(style.counted, facts))
    return [heading, table(header, rows, len(hmm.states)), *_fit(hmm.report)]


@_view.register
def _decoding(decoding: Decoding) -> list[str]:
    try:
        runs = decoding.segments()
    except DataError:  # there is no one hidden state
        runs = pd.DataFrame({name: decoding[name] for name in _first(decoding, _MOST_COLUMNS)})
    log_prob = f"log probability {np.sum(decoding.log_prob):.6g}"
    heading = _heading("Likeliest path", style.counted(len(decoding.merged), "step"), log_prob)
    return [heading, table(list(runs), runs.head(_MOST_ROWS).itertuples(index=False), len(runs))]


@_view.register
def _predictions(predictions: Predictions) -> list[str]:
    answers = [predictions[name] for name in _first(predictions, _MOST_COLUMNS)]
    n_rows = len(predictions.log_evidence)
    rows = [
        [row, *(_cell(answer, row) for answer in answers), f"{predictions.log_evidence[row]:.5g}"]
        for row in _first(range(n_rows))
    ]
    targets = style.counted(len(predictions), "target")
    targets = f"the first {len(answers)} of {targets}" if len(answers) < len(predictions) else targets
    header = ["", *(answer.name for answer in answers), "log evidence"]
    return [_heading("Predictions", style.counted(n_rows, "row"), targets), table(header, rows, n_rows)]


def _cell(answer: DiscreteAnswer | ContinuousAnswer, row: int) -> str:
    if not isinstance(answer, DiscreteAnswer):
        mean = answer.mean[row]
        return "–" if math.isnan(mean) else style.moments(mean, math.sqrt(answer.variance[row]), answer.variable)
    probabilities = answer.probabilities[row]
    if math.isnan(probabilities[0]):
        return "–"
    return cards.bar(answer.states[probabilities.argmax()], probabilities.max(), style.DISCRETE)


@_view.register
def _posterior(posterior: Posterior) -> list[str]:
    seen = style.seen(posterior.given)
    deck = [cards.answer_card(posterior[name], observed=name in seen) for name in _first(posterior, _MOST_CARDS)]
    facts = (
        [f"given {style.findings(seen, posterior.variables)}", f"log evidence {posterior.log_evidence:.6g}"]
        if seen
        else ["no evidence"]
    )
    facts += [f"error {posterior.error:.1g}"] if posterior.error else []
    return [_heading("Posterior", *facts), cards.deck(deck, len(posterior))]


def _picture(thing: object) -> str:
    with contextlib.suppress(MissingExtraError):
        return image(plot(thing).render("svg"), "The structure", css="max-height:460px")
    return ""


def _fit(report: Report | None) -> list[str]:
    return [tag("div", faint(" · ".join(fit_facts(report))), css="margin-top:6px")] if report else []


def fit_facts(report: Report | None) -> list[str]:
    """How a model was fitted, in a few phrases."""
    if report is None:
        return []
    facts = [f"Fitted to {style.counted(report.n_rows, 'row')}", *["did not converge"] * (not report.converged)]
    facts += [f"{name.replace('_', ' ')} {value:.6g}" for name, value in report.scores.items()]
    facts += [f"left out {listing(report.left_out, 6)}"] * bool(report.left_out)
    return facts


def _values(variable: Variable) -> str:
    if isinstance(variable, Discrete):
        return _some(variable.states)
    bounds = f" from {style.quantity(variable.low, variable)} to {style.quantity(variable.high, variable)}"
    return faint(
        ("a date" if variable.dates else "a number") + bounds * (variable.low > -math.inf or variable.high < math.inf)
    )


def _some(items: Sequence[object]) -> str:
    shown = ", ".join(style.shortened(item, 24) for item in items[:_MOST_NAMED])
    return shown + f" and {len(items) - _MOST_NAMED:,} more" * (len(items) > _MOST_NAMED)


def _first(items: Iterable[Any], limit: int = _MOST_ROWS) -> list[Any]:
    return list(itertools.islice(items, limit))


def _heading(title: str, *facts: str) -> Html:
    return tag("div", tag("b", title), faint("".join(f" · {fact}" for fact in facts)), css="margin-bottom:6px")
