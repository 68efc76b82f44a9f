"""The colours and the wording that all pictures share."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.dates import date_text, given_date_text
from cgpdg.core.evidence import Between, Evidence, OneOf
from cgpdg.core.variables import Continuous, Variable, has_dates
from cgpdg.distributions.categorical import Categorical
from cgpdg.distributions.gaussian import Gaussian
from cgpdg.distributions.poisson import Poisson
from cgpdg.tables.coded import is_blank

INK = "#1d2433"
MUTED = "#667085"
LINE = "#98a2b3"
PRIOR = "#d0d5dd"
DISCRETE, DISCRETE_FILL = "#2f6fde", "#e8f0fe"
CONTINUOUS, CONTINUOUS_FILL = "#0e9384", "#e0f5f1"
OBSERVED, OBSERVED_FILL = "#dc7609", "#fdeccf"
OBSERVED_TEXT = "#a34c00"  # the orange of lines and fills is too pale to read
PANEL = "#f5f6f8"
SERIES = (DISCRETE, OBSERVED, CONTINUOUS, "#c2417f", "#7a5af8", "#8a9a1b", "#a1583b", "#3aa6d0", MUTED, INK)

_MOST_EMITTED = 3
_KINDS = {
    "Network": "Bayesian network",
    "MarkovNetwork": "Markov network",
    "DecisionGraph": "Decision graph",
    "PiecewiseGraph": "Decision graph with pieces",
    "Mixture": "Mixture of decision graphs",
    "InfluenceDiagram": "Influence diagram",
    "DynamicNetwork": "Dynamic network",
    "HMM": "Hidden Markov model",
}


def kind(thing: object) -> str:
    """What to call a model."""
    return _KINDS.get(type(thing).__name__, type(thing).__name__)


def percent(probability: float) -> str:
    """A probability that reads 0% or 100% only if it is."""
    if math.isnan(probability):
        return "–"
    if probability == 0 or probability > 1 - 1e-14:
        return f"{probability:.0%}"
    return "<0.1%" if probability < 0.001 else ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def number(value: float, spread: float = 0.0, digits: int = 4) -> str:
    """So many digits, or as many as it takes to resolve a tenth of the spread."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if abs(value) <= 1e-9 * spread or not value:
        return "0"
    magnitude = math.floor(math.log10(abs(value)))
    resolving = magnitude - math.floor(math.log10(spread)) + 2 if spread > 0 else 0
    whole = magnitude + 1 if magnitude < 7 else 0
    return f"{value:.{min(max(digits, resolving, whole), 15)}g}"


def quantity(value: float, variable: Continuous, spread: float = 0.0, digits: int = 4) -> str:
    """A variable's `number`, or the date that it stands for."""
    return date_text(value, variable.step) if variable.dates and math.isfinite(value) else number(value, spread, digits)


def moments(mean: float, std: float, variable: Continuous | None = None) -> str:
    """A mean and a standard deviation, or a value that is certain."""
    if variable and variable.dates:
        return date_text(mean, variable.step) + f" ± {number(std, digits=3)} days" * (std > 0)
    if std <= 1e-13 * abs(mean):
        return number(mean, digits=10)
    return f"{number(mean, std)} ± {number(std, digits=3)}"


def bits(information: float) -> str:
    """An amount of information, without its unit."""
    return "∞" if information == math.inf else f"{information:.4f}"


def largest(weights: Floats, n: int) -> list[int]:
    """The positions of the `n` largest weights, in their own order."""
    return sorted(np.argsort(-weights, axis=None, kind="stable")[:n].tolist())


def series_colours(n: int) -> list[str]:
    """A colour for each of so many states."""
    return [SERIES[i % len(SERIES)] for i in range(n)]


def counted(count: int, noun: str) -> str:
    """A count with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shortened(text: object, limit: int = 32) -> str:
    """A name on one line, without the middle if it is long."""
    line = "".join(character if character.isprintable() else " " for character in str(text))
    return line if len(line) <= limit else f"{line[: limit - 9]}…{line[-8:]}"


def seen(given: Mapping[str, Evidence] | None) -> dict[str, Evidence]:
    """The evidence without its blanks."""
    return {str(name): value for name, value in dict(given or {}).items() if not is_blank(value)}


def finding(value: Evidence, variable: Variable | None) -> str:
    """What was seen, worded to follow the variable's name."""
    exact = given_date_text if has_dates(variable) else "{:.15g}".format
    if isinstance(value, OneOf):
        return "= " + " or ".join(map(str, value.states))
    if isinstance(value, Between):
        if value.high == math.inf:
            return f"≥ {exact(value.low)}" if value.low > -math.inf else "= anything"
        return f"≤ {exact(value.high)}" if value.low == -math.inf else f"from {exact(value.low)} to {exact(value.high)}"
    return f"= {exact(value) if isinstance(value, float) else value}"


def findings(given: Mapping[str, Evidence], variables: Mapping[str, Variable], limit: int = 6) -> str:
    """The evidence as one phrase."""
    parts = [shortened(f"{name} {finding(value, variables.get(name))}", 48) for name, value in given.items()]
    return ", ".join(parts[:limit]) + (f" and {len(parts) - limit:,} more" if len(parts) > limit else "")


@functools.singledispatch
def emission(distribution: object, state: int) -> str:
    """What one hidden state of an HMM emits, in a few words."""
    return type(distribution).__name__


@emission.register
def _counts(distribution: Poisson, state: int) -> str:
    return f"rate {number(_own(distribution.rate, state))}"


@emission.register
def _numbers(distribution: Gaussian, state: int) -> str:
    regressors = "".join(f", {number(_own(weight, state))} × {name}" for name, weight in distribution.weights.items())
    return moments(_own(distribution.intercept, state), _own(distribution.std, state)) + regressors


@emission.register
def _states(distribution: Categorical, state: int) -> str:
    probabilities: Floats = _own(distribution.probabilities, state)
    states = list(distribution.states)
    if len(states) > 1 and np.allclose(probabilities, probabilities[0], rtol=0, atol=1e-9):
        return f"all {len(states):,} alike"
    likeliest = (-probabilities).argsort(kind="stable")[:_MOST_EMITTED].tolist()
    return ", ".join(f"{states[i]} ({probabilities[i]:.2g})" for i in likeliest) + ", …" * (
        len(states) > len(likeliest)
    )


def _own(parameter: Floats, state: int) -> Any:
    """A hidden state's entry of a parameter, which all of them may share."""
    return parameter[min(state, len(parameter) - 1)]
