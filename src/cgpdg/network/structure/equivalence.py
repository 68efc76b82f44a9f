"""The algorithms behind classes of I-equivalent DAGs, on plain arcs and names."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from cgpdg.core.errors import ModelError
from cgpdg.network.structure.walks import reached

Arc = tuple[str, str]


class Orientation:
    """A partly directed graph whose edges are being directed."""

    def __init__(self, neighbours: Mapping[str, Iterable[str]], arcs: Iterable[Arc], edges: Sequence[Arc]) -> None:
        self._edges = edges
        self.arcs: list[Arc] = []
        self.adjacent = {node: set(others) for node, others in neighbours.items()}
        self.undirected = {node: set(others) for node, others in neighbours.items()}
        self.parents: dict[str, set[str]] = {node: set() for node in neighbours}
        self.children: dict[str, set[str]] = {node: set() for node in neighbours}
        for tail, head in arcs:
            self.direct(tail, head)

    def edges(self) -> list[Arc]:
        return [(a, b) for a, b in self._edges if b in self.undirected[a]]

    def direct(self, tail: str, head: str) -> None:
        self.arcs.append((tail, head))
        self.undirected[tail].remove(head)
        self.undirected[head].remove(tail)
        self.parents[head].add(tail)
        self.children[tail].add(head)

    def compels(self, a: str, b: str) -> bool:
        """Whether one of Meek's rules turns a - b into a -> b."""
        adjacent = self.adjacent
        parents = self.parents
        between = self.undirected[a] & parents[b]
        return (
            not parents[a] <= adjacent[b]
            or not self.children[a].isdisjoint(parents[b])
            or any(d not in adjacent[c] for c, d in combinations(between, 2))
            or any(not parents[d] & self.undirected[a] <= adjacent[b] for d in between)
        ) and a not in reached([b], self.children)  # only arcs that no DAG explains can fail this

    def can_be_last(self, node: str) -> bool:
        """Whether all of a node's edges can point at it without a new v-structure."""
        others = self.adjacent[node]
        return not self.children[node] and all(
            len(others) <= len(self.adjacent[a]) and others - self.adjacent[a] == {a} for a in self.undirected[node]
        )

    def remove(self, sink: str, neighbours: list[str]) -> None:
        """Point a node's edges at it, and take it out of its neighbours' sight."""
        for node in neighbours:
            if node in self.undirected[sink]:
                self.direct(node, sink)
            self.adjacent[node].remove(sink)
            self.children[node].remove(sink)


def compelled_parents(parents: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """The parents that each node has in every I-equivalent DAG, by Chickering's one pass in topological order."""
    rank = {node: i for i, node in enumerate(parents)}
    compelled: dict[str, set[str]] = {}
    for node, own in parents.items():
        compelled[node] = own
        if own:
            last = max(own, key=rank.__getitem__)
            # With no v-structure at the node, and none just above that it could join, it only inherits.
            if compelled[last] <= own and own - parents[last] == {last}:
                compelled[node] = compelled[last]
    return compelled


def pairs(links: Iterable[Arc], kind: str) -> tuple[Arc, ...]:
    """Arcs or edges as tuples, without repeats."""
    if isinstance(links, str) or not isinstance(links, Iterable):
        hint = " For a model string, use DAG.from_model_string." * isinstance(links, str)
        raise ModelError(f"The {kind}s are a {type(links).__name__}. Give a list of pairs: [('A', 'B')].{hint}")
    found: dict[Arc, None] = {}
    for link in links:
        try:
            a, b = () if isinstance(link, str | set | frozenset) else link
            found[a, b] = None
        except (TypeError, ValueError):
            raise ModelError(f"{link!r} is not an {kind}. Give a pair of names, such as ('A', 'B').") from None
    return tuple(found)
