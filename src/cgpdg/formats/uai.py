"""The UAI competitions' format for Bayesian and Markov networks, and its evidence files."""

import bisect
import itertools
import re
from typing import Any

import numpy as np

from cgpdg.core.errors import Notice, notify
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete, State
from cgpdg.formats import export
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError, numbers
from cgpdg.formats.trailer import Trailer
from cgpdg.network.bayesian import Network
from cgpdg.network.markov import MarkovNetwork

# aGrUM ends the line of each scope with its variable's name, after three spaces.
_AGRUM_SCOPE = re.compile(r"^[0-9]++(?: [0-9]++)* ([0-9]++)   # ([^\n]+)$", re.MULTILINE)
_MOST_DIGITS = 9  # in a count or an index
_BYTES_PER_STATE = 200.0  # a Python number, in a tuple and in a dict


class Words:
    """A cursor over a file's words."""

    def __init__(self, text: str) -> None:
        lines = [line.partition("#")[0].split() for line in text.split("\n")]
        self._words = list(itertools.chain(*lines))
        self._ends = list(itertools.accumulate(map(len, lines)))
        self._position = 0

    @property
    def line(self) -> int:
        """The line of the last word taken."""
        return bisect.bisect_left(self._ends, self._position) + 1

    @property
    def left(self) -> int:
        return len(self._words) - self._position

    def take(self, count: int, what: str) -> list[str]:
        if count > self.left:
            raise LineError(self.line, f"the file ends before the end of {what}. Check that it is whole.")
        self._position += count
        return self._words[self._position - count : self._position]

    def index(self, what: str, below: int | None = None) -> int:
        (word,) = self.take(1, what)
        if not (word.isdecimal() and len(word) <= _MOST_DIGITS and (below is None or int(word) < below)):
            limit = "" if below is None else f" below {below:,}"
            raise LineError(self.line, f"there is {word[:40]!r} where {what} should be. Give a whole number{limit}.")
        return int(word)

    def finish(self) -> None:
        if self.left:
            self._position += 1
            raise LineError(self.line, "there is more here than the file declares. Check its counts.")


def read(text: str) -> Network | MarkovNetwork:
    """The model in a UAI file. Unless the file names them, variables are "0", "1", ... and states 0, 1, ...."""
    builder = NetworkBuilder(text)
    trailer = builder.trailer
    words = Words(text)
    if (kind := words.take(1, "its first word")[0].upper()) not in ("BAYES", "MARKOV"):
        raise LineError(words.line, f"it begins with {kind[:40]!r}. A UAI model begins with BAYES or MARKOV.")
    sizes = read_sizes(words)
    names = [str(i) for i in range(len(sizes))]
    line = words.line
    named = (
        {int(i[: _MOST_DIGITS + 1]): name.strip() for i, name in _AGRUM_SCOPE.findall(text)} if kind == "BAYES" else {}
    )
    if sizes and sorted(named) == list(range(len(sizes))):
        names = [named[i] for i in range(len(sizes))]
        builder.by_agrum = True
    elif len(trailer.names) == len(sizes):
        names = trailer.names
    for name, size in zip(names, sizes, strict=True):
        states = trailer.states.get(name, ())
        builder.declare(line, name, states if len(states) == size else range(size))
    tables = read_tables(words, builder, names)
    if kind == "BAYES" and not _has_absorbed_evidence(tables):
        for line, scope, table in tables:
            if not scope:
                raise LineError(line, "this table is of no variable. Begin the file with MARKOV, or remove it.")
            builder.table(line, scope[-1], scope[:-1], table.ravel())
        return builder.network()
    for line, _, table in tables:
        if not (np.isfinite(table).all() and table.min() >= 0 and table.any()):
            raise LineError(line, "this table is not valid. Give finite numbers from 0 up, and not all 0.")
    markov = MarkovNetwork({name: builder.states(0, name) for name in names}, [(s, table) for _, s, table in tables])
    if kind == "BAYES":
        notify(
            Notice("This BAYES file has rows of zeros, so it is read as the product of its tables: a MarkovNetwork.")
        )
    return markov


def read_sizes(words: Words) -> list[int]:
    """Each variable's number of states."""
    sizes = [words.index("a number of states") for _ in range(words.index("the number of variables"))]
    check_memory(_BYTES_PER_STATE * sum(sizes), "Listing its states", "Check the numbers of states")
    return sizes


def read_tables(words: Words, builder: NetworkBuilder, names: list[str]) -> list[tuple[int, list[str], Any]]:
    """The rest of the file: each table, after its line and its scope."""
    scopes = [
        [names[words.index("a variable", len(names))] for _ in range(words.index("the size of a scope"))]
        for _ in range(words.index("the number of tables"))
    ]
    tables = []
    for scope in scopes:
        count = words.index("the size of a table")
        line = words.line
        tables.append((line, scope, builder.shaped(line, scope, numbers(" ".join(words.take(count, "a table")), line))))
    words.finish()
    return tables


def _has_absorbed_evidence(tables: list[tuple[int, list[str], Any]]) -> bool:
    """Competition files have evidence multiplied in, which leaves rows of zeros. A mistyped number does not."""
    return any(table.ndim > 1 and not table.any(axis=-1).all() for _, _, table in tables)


def read_evidence(text: str, model: Any) -> dict[str, State]:
    """The case in an evidence file, which gives variables and states by their positions in a model."""
    words = Words(text)
    variables = list(model.all_variables.items())
    # Some files begin with a count of cases, which makes the count of words even.
    if words.left % 2 == 0 and (cases := words.index("the number of cases")) != 1:
        raise LineError(words.line, f"it has {cases} cases, or lacks a number. Give one whole case.")
    given: dict[str, State] = {}
    for _ in range(words.index("the number of observed variables")):
        name, variable = variables[words.index("a variable", len(variables))]
        states = variable.states if isinstance(variable, Discrete) else ()
        state = states[words.index(f"a state of {name!r}", len(states))]
        if given.setdefault(name, state) != state:
            raise LineError(words.line, f"{name!r} is given two states. Keep one.")
    words.finish()
    return given


def write(model: Any) -> bytes:
    """A discrete Bayesian or Markov network as a UAI file. Its names go in a comment at the end."""
    if isinstance(model, MarkovNetwork):
        kind = "MARKOV"
        factors = model.factors
    else:
        net = export.as_network(model, "UAI")
        export.check_tables(net, "UAI", net.all_variables)
        kind = "BAYES"
        factors = tuple(((*d.parents, name), export.full_table(net, name)) for name, d in net.distributions.items())
    states = {name: list(variable.states) for name, variable in model.all_variables.items()}
    ids = {name: str(i) for i, name in enumerate(states)}
    lines = [kind, str(len(ids)), " ".join(str(len(listed)) for listed in states.values()), str(len(factors))]
    lines += [" ".join([str(len(scope)), *map(ids.__getitem__, scope)]) for scope, _ in factors]
    for _, table in factors:
        lines += ["", str(table.size), *export.row_texts(table)]
    trailer = Trailer.of(model)
    trailer.names = list(ids) if any(name != i for name, i in ids.items()) else []
    trailer.states = {name: s for name, s in states.items() if repr(s) != repr(list(range(len(s))))}
    return export.encoded(lines + trailer.lines("#"))
