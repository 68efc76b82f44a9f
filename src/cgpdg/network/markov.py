"""Markov networks over discrete variables."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from numpy.typing import ArrayLike

from cgpdg.arrays import Floats, frozen
from cgpdg.errors import ModelError, unknown
from cgpdg.graph.parameters import finite
from cgpdg.inference.report import Report
from cgpdg.network.factored import Factored
from cgpdg.network.factors import Factors
from cgpdg.variables import Discrete, State


class MarkovNetwork(Factored):
    """A distribution proportional to a product of non-negative tables.

    `states` lists each variable's states. Each factor is its variables' names and a table with an axis for each.
    """

    def __init__(
        self,
        states: Mapping[str, Iterable[State]],
        factors: Iterable[tuple[Sequence[str], ArrayLike]],
        *,
        report: Report | None = None,
    ) -> None:
        variables = {}
        for name, listed in states.items():
            try:
                variables[name] = Discrete(listed)
            except ModelError as error:
                raise ModelError(f"Variable {name!r}: {error}") from None
        super().__init__(variables, (), report)
        self._tables = tuple(_checked(names, table, variables) for names, table in factors)

    @property
    def factors(self) -> tuple[tuple[tuple[str, ...], Floats], ...]:
        """Each factor's names and read-only table."""
        return self._tables

    @property
    def log_partition(self) -> float:
        """The natural log of the product's sum over all configurations."""
        return self._planner.log_partition

    @property
    def n_parameters(self) -> int:
        """The number of table entries, less one for each factor's scale."""
        return sum(table.size - 1 for _, table in self._tables)

    @cached_property
    def _factors(self) -> Factors:
        factors, ids = Factors(dict(self._all), [], []), {name: i for i, name in enumerate(self._all)}
        for names, table in self._tables:
            factors.add_table([ids[name] for name in names], table)
        return factors


def _checked(
    names: Sequence[str], table: ArrayLike, variables: Mapping[str, Discrete]
) -> tuple[tuple[str, ...], Floats]:
    scope = (names,) if isinstance(names, str) else tuple(names)
    place = f"The factor on {scope}"
    for name in (name for name in scope if name not in variables):
        raise ModelError(str(unknown(name, "variable", variables, place)))
    if len(set(scope)) < len(scope):
        raise ModelError(f"{place} names a variable twice. List each once.")
    values, shape = (
        finite(table, place, "table", signed=False),
        tuple(len(variables[name].states) for name in scope),
    )
    if values.shape != shape:
        raise ModelError(f"{place}: the shape of the table is {values.shape}. Give it the shape {shape}.")
    if not values.any():
        raise ModelError(f"{place} is 0 everywhere, so nothing is possible. Give it a positive entry.")
    return scope, frozen(values)
