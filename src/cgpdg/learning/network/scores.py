"""Decomposable scores of a conditional Gaussian network on complete rows."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.distributions.gaussian_algebra import Moments, variance_floor
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel, step
from cgpdg.learning.network.contingency import Contingency, elements
from cgpdg.learning.network.counting import moments
from cgpdg.learning.network.scatters import Scatters
from cgpdg.tables.coded import Coded

_MOST_PARAMETERS = 1 << 22  # of one family
_MOST_MOMENTS = 1 << 19  # numbers in the statistics of one set of discrete parents
_MOST_AT_ONCE = 4000  # continuous columns whose covariances are held in one matrix
_ROWS_PER_COLUMN = 2
_COLLINEAR = 1e-10
# BGe, on standardised columns: one imaginary row for the means, and the fewest that give a variance a mean.
_PRIOR_SCATTER = 0.5
_PRIOR_FREEDOM = 2


@dataclass(frozen=True)
class SearchRows:
    """Rows, with the discrete variables numbered first. Each counts for `scale` of a row.

    `values` are standardised, by dividing by `stds`. `floors` are the least variances, in those units.
    """

    codes: Ints
    sizes: Ints
    values: Floats
    stds: Floats
    floors: Floats
    scale: float = 1.0

    @classmethod
    def of(cls, coded: Coded, variables: Mapping[str, Variable], scale: float = 1.0) -> "SearchRows":
        """Coded rows, with the variables numbered in the order of `variables`, which has the discrete ones first."""
        sizes = np.array([len(v.states) for v in variables.values() if isinstance(v, Discrete)], np.int64)
        supports = [v for v in variables.values() if isinstance(v, Continuous)]
        values = coded.values[
            [coded.continuous[name] for name in variables if name in coded.continuous], : coded.n_rows
        ]
        stds = np.ones(len(supports))
        for i, column in enumerate(values):
            if (seen := column[~np.isnan(column)]).size:
                stds[i] = seen.std() or 1.0
                column[:] = (column - seen.mean()) / stds[i]
        floors = np.array(
            [variance_floor(support, std**2) / std**2 for support, std in zip(supports, stds, strict=True)]
        )
        codes = coded.codes[[coded.discrete[name] for name in variables if name in coded.discrete], : coded.n_rows]
        return cls(codes, sizes, values, stds, floors, scale)

    @property
    def n_variables(self) -> int:
        return len(self.codes) + len(self.values)

    @property
    def n_rows(self) -> int:
        return int(self.codes.shape[1])

    @property
    def size(self) -> float:
        """The number of rows that the sample stands for."""
        return self.n_rows * self.scale

    def n_parameters(self, child: int, parents: int) -> int:
        """A family's number of free parameters."""
        n_coefficients = (parents >> len(self.sizes)).bit_count() + 1
        each = (self.sizes.item(child) - 1) * n_coefficients if child < len(self.sizes) else n_coefficients + 1
        return int(each) * self.n_configurations(parents)

    def n_configurations(self, parents: int) -> int:
        """That of the discrete ones."""
        return int(math.prod(map(self.sizes.item, elements(parents % (1 << len(self.sizes))))))

    def select(self, variables: list[int]) -> "SearchRows":
        """Some variables, given in rising order."""
        tables = [v for v in variables if v < len(self.codes)]
        rest = [v - len(self.codes) for v in variables[len(tables) :]]
        continuous = self.values[rest], self.stds[rest], self.floors[rest]
        return SearchRows(self.codes[tables], self.sizes[tables], *continuous, self.scale)

    def take(self, rows: Ints) -> "SearchRows":
        """Some rows, which may repeat."""
        return replace(self, codes=self.codes.take(rows, axis=1), values=self.values.take(rows, axis=1))


