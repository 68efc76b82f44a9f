"""`predict`, `log_prob` and `impute` on a Dask frame: one task for each partition, and nothing run until asked.

Each task depends only on its partition, the model and a fixed seed, so Dask may run it again on another worker.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from cgpdg.core.errors import CellError, DataError
from cgpdg.core.extras import require
from cgpdg.core.variables import Variable
from cgpdg.tables.encoder import Table, Unknown
from cgpdg.tables.partitions import part_seed

_Job = Callable[..., Any]


class _InMemory(Protocol):
    """A model's methods for one partition."""

    @property
    def variables(self) -> Mapping[str, Variable]: ...
    @property
    def predict(self) -> _Job: ...
    @property
    def log_prob(self) -> _Job: ...
    @property
    def impute(self) -> _Job: ...
    def coded_table(self, rows: Any, unknown: Unknown) -> Table: ...


def predict(model: _InMemory, rows: Any, **options: Any) -> Any:
    """A lazy frame with the columns of `Predictions.to_frame`."""
    return _mapped(_predict, model, rows[_used(model, rows, options["unknown"])], options)


def log_prob(model: _InMemory, rows: Any, **options: Any) -> Any:
    """A lazy series of each row's log probability."""
    return _mapped(_log_prob, model, rows[_used(model, rows, options["unknown"])], options)


def impute(model: _InMemory, rows: Any, *, seed: int | None, **options: Any) -> Any:
    """The frame, lazily filled. Columns that may have gaps get types that hold whatever could fill them."""
    columns = _used(model, rows, options["unknown"])
    model.impute(make_meta(rows)[columns], seed=seed, **options)  # checks the options
    return _mapped(_impute, model, rows, options | {"columns": columns, "seed": part_seed(seed)})


def _used(model: _InMemory, rows: Any, unknown: Unknown) -> list[Any]:
    """The columns that are variables. The notice about the others is given here, once, and not by each worker."""
    return list(model.coded_table(make_meta(rows), unknown).columns.values())


def _mapped(job: _Job, model: _InMemory, rows: Any, options: dict[str, Any]) -> Any:
    # As a task of its own, the model goes to each worker once, and keeps there what it has compiled.
    shared = require("dask", "dask").delayed(_Shared(model, job, options), traverse=False, pure=False)
    return rows.map_partitions(_run, shared, meta=job(model, make_meta(rows), 0, **options), enforce_metadata=False)


class _Shared:
    """What all of a frame's tasks need, in a form that Dask does not look into."""

    def __init__(self, model: _InMemory, job: _Job, options: dict[str, Any]) -> None:
        self.model = model
        self.job = job
        self.options = options


def _run(part: pd.DataFrame, shared: _Shared, partition_info: dict[str, Any] | None = None) -> Any:
    number = (partition_info or {}).get("number", 0)
    try:
        return shared.job(shared.model, part, number, **shared.options)
    except CellError as error:
        place = f"partition {number}, index {part.index[error.row]}, column {error.column!r}"
        raise DataError(f"{place}: {error.cause}") from None


def _predict(model: _InMemory, part: pd.DataFrame, _: int, **options: Any) -> pd.DataFrame:
    frame: pd.DataFrame = model.predict(part, **options).to_frame()
    # Any partition may have an impossible row, which has no mode.
    nullable = {"i": "Int64", "b": "boolean"}
    return frame.astype({name: nullable[kind.kind] for name, kind in frame.dtypes.items() if kind.kind in nullable})


def _log_prob(model: _InMemory, part: pd.DataFrame, _: int, **options: Any) -> "pd.Series[Any]":
    return pd.Series(model.log_prob(part, **options), part.index, name="log_prob")


def _impute(model: _InMemory, part: pd.DataFrame, number: int, columns: list[Any], seed: int, **options: Any) -> Any:
    always_full = {name for name, kind in part.dtypes.items() if isinstance(kind, np.dtype) and kind.kind in "biu"}
    widened = Table(part[columns], model.variables).widened(set(columns) - always_full)
    result = part.copy()
    result[columns] = model.impute(widened, seed=part_seed(seed, number), **options)
    return result
