"""Where the cards and the arcs between them go, in pixels from the top left."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cgpdg.core.annotations import Annotation
from cgpdg.core.arrays import Floats
from cgpdg.core.extras import require
from cgpdg.core.variables import Discrete, Variable
from cgpdg.view.variable_graph import VariableGraph

# The page's style sheet fills cards of these sizes.
_HEADER = 30
_STATE = 22
_FOOT = 7
_DENSITY = 130
_MOST_STATES = 8
_NARROWEST = 132
_WIDEST = 232  # which every density has
_BESIDE_A_NAME = 24
_BESIDE_A_STATE = 74  # for its percentage
_WINDOW = 1150, 800  # the board of a laptop
_POINTS_PER_INCH = 72
_BETWEEN_CARDS = 30  # room for an arrow
_MOST_SPREAD = 5  # a drawing that needs more has boxes piled up, and would be mostly empty


def layout(
    shown: VariableGraph, visible: Mapping[str, Variable], annotations: Mapping[str, Annotation]
) -> dict[str, Any]:
    """Each card's size and, if there are arcs, its place.

    That follows the author's drawing, or else runs top down or left to right, whichever fits a window.
    """
    sizes = {name: _size(name, visible.get(name)) for name in shown.names}
    if not shown.arcs:
        return {"cards": [{"name": name, "width": w, "height": h} for name, (w, h) in sizes.items()], "arcs": []}
    if centres := _as_drawn(sizes, annotations):
        return _placed(shown, sizes, "TB", centres)
    return max((_placed(shown, sizes, ranks) for ranks in ("TB", "LR")), key=_zoom)


def _as_drawn(sizes: Mapping[str, tuple[int, int]], annotations: Mapping[str, Annotation]) -> dict[str, Floats] | None:
    """Each card's centre in the author's drawing, spread until no cards touch. `None` if no fair spread does that."""
    drawn = [annotations.get(name, Annotation()) for name in sizes]
    if not all(own.position for own in drawn):
        return None
    centres = np.array([np.add(own.position or 0, np.divide(own.size or (0, 0), 2)) for own in drawn])
    boxes = np.array(list(sizes.values())) + _BETWEEN_CARDS
    a, b = np.triu_indices(len(boxes), 1)
    # Two cards are apart once either axis parts them.
    room = (np.abs(centres[a] - centres[b]) / ((boxes[a] + boxes[b]) / 2)).max(axis=1).min(initial=1.0)
    return dict(zip(sizes, centres / room, strict=True)) if room > 1 / _MOST_SPREAD else None


def _zoom(placed: Mapping[str, Any]) -> float:
    """The scale at which a layout fits a window."""
    return float(min(_WINDOW[0] / placed["width"], _WINDOW[1] / placed["height"], 1))


def _size(name: str, variable: Variable | None) -> tuple[int, int]:
    if variable is None:
        return min(_width(name) + 2 * _BESIDE_A_NAME, _WIDEST), _HEADER
    if not isinstance(variable, Discrete):
        return _WIDEST, _HEADER + _DENSITY
    longest = max(_width(str(state)) for state in variable.states)
    # Half of a further row shows that the list scrolls.
    rows = len(variable.states) if len(variable.states) <= _MOST_STATES else _MOST_STATES - 0.5
    width = max(_width(name) + _BESIDE_A_NAME, longest + _BESIDE_A_STATE, _NARROWEST)
    return min(width, _WIDEST), round(_HEADER + rows * _STATE + _FOOT)


def _width(text: str) -> int:
    """About how many pixels some text takes."""
    return round(sum(9.5 if character.isupper() else 7.2 if character < "\u2e80" else 13 for character in text))


def _placed(
    shown: VariableGraph, sizes: Mapping[str, tuple[int, int]], ranks: str, centres: Mapping[str, Floats] | None = None
) -> dict[str, Any]:
    graph = require("pygraphviz", "explore").AGraph(directed=True, rankdir=ranks, nodesep=0.28, ranksep=0.5)
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    keys = {name: f"v{i}" for i, name in enumerate(shown.names)}
    for name, (width, height) in sizes.items():
        graph.add_node(keys[name], width=width / _POINTS_PER_INCH, height=height / _POINTS_PER_INCH)
    for (parent, child), length in shown.arc_lengths().items():
        direction = "none" if (parent, child) in shown.undirected else "forward"
        graph.add_edge(keys[parent], keys[child], minlen=length, dir=direction)
    if centres:
        graph.graph_attr["splines"] = "true"
        for name, (x, y) in centres.items():
            graph.get_node(keys[name]).attr["pos"] = f"{x},{-y}"
    graph.layout(prog="nop" if centres else "dot")
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(words: str) -> tuple[float, float]:
        x, y = map(float, words.removeprefix("e,").split(","))
        return x - left, top - y

    cards = []
    for name, (width, height) in sizes.items():
        x, y = point(graph.get_node(keys[name]).attr["pos"])
        cards.append({"name": name, "width": width, "height": height, "x": x - width / 2, "y": y - height / 2})
    arcs = []
    for parent, child in shown.arcs:
        # A spline is written as the tip of its arrow, if it has one, and then its Bézier points.
        points = list(map(point, graph.get_edge(keys[parent], keys[child]).attr["pos"].split()))
        tip = None if (parent, child) in shown.undirected else points.pop(0)
        arcs.append({"parent": parent, "child": child, "points": points, "tip": tip})
    return {"cards": cards, "arcs": arcs, "width": right - left, "height": top - bottom}
