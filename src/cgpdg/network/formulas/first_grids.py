"""The grids with which a refinement starts: they span all that each variable can be, and have its breaks."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from cgpdg.core.arrays import Floats
from cgpdg.distributions.expressions.tree import Call, Expression, Number, names_in, substituted, walk
from cgpdg.network.formulas.breaks import bends, solutions, turns
from cgpdg.network.formulas.computed_table import ComputedTable
from cgpdg.network.formulas.grids import TAPER, Grid, normal_scores
from cgpdg.network.formulas.pieces import NONE, Pieces, distinct
from cgpdg.network.formulas.steps import CaseProgram, Step

_SCORES = np.linspace(-8.5, 8.5, 18)
_FAR_SCORES = np.sign(_SCORES) * 37 * (np.abs(_SCORES) / _SCORES[-1]) ** 1.5  # a tail past 37 is no double
_WEIGHTS = np.exp(-0.5 * _SCORES**2) / np.exp(-0.5 * _SCORES**2).sum()
_LEVEL = 2
_MOST_CORNERS = 10  # breaks for the sake of a smooth density, which refinement can do without
_MOST_JUMPS = 60  # breaks for the sake of one step
_MOST_MARKS = 24
_MOST_ATOMS = 200
_LARGEST = 1e100


class _Sketch(NamedTuple):
    """Some weighted values that stand for a variable's prior. `marks` are where it ends, jumps or piles up."""

    values: Floats
    weights: Floats
    marks: Floats


