"""An open table file, as batches of cells and of the values that they stand for."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from cgpdg.core.errors import CellError, DataError, FileError, listing, unknown
from cgpdg.core.names import repeats
from cgpdg.core.variables import Variable
from cgpdg.tables.encoder import matching_columns


@dataclass
class Hints:
    """What a user says about a file, where it cannot be told from the file. See `read_table`."""

    header: bool | None = None
    decimal: str | None = None
    sheet: str | None = None
    text: Collection[str] = ()
    missing: Collection[Any] | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"{self.decimal!r} is not a decimal mark. Give '.' or ','.")
        self.text = [self.text] if isinstance(self.text, str) else self.text
        if self.missing is not None:
            marks = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
            self.missing = [word for mark in marks if (word := str(mark).strip())]


@dataclass
class Batch:
    """Some rows as the file has them, and about how much of the file has been read with them."""

    cells: pa.RecordBatch
    fraction: float


class OpenTable:
    """An open table. `variables` gives the variable of each column that has one. A survey finds the `gappy` ones."""

    unit = "row"

    def __init__(
        self, path: os.PathLike[str], names: list[str], variables: Mapping[str, Variable], hints: Hints
    ) -> None:
        self.path = path
        self.names = names
        self.gappy: set[str] = set()
        if repeated := repeats(names):
            raise FileError(f"{path}: more than one column is named {listing(repeated)}. Rename or drop the repeats.")
        for name in set(hints.text).difference(names):
            raise unknown(name, "column", names, str(path))
        self.variables = {column: variables[name] for name, column in matching_columns(names, list(variables)).items()}

    def batches(self) -> Iterator[Batch]:
        """One pass through the rows, in at least one batch."""
        raise NotImplementedError

    def at_once(self) -> pa.Table | None:
        """All the values, with no survey, if there is a quicker way to them than by batches."""
        return None

    def survey(self, batches: Iterable[Batch], as_typed: bool = False) -> None:
        """Settle each column's type and marks for the missing, from all its cells. `as_typed` keeps leading zeros."""
        raise NotImplementedError

    def values(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, pa.RecordBatch]]:
        """Each batch, and its values with null for the missing. With no `survey`, only variables are interpreted."""
        raise NotImplementedError

    def places(self, rows: Iterable[int]) -> list[int]:
        """The file's own number for each of these rising rows, which count from 0 and skip blank lines."""
        return [row + 1 for row in rows]

    def located(self, error: CellError) -> DataError:
        """The same error, naming the file and its line."""
        place = f"{self.path}, {self.unit} {self.places([error.row])[0]}"
        return DataError(f"{place}, column {error.column!r}: {error.cause}")
