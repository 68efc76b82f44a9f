"""The atoms, ranges and scales of a table's continuous columns, chosen on a sample of its rows."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.core.coding import Coding, Range, flag_name
from cgpdg.core.variables import Continuous, Variable
from cgpdg.inference.scales import Scale
from cgpdg.learning.data.source import Chunk
from cgpdg.learning.preparation.atoms import far_cut, find_atoms
from cgpdg.learning.preparation.heaps import find_heaps

_FEWEST_ROWS = 20  # below these, nothing can be told of a column's shape
_ROWS_FOR_SCALES = 2000
_FAR = 4.5  # standard deviations to a bound that no mass reaches
_BEND_LEVELS = (0.03, 0.1, 0.3, 0.6, 0.9, 1.0)  # the shares of the rows that a logarithm may take in
_BOTH_LEVELS = (0.03, 0.1, 0.25, 0.45)
_CLEAR_NATS = 6.0  # over all the rows
_MOST_NEIGHBOURS = 6  # numbers that a column is regressed on
_MOST_GROUPS = 40  # states likewise

FOR_MIXTURES = 0.1
FOR_ONE_GAUSSIAN = 0.03
"""The gain in nats a row for which a scale may bend linear relations. A mixture can fit mild skew by itself."""


def choose_codings(
    variables: Mapping[str, Variable],
    sample: Chunk,
    least_gain: float,
    linear: Collection[str],
    *,
    split: bool,
    piled: Collection[str] = (),
) -> dict[str, Coding]:
    """A coding for each continuous variable. Those in `linear` keep their scale, and have atoms only at their ends
    unless they are `piled`.

    `split` parts all far groups and gives heaps their room, where a plain Gaussian's weights are not there to be read.
    """
    coded, weights = sample[0], sample[1][: sample[0].n_rows]
    states = coded.codes[:, : coded.n_rows]
    columns = {
        name: _Parted(
            variable,
            coded.column(name),
            weights,
            name in linear,
            name in linear and name not in piled,
            None if split else states,
            flag_name(name) not in variables,
        )
        for name, variable in variables.items()
        if isinstance(variable, Continuous)
    }
    bent = {name: best for name, column in columns.items() if (best := column.best([], least_gain)) is not None}
    if bent:
        neighbours = _Neighbours(columns, bent, sample)
        bent = {name: best for name in bent if (best := columns[name].best(neighbours.of(name), least_gain))}
    return {name: column.coding(bent.get(name), split) for name, column in columns.items()}


class _Parted:
    """One column of the sample, parted into its atoms, a far group if it has one, and the main range."""

    def __init__(
        self,
        variable: Continuous,
        cells: Floats,
        weights: Floats,
        is_linear: bool,
        ends_only: bool,
        states: Ints | None,
        may_flag: bool,
    ) -> None:
        """A far group that one of the columns of `states` picks out is left to that column."""
        self.is_linear = is_linear
        seen = ~np.isnan(cells)
        values, positions = np.unique(cells[seen], return_inverse=True)
        counts = np.bincount(positions, weights[seen], len(values)).astype(np.float64)
        self.is_usable = counts.sum() >= _FEWEST_ROWS and len(values) > 1
        self.is_usable &= bool(((values >= variable.low) & (values <= variable.high)).all())
        self.atoms = find_atoms(variable, values, counts, ends_only=ends_only) if self.is_usable and may_flag else []
        self.variable = replace(variable, coding=Coding((Range(),), tuple(self.atoms)))
        is_free = ~np.isin(variable.snap(values), self.atoms)
        cut = far_cut(values[is_free], counts[is_free]) if self.is_usable and may_flag and not is_linear else None
        if cut is not None and states is not None and any(_parts(column[seen], cells[seen] > cut) for column in states):
            cut = None
            self.is_linear = True
        cuts = [] if cut is None else [self._between_cells(cut, values[is_free])]
        self.edges = [self._edge(variable.low, -1), *cuts, self._edge(variable.high, 1)]
        free = np.where(np.isin(variable.snap(cells), self.atoms), np.nan, cells)
        self.groups = [np.where((low < free) & (free < high), free, np.nan) for low, high in pairwise(self.edges)]
        self.is_usable &= sum(np.count_nonzero(~np.isnan(g)) for g in self.groups) == np.count_nonzero(~np.isnan(free))
        self.main = int(np.argmax([weights @ ~np.isnan(group) for group in self.groups]))
        self._rows = np.flatnonzero(~np.isnan(self.groups[self.main]))[:_ROWS_FOR_SCALES]
        self._weights = weights

    def best(self, regressors: list[Floats], least_gain: float) -> Range | None:
        """The bent scale under which a regression on these fits best, if it is clearly better than the plain one."""
        if self.is_linear or not self.is_usable or not self._candidates:
            return None
        design = np.column_stack([np.ones(len(self._rows)), *(column[self._rows] for column in regressors)])
        kept = ~np.isnan(design).any(axis=1)
        weights = self._weights[self._rows][kept]
        if weights.sum() < _FEWEST_ROWS:
            return None
        roots = np.sqrt(weights / weights.sum())[:, None]
        gaussians, log_slopes = (found[kept] for found in self._scaled)
        targets = (gaussians - gaussians.mean(axis=0)) * roots
        residuals = targets - design[kept] * roots @ np.linalg.lstsq(design[kept] * roots, targets, rcond=1e-8)[0]
        variances = np.square(residuals).sum(axis=0) + 1e-16 * np.square(targets).sum(axis=0) + np.finfo(float).tiny
        scores = roots[:, 0] ** 2 @ log_slopes - np.log(variances) / 2
        # A scale pays for the share of the rows that it bends, so a mild one that only stops a leak comes cheap.
        is_bent = log_slopes > 0
        scores[1:] -= least_gain * np.sqrt(is_bent.mean(axis=0)[1:]) + _CLEAR_NATS / weights.sum()
        return self._candidates[best - 1] if (best := int(scores.argmax())) else None

    def coding(self, bent: Range | None, may_heap: bool) -> Coding:
        """With this scale for the main range, or else the plain one."""
        if not self.is_usable:
            return Coding()
        numbers = self._numbers(self.main)
        reach = _FAR * numbers.std()
        is_far = self.edges[0] < numbers.mean() - reach and numbers.mean() + reach < self.edges[-1]
        ranges = [self._plain(i) for i in range(len(self.groups))]
        if bent:
            # Near the median, the Gaussian is the number itself.
            middle = _rounded(float(np.median(numbers)), float(np.median(numbers)) - numbers.min() or numbers.std())
            middle = float(np.clip(middle, numbers.min(), numbers.max()))
            scale = Scale(self.variable, bent)
            factor = math.exp(-scale.log_slope(np.array(middle)))
            ranges[self.main] = replace(bent, shift=middle - factor * float(scale.inward(middle)), factor=factor)
        if may_heap and not self.is_linear:
            weights = self._weights[~np.isnan(self.groups[self.main])]
            heaps = find_heaps(Scale(self.variable, ranges[self.main]), numbers, weights)
            ranges[self.main] = replace(ranges[self.main], heaps=heaps)
        if is_far and not (bent or self.atoms or len(ranges) > 1 or ranges[0].heaps):
            return Coding()
        gaussians = [Scale(self.variable, part).inward(self._numbers(i)) for i, part in enumerate(ranges)]
        for i in (i for i in range(len(ranges)) if i != self.main):  # both groups share one Gaussian
            factor = float(gaussians[self.main].std() / gaussians[i].std())
            shift = float(gaussians[self.main].mean() - factor * gaussians[i].mean())
            ranges[i] = replace(ranges[i], shift=shift, factor=factor)
        return Coding(tuple(ranges), tuple(self.atoms))

    def on(self, part: Range) -> Floats:
        """All the sample's cells in the main range, on a scale."""
        return Scale(self.variable, part).inward(self.groups[self.main])

    def _numbers(self, group: int) -> Floats:
        return self.groups[group][~np.isnan(self.groups[group])]

    def _edge(self, bound: float, outward: int) -> float:
        """Where the numbers that are not atoms end, before rounding."""
        step = self.variable.step
        while (
            step and float(self.variable.snap(bound)) in self.atoms and self.variable.low <= bound <= self.variable.high
        ):
            bound -= outward * step
        return bound + outward * step / 2

    def _between_cells(self, cut: float, values: Floats) -> float:
        """A round number near the middle of a gap, on the edge of a cell."""
        cut = _rounded(cut, float(np.abs(values - cut).min()))
        return float(self.variable.snap(cut)) + self.variable.step / 2

    def _plain(self, group: int) -> Range:
        """The scale that is linear on all the group's rows, but for a cell at an end, which also takes the tail."""
        numbers = self._numbers(group)
        low, high = self.edges[group : group + 2]
        least = self.variable.step / (2 if self.is_linear else 1)
        reaches = [
            max(_floored(min(gap, float(numbers.std()))), least) for gap in (numbers.min() - low, high - numbers.max())
        ]
        return _bent(low, high, *reaches)

    @cached_property
    def _candidates(self) -> list[Range]:
        return list(dict.fromkeys(self._bends())) if len(self._rows) > 1 else []

    def _bends(self) -> Iterator[Range]:
        low, high = self.edges[self.main : self.main + 2]
        if math.isinf(low) and math.isinf(high):
            return
        plain = self._plain(self.main)
        numbers = np.sort(self.groups[self.main][self._rows])

        def reaches(level: float) -> tuple[float, float]:
            i = int(level * (len(numbers) - 1))
            return _floored(numbers[i] - low), _floored(high - numbers[-1 - i])

        for below, above in map(reaches, _BEND_LEVELS):
            if math.isfinite(low):
                yield _bent(low, high, below, high - plain.high_bend if math.isfinite(high) else 0.0)
            if math.isfinite(high):
                yield _bent(low, high, plain.low_bend - low if math.isfinite(low) else 0.0, above)
        if math.isfinite(high - low):
            yield from (_bent(low, high, *reaches(level)) for level in _BOTH_LEVELS)

    @cached_property
    def _scaled(self) -> tuple[Floats, Floats]:
        """By row and scale, the plain one first: the Gaussians, and the logs of the slopes."""
        numbers = self.groups[self.main][self._rows]
        # At the centres of its cells alone, a scale could gain from the grid.
        numbers = numbers + self.variable.step * (np.random.default_rng(0).uniform(0.01, 0.99, len(numbers)) - 0.5)
        scales = [Scale(self.variable, part) for part in (self._plain(self.main), *self._candidates)]
        return np.array([s.inward(numbers) for s in scales]).T, np.array([s.log_slope(numbers) for s in scales]).T


