"""Rules that every row of a sample keeps, and that chance would not: sums, bounds, functions and exclusive flags."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.coding import Sum
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.inference.rules import as_numbers
from cgpdg.tables.coded import Coded

CLEAR_NATS = 20.0  # how unlikely it must be that independent columns keep the rule
_SCREENED = 64  # rows, on which most candidates already fail
_ROWS = 4096
MOST_NUMBERS = 200  # columns, among which sums and bounds are sought
_MOST_TERMS = 30
_SPARE_ROWS = 20  # beyond one for each column, since fewer keep some sum by chance
_EXACT = 1e-6  # of a standard deviation: single precision is still exact
_FEWEST_CHANGES = 5  # rows in which a term differs from its median
_LEAST_CROSSING = 0.02  # the share of independent draws that must break a bound, for it to be worth keeping
_MOST_BOUNDS = 3  # on one column
_CLEAR_CLASHES = 10.0  # rows in which independent flags would both be set
_SOME_CLASHES = 3.0  # enough for a column that stands next to such flags
_NEARLY_COMPLETE = 0.9


class Dependency(NamedTuple):
    """A discrete column that another one settles. `counts` has a row for each of that one's states."""

    child: str
    parent: str
    counts: Floats


def find_sums(variables: Mapping[str, Variable], coded: Coded) -> dict[str, Sum]:
    """Each column that is a weighted sum of others, none of which is itself such a total."""
    sizes = {name: len(v.states) if isinstance(v, Discrete) else np.inf for name, v in variables.items()}
    if max(sizes.values()) <= 2 or len(variables) > MOST_NUMBERS:
        return {}
    numbers = {name: as_numbers(variable, coded.column(name)) for name, variable in variables.items()}
    names, rows = _mostly_complete(numbers)
    stepless = {name for name, v in variables.items() if isinstance(v, Continuous) and not v.step}
    sums: dict[str, Sum] = {}
    for relation in _relations(names, np.array([numbers[name][rows] for name in names])):
        lone = [name for name in relation if sum(w * relation[name] > 0 for w in relation.values()) == 1]
        # Among equals the widest term is the total, since smoothing would swamp a small difference of large ones.
        spreads = {name: abs(weight) * np.nanstd(numbers[name]) for name, weight in relation.items()}
        total = max(relation, key=lambda name: (sizes[name] == np.inf, name in lone, sizes[name], spreads[name]))
        if len(relation) == 2 and len(unrounded := stepless.intersection(relation)) == 1:
            (total,) = unrounded  # a centred copy follows its source, whose grid it could not keep otherwise
        weights = {name: float(f"{-w / relation[total]:.7g}") for name, w in relation.items() if name != total}
        is_term = any(total in dict(found.weights) for found in sums.values())
        is_function = len(relation) == 2 and sizes[total] < np.inf
        if sizes[total] <= 2 or is_term or is_function or not sums.keys().isdisjoint(relation):
            continue
        rest = numbers[total] - sum(weight * numbers[name] for name, weight in weights.items())
        slack = _EXACT * (np.nanstd(numbers[total]) + np.nanmax(np.abs(numbers[total])))
        # Rows that all leave the same constant give every digit of it.
        constant = roundest(float(np.nanmin(rest) - _EXACT * slack), float(np.nanmax(rest) + _EXACT * slack))
        if np.nanmax(np.abs(rest - constant)) <= 2 * slack:
            sums[total] = Sum(constant, tuple(sorted(weights.items(), key=lambda term: list(variables).index(term[0]))))
    if any(name not in names and not np.isnan(cells).all() for name, cells in numbers.items()):
        gappy = {name: cells for name, cells in numbers.items() if not np.isnan(cells).all() and name not in sums}
        for total, found in _sums_through_gaps(gappy):
            used = {*sums, *(term for known in sums.values() for term, _ in known.weights)}
            if sizes[total] > 2 and total not in used and sums.keys().isdisjoint(dict(found.weights)):
                sums[total] = found
    return sums


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above one and at most another."""
    if low < 0 <= high:
        return 0.0
    first = -math.ceil(math.log10(max(abs(low), abs(high))))
    candidates = (round(near, digits) for digits in range(first, first + 17) for near in ((low + high) / 2, high))
    return next((number for number in candidates if low < number <= high), high)


def _sums_through_gaps(numbers: Mapping[str, Floats]) -> Iterator[tuple[str, Sum]]:
    """Plain sums where few rows or none are complete. Covariances of pairs suggest them, and every row must fit."""
    names = list(numbers)
    table = np.array(list(numbers.values()))[:, :_ROWS]
    is_seen = 1.0 * ~np.isnan(table)
    means = np.nansum(table, axis=1) / np.maximum(is_seen.sum(axis=1), 1)
    gaps = np.nan_to_num(table - means[:, None])
    covariance = gaps @ gaps.T / np.maximum(is_seen @ is_seen.T, 1)
    for total in np.argsort(-covariance.diagonal(), kind="stable").tolist():
        smaller = np.flatnonzero(covariance.diagonal() < covariance[total, total])
        if len(smaller) < 2:
            return
        slopes = np.linalg.lstsq(covariance[np.ix_(smaller, smaller)], covariance[smaller, total])[0]
        terms = smaller[np.abs(slopes - 1) < 0.5]
        if 2 <= len(terms) <= _MOST_TERMS and _adds_up(table[total], table[terms]):
            yield names[total], Sum(0.0, tuple((names[term], 1.0) for term in terms.tolist()))


def _adds_up(total: Floats, terms: Floats) -> bool:
    """Whether complete rows all add up, or else each lone gap would be one of its column's few values."""
    n_gaps = np.isnan(terms).sum(axis=0) + np.isnan(total)
    rest = total - np.nansum(terms, axis=0)
    if (np.abs(rest[n_gaps == 0]) > _EXACT * np.nanmax(np.abs(total))).any():
        return False
    if (n_gaps == 0).sum() >= _SPARE_ROWS:
        return True
    by_chance = 0  # misfits, with each row given another's total
    for term in terms:
        rows = np.flatnonzero((n_gaps == 1) & np.isnan(term))
        if not np.isin(rest[rows], term).all():
            return False
        by_chance += int(np.count_nonzero(~np.isin(rest[rows] - total[rows] + np.roll(total[rows], 1), term)))
    return by_chance >= CLEAR_NATS


