"""Reading a column of times from numbers, dates or text."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.arrays import Array
from cgpdg.core.errors import CellError, DataError
from cgpdg.tables.frames import Frame, numbers

_DATE_TYPES = ("date", "datetime", "datetime64", "period")
_ISO_DATE = re.compile(r"\s*[12]\d{3}-(0[1-9]|1[0-2])(-\d\d([T ].*)?)?\s*")
_PERIODS = {  # as 2024Q1, Q1 2024 and 2024M01 are written, with the months in each
    re.compile(r"^(?P<year>[12]\d{3})[-/: ]?[Qq](?P<part>[1-4])$"): ("Q", 3),
    re.compile(r"^[Qq](?P<part>[1-4])[-/ ]?(?P<year>[12]\d{3})$"): ("Q", 3),
    re.compile(r"^(?P<year>[12]\d{3})[- ]?[Mm](?P<part>0?[1-9]|1[0-2])$"): ("M", 1),
}
_NAMED_MONTHS = ("%B %Y", "%B-%Y", "%Y %B", "%Y-%B")  # which pandas does not guess
MONTHS = 12


def times_of(frame: Frame, label: Any) -> Any:
    """A column as a pandas index of numbers, dates, periods or durations."""
    cells = pd.Index(frame.column(label) if label in frame.names else frame.rows.index)
    if isinstance(cells, pd.CategoricalIndex):
        cells = pd.Index(np.asarray(cells))
    if isinstance(cells.dtype, pd.ArrowDtype):
        cells = pd.Index(cells.array.__arrow_array__().to_pandas(date_as_object=False))
    _refuse_blanks(cells.isna(), label)
    if isinstance(cells, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return cells
    if cells.dtype.kind in "iu":
        return pd.Index(cells.to_numpy(np.int64))
    # A panel has each time in many rows, and text is slow to read.
    rows, cells = (slice(None), cells) if cells.dtype.kind == "f" else cells.factorize()
    if (values := numbers(np.asarray(cells))) is None:
        text = cells.astype(str).str.strip()
        _refuse_blanks(np.asarray(text == "")[rows], label)
        return (_dates(text, label) if (periods := _periods(text)) is None else periods)[rows]
    values = values[rows]
    _refuse_blanks(~np.isfinite(values), label)
    return pd.Index(values if (values % 1).any() or np.abs(values).max(initial=0) > 2**53 else values.astype(np.int64))


def kind_of_time(cells: Any) -> str | None:
    """By the first cell: "date", "period" for text such as 2024Q1, or None."""
    first = [] if cells.dtype.kind in "biuf" else cells[:1].tolist()
    if not first or not isinstance(first[0], str):
        return "date" if first and pd.api.types.infer_dtype(first) in _DATE_TYPES else None
    if _ISO_DATE.fullmatch(first[0]):
        return "date"
    return "period" if any(pattern.match(first[0].strip()) for pattern in _PERIODS) else None


def _refuse_blanks(is_blank: Array, label: Any) -> None:
    if is_blank.any():
        raise CellError(int(is_blank.argmax()), label, "the time is missing. Give the time of every row.")


def _periods(text: "pd.Index[Any]") -> pd.PeriodIndex | None:
    """Quarters or months, if all the text has one of their patterns."""
    for pattern, (frequency, length) in _PERIODS.items():
        if pattern.match(text[0]) and (fields := text.str.extract(pattern.pattern)).notna().all(axis=None):
            years = fields["year"].astype(int).to_numpy() - pd.Timestamp(0).year
            ordinals = years * (MONTHS // length) + fields["part"].astype(int).to_numpy() - 1
            return pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
    return None


def _dates(text: "pd.Index[Any]", label: Any) -> pd.DatetimeIndex:
    """Dates from text in one format, which must leave no doubt about the day and the month."""
    readings = []
    for form in _forms(text[0]):
        with suppress(ValueError):
            has_zone = pd.to_datetime(text[:1], format=form).tz is not None
            dates = pd.to_datetime(text, format=form, utc=has_zone, errors="coerce", cache=False)
            readings.append(pd.DatetimeIndex(dates))
    complete = [dates for dates in readings if not dates.hasnans]
    if complete and all(complete[0].equals(other) for other in complete[1:]):
        return complete[0]
    doubt = "could have the day or the month first" if complete else "are not all numbers, or dates in one format"
    row = 0 if complete or not readings else int(min((dates.isna() for dates in readings), key=np.sum).argmax())
    raise DataError(
        f"Column {label!r}: the times, such as {text[row]!r}, {doubt}. Write them as numbers or as 2024-01-31, or pass "
        "order=False to keep the table's order."
    )


def _forms(text: str) -> list[str]:
    """The formats that a date may have. May is its own abbreviation, so a month's name is tried both ways."""
    from pandas.tseries.api import guess_datetime_format

    if _ISO_DATE.fullmatch(text):
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore"):  # that the day cannot be first, or second
        guesses = [guess_datetime_format(text, dayfirst=dayfirst) for dayfirst in (False, not text[:4].isdigit())]
    forms = [*filter(None, guesses), *_NAMED_MONTHS]
    return sorted({re.sub("%[bB]", month, form) for form in forms for month in ("%b", "%B")})
