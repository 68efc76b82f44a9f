"""The E step of latent classes in which all columns are independent. It is two products of matrices.

With hundreds of classes, that is many times quicker than the engine, whose tiles of rows then outgrow the cache.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from cgpdg.core.arrays import Array, Floats, starts
from cgpdg.core.tally import Tally
from cgpdg.distributions.gaussian_algebra import Moments, Regression
from cgpdg.inference.parameter_map import Expected, Numbers
from cgpdg.learning.mixture.overview import Overview
from cgpdg.tables.coded import Coded

_ROWS_AT_ONCE = 2048
_LEAST_LOG = -40.0  # of a class's share of a row, which keeps single precision clear of its slow denormal numbers


def expect_classes(overview: Overview, hidden: str, numbers: Numbers, coded: Coded, weights: Floats) -> Expected:
    """A cell that is not one state or number counts as a gap. The rows may have a column for the `hidden` class."""
    centres = dict(zip(overview.variables, overview.centres, strict=True))
    slopes = {hidden: np.log(numbers[hidden]).T}
    for j, name in enumerate(overview.variables):
        slopes[name] = np.log(numbers[name]) if j in overview.margins else _quadratic(numbers[name], centres[name])
    # Squares of numbers need double precision.
    kind = np.float32 if len(overview.margins) == len(overview.variables) else np.float64
    matrix = np.hstack(list(slopes.values()), dtype=kind)
    sums = np.zeros(matrix.shape)
    log_likelihood = 0.0
    for start, rows in zip(range(0, coded.n_rows, _ROWS_AT_ONCE), coded.in_runs(_ROWS_AT_ONCE), strict=True):
        features: Array = np.vstack([np.ones(rows.n_rows), *_features(overview, centres, rows)], dtype=kind).T
        logs = features @ matrix.T
        if hidden in rows.discrete:
            logs[rows.column(hidden)[:, None] != np.arange(len(matrix))] = -np.inf
        peaks = logs.max(axis=1, keepdims=True)
        shares = np.exp(np.maximum(logs - peaks, _LEAST_LOG))
        totals = shares.sum(axis=1)
        own = weights[start : start + rows.n_rows]
        sums += shares.T @ (features * (own / totals).astype(kind)[:, None])
        log_likelihood += float(own @ (peaks[:, 0] + np.log(totals)))
    bounds = starts(part.shape[1] for part in slopes.values())
    statistics = Tally(zip(slopes, np.split(sums, bounds[1:-1], axis=1), strict=True))
    statistics[hidden] = statistics[hidden].T
    for name in (name for j, name in enumerate(overview.variables) if j not in overview.margins):
        counts, firsts, seconds = statistics[name].T
        statistics[name] = Moments.about(counts, centres[name], firsts[:, None], seconds[:, None, None])
    return Expected(statistics, log_likelihood)


def _features(overview: Overview, centres: Mapping[str, float], rows: Coded) -> Iterator[Array]:
    """By feature and row: an indicator of each state, or the powers 0, 1 and 2 of a number. A gap's are all 0."""
    for j, name in enumerate(overview.variables):
        if j in overview.margins:
            yield rows.column(name) == np.c_[: len(overview.margins[j])]
        else:
            yield np.nan_to_num(rows.column(name) - centres[name]) ** np.c_[:3] * rows.exact(name)


def _quadratic(normals: Regression, centre: float) -> Floats:
    """The log of each class's density, as weights of those powers."""
    means = normals.intercepts - centre
    precisions = normals.stds**-2.0
    return np.hstack(
        [np.log(precisions / (2 * np.pi)) / 2 - precisions * means**2 / 2, precisions * means, -precisions / 2]
    )
