"""The table in a text file or a workbook."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cgpdg.core.arrays import Bools, Ints
from cgpdg.core.errors import CellError, FileError
from cgpdg.core.variables import Discrete, Variable
from cgpdg.tables.arrow import all_bytes, whole
from cgpdg.tables.io.delimited import Delimited
from cgpdg.tables.io.formulas import guarded
from cgpdg.tables.io.kinds import TextColumn, as_text
from cgpdg.tables.io.missing import settle, taken_as_missing
from cgpdg.tables.io.open_table import Batch, Hints, OpenTable
from cgpdg.tables.io.plain import plain_numbers
from cgpdg.tables.io.rows import RowFinder
from cgpdg.tables.io.scanner import TextBlock
from cgpdg.tables.io.workbook import Workbook
from cgpdg.tables.numerals import Notation, is_number

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_MOST_LOOKS = 20  # in each batch, at rows that end as the header does


@dataclass
class TextBatch(Batch):
    """Tidy text from row `start` on. `firsts` has the number in the block of each row's first cell."""

    start: int
    block: TextBlock | None
    firsts: Ints
    lines: Ints
    quoted: Sequence[Bools | None]
    numbers: dict[str, pa.Array] = field(default_factory=dict)
    """The columns that have been parsed."""


class TextTable(OpenTable):
    """Its cells are text, which stands for values, and new values go back into it as text."""

    def __init__(
        self, path: os.PathLike[str], file: Delimited | Workbook, variables: Mapping[str, Variable], hints: Hints
    ) -> None:
        self.file = file
        self.unit = file.unit
        self._rows = rows = RowFinder(path, file, variables, hints.header)
        self._tell = rows.tell
        self._decimal = hints.decimal
        self.has_header = rows.has_header
        super().__init__(path, rows.names, variables, hints)
        notation = Notation(list(rows.first_cells), file.separator, hints.decimal)
        self._columns = [
            TextColumn(name, self.variables, hints, notation, cells[~is_quoted], is_quoted.any())
            for name, cells, is_quoted in zip(rows.names, rows.first_cells, rows.first_quoted, strict=True)
        ]
        if not self.has_header and hints.header is None and not self.variables:
            self._tell(
                "there seems to be no header, so the columns are named column_1, column_2 and so on. "
                "If the first row does hold names, use --header, or header=True in Python."
            )

    def batches(self) -> Iterator[TextBatch]:
        start = 0
        last = None
        for block, fraction in self.file.blocks():
            rows = self._rows.find(block)
            firsts = block.firsts[rows] + self._rows.kept.start
            numbers = firsts + np.arange(len(self.names), dtype=np.int32)[:, None]
            columns, quoted = block.columns(numbers)
            cells = pa.record_batch(columns, self.names)
            self._refuse_second_header(cells, block.lines[rows])
            last = cells if len(rows) else last
            yield TextBatch(cells, fraction, start, block, firsts, block.lines[rows], quoted)
            start += len(rows)
        if last is not None and start > 2:
            self._refuse_totals(last, start - 1)

    def at_once(self) -> pa.Table | None:
        is_numeric = self._decimal != "," and all(column.reads_numbers for column in self._columns)
        return plain_numbers(self.file, self._rows) if is_numeric and isinstance(self.file, Delimited) else None

    def survey(self, batches: Iterable[Batch], as_typed: bool = False) -> None:
        try:
            for batch in batches:
                assert isinstance(batch, TextBatch)
                batch.block = None  # a table that is held needs only its cells
                for i, column in enumerate(self._columns):
                    batch.numbers[column.name] = column.tally(batch.cells[i], batch.quoted[i], batch.start, as_typed)
            notices = [column.settle(as_typed) for column in self._columns]
            notices += settle([column.marks for column in self._columns]) if not self.variables else []
        except CellError as error:
            raise self.located(error) from None
        self.gappy = {column.name for column in self._columns if column.has_gaps}
        for notice in filter(None, notices):
            self._tell(notice)

    def values(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, pa.RecordBatch]]:
        for column in self._columns:
            column.marks.taken.clear()
        for batch in batches:
            assert isinstance(batch, TextBatch)
            try:
                columns = [
                    column.values(batch.cells[i], batch.quoted[i], batch.start, batch.numbers.get(column.name))
                    for i, column in enumerate(self._columns)
                ]
            except CellError as error:
                raise self.located(error) from None
            yield batch, pa.record_batch(columns, self.names)
        if notice := taken_as_missing([column.marks for column in self._columns]):
            self._tell(notice)

    def refilled(self, batch: Batch, values: pa.RecordBatch, filled: pa.Table) -> pa.Table:
        """A batch's text, or a workbook's own cells, with new ones where `values` was `filled`."""
        assert isinstance(batch, TextBatch)
        new = {i: (rows, cells) for i, rows, cells in self._new_cells(batch, values, filled)}
        columns = []
        for i, own in enumerate(batch.cells.columns):
            rows, cells = new.get(i, (np.empty(0, np.intp), own[:0]))
            if isinstance(self.file, Workbook):
                columns.append(self.file.refilled(batch.lines, self._rows.kept[i], rows, cells.to_pylist()))
            else:
                columns.append(pc.replace_with_mask(own, np.bincount(rows, minlength=len(own)) > 0, cells))
        return pa.table(columns, self.names)

    def carried(self, batch: Batch, values: pa.RecordBatch, filled: pa.Table) -> pa.Buffer | bytes:
        """As `refilled`, but the file's own bytes for the rows and for the lines around them."""
        assert isinstance(batch, TextBatch)
        assert isinstance(self.file, Delimited)
        assert batch.block
        quote = self.file.quote
        numbers: list[Ints] = [np.empty(0, np.int32)]
        texts = [pa.array([], pa.string())]
        for i, rows, cells in self._new_cells(batch, values, filled):
            cells = guarded(cells)
            written = all_bytes(cells)
            marks = f"{self.file.separator}{quote}\r\n"
            if self._columns[i].marks.is_quoted or any(mark in written for mark in marks.encode()):
                needs_quotes = pc.match_substring_regex(cells, f"[{re.escape(marks)}]")
                quoted = pc.binary_join_element_wise(quote, pc.replace_substring(cells, quote, 2 * quote), quote, "")
                cells = quoted if self._columns[i].marks.is_quoted else pc.if_else(needs_quotes, quoted, cells)
            numbers.append(batch.firsts[rows] + i)
            texts.append(cells)
        text = batch.block.replaced(np.concatenate(numbers), pa.concat_arrays(texts))
        try:
            return text if self.file.encoding == "utf-8" else bytes(text).decode().encode(self.file.encoding)
        except UnicodeEncodeError as error:
            cause = f"is in {self.file.encoding}, which has no {error.object[error.start]!r} for a new cell"
            raise FileError(f"{self.path} {cause}. Save it as UTF-8.") from None

    def places(self, rows: Iterable[int]) -> list[int]:
        wanted = np.array(list(rows), np.int64)
        lines: list[int] = []
        for block, _ in self.file.blocks():
            own = block.lines[self._rows.find(block)]
            lines += own[wanted[wanted < len(own)]].tolist()
            if not len(wanted := wanted[wanted >= len(own)] - len(own)):
                break
        return lines

    def _new_cells(
        self, batch: Batch, values: pa.RecordBatch, filled: pa.Table
    ) -> Iterator[tuple[int, Ints, pa.Array]]:
        for i, column in enumerate(self._columns):
            if column.name in self.variables and values[i].null_count:
                new = whole(filled[column.name])
                rows = np.flatnonzero(pc.and_(values[i].is_null(), new.is_valid()))
                yield i, rows, column.spelled(batch.cells[i], values[i], new.take(rows))

    def _refuse_second_header(self, cells: pa.RecordBatch, lines: Ints) -> None:
        """Files that were joined end to end have one. Its first cell may begin with a byte-order mark."""
        if not self.has_header or len(self.names) == 1 or is_number(self.names[-1]):
            return
        for row in pc.indices_nonzero(pc.equal(cells.columns[-1], self.names[-1])).to_pylist()[:_MOST_LOOKS]:
            if all((cells[name][row].as_py() or "").lstrip("\ufeff") == name for name in self.names):
                raise FileError(f"{self.path}, {self.unit} {lines[row]}: the header is repeated. Delete this one.")

    def _refuse_totals(self, cells: pa.RecordBatch, row: int) -> None:
        (name, label), *others = [(n, cell) for n, cell in cells[-1:].to_pylist()[0].items() if cell] or [("", "")]
        if not (_TOTAL.fullmatch(label) and others and all(is_number(cell) for _, cell in others)):
            return
        variable = self.variables.get(name)
        is_state = isinstance(variable, Discrete) and variable.find(label) is not None
        is_data = is_state or self._columns[self.names.index(name)].is_named_text
        if not is_data and pc.equal(cells[name], label).true_count == 1:
            cause = f"{label!r} seems to begin a row of totals. Delete the row or, if it is data, {as_text(name)}."
            raise self.located(CellError(row, name, cause))
