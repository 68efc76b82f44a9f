"""Plates: variables that are copied n times, with the copy's number in brackets after each name."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cgpdg.core.arguments import whole_number
from cgpdg.core.errors import DataError, ModelError, listing, unknown
from cgpdg.core.limits import check_memory
from cgpdg.distributions import Distribution
from cgpdg.network.structure.dag import DAG, PDAG
from cgpdg.network.structure.statements import Names, as_names
from cgpdg.network.structure.walks import reached

_COPY = re.compile(r"(.+)\[(0|[1-9][0-9]{0,17})\]", re.DOTALL)
_BYTES_PER_COPY = 2000


class Plate(NamedTuple):
    """Each of `names` stands for the variables `name[0]` to `name[n-1]`."""

    names: tuple[str, ...]
    n: int


def replicated(
    distributions: Mapping[str, Distribution], names: Names, n: int
) -> tuple[dict[str, str], dict[str, Distribution]]:
    """For each variable of the new network, the variable that it comes from; and its distribution."""
    n = whole_number("The number of copies", n, 1)
    inside = _members(distributions, as_names(names))
    check_memory(_BYTES_PER_COPY * float(n) * len(inside), f"A plate of {n:,} copies", "Make fewer")
    sources: dict[str, str] = {}
    copies: dict[str, Distribution] = {}
    for name, distribution in distributions.items():
        linked = [parent for parent in distribution.parents if parent in inside]
        if name not in inside:
            if linked:
                raise ModelError(
                    f"{name!r} is outside the plate and its parent {listing(linked)} is inside, so it has no one "
                    f"copy to depend on. Replicate {name!r} too."
                )
            sources[name] = name
            copies[name] = distribution
            continue
        for i in range(n):
            if (copy := f"{name}[{i}]") in distributions and copy not in inside:
                raise ModelError(f"The plate needs the name {copy!r}, which is taken. Rename that variable.")
            sources[copy] = name
            renamed = {parent: f"{parent}[{i}]" for parent in linked}
            parents = [renamed.get(parent, parent) for parent in distribution.parents]
            copies[copy] = distribution.with_parents(parents, renamed) if linked else distribution
    return sources, copies


def find_plates(dag: DAG) -> tuple[Plate, ...]:
    """The plates that the names and the arcs show. Of nested ones, only the outermost."""
    places = {node: (match[1], int(match[2])) for node in dag.nodes if (match := _COPY.fullmatch(node))}
    numbers: dict[str, list[int]] = {}
    for name, i in places.values():
        numbers.setdefault(name, []).append(i)
    sizes = {name: len(found) for name, found in numbers.items() if max(found) == len(found) - 1}

    def family(name: str, i: int) -> list[tuple[str, bool]]:
        """A copy's parents, where those in the same copy of the plate go by their plain names."""
        named = [(parent, *places.get(parent, ("", -1))) for parent in dag.parents(f"{name}[{i}]")]
        return [(up, True) if j == i and sizes.get(up) == sizes[name] else (parent, False) for parent, up, j in named]

    families = {name: family(name, 0) for name in sizes}
    broken = [name for name, n in sizes.items() if any(family(name, i) != families[name] for i in range(1, n))]
    for parent, child in dag.arcs:
        if parent in places and places[parent][0] in sizes:
            (upper, i), (lower, j) = places[parent], places.get(child, ("", -1))
            if i != j or sizes.get(lower) != sizes[upper]:
                broken.append(upper)
    # Variables that are linked within each copy stand or fall together.
    links = [(up, name) for name, parents in families.items() for up, within in parents if within]
    neighbours = PDAG((), links, sizes)
    broken += reached(broken, {name: neighbours.neighbours(name) for name in sizes})
    plates: dict[int, list[str]] = {}
    for name in broken:
        sizes.pop(name, None)
    for name, n in sizes.items():
        plates.setdefault(n, []).append(name)
    return tuple(Plate(tuple(names), n) for n, names in plates.items())


def _members(distributions: Mapping[str, Distribution], names: tuple[str, ...]) -> set[str]:
    """The named variables. The name of an earlier plate's variable stands for all its copies."""
    if not names:
        raise DataError("The plate is empty. Name one or more variables.")
    members = set()
    for name in names:
        if isinstance(name, str) and name in distributions:
            members.add(name)
        elif copies := [other for other in distributions if other.startswith(f"{name}[") and _COPY.fullmatch(other)]:
            members.update(copies)
        else:
            raise unknown(name, "variable", distributions)
    return members
