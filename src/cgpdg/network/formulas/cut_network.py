"""A program on given grids: a product of tables, which the engine sums like any other."""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache

import numpy as np

from cgpdg.core.arrays import Array, Floats
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete
from cgpdg.inference.runner import Runner
from cgpdg.network.compile.compiler import Compiler, Plan
from cgpdg.network.compile.factors import Factor, Factors
from cgpdg.network.formulas.computed_table import ComputedTable
from cgpdg.network.formulas.drawn_table import DrawnTable
from cgpdg.network.formulas.first_grids import FirstGrids
from cgpdg.network.formulas.grids import SECTIONS, Grid
from cgpdg.network.formulas.histograms import Histogram
from cgpdg.network.formulas.pieces import NONE, Pieces, distinct
from cgpdg.network.formulas.steps import CaseProgram, Step
from cgpdg.tables.coded import Coded

SLIVER = 1e-30
"""The width of an exact value. It makes any point mass outweigh any density, as the engine's matches do."""

_FEWEST_ATOMS = 64  # that a variable may keep; the lighter ones go into its cells
_MOST_FINAL_ATOMS = 2000  # of one that no step reads
_BYTES_PER_ENTRY = 32.0
_LAW_WORK = 6  # an entry that is drawn costs about so many that the engine only sums
_SPARSE_WORK = 24  # for a box whose row is not stored
_SMALL_TABLE = 4096  # a larger one is not searched for impossible states, of which pieces have few


