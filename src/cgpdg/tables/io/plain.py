"""A long text file of plain numbers, read in one pass from its bytes to its values."""

import re
from fractions import Fraction
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.core.file_access import open_bytes
from cgpdg.core.limits import has_room
from cgpdg.core.threads import n_threads, parallel_map
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.tables.io.delimited import BLOCK, Delimited
from cgpdg.tables.io.rows import RowFinder
from cgpdg.tables.numerals import AMBIGUOUS, EXACT
from cgpdg.tables.partitions import ahead

LONG = 1 << 22  # bytes, below which loading a kernel does not pay
_BLOCKS_A_THREAD = 4
_BYTES_PER_CELL = 24  # here, in Arrow and in pandas
_LF, _CR, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _A, _E, _N = b"\n\r+-.09AEN"
_LOWER_CASE = 32
_MOST_EXPONENT = 270  # so that no part of a product overflows or underflows
_FULL = np.uint64(10**18)  # one more digit might overflow
_DOUBT = 2.0**-70  # a bound on the relative error of a product, before its last rounding


def plain_numbers(file: Delimited, rows: RowFinder) -> pa.Table | None:
    """What the general reader would give, or `None` at the first sign of anything but numbers and gaps."""
    if Path(file.path).stat().st_size < LONG or file.encoding != "utf-8" or file.separator not in ",;\t|":
        return None
    has_fraction = np.zeros(len(rows.names), bool)
    blocks: list[Floats] = []

    def parsed(text: bytes) -> tuple[Floats | None, Bools]:
        own = np.zeros_like(has_fraction)  # threads would fight over a shared one
        return block_of_numbers(text, file.separator, own) if len(text) < BLOCK else None, own

    with open_bytes(file.path) as content:
        above = b"".join(content.readline(BLOCK) for _ in range(rows.line_above))
        if len(above.splitlines()) != rows.line_above or len(above) >= BLOCK:
            return None
        texts = iter(lambda: content.read(BLOCK >> 2) + content.readline(BLOCK), b"")
        for some in ahead(iter(lambda: list(islice(texts, _BLOCKS_A_THREAD * n_threads())), [])):
            for block, own in parallel_map(parsed, some):
                if block is None or not has_room(_BYTES_PER_CELL * block.size * (len(blocks) + 1)):
                    return None
                blocks.append(block)
                has_fraction |= own
    columns = []
    for i, first_cells in enumerate(rows.first_cells):
        # Only between commas is 1.234 sure to have a decimal point.
        shows_point = file.separator == "," or any("." in c and not re.match(AMBIGUOUS, c) for c in first_cells)
        if has_fraction[i] and shows_point:
            columns.append(pa.chunked_array([block[i] for block in blocks]))
        elif has_fraction[i] or not any(cell[-1:].isdigit() for cell in first_cells):
            return None
        elif np.nanmax(np.abs(numbers := np.concatenate([block[i] for block in blocks]))) < EXACT:
            columns.append(pa.array(numbers, from_pandas=True).cast(pa.int64(), safe=False))
        else:
            return None
    return pa.table(columns, rows.names)


def block_of_numbers(text: bytes, separator: str, has_fraction: Bools) -> Floats | None:
    """The columns of some lines, with NaN for gaps. Marks each column that has a point or an exponent."""
    codes = np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)
    if (n_rows := int(np.count_nonzero(codes == _LF))) * len(has_fraction) > len(codes):
        return None
    values = np.empty((len(has_fraction), n_rows))
    doubtful = np.empty((values.size, 3), np.int32)
    if (n_doubtful := _parse(codes, ord(separator), _powers_of_ten(), values, has_fraction, doubtful)) < 0:
        return None
    for cell, start, stop in doubtful[:n_doubtful].tolist():
        values.flat[cell] = float(text[start:stop])
    return values


@cache
def _powers_of_ten() -> Floats:
    """Each as its first 24 bits and the rest."""
    powers = [Fraction(10) ** exponent for exponent in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1)]
    fractions, exponents = np.frexp(np.array(powers, float))
    heads = np.ldexp(fractions.astype(np.float32).astype(float), exponents).tolist()
    return np.array([(head, power - Fraction(head)) for head, power in zip(heads, powers, strict=True)], float)


@inlined
def _digits(text: Array, at: int, number: np.uint64) -> tuple[int, np.uint64, bool]:
    """Where a run of digits ends, the number with them put after its own, and whether they fit."""
    fits = True
    while _ZERO <= text[np.uint64(at)] <= _NINE:
        fits &= bool(number < _FULL)
        number = number * np.uint64(10) + np.uint64(text[np.uint64(at)] - _ZERO)
        at += 1
    return at, number, fits


@inlined
def _scaled(digits: np.uint64, power: Floats) -> tuple[float, bool]:
    """A product, and whether it is surely the nearest double. The heads' product is exact, and the rest is small."""
    head = np.float64(np.float32(digits))
    tail = np.float64(np.int64(digits - np.uint64(head)))
    main = head * power[0]
    rest = head * power[1] + tail * (power[0] + power[1])
    return main + rest, main + (rest + main * _DOUBT) == main + (rest - main * _DOUBT)


@kernel
def _parse(text: Array, separator: int, powers: Floats, values: Floats, has_fraction: Bools, doubtful: Ints) -> int:
    """Write the values, and list the place and text of those in doubt. Gives their number, or -1 for an odd line."""
    width, n_rows = values.shape
    at = n_doubtful = 0
    for row in range(n_rows):
        checkpoint()
        n_gaps = 0
        for column in range(width):
            start = at
            first = text[np.uint64(at)]
            at += (first == _MINUS) | (first == _PLUS)
            end, digits, fits = _digits(text, at, np.uint64(0))
            n_digits = end - at
            if n_digits > 1 and first == _ZERO:  # it may be a code
                return -1
            at = end
            exponent = 0
            if text[np.uint64(at)] == _POINT:
                has_fraction[column] = True
                at, digits, fraction_fits = _digits(text, end + 1, digits)
                fits &= fraction_fits
                exponent = end + 1 - at
                n_digits -= exponent
            if n_digits and text[np.uint64(at)] & ~_LOWER_CASE == _E:
                has_fraction[column] = True
                sign = text[at + 1]
                end = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
                at, size, _ = _digits(text, end, np.uint64(0))
                if not 0 < at - end <= 3:
                    return -1
                exponent += int(np.int64(size)) * (-1 if sign == _MINUS else 1)
            if n_digits:
                value, is_sure = _scaled(digits, powers[max(0, min(exponent + _MOST_EXPONENT, len(powers) - 1))])
                values[column, row] = value * (1 - 2 * (first == _MINUS))
                if not (is_sure & fits & (abs(exponent) <= _MOST_EXPONENT)):
                    doubtful[n_doubtful, 0] = column * n_rows + row
                    doubtful[n_doubtful, 1], doubtful[n_doubtful, 2] = start, at
                    n_doubtful += 1
            else:
                at = start + 2 * (first == _N and text[start + 1] == _A)
                values[column, row] = np.nan
                n_gaps += 1
            is_last = column == width - 1
            at += is_last and text[np.uint64(at)] == _CR
            if text[np.uint64(at)] != (_LF if is_last else separator):
                return -1
            at += 1
        if n_gaps == width:
            return -1
    return n_doubtful
