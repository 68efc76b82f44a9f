"""A graph's discrete structure in a few flat arrays, and the two kernels that find what repeats in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints, starts
from cgpdg.engine.hashing import clear, hash_table, stirred
from cgpdg.engine.layout import EDGE, GATE, ONE, Tables
from cgpdg.engine.parts import ROOT_ENTRY, Layer, Part
from cgpdg.engine.schedule import scheduled
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel, step

_SHARERS = 3  # the edges that must share a product for it to pay
_NOISE_BITS = 6  # values that differ only in so many last bits, 1e-14 of their size, are equal


class Flat(NamedTuple):
    """Layers with parents first. Layer 0 stands above the roots, and a block is a layer of one state.

    Layer v has `values[node, state]` from `first_value[v]` on, and its `entry` from `first_entry[v]` on.
    """

    parents: Ints
    nodes: Ints
    states: Ints
    first_value: Ints
    first_entry: Ints
    values: Floats
    entries: Ints

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Flat":
        tables = [np.ones((1, 1))]
        tables += [part.probabilities if isinstance(part, Layer) else np.ones((part.n_nodes, 1)) for part in parts]
        entries = [ROOT_ENTRY, *(part.entry for part in parts)]
        nodes, states = np.array([table.shape for table in tables], np.int64).T.copy()
        return cls(
            np.array([-1] + [part.parent + 1 for part in parts], np.int64),
            nodes,
            states,
            starts(nodes * states)[:-1],
            starts(entry.size for entry in entries)[:-1],
            np.concatenate([table.ravel() for table in tables], dtype=np.float64),
            np.concatenate([entry.ravel() for entry in entries], dtype=np.int32),
        )

    def table(self, v: int) -> Floats:
        """A view of a layer's values."""
        return self.values[self.first_value[v] :][: self.nodes[v] * self.states[v]].reshape(self.nodes[v], -1)

    def entry(self, v: int) -> Ints:
        """A view of the edges into a layer."""
        parent = self.parents[v]
        return self.entries[self.first_entry[v] :][: self.nodes[parent] * self.states[parent]].reshape(
            self.nodes[parent], -1
        )

    def children(self) -> tuple[Ints, Ints]:
        """The layers in order of their parents, and where each parent's begin."""
        order = self.parents.argsort(kind="stable")
        return order, self.parents[order].searchsorted(np.arange(len(order) + 1))


class _Laying(NamedTuple):
    """Scratch memory for laying gates, and one result."""

    first_cell: Ints  # of each layer
    gate_of: Ints  # each layer's own nodes
    edge_cells: Ints
    cells: Ints  # for each edge of the layer at hand
    factors: Ints  # for each of those edges, its node in the product so far, and in the next
    pairs: Ints
    table: Ints


def merge(flat: Flat) -> None:
    """Going up, merge in place the nodes that have equal values and equal successors."""
    children, first_child = flat.children()
    widest = (flat.nodes * flat.states * (2 + np.diff(first_child))).max()
    groups = np.empty(flat.nodes.max(), np.int32)
    _merge(
        flat,
        flat.values.view(np.int64),
        children,
        first_child,
        np.empty(widest, np.uint32),
        hash_table(len(groups)),
        groups,
    )


