"""Nodes from the leaves up, under a penalised score.

At each place, every edge that comes in is split off as a node of its own. These are merged again for as long as
the score gains, and each node's edges are redirected to the successors that suit its rows best. The score is the
log marginal likelihood, less what it takes to write the structure down.
"""

import math
from dataclasses import replace

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.learning.graph.kernels import add_successors
from cgpdg.learning.graph.parameters import block_log_densities, estimate_block
from cgpdg.learning.graph.skeleton import CompleteRows, Place, Skeleton, entry_of
from cgpdg.learning.graph.tallies import (
    Merges,
    block_table,
    grams,
    layer_table,
    naming_cost,
    pooled,
    scatters,
    with_regressors,
)

MOST_GROUPS = 256
_MOST_EDGES = 1 << 15  # of a layer
_MOST_NUMBERS = 1 << 23  # in the sums of products of a block's groups
_MOST_WORK = 3e7  # the numbers read in comparing every two groups of a place


def most_nodes(rows: CompleteRows, place: Place) -> int:
    """The most nodes that a place can afford."""
    if rows.is_block(place):
        return max(2, _MOST_NUMBERS // (1 + len(place.variables)) ** 2)
    return max(2, _MOST_EDGES // int(rows.n_states[place.variables[0]]))


def score(rows: CompleteRows, skeleton: Skeleton) -> float:
    """The penalised score of a graph."""
    total = 0.0
    for place, (edges, nodes) in zip(skeleton, rows.walk(skeleton), strict=True):
        if rows.is_block(place):
            products = grams(rows, place, nodes, place.n_nodes)
            table, scoring = block_table(rows, place, products, scatters(products)[1])
            total -= rows.total * np.log(rows.scales[list(place.variables)]).sum()
            total -= sum(len(regressors) * math.log(j or 1) for j, regressors in enumerate(place.regressors))
        else:
            table, scoring = layer_table(rows, place, nodes, place.n_nodes)
        total += Merges(table, scoring, len(table)).totals[0]
        total -= naming_cost(rows, len(np.bincount(edges).nonzero()[0]), np.array(place.n_nodes)).item()
    return float(total)


def pruned(rows: CompleteRows, skeleton: Skeleton) -> Skeleton:
    """One sweep over all places."""
    arrivals = [edges for edges, _ in rows.walk(skeleton)]
    places = list(skeleton)
    below: dict[int, dict[int, Array]] = {}  # for each place and child: the log likelihood from each node down
    for i, place in reversed(list(enumerate(skeleton))):
        if rows.is_block(place):
            place = places[i] = pruned_block(rows, place, arrivals[i])
            nodes = place.entry.ravel()[arrivals[i]]
            logs = block_log_densities(rows, place, estimate_block(rows, place, nodes)[1])
        else:
            children = below.pop(i, {})
            entries, logs = _pruned_layer(rows, place, arrivals[i], list(children.values()))
            for child, entry in zip(children, entries, strict=True):
                places[child] = replace(places[child], entry=entry)
        if place.parent >= 0:
            below.setdefault(place.parent, {})[i] = logs
    return _in_use(rows, places)


def pruned_block(rows: CompleteRows, place: Place, edges: Ints) -> Place:
    """A block with its copies and its regressors chosen again."""
    counts = rows.count(edges, place.entry.size)
    family = min(len(place.variables), 8) + 1
    most = min(most_nodes(rows, place), _most_groups(len(place.variables) * family**2))
    labels = _groups(place, counts, most)
    group_of = entry_of(labels, counts.reshape(place.entry.shape)).ravel()
    products = grams(rows, place, group_of[edges], labels.max() + 1)
    copy_of: Ints = np.zeros(len(products), np.intp)
    copy_of[labels] = place.entry.ravel()[counts > 0]
    copies = pooled(products, copy_of)
    place = with_regressors(rows, place, copies)
    if len(products) > 1:
        copy_of = Merges(*block_table(rows, place, products, scatters(copies)[1])).best(rows, len(labels))
        place = with_regressors(rows, place, pooled(products, copy_of))
    return replace(place, entry=entry_of(copy_of[labels], counts.reshape(place.entry.shape)))


def _pruned_layer(rows: CompleteRows, place: Place, edges: Ints, below: list[Array]) -> tuple[list[Ints], Array]:
    """Each child's new entry, and the log likelihood from each of the layer's new nodes down."""
    n_states = int(rows.n_states[place.variables[0]])
    states = rows.columns[place.variables[0]]
    counts = rows.count(edges, place.entry.size)
    labels = _groups(place, counts, _most_groups(n_states * (1 + sum(child.shape[1] for child in below))))
    group_of = entry_of(labels, counts.reshape(place.entry.shape)).ravel()
    table, scoring = layer_table(rows, place, group_of[edges], labels.max() + 1, below)
    table = pooled(table, Merges(table, scoring).best(rows, len(labels))).reshape(-1, n_states, scoring.bounds[-1])
    smoothed = table[..., 0] + scoring.prior
    logs = np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).T.astype(np.float32, order="C")[states]
    entries = []
    for child, start in zip(below, scoring.bounds, strict=False):
        best = table[..., start : start + child.shape[1]].argmax(axis=2)
        entries.append(entry_of(best[table[..., 0] > 0], table[..., 0]))
        add_successors(child, np.ascontiguousarray(entries[-1].T), states, logs)
    return entries, logs


def _most_groups(size: int) -> int:
    return min(MOST_GROUPS, int(math.sqrt(_MOST_WORK / size)))


def _groups(place: Place, counts: Floats, most: int) -> Ints:
    """A group for each edge in use: its own for the largest ones, and for the rest their present node."""
    nodes = place.entry.ravel()[counts > 0]
    counts = counts[counts > 0]
    largest = np.argsort(-counts, kind="stable")[: most if len(counts) <= most else max(most - place.n_nodes, 0)]
    nodes[largest] = place.n_nodes + np.arange(len(largest))
    return np.unique(nodes, return_inverse=True)[1]


def _in_use(rows: CompleteRows, skeleton: Skeleton) -> Skeleton:
    """Without the nodes that no row reaches any longer."""
    places: Skeleton = []
    kept: dict[int, tuple[Ints, Floats]] = {-1: (np.zeros(1, np.intp), np.ones((1, 1)))}
    for i, (place, (_, nodes)) in enumerate(zip(skeleton, rows.walk(skeleton), strict=True)):
        parents, counts = kept[place.parent]
        used, labels = np.unique(place.entry[parents][counts > 0], return_inverse=True)
        places.append(replace(place, entry=entry_of(labels, counts)))
        if not rows.is_block(place):
            kept[i] = used, rows.counts(place, nodes)[used]
    return places
