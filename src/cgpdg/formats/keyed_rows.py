"""What BIF and DSC share: lists of states, and rows that are keyed by their parents' states, in any order."""

import itertools
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import unknown
from cgpdg.distributions import Categorical, Distribution, NoisyMax
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import MOST_AXES, LineError, numbers, unsupported
from cgpdg.formats.tokenizer import Scanner, unquoted

LINE_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_ROW = re.compile(rf'\s*+\(((?:[^()"]++|{LINE_STRING})*+)\)\s*+[:=]?([^;{{}}()]*+);')
_VALUES = re.compile(r"\s*+[:=]?([^;{}]*+)")
_NAME = re.compile(rf'{LINE_STRING}|[^\s,"]++')
_STATES = re.compile(rf'\s*+\[\s*+([0-9]{{1,9}})\s*+\]\s*+[=:]?\s*+\{{((?:[^{{}}"]++|{LINE_STRING})*+)\}}')
_FEW_ROWS = 100


def names_in(text: str, count: int) -> list[str]:
    """Names between commas or spaces. Where that gives more than `count`, the spaces are inside the names."""
    if '"' in text:
        return [unquoted(token) for token in _NAME.findall(text)]
    names = text.replace(",", " ").split()
    if len(names) > count and len(spaced := text.split(",")) == count:
        return [name.strip() for name in spaced]
    return names


def take_states(scanner: Scanner, name: str) -> list[str]:
    """Take `discrete [ 2 ] { yes, no }`."""
    if (kind := scanner.name("'discrete'")).lower() != "discrete":
        raise unsupported(scanner.line, f"{name!r} has the type {kind!r}", "Make it discrete")
    if not (found := scanner.match(_STATES)):
        raise LineError(scanner.line, f"the states of {name!r} cannot be read. Write them as [ 2 ] {{ yes, no }}.")
    states = names_in(found[2], int(found[1]))
    if len(states) != int(found[1]):
        raise LineError(scanner.line, f"{name!r} declares {found[1]} states and lists {len(states)}. Make them agree.")
    scanner.accept(";")
    return states


def plain_table(block: str, keys: Sequence[Collection[str]], size: int) -> Floats | None:
    """The table in a block that has just its rows, unquoted and right. `keys` has the states of each parent."""
    *rows, rest = block.split(";")
    shape = list(map(len, keys))
    if rest.strip() or len(rows) != math.prod(shape) or len(keys) >= MOST_AXES:
        return None
    try:
        if keys:
            by_key = dict(map(str.split, map(str.lstrip, rows), itertools.repeat(")")))
            in_order = map(", ".join, itertools.product(["(" + key for key in keys[0]], *keys[1:]))
            rows = list(map(by_key.__getitem__, in_order))
        elif rows[0].lstrip().startswith("table "):
            rows = [rows[0].replace("table", "", 1)]
        else:
            return None
        distinct = list(dict.fromkeys(rows)) if len(rows) > _FEW_ROWS else rows  # large tables repeat their rows
        text = " ;".join(["", *distinct]).replace(";:", ";")
        words = text.replace(";", "; ").replace(",", " ").split()
        if "_" in text or words[:: size + 1] != [";"] * len(distinct):  # Python would read 1_0 as 10
            return None
        del words[:: size + 1]
        table = np.fromiter(map(float, words), float, len(words))
        if len(distinct) < len(rows):
            places = {row: i for i, row in enumerate(distinct)}
            table = table.reshape(len(distinct), size).take(list(map(places.__getitem__, rows)), 0)
        return table.reshape(*shape, size)
    except (KeyError, ValueError):
        return None


