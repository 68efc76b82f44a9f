"""A first look at a sample of rows: each column's margin, how columns are related, and rough clusters."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri, xlogy

from cgpdg.arrays import Array, Floats, Ints, starts
from cgpdg.learning.regression import variance_floor
from cgpdg.learning.source import Chunk
from cgpdg.limits import check_memory
from cgpdg.variables import Discrete, Variable

_MOST_LEVELS = 24
_CLUSTERED_ROWS = 4096
_CAUTION = 1e3  # raises the variance floor, which is all that bounds a spike or a collinear column


class Survey:
    """What the starting points of all members share. Columns are known by their position in `variables`."""

    def __init__(self, variables: Mapping[str, Variable], chunk: Chunk) -> None:
        coded, weights = chunk[0], chunk[1][: chunk[0].n_rows]
        self.variables, self.weights = dict(variables), weights
        self.margins: dict[int, Floats] = {}
        """Each discrete column's frequencies."""
        self.centres, self.spreads, self.floors = np.zeros((3, len(variables)))
        """Each continuous column's median, a variance that outliers cannot sway, and its least variance."""
        levels, features, seens = [], [], []
        for j, (name, variable) in enumerate(variables.items()):
            cells = coded.column(name)
            if isinstance(variable, Discrete):
                seen = cells >= 0
                counts = np.bincount(cells[seen], weights[seen], len(variable.states)) + 0.5
                self.margins[j] = counts / counts.sum()
                levels.append(_commonest(cells, counts))
                features.append(_indicators(levels[-1]))
            else:
                seen = ~np.isnan(cells)
                self.centres[j], self.spreads[j] = _bulk(cells[seen])
                ranks = _ranks(cells, seen)
                self.floors[j] = variance_floor(variable, _CAUTION * self.spreads[j])
                n_bins = int(np.clip(np.sqrt(seen.sum() / 10), 2, 12))
                levels.append(np.where(seen, ranks * n_bins, -1).astype(np.intp))
                features.append(ndtri(ranks).astype(np.float32)[:, None])
            seens.append(seen)
        self.information = _mutual_information(levels, weights)
        self._owners = np.arange(len(features)).repeat([block.shape[1] for block in features])
        self._seen = np.array(seens, np.float32).T.copy()
        self._features = np.hstack(features) * self._seen[:, self._owners]

    def clusters(self, emphasis: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """A cluster for each row, by a few steps of k-means on its filled cells. `emphasis` weighs the columns."""
        used = emphasis > 0.01
        kept = used[self._owners]
        owners = (used.cumsum() - 1)[self._owners[kept]]
        x, seen = self._features[:, kept], self._seen[:, used]
        scale, firsts = emphasis[used][owners].astype(np.float32), np.flatnonzero(np.diff(owners, prepend=-1))

        def nearest(centres: Array, rows: slice) -> Ints:
            lengths = np.add.reduceat(centres * centres * scale, firsts, axis=1)
            closest: Ints = (seen[rows] @ lengths.T - x[rows] @ (2 * centres * scale).T).argmin(axis=1)
            return closest

        some = slice(_CLUSTERED_ROWS)
        centres = x[rng.choice(len(x), size, replace=size > len(x))]
        centres += rng.normal(0, 0.05, centres.shape).astype(np.float32)
        for _ in range(T["kmeans"]):
            members = np.eye(size, dtype=np.float32)[nearest(centres, some)].T
            centres = (members @ x[some] + centres) / ((members @ seen[some])[:, owners] + 1)
        return nearest(centres, slice(None)), _closeness(centres * np.sqrt(scale))


def _closeness(centres: Array) -> Floats:
    """A kernel between clusters, which for each is as wide as the distance to its first few neighbours."""
    distances = cdist(centres, centres, "sqeuclidean")
    nearest = np.sort(distances, axis=1)
    width = nearest[:, min(1 + int(T["near"] * len(centres) ** 0.5), len(centres) - 1), None] + 1e-6
    closeness: Floats = np.exp(-T["sharp"] * distances / width)
    np.fill_diagonal(closeness, 0.0)
    return closeness / np.maximum(closeness.max(axis=1, keepdims=True), 1e-30) + T["far"]


T = dict(
    kmeans=3,
    onehot=1.4,
    own=1.0,
    power=1.0,
    noise=0.3,
    leaf=3.0,
    hleaf=0.5,
    link=6.0,
    nu=3.0,
    nud=2.0,
    nu0=3.0,
    ident=1.0,
    steps=8,
    near=0.5,
    sharp=3.0,
    far=0.01,
    kappa=1.0,
    rel=0.5,
    gam=1,
    loc=10,
)


def _bulk(values: Floats) -> tuple[float, float]:
    """The median, and the variance up to a cap. The cap is from the distinct values, so a spike cannot sway it."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        return float(distinct.sum()), max(float(distinct.sum()) ** 2 * 1e-6, 1e-6)
    quartiles = distinct[3 * len(distinct) // 4] - distinct[len(distinct) // 4]
    return float(np.median(values)), max(float(min(values.var(), quartiles**2)), 1e-200)


def _ranks(cells: Floats, seen: Array) -> Floats:
    """Each cell's place from 0 to 1 in its column. Equal cells share one, and a blank is in the middle."""
    _, positions, counts = np.unique(cells[seen], return_inverse=True, return_counts=True)
    ranks = np.full(len(cells), 0.5)
    ranks[seen] = (counts.cumsum() - counts / 2)[positions] / max(len(positions), 1)
    return ranks


def _commonest(codes: Ints, counts: Floats) -> Ints:
    """Codes by order of frequency, with the rarest states as one."""
    order = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _MOST_LEVELS - 1)
    return np.where(codes >= 0, order[np.maximum(codes, 0)], -1)


