"""Files whose columns have types and nulls of their own: Parquet, Feather, JSON, Stata and SPSS."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cgpdg.core.errors import Error, FileError
from cgpdg.core.extras import require
from cgpdg.core.file_access import read_text
from cgpdg.core.limits import check_memory
from cgpdg.core.names import repeats
from cgpdg.core.variables import Variable
from cgpdg.tables.arrow import is_text, to_arrow, without_views
from cgpdg.tables.io.open_table import Batch, Hints, OpenTable
from cgpdg.tables.numerals import given_numbers

BATCH_CELLS = 1 << 21
_MEMORY_PER_BYTE = 16  # of a file that is read whole


class TypedTable(OpenTable):
    """A file of one of those kinds, or a folder of Parquet files."""

    def __init__(self, path: os.PathLike[str], kind: str, variables: Mapping[str, Variable], hints: Hints) -> None:
        self._missing = list(hints.missing or ())
        try:
            self._data = _dataset(path, kind, hints.encoding)
            self._n_rows = self._data.count_rows()
        except Error:
            raise
        except Exception as error:  # these libraries raise many kinds
            raise FileError(f"{path} cannot be read as {kind}: {error}. Check that the file is whole.") from None
        super().__init__(path, self._data.schema.names, variables, hints)

    def batches(self) -> Iterator[Batch]:
        length = max(BATCH_CELLS // max(len(self.names), 1), 64)
        done = 0
        try:
            for cells in self._data.to_batches(batch_size=length, batch_readahead=0, fragment_readahead=0):
                if len(cells):
                    done += len(cells)
                    yield Batch(cells, done / max(self._n_rows, 1))
        except (OSError, pa.ArrowException) as error:
            raise FileError(f"{self.path} cannot be read: {error}. Check that the file is whole.") from None
        if not done:
            yield Batch(pa.RecordBatch.from_pylist([], self._data.schema), 1)

    def survey(self, batches: Iterable[Batch], as_typed: bool = False) -> None:
        for _, values in self.values(batches):
            self.gappy.update(name for name in self.names if values[name].is_null(nan_is_null=True).true_count)

    def values(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, pa.RecordBatch]]:
        for batch in batches:
            cells = batch.cells
            for i, name in enumerate(self.names if self._missing else ()):
                if name in self.variables or not self.variables:
                    cells = cells.set_column(i, cells.field(i), self._without_missing(cells[i]))
            yield batch, cells

    def _without_missing(self, cells: pa.Array) -> pa.Array:
        plain = without_views(cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells)
        if is_text(plain.type):
            is_missing = pc.is_in(plain, pa.array(self._missing, plain.type))
        elif pa.types.is_integer(plain.type) or pa.types.is_floating(plain.type) or pa.types.is_decimal(plain.type):
            is_missing = pc.is_in(plain.cast(pa.float64(), safe=False), given_numbers(self._missing))
        else:
            return cells
        return pc.if_else(is_missing, None, without_views(cells)).cast(cells.type)


def _dataset(path: os.PathLike[str], kind: str, encoding: str | None) -> Any:
    from pyarrow import dataset, fs

    place = Path(path).absolute()
    if kind in ("Parquet", "Feather"):
        form = dataset.ParquetFileFormat(use_buffered_stream=True, pre_buffer=False) if kind == "Parquet" else "ipc"
        options = {"format": form, "filesystem": fs.LocalFileSystem()}  # given only a name, Arrow would follow a URL
        if not place.is_dir():
            return dataset.dataset(str(place), **options)
        found = dataset.dataset(str(place), partitioning="hive", **options)
        if not found.files:
            raise FileError(f"{path} is a folder with no Parquet files. Give a file, or a folder of those.")
        if padded := {key for part in found.files for key in re.findall(r"([^/=]+)=0[0-9]+/", part[len(str(place)) :])}:
            keys = pa.schema(f.with_type(pa.string()) if f.name in padded else f for f in found.partitioning.schema)
            found = dataset.dataset(str(place), partitioning=dataset.HivePartitioning(keys), **options)
        parts = sorted(found.get_fragments(), key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), part.path))
        schema = pa.unify_schemas([found.schema, *(p.physical_schema for p in parts)], promote_options="permissive")
        return dataset.FileSystemDataset(parts, schema, found.format, found.filesystem)
    if kind == "JSON":
        return dataset.dataset(to_arrow(_json_columns(read_text(path, encoding, _MEMORY_PER_BYTE), path)))
    check_memory(_MEMORY_PER_BYTE * place.stat().st_size, f"Opening {path}", "Save the table as CSV or Parquet")
    if kind == "Stata":
        return dataset.dataset(to_arrow(pd.read_stata(place)))
    read = require("pyreadstat", "spss").read_sav
    return dataset.dataset(to_arrow(read(place, apply_value_formats=True, encoding=encoding)[0]))


def _json_columns(text: str, path: os.PathLike[str]) -> dict[str, list[Any]]:
    """From an object on each line, or a list of objects. No string has a line break, so comments are plain to see."""

    def record_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            repeated = repeats(name for name, _ in pairs)[0]
            raise FileError(f"{path}: an object has the key {repeated!r} more than once. Rename or drop the repeats.")
        return record

    text = re.sub(r"(?m)^[ \t]*+(?://|#|```).*", "", text)
    is_list = text.lstrip().startswith("[")
    listed = text if is_list else "[" + re.sub(r"}[ \t]*(?=\n\s*{)", "},", text) + "]"
    records = json.loads(listed, object_pairs_hook=record_of)
    is_nested = len(records) == 1 and any(isinstance(cell, dict | list) for cell in records[0].values())
    if is_nested or not any(records) or not all(isinstance(record, dict) for record in records):
        raise FileError(f"{path} is JSON, but not rows. Give an object for each row, on its own line or in a list.")
    names = {name: None for record in records for name in record}
    check_memory(16.0 * len(names) * len(records), f"Opening {path}", "Give each row the same keys")
    return {name: [record.get(name) for record in records] for name in names}
