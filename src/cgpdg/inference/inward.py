"""Evidence on the columns that users see, as evidence on the Gaussians and flags that the engine holds."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.coding import Coding, flag_name
from cgpdg.core.variables import Continuous, Variable
from cgpdg.engine.layout import MISSING
from cgpdg.inference.scales import SINGLE, scales_of
from cgpdg.tables.coded import Coded

LOG_STRAY = math.log(1e-6)
"""The score of a cell that its column cannot hold. It stays finite, so that the rest of its row is still answered."""


class InnerRows(NamedTuple):
    """Inner evidence. The likelihood of an outer row is the sum over those that it owns, each times its factor.

    A row owns one, unless it has an interval that takes in part of one range and something else as well.
    """

    coded: Coded
    owners: Ints
    log_factors: Floats

    @property
    def is_simple(self) -> bool:
        """Whether each row has one term, and none is ruled out."""
        return bool((np.diff(self.owners) > 0).all() and (self.log_factors > -np.inf).all())


def inward(variables: Mapping[str, Variable], coded: Coded) -> InnerRows:
    """The inner evidence of some rows, which are left as they are."""
    own = {name: v for name in coded.continuous if isinstance(v := variables.get(name), Continuous)}
    log_factors = np.zeros(coded.n_rows)
    changed = {name: v for name, v in own.items() if v.coding and _changes(v.coding, coded.column(name))}
    if changed:
        flags = [flag_name(name) for name, variable in changed.items() if variable.has_flag]
        coded = replace(coded.widened(flags), values=coded.values.copy())
    for name, variable in changed.items():
        parts, coded.column(name)[:], logs = inner_cells(variable, coded.column(name))
        log_factors += logs
        if variable.has_flag:
            np.copyto(coded.column(flag_name(name)), parts, where=parts != MISSING)
    for name in (name for name, variable in own.items() if variable.is_censored):
        coded = _with_ends_as_intervals(coded, name, own[name])
    terms = InnerRows(coded, np.arange(coded.n_rows), log_factors)
    for name in coded.intervals:
        if name in own and not own[name].is_gaussian:
            terms = _with_intervals(terms, name, own[name])
    return terms


def inner_cells(variable: Continuous, cells: Floats) -> tuple[Array, Floats, Floats]:
    """For each number: its flag's state, its Gaussian's value, and the log of the factor on their likelihood."""
    coding = variable.coding or Coding()
    is_stray = (cells < coding.bulk[0]) | (cells > coding.bulk[1])
    numbers = np.where(is_stray, np.nan, cells)
    parts = np.full(len(cells), MISSING, np.int32)
    logs = np.zeros(len(cells))
    if not coding.ranges:
        return parts, numbers, np.where(is_stray, LOG_STRAY, 0.0)
    # A number past a bound says as much as the bound does.
    is_past = (numbers <= variable.low - variable.step / 2) | (numbers >= variable.high + variable.step / 2)
    is_past &= (numbers != variable.low) & (numbers != variable.high)
    np.copyto(numbers, np.clip(numbers, variable.low, variable.high), where=is_past)
    for i, atom in enumerate(coding.atoms):
        parts[np.abs(numbers - atom) <= (variable.step / 2 or SINGLE * abs(atom))] = len(coding.ranges) + i
    gaussians = np.full(len(cells), np.nan)
    for i, scale in enumerate(scales_of(variable)):
        rows = np.flatnonzero((parts == MISSING) & (numbers > scale.range.low) & (numbers < scale.range.high))
        parts[rows] = i
        gaussians[rows] = scale.inward(numbers[rows])
        logs[rows] = scale.log_slope(numbers[rows])
    is_lost = (parts == MISSING) & ~np.isnan(cells)
    return parts, gaussians, logs + LOG_STRAY * (is_past | is_lost)


def outer_cells(variable: Continuous, parts: Array | None, gaussians: Floats) -> Floats:
    """The numbers that the states of a flag, if there is one, and the values of a Gaussian stand for."""
    scales = scales_of(variable)
    if parts is None or variable.coding is None:
        return scales[0].outward(gaussians)
    numbers: Floats = np.array([math.nan] * len(scales) + list(variable.coding.atoms))[parts]
    for i, scale in enumerate(scales):
        numbers[parts == i] = scale.outward(gaussians[parts == i])
    return numbers


def seen_draws(
    variables: Mapping[str, Variable], draws: Mapping[str, Array], coded: Coded, rows: Ints
) -> dict[str, Array]:
    """Inner draws for some rows, as the values that are seen. A cell that was given stays as it is."""
    columns = {name: draws[name] for name in variables}
    for name, variable in variables.items():
        if isinstance(variable, Continuous) and not variable.is_gaussian:
            numbers = outer_cells(variable, draws[flag_name(name)] if variable.has_flag else None, draws[name])
            given = given_numbers(coded, name)[rows]
            columns[name] = np.where(np.isnan(given), numbers, given)
    return columns


def given_numbers(coded: Coded, name: str) -> Floats:
    """A continuous variable's cells, which are all NaN if it has no column."""
    return coded.column(name) if name in coded.continuous else np.full(coded.n_rows, np.nan)


