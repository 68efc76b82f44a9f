"""Gaussians with unseen cells under discrete variables that are unseen too, whose posterior is a mixture."""

import math
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.core.errors import TooLargeError
from cgpdg.core.limits import check_memory, memory_limit
from cgpdg.core.tally import Tally
from cgpdg.sequence.packing import as_rows
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.recursions import branch_vectors
from cgpdg.sequence.recursions.branch_vectors import Vectors, too_many
from cgpdg.sequence.recursions.gaussian_block import GaussianBlock
from cgpdg.sequence.recursions.hypotheses import Hypotheses
from cgpdg.sequence.recursions.part import (
    DECODE,
    DRAW,
    EXPECT,
    FILTER,
    SCORE,
    SMOOTH,
    Gaps,
    NormalTerms,
    Part,
    Request,
    StepFindings,
)
from cgpdg.sequence.recursions.step_factors import EVIDENCE, TABLE, StepFactors
from cgpdg.sequence.recursions.switching_kernels import (
    AFTER,
    CODES,
    CONFIGURATION,
    DONE,
    NONE,
    ROW,
    TOO_MANY,
    WEIGHT,
    Branches,
    Choices,
    Limits,
    backward,
    forward,
)
from cgpdg.sequence.sequence_scores import Scores
from cgpdg.sequence.template import Lagged, Template

MOST_GAUSSIANS = 1 << 15  # a step then takes some tens of milliseconds

_STEP_NUMBERS = 1 << 26  # the most that the branches of one step may hold
_FIRST_BRANCHES = 8  # for each row
_GROWTH = 4
_LEAST_GROWTH = 1.25
_SHARE_OF_MEMORY = 0.8
_SURELY_FITS = 1 << 20  # bytes; fewer are not worth a look at the memory limit


