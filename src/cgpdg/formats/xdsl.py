"""GeNIe's XDSL format: tables, deterministic nodes, noisy-MAX, noisy-adder and equations."""

import re
from collections.abc import Collection
from html import escape
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import FileError, Notice, listing, notify
from cgpdg.core.variables import Discrete
from cgpdg.distributions import Formula, Gaussian, NoisyMax, Threshold
from cgpdg.formats import (
    diagrams,
    drawings,
    elements,
    equations,
    export,
    genie_utilities,
    noisy_gates,
    slices,
    temporal_plates,
)
from cgpdg.formats.elements import Element
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError, not_chance, unsupported
from cgpdg.formats.trailer import Trailer
from cgpdg.network.bayesian import Network
from cgpdg.network.structure.dag import DAG

_NAMES = r"[^\W\d_]\w*", "a name there is letters, digits and underscores, and begins with a letter"
_CHANCE_NODES = ("cpt", "deterministic", "noisymax", "noisyadder", "equation")
_UNBOUNDED = "GeNIe drops the samples outside the bounds of {}. Here they count, unless you give a Between."
_AGRUM_COMMENT = re.compile(r"This network was created by (?:pyAgrum|aGrUM)")


def read(document: bytes | str) -> Any:
    """The network, dynamic network or influence diagram in an XDSL file."""
    root, comments = elements.parse(document)
    builder = NetworkBuilder(comments)
    if root.tag != "smile":
        raise LineError(root.line, f"it begins with <{root.tag}>, and XDSL with <smile>. Check its extension.")
    builder.by_agrum = _is_by_agrum(root, comments)
    builder.remember = True
    nodes = root.one("nodes").children
    for node in nodes:
        name = node.attribute("id")
        states = [state.attribute("id") for state in node.all("state")]
        if node.tag not in (*_CHANCE_NODES, "decision", *genie_utilities.TAGS):
            raise not_chance(node.line, name, node.tag)
        if node.tag not in genie_utilities.TAGS:
            builder.declare(node.line, name, None if node.tag == "equation" else states)
    continuous = {node.attribute("id"): node for node in nodes if node.tag == "equation"}
    intervals = {node.attribute("id") for node in nodes if _has_values(node)}
    utilities = []

    def define(node: Element, name: str, parents: list[str]) -> None:
        if node.tag != "equation":
            parents = [equations.interval_of(builder, continuous[p]) if p in continuous else p for p in parents]
        if node.tag == "cpt":
            builder.table(node.line, name, parents, node.numbers("probabilities"))
        elif node.tag == "decision":
            diagrams.define_decision(builder, node.line, name, parents)
        elif node.tag in genie_utilities.TAGS:
            utilities.append((node, parents))
        elif node.tag == "deterministic":
            builder.function(node.line, name, parents, node.one("resultingstates").text.split())
        elif node.tag == "noisymax":
            builder.define(node.line, name, noisy_gates.noisy_max(builder, node, name, parents))
        elif node.tag == "noisyadder":
            builder.define(node.line, name, noisy_gates.noisy_adder(builder, node, name, parents))
        elif valued := intervals.intersection(parents):
            raise unsupported(
                node.line, f"{min(valued)!r} brings its states' numbers to an equation", "Use plain states"
            )
        else:
            builder.define(node.line, name, equations.distribution(builder, node.one("definition"), name, parents))

    for node in nodes:
        define(node, node.attribute("id"), node.words("parents"))
    genie_utilities.define_utilities(builder, utilities)
    if root.attributes.get("rejectoutliers") == "true":
        for name in (name for name, node in continuous.items() if node.one("definition").attributes):
            builder.notice(_UNBOUNDED, name)
    model = temporal_plates.read(root, builder, define) if temporal_plates.has_plate(root) else builder.build()
    return model.with_annotations(drawings.from_genie(root))


def _is_by_agrum(root: Element, comments: str) -> bool:
    apps = [genie.attributes.get("app", "") for part in root.all("extensions") for genie in part.all("genie")]
    return bool(_AGRUM_COMMENT.search(comments)) or any(app.startswith("aGrUM") for app in apps)


def _has_values(node: Element) -> bool:
    """Whether a discrete node stands for points or intervals in an equation, and not for its state's index."""
    return bool(node.all("intervals", "points")) or any("point" in state.attributes for state in node.all("state"))


