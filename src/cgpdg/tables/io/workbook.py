"""A sheet of an xlsx, xls or ods file, as the text that a CSV file would hold."""

import csv
import io
import os
import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, CellErrorType, SheetVisibleEnum

from cgpdg.core.arrays import Ints
from cgpdg.core.errors import FileError, Notice, listing, notify
from cgpdg.core.limits import check_memory
from cgpdg.tables.arrow import to_array
from cgpdg.tables.io.scanner import TextBlock
from cgpdg.tables.numerals import AMBIGUOUS, EXACT, PLAIN

_BYTES_PER_CELL = 100
_BLOCK_CELLS = 1 << 19
_DAMAGE = CalamineError, zipfile.BadZipFile, ElementTree.ParseError, RuntimeError  # the last for a zip with a password
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

_Range = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of its first cell and of its last."""


class Workbook:
    """The sheet that is named, or the only one that holds a table."""

    unit = "row"
    separator = ""

    def __init__(self, path: os.PathLike[str], name: str | None) -> None:
        try:
            ods = _checked_archive(path) if zipfile.is_zipfile(path) else None
            with Path(path).open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                if name is not None and name not in book.sheet_names:
                    raise FileError(f"{path} has no sheet {name!r}. The sheets are {listing(book.sheet_names)}.")
                visible = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
                names = visible if name is None else [name]
                sheets = [book.get_sheet_by_name(one, load_merged_cells=ods is None) for one in names]
            filled = [sheet for sheet in sheets if sheet.height]
            tables = [sheet for sheet in filled if sheet.width > 1 and sheet.height > 1] or filled
            merges = [m for one in tables[:1] for m in (_merges(ods, one.name) if ods else one.merged_cell_ranges)]
        except _DAMAGE as error:
            raise FileError(f"{path} cannot be read as a workbook: {error}. Save it again as xlsx or CSV.") from None
        if len(tables) > 1:
            raise FileError(
                f"{path} has a table on each of the sheets {listing(sheet.name for sheet in tables)}. "
                "Name one with --sheet, or sheet= in Python."
            )
        rows: list[Any] = tables[0].to_python(skip_empty_area=False, preserve_errors=True) if tables else [[]]
        errors = (cell for row in rows for cell in row if type(cell) is CellError and cell.type != CellErrorType.NA)
        if error_cell := next(errors, None):
            notify(Notice(f"{path} has cells with errors, such as {error_cell.value}. They count as missing."))
        self._cells = np.array([[_plain(cell) for cell in row] for row in rows], object)
        _spread(self._cells, merges)

    def blocks(self, share: float = 1.0) -> Iterator[tuple[TextBlock, float]]:
        """As for `Delimited`, with the sheet's rows for lines."""
        length = 1 + int(share * _BLOCK_CELLS) // max(self._cells.shape[1], 1)
        for start in range(0, len(self._cells), length):
            csv.writer(text := io.StringIO()).writerows(
                map(_as_text, row) for row in self._cells[start : start + length]
            )
            block = TextBlock(text.getvalue().encode(), ",", '"', start + 1)
            block.lines = start + 1 + np.arange(len(block.lines))
            yield block, min((start + length) / len(self._cells), 1)

    def refilled(self, lines: Ints, column: int, rows: Ints, new: list[str]) -> pa.Array:
        """A column's cells on some lines, in their stored type, with new text at some of those in the same type."""
        cells = self._cells[lines - 1, column]
        cells[rows] = cells[cells == ""] = None
        kinds = set(map(type, cells)) - {type(None)}
        is_numeric = kinds <= {int, float} and all(re.match(PLAIN, cell) for cell in new)
        cells[rows] = [
            _plain(float(cell)) if is_numeric else cell == "True" if kinds == {bool} else cell for cell in new
        ]
        if datetime in kinds:  # a time at midnight is read as a date, and Arrow would make the others so too
            return to_array([datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells])
        return to_array(cells.tolist())


def _plain(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT:
        return int(cell)
    return "" if isinstance(cell, CellError) else cell


def _merges(ods: bytes, sheet: str) -> Iterator[_Range]:
    """The merged ranges of a sheet in an ods file's XML, which Calamine does not give."""
    tables = ElementTree.fromstring(ods).iter(f"{_ODS}table") if re.search(rb'-spanned="(?!1")', ods) else ()

    def number(element: ElementTree.Element, name: str) -> int:
        return max(int(text), 1) if (text := element.get(f"{_ODS}number-{name}", "")).isdecimal() else 1

    top = 0
    for row in (row for table in tables if table.get(f"{_ODS}name") == sheet for row in table.iter(f"{_ODS}table-row")):
        left = 0
        for cell in row:
            height, width = number(cell, "rows-spanned"), number(cell, "columns-spanned")
            repeats = number(cell, "columns-repeated")
            if height * width > 1:
                yield (top, left), (top + max(height, number(row, "rows-repeated")) - 1, left + max(width, repeats) - 1)
            left += repeats
        top += number(row, "rows-repeated")


def _spread(cells: Any, merges: list[_Range]) -> None:
    """Give each cell of a merged range its value. Down to the header, a title is not repeated across columns."""
    for (top, left), (bottom, _) in merges:
        cells[top : bottom + 1, left : left + 1] = cells[top : top + 1, left : left + 1]
    n_filled = (cells != "").sum(axis=1)
    for (top, left), (bottom, right) in merges:
        if top > n_filled.argmax() and left < cells.shape[1]:
            cells[top : bottom + 1, left : right + 1] = cells[top : bottom + 1, left : left + 1]


def _as_text(cell: object) -> str:
    text = str(cell)
    is_ambiguous = text[-4:-3] == "." and isinstance(cell, float) and re.match(AMBIGUOUS, text)
    return text + "0" if is_ambiguous else text  # 1.234 is never a thousand


def _checked_archive(path: os.PathLike[str]) -> bytes | None:
    """Measure the rectangle around each sheet's cells, which is loaded whole. Gives an ods file's XML."""
    job, remedy = f"Opening {path}", "Save the table as CSV or Parquet"
    with zipfile.ZipFile(path) as archive:
        check_memory(8.0 * sum(part.file_size for part in archive.infolist()), job, remedy)
        if "content.xml" in archive.namelist():
            return archive.read("content.xml")
        if "xl/workbook.xml" not in archive.namelist():
            raise FileError(f"{path} is a zip file, but not a workbook. Unpack it, or save it as xlsx or CSV.")
        for xml in map(archive.read, archive.namelist()):
            places = re.findall(rb"""\sr=["']([A-Z]{0,7})(\d{1,10})["'][^<>]{0,500}(?<!/)>""", xml)
            letters = max({column for column, _ in places}, key=lambda column: (len(column), column), default=b"")
            width = sum((letter - ord("@")) * 26**i for i, letter in enumerate(reversed(letters)))
            if not width:  # cells need not say where they are
                width = max(row.count(b"<c") + row.count(b":c") for row in xml.split(b"row"))
            height = max((int(row) for _, row in places), default=0)
            check_memory(float(width) * height * _BYTES_PER_CELL, job, remedy)
    return None
