"""The families whose continuous parents are seen. Each is a factor on some discrete variables of a few steps.

A table is the same at every step. Any other factor has a range of columns in a matrix of logs with a row for each step,
one column for each configuration of its discrete variables that have gaps.
"""

import math
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints, log_of
from cgpdg.core.errors import DataError
from cgpdg.core.tally import Tally
from cgpdg.distributions import Poisson
from cgpdg.distributions.gaussian_algebra import Moments
from cgpdg.distributions.pointwise import Pointwise
from cgpdg.distributions.scoring import Rows
from cgpdg.distributions.truncation import standardised
from cgpdg.engine.layout import MISSING
from cgpdg.inference.answers import ContinuousAnswer
from cgpdg.sequence.packing import Entry, pack
from cgpdg.sequence.panel import Panel, check_steps
from cgpdg.sequence.recursions.factor_kernels import add_moments, write_normal_logs
from cgpdg.sequence.recursions.other_leaves import formula_logs, leaf_answer
from cgpdg.sequence.recursions.part import CountTerms, Gaps, NormalTerms, NumberPosterior, OtherTerms
from cgpdg.sequence.template import Lagged, StepFamily, Template, axis_strides

TABLE, DENSITY, EVIDENCE = range(3)

_CASES_AT_ONCE = 1 << 18


class StepFactor(NamedTuple):
    """A family's table or density, or the evidence in its vague cells. Its numbers begin at `offset`."""

    kind: int
    family: StepFamily
    axes: tuple[Lagged, ...]
    sizes: tuple[int, ...]
    offset: int

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of its numbers."""
        return axis_strides(self.sizes)

    @property
    def span(self) -> slice:
        """Where its numbers are."""
        return slice(self.offset, self.offset + math.prod(self.sizes))

    @property
    def has_child(self) -> bool:
        """Whether its last axis is its own variable."""
        return self.axes[-1:] == (Lagged(self.family.name),)


class _Cases(NamedTuple):
    """For some rows and each column of a factor, laid flat: what a distribution takes, and the child's cell."""

    configurations: Ints
    regressors: dict[str, Floats]
    outcomes: Array


