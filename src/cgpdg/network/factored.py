"""What Bayesian and Markov networks share: they are products of factors, compiled on first use."""

from abc import abstractmethod
from collections.abc import Collection
from functools import cached_property

from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.inference.model import Model
from cgpdg.inference.solver import Solver
from cgpdg.network.factors import Factors
from cgpdg.network.planner import Planner
from cgpdg.tables.coded import Coded


class Factored(Model):
    """A model that answers through the decision graphs that it compiles to."""

    def compile(self) -> DecisionGraph:
        """The same distribution as a reduced decision graph. It is built once and kept."""
        return self._graph

    @property
    @abstractmethod
    def _factors(self) -> Factors: ...

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self._factors)

    @cached_property
    def _graph(self) -> DecisionGraph:
        variables, parts = self._factors.variables, self._planner.compile_whole().merge().parts()
        return DecisionGraph(variables, parts, hidden=variables.keys() - self._visible.keys(), report=self._report)

    def _solver(self, coded: Coded, targets: Collection[str]) -> Solver:
        return self._planner.whole

    @cached_property
    def _has_zeros(self) -> bool:
        factors = self._factors
        return not (all(f.table.all() for f in factors.tables) and all(r.std.all() for r in factors.regressions))
