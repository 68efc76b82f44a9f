"""The arguments that commands share, and the models and tables that they name."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cgpdg.core.errors import DataError, Error, FileError

if TYPE_CHECKING:
    import pandas as pd

    from cgpdg.inference.model import Model
    from cgpdg.tables.io.open_table import OpenTable
    from cgpdg.tables.partitions import Stream

_TABLE_EXTENSIONS = (".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".ods", ".jsonl", ".feather", ".dta", ".sav")


def dash_for_stdout(path: Path | None) -> Path | None:
    """`-o -` names standard output, as it does for other programs."""
    return None if path == Path("-") else path


ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="A model file, or an example's name.")]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", "-m", metavar="MODEL", help="A model file or an example. By default, one is learned."),
]
TableArgument = Annotated[
    str, typer.Argument(metavar="TABLE", help="A table file, - for standard input, or an example: 'penguins', 'nile'.")
]
EvidenceArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME=VALUE]...",
        help="A state or number (X=a), a set (X=a,b), a likelihood (X=a:0.9,b:0.2) or an interval (X=1..5, X=..5).",
        show_default=False,
    ),
]
OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        callback=dash_for_stdout,
        help="A .csv, .tsv, .csv.gz, .parquet or .xlsx file. By default, standard output.",
    ),
]
UnknownOption = Annotated[
    Literal["error", "missing"], typer.Option(help="How to take a cell that is not one of its variable's states.")
]
SeedOption = Annotated[int | None, typer.Option(min=0, metavar="N", help="Makes the random draws repeatable.")]


@dataclass
class Run:
    """The running command's hints about tables, and the table that it opened, whose lines messages name."""

    hints: dict[str, Any] = field(default_factory=dict)
    source: "OpenTable | None" = None
    model_encoding: str | None = None


run = Run()


def open_model(text: str | Path) -> Any:
    """The model in a file, or the example of that name."""
    import cgpdg
    from cgpdg.examples import TABLES
    from cgpdg.formats import extension_of

    is_example_table = str(text).casefold() in TABLES and not Path(text).is_file()
    if is_example_table or extension_of(text) in _TABLE_EXTENSIONS:
        raise DataError(
            f"{str(text)!r} is a table, not a model. Name a model in its place, or make one with: "
            f"cgpdg learn {text} -o model.json"
        )
    if Path(text).is_file() or Path(text).suffix or Path(text).name != str(text):
        return cgpdg.load(Path(text), encoding=run.model_encoding)
    try:
        return cgpdg.example(str(text))
    except Error as error:
        raise FileError(f"There is no file named {str(text)!r}, and {error}") from None


def is_model_string(text: str) -> bool:
    """Whether an argument is arcs such as `[A][B|A]`, and not a file's name."""
    return text.strip().startswith("[") and not os.path.isfile(text)  # noqa: PTH113 (never raises)


def open_joint_model(text: str | Path) -> "Model":
    """As `open_model`, for the commands that need a distribution over the cells of one row."""
    return as_joint_model(open_model(text), text)


def as_joint_model(model: Any, text: str | Path) -> "Model":
    """The model that `text` named, unless it is no distribution over the cells of one row."""
    from cgpdg.inference.model import Model

    if not isinstance(model, Model):
        from cgpdg.decision.diagram import InfluenceDiagram

        if isinstance(model, InfluenceDiagram):
            raise DataError(
                f"{text} is an influence diagram, which has no probabilities until it is solved. Use 'cgpdg decide' "
                "with it, whose --network writes it as a network with the best policies in place."
            )
        raise DataError(
            f"{text} is a model of sequences, not of single rows. Use 'cgpdg hmm' or 'cgpdg dynamic' with it."
        )
    return model


def open_source(text: str | Path, model: Any = None) -> "OpenTable":
    """A table file or the example table, open for reading. From now on, errors about cells name its lines."""
    from cgpdg.examples import MODELS, TABLES
    from cgpdg.formats import READ, extension_of
    from cgpdg.tables import files
    from cgpdg.tables.io.open_table import Hints

    path = Path(text)
    is_model = extension_of(path) in READ and not (extension_of(path) == ".json" and _holds_rows(path))
    if is_model or (str(text) in MODELS and not path.exists()):
        raise DataError(f"{str(text)!r} is a model, not a table. Name a CSV, Parquet or xlsx file in its place.")
    if str(text).casefold() in TABLES and not path.is_file():
        path = Path(__file__).parent.parent / "examples" / f"{str(text).casefold()}.csv"
    run.source = files.open_source(path, {} if model is None else model.variables, Hints(**run.hints))
    return run.source


def reopen_source(source: "OpenTable", model: Any) -> "OpenTable":
    """The same table for a model's variables, even if it came from a pipe."""
    from cgpdg.tables import files
    from cgpdg.tables.io.open_table import Hints

    run.source = files.open_source(source.path, model.variables, Hints(**run.hints))
    return run.source


def _holds_rows(path: Path) -> bool:
    """Whether a JSON file is other than one of our models."""
    from cgpdg.core.file_access import open_bytes

    if not path.is_file():
        return False
    with open_bytes(path) as file:
        return not re.search(rb'"format"\s*:\s*"cgpdg"', file.read(1 << 16))


def open_table(text: str | Path, model: Any = None) -> "pd.DataFrame":
    """A table file or the example table, whole."""
    from cgpdg.tables.files import read_source

    return read_source(open_source(text, model))


def open_stream(text: str | Path, model: Any = None) -> "Stream":
    """A table file or the example table, a chunk at a time."""
    from cgpdg.tables.files import stream_source

    return stream_source(open_source(text, model))


def check_table_output(output: Path | None, table: str | None = None) -> None:
    """Refuse before the work, not after it. The output must not replace `table`, whose cells it does not keep."""
    from cgpdg.core.file_access import check_writable
    from cgpdg.tables.io.writer import output_format

    if output is not None:
        output_format(output)
        check_writable(output)
        if table is not None and output.expanduser().resolve() == Path(table).expanduser().resolve():
            raise DataError(f"Writing to {output} would replace the table that is read. Name another file.")
