"""Rules between columns, kept in draws and imputed cells where Gaussians and rounding alone would not."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.core.coding import Bands, Coding, Product, Sum
from cgpdg.core.variables import Continuous, Discrete, Variable

_TRADING_ROUNDS = 100
_LONGEST_CHAIN = 4  # of bounds, each of which may undo the one below it
PRINTED = 1e-6
"""The share of a number that seven digits, or single precision, may lose."""


def mend_draws(variables: Mapping[str, Variable], draws: Mapping[str, Array], free: Collection[str]) -> None:
    """Make draws for one case keep the rules, in place. The variables that are `free` were not given."""
    _trade(variables, draws, free)
    mend(variables, draws, {name: np.broadcast_to(True, len(draws[name])) for name in free}, drawn=True)


def mend(
    variables: Mapping[str, Variable], columns: Mapping[str, Array], free: Mapping[str, Bools], drawn: bool
) -> None:
    """Move the `free` numbers of some rows, in place, as little as the rules need. A draw is mirrored in its bound."""
    codings = codings_of({name: variables[name] for name in columns})
    banded = [(name, own) for name, coding in codings.items() for own in coding.bands if own.name in columns]
    for name, bands in banded:
        if name in free and not codings[name].equals:
            # A drawn state is as sound as a drawn number, and other rules may hold it. A mode is not.
            is_firm = drawn or bands.name not in free or ~free[bands.name]
            _keep_in_band(variables[name], columns[name], free[name] & is_firm, bands, columns[bands.name], drawn)
    bounds = [(name, top) for name, coding in codings.items() for top in coding.at_most if top in columns]
    for _ in range(_LONGEST_CHAIN):
        moved = [_keep_below(variables, columns, free, name, top, drawn) for name, top in bounds]
        if not any(moved):
            break
    rules = {n: c.equals for n, c in codings.items() if c.equals and all(term in columns for term in c.equals.terms)}
    products = {name: rule for name, rule in rules.items() if isinstance(rule, Product)}
    for name, product in products.items():
        _keep_factors(variables, columns, free, name, product)
    for name, rule in rules.items():
        if isinstance(rule, Sum):
            _keep_total(variables, columns, free, name, rule)
    for name in (name for name in products if name in free):
        _fill_from(variables, columns, free[name], name, products[name], name)
    for name, bands in (pair for pair in banded if pair[1].name in free):
        numbers = as_numbers(variables[name], columns[name])
        rows = np.flatnonzero(free[bands.name] & ~np.isnan(numbers))
        columns[bands.name][rows] = banded_states(bands, numbers[rows])


def banded_states(bands: Bands, numbers: Floats) -> Ints:
    """The state of each number's band."""
    return np.take(bands.states, np.searchsorted(bands.cuts, numbers, "right"))


def codings_of(variables: Mapping[str, Variable]) -> dict[str, Coding]:
    """Those of the variables that have one."""
    return {name: v.coding for name, v in variables.items() if isinstance(v, Continuous) and v.coding}


def solved(rule: Sum | Product, owner: str, name: str, variable: Continuous, numbers: Mapping[str, Floats]) -> Floats:
    """The `owner` of a rule or one of its terms, from all the others. It is NaN where they leave that open."""
    with np.errstate(all="ignore"):
        if isinstance(rule, Sum):
            weights = {owner: -1.0} | dict(rule.weights)
            rest = sum(weight * numbers[term] for term, weight in weights.items() if term != name)
            found = -(rule.constant + np.asarray(rest)) / weights[name]
        else:
            found = _solved_product(rule, owner, name, variable, numbers)
    return np.where(np.isfinite(found), found, np.nan)


