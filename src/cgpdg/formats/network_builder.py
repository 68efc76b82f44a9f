"""The one path by which every other tool's file becomes a checked network."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import ModelError, Notice, listing, notify, unknown
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Continuous, Discrete, State, Variable
from cgpdg.decision.nodes import Decision, DiagramNode, Utility
from cgpdg.distributions import Categorical, Gaussian
from cgpdg.formats.parsing import MOST_AXES, LineError, unsupported
from cgpdg.formats.trailer import Trailer
from cgpdg.network.bayesian import Network

_BYTES_PER_ENTRY = 32  # a table is copied while it is checked
_ENTRIES_PER_STATE = 6  # the memory of a state's name and its place in an index
_FEW_ENTRIES = 1000  # not worth a look at the memory limit
_REORDERED = (
    "aGrUM wrote this file, and it lists a table's rows with the first parent changing fastest, "
    "against the format's rule. The tables of {} were read in that order."
)


class NetworkBuilder:
    """A network as a file gives it: variables and then their distributions, each with its line."""

    def __init__(self, text: str = "") -> None:
        self.by_agrum = False  # aGrUM's XDSL and UAI files have the first parent changing fastest
        self.remember = False  # whether, in this tool, a decision knows all that earlier ones did
        self.trailer = Trailer.read(text)
        self._notices: dict[str, list[str]] = {}
        self.variables: dict[str, Variable] = {}
        self._distributions: dict[str, DiagramNode] = {}
        self._lines: dict[str, int] = {}
        self._entries = 0.0

    def declare(self, line: int, name: str, states: Sequence[State] | None) -> None:
        """Add a variable, which is continuous if it has no list of states."""
        if name in self.variables:
            raise LineError(line, f"{name!r} is declared twice. Give each variable its own name.")
        try:
            self.variables[name] = Continuous() if states is None else Discrete(states)
        except ModelError as error:
            raise LineError(line, f"Variable {name!r}: {error}") from None
        self._lines[name] = line
        self._count(line, [name], _ENTRIES_PER_STATE * len(states or ()))  # a file may give only the number of states

    def variable(self, line: int, name: str) -> Variable:
        """A variable that has been declared."""
        if name not in self.variables:
            raise LineError(line, str(unknown(name, "declared variable", self.variables)))
        return self.variables[name]

    def states(self, line: int, name: str) -> tuple[State, ...]:
        """The states of a variable that must be discrete."""
        if not isinstance(variable := self.variables.get(name), Discrete):
            self.variable(line, name)
            raise unsupported(line, f"the continuous {name!r} is in a table of probabilities", "Cut it into states")
        return variable.states

    def configuration(self, parents: Sequence[str], positions: Iterable[Any]) -> str:
        """The words for one row of a table."""
        return ", ".join(f"{p} = {self.states(0, p)[i]!r}" for p, i in zip(parents, positions, strict=True))

    def shape(self, line: int, names: Sequence[str], copies: int = 1) -> tuple[int, ...]:
        """The shape of a table over some variables, counted toward the memory that all the tables take."""
        shape = self._sizes(line, names)
        self._count(line, names, copies * math.prod(map(float, shape)))
        return shape

    def _count(self, line: int, names: Sequence[str], entries: float) -> None:
        self._entries += entries
        if entries > _FEW_ENTRIES:
            table = f"The table over {listing(names)} at line {line}"
            check_memory(_BYTES_PER_ENTRY * self._entries, table, "Make it smaller")

    def _sizes(self, line: int, names: Sequence[str]) -> tuple[int, ...]:
        if len(names) > MOST_AXES:
            raise LineError(line, f"this table is over more than {MOST_AXES} variables. Use fewer parents.")
        return tuple([len(self.states(line, name)) for name in names])

    def shaped(self, line: int, names: Sequence[str], values: Any) -> Floats:
        """A flat list as a table over some variables, the last of which changes fastest."""
        shape = self._sizes(line, names)
        if len(values) != math.prod(shape):
            raise LineError(
                line,
                f"the table over {listing(names)} has {len(values):,} entries. "
                f"Give it {math.prod(shape):,}, with '.' as the decimal mark.",
            )
        return np.asarray(values, dtype=np.float64).reshape(shape)

    def table(self, line: int, name: str, parents: Sequence[str], values: Any) -> None:
        """Give a variable a flat table, in which it changes fastest and its first parent slowest."""
        if self.by_agrum and len(parents) > 1:
            table = np.moveaxis(self.shaped(line, [*parents[::-1], name], values).T, 0, -1)
            self.notice(_REORDERED, name)
        else:
            table = self.shaped(line, [*parents, name], values)
        self.define(line, name, Categorical(self.states(line, name), table, parents))

    def function(self, line: int, name: str, parents: Sequence[str], results: Sequence[State]) -> None:
        """Make a variable certain of one state in each configuration, with its first parent changing slowest."""
        states = self.states(line, name)
        positions = {state: i for i, state in enumerate(states)}
        for result in (result for result in results if result not in positions):
            raise LineError(line, str(unknown(result, "state", states, f"Variable {name!r}")))
        codes = self.shaped(line, parents, [positions[result] for result in results])
        table = codes[..., None] == np.arange(self.shape(line, [*parents, name])[-1])
        self.define(line, name, Categorical(states, table, parents))

    def define(self, line: int, name: str, distribution: DiagramNode) -> None:
        """Give a variable its distribution."""
        for declared in (name, *distribution.parents):
            self.variable(line, declared)
        if name in self._distributions:
            raise LineError(line, f"{name!r} already has a distribution, at line {self._lines[name]}. Keep one.")
        self._distributions[name] = distribution
        self._lines[name] = line

    def notice(self, message: str, name: str) -> None:
        """Tell the user, once the network is built, how a variable was read. `{}` stands for all such variables."""
        self._notices.setdefault(message, []).append(name)

    def build(self) -> Any:
        """The network or diagram, or an error at the line of the first variable that is wrong."""
        if not self.variables:
            raise LineError(0, "it declares no variables. Check that its extension names its format.")
        for name in (name for name in self.variables if name not in self._distributions):
            raise LineError(self._lines[name], f"{name!r} has no numbers. Give it a distribution, and save again.")
        distributions = {name: self._as_saved(name) for name in self.variables}
        try:
            net = self._model(distributions)
        except ModelError:
            for name, distribution in self._distributions.items():
                try:
                    parents = {parent: self.variables[parent] for parent in distribution.parents}
                    distribution.checked(name, self.variables[name], parents)
                except ModelError as error:
                    raise LineError(self._lines[name], str(error)) from None
            raise
        for message, names in self._notices.items():
            notify(Notice(message.format(listing(names))))
        return net

    def network(self) -> Network:
        """What `build` gives for a format that has no decisions or utilities."""
        return cast(Network, self.build())

    def _model(self, distributions: dict[str, Any]) -> Any:
        if not any(isinstance(own, Decision | Utility) for own in distributions.values()):
            return Network(distributions, hidden=self.variables.keys() & self.trailer.hidden)
        from cgpdg.decision.diagram import InfluenceDiagram

        return InfluenceDiagram(distributions, remember=self.remember)

    def _as_saved(self, name: str) -> Any:
        """A distribution with the support or the states that our trailer has kept."""
        distribution: Any = self._distributions[name]
        if isinstance(distribution, Gaussian):
            support = self.trailer.supports.get(name)
            return distribution if support is None else replace(distribution, support=support.build())
        if name in self.trailer.states:
            return replace(distribution, states=self.trailer.saved_states(name, self.states(0, name)))
        return distribution
