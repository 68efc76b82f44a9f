"""A directed acyclic graph over names."""

import graphlib
from collections.abc import Iterable

from cgpdg.errors import ModelError, unknown


class DAG:
    """An immutable graph of (parent, child) `arcs`, with any further `nodes`."""

    def __init__(self, arcs: Iterable[tuple[str, str]] = (), nodes: Iterable[str] = ()) -> None:
        self._arcs = tuple(dict.fromkeys((parent, child) for parent, child in arcs))
        self._parents: dict[str, list[str]] = {node: [] for node in nodes}
        for parent, child in self._arcs:
            self._parents.setdefault(parent, [])
            self._parents.setdefault(child, []).append(parent)
        try:
            self._order = tuple(graphlib.TopologicalSorter(self._parents).static_order())
        except graphlib.CycleError as error:
            raise ModelError(
                f"The arcs form a cycle: {' -> '.join(error.args[1])}. Remove or reverse one of them."
            ) from None

    @property
    def nodes(self) -> tuple[str, ...]:
        """Every node."""
        return tuple(self._parents)

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        """Every (parent, child) pair."""
        return self._arcs

    def parents(self, node: str) -> tuple[str, ...]:
        """The nodes with an arc into this one."""
        if node not in self._parents:
            raise unknown(node, "node", self._parents)
        return tuple(self._parents[node])

    def topological_order(self) -> tuple[str, ...]:
        """The nodes, with parents before children."""
        return self._order
