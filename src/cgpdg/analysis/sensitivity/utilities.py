"""A diagram's expected utility as a function of its parameters."""

from collections.abc import Mapping
from typing import Any

from cgpdg.analysis.sensitivity.covariation import ParameterList
from cgpdg.analysis.sensitivity.questions import AnswerFunction, answer_function
from cgpdg.core.errors import DataError
from cgpdg.core.evidence import Given
from cgpdg.decision.diagram import InfluenceDiagram
from cgpdg.network.bayesian import Network


@answer_function.register
def _of_diagram(diagram: InfluenceDiagram, target: Any, given: Given) -> AnswerFunction:
    if target is not None:
        raise DataError(
            f"A diagram's answer is its expected utility, so it takes no target such as {target!r}. Give evidence as "
            "given=. For a probability under the best policies, ask about solve().network."
        )
    return _ExpectedUtility(diagram, given)


class _ExpectedUtility(AnswerFunction):
    """The best policies stay the best under a small change, so only a large one needs the diagram solved again."""

    is_ratio = False

    def __init__(self, diagram: InfluenceDiagram, given: Given) -> None:
        solution = diagram.solve(given)
        self._diagram = diagram
        self._given = solution.given
        self._following = diagram.replace(solution.tables)
        self._seen = [name for name in self._given if name not in diagram.decisions]
        sought = [*diagram.utilities, *self._seen]
        relevant = {name: diagram.distributions[name] for name in diagram.dag.ancestors(sought).union(sought)}
        super().__init__("the expected utility", ParameterList(diagram.distributions, diagram.variables), relevant)

    def under(self, changed: Mapping[str, Any]) -> tuple[float, float]:
        following = self._following.replace(changed)
        solution = following.solve(self._given, tolerance=self.tolerance)
        return solution.expected_utility, self._log_evidence(solution.network) if self._seen else 0.0

    def exact(self, changed: Mapping[str, Any]) -> float:
        return self._diagram.replace(changed).solve(self._given, tolerance=self.tolerance).expected_utility

    def _log_evidence(self, net: Network) -> float:
        return net.ancestral(list(self._given)).query(self._given, tolerance=self.tolerance).log_evidence
