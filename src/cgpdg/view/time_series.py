"""A dynamic network's variables through time, with their bands."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.errors import DataError, TooLargeError
from cgpdg.core.variables import known_name
from cgpdg.inference.answers import DiscreteAnswer
from cgpdg.sequence.results import Forecast, Trajectory
from cgpdg.view import style
from cgpdg.view.charts import MOST_STEPS, new_figure, plain_axes, plain_text
from cgpdg.view.picture import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SERIES = 8
_HISTORY = 10  # times a forecast's length is drawn before it
_LEAST_HISTORY = 120
_MOST_IN_LEGEND = 10
_MOST_DOTS = 400
_LEVELS = np.array([0.05, 0.25, 0.75, 0.95])
_NORMAL_QUANTILES = np.array([-1.645, -0.674, 0.674, 1.645])


def names_of(trajectory: Trajectory) -> list[str]:
    """The variables that an answer is read for. That of an HMM is read for its state."""
    return [trajectory.name] if isinstance(trajectory, DiscreteAnswer) else list(trajectory)


def answer_of(trajectory: Trajectory, name: str) -> Any:
    """Also of an HMM's state, which one of its states could be named like."""
    return trajectory if isinstance(trajectory, DiscreteAnswer) and name == trajectory.name else trajectory[name]


def draw_trajectories(parts: Sequence[Trajectory], known: list[str], wanted: list[str]) -> Chart:
    """A panel for each variable that is `wanted`, or else `known`, in the first sequence. A forecast may follow."""
    names = [known_name(label, known) for label in wanted] or known[:_MOST_SERIES]
    if len(names) > _MOST_SERIES:
        raise DataError(f"A picture holds {_MOST_SERIES} series, and {len(names):,} are named. Name fewer.")
    title = "Smoothed, and then forecast" if parts[1:] else "Forecast" if isinstance(parts[0], Forecast) else "Beliefs"
    if not wanted and len(names) < len(known):
        title += f": the first {len(names)} of {len(known):,} variables"
    rows = [_first_sequence(part) for part in parts]
    if not sum(map(len, rows)):
        raise DataError("The sequence has no steps. Give one with at least one row.")
    first = parts[0]
    has_times = all(part.times is not None for part in parts)
    n_steps = len(rows[0])
    starts = [0, n_steps] if not isinstance(first, Forecast) else [1]
    axes_of = [
        _times(part)[own] if has_times else start + np.arange(len(own))
        for part, own, start in zip(parts, rows, starts, strict=False)
    ]
    most = min(max(_HISTORY * len(rows[-1]), _LEAST_HISTORY), MOST_STEPS) if parts[1:] else MOST_STEPS
    kept = slice(-most, None) if parts[1:] else slice(most)
    rows[0] = rows[0][kept]
    axes_of[0] = axes_of[0][kept]
    if n_steps > most:
        title += f", {'after the last' if parts[1:] else 'in the first'} {most:,} of {n_steps:,} steps"
    if first.sequences is not None and len(first.sequences) > 1:
        title += f", for {first.sequences[0]}, the first of {len(first.sequences):,} sequences"
    figure = new_figure(9, 1.7 * len(names) + 0.9, title)
    panels = [plain_axes(axes) for axes in figure.subplots(len(names), sharex=True, squeeze=False).flat]
    notes = set()
    for axes, name in zip(panels, names, strict=True):
        for part, own, x in zip(parts, rows, axes_of, strict=True):
            if isinstance(answer := answer_of(part, name), DiscreteAnswer):
                _stack(axes, x, answer, own)
            else:
                notes.add(
                    _bands(axes, x, answer, own, style.OBSERVED if isinstance(part, Forecast) else style.CONTINUOUS)
                )
        if parts[1:] and n_steps:
            axes.axvline(axes_of[0][-1], color=style.LINE, linewidth=0.8)
        axes.set_ylabel(plain_text(name, 18), color=style.INK, fontsize=9)
        axes.margins(x=0.01)
    unit = "time" if has_times else "steps ahead" if isinstance(first, Forecast) else "step"
    panels[-1].set_xlabel("   ·   ".join([unit, *sorted(filter(None, notes))]), color=style.MUTED, fontsize=9)
    figure.align_ylabels()
    return Chart(figure)


def _first_sequence(trajectory: Trajectory) -> Ints:
    """Its rows, in order of time."""
    labels = trajectory.labels
    rows = np.arange(len(trajectory.merged)) if labels is None else np.flatnonzero(labels == labels[:1])
    return rows if trajectory.times is None else rows[_times(trajectory)[rows].argsort(kind="stable")]


def _times(trajectory: Trajectory) -> Array:
    times = pd.Index(trajectory.times)
    if isinstance(times, pd.TimedeltaIndex):
        return np.asarray(times.total_seconds())
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    return np.asarray(times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times)


def _stack(axes: "Axes", x: Array, answer: DiscreteAnswer, rows: Ints) -> None:
    colours = style.series_colours(len(answer.states))
    probabilities = answer.probabilities[rows].T
    layers: Collection[Any] = axes.stackplot(x, probabilities, colors=colours, alpha=0.75, linewidth=0, step="mid")
    axes.set(ylim=(0, 1), yticks=[0, 0.5, 1])
    if len(layers) <= _MOST_IN_LEGEND:
        words = [plain_text(state, 18) for state in answer.states]
        axes.legend(layers, words, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)


def _bands(axes: "Axes", x: Array, answer: Any, rows: Ints, colour: str) -> str:
    """The mean, with a dot where it is certain, and elsewhere the central half and nine tenths. Says what they are."""
    mean: Floats = answer.mean[rows]
    std: Floats = answer.std[rows]
    is_certain = std == 0
    axes.plot(x, mean, color=style.PRIOR if is_certain.all() else colour, linewidth=1.2, marker="." * (len(x) == 1))
    if len(x) <= _MOST_DOTS:
        axes.plot(x[is_certain], mean[is_certain], ".", color=style.INK, markersize=3)
    if is_certain.all():
        return ""
    note = "mean, with bands of 50% and 90%"
    try:
        quantiles = np.asarray(answer.quantile(_LEVELS))[rows]
    except TooLargeError:
        quantiles = mean[:, None] + std[:, None] * _NORMAL_QUANTILES
        note = "a mixture too large to hold has the bands of a normal with its mean and std"
    for low, high in ((0, 3), (1, 2)):
        if len(x) == 1:
            axes.vlines(x, quantiles[:, low], quantiles[:, high], color=colour, alpha=0.25, linewidth=8)
        else:
            axes.fill_between(x, quantiles[:, low], quantiles[:, high], color=colour, alpha=0.2, linewidth=0)
    return note
