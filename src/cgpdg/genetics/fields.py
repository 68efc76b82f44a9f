"""The lines of a linkage program's text file."""

import os
import re
import unicodedata
from typing import NamedTuple

from cgpdg.core.errors import FileError
from cgpdg.core.file_access import read_text

PathLike = str | os.PathLike[str]

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_MEMORY_PER_BYTE = 40  # an allele of two bytes becomes a string in several lists


class FieldLine(NamedTuple):
    """A line that is not blank, split at blanks and commas."""

    path: PathLike
    number: int
    fields: list[str]

    @property
    def is_comment(self) -> bool:
        return self.fields[0].startswith("#")

    def error(self, cause: str) -> FileError:
        return FileError(f"{self.path}, line {self.number} {cause}")


def field_lines(path: PathLike, encoding: str | None) -> list[FieldLine]:
    text = read_text(path, encoding, _MEMORY_PER_BYTE).removesuffix("\x1a")  # DOS's end of file
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise FileError(f"{path}, line {line} has a control character, {control[0]!r}. Give plain text.")
    text = unicodedata.normalize("NFC", text)  # or else a parent's name may not match the same name on their line
    split = (line.split() for line in text.replace(",", " ").split("\n"))
    return [FieldLine(path, number, fields) for number, fields in enumerate(split, 1) if fields]
