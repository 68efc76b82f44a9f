"""Clusters of mixed rows: one hidden class, above the discrete columns and a Gaussian of the continuous ones."""

from collections.abc import Mapping
from functools import partial
from itertools import cycle

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.variables import Variable
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.inference.parameter_map import Expected
from cgpdg.learning.data.source import Chunk, Source
from cgpdg.learning.estimation.em import EM, Fitted
from cgpdg.learning.estimation.k_means import k_means, spread_centres
from cgpdg.learning.mixture.hidden_trees import HiddenTree, maximise, random_tree
from cgpdg.learning.mixture.overview import FAR, Overview
from cgpdg.learning.mixture.shapes import Shape

_MOST_CLUSTERS = 20
_TRIAL_ITERATIONS = 8  # k-means has done most of the work
_TRIAL_ROWS = 200  # for each cluster, which tell a good start from a poor one as well as more do
_K_MEANS_STEPS = 8
_FARTHEST = 5.0  # standard deviations, so that a wild cell does not take a centre for itself
_EM = EM(tolerance=1e-4)


def learn_clusters(source: Source, n_clusters: int | None, restarts: int, rng: np.random.Generator) -> DecisionGraph:
    """A graph whose last variable is the cluster. Without `n_clusters`, they grow in number while BIC does."""
    sample = source.shuffled(_TRIAL_ROWS * max(n_clusters or 0, _MOST_CLUSTERS), rng)
    overview = _Starts(source.variables, sample)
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


class _Starts(Overview):
    """Every other start is k-means++ on the numbers themselves, since their ranks close the gaps between clusters."""

    def __init__(self, variables: Mapping[str, Variable], chunk: Chunk) -> None:
        super().__init__(variables, chunk)
        self._by_rank = cycle([False, True])
        self._points = self._features.copy()
        for j, name in enumerate(variables):
            if j not in self.margins:
                scores = (self.rows.column(name) - self.centres[j]) / self.spreads[j] ** 0.5
                self._points[:, self._owners.searchsorted(j)] = np.nan_to_num(scores).clip(-_FARTHEST, _FARTHEST)

    def clusters(self, emphasis: Floats, size: int, most: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        if next(self._by_rank):
            return super().clusters(emphasis, size, most, rng)
        points = self._points
        centres = spread_centres(points, size, rng)
        labels, _ = k_means(points, centres, _K_MEANS_STEPS, len(points), self._seen, self._owners)
        return labels, 1 - np.eye(size) + FAR


def _run(source: Source, em: EM, start: HiddenTree) -> Fitted[HiddenTree, Expected]:
    def expect(tree: HiddenTree) -> tuple[Expected, float]:
        total = source.sum(tree.expect)
        return total, total.log_likelihood / source.total_weight

    return em.run(start, expect, maximise)
