"""Markov networks over discrete variables."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats, frozen
from cgpdg.core.errors import ModelError, unknown
from cgpdg.core.variables import Discrete, State, known_name
from cgpdg.distributions.checks import finite
from cgpdg.inference.report import Report
from cgpdg.network.compile.factors import Factors
from cgpdg.network.factored import Factored
from cgpdg.network.structure.dag import PDAG
from cgpdg.network.structure.statements import Names, as_names, disjoint
from cgpdg.network.structure.walks import reached


class MarkovNetwork(Factored):
    """A distribution proportional to a product of non-negative tables.

    `states` lists each variable's states. Each factor is its variables' names and a table with an axis for each.

    >>> net = MarkovNetwork({"A": [0, 1], "B": [0, 1]}, [(["A", "B"], [[3, 1], [1, 3]])])
    >>> net.query({"A": 1})["B"][1]
    0.75
    """

    def __init__(
        self,
        states: Mapping[str, Iterable[State]],
        factors: Iterable[tuple[Sequence[str], ArrayLike]] | Mapping[Sequence[str], ArrayLike],
        *,
        report: Report | None = None,
    ) -> None:
        if not isinstance(states, Mapping):
            raise ModelError("A Markov network takes a dict from each variable's name to its states, then the factors.")
        variables = {}
        for name, own in states.items():
            try:
                variables[name] = Discrete(own)
            except ModelError as error:
                raise ModelError(f"Variable {name!r}: {error}") from None
        super().__init__(variables, (), report)
        listed = factors.items() if isinstance(factors, Mapping) else factors
        self._tables = tuple(_checked(factor, variables) for factor in listed)

    @property
    def factors(self) -> tuple[tuple[tuple[str, ...], Floats], ...]:
        """Each factor's names and read-only table."""
        return self._tables

    @property
    def log_partition(self) -> float:
        """The natural log of the product's sum over all configurations."""
        return self.factor_inference.planner.log_partition

    @property
    def n_parameters(self) -> int:
        """The number of table entries, less one for each factor's scale."""
        return sum(table.size - 1 for _, table in self._tables)

    @cached_property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """Each pair of variables that share a factor."""
        return PDAG(edges=[pair for names, _ in self._tables for pair in combinations(names, 2)]).edges

    def markov_blanket(self, name: str) -> frozenset[str]:
        """The variables that share a factor with this one."""
        return frozenset(self._neighbours[known_name(name, self._visible)])

    def separated(self, xs: Names, ys: Names, given: Names = ()) -> bool:
        """Whether every path from `xs` to `ys` passes through `given`, which makes them independent."""
        xs, ys, given = disjoint(self._visible, xs, ys, given, "variable")
        return set(self.requisite(xs, [*ys, *given])).isdisjoint(ys)

    def requisite(self, xs: Sequence[str], given: Sequence[str]) -> list[str]:
        """The given variables that the others do not separate from xs."""
        touched = reached(xs, ChainMap(dict.fromkeys(given, ()), self._neighbours))
        return [name for name in given if name in touched]

    @cached_property
    def _neighbours(self) -> dict[str, Iterable[str]]:
        graph = PDAG((), self.edges, self._visible)
        return {name: graph.neighbours(name) for name in self._visible}

    def _factors(self) -> Factors:
        factors = Factors(dict(self._all), [], [])
        ids = {name: i for i, name in enumerate(self._all)}
        for names, table in self._tables:
            factors.add_table([ids[name] for name in names], table)
        return factors


def _checked(factor: Any, variables: Mapping[str, Discrete]) -> tuple[tuple[str, ...], Floats]:
    if not (isinstance(factor, tuple | list) and len(factor) == 2 and isinstance(factor[0], Sequence)):
        raise ModelError("Each factor is a list of names and a table, such as (['A', 'B'], [[2, 1], [1, 2]]).")
    scope = as_names(factor[0])
    table = factor[1]
    place = f"The factor on {scope}"
    for name in (name for name in scope if not isinstance(name, str) or name not in variables):
        raise ModelError(str(unknown(name, "variable", variables, place)))
    if len(set(scope)) < len(scope):
        raise ModelError(f"{place} names a variable twice. List each once.")
    values = finite(table, place, "table", signed=False)
    shape = tuple(len(variables[name].states) for name in scope)
    if values.shape != shape:
        raise ModelError(f"{place}: the shape of the table is {values.shape}. Give it the shape {shape}.")
    if not values.any():
        raise ModelError(f"{place} is 0 everywhere, so nothing is possible. Give it a positive entry.")
    return scope, frozen(values)
