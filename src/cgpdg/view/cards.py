"""A variable's distribution as a small card of HTML, for notebooks and reports."""

from collections.abc import Iterable, Sequence

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.dates import date_text
from cgpdg.core.variables import Continuous
from cgpdg.inference.answers import Answer, ContinuousAnswer, DiscreteAnswer
from cgpdg.view import style
from cgpdg.view.density_curves import Curve, Density, shared_range
from cgpdg.view.markup import RULE, Html, faint, image, more, tag

WIDTH = 204
_HEIGHT = 56
_MOST_BARS = 6
_LONGEST_NAME = 90  # three lines
_APART = "display:flex;justify-content:space-between;gap:0 6px"


def card(title: str, *content: str) -> Html:
    """A frame with a title."""
    css = f"box-sizing:content-box;width:{WIDTH}px;padding:5px 9px 7px;border:{RULE};border-radius:8px"
    heading = tag("b", style.shortened(title, _LONGEST_NAME), css="display:block;overflow-wrap:anywhere")
    return tag("div", heading, *content, css=css)


def deck(cards: Sequence[str], total: int) -> Html:
    """Cards in rows, out of a total that may be more."""
    return tag("div", tag("div", *cards, css="display:flex;flex-wrap:wrap;gap:8px"), more(total - len(cards)))


def answer_card(answer: Answer, prior: Answer | None = None, *, observed: bool = False) -> Html:
    """Bars or the exact density, over those of any prior."""
    if isinstance(answer, DiscreteAnswer):
        before = prior.probabilities if isinstance(prior, DiscreteAnswer) else None
        colour = style.OBSERVED if observed else style.DISCRETE
        return card(answer.name, *bars(answer.states, answer.probabilities, before, colour))
    now = Density(answer)
    densities = [Density(prior), now] if isinstance(prior, ContinuousAnswer) else [now]
    low, high = shared_range(*densities)
    curves = [density.curve(low, high) for density in densities]
    picture = sparkline(
        answer.name, answer.variable, curves, low, high, style.OBSERVED if observed else style.CONTINUOUS
    )
    lines = [caption(style.moments(answer.mean, answer.std, answer.variable))]
    if isinstance(prior, ContinuousAnswer):
        lines.append(caption(faint(f"was {style.moments(prior.mean, prior.std, prior.variable)}")))
    return card(answer.name, picture, *lines)


def caption(words: str) -> Html:
    """A centred line of a card."""
    return tag("div", words, css="text-align:center")


def bars(states: Sequence[object], probabilities: Floats, before: Floats | None, colour: str) -> list[str]:
    """A bar for each of the states that are likeliest, now or before."""
    weights = probabilities if before is None else np.maximum(probabilities, before)
    shown = style.largest(weights, _MOST_BARS)
    rows = [bar(states[i], probabilities[i], colour, None if before is None else before[i]) for i in shown]
    return [*rows, more(len(states) - len(shown))]


def bar(state: object, probability: float, colour: str, before: float | None = None) -> Html:
    """A state and its probability, over a thin grey bar for the one before."""
    fill = f"linear-gradient(90deg,{colour}59 {probability:.1%},#8882 0)"
    figures: list[str] = [style.percent(probability)]
    if before is not None:
        fill = f"linear-gradient(90deg,{style.LINE} {before:.1%},#0000 0) bottom/100% 3px no-repeat,{fill}"
        aligned = tag("span", *figures, css="display:inline-block;min-width:3.6em;text-align:right")
        figures = [tag("small", faint(style.percent(before))), aligned]
    label = tag("span", style.shortened(state, _LONGEST_NAME), css="overflow-wrap:anywhere")
    css = f"{_APART};margin:2px 0;padding:1px 5px 2px;border-radius:4px;background:{fill}"
    return tag("div", label, tag("span", *figures, css="white-space:nowrap"), css=css)


def sparkline(name: str, variable: Continuous, curves: Sequence[Curve], low: float, high: float, colour: str) -> Html:
    """Densities on one axis, with its ends. The last is in colour, and any before it are grey."""
    top = max(curve.top for curve in curves) or 1.0

    def point(x: float, share: float) -> str:
        return f"{(x - low) / (high - low) * WIDTH:.1f} {_HEIGHT - 1 - min(share, 1) * (_HEIGHT - 4):.1f}"

    def drawn(curve: Curve, colour: str) -> str:
        line = [point(low, 0), *(point(x, y / top) for x, y in zip(curve.x, curve.y, strict=True)), point(high, 0)]
        stems = "".join(f"M{point(value, 0)}L{point(value, probability)}" for value, probability in curve.masses)
        return (
            f'<path d="M{"L".join(line)}" stroke="{colour}" fill="{colour}" fill-opacity=".25" stroke-width="1.4"/>'
            f'<path d="{stems}" stroke="{colour}" stroke-width="3"/>'
        )

    shapes = [*(drawn(curve, style.LINE) for curve in curves[:-1]), drawn(curves[-1], colour)]
    ends = [date_text(end, 1) if variable.dates else style.number(end, high - low, 2) for end in (low, high)]
    return figure(f"The distribution of {name}", shapes, _HEIGHT, ends)


def figure(description: str, shapes: Iterable[str], height: int, axis: Iterable[str]) -> Html:
    """SVG shapes as wide as a card, with labels spread beneath them."""
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">{"".join(shapes)}</svg>'
    return tag("div", image(svg.encode(), description), tag("small", *map(faint, axis), css=_APART))
