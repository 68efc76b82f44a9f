"""A mixture of truncated exponentials (MTE)."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Array, Floats, Ints, places_in_rows
from cgpdg.core.errors import ModelError
from cgpdg.core.variables import Continuous, Discrete
from cgpdg.distributions import approximation
from cgpdg.distributions.checks import LARGEST, ROUNDING, Parents, row_of, with_parent_axes
from cgpdg.distributions.exponentials import Shapes, lowest_point
from cgpdg.distributions.pointwise import Pointwise

_ROUNDED_ZERO = 1e-9  # how far below 0 a density may dip, as a share of its terms, where it is meant to touch 0
_MOST_TERMS = 50  # on one piece; past that, doubles cannot tell the exponentials apart

Breaks = tuple[float, ...]
Terms = tuple[tuple[tuple[float, float], ...], ...]


class Densities(NamedTuple):
    """Some piecewise densities: `shapes[density, piece]` and their `masses`. Pieces of mass 0 fill up the rows."""

    shapes: Shapes
    masses: Floats

    @classmethod
    def checked(cls, given: Sequence[tuple[Breaks, Terms, str]], *, relative: bool) -> "Densities":
        """From each density's breaks, terms, and the words with which an error about it begins."""
        for breaks, terms, place in given:
            _check_pieces(breaks, terms, place)
        n_pieces = max(len(terms) for _, terms, _ in given)
        n_terms = max(1, *(len(piece) for _, terms, _ in given for piece in terms))
        ends = np.array([breaks + breaks[-1:] * (n_pieces + 1 - len(breaks)) for breaks, _, _ in given])
        pairs = np.zeros((len(given), n_pieces, n_terms, 2))
        for d, (_, terms, _) in enumerate(given):
            for i, piece in enumerate(terms):
                used = sorted(term for term in piece if term[0])[::-1]
                pairs[d, i, : len(used)] = np.reshape(used, (-1, 2))
        lows, highs = np.where(ends[:, :-1] < ends[:, 1:], (ends[:, :-1], ends[:, 1:]), 0.0)
        origins = np.where(np.isfinite(lows), lows, highs) if relative else np.zeros_like(lows)
        for d, i in np.argwhere((pairs[..., 0] < 0).any(axis=-1)).tolist():
            _check_sign(lows[d, i], highs[d, i], pairs[d, i], origins[d, i], given[d][2])
        shapes, logs = Shapes.normalised(lows, highs, pairs[..., 0], pairs[..., 1], origins[..., None])
        with np.errstate(over="ignore"):
            masses = np.exp(logs)
        totals = masses.sum(axis=1, keepdims=True)
        for d in np.flatnonzero(~(np.abs(totals - 1) <= ROUNDING)).tolist():
            raise ModelError(
                f"{given[d][2]}: the density integrates to {totals[d, 0]:.6g}. Scale each a so that it integrates to 1."
            )
        return cls(shapes, masses / totals)

    def log_density(self, rows: Ints, x: Floats) -> Floats:
        """Of the density `rows[i]` at `x[i]`. A density's last piece holds its upper end."""
        lows = np.where(self.shapes.lows < self.shapes.highs, self.shapes.lows, np.inf)
        pieces = places_in_rows(lows, rows, x) - 1
        shapes = self.shapes.at((rows, pieces))
        inside = (pieces >= 0) & (x <= shapes.highs)
        with np.errstate(divide="ignore"):
            return np.where(inside, np.log(self.masses[rows, pieces]) + shapes.log_density(x), -np.inf)

    def quantile(self, rows: Ints, q: Floats) -> Floats:
        """Of the density `rows[i]`, with `q[i]` below 1."""
        ends = self.masses.cumsum(axis=1)
        ends /= ends[:, -1:]
        pieces = places_in_rows(ends, rows, q)
        within = 1 - (ends[rows, pieces] - q) / self.masses[rows, pieces]
        return self.shapes.at((rows, pieces)).quantile(np.clip(within, 2.0**-53, 1 - 2.0**-53))


