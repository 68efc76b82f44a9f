"""Where an integral's points go: around the integrand's mode, within its bounds, and with heavier tails than it has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from cgpdg.core.arrays import Array, Floats
from cgpdg.distributions.potentials import Interval
from cgpdg.inference.integration.shocks import DEPENDENT, Affine, Tilt, lengths, times

_MOST_STEPS = 200  # Newton's method gains about 1 a step on the log of a Poisson's mean that is far too high
_MOST_HALVINGS = 60
_NEAR_THE_MODE = 0.02  # the squared length of a step, in standard deviations
_SOFTEST = 0.3  # the noise that stands in for a hard bound, in standard deviations of what it bounds
_STIFFEST = 1e-5  # the least such noise: bounds that exclude each other would take it to 0
_MOST_OVERSHOOT = 2.0  # how far the mode may lie outside a softened bound, in units of its noise
_MOST_STIFFENINGS = 4
_STEEP = 2.0  # past this curvature, that at the mode may misstate the width
_REACHES = 3 * 1.5 ** np.arange(14)  # in standard deviations; a normal's log falls by 4.5 at the first
_FALL = 3.5
_FAR_TAIL = -30.0  # below this, a logistic's tail is exponential to the last digit
_SMOOTHED_DIMENSIONS = 3  # the smoothest map of a bounded coordinate adds too much variance in more
_LOGISTIC_DIMENSIONS = 4
_BEST_SPREAD = 0.6  # the scale of the logistic under which a standard normal's weights vary least
_EDGE = 1e-15


@dataclass(frozen=True)
class Proposal:
    """An integrand, and points for it: `centre` + `root` × independent logistic variables, each cut to its bounds.

    The integrand is the standard normal density times the `smooth` terms, within the `bounds`, which are intervals with
    no noise. The root is lower triangular, so each bound narrows the last coordinate that it involves (Genz, 1992).
    """

    smooth: Sequence[Tilt]
    bounds: Sequence[Tilt]
    centre: Floats
    root: Floats

    @classmethod
    def placed(cls, smooth: Sequence[Tilt], bounds: Sequence[Tilt], n_cases: int, n_dimensions: int) -> "Proposal":
        """By Laplace's approximation, widened where the integrand falls more slowly than that says."""
        soft = list(map(_softened, bounds))
        centre, curvature = _mode([*smooth, *soft], n_cases, n_dimensions)
        for _ in range(_MOST_STIFFENINGS):
            if not any((_overshoot(term, centre) > _MOST_OVERSHOOT).any() for term in soft):
                break
            soft = [_stiffened(term, centre) for term in soft]
            centre, curvature = _mode([*smooth, *soft], n_cases, n_dimensions)
        terms = [*smooth, *soft]
        root = _root_of_inverse(curvature)
        if (steep := np.flatnonzero(curvature.diagonal(0, 1, 2).max(axis=1) > _STEEP)).size:
            centre[steep], root[steep] = _widened([t.of_cases(steep) for t in terms], centre[steep], root[steep])
        return cls(smooth, bounds, centre, root * _spread(n_dimensions))

    def of_cases(self, cases: Array | slice) -> "Proposal":
        smooth = [term.of_cases(cases) for term in self.smooth]
        bounds = [term.of_cases(cases) for term in self.bounds]
        return Proposal(smooth, bounds, self.centre[cases], self.root[cases])

    def points(self, uniforms: Floats) -> tuple[Floats, Floats]:
        """For `uniforms[case or 1, dimension, point]`: the points less the centre, and the log of their weights."""
        uniforms = np.clip(uniforms, _EDGE, 1 - _EDGE)
        if self.bounds:
            logistic, log_density = self._within_bounds(uniforms)
        else:
            logistic, logs = _unbounded(uniforms, self.centre.shape[1])
            log_density = logs.sum(axis=1)
        offsets = times(self.root, logistic)
        logs = _log_integrand(self.smooth, self.centre[..., None] + offsets)
        logs -= log_density
        logs += np.log(self.root.diagonal(0, 1, 2) / math.sqrt(2 * math.pi)).sum(axis=1)[:, None]
        return offsets, logs

    def _within_bounds(self, uniforms: Floats) -> tuple[Floats, Floats]:
        n_cases, n_dimensions = self.centre.shape
        logistic = np.zeros((n_cases, n_dimensions, uniforms.shape[-1]))
        log_density = np.zeros((n_cases, uniforms.shape[-1]))
        bounds = [_Bound(term, self.centre, self.root) for term in self.bounds]
        for j in range(n_dimensions):
            own = uniforms[:, j]
            ends = [bound.ends(logistic, j) for bound in bounds if (bound.last == j).any()]
            if not ends:
                logistic[:, j], logs = _unbounded(own, n_dimensions)
                log_density += logs
                continue
            # The integrand does not vanish at a bound, and a lattice needs it to be periodic.
            if n_dimensions <= _SMOOTHED_DIMENSIONS:
                log_density -= np.log(2 * np.sin(np.pi * own) ** 2)
                own = own - np.sin(2 * np.pi * own) / (2 * np.pi)
            else:
                own = np.abs(2 * own - 1)
            lows, highs = zip(*ends, strict=True)
            logistic[:, j], logs = _cut_logistic(np.max(lows, axis=0), np.min(highs, axis=0), own)
            log_density += logs
        return logistic, log_density


