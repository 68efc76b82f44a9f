"""Giving trained classes the correlations of a target's regressors, without changing any prediction from a whole row.

Collinear regressors have large slopes that cancel. Were they independent, a gap in one would undo that balance. As in
`margins`, a factor that is common to all the classes cancels from the posterior of a whole row.
"""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.distributions.gaussian_algebra import Moments
from cgpdg.learning.mixture.predictive.features import Standardised
from cgpdg.learning.mixture.predictive.gates import softmax
from cgpdg.learning.mixture.predictive.margins import Classes

_ITERATIONS = 10
_STEPS = 0.5 ** np.arange(8)  # tried in turn, until one raises the likelihood


class Correlated(NamedTuple):
    """By member and component: the shares, and the Gaussian of some `columns` of the continuous features."""

    columns: Ints
    shares: Floats
    means: Floats
    covariances: Floats


def with_correlations(classes: Classes, columns: Ints, numbers: Standardised, weights: Floats) -> Correlated:
    """The classes, times the common factor exp(a · z − z · B z / 2) under which those columns are likeliest."""
    observed = _correlations(numbers, columns, weights)
    observed_precision = np.linalg.inv(observed)
    own_precisions = np.moveaxis(1 / classes.variances[columns], 0, -1)
    own_means = np.moveaxis(classes.means[columns], 0, -1)
    log_scales = np.log(classes.shares) - (own_precisions * own_means**2 - np.log(own_precisions)).sum(axis=-1) / 2

    def tilted(a: Floats, b: Floats) -> tuple[Correlated, float]:
        precisions = own_precisions[..., None] * np.eye(len(columns)) + b[:, None]
        half_log_determinants = np.log(np.linalg.cholesky(precisions).diagonal(0, 2, 3)).sum(axis=-1)
        covariances = np.asarray(np.linalg.inv(precisions), np.float64)
        slopes = own_precisions * own_means + a[:, None]
        means = (covariances @ slopes[..., None])[..., 0]
        shares, log_totals = softmax(log_scales + (slopes * means).sum(axis=-1) / 2 - half_log_determinants)
        return Correlated(columns, shares, means, covariances), -log_totals.sum() - (b * observed).sum() / 2

    a = np.zeros((len(log_scales), len(columns)))
    b = np.zeros((*a.shape, len(columns)))
    best, log_likelihood = tilted(a, b)
    for _ in range(_ITERATIONS if len(columns) > 1 else 0):
        # Were the whole mixture one Gaussian, these moves would give it just the observed moments.
        overall = _overall(best)
        precision = np.linalg.inv(overall.scatter)
        move_a = -(precision @ overall.mean[..., None])[..., 0]
        move_b = observed_precision - precision
        for step in _STEPS:
            try:
                tried, score = tilted(a + step * move_a, b + step * move_b)
            except np.linalg.LinAlgError:  # some class would have no finite variance
                continue
            if score > log_likelihood:
                a += step * move_a
                b += step * move_b
                best, log_likelihood = tried, score
                break
        else:
            break
    return best


def _correlations(numbers: Standardised, columns: Ints, weights: Floats) -> Floats:
    """With a gap at the mean, as the linear model saw it, and as much noise as rounding and one more row bring."""
    cells = np.nan_to_num(numbers.cells[columns]).astype(np.float64)
    products = (cells * weights) @ cells.T / weights.sum()
    variances = np.maximum(products.diagonal(), 1) + numbers.least_stds[columns] ** 2 + 1 / weights.sum()
    correlations: Floats = products / np.sqrt(np.outer(variances, variances))
    np.fill_diagonal(correlations, 1)
    return correlations


def _overall(classes: Correlated) -> Moments:
    """Each member's mean and, since its shares add up to 1, its covariance as the scatter."""
    n_members, size = classes.shares.shape
    shares = classes.shares.ravel()
    scatters = shares[:, None, None] * np.concatenate(classes.covariances)
    return Moments(shares, np.concatenate(classes.means), scatters).pooled(np.arange(n_members).repeat(size), n_members)
