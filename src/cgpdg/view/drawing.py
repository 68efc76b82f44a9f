"""`plot`: the picture that suits each kind of thing."""

import functools
import inspect
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from cgpdg.core.errors import DataError, Notice, listing
from cgpdg.core.evidence import Given
from cgpdg.core.variables import Variable, known_name
from cgpdg.decision.diagram import InfluenceDiagram
from cgpdg.decision.solution import Solution
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.function_graph import FunctionGraph
from cgpdg.graph.mixture import Mixture
from cgpdg.graph.piecewise_graph import PiecewiseGraph
from cgpdg.inference.posterior import Posterior
from cgpdg.inference.report import Report
from cgpdg.network.bayesian import Network
from cgpdg.network.markov import MarkovNetwork
from cgpdg.network.structure.dag import DAG, PDAG
from cgpdg.network.structure.statements import as_names
from cgpdg.sequence.dynamic import DynamicNetwork
from cgpdg.sequence.hmm import HMM
from cgpdg.sequence.question import Question
from cgpdg.sequence.results import Decoding, Trajectory
from cgpdg.tables.coded import encode_case
from cgpdg.view import charts, decision_graphs, networks, style, time_series
from cgpdg.view.density_curves import shift
from cgpdg.view.picture import Picture
from cgpdg.view.tornado import draw_tornado
from cgpdg.view.variable_graph import VariableGraph

Names = str | Iterable[str] | None

_FEW_PANELS = 12  # of a posterior that has too many to draw whole


def plot(
    thing: object,
    path: str | os.PathLike[str] | None = None,
    *,
    given: Given = None,
    around: Names = None,
    depth: int | None = None,
    variables: Names = None,
    rows: Any = None,
    by: str | None = None,
    order: Any = None,
    steps: int | None = None,
) -> Picture:
    """A picture of a model, a DAG, a posterior, a decoded sequence or a fit's report. It needs the `plot` extra.

    Args:
        thing: A network, an influence diagram, its solution or a DAG is drawn as its arcs, a decision graph as its
            nodes, a posterior or a mixture as bars and densities, an HMM as its states, a decoding as its path, a
            report as its learning curve, the frame from `sensitivity` as a tornado, and what `filter`, `smooth` or
            `forecast` gives as means with bands.
        path: A file to save it to: `.svg`, `.png`, `.pdf` or, for nodes and edges, `.dot`.
        given: Evidence. A network marks it, a mixture conditions on it, and a decision graph shows the flow under it.
        around: The variables whose neighbourhood to draw. A large model is cut to one in any case, and says so.
        depth: How many arcs from them to go. By default, as far as stays readable.
        variables: Which answers to draw. By default all or, of many, those that moved most.
        rows: A table for an HMM to decode and draw, or for a dynamic network to smooth.
        by: The column that splits `rows` into sequences.
        order: Their column of time.
        steps: How far to forecast after them.
    """
    draw = _draw.dispatch(type(thing))
    options = {"given": given, "around": around, "depth": depth, "variables": variables, "rows": rows, "by": by}
    options |= {"order": order, "steps": steps}
    chosen = {name: value for name, value in options.items() if value is not None}
    known = list(inspect.signature(draw).parameters)[1:]
    if unused := [name for name in chosen if name not in known]:
        raise DataError(
            f"A picture of this {type(thing).__name__} has no use for {listing(unused)}. "
            f"It takes {listing(known) or 'no options'}."
        )
    if depth is not None and not (isinstance(depth, int) and depth >= 0):
        raise DataError(f"The depth is {depth!r}. Give a whole number of arcs that is 0 or more.")
    picture: Picture = draw(thing, **chosen)
    if path is not None:
        picture.save(path)
    return picture


@functools.singledispatch
def _draw(thing: object) -> Picture:
    raise DataError(
        f"Cannot plot an object of type {type(thing).__name__}. Give a model, a DAG, an HMM, the posterior from "
        "query, the result of filter, smooth, forecast or decode, or a fitted model's report."
    )


