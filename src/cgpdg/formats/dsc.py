"""Microsoft's DSC format, and bnlearn's dialect of it."""

import functools
from collections.abc import Callable, Mapping

from cgpdg.formats.keyed_rows import KeyedRows, take_states
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.tokenizer import C_COMMENTS, Scanner, uncommented
from cgpdg.network.bayesian import Network


def read(text: str) -> Network:
    """The network in a DSC file."""
    scanner = Scanner(uncommented(text, C_COMMENTS), "{}()[],;|:=")
    builder = NetworkBuilder()

    @functools.cache
    def keys(parent: str) -> dict[str, int]:
        return {str(i): i for i in range(len(builder.states(scanner.line, parent)))}

    while word := scanner.take():
        match word.lower():
            case "belief" | "diagnostic":
                pass
            case "network" | "properties":
                if scanner.peek().lower() not in ("{", "node"):
                    scanner.name()
                if scanner.accept("{"):
                    scanner.skip_to("}")
            case "node":
                _node(scanner, builder)
            case "probability":
                _probability(scanner, builder, keys)
            case _:
                raise scanner.unexpected(word, "'node' or 'probability'")
    return builder.network()


def _node(scanner: Scanner, builder: NetworkBuilder) -> None:
    line = scanner.line
    name = scanner.name()
    states: list[str] = []
    scanner.expect("{")
    for _ in scanner.until("}"):
        if not states and scanner.accept("type"):
            _assignment(scanner)
            states = take_states(scanner, name)
        else:
            scanner.skip_to(";")
    builder.declare(line, name, states)


def _assignment(scanner: Scanner) -> None:
    if not (scanner.accept(":") or scanner.accept("=")):
        scanner.accept("is")


def _probability(scanner: Scanner, builder: NetworkBuilder, keys: Callable[[str], Mapping[str, int]]) -> None:
    rows = KeyedRows(scanner, builder, keys)
    for _ in () if rows.take_plain_rows() else scanner.until("}"):
        if scanner.accept("function"):
            _assignment(scanner)
            rows.take_function(scanner.name())
            scanner.expect(";")
        elif scanner.accept("default") or not rows.has_parents:
            rows.take_default()
        elif not rows.take_rows():
            raise scanner.unexpected(scanner.take(), "a row such as (0, 1): 0.2, 0.8;")
    rows.define()
