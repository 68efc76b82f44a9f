"""What the page asks of a model: its variables, their layout, and the answers under a case."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
import pandas as pd

from cgpdg.analysis.sensitivity.one_way import sensitivity, widest
from cgpdg.core.annotations import Annotation
from cgpdg.core.errors import DataError, ImpossibleEvidenceError
from cgpdg.core.evidence import Given
from cgpdg.core.variables import Discrete, State
from cgpdg.inference.answers import DiscreteAnswer
from cgpdg.inference.model import Model
from cgpdg.network.bayesian import Network
from cgpdg.view import style
from cgpdg.view.beliefs import Beliefs
from cgpdg.view.density_curves import shared_range
from cgpdg.view.explorer.cases import Case, Findings, labels
from cgpdg.view.explorer.placement import layout
from cgpdg.view.variable_graph import VariableGraph

Json = dict[str, Any]

MOST_RANKED = 6  # the side panel has room for two such lists
MOST_REQUERIED = 300  # parameters: a mean is asked again for each
_NEIGHBOURS_A_PAGE = 48


class Session:
    """One model. The case lives in the page's address, so any number of tabs may share this."""

    def __init__(self, model: Model, title: str) -> None:
        self.model = model
        self.title = title
        self._graph = VariableGraph.of(model)
        self._shown = functools.lru_cache(32)(self._neighbourhood)
        self._intervened = functools.lru_cache(8)(self._do)
        self._answered = functools.lru_cache(8)(self._answer)

    def description(self, _: Case) -> Json:
        """What never changes."""
        model = self.model
        return {
            "title": self.title,
            "summary": f"{style.kind(model)} · {style.counted(len(model.variables), 'variable')}",
            "variables": [self._described(name) | self._annotated(name) for name in self._graph.names],
            "isWhole": self._shown(None, 0) is self._graph,
            "canIntervene": isinstance(model, Network),
            "isLearned": bool(model.report and model.report.learned_structure),
        }

    def layout(self, case: Case) -> Json:
        """The cards around the case's centre, each with its prior and the number of its arcs that lead out of view."""
        shown = self._shown(case.around, case.page)
        placed = layout(shown, self.model.variables, self.model.annotations)
        for card in placed["cards"]:
            card["beyond"] = self._graph.arcs_beyond(shown, card["name"])
        return {**placed, "priors": self.beliefs(Case(around=case.around, page=case.page))["cards"]}

    def beliefs(self, case: Case) -> Json:
        """Each shown card's content or, if the case is impossible, the findings that clash."""
        try:
            now = self._beliefs(case, case.causal)
        except ImpossibleEvidenceError:
            return {"conflict": self._conflict(case)}
        baseline = self._baseline(case)
        label, value = now.evidence()
        evidence = {"label": label, "value": value, "log": style.number(now.posterior.log_evidence, 1.0)}
        cards = [self._card(name, now, baseline) for name in self._in_view(case)]
        return {"evidence": evidence if case.see else None, "cards": cards, "accuracy": now.accuracy()}

    def changes(self, case: Case) -> Json:
        """The beliefs that are farthest from the pinned case or the prior, in view or not."""
        fixed = case.names | case.pinned.names
        names = [name for name in self.model.variables if name not in fixed] if fixed else []
        movements = self._beliefs(case, case.causal).movements(self._baseline(case), names)
        return {"ranking": [movement._asdict() for movement in movements[:MOST_RANKED]]}

    def gains(self, case: Case) -> Json:
        """The variables that would tell most about the target. They come in parts, so a newer case need not wait."""
        if case.target in case.names:
            return {"note": f"{case.target} is in the evidence. Take it back, or choose another target."}
        gains, n_left = self._beliefs(case, case.causal).gains(case.target, n_continuous=1)
        ranking = [{"name": name, "detail": "", "bits": style.bits(bits)} for name, bits in gains[:MOST_RANKED]]
        if n_left:
            return {"ranking": ranking, "note": f"Still to rank: {n_left:,}", "isPartial": True}
        return {"ranking": ranking} if ranking else {"note": f"No one variable would tell more about {case.target}."}

    def parameters(self, case: Case) -> Json:
        """The parameters that move the target most: its likeliest state's probability, or its mean."""
        now = self._beliefs(case, case.causal)
        if not isinstance(now.model, Network) or case.target in case.names:
            return {}
        answer = now.posterior[case.target]
        is_discrete = isinstance(answer, DiscreteAnswer)
        if not is_discrete and now.model.n_parameters > MOST_REQUERIED:
            return {"note": "For the parameters that move this mean, run cgpdg sensitivity."}
        target = {case.target: answer.states[answer.probabilities.argmax()]} if is_discrete else case.target
        frame = sensitivity(now.model, target, now.posterior.given)
        return parameter_ranking(
            frame, style.percent if is_discrete else lambda mean: style.quantity(mean, answer.variable)
        )

    def _annotated(self, name: str) -> Json:
        own = self.model.annotations.get(name, Annotation())
        return {"about": "\n\n".join(filter(None, [own.title, own.comment]))}

    def _described(self, name: str) -> Json:
        """`kind` chooses the variable's card."""
        variable = self.model.variables.get(name)
        if isinstance(variable, Discrete):
            return {"name": name, "kind": "discrete", "states": labels(variable)}
        if variable is None:
            return {"name": name, "kind": "hidden"}
        return {"name": name, "kind": "continuous", "step": variable.step, "hasDates": bool(variable.dates)}

    def _card(self, name: str, now: Beliefs, baseline: Beliefs) -> Json:
        return (_bars if isinstance(self.model.variables[name], Discrete) else _density)(name, now, baseline)

    def _neighbourhood(self, around: str | None, page: int) -> VariableGraph:
        """What fits around a centre or, if that leaves out any of its neighbours, one page of them."""
        shown = self._graph.cut([] if around is None else [around])
        if around is None or not self._graph.arcs_beyond(shown, around):
            return shown
        neighbours = self._graph.neighbours[around]
        n_pages = math.ceil(len(neighbours) / _NEIGHBOURS_A_PAGE)
        first = page % n_pages * _NEIGHBOURS_A_PAGE
        shown = self._graph.only({around, *neighbours[first : first + _NEIGHBOURS_A_PAGE]})
        is_readable = shown.cut() is shown
        return shown if is_readable else replace(shown, arcs=tuple(arc for arc in shown.arcs if around in arc))

    def _in_view(self, case: Case) -> list[str]:
        return [name for name in self._shown(case.around, case.page).names if name in self.model.variables]

    def _baseline(self, case: Case) -> Beliefs:
        try:
            return self._beliefs(case.pinned, case.causal)
        except (DataError, ImpossibleEvidenceError) as error:
            raise DataError(f"In the pinned case: {error}") from None

    def _beliefs(self, findings: Findings, causal: bool) -> Beliefs:
        return self._answered(msgspec.json.encode(Findings(findings.see, findings.do)), causal)

    def _answer(self, encoded: bytes, causal: bool) -> Beliefs:
        findings = msgspec.json.decode(encoded, type=Findings)
        settings = tuple(sorted(findings.settings(self.model.variables).items()))
        model = self._intervened(settings, causal) if settings else self.model
        return self._believed(model, findings.evidence(self.model.variables))

    def _believed(self, model: Model, given: Given) -> Beliefs:
        return Beliefs(model, given)

    def _do(self, settings: tuple[tuple[str, State], ...], causal: bool) -> Model:
        if not isinstance(self.model, Network):
            raise DataError(f"Only a Bayesian network has arcs to cut. Take back the setting of {settings[0][0]}.")
        if self.model.report and self.model.report.learned_structure and not causal:
            raise DataError(
                "These arcs were learned from data, so they need not be causes. "
                "Tick 'Take the arcs as causes' if you know that they are."
            )
        return self.model.do(dict(settings), assume_causal=causal)

    def _conflict(self, case: Case) -> list[tuple[str, str]]:
        """Findings that are impossible together: each in turn is dropped if the rest still clash without it."""
        kept = [("see", name) for name in case.see] + [("do", name) for name in case.do]
        for finding in list(kept):
            rest = [other for other in kept if other != finding]
            see = {name: case.see[name] for verb, name in rest if verb == "see"}
            do = {name: case.do[name] for verb, name in rest if verb == "do"}
            try:
                self._beliefs(Findings(see, do), case.causal)
            except ImpossibleEvidenceError:
                kept = rest
            except DataError:
                continue  # the rest mean nothing without it, as what a decision affects does without the decision
        return kept