@dataclass
class FirstGrids:
    """A grid for each variable that is neither discrete nor seen."""

    grids: dict[str, Grid] = field(default_factory=dict)
    pins: dict[str, Floats] = field(default_factory=dict)
    """The values that the evidence singles out and that have no mass."""
    atoms: dict[str, Floats] = field(default_factory=dict)
    """Some of the values that have mass."""
    fringes: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each variable that is drawn, outside which values a posterior shows that the grid should reach farther."""
    turns: dict[str, Floats] = field(default_factory=dict)
    """For each continuous variable of the network, where its meaning bends, jumps or turns."""


def first_grids(program: CaseProgram, *, far: bool) -> FirstGrids:
    """Noise reaches to about 1e-17 in each tail or, if `far`, as far as doubles go."""
    survey = _Survey(program, _FAR_SCORES if far else _SCORES)
    for name in program.order:
        survey.forward(name)
    for name, meaning in program.meanings.items():
        survey.found.turns[name] = np.concatenate(
            [NONE, *(survey.features(meaning, source) for source in names_in(meaning))]
        )
    for name in reversed(program.steps):
        survey.backward(name)
    return survey.found


class _Survey:
    def __init__(self, program: CaseProgram, scores: Floats) -> None:
        self.found = FirstGrids()
        self._program = program
        self._scores = scores
        self._sketches: dict[str, _Sketch] = {}
        self._pieces: dict[str, Pieces] = {}
        self._jumps: dict[str, Floats] = {}  # where what depends on a variable jumps or bends
        self._features: dict[tuple[Expression, str], Floats] = {}

    def forward(self, name: str) -> None:
        """Put breaks in a variable's inputs where its steps jump, and sketch it."""
        program = self._program
        steps = program.steps.get(name, [])
        for step in steps:
            for source in program.wide_inputs(step):
                self._add_jumps(source, np.concatenate([self.features(part, source) for part in step.arguments]))
                if not step.law and len(program.wide_inputs(step)) > 1:
                    self._add_foci(source, *step.arguments)
        if name in program.discrete.variables:
            size = program.sizes[name]
            self._pieces[name] = Pieces.of_units(0, size - 1)
            self._sketches[name] = _Sketch(np.arange(1.0 * size), np.full(size, 1 / size), np.arange(1.0 * size))
        elif name not in program.seen:
            self._sketch(name, steps)

    def backward(self, name: str) -> None:
        """Find where in its inputs a variable is at a value that the evidence singles out, or at a jump."""
        program = self._program
        pins = self.found.pins.get(name, NONE)
        levels = self._jumps.get(name, NONE)
        if name in program.seen:
            pins = np.array([program.seen[name]])
        if name in program.whole:
            edges = pins[:, None] + [-0.5, 0.5] if name in program.seen else self._pieces[name].edges
            levels = edges.ravel() if edges.size <= _MOST_JUMPS and name not in program.sizes else NONE
        for step in program.steps[name]:
            if not step.law and name not in program.whole and len(program.wide_inputs(step)) > 1:
                for pin in pins.tolist():
                    self._add_corners(step.arguments[0], pin, *program.wide_inputs(step))
            for source in program.wide_inputs(step):
                if step.law:
                    ends = [end for end in step.law.ends(*step.arguments) if not isinstance(end, float)]
                    self._add_jumps(source, self._solutions(ends, pins, source))
                    continue
                self._add_jumps(source, self._solutions(step.arguments, levels, source))
                if name not in program.whole:
                    self._add_pins(source, self._solutions(step.arguments, pins, source))

    def features(self, expression: Expression, source: str) -> Floats:
        """The values of an input at which an expression jumps, bends or turns."""
        if source in self._program.sizes or source not in names_in(expression):
            return NONE
        if (expression, source) not in self._features:
            found = [self._solutions(list(dict.fromkeys(bends(expression))), np.zeros(1), source)]
            if len(self._pieces[source].edges):
                found.append(turns(expression, source, self._pieces))
            self._features[expression, source] = np.concatenate(found)
        return self._features[expression, source]

    def _solutions(self, expressions: Any, levels: Floats, source: str) -> Floats:
        found = [solutions(part, level, source, self._pieces) for part in expressions for level in levels.tolist()]
        return np.concatenate([NONE, *found])

    def _add_jumps(self, name: str, values: Floats) -> None:
        if 0 < len(values := distinct(values)) <= _MOST_JUMPS:
            self._jumps[name] = distinct(np.append(self._jumps.get(name, NONE), values))
            self._add_breaks(name, values)

    def _add_corners(self, function: Expression, value: float, first: str, second: str) -> None:
        """A seen function holds two inputs to a curve. Where the density of one jumps, so does that of the other."""
        marks = {name: self._sketches[name].marks for name in self._sketches}

        def on_curve(function: Expression, free: str) -> Floats:
            fixed = {name: Pieces(NONE, False, distinct(marks[name])) for name in names_in(function) if name != free}
            found = (
                solutions(function, value, free, self._pieces | fixed) if all(p.size for p in fixed.values()) else NONE
            )
            return found if len(found) <= _MOST_CORNERS else NONE

        pairs = (first, second), (second, first)
        for name, other in pairs:  # one may be a function of the other and of something that jumps
            if len(steps := self._program.steps[other]) == 1 and not steps[0].law and name in steps[0].inputs:
                corners = on_curve(substituted(function, {other: steps[0].arguments[0]}), name)
                marks[name] = np.append(marks[name], corners)
                self._add_breaks(name, corners)
        for name, _ in pairs:
            self._add_breaks(name, on_curve(function, name))

    def _add_foci(self, name: str, function: Expression) -> None:
        if len(self._pieces[name].edges):
            divisors = [part.arguments[1] for part in walk(function) if isinstance(part, Call) and part.function == "/"]
            foci = np.append(self._solutions(divisors, np.zeros(1), name), turns(function, name, self._pieces))
            grid = self.found.grids[name]
            self.found.grids[name] = replace(grid, foci=np.union1d(grid.foci, foci))

    def _add_pins(self, name: str, values: Floats) -> None:
        if not len(values):
            return
        self._add_breaks(name, values)
        if name not in self._program.whole:
            self.found.pins[name] = distinct(np.append(self.found.pins.get(name, NONE), values))

    def _add_breaks(self, name: str, values: Floats) -> None:
        grid = self.found.grids[name] = self.found.grids[name].with_breaks(values)
        if len(self._pieces[name].edges):
            self._pieces[name] = replace(self._pieces[name], edges=grid.edges(_LEVEL))

    def _sketch(self, name: str, steps: list[Step]) -> None:
        whole = name in self._program.whole
        values, weights = np.concatenate([self._outcomes(step) for step in steps], axis=1)
        if not len(values):  # it never has a value, which its table will show
            values, weights = np.zeros(1), np.ones(1)
        knots = _at_scores(np.clip(values, -_LARGEST, _LARGEST), weights)
        tables = [
            ComputedTable(step, {source: self._pieces[source] for source in step.inputs})
            for step in steps
            if not step.law
        ]
        atoms = NONE if whole else distinct(np.concatenate([NONE, *(table.flat_values for table in tables)]))
        has_cells = whole or len(tables) < len(steps) or any(table.is_spread for table in tables)
        if whole:
            knots = np.floor(knots + 0.5)
        if len(tables) < len(steps):
            self.found.fringes[name] = float(knots[1]), float(knots[-2])
        marks = distinct(np.concatenate([self._marks(step) for step in steps]))
        marks = marks[np.argsort(np.abs(marks - np.median(knots)), kind="stable")[:_MOST_CORNERS]]
        grid = _grid(knots, whole)
        self.found.grids[name] = grid = grid if whole or not has_cells else grid.with_breaks(marks)
        self.found.atoms[name] = atoms
        some = _thinned(atoms, _MOST_ATOMS)
        self._pieces[name] = Pieces(grid.edges(_LEVEL) if has_cells else NONE, whole, some, np.zeros(len(some), bool))
        if not has_cells and len(atoms) <= _MOST_MARKS:
            shares = np.bincount(np.maximum(atoms.searchsorted(values, "right") - 1, 0), weights, len(atoms))
            self._sketches[name] = _Sketch(atoms, shares.astype(float) + 1e-30, atoms)
        else:
            units = np.arange(knots[0], knots[-1] + 1) if whole and knots[-1] - knots[0] < _MOST_MARKS else NONE
            self._sketches[name] = _Sketch(
                knots, _WEIGHTS, np.concatenate([units, marks, _thinned(atoms, _MOST_MARKS)])
            )

    def _outcomes(self, step: Step) -> Floats:
        """Values of a step, and their weights, from all combinations of its inputs' sketches."""
        values = {}
        weights: Any = _WEIGHTS if step.law else np.ones(1)
        for axis, name in enumerate(step.inputs):
            sketch = self._sketches[name]
            extra = NONE if name in self._program.sizes else self._inner_jumps(name)
            shape = (-1, *[1] * (axis + 1))
            values[name] = np.append(sketch.values, extra).reshape(shape)
            weights = weights * np.append(sketch.weights, np.full(len(extra), 1e-30)).reshape(shape)
        applies, arguments, valid = step.at(values)
        used, weights, scores, *arguments = np.broadcast_arrays(
            applies & valid, weights, self._scores if step.law else 0.0, *arguments
        )
        with np.errstate(all="ignore"):
            outcomes = (
                step.law.at_score(scores[used], *(a[used] for a in arguments)) if step.law else arguments[0][used]
            )
        return np.array([outcomes, weights[used]])[:, ~np.isnan(outcomes)]

    def _inner_jumps(self, name: str) -> Floats:
        """Both sides of each."""
        jumps = self._jumps.get(name, NONE)
        if name in self._program.whole:
            return np.concatenate([np.floor(jumps), np.ceil(jumps)])
        knots = self._sketches[name].values
        return np.concatenate([jumps + side * 1e-9 * np.median(np.diff(knots, append=knots[-1])) for side in (-1, 1)])

    def _marks(self, step: Step) -> Floats:
        """The values of a step at its inputs' marks, or the ends of its law."""
        marks = {
            name: np.append(self._sketches[name].marks, self._jumps.get(name, NONE)).reshape(-1, *[1] * axis)
            for axis, name in enumerate(step.inputs)
        }
        ends = step.law.ends(*step.arguments) if step.law else step.arguments
        parts = tuple(Number(end) if isinstance(end, float) else end for end in ends)
        found = [NONE]
        for part in parts:
            applies, (values,), valid = Step(step.condition, None, (part,)).at(marks)
            used, values = np.broadcast_arrays(applies & valid, values)
            found.append(values[used])
        return np.concatenate(found)


