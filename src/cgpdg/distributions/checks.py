"""Checks on the parents and the numbers that users give for a distribution."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats, frozen
from cgpdg.core.errors import ModelError, listing
from cgpdg.core.variables import Discrete, Variable

ROUNDING = 0.0101  # how far from 1 a row may sum, so that three times 0.33 passes
LARGEST = 1e100  # so that a product of three parameters is still a double
_MOST_AXES = 63  # NumPy has 64

Place = Callable[[tuple[int, ...]], str]
Parents = Mapping[str, Variable]


def finite(values: ArrayLike, place: str, what: str, *, signed: bool = True) -> Floats:
    """A copy of some parameters as doubles. An error begins with `place`, and calls them `what`."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise ModelError(f"{place}: the {what} must be numbers, in lists of equal length.") from None
    low, high = (array.item(array.argmin()), array.item(array.argmax())) if array.size else (0, 0)
    if not (low >= (-LARGEST if signed else 0) and high <= LARGEST):
        bad = array[~((array >= (-LARGEST if signed else 0)) & (array <= LARGEST))][0]
        kind = "finite numbers" if signed else "finite numbers that are 0 or more"
        raise ModelError(f"{place}: {bad} is in the {what}. Give {kind}, below {LARGEST:g}.")
    return array


def deviations(values: ArrayLike, place: str) -> Floats:
    """Standard deviations, each 0 for a point mass or large enough to be squared."""
    stds = finite(values, place, "std", signed=False)
    if ((stds > 0) & (stds < 1 / LARGEST)).any():
        raise ModelError(f"{place}: a std is below {1 / LARGEST:g}. Give 0 for a point mass, or change the units.")
    return stds


def normalised(table: Floats, place: Place) -> Floats:
    """A table whose last axis sums to 1. `place` words the index of a row that is too far from it."""
    sums = np.add.reduce(table, -1, keepdims=True)
    gaps = np.abs(sums - 1)
    widest = gaps.item(gaps.argmax())  # max() takes several times as long on a small table
    if widest > ROUNDING:
        index = tuple(np.argwhere(gaps[..., 0] > ROUNDING)[0].tolist())
        raise ModelError(f"{place(index)}: the probabilities sum to {sums[index][0]:.6g}. Make them sum to 1.")
    # Rows that are right to rounding stay as they are, so that saving and loading changes no digit.
    noise = 4e-16 * table.shape[-1]
    return table.copy() if widest <= noise else table / np.where(gaps > noise, sums, 1.0)


def discrete_parents(name: str, parents: Parents, remedy: str = "") -> dict[str, Discrete]:
    """The parents of a variable that has a table, for which none may be continuous."""
    axes = {parent: kind for parent, kind in parents.items() if isinstance(kind, Discrete)}
    if len(axes) < len(parents):
        parent = next(parent for parent in parents if parent not in axes)
        raise ModelError(
            f"Variable {name!r} is discrete, and its parent {parent!r} is continuous, which a table does not allow. "
            f"{remedy or 'In a Network, give it a Logistic or a Threshold'}."
        )
    return axes


def with_parent_axes(
    values: Floats, place: str, what: str, axes: Mapping[str, Discrete], last: tuple[int, ...]
) -> Floats:
    """A parameter with an axis for each discrete parent, before the `last` axes of its own."""
    if len(axes) + len(last) > _MOST_AXES:
        raise ModelError(
            f"{place} has {len(axes)} discrete parents, more than an array has axes. Use fewer, or NoisyMax."
        )
    if values.shape == last:
        return values.reshape((1,) * len(axes) + last)
    shape = (*[len(kind.states) for kind in axes.values()], *last)
    if values.shape != shape and (
        values.ndim != len(shape)
        or values.shape[len(axes) :] != last
        or any(n not in (1, m) for n, m in zip(values.shape, shape, strict=True))
    ):
        meaning = [f"one for {parent!r}" for parent in axes] + ["one for its states"] * len(last)
        raise ModelError(
            f"{place}: the shape of the {what} is {values.shape}. Give it the shape {shape}"
            + (f", whose axes are {', '.join(meaning)}." if meaning else ": a single number.")
        )
    return values


def regressor_weights(
    given: object, place: str, parents: Parents, last: tuple[int, ...]
) -> tuple[dict[str, Discrete], dict[str, Floats]]:
    """The discrete parents, and the weight of each continuous one, with an axis for each of those and then `last`."""
    axes = {parent: kind for parent, kind in parents.items() if isinstance(kind, Discrete)}
    regressors = [parent for parent in parents if parent not in axes]
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise ModelError(f"{place}: give the weights as a dict from each continuous parent to its weight.")
    if strangers := [parent for parent in given if parent in axes or parent not in parents]:
        raise ModelError(
            f"{place}: there is a weight on {listing(strangers)}, which is not a continuous parent. "
            "List it in parents, or drop the weight."
        )
    if absent := [parent for parent in regressors if parent not in given]:
        raise ModelError(f"{place}: the continuous parent {listing(absent)} has no weight. Add it to weights.")
    weights = {}
    for parent in regressors:
        what = f"weight of {parent!r}"
        weights[parent] = frozen(with_parent_axes(finite(given[parent], place, what), place, what, axes, last))
    return axes, weights


def row_of(place: str, axes: Mapping[str, Discrete], table: Floats) -> Place:
    """Words for a row of a table, such as "Variable 'Cost', Route = 'A'"."""

    def describe(index: tuple[int, ...]) -> str:
        rows = zip(axes.items(), index, table.shape, strict=False)
        return ", ".join([place, *(f"{name} = {kind.states[i]!r}" for (name, kind), i, n in rows if n > 1)])

    return describe
