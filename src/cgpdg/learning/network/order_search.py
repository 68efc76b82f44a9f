"""Score-based structure search, in the space of variable orders.

Under an order, each variable climbs to its best parents among those before it. Moving one variable to its best
place can reverse many arcs at once, which a climb by single arcs cannot. From each local optimum, an arc is
forced the other way and the order settles again; the result stays if it is no worse.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cgpdg.learning.network.constraints import Constraints
from cgpdg.learning.network.contingency import elements
from cgpdg.learning.network.scores import FamilyScores

_LOOK_AHEAD = 1e8  # the cells that a round may read in search of parents that only matter together


class ParentSet(NamedTuple):
    """A variable's parents. The choice stands for as long as none of the `decisive` variables changes sides."""

    score: float
    parents: int
    decisive: int


class Climber:
    """Finds parents by steepest ascent, and remembers the improving steps from each set that it has met."""

    def __init__(self, scores: FamilyScores, constraints: Constraints) -> None:
        self.scores = scores
        self.constraints = constraints
        self.tolerance = 1e-10 * (scores.sample.size + 10)
        self.breadth = int(_LOOK_AHEAD / (scores.sample.n_variables**2 * (scores.sample.n_rows + 2000)))
        # A move that has lost this much is given up. Further places seldom win it back, and cost new tables.
        self.hopeless = 0.3 * scores.sample.size**0.5 + 10 * (1 + self.breadth)
        self._steps: list[dict[int, tuple[float, list[int]]]] = [{} for _ in constraints.required]
        self._seeds: list[list[int]] = [[] for _ in constraints.required]
        self._crossings: list[dict[int, tuple[int, ParentSet]]] = [{} for _ in constraints.required]

    def climb(self, child: int, available: int) -> ParentSet:
        """The best parents that an ascent reaches, from the required ones or from a set found by `look_ahead`."""
        best = self._ascend(child, self.constraints.required[child], available)
        for seed in self._seeds[child]:
            other = self._ascend(child, seed, available) if seed & available == seed else best
            score, parents, _ = other if other.score > best.score else best
            best = ParentSet(score, parents, best.decisive | other.decisive | seed)
        return best

    def crossing(self, child: int, other: int, available: int) -> ParentSet:
        """`climb`, once the child and another have passed each other. What that gave last time mostly still stands."""
        last = self._crossings[child].get(other)
        if last is None or (last[0] ^ available) & last[1].decisive:
            last = self._crossings[child][other] = available, self.climb(child, available)
        return last[1]

    def look_ahead(self, child: int, choice: ParentSet, available: int) -> bool:
        """Look for better parents one step downhill: without each parent, or with one of the `breadth` best others."""
        around = self.scores.around(child, choice.parents)
        free = self._free(child, choice.parents) & available
        others = [v for v in (-around[:-1]).argsort(kind="stable").tolist() if free >> v & 1 and around[v] > -np.inf]
        added = [v for v in others if not choice.parents >> v & 1][: self.breadth]
        steps = [*elements(free & choice.parents), *added]
        found = max((self._ascend(child, choice.parents ^ 1 << v, available ^ 1 << v) for v in steps), default=choice)
        if is_better := found.score > choice.score + self.tolerance:
            self._seeds[child].append(found.parents)
            self._crossings[child].clear()
        return is_better

    def _ascend(self, child: int, parents: int, available: int) -> ParentSet:
        known = self._steps[child]
        decisive = 0
        while True:
            score, steps = known.get(parents) or self._explore(child, parents)
            for step in steps:
                decisive |= step
                if step & available:
                    parents ^= step
                    break
            else:
                return ParentSet(score, parents, decisive)

    def _free(self, child: int, parents: int) -> int:
        """The variables that may be added or removed."""
        rules = self.constraints
        return (rules.allowed[child] if parents.bit_count() < rules.max_parents else parents) & ~rules.required[child]

    def _explore(self, child: int, parents: int) -> tuple[float, list[int]]:
        around = self.scores.around(child, parents)
        free = self._free(child, parents)
        score = float(around[-1])
        better = (around > score + self.tolerance).nonzero()[0]
        steps = [1 << v for v in better[(-around[better]).argsort(kind="stable")].tolist() if free >> v & 1]
        self._steps[child][parents] = score, steps
        return score, steps


