"""The latent classes of the features: their probabilities given a row, and the gradients of those.

Within a class the columns are independent. Each class has a *plain* distribution, which is multiplied by
exp(tilt · features). Classes that share their plain distribution then stand in exactly the odds of a logistic
regression, however that distribution moves, and a gap is still summed out exactly.
"""

import numpy as np

from cgpdg.core.arrays import Array
from cgpdg.learning.mixture.predictive.adam import Values
from cgpdg.learning.mixture.predictive.features import REAL, FeatureBatch, FeatureMatrix

BIAS = "bias"
MEANS = "means"
LOG_STDS = "log stds"
LOGITS = "logits"
NUMBER_TILTS = "number tilts"
STATE_TILTS = "state tilts"

_LEAST_LOG = REAL(-50)  # beside the largest term. Subnormal numbers are slow
_WIDEST_LOGIT = REAL(35)  # two such exponentials multiply within single precision
_STD_RANGE = (0.02, 20.0)  # beside the column's own


def softmax(logs: Array) -> tuple[Array, Array]:
    """Over the second axis: the shares, and the log of the total."""
    top = logs.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(logs - top, _LEAST_LOG))
    total = shares.sum(axis=1, keepdims=True)
    shares /= total
    return shares, np.log(total) + top


def over_rows(by_component: Array, matrix: Array) -> Array:
    """Σ over rows of `by_component[member, component, row] × matrix[feature, row]`, with the features first."""
    sums: Array = matrix @ by_component.reshape(-1, by_component.shape[-1]).T
    return sums.reshape(len(matrix), *by_component.shape[:2])


def over_features(weights: Array, matrix: Array) -> Array:
    """Σ over features of `weights[feature, member, component] × matrix[feature, row]`, with the rows last."""
    sums: Array = weights.reshape(len(weights), weights.shape[1] * weights.shape[2]).T @ matrix
    return sums.reshape(*weights.shape[1:], matrix.shape[1])


class Gates:
    """The tilted classes, normalised: `shares[member, component]`, and by feature first, the other parameters."""

    def __init__(self, features: FeatureMatrix, values: Values) -> None:
        self._features = features
        self._tilts = values[NUMBER_TILTS]
        least = np.log(np.maximum(features.standardised.least_stds, _STD_RANGE[0])).astype(REAL)[:, None, None]
        self._log_stds = np.minimum(np.maximum(values[LOG_STDS], least), REAL(np.log(_STD_RANGE[1])))
        self.variances = np.exp(2 * self._log_stds)
        self.means = values[MEANS] + self._tilts * self.variances
        plain = np.exp(values[LOGITS].clip(-_WIDEST_LOGIT, _WIDEST_LOGIT))
        self._plain = plain / features.to_states(features.by_column(plain))
        tilted = np.maximum(self._plain, np.exp(-_WIDEST_LOGIT))
        # A tilt's normaliser goes to the class's share or, if z is unseen at atoms, to the state in which it is seen.
        normalisers = self._tilts * (values[MEANS] + self.means) / 2
        state_tilts = values[STATE_TILTS].copy()
        state_tilts[features.off_atoms] += normalisers[features.flagged]
        normalisers[features.flagged] = 0
        tilted *= np.exp(state_tilts.clip(-_WIDEST_LOGIT, _WIDEST_LOGIT))
        masses = features.by_column(tilted)
        self.probabilities = np.maximum(tilted / features.to_states(masses), np.exp(_LEAST_LOG))
        # The tilts of states act on centred indicators.
        self._frequencies = features.frequencies[:, None, None]
        log_masses = values[BIAS][0] + np.log(masses).sum(axis=0)
        log_masses -= (values[STATE_TILTS] * self._frequencies).sum(axis=0)
        log_masses += normalisers.sum(axis=0)
        self.shares, log_total = softmax(log_masses)
        self.log_shares = log_masses - log_total

    def log_joint(self, batch: FeatureBatch) -> Array:
        """log P(component, seen cells), as `[member, component, row]`, up to a constant for each row."""
        slopes = self.means / self.variances
        constants = -self._log_stds - slopes * self.means / 2
        weights = np.concatenate([constants, slopes, -0.5 / self.variances, np.log(self.probabilities)])
        logs = over_features(weights, batch.matrix)
        logs += self.log_shares[..., None]
        return logs

    def gradients(self, flows: Array, batch: FeatureBatch, by_means: Array, by_log_stds: Array) -> Values:
        """Those of Σ flows × `log_joint`, plus some that are with respect to the tilted means and deviations.

        For a conditional likelihood, `flows` is the difference of two posteriors: with the target, and without.
        """
        features = self._features
        counts, sums, squares, state_counts = features.split(over_rows(flows, batch.matrix))
        totals = flows.sum(axis=-1)
        by_bias = totals - self.shares * totals.sum(axis=1, keepdims=True)
        gaps = sums - self.means * counts
        by_means = by_means + gaps / self.variances
        by_log_stds = by_log_stds + (squares - self.means * (sums + gaps)) / self.variances - counts
        by_logits = state_counts + self.probabilities * (by_bias - features.to_states(features.by_column(state_counts)))
        by_normalisers = np.repeat(by_bias[None], len(self.means), axis=0)
        by_normalisers[features.flagged] = by_logits[features.off_atoms]
        by_plain_means = by_means + by_normalisers * self._tilts
        return {
            BIAS: by_bias,
            MEANS: by_plain_means,
            LOG_STDS: by_log_stds + (by_means + by_plain_means) * self._tilts * self.variances,
            LOGITS: by_logits - by_bias * self._plain,
            NUMBER_TILTS: by_means * self.variances + by_normalisers * self.means,
            STATE_TILTS: by_logits - by_bias * self._frequencies,
        }
