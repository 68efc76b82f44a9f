"""`cgpdg learn`."""

from typing import Annotated, Any

import typer

from cgpdg.cli import common, learners
from cgpdg.cli.terminal import progress
from cgpdg.cli.words import continuous_text, listed_names
from cgpdg.core.errors import DataError, listing


def command(
    table: common.TableArgument,
    output: learners.ModelOutput,
    graph: Annotated[bool, typer.Option("--graph", help="Learn one readable decision graph.")] = False,
    network: Annotated[bool, typer.Option("--network", help="Learn one Bayesian network.")] = False,
    target: Annotated[list[str] | None, learners.columns("Train the model to predict these columns: A,B.")] = None,
    discrete: learners.Discrete = None,
    continuous: learners.Continuous = None,
    gaussian: learners.Gaussian = None,
    ignore: learners.Ignore = None,
    weights: learners.Weights = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after about this long.")] = None,
    seed: common.SeedOption = 0,
) -> None:
    """Learn a model from a table, and say how each column was taken."""
    import cgpdg
    from cgpdg.tables.files import read_source, stream_source

    if graph and network:
        raise DataError("--graph and --network ask for different models. Give one of them, or neither.")
    if network and time_limit is not None:
        raise DataError("--network takes no --time-limit. Leave it out.")
    if target and (graph or network):
        raise DataError(f"--{'graph' if graph else 'network'} takes no --target. Leave one of them out.")
    learners.check_output(output, is_network=network)
    options: dict[str, Any] = {
        name: value for name, value in (("weights", weights), ("time_limit", time_limit)) if value is not None
    }
    learner: Any = cgpdg.learn_graph if graph else cgpdg.learn_network if network else cgpdg.learn
    source = common.open_source(table)
    types = learners.column_kinds(
        source.names, discrete=discrete, continuous=continuous, gaussian=gaussian, ignore=ignore
    )
    if target:
        options["targets"] = listed_names(target, source.names, "column")
    with progress("Learning") as update:
        rows = read_source(source) if graph or network else stream_source(source)
        model = learner(rows, types=types, seed=seed, progress=lambda note: update(note=note), **options)
    kinds = {name: _kind(variable) for name, variable in model.variables.items()}
    kinds |= {name: f"left out: {reason}" for name, reason in model.report.left_out.items()}
    width = min(max(map(len, kinds)), 40)
    listed = "".join(f"{name:<{width}}  {kind}\n" for name, kind in kinds.items())
    summary = f"Learned {model.n_parameters:,} parameters from {model.report.n_rows:,} rows"
    learners.save(model, output, f"{listed}\n{summary}")


def _kind(variable: Any) -> str:
    from cgpdg.core.variables import Discrete

    if isinstance(variable, Discrete):
        pooled = f"; {len(variable.states) - 1:,} are kept, and the rare ones pooled" * variable.is_pooled
        return f"discrete: {listing(variable.states[: len(variable.states) - variable.is_pooled], 8)}{pooled}"
    notes = [continuous_text(variable)]
    if (coding := variable.coding) and not variable.dates:
        notes += [f"often just {', '.join(f'{atom:g}' for atom in coding.atoms[:8])}"] * bool(coding.atoms)
        n_heaps = len(coding.points) - len(coding.atoms)
        notes += [f"heaped at {n_heaps} of its values"] * bool(n_heaps)
        notes += ["on a bent scale"] * any((part.shift, part.factor) != (0, 1) for part in coding.ranges)
        notes += [f"at most {listing(coding.at_most)}"] * bool(coding.at_most)
        notes += [f"follows from {listing(coding.equals.terms)}"] if coding.equals else []
        notes += [f"settles {listing(bands.name for bands in coding.bands)}"] * bool(coding.bands)
    return "; ".join(notes)