def lay_gates(flat: Flat, tables: Tables) -> tuple[Tables, Ints]:
    """Add the gates and edges to tables whose layers are laid. Edges of weight 0 are left out.

    Also gives each edge's cell (see `Circuit`). An edge that only multiplies has cell 0, whose weight is 1.
    """
    children = np.lexsort((flat.nodes, flat.parents))
    first_child = flat.parents[children].searchsorted(np.arange(len(children) + 1))
    cells = flat.nodes * flat.states
    most_edges = cells @ (1 + first_child[1:] - first_child[:-1])
    laid = tables._replace(
        gates=np.zeros(3 * len(cells), GATE),
        edge_starts=np.empty(most_edges + tables.layers["states"].sum() + 1, np.uint32),
        edges=np.empty(most_edges, EDGE),
    )
    most_cells = cells.max()
    spare = _Laying(
        first_cell=cells.cumsum() - cells,
        gate_of=np.empty(len(cells), np.int64),
        edge_cells=np.empty(most_edges, np.uint32),
        cells=np.empty(most_cells, np.uint32),
        factors=np.empty((2, most_cells), np.uint32),
        pairs=np.empty(2 * most_cells + 2, np.uint32),
        table=hash_table(most_cells),
    )
    root = _lay(flat, laid, children, first_child, spare)
    laid.edge_starts.resize(laid.gates["slot"][root] + 2, refcheck=False)
    for array in (laid.edges, spare.edge_cells):
        array.resize(laid.edge_starts[-1], refcheck=False)
    return scheduled(laid._replace(gates=laid.gates[: root + 1])), spare.edge_cells


@inlined
def _intern(table: Ints, mask: int, rows: Ints, n_rows: Any, width: int) -> Any:
    """The number of the first row that equals the one just written after `n_rows` distinct ones."""
    digest = np.uint64(0)
    for j in range(width):
        digest = stirred(digest, rows[n_rows * width + j])
    place = np.int64(digest) & mask
    while table[place] >= 0:
        same = True
        for j in range(width):
            same &= rows[n_rows * width + j] == rows[table[place] * width + j]
        if same:
            return table[place]
        place = (place + 1) & mask
    table[place] = n_rows
    return n_rows


@kernel
def _merge(flat: Flat, bits: Ints, children: Ints, first_child: Ints, keys: Ints, table: Ints, groups: Ints) -> None:
    for v in range(len(flat.nodes) - 1, 0, -1):
        checkpoint()
        k = flat.states[v]
        first = flat.first_value[v]
        parent = flat.parents[v]
        width = k * (2 + first_child[v + 1] - first_child[v])
        mask = clear(table, flat.nodes[v])
        kept = np.int64(0)
        for node in range(flat.nodes[v]):
            checkpoint()
            # Move the node to the end of those kept, where the next one overwrites it if it is a repeat.
            at = kept * width
            for s in range(k):
                bits[first + kept * k + s] = value = bits[first + node * k + s]
                value = 1 + (value + (1 << _NOISE_BITS - 1) >> _NOISE_BITS) if value > 0 else 0
                keys[at], keys[at + 1] = value >> 32, value
                at += 2
                for c in range(first_child[v], first_child[v + 1]):
                    entry = flat.first_entry[children[c]] + s
                    keys[at] = flat.entries[entry + kept * k] = flat.entries[entry + node * k]
                    at += 1
            groups[node] = _intern(table, mask, keys, kept, width)
            kept += groups[node] == kept
        flat.nodes[v] = kept
        for edge in range(flat.nodes[parent] * flat.states[parent]):
            is_used = flat.values[flat.first_value[parent] + edge] > 0
            flat.entries[flat.first_entry[v] + edge] = groups[flat.entries[flat.first_entry[v] + edge]] * is_used


@kernel
def _lay(flat: Flat, tables: Tables, children: Ints, first_child: Ints, spare: _Laying) -> Any:
    """For each layer: its leaf, the products of that with its children from the smallest on, and its own nodes."""
    tables.gates[ONE].nodes = 1
    tables.edge_starts[0] = tables.edge_starts[1] = 0
    last = np.int64(ONE)
    for v in range(len(flat.nodes) - 1, -1, -1):
        checkpoint()
        product = np.int64(ONE)
        if v > 0:
            product = last = last + 1
            _open(tables, last, v, tables.layers[v].states, np.int64(ONE), np.int64(ONE))
            tables.gates[last].is_leaf = True
        n_edges = _find_edges(flat, v, tables.layers[v].members > 0, spare)
        apart = np.int64(0)  # the largest child, if edges would share too little of a product with it
        for c in range(first_child[v], first_child[v + 1]):
            child = children[c]
            most = n_edges // _SHARERS if c + 1 == first_child[v + 1] else n_edges
            if _multiply(flat, tables, last + 1, product, child, n_edges, most, spare):
                product = last = last + 1
            else:
                apart = child
        spare.gate_of[v] = last = last + 1
        _sum(flat, tables, v, product, apart, n_edges, spare)
    return last


