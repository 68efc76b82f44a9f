"""Directed and partly directed graphs over names. Each kind makes the other."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, Self

from cgpdg.core.arguments import whole_number
from cgpdg.core.display import Displayed
from cgpdg.core.errors import DataError, ModelError, listing
from cgpdg.core.extras import require
from cgpdg.core.variables import known_name
from cgpdg.network.structure import model_strings
from cgpdg.network.structure.equivalence import Arc, Orientation, compelled_parents, pairs
from cgpdg.network.structure.statements import Independence, Names, Trail, as_names, disjoint
from cgpdg.network.structure.walks import parents_first, reached

if TYPE_CHECKING:
    from cgpdg.network.structure.separation import Separation


class DAG(Displayed):
    """An immutable graph of (parent, child) `arcs`, with any further `nodes`.

    Wherever a method takes several names, one name alone will do.

    >>> dag = DAG([("Rain", "Wet"), ("Sprinkler", "Wet")])
    >>> dag.d_separated("Rain", "Sprinkler")
    True
    >>> print(dag.active_trail("Rain", "Sprinkler", given="Wet"))
    Rain -> Wet <- Sprinkler
    """

    def __init__(self, arcs: Iterable[Arc] = (), nodes: Names = ()) -> None:
        self._arcs = pairs(arcs, "arc")
        self._parents: dict[str, list[str]] = {node: [] for node in as_names(nodes)}
        for parent, child in self._arcs:
            self._parents.setdefault(parent, [])
            self._parents.setdefault(child, []).append(parent)
        self._order = parents_first(self._parents)

    @classmethod
    def from_model_string(cls, text: str) -> "DAG":
        """The graph of a bnlearn model string, such as `"[A][B][C|A:B]"`."""
        families = model_strings.parse(text)
        return cls([(parent, child) for child, parents in families.items() for parent in parents], families)

    @classmethod
    def from_networkx(cls, graph: Any) -> "DAG":
        """The nodes and arcs of a NetworkX `DiGraph`."""
        if not (hasattr(graph, "is_directed") and graph.is_directed()):
            raise ModelError(f"A {type(graph).__name__} is not a directed NetworkX graph. Give a networkx.DiGraph.")
        return cls(graph.edges(), graph.nodes)

    def named_by_text(self) -> "DAG":
        """The graph in which a node that is not text, such as pandas' label 0, stands for its text."""
        if all(isinstance(node, str) for node in self._parents):
            return self
        return DAG([(str(parent), str(child)) for parent, child in self._arcs], map(str, self._parents))

    def to_model_string(self) -> str:
        """The graph as bnlearn's `model2network` reads it."""
        return model_strings.write({node: self._parents[node] for node in self._order})

    def to_networkx(self) -> Any:
        """A NetworkX `DiGraph` with the same nodes and arcs."""
        graph = require("networkx", "networkx").DiGraph()
        graph.add_nodes_from(self._parents)
        graph.add_edges_from(self._arcs)
        return graph

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """Every node."""
        return tuple(self._parents)

    @property
    def arcs(self) -> tuple[Arc, ...]:
        """Every (parent, child) pair."""
        return self._arcs

    def topological_order(self) -> tuple[str, ...]:
        """The nodes, with parents before children."""
        return self._order

    def parents(self, node: str) -> tuple[str, ...]:
        """The nodes with an arc into this one."""
        return tuple(self._parents[self._known(node)])

    def children(self, node: str) -> tuple[str, ...]:
        """The nodes with an arc from this one."""
        return tuple(self._children[self._known(node)])

    def ancestors(self, nodes: Names) -> frozenset[str]:
        """The nodes from which one or more arcs lead to any of these."""
        return self._beyond(nodes, self._parents)

    def descendants(self, nodes: Names) -> frozenset[str]:
        """The nodes to which one or more arcs lead from any of these."""
        return self._beyond(nodes, self._children)

    def markov_blanket(self, node: str) -> frozenset[str]:
        """A node's parents, its children and their other parents, which separate it from all the rest."""
        node = self._known(node)
        children = self.children(node)
        return frozenset(children).union(*(self._parents[child] for child in (node, *children))) - {node}

    def ancestral_graph(self, nodes: Names) -> "DAG":
        """These nodes, their ancestors, and the arcs among them."""
        kept = self.ancestors(names := list(map(self._known, as_names(nodes)))).union(names)
        return DAG([arc for arc in self._arcs if arc[1] in kept], [node for node in self._parents if node in kept])

    def skeleton(self) -> "PDAG":
        """The graph with every arc as an undirected edge."""
        return PDAG((), self._arcs, self._parents)

    def moral_graph(self) -> "PDAG":
        """The skeleton, with an edge between any two parents of one child."""
        return PDAG((), [*self._arcs, *((a, b) for a, _, b in self.v_structures())], self._parents)

    def v_structures(self) -> tuple[tuple[str, str, str], ...]:
        """Each (a, child, b) where a -> child <- b and no arc joins a and b."""
        arcs = set(self._arcs)
        return tuple(
            (a, child, b)
            for child, parents in self._parents.items()
            for a, b in combinations(parents, 2)
            if (a, b) not in arcs and (b, a) not in arcs
        )

    def cpdag(self) -> "PDAG":
        """The equivalence class: the arcs that all I-equivalent graphs share, and edges where they differ."""
        compelled = compelled_parents({node: set(self._parents[node]) for node in self._order})
        arcs = [(a, b) for a, b in self._arcs if a in compelled[b]]
        return PDAG(arcs, [(a, b) for a, b in self._arcs if a not in compelled[b]], self.nodes)

    def i_equivalent(self, other: "DAG") -> bool:
        """Whether another graph has the same nodes and asserts the same independencies."""
        if not isinstance(other, DAG):
            raise DataError(f"Cannot compare a DAG with a {type(other).__name__}. For a network, give net.dag.")
        return self.cpdag() == other.cpdag()

    def d_separated(self, xs: Names, ys: Names, given: Names = ()) -> bool:
        """Whether `given` blocks every trail from `xs` to `ys`. The three sets may not overlap."""
        return self._separation.separated(xs, ys, given)

    def active_trail(self, xs: Names, ys: Names, given: Names = ()) -> Trail | None:
        """A shortest trail from `xs` to `ys` that `given` leaves active, or `None` if they are d-separated."""
        return self._separation.trail(xs, ys, given)

    def minimal_separator(self, xs: Names, ys: Names, among: Names | None = None) -> frozenset[str] | None:
        """A set that d-separates `xs` from `ys` and has no node to spare, or `None` if there is none.

        With `among`, it has only those nodes.
        """
        xs, ys, _ = disjoint(self._parents, xs, ys, (), "node")
        allowed = self._parents if among is None else map(self._known, as_names(among))
        return self._separation.minimal_separator(xs, ys, allowed)

    def adjustment_set(self, cause: Names, outcome: Names, among: Names | None = None) -> frozenset[str] | None:
        """A set to adjust for that gives the cause's effect and has no node to spare, or `None` if there is none.

        With `among`, it has only those nodes, such as the measured ones. It meets the adjustment criterion of
        Shpitser, VanderWeele and Robins, which finds a set wherever one exists.

        >>> DAG([("Age", "Quit"), ("Age", "Weight"), ("Quit", "Weight")]).adjustment_set("Quit", "Weight")
        frozenset({'Age'})
        """
        causes, outcomes, _ = disjoint(self._parents, cause, outcome, (), "node")
        into = {node: [] if node in causes else parents for node, parents in self._parents.items()}
        on_paths = self.descendants(causes).intersection({*outcomes, *reached(outcomes, into)}).difference(causes)
        after = {
            node: [child for child in children if child not in causes] for node, children in self._children.items()
        }
        forbidden = on_paths | reached(on_paths, after)
        back_doors = DAG([(a, b) for a, b in self._arcs if a not in causes or b not in on_paths], self.nodes)
        allowed = self._parents if among is None else map(self._known, as_names(among))
        return back_doors.minimal_separator(causes, outcomes, [node for node in allowed if node not in forbidden])

    def requisite(self, xs: Sequence[str], given: Sequence[str]) -> list[str]:
        """The given nodes that the others do not separate from `xs`."""
        return self._separation.requisite(xs, given)

    def local_independencies(self) -> Iterator[Independence]:
        """The local Markov assumptions, lazily: given its parents, a node is independent of its non-descendants."""
        for node, parents in self._parents.items():
            linked = self.descendants([node]).union(parents, [node])
            if others := tuple(other for other in self._parents if other not in linked):
                yield Independence((node,), others, tuple(parents))

    def independencies(self, max_given: int | None = None) -> Iterator[Independence]:
        """I(G), lazily: each pair of nodes with each set, of up to `max_given` nodes, that d-separates them.

        Two sets are d-separated exactly when all their pairs are. There may be exponentially many statements.
        """
        return self._separation.independencies(None if max_given is None else whole_number("max_given", max_given, 0))

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {node: [] for node in self._parents}
        for parent, child in self._arcs:
            children[parent].append(child)
        return children

    @cached_property
    def _separation(self) -> "Separation":
        from cgpdg.network.structure.separation import Separation  # loads Numba

        return Separation(self._parents, self._children)

    def _known(self, node: str) -> str:
        return known_name(node, self._parents, "node")

    def _beyond(self, nodes: Names, steps: Mapping[str, Sequence[str]]) -> frozenset[str]:
        return frozenset(reached(map(self._known, as_names(nodes)), steps))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DAG) and (set(self.nodes), set(self._arcs)) == (set(other.nodes), set(other._arcs))

    def __hash__(self) -> int:
        return hash(frozenset(self._arcs))

    def __repr__(self) -> str:
        return f"<DAG of {len(self._parents):,} nodes and {len(self._arcs):,} arcs: {listing(self._parents, 6)}>"


