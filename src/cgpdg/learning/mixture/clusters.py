"""Clusters of mixed rows: one hidden class, above the discrete columns and a Gaussian of the continuous ones."""

from functools import partial

import numpy as np

from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.inference.parameter_map import Expected
from cgpdg.learning.data.source import Source
from cgpdg.learning.estimation.em import EM, Fitted
from cgpdg.learning.mixture.hidden_trees import HiddenTree, maximise, random_tree
from cgpdg.learning.mixture.members import sample_of
from cgpdg.learning.mixture.overview import Overview
from cgpdg.learning.mixture.shapes import Shape

_MOST_CLUSTERS = 20
_TRIAL_ITERATIONS = 8  # k-means has done most of the work
_EM = EM(tolerance=1e-4)


def learn_clusters(source: Source, n_clusters: int | None, restarts: int, rng: np.random.Generator) -> DecisionGraph:
    """A graph whose last variable is the cluster. Without `n_clusters`, they grow in number while BIC does."""
    sample = sample_of(source, rng)
    overview = Overview(source.variables, sample)
    on_sample = partial(_run, Source(source.variables, [sample]))
    graphs: list[tuple[float, DecisionGraph]] = []
    for size in [n_clusters] if n_clusters else range(1, min(_MOST_CLUSTERS, source.n_rows) + 1):
        starts = (random_tree(overview, Shape(1, size), rng) for _ in range(restarts if size > 1 else 1))
        fitted = _EM.best_of(starts, partial(_run, source), trial=on_sample, trial_iterations=_TRIAL_ITERATIONS)
        graph = DecisionGraph(fitted.parameters.variables, fitted.parameters.parts())
        report = fitted.report(fitted.statistics.log_likelihood, graph.n_parameters, source.n_rows, source.n_rows)
        graphs.append((report.scores["bic"], graph.with_report(report)))
        if max(score for score, _ in graphs) > max(score for score, _ in graphs[-2:]):
            break
    return max(graphs, key=lambda scored: scored[0])[1]


def _run(source: Source, em: EM, start: HiddenTree) -> Fitted[HiddenTree, Expected]:
    def expect(tree: HiddenTree) -> tuple[Expected, float]:
        total = source.sum(tree.expect)
        return total, total.log_likelihood / source.total_weight

    return em.run(start, expect, maximise)