@_draw.register
def _dag(dag: DAG | PDAG, around: Names = None, depth: int | None = None) -> Picture:
    whole = VariableGraph.of(dag.named_by_text() if isinstance(dag, DAG) else dag)
    shown = whole.cut(_listed(around), depth)
    return networks.draw_variables(whole, shown, {}, caption=_share(shown, whole))


@_draw.register
def _network(
    network: Network | MarkovNetwork, given: Given = None, around: Names = None, depth: int | None = None
) -> Picture:
    encode_case(network.variables, given)
    seen = style.seen(given)
    centres = _listed(around)
    whole, plates = networks.folded(network, [*seen, *centres])
    shown = whole.cut(centres, depth)
    observed = _observed(seen, network.variables)
    return networks.draw_variables(
        whole, shown, network.all_variables,
        hidden=network.hidden, observed=observed, plates=plates, caption=_share(shown, whole),
    )  # fmt: skip


@_draw.register
def _diagram(diagram: InfluenceDiagram, given: Given = None, around: Names = None, depth: int | None = None) -> Picture:
    encode_case(diagram.observable, given)
    whole = VariableGraph.of(diagram.dag)
    shown = whole.cut(_listed(around), depth)
    observed = _observed(given, diagram.variables)
    memory = "Decisions remember. " * (diagram.remember and len(diagram.decisions) > 1)
    return networks.draw_variables(
        whole,
        shown,
        diagram.variables,
        observed=observed,
        caption=(memory + _share(shown, whole)).strip(),
        roles=diagram,
    )


@_draw.register
def _solution(solution: Solution, around: Names = None, depth: int | None = None) -> Picture:
    net = solution.network
    whole = VariableGraph.of(net)
    shown = whole.cut(_listed(around), depth)
    posterior = net.query(solution.given)
    details = {name: f"mean {style.number(posterior[name].mean)}" for name in solution.utilities if name in shown.names}
    for name in set(solution.decisions).intersection(shown.names).difference(solution.given):
        shares = zip(posterior[name].states, posterior[name].probabilities, strict=True)
        details[name] = ", ".join(f"{option} {style.percent(share)}" for option, share in shares if share)
    return networks.draw_variables(
        whole, shown, net.variables, details=details, roles=solution,
        observed=_observed(solution.given, net.variables),
        caption=f"Expected utility {solution.expected_utility:.6g}. {_share(shown, whole)}".strip(),
    )  # fmt: skip


@_draw.register
def _decision_graph(
    graph: DecisionGraph | PiecewiseGraph | FunctionGraph,
    given: Given = None,
    around: Names = None,
    depth: int | None = None,
) -> Picture:
    hidden = frozenset() if isinstance(graph, FunctionGraph) else graph.hidden
    # A query refuses what is impossible, under which no flow is defined.
    findings = graph.query(given).given if given and not isinstance(graph, FunctionGraph) else {}
    graph = graph.restrict(given)
    whole = VariableGraph.of(graph)
    seen = style.seen({**findings, **graph.given}) if given is not None or graph.given else None
    is_small = graph.n_nodes <= decision_graphs.MOST_NODES and len(whole.names) <= decision_graphs.MOST_ROWS
    if is_small or around is not None or depth is not None:
        centres = _listed(around)
        n_rows = decision_graphs.MOST_ROWS if is_small or depth else decision_graphs.FEW_ROWS * max(len(centres), 1)
        shown = whole.cut(centres, depth, n_rows)
        return decision_graphs.draw_nodes(graph, shown, seen, hidden, _share(shown, whole))
    shown = whole.cut()
    sizes = {graph.names[v]: style.counted(part.n_nodes, "node") for part in graph.parts for v in part.variables}
    return networks.draw_variables(
        whole, shown, graph.kinds, hidden=hidden, details=sizes,
        observed=_observed(seen, graph.kinds),
        caption=f"The forest of a graph of {graph.n_nodes:,} nodes. To see nodes, name a variable to draw around. "
        + _share(shown, whole),
    )  # fmt: skip


