"""Ridge and logistic regression for several members at once, with the penalty that held-out rows prefer."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from cgpdg.core.arrays import Array, Floats

Loss = Callable[[Floats], tuple[Floats, Floats, float]]
"""From `scores[member, output, row]`: each member's loss in each row, its derivatives, and its typical curvature."""

_PENALTIES = 10 ** np.arange(4, -2.6, -0.5)
_TOLERANCE = 0.05  # by which the held-out loss may rise, and yet fall again
_SETTLED = 1e-4  # a smaller change in that loss, when the penalty no longer binds
_ROUGH_PENALTY = 3.0
_FREE = 0.01  # the penalty on an intercept, which keeps that of an absent class finite
# For each penalty. The start is the last one's solution, the directions are whitened, and scores are single precision.
_ITERATIONS = 12
_PRECISION = 1e-5


def fit_linear(
    design: Array, loss: Loss, first: Floats, trained: Array, held: Array, steepest: float = np.inf
) -> tuple[Floats, Floats]:
    """`intercepts[member, output]` and `slopes[member, output, feature]`, for `design[feature, row]`.

    `first` has the intercepts to start from. `trained` and `held` are weights, by member and row. The penalty falls
    until the held-out loss rises, or until independent features would give a score a variance over `steepest`.
    """
    axes = _axes(design)
    rotated = np.vstack([np.ones(design.shape[1]), axes.T @ design]).astype(design.dtype)
    squares = np.square(rotated) @ trained.mean(axis=0)
    best = np.zeros((len(trained), len(first), len(rotated)))
    best[..., 0] = first
    weights = best
    least = np.inf
    variances = np.square(design).mean(axis=1)

    def scores(weights: Floats) -> Array:
        flat: Array = weights.reshape(-1, len(rotated)).astype(rotated.dtype) @ rotated
        return flat.reshape(*weights.shape[:2], -1)

    def objective(flat: Floats, units: Floats, penalties: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(best.shape) * units
        losses, derivatives, _ = loss(scores(weights))
        pulls = (derivatives * trained[:, None]).reshape(-1, rotated.shape[1]).astype(rotated.dtype)
        gradient = (pulls @ rotated.T).reshape(best.shape) + penalties * weights
        return np.vdot(losses, trained) + np.vdot(penalties * weights, weights) / 2, (gradient * units).ravel()

    curvature = loss(scores(best))[2]
    for penalty in _PENALTIES:
        penalties = np.append(_FREE, np.full(len(rotated) - 1, penalty))
        units = 1 / np.sqrt(squares * curvature + penalties)
        start = (weights / units).ravel()
        found = minimize(
            objective, start, (units, penalties), "L-BFGS-B", True, options={"maxiter": _ITERATIONS, "ftol": _PRECISION}
        )
        weights = found.x.reshape(best.shape) * units
        losses, _, curvature = loss(scores(weights))
        steepness = (np.square(weights[-1, :, 1:] @ axes.T) @ variances).max()
        held_loss = float(np.vdot(losses, held))
        if held_loss > least * (1 + _TOLERANCE) or steepness > steepest:
            break
        is_settled = abs(held_loss - least) < _SETTLED * held_loss and penalty < curvature * np.median(squares)
        if held_loss < least:
            least = held_loss
            best = weights
        if is_settled:
            break
    return best[..., 0], best[..., 1:] @ axes.T


def ridge_residuals(design: Array, outputs: Floats) -> Floats:
    """What a quick ridge regression on `design[feature, row]` leaves of `outputs[output, row]`."""
    rotated = _axes(design).T @ design
    return np.asarray(outputs - outputs @ rotated.T / (np.square(rotated).sum(axis=1) + _ROUGH_PENALTY) @ rotated)


def _axes(design: Array) -> Array:
    """Orthonormal columns that span the rows, along which those are uncorrelated."""
    if len(design) > design.shape[1]:
        return np.linalg.svd(design, full_matrices=False)[0]
    return np.linalg.eigh(design @ design.T)[1]
