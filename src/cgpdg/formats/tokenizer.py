"""The tokenizer of the formats with braces: BIF, DSC, Hugin NET and Netica DNE."""

import re
from collections.abc import Iterator

from cgpdg.formats.parsing import MOST_NESTING, LineError, numbers

# Every repeat is possessive, and a string or a comment may end with the file, so no search goes over text twice.
STRING = r'"(?:[^"\\]++|\\.?)*+(?:"|\Z)'
C_COMMENTS = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_VALUE = re.compile(rf'(?:[^;"{{}}=]++|{STRING})*+', re.DOTALL)
_EXPRESSIONS = re.compile(rf'(?:[^;"{{}}]++|{STRING})*+', re.DOTALL)  # Hugin's, which may compare with =
PLAIN_FAMILY = re.compile(r"\s*+\(\s*+([\w.-]++)\s*+\|?([\w\s.,-]*+)\)")
_ITEM = re.compile(rf'{STRING}|[^\s,()"]++', re.DOTALL)
_ESCAPE = re.compile(r'\\(\n[ \t]*|["\\])')


def unquoted(token: str) -> str:
    """What a word or a string stands for."""
    if not token.startswith('"'):
        return token
    return _ESCAPE.sub(lambda escape: "" if escape[1][0] == "\n" else escape[1], token[1:].removesuffix('"'))


def uncommented(text: str, comments: str, string: str = STRING) -> str:
    """A file's text, with a space for each comment and every line still at its number."""
    if not any(opening in text for opening in ("//", "/*", "%")):
        return text
    pattern = re.compile(f'(?=["/%])(?:({string})|{comments})', re.DOTALL | re.MULTILINE)
    return pattern.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)


class Attributes(dict[str, tuple[int, str]]):
    """Each name in lower case, with its value's line and text. One that is absent reads as empty."""

    def __missing__(self, name: str) -> tuple[int, str]:
        return 0, ""

    def words(self, name: str) -> list[str]:
        """The words and strings of a list, however it is nested."""
        return _words_in(self[name][1])

    def numbers(self, name: str) -> list[float]:
        """The numbers of such a list."""
        line, text = self[name]
        return numbers(text.replace("(", " ").replace(")", " "), line)

    def prose(self, name: str) -> str:
        """The text of some strings, in which a backslash and an n break the line."""
        text = re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[0], self[name][1])
        return "".join(_words_in(text))


def _words_in(text: str) -> list[str]:
    return [unquoted(token) for token in _ITEM.findall(text)]


class Scanner:
    """A cursor over text that begins at `line`. A token is one of `literals`, one of `marks`, or a word."""

    def __init__(self, text: str, marks: str, literals: str = STRING, line: int = 1) -> None:
        self.text = text
        self.position = 0
        self._marks = marks
        self._token = re.compile(rf'\s*+({literals}|[^\s"{re.escape(marks)}]++|.|\Z)', re.DOTALL)
        self._line = line
        self._counted = 0  # the position up to which `_line` has counted
        self._peeked = -1  # the position at which `_next` was found
        self._next = ""
        self._next_end = 0

    @property
    def line(self) -> int:
        """The line of the last token taken."""
        self._line += self.text.count("\n", self._counted, self.position)
        self._counted = self.position
        return self._line

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Take what a pattern matches here, if it does."""
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def take(self) -> str:
        """The next token, which is empty at the end of the file."""
        token = self.peek()
        self.position = self._next_end
        return token

    def peek(self) -> str:
        """The next token, left in place."""
        if self._peeked != self.position and (found := self._token.match(self.text, self.position)):
            self._peeked = self.position
            self._next = found[1]
            self._next_end = found.end()
        return self._next

    def accept(self, token: str) -> bool:
        """Take the next token if it is this one, in any letter case."""
        if self.peek().lower() != token:
            return False
        self.position = self._next_end
        return True

    def expect(self, token: str) -> None:
        """Take a token that must come next."""
        if (taken := self.take()).lower() != token:
            raise self.unexpected(taken, repr(token))

    def name(self, what: str = "a name") -> str:
        """Take a word or a string."""
        if (token := self.take()) in self._marks:
            raise self.unexpected(token, what)
        return unquoted(token)

    def until(self, closing: str) -> Iterator[None]:
        """Loop until a token closes the list or block that is being read."""
        while (token := self.peek()) != closing:
            if not token:
                raise self.unexpected("", repr(closing))
            yield
        self.take()

    def skip_to(self, closing: str) -> None:
        """Take everything up to a closing token, passing over nested braces."""
        depth = 0
        while (token := self.take()) != closing or depth:
            depth += (token == "{") - (token == "}")
            if not token or depth < 0:
                raise self.unexpected(token, repr(closing))
            self.check_depth(depth)

    def attribute(self, name: str, attributes: Attributes) -> None:
        """Take `= value;` and add it to some attributes. A value with a block in it, such as a font, is left out."""
        self.expect("=")
        line = self.line
        found = self.match(_EXPRESSIONS if name.lower() == "model_data" else _VALUE)
        if self.accept("{"):
            self.skip_to("}")
            self.skip_to(";")
            return
        self.expect(";")
        if name.lower() in attributes and name.lower() in ("data", "states", "probs", "parents", "functable"):
            raise LineError(line, f"{name} is given twice. Keep one.")
        attributes[name.lower()] = line, found[0] if found else ""

    def family(self) -> tuple[str, list[str]]:
        """Take `( child | parent parent )`, in which the bar and commas are optional."""
        if plain := self.match(PLAIN_FAMILY):  # most are, and token by token is slow
            return plain[1], plain[2].replace(",", " ").split()
        self.expect("(")
        child = self.name()
        self.accept("|")
        return child, [self.name() for _ in self.until(")") if not self.accept(",")]

    def check_depth(self, depth: int) -> None:
        """Refuse brackets that nest past the limit."""
        if depth > MOST_NESTING:
            raise LineError(self.line, f"brackets nest more than {MOST_NESTING} deep. Check that each is closed.")

    def unexpected(self, token: str, wanted: str) -> LineError:
        """The error for a token that does not belong here."""
        if not token:
            return LineError(self.line, f"the file ends where {wanted} should be. Check that it is whole.")
        return LineError(self.line, f"there is {token[:40]!r} where {wanted} should be. Correct the file here.")