@step
def _open(tables: Tables, g: Any, layer: Any, nodes: Any, left: Any, right: Any) -> Any:
    """Add a gate whose nodes have no edges yet, and give the number of its first edge."""
    gate = tables.gates[g]
    gate.layer = layer
    gate.nodes = nodes
    gate.left, gate.right = left, right
    gate.slot = tables.gates[g - 1].slot + tables.gates[g - 1].nodes
    for slot in range(gate.slot, gate.slot + nodes):
        tables.edge_starts[slot + 1] = tables.edge_starts[slot]
    return np.int64(tables.edge_starts[gate.slot])


@inlined
def _find_edges(flat: Flat, v: int, is_block: bool, spare: _Laying) -> int:
    """List the cells of positive weight, and their nodes in the leaf. An empty node gets an edge of 0."""
    k = flat.states[v]
    n_edges = 0
    for node in range(flat.nodes[v]):
        before = n_edges
        for s in range(k):
            spare.cells[n_edges] = node * k + s
            spare.factors[0, n_edges] = node if is_block else s
            n_edges += flat.values[flat.first_value[v] + node * k + s] > 0
        n_edges += n_edges == before
    return n_edges


@inlined
def _multiply(
    flat: Flat, tables: Tables, g: Any, product: Any, child: int, n_edges: int, most: int, spare: _Laying
) -> bool:
    """Add a gate with a node for each distinct pair of factors, unless those are more than `most`."""
    if flat.nodes[child] > most and most < n_edges:
        return False
    mask = clear(spare.table, most + 1)
    n_pairs = np.int64(0)
    for e in range(n_edges):
        checkpoint()
        spare.pairs[2 * n_pairs] = spare.factors[0, e]
        spare.pairs[2 * n_pairs + 1] = flat.entries[flat.first_entry[child] + spare.cells[e]]
        spare.factors[1, e] = pair = _intern(spare.table, mask, spare.pairs, n_pairs, 2)
        n_pairs += pair == n_pairs
        if n_pairs > most:
            return False
    for e in range(n_edges):
        spare.factors[0, e] = spare.factors[1, e]
    first = _open(tables, g, np.int64(0), n_pairs, product, spare.gate_of[child])
    for pair in range(n_pairs):
        e = first + pair
        edge = tables.edges[e]
        edge.left, edge.right = spare.pairs[2 * pair], spare.pairs[2 * pair + 1]
        edge.weight = 1.0
        tables.edge_starts[tables.gates[g].slot + pair + 1] = e + 1
        spare.edge_cells[e] = 0
    return True


@inlined
def _sum(flat: Flat, tables: Tables, v: int, product: Any, apart: Any, n_edges: int, spare: _Laying) -> None:
    """Add the gate of a layer's own nodes."""
    g = spare.gate_of[v]
    left, right = (product, spare.gate_of[apart]) if apart else (np.int64(ONE), product)
    first = _open(tables, g, v, flat.nodes[v], left, right)
    node = 0
    for i in range(n_edges):
        e = first + i
        cell = spare.cells[i]
        node += cell >= (node + 1) * flat.states[v]
        edge = tables.edges[e]
        edge.left = spare.factors[0, i] if apart else 0
        edge.right = flat.entries[flat.first_entry[apart] + cell] if apart else spare.factors[0, i]
        edge.weight = flat.values[flat.first_value[v] + cell]
        tables.edge_starts[tables.gates[g].slot + node + 1] = e + 1
        spare.edge_cells[e] = spare.first_cell[v] + cell
