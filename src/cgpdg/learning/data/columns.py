"""Which columns of a table become variables, and of what kind."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cgpdg.core.coding import Coding
from cgpdg.core.errors import DataError, ModelError, Notice, listing, notify, unknown
from cgpdg.core.names import tells_time, words_of
from cgpdg.core.variables import Continuous, Discrete, Matcher, State, Variable, spelling
from cgpdg.learning.data.strays import bulk_of, limits_of, tell_of_strays
from cgpdg.learning.data.summaries import MOST_STATES, ColumnSummary, summarise
from cgpdg.learning.data.supports import support_of
from cgpdg.tables.encoder import match_columns
from cgpdg.tables.frames import Frame
from cgpdg.tables.numerals import EXACT, synonyms
from cgpdg.tables.partitions import map_partitions

Types = Mapping[str, str | Iterable[State] | Variable]
"""For some columns: "discrete", "continuous", "gaussian", "ignore", a list of states, or a variable."""

_KINDS = ("discrete", "continuous", "gaussian", "ignore")
_GAUSSIAN = Continuous()
_MOST_CODES = 10  # whole numbers with no more values than this are taken as labels
_NEARLY_ALL = 0.9  # of the filled cells, which leaves room for typing errors
_MOST_NAMED = 12  # in one notice
_ID_NAME = re.compile(r"(?i:(?:^|[_ .])id|^rownames|^index|^unnamed: 0)$|[a-z]I[Dd]$")
_CODE_NAME = re.compile(
    r"\b(?:zip|zipcode|postcode|postal|plz|fips|sku|isbn|phone)\b|\b(?:code|account|(?:account|acct) (?:no|number)) *$"
)
_YEARS = 1500, 2200
_MOST_LONG_CODES = 30  # under a name that does not say that they are codes
_SHORTEST_CODE = 1000
_REPEATS = 5  # of each such code, on average
_FEWEST_MARKS = 5
_COARSE_STEP = 2


@dataclass(frozen=True)
class Columns:
    """The variables that a table gives, and the reason for each column that gives none."""

    variables: dict[str, Variable]
    left_out: dict[str, str]
    bulks: dict[str, tuple[float, float]]
    """For each column with a few cells absurdly far from the others, the range of those others."""
    limits: dict[str, tuple[float, float]]
    """For each of those, round numbers that part its strays from its other cells."""
    listed: set[str]
    """The columns whose kind was given, so that all their states are kept."""
    plain: set[str]
    """The columns that are to be plain Gaussians."""


def describe_columns(
    rows: Any,
    types: Types | None = None,
    names: Iterable[str] | None = None,
    *,
    skip: Collection[Any] = (),
    times: bool = False,
    strays: bool = False,
) -> Columns:
    """Infer each column's variable, unless `types` gives it, with a notice for the columns that are left out.

    With `names`, those columns and no others become variables. The columns in `skip`, such as one of weights,
    are left out without a notice. With `times`, dates and years are variables. In a sequence they only count the steps.
    With `strays` there are `bulks`. The caller will take the cells outside them as missing, and a notice says so.
    """
    wanted = None if names is None else list(names)
    summaries: dict[str, ColumnSummary] = {}
    labels: list[str] = []
    for labels, part in map_partitions(partial(_summaries, wanted), rows):  # noqa: B007
        summaries = {name: summaries[name] + summary if summaries else summary for name, summary in part.items()}
    given = _matched(types, [*summaries, *(label for label in labels if label not in summaries)])
    for name in wanted or ():
        if name not in summaries:
            raise unknown(name, "column", labels)
    variables: dict[str, Variable] = {}
    left_out: dict[str, str] = {}
    for name in summaries if wanted is None else wanted:
        verdict: Variable | str | None = "not a variable" if name in skip else None
        if times and name and name not in given:
            verdict = verdict or _of_times(name, summaries[name])
        verdict = verdict or _verdict(name, summaries[name], given.get(name), bool(wanted))
        if not isinstance(verdict, str):
            variables[name] = verdict
        elif wanted:
            raise DataError(f"Column {name!r} cannot be a variable: {verdict}. Give its kind or states in types.")
        else:
            left_out[name] = verdict
    unasked = [f"{n!r} ({why})" for n, why in left_out.items() if n not in skip and n not in given]
    n_more = len(unasked) - _MOST_NAMED
    reasons = ", ".join(unasked[:_MOST_NAMED]) + (f" and {n_more:,} more" if n_more > 0 else "")
    if not variables:
        found = f"No column can be learned from: {reasons}." if reasons else "The table has no columns to learn from."
        raise DataError(f"{found} Give more rows, or give a column's kind in types.")
    if unasked:
        notify(Notice(f"These columns were left out: {reasons}. To keep one, give its kind in types."))
    measured = (name for name, variable in variables.items() if strays and isinstance(variable, Continuous))
    bulks = {
        name: bulk
        for name in measured
        if variables[name] is not _GAUSSIAN and (bulk := bulk_of(summaries[name], given.get(name)))
    }
    for name, bulk in bulks.items():
        tell_of_strays(name, summaries[name], bulk)
    limits = {name: limits_of(summaries[name], bulk) for name, bulk in bulks.items()}
    words = {name: kind.strip().casefold() for name, kind in given.items() if isinstance(kind, str)}
    for name in bulks.keys() - (given.keys() - words.keys()):
        variables[name] = support_of(summaries[name].within(*bulks[name]))
    for name, variable in variables.items():
        if isinstance(variable, Continuous):  # a coding that came with it is another model's
            variables[name] = replace(variable, coding=Coding())
    plain = {name for name, word in words.items() if word == "gaussian"}
    return Columns(variables, left_out, bulks, limits, set(given), plain)


def _summaries(names: list[str] | None, rows: Any) -> tuple[list[str], dict[str, ColumnSummary]]:
    frame = Frame(rows)
    labels = [str(label) for label in frame.names]
    columns = dict(zip(labels, frame.names, strict=True)) if names is None else match_columns(frame.names, names)
    return labels, {name: summarise(frame.column(label), label) for name, label in columns.items()}


def _matched(types: Types | None, labels: list[str]) -> dict[str, Any]:
    if types is not None and not isinstance(types, Mapping):
        raise DataError(f"types is {types!r}. Give a dict such as {{'age': 'continuous'}}.")
    matcher = Matcher(labels)
    matched = {}
    for name, kind in (types or {}).items():
        if (position := matcher.find(name)) is None:
            raise unknown(name, "column", labels, "types")
        matched[labels[position]] = kind
    return matched


def _verdict(name: str, column: ColumnSummary, kind: Any, needed: bool) -> Variable | str:
    """The column's variable, or the reason why it has none."""
    if kind is None:
        return _inferred(name, column, needed) if name else "no name"
    if isinstance(kind, Discrete | Continuous):
        return kind
    if not isinstance(kind, str):
        try:
            return Discrete(kind)
        except ModelError as error:
            raise DataError(f"types, column {name!r}: {error}") from None
    word = kind.strip().casefold()
    if word not in _KINDS:
        raise unknown(kind, "kind", _KINDS, f"types, column {name!r}")
    if word == "ignore":
        return "ignored on request"
    if not column.n_filled:
        raise DataError(f"Column {name!r} is empty, so nothing can be learned about it. Fill it or drop it.")
    if word != "discrete" and column.n_numbers < column.n_filled:
        cause = "holds dates" if column.n_dates else f"holds {column.text!r}, which is not a number"
        raise DataError(f"Column {name!r} {cause}, so it cannot be continuous. Change it to numbers.")
    if word == "discrete" and column.counts is None:
        raise DataError(f"Column {name!r} cannot be discrete. That needs text or numbers, {MOST_STATES:,} at most.")
    if word == "gaussian":
        return _GAUSSIAN
    return support_of(column) if word == "continuous" else _discrete(name, column)


