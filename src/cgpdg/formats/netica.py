"""Netica's DNE format. A continuous node is read as the intervals that Netica cuts it into."""

import bisect
import itertools
import re
from typing import Any

import numpy as np

from cgpdg.formats import diagrams
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError, not_chance, unsupported
from cgpdg.formats.tokenizer import C_COMMENTS, Attributes, Scanner, uncommented

_NUMBERS = re.compile(r"\b(?:probs|functable)\s*+=")
_MOST_COUNT_DIGITS = 4  # unnamed states cost memory and no room in the file, so their count is kept small


def read(text: str) -> Any:
    """The network or the influence diagram in a DNE file, without any findings or policies that were saved with it."""
    scanner = Scanner(uncommented(text, C_COMMENTS), "{}()=;,")
    builder = NetworkBuilder()
    builder.remember = True
    scanner.expect("bnet")
    scanner.skip_to("{")
    nodes = list[_Node]()
    _block(scanner, nodes)
    scanner.accept(";")
    if scanner.take():
        raise unsupported(scanner.line, "there is more after the first network", "Save each in its own file")
    # Constants are titles, notes and the parameters of equations.
    nodes = [node for node in nodes if node.word("kind", "nature") not in ("constant", "assume")]
    for node in nodes:
        builder.declare(node.line, node.name, node.states())
    for node in nodes:
        node.define(builder)
    return builder.build()


def _block(scanner: Scanner, nodes: "list[_Node] | None" = None) -> Attributes:
    """Take attributes up to a closing brace. Inner blocks only draw the network, unless they are its nodes."""
    attributes = Attributes()
    for _ in scanner.until("}"):
        word = scanner.name("an attribute")
        line = scanner.line
        if scanner.peek() == "=":
            scanner.attribute(word, attributes)
            continue
        if word.lower() == "node" and nodes is not None:
            name = scanner.name()
            if not scanner.accept("{"):
                raise unsupported(line, f"{name!r} inherits from a class", "Save the network again from Netica")
            nodes.append(_Node(line, name, _block(scanner)))
        else:
            start = scanner.position
            scanner.skip_to("{")
            scanner.skip_to("}")
            if _NUMBERS.search(scanner.text, start, scanner.position):
                raise unsupported(line, f"there is a table in a {word!r} block", "Make it a plain 'node'")
        scanner.accept(";")
    return attributes


class _Node:
    def __init__(self, line: int, name: str, attributes: Attributes) -> None:
        self.line = line
        self.name = name
        self._attributes = attributes

    def word(self, key: str, default: str) -> str:
        return "".join(self._attributes.words(key)).lower() or default

    def states(self) -> list[str] | None:
        if (kind := self.word("kind", "nature")) not in ("nature", "decision", "utility"):
            raise not_chance(self.line, self.name, kind)
        if any(delay.strip("0.") for delay in self._attributes.words("delays")):
            raise unsupported(self.line, f"{self.name!r} has a time-delay link", "Expand the network's time in Netica")
        if kind == "utility":
            return None
        levels = self._attributes.words("levels")
        titles = self._attributes.words("statetitles")
        count = self.word("numstates", "0")
        if self.word("discrete", "true") == "false":
            levels = [f"{low} to {high}" for low, high in itertools.pairwise(levels)]
            if not levels:
                raise unsupported(self.line, f"{self.name!r} is continuous and has no levels", "Cut it into intervals")
        numbered = (
            [f"#{i}" for i in range(int(count))] if count.isdecimal() and len(count) <= _MOST_COUNT_DIGITS else []
        )
        return self._attributes.words("states") or (titles if all(titles) else []) or levels or numbered

    def define(self, builder: NetworkBuilder) -> None:
        parents = self._attributes.words("parents")
        kind = self.word("kind", "nature")
        if kind == "decision":
            diagrams.define_decision(builder, self.line, self.name, parents)
        elif kind == "utility" and "functable" in self._attributes:
            line, values = self._numbers("functable")
            diagrams.define_utility(builder, line, self.name, parents, values)
        elif "probs" in self._attributes:
            line, values = self._numbers("probs")
            builder.table(line, self.name, parents, values)
        elif "functable" in self._attributes:
            line, _ = self._attributes["functable"]
            results = self._attributes.words("functable")
            states = builder.states(line, self.name)
            known = {f"#{i}": state for i, state in enumerate(states)} | {str(state): state for state in states}
            levels = self._attributes.numbers("levels")
            for result in set(results) - known.keys():
                position = self._position(levels, result)
                known[result] = states[position] if 0 <= position < len(states) else result
            builder.function(line, self.name, parents, [known[result] for result in results])
        elif "equation" in self._attributes:
            raise unsupported(
                self.line, f"{self.name!r} has an equation and no table", "Use Equation To Table in Netica, and save"
            )

    def _numbers(self, key: str) -> tuple[int, list[float]]:
        line, text = self._attributes[key]
        if "@" in text or "*" in text:
            raise LineError(line, f"{self.name!r} has rows that are empty or marked impossible. Fill them in.")
        return line, self._attributes.numbers(key)

    def _position(self, levels: list[float], result: str) -> int:
        """The state that has a number as its level, or in its interval, or else -1."""
        try:
            value = float(result)
        except ValueError:
            return -1
        if self.word("discrete", "true") == "true" or not levels:
            return levels.index(value) if value in levels else -1
        if levels[0] > levels[-1]:  # an interval holds its lower end, in whichever order they are listed
            return bisect.bisect_left(levels, -value, key=np.negative) - 1 + (value == levels[0])
        return bisect.bisect_right(levels, value) - 1 - (value == levels[-1])
