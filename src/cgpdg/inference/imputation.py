"""Filling the missing cells of coded rows."""

from typing import TYPE_CHECKING

import numpy as np

from cgpdg.arrays import Array, Bools, Floats, Ints
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.modes import joint_mode
from cgpdg.inference.predictions import modes
from cgpdg.inference.sheet import Sheet
from cgpdg.tables.coded import Coded
from cgpdg.variables import Discrete

if TYPE_CHECKING:
    from cgpdg.inference.model import Model

Fills = dict[str, tuple[Bools, Array]]


def fill(model: "Model", coded: Coded, joint: bool, rng: np.random.Generator | None) -> tuple[Floats, Fills]:
    """Each row's log evidence and, for each variable, the cells to fill and their codes or values.

    The values are draws if there is a generator, and else modes and means. Impossible rows stay as they are.
    """
    gaps = {name: gap for name in (*coded.discrete, *coded.continuous) if (gap := coded.missing(name)).any()}
    sheet = Sheet(model._named(() if rng or joint else gaps))
    answers = model._answers(coded, sheet)
    possible = answers[LOG_EVIDENCE] > -np.inf
    filled = coded.take(np.arange(coded.n_rows))
    if joint:
        _refill(model, coded, filled, gaps, np.flatnonzero(possible))
    elif not rng:
        _write(filled, gaps, sheet, answers, slice(None))
        if model._has_zeros:
            clashing = possible & (model._answers(filled)[LOG_EVIDENCE] == -np.inf)
            _refill(model, coded, filled, gaps, np.flatnonzero(clashing))
    elif (rows := np.flatnonzero(possible)).size:
        for name, draws in model._solver_for_draws(coded, list(gaps)).draw(coded, rows, list(gaps), rng).items():
            filled.column(name)[rows] = draws
    return answers[LOG_EVIDENCE], {
        name: (gap & possible, filled.column(name)[gap & possible]) for name, gap in gaps.items()
    }


def _write(filled: Coded, gaps: dict[str, Bools], sheet: Sheet, answers: Floats, rows: Ints | slice) -> None:
    for name, variable in sheet.targets.items():
        values = answers[sheet.rows[name]]
        best = modes(values) if isinstance(variable, Discrete) else values[0]
        filled.column(name)[rows] = np.where(gaps[name][rows], best, filled.column(name)[rows])


def _refill(model: "Model", coded: Coded, filled: Coded, gaps: dict[str, Bools], rows: Ints) -> None:
    """Where each cell's own answer makes an impossible row, take the joint mode and the means under it."""
    if not rows.size:
        return
    clashing = coded.take(rows)
    solver = model._solver(clashing, list(gaps))
    discrete = {name: v for name, v in model._named(gaps).items() if isinstance(v, Discrete)}
    mode, sheet = joint_mode(solver, clashing, discrete), Sheet(model._named(gaps.keys() - discrete.keys()))
    for name in discrete:
        filled.column(name)[rows] = np.where(gaps[name][rows], mode.column(name), clashing.column(name))
    if not sheet.targets:
        return
    _write(filled, gaps, sheet, solver.answers(mode, sheet), rows)
    sheet = Sheet(model._named(gaps))
    # A mean over hidden configurations can still miss every point mass. Fixing those too leaves one Gaussian.
    rows = rows[solver.answers(filled.take(rows))[LOG_EVIDENCE] == -np.inf]
    if rows.size:
        clashing, best = coded.take(rows), solver.memberships(coded.take(rows)).argmax(axis=0)
        for i, runner in enumerate(solver.runners):
            if (own := np.flatnonzero(best == i)).size:
                fixed = clashing.take(own).widened(list(runner.discrete))
                for name, states in runner.likeliest(fixed).items():
                    fixed.column(name)[:] = states
                out = sheet.blank(len(own))
                runner.marginals(fixed, sheet, out)
                _write(filled, gaps, sheet, out[:, : len(own)], rows[own])
