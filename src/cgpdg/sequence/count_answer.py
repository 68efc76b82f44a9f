"""The posterior of a count."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import DataError
from cgpdg.core.variables import Continuous


class CountAnswer:
    """A mixture of Poisson distributions, for one step or with a leading axis of rows.

    `weights` and `rates` have the terms last. A count that was `seen` is added to them, so its one rate is 0.
    """

    variable = Continuous(low=0.0, step=1.0)

    def __init__(self, name: str, weights: Floats, rates: Floats, seen: Floats) -> None:
        self.name = name
        self._weights = weights
        self._rates = rates
        self._seen = seen
        rate = (weights * rates).sum(axis=-1)
        self.mean: Any = rate + seen
        self.variance: Any = rate + (weights * (rates - rate[..., None]) ** 2).sum(axis=-1)

    @property
    def std(self) -> Any:
        """The standard deviation."""
        return np.sqrt(self.variance)

    def pmf(self, n: ArrayLike) -> Floats:
        """The probability of exactly n. Every row gets every n."""
        from scipy.stats import poisson

        return self._mixed(poisson.pmf, self._for_each_row(n))

    def cdf(self, n: ArrayLike) -> Floats:
        """The probability of at most n. Every row gets every n."""
        from scipy.stats import poisson

        return self._mixed(poisson.cdf, self._for_each_row(n))

    def quantile(self, q: ArrayLike) -> Floats:
        """The least count whose `cdf` reaches q. Every row gets every q."""
        from scipy.stats import poisson

        levels = self._for_each_row(q)
        if not ((levels >= 0) & (levels < 1)).all():
            raise DataError(f"Variable {self.name!r}: the quantile {q!r} is not from 0 to below 1. For 95%, give 0.95.")
        low = np.zeros(levels.shape)
        high = np.fmax(poisson.ppf(levels, self._rates.max(initial=0.0)), 0.0) + self._seen.max(initial=0.0)
        while (low < high).any():
            middle = (low + high) // 2
            short = self._mixed(poisson.cdf, middle) < levels
            low, high = np.where(short, np.minimum(middle + 1, high), low), np.where(short, high, middle)
        return np.where(np.isnan(self._mixed(poisson.cdf, low)), np.nan, low)

    def of_row(self, row: int) -> "CountAnswer":
        """The answer for one row."""
        return CountAnswer(self.name, self._weights[row], self._rates[row], self._seen[row, ...])

    def _for_each_row(self, numbers: ArrayLike) -> Floats:
        return np.broadcast_to(np.asarray(numbers, np.float64), (*self._seen.shape, *np.shape(numbers)))

    def _mixed(self, function: Any, counts: Floats) -> Floats:
        shape = (*self._seen.shape, *[1] * (counts.ndim - self._seen.ndim), self._weights.shape[-1])
        each = function(counts[..., None] - self._seen.reshape(*shape[:-1], 1), self._rates.reshape(shape))
        return np.asarray((self._weights.reshape(shape) * each).sum(axis=-1))

    def __repr__(self) -> str:
        if np.ndim(self.mean):
            return f"<{self.name}: counts, {len(self.mean):,} rows>"
        return f"{self.name}: mean {self.mean:.6g}, std {self.std:.4g}"
