"""Rows that come in groups, as pupils do in schools, and the columns that describe the group and not the row.

A few hidden states cannot tell a hundred schools apart. So some members keep those columns at a place of their own,
and get a node for each group there. The other members answer for new groups, and for those too small to be kept.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints, places_within
from cgpdg.core.coding import flag_name
from cgpdg.core.names import unused_name
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.engine.parts import Block, Layer, Part
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.inward import inner_cells
from cgpdg.inference.solver import Solver
from cgpdg.learning.data.source import Chunk
from cgpdg.learning.mixture.hidden_trees import HiddenTree, by_state
from cgpdg.learning.mixture.overview import Together
from cgpdg.learning.mixture.shapes import WIDEST_BLOCK
from cgpdg.learning.preparation.atoms import FEWEST_ROWS
from cgpdg.tables.coded import Coded

_FEWEST_GROUPS = 10  # hidden states can follow fewer
_MOST_GROUPS = 1000  # each is a node of every column
_LEAST_COVERED = 0.85  # of the rows, in groups that would be kept without them. Else being in one gives a row away.
_PAIRS_A_GROUP = 32  # of rows that are compared, so that no large group decides
_SCREENED = 64  # pairs, on which most columns already fail
_MOST_CLASHES = 0.15  # between rows of one group, beside those between rows of two
_CLEAR_CLASHES = 15  # between rows of two groups
_MOST_EXPLAINED = 0.7  # of the variance of a nesting's numbers
_RIDGE = 0.05
_TRACE = 1e-8  # of probability, so that no row is impossible
# A cell's probability is read from the density at its centre. A Gaussian that lies wholly in the cell, and so always
# gives the group's value, has the density of a probability of 1 there if it stands this share of the cell aside.
_STDS_A_CELL = 12
_OFF_CENTRE = math.sqrt(2 * math.log(_STDS_A_CELL / math.sqrt(2 * math.pi))) / _STDS_A_CELL
_LEAST_NEW = 0.01  # the weight of the members that know no groups


@dataclass(frozen=True)
class Nesting:
    """The groups of one key, with a row of `values` for each, and the inner variables that they settle."""

    names: list[str]
    values: Coded
    widths: Mapping[str, Floats]
    """For each Gaussian and group, that of the cell in which the group's value is seen. With no rounding it is 0."""
    clashes: Mapping[str, float]
    """For each category, the share of the rows that lack their group's value."""
    shares: Floats
    covered: float
    """The chance that a new row is in one of these groups."""


def find_nestings(
    variables: Mapping[str, Variable], sample: Chunk, learned: Collection[str], together: Together
) -> list[Nesting]:
    """From rows as users see them, in random order. The key that settles the most columns takes them first."""
    coded, weights = sample[0], sample[1][: sample[0].n_rows]
    inner = {name: [own for own in (name, flag_name(name)) if own in learned] for name in variables}
    names = [name for name in variables if inner[name] and coded.exact(name).any()]
    numbers = {name for name in names if isinstance(variables[name], Continuous) and name in learned}
    if not numbers:  # `SharpRules` has the functions among categories
        return []
    table = np.array([np.where(coded.exact(name), coded.column(name), np.nan) for name in names])
    found = []
    for key, cells in zip(names, table, strict=True):
        variable = variables[key]
        rare = len(variable.states) - 1 if isinstance(variable, Discrete) and variable.is_pooled else None
        if groups := _groups(cells, weights, rare):
            found.append((key, [names[j] for j in _settled(table, groups[0])], *groups))
    nestings: list[Nesting] = []
    for key, settled, labels, covered in sorted(found, key=lambda own: (-len(own[1]), -own[2].max())):
        free = {own for name in settled for own in inner[name]}.difference(*(nesting.names for nesting in nestings))
        free = free.difference(*(bound for bound in together if not free.issuperset(bound)))
        columns = [name for name in settled if free.issuperset(inner[name])]
        inside = np.isin(names, columns)
        is_number = np.isin(names, list(numbers))
        if (
            key in columns
            and len(columns) > 1
            and _stand_apart(table[inside & is_number], table[~inside & is_number], len(columns))
        ):
            own = dict(zip(columns, table[inside], strict=True))
            nestings.append(_nesting(variables, own, learned, labels, weights, covered))
    return nestings


