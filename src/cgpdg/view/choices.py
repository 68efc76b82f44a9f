"""A solved influence diagram as the views need it: its beliefs, what each option is worth, and what to find out."""

import contextlib
import math
from typing import NamedTuple

from cgpdg.core.errors import DataError, TooLargeError
from cgpdg.core.evidence import Given
from cgpdg.core.variables import Discrete, State
from cgpdg.decision.diagram import InfluenceDiagram
from cgpdg.view import style
from cgpdg.view.beliefs import Beliefs

_SIDE_SHARE = 0.1  # of the time limit, for each of the many solutions beside the main one
_ROUNDING = 1e-9


class Offer(NamedTuple):
    """The expected utility if an option is taken whatever is seen first, and all else is done as well as it can be."""

    option: State
    value: float
    is_proved: bool = True

    @property
    def text(self) -> str:
        return amount(self.value, self.is_proved)


class SolvedBeliefs(Beliefs):
    """The beliefs under the best policies that are found in the time limit."""

    def __init__(self, diagram: InfluenceDiagram, given: Given, time_limit: float) -> None:
        self.diagram = diagram
        self.solution = diagram.solve(given, time_limit=time_limit, best_found=True)
        super().__init__(self.solution.network, given)
        self._time_limit = time_limit
        self._offers: dict[str, list[Offer]] = {}

    def prior(self) -> "SolvedBeliefs":
        return SolvedBeliefs(self.diagram, None, self._time_limit)

    def offers(self, decision: str) -> list[Offer]:
        """One for each option. Once something that it affects has been seen, only the one taken has a value."""
        if decision not in self._offers:
            self._offers[decision] = [self._offer(decision, option) for option in self.diagram.options(decision)]
        return self._offers[decision]

    def worth_knowing(self) -> list[tuple[str, float]]:
        """The discrete chance variables that would raise the expected utility if known sooner, the most first."""
        diagram = self.diagram
        given = self.solution.given
        values = {}
        for name, variable in diagram.observable.items():
            if isinstance(variable, Discrete) and name not in given and name not in diagram.decisions:
                with contextlib.suppress(TooLargeError):
                    values[name] = diagram.value_of_information(name, None, given, time_limit=self._side_limit)
        least = _ROUNDING * abs(self.solution.expected_utility)
        return sorted(((name, value) for name, value in values.items() if value > least), key=lambda pair: -pair[1])

    @property
    def _side_limit(self) -> float:
        return _SIDE_SHARE * self._time_limit

    def _error(self) -> float:
        return max(self.posterior.error, self.solution.error)

    def _offer(self, decision: str, option: State) -> Offer:
        given = self.solution.given
        effects = self.diagram.dag.descendants([decision]).difference(self.diagram.decisions)
        if decision in given and self.posterior[decision][option] > 0:
            return Offer(option, self.solution.expected_utility, self.solution.is_optimal)
        if decision not in given or effects.isdisjoint(given):
            with contextlib.suppress(DataError):
                taken = self.diagram.solve({**given, decision: option}, time_limit=self._side_limit, best_found=True)
                return Offer(option, taken.expected_utility, taken.is_optimal)
        return Offer(option, math.nan)


def amount(utility: float, is_proved: bool = True) -> str:
    """An expected utility. One that is not proved the best is only the least that the best can be."""
    return ("" if is_proved else "≥ ") + style.number(utility, digits=5)