class CutNetwork:
    """Each variable's `pieces` at one level. `before` has the posteriors on earlier grids, if any."""

    def __init__(
        self,
        program: CaseProgram,
        first: FirstGrids,
        grids: Mapping[str, Grid],
        level: int,
        before: Mapping[str, Histogram],
        sliver: float = SLIVER,
    ) -> None:
        self._program = program
        self._first = first
        self._grids = grids
        self._level = level
        self._before = before
        self._sliver = sliver
        self.pieces = {
            name: Pieces.of_units(0, len(kind.states) - 1)
            for name, kind in program.discrete.variables.items()
            if isinstance(kind, Discrete)
        }
        self.has_gaps = False
        """Whether some step has no value somewhere."""
        self.lost_atom = 0.0
        """About the largest point mass that went into a cell."""
        self._work = 0.0
        self._tables: list[tuple[tuple[str, ...], Floats]] = []
        self._logs: dict[tuple[str, ...], Floats] = {(name,): logs for name, logs in program.likelihoods.items()}
        self._marginals: dict[str, Floats] = {}
        for name, steps in program.steps.items():
            self._add(name, steps)

    @property
    def is_exact(self) -> bool:
        """Whether every state is one value."""
        return not any(pieces.has_width for pieces in self.pieces.values())

    @property
    def work(self) -> float:
        """That of building and summing the tables, in entries."""
        return self._work + (self._plan[0].size if self._plan[0] else 0.0)

    @property
    def log_ceiling(self) -> float:
        """The log of the greatest likelihood that the evidence on the steps has in any cells."""
        return self._plan[1]

    def posteriors(self) -> tuple[float, dict[str, Histogram]]:
        """The log of the product's sum and, unless that is -inf, each variable's posterior."""
        plan, log_scale = self._plan
        log_total, shares = plan.marginals() if plan else (-math.inf, NONE)
        if plan is None or log_total + log_scale == -math.inf or not np.isfinite(shares).all():
            return -math.inf, {}
        found = {}
        for (name, pieces), start in zip(self.pieces.items(), plan.compiler.first_state.tolist(), strict=False):
            point_masses, masses = np.split(shares[start : start + pieces.size], [len(pieces.points)])
            breaks = self._grids[name].breaks if name in self._grids else NONE
            found[name] = Histogram(pieces.points, point_masses, pieces.edges, masses, breaks, pieces.whole)
        return log_total + log_scale, found

    def draw_states(self, n: int, rng: np.random.Generator) -> dict[str, Array]:
        """Each variable's state in `n` draws from the posterior."""
        return self._runner.draw(Coded.blank(1, {}), np.zeros(n, np.intp), rng)

    @cached_property
    def _runner(self) -> Runner:
        plan = self._plan[0]
        compiled = plan.compile() if plan else None
        assert compiled
        return Runner(compiled.plan.compiler.ids, compiled.circuit())

    @cached_property
    def _plan(self) -> tuple[Plan | None, float]:
        """The engine's plan, and the log of the constant that its product lacks."""
        log_scale = 0.0
        for scope, logs in self._logs.items():
            log_scale += (top := float(logs.max()))
            if top == -math.inf:
                return None, log_scale
            if scope:
                self._tables.append((scope, np.exp(logs - top)))
        if not all(pieces.size for pieces in self.pieces.values()):
            return None, log_scale
        ids = {name: i for i, name in enumerate(self.pieces)}
        tables = [factor._replace(child=-1) for factor in self._program.discrete.tables]
        tables += [Factor(tuple(ids[name] for name in scope), table) for scope, table in self._tables]
        # The engine needs a variable, even where all is seen.
        variables = {name: _numbered(pieces.size) for name, pieces in self.pieces.items()} | {"\0": _numbered(1)}
        compiler = Compiler(Factors(dict(variables), tables, []))
        compiler.has_zero &= np.diff(compiler.product.first_value) <= _SMALL_TABLE
        self._tables = []
        # No table has a child, so this changes no order. It lets the far tails underflow, as they must.
        plan = compiler.plan(children_first=True)
        return plan.improve(0.1) if plan else None, log_scale

    def _add(self, name: str, steps: list[Step]) -> None:
        tables = [
            (DrawnTable if step.law else ComputedTable)(step, {source: self.pieces[source] for source in step.inputs})
            for step in steps
        ]
        if name in self._program.seen:
            self._add_evidence(name, steps, tables)
        else:
            if name not in self.pieces:
                self.pieces[name] = self._cut(name, steps, tables)
            child = self.pieces[name]
            for step, table in zip(steps, tables, strict=True):
                if name in self._program.solitary:
                    self._count(step, child.size if step.law else _SPARSE_WORK)
                    shares: Floats = np.ones(1)
                    for source in step.inputs:
                        shares = np.outer(shares, self._marginals[source]).ravel()
                    self._marginals[name] = table.mixed(child, shares)
                    self._tables.append(((name,), self._marginals[name]))
                else:
                    self._count(step, child.size)
                    self._tables.append(((*step.inputs, name), table.table(child, self._sliver)))
        self.has_gaps |= any(table.has_gaps for table in tables)

    def _add_evidence(self, name: str, steps: list[Step], tables: list[ComputedTable | DrawnTable]) -> None:
        value = self._program.seen[name]
        whole = name in self._program.whole
        seen = Pieces.of_units(value, value) if whole else Pieces(NONE, False, np.array([value]), np.ones(1, bool))
        log_sliver = 0.0 if whole or all(step.law for step in steps) else math.log(self._sliver)
        if whole and not value.is_integer():
            self._logs[()] = np.array(-math.inf)
            return
        for step, table in zip(steps, tables, strict=True):
            self._count(step, 4)
            if isinstance(table, DrawnTable):
                logs = table.log_likelihoods(value, log_sliver)
            else:
                with np.errstate(divide="ignore"):
                    logs = np.log(table.table(seen, self._sliver)[..., 0])
            # Likelihoods of the same variables are multiplied in logs, where many cannot underflow.
            scope = tuple(sorted(step.inputs))
            logs = logs.transpose([step.inputs.index(source) for source in scope])
            self._logs[scope] = self._logs[scope] + logs if scope in self._logs else logs

    def _cut(self, name: str, steps: list[Step], tables: list[ComputedTable | DrawnTable]) -> Pieces:
        grid = self._grids[name]
        if grid.whole:
            return Pieces(grid.edges(self._level), whole=True)
        computed = [
            (step, table) for step, table in zip(steps, tables, strict=True) if isinstance(table, ComputedTable)
        ]
        values = np.concatenate([NONE, *(table.flat_values for _, table in computed)])
        atoms = distinct(values)
        has_cells = len(computed) < len(steps) or any(table.is_spread for _, table in computed)
        most = max(_FEWEST_ATOMS, self._level * SECTIONS, _MOST_FINAL_ATOMS * (name not in self._program.readers))
        if len(atoms) > most:
            weights = np.concatenate([self._box_weights(step)[table.flat] for step, table in computed])
            masses = Histogram.of_points(values, weights).point_masses
            order = np.argsort(-masses, kind="stable")
            self.lost_atom = max(self.lost_atom, float(masses[order[most]]))
            atoms = atoms[np.sort(order[:most])]
            has_cells = True
        pins = self._first.pins.get(name, NONE)
        if len(pins):
            pins = pins[_among(self._first.atoms[name], pins) < 0]
            atoms = atoms[_among(pins, atoms) < 0]
        points = np.union1d(atoms, pins)
        edges = grid.edges(self._level) if has_cells else NONE
        if has_cells:  # narrower boxes may find more extreme values
            ends = np.concatenate([edges[[0, -1]], *(table.ends for _, table in computed)])
            edges[[0, -1]] = np.where(grid.is_open, [ends.min(), ends.max()], edges[[0, -1]])
        return Pieces(edges, False, points, np.isin(points, pins), grid.is_open)

    def _box_weights(self, step: Step) -> Floats:
        """As if the inputs were independent."""
        weights = np.ones(1)
        for name in step.inputs:
            pieces = self.pieces[name]
            shares = np.full(pieces.size, 1 / pieces.size)
            if earlier := self._before.get(name):
                shares = 1e-12 + np.append(earlier.point_masses_at(pieces.points), earlier.masses_on(pieces.edges))
            weights = np.outer(weights, shares).ravel()
        return weights

    def _count(self, step: Step, n_states: int) -> None:
        entries = n_states * math.prod(float(self.pieces[name].size) for name in step.inputs)
        self._work += entries * (_LAW_WORK if step.law else 1)
        if entries > _SMALL_TABLE:
            check_memory(_BYTES_PER_ENTRY * entries, "The table of a formula's pieces", "Give a larger tolerance")


def _among(points: Floats, values: Floats) -> Array:
    """The position of each value among some points, or -1."""
    return Pieces(NONE, False, points).locate(values, np.zeros(1))


@lru_cache(256)
def _numbered(size: int) -> Discrete:
    return Discrete(range(size))
