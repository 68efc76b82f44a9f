"""A table file passed through a model a batch at a time, so that memory does not grow with its length."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pyarrow as pa

from cgpdg.cli.complaints import ROWS_NAMED, impossible
from cgpdg.cli.terminal import progress
from cgpdg.core.errors import CellError, DataError, ImpossibleRows, listing, notify
from cgpdg.core.limits import memory_limit
from cgpdg.tables.io.cells import TextTable
from cgpdg.tables.io.open_table import Batch, OpenTable
from cgpdg.tables.io.writer import SEPARATORS, output_format, write_table
from cgpdg.tables.partitions import ahead

_CELLS_AT_ONCE = 1 << 22


def rows_at_once(n_columns: int) -> int:
    """How many rows of a result to hold."""
    return max(int(min(_CELLS_AT_ONCE, memory_limit() / 32) / n_columns), 1)


def showing(description: str, output: Path | None, total: float = 1.0) -> Any:
    """A progress bar, unless the rows themselves go to the terminal."""
    return nullcontext(lambda *_: None) if output is None and sys.stdout.isatty() else progress(description, total)


class Passage:
    """One pass through a table with a job whose result has `n_columns` columns. The next batch is read meanwhile."""

    def __init__(self, source: OpenTable, job: Callable[[pa.Table], pa.Table], n_columns: int) -> None:
        self._source = source
        self._job = job
        self._length = rows_at_once(n_columns)
        self._first_impossible: list[int] = []
        self._n_impossible = 0
        self._n_done = 0

    def batches(self, description: str, output: Path | None) -> Iterator[tuple[Batch, pa.RecordBatch]]:
        """Each batch with its values, for `results`. One notice at the end names the impossible rows."""
        with showing(description, output) as update:
            for batch, values in ahead(self._source.values(self._source.batches())):
                yield batch, values
                update(batch.fraction, f"{self._n_done:,} rows")
        if self._n_impossible:
            notify(impossible(self._first_impossible, self._n_impossible))

    def results(self, values: pa.RecordBatch) -> Iterator[pa.Table]:
        """The job's result for each part of a batch."""
        show = warnings.showwarning

        def intercept(message: Warning | str, *others: Any, **more: Any) -> None:
            if not isinstance(message, ImpossibleRows):
                show(message, *others, **more)
                return
            room = ROWS_NAMED - len(self._first_impossible)
            self._first_impossible += [self._n_done + row for row in message.rows[:room]]
            self._n_impossible += len(message.rows)

        for row in range(0, max(len(values), 1), self._length):
            try:
                with warnings.catch_warnings():
                    warnings.showwarning = intercept
                    result = self._job(pa.Table.from_batches([values[row : row + self._length]]))
            except CellError as error:
                raise CellError(self._n_done + error.row, error.column, error.cause) from None
            self._n_done += len(result)
            yield result


def write_answers(
    source: OpenTable,
    name: str,
    job: Callable[[pa.Table], pa.Table],
    n_answers: int,
    description: str,
    output: Path | None,
) -> None:
    """Write the job's columns for each row of the table of this `name`, after the columns that are not variables."""
    carried = [column for column in source.names if column not in source.variables]

    def answered(rows: pa.Table) -> pa.Table:
        answers = job(rows)
        if clashing := sorted(set(carried).intersection(answers.column_names)):
            raise DataError(f"{name} has columns named like answers: {listing(clashing)}. Rename or drop them.")
        return pa.table(rows.select(carried).columns + answers.columns, names=carried + answers.column_names)

    if carried and isinstance(source, TextTable) and output_format(output) not in SEPARATORS:
        source.survey(source.batches(), as_typed=True)
    passage = Passage(source, answered, len(carried) + n_answers)
    batches = passage.batches(description, output)
    write_table((answers for _, values in batches for answers in passage.results(values)), output)
