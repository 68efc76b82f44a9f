"""What a `ContinuousAnswer` needs of a posterior, whatever its form."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.inference.quadrature import Law


class Marginal(Protocol):
    """One continuous variable's posterior in each of some rows. An impossible row answers NaN."""

    @property
    def shape(self) -> tuple[int, int]:
        """How many terms a row's posterior has, which sets the work done at once, and how many rows there are."""

    def of_rows(self, rows: Array) -> "Marginal":
        """Some rows, which may repeat."""

    def pdf(self, x: Floats) -> Floats:
        """The density at one point for each row. It is infinite on a point mass."""

    def cdf(self, x: Floats) -> Floats:
        """The probability of at most x, with one x for each row."""

    def quantile(self, q: Floats) -> Floats:
        """The least x whose `cdf` reaches q, with one q for each row."""

    def law(self, row: int = 0) -> Law:
        """One row's point masses and density, for integrals and pictures."""


Marginals = Callable[[], Iterator[Marginal]]
"""Gives the posteriors of one run of rows after another, each time that it is called."""


def with_rows(runs: Iterable[Marginal]) -> Iterator[tuple[Marginal, Ints]]:
    """Each of the posteriors of one run of rows after another, with the numbers of its rows."""
    start = 0
    for run in runs:
        yield run, np.arange(start, start := start + run.shape[1])