@dataclass(frozen=True, eq=False)
class Piecewise(Pointwise):
    """From `breaks[i]` up to `breaks[i + 1]`, the density is Σ a × exp(b × x) over the pairs (a, b) of `terms[i]`.

    The outer breaks may be infinite. With `relative`, x is measured from the start of its piece, or from the end of
    one that has no start. Under discrete `parents`, either list may be nested in one more for each parent.

    >>> Piecewise(breaks=[0, 1, 3], terms=[[(0.5, 0)], [(0.25, 0)]]).variable()
    Continuous(low=-inf, high=inf, step=0.0)
    """

    breaks: Any
    terms: Any
    parents: Iterable[str] = ()
    relative: bool = field(default=False, kw_only=True)
    densities: Densities = field(default=None, kw_only=True, repr=False)  # type: ignore[assignment]
    """Once it is checked, the different densities."""
    choices: Ints = field(default=None, kw_only=True, repr=False)  # type: ignore[arg-type]
    """Once it is checked, the position of each configuration's density, with an axis for each parent."""

    record_tag: ClassVar = "piecewise"
    record_fields: ClassVar = {"parents": list[str], "breaks": Any, "terms": Any, "relative": bool}

    @classmethod
    def fit(
        cls, values: ArrayLike, pieces: int | None = None, *, low: float = -math.inf, high: float = math.inf
    ) -> "Piecewise":
        """The density that best fits a column, with one exponential on each piece. Missing values are passed over.

        The number of `pieces` is chosen by BIC unless it is given. Every value from `low` to `high` stays possible.
        """
        return cls(*approximation.of_column(values, pieces, low, high), relative=True)

    @classmethod
    def from_scipy(cls, distribution: Any, error: float = 1e-6) -> "Piecewise":
        """A frozen continuous distribution of `scipy.stats`, with a `cdf` that is off by at most `error`."""
        return cls(*approximation.of_distribution(distribution, error), relative=True)

    def variable(self) -> Continuous:
        return Continuous()

    def checked(self, name: str, variable: Any, parents: Parents) -> "Piecewise":
        place = f"Variable {name!r}"
        axes = {parent: kind for parent, kind in parents.items() if isinstance(kind, Discrete)}
        for parent in (parent for parent in parents if parent not in axes):
            raise ModelError(
                f"{place} is a Piecewise, and its parent {parent!r} is continuous. "
                f"Put a Threshold of {parent!r} between them, or use a Formula."
            )
        all_breaks, by_breaks = _by_configuration(self.breaks, 1, place, "breaks", axes)
        all_terms, by_terms = _by_configuration(self.terms, 3, place, "terms", axes)
        by_breaks, by_terms = np.broadcast_arrays(by_breaks, by_terms)
        describe = row_of(place, axes, by_breaks)
        given = []
        for index in np.ndindex(by_breaks.shape):
            breaks = checked_breaks(all_breaks[int(by_breaks[index])], describe(index))
            given.append((breaks, checked_terms(all_terms[int(by_terms[index])], describe(index)), describe(index)))
        return Piecewise(
            _nested(self.breaks),
            _nested(self.terms),
            tuple(parents),
            relative=bool(self.relative),
            densities=Densities.checked(given, relative=self.relative),
            choices=np.arange(len(given)).reshape(by_breaks.shape),
        )

    def n_parameters(self) -> int:
        """The breaks are taken as given."""
        return int(2 * np.count_nonzero(self.densities.shapes.factors) - self.choices.size)

    def log_density(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], outcomes: Array
    ) -> Floats:
        return self.densities.log_density(np.broadcast_to(self.choices, shape).ravel()[configurations], outcomes)

    def quantile(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], uniforms: Floats
    ) -> Floats:
        return self.densities.quantile(np.broadcast_to(self.choices, shape).ravel()[configurations], uniforms[0])

    def record(self) -> dict[str, Any]:
        return super().record() | {"breaks": spelled_ends(self.breaks), "relative": self.relative or None}


