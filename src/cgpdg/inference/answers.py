"""The posterior of one variable, for one case or with a leading axis of rows."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats
from cgpdg.core.dates import date_text, day_number
from cgpdg.core.errors import DataError
from cgpdg.core.variables import Continuous, Discrete, State

if TYPE_CHECKING:
    from cgpdg.inference.marginal import Marginal, Marginals

_POINTS_AT_ONCE = 1 << 21


class DiscreteAnswer:
    """A distribution over states: `answer[state]`, or all of `probabilities`, with the states last."""

    __slots__ = ("name", "probabilities", "variable")

    def __init__(self, name: str, variable: Discrete, probabilities: Floats) -> None:
        self.name = name
        self.variable = variable
        self.probabilities = probabilities

    @property
    def states(self) -> tuple[State, ...]:
        """The states, in the order of `probabilities`."""
        return self.variable.states

    def __getitem__(self, state: State) -> Any:
        chosen = self.probabilities[..., self.variable.index(state, f"Variable {self.name!r}")]
        return chosen if chosen.ndim else float(chosen)

    def __iter__(self) -> Iterator[State]:
        return iter(self.states)

    def __repr__(self) -> str:
        if self.probabilities.ndim > 1:
            return f"<{self.name}: {len(self.states)} states, {len(self.probabilities):,} rows>"
        return f"{self.name}: " + ", ".join(
            f"{s} {p:.4g}" for s, p in zip(self.states, self.probabilities, strict=True)
        )


class ContinuousAnswer:
    """The exact posterior of a continuous variable, which is a mixture and need not look normal."""

    __slots__ = ("marginals", "mean", "name", "variable", "variance")

    def __init__(
        self,
        name: str,
        variable: Continuous,
        mean: Any,
        variance: Any,
        marginals: "Marginals",
    ) -> None:
        self.name = name
        self.variable = variable
        self.mean = mean
        self.variance = variance
        self.marginals = marginals
        """The posteriors as cgpdg's own tools take them. This may change in any release."""

    @property
    def std(self) -> Any:
        """The standard deviation."""
        return self.variance**0.5

    def pdf(self, x: ArrayLike) -> Any:
        """The density. For a table, x is one number, one for each row, or has the shape (rows or 1, points)."""
        return self._evaluate(lambda some, x: some.pdf(x), self._per_row(x))

    def cdf(self, x: ArrayLike) -> Any:
        """The probability of at most x, which is given as for `pdf`."""
        return self._evaluate(lambda some, x: some.cdf(x), self._per_row(x))

    def quantile(self, q: ArrayLike) -> Any:
        """The least value whose `cdf` reaches q. For a table, every row gets every q."""
        levels = np.asarray(q, np.float64)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise DataError(f"Variable {self.name!r}: the quantile {q!r} is not from 0 to 1. For 95%, give 0.95.")
        values = self._evaluate(lambda some, q: some.quantile(q), levels[None])
        # A number that was given stays as it is, even off the grid.
        is_given = np.reshape(np.equal(self.variance, 0), np.shape(self.variance) + (1,) * levels.ndim)
        values = np.where(is_given, values, self.variable.snap(values))
        return values if values.ndim else float(values)

    @property
    def atoms(self) -> dict[float, float]:
        """For one case, each value that has a point mass, with its probability.

        With a step, those are the values that stand out, and an end that takes a whole tail. `cdf` has the others.
        """
        if np.ndim(self.mean):
            raise DataError(f"Variable {self.name!r}: atoms are for one case. For a table, use cdf.")
        law = next(self.marginals()).law()
        return dict(zip(law.points.tolist(), law.masses.tolist(), strict=True))

    def _per_row(self, x: ArrayLike) -> Floats:
        if form := self.variable.dates:
            cells = np.asarray(x)
            x = np.reshape([_days(cell, form) for cell in cells.flat], cells.shape)
        points = np.asarray(x, np.float64)
        if np.ndim(self.mean) == 0 or points.ndim == 0:
            return points[None]
        if len(points) not in (1, len(self.mean)):
            raise DataError(
                f"Variable {self.name!r}: there are {len(points)} values for {len(self.mean)} rows. Give one for "
                "each row or, to try every value on every row, wrap them in a list: [[1, 2, 3]]."
            )
        return points

    def _evaluate(self, method: Callable[["Marginal", Floats], Floats], points: Floats) -> Any:
        shape = (np.size(self.mean), *points.shape[1:])
        width = int(np.prod(shape[1:]))
        flat = np.broadcast_to(points, shape).ravel()
        out = np.empty(len(flat))
        done = 0
        for marginal in self.marginals():
            n_terms, n_rows = marginal.shape
            rows = np.arange(n_rows).repeat(width)
            length = 1 + _POINTS_AT_ONCE // n_terms
            for start in range(0, len(rows), length):
                some = marginal.of_rows(rows[start : start + length])
                span = slice(done, done := done + some.shape[1])
                out[span] = method(some, flat[span])
        result = out.reshape(shape if np.ndim(self.mean) else shape[1:])
        return result if result.ndim else float(result)

    def __repr__(self) -> str:
        if np.ndim(self.mean):
            return f"<{self.name}: continuous, {len(self.mean):,} rows>"
        if self.variable.dates:
            return f"{self.name}: mean {date_text(self.mean, self.variable.step)}, std {self.std:.4g} days"
        return f"{self.name}: mean {self.mean:.6g}, std {self.std:.4g}"


def _days(cell: Any, form: str) -> float:
    return float(cell) if isinstance(cell, float) and not np.isfinite(cell) else day_number(cell, form)


Answer = DiscreteAnswer | ContinuousAnswer
