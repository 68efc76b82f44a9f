"""Rewriting a tree of gates into a cheaper one with the same function, for jobs that are long enough to pay for it.

A gate can *absorb* a child: each edge is replaced by one for every edge of the node that it led to. The child's
outflows and inflows are then never stored. Its own children and its sibling make three factors, so the two that have
the fewest distinct pairs are multiplied first.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.layout import EDGE, GATE, ONE, TINY, Tables
from cgpdg.engine.program import BAND
from cgpdg.engine.schedule import scheduled

# Costs are in edges with two factors.
_ONE_FACTOR = 0.45
_DENSE = 0.3
_GATE = 8.0
_NODE = 1.0
_NODE_OUT_OF_CACHE = 3.0
_NODES_IN_CACHE = 2048
_NEGLIGIBLE = 3e-4  # a gate with less of the whole cost is left as it is
_SPARSEST_TABLE = 8  # of flags, in entries for each edge; past that, sorting finds the distinct pairs sooner


class _Side(NamedTuple):
    """A child, and the node of it that each edge leads to."""

    gate: "_Gate"
    nodes: Ints


@dataclass(eq=False)
class _Gate:
    """Node i has the edges from `starts[i]` on. A leaf has no factors."""

    layer: int
    starts: Ints
    weights: Floats
    factors: list[_Side]

    @property
    def n_nodes(self) -> int:
        return len(self.starts) - 1

    @property
    def cost(self) -> float:
        widths = [factor.gate.n_nodes for factor in self.factors]
        return _cost(self.n_nodes, len(self.weights), widths)


def fused(tables: Tables) -> Tables:
    """Tables with the same leaves, and cheaper gates above them."""
    root = _tree(tables)
    least = _NEGLIGIBLE * len(tables.edges)
    gates = []
    pending = [root]
    while pending:
        gates.append(gate := pending.pop())
        while _improve(gate, least):
            pass
        _fill(gate)
        pending += [factor.gate for factor in gate.factors]
    for gate in gates[::-1]:
        if len(gate.factors) == 2:
            _sort_children(gate)
    return _tables(gates[::-1], tables)


def cost_of(tables: Tables) -> float:
    """The work of both passes on one tile, in edges with two factors."""
    gates = [_tree(tables)]
    for gate in gates:
        gates += [side.gate for side in gate.factors]
    return sum(gate.cost for gate in gates if gate.factors)


def _cost(n_nodes: int, n_edges: int, widths: list[int]) -> float:
    """Of a gate whose children have so many nodes."""
    edges = float(n_edges)
    if len(widths) == 1:
        edges *= _ONE_FACTOR
        if min(n_nodes, widths[0]) >= BAND:
            edges = min(edges, _DENSE * n_nodes * widths[0])
    return _GATE + edges + n_nodes * (_NODE + _NODE_OUT_OF_CACHE * n_nodes / (n_nodes + _NODES_IN_CACHE))


def _improve(gate: _Gate, least: float) -> bool:
    """Absorb a child, the larger one first, if that saves anything."""
    for factor in gate.factors[::-1]:
        child = factor.gate
        if not child.factors or (before := gate.cost + child.cost) < least:
            continue
        degrees = np.diff(child.starts)[factor.nodes]
        n_edges = int(degrees.sum())
        if n_edges * (_ONE_FACTOR if len(gate.factors + child.factors) > 2 else _DENSE) > before:
            continue
        if _least(gate.weights) * _least(child.weights) < TINY:
            continue
        starts, theirs = _edges_of(child, factor.nodes)
        own = np.arange(len(degrees)).repeat(degrees)
        factors = [_Side(other.gate, other.nodes.take(own)) for other in gate.factors if other is not factor]
        factors += [_Side(other.gate, other.nodes.take(theirs)) for other in child.factors]
        if grouped := _grouped(gate.n_nodes, factors, before):
            gate.layer = gate.layer or child.layer
            gate.starts = starts[gate.starts]
            gate.weights = gate.weights.take(own) * child.weights.take(theirs)
            gate.factors = sorted(grouped, key=lambda factor: factor.gate.n_nodes)
            return True
    return False


def _least(weights: Floats) -> float:
    return float(weights.min() or weights.min(initial=1.0, where=weights > 0))


def _grouped(n_nodes: int, factors: list[_Side], budget: float) -> list[_Side] | None:
    """At most two factors with the same product, if the gate and any new one then cost less than the budget."""
    n_edges = len(factors[0].nodes)
    if len(factors) < 3:
        return factors if _cost(n_nodes, n_edges, [factor.gate.n_nodes for factor in factors]) < budget else None
    budget -= _cost(n_nodes, n_edges, [0, 0]) + 1
    best = None
    for a, b in combinations(sorted(factors, key=lambda factor: factor.gate.n_nodes), 2):
        if _product_cost(b.gate.n_nodes) < budget and (cost := _product_cost(len(pairs := _pairs(a, b)))) < budget:
            budget = cost
            best = a, b, pairs
    if best is None:
        return None
    a, b, pairs = best
    return [_product(a, b, pairs), *(factor for factor in factors if factor is not a and factor is not b)]


def _product_cost(n_nodes: int) -> float:
    return _cost(n_nodes, n_nodes, [0, 0])


def _keys(a: _Side, b: _Side) -> Ints:
    keys: Ints = b.nodes * np.int64(a.gate.n_nodes) + a.nodes
    return keys


def _pairs(a: _Side, b: _Side) -> Ints:
    """The distinct keys, in order."""
    keys = _keys(a, b)
    if (size := a.gate.n_nodes * b.gate.n_nodes) > _SPARSEST_TABLE * len(keys):
        keys.sort()
        distinct: Ints = keys[np.append(True, keys[1:] != keys[:-1])]
        return distinct
    is_used = np.zeros(size, bool)
    is_used[keys] = True
    return np.flatnonzero(is_used)


def _product(a: _Side, b: _Side, pairs: Ints) -> _Side:
    rights, lefts = np.divmod(pairs, a.gate.n_nodes)
    gate = _Gate(0, np.arange(len(pairs) + 1), np.ones(len(pairs)), [_Side(a.gate, lefts), _Side(b.gate, rights)])
    if (size := a.gate.n_nodes * b.gate.n_nodes) > _SPARSEST_TABLE * len(a.nodes):
        return _Side(gate, pairs.searchsorted(_keys(a, b)))
    numbers = np.empty(size, np.uint32)
    numbers[pairs] = np.arange(len(pairs))
    return _Side(gate, numbers.take(_keys(a, b)))


def _fill(gate: _Gate) -> None:
    """Give a gate with one child an edge from every node to every one of the child's, if that is cheaper."""
    if len(gate.factors) != 1:
        return
    child, nodes = gate.factors[0]
    size = gate.n_nodes * child.n_nodes
    if min(gate.n_nodes, child.n_nodes) >= BAND and _DENSE * size < _ONE_FACTOR * len(nodes):
        starts = child.n_nodes * np.arange(gate.n_nodes + 1)
        gate.weights = np.bincount(starts[:-1].repeat(np.diff(gate.starts)) + nodes, gate.weights, size).astype(float)
        gate.starts = starts
        gate.factors = [_Side(child, np.tile(np.arange(child.n_nodes), gate.n_nodes))]