def _groups(cells: Floats, weights: Floats, rare: int | None) -> tuple[Ints, float] | None:
    """Each row's group or -1, and the share of the rows that they cover, if this column could be a key.

    The `rare` state, in which values were pooled, is no group.
    """
    seen = np.flatnonzero(~np.isnan(cells))
    values, positions = np.unique(cells[seen], return_inverse=True)
    sizes = np.bincount(positions, minlength=len(values)) * (values != rare)
    is_kept = sizes >= FEWEST_ROWS
    if not _FEWEST_GROUPS <= is_kept.sum() <= _MOST_GROUPS:
        return None
    covered = float(np.average(sizes[positions] > FEWEST_ROWS, weights=weights[seen]))
    labels = np.full(len(cells), -1)
    labels[seen] = np.where(is_kept, is_kept.cumsum() - 1, -1)[positions]
    return (labels, covered) if covered >= _LEAST_COVERED else None


def _settled(table: Floats, labels: Ints) -> list[int]:
    """The columns in which two rows of a group hardly ever differ, although two rows of different groups do."""
    order = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
    turns = places_within(labels[order])
    later = np.flatnonzero((turns > 0) & (turns <= _PAIRS_A_GROUP))
    later = later[np.random.default_rng(0).permutation(len(later))]
    columns = np.arange(len(table))
    for pairs, slack in ((later[:_SCREENED], 3), (later, 1)):
        first = table[np.ix_(columns, order[pairs - 1])]
        second = table[np.ix_(columns, order[pairs])]
        within = (np.abs(first - second) > 0).sum(axis=1)
        between = (np.abs(first - np.roll(second, 1, axis=1)) > 0).sum(axis=1)
        is_settled = within <= slack * _MOST_CLASHES * between
        columns = columns[is_settled]
    return [int(j) for j in columns[between[is_settled] >= _CLEAR_CLASHES]]


def _stand_apart(inside: Floats, outside: Floats, n_columns: int) -> bool:
    """Whether a nesting has numbers, and the others foretell them so poorly that no regression on them is missed.

    A nesting whose `n_columns` are mostly categories has more to gain, and may lose more.
    """
    if not len(inside) or not len(outside):
        return bool(len(inside))
    crossed = _correlations(outside, inside)
    closest = np.argsort(-np.abs(crossed).max(axis=1))[:WIDEST_BLOCK]
    among = _correlations(outside[closest], outside[closest]) + _RIDGE * np.eye(len(closest))
    explained = (crossed[closest] * np.linalg.lstsq(among, crossed[closest])[0]).sum(axis=0)
    return bool(explained.sum() < _MOST_EXPLAINED * max(len(inside), n_columns / 2))


def _correlations(first: Floats, second: Floats) -> Floats:
    """Of each column of one table with each of another, over the rows that have both."""
    gaps = [np.nan_to_num(table - np.nanmean(table, axis=1, keepdims=True)) for table in (first, second)]
    gaps = [own / np.abs(own).max(axis=1, keepdims=True, initial=np.finfo(float).tiny) for own in gaps]
    is_seen = [1.0 * np.isfinite(table) for table in (first, second)]
    squares = (np.square(gaps[0]) @ is_seen[1].T) * (is_seen[0] @ np.square(gaps[1]).T)
    return np.asarray(gaps[0] @ gaps[1].T / np.maximum(np.sqrt(squares), np.finfo(float).tiny))


def _modes(cells: Floats, labels: Ints) -> Floats:
    """Each group's commonest value. One that a single row has is that row's own, and is not kept."""
    pairs, counts = np.unique(np.c_[labels, cells][(labels >= 0) & ~np.isnan(cells)], axis=0, return_counts=True)
    rising = np.argsort(counts, kind="stable")[np.count_nonzero(counts < 2) :]
    modes = np.full(labels.max() + 1, np.nan)
    modes[pairs[rising, 0].astype(np.intp)] = pairs[rising, 1]
    return modes


