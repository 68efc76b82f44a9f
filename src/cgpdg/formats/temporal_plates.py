"""GeNIe's dynamic networks: a temporal plate of nodes, and a further table for each order of a node's temporal arcs.

The table of an order is over the node's ordinary parents but for anchors, and then its temporal ones up to that order.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import FileError, ModelError
from cgpdg.distributions import Categorical
from cgpdg.formats import export, slices
from cgpdg.formats.elements import Element
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError, unsupported
from cgpdg.network.bayesian import Network

if TYPE_CHECKING:
    from cgpdg.sequence import DynamicNetwork
    from cgpdg.sequence.template import Lagged, StepFamily, Template

Define = Callable[[Element, str, list[str]], None]
"""Gives a variable of the builder the distribution that an element holds, under these parents."""

_TABLES = ("cpt", "deterministic", "noisymax", "noisyadder")
_SLICES = 10  # GeNIe's own default
_SEVERAL_ORDERS = (
    "{} has temporal arcs of several orders. Its tables were read with the parents of the highest order changing "
    "fastest. Check one against GeNIe."
)


def has_plate(root: Element) -> bool:
    """Whether any node is in the plate."""
    return any(node.attributes.get("dynamic") == "plate" for node in root.one("nodes").children)


def read(root: Element, builder: NetworkBuilder, define: Define) -> "DynamicNetwork":
    """The dynamic network of a file whose ordinary nodes, which are the first step, the `builder` already has."""
    from cgpdg.sequence import DynamicNetwork

    nodes = {node.attribute("id"): node for node in root.one("nodes").children}
    kinds = {name: node.attributes.get("dynamic", "contemporal") for name, node in nodes.items()}
    later: dict[str, list[str]] = {name: [] for name, kind in kinds.items() if kind == "plate"}
    for name in (name for name, kind in kinds.items() if kind not in ("plate", "anchor", "contemporal")):
        raise unsupported(nodes[name].line, f"{name!r} is a {kinds[name]} node", "Move it into the plate, or remove it")
    for name, node in ((name, node) for name, node in nodes.items() if node.tag not in (*_TABLES, "equation")):
        raise unsupported(node.line, f"{name!r} is a {node.tag} in a dynamic network", "Unroll the network in GeNIe")
    parents = {name: [p for p in nodes[name].words("parents") if kinds.get(p) != "anchor"] for name in later}
    for element in sorted((own for part in root.all("dynamic") for own in part.children), key=_order):
        name = element.attribute("id")
        for outside in (other for other in (name, *element.words("parents")) if other not in later):
            raise LineError(element.line, f"{outside!r} has a temporal arc, but is not in the plate. Move it there.")
        if element.tag not in _TABLES:
            raise unsupported(element.line, f"{name!r} has a temporal {element.tag}", "Unroll the network in GeNIe")
        for parent in element.words("parents"):
            parents[name].append(label := f"{parent}[-{_order(element)}]")
            if label not in builder.variables:
                states = builder.states(element.line, parent)
                builder.declare(element.line, label, states)
                builder.table(element.line, label, [], [1 / len(states)] * len(states))
        later[name].append(copy := f"{name} at order {_order(element)}")
        builder.declare(element.line, copy, builder.states(element.line, name))
        define(element, copy, list(parents[name]))
        if len(later[name]) == 2:
            builder.notice(_SEVERAL_ORDERS, name)
    for name in (name for name in later if not later[name] and parents[name] != nodes[name].words("parents")):
        raise LineError(nodes[name].line, f"{name!r} has an anchor, and no table for later steps. Give it one.")
    own: Any = builder.build().distributions
    steps = {n: [own[n], *(replace(own[copy], states=own[n].states) for copy in copies)] for n, copies in later.items()}
    return DynamicNetwork(
        {name: succession[-1] for name, succession in steps.items()},
        {name: succession[:-1] for name, succession in steps.items() if succession[:-1]},
        {name: own[name] for name in nodes if name not in later},
    )


def _order(element: Element) -> int:
    text = element.attribute("order")
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text)):
        raise LineError(element.line, f"the order is {text[:40]!r}. Give a whole number that is 1 or more.")
    return int(text)


class TemporalPlate(NamedTuple):
    """A dynamic network as its first step, the names in the plate, and the lines for its later steps."""

    first_step: Network
    names: list[str]
    lines: list[str]

    @classmethod
    def of(cls, model: "DynamicNetwork") -> "TemporalPlate":
        """GeNIe has no arc that ends, so each table is spelled out over all the parents that a node has by then."""
        template = model.template
        slices.refuse_inputs(model, "XDSL")
        for family in (family for family in template.families.values() if not family.has_table):
            raise FileError(f"A dynamic XDSL holds only tables, and {family.name!r} has none. Save it as .json.")
        names = [name for name in template.variables if name not in template.static]
        nodes: dict[str, Any] = dict(model.static)
        lines = [f'<dynamic numslices="{max(_SLICES, *(lag + 1 for lag in template.lags.values()))}">']
        for name in names:
            for order, parents, table in _tables(template, name):
                if not order:
                    states = template.of(name)[0].distribution.record()["states"]
                    nodes[name] = Categorical(states, table, list(map(str, parents)))
                    continue
                lines += [
                    f'  <cpt id="{name}" order="{order}">',
                    f"    <parents>{' '.join(parent.name for parent in parents if parent.lag == order)}</parents>",
                    f"    <probabilities>{' '.join(export.row_texts(table))}</probabilities>",
                    "  </cpt>",
                ]
        try:
            first_step = Network(nodes).with_annotations(model.annotations)
        except ModelError as error:
            raise FileError(f"XDSL has the same arcs within every step, and then: {error}") from None
        return cls(first_step, names, [*lines, "</dynamic>"])


def _tables(template: "Template", name: str) -> "Iterator[tuple[int, list[Lagged], Floats]]":
    """For step 0 and each order, a variable's parents and its table. Only an arc can begin an order."""
    from cgpdg.sequence.template import Lagged

    families = template.of(name)
    arcs = dict.fromkeys(parent for family in families for parent in family.parents)
    orders = {0, *(parent.lag for parent in arcs)}
    arcs |= dict.fromkeys(Lagged(name, family.start) for family in families if family.start not in orders)
    for order in sorted({0, *(parent.lag for parent in arcs)}):
        parents = sorted((parent for parent in arcs if parent.lag <= order), key=lambda parent: parent.lag)
        family = next(family for family in families if family.start <= order < family.stop)
        yield order, parents, _over(template, family, parents)


def _over(template: "Template", family: "StepFamily", parents: "list[Lagged]") -> Floats:
    shape = [template.n_states(name) for name in (*(parent.name for parent in parents), family.name)]
    export.check_entries(math.prod(shape), "XDSL")
    axes = [family.discrete.index(parent) for parent in parents if parent in family.discrete]
    table = family.table.reshape(*family.shape, -1).transpose(*axes, len(axes))
    new = [axis for axis, parent in enumerate(parents) if parent not in family.discrete]
    return np.broadcast_to(np.expand_dims(table, new), shape)
