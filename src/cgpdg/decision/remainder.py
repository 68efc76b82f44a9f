"""Backward induction on the arcs alone: which decision can be solved next, and from which tables.

A decision is *extremal* if what it knows cuts every other open decision off from the utilities that it affects
(Lauritzen and Nilsson, 2001). Its best policy then holds whatever the others do. Once it is solved, it and all that it
affects give way to one utility under its name: its value, whose parents are what its policy looks at.
"""

import copy
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from cgpdg.network.structure.walks import reached

_CHANGING = "parents", "_children", "utilities", "_gone"
_SMALL_POLICY = 1024  # entries: up to here, the tighter bound of full memory costs little more than a looser one


@dataclass(eq=False, slots=True)
class InductionStep:
    """One question: the mean of some `utilities` in each configuration of `scope`, from the tables of `chances`.

    If it solves a `decision`, that ends the scope. Evidence on any of `informative` could change the answer.
    """

    decision: str | None
    scope: tuple[str, ...]
    chances: list[str]
    utilities: list[str]
    informative: Set[str] = frozenset()
    summation: Any = None  # kept here by whoever answers it


class Remainder:
    """What is left to solve of a diagram. `parents` are in topological order, and so are the `open` decisions.

    Every decision knows the `seen` variables, and what it has `recalled`. The `hinted` have vague evidence.
    """

    def __init__(
        self,
        parents: Mapping[str, Sequence[str]],
        sizes: Mapping[str, float],
        decisions: Sequence[str],
        utilities: Iterable[str],
        recalled: Callable[[str], Iterable[str]],
        seen: Set[str],
        hinted: Set[str],
    ) -> None:
        self.parents = dict(parents)
        self.open = [name for name in decisions if name not in seen]
        self._made = [name for name in decisions if name in seen]
        self.parents.update(dict.fromkeys(self._made, ()))
        self._children: dict[str, list[str]] = {name: [] for name in parents}
        for name, own in self.parents.items():
            for parent in own:
                self._children[parent].append(name)
        self._rank = dict(zip(parents, range(len(parents)), strict=True)).__getitem__
        self._sizes = sizes
        self.utilities = set(utilities)
        self._gone: set[str] = set()
        self._recalled = recalled
        self._seen = seen
        self._hinted = hinted

    def following(self, fixed: Collection[str]) -> "Remainder":
        """A copy in which some open decisions have a policy, and so are like chance nodes."""
        twin = copy.copy(self)
        # Solving changes these containers in place, though never what they hold.
        vars(twin).update({name: copy.copy(vars(self)[name]) for name in _CHANGING})
        twin.open = [name for name in self.open if name not in fixed]
        return twin

    def scope(self, decision: str) -> tuple[str, ...]:
        """The axes of an open decision's policy."""
        return (*sorted(set(self.parents[decision]) - self._seen, key=self._rank), decision)

    def exact_steps(self) -> list[InductionStep]:
        """Solve decisions until none is extremal. If none is left open, the last step gives the expected utility."""
        steps = []
        while self.open:
            is_stuck = True
            for decision in self.open[::-1]:
                step, affected = self._step(decision)
                if self._is_extremal(step):
                    steps.append(self._solved(step, affected))
                    is_stuck = False
                    break
                if len(step.scope) < len(self.scope(decision)):  # a needless parent may be what ties two decisions
                    self._set_parents(decision, step.scope[:-1])
                    is_stuck = False
            if is_stuck:
                return steps
        return [*steps, self.joint((), self.utilities)]

    def relaxed_steps(self, restricted: str) -> list[InductionStep]:
        """Solve them all, each knowing enough more to be extremal, for an upper bound. One keeps its whole scope."""
        steps = []
        while self.open:
            decision = self.open[-1]
            step, affected = self._step(decision)
            if not self._is_extremal(step):
                history = {name for other in self.open for name in (*self.parents[other], other)}
                border = {parent for name in affected for parent in self.parents[name]} - affected
                step, other = (self._step(decision, more)[0] for more in (history, border))
                if self._size(step) > max(_SMALL_POLICY, self._size(other)):
                    step = other
            if decision == restricted:
                step.scope = (*sorted({*step.scope, *self.scope(decision)} - {decision}, key=self._rank), decision)
            steps.append(self._solved(step, affected))
        return [*steps, self.joint((), self.utilities)]

    def joint(self, scope: Sequence[str], utilities: Collection[str] = ()) -> InductionStep:
        """The step that gives the true probability of a scope, with all the evidence."""
        starts = {*scope, *utilities, *self._seen, *self._hinted}
        chances = reached(starts, self.parents).union(starts).difference(utilities, self._made)
        return InductionStep(None, tuple(scope), sorted(chances, key=self._rank), sorted(utilities, key=self._rank))

    def _step(self, decision: str, more: Iterable[str] = ()) -> tuple[InductionStep, set[str]]:
        """The step for a decision that also knows `more`, and all that it affects.

        Bayes ball (Shachter, 1998) from its utilities marks the nodes whose tables matter, as those that it rises from.
        """
        affected = reached([decision], self._children) - self._gone
        utilities = affected & self.utilities
        given = {decision, *self.parents[decision], *self._recalled(decision), *self._seen, *more}
        bouncing = given | self._hinted if self._hinted else given
        risen: set[str] = set()
        fallen: set[str] = set()
        met: set[str] = set()
        from_below = utilities
        from_above: set[str] = set()
        while from_below or from_above:
            here = from_below | from_above
            rising = ((from_below - given) | (from_above & bouncing)) - risen
            falling = here - given - fallen
            met |= here
            risen |= rising
            fallen |= falling
            from_below = {parent for name in rising for parent in self.parents[name]}
            from_above = {child for name in falling for child in self._children[name]} - self._gone
        looked_at = (met & given) - self._seen
        looked_at.discard(decision)
        scope = (*sorted(looked_at, key=self._rank), decision)
        chances = sorted(risen - utilities, key=self._rank)
        return InductionStep(decision, scope, chances, sorted(utilities, key=self._rank), fallen), affected

    def _is_extremal(self, step: InductionStep) -> bool:
        return set(step.chances).isdisjoint(self.open)

    def _solved(self, step: InductionStep, affected: set[str]) -> InductionStep:
        decision = step.scope[-1]
        self.open.remove(decision)
        self._gone |= affected
        self.utilities -= affected
        self.utilities.add(decision)
        self._children[decision] = []
        self._set_parents(decision, step.scope[:-1])
        return step

    def _set_parents(self, name: str, parents: Sequence[str]) -> None:
        """Copies share the lists of children, so none is changed in place."""
        old = self.parents[name]
        for parent in old:
            if parent not in parents:
                self._children[parent] = [child for child in self._children[parent] if child != name]
        for parent in parents:
            if parent not in old:
                self._children[parent] = [*self._children[parent], name]
        self.parents[name] = parents

    def _size(self, step: InductionStep) -> float:
        return math.prod(self._sizes[name] for name in step.scope)