def _changes(coding: Coding, cells: Floats) -> bool:
    """Whether some cell differs from its Gaussian, or has a flag."""
    if not coding.is_plain:
        return True
    low, high = coding.bulk
    for part in coding.ranges:
        low = max(low, part.low_bend)
        high = min(high, part.high_bend)
    return bool((low > -math.inf and (cells < low).any()) or (high < math.inf and (cells > high).any()))


def _with_ends_as_intervals(coded: Coded, name: str, variable: Continuous) -> Coded:
    """A value at a bound stands for all of the Gaussian that lies beyond it. One past a bound is impossible."""
    cells = coded.values[coded.continuous[name]]
    at_ends = (cells <= variable.low) | (cells >= variable.high)
    if not at_ends.any():
        return coded
    ends = np.where(at_ends, cells, coded.intervals.get(name, np.full((2, len(cells)), np.nan)))
    coded = replace(coded, values=coded.values.copy(), intervals={**coded.intervals, name: ends})
    coded.values[coded.continuous[name], at_ends] = np.nan
    return coded


def _with_intervals(terms: InnerRows, name: str, variable: Continuous) -> InnerRows:
    """Each interval becomes a term for the parts that lie wholly in it, and one for each range that it cuts."""
    coded = terms.coded.widened([flag_name(name)] * variable.has_flag)
    lows, highs = coded.intervals[name][:, : coded.n_rows]
    is_interval = ~np.isnan(lows)
    scales = scales_of(variable)
    ends = np.array([(scale.at_least(lows), scale.at_most(highs)) for scale in scales])
    is_whole = (ends[:, 0] == -np.inf) & (ends[:, 1] == np.inf)
    is_cut = (ends[:, 0] < ends[:, 1]) & ~is_whole
    atoms = np.array(variable.coding.atoms if variable.coding else ())[:, None]
    inside = np.vstack([is_whole, (lows <= atoms) & (atoms <= highs)])
    # An interval with nothing in it keeps its first term, which is impossible.
    rows, kinds = np.nonzero(np.vstack([inside.any(axis=0) | ~is_cut.any(axis=0), is_cut]).T)
    split = coded.take(rows)
    cuts = np.flatnonzero(kinds)
    split.intervals[name][:] = np.nan
    split.intervals[name][:, cuts] = ends[kinds[cuts] - 1, :, rows[cuts]].T
    if not cuts.size:
        del split.intervals[name]
    wholes = np.flatnonzero((kinds == 0) & is_interval[rows])
    is_empty = ~inside[:, rows[wholes]].any(axis=0)
    log_factors = terms.log_factors[rows]
    log_factors[wholes[is_empty]] = -np.inf
    if variable.has_flag:
        flags = split.column(flag_name(name))
        flags[cuts] = kinds[cuts] - 1
        wholes = wholes[~is_empty & ~inside[:, rows[wholes]].all(axis=0)]
        flags[wholes] = split.add_soft(np.where(inside[:, rows[wholes]].T, 0.0, -np.inf))
    return InnerRows(split, terms.owners[rows], log_factors)
