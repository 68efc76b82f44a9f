"""Rubin's rules, which combine the analyses of several imputations."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cgpdg.core.arguments import check_share
from cgpdg.core.errors import DataError, listing


def pool(estimates: Any, variances: Any, *, df: float = math.inf, level: float = 0.95) -> pd.DataFrame:
    """A frame with a row for each quantity: `estimate`, `std_error`, `df`, and the interval from `low` to `high`.

    `estimates` and `variances` (squared standard errors) have an entry for each imputation: a number, an array, or a
    Series or dict, whose names label the rows. `df` is the degrees of freedom that the analysis would have with no
    cell missing, such as rows less coefficients. Barnard and Rubin's rule keeps the pooled ones below it.

    >>> pool([1.0, 1.2, 0.8], [0.04, 0.04, 0.04]).round(3).to_dict("records")
    [{'estimate': 1.0, 'std_error': 0.306, 'df': 6.125, 'low': 0.256, 'high': 1.744}]
    """
    if not df > 0:
        raise DataError(f"df is {df!r}. Give a positive number, or leave it out for a large table.")
    check_share(level=level)
    values = _by_imputation(estimates, "estimates")
    spreads = _by_imputation(variances, "variances")
    if values.shape != spreads.shape:
        shapes = [" by ".join(map(str, frame.shape)) for frame in (values, spreads)]
        raise DataError(f"The estimates are {shapes[0]}, and the variances {shapes[1]}. Give one for each estimate.")
    if set(values.columns) == set(spreads.columns):
        spreads = spreads[values.columns]
    elif not any(isinstance(frame.columns, pd.RangeIndex) for frame in (values, spreads)):
        raise DataError(
            f"Only one of estimates and variances has {listing(set(values) ^ set(spreads))}. Name both alike."
        )
    if (spreads < 0).any(axis=None):
        raise DataError("A variance is negative. Give squared standard errors.")
    n = len(values)
    between = (1 + 1 / n) * values.to_numpy().var(axis=0, ddof=1)
    total = spreads.to_numpy().mean(axis=0) + between
    missing = between / np.maximum(total, np.finfo(float).tiny)  # the share of the variance that the gaps cause
    observed = (df + 1) / (df + 3) * df * (1 - missing) if math.isfinite(df) else math.inf
    with np.errstate(divide="ignore"):
        freedom = 1 / (np.square(missing) / (n - 1) + np.divide(1, observed))
    estimate = values.to_numpy().mean(axis=0)
    reach = np.where(freedom > 0, stdtrit(freedom, (1 + level) / 2), math.inf) * np.sqrt(total)
    columns = {"estimate": estimate, "std_error": np.sqrt(total), "df": freedom}
    return pd.DataFrame(columns | {"low": estimate - reach, "high": estimate + reach}, index=values.columns)


def _by_imputation(numbers: Any, what: str) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(numbers).astype(float)
    except (TypeError, ValueError):
        raise DataError(f"The {what} must be a number, or one flat list of numbers, for each imputation.") from None
    if len(frame) < 2:
        raise DataError(f"Pooling needs the {what} of at least 2 imputations, and there are {len(frame)}.")
    if len(bad := np.argwhere(~np.isfinite(frame.to_numpy()))):
        row, column = bad[0]
        raise DataError(
            f"The {what} of imputation {row} have no finite number for {frame.columns[column]!r}. Give one."
        )
    return frame
