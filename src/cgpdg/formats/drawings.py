"""The titles, comments and positions of nodes, as GeNIe and Hugin keep them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from xml.sax.saxutils import escape

from cgpdg.core.annotations import Annotation
from cgpdg.formats.elements import Element
from cgpdg.formats.tokenizer import Attributes
from cgpdg.network.structure.dag import DAG

_BOX = 110, 50  # in GeNIe's pixels, as are the next three
_COLUMN_WIDTH = 140
_ROW_HEIGHT = 100
_MARGIN = 20
_PIXELS = re.compile(r"-?[0-9]{1,9}")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f]")  # XML cannot hold these

Annotations = Mapping[str, Annotation]


def from_genie(root: Element) -> dict[str, Annotation]:
    """The annotations in an XDSL file. Each submodel is drawn apart, so theirs have no position."""
    found = {}
    for drawing in (genie for part in root.all("extensions") for genie in part.all("genie")):
        for node, is_on_top in _genie_nodes(drawing, True):
            name = node.attributes.get("id", "")
            texts = {part.tag: part.text for part in node.all("name", "comment", "position")}
            title = "" if texts.get("name") == name else texts.get("name", "")
            position = size = None
            if is_on_top and len(corners := _whole_numbers(texts.get("position", "").split())) == 4:
                left, top, right, bottom = corners
                position = left, top
                size = right - left, bottom - top
            found[name] = Annotation(title, texts.get("comment", "").replace("\\n", "\n"), position, size)
    return found


def _genie_nodes(drawing: Element, is_on_top: bool) -> Iterator[tuple[Element, bool]]:
    yield from ((node, is_on_top) for node in drawing.all("node"))
    for submodel in drawing.all("submodel"):
        yield from _genie_nodes(submodel, False)


def to_genie(dag: DAG, annotations: Annotations) -> Iterator[str]:
    """An element for each node, since GeNIe would otherwise draw them all in one place."""
    for name, own in _placed(dag, annotations).items():
        assert own.position
        left, top = own.position
        width, height = own.size or _BOX
        comment = _xml(own.comment).replace("\n", "\\n")
        yield (
            f'    <node id="{name}"><name>{_xml(own.title or name)}</name><interior color="e5f6f7" />'
            f'<outline color="000080" /><font color="000000" name="Arial" size="8" />'
            f"<position>{left} {top} {left + width} {top + height}</position>"
            f"{f'<comment>{comment}</comment>' if comment else ''}</node>"
        )


def from_hugin(attributes: Mapping[str, Attributes]) -> dict[str, Annotation]:
    """The annotations among each node's attributes in a NET file."""
    found = {}
    for name, own in attributes.items():
        title = "" if own.prose("label") == name else own.prose("label")
        position = _whole_numbers(own.words("position"))
        found[name] = Annotation(
            title, own.prose("hr_desc"), (position[0], position[1]) if len(position) == 2 else None
        )
    return _upside_down(found)


def to_hugin(annotations: Annotations) -> dict[str, list[str]]:
    """The lines of attributes for each node that has any."""
    lines: dict[str, list[str]] = {}
    for name, own in _upside_down(annotations).items():
        texts = {"label": own.title, "HR_Desc": own.comment}
        lines[name] = [f"  {key} = {hugin_string(text)};" for key, text in texts.items() if text]
        if own.position:
            lines[name].append("  position = ({} {});".format(*own.position))
    return lines


def hugin_string(text: str) -> str:
    """Text in quotes, on one line."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", _CONTROLS.sub(" ", text)).replace("\n", "\\n") + '"'


def _upside_down(annotations: Annotations) -> dict[str, Annotation]:
    """Hugin's y grows upward. Mirroring within the drawing's own bounds undoes itself."""
    ys = [own.position[1] for own in annotations.values() if own.position] or [0]
    mirror = min(ys) + max(ys)
    return {
        name: replace(own, position=own.position and (own.position[0], mirror - own.position[1]))
        for name, own in annotations.items()
    }


def _placed(dag: DAG, annotations: Annotations) -> dict[str, Annotation]:
    """Every node, with a position. One that had none goes under the drawing, in a row below its parents'."""
    bottom = max((own.position[1] + _ROW_HEIGHT for own in annotations.values() if own.position), default=_MARGIN)
    depths: dict[str, int] = {}
    filled: Counter[int] = Counter()
    placed = {}
    for name in dag.topological_order():
        placed[name] = own = annotations.get(name, Annotation())
        if not own.position:
            depths[name] = depth = max((depths.get(parent, -1) + 1 for parent in dag.parents(name)), default=0)
            placed[name] = replace(
                own, position=(_MARGIN + _COLUMN_WIDTH * filled[depth], bottom + _ROW_HEIGHT * depth)
            )
            filled[depth] += 1
    return placed


def _whole_numbers(words: list[str]) -> list[int]:
    """A position that is not plain is only a drawing, and is passed over."""
    return [int(word) for word in words] if all(map(_PIXELS.fullmatch, words)) else []


def _xml(text: str) -> str:
    return escape(_CONTROLS.sub(" ", text))
