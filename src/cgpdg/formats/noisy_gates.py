"""GeNIe's noisy-MAX and noisy-adder nodes, which list each parent's own effect in place of a table."""

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import ModelError
from cgpdg.distributions import Categorical, NoisyMax
from cgpdg.distributions.checks import finite, normalised
from cgpdg.formats.elements import Element
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError, unsupported

_AVERAGED = (
    "The noisy-adders {} were read as tables: each row is the weighted average of the leak and of the parents that "
    "are not in their distinguished states. To have GeNIe's own table, change the node to Chance - General there."
)


def noisy_max(builder: NetworkBuilder, node: Element, name: str, parents: list[str]) -> NoisyMax:
    """`strengths` has each parent's states in the order of its rows. Without it, they are in their own order."""
    effects, leak = _effects(builder, node, name, parents)
    if node.all("strengths"):
        strengths = node.numbers("strengths")
        if len(strengths) != sum(map(len, effects.values())):
            raise LineError(node.line, f"{name!r} has {len(strengths)} strengths. Give one for each parent's state.")
        start = 0
        for parent, rows in effects.items():
            if sorted(ranked := strengths[start : start + len(rows)]) != list(range(len(rows))):
                raise LineError(
                    node.line, f"the strengths of {name!r} do not rank {parent!r}. List 0 to {len(rows) - 1} once."
                )
            effects[parent] = rows[np.argsort(ranked)]
            start += len(rows)
    return NoisyMax(builder.states(node.line, name), effects, leak, absent_last=True)


def noisy_adder(builder: NetworkBuilder, node: Element, name: str, parents: list[str]) -> Categorical:
    """The weighted average of the leak and the effects of the causes that are present. The leak's weight is last."""
    if (function := node.attributes.get("function", "average")).lower() != "average":
        raise unsupported(
            node.line, f"{name!r} is a noisy-adder of the type {function!r}", "Change it to Chance - General in GeNIe"
        )
    effects, leak = _effects(builder, node, name, parents)
    place = f"Variable {name!r}"
    try:
        weights = finite(node.numbers("weights"), place, "weights", signed=False)
        rows = finite(np.vstack([*effects.values(), leak]), place, "parameters", signed=False)
        normalised(rows, lambda index: f"{place}, row {index[0] + 1} of the parameters")
    except ModelError as error:
        raise LineError(node.line, str(error)) from None
    if len(weights) != len(parents) + 1:
        raise LineError(node.line, f"{name!r} has {len(weights)} weights. Give one for each parent, and the leak's.")
    builder.shape(node.line, [*parents, name])
    total = weights[-1] * leak
    for effect, weight, absent in zip(effects.values(), weights, _absent_states(node, name, effects), strict=False):
        present = np.arange(len(effect)) != absent
        total = total[..., None, :] + weight * present[:, None] * effect
    sums = total.sum(axis=-1, keepdims=True)
    if not sums.all():
        raise LineError(node.line, f"the leak of {name!r} has the weight 0, so a row has no cause. Give it more.")
    builder.notice(_AVERAGED, name)
    return Categorical(builder.states(node.line, name), total / sums, parents)


def _absent_states(node: Element, name: str, effects: dict[str, Floats]) -> list[int]:
    """Each parent's distinguished state.

    The schema does not say at which end of `dstates` the node's own is. Where that matters, the rows tell: a parent's
    distinguished state makes the node's certain.
    """
    listed = node.numbers("dstates")
    tables = list(effects.values())
    readings = {
        tuple(map(int, states)): own
        for own, states in ([(listed[0], listed[1:]), (listed[-1], listed[:-1])] if listed else [])
        if len(states) == len(tables) and all(s in range(len(t)) for s, t in zip(states, tables, strict=True))
    }
    if len(readings) > 1:
        readings = {
            states: own
            for states, own in readings.items()
            if all(np.flatnonzero(t[s]).tolist() == [own] for s, t in zip(states, tables, strict=True))
        }
    if len(readings) != 1:
        raise LineError(
            node.line,
            f"the dstates of {name!r} do not give one distinguished state for it and each of its parents. "
            "Change it to Chance - General in GeNIe.",
        )
    return list(next(iter(readings)))


def _effects(builder: NetworkBuilder, node: Element, name: str, parents: list[str]) -> tuple[dict[str, Floats], Floats]:
    """`parameters` has a row for each state of each parent, and then the leak."""
    width = len(builder.states(node.line, name))
    sizes = [len(builder.states(node.line, parent)) for parent in parents]
    values = node.numbers("parameters")
    if len(values) != (sum(sizes) + 1) * width or len(set(parents)) < len(parents):
        raise LineError(
            node.line,
            f"{name!r} needs different parents, a row of parameters for each of their {sum(sizes)} states, "
            "and a row for the leak. Check its lists.",
        )
    *effects, leak = np.split(np.reshape(values, (-1, width)), np.cumsum(sizes, dtype=int))
    return dict(zip(parents, effects, strict=True)), leak[0]
