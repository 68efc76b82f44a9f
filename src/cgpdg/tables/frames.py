"""A user's table of any kind, seen as named columns, and new tables of the same kind."""

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.core.dates import DIGITS, as_dates, as_digits
from cgpdg.core.errors import DataError, listing
from cgpdg.core.names import repeats
from cgpdg.core.variables import Discrete, Variable
from cgpdg.tables.arrow import codes_of, dictionary_array, is_text, whole, without_views
from cgpdg.tables.filling import filled_arrow, filled_list, filled_pandas
from cgpdg.tables.numerals import EXACT, MISSING_MARKS, parsed

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_MASKED = pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray


class Frame:
    """A pandas, Polars or Arrow table, or a dict of columns."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows
        if isinstance(rows, Mapping):
            names = list(rows)
            self.n_rows = _length_of_columns(rows)
        elif isinstance(rows, pa.Table | pa.RecordBatch):
            names = rows.schema.names
            self.n_rows = rows.num_rows
        elif isinstance(rows, pd.DataFrame):
            names = rows.columns.tolist()
            self.n_rows = len(rows)
        elif is_polars(rows, "DataFrame"):
            names = rows.columns
            self.n_rows = len(rows)
        else:
            remedy = "Call its collect()" if hasattr(rows, "collect") else "To open a file, use cgpdg.read_table"
            raise DataError(
                f"The rows are a {type(rows).__name__}. Give a pandas, Polars or Arrow table, or a dict of "
                f"columns. {remedy}."
            )
        self.names: list[Any] = names
        if len(set(names)) < len(names):
            raise DataError(f"More than one column is named {listing(repeats(names))}. Rename or drop the repeats.")

    def cells(self, name: Any) -> Any:
        """A column as it is stored: a NumPy array, an Arrow array or a pandas `Categorical`."""
        if isinstance(column := self.rows[name], pd.Series | pd.Index):
            column = column.values if isinstance(column.dtype, np.dtype) else column.array
        if isinstance(column, pd.Categorical | pa.Array | pa.ChunkedArray):
            return column
        if isinstance(column, np.ndarray) and not np.ma.isMaskedArray(column):
            return column if column.dtype.kind in "biufO" else pd.Series(column).to_numpy(object)
        if isinstance(column, pd.arrays.ArrowExtensionArray | _MASKED):
            return column.__arrow_array__()
        if is_polars(column, "Series") and not column.dtype.is_object():
            return pa.chunked_array(column)
        return np.fromiter(column.tolist() if hasattr(column, "tolist") else column, object, self.n_rows)

    def lists(self) -> Mapping[Any, Sequence[Any]]:
        """The columns of a short table, as Python's objects."""
        if isinstance(self.rows, pd.DataFrame):
            if self.n_rows == 1:
                return {name: [self.rows.iat[0, i]] for i, name in enumerate(self.names)}
            return dict(zip(self.names, self.rows.to_numpy(object).T.tolist(), strict=True))
        if is_polars(self.rows, "DataFrame"):
            return dict(zip(self.names, zip(*self.rows.rows(), strict=True), strict=True))
        return {
            name: c if type(c := self.rows[name]) is list else whole(self.cells(name)).tolist() for name in self.names
        }

    def column(self, name: Any) -> Any:
        """A column as a pandas array, without a copy where that can be."""
        if isinstance(column := self.rows[name], pd.Series):
            return column.array
        cells = self.cells(name)
        if isinstance(cells, np.ndarray):
            return pd.Series(cells.tolist() if isinstance(column, Sequence) else cells, copy=False).array
        if isinstance(cells, pd.Categorical):
            return cells
        cells = without_views(cells)
        return cells.to_pandas().array if pa.types.is_dictionary(cells.type) else pd.arrays.ArrowExtensionArray(cells)

    def like(self, columns: Mapping[str, Any]) -> Any:
        """New columns for the same rows, as the kind of table that came in."""
        if isinstance(self.rows, pd.DataFrame):
            return pd.DataFrame(columns, index=self.rows.index, copy=False)
        if isinstance(self.rows, Mapping):
            return {name: np.asarray(column) for name, column in columns.items()}
        if isinstance(self.rows, pa.Table | pa.RecordBatch):
            return type(self.rows).from_pydict({name: _to_arrow(column) for name, column in columns.items()})
        return type(self.rows)([_to_polars(name, column) for name, column in columns.items()])

    def filled(self, fills: Mapping[Any, tuple[Bools, Any]]) -> Any:
        """The table with some cells replaced: for each column, where, and by what numbers or `States`."""
        columns = {name: self._filled(name, *fill) for name, fill in fills.items()}
        if isinstance(self.rows, Mapping):
            return {**self.rows, **columns}
        if isinstance(self.rows, pd.DataFrame):
            result = self.rows.copy(deep=not _COPIES_ON_WRITE)
            for name, column in columns.items():
                result[name] = column
            return result
        if not isinstance(self.rows, pa.Table | pa.RecordBatch):
            return type(self.rows)([columns.get(name, self.rows[name]) for name in self.names])
        cells = [columns.get(name, self.rows[name]) for name in self.names]
        fields = [field.with_type(column.type) for field, column in zip(self.rows.schema, cells, strict=True)]
        return type(self.rows).from_arrays(cells, schema=pa.schema(fields, self.rows.schema.metadata))

    def _filled(self, name: Any, where: Bools, values: Any) -> Any:
        column = self.rows[name]
        if isinstance(column, pd.Series):
            cells = filled_pandas(column.array, where, values)
            return pd.Series(cells, column.index, cells.dtype, column.name, copy=False)
        if isinstance(column, np.ndarray):
            return np.asarray(filled_pandas(self.column(name), where, values))
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return filled_arrow(column, where, values)
        if not is_polars(column, "Series"):
            return filled_list(self.cells(name), where, values)
        pl = sys.modules["polars"]
        if column.dtype.is_object():
            return pl.Series(column.name, filled_list(self.cells(name), where, values), pl.Object)
        cells = filled_arrow(column.to_arrow(), where, values)
        if not pa.types.is_dictionary(cells.type):
            return pl.Series(column.name, cells)
        if column.dtype == pl.Enum:
            return _enum(column.name, cells.indices, tuple(cells.dictionary.to_pylist()))
        return pl.Series(column.name, cells.dictionary).cast(column.dtype).gather(pl.Series(cells.indices))


