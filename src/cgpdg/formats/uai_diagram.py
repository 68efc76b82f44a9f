"""The UAI-style influence diagrams: a `.uai` file that begins with ID, and two more files of the same name.

The `.id` file has the kind of each variable and table. The `.pvo` file has blocks of variables, the latest in time
first. Nothing is forgotten.
"""

import os
import re
from pathlib import Path
from typing import Any

from cgpdg.core.file_access import read_text
from cgpdg.formats.diagrams import define_decision, define_utility
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import MEMORY_PER_BYTE, LineError, parsing
from cgpdg.formats.uai import Words, read_sizes, read_tables

_FIRST_WORD = re.compile(r"\s*+(?:#.*+\s*+)*+ID\b", re.IGNORECASE)


def is_diagram(text: str) -> bool:
    """Whether a `.uai` file is of this kind."""
    return bool(_FIRST_WORD.match(text))


def read(text: str, path: str | os.PathLike[str]) -> Any:
    """The diagram of the file at `path`. Its variables are "0", "1" and so on, and its utilities "u0", "u1"."""
    builder = NetworkBuilder()
    builder.remember = True
    words = Words(text)
    words.take(1, "its first word")
    sizes = read_sizes(words)
    names = [str(i) for i in range(len(sizes))]
    for name, size in zip(names, sizes, strict=True):
        builder.declare(words.line, name, range(size))
    tables = read_tables(words, builder, names)
    with parsing(beside := _beside(path, ".id")):
        words = Words(read_text(beside, memory_per_byte=MEMORY_PER_BYTE))
        variable_kinds = _kinds(words, len(names), "variable", "CD")
        table_kinds = _kinds(words, len(tables), "table", "PU")
        words.finish()
    with parsing(beside := _beside(path, ".pvo")):
        order = _order(read_text(beside, memory_per_byte=MEMORY_PER_BYTE), len(names))
    for (line, scope, table), kind in zip(tables, table_kinds, strict=True):
        if kind == "U":
            builder.declare(line, name := f"u{len(builder.variables) - len(names)}", None)
            define_utility(builder, line, name, scope, table.ravel())
        elif scope:
            builder.table(line, scope[-1], scope[:-1], table.ravel())
        else:
            raise LineError(line, "this table of probabilities is of no variable. Mark it U, or remove it.")
    known: list[str] = []
    for v in order:
        if variable_kinds[v] == "D":
            define_decision(builder, 0, names[v], known)
            known = []
        known.append(names[v])
    return builder.build()


def _beside(path: str | os.PathLike[str], extension: str) -> Path:
    stem = Path(path).with_name(re.sub(r"\.gz$", "", Path(path).name, flags=re.IGNORECASE))
    for beside in (stem.with_suffix(extension), stem.with_suffix(f"{extension}.gz")):
        if beside.expanduser().exists():
            return beside
    raise LineError(
        0, f"it is an influence diagram, which needs {stem.with_suffix(extension).name}. Put that beside it."
    )


def _kinds(words: Words, count: int, what: str, letters: str) -> list[str]:
    if (given := words.index(f"the number of {what}s")) != count:
        raise LineError(
            words.line, f"it has {given:,} {what}s, and the .uai file {count:,}. Check that they belong together."
        )
    kinds = [word.upper() for word in words.take(count, f"the kinds of the {what}s")]
    for kind in set(kinds) - set(letters):
        raise LineError(words.line, f"{kind[:40]!r} is no kind of {what}. Give {letters[0]} or {letters[1]}.")
    return kinds


def _order(text: str, n_variables: int) -> list[int]:
    """The variables from first to last in time. A block has only one kind, so where it ends does not matter."""
    words = Words(text.replace(";", " "))
    words.take(2, "the numbers of variables and of blocks")
    order = [words.index("a variable", n_variables) for _ in range(n_variables)]
    words.finish()
    if len(set(order)) < n_variables:
        raise LineError(0, f"it lacks the variable {min(set(range(n_variables)) - set(order))}. List each once.")
    return order[::-1]
