"""`learn_graph`: one decision graph with no hidden variables, from a table as it comes."""

import time
from dataclasses import replace
from typing import Any

from cgpdg.core.arguments import generator, seconds_allowed
from cgpdg.engine.parts import Part
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.inference.parameter_map import Expected, GraphParameters, Numbers
from cgpdg.learning.data.columns import Types
from cgpdg.learning.data.source import Source
from cgpdg.learning.estimation.em import EM, Fitted, Progress
from cgpdg.learning.estimation.fitter import Estimators, Fitter
from cgpdg.learning.graph.completion import Completer
from cgpdg.learning.graph.parameters import estimate
from cgpdg.learning.graph.search import Search
from cgpdg.learning.preparation.training import prepare

_ROUND_WIDTHS = ((4,), (8,), (16,))  # one round of structural EM each, before the full search
_ROUND_ITERATIONS = 10
_TOLERANCE = 1e-5  # for each cell

# How far into the time limit each stage may go.
_LAST_ROUND_BEGINS = 0.3
_ROUNDS_END = 0.4
_SEARCH_ENDS = 0.6


def learn_graph(
    rows: Any,
    *,
    types: Types | None = None,
    weights: Any = None,
    seed: int | None = 0,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> DecisionGraph:
    """One CG-PDG of a table's columns, whose shared nodes show in which contexts a variable behaves alike.

    The arguments are those of `learn`. The graph is the small one that a penalised score favours, unless a larger
    one is clearly better on held-out rows. Its parameters come from all rows, by exact EM if cells are missing. Its
    structure comes from at most 100,000 of them, or fewer in a very wide table: `report.scores["rows_searched"]`.

    >>> rows = {"a": [0, 0, 1, 1] * 50, "b": [0, 1, 0, 1] * 50, "a xor b": [0, 1, 1, 0] * 50}
    >>> learn_graph(rows).n_nodes
    5
    """
    began = time.monotonic()
    rng = generator(seed)
    seconds = seconds_allowed(time_limit)
    training = prepare(rows, types, weights)
    source = training.source
    em = EM(tolerance=_TOLERANCE * len(source.variables), progress=progress, deadline=began + seconds)
    round_em = replace(em, max_iterations=_ROUND_ITERATIONS, deadline=began + _ROUNDS_END * seconds)
    search = Search(began + _SEARCH_ENDS * seconds, progress or (lambda _: None))
    sample = Completer(source, rng)
    complete = sample.completed(None, rng)
    for widths in _ROUND_WIDTHS if sample.has_gaps else ():
        if time.monotonic() < began + _LAST_ROUND_BEGINS * seconds:
            parts, _ = _fit(round_em, sample.source, *estimate(complete, search.best(complete, rng, widths)))
            complete = sample.completed(parts, rng)
        else:
            search.finished = False
    parts, fitted = _fit(em, source, *estimate(complete, search.best(complete, rng)))
    graph = DecisionGraph(source.variables, parts)
    report = fitted.report(fitted.statistics.log_likelihood, graph.n_parameters, source.n_rows, source.total_weight)
    scores = {**report.scores, "rows_searched": len(complete.weights)}
    return training.graph(
        graph.with_report(replace(report, converged=fitted.converged and search.finished, scores=scores))
    )


def _fit(
    em: EM, source: Source, by_position: Estimators, start: list[Part]
) -> tuple[list[Part], Fitted[Numbers, Expected]]:
    """EM under the search's own priors."""
    names = list(source.variables)
    structure = GraphParameters(names, start)
    estimators = Estimators({names[v]: estimator for v, estimator in by_position.items()})
    fitted = Fitter(structure, estimators, source).run(em, structure.given())
    return structure.parts(fitted.parameters), fitted
