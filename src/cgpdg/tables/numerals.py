"""Numbers as people type them, with a decimal point or comma, and the marks for a missing cell."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from cgpdg.tables.arrow import all_bytes

MISSING_MARKS = frozenset({"", "na", "n/a", "#n/a", "<na>", "?", "nan", "null"})

_SPACES = " \u00a0\u202f"
_PLAIN = r"[-+]?(?:(?:[0-9]+{0}?[0-9]*|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf(?:inity)?))"
_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:[{1}][0-9]{{3}})+(?:{0}[0-9]*)?"

PLAIN = f"^{_PLAIN.format('[.]')}$"
"""A number as programs write it."""
NUMBER = {
    mark: f"^\u2212?(?:{_PLAIN.format(f'[{mark}]')}|{_GROUPED.format(f'[{mark}]', other + _SPACES)})$"
    for mark, other in (".,", ",.")
}
"""For each decimal mark, a number with or without marks between its thousands."""
AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
"""About one or about a thousand, according to the decimal mark."""
DECORATED = r"^(?:-?[$€£¥] ?-?[0-9][0-9.,]*|-?[0-9][0-9.,]*(?: ?[%$€£]| ?[a-zµ°][a-zCF]{0,3}|-)|\([0-9][0-9.,]*\))$"
"""A number with a unit or a currency, or a negative one as accountants write it."""

_EITHER = re.compile("|".join(NUMBER.values()))


def is_number(cell: str) -> bool:
    """Whether text is a number under either decimal mark."""
    return bool(_EITHER.match(cell))


def without_marks(cells: pa.Array) -> pa.Array:
    """Text with null for each mark of a missing value."""
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(sorted(MISSING_MARKS))), None, cells)


def _without_empty(cells: pa.Array) -> pa.Array:
    is_empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(is_empty, None, cells) if is_empty.true_count else cells


def own_mark(cells: pa.Array) -> str | None:
    """The decimal mark that a column's own numbers show, if they do."""
    point, comma = (count(pc.match_substring_regex(cells, NUMBER[mark])) for mark in ".,")
    if point == comma or 2 * max(point, comma) <= len(cells) - without_marks(cells).null_count:
        return None
    return "." if point > comma else ","


class DecimalMarks:
    """Finds each column's decimal mark: from its own numbers, or else from those of the other columns."""

    def __init__(self, head: Mapping[str, pa.Array], separator: str, given: str | None) -> None:
        self._head, self._separator, self._given = head, separator, given
        self._found: dict[str, str] = {}
        self._shown: set[str] | None = None

    def of(self, name: str, cells: pa.Array) -> str | None:
        """The mark of the column that these cells are from, or `None` if nothing has shown it so far."""
        if mark := self._given or self._found.get(name):
            return mark
        if b"," not in (text := all_bytes(cells)):
            if b"." not in text:
                return None
            if self._separator == ",":
                return self._found.setdefault(name, ".")
        if mark := own_mark(cells[:2000]) or own_mark(cells) or self._shared(cells):
            self._found[name] = mark
        return mark

    def _shared(self, cells: pa.Array) -> str | None:
        if self._shown is None:
            self._shown = {mark for column in self._head.values() if (mark := own_mark(column))}
        if len(self._shown) == 1:
            return next(iter(self._shown))
        # Semicolons are the separator of the countries that write a thousand as 1.000.
        no_doubt = not self._shown and self._separator != ";" and not count(pc.match_substring(cells, ","))
        return "." if no_doubt else None


def with_points(cells: pa.Array, mark: str) -> pa.Array:
    """The same text, but for numbers, which get a decimal point and lose the marks between their thousands."""
    bare = pc.replace_substring_regex(cells, f"[{',' if mark == '.' else '.'}{_SPACES}]", "")
    plain = pc.replace_substring(pc.replace_substring(bare, ",", "."), "\u2212", "-")
    return pc.if_else(pc.match_substring_regex(cells, NUMBER[mark]), plain, cells)


def parsed(cells: pa.Array) -> pa.Array | None:
    """Text as doubles with null or NaN for the missing, or `None` unless all of it is plain numbers."""
    for clear in (_without_empty, without_marks):
        try:
            clear(cells[:64]).cast(pa.float64())  # a failing cast is slow, so text gives up early
            return clear(cells).cast(pa.float64())
        except pa.ArrowInvalid:
            continue
    return None


def count(flags: pa.Array) -> int:
    """How many flags are true."""
    return int(flags.true_count)
