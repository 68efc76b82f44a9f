"""Laying a graph's parts out as the tables that the kernels run."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints, starts
from cgpdg.engine.flat import Flat, lay_gates
from cgpdg.engine.fusion import fused
from cgpdg.engine.layout import (
    CONSTANT,
    EDGE,
    GATE,
    HEAD,
    LAYER,
    LOG_DEVIATION,
    MEMBER,
    PRECISION,
    VARIANCE,
    Tables,
)
from cgpdg.engine.parts import Block, Part
from cgpdg.engine.program import Program, program_of
from cgpdg.engine.schedule import n_slots, scheduled

_NO_GATES = np.empty(0, GATE), np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0, EDGE)
_NUMBER_COST = 10  # in edges, for each number of a block


@dataclass(frozen=True)
class Pattern:
    """Where a block's numbers stand. `order` lists its members as the kernels hold them.

    `rows[j]` is where member j's row begins, and `places[j, k]` where its weight on k stands. `arcs` has the place of
    each of the block's arcs.
    """

    order: list[int]
    contexts: list[list[int]]
    rows: Ints
    places: dict[tuple[int, int], int]
    arcs: Ints
    size: int

    @classmethod
    def of(cls, block: Block) -> "Pattern":
        n = len(block.variables)
        needs: list[set[int]] = [set() for _ in range(n)]
        for j, k in block.arcs.tolist():
            needs[j].add(k)
        below: list[list[int]] = [[] for _ in range(n + 1)]
        sizes = [1] * (n + 1)
        for j in reversed(range(n)):
            nearest = max(needs[j], default=-1)
            if needs[j]:
                needs[nearest] |= needs[j] - {nearest}
            below[nearest].append(j)
            sizes[nearest] += sizes[j]
        # Conditioning runs backwards. Meeting the largest subtree first keeps its equations short.
        order, stack = [], below[-1]
        while stack:
            order.append(stack.pop())
            stack += sorted(below[order[-1]], key=sizes.__getitem__, reverse=True)
        contexts = [sorted(need) for need in needs]
        bounds = starts(HEAD + len(contexts[j]) for j in order)
        rows = bounds[np.argsort(order)]
        places = {(j, k): row + HEAD + i for j, row in enumerate(rows.tolist()) for i, k in enumerate(contexts[j])}
        arcs = np.array([places[j, k] for j, k in block.arcs.tolist()], np.intp)
        return cls(order, contexts, rows, places, arcs, int(bounds[-1]))

    def moment_places(self, family: Sequence[int]) -> tuple[Ints, Ints]:
        """Where a copy's expected moments have the sums of some members, and the sums of their products.

        `family` is a member and any of its regressors, in any order.
        """
        products = [
            [self.rows[j] + VARIANCE if j == k else self.places[max(j, k), min(j, k)] for k in family] for j in family
        ]
        return self.rows[list(family)] + CONSTANT, np.array(products, np.intp)

    def numbers(self, block: Block) -> Floats:
        """The block's parameters, with a row for each copy."""
        numbers = np.zeros((block.n_nodes, self.size))
        variances = np.square(block.stds)
        numbers[:, self.rows + CONSTANT] = block.intercepts
        numbers[:, self.rows + VARIANCE] = variances
        if not block.has_point_mass:
            numbers[:, self.rows + PRECISION] = 1 / variances
            numbers[:, self.rows + LOG_DEVIATION] = np.log(block.stds)
        numbers[:, self.arcs] = block.weights
        return numbers


