"""XMLBIF 0.3, as Weka, JavaBayes, aGrUM and pgmpy write it."""

import re
from html import escape
from typing import Any

from cgpdg.formats import diagrams, elements, export, slices
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError, not_chance, unsupported
from cgpdg.formats.trailer import Trailer

_TEXT = r"(?!'.*'\Z)\S(?:.*\S)?", "there it is printable text with no spaces or quotes around it"


def read(document: bytes | str) -> Any:
    """The network or the influence diagram in an XMLBIF file."""
    if document[:5] in (b"<?XML", "<?XML"):
        raise unsupported(1, "this is JavaBayes's early, malformed XML", "Save it from JavaBayes as BIF or XMLBIF 0.3")
    root, comments = elements.parse(document)
    builder = NetworkBuilder(comments)
    if root.tag.endswith((":bif", ":xmlbif")):
        raise unsupported(root.line, "this is UnBBayes's own XML schema", "Save it from UnBBayes as .net")
    if root.tag != "bif":
        remedy = "Name it .xdsl" if root.tag == "smile" else "Check that its extension names its format"
        raise LineError(root.line, f"it begins with <{root.tag}>, and XMLBIF with <BIF>. {remedy}.")
    network = root.one("network")
    for early in network.all("probability"):
        raise unsupported(early.line, "this is XMLBIF before 0.3, with tables in another order", "Save it as 0.3")
    kinds = {}
    for variable in network.all("variable"):
        name = variable.one("name").text.strip()
        kinds[name] = kind = variable.attributes.get("type", "nature").lower()
        if kind not in ("nature", "decision", "utility"):
            raise not_chance(variable.line, name, kind)
        states = [_state(outcome.text) for outcome in variable.all("outcome")]
        builder.declare(variable.line, name, None if kind == "utility" else states)
    loose = diagrams.LooseTables(builder) if set(kinds.values()) - {"nature"} else None
    known: dict[str, list[str]] = {}
    for definition in network.all("definition"):
        name = definition.one("for").text.strip()
        parents = [given.text.strip() for given in definition.all("given")]
        if kinds.get(name) == "decision":
            if known.get(name) != parents:  # one of aGrUM's own files says the same twice
                diagrams.define_decision(builder, definition.line, name, parents)
            known[name] = parents
            continue
        values = definition.numbers("table")
        if kinds.get(name) == "utility":
            diagrams.define_utility(builder, definition.line, name, parents, values)
        else:
            (loose or builder).table(definition.line, name, parents, values)
    for name in (name for name, kind in kinds.items() if kind == "decision" and name not in known):
        diagrams.define_decision(builder, 0, name, [])
    return loose.build() if loose else builder.build()


def _state(text: str) -> str:
    r"""Weka quotes an interval, and may quote it again: '\'(5.55-6.15]\''."""
    state = text.strip()
    for _ in range(2):
        if len(state) > 2 and state[0] == state[-1] == "'":
            state = re.sub(r"\\(.)", r"\1", state[1:-1])
    return state


def write(model: Any) -> bytes:
    """A discrete network as an XMLBIF file."""
    model, decisions, utilities = diagrams.as_written(model, "XMLBIF", remembers=False)
    net = export.as_network(slices.with_agrum_names(model, "XMLBIF"), "XMLBIF")
    export.check_names(net, "XMLBIF", _TEXT, _TEXT)
    export.check_tables(net, "XMLBIF", net.all_variables)

    def tagged(tag: str, *texts: str) -> list[str]:
        return [f"  <{tag}>{escape(text, quote=False)}</{tag}>" for text in texts]

    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<BIF VERSION="0.3">', "<NETWORK>", "<NAME>network</NAME>"]
    for name in net.all_variables:
        kind = "decision" if name in decisions else "utility" if name in utilities else "nature"
        outcomes = tagged("OUTCOME", *(["0"] if name in utilities else export.states_of(net, name)))
        lines += [f'<VARIABLE TYPE="{kind}">', *tagged("NAME", name), *outcomes, "</VARIABLE>"]
    for name, distribution in net.distributions.items():
        values = utilities[name] if name in utilities else export.full_table(net, name)
        table = [] if name in decisions else tagged("TABLE", "\n    ".join(export.row_texts(values)))
        lines += [
            "<DEFINITION>",
            *tagged("FOR", name),
            *tagged("GIVEN", *distribution.parents),
            *table,
            "</DEFINITION>",
        ]
    return export.encoded([*lines, "</NETWORK>", "</BIF>", *Trailer.of(net).lines("<!--", " -->")])
