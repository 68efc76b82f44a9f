"""Training members of one style side by side, each without its own fold of the rows, and stopping by those folds."""

import math
import time
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.learning.mixture.predictive.adam import Adam, Parameter, Term, Values
from cgpdg.learning.mixture.predictive.features import FeatureBatch, FeatureMatrix
from cgpdg.learning.mixture.predictive.folds import Folds
from cgpdg.learning.mixture.predictive.gates import (
    BIAS,
    LOG_STDS,
    LOGITS,
    MEANS,
    NUMBER_TILTS,
    STATE_TILTS,
    Gates,
    softmax,
)
from cgpdg.learning.mixture.predictive.member_styles import Style
from cgpdg.learning.mixture.predictive.targets import ForwardPass, Target

# Up to so many rows, these sizes hold. Steps grow with this power of the rows, and the others with the fourth root.
_SMALL_TABLE = 2000
_LENGTHENING = 0.4
_BATCH_ROWS = 128
_CLASSES = 24  # of a flexible member
_CLASSES_A_LEVEL = 4  # at least, unless that makes more than
_MANY_CLASSES = 128
_CLUSTERS = 6  # of a linear member, unless that makes more than
_GRID_CLASSES = 32

_CHECKS = np.linspace(0.15, 1, 12) ** 2  # as shares of the steps. Noisy tables are best very early
_PATIENCE = 5  # checks
_EVENNESS = 0.1  # the penalty on the variance of the members' log evidence
_MOST_EXCESS = 2.0  # nats, beyond which that penalty is linear
_FIRST_SHIFT = 0.7  # of the way from the table's mean to a class's first row
_CALMING = 0.3  # the power of the rows by which the gates' rate falls: many rows settle finer boundaries
_SHARED_GATE_RATE = 0.02
_OWN_PENALTY = 0.6
_SHARED_PENALTY = 0.2
_BIAS_PENALTY = 0.1


class Trained(NamedTuple):
    """The parameters at the best check, each held-out row's error there, and the mean error at each check."""

    values: Values
    errors: Floats
    history: tuple[float, ...]
    finished: bool


