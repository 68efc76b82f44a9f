"""A decision graph in our JSON format: its arrays, with names where the engine has positions."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from msgspec import field

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.errors import ModelError, listing, unknown
from cgpdg.distributions.checks import finite
from cgpdg.distributions.piecewise import spelled_ends
from cgpdg.engine.parts import ROOT_ENTRY, Block, Layer, Part
from cgpdg.formats.records import Index, Record, VariableRecord, built, built_report, report_record
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.piecewise_graph import PiecewiseGraph, PiecewiseNodes


class LayerRecord(Record, tag="layer", kw_only=True):
    variable: str
    parent: str | None = None
    entry: list[list[Index]] | None = None
    probabilities: Any


class MemberRecord(Record, kw_only=True):
    variable: str
    parent: str | None = None
    intercept: Any
    weights: dict[str, Any] = field(default_factory=dict)
    std: Any


class BlockRecord(Record, tag="block", kw_only=True):
    parent: str | None = None
    entry: list[list[Index]] | None = None
    members: list[MemberRecord]


class GraphRecord(Record, tag_field="model", tag="decision_graph"):
    variables: list[VariableRecord]
    parts: list[LayerRecord | BlockRecord]
    labels: dict[str, list[str]] | None = None
    hidden: list[str] = field(default_factory=list)
    report: dict[str, Any] | None = None

    @classmethod
    def of(cls, graph: DecisionGraph) -> Self:
        names = list(graph.all_variables)
        heads = [names[part.variables[0]] for part in graph.parts]
        return cls(
            [VariableRecord.of(name, variable) for name, variable in graph.all_variables.items()],
            [_part_record(part, names, heads[part.parent] if part.parent >= 0 else None) for part in graph.parts],
            {name: list(labels) for name, labels in graph.labels.items()} if graph.labels else None,
            [name for name in names if name not in graph.variables],
            report_record(graph.report),
        )

    def build(self) -> DecisionGraph:
        variables = built(self.variables)
        ids = {name: i for i, name in enumerate(variables)}
        layers: dict[str, int] = {}
        parts: list[Part] = []
        for record in self.parts:
            parent = -1 if record.parent is None else _position(record.parent, layers, "layer listed earlier")
            if isinstance(record, BlockRecord):
                parts.append(_block(record, ids, parent))
                continue
            layers[record.variable] = len(parts)
            place = f"Variable {record.variable!r}"
            table = finite(record.probabilities, place, "probabilities", signed=False)
            if table.ndim != 2:
                raise ModelError(f"{place}: give the probabilities as a list with a row for each node.")
            parts.append(Layer(_position(record.variable, ids, "variable"), parent, _entry(record.entry, place), table))
        if self.labels:
            _check_labels(self.labels, list(variables), parts)
        return DecisionGraph(variables, parts, labels=self.labels, hidden=self.hidden, report=built_report(self.report))


class DensitiesRecord(Record):
    breaks: Any
    terms: list[Any]
    relative: bool = False


class PiecewiseGraphRecord(Record, tag_field="model", tag="piecewise_graph"):
    skeleton: GraphRecord
    piecewise: dict[str, DensitiesRecord]

    @classmethod
    def of(cls, graph: PiecewiseGraph) -> Self:
        records = {
            name: DensitiesRecord(spelled_ends(nodes.breaks), list(nodes.terms), nodes.relative)
            for name, nodes in graph.piecewise.items()
        }
        return cls(GraphRecord.of(graph.skeleton), records)

    def build(self) -> PiecewiseGraph:
        nodes = {
            name: PiecewiseNodes.checked(name, own.breaks, own.terms, own.relative)
            for name, own in self.piecewise.items()
        }
        return PiecewiseGraph(self.skeleton.build(), nodes)


def _part_record(part: Part, names: list[str], parent: str | None) -> LayerRecord | BlockRecord:
    entry: Any = None if parent is None else part.entry
    if isinstance(part, Layer):
        return LayerRecord(variable=names[part.variable], parent=parent, entry=entry, probabilities=part.probabilities)
    inside = [names[variable] for variable in part.variables]
    members = [
        MemberRecord(variable=name, parent=inside[above] if above >= 0 else None, intercept=intercept, std=std)
        for name, above, intercept, std in zip(inside, part.above, part.intercepts.T, part.stds.T, strict=True)
    ]
    for (j, k), weight in zip(part.arcs.tolist(), part.weights.T, strict=True):
        members[j].weights[inside[k]] = weight
    return BlockRecord(parent=parent, entry=entry, members=members)


def _block(record: BlockRecord, ids: Mapping[str, int], parent: int) -> Block:
    members = record.members
    rank = {member.variable: j for j, member in enumerate(members)}
    place = f"The block of {listing(rank)}"

    def by_copy(columns: list[Any], what: str) -> Floats:
        array = finite(columns, place, what)
        if array.ndim != 2 or not array.size:
            raise ModelError(f"{place}: give the {what} as lists, with a number for each copy of the block.")
        return np.ascontiguousarray(array.T)

    intercepts = by_copy([member.intercept for member in members], "intercepts")
    arcs = [(j, _position(k, rank, "member", place)) for j, member in enumerate(members) for k in member.weights]
    weights = [weight for member in members for weight in member.weights.values()]
    return Block(
        tuple(_position(member.variable, ids, "variable") for member in members),
        parent,
        _entry(record.entry, place),
        np.array([-1 if m.parent is None else _position(m.parent, rank, "member", place) for m in members]),
        np.array(arcs, np.int64).reshape(-1, 2),
        intercepts,
        by_copy(weights, "weights") if weights else np.zeros((len(intercepts), 0)),
        by_copy([member.std for member in members], "stds"),
    )


def _position(name: str, positions: Mapping[str, int], kind: str, place: str = "") -> int:
    if name not in positions:
        raise unknown(name, kind, positions, place)
    return positions[name]


def _entry(rows: list[list[int]] | None, place: str) -> Ints:
    if rows is None:
        return ROOT_ENTRY
    if len(set(map(len, rows))) != 1 or not rows[0]:
        raise ModelError(f"{place}: give the entry a row for each node of its parent, with a number for each state.")
    return np.array(rows, np.int32)


def _check_labels(labels: Mapping[str, list[str]], names: list[str], parts: list[Part]) -> None:
    counts = {names[variable]: part.n_nodes for part in parts for variable in part.variables}
    wrong = [name for name in {**counts, **labels} if len(labels.get(name, ())) != counts.get(name)]
    if wrong:
        raise ModelError(f"The labels do not fit {listing(wrong)}. Give one for each node, or remove all labels.")
    if len({label for listed in labels.values() for label in listed}) < sum(counts.values()):
        raise ModelError("Two nodes have the same label. Give each its own.")
