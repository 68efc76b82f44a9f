"""Every kind of distribution as a formula, so that one method cuts them all into pieces."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from cgpdg.core.arrays import Floats
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions.categorical import states_at
from cgpdg.distributions.expressions.laws import ParametricLaw
from cgpdg.distributions.expressions.tree import Call, Draw, Expression, Name, Number
from cgpdg.distributions.formula import Formula
from cgpdg.distributions.gaussian import Gaussian
from cgpdg.distributions.logistic import Logistic
from cgpdg.distributions.piecewise import Densities, Piecewise
from cgpdg.distributions.poisson import Poisson
from cgpdg.distributions.threshold import Threshold

_MOST_ENDS = 10  # of a piecewise density; its smaller jumps are left to the refinement
_LAST_SCORE = 8.0  # past this, a probability below 1 is no longer a double


class StateOdds(ParametricLaw):
    """The position of a state. Each parameter is a state's log odds."""

    counts = True

    def allowed(self, *p: Any) -> Any:
        return np.True_

    def log_density(self, x: Any, *p: Any) -> Any:
        return special.logsumexp(np.where(self._states(x, p) == x, self._logs(x, p), -np.inf), axis=0)

    def below(self, x: Any, *p: Any) -> Any:
        return (np.exp(self._logs(x, p)) * (self._states(x, p) <= x)).sum(axis=0)

    def above(self, x: Any, *p: Any) -> Any:
        return (np.exp(self._logs(x, p)) * (self._states(x, p) > x)).sum(axis=0)

    def at_score(self, z: Any, *p: Any) -> Any:
        return 1.0 * states_at(np.exp(self._logs(z, p)), special.ndtr(z))

    @staticmethod
    def _states(x: Any, p: Any) -> Any:
        return np.arange(len(p)).reshape(-1, *[1] * max(map(np.ndim, (x, *p))))

    @staticmethod
    def _logs(x: Any, p: Any) -> Any:
        scores = np.array(np.broadcast_arrays(np.zeros([1] * np.ndim(x)), *p)[1:])
        scores -= scores.max(axis=0)
        return scores - np.log(np.exp(scores).sum(axis=0))


class PiecewiseLaw(ParametricLaw):
    """One of some densities. The parameter is its position."""

    def __init__(self, densities: Densities) -> None:
        self._densities = densities

    def allowed(self, *p: Any) -> Any:
        return np.True_

    def log_density(self, x: Any, *p: Any) -> Any:
        x, rows = np.broadcast_arrays(x, p[0])
        return self._densities.log_density(rows.ravel().astype(int), x.ravel()).reshape(x.shape)

    def below(self, x: Any, *p: Any) -> Any:
        return self._between(-np.inf, np.asarray(x)[..., None], p[0])

    def above(self, x: Any, *p: Any) -> Any:
        return self._between(np.asarray(x)[..., None], np.inf, p[0])

    def at_score(self, z: Any, *p: Any) -> Any:
        z, rows = np.broadcast_arrays(z, np.asarray(p[0], int))

        def within(limit: float) -> Floats:
            shares = special.ndtr(np.clip(z, -limit, limit))
            return self._densities.quantile(rows.ravel(), shares.ravel()).reshape(z.shape)

        last = within(_LAST_SCORE)
        if np.abs(z).max(initial=0) <= _LAST_SCORE:
            return last
        # An exponential tail goes on with the square of the score.
        pace = (last - within(_LAST_SCORE - 1)) / (2 * _LAST_SCORE - 1)
        shapes = self._densities.shapes
        used = self._densities.masses > 0
        lows = np.where(used, shapes.lows, np.inf).min(axis=1)
        highs = np.where(used, shapes.highs, -np.inf).max(axis=1)
        return np.clip(last + pace * np.maximum(z**2 - _LAST_SCORE**2, 0), lows[rows], highs[rows])

    def ends(self, *p: Any) -> tuple[Any, ...]:
        shapes, masses = self._densities
        owners, pieces = np.nonzero(masses > 0)
        ends = np.concatenate([shapes.lows[owners, pieces], shapes.highs[owners, pieces]])
        finite = np.isfinite(ends)
        ends = ends[finite]
        owners = np.tile(owners, 2)[finite]
        before, after = (self._densities.log_density(owners, np.nextafter(ends, side)) for side in (-np.inf, np.inf))
        with np.errstate(invalid="ignore"):
            jumps = np.tile(masses[masses > 0], 2)[finite] * np.minimum(np.nan_to_num(np.abs(after - before)), 1)
        largest = np.argsort(-jumps, kind="stable")
        return tuple(dict.fromkeys(ends[largest[jumps[largest] > 1e-3]].tolist()))[:_MOST_ENDS]

    def _between(self, low: Any, high: Any, rows: Any) -> Any:
        rows = np.asarray(rows, int)
        logs = self._densities.shapes.at(rows).restricted(low, high)[1]
        return (self._densities.masses[rows] * np.exp(logs)).sum(axis=-1)


def as_formula(distribution: Any, variables: Mapping[str, Variable], laws: dict[str, ParametricLaw]) -> Expression:
    """A checked distribution as a bound formula. It adds to `laws` any that it needs."""
    sizes = {name: len(kind.states) for name in distribution.parents if isinstance(kind := variables[name], Discrete)}

    def lookup(table: Any) -> Expression:
        if (table == table.flat[0]).all():
            return Number(float(table.flat[0]))
        terms = [
            Call("*", (Number(float(math.prod(table.shape[axis + 1 :]))), Name(name)))
            for axis, name in enumerate(sizes)
            if table.shape[axis] > 1
        ]
        return Call("Choose", (Call("Sum", tuple(terms)), *(Number(float(value)) for value in table.flat)))

    def combination(start: Expression, weights: Mapping[str, Any]) -> Expression:
        terms = [Call("*", (lookup(weight), Name(name))) for name, weight in weights.items() if weight.any()]
        return Call("Sum", (start, *terms))

    def own_law(law: ParametricLaw, *arguments: Expression) -> Draw:
        laws[key := str(len(laws))] = law
        return Draw(key, arguments)

    match distribution:
        case Formula():
            return distribution.tree
        case Gaussian() if not distribution.std.any():
            return combination(lookup(distribution.intercept), distribution.weights)
        case Gaussian():
            return Draw(
                "Normal", (combination(lookup(distribution.intercept), distribution.weights), lookup(distribution.std))
            )
        case Piecewise():
            return own_law(PiecewiseLaw(distribution.densities), lookup(distribution.choices))
        case Poisson():
            growth = Call("Exp", (combination(Number(0.0), distribution.weights),))
            return Draw("Poisson", (Call("*", (lookup(distribution.rate), growth)),))
        case Logistic():
            scores = [
                combination(
                    lookup(distribution.intercept[..., state] - distribution.intercept[..., 0]),
                    {name: weight[..., state] - weight[..., 0] for name, weight in distribution.weights.items()},
                )
                for state in range(distribution.intercept.shape[-1])
            ]
            return own_law(StateOdds(), *scores)
    assert isinstance(distribution, Threshold)
    total = Draw("Normal", (combination(Number(0.0), distribution.weights), lookup(distribution.std)))
    # The one draw is met again at each cut, and stays one variable.
    passed = [Call(">=", (total, lookup(cut))) for cut in np.moveaxis(distribution.cuts, -1, 0)]
    return Call("Sum", (Number(0.0), *passed))
