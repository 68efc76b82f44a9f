"""Discrete variables, with whatever depends on them and on numbers that are seen."""

from collections.abc import Collection
from typing import Any

import numpy as np

from cgpdg.core.arrays import starts
from cgpdg.core.limits import check_memory
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.recursions import contraction
from cgpdg.sequence.recursions.contraction import NONE, DiscreteColumn, Leaf
from cgpdg.sequence.recursions.discrete_kernels import DONE, NEEDS_ROOM, Sinks, Sources, sweep
from cgpdg.sequence.recursions.part import DRAW, EXPECT, FILTER, SMOOTH, Gaps, Part, Request, StepFindings
from cgpdg.sequence.recursions.step_factors import EVIDENCE, TABLE, StepFactor, StepFactors
from cgpdg.sequence.sequence_scores import Scores
from cgpdg.sequence.template import FOREVER, Lagged, Template

_FIRST_ROOM = 1 << 10  # numbers, which hold the step of a small model
_MOST_ROOM = 1 << 31  # offsets have 32 bits
_FIRST_STACK = 32  # numbers for each step
_GROWTH = 4
_SOMETIMES_OPEN = 0.25  # the power of its states that a column with some seen cells counts for, in planning
_NO_MATRIX = np.empty((0, 0))
_NO_NUMBERS = np.empty(0)


class DiscretePart(Part):
    """One step compiled to trees of products, which is run for each row."""

    def __init__(self, template: Template, names: Collection[str], gaps: Gaps) -> None:
        self._factors = StepFactors(template, names, gaps)
        self._open = [name for name in names if name in gaps.unseen and template.n_states(name)]
        bounds = starts(map(template.n_states, self._open)).tolist()
        self._answers = dict(zip(self._open, map(slice, bounds, bounds[1:]), strict=True))
        self._width = bounds[-1]
        self._has_numbers = len(self._open) < len(gaps.unseen.intersection(names))
        leaves = [self._leaf(factor) for factor in self._factors.factors]
        for name in sorted(template.static.intersection(self._open)):
            leaves.append(Leaf(contraction.ONES, 1, FOREVER, (Lagged(name),), (0,), 0, self._answers[name].start))
        if all(leaf.stop < FOREVER for leaf in leaves):
            leaves.append(Leaf(contraction.ONES, 1, FOREVER, (), ()))
        columns = tuple(_column(template, name, gaps) for name in template.columns if template.n_states(name))
        self._program, n_messages = contraction.compiled(tuple(leaves), columns)
        self._start = np.zeros(n_messages)
        self._room = _FIRST_ROOM

    def refit(self, template: Template) -> None:
        self._factors.refit(template)

    def run(self, panel: Panel, request: Request, carry: Any = None) -> StepFindings:
        job = request.job
        n_rows = panel.coded.n_rows
        factors = self._factors
        answers = job in (FILTER, SMOOTH)
        uniforms = _NO_MATRIX
        if job == DRAW and request.rng:
            uniforms = request.rng.random(
                (n_rows, len(self._start) + np.ptp(self._program.stages[:, 1:], axis=1).max())
            )
        messages = self._start if carry is None else carry
        sources = Sources(factors.tables, factors.log_tables, factors.logs(panel), messages, uniforms)
        sinks = Sinks(
            np.zeros((n_rows, self._width)) if answers else _NO_MATRIX,
            np.zeros((n_rows, factors.width)) if job == EXPECT or (answers and self._has_numbers) else _NO_MATRIX,
            np.zeros(len(factors.tables)) if job == EXPECT else _NO_NUMBERS,
            request.scales,
        )
        found = self._sweep(panel, job, sources, sinks)
        if answers:
            found.states = {name: sinks.marginals[:, span] for name, span in self._answers.items()}
            found.numbers = factors.numbers(panel, sinks.weights)
        if job == EXPECT:
            found.statistics = factors.statistics(panel, sinks.counts, sinks.weights)
        return found

    def _sweep(self, panel: Panel, job: int, sources: Sources, sinks: Sinks) -> StepFindings:
        """Run the kernel, and again from where it stops for want of room."""
        scores = Scores.blank(len(panel.lengths))
        n_steps = int(panel.lengths.max(initial=0)) if job >= SMOOTH else 0
        depth = len(sources.carry) + _FIRST_STACK * n_steps
        s = 0
        while True:
            room = np.empty((4, self._room))
            stack = np.empty(depth + self._room)
            status, s, size = sweep(self._program, sources, panel.runs, job, s, room, stack, sinks, scores)
            if status == DONE:
                return StepFindings(scores, stack[: int(size)] if job < SMOOTH else None)
            if status == NEEDS_ROOM:
                remedy = "Give more of their cells, link fewer of them, or draw from the model with sample"
                check_memory(64 * size if size < _MOST_ROOM else np.inf, "A step's unseen discrete variables", remedy)
                self._room = 2 * int(size)
            else:
                depth = _GROWTH * int(size)
                check_memory(8.0 * depth, f"Going back through {n_steps:,} steps", "Filter them, or split them with by")

    def _leaf(self, factor: StepFactor) -> Leaf:
        family = factor.family
        has_answer = factor.has_child and factor.kind != EVIDENCE and family.name in self._answers
        kind = contraction.CONSTANTS if factor.kind == TABLE else contraction.LOGS
        answer = self._answers[family.name].start if has_answer else NONE
        return Leaf(kind, family.start, family.stop, factor.axes, factor.strides, factor.offset, answer)


def _column(template: Template, name: str, gaps: Gaps) -> DiscreteColumn:
    n_states = template.n_states(name)
    likely = n_states if name in gaps.blank else n_states**_SOMETIMES_OPEN
    return DiscreteColumn(
        name, template.positions[name], n_states, name in gaps.unseen, likely, name in template.static
    )
