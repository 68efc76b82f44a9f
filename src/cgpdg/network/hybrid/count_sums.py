"""Summing over a count that is not seen, and has a child that matters or an interval: each value is a row.

A sum spans the count's prior, and grows while its ends have weight. That finds a posterior with one peak. Where there
may be more, each of the nested sums spans so much of its prior that no likelihood could give weight to what is left.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints, owned_ranges
from cgpdg.core.errors import TooLargeError
from cgpdg.engine.downward import LOG_EVIDENCE, MATCHES
from cgpdg.inference.blend import Blend
from cgpdg.inference.integration.marginals import CountMarginal
from cgpdg.inference.marginal import Marginal, with_rows
from cgpdg.inference.split_rows import SplitRows
from cgpdg.tables.coded import Coded

MOST_TERMS = 400_000  # for one row, over all the counts that it leaves open
_FIRST_DEPTH = 18.0  # in nats: a normal's log falls by this at 6 standard deviations
_GREATEST_DEPTH = 100.0  # much evidence is always rare, and no sum could follow it
_TAIL = 1e-3  # of the tolerance: what may lie beyond the values that are tried
_RARE_TAIL = 0.25  # the same for rare evidence, whose bound is far above the truth
_ROUNDING = 1e-15
# A row is taken to be impossible if it is so at this many values, and over this many times its prior's span.
_WIDEST_IMPOSSIBLE = 1000
_SPANS_IMPOSSIBLE = 8


class OuterSum(NamedTuple):
    """What the outermost sum asks of those inside it."""

    terms: int = 1
    """How many rows stand for one of the user's."""
    depth: float | None = None
    """Each sum leaves out about exp(-depth) of its prior. It is `None` outside any sum."""
    follows_rates: bool = False
    """Whether that holds in the long tail that an uncertain rate gives, and not only by the count's variance."""


class CountPrior:
    """A count in each row, given no evidence below it: a mixture, each of whose components has one peak."""

    def __init__(self, marginals: Iterable[Marginal]) -> None:
        self._components = [
            own for run, rows in with_rows(marginals) for own in _components(run, rows, np.zeros(len(rows)))
        ]

    def span(self, depths: Floats, follows_rates: bool) -> tuple[Floats, Floats]:
        """Ends beyond which each component has about exp(-depth) of its row's mass."""
        low = np.full(len(depths), np.inf)
        high = np.zeros(len(depths))
        for component, rows, log_weights in self._components:
            depth = depths[rows] + log_weights
            mean = component.mean
            variance = component.variance
            with np.errstate(all="ignore"):
                reach = np.sqrt(2 * depth * variance)  # NaN in a component that is too light to matter
                # Bernstein's bound, and one step of Newton's method from it to Bennett's.
                rise = (depth + reach + depth / 3) / np.log1p((reach + depth / 3) / variance) - variance
                if follows_rates:  # as if they were lognormal
                    log_variance = np.log1p(np.maximum(variance - mean, 0.0) / mean**2)
                    rise = np.fmax(rise, mean * np.expm1(np.sqrt(2 * depth * log_variance)) + depth / 3)
            np.fmin.at(low, rows, np.floor(mean - reach))
            np.fmax.at(high, rows, np.ceil(mean + rise))
        return np.minimum(low, high), high


def _components(marginal: Marginal, rows: Ints, log_weights: Floats) -> Iterator[tuple[CountMarginal, Ints, Floats]]:
    """Those of a mixture of mixtures, with the row that each belongs to and the log of its weight there."""
    if isinstance(marginal, CountMarginal):
        yield marginal, rows, log_weights
    elif isinstance(marginal, Blend):
        for inner, own, weights in marginal.terms(least_weight=0.0):
            yield from _components(inner, rows[own], log_weights[own] + np.log(weights))


