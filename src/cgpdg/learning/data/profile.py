"""What each column of the training rows is like on its own. Starts, priors and floors take their scale here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import DataError
from cgpdg.core.tally import Tally
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions.gaussian_algebra import Moments
from cgpdg.engine.layout import MISSING
from cgpdg.learning.data.source import Source
from cgpdg.tables.coded import Coded

_HALF_ROW = 0.5  # Jeffreys' prior: a state that no row shows is still possible
_CONSTANT_SPREAD = 1e-6  # of a constant column's square, which stands in for its variance
_ROUNDING = 1e-12  # of the median: a double holds no finer difference worth fitting
_TINIEST = 1e-200


@dataclass(frozen=True)
class Profile:
    """`totals` has the weight of each state of a discrete column, and the `Moments` of a continuous one.

    `gaps` counts each column's cells that are not exact, and `vague` those of them that still say something. A
    variable with no column is in none.
    """

    totals: Tally
    gaps: Tally
    vague: Tally = field(default_factory=Tally)

    @classmethod
    def of(cls, source: Source) -> "Profile":
        """One pass over all the rows."""
        return source.sum(partial(cls.of_chunk, source.variables))

    @classmethod
    def of_chunk(cls, variables: Mapping[str, Variable], coded: Coded, weights: Floats) -> "Profile":
        """The profile of these variables in some rows."""
        refuse_intervals(coded)
        profile = cls(Tally(), Tally())
        for name, variable in variables.items():
            if name not in coded.discrete and name not in coded.continuous:
                continue
            cells = coded.column(name)
            shares = weights[: coded.n_rows]
            exact = coded.exact(name)
            profile.gaps[name] = coded.n_rows - np.count_nonzero(exact)
            if profile.gaps[name]:
                cells, shares = cells[exact], shares[exact]
            if isinstance(variable, Discrete):
                profile.totals[name] = np.bincount(cells, shares, len(variable.states))
                profile.vague[name] = np.count_nonzero(coded.column(name) < MISSING) if len(coded.soft) else 0
            else:
                profile.totals[name] = _moments(cells, shares)
        return profile

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(self.totals + other.totals, self.gaps + other.gaps, self.vague + other.vague)

    def shows(self, name: str) -> bool:
        """Whether any row says something of a variable."""
        if name in self.vague:
            return bool(self.vague[name] or self.totals[name].any())
        return self._has_numbers(name)

    def frequencies(self, name: str) -> Floats:
        """The share of each state of a discrete column, which is never 0."""
        return frequencies(self.totals[name])

    def mean(self, name: str) -> float:
        """The mean of a continuous column, or 0 if no row shows it."""
        return float(self.totals[name].mean.item()) if self._has_numbers(name) else 0.0

    def variance(self, name: str) -> float:
        """The variance of a continuous column, or 0 if no row shows it."""
        if not self._has_numbers(name):
            return 0.0
        return max(float(self.totals[name].scatter.item() / self.totals[name].count.item()), 0.0)

    def spread(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """The means and variances of continuous columns. One that shows no spread gets a variance of 1."""
        return np.array([self.mean(name) for name in names]), np.array([self.variance(name) or 1.0 for name in names])

    @cached_property
    def finest_variance(self) -> float:
        """The scale for a hidden variable's floor, which must not bind in a table of very small numbers."""
        return min(
            [1.0, *(self.variance(name) or 1.0 for name, own in self.totals.items() if isinstance(own, Moments))]
        )

    def _has_numbers(self, name: str) -> bool:
        return name in self.totals and bool(self.totals[name].count.item())


def frequencies(counts: Floats) -> Floats:
    """Counts of states as shares that are never 0."""
    smoothed = counts + _HALF_ROW
    return smoothed / float(smoothed.sum())


def bulk(values: Floats) -> tuple[float, float]:
    """The median of some numbers, and a variance that neither a wild value nor a spike can sway."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        constant = float(distinct.sum())
        return constant, _CONSTANT_SPREAD * max(constant**2, 1.0)
    quartiles = distinct[3 * len(distinct) // 4] - distinct[len(distinct) // 4]
    median = float(np.median(values))
    return median, max(float(min(values.var(), quartiles**2)), (_ROUNDING * median) ** 2, _TINIEST)


def refuse_intervals(coded: Coded) -> None:
    """No fitter has the statistics of a `Between` cell."""
    for name in coded.intervals:
        raise DataError(f"Column {name!r} holds intervals (Between), which cannot be fitted. Give numbers or blanks.")


def _moments(values: Floats, weights: Floats) -> Moments:
    count = weights.sum()
    mean = weights @ values / count if count else 0.0
    return Moments(np.full(1, count), np.full((1, 1), mean), np.full((1, 1, 1), weights @ np.square(values - mean)))
