"""The memory limit, checked before any large allocation."""

import os
import re
from collections.abc import Callable
from functools import lru_cache, wraps
from types import FunctionType
from typing import ParamSpec, TypeVar

from cgpdg.core.ceilings import ceilings
from cgpdg.core.errors import DataError, TooLargeError

_P = ParamSpec("_P")
_R = TypeVar("_R")

_WORTH_ASKING = 1e7  # bytes that take far longer to fill than the system takes to say what is left
_BEYOND_UNITS = 1e24
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_limit: float | None = None


def set_memory_limit(size: float | str | None) -> None:
    """Set the most memory that one job may take: bytes, or text such as `"16GB"`.

    `None` restores the default: the environment variable `CGPDG_MEMORY_LIMIT`, or else 8 GB.
    """
    global _limit
    _limit = None if size is None else _bytes(str(size))


def memory_limit() -> float:
    """The most memory that one job may take, in bytes: the limit that was set, or the system's if that is lower."""
    return min([_chosen_limit(), *(ceiling.size for ceiling in ceilings())])


def has_room(needed: float) -> bool:
    """Whether a job of so many bytes would pass `check_memory`."""
    return needed <= _chosen_limit() and _shortage(needed) is None


def check_memory(needed: float, job: str, remedy: str) -> None:
    """Raise `TooLargeError` if `job` needs more bytes than the limit allows, or than the system has left."""
    if has_room(needed):
        return
    amount = f"about {in_units(needed)}" if needed < _BEYOND_UNITS else "more memory than exists"
    if shortage := _shortage(needed):
        raise TooLargeError(f"{job} needs {amount}, and {shortage}. {remedy}, or give the process more memory.")
    raise TooLargeError(
        f"{job} needs {amount}, and the memory limit is {in_units(_chosen_limit())}. "
        f"{remedy}, or raise the limit with cgpdg.set_memory_limit or CGPDG_MEMORY_LIMIT."
    )


def how_to_raise_limit() -> str:
    """The remedy for a job past `memory_limit`."""
    if memory_limit() < _chosen_limit():
        return "Give the process more memory"
    return "Raise the limit with cgpdg.set_memory_limit or CGPDG_MEMORY_LIMIT"


def out_of_memory() -> TooLargeError:
    """The error for an allocation that failed, though no check foresaw it."""
    lowest = min(ceilings(), key=lambda ceiling: ceiling.size, default=None)
    cause = f", of which {lowest.name} allows {in_units(lowest.size)}" if lowest else ""
    return TooLargeError(f"The job ran out of memory{cause}. Give a smaller job, or give the process more memory.")


def bounded(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make a function raise `TooLargeError` in place of any other `MemoryError`."""

    @wraps(function)
    def call(*arguments: _P.args, **options: _P.kwargs) -> _R:
        try:
            return function(*arguments, **options)
        except TooLargeError:
            raise
        except MemoryError as error:
            raise out_of_memory() from error

    return call


class Bounded:
    """A class whose public methods are all `bounded`, as are those of its subclasses."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in list(vars(cls).items()):
            if isinstance(method, FunctionType) and (name == "__init__" or not name.startswith("_")):
                setattr(cls, name, bounded(method))


def _chosen_limit() -> float:
    return _limit or _bytes(os.environ.get("CGPDG_MEMORY_LIMIT", "8GB"))


def _shortage(needed: float) -> str | None:
    """Which of the system's limits leaves too little, in words. A container kills a process that passes its own."""
    for ceiling in ceilings() if needed > _WORTH_ASKING else ():
        if needed > (left := max(ceiling.size - ceiling.taken(), 0)):
            return f"{in_units(left)} is left of the memory limit that {ceiling.name} sets, {in_units(ceiling.size)}"
    return None


def in_units(size: float) -> str:
    """A number of bytes as people write it."""
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


@lru_cache(1)
def _bytes(size: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?) *([kmgt]?)b?", size.strip().lower())
    if not match or not float(match[1]):
        raise DataError(f"{size!r} is not a memory limit. Give a positive size, such as '16GB'.")
    return float(match[1]) * _UNITS[match[2]]
