"""A finished picture, which shows itself in a notebook and saves itself to a file."""

import html
import io
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from cgpdg.core.errors import FileError, listing
from cgpdg.core.extras import require
from cgpdg.core.file_access import atomic_path
from cgpdg.view import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 144
_FONT = "Helvetica,Arial,Liberation Sans,sans-serif"  # of equal widths, so an SVG looks the same anywhere


class Picture(ABC):
    """What `plot` gives. A notebook shows it."""

    formats: ClassVar[tuple[str, ...]]
    """The extensions that it can be saved with."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture in the format that the extension names."""
        content = self.render(Path(path).suffix.removeprefix("."))
        with atomic_path(path) as temporary:
            temporary.write_bytes(content)

    def render(self, format: str) -> bytes:
        """The content of a file in one of `formats`."""
        if format.lower() not in self.formats:
            raise FileError(
                f"This {type(self).__name__.lower()} cannot be saved as {'.' + format!r}. "
                f"End the file's name with one of {listing('.' + known for known in self.formats)}."
            )
        return self._render(format.lower())

    @abstractmethod
    def _render(self, format: str) -> bytes: ...

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: save() writes it as {', '.join(self.formats)}>"


class Diagram(Picture):
    """Nodes and edges, laid out by Graphviz. `source` is its DOT text."""

    formats = ("svg", "png", "pdf", "dot")

    def __init__(self, source: str) -> None:
        self.source = source

    def _render(self, format: str) -> bytes:
        if format == "dot":
            return self.source.encode()
        graph = require("pygraphviz", "plot").AGraph(string=self.source)
        if format == "png":
            graph.graph_attr.update(dpi=_DPI, size="60,60")  # at most 8,640 pixels a side
        return bytes(graph.draw(format=format, prog="dot"))


class Chart(Picture):
    """A Matplotlib `figure`, which may be changed before it is saved."""

    formats = ("svg", "png", "pdf")

    def __init__(self, figure: "Figure") -> None:
        self.figure = figure

    def _render(self, format: str) -> bytes:
        content = io.BytesIO()
        self.figure.savefig(content, format=format, dpi=_DPI)
        return content.getvalue()


def new_graph(caption: str = "", **attributes: object) -> Any:
    """An empty Graphviz graph in our style."""
    graph = require("pygraphviz", "plot").AGraph(name="model", directed=True, strict=False)
    graph.graph_attr.update(fontname=_FONT, fontsize=11, fontcolor=style.MUTED, pad=0.2, **attributes)
    graph.graph_attr["label"] = label(text(caption, limit=400)) if caption else ""
    graph.node_attr.update(fontname=_FONT, fontsize=12, fontcolor=style.INK, penwidth=1.3, height=0.42, width=0.6)
    graph.edge_attr.update(fontname=_FONT, fontsize=10, fontcolor=style.INK, color=style.MUTED, arrowsize=0.7)
    return graph


def look(*, continuous: bool = False, observed: bool = False, hidden: bool = False) -> dict[str, str]:
    """A node's attributes. Shape tells the two kinds apart also where there is no colour."""
    line, fill = (style.CONTINUOUS, style.CONTINUOUS_FILL) if continuous else (style.DISCRETE, style.DISCRETE_FILL)
    if observed:
        line, fill = style.OBSERVED, style.OBSERVED_FILL
    return {
        "shape": "ellipse" if continuous else "box",
        "style": "filled,rounded" + ",dashed" * hidden,
        "margin": "0.02,0.01" if continuous else "0.11,0.05",
        "color": line,
        "fillcolor": "white" if hidden else fill,
    }


def text(words: object, *, limit: int = 32, small: bool = False, colour: str = style.MUTED) -> str:
    """One line of a label. Graphviz would otherwise read markup and backslashes in it."""
    escaped = html.escape(style.shortened(words, limit)).replace("\\", "\\\\") or " "
    return f'<font point-size="10" color="{colour}">{escaped}</font>' if small else escaped


def label(*lines: str) -> str:
    """A label of lines made by `text`."""
    rows = "".join(f"<tr><td>{line}</td></tr>" for line in lines)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'