class SwitchingPart(Part):
    """A Gaussian sum filter and smoother. The `members` are in the Gaussian block, and the other names are factors."""

    def __init__(self, template: Template, names: Collection[str], members: Collection[str], gaps: Gaps) -> None:
        self._template = template
        self._block = block = GaussianBlock(template, members, gaps, is_whole=True)
        self._factors = StepFactors(template, [name for name in names if name not in members], gaps)
        self._open = [name for name in names if name in gaps.unseen and template.n_states(name)]
        self._has_numbers = len(self._open) + len(block.open) < len(gaps.unseen.intersection(names))
        used = [*block.axes, *(axis for factor in self._factors.factors for axis in factor.axes)]
        # An unseen state is handed from lag to lag.
        used += [Lagged(name, k) for name, lag in used if name in self._open for k in range(lag)]
        self._axes = {axis: a for a, axis in enumerate(dict.fromkeys(used))}
        self._choices = Choices(self._axis_records(), *self._factor_records(), self._factors.log_tables)
        n = block.n
        self._start = Hypotheses(np.zeros((1, len(self._axes)), np.int64), np.zeros((1, 2)), np.zeros((1, 1 + n, n)))
        self._most_branches = _STEP_NUMBERS // (len(self._axes) + (1 + n) ** 2)
        self._per_row = _FIRST_BRANCHES

    def refit(self, template: Template) -> None:
        self._block.refit(template)
        self._factors.refit(template)
        self._choices = self._choices._replace(log_tables=self._factors.log_tables)

    def run(self, panel: Panel, request: Request, carry: Any = None) -> StepFindings:
        job = request.job
        found, branches = self._forward(panel, request, carry, is_free=request.max_gaussians is None)
        if job == SCORE:
            return found
        if job >= SMOOTH:
            totals = np.zeros(1 + branches.records[:, AFTER].max(initial=0))
            uniforms = request.rng.random(panel.coded.n_rows) if job == DRAW and request.rng else np.empty(0)
            backward(branches.records, branches.weights, _is_last(panel), job, uniforms, totals)
        if job >= DECODE:
            chosen = branches.records[branches.weights[:, WEIGHT] > 0]
            for name in self._open:
                panel.coded.column(name)[chosen[:, ROW]] = chosen[:, CODES + self._axes[Lagged(name)]]
        elif job == EXPECT:
            branches.weights[:, WEIGHT] *= request.scales[branches.records[:, ROW]]
            found.statistics = self._factors.statistics(panel, *self._factor_posteriors(panel, branches))
            found.statistics += self._block_statistics(panel, branches)
        else:
            self._answer(found, panel, request, carry, branches)
        return found

    def _forward(self, panel: Panel, request: Request, carry: Any, is_free: bool) -> tuple[StepFindings, Branches]:
        """Run the kernel, and again with more room while it lacks that."""
        job = request.job
        block = self._block
        n_rows = panel.coded.n_rows
        limits = Limits(request.max_gaussians or 0, MOST_GAUSSIANS, self._most_branches, request.horizon, is_free)
        logs = self._factors.logs(panel)
        start = self._start if carry is None else carry
        shape = (1 + block.n + block.size, block.size) if FILTER <= job <= EXPECT else (0, 0)
        n_kept_rows = 0 if job == SCORE else request.horizon * len(panel.lengths) or n_rows
        room = self._per_row * n_kept_rows
        least = 0
        branch_bytes = 16 * (CODES + len(self._axes) + math.prod(shape))  # with what the answers make of it
        while True:
            if room * branch_bytes > _SURELY_FITS:
                # The room is only a guess, and no reason to refuse.
                room = max(min(room, int(_SHARE_OF_MEMORY * memory_limit() / branch_bytes)), least)
                remedy = "Pass a small max_gaussians, give fewer rows"
                check_memory(room * branch_bytes, f"Keeping the Gaussians of {n_rows:,} steps", remedy)
            out = Branches(
                np.empty((room, CODES + len(self._axes)), np.int64), np.empty((room, 2)), np.empty((room, *shape))
            )
            merged = np.zeros(n_rows)
            scores = Scores.blank(len(panel.lengths))
            scratch = np.empty(block.block_shape(has_e=False))
            status, count, last = forward(
                self._choices, block.system, logs, panel.runs, job, limits, start, scratch, out, merged, scores
            )
            if status == TOO_MANY and (limits.bound or len(last.codes) <= MOST_GAUSSIANS):
                raise TooLargeError(
                    f"At step {count:,}, the unseen discrete variables linked to unseen numbers have more than "
                    f"{limits.branches:,} configurations. Give more of their cells, or draw the future with "
                    "sample(n, given=rows, sequences=1000)."
                )
            if status == TOO_MANY or (carry is not None and not limits.bound and len(last.codes) > MOST_GAUSSIANS):
                raise too_many(MOST_GAUSSIANS, f" at step {count if status == TOO_MANY else panel.elapsed:,}")
            if status == DONE:
                self._per_row = min(_GROWTH**3, 1 + 2 * count // n_kept_rows) if n_kept_rows else self._per_row
                found = StepFindings(scores, last, merged=merged if limits.bound else None)
                return found, Branches(out.records[:count], out.weights[:count], out.vectors[:count])
            room = _GROWTH * count
            least = int(_LEAST_GROWTH * count)

    def _answer(self, found: StepFindings, panel: Panel, request: Request, carry: Any, branches: Branches) -> None:
        n_rows = panel.coded.n_rows
        rows = branches.records[:, ROW]
        weights = branches.weights[:, WEIGHT]
        for name in self._open:
            k = self._template.n_states(name)
            cells = rows * k + branches.records[:, CODES + self._axes[Lagged(name)]]
            found.states[name] = np.asarray(np.bincount(cells, weights, n_rows * k), float).reshape(n_rows, k)
        if self._has_numbers:
            found.numbers = self._factors.numbers(panel, self._factor_posteriors(panel, branches)[1])
        memory: list[Vectors] = []
        for name in self._block.open:
            found.numbers[name] = partial(self._terms, name, panel, request, carry, branches, memory)

    def _terms(
        self, name: str, panel: Panel, request: Request, carry: Any, branches: Branches, memory: list[Vectors]
    ) -> NormalTerms:
        """`memory` keeps the vectors for the other members."""
        if not memory:
            memory.append(self._vectors(panel, request.job, branches))
        terms = self._normal_terms(name, branches, memory[0])
        if request.max_gaussians is None and (request.job == SMOOTH or request.horizon > 1):
            return terms._replace(exact=partial(self._exact_terms, name, panel, request, carry, branches))
        return terms

    def _exact_terms(self, name: str, panel: Panel, request: Request, carry: Any, branches: Branches) -> NormalTerms:
        if request.horizon:
            branches = self._forward(panel, request, carry, is_free=False)[1]
        return self._normal_terms(name, branches, self._vectors(panel, request.job, branches, _GROWTH * MOST_GAUSSIANS))

    def _vectors(self, panel: Panel, job: int, branches: Branches, most: int | None = None) -> Vectors:
        if job == FILTER:
            return branch_vectors.filtered(branches, self._block.n, np.arange(len(branches.records)))
        return branch_vectors.smoothed(branches, self._block.system.carried, _is_last(panel), most)

    def _normal_terms(self, name: str, branches: Branches, vectors: Vectors) -> NormalTerms:
        place = self._block.place(name)
        variances = np.maximum(vectors.covariances[:, place, place], 0.0)
        return NormalTerms(branches.records[vectors.branches, ROW], vectors.weights, vectors.means[:, place], variances)

    def _factor_posteriors(self, panel: Panel, branches: Branches) -> tuple[Floats, Floats]:
        """The expected counts of the tables' cells, and by row the weights of the other factors' columns."""
        factors = self._factors
        counts = np.zeros(len(factors.tables))
        weights = np.zeros((panel.coded.n_rows, factors.width))
        for factor in factors.factors:
            is_own = np.zeros(panel.coded.n_rows, bool)
            is_own[panel.rows(factor.family.start, factor.family.stop)] = True
            own = np.flatnonzero(is_own[branches.records[:, ROW]])
            codes = branches.records[own][:, [CODES + self._axes[axis] for axis in factor.axes]]
            cells = factor.offset + codes @ np.array(factor.strides, np.int64)
            if factor.kind == TABLE:
                np.add.at(counts, cells, branches.weights[own, WEIGHT])
            else:
                np.add.at(weights, (branches.records[own, ROW], cells), branches.weights[own, WEIGHT])
        return counts, weights

    def _block_statistics(self, panel: Panel, branches: Branches) -> Tally:
        block = self._block
        vectors = self._vectors(panel, EXPECT, branches)
        rows = branches.records[vectors.branches, ROW]
        configurations = branches.records[vectors.branches, CONFIGURATION]
        scatter = np.zeros((len(block.system.matrices), block.size, block.size))
        np.add.at(scatter, configurations, vectors.weights[:, None, None] * vectors.covariances)
        return block.statistics(panel, rows, configurations, vectors.weights, vectors.means, scatter)

    def _axis_records(self) -> Ints:
        template = self._template
        strides = dict(zip(self._block.axes, self._block.system.axes[:, 2].tolist(), strict=True))
        records = []
        for axis in self._axes:
            name, lag = axis
            later = (
                self._axes.get(Lagged(name, lag + (name not in template.static)), NONE) if name in self._open else NONE
            )
            records.append((template.positions[name], lag, template.n_states(name), later, strides.get(axis, 0)))
        return as_rows(records, 5)

    def _factor_records(self) -> tuple[Ints, Ints]:
        records = []
        scopes: list[tuple[int, int]] = []
        for stage in self._template.stages:
            for factor in (f for family in stage.families for f in self._factors.factors if f.family is family):
                child = self._axes[factor.axes[-1]] if factor.has_child and factor.kind != EVIDENCE else NONE
                span = len(scopes), len(scopes) + len(factor.axes)
                records.append((stage.start, stage.stop, int(factor.kind == TABLE), factor.offset, child, *span))
                scopes += zip(map(self._axes.__getitem__, factor.axes), factor.strides, strict=True)
        return as_rows(records, 7), as_rows(scopes, 2)


def _is_last(panel: Panel) -> Bools:
    is_last = np.zeros(panel.coded.n_rows, bool)
    is_last[(panel.origins + panel.lengths - 1)[panel.lengths > 0]] = True
    return is_last
