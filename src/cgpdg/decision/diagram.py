"""Influence diagrams: Bayesian networks with decisions and utilities."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.accuracy import TOLERANCE, Accuracy
from cgpdg.core.arguments import seconds_allowed
from cgpdg.core.errors import DataError, ImpossibleRows, ModelError, TooLargeError, listing, notify
from cgpdg.core.evidence import Given
from cgpdg.core.variables import State, Variable, known_name
from cgpdg.decision.advice import Adviser
from cgpdg.decision.induction import best_options
from cgpdg.decision.nodes import DiagramNode, Utility
from cgpdg.decision.solution import Solution
from cgpdg.decision.solving import DiagramSolver
from cgpdg.distributions.conditional import parents_of, variable_of
from cgpdg.inference.base import BaseModel
from cgpdg.inference.coded_inference import impossible
from cgpdg.network.structure.dag import DAG
from cgpdg.network.structure.statements import Names, as_names
from cgpdg.network.structure.walks import reached
from cgpdg.tables.coded import Coded, encode_case, is_blank

if TYPE_CHECKING:
    import pandas as pd

    from cgpdg.tables.encoder import Unknown

TIME_LIMIT = 30.0


class InfluenceDiagram(BaseModel):
    """Each variable's distribution, `Decision` or `Utility`, in any order.

    A decision knows its parents. With `remember`, it also knows all that earlier decisions knew and chose.

    >>> from cgpdg import Categorical, Decision
    >>> diagram = InfluenceDiagram({
    ...     "Rain": Categorical(["no", "yes"], [0.7, 0.3]),
    ...     "Umbrella": Decision(["leave", "take"]),
    ...     "Comfort": Utility([[100, 20], [0, 70]], parents=["Rain", "Umbrella"]),
    ... })
    >>> round(diagram.solve().expected_utility, 6)
    70.0
    """

    def __init__(self, distributions: Mapping[str, DiagramNode], *, remember: bool = False) -> None:
        if not isinstance(distributions, Mapping) or not distributions:
            raise ModelError("A diagram takes a dict from each name to its distribution, Decision or Utility.")
        variables = {name: variable_of(name, given, DiagramNode) for name, given in distributions.items()}
        super().__init__(variables)
        families = {name: parents_of(name, given, variables) for name, given in distributions.items()}
        arcs = [(parent, name) for name, parents in families.items() for parent in parents]
        for parent, name in (arc for arc in arcs if isinstance(distributions[arc[0]], Utility)):
            raise ModelError(
                f"Variable {name!r} has the utility {parent!r} as a parent, and a utility has no children. Utilities "
                f"add by themselves. To combine them otherwise, make {parent!r} a Formula or a Gaussian with std 0."
            )
        self._dag = DAG(arcs, families)
        self._nodes: dict[str, DiagramNode] = {
            name: given.checked(name, variables[name], families[name]) for name, given in distributions.items()
        }
        self._remember = bool(remember)
        self.solver  # noqa: B018 - it checks the order of the decisions

    @property
    def distributions(self) -> Mapping[str, DiagramNode]:
        """Each variable's distribution, `Decision` or `Utility`, with read-only arrays."""
        return MappingProxyType(self._nodes)

    @property
    def decisions(self) -> tuple[str, ...]:
        """The names of the decisions, each after any that it depends on."""
        return self.solver.decisions

    @property
    def utilities(self) -> tuple[str, ...]:
        """The names of the utilities."""
        return self.solver.utilities

    @property
    def remember(self) -> bool:
        """Whether each decision knows all that earlier ones knew and chose."""
        return self._remember

    @property
    def dag(self) -> DAG:
        """The structure, without the arcs that `remember` implies."""
        return self._dag

    @property
    def n_parameters(self) -> int:
        """The number of free probabilities and other parameters, with the utilities."""
        return sum(node.n_parameters() for node in self._nodes.values())

    @cached_property
    def solver(self) -> DiagramSolver:
        """What solves coded cases. It serves cgpdg's own tools, and may change in any release."""
        return DiagramSolver(self._nodes, self._all, self._dag.topological_order(), self._remember)

    def sizes(self) -> dict[str, float]:
        sizes = super().sizes()
        sizes["discrete_variables"] -= len(self.decisions)
        sizes["continuous_variables"] -= len(self.utilities)
        return sizes | {"decisions": len(self.decisions), "utilities": len(self.utilities), "arcs": len(self._dag.arcs)}

    def options(self, decision: str) -> tuple[State, ...]:
        """What a decision chooses among."""
        variable: Any = self._all[known_name(decision, self.decisions, "decision")]
        return tuple(variable.states)

    def known(self, decision: str) -> tuple[str, ...]:
        """The variables that are known when a decision is made."""
        return self.solver.memory.known(known_name(decision, self.decisions, "decision"))

    def solve(
        self,
        given: Given = None,
        *,
        time_limit: float | None = TIME_LIMIT,
        best_found: bool = False,
        tolerance: float = TOLERANCE,
    ) -> Solution:
        """The policies of the greatest expected utility. Every decision knows the evidence, and one in it is made.

        Limited memory can call for a search. If that is not done in `time_limit` seconds it is a `TooLargeError`,
        or with `best_found` gives the best policies so far, and a `bound` on any. `tolerance` is as for `query`.
        """
        case = self._case(given)
        seen = {} if given is None else {str(name): cell for name, cell in given.items() if not is_blank(cell)}
        case.accuracy = Accuracy.checked(tolerance)
        optimum = self.solver.solve(case, seconds_allowed(time_limit))
        if math.isnan(optimum.value):
            raise impossible(seen)
        if optimum.bound > optimum.value and not best_found:
            raise TooLargeError(
                f"The search for the best policies was not done in {time_limit:g} seconds. The best so far are worth "
                f"{optimum.value:.6g}, and none are worth more than {optimum.bound:.6g}. Take those with "
                "best_found=True (--best-found), raise time_limit (--time-limit), or let decisions remember more."
            )
        return Solution(self.solver, optimum, seen, self._annotations)

    def decide(
        self,
        rows: Any,
        decision: str | None = None,
        *,
        unknown: "Unknown" = "error",
        time_limit: float | None = TIME_LIMIT,
        best_found: bool = False,
        tolerance: float = TOLERANCE,
    ) -> Any:
        """The expected utility of each option in each row, which holds what is known when the decision is made.

        The table is of the kind that came in, or for a dict a pandas frame. For a decision `D`, the column `D` has
        the best option, and `D=option` each one's expected utility. Another decision that a row leaves out follows
        its best policy. An impossible row gets blanks, and one warning lists such rows. The last three
        arguments are those of `solve`.
        """
        from cgpdg.tables.encoder import Table
        from cgpdg.tables.frames import new_frame, states_column

        name = self._one_decision(decision)
        variable: Any = self._all[name]
        table = Table(rows, self.observable, unknown, self.utilities)
        accuracy = Accuracy.checked(tolerance)
        adviser = self.adviser(name, time_limit, best_found)
        values = np.empty((len(variable.states), table.n_rows))
        for start, coded in table.chunks(hide=[name]):
            coded.accuracy = accuracy
            values[:, start : start + coded.n_rows] = adviser.values(coded, start, table.columns)
        best = best_options(values.T)
        if (void := np.flatnonzero(np.isnan(values[0]))).size:
            best[void] = -1
            notify(ImpossibleRows(void.tolist()))
        columns = {name: states_column(variable, best)}
        columns.update((f"{name}={option}", own) for option, own in zip(variable.states, values, strict=True))
        return new_frame(columns) if isinstance(rows, Mapping) else table.frame.like(columns)

    def value_of_information(
        self, names: Names, decision: str | None = None, given: Given = None, *, time_limit: float | None = TIME_LIMIT
    ) -> float:
        """How much the expected utility would gain if some variables were known when a decision is made.

        With no `decision`, each variable is known to every decision that does not affect it.

        >>> from cgpdg import example
        >>> round(example("oil").value_of_information("Oil"), 6)
        32.5
        """
        observed = [known_name(label, self.observable) for label in as_names(names)]
        chosen = self.decisions if decision is None else [self._one_decision(decision)]
        changed = {}
        for name in chosen:
            affected = self._dag.descendants([name]) | {name}
            if decision is not None and (late := affected.intersection(observed)):
                raise DataError(
                    f"{listing(sorted(late))} cannot be known when {name!r} is made, since it comes after that. "
                    "Name a later decision, or a cause that the decision does not affect."
                )
            own: Any = self._nodes[name]
            parents = dict.fromkeys((*own.parents, *(other for other in observed if other not in affected)))
            changed[name] = replace(own, parents=tuple(parents))
        after, before = (own.solve(given, time_limit=time_limit) for own in (self.replace(changed), self))
        return max(after.expected_utility - before.expected_utility, 0.0)

    def table(self, name: str) -> "pd.DataFrame":
        """A variable's parameters, as a network's `table` gives them. A utility's column is `utility`."""
        from cgpdg.network import labelled

        name = known_name(name, self._all)
        return labelled.to_frame(name, self._nodes[name], self._all)

    def replace(self, changes: Mapping[str, "pd.DataFrame | DiagramNode"]) -> "InfluenceDiagram":
        """A new diagram in which each named variable has a new node, or the numbers of a frame like `table`'s."""
        from cgpdg.network import labelled

        nodes = {**self._nodes, **labelled.replacements(changes, self._nodes, self._all)}
        return InfluenceDiagram(nodes, remember=self._remember).with_annotations(self._annotations)

    def spelled_out(self) -> "InfluenceDiagram":
        """The same problem without `remember`: each decision has all that it knows as its parents."""
        nodes: dict[str, Any] = dict(self._nodes)
        nodes.update((name, replace(nodes[name], parents=self.known(name))) for name in self.decisions)
        return InfluenceDiagram(nodes).with_annotations(self._annotations)

    @cached_property
    def observable(self) -> Mapping[str, Variable]:
        """The variables that may be evidence, which are all but the utilities."""
        return {name: v for name, v in self._all.items() if not isinstance(self._nodes[name], Utility)}

    def adviser(self, decision: str, time_limit: float | None = TIME_LIMIT, best_found: bool = False) -> Adviser:
        """What weighs a decision's options in coded rows. It serves cgpdg's own tools, and may change."""
        usable = {name: own for name, own in self._advisers.items() if best_found or own.best.is_optimal}
        if decision in usable:
            return usable[decision]
        best = next(iter(usable.values())).best if usable else self.solve(time_limit=time_limit, best_found=best_found)
        adviser = self._advisers[decision] = Adviser(self.solver, best, decision, self._dag.descendants([decision]))
        return adviser

    @cached_property
    def _advisers(self) -> dict[str, Adviser]:
        return {}

    def _one_decision(self, label: str | None) -> str:
        if label is None and len(self.decisions) != 1:
            raise DataError(f"Name the decision. The diagram's are {listing(self.decisions) or 'none'}.")
        return self.decisions[0] if label is None else known_name(label, self.decisions, "decision")

    def _case(self, given: Given) -> Coded:
        """Coded evidence, which must be knowable before every decision that is still open."""
        case = encode_case(self._all, given)
        if not (names := [*case.discrete, *case.continuous]):
            return case
        made = {name for name in self.decisions if name in case.discrete}
        causes = {name: () if name in made else parents for name, parents in self.solver.parents.items()}
        for name in (name for name in names if name not in self.observable):
            raise DataError(f"{name!r} is a utility, which cannot be evidence. Give its parents.")
        for name in (name for name in made if case.column(name)[0] < 0):
            raise DataError(f"{name!r} is a decision, which is either made or open. Give it one option, or none.")
        if not reached(names, causes).isdisjoint(waiting := set(self.decisions) - made):
            name = next(name for name in names if reached([name], causes) & waiting)
            first = [decision for decision in self.decisions if decision in reached([name], causes) & waiting]
            raise DataError(
                f"The evidence on {name!r} is on what the decision {listing(first)} affects, so it cannot be known "
                f"before that is made. Give the option that was taken too, or leave out {name!r}."
            )
        return case

    def __repr__(self) -> str:
        n_chances = len(self._all) - len(self.decisions) - len(self.utilities)
        return (
            f"<InfluenceDiagram of {n_chances:,} chance, {len(self.decisions):,} decision and {len(self.utilities):,} "
            f"utility nodes: {listing(self._all, 6)}>"
        )