class FamilyScores:
    """Family scores: the log likelihood less `penalty` for each parameter.

    With `imaginary` rows they are marginal likelihoods instead: BDeu for a table, and BGe in each configuration
    of a regression. Each arc costs `arc_cost` more. Parents are sets, as in `Contingency`.
    """

    def __init__(self, sample: SearchRows, penalty: float = 0.0, imaginary: float = 0.0, arc_cost: float = 0.0) -> None:
        self.sample = sample
        self.penalty = penalty
        self.imaginary = imaginary
        self.arc_cost = arc_cost
        self.n_discrete = len(sample.sizes)
        self._sizes = sample.sizes.tolist()
        self._tables = Contingency(sample.codes, sample.sizes, sample.scale, imaginary)
        # A marginal likelihood charges nothing for a configuration that no row shows, so a table needs a bound.
        self._most = float(min(max(sample.size, 1000), _MOST_PARAMETERS) if imaginary else _MOST_PARAMETERS)
        self._row_weights = np.full(sample.n_rows, sample.scale)
        self._scatters = Scatters(sample.codes, sample.sizes, sample.values, sample.scale)

    @classmethod
    def for_search(cls, sample: SearchRows, imaginary: float = 0.0) -> "FamilyScores":
        """The Bayesian information criterion or, with `imaginary` rows, the marginal likelihood.

        Among many columns of few rows, chance alone would explain each column exactly by some others. There an arc
        also pays for its choice among all pairs, as in the extended BIC (Chen and Chen, 2008).
        """
        is_wide = sample.size < _ROWS_PER_COLUMN * sample.n_variables
        arc_cost = math.log(math.comb(sample.n_variables, 2) or 1) if is_wide else 0.0
        return cls(sample, 0.0 if imaginary else math.log(max(sample.size, 2.0)) / 2, imaginary, arc_cost)

    def around(self, child: int, parents: int) -> Floats:
        """The family's score with each variable added to the parents or removed from them. The last is its own."""
        scores = np.full(self.sample.n_variables + 1, -np.inf)
        if child < self.n_discrete:
            terms = self._tables.terms(parents | 1 << child) - self._tables.terms(parents)
            axes = np.array([*elements(parents)], np.int64)
            _penalise(terms, self.sample.sizes, child, axes, self.penalty, self._most, scores)
        else:
            self._around_regression(child - self.n_discrete, parents, scores)
        if self.arc_cost:
            scores[:-1] -= self.arc_cost
            scores[[*elements(parents)]] += 2 * self.arc_cost
            scores -= self.arc_cost * parents.bit_count()
        scores[child] = -np.inf
        return scores

    def complexity(self, parents: Sequence[int]) -> float:
        """How far a structure's score lies below its greatest log likelihood."""
        if not self.imaginary:
            n_parameters = sum(itertools.starmap(self.sample.n_parameters, enumerate(parents)))
            return self.penalty * n_parameters + self.arc_cost * sum(own.bit_count() for own in parents)
        plain = FamilyScores(self.sample)
        return float(sum(plain.around(*family)[-1] - self.around(*family)[-1] for family in enumerate(parents)))

    def _around_regression(self, child: int, parents: int, scores: Floats) -> None:
        sample = self.sample
        n_discrete = self.n_discrete
        n_continuous = len(sample.values)
        regressors, discrete = divmod(parents, 1 << n_discrete)
        family = np.array([*elements(regressors), child])
        terms = sample.floors[child], self.penalty, self.imaginary > 0
        size = sample.n_configurations(discrete)
        for v in range(n_discrete):
            toggled = size // self._sizes[v] if discrete >> v & 1 else size * self._sizes[v]
            if toggled > size and (
                toggled * len(family) ** 2 > _MOST_MOMENTS or toggled * (len(family) + 1) > self._most
            ):
                continue
            # Moments of all the columns serve every child, but with many columns they cost more than they save.
            if n_continuous <= 32 and toggled * n_continuous**2 <= _MOST_MOMENTS:
                found, places = self._scatters(discrete ^ 1 << v), family
            else:
                found, places = self._moments(discrete ^ 1 << v, family.tolist()), np.arange(len(family))
            scores[v] = _regression_score(found.count, found.mean, found.scatter, places, *terms)
        if size * n_continuous**2 <= (_MOST_MOMENTS if discrete else _MOST_AT_ONCE**2):
            found = self._scatters(discrete)
            _regression_scores(found.count, found.mean, found.scatter, family, *terms, scores[n_discrete:])
        else:
            for v in range(n_continuous):
                group = sorted({v, *family.tolist()})
                found = self._moments(discrete, group)
                around = np.empty(len(group) + 1)
                _regression_scores(
                    found.count, found.mean, found.scatter, np.searchsorted(group, family), *terms, around
                )
                scores[n_discrete:][[*group, -1]] = around
        scores -= sample.size * math.log(sample.stds[child])

    def _moments(self, discrete: int, measured: Sequence[int]) -> Moments:
        axes = [*elements(discrete)]
        sample = self.sample
        return moments(sample.codes, axes, sample.sizes[axes].tolist(), sample.values, measured, self._row_weights)


@kernel
def _penalise(
    terms: Floats, sizes: Ints, child: int, parents: Ints, penalty: float, most: float, scores: Floats
) -> None:
    n_parameters = sizes[child] - 1.0
    for v in parents:
        n_parameters *= sizes[v]
    for v in range(len(sizes)):
        if n_parameters * sizes[v] <= most:
            scores[v] = terms[v] - penalty * n_parameters * sizes[v]
    for v in parents:
        scores[v] = terms[v] - penalty * n_parameters / sizes[v]
    scores[-1] = terms[-1] - penalty * n_parameters


