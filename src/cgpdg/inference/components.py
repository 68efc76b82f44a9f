"""The exact posterior of a continuous variable: a mixture of Gaussians, some of which may be cut or be points."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy

from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.core.roots import crossings
from cgpdg.distributions.truncation import Truncated
from cgpdg.engine.normal_mixtures import Mixtures, distributions, quantiles
from cgpdg.inference.quadrature import NEGLIGIBLE, SAME, Law

_REACH = np.arange(-7, 8)  # in standard deviations
_NUMBERS_AT_ONCE = 1 << 18
_UPPER_TAIL = 1 - 1e-6  # above this level, a distribution function has too few digits left


class Components(NamedTuple):
    """Arrays by component and row. Each is mean + slope × T + noise, with T standard normal from low to high."""

    weights: Floats
    means: Floats
    noises: Floats
    slopes: Floats
    lows: Floats
    highs: Floats

    @classmethod
    def uncut(cls, weights: Floats, means: Floats, stds: Floats) -> "Components":
        """Whole Gaussians and points."""
        return cls(weights, means, stds, *[np.broadcast_to(0.0, weights.shape)] * 3)

    @classmethod
    def joined(cls, terms: Sequence["Components"]) -> "Components":
        """Several mixtures' components together, without those that no row needs. A row with none is impossible."""
        needed = [np.asarray((term.weights > 0).any(axis=1)) for term in terms]
        needed[0][0] = True
        parts = [term if own.all() else [f[own] for f in term] for term, own in zip(terms, needed, strict=True)]
        is_cut = any(_distinct(term.slopes).any() for term in terms)
        fields = map(np.concatenate, zip(*parts, strict=True))
        joined = cls(*fields) if is_cut else cls.uncut(*islice(fields, 3))
        joined.weights[:, ~(joined.weights > 0).any(axis=0)] = np.nan
        return joined

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of components and of rows."""
        return self.weights.shape[0], self.weights.shape[1]

    def law(self, row: int = 0) -> Law:
        """One row's point masses and density."""
        return _GaussianLaw(self, row)

    def of_rows(self, rows: Array) -> "Components":
        """Some rows, which may repeat."""
        shape = len(self.weights), len(rows)
        fields = map(_distinct, self)
        return Components(*(np.broadcast_to(f, shape) if f.shape[1] == 1 else f.take(rows, axis=1) for f in fields))

    def pdf(self, x: Floats) -> Floats:
        """The density at one point for each row. It is infinite on a point mass."""
        return self._at(x, 1, Truncated.pdf)

    def cdf(self, x: Floats) -> Floats:
        """The probability of at most x, with one x for each row."""
        return np.minimum(self._at(x, 0, Truncated.cdf), 1.0)

    def quantile(self, q: Floats) -> Floats:
        """The least x whose `cdf` reaches q, with one q for each row."""
        x = np.full(len(q), np.nan)
        is_whole = (q > 0) & (q < 1) & ~self._cut.any(axis=0)
        mixtures, rows = self._mixtures(self.weights)
        x[is_whole] = quantiles(mixtures, rows[is_whole], q[is_whole])
        if (others := np.flatnonzero(np.isnan(x))).size:
            x[others] = self.of_rows(others).searched_quantile(q[others])
        return x

    def searched_quantile(self, q: Floats) -> Floats:
        """A slower `quantile`, which also serves cuts, point masses, and the levels 0 and 1."""
        if (upper := (q > _UPPER_TAIL) & (q < 1)).any():
            x = self.searched_quantile(np.where(upper, 0.0, q))
            mirrored = self._replace(means=-self.means, slopes=-self.slopes).of_rows(np.flatnonzero(upper))
            x[upper] = -mirrored.searched_quantile(1 - q[upper])
            return x
        # The sum of two quantiles at q / 2 is at most the quantile of the sum, and likewise from above.
        with np.errstate(divide="ignore"):
            below, above = np.sqrt(-2 * np.log([q, 1 - q]))  # past those of a normal, by Chernoff's bound
        low = np.where(self.weights > 0, self._values(-below, q / 2), np.inf).min(axis=0)
        high = np.where(self.weights > 0, self._values(above, (1 + q) / 2), -np.inf).max(axis=0)
        x = np.where(np.isnan(self.weights[0]), np.nan, np.where(q < 1, low, high))
        rows = np.flatnonzero((q > 0) & (q < 1) & (low < high))
        rows = rows[self.of_rows(rows).cdf(low[rows]) < q[rows]]
        if rows.size:
            tolerance = 1e-15 * float((high - low)[rows].min())
            starts, ends = crossings(
                lambda x, rows: self.of_rows(rows).cdf(x) - q[rows], low[rows], high[rows], rows, tolerance
            )
            some = self.of_rows(rows)
            is_point = (some.noises == 0) & (some.slopes == 0) & (some.weights > 0)
            caught = is_point & (starts <= some.means) & (some.means <= ends)
            x[rows] = np.where(caught.any(axis=0), np.where(caught, some.means, -np.inf).max(axis=0), ends)
        return x

    def typical_values(self, q: Floats) -> Floats:
        """For each component, its mean plus the q-quantiles of its two random terms."""
        return self._values(scipy.special.ndtri(q), q)

    def _values(self, scores: Floats, q: Floats) -> Floats:
        """For each component, with its noise at these standard scores, and its cut term at its q-quantile."""
        ends = self.means + np.multiply(self.noises, scores, out=np.zeros_like(self.means), where=self.noises > 0)
        if (cut := self._cut).any():
            rises = self.slopes[cut] > 0
            lows, highs = self.lows[cut], self.highs[cut]
            signed = Truncated(np.where(rises, lows, -highs), np.where(rises, highs, -lows))
            ends[cut] += np.abs(self.slopes[cut]) * signed.quantile(np.broadcast_to(q, cut.shape)[cut])
        return ends

    @property
    def _cut(self) -> Bools:
        """Which components are cut. If none is, there is only one row of them."""
        if not _distinct(self.slopes).any():
            return np.zeros((1, self.shape[1]), bool)
        cut: Bools = (self.slopes != 0) & (self.weights > 0)
        return cut

    def _mixtures(self, weights: Floats) -> tuple[Mixtures, Ints]:
        """The components under these weights and without their cuts, and where each row is among them."""
        mixtures = Mixtures(*map(_distinct, (weights, self.means, self.noises)))
        if all(field.shape[1] == 1 for field in mixtures):
            return mixtures, np.zeros(self.shape[1], np.intp)
        return Mixtures(weights, self.means, self.noises), np.arange(self.shape[1])

    def _at(self, x: Floats, which: int, of_cut: Callable[..., Floats]) -> Floats:
        """One of the `distributions`, to which the cut components add theirs."""
        x = np.broadcast_to(x, self.shape[1])
        cut = self._cut & np.isfinite(x)
        total = distributions(*self._mixtures(np.where(cut, 0.0, self.weights) if cut.any() else self.weights), x)[
            which
        ]
        if cut.any():
            rows = cut.nonzero()[1]
            interval = Truncated(self.lows[cut], self.highs[cut])
            each = of_cut(interval, x[rows] - self.means[cut], self.slopes[cut], self.noises[cut])
            total += np.bincount(rows, self.weights[cut] * each, len(x))
        return np.where(np.isnan(x) | np.isnan(self.weights[:1]).any(axis=0), np.nan, total)


