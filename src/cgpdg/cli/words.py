"""The names and the evidence that a command's words stand for."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from cgpdg.core.errors import DataError, unknown

if TYPE_CHECKING:
    from cgpdg.core.evidence import Evidence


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
