"""Posteriors, decoded sequences and learning curves, drawn with Matplotlib."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.arrays import Array, Floats
from cgpdg.core.dates import date_text
from cgpdg.core.errors import DataError
from cgpdg.core.extras import require
from cgpdg.core.variables import Discrete, State, Variable
from cgpdg.inference.answers import ContinuousAnswer, DiscreteAnswer
from cgpdg.inference.posterior import Posterior
from cgpdg.inference.report import Report
from cgpdg.sequence.results import Decoding
from cgpdg.view import style
from cgpdg.view.density_curves import Curve, Density, shared_range
from cgpdg.view.picture import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 24
_MOST_BARS = 8
_MOST_COLUMNS = 4
MOST_STEPS = 2000  # more would share pixels


def draw_posterior(posterior: Posterior, names: Sequence[str], note: str = "") -> Chart:
    """A panel for each name, with the prior behind it if there is evidence."""
    seen = style.seen(posterior.given)
    prior = posterior.prior() if seen else None
    n_columns = math.ceil(len(names) / math.ceil(len(names) / (3 if len(names) <= 9 else _MOST_COLUMNS)))
    n_rows = math.ceil(len(names) / n_columns)
    title = f"Given {style.findings(seen, posterior.variables, n_columns + 1)}" if seen else "With no evidence"
    figure = new_figure(max(3.1 * n_columns, 4.5), 1.75 * n_rows + 0.7, title + note)
    for position, name in enumerate(names, 1):
        axes = plain_axes(figure.add_subplot(n_rows, n_columns, position))
        answer = posterior[name]
        before = prior[name] if prior else None
        observed = name in seen
        axes.set_title(plain_text(name, 22), loc="left", fontsize=10, fontweight="bold", color=style.INK)
        if isinstance(answer, DiscreteAnswer):
            _bars(axes, answer, before, style.OBSERVED if observed else style.DISCRETE)
        else:
            _densities(axes, answer, before, style.OBSERVED if observed else style.CONTINUOUS)
    if prior:
        patch = require("matplotlib.patches", "plot").Patch(color=style.PRIOR, label="before the evidence")
        figure.legend(handles=[patch], loc="outside lower right", frameon=False, fontsize=8, labelcolor=style.MUTED)
    return Chart(figure)


def _bars(axes: "Axes", answer: DiscreteAnswer, before: DiscreteAnswer | None, colour: str) -> None:
    n_states = len(answer.states)
    n_shown = n_states if n_states <= _MOST_BARS else _MOST_BARS - 1
    shown = style.largest(answer.probabilities, n_shown)
    labels = [plain_text(answer.states[state], 18) for state in shown]
    labels += [f"{n_states - n_shown:,} others"] * (n_shown < n_states)

    def lengths(probabilities: Floats) -> list[float]:
        return [*probabilities[shown], np.delete(probabilities, shown).sum()][: len(labels)]

    places = np.arange(len(labels))
    now, prior = lengths(answer.probabilities), lengths((before or answer).probabilities)
    if before:
        axes.barh(places, prior, height=0.78, color=style.PRIOR)
    axes.barh(places, now, height=0.44 if before else 0.6, color=colour)
    for place, end in enumerate(np.maximum(now, prior)):
        axes.text(end + 0.03, place, style.percent(now[place]), va="center", fontsize=9, color=style.INK)
    axes.set(xlim=(0, 1.3), ylim=(max(len(labels), 3) - 0.5, -0.5), xticks=[])
    axes.set_yticks(places, labels, color=style.INK, fontsize=9)
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)


def _densities(axes: "Axes", answer: ContinuousAnswer, before: ContinuousAnswer | None, colour: str) -> None:
    densities = [Density(some) for some in (before, answer) if some]
    low, high = shared_range(*densities)
    curves = [density.curve(low, high, 300) for density in densities]
    top = max(curve.top for curve in curves) or 1.0
    if before:
        _curve(axes, curves[0], top, style.PRIOR, opacity=1.0)
    _curve(axes, curves[-1], top, colour, opacity=0.25)
    axes.set_title(style.moments(answer.mean, answer.std, answer.variable), loc="right", fontsize=9, color=style.MUTED)
    axes.set(xlim=(low, high), ylim=(0, 1.12 * top), yticks=[])
    axes.locator_params(axis="x", nbins=3 if answer.variable.dates else 5)
    if answer.variable.dates:
        axes.xaxis.set_major_formatter(lambda days, _: date_text(days, 1))


def _curve(axes: "Axes", curve: Curve, top: float, colour: str, opacity: float) -> None:
    """A point mass is a stem, whose full height is a probability of 1."""
    axes.fill_between(curve.x, curve.y, color=colour, alpha=opacity, linewidth=0)
    axes.plot(curve.x, curve.y, color=colour, linewidth=1.5)
    for value, probability in curve.masses:
        axes.plot([value, value], [0, probability * top], "-o", color=colour, markevery=[1], markersize=5)


def draw_sequence(decoding: Decoding, columns: Mapping[str, tuple[Variable, Array]], smoothed: Floats | None) -> Chart:
    """The likeliest path, below any observed columns and above any smoothed probabilities.

    Several sequences lie end to end, with a line between them.
    """
    states = decoding.states
    codes = decoding.by_step
    n_columns = len(columns)
    columns = dict(list(columns.items())[:_MOST_COLUMNS])
    n_steps = min(len(codes), MOST_STEPS)
    if not n_steps:
        raise DataError("The sequence has no steps. Give one with at least one row.")
    title = "The likeliest path" + f": the first {n_steps:,} of {len(codes):,} steps" * (n_steps < len(codes))
    title += f", over the first {len(columns)} of {n_columns:,} columns" * (len(columns) < n_columns)
    heights = [1.3] * len(columns) + [min(0.3 * len(states), 3.0)] + [1.0] * (smoothed is not None)
    figure = new_figure(9, sum(heights) + 1, title)
    panels = [
        plain_axes(a) for a in figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False).flat
    ]
    codes = codes[:n_steps]
    steps = np.arange(n_steps)
    colours = np.array([*style.series_colours(len(states)), style.PRIOR])
    for axes, (name, (variable, values)) in zip(panels, columns.items(), strict=False):
        if isinstance(variable, Discrete):
            values = np.where(values < 0, np.nan, values)  # missing, or not one state
            _name_ticks(axes, variable.states)
        else:
            axes.plot(steps, values[:n_steps], color=style.PRIOR, linewidth=0.8, zorder=1)
        axes.scatter(steps, values[:n_steps], c=colours[codes], s=np.clip(2500 / n_steps, 3, 22), linewidths=0)
        axes.set_ylabel(plain_text(name, 18), color=style.INK, fontsize=9)
    path = panels[len(columns)]
    firsts = np.flatnonzero(np.diff(codes, prepend=-2))
    runs = np.c_[firsts - 0.5, np.diff(firsts, append=n_steps)]
    for state in np.unique(codes[codes >= 0]):
        path.broken_barh(runs[codes[firsts] == state].tolist(), (state - 0.4, 0.8), facecolors=colours[state])
    _name_ticks(path, states)
    path.invert_yaxis()
    if smoothed is not None:
        panels[-1].stackplot(steps, smoothed[:n_steps].T, colors=colours, alpha=0.75, linewidth=0, step="mid")
        panels[-1].set(ylim=(0, 1), yticks=[0, 0.5, 1])
        panels[-1].set_ylabel("probability", color=style.INK, fontsize=9)
    for axes in panels:
        borders = [start - 0.5 for start in decoding.origins if 0 < start < n_steps]
        axes.vlines(borders, 0, 1, transform=axes.get_xaxis_transform(), color=style.INK, linewidth=0.7)
    panels[-1].set_xlim(-0.5, n_steps - 0.5)
    panels[-1].set_xlabel("step", color=style.MUTED, fontsize=9)
    panels[-1].locator_params(axis="x", integer=True)
    figure.align_ylabels()
    return Chart(figure)


def _name_ticks(axes: "Axes", states: Sequence[State]) -> None:
    places = range(0, len(states), math.ceil(len(states) / 10))
    axes.set_yticks(places, [plain_text(states[place], 18) for place in places])
    axes.set_ylim(-0.6, len(states) - 0.4)


def draw_learning(report: Report) -> Chart:
    """The objective after each iteration."""
    if not report.history:
        raise DataError("The report has no history, since its fit took no iterations. Plot the model instead.")
    outcome = "Converged" if report.converged else "Stopped before it converged,"
    figure = new_figure(6, 3.2, f"{outcome} at {report.history[-1]:.5g}")
    axes = plain_axes(figure.add_subplot())
    axes.plot(report.history, color=style.DISCRETE, marker="o", markersize=4 * (len(report.history) <= 40))
    axes.set_xlabel("iteration", color=style.MUTED, fontsize=9)
    axes.set_ylabel("objective per row", color=style.MUTED, fontsize=9)
    axes.locator_params(axis="x", integer=True)
    axes.grid(axis="y", color=style.PRIOR, linewidth=0.5)
    return Chart(figure)


def new_figure(width: float, height: float, title: str) -> "Figure":
    """A figure that pyplot does not know of, so it needs no display and is never left open."""
    figure: Any = require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.12, h_pad=0.08)
    figure.suptitle(plain_text(title, 300), x=0.12 / width, ha="left", fontsize=11, color=style.INK, wrap=True)
    return figure  # type: ignore[no-any-return]


def plain_axes(axes: "Axes") -> "Axes":
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(style.LINE)
    axes.tick_params(color=style.LINE, labelcolor=style.MUTED, labelsize=8)
    axes.tick_params(axis="y", length=0)
    return axes


def plain_text(words: object, limit: int) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return style.shortened(words, limit).replace("$", r"\$")
