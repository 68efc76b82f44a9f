"""What can be reached along links, and in what order, among plain names or numbers."""

import graphlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from cgpdg.core.errors import ModelError

_T = TypeVar("_T")


def reached(starts: Iterable[str], steps: Mapping[str, Iterable[str]]) -> set[str]:
    """The nodes that are one or more steps from any start."""
    found: set[str] = set()
    stack = list(starts)
    while stack:
        for node in steps[stack.pop()]:
            if node not in found:
                found.add(node)
                stack.append(node)
    return found


def linked_groups(items: Sequence[_T], links_of: Callable[[_T], Iterable[Hashable]]) -> list[list[_T]]:
    """The connected components of items that share links, each in the items' order. One with no link is alone."""
    links = [list(links_of(item)) for item in items]
    holders: dict[Hashable, list[int]] = {}
    for i, own in enumerate(links):
        for link in own:
            holders.setdefault(link, []).append(i)
    groups = []
    placed: set[int] = set()
    for first in (i for i in range(len(items)) if i not in placed):
        group = [first]
        placed.add(first)
        for i in group:
            for link in links[i]:
                group += (new := set(holders.pop(link, ())) - placed)
                placed |= new
        groups.append([items[i] for i in sorted(group)])
    return groups


def parents_first(parents: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """The nodes in graphlib's order. It takes four times as long, so it only names a cycle."""
    children: dict[str, list[str]] = {}
    for node, own in parents.items():
        children.setdefault(node, [])
        for parent in own:
            children.setdefault(parent, []).append(node)
    waiting = {node: len(own) for node, own in parents.items()}
    order = [node for node in children if not waiting[node]]
    for node in order:
        for child in children[node]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    try:
        return tuple(order if len(order) == len(parents) else graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        cycle = list(map(str, error.args[1]))
        shown = cycle if len(cycle) <= 30 else [*cycle[:14], f"({len(cycle) - 28:,} more)", *cycle[-14:]]
        raise ModelError(f"The arcs form a cycle: {' -> '.join(shown)}. Remove or reverse one of them.") from None
