"""The names and the evidence that a command's words stand for, and the words for them."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from cgpdg.core.errors import DataError, unknown

if TYPE_CHECKING:
    from cgpdg.core.evidence import Evidence
    from cgpdg.core.variables import Continuous


def listed_names(words: Iterable[str] | None, known: Collection[str], kind: str = "variable") -> list[str]:
    """The names that the words list, with commas between, whatever their case. A name may itself hold a comma."""
    from cgpdg.core.variables import Matcher

    options = list(known)
    matcher = Matcher(options)
    names = []
    for word in words or ():
        for part in [word] if matcher.find(word) is not None else filter(str.strip, word.split(",")):
            if (position := matcher.find(part)) is None:
                raise unknown(part, kind, options)
            names.append(options[position])
    return list(dict.fromkeys(names))


def variable_name(model: Any, text: str) -> str:
    """The variable that a user means, whatever its case."""
    from cgpdg.core.variables import Matcher

    names: list[str] = list(model.variables)
    if (position := Matcher(names).find(text)) is None:
        raise unknown(text, "variable", names)
    return names[position]


def parse_evidence(model: Any, words: Iterable[str] | None) -> "dict[str, Evidence]":
    """Evidence from `X=a`, `X=a,b` (a set), `X=a:0.9,b:0.2` (a likelihood), `Y=3.5`, `Y=1..5`, `Y=..5` or `Y=1..`."""
    from cgpdg.core.variables import Matcher
    from cgpdg.tables.evidence_syntax import read_evidence

    matcher = Matcher(model.variables)
    given = {}
    for word in words or ():
        # A name or a state may hold an equals sign too.
        splits = [i for i, mark in enumerate(word) if mark == "="]
        if not splits:
            raise DataError(f"{word!r} is not evidence. Write NAME=VALUE, with no spaces around the equals sign.")
        split = next((i for i in splits if matcher.find(word[:i]) is not None), splits[0])
        name = variable_name(model, word[:split])
        value = word[split + 1 :]
        if name in given:
            raise DataError(f"{name!r} is given twice. Give it once; for a set of states, write {name}=a,b.")
        try:
            given[name] = read_evidence(model.variables[name], value)
        except DataError as error:
            hint = " Put a space between two pieces of evidence." if "=" in value.partition(",")[2] else ""
            raise DataError(f"Variable {name!r}: {error}{hint}") from None
    return given


def plain_evidence(model: Any, given: "Mapping[str, Evidence]") -> dict[str, Any]:
    """Evidence for JSON: a state or a number as it is, and anything else as it is typed."""
    from cgpdg.core.variables import State, has_dates
    from cgpdg.tables.evidence_syntax import evidence_text

    return {
        name: value
        if isinstance(value, State) and not has_dates(model.variables[name])
        else evidence_text(model.variables[name], value)
        for name, value in given.items()
    }


def continuous_text(variable: "Continuous") -> str:
    """A continuous variable's kind, bounds and step."""
    from cgpdg.core.dates import date_text

    kind = "continuous" if not variable.dates else "dates" if variable.step else "dates and times"
    words = [kind]
    for word, end in (("from", variable.low), ("up to", variable.high)):
        if math.isfinite(end):
            words += [word, date_text(end, variable.step) if variable.dates else f"{end:.10g}"]
    if variable.step and not variable.dates:
        words.append(f"in steps of {variable.step:g}")
    return " ".join(words)
