"""What the passes need to know of a tree of gates, beside its edges."""

import numpy as np

from cgpdg.core.arrays import Array, Ints
from cgpdg.engine.layout import CEILING, ONE, Tables
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel

_MOST_UNGUARDED = 16  # leaves, each of which would have to bring a factor of 1e-17 for their product to underflow
_GUARDED_LEAVES = 2  # what a guarded gate counts for, since it may have fallen some way without being rescaled


def scheduled(tables: Tables) -> Tables:
    """The tables with their order, and with the derived fields of their gates, which are set in place."""
    tables = tables._replace(order=np.empty(len(tables.gates) - 1, np.int64))
    _schedule(tables, np.zeros((4, len(tables.gates)), np.int64))
    return tables


def n_slots(gates: Array) -> int:
    """The length of the work buffer."""
    return int((gates["inflow_slot"] + gates["nodes"]).max())


@kernel
def _schedule(tables: Tables, spare: Ints) -> None:
    gates = tables.gates
    sizes = spare[0]  # of each subtree
    places = spare[1]  # in the order
    for g in range(1, len(gates)):
        sizes[g] = 1 + sizes[gates[g].left] + sizes[gates[g].right]
        _weigh(tables, g, spare[2])
    gates[-1].is_guarded = True
    gates[-1].guard = ONE
    for g in range(len(gates) - 1, 0, -1):
        gate = gates[g]
        tables.order[places[g]] = g
        places[gate.left] = places[g] + 1
        places[gate.right] = places[g] + 1 + sizes[gate.left]
        for child in (gate.left, gate.right):
            gates[child].guard = g if gate.is_guarded else gate.guard
    _place_inflows(tables, spare[3])


@inlined
def _place_inflows(tables: Tables, turns: Ints) -> None:
    """A right child's inflows replace its outflows, which only its sibling needed. A leaf keeps both for its answers.

    A left child comes straight after its parent, so left children take turns in two stretches of slots.
    """
    gates = tables.gates
    free = len(tables.edge_starts) - 1
    widest = 0
    for g in range(1, len(gates)):
        gate = gates[g]
        gate.inflow_slot = free if gate.is_leaf else gate.slot
        free += gate.nodes * gate.is_leaf
        widest = gates[gate.left].nodes if gates[gate.left].nodes > widest else widest
    for g in range(len(gates) - 1, 0, -1):
        left = gates[g].left
        if left != ONE and not gates[left].is_leaf:
            gates[left].inflow_slot = free + turns[g] * widest
            turns[left] = 1 - turns[g]


@inlined
def _weigh(tables: Tables, g: int, unguarded: Ints) -> None:
    """Find a gate's gain, and whether it is guarded. A block's densities can differ by any factor."""
    gate = tables.gates[g]
    gate.gain = 1.0
    for slot in range(gate.slot, gate.slot + gate.nodes):
        checkpoint()
        gain = 0.0
        for e in range(tables.edge_starts[slot], tables.edge_starts[slot + 1]):
            gain += tables.edges[e].weight
        gate.gain = gain if gain > gate.gain else gate.gain
    if gate.is_leaf:
        unguarded[g] = _MOST_UNGUARDED if tables.layers[gate.layer].members else 1
        gate.is_guarded = False
    else:
        leaves = unguarded[gate.left] + unguarded[gate.right]
        gate.is_guarded = leaves >= _MOST_UNGUARDED or gate.gain > CEILING
        unguarded[g] = _GUARDED_LEAVES if gate.is_guarded else leaves
