"""Which words of a text file, such as NA, mark a missing cell, and which are values."""

from collections import Counter
from collections.abc import Collection
from itertools import product

import numpy as np
import pyarrow as pa

from cgpdg.core.arrays import Bools
from cgpdg.core.errors import CellError, listing
from cgpdg.tables.arrow import rows_among, with_nulls
from cgpdg.tables.numerals import MISSING_MARKS, TRUTHS

WORDS = ["".join(cases) for word in MISSING_MARKS for cases in product(*({c, c.upper()} for c in word)) if cases]
_STATA = [".", *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")]
_PROGRAMS_WRITE = ("#N/A", "<NA>", "NaN")
_REMEDY = "say which words mark a missing cell: --missing NA or, for none, --missing '' (missing=[...] in Python)"

Mark = tuple[str, bool]
"""A word, and whether it is in quotes."""


class Marks:
    """One column's words that may be gaps. `given` are those that the user named, and `values` those that are not."""

    def __init__(self, name: str, given: Collection[str] | None, is_quoted: bool) -> None:
        self.name = name
        self.given = given
        self.is_quoted = is_quoted
        self.is_text = self.has_empty = self.has_states = False
        self.first_rows: dict[Mark, int] = {}
        self.neighbours: set[str] = set()
        self.values: set[Mark] = set()
        self.taken: Counter[str] = Counter()

    def among_numbers(self, cells: pa.Array, quoted: Bools | None, start: int) -> pa.Array:
        """The cells with null for every mark, since none can be a number. The marks are noted."""
        rows, words, codes = rows_among(cells, [*WORDS, *_STATA, *(self.given or ())])
        self.has_empty |= cells.null_count > 0
        keys = 2 * codes + (0 if quoted is None else quoted[rows])
        for key, first in zip(*np.unique(keys, return_index=True), strict=True):
            self.first_rows.setdefault((words[key // 2], bool(key % 2)), start + int(rows[first]))
        return with_nulls(cells, rows)

    def among_words(self, cells: pa.Array, quoted: Bools | None, start: int) -> pa.Array:
        """The cells with null for the marks that are not values, which are counted."""
        rows, words, codes = rows_among(cells, [*WORDS, *(self.given or ())])
        if self.given is not None:
            for i, word in enumerate(words if self.has_states else ()):
                if word not in self.given and (word, False) not in self.values:
                    cause = f"{word!r} is neither a state nor among the marks for a missing cell. Add it to those."
                    raise CellError(start + int(rows[codes == i][0]), self.name, cause)
            rows = rows[np.array([word in self.given for word in words], bool)[codes]]
        elif len(rows):
            is_value = np.array([[(word, in_quotes) in self.values for in_quotes in (False, True)] for word in words])
            if quoted is not None:  # as R writes a gap: bare, where values are quoted
                is_value[:, 0] &= not self.is_quoted and not quoted[rows].any()
            is_gap = ~is_value[codes, 0 if quoted is None else quoted[rows].astype(np.intp)]
            rows = rows[is_gap]
            self.taken += Counter(dict(zip(words, np.bincount(codes[is_gap]).tolist(), strict=False)))
        return with_nulls(cells, rows)


def settle(columns: list[Marks]) -> list[str]:
    """Decide the marks among words, from how the whole file writes its gaps. Gives a notice on each that is kept."""
    sure = {mark for column in columns if not column.is_text for mark in column.first_rows}
    has_other_gaps = bool(sure) or any(column.has_empty for column in columns)
    notices = []
    for column in (column for column in columns if column.is_text and column.given is None):
        for (word, is_quoted), row in column.first_rows.items():
            is_bare = not is_quoted and (column.is_quoted or (word, True) in column.first_rows)
            if word not in WORDS or is_bare or (word in _PROGRAMS_WRITE and not is_quoted):
                continue
            blends_in = _blends_in(word, column.neighbours, (word, is_quoted) in sure)
            if (word, is_quoted) not in sure and (is_quoted or has_other_gaps):
                column.values.add((word, is_quoted))
                if not blends_in:
                    reason = "it is quoted" if is_quoted else "the file marks its gaps otherwise"
                    notices.append(f"{word!r} is a value in column {column.name!r}, as {reason}. If not, {_REMEDY}.")
            elif blends_in:
                others = listing(sorted(column.neighbours), 3)
                raise CellError(
                    row, column.name, f"{word!r} could be a gap, or a value like {others}. To go on, {_REMEDY}."
                )
    return notices


def taken_as_missing(columns: list[Marks]) -> str:
    """A notice that counts the words that were not kept, if there were any."""
    counts = [f"{n:,} of {word!r} in {column.name!r}" for column in columns for word, n in column.taken.items()]
    shown = ", ".join(counts[:12]) + ", and others" * (len(counts) > 12)
    return shown and f"these cells count as missing: {shown}. If they are values, {_REMEDY}."


def _blends_in(word: str, neighbours: Collection[str], is_gap_elsewhere: bool) -> bool:
    """Whether a word is shaped like most others in its column: NA like EU and APAC, or Na and Null like K and Smith."""
    if not word.isalpha():
        return False
    if word.istitle():
        alike = [other for other in neighbours if other[0].isupper() and not other[1:].isupper()]
    else:
        longest = 5 if word == "NA" and not is_gap_elsewhere else 2
        codes = [other for other in neighbours if other.isalpha() and len(word) == 2 <= len(other) <= longest]
        alike = [other for other in codes if other == (other.upper() if word.isupper() else other.lower())]
    return 2 * sum(other.casefold() not in TRUTHS for other in alike) >= max(len(neighbours), 1)