def distinct(cells: Any) -> tuple[Ints, list[Any]]:
    """Each cell's position among the distinct values, or -1 if it is blank, and those values."""
    if isinstance(cells, pd.Categorical):
        return cells.codes, cells.categories.tolist()
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        coded = whole(cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode())
        return codes_of(coded), coded.dictionary.to_pylist()
    is_wrapped = type(cells) is pd.arrays.NumpyExtensionArray  # pandas 2 warns about its own wrapper
    positions, values = pd.factorize(np.asarray(cells) if is_wrapped else cells)
    return positions, values.tolist()


def numbers(cells: Any) -> Floats | None:
    """The cells as doubles with NaN for blanks, or `None` unless all are numbers or their text."""
    if isinstance(cells, pd.arrays.ArrowExtensionArray):
        cells = cells.__arrow_array__()
    elif type(cells) is pd.arrays.NumpyExtensionArray and cells.dtype.kind in "iuf":
        cells = np.asarray(cells)
    try:
        if isinstance(cells, np.ndarray) and cells.dtype == object:
            cells = pa.array(cells, from_pandas=True)  # NumPy would read the text 18_25 as 1825
        if isinstance(cells, pa.Array | pa.ChunkedArray):
            cells = whole(without_views(cells))
            if is_text(cells.type):
                is_missing = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING_MARKS, cells.type))
                if (cells := parsed(pc.if_else(is_missing, None, cells))) is None:
                    return None
            values: Floats = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            return values
        if cells.dtype.kind in "mMc" or (isinstance(cells, pd.Categorical) and cells.categories.dtype.kind == "O"):
            return None
        if isinstance(cells, np.ndarray):
            values = np.asarray(cells, np.float64)
        else:
            values = cells.to_numpy(np.float64, na_value=np.nan)
    except (ValueError, TypeError, OverflowError, NotImplementedError):
        return None
    return values


