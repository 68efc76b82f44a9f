"""`cgpdg learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cgpdg.cli.common import SeedOption, TableArgument, open_stream, open_table, progress
from cgpdg.errors import DataError, listing


def _columns(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


def command(
    table: TableArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write: .json or .json.gz.")],
    graph: Annotated[bool, typer.Option("--graph", help="Learn one readable decision graph.")] = False,
    network: Annotated[bool, typer.Option("--network", help="Learn one Bayesian network.")] = False,
    discrete: Annotated[list[str] | None, _columns("Take a column as discrete.")] = None,
    continuous: Annotated[list[str] | None, _columns("Take a column as continuous.")] = None,
    ignore: Annotated[list[str] | None, _columns("Leave a column out.")] = None,
    weights: Annotated[str | None, _columns("The column of row weights.")] = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after about this long.")] = None,
    seed: SeedOption = 0,
) -> None:
    """Learn a model from a table, and say how each column was taken."""
    import cgpdg

    if graph and network:
        raise DataError("--graph and --network ask for different models. Give one of them, or neither.")
    if network and time_limit is not None:
        raise DataError("--network takes no --time-limit. Leave it out.")
    if not (graph or network or output.name.lower().endswith((".json", ".json.gz"))):
        raise DataError(f"{output.name!r} cannot hold a learned mixture. End the name with .json or .json.gz.")
    if not output.parent.is_dir():
        raise DataError(f"There is no folder {str(output.parent)!r} to write the model in. Create it first.")
    kinds = {"discrete": discrete, "continuous": continuous, "ignore": ignore}
    types = {name: kind for kind, names in kinds.items() for name in names or ()}
    options = {name: value for name, value in (("weights", weights), ("time_limit", time_limit)) if value is not None}
    learner: Any = cgpdg.learn_graph if graph else cgpdg.learn_network if network else cgpdg.learn
    with progress("Learning") as update:
        rows = open_table(table) if graph or network else open_stream(table)
        model = learner(rows, types=types, seed=seed, progress=lambda note: update(note=note), **options)
    cgpdg.save(model, output)
    _describe(model, output)


def _describe(model: Any, output: Path) -> None:
    report = model.report
    kinds = {name: _kind(variable) for name, variable in model.variables.items()}
    kinds |= {name: f"left out: {reason}" for name, reason in report.left_out.items()}
    width = min(max(map(len, kinds)), 40)
    for name, kind in kinds.items():
        typer.echo(f"{name:<{width}}  {kind}")
    typer.echo(f"\nLearned {model.n_parameters:,} parameters from {report.n_rows:,} rows, and wrote {output}.")
    for name, score in report.scores.items():
        held_out = name == "held_out_log_likelihood"
        typer.echo(f"Held-out log likelihood: {score:.4f} a row" if held_out else f"{name}: {score:.10g}")


def _kind(variable: Any) -> str:
    if hasattr(variable, "states"):
        return f"discrete: {listing(variable.states, 6)}"
    facts = (("from", variable.low), ("up to", variable.high), ("in steps of", variable.step or float("inf")))
    return " ".join(["continuous", *(f"{words} {value:g}" for words, value in facts if abs(value) < float("inf"))])