def _solved_product(rule: Product, owner: str, name: str, variable: Continuous, numbers: Mapping[str, Floats]) -> Array:
    rest = np.asarray(rule.factor * math.prod((numbers[n] + rule.offset) ** p for n, p in rule.powers if n != name))
    if name == owner:
        return np.log(rest) / math.log(rule.base) if rule.base else rest
    own = (rule.base ** numbers[owner] if rule.base else numbers[owner]) / rest
    power = dict(rule.powers)[name]
    if power % 2 == 1:
        return np.asarray(np.sign(own) * np.abs(own) ** (1 / power) - rule.offset)
    root = own ** (1 / power)
    if power % 2 == 0 and variable.low + rule.offset < 0:  # of two roots, a number that is there keeps its side
        root = np.copysign(root, numbers[name] + rule.offset) if name in numbers else root * np.nan
    return np.asarray(root - rule.offset)


def _trade(variables: Mapping[str, Variable], draws: Mapping[str, Array], free: Collection[str]) -> None:
    """Among draws for one case, let one that passes its bound trade that number with another, where both then fit.

    Each column keeps its values, and so the distribution that the model's answers give it.
    """
    codings = codings_of(variables)
    bounded = [name for name, coding in codings.items() if coding.at_most and name in free and not coding.equals]
    for name in sorted(bounded, key=lambda name: -draws[name].sum()):  # a bound settles before those below it
        if tops := [draws[top] for top in codings[name].at_most if top in draws]:
            _exchange(draws[name], np.min(tops, axis=0))


def _exchange(values: Floats, tops: Floats) -> None:
    """Partners are sought just below the bound at first, and then ever farther down."""
    rng = np.random.default_rng(0)
    holders = values.argsort()
    ranked = values[holders]
    for reach in np.geomspace(1, max(len(values), 1), _TRADING_ROUNDS):
        places = np.flatnonzero(ranked > tops[holders])
        if not places.size:
            break
        n_below = ranked.searchsorted(tops[holders[places]], "right")
        others = n_below - 1 - (rng.random(len(places)) * np.minimum(reach, n_below)).astype(np.intp)
        fits = (others >= 0) & (tops[holders[others]] >= ranked[places])
        others, firsts = np.unique(others[fits], return_index=True)
        places = places[fits][firsts]
        holders[places], holders[others] = holders[others], holders[places]
    values[holders] = ranked


def _keep_below(
    variables: Mapping[str, Variable],
    columns: Mapping[str, Array],
    free: Mapping[str, Bools],
    name: str,
    top: str,
    drawn: bool,
) -> bool:
    """Lower one variable, or else raise the other. Gives whether any cell moved."""
    moved = False
    for own, other, sign in ((name, top, 1), (top, name, -1)):
        variable = variables[own]
        if own not in free or not isinstance(variable, Continuous):
            continue
        rows = np.flatnonzero(free[own] & (columns[name] > columns[top]))
        columns[own][rows] = _moved_back(variable, columns[own][rows], columns[other][rows], sign, drawn)
        moved |= bool(rows.size)
    return moved


def _moved_back(variable: Continuous, numbers: Floats, bound: Floats, sign: int, drawn: bool) -> Floats:
    """Numbers that are above their bound, if the sign is 1, or below it."""
    nearest = variable.snap(bound)
    nearest = variable.snap(np.where(sign * nearest > sign * bound, nearest - sign * variable.step, nearest))
    mirrored = 2 * bound - numbers
    # A mirror image that is out of bounds would make a pile at the bound.
    fits = drawn & (variable.low < mirrored) & (mirrored < variable.high)
    return np.where(fits, sign * np.minimum(sign * variable.snap(mirrored), sign * nearest), nearest)


def _keep_in_band(variable: Variable, cells: Array, is_free: Bools, bands: Bands, states: Array, drawn: bool) -> None:
    assert isinstance(variable, Continuous)
    edges = np.array([-np.inf, *bands.cuts, np.inf])
    for state, low, high in zip(bands.states, edges, np.nextafter(edges[1:], -np.inf), strict=False):
        # A mirror image may pass the band's other end.
        for sign, bound, mirrors in ((1, high, drawn), (-1, low, drawn), (1, high, False)):
            rows = np.flatnonzero(is_free & (states == state) & (sign * cells > sign * bound))
            cells[rows] = _moved_back(variable, cells[rows], np.full(len(rows), bound), sign, mirrors)


