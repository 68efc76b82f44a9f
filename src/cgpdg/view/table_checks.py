"""The sections of a report that hold a model against a table."""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cgpdg.analysis.anomalies import anomalies
from cgpdg.analysis.calibration import Calibration, calibration
from cgpdg.core.arrays import Array, Floats
from cgpdg.core.errors import DataError, Notice, listing
from cgpdg.core.variables import Discrete, Variable
from cgpdg.inference.model import Model
from cgpdg.tables.coded import Coded
from cgpdg.tables.encoder import Unknown
from cgpdg.tables.frames import Frame
from cgpdg.view import cards, markup, style
from cgpdg.view.density_curves import Curve
from cgpdg.view.markup import Html, faint, section, tag

_DRAWS = 10_000  # a sampled share is then within a point of the model's own
_MOST_CALIBRATED = 2_000  # rows, each of which is asked about once for every column
_MOST_SURPRISING = 10
_MOST_CELLS = 24  # that are quoted of one row
_DIGITS = 6
_MOST_CARDS = 48
_MOST_BINS = 30
_TAIL = 0.002  # the share at each end that a histogram may leave out
_CHART_HEIGHT = 110
_SMALLEST_DOT = 1.2
_DOT = 4  # the radius of the largest, which is also the chart's margin


def table_checks(model: Model, rows: Any, unknown: Unknown, rng: np.random.Generator) -> list[Html]:
    """Real against sampled columns, calibration, and the most surprising rows."""
    table = model.coded_table(rows, unknown)
    if not table.n_rows:
        raise DataError("The table has no rows to check the model against. Give at least one.")
    coded = table.coded()
    names = [name for name in table.columns if len(_filled(coded, name))]
    if not names:
        raise DataError(f"The table has no cells for {listing(model.variables)}. Give one that has some.")
    with warnings.catch_warnings(action="ignore", category=Notice):  # coding the table has given each already
        surprises = Frame(anomalies(rows, model, unknown=unknown))
    labels = rows.index if isinstance(rows, pd.DataFrame) else pd.RangeIndex(table.n_rows)
    return [
        _columns(model, coded, names, rng),
        _calibrations(model, coded, names, rng),
        _surprising(model, coded, surprises, labels),
    ]


def _filled(coded: Coded, name: str) -> Array:
    filled: Array = coded.column(name)[coded.exact(name)]
    return filled


def _columns(model: Model, real: Coded, names: list[str], rng: np.random.Generator) -> Html:
    sampled = model.coded_table(model.sample(_DRAWS, seed=int(rng.integers(1 << 32)))).coded()
    compared = [_compared(name, model.variables[name], _filled(real, name), sampled.column(name)) for name in names]
    compared.sort(key=lambda pair: -pair[0])
    chance = min(stats.kstwobign.ppf(0.95) * math.sqrt(1 / real.n_rows + 1 / _DRAWS), 1.0)
    absent = [name for name in model.variables if name not in names]
    return section(
        "Real against sampled columns",
        f"Grey is the table, of {style.counted(real.n_rows, 'row')}. Colour is {_DRAWS:,} rows drawn from the model. "
        "The gap is the most that they differ on the share of any set of states, or of values below any threshold. "
        f"The widest come first. Chance alone seldom makes a full column of numbers differ by over {chance:.0%}."
        + f" The table has no cells for {listing(absent)}."
        * bool(absent),
        cards.deck([card for _, card in compared[:_MOST_CARDS]], len(compared)),
    )


def _compared(name: str, variable: Variable, real: Array, sampled: Array) -> tuple[float, Html]:
    """The gap between a real column and a sampled one, and their card."""
    if isinstance(variable, Discrete):
        theirs, ours = (np.bincount(codes, minlength=len(variable.states)) / len(codes) for codes in (real, sampled))
        gap = float(np.abs(ours - theirs).sum() / 2)
        content = cards.bars(variable.states, ours, theirs, style.DISCRETE)
    else:
        values = np.union1d(real, sampled)
        gap = float(np.abs(stats.ecdf(real).cdf.evaluate(values) - stats.ecdf(sampled).cdf.evaluate(values)).max())
        edges = _bin_edges(real, sampled, variable.step)
        curves = [_histogram(column, edges) for column in (real, sampled)]
        content = [cards.sparkline(name, variable, curves, edges[0], edges[-1], style.CONTINUOUS)]
    return gap, cards.card(name, *content, cards.caption(faint(f"gap {style.percent(gap)}")))


