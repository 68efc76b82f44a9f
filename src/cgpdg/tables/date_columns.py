"""Columns of dates: the forms that their cells fit, their numbers of days, and new cells like the others."""

import re
import warnings
from collections import Counter
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from cgpdg.core.arrays import Array, Floats
from cgpdg.core.dates import DIGITS, ISO, as_dates, as_digits
from cgpdg.tables.filling import States

_PARTS = re.compile(r"(\d+)([-/.])\d+\2(\d+)(?:([ T])\d+:\d+(:\d+)?(\.\d+)?( ?[AP]M)?)?", re.IGNORECASE)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
NAMED_MONTH = re.compile(rf"(?:\d\d?([- /]){_MONTH}\1|{_MONTH} \d\d?(,? ))(\d{{4}}|\d\d)", re.IGNORECASE)
"""A date such as 31-Jan-24, 31 January 2024 or Jan 31, 2024."""
_ZONE = re.compile(r"(?P<clock>.*\d:\d\d(?:\.\d+)?)(?P<zone> ?(?:Z|[+-]\d\d(?::?\d\d)?))")
_NUMERIC_FIELD = re.compile(r"%[YymdHIMSf]")
_LIKELY_DIGITS = 18000101, 21991231
_EXAMPLES = 5000
_SPELLINGS = 1000  # distinct cells, enough to reach a day and a month of one digit


def date_forms(cells: list[Any]) -> dict[str, bool]:
    """Each form that all these distinct cells have, and whether under it any has a time of day."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not all(isinstance(cell, str | date | np.datetime64) for cell in cells):
        return {}
    found = {form: day_numbers(np.array(cells, object), form) for form in (_candidates(texts[0]) if texts else [ISO])}
    return {form: bool((days % 1).any()) for form, days in found.items() if days is not None}


def digit_forms(values: Floats) -> dict[str, bool]:
    """As `date_forms`, for rising numbers."""
    is_likely = _LIKELY_DIGITS[0] <= values[0] and values[-1] <= _LIKELY_DIGITS[1]
    return {DIGITS: False} if is_likely and day_numbers(values, DIGITS) is not None else {}


def _candidates(text: str) -> list[str]:
    if named := NAMED_MONTH.fullmatch(text):
        mark, comma, last = named.groups()
        year = "%Y" if len(last) == 4 else "%y"
        return [f"%d{mark}{month}{mark}{year}" if mark else f"{month} %d{comma}{year}" for month in ("%b", "%B")]
    if not (parts := _PARTS.fullmatch(text)) or (len(parts[1]) == 4 and parts[2] == "-" and not parts[7]):
        return [ISO]
    first, mark, last, space, seconds, fraction, half = parts.groups()
    year = "%Y" if len(last) == 4 else "%y"
    day_first = [("%d", "%m", year)]
    orders = [("%Y", "%m", "%d")] if len(first) == 4 else day_first if mark == "." else [("%m", "%d", year), *day_first]
    clock = f"{space}{'%I' if half else '%H'}:%M{':%S' * bool(seconds)}{'.%f' * bool(fraction)}" if space else ""
    return [mark.join(order) + clock + (f"{half[:-2]}%p" if half else "") for order in orders]


def day_numbers(cells: Any, form: str) -> Floats | None:
    """A column's numbers of days, with NaN for blanks, or `None` unless all its cells plainly have this form."""
    column = cells.to_pandas() if isinstance(cells, pa.Array) else pd.Series(cells)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    with suppress(ValueError, TypeError, OverflowError):
        if column.dtype.kind in "iuf":
            if form != DIGITS or not column.dropna().between(10**7, 10**8).all():
                return None
            column = column.astype("Int64").astype("string")
        moments = pd.to_datetime(column, format="ISO8601" if form == ISO else form, utc=True).dt.tz_localize(None)
        if moments.isna().sum() == column.isna().sum():
            days: Floats = (moments.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
            return days
    return None


def dates_like(cells: Any, days: Floats, form: str) -> Array | States:
    """New cells for a pandas array of dates, whether that holds times, date objects, text or numbers."""
    if cells.dtype.kind == "M":
        return as_dates(days)
    examples = [cell for cell in cells[~cells.isna()][:_EXAMPLES].tolist() if cell != ""]
    if not any(isinstance(cell, str | date) for cell in examples) and (examples or form == DIGITS):
        return as_digits(np.round(days))
    distinct, codes = np.unique(days, return_inverse=True)
    moments = as_dates(distinct)
    if any(type(cell) is date for cell in examples):
        return States(as_dates(np.round(distinct)).astype("datetime64[D]").astype(object), codes)
    if own := next((cell for cell in examples if isinstance(cell, datetime)), None):
        zoned = pd.DatetimeIndex(moments).tz_localize("UTC").tz_convert(own.tzinfo)
        return States(zoned.to_pydatetime(), codes)
    texts = list(dict.fromkeys(cell.strip() for cell in examples if isinstance(cell, str)))[:_SPELLINGS]
    is_iso = form == ISO or (texts and day_numbers(np.array(texts[:1], object), ISO) is not None)
    if is_iso and not texts and (days % 1).any():
        return States(moments.astype("datetime64[s]").astype(str).astype(object), codes)
    return States(np.array(_spelled(texts, moments, None if is_iso else form), object), codes)


def _spelled(examples: list[str], moments: Array, form: str | None) -> list[str]:
    """Times in UTC, with the examples' commonest zone, their leading zeros and, unless it is given, their form."""
    zoned = list(map(_ZONE.fullmatch, examples))
    zone = Counter(match["zone"] if match else "" for match in zoned).most_common(1)[0][0] if examples else ""
    clocks = [match["clock"] if match else cell for match, cell in zip(zoned, examples, strict=True)]
    local = pd.DatetimeIndex(moments) + pd.Timedelta(pd.Timestamp(f"2000-01-01T00:00{zone}").utcoffset() or 0)
    form = form or _date_format(clocks)
    fields = _NUMERIC_FIELD.findall(form)
    numerals = [found for cell in clocks if len(found := re.findall(r"\d+", cell)) == len(fields)]
    widths = {field: min(len(found[i]) for found in numerals) for i, field in enumerate(fields) if numerals}
    texts = local.strftime(form).tolist()
    if widths:
        texts = [_narrowed(text, widths) for text in texts]
    return [text + zone for text in texts]


def _narrowed(text: str, widths: dict[str, int]) -> str:
    """A date without the zeros that its column leaves out: those before a numeral, or after a fraction of a second."""
    parts = re.split(r"(\d+)", text)
    parts[1::2] = [
        digits[:width] if field == "%f" else digits.lstrip("0").zfill(width)
        for digits, (field, width) in zip(parts[1::2], widths.items(), strict=True)
    ]
    return "".join(parts)


def _date_format(examples: list[str]) -> str:
    """The form that fits most of the examples."""
    with warnings.catch_warnings(action="ignore"):  # pandas warns of a day that comes first
        forms = [guess_datetime_format(cell, dayfirst=first) for first in (False, True) for cell in examples[:5]]
    fits = {
        form: len(pd.to_datetime(examples, format=form, errors="coerce", utc=True).dropna()) for form in forms if form
    }
    return max(fits, key=lambda form: fits[form], default="%Y-%m-%d")