def _one_hot(levels: Ints) -> Array:
    return (levels[:, None] == np.arange(max(levels.max(), 0) + 1)).astype(np.float32)


def _indicators(levels: Ints) -> Array:
    """Features under which any two states are equally far apart."""
    hot = _one_hot(levels)
    return hot[:, 1:] * np.float32(T["onehot"] * 2**0.5) if hot.shape[1] == 2 else hot * np.float32(T["onehot"])


def _mutual_information(levels: list[Ints], weights: Floats) -> Floats:
    """For each pair of columns, over the rows that have both, less what chance alone would give."""
    bounds = starts(max(int(column.max()), 0) + 1 for column in levels)
    check_memory(20.0 * bounds[-1] ** 2, f"Relating {len(levels):,} columns", "Learn from fewer columns")
    counts = np.zeros((bounds[-1], bounds[-1]), np.float32)
    for start in range(0, len(weights), _CLUSTERED_ROWS):
        rows = slice(start, start + _CLUSTERED_ROWS)
        codes = np.array([column[rows] for column in levels]).T
        hot = np.zeros((len(codes), bounds[-1] + 1), np.float32)
        np.put_along_axis(hot, np.where(codes >= 0, codes + bounds[:-1], -1), np.sqrt(weights[rows, None]), axis=1)
        counts += hot[:, :-1].T @ hot[:, :-1]

    def by_column(table: Array, *axes: int) -> Array:
        for axis in axes:
            table = np.add.reduceat(table, bounds[:-1], axis=axis, dtype=np.float64)
        return table

    margins, totals = by_column(counts, 1), by_column(counts, 1, 0)
    own, freedom = by_column(xlogy(margins, margins), 0), np.maximum(by_column(margins > 0, 0) - 1, 0)
    gain = by_column(xlogy(counts, counts), 1, 0) - own - own.T + xlogy(totals, totals)
    information: Floats = np.maximum(gain - freedom * freedom.T / 2, 0.0) / (totals + 10)
    np.fill_diagonal(information, 0.0)
    return information
