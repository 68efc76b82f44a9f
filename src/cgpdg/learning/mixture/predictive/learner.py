"""A mixture that is trained to predict its targets. Its members are latent classes above all the columns."""

import math
from collections.abc import Collection

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.coding import flag_name
from cgpdg.core.errors import DataError
from cgpdg.core.variables import Discrete, Variable
from cgpdg.graph.mixture import Mixture
from cgpdg.inference.report import Report
from cgpdg.inference.rules import codings_of
from cgpdg.learning.data.profile import Profile
from cgpdg.learning.data.source import Chunk
from cgpdg.learning.estimation.em import Progress
from cgpdg.learning.mixture.predictive.bins import Bins, choose_bins
from cgpdg.learning.mixture.predictive.descent import GradientTrainer, Trained
from cgpdg.learning.mixture.predictive.features import REAL, FeatureMatrix, Standardised
from cgpdg.learning.mixture.predictive.folds import Folds, without_copies
from cgpdg.learning.mixture.predictive.graphs import graphs_of
from cgpdg.learning.mixture.predictive.linear_starts import ridge_residuals
from cgpdg.learning.mixture.predictive.member_styles import FLEXIBLE, LINEAR
from cgpdg.learning.mixture.predictive.targets import LabelTarget, LinearRows, NumberTarget, Target
from cgpdg.learning.mixture.shapes import WIDEST_BLOCK
from cgpdg.learning.preparation.training import Training

HELD_OUT_R2 = "held_out_r2"
_MOST_CELLS = 1 << 25  # that are held in memory. Training draws fewer than that
_MOST_LINEAR_ROWS = 20_000
_MOST_LINEAR_CELLS = 8e6  # their decomposition takes some seconds
_FOLDS = 4
_MANY_ROWS = 9000  # from which members differ so little that half as many folds will do
_MOST_COMBINATIONS = 64  # of the targets' levels, for a linear member to have a component for each


def learn_targets(
    training: Training,
    rng: np.random.Generator,
    members: int | None,
    deadline: float,
    progress: Progress,
) -> Mixture:
    """Train linear members and flexible ones, and keep the flexible ones if held-out rows clearly prefer them."""
    source = training.source
    names = training.targets
    variables = source.variables
    drawn = source.shuffled(_MOST_CELLS // len(variables), rng, source.lift)
    sample = without_copies(drawn)
    coded = sample[0]
    profile = Profile.of_chunk(variables, *sample)
    for name in (name for name in names if not profile.shows(name)):
        raise DataError(f"No row shows the target {name!r}. Give rows in which it is filled.")
    is_labelled = ~np.all([sample[0].missing(name) for name in names], axis=0)
    others = {name: v for name, v in variables.items() if name not in names}
    codings = codings_of(training.variables)
    atoms = {name: coding.atoms for name, coding in codings.items() if coding.atoms and flag_name(name) in others}
    features = FeatureMatrix(others, sample, profile, atoms, {})
    n_folds = _FOLDS if is_labelled.sum() < _MANY_ROWS else _FOLDS // 2
    folds = Folds(sample[1][: coded.n_rows], is_labelled, max((members or 0) - 1, n_folds))
    linear_rows = _linear_rows(features, folds, np.flatnonzero(is_labelled))
    outputs = np.vstack([_outputs(name, variables[name], sample, linear_rows.rows) for name in training.rules.kept])
    together = {name for group in training.rules.together for name in group}
    if bins := _bins(features, linear_rows, outputs, together):
        features = FeatureMatrix(others, sample, profile, atoms, bins)
        linear_rows = _linear_rows(features, folds, np.flatnonzero(is_labelled))
    targets = [_target(name, variables[name], sample, profile, features, linear_rows) for name in names]
    trainer = GradientTrainer(features, targets, folds, rng)
    progress("training flexible members")
    best = trainer.train(FLEXIBLE, deadline)
    n_kept = members or len(folds.held)
    if best.finished and math.prod(len(target.log_priors) for target in targets) <= _MOST_COMBINATIONS:
        progress("training linear members")
        simple = trainer.train(LINEAR, deadline)
        if not _is_clearly_better(best, simple, folds.checked_weights, min(target.margin for target in targets)):
            best = simple
            n_kept = members or 1
    report = Report(
        tuple(1 - error for error in best.history),
        best.finished,
        {HELD_OUT_R2: 1 - min(best.history)},
        drawn[0].n_rows,
    )
    return Mixture(graphs_of(variables, features, targets, best.values, n_kept), report=report)


def _linear_rows(features: FeatureMatrix, folds: Folds, labelled: Ints) -> LinearRows:
    basis = features.linear_basis()
    rows = labelled[: int(min(_MOST_LINEAR_ROWS, _MOST_LINEAR_CELLS / max(basis.shape[0], 1)))]
    weights = folds.weights[rows].astype(REAL)
    design = basis.T @ features.centred(rows)
    return LinearRows(rows, basis, design, folds.trained[:, rows] * weights, folds.held[:, rows] * weights)


def _outputs(name: str, variable: Variable, sample: Chunk, rows: Ints) -> Floats:
    """A target's cells or the indicators of its states: centred, with a gap at 0, and with a total variance of 1."""
    cells = sample[0].column(name)[rows]
    is_seen = ~sample[0].missing(name)[rows]
    outputs = (
        1.0 * (cells == np.arange(len(variable.states))[:, None]) if isinstance(variable, Discrete) else cells[None]
    )
    centred = np.where(is_seen, outputs - outputs[:, is_seen].sum(axis=1, keepdims=True) / max(is_seen.sum(), 1), 0.0)
    return np.asarray(centred / (np.sqrt(np.square(centred).sum() / len(rows)) or 1.0))


def _bins(features: FeatureMatrix, linear: LinearRows, outputs: Floats, kept: Collection[str]) -> dict[str, Bins]:
    names = list(features.continuous)
    free = [j for j, name in enumerate(names) if name not in kept]
    columns = features.standardised
    found = choose_bins(
        columns.cells[:, linear.rows][free], columns.least_stds[free], ridge_residuals(linear.design, outputs)
    )
    return {names[free[j]]: bins for j, bins in found.items()}


def _target(
    name: str, variable: Variable, sample: Chunk, profile: Profile, features: FeatureMatrix, linear: LinearRows
) -> Target:
    if isinstance(variable, Discrete):
        return LabelTarget(name, sample[0].column(name), profile.frequencies(name), linear)
    column = Standardised.of({name: variable}, sample, profile)
    links = np.abs(linear.design[: len(features.continuous)] @ np.nan_to_num(column.cells[0, linear.rows]))
    regressors = np.sort(np.argsort(-links, kind="stable")[:WIDEST_BLOCK])
    return NumberTarget(name, column, regressors, features.standardised.cells[regressors], linear)


def _is_clearly_better(first: Trained, second: Trained, weights: Floats, margin: float) -> bool:
    gains = second.errors - first.errors
    gain = gains @ weights
    return bool(gain > margin * np.sqrt(np.square(weights * (gains - gain)).sum()))
