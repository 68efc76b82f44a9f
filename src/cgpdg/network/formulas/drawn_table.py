"""The table of a step that draws from a law, averaged over each combination of its inputs' states."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special

from cgpdg.core.arrays import Bools, Floats
from cgpdg.distributions.expressions.laws import Lognormal, Normal
from cgpdg.distributions.expressions.tree import names_in
from cgpdg.network.formulas.pieces import ENDS, Pieces, spread_out
from cgpdg.network.formulas.steps import Step

_GAUSS = (0.5 - 0.5 / math.sqrt(3), 0.5 + 0.5 / math.sqrt(3))
_FRACTIONS = {1: tuple((half + point) / 2 for half in (0, 1) for point in _GAUSS), 2: _GAUSS}  # by the number of axes
_UPPER = 0.999  # above this, a distribution function has lost digits that the other tail keeps
_NARROW = 0.5  # a uniform term up to this many stds wide only adds to the variance
_LEAST_STD = 1e-150
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


class DrawnTable:
    """A step's parameters at a few points of each box.

    The mean of a normal law is instead followed across the box, in closed form, so that its noise may be any narrower.
    """

    def __init__(self, step: Step, inputs: Mapping[str, Pieces]) -> None:
        assert step.law
        self._step = step
        self._law = step.law
        self._inputs = inputs
        self._shape = tuple(pieces.size for pieces in inputs.values())
        moving = [name for name, pieces in inputs.items() if pieces.has_width]
        in_std = names_in(step.arguments[1]) if isinstance(step.law, Normal) else moving
        self._sampled = [name for name in moving if name in in_std or inputs[name].whole]
        self._followed = [name for name in moving if name not in self._sampled]
        self.has_gaps = False
        """Whether a parameter was found to be out of range somewhere."""
        self._applies = self._by_box(step.at(spread_out(inputs, {}))[0], 1)[0]

    def table(self, child: Pieces, sliver: float) -> Floats:
        """With an axis for each input and then the child. A pinned point is as wide as the `sliver`."""
        table = np.zeros((len(self._applies), child.size))
        table[~self._applies] = 1.0
        for state in np.flatnonzero(child.pinned):
            table[self._applies, state] = sliver * np.exp(
                self.log_likelihoods(child.points[state]).ravel()[self._applies]
            )
        for boxes, share, parameters, widths in self._samples():
            with np.errstate(all="ignore"):
                tails, upper = self._tails(child.edges, [values[:, None] for values in parameters], widths[..., None])
            signed = np.where(upper, -tails, tails)
            masses = np.diff(signed) + (upper[:, 1:] & ~upper[:, :-1])
            table[boxes, len(child.points) :] += share * np.fmax(masses, 0.0)
        return table.reshape(*self._shape, child.size)

    def mixed(self, child: Pieces, shares: Floats) -> Floats:
        """The sum of the table's rows, each times its box's share."""
        return shares @ self.table(child, 0.0).reshape(len(shares), -1)

    def log_likelihoods(self, x: float, log_sliver: float = 0.0) -> Floats:
        """Of the value x, with an axis for each input."""
        logs = np.where(self._applies, -np.inf, 0.0)
        for boxes, share, parameters, widths in self._samples():
            with np.errstate(all="ignore"):
                each = np.minimum(
                    np.nan_to_num(self._log_density(x, parameters, widths), nan=-np.inf, neginf=-np.inf), 700
                )
            logs[boxes] = np.logaddexp(logs[boxes], each + (math.log(share) + log_sliver))
        return logs.reshape(self._shape)

    def _samples(self) -> Iterator[tuple[Any, float, list[Floats], Floats]]:
        """For each point: the boxes in which it is valid, its share, the parameters, and how far the mean moves."""
        fractions = dict.fromkeys(self._sampled, _FRACTIONS.get(len(self._sampled), (0.5,)))
        n_points = math.prod(map(len, fractions.values()))
        values = spread_out(self._inputs, fractions | dict.fromkeys(self._followed, ENDS))
        values |= {name: np.round(values[name]) for name in self._sampled if self._inputs[name].whole}
        _, arguments, valid = self._step.at(values)
        n_corners = 2 ** len(self._followed)
        valid, *arguments = (
            self._by_box(array, n_points * n_corners).reshape(n_points, n_corners, -1) for array in (valid, *arguments)
        )
        for point in range(n_points):
            usable = valid[point].all(axis=0) & self._applies & np.isfinite(arguments[0][point]).all(axis=0)
            self.has_gaps |= bool((usable != self._applies).any())
            boxes = slice(None) if usable.all() else np.flatnonzero(usable)
            parameters = [argument[point, 0, boxes] for argument in arguments]
            corners = arguments[0][point][:, boxes]
            cube = corners.reshape(*[2] * len(self._followed), -1)
            moves = [np.diff(cube, axis=axis).reshape(n_corners // 2, -1).mean(axis=0) for axis in range(cube.ndim - 1)]
            parameters[0] = corners.mean(axis=0)
            yield boxes, 1 / n_points, parameters, np.abs(np.reshape(moves, (len(moves), corners.shape[1])))

    def _tails(self, edges: Floats, parameters: list[Floats], widths: Floats) -> tuple[Floats, Bools]:
        """At each edge, the probability below it or, where the second array says so, above it."""
        if isinstance(self._law, Normal):
            gaps = self._on_normal_scale(edges) - parameters[0]
            return _smeared(0, np.maximum(-np.abs(gaps), -1e150), *_lumped(parameters[1], widths)), gaps > 0
        tails = np.array(self._law.below(edges, *parameters))
        upper = tails > _UPPER
        boxes, places = np.nonzero(upper)
        tails[upper] = self._law.above(edges[places], *(values[boxes, 0] for values in parameters))
        return tails, upper

    def _log_density(self, x: float, parameters: list[Floats], widths: Floats) -> Floats:
        if not isinstance(self._law, Normal):
            return self._law.log_density(np.float64(x), *parameters)  # type: ignore[no-any-return]
        gaps = -np.abs(self._on_normal_scale(np.float64(x)) - parameters[0])
        std, widths = _lumped(parameters[1], widths)
        density = _smeared(-1, gaps, std, widths)
        # Where that underflows, the nearest corner gives its order of size.
        reach = widths.sum(axis=0)
        far = -0.5 * np.square(np.minimum(gaps + reach / 2, 0.0) / std) - np.log(std * _ROOT_TWO_PI + reach)
        logs = np.where(density > 1e-280, np.log(density), far)
        return logs - (np.log(x) if isinstance(self._law, Lognormal) else 0.0)

    def _on_normal_scale(self, x: Any) -> Any:
        return np.log(np.maximum(x, 0.0)) if isinstance(self._law, Lognormal) else x

    def _by_box(self, values: Any, n_points: int) -> Any:
        return np.broadcast_to(values, (n_points, *self._shape)).reshape(n_points, -1)


def _lumped(std: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """A normal plus uniform terms, as a wider normal plus the widest two at most, the wider first."""
    widths = np.sort(widths, axis=0)[::-1]
    kept = (widths > _NARROW * std) & (widths > 1e-4 * widths[:1])
    kept[2:] = False
    variance = np.square(std) + (np.square(widths) * ~kept).sum(axis=0) / 12
    return np.maximum(np.sqrt(variance), _LEAST_STD), (widths * kept)[:2]


def _smeared(order: int, x: Floats, std: Floats, widths: Floats) -> Floats:
    """The density (order -1) or the `cdf` (order 0) of a centred normal plus centred uniform terms, at x up to 0.

    Each uniform term is a central difference of the next integral.
    """
    if not len(widths) or not widths[0].any():
        z = x / std
        if order == 0:
            return special.ndtr(z)
        height = np.exp(-0.5 * z * z) / _ROOT_TWO_PI
        return height / std if order < 0 else x * special.ndtr(z) + std * height
    result = np.empty(x.shape)
    wide = (widths[0] > 0).reshape(-1)
    result[~wide] = _smeared(order, x[~wide], std[~wide], widths[:0])
    width = widths[0, wide]
    before, after = (_smeared(order + 1, x[wide] + side * width, std[wide], widths[1:, wide]) for side in (-0.5, 0.5))
    result[wide] = (after - before) / width
    return result
