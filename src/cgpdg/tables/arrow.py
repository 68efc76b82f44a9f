"""Small helpers for Arrow's arrays."""

from typing import Any

import numpy as np
import pyarrow as pa


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type is text, in any layout."""
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def whole(cells: Any) -> Any:
    """The cells in one piece."""
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def without_views(cells: Any) -> Any:
    """An Arrow array with Polars' layout of text, which few functions take, changed to the usual one."""
    kind = cells.type
    if pa.types.is_dictionary(kind) and (pa.types.is_string_view(kind.value_type) or kind.index_type != pa.int32()):
        labels = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        return cells.cast(pa.dictionary(pa.int32(), labels, kind.ordered))
    return cells.cast(pa.large_string()) if pa.types.is_string_view(kind) else cells


def all_bytes(cells: pa.Array) -> bytes:
    """All the text of a column, in one piece, since that is searched far faster than cell by cell."""
    _, offsets, data = cells.buffers()
    if data is None or not len(cells):
        return b""
    ends = np.frombuffer(offsets, f"i{8 if pa.types.is_large_string(cells.type) else 4}", cells.offset + len(cells) + 1)
    return bytes(memoryview(data)[ends[cells.offset] : ends[-1]])
