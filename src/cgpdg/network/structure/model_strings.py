"""bnlearn's model strings, in which `[C|A:B]` says that C has the parents A and B."""

import re
from collections.abc import Mapping, Sequence

from cgpdg.core.errors import ModelError, listing, unknown

_NAME = r"[^][|:]+"
_FAMILY = re.compile(rf"\[({_NAME})(?:\|({_NAME}(?::{_NAME})*))?\]\s*")


def parse(text: str) -> dict[str, list[str]]:
    """Each node's parents. Spaces around names are ignored."""
    families: dict[str, list[str]] = {}
    text = str(text).strip()
    at = 0
    while at < len(text):
        if not (match := _FAMILY.match(text, at)) or not match[1].strip():
            raise ModelError(
                f"The model string cannot be read from character {at + 1}: {text[at : at + 30]!r}. "
                "Write each node as [Node] or [Node|Parent:Parent]."
            )
        if (node := match[1].strip()) in families:
            raise ModelError(f"The model string lists {node!r} twice. Give all its parents in one bracket.")
        families[node] = [parent.strip() for parent in match[2].split(":")] if match[2] else []
        at = match.end()
    for node, parents in families.items():
        for parent in (parent for parent in parents if parent not in families):
            raise ModelError(f"{unknown(parent, 'node', families, f'The parents of {node!r}')} Give each its bracket.")
    return families


def write(families: Mapping[str, Sequence[str]]) -> str:
    """The string for each node's parents."""
    if bad := [node for node in map(str, families) if not re.fullmatch(_NAME, node) or node != node.strip()]:
        raise ModelError(
            f"A model string cannot hold the name {listing(bad)}. Use names without [ ] | : or outer spaces."
        )
    return "".join(
        f"[{node}|{':'.join(map(str, parents))}]" if parents else f"[{node}]" for node, parents in families.items()
    )
