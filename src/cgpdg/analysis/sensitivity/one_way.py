"""Moving one parameter at a time."""

import math
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.analysis.sensitivity import utilities  # noqa: F401 - it registers diagrams with answer_function
from cgpdg.analysis.sensitivity.questions import AnswerFunction, Slopes, answer_function
from cgpdg.core.accuracy import Accuracy, ToleranceError
from cgpdg.core.arguments import check_share
from cgpdg.core.arrays import Floats
from cgpdg.core.evidence import Given
from cgpdg.tables.coded import number

_IMPOSSIBLE = 1e-12  # a share of the evidence's probability that is 0 but for rounding
_FLAT = 1e-13  # of an answer: a lesser slope is rounding
_DOUBLINGS = 10
_SAME = 12  # decimals, of the widest swing, to which two must agree to tie


def sensitivity(
    model: Any, target: Any = None, given: Given = None, *, share: float = 0.1, tolerance: float | None = None
) -> pd.DataFrame:
    """How an answer moves with each parameter of a `Network` or an `InfluenceDiagram`.

    The answer is the probability of a `target` such as `{"lung": "yes"}`, the mean of a continuous variable that is
    named alone, or a diagram's expected utility. The frame has `variable`, `given`, `parameter`, `value` and
    `derivative`. `low` and `high` are the lesser and the greater of the exact answers when the parameter moves down
    and up by `share` of itself. When a probability moves, the rest of its row moves in proportion. `tolerance` is
    that of any answer that must be integrated: by default 1e-8, or 1e-3 under a nonlinear formula.

    >>> from cgpdg import example
    >>> frame = sensitivity(example("asia"), {"lung": "yes"})
    >>> frame.loc[frame["derivative"].idxmax(), ["variable", "given"]].tolist()
    ['lung', 'smoke=yes']
    """
    check_share(share=share)
    function = _function(model, target, given, tolerance)
    parameters = function.parameters
    slopes = function.slopes()
    ends = parameters.ends(share)
    answers = _along_ratio(slopes, ends - parameters.values)
    for i in np.flatnonzero(function.relevant & ~(parameters.is_probability & function.is_ratio)).tolist():
        answers[:, i] = [function.at(i, end) if end != parameters.values[i] else slopes.answer for end in ends[:, i]]
    columns = {
        "value": parameters.values,
        "derivative": slopes.derivatives,
        "low": np.fmin(*answers),
        "high": np.fmax(*answers),
    }
    frame = pd.DataFrame(parameters.labels | columns)
    frame.attrs = {"answer": slopes.answer, "description": function.description, "share": share}
    return frame


def parameter_changes(
    model: Any, target: Any = None, given: Given = None, *, to: float, tolerance: float | None = None
) -> pd.DataFrame:
    """Each parameter that could by itself bring an answer `to` a value, with the `new_value` that it would need.

    The other arguments and the first columns are those of `sensitivity`. The smallest `change` comes first.
    """
    goal = number(to)
    function = _function(model, target, given, tolerance)
    parameters = function.parameters
    slopes = function.slopes()
    rates = slopes.numerator - goal * slopes.denominator
    moves = function.relevant & (np.abs(slopes.derivatives) > _FLAT * (abs(slopes.answer) or 1.0)) & (rates != 0)
    changes = np.where(moves, (goal - slopes.answer) / np.where(moves, rates, 1.0), np.nan)
    changes[np.isnan(_along_ratio(slopes, changes))] = np.nan
    for i in np.flatnonzero(moves & ~(parameters.is_probability & function.is_ratio)).tolist():
        changes[i] = _searched(function, slopes, i, goal)
    new = parameters.values + changes
    found = np.flatnonzero(np.isfinite(new) & (~parameters.is_probability | ((new >= 0) & (new <= 1))))
    frame = pd.DataFrame(parameters.labels | {"value": parameters.values, "new_value": new, "change": changes})
    return frame.iloc[found[np.abs(changes[found]).argsort(kind="stable")]].reset_index(drop=True)


def by_swing(frame: pd.DataFrame) -> pd.DataFrame:
    """A `sensitivity` frame, with the rows whose answers lie furthest apart first."""
    swings = (frame["high"] - frame["low"]).to_numpy()
    return frame.iloc[np.argsort(-(swings / (np.nanmax(swings, initial=0.0) or 1.0)).round(_SAME), kind="stable")]


def widest(frame: pd.DataFrame, n: int) -> pd.DataFrame:
    """The first rows `by_swing`, without those that move nothing."""
    first = by_swing(frame).head(n)
    return first[first["high"] > first["low"]]


def _function(model: Any, target: Any, given: Given, tolerance: float | None) -> AnswerFunction:
    function = answer_function(model, target, given)
    if tolerance is not None:
        function.tolerance = Accuracy.checked(tolerance).tolerance
    return function


def _along_ratio(slopes: Slopes, changes: Floats) -> Floats:
    """The answers after each probability has changed, or NaN where the evidence is then impossible."""
    weights = 1 + slopes.denominator * changes
    answers: Floats = slopes.answer + slopes.derivatives * changes / np.where(weights > _IMPOSSIBLE, weights, np.nan)
    return answers


def _searched(function: AnswerFunction, slopes: Slopes, i: int, goal: float) -> float:
    """The change that reaches the goal, looked for along the slope in ever longer steps, or NaN."""
    from scipy.optimize import brentq

    value = function.parameters.values[i]

    def gap(change: float) -> float:
        return function.at(i, value + change) - goal

    if slopes.answer == goal:
        return 0.0
    near = 0.0
    far = (goal - slopes.answer) / slopes.derivatives[i] / 4
    for _ in range(_DOUBLINGS):
        if function.parameters.is_probability[i]:
            far = min(max(far, -value), 1 - value)
        try:
            left = gap(far)
        except ToleranceError:
            left = math.nan
        if math.isnan(left):
            far = (near + far) / 2  # it went past what the parameter may be, or what can be integrated
        elif left * (slopes.answer - goal) <= 0:
            return float(brentq(gap, near, far, xtol=_FLAT * abs(far)))
        else:
            near, far = far, 2 * far
    return math.nan