def _mostly_complete(numbers: Mapping[str, Floats]) -> tuple[list[str], Ints]:
    """As many columns as leave enough rows with no gap, and those rows."""
    names: list[str] = []
    is_complete = np.ones(len(next(iter(numbers.values()))), bool)
    for name in sorted(numbers, key=lambda name: np.isnan(numbers[name]).sum()):
        both = is_complete & ~np.isnan(numbers[name])
        if both.sum() > 2 * len(names) + _SPARE_ROWS:
            names.append(name)
            is_complete = both
    return names, np.flatnonzero(is_complete)[:_ROWS]


def _relations(names: list[str], table: Floats) -> Iterator[dict[str, float]]:
    """Weights under which some columns add up to a constant, by Gram-Schmidt on their correlations."""
    if len(names) < 2:
        return
    varies = (table != np.median(table, axis=1, keepdims=True)).sum(axis=1) >= _FEWEST_CHANGES
    stds = np.where(varies, table.std(axis=1), 1.0)
    standard = (table - table.mean(axis=1, keepdims=True)) / stds[:, None]
    correlations = standard @ standard.T / table.shape[1]
    residuals = np.eye(len(names))
    for j in (j for j in np.argsort(stds, kind="stable").tolist() if varies[j]):
        if correlations[j, j] > _EXACT**2 * 100:
            slopes = correlations[:, j] / correlations[j, j]
            slopes[j] = 0.0
            residuals -= np.outer(slopes, residuals[j])
            correlations -= np.outer(slopes, correlations[j])
        elif len(used := np.flatnonzero(np.abs(residuals[j]) > 100 * _EXACT)) <= _MOST_TERMS:
            yield {names[k]: residuals[j, k] / stds[k] for k in used.tolist()}


def find_bounds(variables: Mapping[str, Variable], coded: Coded) -> dict[str, tuple[str, ...]]:
    """For each number, those that it never passes although their ranges overlap, the tightest first."""
    names = [name for name, variable in variables.items() if isinstance(variable, Continuous)]
    if not 2 <= len(names) <= MOST_NUMBERS:
        return {}
    table = np.array([coded.column(name) for name in names])
    screened = ~(table[:, None, :_SCREENED] > table[None, :, :_SCREENED]).any(axis=2)
    crossings: dict[str, dict[str, float]] = {}
    for i, j in np.argwhere(screened).tolist():
        both = ~np.isnan(table[i] + table[j])
        lower, upper = table[i, both], table[j, both]
        if i != j and (lower <= upper).all() and (lower < upper).any():
            share = float(np.sort(upper).searchsorted(lower).mean() / len(lower))
            if share >= _LEAST_CROSSING and share * len(lower) >= CLEAR_NATS:
                crossings.setdefault(names[i], {})[names[j]] = share
    return {name: tuple(sorted(own, key=lambda top: -own[top])[:_MOST_BOUNDS]) for name, own in crossings.items()}