def _bin_edges(real: Floats, sampled: Floats, step: float) -> Floats:
    """Bins for both columns. Each holds as many of a rounded column's possible values, or it would look like a comb."""
    ends = np.array([np.quantile(column, [_TAIL, 1 - _TAIL], method="nearest") for column in (real, sampled)])
    low, high = ends.min(), ends.max()
    width = (high - low) / min(math.ceil(math.sqrt(len(real))), _MOST_BINS) or max(abs(low), 1.0)
    if step:
        width = math.ceil(width / step) * step
    first = low - (step or width) / 2
    edges: Floats = first + width * np.arange((high - first) // width + 2)
    return edges


def _histogram(values: Floats, edges: Floats) -> Curve:
    shares = np.histogram(values, edges)[0] / len(values)
    return Curve(edges.repeat(2)[1:-1].tolist(), shares.repeat(2).tolist(), [], float(shares.max()))


def _calibrations(model: Model, coded: Coded, names: list[str], rng: np.random.Generator) -> Html:
    some = coded.take(np.sort(rng.choice(coded.n_rows, min(coded.n_rows, _MOST_CALIBRATED), replace=False)))
    found = [each for name in names if (each := calibration(model, some, name, rng))]
    found.sort(key=lambda each: -each.error)
    scope = f", in {some.n_rows:,} rows drawn at random" * (some.n_rows < coded.n_rows)
    return section(
        "Calibration",
        f"Each cell was hidden and predicted from the rest of its row{scope}. Across is the probability that the model "
        "gave to a state or an interval, and up is how often it was right, so the dots should lie on the diagonal. "
        "Small dots stand for few cells, and the worst columns come first. A model is right more often on the rows "
        "that it was learned from than on new ones.",
        cards.deck([_calibration_card(each, model.variables[each.name]) for each in found[:_MOST_CARDS]], len(found)),
    )


def _calibration_card(found: Calibration, variable: Variable) -> Html:
    is_discrete = isinstance(variable, Discrete)
    left, right = _DOT, cards.WIDTH - _DOT
    top, bottom = _DOT, _CHART_HEIGHT - _DOT
    xs = np.interp(found.claimed, [0, 1], [left, right])
    ys = np.interp(found.observed, [0, 1], [bottom, top])
    radii = np.interp(np.sqrt(found.counts / found.counts.max()), [0, 1], [_SMALLEST_DOT, _DOT])
    colour = style.DISCRETE if is_discrete else style.CONTINUOUS
    shapes = [
        f'<path d="M{left} {top}V{bottom}H{right}" fill="none" stroke="{style.LINE}"/>',
        f'<path d="M{left} {bottom}L{right} {top}" stroke="{style.LINE}" stroke-dasharray="3 3"/>',
        *(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{r:.1f}" fill="{colour}"/>' for x, y, r in np.c_[xs, ys, radii]),
    ]
    claimed, observed = found.headline
    verdict = (
        f"right {style.percent(observed)}, claims {style.percent(claimed)}"
        if is_discrete
        else f"{claimed:.0%} intervals hold {style.percent(observed)}"
    )
    chart = cards.figure(f"The calibration of {found.name}", shapes, _CHART_HEIGHT, ["0%", "50%", "100%"])
    return cards.card(found.name, chart, cards.caption(verdict))


def _surprising(model: Model, coded: Coded, surprises: Frame, labels: "pd.Index[Any]") -> Html:
    scores, notes = (np.asarray(surprises.column(name)) for name in ("score", "cells"))
    worst = np.argsort(-scores, kind="stable")[:_MOST_SURPRISING]
    rows = [
        [labels[i], "impossible" if scores[i] == np.inf else f"{scores[i]:.1f}", _row(model, coded, i, notes[i])]
        for i in worst
    ]
    n_impossible = int(np.sum(scores == np.inf))
    return section(
        "The most surprising rows",
        "The score is the surprise of a row's cells, each given the others, in standard deviations. An ordinary row "
        "is near 0." + f" The model holds {style.counted(n_impossible, 'row')} to be impossible." * bool(n_impossible),
        markup.table([labels.name or "row", "score", "cells, under any that are to blame"], rows),
    )


def _row(model: Model, coded: Coded, row: int, note: str) -> Html:
    """The cells to blame, over the row itself."""
    cells = coded.take(np.array([row]))
    given = {
        name: variable.states[cell]
        if isinstance(variable, Discrete)
        else style.quantity(cell, variable, digits=_DIGITS)
        for name, variable in model.variables.items()
        if name in cells.discrete or name in cells.continuous
        for cell in _filled(cells, name).tolist()
    }
    return tag(
        "div", tag("div", tag("b", note)), faint(style.findings(given, {}, _MOST_CELLS)), css="overflow-wrap:anywhere"
    )
