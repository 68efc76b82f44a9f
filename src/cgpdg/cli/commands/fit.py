"""`cgpdg fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cgpdg.cli.common import SeedOption, TableArgument, open_joint_model, open_stream, progress
from cgpdg.errors import DataError


def command(
    structure: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model file, an example's name, or arcs such as '[A][B][C|A:B]'.")
    ],
    table: TableArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    hidden: Annotated[
        list[str] | None, typer.Option(metavar="NAME=STATES", help="A variable with no column, as H=a,b or H=3.")
    ] = None,
    discrete: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Take a column as discrete.")] = None,
    continuous: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Take a column as continuous.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of row weights.")] = None,
    prior: Annotated[float | None, typer.Option(min=0, help="The imaginary rows of a network's prior.")] = None,
    max_iterations: Annotated[int | None, typer.Option(min=0, help="The most iterations of EM.")] = None,
    seed: SeedOption = None,
) -> None:
    """Fit the parameters of a given structure to a table of any length."""
    import cgpdg

    is_arcs = structure.lstrip().startswith("[") and not Path(structure[:200]).is_file()
    model = cgpdg.DAG.from_model_string(structure) if is_arcs else open_joint_model(structure)
    types = dict.fromkeys(discrete or (), "discrete") | dict.fromkeys(continuous or (), "continuous")
    given = {"types": types or None, "prior": prior, "seed": seed, "max_iterations": max_iterations}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    unseen = dict(map(_hidden, hidden)) if hidden else None
    with progress("Fitting") as update:
        if isinstance(model, cgpdg.DAG | cgpdg.Network):
            options["progress"] = lambda note: update(note=note)
        rows = open_stream(table, None if is_arcs else model)
        fitted = cgpdg.fit(model, rows, unseen, weights=weights, **options)
    cgpdg.save(fitted, output)
    report = fitted.report
    typer.echo(f"Fitted {fitted.n_parameters:,} parameters to {report.n_rows:,} rows, and wrote {output}.")
    for name, score in report.scores.items():
        typer.echo(f"{name}: {score:.6f}")


def _hidden(word: str) -> tuple[str, Any]:
    name, _, states = (part.strip() for part in word.partition("="))
    if not states:
        raise DataError(f"--hidden {word!r} has no states. Write NAME=a,b, or NAME=3 for three numbered states.")
    return name, int(states) if states.isdecimal() else [state.strip() for state in states.split(",")]
