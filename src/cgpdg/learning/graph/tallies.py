"""The statistics of groups of rows at a layer or a block, and the merging of those groups into nodes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints, starts
from cgpdg.distributions.gaussian_algebra import Moments
from cgpdg.learning.data.profile import frequencies
from cgpdg.learning.graph.kernels import BLOCK, LAYER, SPREAD, Scoring, merge_all, sum_by
from cgpdg.learning.graph.selection import select
from cgpdg.learning.graph.skeleton import CompleteRows, Place

_MOST_REGRESSORS = 16  # the score of a merge costs their cube
_ROWS_A_REGRESSOR = 4


class Merges:
    """The greedy merges of a table's groups, down to `fewest`, and the total score after each."""

    def __init__(self, table: Floats, scoring: Scoring, fewest: int = 1) -> None:
        self._n_groups = len(table)
        fewest = min(fewest, len(table))
        self._pairs = np.empty((len(table) - fewest, 2), np.int64)
        self.totals = np.empty(len(table) - fewest + 1)
        merge_all(table.copy(), scoring, fewest, np.empty(table.shape[1]), self._pairs, self.totals)

    def labels(self, n_merges: int | None = None) -> Ints:
        """Each group's node after some merges, or after all."""
        labels = list(range(self._n_groups))
        for kept, gone in reversed(self._pairs[:n_merges].tolist()):
            labels[gone] = labels[kept]
        return np.unique(labels, return_inverse=True)[1]

    def best(self, rows: CompleteRows, n_edges: int) -> Ints:
        """The labels with the best score, less their `naming_cost`."""
        sizes = self._n_groups - np.arange(len(self.totals))
        return self.labels(int((self.totals - naming_cost(rows, n_edges, sizes)).argmax()))


def naming_cost(rows: CompleteRows, n_edges: int, n_nodes: Ints) -> Floats:
    """The nats that it takes to name a node for each edge and, where that is a choice, the parent variable."""
    cost: Floats = n_edges * np.log(n_nodes) + (n_nodes > 1) * math.log(len(rows.columns))
    return cost


def sums(values: Array, columns: Ints, groups: Ints, n_groups: int, weights: Floats) -> Floats:
    """The weighted sums of some columns, by group."""
    out = np.zeros((n_groups, len(columns)))
    sum_by(values, columns, groups, weights, out)
    return out


def pooled(table: Floats, labels: Ints) -> Floats:
    """The sum of the groups that have each label."""
    order = np.argsort(labels, kind="stable")
    return np.add.reduceat(table[order], np.flatnonzero(np.diff(labels[order], prepend=-1)))


def layer_table(
    rows: CompleteRows, place: Place, groups: Ints, n_groups: int, below: Sequence[Array] = ()
) -> tuple[Floats, Scoring]:
    """A layer's statistics. `below[child][row, node]` is the log likelihood from that node down."""
    n_states = int(rows.n_states[place.variables[0]])
    edges = rows.edges(place, groups)
    counts = rows.count(edges, n_groups * n_states)
    logs = [sums(child, np.arange(child.shape[1]), edges, len(counts), rows.weights) for child in below]
    prior = max(1.0, math.sqrt(n_states)) * frequencies(counts.reshape(n_groups, n_states).sum(axis=0))
    bounds = 1 + starts(child.shape[1] for child in below)
    return np.column_stack([counts, *logs]).reshape(n_groups, -1), Scoring(LAYER, bounds, prior)


def grams(rows: CompleteRows, place: Place, groups: Ints, n_groups: int) -> Floats:
    """For each group, the weighted sums of products of 1 and a block's members."""
    order = np.argsort(groups.astype(np.uint16), kind="stable")
    values = rows.values(place).take(order, axis=0) * np.sqrt(rows.weights[order, None])
    return np.array([some.T @ some for some in np.split(values, np.bincount(groups, minlength=n_groups).cumsum()[:-1])])


def scatters(products: Floats) -> tuple[Moments, Floats]:
    """From `grams`: each group's moments, and the covariance within groups."""
    counts = products[:, 0, 0]
    totals = products[:, 0, 1:]
    moments = Moments.about(counts, np.zeros_like(totals), totals, products[:, 1:, 1:])
    return moments, moments.scatter.sum(axis=0) / max(counts.sum() - len(counts), counts.sum() / 2)


def imagined_rows(regressors: Sequence[int]) -> float:
    """How many rows of the covariance within all copies each copy's regression gets."""
    return 1.0 + len(regressors)


def with_regressors(rows: CompleteRows, place: Place, products: Floats) -> Place:
    """A block whose members have the regressors that these groups call for."""
    moments, within = scatters(products)
    counts = moments.count
    covariances = within[None]
    counts_and_total = counts.sum(keepdims=True) - len(counts) + 1
    if len(counts) > 1:
        strength = 2.0 + min(len(within), _MOST_REGRESSORS)
        own = (moments.scatter + strength * within) / (counts + strength)[:, None, None]
        covariances = np.concatenate([covariances, own])
        counts_and_total = np.append(counts_and_total, counts)
    regressors: list[tuple[int, ...]] = [()]
    for j, variable in enumerate(place.variables[1:], 1):
        penalty = math.log(1 + rows.total) / 2 + math.log(j)  # BIC's, and the nats that name a regressor
        most = min(j, _MOST_REGRESSORS, int(rows.total / _ROWS_A_REGRESSOR))
        earlier = covariances[:, : j + 1, : j + 1]
        regressors.append(
            select(earlier, counts_and_total, j, np.arange(j + 1) < j, penalty, most, rows.floors[variable])
        )
    return replace(place, regressors=tuple(regressors))


def block_table(rows: CompleteRows, place: Place, products: Floats, within: Floats) -> tuple[Floats, Scoring]:
    """A block's statistics, from `grams` and the covariance that its imaginary rows have."""
    columns = []
    priors = []
    spreads = []
    for j, regressors in enumerate(place.regressors):
        family = np.array([-1, *regressors, j]) + 1
        columns.append(products[:, family[:, None], family].reshape(len(products), -1))
        covariance = within[family[1:, None] - 1, family[1:] - 1]
        strength = imagined_rows(regressors)
        prior = np.zeros((len(family), len(family)))
        prior[1:, 1:] = strength * covariance
        weights = np.linalg.solve(covariance[:-1, :-1] + 1e-12 * np.eye(len(regressors)), covariance[:-1, -1])
        usual = max(covariance[-1, -1] - weights @ covariance[:-1, -1], 0.0)
        spreads.append((strength, rows.floors[place.variables[j]], usual))
        priors.append(prior.ravel())
    return np.hstack(columns), Scoring(
        BLOCK, starts(map(len, priors)), np.concatenate(priors), np.array(spreads, SPREAD)
    )
