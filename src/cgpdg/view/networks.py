"""Variables and the arcs between them, a dynamic network's step, and the states of a hidden Markov model."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from cgpdg.core.variables import Continuous, Variable
from cgpdg.decision.diagram import InfluenceDiagram
from cgpdg.decision.solution import Solution
from cgpdg.inference.model import Model
from cgpdg.network.bayesian import Network
from cgpdg.sequence.dynamic import DynamicNetwork
from cgpdg.sequence.hmm import HMM
from cgpdg.view import style
from cgpdg.view.picture import Diagram, label, look, new_graph, text
from cgpdg.view.variable_graph import VariableGraph

Plates = Sequence[tuple[Sequence[str], int]]

_DECISION_COLOURS = {"color": "#c2417f", "fillcolor": "#fbe7f1"}
_MOST_STATES = 16
_MOST_TRANSITIONS = 40
_MOST_EMISSIONS = 3  # lines in a state's box


def folded(network: Model, apart: Collection[str] = ()) -> tuple[VariableGraph, Plates]:
    """A network's arcs, with each plate's first copy standing for all, unless a copy is among those kept `apart`."""
    whole = VariableGraph.of(network)
    plates = []
    left_out = set[str]()
    for names, n in network.plates if isinstance(network, Network) else ():
        copies = [f"{name}[{i}]" for i in range(n) for name in names]
        if set(copies).isdisjoint(apart):
            plates.append((copies[: len(names)], n))
            left_out.update(copies[len(names) :])
    return whole.only(set(whole.names) - left_out), plates


def draw_variables(
    whole: VariableGraph,
    shown: VariableGraph,
    variables: Mapping[str, Variable],
    *,
    hidden: Collection[str] = (),
    observed: Mapping[str, str] = {},
    details: Mapping[str, str] = {},
    plates: Plates = (),
    caption: str = "",
    roles: InfluenceDiagram | Solution | None = None,
) -> Diagram:
    """The shown variables, each with a line for what was `observed` of it and one for its `details`.

    With `roles`, chance nodes are ellipses, decisions boxes and utilities diamonds, and arcs into decisions dashed.
    """
    drawing = new_graph(caption, nodesep=0.28, ranksep=0.42)
    keys = {name: f"v{i}" for i, name in enumerate(shown.names)}
    firsts = {name for names, _ in plates for name in names}
    for name, key in keys.items():
        title = name.removesuffix("[0]") + "[i]" if name in firsts else name
        n_beyond = whole.arcs_beyond(shown, name)
        notes = [details.get(name), n_beyond and style.counted(n_beyond, "more arc")]
        lines = [text(f"{title} {observed[name]}", limit=48) if name in observed else text(title)]
        lines += [text(note, small=True) for note in notes if note]
        continuous = isinstance(variables.get(name), Continuous)
        attributes = look(continuous=continuous, observed=name in observed, hidden=name in hidden)
        if roles is not None:
            attributes |= _role(roles, name, name in observed)
        drawing.add_node(key, label=label(*lines), **attributes)
    for (parent, child), length in shown.arc_lengths().items():
        direction = {"dir": "none"} if (parent, child) in shown.undirected else {}
        if roles is not None and child in roles.decisions:
            direction["style"] = "dashed"
        drawing.add_edge(keys[parent], keys[child], minlen=length, **direction)
    for i, (names, n) in enumerate(plates):
        drawing.add_subgraph(
            [keys[name] for name in names if name in keys], f"cluster_{i}", label=label(text(f"× {n:,}")),
            labelloc="b", labeljust="r", style="rounded", color=style.LINE, fontcolor=style.INK, margin=12,
        )  # fmt: skip
    return Diagram(drawing.string())


def _role(diagram: InfluenceDiagram | Solution, name: str, is_observed: bool) -> dict[str, str]:
    if name in diagram.decisions:
        return {"shape": "box", "style": "filled"} | ({} if is_observed else _DECISION_COLOURS)
    return {"shape": "diamond" if name in diagram.utilities else "ellipse", "style": "filled", "margin": "0.02,0.01"}


def draw_chain(hmm: HMM) -> Diagram:
    """The hidden states with what each emits, and the likeliest transitions between them."""
    n_states = min(len(hmm.states), _MOST_STATES)
    transition = hmm.transition[:n_states, :n_states]
    likeliest = style.largest(transition, min(int(np.count_nonzero(transition)), _MOST_TRANSITIONS))
    n_transitions = np.count_nonzero(hmm.transition)
    caption = f"{n_states} of {len(hmm.states):,} states, and {len(likeliest)} of {n_transitions:,} transitions."
    is_whole = len(likeliest) == n_transitions
    drawing = new_graph("" if is_whole else caption, rankdir="LR", nodesep=0.35)
    for i in range(n_states):
        emitted = [f"{name}: {style.emission(some, i)}" for name, some in list(hmm.emissions.items())[:_MOST_EMISSIONS]]
        notes = [text(note, small=True, limit=60) for note in [f"start {hmm.start[i]:.3g}", *emitted]]
        drawing.add_node(f"s{i}", label=label(text(hmm.states[i]), *notes), **look())
    for source, target in (divmod(entry, n_states) for entry in likeliest):
        probability = transition[source, target]
        words = label(text(f"{probability:.3g}"))
        width = f"{0.8 + 1.5 * probability:.2f}"
        drawing.add_edge(f"s{source}", f"s{target}", label=words, penwidth=width)
    return Diagram(drawing.string())


def step_graph(model: DynamicNetwork) -> VariableGraph:
    """Which variables and inputs are joined, at any lag."""
    arcs = dict.fromkeys(arc for arc in _lags(model) if arc[0] != arc[1])
    return VariableGraph(tuple(model.template.columns), tuple(arcs))


def draw_step(model: DynamicNetwork, shown: VariableGraph, caption: str = "") -> Diagram:
    """Each variable once. An arc from an earlier step is dashed, and says how far back it reaches."""
    template = model.template
    drawing = new_graph(caption, nodesep=0.35, ranksep=0.45)
    keys = {name: f"v{i}" for i, name in enumerate(shown.names)}
    for name, key in keys.items():
        role = "input" if name in template.inputs else "static" if name in template.static else ""
        lines = [text(name), *([text(role, small=True)] if role else [])]
        shape = look(continuous=isinstance(template.columns[name], Continuous), observed=name in template.inputs)
        drawing.add_node(key, label=label(*lines), **shape)
    for (parent, child), lags in _lags(model).items():
        if parent in keys and child in keys:
            if 0 in lags:
                drawing.add_edge(keys[parent], keys[child])
            if earlier := ", ".join(f"−{lag}" for lag in sorted(lags - {0})):
                drawing.add_edge(keys[parent], keys[child], style="dashed", label=label(text(f" {earlier}")))
    return Diagram(drawing.string())


def _lags(model: DynamicNetwork) -> dict[tuple[str, str], set[int]]:
    """Those of each arc, once all of them exist."""
    lags: dict[tuple[str, str], set[int]] = {}
    for name in model.template.variables:
        for parent in model.template.of(name)[-1].parents:
            lags.setdefault((parent.name, name), set()).add(parent.lag)
    return lags