@_draw.register
def _posterior(posterior: Posterior, variables: Names = None) -> Picture:
    names = list(dict.fromkeys(known_name(label, posterior) for label in _listed(variables)) or posterior)
    if len(names) <= charts.MOST_PANELS:
        return charts.draw_posterior(posterior, names)
    if variables is not None:
        raise DataError(f"A picture holds {charts.MOST_PANELS} variables, and {len(names):,} are named. Name fewer.")
    if not (seen := style.seen(posterior.given)):
        return charts.draw_posterior(
            posterior, names[:_FEW_PANELS], f": the first {_FEW_PANELS} of {len(names):,} variables"
        )
    prior = posterior.prior()
    free = [name for name in names if name not in seen] or names
    free.sort(key=lambda name: -shift(prior[name], posterior[name]))
    return charts.draw_posterior(posterior, free[:_FEW_PANELS], f": what moved most, of {len(names):,} variables")


@_draw.register
def _mixture(mixture: Mixture, given: Given = None, variables: Names = None) -> Picture:
    return _posterior(mixture.query(given), variables)


@_draw.register
def _dynamic(
    model: DynamicNetwork,
    around: Names = None,
    depth: int | None = None,
    variables: Names = None,
    rows: Any = None,
    by: str | None = None,
    order: Any = None,
    steps: int | None = None,
) -> Picture:
    if rows is not None:
        parts = [model.smooth(rows, by, order=order)]
        if steps is not None:
            with warnings.catch_warnings(action="ignore", category=Notice):  # smooth has given each already
                parts.append(model.forecast(rows, steps, by, order=order))
        return time_series.draw_trajectories(parts, list(model.template.variables), _listed(variables))
    if any(option is not None for option in (variables, by, order, steps)):
        raise DataError("There are no rows for `by`, `order`, `steps` or `variables`. Give the table as `rows`.")
    whole = networks.step_graph(model)
    shown = whole.cut(_listed(around), depth)
    return networks.draw_step(model, shown, _share(shown, whole))


@_draw.register
def _trajectory(trajectory: Trajectory, variables: Names = None) -> Picture:
    return time_series.draw_trajectories([trajectory], time_series.names_of(trajectory), _listed(variables))


@_draw.register
def _hmm(
    hmm: HMM,
    variables: Names = None,
    rows: Any = None,
    by: str | None = None,
    order: Any = None,
    steps: int | None = None,
) -> Picture:
    if variables is not None or steps is not None or (rows is None and (by is not None or order is not None)):
        return _dynamic(hmm, variables=variables, rows=rows, by=by, order=order, steps=steps)
    if rows is None:
        return networks.draw_chain(hmm)
    decoding = hmm.decode(rows, by, order=order)
    with warnings.catch_warnings(action="ignore", category=Notice):  # decode has given each already
        smoothed = hmm.smooth(rows, by, order=order).state.probabilities
        question = Question(hmm, rows, by, order=order)
    coded = question.whole().coded
    columns = {name: (variable, coded.column(name)) for name, variable in hmm.variables.items()}
    return charts.draw_sequence(decoding, columns, question.sequences.arranged(smoothed, 0.0))


@_draw.register
def _decoding(decoding: Decoding) -> Picture:
    return charts.draw_sequence(decoding, {}, None)


_draw.register(Report, charts.draw_learning)
_draw.register(pd.DataFrame, draw_tornado)


def _listed(names: Names) -> list[str]:
    return list(map(str, as_names(names)))


def _observed(given: Given, variables: Mapping[str, Variable]) -> dict[str, str]:
    return {name: style.finding(value, variables.get(name)) for name, value in style.seen(given).items()}


def _share(shown: VariableGraph, whole: VariableGraph) -> str:
    return f"{len(shown.names):,} of {len(whole.names):,} variables." if len(shown.names) < len(whole.names) else ""