class _Bound:
    """An interval on a linear function of the logistic variables."""

    def __init__(self, term: Tilt, centre: Floats, root: Floats) -> None:
        assert isinstance(term.potential, Interval)
        loadings = term.predictors.loadings
        involved = np.abs(loadings[:, 0]) > DEPENDENT * lengths(loadings)
        self.last = (involved * np.arange(1, centre.shape[1] + 1)).max(axis=1) - 1
        middle = term.predictors.shifted(centre).centres
        self._low = term.potential.low[:, None] - middle
        self._high = term.potential.high[:, None] - middle
        self._slopes = times(loadings, root)

    def ends(self, earlier: Floats, j: int) -> tuple[Floats, Floats]:
        """What it leaves of coordinate j, given those before."""
        is_last = (self.last == j)[:, None]
        slope = np.where(is_last, self._slopes[..., j], 1.0)
        so_far = times(self._slopes[..., :j], earlier[:, :j])[:, 0] if j else np.zeros((1, earlier.shape[-1]))
        low = np.where(is_last, np.where(slope > 0, self._low, self._high), -np.inf)
        high = np.where(is_last, np.where(slope > 0, self._high, self._low), np.inf)
        return (low - so_far) / slope, (high - so_far) / slope


def _unbounded(levels: Floats, n_dimensions: int) -> tuple[Floats, Floats]:
    """Logistic quantiles, and their log density. In many dimensions, where each misfit multiplies, part is normal."""
    values = special.logit(levels)
    slopes = 1 / (levels * (1 - levels))
    if (share := _LOGISTIC_DIMENSIONS / n_dimensions) < 1:
        normal = special.ndtri(levels)
        scale = (1 - share) / _BEST_SPREAD
        values = share * values + scale * normal
        slopes = share * slopes + scale * math.sqrt(2 * math.pi) * np.exp(normal**2 / 2)
    return values, -np.log(slopes)


