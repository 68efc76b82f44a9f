"""The hidden Markov model."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from numpy.typing import ArrayLike

from cgpdg.arrays import Floats
from cgpdg.inference.display import Displayed
from cgpdg.inference.report import Report
from cgpdg.sequence.parameters import Emission, checked_chain, checked_emissions
from cgpdg.variables import Discrete, State, Variable


class HMM(Displayed):
    """A Markov chain of hidden states, each step of which emits one row of a table."""

    def __init__(
        self,
        states: Iterable[State],
        start: ArrayLike,
        transition: ArrayLike,
        emissions: Mapping[str, Emission],
        *,
        report: Report | None = None,
    ) -> None:
        self._state = Discrete(states)
        self._start, self._transition = checked_chain(self._state, start, transition)
        self._emissions = checked_emissions(self._state, emissions)
        self._variables = {name: emission.variable() for name, emission in self._emissions.items()}
        self._report = report

    @property
    def states(self) -> tuple[State, ...]:
        """The hidden states."""
        return self._state.states

    @property
    def start(self) -> Floats:
        """The probability of each state at the first step."""
        return self._start

    @property
    def transition(self) -> Floats:
        """The probability of going from the row's state to the column's."""
        return self._transition

    @property
    def emissions(self) -> Mapping[str, Emission]:
        """Each column's distribution. The first axis is the hidden state, or has length 1 where all share it."""
        return MappingProxyType(self._emissions)

    @property
    def variables(self) -> Mapping[str, Variable]:
        """Each emitted column by name."""
        return MappingProxyType(self._variables)

    @property
    def report(self) -> Report | None:
        """How the model was fitted, or `None` if it was not."""
        return self._report

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        k = len(self.states)
        return k * k - 1 + sum(emission.n_parameters() for emission in self._emissions.values())
