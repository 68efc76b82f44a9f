"""One member of a learned mixture: a tree of hidden variables, each with some of the columns below it.

With a column at each place, this is a hidden Chow-Liu tree. With one place, it is a mixture of conditional
Gaussians. The continuous columns of a place regress on each other, with a regression for each hidden state.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.variables import Discrete, Variable
from cgpdg.engine.parts import ROOT_ENTRY, Block, Layer, Part
from cgpdg.inference.parameter_map import Expected, GraphParameters, Numbers
from cgpdg.inference.runner import Runner
from cgpdg.learning.mixture.dense import expect_classes
from cgpdg.learning.mixture.overview import Overview
from cgpdg.learning.mixture.shapes import WIDEST_BLOCK, Shape
from cgpdg.learning.mixture.smoothing import Smoother
from cgpdg.tables.coded import Coded

_LINK_NOISE = 0.3  # in the log of each link's strength, so that members get other trees
_FAVOUR = 0.6  # the shape of a gamma distribution of mean 1: a few columns get most of it
_AIMED_FAVOUR = 1.5  # the same, among the columns that are related to one
_FEWEST_AIMED = 4  # columns at a place. Clusters tell fewer apart as it is
_OWN_EMPHASIS = 3.0  # of the columns at a place, beside those that are only related to them
_MOST_RELATED = 40  # columns of other places that its clusters look at
_MOST_DIGITS_APART = 60  # in the spreads of one block's columns, whose ratios its weights must hold
_TRACE = 0.1  # of a row: enough to keep an empty cluster in bounds


@dataclass(frozen=True)
class HiddenTree:
    """A member's variables, with the columns first, its structure and its parameters."""

    variables: Mapping[str, Variable]
    structure: GraphParameters
    numbers: Numbers
    smoother: Smoother
    shape: Shape

    def expect(self, coded: Coded, row_weights: Floats) -> Expected:
        """One E step on some rows."""
        if self.shape.is_factored:
            return expect_classes(self.smoother.overview, list(self.variables)[-1], self.numbers, coded, row_weights)
        return self.structure.expected(self.runner(), coded, row_weights)

    def runner(self) -> Runner:
        return self.structure.runner(self.numbers)

    def parts(self) -> list[Part]:
        return self.structure.parts(self.numbers)


def random_tree(overview: Overview, shape: Shape, rng: np.random.Generator) -> HiddenTree:
    """A random member, fitted as if each hidden variable were a clustering of the rows by the columns near it."""
    noise = np.triu(rng.normal(0, _LINK_NOISE, overview.information.shape), 1)
    strengths = (overview.information + 1e-5 + 1 / overview.weights.sum()) * np.exp(noise + noise.T)
    places, parents, blocks = _places(strengths, shape, overview)
    hidden = hidden_names(len(places), overview.variables)
    size = shape.size
    related = -np.expm1(-2 * overview.information)  # for a normal pair, the squared correlation
    labelled = overview.rows.widened(hidden)
    parts: list[Part] = []
    layers: list[int] = []
    closeness = {-1: np.ones((1, 1))}
    for name, columns, parent in zip(hidden, places, parents, strict=True):
        emphasis = _emphasis(related, columns, overview, rng)
        labelled.column(name)[:], closeness[len(parts)] = overview.clusters(
            emphasis, size, len(columns) + _MOST_RELATED, rng
        )
        above, entry = (layers[parent], by_state(parts[layers[parent]].n_nodes, size)) if layers else (-1, ROOT_ENTRY)
        uniform = np.full((entry.shape[1], size), 1 / size)
        layers.append(len(parts))
        parts.append(Layer(len(overview.variables) + len(layers) - 1, above, entry, uniform))
        below = by_state(len(uniform), size)
        for j in (j for j in columns if j in overview.margins):
            parts.append(Layer(j, layers[-1], below, np.tile(overview.margins[j], (size, 1))))
        measured = [j for j in columns if j not in overview.margins]
        for block in np.unique(blocks[measured]):
            own = [j for j in measured if blocks[j] == block]
            parts.append(_independent(own, layers[-1], below, labelled.column(name), overview))
    variables = {**overview.variables, **dict.fromkeys(hidden, Discrete(range(size)))}
    structure = GraphParameters(list(variables), parts, whole_blocks=True)
    tree = HiddenTree(
        variables, structure, structure.given(), Smoother.of(structure, closeness, overview, shape), shape
    )
    return maximise(tree, tree.expect(labelled, overview.weights))


def _emphasis(related: Floats, columns: list[int], overview: Overview, rng: np.random.Generator) -> Floats:
    """Each column's weight in the clusters of a place. Each member favours others, as each tree of a forest does."""
    discrete = [j for j in columns if j in overview.margins]
    if discrete and len(columns) >= _FEWEST_AIMED and len(related) <= _MOST_RELATED:
        return _aimed(related, rng.choice(discrete), rng)
    emphasis: Floats = related[columns].max(axis=0)
    favour = 0.01 + rng.gamma(_FAVOUR, 1 / _FAVOUR, len(columns))
    own = _OWN_EMPHASIS * np.sqrt(related[columns].max(axis=1) + 0.02)
    emphasis[columns] = own * favour if len(columns) > 1 else own
    return emphasis