def write(model: Any) -> bytes:
    """A network as an XDSL file, in which parents come before their children."""
    plate = temporal_plates.TemporalPlate.of(model) if slices.is_dynamic(model) else None
    model, decisions, utilities = diagrams.as_written(plate.first_step if plate else model, "XDSL", remembers=True)
    net, cut = equations.with_intervals(export.as_network(model, "XDSL", continuous=True, also=Formula | Threshold))
    export.check_names(net, "XDSL", _NAMES, states=None, without=cut)
    for name in (name for name in net.all_variables if len(export.states_of(net, name)) == 1):
        raise FileError(f"XDSL cannot hold {name!r}, which has only one state. Save it as .json or .net.")
    trailer = _trailer(net, cut)
    ranks = {name: _ranks(d) for name, d in net.distributions.items() if isinstance(d, NoisyMax)}
    export.check_tables(net, "XDSL", [name for name in net.all_variables if not ranks.get(name)])
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<smile version="1.0" id="network">', "<nodes>"]
    dag = DAG([(cut.get(a, a), b) for a, b in net.dag.arcs if b not in cut], [n for n in net.dag.nodes if n not in cut])
    for name in (name for name in _parents_first(net) if name not in cut):
        distribution = net.distributions[name]
        parents = {"parents": " ".join(cut.get(p, p) for p in distribution.parents)} if distribution.parents else {}
        body: dict[str, str]
        if name in decisions:
            tag = "decision"
            body = {}
        elif name in utilities:
            tag = "utility"
            body = {"utilities": _flat(utilities[name])}
        elif isinstance(distribution, Formula):
            tag = "equation"
            body = {"definition": f"{name}={escape(equations.definition(name, distribution))}"}
        elif isinstance(distribution, Gaussian):
            normals = [f"Normal({mean}, {std!r})" if std else mean for mean, std in export.regressions(net, name)]
            choices = [(f"Choose({parent}, ", ", ", ")") for parent in export.discrete_parents(net, name)]
            tag = "equation"
            body = {"definition": f"{name}={export.nested(normals, export.parent_shape(net, name), choices)}"}
        elif isinstance(distribution, NoisyMax) and (ranked := ranks[name]):
            rows = [effect[order] for effect, order in zip(distribution.effects.values(), ranked, strict=True)]
            strengths = " ".join(str(state) for order in ranked for state in order)
            tag = "noisymax"
            body = {"strengths": strengths, "parameters": _flat(np.vstack([*rows, distribution.leak]))}
        else:
            tag = "cpt"
            body = {"probabilities": _flat(export.full_table(net, name))}
        states = [] if name in utilities else trailer.spellings.get(name) or export.states_of(net, name)
        place = ' dynamic="plate"' if plate and name in plate.names else ""
        lines += [f'  <{tag} id="{name}"{place}>', *(f'    <state id="{state}" />' for state in states)]
        bounds, intervals = equations.discretization(net, name)
        lines += [f"    <{key}{bounds * (key in body)}>{text}</{key}>" for key, text in (parents | body).items()]
        lines += [*intervals, f"  </{tag}>"]
    lines += [
        "</nodes>",
        *(plate.lines if plate else ()),
        "<extensions>",
        '  <genie version="1.0" name="network">',
        *drawings.to_genie(dag, net.annotations),
        "  </genie>",
    ]
    if trailer.spellings:
        notify(
            Notice(
                f"GeNIe allows only identifiers as states, so those of {listing(trailer.spellings)} are renamed "
                "in the file, as '1st' is to 'State_1st'. cgpdg.load gives them back as they were."
            )
        )
    return export.encoded([*lines, "</extensions>", "</smile>", *trailer.lines("<!--", " -->")])


def _trailer(net: Network, without: Collection[str]) -> Trailer:
    """The network's trailer, with another spelling for each variable's states that are not all identifiers."""
    trailer = Trailer.of(net)
    trailer.hidden = [name for name in trailer.hidden if name not in without]
    trailer.states = {name: states for name, states in trailer.states.items() if name not in without}
    for name, variable in ((name, kind) for name, kind in net.all_variables.items() if name not in without):
        texts = export.states_of(net, name)
        if isinstance(variable, Discrete) and (identifiers := _identifiers(texts)) != texts:
            trailer.states[name] = list(variable.states)
            trailer.spellings[name] = identifiers
    return trailer


def _identifiers(texts: list[str]) -> list[str]:
    """A different identifier for each text. A text that is one keeps it."""
    unclaimed = {text for text in texts if re.fullmatch(_NAMES[0], text)}
    taken = set(unclaimed)
    identifiers = []
    for position, text in enumerate(texts):
        identifier = text
        if text in unclaimed:
            unclaimed.remove(text)
        else:
            identifier = re.sub(r"\W", "_", text)
            if not re.fullmatch(_NAMES[0], identifier):
                identifier = f"State_{identifier}"
            while identifier in taken:
                identifier += f"_{position}"
            taken.add(identifier)
        identifiers.append(identifier)
    return identifiers


def _parents_first(net: Network) -> list[str]:
    """The network's own order where that will do."""
    places = {name: i for i, name in enumerate(net.all_variables)}
    in_order = all(places[parent] < places[child] for parent, child in net.dag.arcs)
    return list(places if in_order else net.dag.topological_order())


def _ranks(noisy: NoisyMax) -> list[list[int]] | None:
    """Each parent's states, ending in one with no effect, or `None` if GeNIe's noisy-MAX cannot hold this one."""
    absent = [effect[:, -1] == 1 for effect in noisy.effects.values()]
    if not noisy.absent_last or not all(rows.any() for rows in absent):
        return None
    return [np.argsort(rows, kind="stable").tolist() for rows in absent]


def _flat(table: Floats) -> str:
    return " ".join(export.row_texts(table))
