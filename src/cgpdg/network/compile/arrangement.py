"""Arranging a network's continuous variables into the blocks of a decision graph.

Children are eliminated before their parents, so each variable keeps the network's own regression.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints, starts
from cgpdg.engine.elimination.ordering import Cliques, eliminate
from cgpdg.engine.parts import Block
from cgpdg.network.compile.factors import GaussianFactor


class Outline(NamedTuple):
    """A block's regressions with parents first, the tree over them, and the discrete variables that they need."""

    regressions: list[GaussianFactor]
    above: list[int]
    scope: tuple[int, ...]
    context_size: int  # the numbers that the kernels hold for each copy

    def block(self, parent: int, entry: Ints, states: Mapping[int, Array], n_copies: int) -> Block:
        """The block, given the state of each variable of the scope in each copy."""
        rank = {regression.child: j for j, regression in enumerate(self.regressions)}
        arcs = [(j, rank[k]) for j, regression in enumerate(self.regressions) for k in regression.weights]

        def by_copy(columns: list[tuple[GaussianFactor, Floats]]) -> Floats:
            table = np.empty((n_copies, len(columns)))
            for i, (regression, array) in enumerate(columns):
                table[:, i] = regression.at(array, states)
            return table

        return Block(
            tuple(r.child if r.stands_for < 0 else r.stands_for for r in self.regressions),
            parent,
            entry,
            np.array(self.above),
            np.array(arcs, np.int64).reshape(-1, 2),
            by_copy([(r, r.intercept) for r in self.regressions]),
            by_copy([(r, weight) for r in self.regressions for weight in r.weights.values()]),
            by_copy([(r, r.std) for r in self.regressions]),
            frozenset(j for j, r in enumerate(self.regressions) if r.stands_for >= 0),
        )


def outlines(regressions: Sequence[GaussianFactor]) -> list[Outline]:
    """One outline for each connected set of continuous variables."""
    by_child = {regression.child: regression for regression in regressions}
    contexts = _eliminate(by_child)
    time = {v: t for t, v in enumerate(contexts)}
    trees: list[tuple[list[GaussianFactor], list[int]]] = []
    places: dict[int, tuple[int, int]] = {}
    for v in reversed(contexts):
        tree, above = places[min(contexts[v], key=time.__getitem__)] if contexts[v] else (len(trees), -1)
        if above < 0:
            trees.append(([], []))
        places[v] = tree, len(trees[tree][0])
        trees[tree][0].append(by_child[v])
        trees[tree][1].append(above)
    return [
        Outline(
            members,
            above,
            tuple(sorted({v for r in members for v in r.scope})),
            sum(4 + len(contexts[r.child]) for r in members),
        )
        for members, above in trees
    ]


def _eliminate(regressions: Mapping[int, GaussianFactor]) -> dict[int, list[int]]:
    """Each variable's neighbours as it is eliminated, in that order."""
    if not regressions:
        return {}
    families = [[v, *regression.weights] for v, regression in regressions.items()]
    cliques = Cliques(starts(map(len, families)), np.array(list(chain(*families))), np.array(list(regressions)))
    present = np.bincount(cliques.leaders) > 0
    order = eliminate(cliques, np.ones(len(present), np.int64), present)
    contexts, bounds = order.contexts.tolist(), order.first_context.tolist()
    return {v: contexts[bounds[time] : bounds[time + 1]] for time, v in enumerate(order.variables.tolist())}