class _Neighbours:
    """What a column's scale is judged beside: the numbers most related to it, on both their scales, and the states."""

    def __init__(self, columns: Mapping[str, _Parted], bent: Mapping[str, Range], sample: Chunk) -> None:
        self._names = list(columns)
        self._columns = columns
        self._bent = bent
        self._plain = [_standard(column.groups[column.main]) for column in columns.values()]
        ranks = [
            np.where(np.isnan(c), np.nan, c.argsort().argsort()) for c in (c[:_ROWS_FOR_SCALES] for c in self._plain)
        ]
        self._ranks = np.nan_to_num([_standard(column) for column in ranks]).astype(np.float32)
        codes = sample[0].codes[:, : sample[0].n_rows]
        few = [column for column in codes[: 2 * _MOST_GROUPS] if column.max() < _MOST_GROUPS // 4]
        most = min(_MOST_GROUPS, sample[0].n_rows // _FEWEST_ROWS)
        self._groups = [1.0 * (column == state) for column in few for state in range(1, column.max() + 1)][:most]

    def of(self, name: str) -> list[Floats]:
        own = self._names.index(name)
        strengths = np.abs(self._ranks @ self._ranks[own])
        seen = ~np.isnan(self._plain[own])
        enough = max(seen.sum() / 3, _FEWEST_ROWS)
        most = min(_MOST_NEIGHBOURS, 1 + int(seen.sum()) // _FEWEST_ROWS)
        regressors = self._groups[: int(seen.sum()) // _FEWEST_ROWS]
        for j in [j for j in np.argsort(-strengths)[: most + 1].tolist() if j != own]:
            if (both := seen & ~np.isnan(self._plain[j])).sum() >= enough:
                seen = both
                regressors.append(self._plain[j])
                if part := self._bent.get(self._names[j]):
                    regressors.append(_standard(self._columns[self._names[j]].on(part)))
        return regressors


def _parts(codes: Ints, is_above: Bools) -> bool:
    """Whether no state is on both sides."""
    return bool((np.intersect1d(codes[is_above], codes[~is_above]) < 0).all() and (codes >= 0).mean() > 1 / 2)


def _bent(low: float, high: float, below: float, above: float) -> Range:
    """A range whose bends are so far from its ends."""
    low_bend = low + below if math.isfinite(low) else low
    high_bend = high - above if math.isfinite(high) else high
    if low_bend > high_bend:
        low_bend = high_bend = low_bend if below < above else high_bend
    return Range(float(low), float(high), float(low_bend), float(high_bend))


def _standard(cells: Floats) -> Floats:
    seen = cells[~np.isnan(cells)]
    return (cells - seen.mean()) / (seen.std() or 1.0) if len(seen) else cells


def _floored(distance: float) -> float:
    """Cut to two digits, so that a saved scale holds no row's own number."""
    if not 0 < distance < math.inf:
        return distance
    unit = 10.0 ** (math.floor(math.log10(distance)) - 1)
    return math.floor(distance / unit) * unit


def _rounded(number: float, spread: float) -> float:
    """To about a tenth of `spread`."""
    return round(number, 1 - math.floor(math.log10(spread)))
