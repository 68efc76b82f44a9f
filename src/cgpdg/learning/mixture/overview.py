"""A first look at a sample of rows: each column's margin, how columns are related, and rough clusters."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri, xlogy

from cgpdg.core.arrays import Array, Floats, Ints, starts
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Continuous, Variable
from cgpdg.distributions.gaussian_algebra import variance_floor
from cgpdg.learning.data.profile import Profile, bulk
from cgpdg.learning.data.source import Chunk
from cgpdg.learning.estimation.k_means import k_means
from cgpdg.learning.mixture.common_factors import CommonFactors
from cgpdg.tables.coded import Coded

_MOST_LEVELS = 24  # of a discrete column, whose rarer states count as one
_MOST_BINS = 12  # of a continuous column
_MOST_BINS_IN_ALL = 4000  # relating them costs their square
_LEVELS_AT_ONCE = 2048
_ROWS_A_BIN = 10  # in the table of two binned columns
_NEGLIGIBLE = 0.01  # of the greatest emphasis
_JITTER = 0.05  # parts the centres that were drawn at equal rows
_K_MEANS_STEPS = 3  # rough clusters keep the members unlike each other
_ROWS_AT_ONCE = 4096
_CAUTION = 1e3  # raises the variance floor, which is all that bounds a spike or a collinear column
_STATE_DISTANCE = np.float32(2.0)  # between two states, in the standard deviations of a continuous column
FAR = 0.01
"""The least closeness of two clusters."""

Together = Sequence[Sequence[str]]
"""Groups of columns that must share their hidden variable."""


class Overview:
    """What the starting points of all members share. Columns are known by their position in `variables`."""

    def __init__(
        self, variables: Mapping[str, Variable], chunk: Chunk, together: Together = (), nested: Together = ()
    ) -> None:
        self._chunk = chunk
        coded, self.weights = chunk
        weights = self.weights[: coded.n_rows]
        profile = Profile.of_chunk(variables, *chunk)
        self.variables = dict(variables)
        self.together = [[list(variables).index(name) for name in group] for group in together]
        self.nested = [[list(variables).index(name) for name in group] for group in nested]
        """The columns of each place that a nested member keeps apart."""
        self.margins: dict[int, Floats] = {}
        """Each discrete column's frequencies."""
        self.centres, self.spreads, self.floors = np.zeros((3, len(variables)))
        """Each continuous column's median, a variance that outliers cannot sway, and its least variance."""
        levels: list[Ints] = []
        most_bins = np.clip(_MOST_BINS_IN_ALL // len(variables), 3, _MOST_BINS)
        for j, (name, variable) in enumerate(variables.items()):
            cells = coded.column(name)
            if isinstance(variable, Continuous):
                seen = ~np.isnan(cells)
                self.centres[j], self.spreads[j] = bulk(cells[seen])
                self.floors[j] = variance_floor(variable, _CAUTION * self.spreads[j])
                n_bins = int(np.clip(np.sqrt(seen.sum() / _ROWS_A_BIN), 2, most_bins))
                levels.append(np.where(seen, _ranks(cells) * n_bins, -1).astype(np.intp))
            else:
                self.margins[j] = profile.frequencies(name)
                levels.append(_commonest(cells, self.margins[j]))
        self.information = _mutual_information(np.array(levels, np.int8), weights)
        self.start_from(coded)

    @cached_property
    def factors(self) -> CommonFactors:
        names = list(self.variables)
        return CommonFactors({names[j]: margin for j, margin in self.margins.items()}, *self._chunk)

    def start_from(self, rows: Coded) -> None:
        """Cluster these rows from now on. They are the surveyed ones, perhaps with guesses in their gaps."""
        features, seen = [], []
        for j, name in enumerate(self.variables):
            cells = rows.column(name)
            if j in self.margins:
                features.append(_indicators(_commonest(cells, self.margins[j])))
            else:
                features.append(ndtri(_ranks(cells)).astype(np.float32)[:, None])
            seen.append(rows.exact(name))
        self.rows = rows
        self._seen = np.array(seen, np.float32).T.copy()
        self._owners = np.arange(len(features)).repeat([block.shape[1] for block in features])
        self._features = np.hstack(features)

    def clusters(self, emphasis: Floats, size: int, most: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Each row's cluster, by a few steps of k-means on its filled cells, and how close each cluster is to each.

        `emphasis` weighs the columns, of which the `most` heaviest count.
        """
        used = emphasis > _NEGLIGIBLE * emphasis.max()
        used[np.argsort(-emphasis, kind="stable")[most:]] = False
        kept = used[self._owners]
        owners = (used.cumsum() - 1)[self._owners[kept]]
        scale = np.sqrt(emphasis[used][owners].astype(np.float32))
        points = self._features[:, kept]
        points *= scale
        centres = points[rng.choice(len(points), size, replace=size > len(points))]
        centres += scale * rng.normal(0, _JITTER, centres.shape).astype(np.float32)
        labels, centres = k_means(points, centres, _K_MEANS_STEPS, _ROWS_AT_ONCE, self._seen[:, used], owners)
        return labels, _closeness(centres)


def _closeness(centres: Array) -> Floats:
    """A kernel between clusters, which for each is as wide as the distance to its first few neighbours."""
    distances = cdist(centres, centres, "sqeuclidean")
    neighbours = min(1 + int(len(centres) ** 0.5 / 2), len(centres) - 1)
    kernel = np.exp(-3 * distances / (np.sort(distances, axis=1)[:, neighbours, None] + 1e-6))
    np.fill_diagonal(kernel, 0.0)
    closeness: Floats = kernel / np.maximum(kernel.max(axis=1, keepdims=True), 1e-30) + FAR
    return closeness


def _ranks(cells: Floats) -> Floats:
    """Each cell's place from 0 to 1 in its column. Equal cells share one, and a blank is in the middle."""
    seen = ~np.isnan(cells)
    ranks = np.full(len(cells), 0.5)
    _, positions, counts = np.unique(cells[seen], return_inverse=True, return_counts=True)
    ranks[seen] = (counts.cumsum() - counts / 2)[positions] / max(len(positions), 1)
    return ranks


def _commonest(codes: Ints, counts: Floats) -> Ints:
    """Codes by order of frequency, with the rarest states as one."""
    order = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _MOST_LEVELS - 1)
    return np.where(codes >= 0, order[np.maximum(codes, 0)], -1)


def _indicators(levels: Ints) -> Array:
    """Features under which any two states are equally far apart. A blank's are 0."""
    hot = levels[:, None] == np.arange(max(levels.max(), 0) + 1)
    features: Array = hot[:, 1:] * _STATE_DISTANCE if hot.shape[1] == 2 else hot * (_STATE_DISTANCE / 2**0.5)
    return features


def _mutual_information(levels: Ints, weights: Floats) -> Floats:
    """For each pair of columns, over the rows that have both, less what chance alone would give."""
    check_memory(48.0 * len(levels) ** 2, f"Relating {len(levels):,} columns", "Learn from fewer columns")
    bounds = starts(levels.max(axis=1).clip(0) + 1)
    groups = np.split(np.arange(len(levels)), np.flatnonzero(np.diff(bounds[:-1] // _LEVELS_AT_ONCE)) + 1)
    information = np.zeros((len(levels), len(levels)))
    for first, second in combinations_with_replacement(groups, 2):
        found = _information_between(levels[first], levels[second], weights)
        information[np.ix_(first, second)] = found
        information[np.ix_(second, first)] = found.T
    np.fill_diagonal(information, 0.0)
    return information


def _information_between(first: Ints, second: Ints, weights: Floats) -> Floats:
    bounds = [starts(levels.max(axis=1).clip(0) + 1) for levels in (first, second)]
    counts = np.zeros((bounds[0][-1], bounds[1][-1]), np.float32)
    unit = weights.mean()

    def hot(codes: Ints, own: Ints, values: Floats) -> Array:
        cells = np.zeros((codes.shape[1], own[-1] + 1), np.float32)
        np.put_along_axis(cells, np.where(codes.T >= 0, codes.T + own[:-1], -1), values[:, None], axis=1)
        return cells[:, :-1]

    for start in range(0, len(weights), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        roots = np.sqrt(weights[rows] / unit)
        counts += hot(first[:, rows], bounds[0], roots).T @ hot(second[:, rows], bounds[1], roots)

    def by_column(table: Array, *axes: int) -> Array:
        for axis in axes:
            table = np.add.reduceat(table, bounds[axis][:-1], axis=axis, dtype=np.float64)
        return table

    totals = by_column(counts, 1, 0)
    gain = by_column(xlogy(counts, counts), 1, 0) + xlogy(totals, totals)
    freedom = np.ones_like(gain)
    for axis in (0, 1):
        margins = by_column(counts, 1 - axis)
        gain -= by_column(xlogy(margins, margins), axis)
        freedom *= np.maximum(by_column(margins > 0, axis) - 1, 0)
    information: Floats = np.maximum(unit * gain - freedom / 2, 0.0) / (unit * totals + 10)
    return information
