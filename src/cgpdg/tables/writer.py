"""Tables written a frame at a time."""

import gzip
import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cgpdg.atomic import atomic_path
from cgpdg.errors import FileError
from cgpdg.tables.numerals import PLAIN

# A spreadsheet runs a cell that begins so. Signs alone, such as "+" and "--", it shows as they are.
_FORMULA = r"(?s)'*\s*(?:[=@].|[-+].*[^-+\s])"
_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t", "": ","}


def write_table(frames: Iterable[Any], path: str | os.PathLike[str] | None, *, header: bool = True) -> None:
    """Write frames with the same columns as one table: CSV, TSV, either gzipped, or Parquet, by extension.

    With no path, CSV goes to standard output. A file is replaced only once the new one is whole. In CSV and
    TSV, text that a spreadsheet would run as a formula gets an apostrophe in front, which `read_table` removes.
    """
    if isinstance(frames, Mapping) or hasattr(frames, "columns"):
        frames = [frames]
    tables = map(_as_arrow, frames)
    if path is None:
        sys.stdout.flush()
        for text in _delimited(tables, ",", header):
            sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()
        return
    suffix = output_format(path)
    with atomic_path(path) as temporary, ExitStack() as stack:
        file: Any = stack.enter_context(temporary.open("wb"))
        if suffix == ".parquet":
            _write_parquet(tables, file)
            return
        if Path(path).suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        for text in _delimited(tables, _SEPARATORS[suffix], header):
            file.write(text)


def output_format(path: str | os.PathLike[str]) -> str:
    """The extension that decides how a table is written, unless it cannot be."""
    name = Path(path).name.lower()
    if name.endswith((".parquet", ".pq")):
        return ".parquet"
    if (suffix := Path(name.removesuffix(".gz")).suffix) not in _SEPARATORS:
        raise FileError(f"{path}: a table cannot be written as {suffix!r}. Use .csv, .tsv, .csv.gz or .parquet.")
    return suffix


def unguarded(cells: pa.Array) -> pa.Array:
    """Text without the apostrophe that keeps a spreadsheet from running it."""
    return pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")


def _guarded(cells: Any) -> Any:
    """A Polars column of text, safe to open in a spreadsheet."""
    risky = cells.str.contains(f"^{_FORMULA}")
    if risky.any() and (risky := risky & ~cells.str.contains(PLAIN)).any():
        return ("'" + cells).zip_with(risky, cells).alias(cells.name)
    return cells


def _as_arrow(frame: Any) -> pa.Table:
    if type(frame).__module__.startswith("pandas"):
        frame = {str(name): _column(cells) for name, cells in frame.items()}
    return pa.table(frame)


def _column(cells: Any) -> pa.Array:
    try:
        return pa.array(cells)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # states of several types, such as 1, 2 and "many"
        return pa.array(cells.astype(object).map(str, na_action="ignore"), pa.string())


def _delimited(tables: Iterable[pa.Table], separator: str, header: bool) -> Iterator[memoryview]:
    """Polars prints numbers several times faster than Arrow or pandas."""
    import polars as pl

    def printable(name: str, cells: pa.ChunkedArray) -> pl.Series:
        cells = cells.combine_chunks()
        if pa.types.is_dictionary(cells.type):
            return printable(name, pa.chunked_array([cells.dictionary])).gather(pl.Series(cells.indices))
        if pa.types.is_nested(cells.type) or "binary" in str(cells.type) or pa.types.is_duration(cells.type):
            cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
        column = pl.Series(name, cells)
        if column.dtype == pl.String:
            return _guarded(column).replace("", None)
        return column.fill_nan(None) if column.dtype.is_float() and column.is_nan().any() else column

    for table in tables:
        names = _guarded(pl.Series(table.column_names, dtype=pl.String))
        frame, text = pl.DataFrame(list(map(printable, names, table.columns))), io.BytesIO()
        # A lone empty cell would make a blank line.
        frame.write_csv(text, separator=separator, include_header=header, null_value='""' * (frame.width == 1))
        header = False
        yield text.getbuffer()


def _write_parquet(tables: Iterable[pa.Table], file: Any) -> None:
    import pyarrow.parquet

    with ExitStack() as stack:
        writer = None
        for table in tables:
            if writer is None:
                coded = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
                writer = stack.enter_context(pyarrow.parquet.ParquetWriter(file, table.schema, use_dictionary=coded))
            writer.write_table(table.cast(writer.schema))
