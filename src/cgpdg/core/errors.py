"""Every error and warning that cgpdg raises, and the wording that their messages share."""

import difflib
import sys
import warnings
from collections.abc import Iterable


class Error(Exception):
    """The base of every cgpdg error."""


class ModelError(Error, ValueError):
    """A model's structure or parameters are not valid."""


class DataError(Error, ValueError):
    """Evidence, a table or an argument does not fit the model."""


class UnknownNameError(DataError, KeyError):
    """A variable or a state was asked for that does not exist."""

    __str__ = Exception.__str__  # KeyError would quote the whole message


class CellError(DataError):
    """One cell of a table cannot be used. `row` counts from 0."""

    def __init__(self, row: int, column: str, cause: str) -> None:
        super().__init__(row, column, cause)
        self.row = row
        self.column = column
        self.cause = cause

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column!r}: {self.cause}"


class FileError(Error, ValueError):
    """A file cannot be read or written."""


class ImpossibleEvidenceError(DataError):
    """The evidence has probability zero under the model."""


class TooLargeError(Error, MemoryError):
    """A job would pass the memory limit or another stated limit."""


class MissingExtraError(Error, ImportError):
    """A feature needs an optional package that is not installed."""


class Notice(UserWarning):
    """Something about the input that the caller should know, though the answer stands."""


class ImpossibleRows(Notice):
    """Some rows of a table have probability zero. `rows` counts from 0."""

    def __init__(self, rows: list[int]) -> None:
        super().__init__(rows)
        self.rows = rows

    def __str__(self) -> str:
        return f"The evidence is impossible under the model in these rows, counted from 0: {listing(self.rows)}."


def notify(notice: Notice) -> None:
    """Issue a warning that points at the caller's own line."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cgpdg."):
        frame = frame.f_back
        level += 1
    warnings.warn(notice, stacklevel=level)


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Quote the first few items for a message."""
    items = list(items)
    shown = ", ".join(map(repr, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def unknown(value: object, kind: str, known: Iterable[object], place: str = "") -> UnknownNameError:
    """The error for a name that is not among `known`, with the nearest one as a hint."""
    known = list(known)
    spellings = {str(option).casefold(): option for option in known}
    nearest = difflib.get_close_matches(str(value).casefold(), spellings, n=1)
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    options = f" The {kind}s are {listing(known)}." if known else ""
    return UnknownNameError(f"{place}{': ' if place else ''}{value!r} is not a {kind}.{hint}{options}")