def _nesting(
    variables: Mapping[str, Variable],
    columns: Mapping[str, Floats],
    learned: Collection[str],
    labels: Ints,
    weights: Floats,
    covered: float,
) -> Nesting:
    """With the groups' values coded inward."""
    shares = np.bincount(labels[labels >= 0], weights[labels >= 0])
    cells: dict[str, Floats] = {}
    widths = {}
    clashes = {}
    for name, column in columns.items():
        own = _modes(column, labels)
        if isinstance(variable := variables[name], Continuous):
            cells[flag_name(name)], cells[name], log_slopes = inner_cells(variable, own)
            is_heap = np.isin(own, variable.coding.points if variable.coding else ())
            widths[name] = np.where(is_heap, 1.0, variable.step) * np.exp(log_slopes)
        else:
            cells[name] = np.nan_to_num(own, nan=-1)
            clashes[name] = float(np.mean(np.abs(column - own[labels])[labels >= 0] > 0))
    names = [name for name in cells if name in learned]
    values = Coded.blank(len(shares), {name: variables[name] for name in widths})
    values = values.widened([name for name in names if name not in widths])
    for name in names:
        values.column(name)[:] = cells[name]
    return Nesting(names, values, widths, clashes, shares / shares.sum(), covered)


def share_in_groups(nestings: Sequence[Nesting]) -> float:
    """The weight of the members that know the groups."""
    return min(math.prod(nesting.covered for nesting in nestings) ** 2, 1 - _LEAST_NEW)


def with_groups(
    tree: HiddenTree, parts: Sequence[Part], nestings: Sequence[Nesting]
) -> tuple[dict[str, Variable], list[Part]]:
    """A member's variables and parts, with each nesting's columns below a hidden variable for the group."""
    variables = dict(tree.variables)
    names = list(variables)
    added: list[Part] = []
    is_moved = np.zeros(len(parts), bool)
    for nesting in nestings:
        is_leaf = np.isin([names[part.variables[0]] for part in parts], nesting.names)
        is_moved |= is_leaf
        place = parts[int(is_leaf.argmax())].parent
        posteriors = _posteriors(tree, names[parts[place].variables[0]], nesting.values)
        joint = (posteriors + _TRACE) * nesting.shares
        group = len(parts) + len(added)
        entry = by_state(parts[place].n_nodes, len(joint))
        added.append(Layer(len(variables), place, entry, joint / joint.sum(axis=1, keepdims=True)))
        variables[unused_name(f"group by {nesting.names[0]}", variables)] = Discrete(range(len(nesting.shares)))
        for leaf in compress(parts, is_leaf):
            j = leaf.variables[0]
            moved = replace(leaf, parent=group, entry=by_state(*joint.shape))
            cells = nesting.values.column(names[j])
            if isinstance(moved, Layer):
                added.append(_states_by_group(moved, cells, nesting.clashes.get(names[j], 0.0), posteriors))
            else:
                widths = nesting.widths[names[j]]
                stds = np.where(widths > 0, widths / _STDS_A_CELL, math.sqrt(tree.smoother.overview.floors[j]))
                added.append(_numbers_by_group(moved, cells + _OFF_CENTRE * widths, stds, posteriors))
    is_kept = np.append(~is_moved, np.ones(len(added), bool))
    positions = [*(is_kept.cumsum() - 1).tolist(), -1]  # the last is for a root
    return variables, [replace(part, parent=positions[part.parent]) for part in compress([*parts, *added], is_kept)]


def _posteriors(tree: HiddenTree, hidden: str, rows: Coded) -> Floats:
    """By state and row."""
    layout = AnswerLayout({hidden: tree.variables[hidden]})
    return Solver([tree.runner()]).answers(rows, layout)[layout.rows[hidden]]


def _states_by_group(leaf: Layer, states: Ints, clashes: float, posteriors: Floats) -> Layer:
    """A group whose state is not known has what its hidden states expect."""
    expected = posteriors.T @ leaf.probabilities
    is_known: Bools = states[:, None] >= 0
    table = np.where(
        is_known, (states[:, None] == np.arange(expected.shape[1])) + (clashes + _TRACE) * expected, expected
    )
    return replace(leaf, probabilities=table / table.sum(axis=1, keepdims=True))


def _numbers_by_group(leaf: Block, values: Floats, stds: Floats, posteriors: Floats) -> Block:
    """Likewise."""
    means = posteriors.T @ leaf.intercepts
    variances = (posteriors * (np.square(leaf.stds) + np.square(leaf.intercepts - means.T))).sum(axis=0)
    is_known = ~np.isnan(values)
    return replace(
        leaf,
        intercepts=np.where(is_known[:, None], values[:, None], means),
        weights=np.zeros((len(values), 0)),
        stds=np.where(is_known, stds, np.sqrt(variances))[:, None],
    )
