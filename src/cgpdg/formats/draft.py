"""The one path by which every other tool's file becomes a checked network."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cgpdg.arrays import Floats
from cgpdg.errors import ModelError, listing, unknown
from cgpdg.formats.source import MOST_PARENTS, LineError
from cgpdg.limits import check_memory
from cgpdg.network.bayesian import Network
from cgpdg.network.distributions import Categorical, Distribution
from cgpdg.variables import Continuous, Discrete, State, Variable


def numbers(text: str, line: int) -> list[float]:
    """The numbers between spaces or commas in some text, which begins at `line`."""
    words = text.replace(",", " ").split()
    try:
        return list(map(float, words))
    except ValueError:
        word = next(word for word in words if not _is_number(word))
    line += text.count("\n", 0, text.find(word))
    raise LineError(line, f"{word[:40]!r} is not a number. Put one in its place.")


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def unsupported(line: int, thing: str, remedy: str) -> LineError:
    """The error for something valid in its own tool that a conditional Gaussian network cannot hold."""
    return LineError(line, f"{thing}, which cgpdg does not support. {remedy}.")


def not_chance(line: int, name: str, kind: str) -> LineError:
    """The error for a decision, a utility or another node that is not a random variable."""
    return unsupported(line, f"{name!r} is a {kind} node", "Remove it, or make it a chance node")


class Draft:
    """A network as a file gives it: variables and then their distributions, each with its line."""

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self._distributions: dict[str, Distribution] = {}
        self._lines: dict[str, int] = {}
        self._entries = 0

    def declare(self, line: int, name: str, states: Sequence[State] | None) -> None:
        """Add a variable, which is continuous if it has no list of states."""
        if name in self.variables:
            raise LineError(line, f"{name!r} is declared twice. Give each variable its own name.")
        try:
            self.variables[name] = Continuous() if states is None else Discrete(states)
        except ModelError as error:
            raise LineError(line, f"Variable {name!r}: {error}") from None
        self._lines[name] = line

    def variable(self, line: int, name: str) -> Variable:
        """A variable that has been declared."""
        if name not in self.variables:
            raise LineError(line, str(unknown(name, "declared variable", self.variables)))
        return self.variables[name]

    def states(self, line: int, name: str) -> tuple[State, ...]:
        """The states of a variable that must be discrete."""
        if not isinstance(variable := self.variable(line, name), Discrete):
            raise unsupported(line, f"the continuous {name!r} is in a table of probabilities", "Cut it into states")
        return variable.states

    def shape(self, line: int, names: Sequence[str]) -> tuple[int, ...]:
        """The shape of a table over some variables, counted toward the memory that all the tables take."""
        shape = tuple(len(self.states(line, name)) for name in names)
        if len(names) > MOST_PARENTS + 1:
            raise LineError(line, f"{names[-1]!r} has more than {MOST_PARENTS} parents in one table. Give it fewer.")
        self._entries += math.prod(shape)
        if self._entries > 1 << 16:
            check_memory(
                32.0 * self._entries, f"With {listing(names[-1:])} at line {line}, its tables", "Use fewer parents"
            )
        return shape

    def shaped(self, line: int, names: Sequence[str], values: Any) -> Floats:
        """A flat list as a table over some variables, the last of which changes fastest."""
        size = math.prod(len(self.states(line, name)) for name in names[: MOST_PARENTS + 2])
        if len(values) != size:
            raise LineError(
                line,
                f"the table over {listing(names)} has {len(values):,} numbers. It needs {size:,}, with '.' as the decimal mark.",
            )
        return np.asarray(values, dtype=np.float64).reshape(self.shape(line, names))

    def table(self, line: int, name: str, parents: Sequence[str], values: Any) -> None:
        """Give a variable a flat table, in which it changes fastest and its first parent slowest."""
        table = self.shaped(line, [*parents, name], values)
        self.define(line, name, Categorical(self.states(line, name), table, parents))

    def define(self, line: int, name: str, distribution: Distribution) -> None:
        """Give a variable its distribution."""
        for member in (name, *distribution.parents):
            self.variable(line, member)
        if name in self._distributions:
            raise LineError(line, f"{name!r} already has a distribution, at line {self._lines[name]}. Keep one.")
        self._distributions[name], self._lines[name] = distribution, line

    def build(self) -> Network:
        """The network, or an error at the line of the first variable that is wrong."""
        if not self.variables:
            raise LineError(0, "it declares no variables. Check that its extension names its format.")
        for name in (name for name in self.variables if name not in self._distributions):
            raise LineError(self._lines[name], f"{name!r} has no numbers. Give it a distribution, and save again.")
        try:
            return Network({name: self._distributions[name] for name in self.variables})
        except ModelError:
            for name, distribution in self._distributions.items():
                try:
                    distribution.checked(
                        name, self.variables[name], {p: self.variables[p] for p in distribution.parents}
                    )
                except ModelError as error:
                    raise LineError(self._lines[name], str(error)) from None
            raise
