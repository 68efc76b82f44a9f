"""The forest, the nodes and the edges of a graph, by name, and the rules that they must keep."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from cgpdg.core.arrays import Ints, frozen
from cgpdg.core.errors import DataError, ModelError, listing, unknown
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Continuous, Discrete, State, Variable
from cgpdg.engine.parts import Block, Layer, Part

Labels = Mapping[str, Sequence[str]]


class Structure:
    """What a decision graph and a function graph share: Definitions 1, 3, 5 and 8 of the paper.

    A node is known by its label: the one that its builder gave it, or else `X#0`, `X#1` and so on.
    """

    def __init__(self, variables: Mapping[str, Variable], parts: Sequence[Part], labels: Labels | None) -> None:
        self.kinds: Mapping[str, Variable] = dict(variables)
        """Every variable, the hidden ones too."""
        self.names = tuple(variables)
        """Their names, at the positions by which the parts know them."""
        self._parts = tuple(parts)
        self._labels = labels
        _check(self.kinds, self._parts)
        self._homes = {self.names[v]: (i, j) for i, part in enumerate(parts) for j, v in enumerate(part.variables)}

    @property
    def parts(self) -> tuple[Part, ...]:
        """The graph as read-only arrays. A part's variables are positions in `all_variables`."""
        return self._parts

    @property
    def labels(self) -> Labels | None:
        """The labels that the builder gave to each variable's nodes, if it was built by hand."""
        return self._labels

    @property
    def forest(self) -> dict[str, str | None]:
        """Each variable's parent in the forest, with parents listed first."""
        forest: dict[str, str | None] = {}
        for part in self._parts:
            top = self.names[self._parts[part.parent].variables[0]] if part.parent >= 0 else None
            for variable, j in zip(part.variables, part.above.tolist(), strict=True):
                forest[self.names[variable]] = self.names[part.variables[j]] if j >= 0 else top
        return forest

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return sum(part.n_nodes * len(part.variables) for part in self._parts)

    @property
    def n_edges(self) -> int:
        """The size that inference is linear in: each node's states of positive weight, or 1 if it is continuous."""
        return sum(part.n_edges for part in self._parts)

    def nodes(self, variable: str) -> list[str]:
        """The labels of a variable's nodes."""
        n_nodes = self._parts[self.home(variable)[0]].n_nodes
        return list(self._labels[variable]) if self._labels else [f"{variable}#{i}" for i in range(n_nodes)]

    def successor(self, node: str, child: str, state: State | None = None) -> str:
        """The node of the variable `child` that a node leads to: by the edge `state`, if it is discrete."""
        variable, index = self._locate(node)
        part, member = self.home(child)
        if self.forest[child] != variable:
            raise DataError(
                f"{child!r} is not a child of {variable!r} in the forest. Its parent is {self.forest[child]!r}."
            )
        return self._label(child, index if member else self._parts[part].entry[index, self._state(variable, state)])

    def reach(self, variable: str, configuration: Mapping[str, State]) -> str:
        """The node of a variable that a configuration of its discrete ancestors reaches (Definition 3)."""
        node = 0
        for ancestor, entry in self._descent(variable):
            if ancestor not in configuration:
                raise DataError(f"The node of {variable!r} depends on {ancestor!r}. Give its state.")
            node = entry[node, self._state(ancestor, configuration[ancestor])]
        return self._label(variable, node)

    def path(self, node: str, variables: Sequence[str] = ()) -> Iterator[dict[str, State]]:
        """Each configuration that reaches a node (Definition 8), lazily.

        They cover the node's discrete ancestors, and any other discrete `variables`.
        """
        variable, index = self._locate(node)
        descent = self._descent(variable)
        names = [ancestor for ancestor, _ in descent]
        free = [name for name in variables if name not in names]
        stack: list[tuple[int, tuple[State, ...]]] = [(index, ())]
        while stack:
            at, states = stack.pop()
            if len(states) == len(descent):
                for rest in itertools.product(*map(self._states, free)):
                    yield dict(zip(names + free, states + rest, strict=True))
                continue
            ancestor, entry = descent[-1 - len(states)]
            edges = np.argwhere(entry == at)[::-1].tolist()
            stack += [(source, (self._states(ancestor)[state], *states)) for source, state in edges]

    def home(self, variable: str) -> tuple[int, int]:
        """The position of a variable's part, and its own among that part's variables."""
        if variable not in self._homes:
            raise unknown(variable, "variable", self.names)
        return self._homes[variable]

    def _descent(self, variable: str) -> list[tuple[str, Ints]]:
        """The discrete ancestors from the root down, each with the edges that leave it toward the variable."""
        part = self._parts[self.home(variable)[0]]
        descent = []
        while part.parent >= 0:
            entry, part = part.entry, self._parts[part.parent]
            descent.append((self.names[part.variables[0]], entry))
        return descent[::-1]

    def _states(self, variable: str) -> tuple[State, ...]:
        return self._discrete(variable).states

    def _state(self, variable: str, state: State | None) -> int:
        return self._discrete(variable).index(state, f"Variable {variable!r}")

    def _discrete(self, variable: str) -> Discrete:
        self.home(variable)
        if not isinstance(kind := self.kinds[variable], Discrete):
            raise DataError(f"{variable!r} is continuous, and paths depend only on discrete variables. Leave it out.")
        return kind

    def _label(self, variable: str, index: int) -> str:
        return self._labels[variable][index] if self._labels else f"{variable}#{index}"

    @cached_property
    def _places(self) -> dict[str, tuple[str, int]]:
        check_memory(200.0 * self.n_nodes, "Naming every node", "Read the arrays in `parts` instead")
        return {label: (name, i) for name in self.names for i, label in enumerate(self.nodes(name))}

    def _locate(self, node: str) -> tuple[str, int]:
        if node not in self._places:
            raise unknown(node, "node", self._places)
        return self._places[node]