class PDAG:
    """An immutable graph with directed `arcs`, undirected `edges` and any further `nodes`.

    >>> PDAG(arcs=[("A", "B")], edges=[("B", "C")]).completed().arcs
    (('A', 'B'), ('B', 'C'))
    """

    def __init__(self, arcs: Iterable[Arc] = (), edges: Iterable[Arc] = (), nodes: Names = ()) -> None:
        self._arcs = pairs(arcs, "arc")
        edges = pairs(edges, "edge")
        # Each pair of adjacent nodes, with the head of its arc, or with `None` for an edge.
        self._links: dict[frozenset[str], str | None] = {}
        self._neighbours: dict[str, list[str]] = {node: [] for node in as_names(nodes)}
        kept = []
        for (a, b), head in [*((arc, arc[1]) for arc in self._arcs), *((edge, None) for edge in edges)]:
            link = frozenset((a, b))
            if a == b or self._links.get(link, head) != head:
                raise ModelError(f"{a!r} and {b!r} are the same node or are joined in two ways. Keep one link.")
            if link not in self._links:
                self._links[link] = head
                self._neighbours.setdefault(a, []).append(b)
                self._neighbours.setdefault(b, []).append(a)
                kept.append((a, b))
        self._edges = tuple(kept[len(self._arcs) :])

    @property
    def nodes(self) -> tuple[str, ...]:
        """Every node."""
        return tuple(self._neighbours)

    @property
    def arcs(self) -> tuple[Arc, ...]:
        """The directed links, as (parent, child)."""
        return self._arcs

    @property
    def edges(self) -> tuple[Arc, ...]:
        """The undirected links, each once."""
        return self._edges

    def neighbours(self, node: str) -> frozenset[str]:
        """The nodes that an arc or an edge joins to this one."""
        return frozenset(self._neighbours[known_name(node, self._neighbours, "node")])

    def distance(self, other: Self) -> int:
        """The structural Hamming distance: how many links are missing, extra or directed otherwise."""
        if not isinstance(other, PDAG):
            raise DataError(f"Cannot compare a PDAG with a {type(other).__name__}. For a DAG, give dag.cpdag().")
        if strangers := [node for node in self.nodes + other.nodes if node not in self or node not in other]:
            raise DataError(f"Only one of the graphs has {listing(strangers)}. Give both the same nodes.")
        return len({link for link, _ in self._links.items() ^ other._links.items()})

    def completed(self) -> "PDAG":
        """The graph with each edge directed that Meek's four rules direct. They never close a cycle."""
        orientation = Orientation(self._neighbours, self._arcs, self._edges)
        waiting = deque(self._edges)
        while True:
            before = len(orientation.arcs)
            while waiting:
                a, b = waiting.popleft()
                for tail, head in ((a, b), (b, a)):
                    if head in orientation.undirected[tail] and orientation.compels(tail, head):
                        orientation.direct(tail, head)
                        waiting.extend((head, other) for other in self._neighbours[head] if other != tail)
            if len(orientation.arcs) == before:
                return PDAG(orientation.arcs, orientation.edges(), self.nodes)
            waiting.extend(orientation.edges())

    def to_dag(self, *, strict: bool = True) -> DAG:
        """A DAG with these arcs and a direction for each edge that adds no v-structure (Dor and Tarsi).

        If there is none, that is a `ModelError`, or without `strict` the v-structures are added.
        """
        DAG(self._arcs)  # shows a cycle, if there is one
        orientation = Orientation(self._neighbours, self._arcs, self._edges)
        left = dict.fromkeys(self.nodes)
        waiting = deque(reversed(self.nodes))
        while left:
            if waiting:
                if (sink := waiting.popleft()) not in left or not orientation.can_be_last(sink):
                    continue
            elif strict:
                raise ModelError(
                    f"Every direction of the edges among {listing(left)} adds a cycle or a v-structure. "
                    "Pass strict=False to accept v-structures."
                )
            else:
                sink = next(node for node in reversed(left) if not orientation.children[node])
            del left[sink]
            neighbours = [node for node in self._neighbours[sink] if node in left]
            orientation.remove(sink, neighbours)
            waiting.extend(neighbours)
        return DAG(orientation.arcs, self.nodes)

    def members(self) -> Iterator[DAG]:
        """Each DAG that `to_dag` could give, lazily. For a CPDAG, these are the I-equivalent graphs."""
        self.to_dag()
        stack = [self]
        while stack:
            graph = stack.pop().completed()
            if graph.edges:
                (a, b), *rest = graph.edges
                stack += [PDAG([*graph.arcs, arc], rest, self.nodes) for arc in ((b, a), (a, b))]
            else:
                yield graph.to_dag()

    def __contains__(self, node: object) -> bool:
        return node in self._neighbours

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PDAG) and (self._links, set(self.nodes)) == (other._links, set(other.nodes))

    def __hash__(self) -> int:
        return hash(frozenset(self._links.items()))

    def __repr__(self) -> str:
        links = [f"{a} -> {b}" for a, b in self._arcs] + [f"{a} - {b}" for a, b in self._edges]
        return f"<PDAG of {len(self._neighbours):,} nodes: {listing(links)}>"
