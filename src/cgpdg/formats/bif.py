"""The Bayesian Interchange Format, 0.15, as bnlearn, JavaBayes, aGrUM and pgmpy write it."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any

from cgpdg.core.errors import ModelError
from cgpdg.distributions import Categorical
from cgpdg.formats import export, slices
from cgpdg.formats.keyed_rows import LINE_STRING, KeyedRows, plain_table, take_states
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.tokenizer import C_COMMENTS, PLAIN_FAMILY, Scanner, uncommented
from cgpdg.formats.trailer import Trailer
from cgpdg.network.bayesian import Network

# Old files leave the semicolon out, so a property also ends where the next entry begins.
_PROPERTY = re.compile(
    rf'(?:[^;"\n{{}}]++|{LINE_STRING}|\{{[^{{}}]*+\}}|\n\s*+(?!(?:property|type|table|default)\b|\())*+;?'
)
_PLAIN_VARIABLE = re.compile(
    r'\s*+([\w.-]++)\s*+\{\s*+type\s++discrete\s*+\[\s*+([0-9]++)\s*+\]\s*+\{([^{}"]*+)\}\s*+;\s*+\}'
)
_PLAIN_START = re.compile(r"\s*+network\s++[\w.-]++\s*+\{\s*+\}")
_PLAIN_BLOCK = re.compile(
    rf"\s*+(?:variable\s{_PLAIN_VARIABLE.pattern}|probability{PLAIN_FAMILY.pattern}\s*+\{{([^}}]*+)\}})"
)
_WORD = r'(?!.*/[/*])[^\s{}()\[\],;|"]+', 'there it is one word, without brackets or any of ,;|"'


def read(text: str) -> Network:
    """The network in a BIF file."""
    with contextlib.suppress(KeyError, ModelError):  # read again, to say where
        if "//" not in text and "/*" not in text and (tables := _plain_tables(text)):
            return Network(tables)
    scanner = Scanner(uncommented(text, C_COMMENTS, LINE_STRING), "{}()[],;|", LINE_STRING)
    builder = NetworkBuilder(text)

    @functools.cache
    def keys(parent: str) -> dict[str, int]:
        return {str(state): i for i, state in enumerate(builder.states(scanner.line, parent))}

    while word := scanner.take():
        match word.lower():
            case "network":
                scanner.skip_to("{")
                for _ in scanner.until("}"):
                    _property(scanner, "'property'")
            case "variable":
                _variable(scanner, builder)
            case "probability":
                _probability(scanner, builder, keys)
            case ";":
                pass
            case _:
                raise scanner.unexpected(word, "'network', 'variable' or 'probability'")
    return builder.network()


def _plain_tables(text: str) -> dict[str, Categorical] | None:
    """The tables of a file with nothing but plain blocks, as in bnlearn's repository. That takes half the time."""
    states: dict[str, list[str]] = {}
    tables: dict[str, Categorical] = {}
    if not (found := _PLAIN_START.match(text)):
        return None
    while found := _PLAIN_BLOCK.match(text, end := found.end()):
        name, count, listed, child, family, rows = found.groups("")
        if name and name not in states and str(len(own := listed.replace(",", " ").split())) == count:
            states[name] = own
            continue
        parents = family.replace(",", " ").split()
        table = plain_table(rows, [states[parent] for parent in parents], len(states[child]))
        if table is None or child in tables:
            return None
        tables[child] = Categorical(states[child], table, parents)
    return None if text[end:].strip() else {name: tables[name] for name in states}


def _property(scanner: Scanner, wanted: str) -> str:
    if (word := scanner.take()).lower() != "property":
        raise scanner.unexpected(word, wanted)
    found = scanner.match(_PROPERTY)
    return found[0] if found else ""


def _variable(scanner: Scanner, builder: NetworkBuilder) -> None:
    line = scanner.line
    if plain := _PLAIN_VARIABLE.match(scanner.text, scanner.position):  # most are, and token by token is slow
        name, count, listed = plain.groups()
        if str(len(states := listed.replace(",", " ").split())) == count:
            scanner.position = plain.end()
            builder.declare(line, name, states)
            return
    name = scanner.name()
    states = []
    scanner.expect("{")
    for _ in scanner.until("}"):
        if not states and scanner.accept("type"):
            states = take_states(scanner, name)
        else:
            _property(scanner, "'type' or 'property'")
    builder.declare(line, name, states)


def _probability(scanner: Scanner, builder: NetworkBuilder, keys: Callable[[str], Mapping[str, int]]) -> None:
    rows = KeyedRows(scanner, builder, keys)
    for _ in () if rows.take_plain_rows() else scanner.until("}"):
        if scanner.accept("table"):
            rows.take_table()
        elif scanner.accept("default"):
            rows.take_default()
        elif not rows.take_rows():
            words = re.findall(r"\w+", _property(scanner, "'table', 'default' or a row that ends with ';'"))
            if len(words) == 2 and words[0] == "function":
                rows.take_function(words[1])
    rows.define()


def write(model: Any) -> bytes:
    """A discrete network as a BIF file, in the dialect of bnlearn's repository."""
    net = export.as_network(slices.with_agrum_names(model, "BIF"), "BIF")
    export.check_names(net, "BIF", _WORD, _WORD)
    export.check_tables(net, "BIF", net.all_variables)
    states = {name: export.states_of(net, name) for name in net.all_variables}
    lines = ["network unknown {", "}"]
    for name, listed in states.items():
        lines += [f"variable {name} {{", f"  type discrete [ {len(listed)} ] {{ {', '.join(listed)} }};", "}"]
    for name, distribution in net.distributions.items():
        rows = export.row_texts(export.full_table(net, name), ", ")
        if distribution.parents:
            keys = itertools.product(*(states[parent] for parent in distribution.parents))
            lines.append(f"probability ( {name} | {', '.join(distribution.parents)} ) {{")
            lines += [f"  ({', '.join(key)}) {row};" for key, row in zip(keys, rows, strict=True)]
        else:
            lines += [f"probability ( {name} ) {{", f"  table {rows[0]};"]
        lines.append("}")
    return export.encoded(lines + Trailer.of(net).lines("//"))