def _distinct(field: Floats) -> Floats:
    """The field, with one column if it was broadcast from that."""
    return field if field.strides[1] else field[:, :1]


class _GaussianLaw(Law):
    def __init__(self, components: Components, row: int) -> None:
        used = components.weights[:, row] > 0
        own = Components(*(field[used, row] for field in components))
        is_point = (own.slopes == 0) & (own.noises <= SAME * np.abs(own.means))
        super().__init__(own.means[is_point], own.weights[is_point])
        self._smooth = Components(*(field[~is_point & (own.weights > NEGLIGIBLE)] for field in own))

    @cached_property
    def edges(self) -> Floats:
        """A grid about each component, as fine as it is narrow. Steps are powers of 2, so that grids coincide."""
        some = self._smooth
        cut = some.slopes != 0
        centres, scales, corners = [some.means[~cut]], [some.noises[~cut]], []
        if cut.any():
            _, means, noises, slopes, lows, highs = (field[cut] for field in some)
            mean, variance = Truncated(lows, highs).moments
            spread = np.hypot(noises, slopes * np.sqrt(variance))
            # A cut normal can have a long, exponential tail, and is steep where the interval ends.
            centres += [means + slopes * mean] * 2
            scales += [spread, 4 * spread]
            for ends in (means + slopes * lows, means + slopes * highs):
                corners.append(ends[np.isfinite(ends)])
                centres.append(ends[blurred := np.isfinite(ends) & (noises > 0)])
                scales.append(noises[blurred])
        steps = np.exp2(np.ceil(np.log2(np.concatenate(scales))))[:, None]
        grids = steps * (np.round(np.concatenate(centres)[:, None] / steps) + _REACH)
        return np.unique(np.concatenate([grids.ravel(), *corners]))

    def density(self, x: Floats) -> Floats:
        """The density of what is not a point mass."""
        row = Components(*(field[:, None] for field in self._smooth))
        runs = np.array_split(x.ravel(), 1 + x.size * len(row.weights) * bool(row.slopes.any()) // _NUMBERS_AT_ONCE)
        return np.concatenate([row.of_rows(np.zeros(len(run), np.intp)).pdf(run) for run in runs]).reshape(x.shape)

    def entropy(self) -> float:
        some = self._smooth
        if len(some.weights) != 1 or some.slopes[0] != 0:
            return super().entropy()
        spread = math.log(some.noises[0] * math.sqrt(2 * math.pi * math.e))
        return float(scipy.special.entr(self.masses).sum() + some.weights[0] * (spread - math.log(some.weights[0])))