@kernel
def _regression_scores(
    count: Floats,
    mean: Floats,
    scatter: Floats,
    family: Ints,
    floor: float,
    penalty: float,
    bayesian: bool,
    out: Floats,
) -> None:
    """`_regression_score` with each variable added or removed as a regressor, and last with none.

    The regressors are partialled out of all the variables at once, which leaves one step for each newcomer.
    """
    size = len(family) + 1
    child = family[-1]
    width = len(out) - 1
    covariances = np.empty((len(family), width))
    variances = np.empty(width)
    out[:] = -penalty * len(count) * (size + 1)
    for c in range(len(count)):
        checkpoint()
        n = count[c]
        if n == 0:
            continue
        if not bayesian and n < size + 0.5:
            unfitted = _unfitted_score(n, mean[c, child], scatter[c, child, child])
            for v in range(width):
                out[v] += unfitted
            continue
        for v in range(width):
            variances[v] = _product(n, mean[c], scatter[c], v, v, bayesian)
        for j in range(len(family)):
            for v in range(width):
                covariances[j, v] = _product(n, mean[c], scatter[c], family[j], v, bayesian)
        log_determinant = _partial_out_of_all(covariances, variances, family, _COLLINEAR * n)
        for v in range(width):
            is_new = variances[v] > _COLLINEAR * n
            squares = variances[child] - (covariances[-1, v] ** 2 / variances[v] if is_new else 0.0)
            grown = log_determinant + (math.log(variances[v]) if is_new and bayesian else 0.0)
            out[v] += _fitted_score(n, size, squares, grown, floor, bayesian)
    out[-1] = _regression_score(count, mean, scatter, family, floor, penalty, bayesian)
    fewer = np.empty(len(family) - 1, np.int64)
    for gone in range(len(fewer)):
        for j in range(len(fewer)):
            fewer[j] = family[j + (j >= gone)]
        out[family[gone]] = _regression_score(count, mean, scatter, fewer, floor, penalty, bayesian)


@kernel
def _regression_score(
    count: Floats, mean: Floats, scatter: Floats, family: Ints, floor: float, penalty: float, bayesian: bool
) -> float:
    """The penalised log likelihood, or the log marginal likelihood, of the family's last variable given the others."""
    size = len(family)
    total = -penalty * len(count) * (len(family) + 1)
    matrix = np.empty((size, size))
    for c in range(len(count)):
        checkpoint()
        n = count[c]
        if n == 0:
            continue
        if not bayesian and n < size + 0.5:
            total += _unfitted_score(n, mean[c, family[-1]], scatter[c, family[-1], family[-1]])
            continue
        for j in range(size):
            for k in range(j + 1):
                matrix[j, k] = _product(n, mean[c], scatter[c], family[j], family[k], bayesian)
        log_determinant = _partial_out(matrix, _COLLINEAR * n)
        total += _fitted_score(n, size, matrix[-1, -1], log_determinant, floor, bayesian)
    return total


@inlined
def _product(n: float, mean: Floats, scatter: Floats, j: int, k: int, bayesian: bool) -> float:
    """An entry of the scatter of `n` rows, with what the prior adds to it."""
    return float(scatter[j, k] + (_PRIOR_SCATTER * (j == k) + n / (n + 1) * mean[j] * mean[k] if bayesian else 0.0))


@inlined
def _unfitted_score(n: float, mean: float, scatter: float) -> float:
    """Rows so few that they would be fitted without error get the column's own distribution instead."""
    return -0.5 * (n * math.log(2 * math.pi) + scatter + n * mean**2)


@inlined
def _fitted_score(n: float, size: int, squares: float, log_determinant: float, floor: float, bayesian: bool) -> float:
    """That of `n` rows in a family of this `size`, from the squared residuals and the regressors' scatter."""
    squares = max(squares, 0.0)
    if not bayesian:
        variance = max(squares / n, floor)
        return -0.5 * (n * math.log(2 * math.pi * variance) + squares / variance)
    freedom = _PRIOR_FREEDOM + size
    total = math.lgamma((n + freedom) / 2) - math.lgamma(freedom / 2) - 0.5 * n * math.log(math.pi)
    total += 0.5 * ((freedom + size - 1) * math.log(_PRIOR_SCATTER) - math.log(n + 1))
    return total - 0.5 * ((n + freedom) * math.log(squares) + log_determinant)


@step
def _partial_out(matrix: Floats, least: float) -> float:
    """Eliminate all but the last variable from a lower triangle, and give the log determinant of their block."""
    log_determinant = 0.0
    for p in range(len(matrix) - 1):
        checkpoint()
        if matrix[p, p] > least:
            log_determinant += math.log(matrix[p, p])
            for j in range(p + 1, len(matrix)):
                for k in range(p + 1, j + 1):
                    matrix[j, k] -= matrix[j, p] * matrix[k, p] / matrix[p, p]
    return log_determinant


@step
def _partial_out_of_all(covariances: Floats, variances: Floats, family: Ints, least: float) -> float:
    """`_partial_out` on the family's covariances with every variable, and on each of those variables' variance."""
    log_determinant = 0.0
    for p in range(len(family) - 1):
        checkpoint()
        pivot = covariances[p, family[p]]
        if pivot > least:
            log_determinant += math.log(pivot)
            for v in range(len(variances)):
                variances[v] -= covariances[p, v] ** 2 / pivot
            for j in range(p + 1, len(family)):
                weight = covariances[p, family[j]] / pivot
                for v in range(len(variances)):
                    covariances[j, v] -= weight * covariances[p, v]
    return log_determinant
