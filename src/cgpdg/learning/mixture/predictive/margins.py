"""Giving trained classes the table's own margins, without changing any prediction from a whole row.

Training cares little how likely the features are. One factor for each column, common to all the classes, cancels
from the posterior of a whole row. The factors of greatest likelihood match each column's frequencies, or its mean
and variance. A penalty makes them match the targets' margins too.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from cgpdg.core.arrays import Floats
from cgpdg.learning.mixture.predictive.adam import Values
from cgpdg.learning.mixture.predictive.features import FeatureMatrix
from cgpdg.learning.mixture.predictive.gates import Gates, softmax
from cgpdg.learning.mixture.predictive.targets import Target

_MOST_WIDENING = 0.75  # of a column's least precision, which a factor may take away
_STEEPEST = 30.0  # a factor's log, where no class can reach a margin
_MOST_GAIN = 300.0  # whose exponential is still finite
_INSISTENCE = 30.0  # the penalty on a target's margin, in its standard deviations
_ITERATIONS = 60


class Classes(NamedTuple):
    """`shares[member, component]`, and by feature, member and component, the features' distributions."""

    shares: Floats
    means: Floats
    variances: Floats
    probabilities: Floats


def with_margins(gates: Gates, features: FeatureMatrix, targets: list[Target], values: Values) -> Classes:
    """The classes, times the common factors exp(a z − b z² / 2) and exp(c[state])."""
    n = len(features.continuous)
    precisions = 1 / gates.variances.astype(np.float64)
    slopes = gates.means * precisions
    present = np.ones(n)
    present[features.flagged] = features.frequencies[features.off_atoms]
    observed = np.concatenate([np.zeros(n), -present / 2, features.frequencies])[:, None]
    shape = len(observed), len(gates.shares)

    def tilted(flat: Floats) -> tuple[Classes, Floats]:
        a, b, c = np.split(flat.reshape(*shape, 1), [n, 2 * n])
        variances = 1 / (precisions + b)
        means = (slopes + a) * variances
        gains = (np.log(variances * precisions) + means * (slopes + a) - gates.means * slopes) / 2
        weights = gates.probabilities * np.exp(c)
        # At an atom z is unseen, and its factor does not apply.
        weights[features.off_atoms] *= np.exp(gains[features.flagged].clip(-_MOST_GAIN, _MOST_GAIN))
        gains[features.flagged] = 0
        masses = features.by_column(weights)
        shares, log_totals = softmax(gates.log_shares + gains.sum(axis=0) + np.log(masses).sum(axis=0))
        return Classes(shares, means, variances, weights / features.to_states(masses)), log_totals

    def objective(flat: Floats) -> tuple[float, Floats]:
        (shares, means, variances, probabilities), log_totals = tilted(flat)
        seen = np.ones_like(means)
        seen[features.flagged] = probabilities[features.off_atoms]
        moments = np.concatenate([seen * means, -seen * (means**2 + variances) / 2, probabilities])
        loss = log_totals.sum() - (observed * flat.reshape(shape)).sum()
        gradient = (moments * shares).sum(axis=-1) - observed
        for target in targets:
            offsets, by_means = target.offsets(values, means)
            errors = (offsets * shares).sum(axis=-1, keepdims=True)
            loss += _INSISTENCE * np.square(errors).sum() / 2
            # A factor moves a mean by their covariance: between the classes, and within each.
            gradient += _INSISTENCE * (moments * shares * (errors * (offsets - errors)).sum(axis=0)).sum(axis=-1)
            within = by_means * variances * shares * errors[0]
            gradient[: 2 * n] += _INSISTENCE * np.concatenate([within, -within * means]).sum(axis=-1)
        return loss, gradient.ravel()

    lowest = np.full(shape, -_STEEPEST)
    lowest[n : 2 * n] = -_MOST_WIDENING * precisions.min(axis=-1)
    start = np.zeros(lowest.size)
    if not lowest.size:
        return tilted(start)[0]
    bounds = Bounds(lowest.ravel(), _STEEPEST)
    found = minimize(objective, start, method="L-BFGS-B", jac=True, bounds=bounds, options={"maxiter": _ITERATIONS})
    return tilted(found.x)[0]
