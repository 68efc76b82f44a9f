"""The functions of a formula, on arrays. Truth is 1 or 0, and any number but 0 counts as true."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy

MANY = math.inf
PAST_HALF = 1 + 2.0**-50
"""A factor that takes a half just past the tie, away from 0, though rounding error left it short."""
_MOST_SLACK = 0.01  # of that factor, which would move a whole number of 15 digits


class Function(NamedTuple):
    apply: Callable[..., Any]
    fewest: int = 1
    most: float = 1


def _folded(pair: Callable[[Any, Any], Any]) -> Function:
    return Function(lambda *values: reduce(pair, values), 1, MANY)


def _logical(pair: Callable[[Any, Any], Any], empty: bool) -> Function:
    return Function(lambda *values: 1.0 * np.asarray(reduce(pair, values, empty)), 1, MANY)


def _comparison(holds: Callable[[Any, Any], Any]) -> Function:
    return Function(lambda left, right: 1.0 * holds(left, right), 2, 2)


def _log(x: Any, base: Any = math.e) -> Any:
    return np.log(x) / np.log(base)


def _round(x: Any) -> Any:
    """Halves go away from 0, as in a spreadsheet."""
    fraction, whole = np.modf(np.abs(x))
    slack = np.minimum(np.abs(x) * (PAST_HALF - 1), _MOST_SLACK)
    return np.copysign(whole + (fraction + slack >= 0.5), x) + 0.0


OPERATORS = {
    "Negative": Function(np.negative),
    "*": Function(np.multiply, 2, 2),
    "/": Function(np.divide, 2, 2),
    "^": Function(np.power, 2, 2),
    "=": _comparison(np.equal),
    "<>": _comparison(np.not_equal),
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
}
COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")

NAMED = {
    "Abs": Function(np.abs),
    "Acos": Function(np.arccos),
    "And": _logical(np.logical_and, True),
    "Asin": Function(np.arcsin),
    "Atan": Function(np.arctan),
    "Atan2": Function(np.arctan2, 2, 2),
    "Ceil": Function(np.ceil),
    "Combin": Function(lambda n, k: scipy.special.binom(n, k), 2, 2),
    "Cos": Function(np.cos),
    "Cosh": Function(np.cosh),
    "Erf": Function(lambda x: scipy.special.erf(x)),
    "Exp": Function(np.exp),
    "Fact": Function(lambda n: scipy.special.gamma(np.floor(n) + 1)),
    "Floor": Function(np.floor),
    "GammaLn": Function(lambda x: scipy.special.gammaln(x)),
    "Ln": Function(np.log),
    "Log": Function(_log, 1, 2),
    "Log10": Function(np.log10),
    "Log2": Function(np.log2),
    "Max": _folded(np.maximum),
    "Min": _folded(np.minimum),
    "Mod": Function(np.mod, 2, 2),
    "Not": Function(lambda x: 1.0 * np.equal(x, 0)),
    "Or": _logical(np.logical_or, False),
    "Pi": Function(lambda: math.pi, 0, 0),
    "Pow10": Function(lambda x: np.power(10.0, x)),
    "Round": Function(_round),
    "Sign": Function(np.sign),
    "Sin": Function(np.sin),
    "Sinh": Function(np.sinh),
    "Sqrt": Function(np.sqrt),
    "SqrtPi": Function(lambda x: np.sqrt(math.pi * x)),
    "Sum": _folded(np.add),
    "SumSq": Function(lambda *values: sum(map(np.square, values)), 1, MANY),
    "Tan": Function(np.tan),
    "Tanh": Function(np.tanh),
    "Trim": Function(lambda x, low, high: np.minimum(np.maximum(x, low), high), 3, 3),
    "Truncate": Function(np.trunc),
    "Xor": _logical(np.logical_xor, False),
}

FUNCTIONS = OPERATORS | NAMED

CHOICES = {"If": (3, 3), "Choose": (2, MANY), "Switch": (3, MANY)}
"""The fewest and most arguments of the functions that work out only the one that they choose."""
