"""A date or a time as a number: the days since 1970 began, in UTC where it has a zone."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Array, Floats
from cgpdg.core.errors import DataError

ISO = "iso"
"""The form of a column of dates or times proper, or of text such as 2024-01-31."""
DIGITS = "%Y%m%d"
"""The form of a column of numbers such as 20240131."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = 86_400  # seconds
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 and 9999
_EIGHT_DIGITS = 10**7


def day_number(cell: object, form: str = ISO) -> float:
    """The number of a date or a time, which as text has this `strftime` form or ISO's.

    A number of eight digits is a date as in 20240131, and a smaller one is a number of days already.
    """
    moment = cell.astype("datetime64[us]").item() if isinstance(cell, np.datetime64) else cell
    with suppress(ValueError, OverflowError):
        if isinstance(cell, Real) and _FIRST_DAY <= float(cell) <= _LAST_DAY:
            return float(cell)
        if isinstance(cell, Real) and float(cell) >= _EIGHT_DIGITS and float(cell).is_integer():
            moment = datetime.strptime(f"{float(cell):.0f}", DIGITS)
        elif isinstance(cell, str):
            moment = _parsed(cell.strip(), form)
    if not isinstance(moment, date):
        example = "2024-01-31" if form == ISO else date(2024, 1, 31).strftime(form)
        raise DataError(f"{cell!r} is not a date. Give one such as {example}, or leave the cell empty.")
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)


def _parsed(text: str, form: str) -> datetime:
    with suppress(ValueError):
        return datetime.strptime(text, form)
    return datetime.fromisoformat(text)


def as_dates(days: ArrayLike) -> Array:
    """Numbers of days as NumPy's times, to the second."""
    seconds = np.round(np.clip(np.asarray(days, np.float64), _FIRST_DAY, _LAST_DAY) * _DAY)
    moments = np.where(
        np.isnan(seconds), np.datetime64("NaT", "s"), np.nan_to_num(seconds).astype(np.int64).astype("datetime64[s]")
    )
    return moments.astype("datetime64[us]")  # which every kind of table holds


def as_digits(days: Floats) -> Floats:
    """Whole numbers of days as in 20240131."""
    dates = as_dates(days).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    years, month = np.divmod(months.astype(np.int64), 12)
    return np.where(np.isnan(days), np.nan, 1e4 * (1970 + years) + 100 * (1 + month) + 1 + (dates - months).astype(int))


def date_text(days: float, step: float) -> str:
    """One date in ISO's form, with its time unless the `step` is a day or more."""
    moment = as_dates(np.round(days) if step >= 1 else days)
    return str(moment.astype("datetime64[D]" if step >= 1 else "datetime64[s]")).replace("T", " ")


def given_date_text(number: float) -> str:
    """A date that was given as a number, with its time only if it has one."""
    days = day_number(number)
    return date_text(days, step=0 if days % 1 else 1)
