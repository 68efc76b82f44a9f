"""Writing a table whose gaps were filled, with all else as it was typed."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from cgpdg.cli.common import check_table_output
from cgpdg.core.file_access import check_writable
from cgpdg.tables.io.cells import TextTable
from cgpdg.tables.io.delimited import Delimited
from cgpdg.tables.io.open_table import Batch, OpenTable
from cgpdg.tables.io.workbook import Workbook
from cgpdg.tables.io.writer import SEPARATORS, output_file, output_format, write_parts, write_table

Filled = tuple[Batch, pa.RecordBatch, pa.Table]
"""A batch, its values, and those with their gaps filled."""


def check_output(source: OpenTable, table: str, output: Path | None) -> None:
    """The output may replace the `table` only if it keeps all of it."""
    if own_separator(source, output) is None:
        is_whole = output_format(output) == ".parquet" and not isinstance(source, TextTable)
        check_table_output(output, None if is_whole else table)
    elif output is not None:
        check_writable(output)


def kept_text(source: OpenTable, output: Path | None) -> TextTable | None:
    """The source, if its cells go out as they are. They do unless the output has types that it lacks."""
    if not isinstance(source, TextTable):
        return None
    if own_separator(source, output) is not None or output_format(output) in SEPARATORS:
        return source
    return source if isinstance(source.file, Workbook) and output_format(output) == ".xlsx" else None


def refilled(source: OpenTable, parts: Iterable[Filled], output: Path | None) -> Iterator[pa.Table]:
    """Each part's cells for the output."""
    text = kept_text(source, output)
    return (rows if text is None else text.refilled(batch, values, rows) for batch, values, rows in parts)


def write_filled(source: OpenTable, parts: Iterable[Filled], output: Path | None) -> None:
    """A text file keeps even its bytes, if the output is of its kind."""
    if isinstance(source, TextTable) and own_separator(source, output) is not None:
        with output_file(output) as file:
            write_parts(lambda part: file.write(source.carried(*part)), parts, file)
    else:
        write_table(
            refilled(source, parts, output), output, header=not isinstance(source, TextTable) or source.has_header
        )


def parts_of(source: OpenTable, filled: pa.Table) -> Iterator[Filled]:
    """Another pass through a table that was filled as a whole."""
    start = 0
    for batch, values in source.values(source.batches()):
        yield batch, values, filled.slice(start, len(values))
        start += len(values)


def own_separator(source: OpenTable, output: Path | None) -> str | None:
    """The separator of a text file, unless the output's name asks for another kind of file."""
    if not isinstance(source, TextTable) or not isinstance(source.file, Delimited):
        return None
    own, new = (Path(str(path or "").lower().removesuffix(".gz")).suffix for path in (source.path, output))
    fitting = (".tsv", ".tab") if source.file.separator == "\t" else (".csv",)
    is_same = new == own and own not in (".bz2", ".xz")
    return source.file.separator if is_same or new in ("", ".txt", *fitting) else None
