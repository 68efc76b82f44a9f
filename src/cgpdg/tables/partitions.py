"""Tables that come in parts: a Dask frame, or a file that is read a chunk at a time."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

_R = TypeVar("_R")


@dataclass(frozen=True)
class Stream:
    """A table that is never held whole. Each call of `frames` goes through it again."""

    frames: Callable[[], Iterator[Any]]


def is_dask(rows: Any) -> bool:
    """Whether the rows are a Dask frame."""
    return "dask.dataframe" in sys.modules and isinstance(rows, sys.modules["dask.dataframe"].DataFrame)


def is_partitioned(rows: Any) -> bool:
    """Whether the rows may be too many to hold."""
    return isinstance(rows, Stream) or is_dask(rows)


def map_partitions(function: Callable[[Any], _R], rows: Any) -> Iterator[_R]:
    """A function of each part, in order. A table in memory is one part, and Dask runs it on its workers."""
    if is_dask(rows):
        import dask

        results: tuple[_R, ...] = dask.compute(*map(dask.delayed(function, pure=False), rows.to_delayed()))
        return iter(results)
    return map(function, rows.frames() if isinstance(rows, Stream) else [rows])