class CountSum:
    """For rows that do not see the count, `coded` has a row for each value, which `answer` answers as `inner` says."""

    def __init__(
        self,
        rows: Coded,
        name: str,
        prior: CountPrior,
        answer: Callable[[Coded, OuterSum], Floats],
        outer: OuterSum,
        ceilings: Floats | None,
    ) -> None:
        """With `ceilings`, it seeks every peak. They are the most that any values could make of each row's scores."""
        self._rows = rows.with_number(name)
        self._name = name
        self._prior = prior
        self._answer = answer
        self._outer = outer
        blank = np.full((2, rows.n_rows), np.nan)
        ends = rows.intervals.get(name, blank)[:, : rows.n_rows]
        self._least = np.fmax(np.ceil(ends[0]), 0.0)
        self._most = np.fmin(np.floor(ends[1]), np.inf)
        is_empty = self._least > self._most
        self._least[is_empty] = self._most[is_empty] = -1.0  # which is impossible
        tolerance = rows.accuracy.tolerance
        depth = outer.depth or max(-math.log(_TAIL * tolerance), 0.0 if outer.follows_rates else _FIRST_DEPTH)
        error = self._settle(np.full(rows.n_rows, depth), np.inf, -np.inf)
        if ceilings is not None:
            # What the spans leave out of the prior weighs more in the posterior, by at most this many nats.
            with np.errstate(invalid="ignore"):
                rarity = np.where(
                    self.split.matches < ceilings[MATCHES], np.inf, ceilings[LOG_EVIDENCE] - self.split.log_evidence
                )
            rarity[self.split.log_evidence == -np.inf] = -np.inf
            depths = np.maximum(np.minimum(rarity - math.log(_RARE_TAIL * tolerance), _GREATEST_DEPTH), depth)
            if depths.max() > depth:
                error = self._settle(depths, self._low, self._high)
            error += math.exp(min((rarity - depths).max(), math.log(_RARE_TAIL * tolerance)))
        if error > _ROUNDING:
            rows.accuracy.record(error, f"Summing over {name!r}", "observe it")

    def _settle(self, depths: Floats, low: Floats | float, high: Floats | float) -> float:
        """Sum over the prior and from `low` to `high`, and further while the ends have weight. Gives that weight."""
        slight = _TAIL * self._rows.accuracy.tolerance
        span = np.clip(self._prior.span(depths, self._outer.follows_rates), self._least, self._most)
        self._low = np.minimum(span[0], low)
        self._high = np.maximum(span[1], high)
        widest = np.maximum(_WIDEST_IMPOSSIBLE, _SPANS_IMPOSSIBLE * (span[1] - span[0]))
        while True:
            widths = self._high - self._low + 1
            self._sum(widths, float(depths.max()))
            can_fall = self._low > self._least
            can_rise = self._high < self._most
            below = self.split.weights[self.split.firsts] * widths * can_fall
            above = self.split.weights[self.split.firsts + widths.astype(np.intp) - 1] * widths * can_rise
            is_lost = (self.split.log_evidence == -np.inf) & (widths < widest)
            falls = (below > slight) | (is_lost & can_fall)
            rises = (above > slight) | (is_lost & can_rise)
            if not (falls | rises).any():
                return float((below + above).max())
            self._low = np.maximum(self._low - widths * falls, self._least)
            self._high = np.minimum(self._high + widths * rises, self._most)

    def _sum(self, widths: Floats, depth: float) -> None:
        if widths.max() * self._outer.terms > MOST_TERMS:
            raise TooLargeError(
                f"Summing over the values of {self._name!r}, and of any other counts that are not seen, would pass "
                f"{MOST_TERMS:,} terms. Observe some of them, or ask for an estimate with likelihood_weighting."
            )
        owners, steps = owned_ranges(np.zeros(len(widths), np.intp), widths.astype(np.intp))
        self.coded = self._rows.take(owners)
        self.coded.intervals.pop(self._name, None)
        self.coded.column(self._name)[:] = self._low[owners] + steps
        self.inner = self._outer._replace(terms=self._outer.terms * int(widths.max()), depth=depth)
        self.split = SplitRows(self._answer(self.coded, self.inner), owners)
