"""Mixtures of posteriors of any form, whose quantiles are found by a search on their distribution functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints, places_within
from cgpdg.core.roots import crossings
from cgpdg.inference.components import Components
from cgpdg.inference.marginal import Marginal
from cgpdg.inference.quadrature import NEGLIGIBLE, Law

_QUANTILE_SHARE = 1e-3  # of the tolerance, in standard deviations: how closely a quantile is searched for
_COUNT_TAIL = 1e-7
_MOST_COUNTS = 400  # a picture of more shows them in bins
_NUMBERS_AT_ONCE = 1 << 20


class Share(NamedTuple):
    """Some terms of a mixture: row `rows[term, row]` of `marginal` has the weight `weights[term, row]`."""

    marginal: Marginal
    rows: Ints
    weights: Floats

    @classmethod
    def of_entries(cls, marginal: Marginal, owners: Ints, weights: Floats, n_rows: int) -> "Share":
        """Each row of `marginal` is a term of the row that owns it. The owners are in rising order."""
        terms = places_within(owners)
        rows = np.zeros((terms.max(initial=0) + 1, n_rows), np.intp)
        dense = np.zeros(rows.shape)
        rows[terms, owners] = np.arange(len(owners))
        dense[terms, owners] = weights
        return cls(marginal, rows, dense)

    @classmethod
    def of_terms(cls, terms: Components) -> "Share":
        """Components whose weights are already their shares of the whole mixture."""
        totals = terms.weights.sum(axis=0, keepdims=True)
        whole = terms._replace(weights=terms.weights / np.where(totals > 0, totals, 1.0))
        return cls(whole, np.arange(terms.shape[1])[None], totals)


def blended(shares: Sequence[Share | Components], answers: Callable[[], Floats], tolerance: float | None) -> Marginal:
    """The mixture, in which an impossible row has no weight. Counts have no `tolerance`.

    `answers` ends with the means and the variances. Gaussians do not need them, and stay one set of `Components`.
    """
    if tolerance is None or not all(isinstance(s, Components) or isinstance(s.marginal, Components) for s in shares):
        mean, variance = answers()[-2:]
        return Blend([Share.of_terms(s) if isinstance(s, Components) else s for s in shares], mean, variance, tolerance)
    return Components.joined([share if isinstance(share, Components) else _terms_of(share) for share in shares])


def _terms_of(share: Share) -> Components:
    own = Components(*(field[:, share.rows] for field in cast(Components, share.marginal)))
    weights = np.where(share.weights > 0, own.weights * share.weights, 0.0)
    return Components(*(field.reshape(-1, weights.shape[-1]) for field in own._replace(weights=weights)))


@dataclass(frozen=True)
class Blend:
    """See `blended`."""

    shares: Sequence[Share]
    mean: Floats
    variance: Floats
    tolerance: float | None

    @property
    def shape(self) -> tuple[int, int]:
        return sum(share.marginal.shape[0] * len(share.rows) for share in self.shares), len(self.mean)

    def of_rows(self, rows: Array) -> "Blend":
        shares = [Share(marginal, own[:, rows], weights[:, rows]) for marginal, own, weights in self.shares]
        return replace(self, shares=shares, mean=self.mean[rows], variance=self.variance[rows])

    def pdf(self, x: Floats) -> Floats:
        total = np.where(np.isnan(self.mean), np.nan, 0.0)
        for marginal, rows, weights in self.terms():
            densities = marginal.pdf(x[rows])
            if self.tolerance is None:
                densities = np.minimum(densities, 1.0)  # a count's point mass is a probability
            total += np.bincount(rows, weights * densities, len(x))
        return total

    def cdf(self, x: Floats) -> Floats:
        total = np.where(np.isnan(self.mean), np.nan, 0.0)
        for marginal, rows, weights in self.terms():
            total += np.bincount(rows, weights * marginal.cdf(x[rows]), len(x))
        return np.where(x == np.inf, np.round(total), np.minimum(total, 1.0))

    def quantile(self, q: Floats) -> Floats:
        low = np.full(len(q), np.inf)
        high = np.full(len(q), -np.inf)
        points = []
        for marginal, rows, _ in self.terms():
            ends = [marginal.quantile(np.full(len(rows), level)) for level in (0.0, 1.0)]
            np.minimum.at(low, rows, ends[0])
            np.maximum.at(high, rows, ends[1])
            points.append((rows[ends[0] == ends[1]], ends[0][ends[0] == ends[1]]))
        x = searched_quantile(self, q, self.mean, self.variance, (low, high), self.tolerance)
        # A search stops just beside a point mass.
        for rows, values in points:
            slack = 2 * _QUANTILE_SHARE * (self.tolerance or 0.0) * np.sqrt(self.variance[rows])
            is_caught = np.abs(x[rows] - values) <= slack
            x[rows[is_caught]] = values[is_caught]
        return x

    def law(self, row: int = 0) -> Law:
        own = self.of_rows(np.array([row]))
        if self.tolerance is None:
            return CountLaw(own)
        laws = [(marginal.law(i), w) for marginal, _, weights in own.terms() for i, w in enumerate(weights)]
        edges = np.unique(np.concatenate([law.edges for law, weight in laws if weight > _COUNT_TAIL]))
        points = np.concatenate([law.points for law, _ in laws])
        return SampledLaw(own, points, np.concatenate([law.masses * weight for law, weight in laws]), edges)

    def terms(self, least_weight: float = NEGLIGIBLE) -> list[tuple[Marginal, Ints, Floats]]:
        """For each share, a row for each term that has weight, with the row that it belongs to."""
        found: list[tuple[Marginal, Ints, Floats]] = []
        for marginal, own, weights in self.shares:
            terms, rows = np.nonzero(weights > least_weight)
            if len(rows):
                found.append((marginal.of_rows(own[terms, rows]), rows, weights[terms, rows]))
        return found


class SampledLaw(Law):
    """A law whose density is the `pdf` of a marginal of one row."""

    def __init__(self, marginal: Marginal, points: Floats, masses: Floats, edges: Floats) -> None:
        super().__init__(points, masses)
        self._marginal = marginal
        self._edges = edges

    @property
    def edges(self) -> Floats:
        return self._edges

    def density(self, x: Floats) -> Floats:
        if not (x.size and self._edges.size):
            return np.zeros(x.shape)
        runs = np.array_split(x.ravel(), min(1 + x.size * self._marginal.shape[0] // _NUMBERS_AT_ONCE, x.size))
        each = [self._marginal.of_rows(np.zeros(len(run), np.intp)).pdf(run) for run in runs]
        return np.nan_to_num(np.concatenate(each), posinf=0.0).reshape(x.shape)


class CountLaw(SampledLaw):
    """The counts of a marginal of one row, without its farthest tails."""

    def __init__(self, marginal: Marginal) -> None:
        low, high = marginal.of_rows(np.zeros(2, np.intp)).quantile(np.array([_COUNT_TAIL, 1 - _COUNT_TAIL]))
        counts: Floats = np.unique(np.round(np.linspace(float(low), float(high), _MOST_COUNTS)))
        masses = np.diff(marginal.of_rows(np.zeros(len(counts), np.intp)).cdf(counts)[:-1], prepend=0.0, append=1.0)
        super().__init__(marginal, counts[masses > 0], masses[masses > 0], np.empty(0))

    def has_points_of(self, other: Law) -> bool:
        """Every count is one of ours, though those in the tails are not listed."""
        return True


def searched_quantile(
    marginal: Marginal,
    q: Floats,
    mean: Floats,
    variance: Floats,
    support: tuple[Floats, Floats],
    tolerance: float | None,
) -> Floats:
    """The least x whose `cdf` reaches q, for each row. With no `tolerance`, it is a whole number."""
    x = np.where(np.isnan(mean), np.nan, np.where(q < 1, *support))
    rows = np.flatnonzero((q > 0) & (q < 1) & (support[0] < support[1]) & ~np.isnan(mean))
    if not rows.size:
        return x
    std = np.sqrt(variance)
    # Cantelli's inequality bounds the quantile, and a margin allows for the error in the moments.
    odds = np.sqrt(q[rows] / (1 - q[rows]))
    low = -0.1 - 1.1 / odds
    high = 0.1 + 1.1 * odds
    if tolerance is None:
        below = np.floor(np.maximum(mean[rows] + std[rows] * low, 0.0)) - 1
        x[rows] = np.ceil(mean[rows] + std[rows] * high)
        while (is_open := x[rows] - below > np.maximum(1, 1e-15 * below)).any():
            rows = rows[is_open]
            middle = np.floor((below[is_open] + x[rows]) / 2)
            reaches = marginal.of_rows(rows).cdf(middle) >= q[rows]
            below = np.where(reaches, below[is_open], middle)
            x[rows[reaches]] = middle[reaches]
        return x

    def excess(distance: Floats, rows: Array) -> Floats:
        return marginal.of_rows(rows).cdf(mean[rows] + std[rows] * distance) - q[rows]

    starts, ends = crossings(excess, low, high, rows, _QUANTILE_SHARE * tolerance)
    x[rows] = np.clip(mean[rows] + std[rows] * (starts + ends) / 2, support[0][rows], support[1][rows])
    return x
