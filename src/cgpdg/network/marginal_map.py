"""The joint mode of some of a network's variables, with the others summed out (marginal MAP).

The targets and the evidence cut the other variables into groups. The engine sums each group out for every
configuration of the targets that border it. What is left is a product over the targets alone, whose mode is a
likeliest path or, if its graph is too large, the solution of an integer program.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.limits import has_room
from cgpdg.core.variables import Discrete
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.runner import Runner
from cgpdg.inference.solver import NO_TARGETS
from cgpdg.network.compile.compiler import Compiler, UnderflowError
from cgpdg.network.compile.factors import Factor, Factors, GaussianFactor
from cgpdg.network.compile.planner import Planner
from cgpdg.network.compile.relevance import Relevance
from cgpdg.network.integer_program import LogTable, maximum
from cgpdg.network.structure.walks import linked_groups
from cgpdg.tables.coded import Coded

_MOST_CONFIGURATIONS = 1 << 17  # of one group's border
_LARGEST_GRAPH = 1e7  # table entries: past a second of compiling, the integer program is usually quicker
_LOG_SMALLEST = -650.0  # a lesser ratio between two cells is not safe in a double


class SummedOut:
    """A product's groups of summed variables, under one case. It must have no point masses."""

    def __init__(self, compiler: Compiler, case: Coded, targets: Collection[str]) -> None:
        self._factors = factors = compiler.factors
        self._case = case.widened(list(targets))
        self._names = list(factors.variables)
        self._sizes = [len(v.states) if isinstance(v, Discrete) else 0 for v in factors.variables.values()]
        ids = compiler.ids
        self._seen = {ids[name]: int(code) for name in case.discrete if (code := case.column(name)[0]) >= 0}
        self._targets = {ids[name] for name in targets} - self._seen.keys()
        needed = Relevance(compiler).ancestors([ids[name] for name in (*self._case.discrete, *case.continuous)])
        self._plain = [table for table in factors.tables if needed[table.child] and not self._summed_in(table)]
        every: list[Factor | GaussianFactor] = [*factors.tables, *factors.regressions]
        self._groups = linked_groups([f for f in every if needed[f.child] and self._summed_in(f)], self._summed_in)

    @property
    def is_small(self) -> bool:
        """Whether every group's border can be enumerated."""
        borders = map(self._border, self._groups)
        return all(math.prod(self._sizes[v] for v in border) <= _MOST_CONFIGURATIONS for border in borders)

    def mode(self) -> Coded | None:
        """The case with the targets at their mode, or `None` if it is impossible."""
        tables = list(self._log_tables())
        if any(table.logs.max() == -np.inf for table in tables):
            return None
        tables = [LogTable(scope, logs - logs.max()) for scope, logs in tables if scope]
        if (states := self._best_states(tables) if tables else {}) is None:
            return None
        for v, state in states.items():
            self._case.column(self._names[v])[:] = state
        return self._case

    def _summed_in(self, factor: Factor | GaussianFactor) -> list[int]:
        linked = factor.scope if isinstance(factor, Factor) else (*factor.scope, factor.child, *factor.weights)
        return [v for v in linked if v not in self._targets and v not in self._seen]

    def _border(self, group: list[Factor | GaussianFactor]) -> tuple[int, ...]:
        return tuple(sorted(self._targets.intersection(v for factor in group for v in factor.scope)))

    def _log_tables(self) -> Iterator[LogTable]:
        for v in sorted(self._targets):
            yield LogTable((v,), self._case.log_likelihood(self._names[v], np.arange(self._sizes[v])))
        for scope, table, _ in self._plain:
            with np.errstate(divide="ignore"):
                logs = np.log(table[tuple(self._seen.get(v, slice(None)) for v in scope)])
            yield LogTable(tuple(v for v in scope if v in self._targets), logs)
        for group in self._groups:
            border = self._border(group)
            yield LogTable(border, self._summed(group, border))

    def _summed(self, group: list[Factor | GaussianFactor], border: tuple[int, ...]) -> Floats:
        """The log of a group's sum, but for a constant, with a row of evidence for each configuration."""
        shape = [self._sizes[v] for v in border]
        rows = self._case.take(np.zeros(math.prod(shape), np.intp))
        for v, states in zip(border, np.indices(shape), strict=True):
            rows.column(self._names[v])[:] = states.ravel()
        tables = [factor._replace(child=-1) for factor in group if isinstance(factor, Factor)]
        regressions = [factor for factor in group if isinstance(factor, GaussianFactor)]
        planner = Planner(Factors(self._factors.variables, tables, regressions))
        out = NO_TARGETS.blank(rows.n_rows)
        planner.marginals(rows, NO_TARGETS, out, 0)
        return out[LOG_EVIDENCE, : rows.n_rows].reshape(shape)

    def _best_states(self, tables: list[LogTable]) -> Mapping[int, int] | None:
        targets = sorted(self._targets)
        position = {v: i for i, v in enumerate(targets)}
        tables = [table._replace(scope=tuple(position[v] for v in table.scope)) for table in tables]
        variables = {self._names[v]: self._factors.variables[self._names[v]] for v in targets}
        try:
            states = _likeliest_path(Factors(variables, [], []), tables)
        except (UnderflowError, _NoGraphError):
            states = maximum([self._sizes[v] for v in targets], tables)
        return None if states is None else dict(zip(targets, states, strict=True))


class _NoGraphError(Exception):
    """The targets' product has no graph that is small and safe in doubles."""


def _likeliest_path(blank: Factors, tables: list[LogTable]) -> list[int] | None:
    if any(logs[logs > -np.inf].min() < _LOG_SMALLEST for _, logs in tables):
        raise _NoGraphError
    compiler = Compiler(replace(blank, tables=[Factor(scope, np.exp(logs)) for scope, logs in tables]))
    if (plan := compiler.plan()) is None:
        return None
    if plan.size > 10 * _LARGEST_GRAPH or plan.improve().size > _LARGEST_GRAPH or not has_room(plan.most_memory):
        raise _NoGraphError
    if (compiled := plan.compile()) is None:
        return None
    path = Runner(compiler.ids, compiled.circuit()).likeliest(Coded.blank(1, {}))
    return [int(path[name][0]) for name in blank.variables]