def _cut_logistic(low: Floats, high: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """Quantiles of logistic variables within intervals, and their log density, which is infinite in an empty one."""
    is_empty = ~(low < high)
    is_mirrored = low > -high
    lower = np.where(is_empty, 0.0, np.where(is_mirrored, -high, low))
    upper = np.where(is_empty, 1.0, np.where(is_mirrored, -low, high))
    shift = np.maximum(_FAR_TAIL - upper, 0.0)
    mass = special.expit(upper + shift) * special.expit(-lower - shift) * -np.expm1(lower - upper)
    levels = np.clip(np.where(is_mirrored, 1 - levels, levels), _EDGE, 1 - _EDGE)
    below = special.expit(lower + shift) + levels * mass
    above = special.expit(-upper - shift) + (1 - levels) * mass
    values = np.clip(np.log(below / above) - shift, lower, upper)
    return np.where(is_mirrored, -values, values), np.where(is_empty, np.inf, np.log(below * above / mass))


def _spread(n_dimensions: int) -> float:
    """The scale of the logistic variables. A wide one makes the integrand smoothest, which pays in few dimensions."""
    return {1: 1.1, 2: 1.0, 3: 0.9, 4: 0.8, 5: 0.72}.get(n_dimensions, _BEST_SPREAD + 0.4 / n_dimensions)


def _softened(bound: Tilt) -> Tilt:
    """The bound with noise: about the width of what it leaves of a standard normal, which is less in a far tail."""
    interval = bound.potential
    assert isinstance(interval, Interval)
    std = lengths(bound.predictors.loadings[:, 0])
    std = np.where(std > 0, std, 1.0)
    centre = bound.predictors.centres[:, 0]
    distance = np.maximum(interval.low - centre, centre - interval.high) / std
    return Tilt(replace(interval, noise=std / np.maximum(distance, 1 / _SOFTEST)), bound.predictors)


def _overshoot(soft: Tilt, mode: Floats) -> Floats:
    """How far the mode lies outside a softened bound, in units of its noise."""
    interval = soft.potential
    assert isinstance(interval, Interval)
    value = soft.predictors.shifted(mode).centres[:, 0]
    return np.asarray(np.maximum(interval.low - value, value - interval.high) / interval.noise)


def _stiffened(soft: Tilt, mode: Floats) -> Tilt:
    """Less noise where other terms pull the mode through a bound: the width of the layer that they press against it."""
    interval = soft.potential
    assert isinstance(interval, Interval)
    overshoot = _overshoot(soft, mode)
    noise = interval.noise / np.where(overshoot > _MOST_OVERSHOOT, overshoot, 1.0)
    least = _STIFFEST * lengths(soft.predictors.loadings[:, 0])
    return Tilt(replace(interval, noise=np.maximum(noise, least)), soft.predictors)


def _log_integrand(terms: Sequence[Tilt], points: Floats) -> Floats:
    logs: Floats = np.square(points[:, 0]) if points.shape[1] == 1 else np.einsum("cdp,cdp->cp", points, points)
    logs *= -0.5
    for term in terms:
        logs += term.log_value(points)
    return logs


def _mode(terms: Sequence[Tilt], n_cases: int, n_dimensions: int) -> tuple[Floats, Floats]:
    """The integrand's mode, and the negative of its log's Hessian there, by Newton's method."""
    modes = np.zeros((n_cases, n_dimensions))
    curvatures = np.empty((n_cases, n_dimensions, n_dimensions))
    cases = np.arange(n_cases)
    points = np.zeros((n_cases, n_dimensions, 1))
    logs = _log_integrand(terms, points)[:, 0]
    for _ in range(_MOST_STEPS):
        gradient = -points
        curvature = np.tile(np.eye(n_dimensions), (len(cases), 1, 1))
        for potential, predictors in terms:
            slope, bend = potential.derivatives(predictors.at(points)[..., 0])
            across = predictors.loadings.swapaxes(1, 2)
            gradient += times(across, slope.T[..., None])
            curvature += times(across, times(bend.T, predictors.loadings))
        # Beside a huge curvature, rounding would lose that of the normal density and leave the matrix singular.
        curvature *= 1 + 1e-13 * np.eye(n_dimensions)
        step = gradient / curvature if n_dimensions == 1 else np.linalg.solve(curvature, gradient)
        modes[cases] = points[..., 0]
        curvatures[cases] = curvature
        is_far = (step * gradient).sum(axis=(1, 2)) > _NEAR_THE_MODE
        if not is_far.any():
            break
        step[~is_far] = 0.0
        for _ in range(_MOST_HALVINGS):
            trial = _log_integrand(terms, points + step)[:, 0]
            if not (is_worse := trial < logs).any():
                break
            step[is_worse] /= 2
        is_far &= trial > logs
        points = points + step
        logs = trial
        if 2 * is_far.sum() < len(is_far):
            kept = np.flatnonzero(is_far)
            terms = [term.of_cases(kept) for term in terms]
            cases = cases[kept]
            points = points[kept]
            logs = logs[kept]
    return modes, curvatures


def _root_of_inverse(matrices: Floats) -> Floats:
    """The lower Cholesky factors of the inverses."""
    if matrices.shape[1] == 1:
        return matrices**-0.5
    upper = np.linalg.cholesky(matrices[:, ::-1, ::-1])[:, ::-1, ::-1]
    return np.tril(np.linalg.inv(upper).swapaxes(1, 2))


def _widened(terms: Sequence[Tilt], mode: Floats, root: Floats) -> tuple[Floats, Floats]:
    """Stretch each column of the root to where the integrand has really fallen, on each side."""
    n_cases, n_dimensions = mode.shape
    steps = (root[..., None] * np.append(-_REACHES, _REACHES)).reshape(n_cases, n_dimensions, -1)
    falls = _log_integrand(terms, mode[..., None]) - _log_integrand(terms, mode[..., None] + steps)
    is_near = falls.reshape(n_cases, n_dimensions, 2, -1)[..., :-1] < _FALL
    below, above = np.moveaxis(_REACHES[is_near.sum(axis=-1)], -1, 0)
    centre = Affine(mode, root).shifted((above - below) / 4).centres
    return centre, root * ((above + below) / (2 * _REACHES[0]))[:, None]
