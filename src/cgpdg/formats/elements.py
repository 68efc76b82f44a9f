"""XML as elements that know their lines. Entities are refused, so a file can name no other and cannot grow."""

from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from cgpdg.formats.parsing import MOST_NESTING, LineError, numbers


@dataclass(slots=True)
class Element:
    """An element, whose tag and attribute names are in lower case."""

    tag: str
    line: int
    attributes: dict[str, str]
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def all(self, *tags: str) -> list["Element"]:
        """The children with any of these tags."""
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> "Element":
        """The child that must be there once."""
        if len(found := self.all(tag)) != 1:
            raise LineError(self.line, f"this <{self.tag}> has {len(found)} <{tag}> elements. Give it one.")
        return found[0]

    def numbers(self, tag: str) -> list[float]:
        """The numbers in the child that must be there once."""
        child = self.one(tag)
        return numbers(child.text, child.line)

    def words(self, tag: str) -> list[str]:
        """The words in any children with this tag."""
        return [word for child in self.all(tag) for word in child.text.split()]

    def attribute(self, name: str) -> str:
        """An attribute that must be there."""
        if name not in self.attributes:
            raise LineError(self.line, f"this <{self.tag}> has no {name}. Give it one.")
        return self.attributes[name]


def parse(document: bytes | str) -> tuple[Element, str]:
    """A file's root element, and its comments, each on a line. Bytes are in the encoding that they declare."""
    parser = expat.ParserCreate()
    stack = [Element("", 0, {})]
    comments: list[str] = []

    content = document.lstrip()  # XML allows nothing before its declaration, but editors leave empty lines there
    above = len(document[: len(document) - len(content) + 1].splitlines()) - 1

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag.lower(), above + parser.CurrentLineNumber, {k.lower(): v for k, v in attributes.items()})
        if len(stack) > MOST_NESTING:
            raise LineError(element.line, f"elements nest more than {MOST_NESTING} deep. Check that each is closed.")
        stack[-1].children.append(element)
        stack.append(element)

    def entity(name: str, *_: Any) -> None:
        raise LineError(above + parser.CurrentLineNumber, f"it has the XML entity {name!r}. Write the text itself.")

    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CommentHandler = lambda text: comments.append(f"<!-- {text.strip()} -->")
    parser.CharacterDataHandler = lambda text: stack[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        remedy = "Correct the file here, or give encoding= if it declares the wrong one"
        raise LineError(above + error.lineno, f"the XML is not well formed: {cause}. {remedy}.") from None
    except (LookupError, ValueError):
        raise LineError(1, "its encoding cannot be read. Name it with encoding=, or save it as UTF-8.") from None
    return stack[0].children[0], "\n".join(comments)
