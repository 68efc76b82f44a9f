"""A target's distribution within each latent class: a table, or a regression on the continuous features.

Each class starts at one *level* of the target, which is a state or a band of its residuals. A linear model gives
each level's tilt, so training starts from that model.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.learning.mixture.predictive.adam import Parameter, Term, Values
from cgpdg.learning.mixture.predictive.features import REAL, FeatureBatch, Standardised
from cgpdg.learning.mixture.predictive.gates import LOG_STDS, MEANS, Gates, over_features, over_rows, softmax
from cgpdg.learning.mixture.predictive.linear_starts import fit_linear
from cgpdg.learning.mixture.predictive.member_styles import Style

_STRAY_LABELS = 0.03  # the share of a new class's rows whose state ignores its level
_BAND_EDGES = ndtr(np.linspace(-1.8, 1.8, 7))  # as quantiles: the tails get bands too
_LEAST_UNEXPLAINED = 0.05  # of the bands' variance, which keeps the tilts moderate
_MOST_TILT = 30.0  # within what the gates can hold
_BAND_MOVES = 5
_LEAST_BAND_ROWS = 3
_SCALINGS = 20
_SCALED_ROWS = 2000
_STEEPEST = 20.0  # a steeper tilt pushes the classes far from the rows, and spoils every other answer
_FIRST_STD = 0.6  # of the linear model's. The bands hold the rest of its error
_LEAST_STD = 0.01  # of the same
_LIKELIHOOD_SHARE = 0.4  # of a number's objective. The rest is the squared error of the mean
_FORGETTING = 0.1  # of the running squared error
_SLOPE_RATE = 0.3  # beside an intercept's
_STD_RATE = 0.03

# Ridge penalties: each is the inverse of a prior variance, in logits or in the linear model's errors.
_TABLE_PENALTY = 0.1
_INTERCEPT_PENALTY = 0.3
_SLOPE_PENALTY = 15.0
_STD_PENALTY = 2.0


class LinearRows(NamedTuple):
    """The rows that linear models are fitted to: their terms, and their weights by member."""

    rows: Ints
    basis: csr_array
    """As `[feature, term]`."""
    design: Array
    trained: Array
    held: Array

    def by_feature(self, slopes: Floats) -> Floats:
        """Slopes that have the terms last, with the features first."""
        flat: Floats = self.basis @ slopes.reshape(math.prod(slopes.shape[:-1]), slopes.shape[-1]).T
        return flat.reshape(len(flat), *slopes.shape[:-1])


class ForwardPass(NamedTuple):
    """A batch under some parameters. The last two are log P(component, cells) and P(component | cells)."""

    batch: FeatureBatch
    values: Values
    gates: Gates
    log_joint: Array
    posterior: Array


class Target(ABC):
    """One column to predict."""

    name: str
    warmth: float
    """The share of the linear model's tilts that a flexible member starts with."""
    tilts_are_exact: bool
    """Whether classes with those tilts answer just as the linear model does, so that training could only add noise."""
    margin: float
    """The standard errors by which flexible members, at the best of their checks, must beat linear ones."""
    is_seen: Bools
    levels: Ints
    """Each row's level, or -1."""
    log_priors: Floats
    """The log of each level's share of the rows."""
    biases: Floats
    tilts: Floats
    """With `biases[member, level]`, the linear model of the level, as `[feature, member, level]`."""
    codes: Floats
    """As `[coefficient, level]`: the directions in which levels share what they learn."""

    @abstractmethod
    def parameters(self, levels: Ints, style: Style) -> dict[Hashable, Parameter]:
        """Those of components at these levels."""

    @abstractmethod
    def ascend(self, forward: ForwardPass, weights: Array, gradients: Values) -> Array:
        """Add the objective's gradients, and give those by the log joint. `weights` is `[member, 1, row]`."""

    @abstractmethod
    def errors(self, forward: ForwardPass) -> Array:
        """Each member's squared error in each row, where that of knowing nothing is 1 on average."""

    @abstractmethod
    def offsets(self, values: Values, means: Floats) -> tuple[Floats, Floats | float]:
        """How far each component's mean is from the table's, in standard deviations, and its slopes on `means`."""


