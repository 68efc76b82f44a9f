"""The options of the commands on sequences, and the models and tables that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cgpdg.cli import common, learners
from cgpdg.core.errors import DataError
from cgpdg.core.file_access import COMPRESSIONS
from cgpdg.core.limits import memory_limit

if TYPE_CHECKING:
    import pandas as pd

    from cgpdg.sequence import DynamicNetwork

_FASTA = (".fa", ".fasta", ".fna", ".faa", ".fas", ".ffn", ".fsa", ".mfa")
_LARGEST_HELD = 1 << 24  # bytes of a file that could be streamed
_MEMORY_PER_BYTE = 128  # of a file that is held: its cells as numbers, and their answers

StepTable = Annotated[
    str, typer.Argument(metavar="TABLE", help="A table with a row for each step, or a FASTA file (.fa, .fasta, .fna).")
]
By = Annotated[str | None, learners.column("The column that names each row's sequence.")]
Order = Annotated[str | None, learners.column("The column of time. By default, a lone date or year.")]
NoOrder = Annotated[bool, typer.Option("--no-order", help="Take the steps as the table has them, whatever its dates.")]
Known = Annotated[str | None, learners.column("The column of an HMM's known states. Its cells may be empty.")]
Inputs = Annotated[list[str] | None, learners.columns("Columns that are always given, and not modelled.")]
Iterations = Annotated[int, typer.Option(min=0, metavar="N", help="The most iterations of EM.")]
PriorCount = Annotated[float, typer.Option(min=0, metavar="COUNT", help="Added to each possible cell of each table.")]
MaxGaussians = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Merge a mixture that is too large to be exact down to N.")
]
Streamed = Annotated[
    bool | None,
    typer.Option(
        "--stream/--no-stream",
        help="Read a part at a time, which needs the rows in order of time. By default, a file over 16 MB is.",
        show_default=False,
    ),
]


def order_of(order: str | None, no_order: bool) -> Any:
    """The `order` that the two options stand for."""
    if order is not None and no_order:
        raise DataError("--order and --no-order contradict each other. Give one of them.")
    return False if no_order else order


def open_dynamic_model(text: str) -> "DynamicNetwork":
    """A dynamic network or an HMM."""
    from cgpdg.sequence import DynamicNetwork

    if not isinstance(model := common.open_model(text), DynamicNetwork):
        raise DataError(
            f"{text} is not a hidden Markov model or a dynamic network. Make one with 'cgpdg hmm learn' or "
            "'cgpdg dynamic learn', or try 'casino'."
        )
    return model


def is_fasta(text: str) -> bool:
    """By the file's name."""
    return text.lower().endswith(tuple(kind + packing for kind in _FASTA for packing in ("", *COMPRESSIONS)))


def open_steps(text: str, by: str | None, model: Any = None) -> "tuple[pd.DataFrame, str | None]":
    """The rows, and the column that splits them into sequences."""
    if not is_fasta(text):
        return common.open_table(text, with_inputs(model)), by
    from cgpdg.genetics.fasta import read_fasta

    rows = read_fasta(text, model, encoding=common.run.hints.get("encoding"))
    return rows, by or rows.columns[0]


def open_streamed_steps(text: str, by: str | None, model: Any, stream: bool | None) -> tuple[Any, str | None]:
    """As `open_steps`, but a long table is a `Stream`."""
    if stream is None:
        most = min(_LARGEST_HELD, memory_limit() / _MEMORY_PER_BYTE)
        stream = Path(text).is_file() and Path(text).stat().st_size > most
    if stream and not is_fasta(text):
        return common.open_stream(text, with_inputs(model)), by
    return open_steps(text, by, model)


def with_inputs(model: "DynamicNetwork | None") -> Any:
    """What tells a reader each column's kind."""
    from types import SimpleNamespace

    return model and SimpleNamespace(variables={**model.variables, **model.inputs})
