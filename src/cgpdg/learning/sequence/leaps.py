"""Leaping ahead of a slow EM, by the quasi-Newton method of Jamshidian and Jennrich (1997).

The E step gives the gradient, and EM's own step is about that times the inverse of the complete data's information.
L-BFGS corrects that inverse by the latest steps. A leap is a sum of steps that EM took, so what EM keeps fixed or tied
stays so. Stds, probabilities and rates move in their logs.
"""

import functools
import math
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.distributions.categorical import TRACE, TableEstimator
from cgpdg.distributions.gaussian import RegressionEstimator
from cgpdg.distributions.gaussian_algebra import Moments, Regression
from cgpdg.distributions.poisson import RateEstimator
from cgpdg.inference.parameter_map import Expected, Numbers
from cgpdg.learning.estimation.fitter import Estimators
from cgpdg.learning.estimation.sharing import SharedRegression

_PLAIN_STEPS = 2  # the first ones go too far to show the curvature near the maximum
_STEPS_REMEMBERED = 10
_SHARES = 1.0, 0.25  # of a leap, which are tried in turn
_LARGEST_LOG_CHANGE = 3.0  # so that one leap cannot take a std or a probability to where EM no longer moves it


class _Point(NamedTuple):
    """Parameters as one vector, with the gradient and EM's step there. Also the difference of two such."""

    place: Floats
    gradient: Floats
    step: Floats


class Leaps:
    """Those of one run. None is proposed that promises less than `least_gain` in the log likelihood."""

    def __init__(self, estimators: Estimators, least_gain: float) -> None:
        self._charts = {some: chart for some, estimator in estimators.items() if (chart := _chart(estimator))}
        self._least_gain = least_gain
        self._changes: deque[_Point] = deque(maxlen=_STEPS_REMEMBERED)
        self._last: _Point | None = None
        self._wait = _PLAIN_STEPS - 1 if self._charts else math.inf

    def __call__(self, numbers: Numbers, found: Expected, plain: Numbers) -> Iterator[Numbers]:
        """Parameters to try, until one is taken, in place of the `plain` ones that the M step gave."""
        self._wait -= 1
        if self._wait >= 0:
            return
        charts = self._charts.items()
        places = [chart.place(numbers[some]) for some, chart in charts]
        place = np.concatenate(places)
        here = _Point(
            place,
            np.concatenate([chart.gradient(numbers[some], found.statistics[some]) for some, chart in charts]),
            np.concatenate([chart.place(plain[some]) for some, chart in charts]) - place,
        )
        direction = self._direction(here)
        if direction is None or 0 <= direction @ here.gradient < 2 * self._least_gain:
            return
        for share in _SHARES if direction @ here.gradient > 0 else ():
            ahead = dict(plain)
            start = 0
            for (some, chart), own in zip(charts, places, strict=True):
                ahead[some] = chart.moved(numbers[some], share * direction[start : start + len(own)])
                start += len(own)
            yield ahead
        self._changes.clear()

    def _direction(self, here: _Point) -> Floats | None:
        last = self._last
        self._last = here
        if last is None:
            return None
        latest = _Point(here.place - last.place, last.gradient - here.gradient, last.step - here.step)
        if not latest.place @ latest.gradient > 0:  # the slope has grown, so there is no top to aim for
            return 2 * latest.place + here.step
        self._changes.append(latest)
        gradient = here.gradient
        direction = here.step
        weights = []
        for change in reversed(self._changes):
            weights.append(change.place @ gradient / (change.place @ change.gradient))
            gradient = gradient - weights[-1] * change.gradient
            direction = direction - weights[-1] * change.step
        for change in self._changes:
            correction = change.gradient @ direction / (change.place @ change.gradient)
            direction = direction + (weights.pop() - correction) * change.place
        return direction


class _RegressionChart(NamedTuple):
    """The coordinates are each group's intercept, weights and log std."""

    estimator: RegressionEstimator

    def place(self, regression: Regression) -> Floats:
        return np.column_stack([regression.intercepts, regression.weights, _logs(regression.stds)]).ravel()

    def gradient(self, regression: Regression, moments: Moments) -> Floats:
        prior = self.estimator
        stds = np.where(regression.stds > 0, regression.stds, 1.0)
        gradient = prior.total(moments).gradient(regression._replace(stds=stds))
        gradient[:, -1] *= stds
        if prior.extra_rows or np.count_nonzero(prior.ridge):
            pulls = np.multiply(regression.weights, prior.ridge) / np.square(stds)[:, None]
            extra = prior.extra_rows * (np.divide(prior.extra_variance, np.square(stds)) - 1)
            gradient[:, 1:-1] -= pulls
            gradient[:, -1] += (pulls * regression.weights).sum(axis=1) + extra
        gradient[(stds <= np.sqrt(prior.floor)) & (gradient[:, -1] < 0), -1] = 0.0
        return gradient.ravel()

    def moved(self, regression: Regression, change: Floats) -> Regression:
        change = change.reshape(len(regression.stds), -1)
        stds = _scaled(regression.stds, change[:, -1], np.sqrt(self.estimator.floor))
        return Regression(regression.intercepts + change[:, 0], regression.weights + change[:, 1:-1], stds)


class _TableChart(NamedTuple):
    estimator: TableEstimator

    def place(self, table: Floats) -> Floats:
        return _logs(table).ravel()

    def gradient(self, table: Floats, counts: Floats) -> Floats:
        counts = (counts + self.estimator.imaginary) * (table > 0)
        return np.ravel(counts - table * counts.sum(axis=1, keepdims=True))

    def moved(self, table: Floats, change: Floats) -> Floats:
        scaled = _scaled(table, change.reshape(table.shape), TRACE)
        return np.asarray(scaled / scaled.sum(axis=1, keepdims=True))


class _RateChart(NamedTuple):
    estimator: RateEstimator

    def place(self, rates: Floats) -> Floats:
        return _logs(rates)

    def gradient(self, rates: Floats, totals: Floats) -> Floats:
        rows, sums = (totals + self.estimator.imaginary).T
        return np.asarray(sums - rows * rates)

    def moved(self, rates: Floats, change: Floats) -> Floats:
        return _scaled(rates, change, TRACE)


@functools.singledispatch
def _chart(estimator: object) -> Any:
    """Coordinates for an estimator's parameters. Without any, they take EM's own steps."""
    return None


_chart.register(RegressionEstimator, _RegressionChart)
_chart.register(SharedRegression, lambda shared: _RegressionChart(shared.free))
_chart.register(TableEstimator, _TableChart)
_chart.register(RateEstimator, _RateChart)


def _logs(positive: Floats) -> Floats:
    return np.log(np.where(positive > 0, positive, 1.0))


def _scaled(positive: Floats, log_changes: Floats, least: Floats | float) -> Floats:
    """What is below the `least` already, as is a zero, falls no further."""
    factors = np.exp(np.minimum(np.maximum(log_changes, -_LARGEST_LOG_CHANGE), _LARGEST_LOG_CHANGE))
    return np.maximum(positive * factors, np.minimum(positive, least))