class KeyedRows:
    """One variable's rows. `keys` gives the position of each way to write a parent's state."""

    def __init__(self, scanner: Scanner, builder: NetworkBuilder, keys: Callable[[str], Mapping[str, int]]) -> None:
        self._scanner = scanner
        self._builder = builder
        self._line = scanner.line
        self.name, self._parents = scanner.family()
        self._states = builder.states(self._line, self.name)
        self._sizes = [len(builder.states(self._line, parent)) for parent in self._parents]
        self._keys = [keys(parent) for parent in self._parents]
        self._rows: dict[tuple[int, ...], int] = {}  # each configuration's place among the distinct rows
        self._distinct: list[list[float]] = []
        self._default: int | None = None
        self._whole: Floats | None = None
        self._noisy = False
        self.has_parents = bool(self._parents)
        scanner.expect("{")

    def take_rows(self) -> bool:
        """Take every keyed row that comes next, and say whether there was one."""
        scanner = self._scanner
        before = len(self._rows)
        while found := scanner.match(_ROW):
            key, values = found.groups()
            words = names_in(key, len(self._keys))
            try:
                configuration = tuple(positions[word] for positions, word in zip(self._keys, words, strict=True))
            except (KeyError, ValueError):
                raise self._wrong_key(words) from None
            if configuration in self._rows:
                raise LineError(scanner.line, f"{self.name!r} has the row ({key}) twice. Keep one.")
            self._rows[configuration] = self._place(values, scanner.line - values.count("\n"))
        return len(self._rows) > before

    def take_plain_rows(self) -> bool:
        """Take the rest of the block at once, if it is a `plain_table`, and say whether it was."""
        scanner = self._scanner
        end = max(scanner.text.find("}", scanner.position), 0)
        self._whole = plain_table(scanner.text[scanner.position : end], self._keys, len(self._states))
        if self._whole is not None:
            self._builder.shape(self._line, [*self._parents, self.name])
            scanner.position = end + 1
        return self._whole is not None

    def take_default(self) -> None:
        """Take the row for every configuration that has none of its own."""
        if self._default is not None:
            raise LineError(self._scanner.line, f"{self.name!r} has two default rows. Keep one.")
        line = self._scanner.line
        self._default = self._place(self._values(), line)

    def take_table(self) -> None:
        """Take a whole table, in which the variable itself changes slowest."""
        line = self._scanner.line
        if self._whole is not None:
            raise LineError(line, f"{self.name!r} has two tables. Keep one.")
        table = self._builder.shaped(line, [self.name, *self._parents], numbers(self._values(), line))
        self._whole = np.moveaxis(table, 0, -1) if self._parents else table

    def take_function(self, function: str) -> None:
        """Note that the rows are each parent's effect, and how the effects combine."""
        if function.lower() != "max":
            raise unsupported(self._scanner.line, f"{self.name!r} has the function {function!r}", "Give it a table")
        self._noisy = True

    def define(self) -> None:
        """Put the distribution in the builder."""
        self._builder.define(self._line, self.name, self._distribution())

    def _distribution(self) -> Distribution:
        if self._whole is not None:
            for configuration, place in self._rows.items():
                self._whole[configuration] = self._distinct[place]
            return Categorical(self._states, self._whole, self._parents)
        if not self._distinct:
            raise LineError(self._line, f"{self.name!r} has no numbers. Give it a table, and save again.")
        if self._noisy and self._default is None and all(np.count_nonzero(key) <= 1 for key in self._rows):
            return self._noisy_max()
        shape = self._builder.shape(self._line, [*self._parents, self.name])
        places = np.full(shape[:-1], -1 if self._default is None else self._default)
        for configuration, place in self._rows.items():
            places[configuration] = place
        if places.min() < 0:
            raise self._absent(np.unravel_index(places.argmin(), places.shape))
        return Categorical(self._states, np.array(self._distinct)[places], self._parents)

    def _noisy_max(self) -> NoisyMax:
        """The row of first states is the leak. Each other row is the effect of its one active parent."""

        def row(parent: int, state: int) -> list[float]:
            configuration = tuple(state * (j == parent) for j in range(len(self._parents)))
            if configuration not in self._rows:
                raise self._absent(configuration)
            return self._distinct[self._rows[configuration]]

        if len(set(self._parents)) < len(self._parents):
            raise LineError(self._line, f"{self.name!r} has a parent twice. List each once.")
        absent = [1.0] + [0.0] * (len(self._states) - 1)
        effects = {
            parent: [absent, *(row(j, state) for state in range(1, self._sizes[j]))]
            for j, parent in enumerate(self._parents)
        }
        return NoisyMax(self._states, effects, row(0, 0))

    def _values(self) -> str:
        found = self._scanner.match(_VALUES)
        self._scanner.expect(";")
        return found[1] if found else ""

    def _place(self, text: str, line: int) -> int:
        row = numbers(text, line)
        if len(row) != len(self._states):
            raise LineError(
                self._scanner.line,
                f"this row of {self.name!r} has {len(row)} numbers. Give {len(self._states)}, one for each state.",
            )
        self._distinct.append(row)
        return len(self._distinct) - 1

    def _wrong_key(self, words: Sequence[str]) -> LineError:
        line = self._scanner.line
        if len(words) == len(self._parents):
            for parent, positions, word in zip(self._parents, self._keys, words, strict=True):
                if word not in positions:
                    return LineError(line, str(unknown(word, "state", positions, f"Parent {parent!r}")))
        return LineError(
            line,
            f"this row names {len(words)} states. Give {len(self._parents)}, one for each parent of {self.name!r}.",
        )

    def _absent(self, configuration: Sequence[int | np.integer]) -> LineError:
        row = self._builder.configuration(self._parents, configuration)
        return LineError(self._line, f"{self.name!r} has no row for {row}. Add it, or a default row.")
