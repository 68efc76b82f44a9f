"""Where a table starts among a file's first records, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from cgpdg.core.variables import Matcher
from cgpdg.tables.numerals import MISSING_MARKS, is_number

Record = tuple[int, list[str]]
"""The line that a record starts on, counted from 1, and its cells."""

_MOST_ABOVE = 30  # records above the header


@dataclass(frozen=True)
class Heading:
    """`names` has "" for a column without one. `body` is the position of the first record of data."""

    names: list[str]
    has_header: bool
    body: int
    doubtful: list[int]
    """The lines above the table that were skipped though they could be data."""


def find_heading(records: list[Record], variables: Collection[str], header: bool | None) -> Heading:
    """Find the header among records that are not blank. `header` says whether there is one, if that is known."""
    rows = [cells for _, cells in records]
    top = None if header is False else _naming_variables(rows, variables)
    if top is not None:
        return Heading(rows[top], True, top + 1, [])
    width = _usual_width(rows)
    start = next((i for i, row in enumerate(rows) if not _is_preamble(row, width)), 0)
    above = range(start, min(start + _MOST_ABOVE, len(rows)))
    # Titles and names of groups of columns look like headers too, but have fewer cells.
    named = [] if header is False else list(takewhile(lambda i: _could_be_header(rows[i], rows[i + 1 :]), above))
    top = max(named, key=lambda i: _n_filled(rows[i][1:]), default=None)
    if named and not any(map(is_number, rows[min(named[-1] + 1, len(rows) - 1)])):  # rows of words look like headers
        top = next((i for i in named if 2 * _n_filled(rows[i]) + bool(rows[i][-1]) > max(width, 3)), top)
    if top is not None and len(named) < len(rows) - start and width > 1 and not any(rows[top][1:]):
        start = top + 1
        top = None
    if top is None and header:
        top = start
    if top is None:
        return Heading([""] * width, False, start, [line for line, _ in records[:start]])
    doubtful = [records[i][0] for i in range(start, top) if _n_filled(rows[i]) > 1]
    return Heading(rows[top], True, top + 1, doubtful)


def _naming_variables(rows: list[list[str]], variables: Collection[str]) -> int | None:
    """The first of the rows that name most variables."""
    if not variables:
        return None
    matcher = Matcher(variables)
    found = [len({matcher.find(cell) for cell in row} - {None}) for row in rows[:_MOST_ABOVE]]
    best = max(range(len(found)), key=lambda i: (found[i], len(rows[i]) > 1, _n_filled(rows[i]) > 1))
    # A state can be spelled like a variable, so a match below a row of data or a full header counts for less.
    if any(
        len(row) == len(rows[best]) and _n_filled(row) >= _n_filled(rows[best]) > found[best] for row in rows[:best]
    ):
        return None
    return best if found[best] else None


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if not row[0].startswith("#")) or Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def _is_preamble(row: list[str], width: int) -> bool:
    """Whether a row above the table is a title or a comment. Any other row of the wrong width is an error."""
    if row[0].startswith(("#", "sep=")) and (len(row) != width or row[0].startswith(("# ", "sep="))):
        return len(row) != width or (width > 1 and not any(row[1:]))
    return len(row) != width and (len(row) == 1 or 2 * _n_filled(row) <= width)


def _could_be_header(row: list[str], below: list[list[str]]) -> bool:
    """Each cell votes: a number or a value that recurs is data, and a word unlike the cells below it is a name."""
    if len(row) > 2 and row in ([str(i) for i in range(len(row))], ["", *map(str, range(len(row) - 1))]):
        return row not in below  # as pandas names the columns of an array
    if _has_years(row) and below and not any(map(_has_years, below[:3])):
        return True
    votes = 0
    for i, cell in enumerate(row[:200]):
        if not cell or is_number(cell):
            votes -= 2 * bool(cell)
            continue
        column = [other[i] for other in below if len(other) == len(row) and other[i].casefold() not in MISSING_MARKS]
        if cell in column or cell == "?":
            votes -= 1
        elif cell.casefold() in MISSING_MARKS:
            continue
        elif 2 * sum(map(is_number, column[:20])) > len(column[:20]):
            votes += 2
        elif column and 2 * len(set(column)) <= len(column):
            votes += 1
    return votes >= 0


def _has_years(row: list[str]) -> bool:
    """Whether a row's only numbers are rising years, after a name, as in `country,2019,2020`."""
    years = list(filter(is_number, row))
    are_years = len(years) > 1 and all(re.fullmatch("(19|20)[0-9][0-9]", year) for year in years)
    return are_years and years == sorted(set(years)) and not is_number(row[0])


def _n_filled(row: list[str]) -> int:
    return sum(map(bool, row))
