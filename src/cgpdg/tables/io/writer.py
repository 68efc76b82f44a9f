"""Tables written a frame at a time."""

import gzip
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cgpdg.core.errors import FileError
from cgpdg.core.file_access import atomic_path
from cgpdg.tables.arrow import is_text, to_arrow, whole, without_views
from cgpdg.tables.io.formulas import guarded
from cgpdg.tables.partitions import behind

SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t", "": ","}
_SHEET_DIGITS = 15
_CELLS_IN_CACHE = 1 << 15


def write_table(
    frames: Iterable[Any], path: str | os.PathLike[str] | None, *, header: bool = True, separator: str | None = None
) -> None:
    """Write frames with the same columns as one table: CSV, TSV, either gzipped, Parquet or xlsx, by extension.

    With no path, CSV goes to standard output. A file is replaced only once the new one is whole. In CSV and
    TSV, text that a spreadsheet would run as a formula gets an apostrophe in front, which `read_table` removes.
    """
    suffix = output_format(path)
    tables: Iterator[pa.Table]
    tables = map(to_arrow, [frames] if isinstance(frames, Mapping) or hasattr(frames, "columns") else frames)
    tables = tables if suffix == ".parquet" else map(_periods_as_text, tables)
    if (first := next(tables, None)) is None:
        raise FileError(f"{path} was not written, as there are no frames. Give at least one, which may have no rows.")
    schema = first.schema
    tables = chain([first], tables)
    del first
    with output_file(path) as file:
        if suffix == ".parquet":
            _write_parquet(tables, schema, file)
        elif suffix == ".xlsx":
            _write_sheet(tables, schema.names if header else None, file, path)
        else:
            mark = separator or SEPARATORS[suffix]
            write_parts(lambda part: _write_text(part[1], file, mark, header and not part[0]), enumerate(tables), file)


def output_format(path: str | os.PathLike[str] | None) -> str:
    """The extension that decides how a table is written, unless it cannot be."""
    name = Path(path or "").name.lower()
    if name.endswith((".parquet", ".pq", ".xlsx")):
        return ".xlsx" if name.endswith(".xlsx") else ".parquet"
    if (suffix := Path(name.removesuffix(".gz")).suffix) not in SEPARATORS:
        raise FileError(f"{path}: a table cannot be written as {suffix!r}. Use .csv, .tsv, .csv.gz, .parquet or .xlsx.")
    return suffix


@contextmanager
def output_file(path: str | os.PathLike[str] | None) -> Iterator[Any]:
    """Standard output, or a file that is gzipped if its name says so and replaces `path` if the block succeeds."""
    if path is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
        return
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        is_gzipped = Path(path).suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 1, file, mtime=0) if is_gzipped else file as packed:
            yield packed


def write_parts(write: Callable[[Any], object], parts: Iterable[Any], file: Any) -> None:
    """Write each part to the file while the next one is made, and send it on to the disk meanwhile.

    Linux would hold it all in fresh memory, which costs more than the writing, and leave the wait for the end.
    """

    def write_through(part: Any) -> None:
        write(part)
        if sys.platform == "linux":
            with suppress(OSError):  # a pipe holds nothing
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    behind(write_through, parts)


def _periods_as_text(table: pa.Table) -> pa.Table:
    """As in 2024Q1. Arrow holds a pandas period as its count since 1970."""
    for i, field in enumerate(table.schema):
        if isinstance(field.type, pa.ExtensionType) and field.type.extension_name == "pandas.period":
            text = table.column(i).to_pandas().map(str, na_action="ignore")
            table = table.set_column(i, field.name, pa.array(text.astype(object), pa.string(), from_pandas=True))
    return table


def _printable(cells: pa.Array) -> pa.Array:
    """A column in a type that CSV holds, with null for each cell that is to be left empty."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        labels = _printable(cells.dictionary)
        return cells if is_text(labels.type) and labels.equals(cells.dictionary) else labels.take(cells.indices)
    if pa.types.is_nested(kind) or "binary" in str(kind) or pa.types.is_duration(kind):
        return _printable(pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string()))
    if is_text(kind):
        cells = guarded(without_views(cells))
        is_empty = pc.equal(pc.binary_length(cells), 0)
    elif pa.types.is_floating(kind):
        is_empty = pc.is_nan(cells)
    else:
        return cells
    return pc.if_else(is_empty, None, cells) if is_empty.true_count else cells


def _write_text(table: pa.Table, file: Any, separator: str, header: bool) -> None:
    """Polars prints numbers twice as fast as Arrow, and that is most of the time that `cgpdg predict` takes."""
    import polars as pl

    names = guarded(pa.array(table.column_names, pa.string())).to_pylist()
    frame = pl.DataFrame(pa.table([_printable(whole(cells)) for cells in table.columns], names=names))
    gap = '""' * (frame.width == 1)  # a lone empty cell would make a blank line
    length = 1 + _CELLS_IN_CACHE // max(frame.width, 1)
    text = io.BytesIO()  # Polars would hide that a pipe has closed, at which a command ends quietly
    target = file if file.seekable() else text
    frame.write_csv(target, separator=separator, include_header=header, null_value=gap, batch_size=length)
    file.write(text.getbuffer())


def _write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, file: Any) -> None:
    import pyarrow.parquet

    coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
    options = {"use_dictionary": coded, "write_statistics": coded, "write_batch_size": _CELLS_IN_CACHE}
    with pyarrow.parquet.ParquetWriter(file, schema, **options) as writer:
        try:
            write_parts(writer.write_table, (t if t.schema == schema else t.cast(schema) for t in tables), file)
        except pa.ArrowInvalid as error:
            raise FileError(f"A Parquet column has one type, and the rows need two: {error}. Write CSV.") from None


def _write_sheet(tables: Iterable[pa.Table], names: list[str] | None, file: Any, path: object) -> None:
    """Text stays text, and so does a number with more digits than a spreadsheet keeps."""
    import xlsxwriter

    options = {"constant_memory": True, "use_zip64": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    exact = (
        t.cast(pa.schema((f.name, pa.string()) if pa.types.is_time(f.type) else f for f in t.schema)) for t in tables
    )
    frames = (table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True) for table in exact)
    rows = chain([names] if names else [], chain.from_iterable(frame.itertuples(False, None) for frame in frames))
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if cell is pd.NA or cell != cell:
                    continue
                if isinstance(cell, int | Decimal):
                    fits = len(Decimal(cell).as_tuple().digits) <= _SHEET_DIGITS
                elif isinstance(cell, pd.Timestamp):
                    fits = cell.tz is None and cell.year > 1900 and cell == cell.floor("s")
                elif isinstance(cell, date):
                    fits = cell.year > 1900
                else:
                    fits = isinstance(cell, float) and abs(cell) < float("inf")
                form = day if type(cell) is date else None
                if sheet.write(row, column, cell, form) if fits else sheet.write_string(row, column, str(cell)):
                    raise FileError(
                        f"{path} was not written: row {row + 1:,}, column {column + 1:,} is past a sheet's limits of "
                        "1,048,576 rows, 16,384 columns and 32,767 characters in a cell. Write CSV or Parquet."
                    )
