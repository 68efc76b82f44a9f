"""A tree's branches, checked and named."""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from cgpdg.core.errors import FileError, ModelError, Notice, listing, notify
from cgpdg.core.extras import require
from cgpdg.core.file_access import read_text
from cgpdg.core.names import repeats, unused_name
from cgpdg.genetics.newick import NUMBER, Clade, trees

_SUPPORT = re.compile(rf"{NUMBER}(?:/{NUMBER})*")  # such as 0.98, or IQ-TREE's 95/100
_CLOCK_RATE = re.compile(rf"[&,]rate=({NUMBER})")  # in BEAST's comments


class Branch(NamedTuple):
    """A node, with the branch that leads to it. The root has no parent."""

    name: str
    parent: str | None
    length: float
    is_tip: bool


def branches(tree: Any, encoding: str | None = None) -> list[Branch]:
    """Each node with parents first, from Newick or NEXUS text, a file or a Biopython tree.

    An ancestor without a name of its own is `node1`, `node2` and so on, by its place among the ancestors.
    """
    if isinstance(tree, str) and "(" in tree and not os.path.exists(tree):  # noqa: PTH110 (never raises)
        return _only_tree(tree, "The tree")
    if isinstance(tree, str | os.PathLike):
        return _only_tree(read_text(tree, encoding), str(tree))
    return _checked(_biopython_clades(tree))


def _only_tree(text: str, place: str) -> list[Branch]:
    try:
        found = list(trees(text))
        parsed = [tree.clades() for tree in found[:2]]
    except FileError as error:
        raise FileError(f"{place} is not valid Newick or NEXUS, at {error}") from None
    if not found or (len(parsed[0]) == 1 and parsed[0][0].length is None):
        raise FileError(f"{place} holds no tree. Give Newick, such as (a:0.1,b:0.2);, or NEXUS with a TREES block.")
    # MrBayes may write its consensus twice: with support values, and without.
    if len(found) > 2 or (len(found) == 2 and _unlabelled(parsed[0]) != _unlabelled(parsed[1])):
        raise FileError(f"{place} holds {len(found):,} trees. Give one, as text or in a file of its own.")
    if any(float(rate) != 1 for rate in _CLOCK_RATE.findall(text)):
        notify(
            Notice(
                f"{place} has clock rates in its comments, which were not used. If its lengths are times, multiply "
                "each by its rate to get substitutions per site."
            )
        )
    return _checked(parsed[0])


def _unlabelled(clades: Sequence[Clade]) -> list[Clade]:
    return [clade if clade.is_tip else Clade(clade.parent, False, None, clade.length) for clade in clades]


def _biopython_clades(tree: Any) -> list[Clade]:
    if not isinstance(tree, require("Bio.Phylo.BaseTree", "genetics").TreeMixin):
        raise ModelError(f"The tree is a {type(tree).__name__}. Give Newick text, a file or a Biopython tree.")
    clades: list[Clade] = []
    stack: list[tuple[Any, int | None]] = [(tree.root, None)]
    while stack:  # Biopython's own traversal recurses, and so fails on a deep tree
        node, parent = stack.pop()
        stack += [(child, len(clades)) for child in reversed(node.clades)]
        clades.append(Clade(parent, not node.clades, node.name, node.branch_length))
    return clades


def _checked(clades: Sequence[Clade]) -> list[Branch]:
    tips = [clade.name for clade in clades if clade.is_tip]
    if not all(tips):
        raise ModelError(f"Tip {[bool(tip) for tip in tips].index(False) + 1} of the tree has no name. Name each tip.")
    if repeated := repeats(tips):
        raise ModelError(f"More than one tip of the tree is named {listing(repeated)}. Give each its own name.")
    uses = Counter(clade.name for clade in clades)
    n_ancestors = 0
    found: list[Branch] = []
    for clade in clades:
        name = clade.name or ""
        n_ancestors += not clade.is_tip
        if not clade.is_tip and (not name or uses[name] > 1 or _SUPPORT.fullmatch(name)):
            name = unused_name(f"node{n_ancestors}", uses)
        length = 0.0 if clade.parent is None else clade.length
        if length is None or not 0 <= length < math.inf:
            raise ModelError(
                f"The branch to {name!r} has {'no length' if length is None else f'the length {length}'}. "
                "Give each branch a length of 0 or more, in substitutions per site."
            )
        found.append(Branch(name, None if clade.parent is None else found[clade.parent].name, length, clade.is_tip))
    return found
