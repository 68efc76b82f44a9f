"""Anomalies: how surprising each cell is given the rest of its row, and the rows where that adds up."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr, erfc, xlogy

from cgpdg.analysis.hidden_cells import HiddenCells
from cgpdg.core.arguments import generator
from cgpdg.core.arrays import Array, Floats
from cgpdg.core.dates import date_text
from cgpdg.core.errors import DataError
from cgpdg.core.variables import Discrete, Variable
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.inward import LOG_STRAY
from cgpdg.inference.model import Model
from cgpdg.inference.rules import PRINTED
from cgpdg.inference.scales import scales_of
from cgpdg.inference.settled import Equations
from cgpdg.learning.data.columns import describe_columns
from cgpdg.learning.mixture.learner import learn
from cgpdg.tables.encoder import Table, Unknown
from cgpdg.tables.frames import Frame

_CLEAR = 6.0  # standard deviations of the rounding in an equation
_NOTABLE = 0.01
_MOST_NAMED = 3
_FOLDS = 3


class _Surprisals(NamedTuple):
    """One column's cells, each given the rest of its row."""

    excess: Floats
    """The surprisal (the negative log probability) in nats, less its expectation."""
    variance: Floats
    tail: Floats
    """About how likely a cell as surprising is."""
    expected: Array


def anomalies(rows: Any, model: Model | None = None, *, seed: int | None = 0, unknown: Unknown = "error") -> Any:
    """For each row, in the kind of table that came in: a `score`, and its surprising `cells` as text.

    The score sums each filled cell's surprise given the rest of its row, less what the model expects, in standard
    deviations. So it is near 0 for an ordinary row, whatever the units and however many cells are missing, and
    infinite for an impossible one. `cells` names up to three cells with a chance under 1%, and what was expected.

    With no model, each third of the rows is judged by one learned from the others, so that no row vouches for itself.

    >>> import cgpdg
    >>> anomalies({"Route": ["A", "A"], "Fuel": [5.2, 10.0]}, cgpdg.example("delivery"))["cells"].tolist()
    ['', 'Fuel=10 (expected 5); Route=A (expected A-B)']
    """
    if isinstance(rows, Model) or not isinstance(model, Model | None):
        raise DataError("anomalies takes the rows first, and then a model if there is one.")
    if model is not None:
        table = model.coded_table(rows, unknown)
        scores, notes = _scored(model, table)
        return table.frame.like({"score": scores, "cells": notes})
    frame = Frame(rows)
    variables = describe_columns(rows, times=True).variables
    columns = pd.DataFrame({str(name): frame.column(name) for name in frame.names if str(name) in variables})
    folds = generator(seed).permutation(frame.n_rows) % _FOLDS
    scores = np.empty(frame.n_rows)
    notes = np.empty(frame.n_rows, object)
    for own in (folds == fold for fold in np.unique(folds)):
        judge = learn(columns[~own], seed, types=variables, members=8, hide_rows=False)
        scores[own], notes[own] = _scored(judge, judge.coded_table(columns[own]))
    return frame.like({"score": scores, "cells": notes})


def _scored(model: Model, table: Table) -> tuple[Floats, Array]:
    scores = np.empty(table.n_rows)
    notes = np.full(table.n_rows, "", object)
    equations = Equations(model.variables)
    for start, coded in table.chunks():
        whole = model.inference.answers(coded)[LOG_EVIDENCE]
        excess = np.zeros(coded.n_rows)
        variance = np.ones(coded.n_rows)
        found = dict[int, list[Any]]()
        for name, label in table.columns.items():
            hidden = HiddenCells.of(model, coded, name)
            filled = hidden.rows
            cells = _judged(model.variables[name], hidden, whole[filled])
            if name in equations.names:
                cells = _by_equation(cells, hidden.cells, *equations.moments(hidden.rest, name))
            excess[filled] += cells.excess
            variance[filled] += cells.variance
            for i in np.flatnonzero(cells.tail < _NOTABLE):
                shown = _shown(model, name, hidden.cells[i]), _shown(model, name, cells.expected[i], 4)
                found.setdefault(filled[i], []).append((-cells.excess[i], f"{label}={shown[0]} (expected {shown[1]})"))
        scores[start : start + coded.n_rows] = np.where(whole > -np.inf, excess / np.sqrt(variance), np.inf)
        for row, named in found.items():
            notes[start + row] = "; ".join(note for _, note in sorted(named)[:_MOST_NAMED])
    return scores, notes


