"""A decision graph as the paper draws it: a row of nodes for each variable, and edges labelled with states."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from cgpdg.core.arrays import Floats
from cgpdg.core.evidence import Evidence
from cgpdg.core.variables import Discrete
from cgpdg.engine.parts import Block, Layer
from cgpdg.graph.function_graph import FunctionGraph
from cgpdg.view import style
from cgpdg.view.picture import Diagram, label, look, new_graph, text
from cgpdg.view.variable_graph import VariableGraph

MOST_NODES = 50  # of a graph that is drawn whole
MOST_ROWS = 16
FEW_ROWS = 3  # of a neighbourhood in a larger one
_MOST_LINES = 5
_LONG_ROW = 10  # nodes in a row of a small graph
_SHORT_ROW = 5
_CROWD = 8  # edges between two rows, past which their labels need more room


def draw_nodes(
    graph: FunctionGraph,
    shown: VariableGraph,
    given: Mapping[str, Evidence] | None,
    hidden: frozenset[str],
    note: str = "",
) -> Diagram:
    """The shown variables' nodes and, unless it is `None`, the flow under the evidence that restricts the graph."""
    with_flow = given is not None
    captions = [
        f"Flow given {style.findings(given, graph.kinds)}." if given else "Flow with no evidence." * with_flow,
        note,
    ]
    length = _LONG_ROW if graph.n_nodes <= MOST_NODES else _SHORT_ROW
    rows = {name: _Row(graph, name, f"v{i}", length) for i, name in enumerate(shown.names)}
    n_edges = Counter[str]()
    for parent, _ in shown.arcs:
        n_edges[parent] += len(rows[parent].drawn) * max(len(rows[parent].states), 1)
    is_crowded = max(n_edges.values(), default=0) > _CROWD
    drawing = new_graph(" ".join(filter(None, captions)), nodesep=0.2, ranksep=0.8 if is_crowded else 0.4)
    for name, row in rows.items():
        seen = style.finding(given[name], graph.kinds[name]) if given and name in given else ""
        colour = style.OBSERVED_FILL if seen else style.PANEL
        box = drawing.add_subgraph(name=f"cluster_{row.key}", label="", style="filled,rounded", color=colour, margin=8)
        line = box.add_subgraph(name=f"line_{row.key}", rank="same")
        row.add_nodes(line, with_flow, name in hidden)
        # The title is a node of its row, where no edge crosses it.
        nodes = line.nodes()
        title = label(f"<b>{text(name)}</b>", *[text(seen)] * bool(seen))
        line.add_node(row.key, label=title, shape="plain")
        line.add_edges_from([(row.key, node) for node in nodes], style="invis", weight=1)
    for parent, child in shown.arcs:
        rows[parent].add_edges(drawing, rows[child], with_flow)
    return Diagram(drawing.string())


