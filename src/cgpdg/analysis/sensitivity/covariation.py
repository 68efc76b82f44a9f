"""All of a model's parameters in one row, with their labels, and what moving one does to the rest."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.arrays import Bools, Floats, starts
from cgpdg.core.variables import Variable
from cgpdg.distributions.conditional import Conditional


class ParameterList:
    """The parameters in the order of the variables, each table a row at a time."""

    def __init__(self, distributions: Mapping[str, Conditional], variables: Mapping[str, Variable]) -> None:
        self._distributions = distributions
        self._parents = {name: {p: variables[p] for p in own.parents} for name, own in distributions.items()}
        tables = {name: own.parameter_table(self._parents[name]) for name, own in distributions.items()}
        self._tables = {name: table for name, table in tables.items() if table is not None}
        self._names = list(self._tables)
        sizes = [table.numbers.size for table in self._tables.values()]
        self._first = starts(sizes)
        self.places = dict(zip(self._names, map(slice, self._first[:-1], self._first[1:]), strict=True))
        self.values: Floats = np.concatenate([np.empty(0), *(t.numbers.ravel() for t in self._tables.values())])
        self.is_probability: Bools = np.array([t.of_probabilities for t in self._tables.values()], bool).repeat(sizes)
        widths = [len(table.columns) for table in self._tables.values() for _ in table.rows]
        self._row = np.arange(len(widths)).repeat(widths)

    @cached_property
    def labels(self) -> dict[str, Any]:
        """The columns `variable`, `given` and `parameter`."""
        labels = [(name, *label) for name, table in self._tables.items() for label in table.labels()]
        headings = "variable", "given", "parameter"
        return {
            heading: pd.Series([label[i] for label in labels], dtype=str).array for i, heading in enumerate(headings)
        }

    def owner(self, i: int) -> str:
        """The variable that a parameter belongs to."""
        return self._names[self._first.searchsorted(i, side="right") - 1]

    def largest_beside(self, i: int) -> float:
        """The largest size in a parameter's row, or 1 if all are 0."""
        return float(np.abs(self.values[self._row == self._row[i]]).max()) or 1.0

    def moved(self, i: int, value: float) -> dict[str, Any]:
        """The distribution in which one parameter has a new value. The other probabilities of its row share the rest
        in proportion, or equally if they were all 0."""
        name = self.owner(i)
        numbers = self._tables[name].numbers.copy()
        row, column = divmod(i - self.places[name].start, numbers.shape[1])
        if self.is_probability[i]:
            others = np.arange(numbers.shape[1]) != column
            shares = numbers[row] * others if numbers[row, others].any() else others
            numbers[row] = (1 - value) * shares / shares.sum()
        numbers[row, column] = value
        return {name: self._distributions[name].with_parameters(numbers, self._parents[name])}

    def ends(self, share: float) -> Floats:
        """Each parameter less and more a share of itself. A probability stops at 1."""
        ends = self.values * np.array([[1 - share], [1 + share]])
        return np.where(self.is_free, np.where(self.is_probability, np.minimum(ends, 1.0), ends), self.values)

    @cached_property
    def is_free(self) -> Bools:
        """Whether a parameter can move: the probability of an only state cannot."""
        return ~self.is_probability | (np.bincount(self._row)[self._row] > 1)

    @cached_property
    def is_zero(self) -> Bools:
        """Whether a parameter is a probability of 0."""
        return self.is_probability & np.equal(self.values, 0)

    def in_proportion(self, derivatives: Floats, least: float) -> Floats:
        """From partial derivatives to those of `moved`, where probabilities of 0 were taken as `least`."""
        weights = np.maximum(self.values, least) * self.is_probability
        with np.errstate(invalid="ignore"):
            others = self._of_others(weights * derivatives) / self._of_others(weights)
        return np.where(self.is_probability, np.where(self.is_free, derivatives - others, 0.0), derivatives)

    def _of_others(self, terms: Floats) -> Floats:
        """The sum over the rest of each row. Subtracting a probability near 1 would lose the others' digits."""
        is_major = self.values > 0.5
        minor = np.bincount(self._row, terms * ~is_major)[self._row]
        major = np.bincount(self._row, terms * is_major)[self._row]
        return np.where(is_major, minor, major + (minor - terms))
