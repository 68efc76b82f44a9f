"""`cgpdg fit`."""

from typing import Annotated, Any

import typer

from cgpdg.cli import common, learners
from cgpdg.cli.terminal import progress
from cgpdg.core.errors import DataError


def command(
    structure: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model file, an example's name, or arcs such as '[A][B][C|A:B]'.")
    ],
    table: common.TableArgument,
    output: learners.ModelOutput,
    hidden: Annotated[
        list[str] | None, typer.Option(metavar="NAME=STATES", help="A variable with no column, as H=a,b or H=3.")
    ] = None,
    discrete: learners.Discrete = None,
    continuous: learners.Continuous = None,
    weights: learners.Weights = None,
    prior: Annotated[float | None, typer.Option(min=0, metavar="ROWS", help="The imaginary rows of the prior.")] = None,
    max_iterations: Annotated[int | None, typer.Option(min=0, metavar="N", help="The most iterations of EM.")] = None,
    seed: common.SeedOption = None,
    unknown: common.UnknownOption = "error",
) -> None:
    """Fit the parameters of a given structure to a table of any length."""
    import cgpdg
    from cgpdg.tables.files import stream_source

    is_arcs = common.is_model_string(structure)
    model = cgpdg.DAG.from_model_string(structure) if is_arcs else common.open_joint_model(structure)
    learners.check_output(output, is_network=isinstance(model, cgpdg.DAG | cgpdg.Network))
    source = common.open_source(table, None if is_arcs else model)
    types = learners.column_kinds(source.names, discrete=discrete, continuous=continuous)
    if types and not is_arcs:
        raise DataError(f"{structure} already gives each variable's kind. Leave out --discrete and --continuous.")
    given = {"types": types or None, "prior": prior, "seed": seed, "max_iterations": max_iterations}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    unseen = dict(map(_hidden, hidden)) if hidden else None
    with progress("Fitting") as update:
        options |= {"weights": weights, "unknown": unknown, "progress": lambda note: update(note=note)}
        fitted = cgpdg.fit(model, stream_source(source), unseen, **options)
    learners.save(fitted, output, f"Fitted {fitted.n_parameters:,} parameters to {fitted.report.n_rows:,} rows")


def _hidden(word: str) -> tuple[str, Any]:
    name, _, states = (part.strip() for part in word.partition("="))
    if not states:
        raise DataError(f"--hidden {word!r} has no states. Write NAME=a,b, or NAME=3 for three numbered states.")
    return name, int(states) if states.isdecimal() else [state.strip() for state in states.split(",")]
