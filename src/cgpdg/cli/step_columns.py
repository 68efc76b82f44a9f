"""The columns that the commands about steps write: their names, and how their cells are spelled."""

from typing import Any

from cgpdg.cli.step_options import is_fasta
from cgpdg.core.errors import Notice, notify
from cgpdg.core.evidence import OneOf
from cgpdg.core.names import unused_column
from cgpdg.core.variables import Matcher


def path_labels(model: Any, rows: Any, table: str) -> dict[str, str]:
    """A new column for each variable that has gaps in some Arrow rows. An HMM sums over all but its state."""
    columns = Matcher(rows.column_names)

    def has_gaps(name: str) -> bool:
        return (at := columns.find(name)) is None or any(rows[at].is_null(nan_is_null=True).unique().to_pylist())

    states = [name for name in model.template.variables if name not in model.variables]
    hidden = states or filter(has_gaps, model.variables)
    labels = {name: unused_column(name, rows.column_names) for name in hidden}
    for name, label in labels.items():
        if label != name:
            notify(Notice(f"{table} already has a column {name!r}, so the path is in {label!r}."))
    return labels


def with_plain_dates(frame: Any) -> Any:
    """Times that are all midnight are written as 2024-01-31."""
    for name, times in frame.select_dtypes("datetime").items():
        if times.equals(times.dt.normalize()):
            frame[name] = times.dt.date
    return frame


def as_letters(rows: Any, table: str) -> Any:
    """The rows of a FASTA file, with each ambiguous base as text."""

    def spelled(letter: Any) -> str:
        return "/".join(map(str, letter.states if isinstance(letter, OneOf) else [letter]))

    if is_fasta(table):
        rows[rows.columns[-1]] = rows[rows.columns[-1]].cat.rename_categories(spelled)
    return rows
