"""What can be reached along links, among plain names or numbers."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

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