def _judged(variable: Variable, hidden: HiddenCells, whole: Floats) -> _Surprisals:
    """Compare a column's cells with what the model predicts. `whole` is the log evidence of their rows."""
    cells = hidden.cells
    # Where the rest is impossible by itself, the answers are NaN and the cell is not named.
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        surprisal = hidden.log_evidence - whole
        if isinstance(variable, Discrete):
            return _states(cells, surprisal, hidden.predicted)
        at_atom = np.isin(variable.snap(cells), variable.coding.atoms if variable.coding else ())
        widths = np.full(len(cells), variable.step)
        for scale in (scale for scale in scales_of(variable) if len(scale.heaps)):
            heaps = scale.heap_of(cells)
            surprisal += np.where(heaps < 0, 0.0, np.log(scale.heap_widths)[heaps])  # which makes it a density's
            widths = np.where(heaps < 0, widths, scale.heap_widths[heaps])
        return _numbers(cells, surprisal, at_atom, widths, *hidden.predicted)


def _by_equation(learned: _Surprisals, values: Floats, mean: Floats, variance: Floats) -> _Surprisals:
    """A cell that the rest of its row settles either keeps the rule, which is no news, or breaks it."""
    is_broken = np.abs(values - mean) > _CLEAR * np.sqrt(variance) + PRINTED * np.abs(mean)
    settled = _Surprisals(
        np.where(is_broken, -LOG_STRAY, 0.0), np.zeros(len(mean)), np.where(is_broken, 0.0, 1.0), mean
    )
    return _Surprisals(*np.where(np.isnan(mean), learned, settled))


def _states(codes: Array, surprisal: Floats, probabilities: Floats) -> _Surprisals:
    own = probabilities[codes, np.arange(len(codes))]
    entropy = entr(probabilities).sum(axis=0)
    squares = np.square(xlogy(np.sqrt(probabilities), probabilities)).sum(axis=0)
    tail = (probabilities * (probabilities <= own)).sum(axis=0)
    return _Surprisals(surprisal - entropy, squares - entropy**2, tail, probabilities.argmax(axis=0))


def _numbers(
    values: Floats, surprisal: Floats, at_atom: Array, widths: Floats, mean: Floats, variance: Floats
) -> _Surprisals:
    """Measured from the peak of a normal of the same variance, the surprisal has no units, and is z² / 2 for one.

    A far outlier may have a narrow component of its own, so Chebyshev's bound on its tail counts too. No peak is
    narrower than the `widths` of the numbers that a value stands for, or a value that is all but sure would surprise.
    """
    spread = np.maximum(2 * math.pi * variance, np.square(widths))
    by_density = surprisal - 0.5 * np.log(spread)
    nats = np.fmax(np.fmax(by_density, np.log(np.square(values - mean) / variance)), 0.0)
    nats = np.where(at_atom, np.maximum(surprisal, 0.0), nats)  # that is a probability, which has no units
    nats = np.where(variance > 0, nats, np.where(surprisal == np.inf, np.inf, 0.0))
    usual = np.where(variance > 0, math.pi * variance / spread, 0.0)  # z² / 2 has a mean and a variance of 1/2
    return _Surprisals(nats - usual, usual, erfc(np.sqrt(nats)), mean)


def _shown(model: Model, name: str, cell: Any, digits: int = 10) -> str:
    variable = model.variables[name]
    if isinstance(variable, Discrete):
        return str(variable.states[int(cell)])
    return date_text(cell, variable.step) if variable.dates else f"{float(f'{cell:.{digits}g}'):.10g}"
