"""A case as the page words it, and what that means to a model."""

from collections.abc import Mapping

import msgspec

from cgpdg.core.errors import DataError, listing, unknown
from cgpdg.core.evidence import Evidence, OneOf
from cgpdg.core.variables import Discrete, State, Variable
from cgpdg.tables.evidence_syntax import read_evidence


class Findings(msgspec.Struct, forbid_unknown_fields=True):
    """What is seen and what is set, as text. Several seen states of one variable mean any one of them."""

    see: dict[str, list[str]] = {}
    do: dict[str, list[str]] = {}

    @property
    def names(self) -> set[str]:
        """The variables that are seen or set."""
        return {*self.see, *self.do}

    def evidence(self, variables: Mapping[str, Variable]) -> dict[str, Evidence]:
        """The meaning of what is seen."""
        return {name: _meaning(variables, name, words) for name, words in self.see.items()}

    def settings(self, variables: Mapping[str, Variable]) -> dict[str, State]:
        """The meaning of what is set."""
        settings = {}
        for name, words in self.do.items():
            if name in self.see:
                raise DataError(f"{name} is both seen and set. Take it back, and then do one or the other.")
            if len(words) != 1:
                raise DataError(f"{name} is set to {listing(words)} at once. Take it back, and set it to one value.")
            if not isinstance(value := _meaning(variables, name, words), State):
                raise DataError(f"{name} cannot be set to the range {words[0]!r}. Give one number, or observe it.")
            settings[name] = value
        return settings


class Case(Findings):
    """Findings, and what the page asks about them."""

    causal: bool = False
    """Whether learned arcs may be taken as causes."""
    pinned: Findings = msgspec.field(default_factory=Findings)
    """What to compare with. With no findings, that is the prior."""
    around: str | None = None
    """The centre of the cards that are shown, if they cannot all be."""
    page: int = 0
    """Which of the centre's neighbours are shown, if they cannot all be."""
    target: str = ""
    """The variable that the user wants to learn about."""


def labels(variable: Discrete) -> list[str]:
    """Distinct text for the states, even for 1 and '1'."""
    plain = list(map(str, variable.states))
    return plain if len(set(plain)) == len(plain) else list(map(repr, variable.states))


def _meaning(variables: Mapping[str, Variable], name: str, words: list[str]) -> Evidence:
    """The evidence that some states, or one number or range, stand for."""
    if (variable := variables.get(name)) is None:
        raise unknown(name, "variable", variables)
    if isinstance(variable, Discrete):
        states = [_state(variable, name, word) for word in words]
        return states[0] if len(states) == 1 else OneOf(*states)
    if len(words) != 1:
        raise DataError(f"{name} is seen as {listing(words)} at once. Give one number, or a range such as 2..4.")
    try:
        return read_evidence(variable, words[0])
    except DataError as error:
        raise DataError(f"{name}: {error}") from None


def _state(variable: Discrete, name: str, word: str) -> State:
    known = labels(variable)
    return variable.states[known.index(word) if word in known else variable.index(word, name)]
