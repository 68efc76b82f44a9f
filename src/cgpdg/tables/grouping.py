"""Equal cells found from their bytes, several times faster than by pandas or Arrow, and without the GIL.

Each cell becomes a key of two words, and a small hash table numbers the keys. A column with more keys than
the table takes is left to the libraries.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from cgpdg.core.arrays import Array, Ints
from cgpdg.engine.simd.jit import inlined, kernel

MOST_GROUPS = 1024
_SLOT_BITS = 13
_ALL = np.uint64(2**64 - 1)
_NO_NULLS = np.frombuffer(b"\xff", np.uint8)
_LONG = 16  # bytes of text that no longer fit in a key, beside their count
# For each length of text, which bits of its first and second word it fills.
_FILLED = np.array([[256 ** min(max(n - start, 0), 8) - 1 for start in (0, 8)] for n in range(_LONG)], np.uint64)


def group(cells: Any, out: Ints) -> Ints | None:
    """Write a group for each cell into `out`, and give each group's first row, or `None` if there are too many.

    The cells of a group are equal, though two groups may be too. `cells` is a NumPy or Arrow array.
    """
    valid = _NO_NULLS
    skip = 0
    if isinstance(cells, np.ndarray):
        # For Python objects these bytes are addresses, and a column mostly repeats the same few objects.
        wide = cells if cells.dtype.itemsize == 8 else cells.astype(np.float64)
        data: Any = wide.tobytes() if wide.dtype == object else np.ascontiguousarray(wide)
        return _firsts(_group_words, _read_only(data, np.uint64), 1, valid, skip, out)
    if pa.types.is_dictionary(cells.type):
        cells = cells.indices
    elif pa.types.is_string(cells.type):
        cells = cells.cast(pa.large_string())
    elif pa.types.is_boolean(cells.type):
        cells = cells.cast(pa.int8())
    kind = cells.type
    buffers = cells.buffers()
    if cells.null_count and buffers[0] is not None:
        valid = _read_only(buffers[0], np.uint8)
        skip = cells.offset
    if pa.types.is_large_string(kind):
        offsets = _read_only(buffers[1], np.int64)[cells.offset : cells.offset + len(cells) + 1]
        text = buffers[2] if buffers[2] is not None and buffers[2].size >= 8 else bytes(buffers[2] or b"").ljust(8)
        words = np.ndarray(len(text) - 7, "<u8", _read_only(text, np.uint8), strides=(1,))
        return _firsts(_group_text, words, offsets, valid, skip, out)
    if pa.types.is_string_view(kind):  # a view holds short text, or says where long text is
        return _firsts(_group_words, _read_only(buffers[1], np.uint64)[2 * cells.offset :], 2, valid, skip, out)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        bits = _read_only(buffers[1], f"u{kind.byte_width}")[cells.offset : cells.offset + len(cells)]
        return _firsts(_group_words, _read_only(bits.astype(np.uint64, copy=False), np.uint64), 1, valid, skip, out)
    return None


def _read_only(data: Any, dtype: type | str) -> Array:
    """Each kind of array is one more compilation, so all are made alike."""
    view: Array = np.frombuffer(data, dtype, memoryview(data).nbytes // np.dtype(dtype).itemsize)
    view.flags.writeable = False
    return view


def _firsts(function: Any, *arguments: Any) -> Ints | None:
    slots = np.full(1 << _SLOT_BITS, -1, np.int16)
    keys = np.empty((MOST_GROUPS, 3), np.uint64)
    n_groups = function(*arguments, slots, keys)
    return keys[:n_groups, 2].astype(np.intp) if n_groups < MOST_GROUPS else None


@inlined
def _null_mask(valid: Array, skip: int, row: int) -> np.uint64:
    """All ones for a null cell, and else 0. Nulls fall at random, so a branch would be slow."""
    bit = np.uint64(skip + row)
    byte = valid[min(bit >> np.uint64(3), np.uint64(len(valid) - 1))]
    return ((np.uint64(byte) >> (bit & np.uint64(7))) & np.uint64(1)) - np.uint64(1)


@inlined
def _number(first: np.uint64, second: np.uint64, row: int, slots: Array, keys: Array, n_groups: int) -> int:
    """The group of a key, which is `n_groups` if the key is new."""
    mixed = (first ^ (first >> np.uint64(32)) ^ second * np.uint64(0xC2B2AE3D27D4EB4F)) * np.uint64(0x9E3779B97F4A7C15)
    slot = mixed >> np.uint64(64 - _SLOT_BITS)
    while slots[slot] >= 0:
        found = np.uint64(slots[slot])
        if (keys[found, 0] ^ first) | (keys[found, 1] ^ second) == 0:
            return int(np.int64(found))
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    slots[slot] = n_groups
    keys[n_groups, 0] = first
    keys[n_groups, 1] = second
    keys[n_groups, 2] = row
    return n_groups


@kernel
def _group_words(words: Array, width: int, valid: Array, skip: int, out: Ints, slots: Array, keys: Array) -> int:
    n_groups = 0
    has_second = _ALL if width == 2 else np.uint64(0)
    for row in range(len(out)):
        null = _null_mask(valid, skip, row)
        at = np.uint64(row * width)
        first = words[at]
        second = words[at + np.uint64(width - 1)] & has_second
        out[row] = found = _number(first | null, second | null, row, slots, keys, n_groups)
        if found == n_groups:
            n_groups += 1
            if n_groups == MOST_GROUPS:
                break
    return n_groups


@inlined
def _text_word(words: Array, start: int) -> np.uint64:
    """Eight bytes of text, read without passing the buffer's end."""
    at = min(start, len(words) - 1)
    word: np.uint64 = words[np.uint64(at)] >> np.uint64(8 * (start - at) & 63)
    return word


@kernel
def _group_text(words: Array, offsets: Ints, valid: Array, skip: int, out: Ints, slots: Array, keys: Array) -> int:
    n_groups = 0
    for row in range(len(out)):
        null = _null_mask(valid, skip, row)
        start = offsets[row]
        length = np.uint64(offsets[row + 1] - start)
        if length < _LONG:
            first = _text_word(words, start) & _FILLED[length, 0]
            second = _text_word(words, start + 8) & _FILLED[length, 1] | length << np.uint64(56)
        else:  # a group of its own
            first = np.uint64(row)
            second = _ALL - np.uint64(1)
        out[row] = found = _number(first | null, second | null, row, slots, keys, n_groups)
        if found == n_groups:
            n_groups += 1
            if n_groups == MOST_GROUPS:
                break
    return n_groups


@kernel
def look_up(positions: Ints, table: Ints, out: Ints) -> None:
    """`out[:] = table[positions + 1]`, where `out` may be `positions` itself."""
    for row in range(len(out)):
        out[row] = table[np.uint64(positions[row] + 1)]
