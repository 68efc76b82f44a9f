"""What is left of a model once the evidence is absorbed and the barren variables are dropped."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from cgpdg.core.arrays import Bools
from cgpdg.engine.layout import MISSING
from cgpdg.network.compile.compiler import Compiler, Plan
from cgpdg.tables.coded import Coded

_KEPT_PLANS = 12  # those of the planner's probes, and of the table that they stand for
_KEPT_CUTS = 4


class Relevance:
    """Makes the plan for some rows and targets, and remembers the last few."""

    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler
        factors = compiler.factors
        self._parents: list[tuple[int, ...]] = [()] * compiler.n_variables
        for table in factors.tables if compiler.directed else ():
            self._parents[table.child] = table.scope[:-1]
        for regression in factors.regressions:
            self._parents[regression.child] = (*regression.scope, *regression.weights)
        self._continuous = frozenset(regression.child for regression in factors.regressions)
        self._plan = lru_cache(_KEPT_PLANS)(self._make_plan)
        self._cut = lru_cache(_KEPT_CUTS)(self._make_cut)

    def plan(self, coded: Coded, targets: Collection[str], fresh: bool = False) -> Plan | None:
        """A plan for the states that some row allows, or `None` if every row is impossible."""
        ids = self.compiler.ids
        codes = coded.codes[:, : coded.n_rows]
        values = coded.values[:, : coded.n_rows]
        discrete, continuous = (np.array([ids[n] for n in names], int) for names in (coded.discrete, coded.continuous))
        blank = np.isnan(values)
        observed = continuous[~blank.any(axis=1)]
        informed = [discrete[(codes != MISSING).any(axis=1)], continuous[~blank.all(axis=1)]]
        needed = self.ancestors([*np.concatenate(informed).tolist(), *(ids[n] for n in (*targets, *coded.intervals))])
        first = self.compiler.first_state
        allowed = np.ones(first[self.compiler.n_variables], bool)
        is_exact = (codes >= 0).all(axis=1)
        narrowed = np.zeros(len(first), bool)
        narrowed[discrete[is_exact]] = True
        allowed[narrowed[self.compiler.variable_of[: len(allowed)]]] = False
        allowed[first[discrete[is_exact], None] + codes[is_exact]] = True
        for column in np.flatnonzero(~is_exact & (codes != MISSING).all(axis=1)):
            states = allowed[first[discrete[column]] : first[discrete[column] + 1]]
            own = codes[column]
            states[:] = (coded.soft[np.add.outer(np.arange(len(states)), -2 - own[own < 0])] > -np.inf).any(axis=1)
            states[own[own >= 0]] = True
        return (self._make_plan if fresh else self._plan)(
            allowed.tobytes(), needed.tobytes(), frozenset(observed.tolist())
        )

    def ancestors(self, stack: list[int]) -> Bools:
        """A variable with no evidence or target at or below it sums to 1, in a Bayesian network."""
        if not self.compiler.directed or len(set(stack)) == len(self._parents):
            return np.ones(len(self._parents), bool)
        found = bytearray(len(self._parents))
        while stack:
            if not found[v := stack.pop()]:
                found[v] = True
                stack += self._parents[v]
        return np.frombuffer(found, bool)

    def _make_plan(self, allowed: bytes, needed: bytes, observed: frozenset[int]) -> Plan | None:
        compiler = self._cut(observed, frozenset(v for v in self._continuous if not needed[v]))
        blocks = b"\1" * len(compiler.outlines)
        return compiler.plan(np.frombuffer(allowed + blocks, bool), np.frombuffer(needed, bool))

    def _make_cut(self, observed: frozenset[int], barren: frozenset[int]) -> Compiler:
        return Compiler(self.compiler.factors.cut(observed, barren)) if observed or barren else self.compiler
