"""Names that must differ: a user's own, and those that we add beside them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from cgpdg.core.variables import spelling

_TIMES = re.compile(r"\b(?:(?:year|day|week|month|hour|minute|second)s?|yr|hr|time|date|quarter|age)\b")


def words_of(name: str) -> str:
    """A name in lower case, with spaces between its words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", name).casefold()


def tells_time(name: str) -> bool:
    """Whether a column's name says that it counts time, so that its numbers are no labels."""
    return bool(_TIMES.search(words_of(name)))


def repeats(names: Iterable[object]) -> list[object]:
    """Those that occur more than once."""
    return [name for name, count in Counter(names).items() if count > 1]


def unused_name(name: str, *taken: Collection[object]) -> str:
    """This name, with as many primes as set it apart."""
    while any(name in names for names in taken):
        name += "'"
    return name


def unused_column(name: str, columns: Iterable[str]) -> str:
    """A name for a column that stands beside these, with underscores added until it matches none."""
    taken = set(map(spelling, columns))
    while spelling(name) in taken:
        name += "_"
    return name