def _at_scores(values: Floats, weights: Floats) -> Floats:
    """The quantiles of weighted values at the `_SCORES`, from the least to the greatest."""
    order = values.argsort()
    values = values[order]
    weights = weights[order] / weights.sum()
    below = weights.cumsum() - weights / 2
    above = weights[::-1].cumsum()[::-1] - weights / 2
    scores = normal_scores(below, above)
    knots = np.interp(_SCORES, np.maximum.accumulate(np.clip(scores, -40, 40)), values)
    knots[[0, -1]] = values[[0, -1]]
    return knots


def _grid(knots: Floats, whole: bool) -> Grid:
    if whole:
        knots = np.concatenate([knots[:1] - 0.5, knots[1:-1], knots[-1:] + 0.5])
    elif knots[0] == knots[-1]:
        return Grid(knots[0] + np.array([-1, 1]) * (abs(knots[0]) or 1.0), np.arange(2.0), whole)
    # A value that repeats has mass of its own, and needs no cells.
    rises = np.diff(knots) > 1e-11 * np.abs(knots[1:])
    rises[-1] |= not rises.any()
    shares = np.append(0, np.diff(special.ndtr(_SCORES / (1.5 * TAPER)))[rises].cumsum())
    kept = np.append(knots[0], knots[1:][rises])
    kept[-1] = knots[-1]
    return Grid(kept, shares / shares[-1], whole)


def _thinned(values: Floats, most: int) -> Floats:
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]
