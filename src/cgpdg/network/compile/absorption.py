"""Rows whose plan absorbs all their evidence. Elimination then gives their posteriors, and no graph is built."""

import math
from functools import lru_cache

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE
from cgpdg.engine.layout import MISSING
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.network.compile.compiler import Plan, UnderflowError
from cgpdg.network.compile.relevance import Relevance
from cgpdg.tables.coded import Coded


class Absorber:
    """Plans several rows as so many copies of the model side by side, which spreads the cost of planning."""

    def __init__(self, relevance: Relevance) -> None:
        self._relevance = relevance
        self._compiler = relevance.compiler
        self._repeated = lru_cache(2)(self._compiler.repeated)

    def absorbs(self, coded: Coded) -> bool:
        """Whether the model is discrete, and each cell is a state or missing."""
        return not self._compiler.factors.regressions and bool((coded.codes >= MISSING).all())

    def plan(self, coded: Coded, layout: AnswerLayout) -> Plan | None:
        """The plan of a copy for each row, or `None` if any is impossible."""
        compiler = self._compiler
        codes = np.full((coded.n_rows, compiler.n_variables), MISSING)
        codes[:, [compiler.ids[name] for name in coded.discrete]] = coded.codes[:, : coded.n_rows].T
        seen = codes[:, compiler.variable_of]
        states = np.arange(len(compiler.variable_of)) - compiler.first_state[compiler.variable_of]
        targets = [compiler.ids[name] for name in layout.targets]
        needed = [self._relevance.ancestors(targets + (row >= 0).nonzero()[0].tolist()) for row in codes]
        return self._repeated(coded.n_rows).plan(((seen == states) | (seen < 0)).ravel(), np.concatenate(needed))

    def answers(self, plan: Plan, layout: AnswerLayout) -> Floats | None:
        """The answers of a plan's rows, but for the model's partition function.

        It gives `None` if a probability underflows, or if one of several rows is impossible.
        """
        compiler = self._compiler
        try:
            log_totals, probabilities = plan.of_each_copy(with_marginals=bool(layout.targets))
        except UnderflowError:
            return None
        is_possible = log_totals.min() > -math.inf
        if not is_possible and len(log_totals) > 1:
            return None
        firsts = compiler.first_state[[compiler.ids[name] for name in layout.targets]]
        places = np.arange(FIRST_ANSWER, layout.height) + (firsts - layout.firsts).repeat(layout.sizes)
        answers = np.zeros((layout.height, len(log_totals)))
        answers[LOG_EVIDENCE] = log_totals
        answers[FIRST_ANSWER:] = probabilities.T[places] if is_possible else np.nan
        return answers
