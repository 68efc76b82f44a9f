"""The prior that users state, and the estimators that it stands for in any kind of model."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from cgpdg.core.arrays import Bools, Floats
from cgpdg.core.errors import DataError
from cgpdg.distributions.categorical import TRACE, TableEstimator
from cgpdg.distributions.gaussian import RegressionEstimator
from cgpdg.distributions.gaussian_algebra import Moments, Regression, regress
from cgpdg.distributions.poisson import RateEstimator
from cgpdg.inference.base import BaseModel

_NO_ROWS = 1e-9  # of a row: an expected count below this is only what EM has left to a state that it gave up


@dataclass(frozen=True)
class Prior:
    """Imaginary data: a Dirichlet prior on each row of a table, and a Normal-inverse-gamma one on each regression.

    With a `centre`, which is a model of the same structure, the imaginary `rows` are what it expects so many rows
    to show. Without, they are shared equally among a variable's configurations, and follow a uniform table (which
    is BDeu) or the data's regression over all configurations. `count` is added to every cell of every table: 1 is
    Laplace's rule.
    """

    rows: float = 0.0
    count: float = 0.0
    centre: BaseModel | None = None

    def __post_init__(self) -> None:
        for size in (self.rows, self.count):
            if not (isinstance(size, Real) and 0 <= size < math.inf):
                raise DataError(f"{size!r} is not the size of a prior. Give a finite number that is 0 or more.")
        if self.centre is not None and not (isinstance(self.centre, BaseModel) and self.rows):
            raise DataError("A prior's centre must be a model, with a positive number of rows to weigh it.")

    @classmethod
    def of(cls, prior: "Prior | float | None") -> "Prior":
        """A prior, given as one or as its number of rows."""
        return prior if isinstance(prior, Prior) else cls(0.0 if prior is None else prior)

    def for_table(
        self,
        shape: tuple[int, ...],
        allowed: Bools | bool = True,
        expected: Floats | None = None,
        trace: Floats | float = TRACE,
    ) -> TableEstimator:
        """The estimator of a table, whose last axis is the states. `expected` is the centre's counts for one row."""
        shares = np.full(shape, 1 / math.prod(shape)) if expected is None else expected
        return TableEstimator((self.count + self.rows * shares) * allowed, allowed, trace)

    def for_rates(self, allowed: Bools, mean: float, expected: Floats | None = None) -> RateEstimator:
        """The estimator of a Poisson's rates, in a column with this `mean`."""
        shares = np.tile([1.0, mean], (len(allowed), 1)) / len(allowed) if expected is None else expected
        return RateEstimator(self.rows * shares, allowed)

    def for_regression(
        self,
        seen: Moments,
        means: Floats,
        variances: Floats,
        floor: float,
        expected: Moments | None = None,
        unit: float = 1.0,
    ) -> RegressionEstimator:
        """The estimator of a regression. `expected` is the centre's moments for one row. See also `Pooling`."""
        if not self.rows:
            return RegressionEstimator(floor, extra_variance=max(variances[0], floor))
        if expected is not None:
            return RegressionEstimator(floor, expected * self.rows)
        pooling = Pooling(means, variances, floor, unit)
        common = pooling.common(seen)
        stds = np.minimum(pooling.typical_std(seen), common.stds)
        # Configurations may lie as far from the common line as the data show that they do.
        share = float(stds[0] / common.stds[0]) ** 2
        rows = self.rows / len(seen.count)
        count = np.full(len(seen.count), rows * share)
        imaginary = Moments.expected(count, common._replace(stds=stds), means[1:], variances[1:])
        return RegressionEstimator(floor, imaginary, extra_rows=rows * (1 - share), extra_variance=np.square(stds))


@dataclass(frozen=True)
class Pooling:
    """What a regression's configurations have in common, which stands in where one has too few rows of its own.

    `means` and `variances` are those of the columns of the child and its regressors. `unit` is the weight of one row.
    """

    means: Floats
    variances: Floats
    floor: float
    unit: float = 1.0

    def common(self, moments: Moments) -> Regression:
        """The regression over all configurations, or failing that the child's own column."""
        if self._has_enough((pooled := moments.pooled()).count)[0]:
            return regress(pooled, floor=self.floor)
        stds = np.sqrt(np.maximum(self.variances[:1], self.floor))
        return Regression(self.means[:1], np.zeros((1, len(self.means) - 1)), stds)

    def typical_std(self, moments: Moments) -> Floats:
        """The root mean square of the configurations' own stds."""
        count = moments.count * self._has_enough(moments.count)
        if not count.any():
            return self.common(moments).stds
        return np.atleast_1d(np.sqrt(count @ np.square(regress(moments, floor=self.floor).stds) / count.sum()))

    def completed(self, regression: Regression, moments: Moments, rows: float, expected: Moments | None) -> Regression:
        """Fill in what too few rows leave undefined, under a prior of so many `rows` whose centre `expected` these.

        A configuration with too few rows to show an error gets the centre's std, or else the typical one. With no
        centre, one that has no rows gets the `common` line.
        """
        few = ~self._has_enough(moments.count + rows * (expected.count if expected else 1 / len(moments.count)))
        if not few.any():
            return regression
        intercepts, weights, stds = map(np.array, regression)
        if expected:
            stds[few] = np.maximum(stds, regress(expected).stds)[few]
        else:
            stds[few] = self.typical_std(moments)
            none = few & (moments.count < _NO_ROWS * self.unit)
            intercepts[none], weights[none], stds[none] = self.common(moments)
        return Regression(intercepts, weights, stds)

    def _has_enough(self, count: Floats) -> Bools:
        """Whether there are more rows than coefficients, with half a row to spare for expected counts."""
        return count > (len(self.means) + 0.5) * self.unit


def likeliest_imaginary(candidates: Floats, counts: Floats) -> Floats:
    """Of some tables of imaginary counts, or rows that serve all configurations, the one that best foretells these.

    The first axis of `candidates` is the choice. Tables that are stacked along further axes each choose their own.
    """
    from scipy.special import gammaln

    totals = candidates.sum(axis=-1)
    evidence = (gammaln(counts + candidates) - gammaln(candidates)).sum(axis=-1)
    evidence -= gammaln(counts.sum(axis=-1) + totals) - gammaln(totals)
    best = evidence.sum(axis=-1).argmax(axis=0)
    return np.asarray(np.take_along_axis(candidates, best[None, ..., None, None], axis=0)[0])
