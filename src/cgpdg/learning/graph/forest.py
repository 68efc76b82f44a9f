"""Candidate forests: one that branches wherever columns look independent, and one chain that assumes nothing."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.learning.graph.selection import select
from cgpdg.learning.graph.skeleton import CompleteRows, Features, Place, Skeleton

_MEMORY = 0.8  # how much of a link's worth outlasts each variable that lies between its ends
_REACH = 8  # places, past which a link counts for nothing in improving an order
_MOST_NEIGHBOURS = 20
_MOST_SWEEPS = 6
_LONGEST_RUN = 256  # that is tried in reverse, which keeps a sweep linear in the columns
_RIDGE = 0.05  # keeps collinear features from taking all the strength


def forests(rows: CompleteRows, features: Features) -> list[Skeleton]:
    """The places of each candidate, still with one node each."""
    discrete = rows.n_states > 0
    strengths = _strengths(features, rows.total)
    linked = _neighbours(features, rows.total, len(discrete))
    order = _greedy_order((strengths + 1e-9) * linked, discrete)
    position = np.argsort(order)
    parents = elimination_tree([position[np.flatnonzero(linked[v])].tolist() for v in order])
    branching = _places(order, parents, discrete)
    order = _greedy_order(strengths, discrete)
    order[: discrete.sum()] = _improved(order[: discrete.sum()], strengths)
    chain = _places(order, range(-1, len(order) - 1), discrete)
    same = [(p.variables, p.parent) for p in branching] == [(p.variables, p.parent) for p in chain]
    return [branching] if same else [branching, chain]


def elimination_tree(neighbours: Sequence[Iterable[int]]) -> list[int]:
    """Each vertex's parent, or -1, in the shallowest forest where all its earlier neighbours are its ancestors."""
    later: list[list[int]] = [[] for _ in neighbours]
    for j, others in enumerate(neighbours):
        for k in others:
            later[min(j, k)].append(max(j, k))
    parents = [-1] * len(later)
    tops = list(range(len(later)))
    for j in reversed(range(len(later))):
        for k in later[j]:
            while tops[k] != j:
                parents[k] = j if tops[k] == k else parents[k]
                tops[k], k = j, tops[k]
    return parents


def _strengths(features: Features, total: float) -> Floats:
    """For each two variables, the squared partial correlations of their features, less what chance gives."""
    n = len(features.owners)
    precision = np.linalg.inv(features.correlations + (_RIDGE + n / total) * np.eye(n))
    squares = np.square(precision) / np.outer(precision.diagonal(), precision.diagonal())
    firsts = np.flatnonzero(np.diff(features.owners, prepend=-1))
    strengths: Floats = np.add.reduceat(np.add.reduceat(np.maximum(squares - 1 / total, 0), firsts), firsts, axis=1)
    np.fill_diagonal(strengths, 0)
    return strengths


def _neighbours(features: Features, total: float, n_variables: int) -> Bools:
    """The pairs of variables in which one helps to predict the other, beside that one's other predictors."""
    linked = np.zeros((n_variables, n_variables), bool)
    owners = features.owners
    penalty = math.log(1 + total) / 2 + math.log(len(owners))
    for target, owner in enumerate(owners.tolist()):
        chosen = select(
            features.correlations[None], np.array([total]), target, owners != owner, penalty, _MOST_NEIGHBOURS
        )
        linked[owner, owners[list(chosen)]] = True
    return linked | linked.T


def _greedy_order(strengths: Floats, discrete: Bools) -> Ints:
    """Discrete variables and then continuous ones, each the most tied to those just before it."""
    order = []
    left = np.ones(len(discrete), bool)
    ties = np.zeros(len(discrete))
    overall = strengths.sum(axis=1)
    for _ in discrete:
        choices = np.flatnonzero(left & discrete if (left & discrete).any() else left)
        order.append(choices[(ties if ties[choices].any() else overall)[choices].argmax()])
        left[order[-1]] = False
        ties = _MEMORY * ties + strengths[order[-1]]
    return np.array(order)


def _improved(order: Ints, strengths: Floats) -> Ints:
    """Reverse one run of the order after another, while that brings linked variables closer."""
    n = len(order)
    steps = np.arange(_REACH)
    worth = _MEMORY ** (1 + steps[:, None] + steps)
    strengths = np.pad(strengths, (0, 1))
    order = np.append(order, [len(strengths) - 1] * _REACH)  # either end meets a variable with no links
    for _ in range(_MOST_SWEEPS):
        before = order.copy()
        for start in range(n - 1):
            stops = np.arange(start + 2, min(n, start + _LONGEST_RUN) + 1)[:, None]
            inside = steps < stops - start
            heads, tails, afters = order[start + steps], order[stops - 1 - steps], order[stops + steps]
            pull = strengths[order[start - 1 - steps]].T @ worth
            gains = pull[tails, steps] - pull[heads, steps]
            across = strengths[heads[:, None], afters[:, None]] - strengths[tails[:, :, None], afters[:, None]]
            gains = ((gains + (across * worth).sum(axis=2)) * inside).sum(axis=1)
            if gains.max() > 1e-9:
                run = slice(start, stops[gains.argmax(), 0])
                order[run] = order[run][::-1].copy()
        if (order == before).all():
            break
    return order[:n]


def _places(order: Ints, parents: Iterable[int], discrete: Bools) -> Skeleton:
    """A forest on the positions of `order` as places in preorder, with each continuous subtree as one block."""
    members: dict[int, list[int]] = {}
    children: dict[int, list[int]] = {}
    tops: list[int] = []
    for j, parent in enumerate(parents):
        tops.append(tops[parent] if parent >= 0 and not discrete[order[parent]] else j)
        members.setdefault(tops[j], []).append(int(order[j]))
        if tops[j] == j:
            children.setdefault(parent, []).append(j)
    places: Skeleton = []
    stack = [(j, -1) for j in reversed(children[-1])]
    while stack:
        j, parent = stack.pop()
        stack += [(child, len(places)) for child in reversed(children.get(j, []))]
        places.append(Place(tuple(members[j]), parent))
    return places