class VariableOrder:
    """An order, with each variable's choice among the set of those `before` it."""

    def __init__(self, climber: Climber, variables: Sequence[int]) -> None:
        self.climber = climber
        self.variables = list(variables)
        self.before = [0] * len(variables)
        self.choices = [ParentSet(0.0, 0, 0)] * len(variables)
        before = 0
        for v in variables:
            self.before[v] = before
            self.choices[v] = climber.climb(v, before)
            before |= 1 << v

    @property
    def score(self) -> float:
        return sum(choice.score for choice in self.choices)

    @property
    def parents(self) -> list[int]:
        return [choice.parents for choice in self.choices]

    def copy(self) -> "VariableOrder":
        twin = object.__new__(VariableOrder)
        twin.climber = self.climber
        twin.variables = self.variables[:]
        twin.before = self.before[:]
        twin.choices = self.choices[:]
        return twin

    def settle(self, restless: Iterable[int]) -> None:
        """Move variables to their best places, and then those whose families that changes, until none gains."""
        queue = dict.fromkeys(restless)
        while queue:
            v = next(iter(queue))
            del queue[v]
            place = self.variables.index(v)
            best = self._best_place(v, place)
            if best < place:
                queue |= dict.fromkeys(elements(self._rearrange(best, [v, *self.variables[best:place]])))
            elif best > place:
                queue |= dict.fromkeys(elements(self._rearrange(place, [*self.variables[place + 1 : best + 1], v])))

    def look_ahead(self) -> None:
        """Take any better parents that lie just beyond a variable's local optimum."""
        for v, before in enumerate(self.before):
            if self.climber.look_ahead(v, self.choices[v], before):
                self.choices[v] = self.climber.climb(v, before)

    def reverse(self, parent: int, child: int) -> int:
        """Bring a child and its later ancestors before one of its parents. Gives the variables that this touches."""
        start, stop = self.variables.index(parent), self.variables.index(child) + 1
        moved = 1 << child
        for v in reversed(self.variables[start + 1 : stop]):
            if moved >> v & 1:
                if self.climber.constraints.required[v] >> parent & 1:
                    return 0
                moved |= self.choices[v].parents & ~(1 << parent)
        return self._rearrange(start, sorted(self.variables[start:stop], key=lambda v: not moved >> v & 1))

    def _rearrange(self, start: int, run: list[int]) -> int:
        before = self.before[self.variables[start]]
        touched = 0
        self.variables[start : start + len(run)] = run
        for v in run:
            old = self.choices[v]
            if (before ^ self.before[v]) & old.decisive:
                self.choices[v] = new = self.climber.climb(v, before)
                if new.parents != old.parents:
                    touched |= 1 << v | old.parents | new.parents
            self.before[v] = before
            before |= 1 << v
        return touched

    def _best_place(self, v: int, place: int) -> int:
        climber = self.climber
        choices = self.choices
        variables = self.variables
        bit = 1 << v
        best = place
        most = climber.tolerance
        barriers = climber.constraints.bound[v]
        for places in (range(place - 1, -1, -1), range(place + 1, len(choices))):
            own = choices[v]
            gain = 0.0
            matter = own.decisive | barriers
            for at in places:
                other = variables[at]
                if not (matter >> other & 1 or choices[other].decisive & bit):
                    continue
                if barriers >> other & 1:
                    break
                if own.decisive >> other & 1:
                    new = climber.crossing(v, other, self.before[other] | (at > place) << other)
                    matter = new.decisive | barriers
                    gain = gain + new.score - own.score
                    own = new
                if choices[other].decisive & bit:
                    gain += climber.crossing(other, v, self.before[other] ^ bit).score - choices[other].score
                if gain > most:
                    best, most = at, gain + climber.tolerance
                elif gain < -climber.hopeless:
                    break
        return best


def search(
    scores: FamilyScores,
    constraints: Constraints,
    rounds: int,
    rng: np.random.Generator,
    progress: Callable[[str], None] | None = None,
) -> VariableOrder:
    """The best order found, starting from that of the constraints. A round tries to reverse each arc."""
    best = VariableOrder(Climber(scores, constraints), constraints.order)
    tolerance = best.climber.tolerance
    _settle_fully(best, rng)
    for _ in range(rounds):
        before = best.score
        arcs = [(parent, child) for child, parents in enumerate(best.parents) for parent in elements(parents)]
        for parent, child in rng.permutation(arcs).tolist():
            if not best.choices[child].parents >> parent & 1:
                continue
            trial = best.copy()
            touched = trial.reverse(parent, child)
            # The two ends go last, or they would only undo the reversal.
            trial.settle(sorted(elements(touched), key=lambda v: v in (parent, child)))
            if trial.score > best.score - tolerance:
                best = trial
        best.look_ahead()
        _settle_fully(best, rng)
        if progress:
            progress(f"Structure search: score {best.score:,.1f}")
        if best.score <= before + tolerance:
            break
    return best


def _settle_fully(order: VariableOrder, rng: np.random.Generator) -> None:
    before = -np.inf
    while order.score > before:
        before = order.score
        order.settle(rng.permutation(len(order.variables)).tolist())