class LabelTarget(Target):
    """A discrete target."""

    warmth = 0.7
    tilts_are_exact = True
    margin = 1.2

    def __init__(self, name: str, states: Ints, frequencies: Floats, linear: LinearRows) -> None:
        self.name = name
        self.is_seen = states >= 0
        self.levels = np.maximum(states, -1)
        self.log_priors = np.log(frequencies)
        self.codes = np.eye(len(frequencies)) - 1 / len(frequencies)
        self._frequencies = frequencies
        self._key = "states", name
        truth = self._indicators(linear.rows)

        def loss(scores: Floats) -> tuple[Floats, Floats, float]:
            chances, log_totals = softmax(scores)
            curvature = float(np.mean(chances * (1 - chances)))
            return log_totals[:, 0] - (scores * truth).sum(axis=1), chances - truth, curvature

        is_seen = self.is_seen[linear.rows]
        self.biases, slopes = fit_linear(
            linear.design, loss, self.log_priors, linear.trained * is_seen, linear.held * is_seen, _STEEPEST
        )
        self.tilts = linear.by_feature(slopes)

    def parameters(self, levels: Ints, style: Style) -> dict[Hashable, Parameter]:
        own = np.eye(len(self._frequencies))[:, levels]
        chances = (1 - _STRAY_LABELS) * own + _STRAY_LABELS * self._frequencies[:, None]
        logits = np.log(chances)[:, None].repeat(len(self.biases), axis=1)
        terms = [
            Term(np.eye(len(levels)), style.expert_rate, _TABLE_PENALTY),
            Term(own, style.shared_rate, _TABLE_PENALTY),
        ]
        return {self._key: Parameter(logits, terms)}

    def probabilities(self, values: Values) -> Array:
        """As `[state, member, component]`."""
        return softmax(values[self._key].swapaxes(0, 1))[0].swapaxes(0, 1)

    def ascend(self, forward: ForwardPass, weights: Array, gradients: Values) -> Array:
        chances = self.probabilities(forward.values)
        truth = self._indicators(forward.batch.rows)
        informed = forward.posterior * over_features(chances, truth)
        informed *= weights / np.maximum(informed.sum(axis=1, keepdims=True), np.finfo(REAL).eps ** 4)
        counts = over_rows(informed, truth)
        gradients[self._key] = counts - chances * counts.sum(axis=0)
        flows: Array = informed - forward.posterior * weights
        return flows

    def errors(self, forward: ForwardPass) -> Array:
        predicted = self.probabilities(forward.values).swapaxes(0, 1) @ forward.posterior
        chance = max(1 - self._frequencies @ self._frequencies, np.finfo(REAL).eps)
        errors: Array = np.square(predicted - self._indicators(forward.batch.rows)).sum(axis=1) / chance
        return errors

    def offsets(self, values: Values, means: Floats) -> tuple[Floats, float]:
        frequencies = self._frequencies[:, None, None]
        return (self.probabilities(values) - frequencies) / np.sqrt(frequencies), 0.0

    def _indicators(self, rows: Ints) -> Array:
        return np.equal(self.levels[rows], np.arange(len(self._frequencies))[:, None]).astype(REAL)