class StepFactors:
    """Those of some variables. `tables` has the probabilities of all the tables, and `width` counts the columns."""

    def __init__(self, template: Template, names: Collection[str], gaps: Gaps) -> None:
        self._gaps = gaps
        self.factors: list[StepFactor] = []
        ends = {True: 0, False: 0}
        for family in template.families.values():
            if family.name in names:
                for kind, axes in self._scopes(family, template.n_states(family.name) > 0):
                    sizes = tuple(template.n_states(name) for name, _ in axes)
                    self.factors.append(StepFactor(kind, family, axes, sizes, ends[kind == TABLE]))
                    ends[kind == TABLE] += math.prod(sizes)
        self.width = ends[False]
        self._offsets = np.zeros(self.width, np.int64)
        for factor in self._of_kind(DENSITY):
            strides = dict(zip(factor.family.discrete, factor.family.strides, strict=True))
            grid = np.indices(factor.sizes).reshape(len(factor.sizes), math.prod(factor.sizes))
            self._offsets[factor.span] = np.array([strides.get(axis, 0) for axis in factor.axes], np.int64) @ grid
        self.refit(template)

    def refit(self, template: Template) -> None:
        """Take the numbers of a template of the same structure."""
        self._template = template
        self.factors = [factor._replace(family=template.families[factor.family.key]) for factor in self.factors]
        self.tables = np.concatenate([np.empty(0), *(f.family.table.ravel() for f in self._of_kind(TABLE))])
        self.log_tables = log_of(self.tables)
        self._normal = [factor for factor in self._of_kind(DENSITY) if factor.family.gaussian]
        self._pointwise = [factor for factor in self._of_kind(DENSITY) if not factor.family.gaussian]
        self._evidence = self._of_kind(EVIDENCE)
        entries = [Entry(f.family, f.family.start, f.family.stop, f.offset, math.prod(f.sizes)) for f in self._normal]
        self._packed = pack(template, entries, self._gaps.unseen)

    def logs(self, panel: Panel) -> Floats:
        """The matrix of logs. A factor's columns are written only in the rows of its steps."""
        check_steps(panel.coded.n_rows, 2 * self.width, "Weighing")
        logs = np.empty((panel.coded.n_rows, self.width))
        if self._normal:
            write_normal_logs(self._packed, self._offsets, panel.runs, logs)
        for factor in self._normal if panel.coded.intervals else ():
            if factor.family.name in panel.coded.intervals:
                self._write_intervals(factor, panel, logs)
        for factor in self._pointwise:
            self._write_pointwise(factor, panel, logs)
        for factor in self._evidence:
            rows = panel.rows(factor.family.start, factor.family.stop)
            codes = panel.cells(factor.axes[0], rows)
            vague = codes < MISSING
            logs[rows, factor.span] = 0.0
            logs[rows[vague], factor.span] = panel.coded.soft[(-2 - codes[vague])[:, None] + np.arange(factor.sizes[0])]
        return logs

    def numbers(self, panel: Panel, weights: Floats) -> dict[str, Callable[[], NumberPosterior]]:
        """The posteriors of the continuous variables with gaps, from the posterior `weights` of the columns."""
        names = [f.family.name for f in (*self._normal, *self._pointwise) if not f.has_child]
        return {name: partial(self._terms, name, panel, weights) for name in names if name in self._gaps.unseen}

    def statistics(self, panel: Panel, counts: Floats, weights: Floats) -> Tally:
        """Each family's, from the expected `counts` of the tables' cells and the `weights` of the columns."""
        found = Tally({f.family.key: counts[f.span].reshape(f.family.table.shape) for f in self._of_kind(TABLE)})
        for factor in self._of_kind(DENSITY):
            family = factor.family
            rows = self._weighed_rows(factor, panel)
            if family.gaussian:
                points = np.column_stack([panel.cells(p, rows) for p in (Lagged(family.name), *family.continuous)])
                seen = panel.configurations(family, rows, factor.axes)
                shares = np.ascontiguousarray(weights[rows, factor.span])
                found[family.key] = moments_of(
                    points, seen, family.n_configurations, shares, self._offsets[factor.span]
                )
            else:
                configurations, regressors, outcomes = self._cases(factor, panel, rows)
                matrix = np.array(list(regressors.values())).reshape(len(regressors), len(outcomes))
                cases = Rows(configurations, matrix, outcomes, weights[rows, factor.span].ravel())
                found[family.key] = cases.take(cases.weights > 0)
        return found

    def _scopes(self, family: StepFamily, is_discrete: bool) -> Iterator[tuple[int, tuple[Lagged, ...]]]:
        child = (Lagged(family.name),) if is_discrete else ()
        if family.has_table:
            yield TABLE, family.discrete + child
        else:
            yield DENSITY, tuple(axis for axis in family.discrete + child if axis.name in self._gaps.unseen)
        if family.name in self._gaps.vague:
            yield EVIDENCE, child

    def _of_kind(self, kind: int) -> list[StepFactor]:
        return [factor for factor in self.factors if factor.kind == kind]

    def _weighed_rows(self, factor: StepFactor, panel: Panel) -> Ints:
        """The rows in which a density says something: all but those where a number is not seen."""
        family = factor.family
        rows = panel.rows(family.start, family.stop)
        if factor.has_child or family.name not in self._gaps.unseen:
            return rows
        return rows[~np.isnan(panel.cells(Lagged(family.name), rows))]

    def _cases(self, factor: StepFactor, panel: Panel, rows: Ints) -> _Cases:
        family = factor.family
        offsets = self._offsets[factor.span]
        configurations = (panel.configurations(family, rows, factor.axes)[:, None] + offsets).ravel()
        regressors = {label: cells.repeat(len(offsets)) for label, cells in panel.regressors(family, rows).items()}
        if factor.has_child:
            return _Cases(configurations, regressors, np.arange(len(configurations)) % factor.sizes[-1])
        return _Cases(configurations, regressors, panel.cells(Lagged(family.name), rows).repeat(len(offsets)))

    def _write_pointwise(self, factor: StepFactor, panel: Panel, logs: Floats) -> None:
        family = factor.family
        if family.name in self._gaps.unseen:
            logs[panel.rows(family.start, family.stop), factor.span] = 0.0
        rows = self._weighed_rows(factor, panel)
        length = 1 + _CASES_AT_ONCE // math.prod(factor.sizes)
        for start in range(0, len(rows), length):
            some = rows[start : start + length]
            cases = self._cases(factor, panel, some)
            if isinstance(family.distribution, Pointwise):
                logs[some, factor.span] = family.distribution.log_density(family.shape, *cases).reshape(len(some), -1)
            else:
                logs[some, factor.span] = formula_logs(family, len(some), *cases)

    def _write_intervals(self, factor: StepFactor, panel: Panel, logs: Floats) -> None:
        rows = panel.rows(factor.family.start, factor.family.stop)
        rows = rows[~np.isnan(panel.coded.intervals[factor.family.name][0, rows])]
        low, high = panel.coded.intervals[factor.family.name][:, rows.repeat(math.prod(factor.sizes))]
        masses = standardised(low, high, *_normals(factor.family, self._cases(factor, panel, rows))).log_mass
        logs[rows, factor.span] = masses.reshape(len(rows), math.prod(factor.sizes))

    def _terms(self, name: str, panel: Panel, weights: Floats) -> NumberPosterior:
        factors = [factor for factor in self._of_kind(DENSITY) if factor.family.name == name]
        if name not in self._template.counts and not all(factor.family.gaussian for factor in factors):
            return OtherTerms(partial(self._other_answer, factors, panel, weights))
        pieces: list[tuple[Array, ...]] = []
        for factor in factors:
            family = factor.family
            rows = panel.rows(family.start, family.stop)
            rows = rows[np.isnan(panel.cells(Lagged(name), rows))]
            cases = self._cases(factor, panel, rows)
            if isinstance(family.distribution, Poisson):
                own: tuple[Floats, ...] = (family.distribution.means(family.shape, *cases[:2]),)
            else:
                own = _normals(family, cases)
            pieces.append((rows.repeat(math.prod(factor.sizes)), weights[rows, factor.span].ravel(), *own))
        rows, shares, means, *stds = map(np.concatenate, zip(*pieces, strict=True))
        if not stds:
            return CountTerms(rows, shares, means)
        if name not in panel.coded.intervals:
            return NormalTerms(rows, shares, means, stds[0] ** 2)
        low, high = panel.coded.intervals[name][:, rows]
        cut = standardised(np.fmax(low, -np.inf), np.fmin(high, np.inf), means, stds[0])
        return NormalTerms(rows, shares, means, stds[0] ** 2, (cut.low, cut.high))

    def _other_answer(self, factors: list[StepFactor], panel: Panel, weights: Floats, rows: Ints) -> ContinuousAnswer:
        for factor in factors:
            family = factor.family
            if np.isin(rows, panel.rows(family.start, family.stop)).all():
                configurations = panel.configurations(family, rows, factor.axes)[:, None] + self._offsets[factor.span]
                return leaf_answer(self._template, family, panel, rows, configurations, weights[rows, factor.span])
        raise DataError(
            f"Variable {factors[0].family.name!r} has missing cells, and in its first steps a distribution of another "
            "form, so no one answer holds them all. Draw them with sample(given=rows), or ask unroll(steps)."
        )


def moments_of(points: Floats, groups: Ints, n_groups: int, weights: Floats, offsets: Ints | None = None) -> Moments:
    """Those of points, each of which counts in group `groups[row] + offsets[i]` with `weights[row, i]`."""
    size = points.shape[1]
    totals = np.zeros(n_groups), np.zeros((n_groups, size)), np.zeros((n_groups, size, size))
    add_moments(
        np.ascontiguousarray(points), groups, np.zeros(1, np.int64) if offsets is None else offsets, weights, *totals
    )
    return Moments(*totals)


def _normals(family: StepFamily, cases: _Cases) -> tuple[Floats, Floats]:
    """Each case's mean and std."""
    intercepts, weights, stds = family.regression
    means = intercepts[cases.configurations]
    for weight, values in zip(weights.T, cases.regressors.values(), strict=True):
        means = means + weight[cases.configurations] * values
    return means, stds[cases.configurations]