def _keep_factors(
    variables: Mapping[str, Variable], columns: Mapping[str, Array], free: Mapping[str, Bools], name: str, rule: Product
) -> None:
    """Where a product is given, its first free number makes it come out."""
    is_open = ~free[name] if name in free else np.ones(len(columns[name]), bool)
    for term in (term for term in rule.terms if term in free and isinstance(variables[term], Continuous)):
        _fill_from(variables, columns, is_open & free[term], name, rule, term)
        is_open &= ~free[term]


def _fill_from(
    variables: Mapping[str, Variable], columns: Mapping[str, Array], where: Bools, owner: str, rule: Product, name: str
) -> None:
    variable = variables[name]
    assert isinstance(variable, Continuous)
    numbers = {other: as_numbers(variables[other], columns[other]) for other in (owner, *rule.terms)}
    found = as_recorded(variable, solved(rule, owner, name, variable, numbers))
    np.copyto(columns[name], found, where=where & ~np.isnan(found))


def as_recorded(variable: Continuous, numbers: Floats) -> Floats:
    """On the column's grid, and just at an atom or a heap where only precision parts them from it."""
    snapped = variable.snap(numbers)
    for point in variable.coding.points if variable.coding else ():
        snapped = np.where(np.abs(snapped - point) <= PRINTED * abs(point) * (not variable.step), point, snapped)
    return snapped


def _keep_total(
    variables: Mapping[str, Variable], columns: Mapping[str, Array], free: Mapping[str, Bools], name: str, total: Sum
) -> None:
    """The total takes up what is left over or, where it is given, the largest free number, or else the free states."""
    weights = {name: -1.0} | dict(total.weights)
    terms = {term: weight * as_numbers(variables[term], columns[term]) for term, weight in weights.items()}
    excess = total.constant + np.sum(list(terms.values()), axis=0)
    movable = {term: v for term in weights if term in free and isinstance(v := variables[term], Continuous)}
    is_fixed = ~np.any([free[term] for term in movable], axis=0) & ~np.isnan(excess)
    for term in (term for term in weights if term in free and term not in movable):
        rows = np.flatnonzero(is_fixed & free[term])
        excess[rows] = _take_up(variables[term], columns[term], rows, weights[term], excess[rows])
    if not movable:
        return
    sizes = np.array([np.where(free[term], np.inf if term == name else np.abs(terms[term]), -1) for term in movable])
    chosen = np.where(np.isnan(excess) | (sizes.max(axis=0) < 0), -1, sizes.argmax(axis=0))
    for i, (term, variable) in enumerate(movable.items()):
        rows = np.flatnonzero(chosen == i)
        columns[term][rows] = variable.snap((terms[term] - excess)[rows] / weights[term])


def _take_up(variable: Variable, cells: Array, rows: Ints, weight: float, excess: Floats) -> Floats:
    """Give a discrete term, in some rows, the state that leaves least over. Gives what is left."""
    assert isinstance(variable, Discrete)
    terms = weight * as_numbers(variable, np.arange(len(variable.states)))
    left: Floats = (excess - terms[cells[rows]])[:, None] + np.nan_to_num(terms, nan=np.inf)
    cells[rows] = np.abs(left).argmin(axis=1)
    return left[np.arange(len(rows)), cells[rows]]


def as_numbers(variable: Variable, cells: Array) -> Floats:
    """Coded cells as numbers, with NaN for a gap, a stray, and a state that is not a number."""
    if isinstance(variable, Discrete):
        states = [state if isinstance(state, int | float) else np.nan for state in variable.states]
        return np.where(cells >= 0, np.array(states, np.float64)[np.maximum(cells, 0)], np.nan)
    low, high = (variable.coding or Coding()).bulk
    return np.where((cells < low) | (cells > high), np.nan, cells).astype(np.float64, copy=False)
