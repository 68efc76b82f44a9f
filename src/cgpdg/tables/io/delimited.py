"""A CSV or TSV file: its dialect, and its text in blocks of records."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO

from cgpdg.core.errors import FileError, Notice, notify
from cgpdg.core.file_access import checked_encoding, encoding_of, open_bytes
from cgpdg.tables.io.open_table import Hints
from cgpdg.tables.io.scanner import TextBlock
from cgpdg.tables.numerals import NUMBER, is_number

BLOCK = 1 << 22  # characters, which is also the longest line
_BLOCK_ROWS = 1 << 16  # short lines take far more memory than their text
_SAMPLE = 1 << 20
_SEPARATORS = ",;\t|"


class Delimited:
    """`encoding` leaves a byte-order mark in the text, so that the text encodes back to the same bytes."""

    unit = "line"

    def __init__(self, path: os.PathLike[str], hints: Hints) -> None:
        self.path = path
        with open_bytes(path) as file:
            self.encoding = checked_encoding(hints.encoding or encoding_of(file, path)).removesuffix("-sig")
            if self.encoding in ("utf-16", "utf-32"):
                file.seek(0)
                self.encoding += "-be" if file.read(1) in b"\xfe\0" else "-le"
        with self._open() as text:
            head = io.StringIO(text.read(_SAMPLE).removeprefix("\ufeff"), None)
        lines = [line.rstrip("\n") for line in islice(head, 200) if line.strip() and line[0] != "#"]
        if lines and "\0" in lines[0]:
            raise FileError(f"{path} is not text, nor a table of a known kind. If it is text, give its encoding=.")
        self._length = min(BLOCK, _BLOCK_ROWS * (1 + sum(map(len, lines)) // max(len(lines), 1)))
        self.separator, self.quote = _dialect(path, lines, hints.decimal)

    def blocks(self, share: float = 1.0) -> Iterator[tuple[TextBlock, float]]:
        """Each block, of this `share` of the usual length, and about how much of the file has been read."""
        rest = b""
        line = 1
        with self._open() as text:
            while more := text.read(1 + int(share * self._length)):
                ending = text.readline(BLOCK)
                block = TextBlock(rest + (more + ending).encode(), self.separator, self.quote, line)
                rest = block.rest
                line = block.next_line
                if len(ending) == BLOCK:
                    raise FileError(
                        f"{self.path}, line {line - (not rest)}: the line is longer than the limit of {BLOCK:,} "
                        "characters. Check that the file is a table, or save it as Parquet."
                    )
                yield block, self._fraction(text)
                if len(rest) > BLOCK:
                    break
        if rest:
            raise FileError(
                f"{self.path}, line {line}: a quote is left open. Close it, and double each quote inside a cell."
            )

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        with open_bytes(self.path) as file:
            yield io.TextIOWrapper(file, self.encoding, newline="")

    def _fraction(self, text: IO[str]) -> float:
        return os.lseek(text.fileno(), 0, os.SEEK_CUR) / os.fstat(text.fileno()).st_size


def _dialect(path: os.PathLike[str], lines: list[str], decimal: str | None) -> tuple[str, str]:
    """The separator and the quote."""
    if lines and re.fullmatch("sep=[\t !#-~]", lines[0]):  # Excel's own hint
        return lines[0][-1], '"'
    if _is_one_column(lines, decimal):
        if decimal is None:
            remedy = "If it has two columns, use --decimal . or decimal='.' in Python."
            notify(Notice(f"{path} was read as one column of numbers with decimal commas. {remedy}"))
        return ";", '"'
    lines = [line[:20_000] for line in lines[: max(3, min(40, 20_000 // max(map(len, lines), default=1)))]]
    # A mark on few lines is only part of some cells.
    marks = [m for m in _SEPARATORS if sum(m in line for line in lines) >= max(min(2, len(lines)), len(lines) / 4, 1)]
    if not marks:
        return " " if _is_aligned(lines) else ",", '"'
    sample = "\n".join(lines).replace("\0", "")
    if len(marks) == 1 and "'" not in sample:
        return marks[0], '"'
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=marks)
    quote = "'" if dialect and dialect.quotechar == "'" and '"' not in sample else '"'
    return (dialect and dialect.delimiter) or marks[0], quote


def _is_one_column(lines: list[str], decimal: str | None) -> bool:
    """Whether each comma is a number's decimal mark. Unless the user says so, the first line must lack one."""
    with_commas = [line.strip() for line in lines if "," in line]
    if not with_commas or decimal == "." or not all(re.match(NUMBER[","], line) for line in with_commas):
        return False
    return decimal == "," or "," not in lines[0]


def _is_aligned(lines: list[str]) -> bool:
    """Whether spaces cut all lines alike and set numbers apart, as they do not in one column of words.

    R's header lacks a name for the column of row names.
    """
    block = TextBlock("\n".join(lines).encode(), " ", '"', 1)
    header, *body = block.widths.tolist() or [0]
    is_even = set(body) <= {header} or (block.has_quotes and set(body) == {header + 1})
    return is_even and header > 1 and any(map(is_number, block.records([-1])[0]))
