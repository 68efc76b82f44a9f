"""Arrays and lanes for a kernel that Python runs, which behave as they do in machine code.

Whatever they do not define raises, and the kernel is then compiled. So every write is noted and can be taken back.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cgpdg.core.arrays import Array
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd import loops, vector

Writes = list[tuple[Any, Any, Any]]  # each an array or a record, a place in it, and what stood there


class NotedArray:
    """An array that notes its writes. Its integers come out as Python's, so that their sums do not overflow."""

    __slots__ = ("data", "writes")

    def __init__(self, data: Array, writes: Writes) -> None:
        self.data = data
        self.writes = writes

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def ndim(self) -> int:
        return self.data.ndim

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self.data)))

    def __getitem__(self, index: Any) -> Any:
        try:
            value = self.data[index]
        except IndexError:
            value = self.run_from(index, 1)[0]
        return value if type(value) is np.float64 else noted(value, self.writes)

    def __setitem__(self, index: Any, value: Any) -> None:
        data = self.data
        try:
            before = data[index]
        except IndexError:
            data, index = self.run_from(index, 1), 0
            before = data[0]
        self.writes.append((data, index, before.copy()))
        try:
            data[index] = value
        except OverflowError:  # machine code drops the upper bits
            data[index] = np.int64(value).astype(data.dtype)

    def run_from(self, index: Any, length: int) -> Array:
        """Numbers that follow each other in memory. They may pass the end of a view, but not that of its owner."""
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) == self.ndim - 1 and self.shape[-1] == length:
            row: Array = self.data[indices]
            return row
        owner = self.data
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        offset = sum(i.__index__() * stride for i, stride in zip(indices, self.data.strides, strict=False))
        return np.ndarray(length, self.data.dtype, owner, self.data.ctypes.data - owner.ctypes.data + offset)

    def ravel(self) -> "NotedArray":
        return NotedArray(self.data.ravel(), self.writes)

    def copy(self) -> "NotedArray":
        return NotedArray(self.data.copy(), self.writes)

    def astype(self, dtype: Any) -> "NotedArray":
        return NotedArray(self.data.astype(dtype), self.writes)


class _NotedRecord:
    """One element of a structured array, with its fields as attributes."""

    def __init__(self, record: np.void, writes: Writes) -> None:
        vars(self).update(_record=record, _writes=writes)

    def __getattr__(self, name: str) -> Any:
        return noted(self._record[name], self._writes)

    def __setattr__(self, name: str, value: Any) -> None:
        self._writes.append((self._record, name, self._record[name]))
        self._record[name] = value


def noted(value: Any, writes: Writes) -> Any:
    """A value as an interpreted kernel sees it."""
    if isinstance(value, np.generic):
        if isinstance(value, np.void):
            return _NotedRecord(value, writes)
        return value if isinstance(value, np.uint64 | np.floating) else value.item()
    if isinstance(value, np.ndarray):
        return NotedArray(value, writes)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [noted(field, writes) for field in value])
    return value


class NumPyLanes(np.ndarray[Any, Any]):
    """Lanes or a mask. They are values, so `+=` makes new ones."""

    __iadd__ = np.ndarray.__add__  # type: ignore[assignment]
    __isub__ = np.ndarray.__sub__  # type: ignore[assignment]
    __imul__ = np.ndarray.__mul__  # type: ignore[assignment]
    __itruediv__ = np.ndarray.__truediv__  # type: ignore[assignment]
    __iand__ = np.ndarray.__and__  # type: ignore[assignment]
    __ior__ = np.ndarray.__or__  # type: ignore[assignment]


_DOUBLE = np.finfo(np.float64)
_FRACTION = (1 << _DOUBLE.nmant) - 1
_ONES = np.ones(WIDTH).view(NumPyLanes)


def _load(array: NotedArray, *indices: Any) -> Any:
    return _ONES * array.run_from(indices, WIDTH)


def _store(array: NotedArray, *indices_then_value: Any) -> None:
    NotedArray(array.run_from(indices_then_value[:-1], WIDTH), array.writes)[:] = indices_then_value[-1]


def _where(mask: Any, chosen: Any, otherwise: Any) -> Any:
    return _ONES * np.where(mask, chosen, otherwise)


TWINS: dict[Any, Callable[..., Any]] = {
    vector.splat: _ONES.__mul__,
    vector.load: _load,
    vector.load_codes: _load,
    vector.store: _store,
    vector.expect_store: lambda *_: None,
    vector.expect_load: lambda *_: None,
    loops.span: lambda array, start, length: array[int(start) : int(start) + int(length)],
    loops.few: range,
    loops.stay_apart: lambda: None,
    vector.where: _where,
    vector.some: lambda mask: bool(np.count_nonzero(mask)),
    vector.total: lambda x: np.asarray(x).sum(),
    vector.root: np.sqrt,
    vector.mantissa: lambda x: (x.view(np.uint64) & _FRACTION | _ONES.view(np.uint64)).view(np.float64),
    vector.exponent: lambda x: (x.view(np.uint64) >> _DOUBLE.nmant) - (_DOUBLE.maxexp - 1.0),
    vector.power_of_two: np.exp2,
    # Python's own raise where machine code gives infinity or NaN.
    math.exp: np.exp,
    math.log: np.log,
    math.log1p: np.log1p,
    math.sqrt: np.sqrt,
}