def _sort_children(gate: _Gate) -> None:
    """Order the nodes of large children so that neighbours read the same memory, where the more edges are."""
    left, right = gate.factors
    if left.gate.n_nodes > _NODES_IN_CACHE // 2 and len(gate.weights) > len(right.gate.weights) > 0:
        partners = np.zeros(right.gate.n_nodes, np.int64)
        partners[right.nodes[::-1]] = left.nodes[::-1]  # the first that each node is multiplied by
        gate.factors = [_by_first_edges(left), _sorted(right, partners)]
    else:
        gate.factors = [_by_first_edges(left), _by_first_edges(right)]


def _by_first_edges(factor: _Side) -> _Side:
    gate = factor.gate
    if gate.n_nodes < _NODES_IN_CACHE or len(gate.factors) < 2:
        return factor
    left, right = (_Side(side.gate, side.nodes[gate.starts[:-1]]) for side in gate.factors)
    return _sorted(factor, _keys(left, right))


def _sorted(factor: _Side, keys: Ints) -> _Side:
    gate = factor.gate
    order = np.argsort(keys, kind="stable")
    gate.starts, edges = _edges_of(gate, order)
    gate.weights = gate.weights.take(edges)
    gate.factors = [_Side(side.gate, side.nodes.take(edges)) for side in gate.factors]
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order))
    return _Side(gate, ranks.take(factor.nodes))


def _edges_of(gate: _Gate, nodes: Ints) -> tuple[Ints, Ints]:
    """Where each node's edges begin in a list of them all, and that list."""
    degrees = np.diff(gate.starts)[nodes]
    starts = np.append(0, degrees.cumsum())
    return starts, np.arange(starts[-1]) + (gate.starts[nodes] - starts[:-1]).repeat(degrees)


def _tree(tables: Tables) -> _Gate:
    starts = tables.edge_starts.astype(np.int64)
    gates: dict[int, _Gate] = {}
    for g, (layer, left, right, nodes, slot) in enumerate(
        tables.gates[["layer", "left", "right", "nodes", "slot"]].tolist()
    ):
        own = starts[slot : slot + nodes + 1]
        edges = tables.edges[own[0] : own[-1]]
        sides = (left, edges["left"]), (right, edges["right"])
        factors = [_Side(gates.pop(child), ends) for child, ends in sides if child != ONE]
        gates[g] = _Gate(layer, own - own[0], edges["weight"], factors)
    return gates[len(tables.gates) - 1]


def _tables(gates: list[_Gate], old: Tables) -> Tables:
    """The tables of gates that are listed with children first."""
    numbers = {gate: g for g, gate in enumerate(gates, 1)}
    records = np.zeros(len(gates) + 1, GATE)
    records["layer"][1:] = [gate.layer for gate in gates]
    records["is_leaf"][1:] = [not len(gate.weights) for gate in gates]
    records["nodes"] = [1, *(gate.n_nodes for gate in gates)]
    records["slot"] = records["nodes"].cumsum() - records["nodes"]
    n_edges = sum(len(gate.weights) for gate in gates)
    starts = np.zeros(records["nodes"].sum() + 1, np.uint32)
    edges = np.zeros(n_edges, EDGE)
    slot = 1
    for g, gate in enumerate(gates, 1):
        first = int(starts[slot])
        starts[slot : slot + len(gate.starts)] = first + gate.starts
        slot += gate.n_nodes
        own = edges[first : first + len(gate.weights)]
        own["weight"] = gate.weights
        for side, factor in zip(("right", "left"), gate.factors[::-1], strict=False):
            records[side][g] = numbers[factor.gate]
            own[side] = factor.nodes
    return scheduled(old._replace(gates=records, edge_starts=starts, edges=edges))
