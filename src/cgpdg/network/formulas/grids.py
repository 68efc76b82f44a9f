"""Where a variable's edges go. One spacing serves every number of cells, so that errors fall in step with it."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from cgpdg.core.arrays import Floats
from cgpdg.network.formulas.histograms import Histogram
from cgpdg.network.formulas.pieces import NONE, distinct

SECTIONS = 12  # a grid at the level L has about L times as many cells
TAPER = 3.5  # cells are about even in the normal score up to this, and then thin out
_BY_SCORE = 0.6  # the shares of the cells that each reason places
_BY_SLOPE = 0.25
_AS_BEFORE = 0.15
_NEAR_FOCI = 0.7  # for each of those
_NEGLIGIBLE_TAIL = 1e-15
_NEGLIGIBLE_CELLS = 1e-12  # of all of them together, beside the points
_SLIGHT_CELL = 1e-5  # one with less of the posterior never calls for a new grid
_ABRUPT_TAPER = 1.6  # toward an end that the density reaches without dying away
_FEW_COUNTS = 100  # whole numbers that always get a cell each
_SMALL_SECTION = 0.3


@dataclass(frozen=True)
class Grid:
    """Equal steps in `shares`, which rise from 0 to 1 over the `knots`, give the edges. Each break is one too.

    An end `is_open` until a tail that the posterior does not need is cut off.
    """

    knots: Floats
    shares: Floats
    whole: bool
    breaks: Floats = field(default_factory=lambda: NONE)
    is_open: tuple[bool, bool] = (True, True)
    foci: Floats = field(default_factory=lambda: NONE)
    """Breaks at which a function of this variable and another turns or is infinite, and needs narrow cells."""

    def with_breaks(self, values: Floats) -> "Grid":
        """A whole number that is a break gets a cell of its own."""
        if self.whole:
            values = np.concatenate([np.round(values) - 0.5, np.round(values) + 0.5])
        return replace(self, breaks=distinct(np.append(self.breaks, values)))

    def edges(self, level: int) -> Floats:
        low, high = self.knots[[0, -1]]
        if self.whole and high - low <= max(_FEW_COUNTS, 2 * level * SECTIONS):
            return np.arange(low, high + 1)
        stops = np.concatenate([[low], self.breaks[(self.breaks > low) & (self.breaks < high)], [high]])
        shares = np.interp(stops, self.knots, self.shares)
        sections = np.diff(shares) * SECTIONS
        sections = np.where(sections < _SMALL_SECTION, sections, np.ceil(sections - _SMALL_SECTION / 2))
        places = np.append(0, np.maximum(np.round(sections * level), 1).cumsum())
        edges = np.interp(np.interp(np.arange(places[-1] + 1), places, shares), self.shares, self.knots)
        edges[places.astype(int)] = stops
        if self.whole:
            return np.unique(np.floor(edges) + 0.5)
        # A cell needs some digits of its own.
        is_stop = np.isin(np.arange(len(edges)), places)
        gaps = np.diff(edges, prepend=-np.inf, append=np.inf)
        return np.unique(edges[is_stop | (np.minimum(gaps[:-1], gaps[1:]) > 1e-11 * np.abs(edges))])

    def adapted(self, posterior: Histogram, level: int) -> tuple["Grid", float]:
        """The grid that a posterior on this one calls for, and into how many cells that would cut the worst of ours."""
        total = posterior.masses.sum()
        if total < _NEGLIGIBLE_CELLS or len(posterior.masses) < 2:
            return self, 0.0
        below = np.append(0, posterior.masses.cumsum()) / total
        above = np.append(posterior.masses[::-1].cumsum()[::-1], 0) / total
        first = self._with_margin(posterior, int(np.flatnonzero(below < _NEGLIGIBLE_TAIL)[-1]), -1)
        last = self._with_margin(posterior, int(np.flatnonzero(above < _NEGLIGIBLE_TAIL)[0]), 1)
        edges = posterior.edges[first : last + 1]
        scores = normal_scores(below, above)
        by_score = np.maximum(np.diff(_tapered(scores, posterior.edges, first, last)), 0.0)[first:last]
        # Straight lines miss a distribution function by the mass times the change in log density.
        changes = np.minimum(np.nan_to_num(np.abs(posterior.rises), posinf=10.0), 10.0)
        by_slope = np.sqrt(posterior.masses / total * (np.maximum(changes[:-1], changes[1:]) + 0.1 / level))[first:last]
        wanted = (
            _BY_SCORE * by_score / by_score.sum() + _BY_SLOPE * by_slope / by_slope.sum() + _AS_BEFORE / (last - first)
        )
        can_split = np.diff(edges) > (1 if self.whole else 1e-9 * np.abs(edges[1:]))
        can_split &= posterior.masses[first:last] > _SLIGHT_CELL * total
        demand = float((wanted * can_split).max()) * level * SECTIONS
        if len(foci := self.foci[(self.foci >= edges[0]) & (self.foci <= edges[-1])]):
            reached = np.append(0, wanted.cumsum())
            distances = reached - np.interp(foci, edges, reached)[:, None]
            near = np.diff(np.sign(distances) * np.sqrt(np.abs(distances))).sum(axis=0)
            wanted = wanted + _NEAR_FOCI * near / near.sum()
        spacing = Histogram(NONE, NONE, edges, wanted, self.breaks).halved().halved()
        shares = np.append(0, spacing.masses.cumsum())
        is_open = self.is_open[0] and first == 0, self.is_open[1] and last == len(posterior.masses)
        return replace(self, knots=spacing.edges, shares=shares / shares[-1], is_open=is_open), demand

    def _with_margin(self, posterior: Histogram, edge: int, outward: int) -> int:
        """A coarse posterior may be off by a cell, unless it ends at a break."""
        if posterior.edges[edge] in self.breaks:
            return edge
        return min(max(edge + outward, 0), len(posterior.masses))


def normal_scores(below: Floats, above: Floats) -> Floats:
    """Those of points with these shares on either side, from the lesser, which keeps its digits."""
    return np.where(below < above, special.ndtri(np.minimum(below, 0.5)), -special.ndtri(np.minimum(above, 0.5)))


def _tapered(scores: Floats, edges: Floats, first: int, last: int) -> Floats:
    """The share of the cells, up to a constant, that lie below each edge. A side that ends abruptly needs fewer."""
    quantiles = np.interp(
        [-4.5, -2.5, -0.7, 0.7, 2.5, 4.5], np.clip(scores[first : last + 1], -40, 40), edges[first : last + 1]
    )
    gaps = np.diff(quantiles)
    lower, upper = np.where(gaps[[0, 4]] < 0.2 * gaps[[1, 3]], _ABRUPT_TAPER, TAPER)
    tapers = np.where(scores < 0, lower, upper)
    return tapers * (special.ndtr(scores / tapers) - 0.5)  # type: ignore[no-any-return]
