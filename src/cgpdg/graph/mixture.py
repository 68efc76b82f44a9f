"""A weighted sum of decision graphs."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats, frozen
from cgpdg.core.errors import ModelError, listing
from cgpdg.core.variables import Continuous, with_flags
from cgpdg.distributions.checks import finite, normalised
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.inference.coded_inference import GraphInference, Inference
from cgpdg.inference.model import Model
from cgpdg.inference.outward import seen_through
from cgpdg.inference.report import Report
from cgpdg.inference.solver import Solver


class Mixture(Model):
    """Decision graphs over the same visible variables, each with its own forest and hidden variables.

    Without `weights`, the members weigh the same.
    """

    def __init__(
        self,
        members: Iterable[DecisionGraph],
        weights: ArrayLike | None = None,
        *,
        report: Report | None = None,
    ) -> None:
        self._members = tuple(members)
        if not self._members or not all(isinstance(member, DecisionGraph) for member in self._members):
            raise ModelError("A mixture needs one or more decision graphs. For a network, give net.compile().")
        super().__init__(self._members[0].variables, (), report)
        codings = _codings(self._members[0])
        for i, member in enumerate(self._members):
            differing = [n for n in {**self._all, **member.variables} if self._all.get(n) != member.variables.get(n)]
            if differing:
                raise ModelError(
                    f"Members 0 and {i} differ in {listing(differing)}. Give all the same variables and states."
                )
            if differing := [n for n, coding in _codings(member).items() if coding != codings[n]]:
                raise ModelError(
                    f"Members 0 and {i} have other atoms or scales for {listing(differing)}. Learn both with those "
                    'columns as "gaussian" in types, or fit one model to the other\'s rows.'
                )
        count = len(self._members)
        shares = finite(np.full(count, 1 / count) if weights is None else weights, "Mixture", "weights", signed=False)
        if shares.shape != (count,):
            raise ModelError(f"Mixture: there are {count} members and {shares.size} weights. Give one for each.")
        self._weights = frozen(normalised(shares, lambda _: "Mixture"))

    @property
    def members(self) -> tuple[DecisionGraph, ...]:
        """The graphs."""
        return self._members

    @property
    def weights(self) -> Floats:
        """Each member's prior probability."""
        return self._weights

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return sum(member.n_parameters + 1 for member in self._members) - 1

    def sizes(self) -> dict[str, float]:
        return super().sizes() | {
            "graphs": len(self._members),
            "edges": sum(int(graph.n_edges) for graph in self._members),
        }

    @cached_property
    def inference(self) -> Inference:
        used = np.flatnonzero(self._weights)
        solver = Solver([self._members[i].runner for i in used], np.log(self._weights[used]).tolist())
        has_zeros = all(self._members[i].inference.has_zeros for i in used)
        return seen_through(self._visible, GraphInference(with_flags(self._visible), solver, has_zeros))


def _codings(graph: DecisionGraph) -> dict[str, object]:
    """For each continuous variable, what gives its Gaussian and its flag their meaning."""
    codings = {name: v.coding for name, v in graph.variables.items() if isinstance(v, Continuous)}
    return {name: (c.ranges, c.atoms) if c and not c.is_plain else None for name, c in codings.items()}
