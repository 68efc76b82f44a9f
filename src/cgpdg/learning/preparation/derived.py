"""Columns that were worked out from numbers: products, powers and logarithms, and the bands that a number falls in."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.coding import Bands, Product, Sum
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.inference.rules import as_numbers, solved
from cgpdg.learning.preparation.atoms import FEWEST_ROWS
from cgpdg.learning.preparation.regularities import CLEAR_NATS, MOST_NUMBERS, roundest
from cgpdg.tables.coded import Coded

_ROWS = 512  # on which formulas are fitted, before every row must keep them
_ENOUGH_ROWS = 20
_MOST_FACTORS = 3
_UNEXPLAINED = 0.02  # of a logarithm's variance, past which a fit is no formula
_PRECISION = 2e-6  # of a number and of its column's spread: it was worked out in single precision, or printed so
_COARSEST = 0.2  # of a column's spread, for its step: any formula fits a coarser one
_BASES = math.e, 10.0, 2.0
_INSIDE = 0.9, 1.645  # the share of a normal within so many standard deviations
_DOUBLE = 1e-10  # of the numbers: a rule's constant has twelve digits, and an interval must not miss by the rest
_MOST_BANDS = 20
_SCREENED = 64  # rows, on which most candidates already fail


def find_products(variables: Mapping[str, Variable], coded: Coded, taken: Collection[str]) -> dict[str, Product]:
    """Each number that is not `taken` and is a product of others, none of which is itself such a product."""
    numbers = {name: as_numbers(variable, coded.column(name)) for name, variable in variables.items()}
    names = [name for name, cells in numbers.items() if len(np.unique(cells[:_ROWS][cells[:_ROWS] > 0])) > 2]
    names += [name for name in numbers if isinstance(variables[name], Continuous) and name not in names]
    if not 2 <= len(names) <= MOST_NUMBERS:
        return {}
    table = np.array([numbers[name][:_ROWS] for name in names])
    logs = {offset: _logs(table + offset) for offset in (0.0, 1.0)}
    found: list[tuple[str, Product]] = []
    for i, name in reversed(list(enumerate(names))):  # a derived column tends to follow its sources
        variable = variables[name]
        if isinstance(variable, Continuous) and name not in taken:
            guesses = (_with_factor(guess, name, variable, numbers) for guess in _guesses(names, i, table[i], logs))
            found += [(name, product) for product in guesses if product]
    found.sort(key=lambda pair: _awkwardness(variables[pair[0]], pair[1]))
    products: dict[str, Product] = {}
    for name, product in found:
        is_term = any(name in known.terms for known in products.values())
        if name not in products and not is_term and products.keys().isdisjoint(product.terms):
            products[name] = product
    return products


def _awkwardness(variable: Variable, product: Product) -> tuple[bool, bool, bool, int]:
    """Of several ways round, draws keep best the one that is not rounded, or else has no quotient or root."""
    is_rounded = isinstance(variable, Continuous) and variable.step > 0
    return is_rounded, not product.base, any(p < 0 or p % 1 for _, p in product.powers), len(product.powers)


def _logs(numbers: Floats) -> Floats:
    return np.log(np.where(numbers > 0, numbers, np.nan))


def _guesses(names: list[str], own: int, cells: Floats, logs: Mapping[float, Floats]) -> Iterator[Product]:
    """Products with no factor yet, from regressions of the cells and of their logarithms on the others' logarithms."""
    for offset, table in logs.items():
        others = table.copy()
        others[own] = np.nan
        for target, bases in ((cells, _BASES), (logs[0.0][own], (None,))):
            for terms, slopes in _close_fits(target, others, 1 if offset else _MOST_FACTORS):
                for base in bases:
                    exact = slopes * (math.log(base) if base else 1)
                    halves = np.round(2 * exact) / 2
                    if halves.any() and np.abs(exact - halves).max() < 0.05:
                        powers = sorted((j, power) for j, power in zip(terms, halves.tolist(), strict=True) if power)
                        yield Product(1.0, tuple((names[j], power) for j, power in powers), offset, base)


def _close_fits(target: Floats, table: Floats, most: int) -> Iterator[tuple[list[int], Floats]]:
    """Forward selection among the table's rows. It gives each that fits alone, and the first few that do together."""
    terms: list[int] = []
    is_seen = ~np.isnan(target)
    while len(terms) < most + (most > 1) and is_seen.sum() >= _ENOUGH_ROWS:  # a first pick may prove needless
        design = np.array([np.ones(len(target)), *table[terms]])[:, is_seen].T
        basis = np.linalg.qr(design)[0]
        rest = target[is_seen] - basis @ (basis.T @ target[is_seen])
        cells = table[:, is_seen]
        shown = ~np.isnan(cells)
        counts = np.maximum(shown.sum(axis=1, keepdims=True), 1)
        cells = np.where(shown, cells - np.nansum(cells, axis=1, keepdims=True) / counts, 0.0)
        cells = (cells - cells @ basis @ basis.T) * shown
        scale = np.square(cells).sum(axis=1) * (shown @ np.square(rest)) + np.finfo(float).tiny
        explained = np.square(cells @ rest) / scale * (counts[:, 0] >= _ENOUGH_ROWS)
        explained[terms] = 0.0
        close = np.flatnonzero((explained > 1 - 10 * _UNEXPLAINED) & (not terms))
        best = int(explained.argmax())
        if explained[best] < _UNEXPLAINED:
            return
        for j in dict.fromkeys([best, *close.tolist()]):
            rows = is_seen & ~np.isnan(table[j])
            design = np.array([np.ones(len(target)), *table[[*terms, j]]])[:, rows].T
            slopes = np.linalg.lstsq(design, target[rows])[0]
            if np.var(target[rows] - design @ slopes) < _UNEXPLAINED * np.var(target[rows]):
                yield [*terms, j], slopes[1:]
        terms.append(best)
        is_seen = is_seen & ~np.isnan(table[best])


