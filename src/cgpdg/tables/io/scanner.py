"""The one CSV parser. Unlike the libraries', it says where each cell lies, so that the rest can be carried as it is."""

import unicodedata
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cgpdg.core.arrays import Array, Bools, Ints, ranges
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.tables.arrow import all_bytes, offsets_of, with_nulls
from cgpdg.tables.io.formulas import could_run, guarded, unguarded

_TAB, _LF, _CR, _SPACE = b"\t\n\r "
_MARK = "\ufeff".encode()
_END = b"\n" * 8  # after the text, so that no loop needs to look for its end
_ONES = np.uint64(0x0101010101010101)
_PLACES = np.uint64(0x0001020304050607)  # times 256 ** n, it has n in its top byte
_LONG_COLUMN = 2000  # rows
_FORMULA_STARTS = np.isin(np.arange(256), list(b"=+-@ \t\r\n"))


class TextBlock:
    """The whole records at the start of some UTF-8 text, which begins on `line`. `rest` ends in an open quote.

    Cells are numbered through the block. Each record has its first cell in `firsts`, its line in `lines`, its
    number of cells in `widths`, and in `extents` that number up to its last filled cell.
    """

    def __init__(self, text: bytes, separator: str, quote: str, line: int) -> None:
        self.quote = quote
        self._text = text + _END
        self._bytes = np.frombuffer(self._text, np.uint8)
        bounds = np.empty((len(text) + 1, 2), np.int32)
        records = np.empty((np.count_nonzero(self._bytes <= _CR) + 1, 4), np.int32)
        start = len(_MARK) * text.startswith(_MARK)
        n_records = _scan(self._bytes, _words(self._text), start, ord(separator), ord(quote), bounds, records)
        starts, firsts, lines, extents = records[: n_records + 1].T
        self._bounds = bounds[: firsts[-1]]
        self._length = int(starts[-1])
        self.rest = text[self._length :]
        self.firsts: Ints = firsts[:-1]
        self.widths: Ints = np.diff(firsts)
        self.extents: Ints = extents[:-1]
        self.lines: Ints = line + lines[:-1].astype(np.int64)
        self.next_line = line + int(lines[-1])
        self.has_quotes = quote.encode() in text
        self._is_plain = text.isascii() and not self.has_quotes and b"'" not in text

    def cells(self, numbers: Ints) -> pa.Array:
        """Cells without their quotes, outer spaces and guards, in one Unicode form. An empty one is null."""
        return self._tidied(self._gathered(numbers), self.is_quoted(numbers) if self.has_quotes else None)

    def columns(self, numbers: Ints) -> tuple[list[pa.Array], list[Bools | None]]:
        """The `cells` of `numbers[column, row]`, and which of them were quoted, if any in the block were."""
        width, length = numbers.shape
        flat = self._gathered(numbers.ravel())
        is_quoted = self.is_quoted(numbers.ravel()) if self.has_quotes else None
        quoted: list[Bools | None] = [None] * width if is_quoted is None else list(is_quoted.reshape(width, length))

        def split(cells: pa.Array) -> list[pa.Array]:
            return [cells.slice(i * length, length) for i in range(width)]

        # Few columns need much tidying, but in a wide table it costs more to find out which.
        if length < _LONG_COLUMN:
            return split(self._tidied(flat, is_quoted)), quoted
        return list(map(self._tidied, split(flat), quoted)), quoted

    def records(self, positions: Ints | list[int]) -> list[list[str]]:
        """The cells of some records."""
        widths = self.widths[positions]
        cells = iter(self.cells(ranges(self.firsts[positions], widths)).fill_null("").to_pylist())
        return [list(islice(cells, width)) for width in widths.tolist()]

    def is_quoted(self, numbers: Ints) -> Bools:
        """Whether cells were in quotes."""
        is_quoted: Bools = self._bytes[self._bounds[numbers, 0] - 1] == ord(self.quote)
        return is_quoted

    def replaced(self, numbers: Ints, new: pa.Array) -> pa.Buffer:
        """The records' text, with new text for some cells and their quotes, and a guard before each formula."""
        chosen = np.full(len(self._bounds), -1, np.int32)
        if could_run(self._text):
            risky = np.flatnonzero(_FORMULA_STARTS[self._bytes[self._bounds[:, 0]]])
            safe = guarded(cells := self._gathered(risky))
            is_changed = pc.not_equal(safe, cells).to_numpy(zero_copy_only=False)
            quotes = pc.if_else(self.is_quoted(risky), self.quote, "")
            chosen[risky[is_changed]] = len(new) + np.flatnonzero(is_changed)
            new = pa.concat_arrays([new, pc.binary_join_element_wise(quotes, safe, quotes, "")])
        chosen[numbers] = np.arange(len(numbers), dtype=np.int32)
        text = all_bytes(new) + _END
        out = pa.allocate_buffer(len(self._text) + len(text))
        ends = offsets_of(new) - offsets_of(new)[0]
        length = _splice(
            _words(self._text), self._length, self._bounds, ord(self.quote), chosen, _words(text), ends, _words(out)
        )
        return out[:length]

    def _tidied(self, cells: pa.Array, quoted: Bools | None) -> pa.Array:
        text = b"" if self._is_plain else all_bytes(cells)
        has_quotes = quoted is not None and quoted.any()
        if has_quotes and 2 * self.quote.encode() in text:
            cells = pc.if_else(quoted, pc.replace_substring(cells, 2 * self.quote, self.quote), cells)
        if has_quotes or not text.isascii():
            cells = pc.utf8_trim_whitespace(cells)
        if not text.isascii() and not unicodedata.is_normalized("NFC", text.decode()):
            cells = pa.array([unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()], pa.string())
        cells = unguarded(cells) if b"'" in text else cells
        return with_nulls(cells, np.diff(offsets_of(cells)) == 0)

    def _gathered(self, numbers: Ints) -> pa.Array:
        offsets = np.empty(len(numbers) + 1, np.int32)
        data = pa.allocate_buffer(len(self._text))
        _gather(_words(self._text), self._bounds, numbers.astype(np.int32, copy=False), offsets, _words(data))
        return pa.StringArray.from_buffers(len(numbers), pa.py_buffer(offsets), data)