class Circuit:
    """A graph made ready to run. Its node functions may be any non-negative numbers.

    Part i is layer i + 1. Its *key* indexes evidence and answers: a layer's is its variable, and a
    block's, which stands for the choice of copy, is `n_variables + i`. The last key is layer 0's.

    A *cell* is a node and a state of a layer, or a copy of a block. Cells are counted layer by layer. Each has an
    edge, unless its weight was 0 when the circuit was laid out.
    """

    def __init__(self, flat: Flat, variables: Ints, blocks: Mapping[int, Block], n_variables: int) -> None:
        """`variables[i]` is part i's, unless that part is in `blocks`."""
        self.blocks = blocks
        self.n_variables = n_variables
        self.n_keys = n_variables + len(flat.nodes)
        self.patterns = {i: Pattern.of(block) for i, block in blocks.items()}
        layers = np.zeros(len(flat.nodes), LAYER)
        layers["variable"] = np.append(self.n_keys - 1, variables)
        layers["nodes"] = flat.nodes
        layers["states"] = flat.states
        bare = Tables(layers, *_NO_GATES, *self._lay_blocks(layers))
        self.tables, self.edge_cells = lay_gates(flat, bare)

    @cached_property
    def program(self) -> Program:
        """The arithmetic of both passes. A circuit that is only there to be fused never needs it."""
        return program_of(self.tables)

    @cached_property
    def n_slots(self) -> int:
        """The length of the work buffer."""
        return n_slots(self.tables.gates)

    @cached_property
    def cost(self) -> int:
        """The work on one tile, in edges."""
        return len(self.tables.edges) + len(self.tables.edge_starts) + _NUMBER_COST * len(self.tables.numbers)

    @classmethod
    def of(cls, parts: Sequence[Part], n_variables: int) -> "Circuit":
        """The circuit of a graph's parts."""
        blocks = {i: part for i, part in enumerate(parts) if isinstance(part, Block)}
        return cls(Flat.of(parts), np.array([part.variables[0] for part in parts]), blocks, n_variables)

    @cached_property
    def first_cell(self) -> Ints:
        """Where each layer's cells begin, and then their number."""
        return np.append(0, (self.tables.layers["nodes"] * self._widths).cumsum())

    def has_edges_for(self, weights: Floats) -> bool:
        """Whether every cell of positive weight has an edge."""
        return not weights[self._bare_cells].any()

    def with_numbers(self, weights: Floats, blocks: Mapping[int, Block]) -> "Circuit":
        """The same layout, with a weight for each cell and new numbers in the blocks. See `has_edges_for`."""
        layers = self.tables.layers.copy()
        layers["point_mass"][[i + 1 for i in blocks]] = [block.has_point_mass for block in blocks.values()]
        numbers = np.concatenate([np.empty(0), *(p.numbers(blocks[i]).ravel() for i, p in self.patterns.items())])
        gates = self.tables.gates.copy()
        edges = self.tables.edges.copy()
        edges["weight"] = weights[self.edge_cells]
        program, cells = self._program_of_cells
        twin = copy.copy(self)
        twin.blocks = blocks
        twin.program = program._replace(weights=weights[cells])
        twin.tables = scheduled(self.tables._replace(layers=layers, gates=gates, edges=edges, numbers=numbers))
        return twin

    def with_blocks(self, blocks: Mapping[int, Block]) -> "Circuit":
        """The same gates, above blocks that have the same copies and variables but may have other arcs."""
        layers = self.tables.layers.copy()
        twin: Circuit = copy.copy(self)
        twin.blocks = blocks
        twin.program = self.program
        twin.patterns = {i: Pattern.of(block) for i, block in blocks.items()}
        members, contexts, numbers = twin._lay_blocks(layers)
        twin.tables = self.tables._replace(layers=layers, members=members, contexts=contexts, numbers=numbers)
        return twin

    def fused(self) -> "Circuit":
        """The same function through cheaper gates. It has no cells, so it takes no counts or new numbers."""
        twin = Circuit.__new__(Circuit)
        twin.blocks = self.blocks
        twin.n_variables = self.n_variables
        twin.n_keys = self.n_keys
        twin.patterns = self.patterns
        twin.tables = fused(self.tables)
        return twin

    @property
    def _widths(self) -> Ints:
        """The cells of one node, in each layer."""
        return np.where(self.tables.layers["members"], 1, self.tables.layers["states"])

    @cached_property
    def _program_of_cells(self) -> tuple[Program, Ints]:
        """The program but for its weights, and the cell that each of those comes from."""
        edges = self.tables.edges.copy()
        edges["weight"] = self.edge_cells
        program = program_of(self.tables._replace(edges=edges))
        return program._replace(weights=np.empty(0)), program.weights.astype(np.intp)

    @cached_property
    def _bare_cells(self) -> Ints:
        is_bare = np.ones(self.first_cell[-1], bool)
        is_bare[self.edge_cells] = False
        return np.flatnonzero(is_bare)

    def _lay_blocks(self, layers: Array) -> tuple[Array, Ints, Floats]:
        members: list[tuple[int, int, int, int, bool]] = []
        contexts: list[int] = []
        numbers = [np.empty(0)]
        n_numbers = 0
        for i, pattern in self.patterns.items():
            block = self.blocks[i]
            layer = layers[i + 1]
            layer["variable"] = self.n_variables + i
            layer["states"] = block.n_nodes
            layer["members"] = len(block.variables)
            layer["first_member"] = len(members)
            layer["numbers"] = pattern.size
            layer["first_number"] = n_numbers
            layer["point_mass"] = block.has_point_mass
            rank = np.argsort(pattern.order).tolist()
            for j in pattern.order:
                width = len(pattern.contexts[j])
                members.append((block.variables[j], len(contexts), width, pattern.rows[j], j in block.inputs))
                contexts += [rank[k] for k in pattern.contexts[j]]
            numbers.append(pattern.numbers(block).ravel())
            n_numbers += len(numbers[-1])
        return np.array(members, MEMBER), np.array(contexts, np.uint32), np.concatenate(numbers)
