"""The inference of a network that has `Pointwise` nodes."""

from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache, partial

from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions import Distribution
from cgpdg.inference.coded_inference import Inference
from cgpdg.inference.solver import Solver
from cgpdg.network.hybrid.backbone import Backbone
from cgpdg.network.hybrid.block import ClusterBlock
from cgpdg.network.hybrid.cluster_plan import QuestionPlan
from cgpdg.network.hybrid.solver import HybridSolver
from cgpdg.tables.coded import Coded


class HybridInference(Inference):
    """`variables` are the visible ones among `all_variables`. The distributions are checked ones."""

    def __init__(
        self,
        variables: Mapping[str, Variable],
        all_variables: Mapping[str, Variable],
        distributions: Mapping[str, Distribution],
    ) -> None:
        super().__init__(variables)
        self._backbone = Backbone(all_variables, distributions)
        self._solver = HybridSolver(self._backbone, lru_cache(256)(partial(ClusterBlock, self._backbone)))

    def solver(self, coded: Coded, targets: Collection[str]) -> Solver:
        return self._solver

    @cached_property
    def has_zeros(self) -> bool:
        return self._backbone.inference(()).has_zeros or any(d.has_zeros for d in self._backbone.pointwise.values())

    def likeliest(self, case: Coded, variables: Mapping[str, Discrete]) -> Coded | None:
        """With every discrete node in a scope, the engine has them all, and needs no search."""
        plan = QuestionPlan(self._backbone, case, variables, all_in_scope=True)
        if plan.summed or plan.too_wide or not variables:
            return super().likeliest(case, variables)
        if (states := self._solver.propagation(case, plan, ()).likeliest(variables)) is None:
            return None
        mode = case.widened(list(variables))
        for name, state in states.items():
            mode.column(name)[:] = state
        return mode
