"""Numbers that an equation settles once the rest of it is given, where Gaussians would leave them some spread."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cgpdg.core.arrays import Array, Bools, Floats
from cgpdg.core.coding import Product, Sum
from cgpdg.core.variables import Continuous, Variable
from cgpdg.inference.inward import given_numbers
from cgpdg.inference.rules import as_numbers, as_recorded, codings_of, solved
from cgpdg.inference.scales import scales_of
from cgpdg.tables.coded import Coded

if TYPE_CHECKING:
    from cgpdg.inference.marginal import Marginal
    from cgpdg.inference.quadrature import Law

_SURE = 4.0  # standard deviations in a step, from which an error of rounding stays inside one cell
_WIDEST = 0.02  # of a term's size, or a step: over more than this its own distribution is not flat


class Equations:
    """The sums and products that have a `noise`, by each continuous variable in them."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self._variables = variables
        self.names: dict[str, list[tuple[str, Sum | Product, float]]] = {}
        for owner, coding in codings_of(variables).items():
            if coding.equals and coding.noise is not None and all(term in variables for term in coding.equals.terms):
                for name in (n for n in (owner, *coding.equals.terms) if isinstance(variables[n], Continuous)):
                    self.names.setdefault(name, []).append((owner, coding.equals, coding.noise))

    def moments(self, coded: Coded, name: str) -> Floats:
        """The mean and the variance in each row that gives the variable or settles it, and else NaN."""
        given = given_numbers(coded, name)
        known = np.array([given, np.zeros(len(given))])
        if name in self.names:
            values, stds = self._settled(coded, name)
            rounding = self._continuous(name).step ** 2 / 12 * (stds > 0)
            np.copyto(known, [values, np.square(stds) + rounding], where=~np.isnan(values))
        return known

    def posterior(self, coded: Coded, name: str, learned: "Marginal", is_possible: Bools) -> "Marginal":
        """The learned posterior, but in the rows that settle the variable."""
        from cgpdg.inference.components import Components
        from cgpdg.inference.scaled_marginal import ScaledMarginal

        if name not in self.names:
            return learned
        values, stds = self._settled(coded, name)
        if not (is_settled := is_possible & ~np.isnan(values)).any():
            return learned
        variable = self._continuous(name)
        ones = np.ones((1, coded.n_rows))
        normals = Components(ones, ones * np.nan_to_num(values), ones * stds, *np.zeros((3, *ones.shape)))
        scales = scales_of(Continuous(variable.low, variable.high, variable.step))
        own = ScaledMarginal(scales, [normals], np.empty(0), ones, np.where(stds > 0, np.nan, values))
        return _EitherMarginal(is_settled, own, learned)

    def _settled(self, coded: Coded, name: str) -> tuple[Floats, Floats]:
        """The value, or NaN, and its standard deviation before rounding."""
        variable = self._continuous(name)
        values = np.full(coded.n_rows, np.nan)
        stds = np.zeros(coded.n_rows)
        is_open = np.isnan(given_numbers(coded, name))
        if name in coded.intervals:
            is_open &= np.isnan(coded.intervals[name][0, : coded.n_rows])
        for owner, rule, noise in self.names[name]:
            others = [other for other in (owner, *rule.terms) if other != name]
            if not all(other in coded.continuous or other in coded.discrete for other in others):
                continue
            numbers = {other: as_numbers(self._variables[other], coded.column(other)) for other in others}
            found = solved(rule, owner, name, variable, numbers)
            std = np.full(coded.n_rows, 0.0 if variable.step else noise)
            if name != owner:
                std = np.abs(solved(rule, owner, name, variable, numbers | {owner: numbers[owner] + noise}) - found)
            is_sharp = (std <= max(noise, variable.step)) | (std <= _WIDEST * np.abs(found))
            rows = np.flatnonzero(is_open & is_sharp & ~np.isnan(found))
            recorded = as_recorded(variable, found[rows])
            is_point = _SURE * std[rows] <= variable.step
            if variable.coding and not variable.step:
                is_point |= np.isin(recorded, variable.coding.points)
            values[rows] = np.where(is_point, recorded, np.clip(found[rows], variable.low, variable.high))
            stds[rows] = np.where(is_point, 0.0, std[rows])
            is_open[rows] = False
        return values, stds

    def _continuous(self, name: str) -> Continuous:
        variable = self._variables[name]
        assert isinstance(variable, Continuous)
        return variable


@dataclass(frozen=True)
class _EitherMarginal:
    """One posterior in some rows, and another in the rest."""

    is_first: Bools
    first: "Marginal"
    second: "Marginal"

    @property
    def shape(self) -> tuple[int, int]:
        return self.second.shape

    def of_rows(self, rows: Array) -> "Marginal":
        if self.is_first[rows].all():
            return self.first.of_rows(rows)
        return _EitherMarginal(self.is_first[rows], self.first.of_rows(rows), self.second.of_rows(rows))

    def pdf(self, x: Floats) -> Floats:
        return np.where(self.is_first, self.first.pdf(x), self.second.pdf(x))

    def cdf(self, x: Floats) -> Floats:
        return np.where(self.is_first, self.first.cdf(x), self.second.cdf(x))

    def quantile(self, q: Floats) -> Floats:
        return np.where(self.is_first, self.first.quantile(q), self.second.quantile(q))

    def law(self, row: int = 0) -> "Law":
        return (self.first if self.is_first[row] else self.second).law(row)