def _of_times(name: str, column: ColumnSummary) -> Variable | str | None:
    """The verdict on a column of dates, or of years that would pass for row numbers."""
    if column.n_distinct < 2 or _ID_NAME.search(name):
        return None
    if sum("%m" in form for form in column.date_forms) > 1:
        return "dates whose days and months could be either way round, unlike 2024-01-31"
    for form, has_times in column.date_forms.items():
        return Continuous(step=0.0 if has_times else 1.0, dates=form)
    if column.n_numbers == column.n_filled and _is_row_number(name, column):
        are_years = _YEARS[0] <= column.ends[0][0] and column.ends[-1][0] <= _YEARS[1]
        return support_of(column) if are_years or tells_time(name) else None
    return None


def _inferred(name: str, column: ColumnSummary, needed: bool) -> Variable | str:
    filled, distinct = column.n_filled, column.n_distinct
    if not filled:
        return "empty"
    if column.n_objects:
        return "neither text nor numbers"
    if column.n_dates > _NEARLY_ALL * filled:
        return "dates or times"
    if distinct == 1 and not needed:
        return "constant"
    are_labels = column.categorical or column.is_padded
    if column.n_numbers == filled and not are_labels:
        if not needed and _is_row_number(name, column):
            return "an ID"
        if _are_long_codes(name, column):
            return _discrete(name, column)
        if abs(column.ends[0][0]) >= EXACT and _are_integers(column) and not needed:
            return "an ID"
        codes = column.whole and (distinct <= 2 or distinct <= min(_MOST_CODES, filled / 3)) and not _is_ruler(column)
        return _discrete(name, column) if codes or (distinct == 2 and filled >= 10) else support_of(column)
    if column.n_numbers > _NEARLY_ALL * filled and distinct > 5 * _MOST_CODES and not are_labels:
        return f"numbers mixed with text, such as {column.text!r}"
    if column.counts is None:
        return f"IDs or free text, with over {MOST_STATES:,} values"
    if not needed and distinct > filled / 2 and (distinct > 2 * _MOST_CODES or distinct == filled >= _MOST_CODES):
        return "IDs or free text"
    return _discrete(name, column)


