"""Checks on the plain arguments that many calls take."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from cgpdg.core.errors import DataError, listing


def whole_number(name: str, value: Any, least: int) -> int:
    """An argument that must be a count."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise DataError(f"{name} is {value!r}. Give a whole number that is {least} or more.")
    return int(value)


def check_not_negative(**arguments: Any) -> None:
    """Refuse any that is not a finite number, 0 or more."""
    for name, value in arguments.items():
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise DataError(f"{name} is {value!r}. Give a finite number that is 0 or more.")


def check_share(**arguments: Any) -> None:
    """Refuse any that does not lie between 0 and 1."""
    for name, value in arguments.items():
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise DataError(f"{name} is {value!r}. Give a number between 0 and 1, not a percentage.")


def check_option(name: str, value: object, *options: str) -> None:
    """Refuse an argument that is none of its options."""
    if value not in options:
        raise DataError(f"{name}={value!r} is not an option. Use {listing(options[:-1])} or {options[-1]!r}.")


def seconds_allowed(time_limit: Any) -> float:
    """A time limit, which is infinite if there is none."""
    if not (time_limit is None or (isinstance(time_limit, Real) and float(time_limit) > 0)):
        raise DataError(f"time_limit is {time_limit!r}. Give a positive number of seconds, or None.")
    return math.inf if time_limit is None else float(time_limit)


def generator(seed: int | None) -> np.random.Generator:
    """The random numbers of a seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise DataError(f"{seed!r} is not a seed. Give a whole number that is 0 or more.") from None
