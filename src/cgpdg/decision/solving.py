"""Solving a diagram for one case: by backward induction as far as that goes, and then by a search."""

import math
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from cgpdg.core.variables import Discrete, Variable
from cgpdg.decision.induction import Arrays, Induction
from cgpdg.decision.memory import Memory
from cgpdg.decision.nodes import Decision, DiagramNode, Utility
from cgpdg.decision.remainder import InductionStep, Remainder
from cgpdg.tables.coded import Coded

_KEPT_PLANS = 16


class Optimum(NamedTuple):
    """The expected utility of the policies that take the greatest of each decision's `values`, and a bound on any.

    It is NaN if the evidence is impossible.
    """

    value: float
    bound: float
    values: Arrays
    induction: Induction


class DiagramSolver:
    """Checked `nodes`, with an `order` in which parents come first."""

    def __init__(
        self, nodes: Mapping[str, DiagramNode], variables: Mapping[str, Variable], order: Sequence[str], remember: bool
    ) -> None:
        self.nodes = nodes
        self.variables = variables
        self.parents = {name: tuple(nodes[name].parents) for name in order}
        self.decisions = tuple(name for name in order if isinstance(nodes[name], Decision))
        self.utilities = tuple(name for name, node in nodes.items() if isinstance(node, Utility))
        self.memory = Memory(self.parents, self.decisions, remember)
        self._sizes = {name: len(v.states) if isinstance(v, Discrete) else math.inf for name, v in variables.items()}
        self._plans: dict[tuple[Set[str], Set[str]], tuple[list[InductionStep], Remainder]] = {}

    def remainder(self, seen: Set[str], hinted: Set[str]) -> Remainder:
        """The whole diagram, with evidence on these variables."""
        return Remainder(self.parents, self._sizes, self.decisions, self.utilities, self.memory.recalled, seen, hinted)

    def plan(
        self, seen: Set[str] = frozenset(), hinted: Set[str] = frozenset()
    ) -> tuple[list[InductionStep], Remainder]:
        """The steps of backward induction, and what they leave."""
        if (plan := self._plans.get((seen, hinted))) is None:
            left = self.remainder(seen, hinted)
            plan = left.exact_steps(), left
            if len(self._plans) >= _KEPT_PLANS:
                self._plans = {}
            self._plans[seen, hinted] = plan
        return plan

    def solve(self, case: Coded, seconds: float) -> Optimum:
        """The evidence must not be on what an open decision affects. A search stops after so many seconds."""
        induction = Induction(self.nodes, self.variables, case)
        steps, left = self.plan(induction.seen, induction.hinted)
        found: Arrays = {}
        values: Arrays = {}
        value = induction.run(steps, found, values)
        if not left.open:
            return Optimum(value, value, values, induction)
        from cgpdg.decision.branch_and_bound import PolicySearch

        search = PolicySearch(left, induction, found, seconds)
        search.run()
        return Optimum(search.value, search.bound, values | search.policies, induction)