def column_of(variable: Variable, cells: Array) -> Any:
    """Coded cells as a new column: states as in `states_column`, dates as dates, and whole numbers as integers."""
    if isinstance(variable, Discrete):
        return states_column(variable, cells)
    if variable.dates:
        return as_digits(cells).astype(np.int64) if variable.dates == DIGITS else as_dates(cells)
    is_whole = variable.step and not variable.step % 1 and (np.abs(cells) < EXACT).all() and not (cells % 1).any()
    return cells.astype(np.int64) if is_whole else cells


def states_column(variable: Discrete, codes: Ints) -> Any:
    """States from their positions, with -1 for a blank: numbers as numbers, and text as categories."""
    kinds = set(map(type, variable.states))
    if kinds == {str}:
        return pd.Categorical.from_codes(codes, dtype=_categories(variable.states), validate=False)
    if len(kinds) > 1 or (states := np.array(variable.states)).dtype == object:
        return pd.Categorical.from_codes(codes, pd.Index(variable.states, dtype=object), validate=False)
    if codes.min(initial=0) >= 0:
        return states[codes]
    holder = states if kinds == {float} else pd.array(states)  # whole numbers stay whole
    return pd.api.extensions.take(holder, codes.astype(np.intp), allow_fill=True)


def new_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    """A pandas frame that takes its columns over."""
    return pd.DataFrame(columns, copy=False)


@lru_cache(4096)
def _categories(states: tuple[str, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(list(states))


def is_polars(value: Any, kind: str) -> bool:
    # Not by `isinstance`, since Polars may be unused, or half imported by the thread that writes.
    return any(base.__name__ == kind and base.__module__.startswith("polars.") for base in type(value).__mro__)


def _length_of_columns(columns: Mapping[Any, Any]) -> int:
    for name, column in columns.items():
        is_list = hasattr(column, "__getitem__") and hasattr(column, "__len__") and getattr(column, "ndim", 1) == 1
        if isinstance(column, str | bytes | Mapping) or not is_list:
            raise DataError(
                f"Column {name!r} is a {type(column).__name__}, not a list of cells. For one case, use query."
            )
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        pairs = listing((name, len(column)) for name, column in columns.items())
        raise DataError(f"The columns differ in length: {pairs}. Give each a cell for every row.")
    return max(lengths, default=0)


def _to_arrow(column: Any) -> pa.Array:
    """Categories become text, since Arrow and Polars cannot mix types."""
    if not isinstance(column, pd.Categorical):
        return pa.array(column)
    return dictionary_array(column.codes, pa.array(map(str, column.categories.tolist()), pa.string()))


def _to_polars(name: str, column: Any) -> Any:
    cells = column if isinstance(column, np.ndarray) else _to_arrow(column)
    if isinstance(cells, pa.DictionaryArray):
        return _enum(name, cells.indices, tuple(cells.dictionary.to_pylist()))
    return sys.modules["polars"].Series(name, cells)


def _enum(name: str, codes: pa.Array, labels: tuple[str, ...]) -> Any:
    return enum_labels(labels).gather(sys.modules["polars"].Series(codes)).alias(name)


@lru_cache(4096)
def enum_labels(labels: tuple[str, ...]) -> Any:
    pl = sys.modules["polars"]
    return pl.Series(labels, dtype=pl.Enum(list(dict.fromkeys(labels))))
