"""Weighted rows written out in full, for the methods that take each row on its own."""

import numpy as np

from cgpdg.core.errors import DataError
from cgpdg.learning.data.source import Chunk, Source, joined
from cgpdg.tables.coded import Coded


def all_rows(source: Source) -> Chunk:
    """The rows and their weights, in memory."""
    chunks = source.chunks or [source.take(np.arange(source.n_rows))]
    return chunks[0] if len(chunks) == 1 else joined(chunks)


def repeated_rows(source: Source, reason: str) -> Coded:
    """All the rows in memory, each as many times as its weight. `reason` begins the error for a fraction."""
    coded, padded = all_rows(source)
    weights = padded[: coded.n_rows]
    if (weights == 1).all():
        return coded
    if (weights % 1).any():
        raise DataError(f"{reason}. Give weights that are whole numbers.")
    return coded.take(np.arange(coded.n_rows).repeat(weights.astype(np.intp)))