class GradientTrainer:
    """What the members of every style share."""

    def __init__(self, features: FeatureMatrix, targets: list[Target], folds: Folds, rng: np.random.Generator) -> None:
        self._features = features
        self._targets = targets
        self._folds = folds
        self._rng = rng
        self._checked = features.batch(folds.checked)

    def train(self, style: Style, deadline: float) -> Trained:
        """Climb the conditional likelihood, and keep the parameters that did best on held-out rows."""
        folds = self._folds
        growth = 1.0 if style.is_linear else max(folds.n_rows / _SMALL_TABLE, 1.0)
        n_steps = round(style.n_steps * growth**_LENGTHENING)
        size = round(_BATCH_ROWS * growth**0.25)
        adam = Adam(self._parameters(style, growth), folds.n_rows)
        # Linear members cannot overfit: they train their clusters, which matter only to rows with gaps.
        checks = {n_steps} if style.is_linear else set(np.ceil(n_steps * _CHECKS).astype(int).tolist())
        history: list[float] = []
        best = None
        for step in range(1, n_steps + 1):
            batch = self._features.batch(folds.draw(size, self._rng), self._rng)
            adam.step(self.gradients(adam.values(adam.latest), batch, style))
            is_late = time.monotonic() > deadline
            if is_late or step in checks:
                values = adam.values(adam.average)
                errors = self._errors(values)
                history.append(float(errors @ folds.checked_weights))
                if best is None or history[-1] <= min(history):
                    best = values, errors
                if is_late or len(history) - np.argmin(history) > _PATIENCE:
                    break
        assert best is not None
        return Trained(*best, tuple(history), not is_late)

    def gradients(self, values: Values, batch: FeatureBatch, style: Style) -> Values:
        """Those of the targets' objectives, plus a little of the features' own likelihood."""
        forward, log_evidence = self._forward(values, batch)
        weights = self._folds.trained[:, None, batch.rows] / len(batch.rows)
        # A mixture weighs its members by their evidence. Keeping that alike lets it average them.
        excess = (log_evidence - log_evidence.mean(axis=0)).clip(-_MOST_EXCESS, _MOST_EXCESS)
        flows = forward.posterior * (weights * (style.joint_weight - _EVENNESS * excess))
        gradients: Values = {MEANS: np.zeros_like(values[MEANS]), LOG_STDS: np.zeros_like(values[MEANS])}
        for target in self._targets:
            flows += target.ascend(forward, weights * target.is_seen[batch.rows], gradients)
        return gradients | forward.gates.gradients(flows, batch, gradients[MEANS], gradients[LOG_STDS])

    def _forward(self, values: Values, batch: FeatureBatch) -> tuple[ForwardPass, Array]:
        gates = Gates(self._features, values)
        log_joint = gates.log_joint(batch)
        posterior, log_evidence = softmax(log_joint)
        return ForwardPass(batch, values, gates, log_joint, posterior), log_evidence

    def _errors(self, values: Values) -> Floats:
        """Each checked row's error, under the members that did not train on it."""
        rows = self._checked.rows
        forward, _ = self._forward(values, self._checked)
        errors = sum(target.errors(forward) * target.is_seen[rows] for target in self._targets) / len(self._targets)
        return np.asarray(np.average(errors, axis=0, weights=self._folds.held[:, rows]), np.float64)

    def _parameters(self, style: Style, growth: float) -> dict[Hashable, Parameter]:
        features, targets = self._features, self._targets
        levels, owners, anchors = self._grid() if style.is_linear else self._scattered(growth)
        n_members, size = len(anchors), owners.shape[1]
        n_numbers = len(features.continuous)
        at_levels = list(zip(targets, levels, strict=True))
        codes = np.vstack([target.codes[:, own] for target, own in at_levels])
        tilts = np.zeros((n_numbers + len(features.frequencies), n_members, size))
        biases = np.zeros((1, n_members, size))
        for target, own in at_levels:
            warmth = 1.0 if style.is_linear else target.warmth
            tilts += warmth * target.tilts[..., own]
            biases += (warmth * target.biases + (1 - warmth) * target.log_priors)[:, own]
            biases -= np.log(np.bincount(own))[own]
        common = np.ones((1, size))
        shared = common if style.is_linear else np.vstack([common, codes])
        shifts = _FIRST_SHIFT * features.centred(anchors.ravel()).reshape(len(tilts), *anchors.shape)
        everywhere = np.ones((1, n_members, size))
        basis = features.basis if len(features.frequencies) else None
        state_shifts = np.zeros((features.basis.shape[1], *anchors.shape))
        state_shifts[: features.trends.shape[1]] = 2 * (
            features.trends.T @ shifts[n_numbers:].reshape(-1, anchors.size)
        ).reshape(-1, *anchors.shape)

        def gate(base: Array, softness: float, start: Array | float = 0.0) -> Parameter:
            own = Term(owners, style.gate_rate / growth**_CALMING, _OWN_PENALTY * softness, start)
            return Parameter(base * everywhere, [own, Term(shared, _SHARED_GATE_RATE, _SHARED_PENALTY * softness)])

        offsets = [Term(owners, style.gate_rate, _BIAS_PENALTY), Term(codes, style.shared_rate, _BIAS_PENALTY)]
        tilting = [
            Term(target.codes[:, own], style.shared_rate, style.stiffness)
            for target, own in at_levels
            if not (style.is_linear and target.tilts_are_exact)
        ]
        parameters: dict[Hashable, Parameter] = {
            BIAS: Parameter(biases, offsets),
            MEANS: gate(np.zeros((n_numbers, 1, 1)), 1.0, shifts[:n_numbers]),
            LOG_STDS: gate(np.zeros((n_numbers, 1, 1)), 1.0),
            # An indicator varies about half as much as a standardised number, so its logit moves further.
            LOGITS: gate(np.log(features.frequencies)[:, None, None], 0.5, state_shifts)._replace(basis=basis),
            NUMBER_TILTS: Parameter(tilts[:n_numbers], tilting),
            STATE_TILTS: Parameter(tilts[n_numbers:], tilting, basis),
        }
        for target, own in at_levels:
            parameters |= target.parameters(own, style)
        return parameters

    def _grid(self) -> tuple[Ints, Floats, Ints]:
        """Every combination of levels, in each of a few clusters."""
        shape = [len(target.log_priors) for target in self._targets]
        n_clusters = max(2, min(_CLUSTERS, _GRID_CLASSES // math.prod(shape)))
        clusters, *levels = np.indices([n_clusters, *shape]).reshape(1 + len(shape), -1)
        anchors = np.tile(self._folds.draw(n_clusters, self._rng), (len(self._folds.held), 1))
        return np.array(levels), np.eye(n_clusters)[:, clusters], anchors

    def _scattered(self, growth: float) -> tuple[Ints, Floats, Ints]:
        """Components that each start at a row of their level."""
        first, *others = self._targets
        most = max(len(target.log_priors) for target in self._targets)
        size = max(round(_CLASSES * growth**0.25), most * max(1, min(_CLASSES_A_LEVEL, _MANY_CLASSES // most)))
        levels = [np.arange(size) % len(first.log_priors)]
        levels += [self._rng.permutation(size) % len(target.log_priors) for target in others]
        anchors = np.empty((len(self._folds.held), size), np.intp)
        for level in range(len(first.log_priors)):
            own = levels[0] == level
            for member, trained in enumerate(self._folds.trained):
                rows = np.flatnonzero((first.levels == level) & (trained > 0))
                anchors[member, own] = self._rng.choice(rows if len(rows) else len(trained), own.sum())
        return np.array(levels), np.eye(size), anchors
