"""The E step of a network, on the engine's flows.

Complete columns cut a network into *regions*: the families that are linked through incomplete variables. Each
region is compiled once, on its own, and sees only the rows in which it has a gap. Its graph is not merged, so
each edge belongs to one cell of each family in its bucket, and weighs the product of those cells.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.core.errors import TooLargeError, listing
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Variable
from cgpdg.distributions.gaussian_algebra import Regression
from cgpdg.inference.parameter_map import Expected, ParameterMap, RegressionLink, TableLink
from cgpdg.inference.runner import Runner
from cgpdg.learning.data.source import Chunk, pad
from cgpdg.learning.network.families import Family, Parameters
from cgpdg.learning.network.first_pass import FirstPass
from cgpdg.network.compile.compiler import Compiled, Compiler
from cgpdg.network.compile.factors import Factors
from cgpdg.network.structure.walks import linked_groups
from cgpdg.tables.coded import Coded


def linked_families(families: Sequence[Family], incomplete: Collection[str]) -> list[list[Family]]:
    """The families of each region."""

    def gaps(family: Family) -> list[str]:
        return [name for name in family.names if name in incomplete]

    return linked_groups(list(filter(gaps, families)), gaps)


class Region:
    """Some families, compiled. The parents from outside, which are always seen, are roots that add no weight.

    A graph with more than `largest` entries is refused. Parameters and statistics go by the families' owners.
    """

    def __init__(
        self,
        families: Sequence[Family],
        variables: Mapping[str, Variable],
        first_pass: FirstPass,
        largest: float = math.inf,
    ) -> None:
        self.families = families
        self.variables = {name: variables[name] for family in families for name in family.names}
        children = {family.child for family in families}
        roots = [Family.of(name, (), variables) for name in self.variables if name not in children]
        placeholders = {family.child: _placeholder(family, first_pass) for family in (*families, *roots)}
        # A root's name is marked, since the same variable may stand for tied children.
        measured_roots = [root for root in roots if not root.n_states]
        names = {f.child: f.owner for f in families} | {f.child: f"\0{f.child}" for f in measured_roots}
        self._fixed = {names[f.child]: placeholders[f.child] for f in measured_roots}
        self._map = compile_families([*families, *roots], self.variables, placeholders, largest, names=names)

    def has_gap(self, coded: Coded) -> Bools:
        """The rows in which one of the region's cells is not exact."""
        gaps = np.zeros(coded.n_rows, bool)
        for name in self.variables:
            gaps |= ~coded.exact(name)
        return gaps

    def cut(self, coded: Coded, rows: Ints) -> Coded:
        """The region's columns in some rows."""
        return coded.only(self.variables).take(rows)

    def incomplete_rows(self, coded: Coded, weights: Floats) -> list[Chunk]:
        """The rows that need inference, as one chunk or none."""
        rows = np.flatnonzero(self.has_gap(coded) & (weights[: coded.n_rows] > 0))
        return [(self.cut(coded, rows), pad(weights[rows]))] if len(rows) else []

    def runner(self, parameters: Parameters) -> Runner:
        """The region's graph with these parameters."""
        return self._map.runner(parameters | self._fixed)

    def expected(self, runner: Runner, coded: Coded, weights: Floats) -> Expected:
        """The expected statistics of the families, and the log likelihood of their cells."""
        found = self._map.expected(runner, coded, weights)
        outside = sum(found.statistics.pop(name).log_likelihood(root) for name, root in self._fixed.items())
        return Expected(found.statistics, found.log_likelihood - outside)


def compile_families(
    families: Sequence[Family],
    variables: Mapping[str, Variable],
    parameters: Parameters,
    largest: float,
    exact: Mapping[str, int] | None = None,
    names: Mapping[str, str] | None = None,
) -> ParameterMap:
    """The graph of some families, for rows with the `exact` states. These `parameters` must have no zeros.

    With `names`, only those families are linked, under those names.
    """
    distributions = {family.child: family.distribution(parameters[family.child]) for family in families}
    compiler = Compiler(Factors.of_network(variables, distributions))
    names = names or {family.child: family.child for family in families}
    allowed = np.ones(len(compiler.variable_of), bool)
    for name, state in (exact or {}).items():
        first, end = compiler.first_state[compiler.ids[name] :][:2]
        allowed[first:end] = np.arange(end - first) == state
    compiled = _compile(compiler, allowed, list(names), largest)
    return _parameter_map(compiled, compiler.ids, [family for family in families if family.child in names], names)


def _parameter_map(
    compiled: Compiled, ids: Mapping[str, int], families: Sequence[Family], names: Mapping[str, str]
) -> ParameterMap:
    """Link each family, under its name in `names`, to the part that holds it."""
    part_of = {v: part for part, v in enumerate(compiled.variables.tolist())}

    def positions(part: int, variables: Sequence[str], sizes: Sequence[int]) -> Ints:
        """For each node and state of a part, where these variables' states lie in a flattened table."""
        scope = [ids[name] for name in variables]
        cells = np.zeros(compiled.flat.table(part + 1).shape, np.intp)
        for v, size, states in zip(scope, sizes, compiled.states(part, scope), strict=True):
            cells = cells * size + (np.arange(size) if part_of[v] == part else states[:, None])
        return cells

    tables = []
    for family in (family for family in families if family.n_states):
        sizes = (*family.shape, family.n_states)
        varying = [part_of[ids[name]] for name in family.names if compiled.plan.domains.sizes[ids[name]] > 1]
        part = max(varying, default=part_of[ids[family.child]])
        shape = family.n_configurations, family.n_states
        tables.append(TableLink(names[family.child], shape, part, positions(part, family.names, sizes)))
    by_id = {ids[family.child]: family for family in families}
    regressions = []
    for part, block in compiled.blocks.items():
        rank = {v: j for j, v in enumerate(block.variables)}
        for j, arcs in enumerate(block.own_arcs()):
            family = by_id[block.variables[j]]
            measured = [rank[ids[name]] for name in family.measured]
            by_copy = positions(part, family.discrete_parents, family.shape).ravel()
            link = RegressionLink(names[family.child], part, j, arcs, measured, by_copy, family.n_configurations)
            regressions.append(link)
    return ParameterMap(ids, compiled.flat, compiled.variables, compiled.blocks, tables, regressions)


def _placeholder(family: Family, first_pass: FirstPass) -> Any:
    """Parameters with no zeros, which make the compiler keep every context."""
    size = family.n_configurations
    if family.n_states:
        return np.full((size, family.n_states), 1 / family.n_states)
    mean, variance = first_pass.profile.spread([family.child])
    return Regression(mean.repeat(size), np.ones((size, len(family.regressors))), np.sqrt(variance).repeat(size))


def _compile(compiler: Compiler, allowed: Bools, names: list[str], largest: float) -> Compiled:
    plan = compiler.plan(allowed)
    assert plan is not None
    job = f"An exact E step around {listing([name for name in names if name.isprintable()], 6)}"
    if plan.size > 100 * largest or plan.improve(4).size > largest:
        raise TooLargeError(f"{job} needs tables of {plan.size:.3g} entries. Use fewer arcs.")
    check_memory(plan.memory, f"{job}, with tables of {plan.size:.3g} entries,", "Use fewer arcs")
    compiled = plan.compile()
    assert compiled is not None
    return compiled