def _check(variables: Mapping[str, Variable], parts: Sequence[Part]) -> None:
    """Refuse arrays that are not a graph, before a kernel can read past their ends, and freeze them."""
    names = list(variables)
    kinds = list(variables.values())
    if sorted(v for part in parts for v in part.variables) != list(range(len(names))) or not all(
        p.variables for p in parts
    ):
        raise ModelError("Each variable must be in exactly one layer or block of the graph.")
    for i, part in enumerate(parts):
        place = f"Variable {names[part.variables[0]]!r}"
        parent = parts[part.parent] if 0 <= part.parent < i else None
        if part.parent != -1 and not isinstance(parent, Layer):
            raise ModelError(f"{place}: its parent must be a discrete variable that is listed before it.")
        edges = parent.probabilities.shape if isinstance(parent, Layer) else (1, 1)
        if (
            part.entry.shape != edges
            or part.entry.dtype.kind not in "iu"
            or part.entry.min() < 0
            or part.entry.max() >= part.n_nodes
        ):
            raise ModelError(
                f"{place}: each node and state of its parent must lead to one of its {part.n_nodes} nodes."
            )
        if parent is None and part.n_nodes > 1:
            raise ModelError(f"{place}: a root of the forest has one node, and this has {part.n_nodes}.")
        if isinstance(part, Layer):
            kind = kinds[part.variable]
            if not isinstance(kind, Discrete) or part.probabilities.shape[1:] != (len(kind.states),):
                raise ModelError(f"{place}: a layer needs a discrete variable, and a number for each of its states.")
        elif not all(isinstance(kinds[v], Continuous) for v in part.variables):
            raise ModelError(f"{place}: a block holds only continuous variables.")
        else:
            _check_block(part, [names[v] for v in part.variables])
        for array in vars(part).values():
            if isinstance(array, np.ndarray):
                frozen(array)


def _check_block(block: Block, names: list[str]) -> None:
    n = len(names)
    above = block.above.tolist()
    shapes = (
        block.intercepts.shape,
        block.stds.shape,
        block.weights.shape,
        block.arcs.shape[1:],
        block.above.shape,
    )
    if shapes != ((block.n_nodes, n), (block.n_nodes, n), (block.n_nodes, len(block.arcs)), (2,), (n,)):
        raise ModelError(
            f"Variables {listing(names)}: each copy needs an intercept and a std for each, and a weight for each arc."
        )
    if above[0] != -1 or not all(0 <= above[j] < j for j in range(1, n)):
        raise ModelError(f"Variables {listing(names)}: a block is one tree, listed with parents first.")
    # Number the tree in preorder. The descendants of k are then the `sizes[k] - 1` that follow it.
    sizes = [1] * n
    first = [0] * n
    taken = [1] * n
    for j in range(n - 1, 0, -1):
        sizes[above[j]] += sizes[j]
    for j in range(1, n):
        first[j] = first[above[j]] + taken[above[j]]
        taken[above[j]] += sizes[j]
    arcs = list(map(tuple, block.arcs.tolist()))
    if len(set(arcs)) < len(arcs) or not all(0 <= k < n and 0 <= j < n for j, k in arcs):
        raise ModelError(f"Variables {listing(names)}: each arc joins two of them, and is listed once.")
    for j, k in arcs:
        if not first[k] < first[j] < first[k] + sizes[k]:
            raise ModelError(
                f"Variable {names[j]!r} has a weight on {names[k]!r}, which is not above it in the forest."
            )