def _words(text: Any) -> Array:
    """The eight bytes that begin at each place."""
    return np.ndarray(len(text) - 7, "<u8", text, strides=(1,))


@inlined
def _is_padding(byte: int, separator: int) -> bool:
    return (byte == _SPACE) | ((byte == _TAB) & (separator != _TAB))


@inlined
def _cell_end(words: Array, at: int, separator: int) -> int:
    """The next separator or line end, sought eight bytes at a time."""
    while True:
        word = words[np.uint64(at)]
        others = word ^ (_ONES * np.uint64(separator))
        # The top bit of the first byte that is the separator, or no greater than CR.
        hits = ((others - _ONES) & ~others | (word - _ONES * np.uint64(_CR + 1)) & ~word) & _ONES << np.uint64(7)
        if not hits:
            at += 8
            continue
        at += int(np.int64(((hits & -hits) >> np.uint64(7)) * _PLACES >> np.uint64(56)))
        byte = np.uint8(words[np.uint64(at)])
        if (byte == separator) | (byte == _LF) | (byte == _CR):
            return at
        at += 1


@kernel
def _scan(text: Array, words: Array, at: int, separator: int, quote: int, bounds: Ints, records: Ints) -> int:
    """Write each cell's start and stop, and each record's start, first cell, line and extent. Gives their number.

    Quotes count only around a whole cell. One more record says where the scan stopped.
    """
    end = len(text) - len(_END)
    n_records = n_cells = line = 0
    while True:
        checkpoint()
        first = n_cells
        extent = 0
        records[n_records, 0] = min(at, end)
        records[n_records, 1] = first
        records[n_records, 2] = line
        if at >= end:
            return n_records
        byte = separator
        while byte == separator:
            while _is_padding(text[at], separator):
                at += 1
            start = closing = at
            first_line = line
            while text[at] == quote:  # a doubled quote closes and opens again
                at += 1
                while text[at] != quote:
                    if at == end:
                        return n_records
                    line += text[at] == _LF or (text[at] == _CR and text[at + 1] != _LF)
                    at += 1
                closing = at
                at += 1
            at = stop = _cell_end(words, at, separator)
            while _is_padding(text[stop - 1], separator) and stop > start:
                stop -= 1
            is_cell = separator != _SPACE or stop > start or n_cells == first
            if start < closing and closing == stop - 1:
                start += 1
                stop -= 1
            elif line > first_line:  # a stray quote has swallowed the lines below it
                return n_records
            bounds[n_cells, 0], bounds[n_cells, 1] = start, stop
            n_cells += is_cell
            extent = max(extent, (n_cells - first) * (stop > start))  # gaps fall at random, so a branch would be slow
            byte = text[at]
            at += 2 if byte == _CR and text[at + 1] == _LF else 1
        records[n_records, 3] = extent
        line += 1
        n_records += 1


@inlined
def _copy(words: Array, start: int, stop: int, out: Array, at: int) -> int:
    """Copy text eight bytes at a time, and give its end in `out`. The next copy overwrites what spills."""
    out[np.uint64(at)] = words[np.uint64(start)]
    for step in range(8, stop - start, 8):
        out[np.uint64(at + step)] = words[np.uint64(start + step)]
    return at + stop - start


@kernel
def _gather(words: Array, bounds: Ints, numbers: Ints, offsets: Ints, out: Array) -> None:
    offsets[0] = at = 0
    for i in range(len(numbers)):
        cell = np.uint64(numbers[i])
        offsets[i + 1] = at = _copy(words, bounds[cell, 0], bounds[cell, 1], out, at)


@kernel
def _splice(words: Array, end: int, bounds: Ints, quote: int, chosen: Ints, new: Array, ends: Ints, out: Array) -> int:
    """Copy the text, with the `chosen` new cell in place of each that has one. Gives the length."""
    done = at = 0
    for cell in range(len(bounds)):
        if chosen[cell] >= 0:
            start = bounds[cell, 0]
            is_quoted = start > 0 and np.uint8(words[start - 1]) == quote
            at = _copy(words, done, start - is_quoted, out, at)
            at = _copy(new, ends[chosen[cell]], ends[chosen[cell] + 1], out, at)
            done = bounds[cell, 1] + is_quoted
    return _copy(words, done, end, out, at)
