"""The parameters that move an answer most, as a tornado."""

import numpy as np
import pandas as pd

from cgpdg.analysis.sensitivity.one_way import widest
from cgpdg.core.errors import DataError
from cgpdg.view import style
from cgpdg.view.charts import new_figure, plain_axes, plain_text
from cgpdg.view.picture import Chart

_MOST_BARS = 12


def label(variable: str, given: str, parameter: str) -> str:
    """One parameter in a few words."""
    return f"{variable}: {parameter}" + f" | {given}" * bool(given)


def draw_tornado(frame: pd.DataFrame) -> Chart:
    """A bar for each parameter, from its `low` to its `high`, coloured by which way the parameter went."""
    if "answer" not in frame.attrs:
        raise DataError("Of tables, only the one from sensitivity can be plotted. Give that, or some of its rows.")
    answer = frame.attrs["answer"]
    shown = widest(frame, _MOST_BARS)
    figure = new_figure(8, 1.5 + 0.3 * len(shown), f"What moves {frame.attrs['description']} from {answer:.4g}")
    axes = plain_axes(figure.add_subplot())
    places = np.arange(len(shown))
    grows = (shown["derivative"] * shown["value"] > 0).to_numpy()
    for sign, is_high, colour in (("−", ~grows, style.DISCRETE), ("+", grows, style.OBSERVED)):
        ends = np.where(is_high, shown["high"], shown["low"])
        axes.barh(
            places, ends - answer, 0.65, answer, color=colour, label=f"{sign}{frame.attrs['share']:.0%} of itself"
        )
    axes.use_sticky_edges = False
    axes.axvline(answer, color=style.INK, linewidth=0.8)
    names = map(label, shown["variable"], shown["given"], shown["parameter"])
    axes.set_yticks(places, [plain_text(name, 64) for name in names], color=style.INK, fontsize=9)
    axes.invert_yaxis()
    figure.legend(loc="outside lower right", ncols=2, frameon=False, fontsize=8, labelcolor=style.MUTED)
    return Chart(figure)
