"""The mean and variance of a mixture of Gaussians, as it is seen through a scale and rounded."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from cgpdg.core.arrays import Array, Floats
from cgpdg.distributions.truncation import Truncated
from cgpdg.engine.scaled_moments import BOTTOM, TOP, Normals, Rounding, add_moments, blank_lattice
from cgpdg.inference.components import Components
from cgpdg.inference.scales import Scale

_LIGHT = 1e-9  # a component that weighs less moves no mean
_LEVELS, _LEVEL_WEIGHTS = special.roots_sh_legendre(64)


def scaled_moments(scale: Scale, components: Components) -> tuple[Floats, Floats]:
    """The mean and the variance in each row."""
    heaviest = np.take_along_axis(components.means, components.weights.argmax(axis=0)[None], axis=0)[0]
    centres = scale.outward(heaviest)
    sums = np.zeros((len(centres), 3))
    stretches = np.array([(*stretch, *stretch.numbers) for stretch in scale.stretches()], np.float64)
    if scale.step:  # a bound that is off the grid is seen for the cell beyond it
        for end, value, outward in ((0, scale.first, np.floor), (-1, scale.last, np.ceil)):
            if np.isfinite(value):
                stretches[end, [BOTTOM, TOP]] = scale.step * outward(np.round(value / scale.step, 6))
    grid = Rounding(*map(float, (scale.step, scale.first, scale.last)))
    for normals in _normals(components):
        if not normals.stds.all():
            points = _where(normals, normals.stds == 0)
            gaps = scale.outward(points.means) - centres[points.rows]
            np.add.at(sums, points.rows, np.exp(points.log_weights)[:, None] * gaps[:, None] ** np.arange(3))
        spread = normals if normals.stds.all() else _where(normals, normals.stds > 0)
        add_moments(stretches, grid, spread, centres, sums, blank_lattice())
    with np.errstate(invalid="ignore"):  # an impossible row has no terms
        shift, square = (sums[:, 1:] / sums[:, :1]).T
    return np.clip(centres + shift, scale.first, scale.last), np.maximum(square - np.square(shift), 0.0)


def _normals(components: Components) -> Iterator[Normals]:
    """The components that matter. One that adds noise to another variable's interval is integrated over that."""
    used = np.flatnonzero(components.weights > _LIGHT)
    weights, means, noises, slopes = (field.take(used) for field in components[:4])
    unbounded = np.full(len(used), np.inf)
    normals = Normals(used % components.shape[1], np.log(weights), means, noises, -unbounded, unbounded)
    if not slopes.any():
        yield normals
        return
    yield _where(normals, slopes == 0)
    lows, highs = components.lows.take(used), components.highs.take(used)
    rises = slopes > 0
    cut = normals._replace(stds=np.abs(slopes), lows=np.where(rises, lows, -highs), highs=np.where(rises, highs, -lows))
    own = _where(cut, (slopes != 0) & (noises == 0))
    yield own._replace(log_weights=own.log_weights - Truncated(own.lows, own.highs).log_mass)
    cut = _where(cut, is_noisy := (slopes != 0) & (noises > 0))
    interval = Truncated(cut.lows, cut.highs)
    nodes = interval.quantile(_LEVELS[:, None])
    # An open interval's quantiles are unbounded, so the rule alone gets few digits of its moments.
    nodes -= _LEVEL_WEIGHTS @ nodes
    spread = np.maximum(_LEVEL_WEIGHTS @ np.square(nodes), np.finfo(float).tiny)
    nodes = interval.moments[0] + nodes * np.sqrt(interval.moments[1] / spread)
    fields = cut.rows, cut.log_weights + np.log(_LEVEL_WEIGHTS)[:, None], cut.means + cut.stds * nodes, noises[is_noisy]
    yield Normals(*(field.flatten() for field in np.broadcast_arrays(*fields, -np.inf, np.inf)))


def _where(normals: Normals, kept: Array) -> Normals:
    return Normals._make(field[kept] for field in normals)