def parameter_ranking(frame: pd.DataFrame, shown: Callable[[float], str]) -> Json:
    """The widest rows of a frame from `sensitivity`, with their answers as `shown`."""
    ranking = [
        {
            "name": name,
            "detail": f"{parameter} | {given}" if given else parameter,
            "low": shown(low),
            "high": shown(high),
        }
        for name, given, parameter, _, _, low, high in widest(frame, MOST_RANKED).itertuples(index=False)
    ]
    return {"ranking": ranking, "note": f"The range of {frame.attrs['description']} if one moves by 10% of itself."}


def _bars(name: str, now: Beliefs, baseline: Beliefs) -> Json:
    probabilities, prior = (beliefs.posterior[name].probabilities.tolist() for beliefs in (now, baseline))
    return {
        "name": name,
        "probabilities": probabilities,
        "texts": list(map(style.percent, probabilities)),
        "prior": prior,
        "priorTexts": list(map(style.percent, prior)),
    }


def _density(name: str, now: Beliefs, baseline: Beliefs) -> Json:
    answer, prior = now.posterior[name], baseline.posterior[name]
    low, high = shared_range(now.density(name), baseline.density(name))
    return {
        "name": name,
        "range": [low, high],
        "curve": now.density(name).curve(low, high)._asdict(),
        "text": style.moments(answer.mean, answer.std, answer.variable),
        "prior": baseline.own_curve(name)._asdict(),
        "priorText": style.moments(prior.mean, prior.std, prior.variable),
    }
