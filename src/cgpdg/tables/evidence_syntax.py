"""Evidence as people type it, on the command line or in the explorer."""

import math
import re

from cgpdg.core.dates import day_number, given_date_text
from cgpdg.core.errors import DataError
from cgpdg.core.evidence import Between, Evidence, Likelihood, OneOf
from cgpdg.core.variables import Discrete, State, Variable, has_dates
from cgpdg.tables.coded import number

_BOUND = re.compile(r"(?:(>=?|≥)|<=?|≤)(.*)")
_SIGN = re.compile(r"([<>=≤≥]*)(.*)", re.DOTALL)
_DAYS = re.compile(r"-?\d+(?:\.\d+)?")
_MINUS_SIGNS = str.maketrans(dict.fromkeys("−–‐‑‒﹣－", "-"))  # as typeset text has them


def read_evidence(variable: Variable, text: str) -> Evidence:
    """The meaning of `a`, `a,b` (a set), `a:0.9,b:0.2` (a likelihood), `3.5` or an interval."""
    if isinstance(variable, Discrete):
        return _states(variable, text)
    return _quantity(_with_days(text, variable.dates) if variable.dates else text)


def _with_days(text: str, form: str) -> str:
    """The same evidence, with each date as its number of days."""
    sign, ends = _SIGN.fullmatch(text.strip()).groups()  # type: ignore[union-attr]
    cells = (float(end) if _DAYS.fullmatch(end) else end for end in map(str.strip, ends.split("..")))
    days = [None if cell == "" else day_number(cell, form) for cell in cells]
    if len(days) == 2 and None not in days and days[0] >= days[1]:  # type: ignore[operator]
        raise DataError(f"{text!r} is not an interval. Give two dates, the earlier first.")
    return sign + "..".join("" if day is None else repr(day) for day in days)


def _quantity(text: str) -> float | Between:
    """A number, or an interval: `1..5`, `..5`, `1..`, `>1` or `<5`."""
    plain = text.translate(_MINUS_SIGNS).strip()
    low, dots, high = (part.strip() for part in plain.partition(".."))
    if high.startswith("."):  # 0...5 could end at 5 or at 0.5
        raise DataError(f"{text!r} has three dots. Write an interval with two, as in 1..5 or 0..0.5.")
    try:
        if bound := _BOUND.fullmatch(plain):
            return Between(low=number(bound[2])) if bound[1] else Between(high=number(bound[2]))
        if not dots:
            return number(plain)
        ends = -math.inf if low in ("", "-inf") else number(low), math.inf if high in ("", "inf") else number(high)
    except DataError:
        raise DataError(f"{text!r} is not a number or an interval. Write it as 9.5, 2..4, 12.. or ..3.") from None
    if ends[0] >= ends[1]:
        raise DataError(f"{text!r} is not an interval. Give two numbers, the lower first.")
    return Between(*ends)


def evidence_text(variable: Variable, value: Evidence) -> str:
    """Evidence in the words that `read_evidence` takes."""
    if isinstance(value, OneOf):
        return ",".join(map(str, value.states))
    if isinstance(value, Likelihood):
        return ",".join(f"{state}:{evidence_text(variable, weight)}" for state, weight in value.weights)
    if isinstance(value, Between):
        return "..".join(evidence_text(variable, end) if math.isfinite(end) else "" for end in (value.low, value.high))
    if isinstance(value, float):
        return given_date_text(value) if has_dates(variable) else str(value).removesuffix(".0")
    return str(value)


def _states(variable: Discrete, text: str) -> Evidence:
    def state(part: str) -> State:
        position = variable.find(part)
        return variable.states[variable.index(part.translate(_MINUS_SIGNS)) if position is None else position]

    if variable.find(text) is not None:
        return state(text)
    # A learner takes a column of few numbers as discrete, which its user need not know.
    numbered = [each for each in variable.states if not isinstance(each, str | bool)]
    if ".." in text and len(numbered) == len(variable.states) and isinstance(ends := _quantity(text), Between):
        if inside := [each for each in numbered if ends.low <= each <= ends.high]:
            return OneOf(*inside)
        return state(text)  # which names the states
    if not {",", ":"} & set(text):
        return state(text)
    parts = text.split(",")
    if all(variable.find(part) is not None for part in parts) or not all(":" in part for part in parts):
        return OneOf(*map(state, parts))
    weights = {state(name): number(weight) for name, _, weight in (part.rpartition(":") for part in parts)}
    if len(weights) < len(parts):
        raise DataError(f"{text!r} weighs a state twice. Give each state one weight.")
    return Likelihood(weights)
