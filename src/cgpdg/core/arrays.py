"""Array types and the few array helpers that every package shares."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Array = NDArray[Any]

_A = TypeVar("_A", bound=Array)


def frozen(array: _A) -> _A:
    """Make an array read-only, so that a model cannot change after its checks."""
    array.flags.writeable = False
    return array


def log_of(probabilities: Floats) -> Floats:
    """The logarithm, which is -inf at 0."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def starts(sizes: Iterable[int]) -> NDArray[np.int64]:
    """Where each of several runs begins when they are laid end to end, and then the total."""
    return np.array([0, *sizes], np.int64).cumsum()


def lengths(first: Array) -> Array:
    """The length of each run, from its `starts`. On a short array, `np.diff` spends most of its time on arguments."""
    differences: Array = first[1:] - first[:-1]
    return differences


def ranges(firsts: Ints, counts: Ints) -> Ints:
    """`counts[i]` whole numbers from each of `firsts[i]`, end to end."""
    if len(firsts) == 1:
        return np.arange(firsts[0], firsts[0] + counts[0])
    ends = np.cumsum(counts)
    numbers: Ints = np.arange(ends[-1] if len(ends) else 0) + np.repeat(firsts - (ends - counts), counts)
    return numbers


def owned_ranges(firsts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Which of the `ranges` each number is of, and the numbers."""
    return np.arange(len(counts)).repeat(counts), ranges(firsts, counts)


def places_within(owners: Ints) -> Ints:
    """Each entry's place among those with the same owner. The owners are in rising order."""
    return np.arange(len(owners)) - owners.searchsorted(owners)


def places_in_rows(table: Floats, rows: Ints, x: Floats) -> Ints:
    """How many entries of the rising row `table[rows[i]]` are at most `x[i]`, by bisection."""
    width = table.shape[1]
    firsts = width * rows.astype(np.intp)
    places = firsts.copy()
    while width > 1:
        half = width // 2
        places += half * (table.take(places + (half - 1)) <= x)
        width -= half
    counts: Ints = places - firsts + (table.take(places) <= x)
    return counts