class _Row:
    """One variable's nodes. Past `length`, those with the least flow are drawn as one."""

    def __init__(self, graph: FunctionGraph, name: str, key: str, length: int) -> None:
        self.graph = graph
        self.name = name
        self.key = key
        part, self.member = graph.home(name)
        self.part = graph.parts[part]
        self.labels = graph.nodes(name)
        kind = graph.kinds[name]
        self.states = kind.states if isinstance(kind, Discrete) else ()
        self.flows = np.array([graph.flow(node) for node in self.labels])
        n_drawn = len(self.labels) if len(self.labels) <= length else length - 1
        self.drawn = style.largest(self.flows, n_drawn)

    def node_key(self, node: int) -> str:
        return f"{self.key}_{node if node in self.drawn else 'rest'}"

    def add_nodes(self, box: Any, with_flow: bool, hidden: bool) -> None:
        for node in self.drawn:
            lines = [text(self.labels[node], small=True)] if self.graph.labels else []
            lines += self._table(self.part, node) if isinstance(self.part, Layer) else self._normal(self.part, node)
            attributes = look(continuous=not self.states, hidden=hidden)
            if with_flow:
                lines.append(text(f"flow {style.percent(self.flows[node])}", small=True, colour=style.OBSERVED_TEXT))
                if not self.flows[node]:
                    attributes.update(color=style.PRIOR, fillcolor="white", fontcolor=style.LINE)
            box.add_node(self.node_key(node), label=label(*lines), fontsize=11, **attributes)
        if n_left := len(self.labels) - len(self.drawn):
            flow = f"flow {style.percent(np.delete(self.flows, self.drawn).sum())}"
            lines = [text(f"{n_left:,} more"), *[text(flow, small=True, colour=style.OBSERVED_TEXT)] * with_flow]
            box.add_node(self.node_key(-1), label=label(*lines), shape="box", style="rounded,dotted", fontsize=11)

    def add_edges(self, drawing: Any, child: "_Row", with_flow: bool) -> None:
        for node in self.drawn:
            targets = defaultdict(list)
            for state, target in enumerate(child.part.entry[node].tolist() if self.states else [node]):
                targets[child.node_key(target)].append(state)
            flows = self._edge_flows(node)
            for target_key, states in targets.items():
                attributes: dict[str, object] = {}
                if self.states:
                    words = _some([self.states[state] for state in states], len(self.states))
                    attributes["label"] = label(text(f" {words} "))
                if with_flow and (flow := flows[states].sum()):
                    attributes.update(color=style.OBSERVED, penwidth=f"{0.6 + 4 * flow:.2f}")
                elif with_flow:
                    attributes.update(color=style.PRIOR, fontcolor=style.LINE, style="dashed")
                drawing.add_edge(self.node_key(node), target_key, **attributes)
        if len(self.drawn) < len(self.labels):
            rest = np.delete(np.arange(len(self.labels)), self.drawn)
            reached = np.unique(child.part.entry[rest] if self.states else rest).tolist()
            for target_key in dict.fromkeys(map(child.node_key, reached)):
                drawing.add_edge(self.node_key(-1), target_key, style="dotted", color=style.LINE)

    def _edge_flows(self, node: int) -> Floats:
        """The posterior probability of leaving a node by each state."""
        if not self.states or not self.flows[node] > 0:
            return np.full(len(self.states) or 1, np.nan_to_num(self.flows[node]))
        graph = self.graph
        source = self.labels[node]
        with np.errstate(divide="ignore"):
            logs = np.log(graph.function(source))
        for child in (child for child, parent in graph.forest.items() if parent == self.name):
            # Outflows stay logs, since those under far-off evidence underflow.
            logs += [graph.log_flows(graph.successor(source, child, state))[1] for state in self.states]
        flows: Floats = self.flows[node] * special.softmax(logs)
        return flows

    def _table(self, layer: Layer, node: int) -> list[str]:
        values = layer.probabilities[node]
        n_shown = len(values) if len(values) <= _MOST_LINES else _MOST_LINES - 1
        shown = style.largest(values, n_shown)
        lines = [text(f"{style.shortened(self.states[state], 18)}: {values[state]:.3g}") for state in shown]
        return lines + [text(f"{len(values) - n_shown:,} more", small=True)] * (n_shown < len(values))

    def _normal(self, block: Block, node: int) -> list[str]:
        terms = [
            f"{'−' if weight < 0 else '+'} {style.number(abs(weight))} {self.graph.names[block.variables[k]]}"
            for (j, k), weight in zip(block.arcs.tolist(), block.weights[node].tolist(), strict=True)
            if j == self.member and weight
        ]
        if len(terms) > _MOST_LINES:
            terms[_MOST_LINES - 1 :] = [f"+ {len(terms) - _MOST_LINES + 1:,} more terms"]
        intercept = block.intercepts[node, self.member]
        std = block.stds[node, self.member]
        first = style.number(intercept, std)
        if terms and len(first + terms[0]) < 16:
            first = f"{first} {terms.pop(0)}".removeprefix("0 + ")
        return [text(line, limit=40) for line in [f"μ = {first}", *terms, f"σ = {style.number(std)}"]]


def _some(states: Sequence[object], n_states: int) -> str:
    if len(states) == n_states > 2:
        return "any"
    return ", ".join(map(str, states)) if len(states) <= 3 else f"{states[0]} and {len(states) - 1:,} more"
