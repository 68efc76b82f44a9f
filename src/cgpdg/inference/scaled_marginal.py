"""The posterior of a column as users see it: its atoms, and a mixture of Gaussians behind each of its ranges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cgpdg.core.arrays import Array, Floats
from cgpdg.inference.marginal import Marginal
from cgpdg.inference.quadrature import NEGLIGIBLE, Law
from cgpdg.inference.scales import Scale

_NEARLY_ALL = 1 - np.finfo(float).epsneg
_WHOLE_CELL = 1.001  # steps, with room for rounding
_TAIL_DEPTHS = 2.0 ** np.arange(-1, 5)  # in e-folds past a bend


@dataclass(frozen=True)
class ScaledMarginal:
    """`shares` has a row for each range and then for each atom. A row whose cell is `given` has only that value."""

    scales: Sequence[Scale]
    inner: Sequence[Marginal]
    """For each range, the Gaussian's posterior given that the value is in it."""
    atoms: Floats
    shares: Floats
    given: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return sum(inner.shape[0] for inner in self.inner) + len(self.atoms), len(self.given)

    def of_rows(self, rows: Array) -> "ScaledMarginal":
        inner = [own.of_rows(rows) for own in self.inner]
        return ScaledMarginal(self.scales, inner, self.atoms, self.shares[:, rows], self.given[rows])

    def pdf(self, x: Floats) -> Floats:
        """On a grid, this is the density before rounding: about a value's probability over the step."""
        total = np.where(((self.atoms[:, None] == x) & (self._masses > 0)).any(axis=0), np.inf, 0.0)
        for scale, inner, share in zip(self.scales, self.inner, self.shares, strict=False):
            total += _weighed(share, _density(scale, inner, x))
            total[(scale.heap_of(x) >= 0) & (share > 0)] = np.inf
            for end, mass in _piles(scale, inner) if not scale.step else ():
                total[(x == end) & (share * mass > 0)] = np.inf
        return self._finished(total, np.where(x == self.given, np.inf, 0.0), x)

    def cdf(self, x: Floats) -> Floats:
        total = (self._masses * (self.atoms[:, None] <= x)).sum(axis=0)
        for scale, inner, share in zip(self.scales, self.inner, self.shares, strict=False):
            total += _weighed(share, inner.cdf(scale.at_most(x)))
        return self._finished(np.minimum(total, 1.0), x >= self.given, x)

    def quantile(self, q: Floats) -> Floats:
        """The first atom that reaches q, unless the ranges reach it before."""
        reaching = np.full(len(q), np.inf)
        rest = q.copy()
        for atom, mass in zip(self.atoms.tolist(), self._masses, strict=True):
            is_open = (reaching == np.inf) & (mass > 0)
            reaches = self.cdf(np.full(len(q), atom)) >= q
            reaching[is_open & reaches] = atom
            rest[is_open & ~reaches] -= mass[is_open & ~reaches]
        highest = np.where(self._masses > 0, self.atoms[:, None], -np.inf).max(axis=0, initial=-np.inf)
        found = np.full(len(q), np.inf)
        later = self.shares[: len(self.scales)][::-1].cumsum(axis=0)[::-1]
        for scale, inner, share, left in zip(self.scales, self.inner, self.shares, later, strict=False):
            # Rounding may leave q just beyond all the mass, and then the last range takes it.
            is_last = (left <= share) & (reaching == np.inf) & (highest <= scale.last)
            rows = np.flatnonzero((found == np.inf) & (share > 0) & ((rest <= share) | is_last))
            levels = np.clip(rest[rows] / share[rows], 0, np.where(q[rows] < 1, _NEARLY_ALL, 1.0))
            found[rows] = scale.outward(inner.of_rows(rows).quantile(levels)) if rows.size else 0.0
            rest = np.where(found == np.inf, rest - share, rest)
        found = np.minimum(found, reaching)
        is_unmet = (found == np.inf) & ((q < 1) | ~self.shares[: len(self.scales)].any(axis=0))
        return self._finished(np.where(is_unmet, highest, found), self.given, q)

    def law(self, row: int = 0) -> Law:
        return _ScaledLaw(self.of_rows(np.array([row])))

    @property
    def _masses(self) -> Floats:
        return self.shares[len(self.scales) :]

    def _finished(self, of_gaps: Floats, of_given: Array, points: Floats) -> Floats:
        is_void = np.isnan(self.shares[0]) | np.isnan(points)
        return np.where(is_void, np.nan, np.where(np.isnan(self.given), of_gaps, of_given))


