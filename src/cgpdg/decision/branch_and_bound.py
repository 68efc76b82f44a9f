"""The best policies of decisions of which none is extremal, by branch and bound.

One decision at a time has its policy fixed, an entry at a time, until the rest can be solved. A branch is dropped if
it would be no better than the best so far even with more known. Improving one policy at a time gives that best a start.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.errors import TooLargeError
from cgpdg.decision.induction import Arrays, Induction, NamedArray, as_policy
from cgpdg.decision.remainder import InductionStep, Remainder

_GAIN = 1e-12  # a lesser share of the expected utility is rounding
_SLIP = 1e-6  # how often a decision is taken to stray from its policy, to plan for what should never happen


@dataclass(frozen=True)
class _Turn:
    """The steps for fixing one decision: the `odds` of its configurations, a `bound`, and what follows `after` it."""

    scope: tuple[str, ...]
    others: list[str]
    odds: InductionStep
    bound: list[InductionStep]
    after: list[InductionStep]
    is_last: bool


class _Subproblem(NamedTuple):
    """The decisions of earlier turns are `found`. This one's options are `allowed`, and its `entries` are not fixed."""

    bound: float
    turn: int
    found: Arrays
    values: Arrays
    allowed: Floats
    entries: Ints


class PolicySearch:
    """It holds the best `policies` so far and their `value`, and no policies are worth more than `bound`."""

    def __init__(self, remainder: Remainder, induction: Induction, found: Arrays, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        self._remainder = remainder
        self._induction = induction
        self._found = found
        self._scopes = {name: remainder.scope(name) for name in reversed(remainder.open)}
        self._shapes = {name: induction.shape(scope) for name, scope in self._scopes.items()}
        self._alone = {name: remainder.following(self._scopes.keys() - {name}).exact_steps() for name in self._scopes}
        self._coming_turns = self._plan()
        self._turns: list[_Turn] = []
        self.policies: Arrays = {}
        self.value = -math.inf
        self.bound = math.inf

    def run(self) -> None:
        """Search until the best is proved, or the time is up. The value is NaN if the evidence is impossible."""
        self._improve({name: self._at_random(name) for name in self._scopes})
        stack = [] if math.isnan(self.value) else [self._begin(0, self._found, {})]
        while stack and time.monotonic() < self._deadline:
            if self._is_better((branch := stack.pop()).bound):
                stack += sorted(self._split(branch), key=lambda child: child.bound)
        self.bound = max([self.value, *(branch.bound for branch in stack if self._is_better(branch.bound))])
        self._plan_for_slips()

    def _plan(self) -> Iterator[_Turn]:
        """The decision with the fewest policies goes first."""
        left = self._remainder
        while left.open:
            shapes = {name: self._induction.shape(left.scope(name)) for name in left.open}
            name = min(left.open, key=lambda name: math.prod(shapes[name][:-1]) * math.log(shapes[name][-1]))
            scope = left.scope(name)
            rest = left.following([name])
            bound = left.following([]).relaxed_steps(name)
            after = rest.exact_steps()
            yield _Turn(scope, left.open, left.joint(scope[:-1]), bound, after, not rest.open)
            left = rest

    def _begin(self, number: int, found: Arrays, values: Arrays) -> _Subproblem:
        """The likeliest configurations are fixed first, and those that cannot occur need no choice."""
        if number == len(self._turns):
            self._turns.append(next(self._coming_turns))
        turn = self._turns[number]
        odds = self._induction.answer(turn.odds, found | {name: self._at_random(name) for name in turn.others})[0]
        entries = np.argsort(-odds, axis=None, kind="stable")[: max(np.count_nonzero(odds), 1)]
        allowed = np.zeros((odds.size, self._shapes[turn.scope[-1]][-1]))
        allowed[:, 0] = 1
        allowed[entries] = 1
        allowed = allowed.reshape(*odds.shape, -1)
        bound = self._bound(turn, found, NamedArray(turn.scope, allowed))
        return _Subproblem(bound, number, found, values, allowed, entries)

    def _split(self, branch: _Subproblem) -> Iterator[_Subproblem]:
        """A branch for each option of the next entry. One that is whole is weighed at once."""
        turn = self._turns[branch.turn]
        for row in np.eye(branch.allowed.shape[-1]):
            policy = NamedArray(turn.scope, branch.allowed.copy())
            policy.values.reshape(-1, len(row))[branch.entries[0]] = row
            if len(branch.entries) > 1:
                bound = min(self._bound(turn, branch.found, policy), branch.bound)
                yield branch._replace(bound=bound, allowed=policy.values, entries=branch.entries[1:])
                continue
            found = branch.found | {turn.scope[-1]: policy}
            values = branch.values | {turn.scope[-1]: policy}
            value = self._induction.run(turn.after, found, values)
            if not turn.is_last:
                child = self._begin(branch.turn + 1, found, values)
                yield child._replace(bound=min(child.bound, branch.bound))
            elif self._is_better(value):
                self._improve({name: self._policy(own) for name, own in values.items()})

    def _bound(self, turn: _Turn, found: Arrays, allowed: NamedArray) -> float:
        """Where knowing more makes the problem too large, there is only the greatest of each utility."""
        try:
            if turn.bound:
                return self._induction.run(turn.bound, dict(found), {}, allowed)
        except TooLargeError:
            turn.bound.clear()
        return self._induction.greatest(self._remainder.utilities, self._found)

    def _improve(self, policies: Arrays) -> None:
        """Give each decision in turn its best policy under the others', until a round gains nothing."""
        while True:
            for name, steps in self._alone.items():
                values: Arrays = {}
                value = self._induction.run(steps, self._found | policies, values)
                policies[name] = self._policy(values[name])
            if self.policies and not self._is_better(value):
                return
            self.value = value
            self.policies = dict(policies)
            if time.monotonic() > self._deadline:
                return

    def _plan_for_slips(self) -> None:
        """Choose well also where the policies never lead, since `decide` may ask. It leaves their value as it is."""
        for name, (step, _) in self._alone.items():
            weights = self._induction.answer(step, self._found | self.policies)[0]
            if weights.all():
                continue
            slipping = {
                other: NamedArray(axes, table + _SLIP * (1 / table.shape[-1] - table))
                for other, (axes, table) in self.policies.items()
            }
            slipped = self._induction.answer(step, self._found | slipping)[1]
            best = self._policy(NamedArray(step.scope, slipped))
            is_reached = NamedArray(step.scope, weights).over(best.axes) > 0
            self.policies[name] = NamedArray(best.axes, np.where(is_reached, self.policies[name].values, best.values))

    def _policy(self, values: NamedArray) -> NamedArray:
        name = values.axes[-1]
        table = np.broadcast_to(as_policy(values.over(self._scopes[name])), self._shapes[name])
        return NamedArray(self._scopes[name], table)

    def _at_random(self, name: str) -> NamedArray:
        return NamedArray(self._scopes[name], np.full(self._shapes[name], 1 / self._shapes[name][-1]))

    def _is_better(self, value: float) -> bool:
        return value > self.value + _GAIN * abs(self.value)
