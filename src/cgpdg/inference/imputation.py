"""Filling the missing cells of coded rows."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.core.coding import Heap
from cgpdg.core.variables import Continuous, Discrete
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE
from cgpdg.engine.layout import MISSING
from cgpdg.inference.answer_layout import AnswerLayout, modes
from cgpdg.inference.coded_inference import Inference
from cgpdg.inference.rules import mend
from cgpdg.tables.coded import Coded

if TYPE_CHECKING:
    from cgpdg.tables.encoder import Table

_ALL_BUT = 0.05  # standard deviations, which add a thousandth to the error
_PACKED = 0.95  # of the Gaussian's stretch from the first heap to the last
_FEWEST_PACKED = 3  # heaps. Two may be neighbours on a grid, with any number of values around them

Fills = dict[str, tuple[Bools, Array]]


def fill(inference: Inference, coded: Coded, joint: bool, rng: np.random.Generator | None) -> tuple[Floats, Fills]:
    """Each row's log evidence and, for each variable, the cells to fill and their codes or values.

    The values are draws if there is a generator, and else modes and means. Impossible rows stay as they are.
    """
    gaps = {name: gap for name in (*coded.discrete, *coded.continuous) if (gap := coded.missing(name)).any()}
    layout = AnswerLayout(inference.named(() if rng or joint else gaps))
    answers = inference.answers(coded, layout)
    possible = answers[LOG_EVIDENCE] > -np.inf
    filled = coded.copy()
    unsettled = possible
    if not (joint or rng):
        _write(filled, gaps, layout, answers, slice(None))
        unsettled = possible & (inference.has_zeros and inference.answers(filled)[LOG_EVIDENCE] == -np.inf)
    for rows in _groups(inference, coded, gaps, np.flatnonzero(unsettled)):
        own_gaps = {name: gap for name, gap in gaps.items() if gap[rows].any()}
        if own_gaps and rng:
            some, names = coded.take(rows), list(own_gaps)
            for name, draws in (
                inference.solver_for_draws(some, names).draw(some, np.arange(len(rows)), names, rng).items()
            ):
                filled.column(name)[rows] = draws
        elif own_gaps:
            _refill(inference, coded, filled, own_gaps, rows)
    gaps = {name: gap & possible for name, gap in gaps.items()}
    for name, variable in inference.named(gaps).items():
        if isinstance(variable, Continuous):
            np.copyto(filled.column(name), variable.snap(filled.column(name)), where=gaps[name])
        elif variable.is_pooled:
            _unpool(inference, filled, name, variable, gaps[name], rng)
    mend(
        inference.variables,
        {name: filled.column(name) for name in (*coded.discrete, *coded.continuous)},
        gaps,
        bool(rng),
    )
    return answers[LOG_EVIDENCE], {name: (gap, filled.column(name)[gap]) for name, gap in gaps.items()}


def filled_table(table: "Table", fills: Fills) -> Any:
    """The table as it came, with these cells filled."""
    return table.frame.filled(
        {table.columns[name]: (gaps, table.spelled(name, new)) for name, (gaps, new) in fills.items() if len(new)}
    )


def _unpool(
    inference: Inference, filled: Coded, name: str, variable: Discrete, gaps: Bools, rng: np.random.Generator | None
) -> None:
    """The pooled state is no value to fill a cell with. Take a real one, given the rest of the filled row."""
    rows = np.flatnonzero(gaps & (filled.column(name) == len(variable.states) - 1))
    if rows.size:
        rest = filled.take(rows)
        rest.hide(name)
        real = np.nan_to_num(inference.answers(rest, AnswerLayout({name: variable}))[FIRST_ANSWER:-1])
        filled.column(name)[rows] = (real / rng.exponential(size=real.shape) if rng else real).argmax(axis=0)


def _groups(inference: Inference, coded: Coded, gaps: dict[str, Bools], rows: Ints) -> Iterator[Ints]:
    """The rows that can be filled together. A joint mode sums over a vague cell, so they agree on those."""
    if not rows.size:
        return
    vague = coded.codes[[coded.discrete[name] for name in gaps if name in coded.discrete]] < MISSING
    groups = [rows]
    if vague.any():
        _, kinds, counts = np.unique(vague[:, rows], axis=1, return_inverse=True, return_counts=True)
        groups = np.split(rows[kinds.ravel().argsort(kind="stable")], counts.cumsum()[:-1])
    for group in groups:
        yield from group[:, None] if inference.needs_a_graph_for_each_row(coded.take(group), gaps) else [group]


def _write(filled: Coded, gaps: dict[str, Bools], layout: AnswerLayout, answers: Floats, rows: Ints | slice) -> None:
    for name, variable in layout.targets.items():
        values = answers[layout.rows[name]]
        best = (
            modes(values[: len(values) - variable.is_pooled])
            if isinstance(variable, Discrete)
            else _means(variable, *values)
        )
        filled.column(name)[rows] = np.where(gaps[name][rows], best, filled.column(name)[rows])


def _means(variable: Continuous, mean: Floats, variance: Floats) -> Floats:
    """The means, but that one goes to an atom or a heap if it is all but there, or if no values lie between those."""
    if not (variable.coding and (points := np.array(variable.coding.points)).size):
        return mean
    nearest = points[((points[1:] + points[:-1]) / 2).searchsorted(mean)]
    goes = np.abs(nearest - mean) <= _ALL_BUT * np.sqrt(variance)
    if all(_is_packed(part.heaps) for part in variable.coding.ranges):
        goes |= (points[0] < mean) & (mean < points[-1])
    return np.where(goes, nearest, mean)


def _is_packed(heaps: Sequence[Heap]) -> bool:
    """Whether some heaps leave next to nothing of the Gaussian for the numbers between them."""
    taken = sum(heap.high - heap.low for heap in heaps)
    return len(heaps) >= _FEWEST_PACKED and taken >= _PACKED * (heaps[-1].high - heaps[0].low)


def _refill(inference: Inference, coded: Coded, filled: Coded, gaps: dict[str, Bools], rows: Ints) -> None:
    """Where each cell's own answer makes an impossible row, take the joint mode and the means under it."""
    clashing = coded.take(rows)
    solver = inference.solver(clashing, list(gaps))
    discrete = {name: v for name, v in inference.named(gaps).items() if isinstance(v, Discrete)}
    mode = inference.modes(clashing, discrete)
    layout = AnswerLayout(inference.named(gaps.keys() - discrete.keys()))
    for name in discrete:
        filled.column(name)[rows] = np.where(gaps[name][rows], mode.column(name), clashing.column(name))
    if not layout.targets:
        return
    _write(filled, gaps, layout, solver.answers(mode, layout), rows)
    layout = AnswerLayout(inference.named(gaps))
    # A mean over hidden configurations can still miss every point mass. Fixing those too leaves one Gaussian.
    rows = rows[solver.answers(filled.take(rows))[LOG_EVIDENCE] == -np.inf]
    if rows.size and solver.runners:
        clashing = coded.take(rows)
        best = solver.memberships(clashing).argmax(axis=0)
        for i, runner in enumerate(solver.runners):
            if (own := np.flatnonzero(best == i)).size:
                fixed = clashing.take(own).widened(list(runner.discrete))
                for name, states in runner.likeliest(fixed).items():
                    fixed.column(name)[:] = states
                out = layout.blank(len(own))
                runner.marginals(fixed, layout, out)
                _write(filled, gaps, layout, out[:, : len(own)], rows[own])
