"""Which variables a model joins, and the neighbourhood of them that fits in one picture."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import Any

from cgpdg.core.coding import flag_name
from cgpdg.core.errors import unknown
from cgpdg.graph.piecewise_graph import PiecewiseGraph
from cgpdg.graph.structure import Structure
from cgpdg.inference.model import Model
from cgpdg.network.bayesian import Network
from cgpdg.network.markov import MarkovNetwork
from cgpdg.network.structure.dag import DAG, PDAG

MOST_VARIABLES = 80  # of a model that is drawn whole
_NEIGHBOURHOOD = 28  # variables that are drawn of a larger one
_ARCS_EACH = 1.65  # for each variable; a denser picture is a tangle
_MOST_IN_A_ROW = 6  # leaves of one variable
Arc = tuple[str, str]


@dataclass(frozen=True)
class VariableGraph:
    """Names, and the arcs between them."""

    names: tuple[str, ...]
    arcs: tuple[Arc, ...] = ()
    undirected: frozenset[Arc] = frozenset()
    """The arcs that have no arrow."""

    @staticmethod
    def of(thing: Model | DAG | PDAG | Structure) -> "VariableGraph":
        """A network's arcs or a decision graph's forest. A mixture has no one structure, so it has no arcs."""
        return _graph_of(thing)

    @cached_property
    def neighbours(self) -> dict[str, list[str]]:
        """The names that an arc joins to each name."""
        neighbours: dict[str, list[str]] = {name: [] for name in self.names}
        for parent, child in self.arcs:
            neighbours[child].append(parent)
        for parent, child in self.arcs:
            neighbours[parent].append(child)
        return neighbours

    def cut(self, around: Iterable[str] = (), depth: int | None = None, limit: int = MOST_VARIABLES) -> "VariableGraph":
        """The names within `depth` arcs of some centres, nearest first, for as long as they stay readable.

        With no centres it is everything or, if that is too much, the surroundings of the best connected name.
        """
        centres = list(around)
        for name in (name for name in centres if name not in self.neighbours):
            raise unknown(name, "variable", self.names)
        if not centres and depth is None and len(self.names) <= limit and len(self.arcs) <= _ARCS_EACH * limit:
            return self
        if not centres:
            centres = sorted(self.names, key=lambda name: -len(self.neighbours[name]))[:1]
        if depth is None and self.arcs:
            limit = min(limit, max(_NEIGHBOURHOOD, len(centres)))
        kept = set[str]()
        n_arcs = 0
        for name in self._nearest_first(centres, depth):
            n_arcs += sum(neighbour in kept for neighbour in self.neighbours[name])
            if len(kept) >= limit or n_arcs > _ARCS_EACH * limit:
                break
            kept.add(name)
        return self.only(kept)

    def only(self, kept: set[str]) -> "VariableGraph":
        """Some names, and the arcs between them."""
        return replace(
            self,
            names=tuple(name for name in self.names if name in kept),
            arcs=tuple(arc for arc in self.arcs if kept.issuperset(arc)),
        )

    def arcs_beyond(self, shown: "VariableGraph", name: str) -> int:
        """How many of a name's arcs a part of this graph leaves out."""
        return len(self.neighbours[name]) - len(shown.neighbours[name])

    def arc_lengths(self) -> dict[Arc, int]:
        """How many ranks each arc should span, so that a variable's many leaves fill several short rows."""
        is_leaf = {name: len(neighbours) == 1 for name, neighbours in self.neighbours.items()}
        leaves = Counter(parent for parent, child in self.arcs if is_leaf[child])
        placed = Counter[str]()
        lengths = dict.fromkeys(self.arcs, 1)
        for parent, child in self.arcs:
            if is_leaf[child] and leaves[parent] > _MOST_IN_A_ROW:
                lengths[parent, child] += placed[parent] % math.ceil(math.sqrt(leaves[parent]) / 1.5)
                placed[parent] += 1
        return lengths

    def _nearest_first(self, centres: list[str], depth: int | None) -> Iterator[str]:
        distances = dict.fromkeys(centres, 0)
        queue = deque(distances)
        while queue:
            yield (name := queue.popleft())
            if depth is None or distances[name] < depth:
                new = [neighbour for neighbour in self.neighbours[name] if neighbour not in distances]
                distances.update(dict.fromkeys(new, distances[name] + 1))
                queue.extend(new)
        if depth is None:
            start = self.names.index(centres[0])
            yield from (name for name in self.names[start:] + self.names[:start] if name not in distances)


@singledispatch
def _graph_of(model: Any) -> VariableGraph:
    return VariableGraph(tuple(model.variables))


@_graph_of.register
def _of_dag(dag: DAG) -> VariableGraph:
    return VariableGraph(dag.nodes, dag.arcs)


@_graph_of.register
def _of_network(net: Network) -> VariableGraph:
    """A flag decides its column, also where the Gaussian does not depend on it."""
    flagged = [(flag_name(name), name) for name in net.variables if flag_name(name) in net.hidden]
    return VariableGraph(net.dag.nodes, tuple(dict.fromkeys([*net.dag.arcs, *flagged])))


@_graph_of.register
def _of_pdag(pdag: PDAG) -> VariableGraph:
    return VariableGraph(tuple(pdag.nodes), (*pdag.arcs, *pdag.edges), frozenset(pdag.edges))


@_graph_of.register
def _of_forest(structure: Structure) -> VariableGraph:
    forest = structure.forest
    return VariableGraph(tuple(forest), tuple((parent, name) for name, parent in forest.items() if parent is not None))


@_graph_of.register
def _of_piecewise(graph: PiecewiseGraph) -> VariableGraph:
    return _of_forest(graph.skeleton)


@_graph_of.register
def _of_markov(net: MarkovNetwork) -> VariableGraph:
    return VariableGraph(tuple(net.variables), tuple(net.edges), frozenset(net.edges))
