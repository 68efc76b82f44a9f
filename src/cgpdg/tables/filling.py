"""New values written into a copy of a column, which keeps its type wherever that can hold them.

The values are an array of numbers, or `States`.
"""

import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from cgpdg.core.arrays import Array, Bools, Ints
from cgpdg.core.variables import spelling
from cgpdg.tables.arrow import codes_of, dictionary_array, is_text, whole, without_views
from cgpdg.tables.numerals import EXACT
from cgpdg.tables.styles import spelled_like

_TRUTHS = {"true": 1, "false": 0}


class States(NamedTuple):
    """The values `options[codes]`. A column is widened to hold all the options, used or not."""

    options: Array
    codes: Ints


def filled_pandas(cells: Any, where: Bools, values: Array | States) -> Any:
    """A pandas array, filled."""
    if isinstance(cells, pd.Categorical) and (known := _positions(values, cells.categories.tolist())) is not None:
        return pd.Categorical.from_codes(_put(cells.codes, where, known), dtype=cells.dtype, validate=False)
    if isinstance(cells, pd.arrays.ArrowExtensionArray) and is_text((text := cells.__arrow_array__()).type):
        return pd.array(_filled_text(text, where, values), cells.dtype)
    cells, options = _widened(cells, values.options if isinstance(values, States) else values)
    cells = cells.copy()
    if where.any():
        cells[where] = options.take(values.codes) if isinstance(values, States) else options
    return cells


def filled_arrow(cells: pa.Array | pa.ChunkedArray, where: Bools, values: Array | States) -> pa.Array:
    """An Arrow array, filled."""
    kind = cells.type
    is_coded = pa.types.is_dictionary(cells.type)
    if is_text(kind):
        return _filled_text(cells, where, values)
    if is_coded and (known := _positions(values, (cells := whole(cells)).dictionary.to_pylist())) is not None:
        codes = _put(codes_of(cells), where, known)
        return dictionary_array(codes, cells.dictionary, kind.ordered).cast(kind)
    plain = without_views(cells)
    new = filled_pandas(plain.to_pandas().array if is_coded else pd.arrays.ArrowExtensionArray(plain), where, values)
    try:
        result = pa.array(new)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Arrow cannot mix numbers and words
        result = pa.array([None if pd.isna(cell) else _text(cell) for cell in new], pa.string())
    result = whole(result)
    if is_coded and pa.types.is_dictionary(result.type):
        index = max(kind.index_type, result.type.index_type, key=lambda integer: integer.bit_width)
        labels = result.dictionary.cast(kind.value_type) if is_text(kind.value_type) else result.dictionary
        return pa.DictionaryArray.from_arrays(result.indices.cast(index), labels, ordered=kind.ordered)
    return result


def filled_list(cells: Array, where: Bools, values: Array | States) -> list[Any]:
    """The cells of a list, filled."""
    objects = cells.astype(object)
    objects[where] = values.options[values.codes] if isinstance(values, States) else values
    return list(objects)


def _positions(values: Array | States, categories: list[Any]) -> Ints | None:
    """The values as codes of a column's categories, if all are among them."""
    if not isinstance(values, States):
        return None
    position = {category: i for i, category in enumerate(categories)}
    found = [position.get(option, -1) for option in values.options]
    return None if -1 in found else np.array(found, np.int32).take(values.codes)


def _put(codes: Ints, where: Bools, new: Ints) -> Ints:
    codes = codes.copy()
    if (rows := np.flatnonzero(where)).size:
        codes[rows] = new
    return codes


def _filled_text(cells: pa.Array | pa.ChunkedArray, where: Bools, values: Array | States) -> pa.Array:
    plain = whole(without_views(cells))
    if isinstance(values, States):
        options = pa.array(list(map(_text, values.options)), plain.type)
        codes = values.codes
    else:
        options = spelled_like(plain, values).cast(plain.type)
        codes = np.arange(len(values))
    index = _put(np.arange(len(cells)), where, len(cells) + codes.astype(np.intp))
    return pa.concat_arrays([plain, options]).take(index).cast(cells.type)


