"""Tables read from files, whole or a chunk at a time, and written to them."""

import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from cgpdg.core.errors import FileError
from cgpdg.core.file_access import open_bytes, reading
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Variable
from cgpdg.tables.io.cells import TextTable
from cgpdg.tables.io.delimited import Delimited
from cgpdg.tables.io.open_table import Batch, Hints, OpenTable
from cgpdg.tables.io.typed import TypedTable
from cgpdg.tables.io.workbook import Workbook
from cgpdg.tables.io.writer import write_table
from cgpdg.tables.partitions import Stream, ahead

__all__ = ["open_source", "read_source", "read_table", "stream_source", "stream_table", "write_table"]

_START = 1 << 14  # bytes, with room for comments
# How each kind of file begins. Any other is text.
_TYPED = {
    "Parquet": rb"PAR1\x15",
    "Feather": rb"ARROW1\0",
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]",
}
_JSON = rb"""(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?(\s*+(//|#|```).*\n)*+\s*((\[\s*)?{\s*["'}]|\[\s*\]\s*$)"""
_WORKBOOK = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
_OTHERS = {
    "a PDF": rb"%PDF-",
    "a web page or XML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)",
    "a JSON list, but not of objects": rb'\s*\[\s*(\[|("[^"]*"|[-.0-9]+)\s*,)',
    "YAML": rb"(---\s*\n)?- \w+: ",
    "a Markdown table": rb"(.*\n){1,9}\|?( *:?---+:? *\|)+[- :]*\r?\n",
    "a Weka ARFF file": rb"(?i)(\s*+%.*\n)*+\s*@relation\s",
    "SQL": rb"(?i)(\s*+(--|/\*).*\n)*+\s*(create table |drop table |insert into |pragma |begin transaction)",
    "rich text": rb"{\\rtf",
    "a picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a Git LFS pointer": rb"version https://git-lfs",
    "an SQLite database": rb"SQLite format 3",
    "an HDF5 file": rb"\x89HDF",
    "a NumPy or pickle file": rb"\x93NUMPY|\x80[\x02-\x05]",
    "an R file": rb"(RDX\d\n)?X\n\0",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*",
    "an ORC or Avro file": rb"ORC[\0-\x08\x11]|Obj\x01",
    "compressed with Zstandard or 7-Zip": rb"\x28\xb5\x2f\xfd|7z\xbc\xaf",
}


class HasVariables(Protocol):
    """A model, of any kind."""

    @property
    def variables(self) -> Mapping[str, Variable]: ...


def read_table(
    path: str | os.PathLike[str],
    model: HasVariables | None = None,
    *,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    text: Collection[str] = (),
    missing: Collection[str | float] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A text file, workbook, or Parquet, Feather, JSON, Stata or SPSS file as a pandas frame. `-` is standard input.

    How the file is written is found from the file. Where it is ambiguous, an error asks for one of these: whether
    there is a `header`, the `decimal` mark, a workbook's `sheet`, the columns that are `text` though they look
    numeric, the words or numbers that mark a `missing` cell, or the `encoding`. With a model, a state named `NA`
    stays a state.
    """
    hints = Hints(header, decimal, sheet, text, missing, encoding)
    return read_source(open_source(path, {} if model is None else model.variables, hints))


def stream_table(path: str | os.PathLike[str], model: HasVariables | None = None, hints: Hints | None = None) -> Stream:
    """The rows of `read_table` as frames of bounded size, with the same column types in each."""
    return stream_source(open_source(path, {} if model is None else model.variables, hints or Hints()))


def open_source(path: str | os.PathLike[str], variables: Mapping[str, Variable], hints: Hints) -> OpenTable:
    """Open a table by what the file holds, whatever its extension. The source's `path` can be opened again."""
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"A {type(path).__name__} is not a path. Give the name of a file.")
    with reading(path):
        place = Path(path).expanduser()
        if place.is_dir():
            return TypedTable(place, "Parquet", variables, hints)
        is_pipe = str(path) == "-" or (place.exists() and not place.is_file())
        file = path if isinstance(path, _Spool) else _Spool(place) if is_pipe else place
        with open_bytes(file) as content:
            start = content.read(_START)
        if kind := next((kind for kind, magic in _TYPED.items() if re.match(magic, start)), None):
            return TypedTable(file, kind, variables, hints)
        if re.match(_JSON, start.replace(b"\0", b"")):  # which leaves the ASCII of UTF-16
            return TypedTable(file, "JSON", variables, hints)
        if kind := next((kind for kind, magic in _OTHERS.items() if re.match(magic, start)), None):
            raise FileError(f"{file} is {kind}, which is not read as a table. Save it as CSV or Parquet.")
        records = Workbook(file, hints.sheet) if re.match(_WORKBOOK, start) else Delimited(file, hints)
        return TextTable(file, records, variables, hints)


