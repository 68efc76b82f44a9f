"""What the writers of other tools' formats share: checks that come before any writing, and flat tables."""

import math
import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import FileError
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete, check_plain
from cgpdg.distributions import Categorical, Gaussian, NoisyMax
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.network.bayesian import Network

_BYTES_PER_NUMBER = 100.0  # as a Python float, and then as text
_MOST_COUNTED = 10**30  # past any memory, and still a float


def as_network(model: Any, label: str, *, continuous: bool = False, also: Any = ()) -> Network:
    """A model as the Bayesian network that the format called `label` can hold, with `also` some further kinds."""
    if not isinstance(model, Network):
        remedy = ", or convert it with Network.from_graph" if isinstance(model, DecisionGraph) else ""
        raise FileError(f"{label} holds a Bayesian network, not a {type(model).__name__}. Save it as .json{remedy}.")
    entries = 0
    for name, distribution in model.distributions.items():
        if not isinstance(distribution, (Categorical, NoisyMax, Gaussian, also)):
            raise FileError(f"{label} cannot hold the {type(distribution).__name__} of {name!r}. Save it as .json.")
        if isinstance(distribution, Gaussian):
            if not continuous:
                raise FileError(
                    f"{label} cannot hold the continuous variable {name!r}. Save it as .json, .net or .xdsl."
                )
            check_plain({name: distribution.support}, f"Only .json, and not {label}, can hold", FileError)
            entries += math.prod(parent_shape(model, name)) * (2 + len(distribution.weights))
    check_entries(entries, label)
    return model


def check_tables(net: Network, label: str, names: Iterable[str]) -> None:
    """Refuse to spell out the tables of some variables if they are too large, as a wide noisy-MAX's is."""
    check_entries(sum(math.prod(parent_shape(net, name)) * len(states_of(net, name)) for name in names), label)


def check_entries(entries: int, label: str) -> None:
    """Refuse to write so many numbers if they would not fit in memory."""
    size = _BYTES_PER_NUMBER * min(entries, _MOST_COUNTED)
    check_memory(size, f"Writing full tables in {label}", "Save the model as .json")


def check_names(
    net: Network, label: str, names: tuple[str, str], states: tuple[str, str] | None, without: Collection[str] = ()
) -> None:
    """Refuse what a format cannot spell. `names` and `states` are each a pattern, and the rule in words.

    A writer that spells states in its own way has no rule for them.
    """
    for name in (name for name in net.all_variables if name not in without):
        if not (re.fullmatch(names[0], name) and name.isprintable()):
            raise FileError(f"{label} cannot hold the name {name!r}: {names[1]}. Rename it, or save as .json.")
        if states is None:
            continue
        texts = states_of(net, name)
        for state in texts:
            if not (re.fullmatch(states[0], state) and state.isprintable()):
                raise FileError(
                    f"{label} cannot hold the state {state!r} of {name!r}: {states[1]}. Rename it, or save as .json."
                )
        if len(set(texts)) < len(texts):
            raise FileError(f"Two states of {name!r} are the same as text, as {label} has them. Save as .json.")


def states_of(net: Network, name: str) -> list[str]:
    """A variable's states as text. A continuous one has none."""
    variable = net.all_variables[name]
    return [str(state) for state in variable.states] if isinstance(variable, Discrete) else []


def discrete_parents(net: Network, name: str) -> list[str]:
    """The parents that have an axis in a variable's arrays."""
    return [parent for parent in net.distributions[name].parents if isinstance(net.all_variables[parent], Discrete)]


def parent_shape(net: Network, name: str) -> tuple[int, ...]:
    """The number of states of each discrete parent."""
    return tuple(len(net.all_variables[parent].states) for parent in discrete_parents(net, name))  # type: ignore[union-attr]


def full_table(net: Network, name: str) -> Floats:
    """A discrete variable's probabilities for every configuration of its parents."""
    table: Floats = net.distributions[name].probabilities  # type: ignore[union-attr]
    return np.broadcast_to(table, (*parent_shape(net, name), table.shape[-1]))


def row_texts(table: Floats, separator: str = " ") -> list[str]:
    """Each row of a table, in the fewest digits that read back exactly."""
    return [separator.join(map(repr, row)) for row in table.reshape(-1, table.shape[-1] if table.ndim else 1).tolist()]


def regressions(net: Network, name: str) -> list[tuple[str, float]]:
    """A continuous variable's mean as a formula, and its std, for each configuration of its discrete parents."""
    gaussian: Any = net.distributions[name]
    shape = parent_shape(net, name)
    parents = list(gaussian.weights)
    columns = [
        np.broadcast_to(a, shape).ravel().tolist()
        for a in (gaussian.std, gaussian.intercept, *gaussian.weights.values())
    ]

    def term(weight: float, parent: str) -> str:
        return f" {'-' if weight < 0 else '+'} {abs(weight)!r} * {parent}"

    return [
        (repr(intercept) + "".join(map(term, weights, parents)), std)
        for std, intercept, *weights in zip(*columns, strict=True)
    ]


def nested(items: list[str], shape: tuple[int, ...], brackets: list[tuple[str, str, str]]) -> str:
    """A flat list grouped by each axis in turn. An axis has an opening, a separator and a closing."""
    for size, (opening, separator, closing) in zip(shape[::-1], brackets[::-1], strict=True):
        items = [opening + separator.join(items[i : i + size]) + closing for i in range(0, len(items), size)]
    return items[0]


def encoded(lines: Iterable[str]) -> bytes:
    """A file's lines as its bytes."""
    return ("\n".join(lines) + "\n").encode()