def checked_breaks(given: Any, place: str) -> Breaks:
    """One density's breaks."""
    try:
        breaks = tuple(map(float, [None] if isinstance(given, str) else given))  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        breaks = ()
    if len(breaks) < 2 or not all(abs(end) <= LARGEST or math.isinf(end) for end in breaks):
        raise ModelError(f"{place}: the breaks must be a list of two or more numbers, from the first piece's start on.")
    for before, after in zip(breaks, breaks[1:], strict=False):  # noqa: RUF007
        if not before < after:
            raise ModelError(
                f"{place}: the break {after:g} follows {before:g}, so the pieces overlap or one is empty. "
                "Give the breaks in rising order, each once."
            )
    return breaks


def checked_terms(given: Any, place: str) -> Terms:
    """One density's terms."""
    try:
        terms = tuple(tuple((float(a), float(b)) for a, b in piece) for piece in given)
    except (TypeError, ValueError, OverflowError):
        raise ModelError(
            f"{place}: the terms must be a list of pairs (a, b) for each piece, as in [[(0.5, 0)], [(0.25, 0)]]."
        ) from None
    for a, b in (term for piece in terms for term in piece if not all(map(math.isfinite, term))):
        raise ModelError(f"{place}: ({a}, {b}) is among the terms. Give finite numbers.")
    return terms


def spelled_ends(breaks: Any) -> Any:
    """Breaks with "inf" and "-inf" for the numbers that JSON lacks."""
    if isinstance(breaks, tuple):
        return [spelled_ends(item) for item in breaks]
    return breaks if math.isfinite(breaks) else str(breaks)


def _check_pieces(breaks: Breaks, terms: Terms, place: str) -> None:
    if len(terms) != len(breaks) - 1:
        raise ModelError(
            f"{place}: {len(breaks)} breaks make {len(breaks) - 1} pieces, and there are terms for {len(terms)}. "
            "Give a list of terms for each piece."
        )
    if max(map(len, terms)) > _MOST_TERMS:
        raise ModelError(f"{place}: a piece has more than {_MOST_TERMS} terms. Split it, and give each part fewer.")
    for end, piece, sign in ((breaks[0], terms[0], "above"), (breaks[-1], terms[-1], "below")):
        for a, b in (term for term in piece if math.isinf(end) and term[0] and not term[1] * end < 0):
            raise ModelError(
                f"{place}: the term ({a:g}, {b:g}) does not die away toward {end}, so the density does not "
                f"integrate to 1. Give it a b {sign} 0, or end the piece."
            )


def _check_sign(low: Floats, high: Floats, pairs: Floats, origin: Floats, place: str) -> None:
    shape = Shapes(np.asarray(low), np.asarray(high), pairs[:, 0], pairs[:, 1])
    with np.errstate(divide="ignore"):
        logs = np.log(np.abs(shape.factors)) + shape.rates * (shape.anchors - origin)
    x, value = lowest_point(shape._replace(factors=np.sign(shape.factors) * np.exp(logs - logs.max())))
    if value < -_ROUNDED_ZERO:
        raise ModelError(
            f"{place}: the density is negative at {x:.6g}, on the piece from {low:g} to {high:g}. "
            "Change its terms, so that it is 0 or more."
        )


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping) and getattr(value, "ndim", 1) > 0


def _depth(value: Any, most: int) -> int:
    return 1 + max((_depth(item, most - 1) for item in value), default=0) if most and _is_list(value) else 0


def _nested(value: Any) -> Any:
    return tuple(map(_nested, value)) if _is_list(value) else float(value)


def _by_configuration(
    value: Any, own_depth: int, place: str, what: str, axes: Mapping[str, Discrete]
) -> tuple[list[Any], Floats]:
    """The lists inside the parents' axes, and each configuration's position among them."""
    items = [value]
    shape = []
    for _ in range(_depth(value, own_depth + len(axes) + 1) - own_depth):
        if len(lengths := {len(list(item)) if _is_list(item) else 0 for item in items}) > 1:
            raise ModelError(f"{place}: the {what} are nested unevenly. Give a list for each state of each parent.")
        shape.append(lengths.pop())
        items = [inner for item in items for inner in item]
    return items, with_parent_axes(np.arange(float(len(items))).reshape(shape), place, f"lists of {what}", axes, ())
