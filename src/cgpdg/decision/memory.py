"""The order of a diagram's decisions, and what each knows."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from cgpdg.core.errors import ModelError
from cgpdg.network.structure.walks import reached


class Memory:
    """What each of the `decisions`, which are in topological order, knows beside its parents."""

    def __init__(self, parents: Mapping[str, Sequence[str]], decisions: Sequence[str], remember: bool) -> None:
        self.remember = remember
        self._parents = parents
        self._ends = dict.fromkeys(decisions, 0)
        history: dict[str, None] = {}
        if remember:
            if unordered := first_unordered(parents, decisions):
                first, second = unordered
                raise ModelError(
                    f"No arcs lead from one of the decisions {first!r} and {second!r} to the other, so it is unclear "
                    "which remembers which. Make the earlier one a parent of the later, or use remember=False."
                )
            for name in decisions:
                self._ends[name] = len(history)
                history.update(dict.fromkeys((*parents[name], name)))
        self._history = tuple(history)

    def recalled(self, decision: str) -> tuple[str, ...]:
        """What earlier decisions knew and chose, if it remembers."""
        return self._history[: self._ends[decision]]

    def known(self, decision: str) -> tuple[str, ...]:
        """What it recalls, and then its other parents."""
        return tuple(dict.fromkeys((*self.recalled(decision), *self._parents[decision])))


def first_unordered(parents: Mapping[str, Sequence[str]], decisions: Sequence[str]) -> tuple[str, str] | None:
    """Two decisions with no path between them, if there are any."""
    for earlier, later in pairwise(decisions):
        if earlier not in parents[later] and earlier not in reached([later], parents):
            return earlier, later
    return None
