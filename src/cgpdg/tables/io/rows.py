"""Which records of a text file or a workbook are the table's rows, and which of their cells are its columns."""

import os
from collections.abc import Collection, Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow.compute as pc

from cgpdg.core.arrays import Bools, Ints, ranges
from cgpdg.core.errors import FileError, Notice, listing, notify
from cgpdg.tables.io.delimited import Delimited
from cgpdg.tables.io.heading import Record, find_heading
from cgpdg.tables.io.scanner import TextBlock
from cgpdg.tables.io.workbook import Workbook

MOST_COLUMNS = 100_000
_HEAD_ROWS = 300
_ROWS_TO_SHOW_GAPS = 10
_HEAD_CELLS = 1 << 19
_HEAD_SHARE = 1 / 64  # of a block, which as a rule holds the head
_HEADING_CELLS = 20_000
_CELLS_AT_ONCE = 2000


class RowFinder:
    """Passes over titles, comments and blank rows. `first_cells` and `first_quoted` show how each column begins."""

    def __init__(
        self, path: os.PathLike[str], file: Delimited | Workbook, variables: Collection[str], header: bool | None
    ) -> None:
        self._path = path
        self._file = file
        self._told: set[str] = set()
        head, quoted = self._head()
        heading = find_heading(head[: 40 + _HEADING_CELLS // len(head[-1][1])], variables, header)
        self.has_header = heading.has_header
        self._width = width = len(heading.names)
        self.line_above = head[heading.body - 1][0] if heading.has_header else head[heading.body][0] - 1
        body = [i for i in range(heading.body, len(head)) if len(head[i][1]) >= width and head[i][1][0][:2] != "# "]
        texts = np.array([head[i][1][:width] for i in body], object).reshape(-1, width).T
        is_filled = texts != ""
        is_quoted = np.array([quoted[i][:width] for i in body], bool).reshape(-1, width).T
        # A separator at the end of each line, or a margin in a sheet, makes a column with no name and no cells.
        edges = [i for i, name in enumerate(heading.names) if name or is_filled[i].any()] or [0]
        self.kept = range(edges[0], edges[-1] + 1)
        if not heading.has_header:  # its names are positions, and its last column may be filled further down
            self.kept = range(edges[-1] + 1 if len(head) < _HEAD_ROWS else width)
        # Bare separators are how programs write a row of missing cells, and how spreadsheets write a blank row.
        n_gappy = sum(not body or not is_filled[i].all() for i in self.kept)
        n_needed = len(self.kept) if len(body) >= _ROWS_TO_SHOW_GAPS else len(self.kept) / 2
        self._keeps_bare_rows = isinstance(file, Delimited) and n_gappy >= n_needed
        self.names = [heading.names[i] or f"column_{n}" for n, i in enumerate(self.kept, 1)]
        self.first_cells = texts[self.kept]
        self.first_quoted = is_quoted[self.kept]
        if width == 1 and any(below[0] > above[0] + 1 for above, below in pairwise(head[heading.body :])):
            self.tell("blank lines were skipped. To keep such a row, write NA in it.")
        if heading.doubtful:
            self.tell(f"{self._file.unit} {listing(heading.doubtful)} was taken for a title, and skipped.")

    def find(self, block: TextBlock) -> Ints:
        """The records that are rows of the table."""
        is_below = block.lines > self.line_above
        is_row = is_below & (block.extents > 0)
        is_bare = is_below & ~is_row & (block.widths == self._width)
        is_odd = (block.widths < self._width) | (block.extents > self.kept.stop)
        for i in range(self.kept.start):
            is_odd[~is_odd] = block.cells(block.firsts[~is_odd] + i).is_valid().to_numpy(zero_copy_only=False)
        if len(lone := np.flatnonzero(block.extents == 1)) and self._width > 1:  # a spreadsheet pads its comments
            is_odd[lone] |= np.array(pc.starts_with(block.cells(block.firsts[lone]), "# ").fill_null(False))
        for i in np.flatnonzero(is_row & is_odd).tolist():
            self._check_comment(block.records([i])[0], block.lines[i])
        if self._width == 1:
            is_row |= is_bare & block.is_quoted(block.firsts) & isinstance(self._file, Delimited)
        elif is_bare.any() and self._keeps_bare_rows:
            is_row |= is_bare
            self.tell("rows of bare separators count as rows of missing cells. If they are blank rows, delete them.")
        elif is_bare.any() and isinstance(self._file, Delimited):
            self.tell("rows of bare separators were skipped. To keep such a row, write NA in a cell.")
        return np.flatnonzero(is_row & ~is_odd)

    def tell(self, notice: str) -> None:
        """Give a notice about the file once, however often it is read."""
        if notice not in self._told:
            self._told.add(notice)
            notify(Notice(f"{self._path}: {notice}"))

    def _head(self) -> tuple[list[Record], list[Bools]]:
        """The first records that are not blank, and which of their cells are quoted."""
        head: list[Record] = []
        quoted: list[Bools] = []
        room = _HEAD_CELLS
        blocks = (block for block, _ in self._file.blocks(_HEAD_SHARE))
        for line, cells, is_quoted in chain.from_iterable(map(_filled_records, blocks)):
            if (width := len(cells)) > MOST_COLUMNS:
                raise FileError(f"{self._path} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Keep fewer.")
            if any(cells):
                head.append((line, cells))
                quoted.append(is_quoted)
            if len(head) == _HEAD_ROWS or (room := room - width) < 0:
                break
        if not head:
            raise FileError(f"{self._path} is empty. Give a table with a row of column names.")
        return head, quoted

    def _check_comment(self, cells: list[str], line: int) -> None:
        """Any other record that does not fit the columns is an error."""
        place = f"{self._path}, {self._file.unit} {line}"
        text = self._file.separator.join(cells)
        if text.startswith("#"):
            self.tell("lines below the header that begin with # and are not whole rows were skipped as comments.")
        elif len(cells) == self._width:
            i = next(i for i, cell in enumerate(cells) if cell and i not in self.kept)
            cause = "this cell is outside the named columns. Name its column in the header."
            raise FileError(f"{place}, column 'column_{i + 1}': {cause}")
        else:
            raise FileError(
                f"{place}: {text if len(text) < 50 else text[:40] + '...'!r} splits into {len(cells):,} at "
                f"{self._file.separator!r}, and the table has {self._width:,} column{'s' * (self._width > 1)}. Give "
                "every row a cell for each column, put quotes around a cell that holds the separator, and remove "
                "lines that are not rows."
            )


def _filled_records(block: TextBlock) -> Iterator[tuple[int, list[str], Bools]]:
    """The records that are not blank: each one's line, its cells, and which of those are quoted."""
    filled = np.flatnonzero(block.extents)
    for some in np.split(filled, np.flatnonzero(np.diff(block.widths[filled].cumsum() // _CELLS_AT_ONCE)) + 1):
        if len(some):
            widths = block.widths[some]
            quoted = np.split(block.is_quoted(ranges(block.firsts[some], widths)), widths.cumsum()[:-1])
            yield from zip(block.lines[some].tolist(), block.records(some), quoted, strict=True)