def _aimed(related: Floats, column: int, rng: np.random.Generator) -> Floats:
    """Clusters that tell a discrete column's states apart. Unlike a number, it has no regression to do that."""
    emphasis = (related[column] + 0.01) * (0.2 + rng.gamma(_AIMED_FAVOUR, 1 / _AIMED_FAVOUR, len(related)))
    emphasis[column] = _OWN_EMPHASIS * emphasis.max()
    return np.asarray(emphasis / emphasis.max())


def _places(strengths: Floats, shape: Shape, overview: Overview) -> tuple[list[list[int]], list[int], Ints]:
    """The columns at each place, each place's parent, which comes before it, and a block for each column."""
    n = len(strengths)
    is_continuous = np.array([j not in overview.margins for j in range(n)])
    nested = overview.nested if shape.is_nested else []
    nesting_of = np.zeros(n)
    for i, group in enumerate(nested):
        nesting_of[group] = i + 1
    bonds = np.zeros((n, n))
    for group in [*overview.together, *nested]:
        bonds[np.ix_(group, group)] = strengths.max()
    tree = minimum_spanning_tree(-np.triu(strengths + bonds, 1)).tocoo()
    links = [(int(tree.row[i]), int(tree.col[i])) for i in np.argsort(tree.data, kind="stable")]
    magnitudes = np.log10(overview.spreads + overview.floors + ~is_continuous) / 2
    widest = 1 if shape.is_factored else WIDEST_BLOCK
    groups = DisjointSet(range(n))
    blocks = DisjointSet(range(n))
    for a, b in links:
        if nesting_of[a] == nesting_of[b] > 0:
            groups.merge(a, b)
    free = [(a, b) for a, b in links if nesting_of[a] == nesting_of[b] == 0]
    for a, b in free[: max(round(shape.merged * len(free)), sum(bonds[link] > 0 for link in free))]:
        groups.merge(a, b)
        joined = [*blocks.subset(a), *blocks.subset(b)]
        sizes = magnitudes[joined][is_continuous[joined]].tolist()
        if len(sizes) <= widest and max(sizes, default=0) - min(sizes, default=0) < _MOST_DIGITS_APART:
            blocks.merge(a, b)
    order, above = breadth_first_order(tree, int(strengths.sum(axis=0).argmax()), directed=False)
    place_of: dict[int, int] = {}
    places: list[list[int]] = []
    parents = []
    for j in order.tolist():
        if place_of.setdefault(groups[j], len(places)) == len(places):
            places.append([])
            parents.append(place_of[groups[above[j]]] if above[j] >= 0 else -1)
        places[place_of[groups[j]]].append(j)
    return places, parents, np.array([blocks[j] for j in range(n)])


def hidden_names(count: int, taken: Mapping[str, Variable]) -> list[str]:
    prefix = "hidden "
    while any(name.casefold().startswith(prefix) for name in taken):
        prefix = f"_{prefix}"
    return [f"{prefix}{i}" for i in range(count)]


def by_state(n_nodes: int, n_states: int) -> Ints:
    """Edges that lead to a node for each state."""
    return np.tile(np.arange(n_states, dtype=np.int32), (n_nodes, 1))


def _independent(columns: list[int], parent: int, entry: Ints, labels: Ints, overview: Overview) -> Block:
    """A full chain of regressions with no weights yet, and each copy at its cluster's filled cells."""
    size = entry.shape[1]
    names = list(overview.variables)
    means, stds = np.empty((2, size, len(columns)))
    for place, j in enumerate(columns):
        cells = overview.rows.column(names[j]) - overview.centres[j]
        gaps, clusters = cells[~np.isnan(cells)], labels[~np.isnan(cells)]
        counts = np.bincount(clusters, minlength=size) + _TRACE
        shifts = np.bincount(clusters, gaps, size) / counts
        squares = np.bincount(clusters, np.square(gaps - shifts[clusters]), size) + _TRACE * overview.spreads[j]
        means[:, place] = overview.centres[j] + shifts
        stds[:, place] = np.sqrt(squares / counts + overview.floors[j])
    arcs = np.column_stack(np.tril_indices(len(columns), -1))
    above = np.arange(len(columns)) - 1
    return Block(tuple(columns), parent, entry, above, arcs, means, np.zeros((size, len(arcs))), stds)


def maximise(tree: HiddenTree, expected: Expected) -> HiddenTree:
    """The M step."""
    return replace(tree, numbers=tree.smoother.estimate(expected.statistics))
