"""What the page asks of an influence diagram. The beliefs are those under the best policies for the case."""

import math
from typing import Any

from cgpdg.analysis.sensitivity.one_way import sensitivity
from cgpdg.core.evidence import Given
from cgpdg.view import style
from cgpdg.view.beliefs import Beliefs
from cgpdg.view.choices import SolvedBeliefs, amount
from cgpdg.view.explorer.cases import Case
from cgpdg.view.explorer.session import MOST_RANKED, MOST_REQUERIED, Json, Session, parameter_ranking
from cgpdg.view.variable_graph import VariableGraph

_SECONDS = 2.0  # for a search, while the user waits for the cards


class DiagramSession(Session):
    """Its questions are about the expected utility, so they need no target."""

    model: Any

    def __init__(self, diagram: Any, title: str) -> None:
        super().__init__(diagram, title)
        self._graph = VariableGraph.of(diagram.dag)

    def description(self, case: Case) -> Json:
        return super().description(case) | {"isDiagram": True}

    def beliefs(self, case: Case) -> Json:
        found = super().beliefs(case)
        if "cards" not in found:
            return found
        solution = self._choices(case).solution
        note = "under the best policies" if solution.is_optimal else f"and at most {amount(solution.bound)}"
        return found | {"utility": {"value": amount(solution.expected_utility, solution.is_optimal), "note": note}}

    def gains(self, case: Case) -> Json:
        gains = self._choices(case).worth_knowing()[:MOST_RANKED]
        ranking = [{"name": name, "detail": "", "utility": amount(gain)} for name, gain in gains]
        note = "The gain in expected utility if it were known first." if ranking else "No one variable would help."
        return {"ranking": ranking, "note": note}

    def parameters(self, case: Case) -> Json:
        solution = self._choices(case).solution
        if self.model.n_parameters > MOST_REQUERIED or not solution.is_optimal:
            return {"note": "For the parameters that move the expected utility, run cgpdg sensitivity."}
        return parameter_ranking(sensitivity(self.model, given=solution.given), style.number)

    def _believed(self, model: Any, given: Given) -> Beliefs:
        return SolvedBeliefs(model, given, _SECONDS)

    def _card(self, name: str, now: Beliefs, baseline: Beliefs) -> Json:
        card = super()._card(name, now, baseline)
        if isinstance(now, SolvedBeliefs) and name in self.model.decisions:
            offers = now.offers(name)
            texts = [offer.text for offer in offers]
            best = max(
                (offer for offer in offers if not math.isnan(offer.value)), key=lambda offer: offer.value, default=None
            )
            card |= {"utilities": texts, "isBest": [best is not None and text == best.text for text in texts]}
        return card

    def _described(self, name: str) -> Json:
        described = super()._described(name)
        if name in self.model.decisions or name in self.model.utilities:
            described["kind"] = "decision" if name in self.model.decisions else "utility"
        return described

    def _choices(self, case: Case) -> SolvedBeliefs:
        now = self._beliefs(case, case.causal)
        assert isinstance(now, SolvedBeliefs)
        return now
