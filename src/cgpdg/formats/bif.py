"""The Bayesian Interchange Format, 0.15, as bnlearn, JavaBayes, aGrUM and pgmpy write it."""

import functools
import re
from collections.abc import Callable, Mapping

from cgpdg.formats.draft import Draft, unsupported
from cgpdg.formats.rows import LINE_STRING, Rows, names_in
from cgpdg.formats.scanner import C_COMMENTS, Scanner
from cgpdg.formats.source import LineError
from cgpdg.network.bayesian import Network

# Old files leave the semicolon out, so a property also ends where the next entry begins.
_PROPERTY = re.compile(
    rf'(?:[^;"\n{{}}]++|{LINE_STRING}|\{{[^{{}}]*+\}}|\n\s*+(?!(?:property|type|table|default)\b|\())*+;?'
)
_STATES = re.compile(rf'\s*+\[\s*+([0-9]{{1,9}})\s*+\]\s*+[=:]?\s*+\{{((?:[^{{}}"]++|{LINE_STRING})*+)\}}')


def read(data: bytes) -> Network:
    """The network in a BIF file."""
    scanner, draft = Scanner(data, C_COMMENTS, "{}()[],;|", LINE_STRING), Draft()

    @functools.cache
    def keys(parent: str) -> dict[str, int]:
        return {str(state): i for i, state in enumerate(draft.states(scanner.line, parent))}

    while word := scanner.take():
        match word.lower():
            case "network":
                scanner.skip_to("{")
                for _ in scanner.until("}"):
                    _property(scanner, "'property'")
            case "variable":
                _variable(scanner, draft)
            case "probability":
                _probability(scanner, draft, keys)
            case ";":
                pass
            case _:
                raise scanner.unexpected(word, "'network', 'variable' or 'probability'")
    return draft.build()


def take_states(scanner: Scanner, name: str) -> list[str]:
    """Take `discrete [ 2 ] { yes, no }`, which DSC has too."""
    if (kind := scanner.name("'discrete'")).lower() != "discrete":
        raise unsupported(scanner.line, f"{name!r} has the type {kind!r}", "Make it discrete")
    if not (found := scanner.match(_STATES)):
        raise LineError(scanner.line, f"the states of {name!r} cannot be read. Write them as [ 2 ] {{ yes, no }}.")
    states = names_in(found[2], int(found[1]))
    if len(states) != int(found[1]):
        raise LineError(scanner.line, f"{name!r} declares {found[1]} states and lists {len(states)}. Make them agree.")
    scanner.accept(";")
    return states


def _property(scanner: Scanner, wanted: str) -> str:
    if (word := scanner.take()).lower() != "property":
        raise scanner.unexpected(word, wanted)
    found = scanner.match(_PROPERTY)
    return found[0] if found else ""


def _variable(scanner: Scanner, draft: Draft) -> None:
    line, name, states = scanner.line, scanner.name(), list[str]()
    scanner.expect("{")
    for _ in scanner.until("}"):
        if not states and scanner.accept("type"):
            states = take_states(scanner, name)
        else:
            _property(scanner, "'type' or 'property'")
    draft.declare(line, name, states)


def _probability(scanner: Scanner, draft: Draft, keys: Callable[[str], Mapping[str, int]]) -> None:
    rows = Rows(scanner, draft, keys)
    for _ in scanner.until("}"):
        if scanner.accept("table"):
            rows.take_table()
        elif scanner.accept("default"):
            rows.take_default()
        elif not rows.take_rows():
            words = re.findall(r"\w+", _property(scanner, "'table', 'default' or a row that ends with ';'"))
            rows.noisy |= words == ["function", "max"]
    rows.define()