def find_functions(variables: Mapping[str, Variable], coded: Coded, children: Collection[str]) -> list[Dependency]:
    """Those of `children` that a column of as many states or more settles. A parent comes before its children."""
    discrete = {name: variable for name, variable in variables.items() if isinstance(variable, Discrete)}
    sizes = {name: np.count_nonzero(np.bincount(np.maximum(coded.column(name), -1) + 1)[1:]) for name in discrete}
    names = sorted(discrete, key=lambda name: (-sizes[name], name in children, coded.missing(name).sum()))
    if len(names) < 2:
        return []
    codes = np.array([coded.column(name) for name in names])
    is_open = np.array([name in children for name in names])
    found: dict[int, Dependency] = {}
    for i, name in enumerate(names):
        n_states = len(discrete[name].states)
        rows = np.flatnonzero((codes[i] >= 0) & (codes[i] < n_states - discrete[name].is_pooled))
        firsts = np.zeros(n_states, np.intp)
        firsts[codes[i, rows[::-1]]] = rows[::-1]
        left = np.flatnonzero(is_open & (np.arange(len(names)) > i))
        for some in (rows[: _SCREENED + n_states], rows[: 16 * _SCREENED + n_states]):
            own, usual = codes[np.ix_(left, some)], codes[np.ix_(left, firsts[codes[i, some]])]
            left = left[~((own != usual) & (own >= 0) & (usual >= 0)).any(axis=1)]
        for j in left.tolist():  # a later parent has fewer states, and takes the child over
            counts = _crossed(codes[i], codes[j], n_states, len(discrete[names[j]].states))
            if _is_function(counts[: n_states - discrete[name].is_pooled]):
                found[j] = Dependency(names[j], name, counts)
    return [found[j] for j in sorted(found)]


def _crossed(first: Array, second: Array, n_first: int, n_second: int) -> Floats:
    both = (first >= 0) & (second >= 0)
    cells = first[both].astype(np.intp) * n_second + second[both]
    return np.bincount(cells, minlength=n_first * n_second).reshape(n_first, n_second).astype(np.float64)


def _is_function(counts: Floats) -> bool:
    """Each state's first row is free. The others must all agree with it, against the odds."""
    if (np.count_nonzero(counts, axis=1) > 1).any() or not counts.any():
        return False
    repeats = np.maximum(counts - 1, 0).sum(axis=0)
    shares = np.maximum(counts.sum(axis=0), 1) / counts.sum()
    return bool(-repeats @ np.log(shares) >= CLEAR_NATS)


def find_exclusive(names: list[str], coded: Coded) -> list[list[str]]:
    """Groups of these two-state columns, of which no row has more than one in its second state."""
    if len(names) < 2:
        return []
    codes = np.array([coded.column(name) for name in names])
    is_set = (codes[:, :_ROWS] == 1).astype(np.float32)
    is_seen = (codes[:, :_ROWS] >= 0).astype(np.float32)
    apart = is_set @ is_set.T == 0
    shares = is_set.sum(axis=1) / np.maximum(is_seen.sum(axis=1), 1)
    is_free = (shares > 0) & apart.any(axis=1)
    groups = []
    for first in np.argsort(-shares, kind="stable").tolist():
        group = [first]
        candidates = np.flatnonzero(is_free & apart[first]) if is_free[first] else np.empty(0, np.intp)
        # Dummies of one column stand side by side, and a rare one may fit another column's by chance.
        for j in sorted(
            candidates.tolist(), key=lambda j: (shares[j] * is_set.shape[1] < _CLEAR_CLASHES, abs(j - first))
        ):
            clashes = shares[j] * float((is_set[group] @ is_seen[j]).sum())
            is_next = clashes >= _SOME_CLASHES and min(abs(j - member) for member in group) == 1
            completes = len(group) > 1 and (is_next or shares[group].sum() >= _NEARLY_COMPLETE)
            if (clashes >= _CLEAR_CLASHES or completes) and ((codes[[*group, j]] == 1).sum(axis=0) <= 1).all():
                group.append(j)
        if len(group) > 1:
            is_free[group] = False
            groups.append([names[j] for j in sorted(group)])
    return groups
