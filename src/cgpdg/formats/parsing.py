"""What every parser of model files shares: its limits, lists of numbers, and errors that name a line."""

import contextlib
import os
import re
from collections.abc import Iterator

from cgpdg.core.errors import Error, FileError, MissingExtraError, TooLargeError

MOST_NESTING = 100  # far past any real file, and well inside Python's recursion limit
MOST_AXES = 63  # NumPy allows 64, and a distribution may need one more than its table
MEMORY_PER_BYTE = 32  # what a parser may hold for each byte of its file
_NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"


class LineError(Error):
    """What is wrong at one line of the file that is being read, or at line 0 with the whole file."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@contextlib.contextmanager
def parsing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Begin each error of the block with the file's name, and its line where that is known."""
    try:
        yield
    except MissingExtraError:
        raise
    except TooLargeError as error:
        raise TooLargeError(f"{path}: {error}") from None
    except Error as error:
        line = f", line {error.line}" if isinstance(error, LineError) and error.line else ""
        raise FileError(f"{path}{line}: {error}") from None


def numbers(text: str, line: int) -> list[float]:
    """The numbers between spaces or commas in some text, which begins at `line`."""
    words = text.replace(",", " ").split()
    if "_" not in text:  # Python would read 1_0 as 10
        with contextlib.suppress(ValueError):
            return list(map(float, words))
    word = next(word for word in words if not re.fullmatch(_NUMBER, word))
    line += text.count("\n", 0, text.find(word))
    raise LineError(line, f"{word[:40]!r} is not a number. Put one in its place.")


def unsupported(line: int, thing: str, remedy: str) -> LineError:
    """The error for something valid in its own tool that a conditional Gaussian network cannot hold."""
    return LineError(line, f"{thing}, which cgpdg does not support. {remedy}.")


def not_chance(line: int, name: str, kind: str) -> LineError:
    """The error for a node that is no random variable, decision or utility."""
    return unsupported(
        line, f"{name!r} is a node of the kind {kind!r}", "Remove it, or make it a chance node with a table"
    )
