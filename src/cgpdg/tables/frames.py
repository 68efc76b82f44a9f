"""A user's table of any kind, seen as named columns, and new tables of the same kind."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from cgpdg.arrays import Array, Bools, Floats, Ints
from cgpdg.errors import DataError, listing
from cgpdg.variables import Discrete


class Frame:
    """A pandas, Polars or Arrow table, or a dict of columns."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows
        if isinstance(rows, Mapping):
            rows = _from_columns(rows)
        elif isinstance(rows, pd.DataFrame) and rows.columns.has_duplicates:
            repeated = [name for name, count in Counter(rows.columns).items() if count > 1]
            raise DataError(f"More than one column is named {listing(repeated)}. Rename or drop the repeats.")
        try:
            self.frame = nw.from_native(rows, eager_only=True)
        except TypeError:
            raise DataError(
                f"The rows are a {type(rows).__name__}. Give a pandas, Polars or Arrow table, or a dict of "
                "columns. To open a file, use cgpdg.read_table."
            ) from None
        self.names: list[Any] = list(self.frame.columns)
        self.n_rows = len(self.frame)

    def column(self, name: Any) -> Any:
        """A column as a pandas array, without a copy where that can be."""
        native = self.frame.to_native()
        if isinstance(native, pd.DataFrame):
            return native[name].array
        column = self.frame.get_column(name)
        if column.dtype == nw.Object:
            return pd.array(column.to_list(), dtype=object)
        return pd.arrays.ArrowExtensionArray(column.to_arrow())

    def like(self, columns: Mapping[str, Any]) -> Any:
        """New columns for the same rows, as the kind of table that came in."""
        native = self.frame.to_native()
        if isinstance(self.rows, Mapping):
            return {name: np.asarray(column) for name, column in columns.items()}
        if isinstance(native, pd.DataFrame):
            return pd.DataFrame(columns, index=native.index, copy=False)
        table = pa.table(
            {name: pa.array(column, from_pandas=not _is_float(column)) for name, column in columns.items()}
        )
        return nw.from_arrow(table, backend=self.frame.implementation).to_native()

    def filled(self, fills: Mapping[Any, tuple[Bools, Array]]) -> Any:
        """The table with some cells replaced: for each column, where and by what."""
        columns = {name: _filled(pd.Series(self.column(name), copy=False), *fill) for name, fill in fills.items()}
        native = self.frame.to_native()
        if isinstance(self.rows, Mapping):
            return {**self.rows, **{name: _as_given(self.rows[name], new) for name, new in columns.items()}}
        if isinstance(native, pd.DataFrame):
            result = native.copy()
            for name, new in columns.items():
                result[name] = new.set_axis(native.index)
            return result
        if not columns:
            return native
        new_frame = nw.from_native(self.like({name: new.array for name, new in columns.items()}), eager_only=True)
        kept = (nw.Categorical, nw.Enum)
        return self.frame.with_columns(
            new_frame[name].cast(nw.Categorical) if isinstance(self.frame.schema[name], kept) else new_frame[name]
            for name in columns
        ).to_native()


def distinct(cells: Any) -> tuple[Ints, list[Any]]:
    """Each cell's position among the distinct values, or -1 if it is blank, and those values."""
    if isinstance(cells, pd.Categorical):
        return cells.codes, cells.categories.tolist()
    positions, values = cells.factorize()
    return positions, values.tolist()


def numbers(cells: Any) -> Floats | None:
    """The cells as doubles with NaN for blanks, or `None` unless all are numbers or their text."""
    try:
        values: Floats = cells.to_numpy(np.float64, na_value=np.nan)
    except (ValueError, TypeError):
        return None
    return values if cells.dtype.kind not in "mM" else None


def states_column(variable: Discrete, codes: Ints) -> Any:
    """States from their positions, with -1 for a blank: numbers as numbers, and text as categories."""
    kinds = set(map(type, variable.states))
    if len(kinds) == 1 and kinds != {str}:
        return pd.api.extensions.take(np.array(variable.states), codes.astype(np.intp), allow_fill=True)
    categories = pd.Index(variable.states, dtype=None if kinds == {str} else object)
    return pd.Categorical.from_codes(codes, categories, validate=False)


def new_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    """A pandas frame that takes its columns over."""
    return pd.DataFrame(columns, copy=False)


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    for name, column in columns.items():
        if isinstance(column, str | Mapping) or not hasattr(column, "__len__"):
            raise DataError(f"Column {name!r} is {column!r}, not a list of cells. For one case, use query.")
    if len({len(column) for column in columns.values()}) > 1:
        lengths = listing((name, len(column)) for name, column in columns.items())
        raise DataError(f"The columns differ in length: {lengths}. Give each a cell for every row.")
    return pd.DataFrame({name: pd.Series(column).reset_index(drop=True) for name, column in columns.items()})


def _is_float(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind == "f"


def _as_given(old: Any, new: "pd.Series[Any]") -> Any:
    if isinstance(old, pd.Series):
        return new.set_axis(old.index)
    return new.to_numpy() if isinstance(old, np.ndarray) else new.tolist()


def _filled(column: "pd.Series[Any]", where: Bools, values: Array) -> "pd.Series[Any]":
    """Write values into a copy of a column, keeping its type if that can hold them."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(pd.Index(pd.unique(values)).difference(dtype.categories, sort=False))
    elif isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        return _filled(column.astype(pd.ArrowDtype(dtype.pyarrow_dtype.value_type)), where, values)
    elif pd.api.types.is_string_dtype(column) and dtype != np.object_:
        values = values.astype(str)
    elif column.isna().all() and (values.dtype == object or dtype.kind != "f"):
        return _put(pd.Series([None] * len(column), dtype=object), where, values).infer_objects()
    elif dtype.kind in "iuf":
        converted = pd.to_numeric(values, errors="coerce")
        if np.isnan(converted).any():
            return _put(column.astype(object), where, values)
        values = converted
        if dtype.kind == "f":
            values = pd.Series(values).astype(dtype).to_numpy()
        elif (values % 1).any():
            column = column.astype("float64")
    return _put(column, where, values)


def _put(column: "pd.Series[Any]", where: Bools, values: Array) -> "pd.Series[Any]":
    cells = column.array.copy()
    cells[where] = values
    return pd.Series(cells, dtype=column.dtype, copy=False)
