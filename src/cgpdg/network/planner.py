"""Choosing which graph answers a question."""

from functools import cached_property

from cgpdg.errors import ModelError
from cgpdg.inference.runner import Runner
from cgpdg.inference.solver import Solver
from cgpdg.network.compiler import Compiled, Compiler, Plan, UnderflowError
from cgpdg.network.factors import Factors


class Planner:
    """Compiles a model's graphs, and keeps the one for the whole model."""

    def __init__(self, factors: Factors) -> None:
        self.compiler = Compiler(factors)

    def compile_whole(self) -> Compiled:
        """The whole model, not yet merged."""
        try:
            return _possible(self._whole_plan.compile() if self._whole_plan else None)
        except UnderflowError:
            if not self.compiler.directed:
                raise
        # With children first, each node holds a row of the network's own table, which cannot underflow.
        plan = self.compiler.plan(children_first=True)
        return _possible(plan.improve().compile() if plan else None)

    @cached_property
    def _whole_plan(self) -> Plan | None:
        plan = self.compiler.plan()
        return plan and plan.improve(4)

    @cached_property
    def whole(self) -> Solver:
        """The solver for any evidence."""
        return Solver([Runner(self.compiler.ids, self.compile_whole().merge().circuit())])

    @cached_property
    def log_partition(self) -> float:
        """The log of the product's sum."""
        return self.compile_whole().log_total


def _possible(compiled: Compiled | None) -> Compiled:
    if compiled is None:
        raise ModelError("The factors' product is 0 everywhere, so nothing is possible. Replace one of the zeros.")
    return compiled
