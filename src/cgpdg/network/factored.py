"""What Bayesian and Markov networks share: they are products of factors, compiled on first use."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from cgpdg.core.variables import Variable, check_flags, with_flags
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.inference.coded_inference import Inference
from cgpdg.inference.model import Model
from cgpdg.inference.outward import seen_through
from cgpdg.inference.report import Report
from cgpdg.network.compile.factors import Factors
from cgpdg.network.inference import FactorInference


class SizeEstimate(NamedTuple):
    """How large the whole model's graph can be. Zeros, equal nodes and evidence all make it smaller."""

    table_entries: float
    """The work of compiling, and a bound on the number of edges."""
    memory: float
    """A rough bound on the bytes that compiling and running it take."""


class Factored(Model):
    """A model that answers through the decision graphs that it compiles to."""

    def __init__(
        self, variables: Mapping[str, Variable], hidden: Iterable[str] = (), report: Report | None = None
    ) -> None:
        super().__init__(variables, hidden, report)
        check_flags(self._all, self._hidden)

    def compile(self) -> DecisionGraph:
        """The same distribution as a reduced decision graph. It is built once and kept."""
        return self._graph

    def size_estimate(self) -> SizeEstimate:
        """The size of the whole model's graph, from an elimination order alone."""
        plan = self.factor_inference.planner.whole_plan.improve(0.3)
        return SizeEstimate(plan.size, plan.most_memory)

    def sizes(self) -> dict[str, float]:
        size = self.size_estimate()
        return super().sizes() | {
            "estimated_table_entries": float(size.table_entries),
            "estimated_memory": float(size.memory),
        }

    @abstractmethod
    def requisite(self, xs: Sequence[str], given: Sequence[str]) -> list[str]:
        """The given variables that the others do not separate from `xs`."""

    @cached_property
    def inference(self) -> Inference:
        return seen_through(self._visible, self.factor_inference)

    @cached_property
    def factor_inference(self) -> FactorInference:
        """The inference on its factors, if it is a product of tables and regressions."""
        return FactorInference(with_flags(self._visible), self._factors())

    @abstractmethod
    def _factors(self) -> Factors: ...

    @cached_property
    def _graph(self) -> DecisionGraph:
        variables = self.factor_inference.factors.variables
        parts = self.factor_inference.planner.compile_whole().merge().parts()
        return DecisionGraph(variables, parts, hidden=variables.keys() - self._visible.keys(), report=self._report)