def _is_row_number(name: str, column: ColumnSummary) -> bool:
    if not column.whole or column.n_filled < _MOST_CODES:
        return False
    if _ID_NAME.search(name):
        return column.n_distinct > min(column.n_filled / 2, 5 * _MOST_CODES)
    # Measurements that were packed this tightly would repeat.
    packed = column.ends[-1][0] - column.ends[0][0] < 2 * column.n_filled
    return packed and column.n_distinct == column.n_filled >= 3 * _MOST_CODES


def _are_integers(column: ColumnSummary) -> bool:
    """Whether all are whole, also where they are too long for a double to tell."""
    if column.whole or column.counts is None:
        return column.whole
    return all(isinstance(cell, int) or (isinstance(cell, str) and cell.isdigit()) for cell in column.counts)


def _are_long_codes(name: str, column: ColumnSummary) -> bool:
    """Whether whole numbers recur as labels do: under such a name, or with room between them that nothing fills."""
    if column.counts is None or column.n_filled < 2 * column.n_distinct or not _are_integers(column):
        return False
    low, high = column.ends[0][0], column.ends[-1][0]
    if high >= EXACT or (low >= 0 and _CODE_NAME.search(words_of(name))):
        return True
    recur = column.n_distinct <= _MOST_LONG_CODES and column.n_filled >= _REPEATS * column.n_distinct
    spacing = (high - low) / column.n_distinct
    are_alike = low >= _SHORTEST_CODE and high < 100 * low and column.step <= _COARSE_STEP
    return recur and are_alike and spacing > (1.5 if low >= 10 * _SHORTEST_CODE else 20)


def _is_ruler(column: ColumnSummary) -> bool:
    """Whether a few whole numbers are the marks of a coarse measurement, such as heights to 5 cm, and not 1 to 5."""
    low, high = column.ends[0][0], column.ends[-1][0]
    is_regular = column.n_distinct >= _FEWEST_MARKS and high - low < 1.5 * column.n_distinct * column.step
    return is_regular and (column.step >= _COARSE_STEP or low > _MOST_CODES + 2)


def _discrete(name: str, column: ColumnSummary) -> Discrete:
    assert column.counts is not None
    states: list[State] = list(column.counts)
    if column.n_numbers == column.n_filled and not column.is_padded:
        if column.whole and all(abs(end) < EXACT for end, _ in column.ends):
            return Discrete(sorted({int(float(state)) for state in states}))
        if _are_integers(column):
            return Discrete(sorted(set(map(int, states))))
        return Discrete(sorted({state if isinstance(state, int) else float(state) for state in states}))
    states = _respelled(name, column.counts)
    if set(states) <= set(column.order):
        return Discrete(sorted(states, key=column.order.index))
    if len(set(map(type, states))) == 1:
        return Discrete(sorted(states))
    return Discrete(sorted(states, key=lambda state: (str(state), type(state).__name__)))


def _respelled(name: str, counts: Mapping[State, int]) -> list[State]:
    """The states, with a word that is typed in several cases under its commonest. Codes such as Aa keep their case."""
    variants: dict[Hashable, list[str]] = {}
    for text in sorted((state for state in counts if isinstance(state, str)), key=lambda text: (-counts[text], text)):
        variants.setdefault(spelling(text), []).append(text)
    clashes = [texts for texts in variants.values() if len(texts) > 1]
    is_word = [len(t) > 2 or t.lower() == "no" for texts in clashes for t in texts]
    is_plain = [t in (t.lower(), t.upper(), t.title(), t.capitalize()) for texts in clashes for t in texts]
    merged = {t: texts[0] for texts in clashes for t in texts[1:]} if all(is_word) and all(is_plain) else {}
    if all(isinstance(state, str) for state in counts):
        merged = synonyms(sorted(map(str, counts))) or merged
    if merged:
        pairs = ", ".join(f"{text!r} as {state!r}" for text, state in list(merged.items())[:_MOST_NAMED])
        notify(Notice(f"Column {name!r}: took {pairs}. To keep them apart, list the states in types."))
    if dotted := [t for t in counts if isinstance(t, str) and t.endswith(".") and spelling(t[:-1]) in variants]:
        notify(Notice(f"Column {name!r}: {listing(dotted)} and the same with no full stop are different states."))
    return [state for state in counts if state not in merged]
