"""Questions on a Dask frame: its rows are gathered by sequence, and each partition is answered by itself."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.errors import CellError, DataError
from cgpdg.sequence.time_order import find_column
from cgpdg.tables.frames import Frame
from cgpdg.tables.partitions import Stream

_PLACE = "\0place"
_ROWS_IN_A_PARTITION = 1 << 40


def in_turn(rows: Any) -> Stream:
    """The partitions as a stream, for one sequence that runs through them all."""
    return Stream(lambda: (partition.compute() for partition in rows.partitions))


def by_sequence(method: Callable[..., Any], rows: Any, by: Any, options: Mapping[str, Any]) -> Any:
    """A lazy frame of a method's `to_frame()`, or a lazy series of its log probabilities by sequence."""
    from dask.dataframe.utils import make_meta

    if by is None:
        raise DataError("A Dask frame is split by sequence. Name the column of sequences with by=, or call compute().")
    empty = make_meta(rows)
    by = find_column(Frame(empty), by, "by")
    job = partial(_answer, method, by, options)
    gathered = rows.map_partitions(_numbered, meta=_numbered(empty)).shuffle(by)
    return gathered.map_partitions(job, meta=job(_numbered(empty)), enforce_metadata=False)


def _numbered(part: pd.DataFrame, partition_info: dict[str, Any] | None = None) -> pd.DataFrame:
    """With each row's place in the whole, since a shuffle keeps no order."""
    first = (partition_info or {}).get("number", 0) * _ROWS_IN_A_PARTITION
    return part.assign(**{_PLACE: first + np.arange(len(part))})


def _answer(method: Callable[..., Any], by: Any, options: Mapping[str, Any], part: pd.DataFrame) -> Any:
    rows = part.sort_values(_PLACE).drop(columns=_PLACE)
    try:
        answer = method(rows, by=by, **options)
    except CellError as error:
        raise DataError(f"index {rows.index[error.row]}, column {error.column!r}: {error.cause}") from None
    if isinstance(answer, np.ndarray):
        return pd.Series(answer, pd.Index(rows[by].drop_duplicates()), name="log_prob")
    return answer.to_frame()
