"""Questions of d-separation, by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations

import numpy as np

from cgpdg.core.arrays import Array, starts
from cgpdg.engine.ball import DOWN, SEEN, bounce
from cgpdg.network.structure.statements import Independence, Names, Trail, as_names, disjoint
from cgpdg.network.structure.walks import reached

_NO_MARKS = np.empty(0, np.uint8)
_NO_TRAIL = np.empty(0, np.int32)


class Separation:
    """A DAG as Bayes ball reads it. Each roll takes time linear in the nodes and arcs."""

    def __init__(self, parents: Mapping[str, Sequence[str]], children: Mapping[str, Sequence[str]]) -> None:
        self._parents = parents
        self._names = list(parents)
        self._ids = {name: i for i, name in enumerate(parents)}
        runs = [run for name in parents for run in (parents[name], children[name])]
        self._first = starts(map(len, runs))
        self._neighbours = np.array([self._ids[name] for run in runs for name in run], np.int32)

    def separated(self, xs: Names, ys: Names, given: Names) -> bool:
        """Whether no ball gets from xs to ys."""
        return not self._roll(as_names(xs), as_names(ys), as_names(given))

    def trail(self, xs: Names, ys: Names, given: Names) -> Trail | None:
        """The way that the first ball took from xs to ys."""
        room = np.empty(len(self._names), np.int32)
        length = self._roll(as_names(xs), as_names(ys), as_names(given), trail=room)
        states = room[:length][::-1].tolist()
        nodes = (self._names[s >> 1] for s in states)
        forward = (s & 1 == DOWN for s in states[1:])
        return Trail(tuple(nodes), tuple(forward)) if length else None

    def requisite(self, xs: Sequence[str], given: Sequence[str]) -> list[str]:
        """The given nodes that a ball from xs touches. The others cannot change the distribution of xs."""
        marks = np.zeros(len(self._names), np.uint8)
        nodes = np.array([self._ids[name] for name in (*xs, *given)], np.int64)
        bounce(self._first, self._neighbours, nodes, len(xs), 0, marks, _NO_TRAIL)
        return [name for name, mark in zip(given, marks[nodes[len(xs) :]].tolist(), strict=True) if mark & SEEN]

    def minimal_separator(self, xs: Sequence[str], ys: Sequence[str], among: Iterable[str]) -> frozenset[str] | None:
        """If any set separates, the allowed ancestors do. Keep those that first one side and then the other touches."""
        separator = list(reached([*xs, *ys], self._parents).intersection(among).difference(xs, ys))
        for sources, goals in ((xs, ys), (ys, xs)):
            marks = np.zeros(len(self._names), np.uint8)
            if self._roll(tuple(sources), tuple(goals), tuple(separator), marks):
                return None
            separator = [name for name in separator if marks[self._ids[name]] & SEEN]
        return frozenset(separator)

    def independencies(self, max_given: int | None) -> Iterator[Independence]:
        """Each pair of nodes with each set that separates them."""
        for x, y in combinations(self._names, 2):
            if x in self._parents[y] or y in self._parents[x]:
                continue
            others = [] if max_given == 0 else [name for name in self._names if name not in (x, y)]
            if max_given is None:
                sets = self._separators(x, y, others)
            else:
                small = chain.from_iterable(combinations(others, n) for n in range(min(max_given, len(others)) + 1))
                sets = (given for given in small if self.separated((x,), (y,), given))
            yield from (Independence((x,), (y,), given) for given in sets)

    def _separators(self, x: str, y: str, others: list[str]) -> Iterator[tuple[str, ...]]:
        """Leave out or take in one node after another. No branch is a dead end, so the wait is polynomial."""
        stack: list[tuple[tuple[str, ...], int]] = [((), 0)]
        while stack:
            taken, decided = stack.pop()
            ancestors = reached([x, y, *taken], self._parents)
            if not self.separated((x,), (y,), (*taken, *(name for name in others[decided:] if name in ancestors))):
                continue
            if decided == len(others):
                yield taken
            else:
                stack += [((*taken, others[decided]), decided + 1), (taken, decided + 1)]

    def _roll(
        self,
        xs: tuple[str, ...],
        ys: tuple[str, ...],
        given: tuple[str, ...],
        marks: Array = _NO_MARKS,
        trail: Array = _NO_TRAIL,
    ) -> int:
        try:
            nodes = [self._ids[name] for name in xs + ys + given]
        except (KeyError, TypeError):
            nodes = []
        if not (xs and ys and 0 < len(nodes) == len(set(nodes))):
            xs, ys, given = disjoint(self._ids, xs, ys, given, "node")  # an error, unless a set has a repeat
            return self._roll(xs, ys, given, marks, trail)
        return bounce(self._first, self._neighbours, np.array(nodes, np.int64), len(xs), len(ys), marks, trail)