class _ScaledLaw(Law):
    """One row, before rounding."""

    def __init__(self, marginal: ScaledMarginal) -> None:
        self._parts: list[tuple[Scale, Law, float]] = []
        if not np.isnan(marginal.given[0]):
            super().__init__(marginal.given, np.ones(1))
            return
        points = [marginal.atoms]
        masses = [marginal.shares[len(marginal.scales) :, 0]]
        for scale, inner, share in zip(marginal.scales, marginal.inner, marginal.shares[:, 0].tolist(), strict=False):
            if share > 0:
                law = inner.law()
                self._parts.append((scale, law, share))
                inside = ~_is_piled(scale, law.points)
                if len(scale.heaps):
                    below = inner.of_rows(np.zeros(scale.cuts.size, np.intp)).cdf(scale.cuts.ravel())
                    points.append(scale.heaps)
                    masses.append(share * (below[1::2] - below[::2]))
                    inside &= scale.heap_of(scale.unrounded(law.points)) < 0
                points.append(scale.outward(law.points[inside]))
                masses.append(share * law.masses[inside])
                for end, mass in _piles(scale, inner):
                    points.append(np.array([end]))
                    masses.append(share * mass)
        is_used = np.concatenate(masses) > NEGLIGIBLE
        super().__init__(np.concatenate(points)[is_used], np.concatenate(masses)[is_used])

    @cached_property
    def edges(self) -> Floats:
        found = [np.empty(0)]
        for scale, law, _ in self._parts:
            if len(law.edges):
                inner = [law.edges]
                for stretch in scale.stretches():
                    depths = stretch.anchor - _TAIL_DEPTHS / stretch.rate if stretch.rate else np.empty(0)
                    inner.append(np.clip([stretch.low, stretch.high, *depths], law.edges[0], law.edges[-1]))
                own = scale.unrounded(np.concatenate(inner))
                holes = np.add.outer([*scale.holes, *scale.heaps], [-scale.step / 2, scale.step / 2]).ravel()
                found += [own, np.clip(holes, own.min(), own.max())]
        return np.unique(np.concatenate(found))

    def density(self, x: Floats) -> Floats:
        total = np.zeros(x.shape)
        for scale, law, share in self._parts:
            gaussians, slopes = _stretched(scale, x)
            total += share * slopes * law.density(gaussians) * ~_is_piled(scale, gaussians)
        return total


def _stretched(scale: Scale, x: Floats) -> tuple[Floats, Floats]:
    """The Gaussian's value at each x, and the slope there, which is 0 where the range has no density."""
    gaussians = scale.inward(x)
    inside = np.isfinite(gaussians) & (np.abs(x[..., None] - scale.holes) >= scale.step / 2).all(axis=-1)
    inside &= scale.heap_of(x) < 0
    return np.where(inside, gaussians, 0.0), np.where(inside, np.exp(scale.log_slope(x)), 0.0)


def _density(scale: Scale, inner: Marginal, x: Floats) -> Floats:
    gaussians, slopes = _stretched(scale, x)
    return _weighed(slopes, inner.pdf(gaussians))


def _pile_cuts(scale: Scale) -> tuple[float, float]:
    """Up to which value of the Gaussian the least number is seen, and from which the greatest, if it takes a tail."""
    part = scale.range
    cell = _WHOLE_CELL * scale.step
    low = float(scale.at_most(scale.first)) if -np.inf < part.low_bend <= part.low + cell else -np.inf
    high = float(scale.at_least(scale.last)) if part.high - cell <= part.high_bend < np.inf else np.inf
    return low, max(low, high)


def _piles(scale: Scale, inner: Marginal) -> list[tuple[float, Floats]]:
    """At each end that has no bend before its own cell, the value there and its probability."""
    low, high = _pile_cuts(scale)
    piles = []
    if low > -np.inf:
        piles.append((scale.first, inner.cdf(np.full(inner.shape[1], low))))
    if high < np.inf:
        piles.append((scale.last, 1 - inner.cdf(np.full(inner.shape[1], np.nextafter(high, -np.inf)))))
    return piles


def _is_piled(scale: Scale, gaussians: Floats) -> Array:
    low, high = _pile_cuts(scale)
    return (gaussians <= low) | (gaussians >= high)


def _weighed(weights: Floats, values: Floats) -> Floats:
    """A product that is 0 wherever the weight is, even if the values there are NaN or infinite."""
    return weights * np.where(weights > 0, values, 0.0)
