"""Open hash tables of row numbers, for kernels. Whoever fills one compares the rows."""

from typing import Any

import numpy as np

from cgpdg.core.arrays import Ints
from cgpdg.engine.simd.jit import inlined

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which spreads keys evenly


def hash_table(n_rows: int) -> Ints:
    """Room for a table of at most so many rows."""
    return np.empty(4 * n_rows + 8, np.int32)


@inlined
def clear(table: Ints, n_rows: int) -> int:
    """Make an empty table for so many rows, and give the mask of its places."""
    size = 2
    while size < 2 * n_rows:
        size *= 2
    for place in range(size):
        table[place] = -1
    return size - 1


@inlined
def stirred(digest: Any, key: Any) -> Any:
    """A row's digest, with one more of its keys."""
    digest = (digest ^ key) * _GOLDEN
    return digest ^ (digest >> np.uint64(32))
