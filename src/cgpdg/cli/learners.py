"""What the commands that learn or fit a model share."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from cgpdg.cli.terminal import printable
from cgpdg.cli.words import listed_names
from cgpdg.core.errors import DataError


def column(help: str) -> Any:
    """An option that names a column."""
    return typer.Option(metavar="COLUMN", help=help)


def columns(help: str) -> Any:
    """An option that names several."""
    return typer.Option(metavar="COLUMNS", help=help)


Discrete = Annotated[list[str] | None, columns("Take these columns as discrete: A,B.")]
Continuous = Annotated[list[str] | None, columns("Take these columns as continuous.")]
Gaussian = Annotated[list[str] | None, columns("Take these as plain Gaussians: no atoms, bounds or scale.")]
Ignore = Annotated[list[str] | None, columns("Leave these columns out.")]
Weights = Annotated[str | None, column("The column of row weights.")]
ModelOutput = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write. A .json file holds any model.")
]


def column_kinds(known: Collection[str], **options: list[str] | None) -> dict[str, str]:
    """The `types` that options such as `discrete=["a,b"]` stand for."""
    kinds: dict[str, str] = {}
    for kind, words in options.items():
        for name in listed_names(words, known, "column"):
            if kinds.setdefault(name, kind) != kind:
                raise DataError(f"{name!r} is in both --{kinds[name]} and --{kind}. Keep it in one of them.")
    return kinds


def check_output(output: Path, *, is_network: bool = False) -> None:
    """Refuse before the work, not after it."""
    from cgpdg.core.file_access import check_writable
    from cgpdg.formats import extension_of, written_extension

    if not is_network and extension_of(output) != ".json":
        raise DataError(f"{output.name!r} cannot hold this kind of model. End the name with .json or .json.gz.")
    written_extension(output)
    check_writable(output)


def save(model: Any, output: Path, summary: str) -> None:
    """Write a model, then say what was done and how well it fits."""
    import cgpdg

    cgpdg.save(model, output)
    lines = [f"{summary}, and wrote {output}."]
    for name, score in model.report.scores.items():
        held_out = name == "held_out_log_likelihood"
        lines.append(f"Held-out log likelihood: {score:.4f} a row" if held_out else f"{name}: {score:.10g}")
    print(printable("\n".join(lines)))
