"""The flat arrays that kernels read."""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints

WIDTH = 16  # rows in a *tile*, one in each vector lane

# A layer has a discrete variable, or a block, whose states are its copies.
LAYER = np.dtype(
    [
        ("variable", "i8"),
        ("states", "i8"),
        ("nodes", "i8"),
        ("members", "i8"),  # 0 but for a block
        ("first_member", "i8"),
        ("first_number", "i8"),
        ("numbers", "i8"),  # for each copy
        ("point_mass", "i8"),
    ],
    align=True,
)

# The kernels run a graph as a tree of *gates*, each with a vector of nodes. A *leaf* has a node for each state of a
# layer, which holds its likelihood. In any other gate, an edge leads to a node of the left child and one of the right:
#
#     outflow(node) = Σ weight × outflow(left) × outflow(right)
#
# A layer's own nodes make one gate. Where an edge has more factors than two, gates with one edge to a node multiply
# them first, once for all edges that share them. Children come before parents, and the last gate is the root.
GATE = np.dtype(
    [
        ("layer", "i8"),  # whose states or nodes it has, or 0
        ("is_leaf", "i8"),
        ("left", "i8"),
        ("right", "i8"),
        ("nodes", "i8"),
        ("slot", "i8"),  # where its nodes begin, among the outflows in the work buffer and in `edge_starts`
        # `schedule` derives the rest.
        ("inflow_slot", "i8"),
        ("is_guarded", "i8"),  # whether its outflows are rescaled when they grow small or could grow large
        ("guard", "i8"),  # the nearest guarded gate above it
        ("gain", "f8"),  # the largest sum of a node's weights, and at least 1
    ],
    align=True,
)
ONE = 0  # the gate that stands for an absent child. Its one node, in slot 0, has the outflow 1
CEILING = 1 + 1e-9  # only a gate whose node functions are not distributions has a larger gain

EDGE = np.dtype([("left", "u4"), ("right", "u4"), ("weight", "f8")], align=True)

# A member's *context* is the ancestors that it depends on once its descendants are integrated out.
MEMBER = np.dtype(
    [("variable", "i8"), ("first_context", "i8"), ("width", "i8"), ("row", "i8"), ("input", "i8")], align=True
)

# A member's row of numbers has a head, then a weight for each variable of its context.
CONSTANT, VARIANCE, PRECISION, LOG_DEVIATION, HEAD = range(5)

MISSING = -1
TINY = 1e-290  # a product below this is close to losing digits


class Tables(NamedTuple):
    """A whole graph. Layer 0 stands above the roots, with one node and one state."""

    layers: Array
    gates: Array
    order: Ints  # of the gates, depth first from the root
    edge_starts: Ints
    edges: Array
    members: Array
    contexts: Ints
    numbers: Floats


class Cells(NamedTuple):
    """Evidence, with a column of the table in each row of an array, padded to whole tiles of 16.

    `column[variable]` is a row of `codes` or `values`, or -1. A missing value is NaN. A code is a state,
    `MISSING`, or -2 - i where the log likelihood of each state stands in `soft`, from i on.
    """

    column: Ints
    codes: Ints
    values: Floats
    soft: Floats
