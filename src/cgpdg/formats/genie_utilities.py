"""GeNIe's utilities, and the multi-attribute nodes that combine them. Ours have no children, and add."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import ModelError
from cgpdg.core.variables import Continuous
from cgpdg.decision.nodes import Utility
from cgpdg.distributions import Formula
from cgpdg.formats.elements import Element
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError, unsupported

TAGS = "utility", "mau"
_COMBINED = "The utilities that {} combines are read as terms of one sum, with its weights or its expression in them."

Terms = dict[str, tuple[Sequence[str], Floats]]  # tables that add up to a node, each with its parents


def define_utilities(builder: NetworkBuilder, nodes: Iterable[tuple[Element, list[str]]]) -> None:
    """Declare and define what some nodes, each with its parents, come to. Those with no children add."""
    terms: dict[str, Terms] = {}
    lines = {}
    combined: set[str] = set()
    for node, parents in nodes:
        name = node.attribute("id")
        if name in terms:
            raise LineError(node.line, f"{name!r} is declared twice. Give each variable its own name.")
        lines[name] = node.line
        if node.tag == "utility":
            terms[name] = {name: (parents, builder.shaped(node.line, parents, node.numbers("utilities")))}
            continue
        for parent in (parent for parent in parents if parent not in terms):
            raise unsupported(
                node.line, f"{name!r} combines {parent!r}, which is no utility above it", "Use only utilities"
            )
        combine = _weighted if node.all("weights") else _by_expression
        terms[name] = combine(builder, node, {parent: terms[parent] for parent in parents})
        combined.update(parents)
        builder.notice(_COMBINED, name)
    for name, (axes, values) in _added(terms[name] for name in terms if name not in combined).items():
        builder.declare(lines[name], name, None)
        builder.define(lines[name], name, Utility(values, axes))


def _added(parts: Iterable[Terms]) -> Terms:
    total: Terms = {}
    for part in parts:
        for name, (parents, values) in part.items():
            total[name] = parents, values + total[name][1] if name in total else values
    return total


def _weighted(builder: NetworkBuilder, node: Element, parents: Mapping[str, Terms]) -> Terms:
    if len(weights := node.numbers("weights")) != len(parents):
        raise LineError(
            node.line, f"there are {len(weights)} weights. Give one for each of the {len(parents)} parents."
        )
    return _added(
        {name: (own, weight * values) for name, (own, values) in part.items()}
        for weight, part in zip(weights, parents.values(), strict=True)
    )


def _by_expression(builder: NetworkBuilder, node: Element, parents: Mapping[str, Terms]) -> Terms:
    """One table over all that its parents depend on."""
    name = node.attribute("id")
    expression = (node.all("expressions") or [node])[0].one("expression")
    axes = list(dict.fromkeys(axis for part in parents.values() for own, _ in part.values() for axis in own))
    shape = builder.shape(node.line, axes, len(parents) + 1)
    states = dict(zip(axes, np.indices(shape, sparse=True), strict=True))
    values = {
        parent: sum(table[tuple(states[axis] for axis in own)] for own, table in part.values())
        for parent, part in parents.items()
    }
    try:
        formula = Formula(expression.text)
        formula = formula.checked(name, Continuous(), dict.fromkeys(formula.parents, Continuous()))
        if formula.draws or set(formula.parents) - parents.keys():
            raise ModelError(f"The expression of {name!r} uses more than its parents. Leave out the rest.")
        table = formula.evaluate(values)
    except ModelError as error:
        raise LineError(expression.line, str(error)) from None
    return {name: (axes, np.broadcast_to(table, shape))}