def _widened(cells: Any, options: Array) -> tuple[Any, Any]:
    """The cells and the options, as pandas arrays of one type."""
    dtype = cells.dtype
    kind = getattr(cells.dtype, "pyarrow_dtype", None)
    if kind is not None and pa.types.is_dictionary(kind):
        cells, dtype, kind = pd.array(cells.__arrow_array__().to_pandas()), None, None
    if options.dtype.kind == "M":
        if kind is not None:
            return cells, pd.arrays.ArrowExtensionArray(pa.array(options).cast(kind, safe=False))
        moments = pd.DatetimeIndex(options).tz_localize("UTC")
        return cells, moments.tz_convert(cells.tz).array.astype(dtype)
    if isinstance(cells, pd.Categorical):
        if options.dtype != object:  # a continuous variable
            return _widened(cells.categories.array.take(cells.codes, allow_fill=True), options)
        labels = np.asarray(_widened(cells.categories.array, options)[1])
        new = pd.Index(pd.unique(labels)).difference(cells.categories, sort=False)
        cells = cells.add_categories(new) if len(new) else cells
        return cells, pd.Categorical.from_codes(cells.categories.get_indexer(pd.Index(labels)), dtype=cells.dtype)
    if isinstance(dtype, pd.StringDtype) or (kind is not None and is_text(kind)):
        return cells, pd.array(list(map(_text, options)), dtype)
    if kind is None and dtype.kind == "O" and pd.api.types.infer_dtype(np.asarray(cells)) == "string":
        return cells, _objects(np.array(list(map(_text, options)), object))
    if kind is not None and pa.types.is_null(kind):
        holder = pd.arrays.ArrowExtensionArray(pa.array(list(map(_text, options)) if _is_mixed(options) else options))
        return holder.take(np.full(len(cells), -1), allow_fill=True), holder
    numbers = options if options.dtype != object else np.array(list(map(_number, options)))
    is_numeric = dtype.kind in "biuf" or (kind is not None and pa.types.is_decimal(kind))
    if not is_numeric or isinstance(dtype, pd.SparseDtype) or np.isnan(numbers.astype(np.float64)).any():
        return _objects(cells), _objects(options)
    if kind is not None and pa.types.is_decimal(kind):
        top = Decimal(f"{10**kind.precision - 1}e{-kind.scale}")
        rounded = (Decimal(f"{number:.{kind.scale}f}") for number in numbers.tolist())
        return cells, pd.array([max(top.copy_negate(), min(number, top)) for number in rounded], dtype)
    if dtype.kind in "iu" and options.dtype != object:  # a continuous variable
        limits = np.iinfo(dtype.numpy_dtype)
        if not (numbers % 1).any() or (abs(cells.dropna().astype(float)) >= EXACT).any():  # floats would lose digits
            numbers = np.clip(np.round(numbers), limits.min, np.floor(np.nextafter(limits.max + 1.0, 0)))
    if dtype.kind != "f" and not _holds(np.dtype(dtype.numpy_dtype), numbers):
        cells = cells.astype("Float64" if kind is None else "double[pyarrow]")
    return cells, pd.array(numbers.astype(cells.dtype.numpy_dtype), cells.dtype)


def _objects(cells: Any) -> Any:
    return pd.arrays.NumpyExtensionArray(np.asarray(cells.astype(object)))


def _holds(dtype: np.dtype[Any], numbers: Array) -> bool:
    if dtype.kind not in "biu":
        return False
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(((numbers % 1 == 0) & (numbers >= low) & (numbers <= high)).all())


def _number(state: object) -> Any:
    value = spelling(state)
    return _TRUTHS.get(value, math.nan) if isinstance(value, str) else value


def _text(value: object) -> str:
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def _is_mixed(options: Array) -> bool:
    return options.dtype == object and len(set(map(type, options))) > 1
