"""The conditional Gaussian probabilistic decision graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from cgpdg.core.arrays import frozen
from cgpdg.core.evidence import Given
from cgpdg.core.variables import Variable, check_flags, with_flags
from cgpdg.distributions.checks import deviations, finite, normalised
from cgpdg.engine.parts import Layer, Part
from cgpdg.graph.function_graph import FunctionGraph
from cgpdg.graph.reduction import reduced
from cgpdg.graph.structure import Labels, Structure
from cgpdg.inference.coded_inference import GraphInference, Inference
from cgpdg.inference.model import Model
from cgpdg.inference.outward import seen_through
from cgpdg.inference.report import Report
from cgpdg.inference.runner import Runner
from cgpdg.inference.solver import Solver


class DecisionGraph(Model, Structure):
    """A CG-PDG: a forest of variables, each with nodes that hold its distribution in some context.

    Write one with `GraphBuilder`, compile one from a network, or learn one.
    """

    def __init__(
        self,
        variables: Mapping[str, Variable],
        parts: Sequence[Part],
        *,
        labels: Labels | None = None,
        hidden: Iterable[str] = (),
        report: Report | None = None,
    ) -> None:
        Model.__init__(self, variables, hidden, report)
        check_flags(self._all, self._hidden)
        Structure.__init__(self, variables, parts, labels)
        self._parts = tuple(map(self._distribution, self._parts))

    def _distribution(self, part: Part) -> Part:
        name = self.names[part.variables[0]]
        place = f"Variable {name!r}"
        if isinstance(part, Layer):
            table = finite(part.probabilities, place, "probabilities", signed=False)
            table = normalised(table, lambda index: f"Node {self._label(name, index[0])!r}")
            return replace(part, probabilities=frozen(table))
        return replace(
            part,
            intercepts=frozen(finite(part.intercepts, place, "intercepts")),
            weights=frozen(finite(part.weights, place, "weights")),
            stds=frozen(deviations(part.stds, place)),
        )

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return sum(part.n_parameters for part in self._parts)

    def reduce(self) -> "DecisionGraph":
        """The same distribution, with equivalent nodes merged and those of probability 0 dropped."""
        return DecisionGraph(self._all, reduced(self._parts), hidden=self._hidden, report=self._report)

    def restrict(self, given: Given = None) -> FunctionGraph:
        """The graph restricted to evidence (Definition 6), which has the inflow and outflow of each node."""
        return FunctionGraph(self._all, self._parts, self._labels).restrict(given)

    @cached_property
    def runner(self) -> Runner:
        """The graph as the engine runs it."""
        return Runner.of(self.names, self._parts)

    def sizes(self) -> dict[str, float]:
        return super().sizes() | {"graphs": 1, "edges": int(self.n_edges)}

    @cached_property
    def inference(self) -> Inference:
        has_zeros = any(part.has_zeros for part in self._parts)
        return seen_through(self._visible, GraphInference(with_flags(self._visible), Solver([self.runner]), has_zeros))