def _with_factor(guess: Product, name: str, variable: Continuous, numbers: Mapping[str, Floats]) -> Product | None:
    """The product with the roundest factor under which every row comes out as it was recorded, if there is one."""
    rows = ~np.isnan(numbers[name] + sum(numbers[term] for term in guess.terms))
    cells = numbers[name][rows]
    if len(np.unique(cells)) < FEWEST_ROWS or variable.step > _COARSEST * cells.std():
        return None
    bare = solved(replace(guess, base=None), name, name, variable, numbers)[rows]
    slack = variable.step / 2 + _PRECISION * (np.abs(cells) + cells.std())
    with np.errstate(all="ignore"):
        ends = np.array([guess.base**end if guess.base else end for end in (cells - slack, cells + slack)])
        lows, highs = np.sort(ends / bare, axis=0)
    low, high = float(lows.max()), float(highs.min())
    return replace(guess, factor=roundest(low, high)) if 0 < low <= high < math.inf else None


def noise_of(variables: Mapping[str, Variable], coded: Coded, name: str, rule: Sum | Product) -> float:
    """How far a number is recorded from what its rule gives, as the standard deviation of a normal."""
    variable = variables[name]
    assert isinstance(variable, Continuous)
    numbers = {other: as_numbers(variables[other], coded.column(other)) for other in (name, *rule.terms)}
    errors = np.abs(solved(rule, name, name, variable, numbers) - numbers[name])
    share, score = _INSIDE
    noise = np.quantile(errors[~np.isnan(errors)], share) / score if not np.isnan(errors).all() else 0.0
    return float(f"{max(noise, _DOUBLE * np.nanmean(np.abs(numbers[name]))):.2g}")


def find_bands(
    variables: Mapping[str, Variable], coded: Coded, derived: Collection[str]
) -> dict[str, tuple[Bands, ...]]:
    """For each number, the discrete columns whose states each have a band of it. One that is `derived` comes last."""
    names = sorted((n for n, v in variables.items() if isinstance(v, Continuous)), key=lambda name: name in derived)
    left = [n for n, v in variables.items() if isinstance(v, Discrete) and len(v.states) <= _MOST_BANDS]
    found: dict[str, tuple[Bands, ...]] = {}
    for name in names if len(names) <= MOST_NUMBERS and left else ():
        cells = coded.column(name)
        rows = np.flatnonzero(~np.isnan(cells))
        few = rows[:_SCREENED][cells[rows[:_SCREENED]].argsort()]
        for other in list(left):
            codes = coded.column(other)
            states = codes[few][codes[few] >= 0]
            if np.count_nonzero(np.diff(states)) < max(len(set(states.tolist())), 1):
                both = rows[codes[rows] >= 0]
                if bands := _bands(other, variables[name], cells[both], codes[both]):
                    found[name] = (*found.get(name, ()), bands)
                    left.remove(other)
    return found


def _bands(name: str, variable: Variable, cells: Floats, codes: Ints) -> Bands | None:
    assert isinstance(variable, Continuous)
    order = cells.argsort()
    values = variable.snap(cells[order])
    firsts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    states = codes[order][firsts].tolist()
    counts = np.diff(firsts, append=len(cells))
    if len(states) < 2 or len(set(states)) < len(states) or counts.min() < FEWEST_ROWS:
        return None
    lasts, nexts = values[firsts[1:] - 1], values[firsts[1:]]
    # The log of the number of ways to order the rows' states, less that for the bands, is at least about this.
    nats = -counts @ np.log(counts / len(cells)) - len(states) * math.log(len(cells))
    if nats < CLEAR_NATS or (lasts == nexts).any():
        return None
    cuts = map(_turn_of_month if variable.dates else roundest, lasts.tolist(), nexts.tolist())
    return Bands(name, tuple(cuts), tuple(states))


def _turn_of_month(last: float, following: float) -> float:
    """The first day of the later date's month if that parts the two, and else the roundest day that does."""
    first = np.datetime64(math.floor(following), "D").astype("M8[M]").astype("M8[D]").astype(float)
    return float(first) if first > last else roundest(last, following)
