"""Names that must differ: a user's own, and those that we add beside them."""

from collections import Counter
from collections.abc import Collection, Iterable

from cgpdg.core.variables import spelling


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