def read_source(source: OpenTable) -> pd.DataFrame:
    """All the rows of an open table."""
    if (table := source.at_once()) is not None:
        return _frame(table, [name for name in table.column_names if table[name].null_count])
    return _frame(held_values(source), source.gappy)


def held_values(source: OpenTable, as_typed: bool = False) -> pa.Table:
    """The same in Arrow, after a survey. `as_typed` keeps leading zeros."""
    batches: list[Batch] = []

    def held() -> Iterator[Batch]:
        size = 0
        for batch in ahead(source.batches()):
            size += batch.cells.get_total_buffer_size() + 8 * batch.cells.num_rows * batch.cells.num_columns
            check_memory(3.0 * size, f"Holding {source.path} whole", "Use fewer rows, or a command that streams")
            batches.append(batch)
            yield batch

    source.survey(held(), as_typed)
    return pa.Table.from_batches([values for _, values in source.values(batches)])


def stream_source(source: OpenTable) -> Stream:
    """An open table as a stream. It is read through once now, to find its types."""
    source.survey(ahead(source.batches()))

    def frames() -> Iterator[pd.DataFrame]:
        start = 0
        for _, values in source.values(ahead(source.batches())):
            yield _frame(values, source.gappy).set_axis(pd.RangeIndex(start, start := start + len(values)))

    return Stream(frames)


def _frame(table: pa.Table | pa.RecordBatch, gappy: Collection[str]) -> pd.DataFrame:
    """NumPy's integers and booleans cannot hold a gap, nor Python's times a nanosecond."""
    table = table.replace_schema_metadata()  # pandas' own notes would turn columns into an index
    exact = [f.name for f in table.schema if _exact_type(f.type) and (f.name in gappy or pa.types.is_time(f.type))]
    frame: pd.DataFrame = table.drop_columns(exact).to_pandas()
    others = table.select(exact).to_pandas(types_mapper=_exact_type)
    return pd.concat([frame, others], axis=1)[table.column_names] if exact else frame


def _exact_type(kind: pa.DataType) -> object:
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return pd.array(np.empty(0, kind.to_pandas_dtype())).dtype
    return pd.ArrowDtype(kind) if kind == pa.time64("ns") else None


class _Spool(os.PathLike[str]):
    """A private copy of a pipe, since a table is read more than once. It goes when the last user does."""

    def __init__(self, pipe: Path) -> None:
        self._name = "standard input" if str(pipe) == "-" else str(pipe)
        self._copy = tempfile.NamedTemporaryFile(prefix="cgpdg-")  # noqa: SIM115
        weakref.finalize(self, self._copy.close)  # also at exit
        with nullcontext(sys.stdin.buffer) if str(pipe) == "-" else pipe.open("rb") as stream:
            shutil.copyfileobj(stream, self._copy)
        self._copy.flush()

    def __fspath__(self) -> str:
        return self._copy.name

    def __str__(self) -> str:
        return self._name