class NumberTarget(Target):
    """A continuous target. Its `regressors` are among the continuous features; the others act through the tilts."""

    warmth = 0.0
    tilts_are_exact = False
    margin = 0.5  # a line's worst errors have no bound, so it is not the safer choice

    def __init__(self, name: str, column: Standardised, regressors: Ints, numbers: Array, linear: LinearRows) -> None:
        """`numbers` has the regressors of every row."""
        self.name = name
        self.column = column
        self.regressors = regressors
        self.is_seen = ~np.isnan(column.cells[0])
        self._cells = np.nan_to_num(column.cells[0])
        self._keys = [(part, name) for part in ("intercepts", "slopes", "log stds")]
        truth = self._cells[linear.rows]
        is_seen = self.is_seen[linear.rows]
        trained = linear.trained * is_seen

        def loss(scores: Floats) -> tuple[Floats, Floats, float]:
            return np.square(scores[:, 0] - truth) / 2, scores - truth, 1.0

        by_term = fit_linear(linear.design, loss, np.zeros(1), trained, linear.held * is_seen)[1][:, 0]
        slopes = linear.by_feature(by_term)
        self._slopes = slopes[regressors]
        slopes[regressors] = 0.0
        regressed = self._slopes[:, -1] @ np.nan_to_num(numbers)
        rests = self._cells - regressed
        bands = _bands(rests[self.is_seen])
        self.levels = np.full(len(rests), -1)
        self.levels[self.is_seen] = bands
        counts = np.bincount(bands)
        self.log_priors = np.log(counts / len(bands))
        self._centres = np.bincount(bands, rests[self.is_seen]) / counts
        self._spread = max(float(rests[self.is_seen].std()), float(column.least_stds[0]))
        self._least_log_std = REAL(np.log(max(column.least_stds[0], _LEAST_STD * self._spread)))
        self._error = self._spread**2
        self.codes = self._centres[None] / self._spread / 2
        # As in discriminant analysis: the other features' score is normal in each band, with one variance.
        scores = (by_term[-1] @ linear.design - regressed[linear.rows])[is_seen]
        explained = float(np.square(scores).sum() / max(len(scores), 1))
        unexplained = max(self._spread**2 - explained, _LEAST_UNEXPLAINED * self._spread**2)
        steepest = float(np.abs(slopes).max(initial=0) * np.abs(self._centres).max())
        unexplained = max(unexplained, steepest / _MOST_TILT)
        self.tilts = slopes[..., None] * self._centres / unexplained
        squares = np.square(self._centres) * min(explained / self._spread**2, 1.0)
        biases = self.log_priors - squares / unexplained / 2
        # It is seldom quite normal, so the biases are then scaled until each band gets its share of the rows.
        logits = scores[:_SCALED_ROWS, None] * self._centres / unexplained
        for _ in range(_SCALINGS if len(scores) else 0):
            biases += self.log_priors - np.log(softmax(logits + biases)[0].mean(axis=0))
        self.biases = np.tile(biases, (len(by_term), 1))
        self._first_std = _FIRST_STD * unexplained**0.5

    def parameters(self, levels: Ints, style: Style) -> dict[Hashable, Parameter]:
        spread = self._spread
        own = np.eye(len(levels))
        common = np.ones((1, len(levels)))
        shared = np.vstack([common, self.codes[:, levels]])
        by_level = np.eye(len(self._centres))[:, levels]
        everywhere = np.ones((1, len(self.biases), len(levels)))
        intercepts = [
            Term(own, style.expert_rate * spread, _INTERCEPT_PENALTY / spread**2),
            Term(shared, style.shared_rate * spread, _INTERCEPT_PENALTY / spread**2),
        ]
        slopes = [
            Term(own, _SLOPE_RATE * style.expert_rate * spread, _SLOPE_PENALTY / spread**2),
            Term(shared, _SLOPE_RATE * style.shared_rate * spread, _SLOPE_PENALTY * style.stiffness / spread**2),
        ]
        log_stds = [
            Term(own, style.expert_rate, _STD_PENALTY),
            Term(np.vstack([common, by_level]), _STD_RATE, _STD_PENALTY),
        ]
        parameters = (
            Parameter(everywhere * self._centres[levels], intercepts),
            Parameter(everywhere * self._slopes[..., None], slopes),
            Parameter(everywhere * np.log(self._first_std), log_stds),
        )
        return dict(zip(self._keys, parameters, strict=True))

    def regressions(self, values: Values) -> tuple[Array, Array, Array]:
        """Each component's intercept, slopes (with the regressors first) and variance, in standard units."""
        intercepts, slopes, log_stds = (values[key] for key in self._keys)
        return intercepts[0], slopes, np.exp(2 * np.maximum(log_stds[0], self._least_log_std))

    def ascend(self, forward: ForwardPass, weights: Array, gradients: Values) -> Array:
        """The objective is partly the log likelihood, and partly that of the mean alone under a common variance."""
        batch, values, gates, log_joint, posterior = forward
        _, slopes, noises = self.regressions(values)
        gaps = 1 - batch.seen[self.regressors]
        means = self._means(forward)
        gap_means, gap_variances = gates.means[self.regressors], gates.variances[self.regressors]
        variances = noises[..., None] + over_features(slopes * slopes * gap_variances, gaps)
        residuals = self._cells[batch.rows] - means
        pulls = residuals / variances
        squares = pulls * residuals
        informed = softmax(log_joint - (squares + np.log(variances)) / 2)[0]
        informed *= weights * _LIKELIHOOD_SHARE
        predicted = (posterior * means).sum(axis=1, keepdims=True)
        errors = self._cells[batch.rows] - predicted
        if (whole := weights * (batch.drop_chances == 0)).any():
            self._error += _FORGETTING * (float(np.average(errors * errors, weights=whole)) - self._error)
        # Thinned rows err more, and must not drown the whole ones.
        expected = max(self._error, float(noises.min())) + batch.drop_chances
        towards = posterior * (errors * weights * ((1 - _LIKELIHOOD_SHARE) / expected))
        by_means = informed * pulls + towards
        by_variances = informed * (squares - 1) / variances  # twice over
        gap_pulls, gap_spreads = over_rows(by_means, gaps), over_rows(by_variances, gaps) * gap_variances * slopes
        by_slopes = over_rows(by_means, batch.numbers[self.regressors]) + gap_pulls * gap_means + gap_spreads
        found = by_means.sum(axis=-1), by_slopes, by_variances.sum(axis=-1) * noises
        gradients.update(zip(self._keys, found, strict=True))
        gradients[MEANS][self.regressors] += gap_pulls * slopes
        gradients[LOG_STDS][self.regressors] += gap_spreads * slopes
        flows: Array = informed - posterior * (weights * _LIKELIHOOD_SHARE) + towards * (means - predicted)
        return flows

    def errors(self, forward: ForwardPass) -> Array:
        predicted = (forward.posterior * self._means(forward)).sum(axis=1)
        errors: Array = np.square(predicted - self._cells[forward.batch.rows])
        return errors

    def offsets(self, values: Values, means: Floats) -> tuple[Floats, Floats]:
        intercepts, own, _ = self.regressions(values)
        slopes = np.zeros_like(means)
        slopes[self.regressors] = own
        return intercepts + (slopes * means).sum(axis=0, keepdims=True), slopes

    def _means(self, forward: ForwardPass) -> Array:
        """Each component's prediction. It takes a missing regressor at its own mean."""
        intercepts, slopes, _ = self.regressions(forward.values)
        weights = np.concatenate([slopes, slopes * forward.gates.means[self.regressors]])
        cells = np.vstack([forward.batch.numbers[self.regressors], 1 - forward.batch.seen[self.regressors]])
        means: Array = intercepts[..., None] + over_features(weights, cells)
        return means


def _bands(cells: Floats) -> Ints:
    """Each cell's band. The edges start at quantiles and move as in k-means, so that a far group gets its own."""
    bands = np.unique(np.searchsorted(np.quantile(cells, _BAND_EDGES), cells), return_inverse=True)[1]
    for _ in range(_BAND_MOVES):
        centres = np.bincount(bands, cells) / np.bincount(bands)
        moved = np.searchsorted((centres[1:] + centres[:-1]) / 2, cells)
        if np.bincount(moved).min() < _LEAST_BAND_ROWS:
            break
        bands = moved
    return bands
