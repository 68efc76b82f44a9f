"""The commands that `cgpdg hmm` and `cgpdg dynamic` share. Each takes either kind of model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cgpdg.cli import common, learners
from cgpdg.cli.step_options import (
    By,
    Iterations,
    Known,
    MaxGaussians,
    NoOrder,
    Order,
    PriorCount,
    StepTable,
    Streamed,
    is_fasta,
    open_dynamic_model,
    open_steps,
    open_streamed_steps,
    order_of,
    with_inputs,
)
from cgpdg.cli.terminal import progress
from cgpdg.core.errors import DataError, Notice

_DEFAULT_LENGTH = 100


def add_to(app: typer.Typer) -> None:
    """Give a group these commands."""
    app.command()(fit)
    app.command()(score)
    app.command("filter")(filter_steps)
    for command in (smooth, decode, forecast, impute, sample):
        app.command()(command)


def fit(
    model: common.ModelArgument,
    table: StepTable,
    output: learners.ModelOutput,
    by: By = None,
    order: Order = None,
    no_order: NoOrder = False,
    known: Known = None,
    fixed: Annotated[
        list[str] | None,
        typer.Option(metavar="PART", help="Keep as it is: start, transition, first, a variable, or as in X.weights."),
    ] = None,
    tied: Annotated[bool, typer.Option("--tied", help="Keep shared the parameters that states share now.")] = False,
    weights: learners.Weights = None,
    prior: PriorCount = 0.0,
    max_iterations: Iterations = 1000,
    max_gaussians: MaxGaussians = None,
    unknown: common.UnknownOption = "error",
) -> None:
    """Run EM from a model's own parameters. Its zeros stay zero."""
    import cgpdg

    learners.check_output(output)
    opened = open_dynamic_model(model)
    rows, by = open_steps(table, by, opened)
    options = _options(order, no_order, known, max_gaussians, unknown)
    options |= {"by": by, "fixed": fixed or (), "tied": tied or None, "weights": weights, "prior": prior}
    with progress("Fitting") as update:
        fitted = cgpdg.fit(
            opened, rows, max_iterations=max_iterations, progress=lambda note: update(note=note), **options
        )
    learners.save(fitted, output, f"Fitted {fitted.n_parameters:,} parameters to {fitted.report.n_rows:,} steps")


def score(
    model: common.ModelArgument,
    table: StepTable,
    output: common.OutputOption = None,
    by: By = None,
    order: Order = None,
    no_order: NoOrder = False,
    known: Known = None,
    stream: Streamed = None,
    max_gaussians: MaxGaussians = None,
    unknown: common.UnknownOption = "error",
) -> None:
    """Write each sequence's length and the natural log of its probability."""
    from cgpdg.sequence.question import Question
    from cgpdg.tables.io.writer import write_table
    from cgpdg.tables.partitions import Stream

    common.check_table_output(output, table)
    opened = open_dynamic_model(model)
    rows, by = open_streamed_steps(table, by, opened, stream)
    if isinstance(rows, Stream):
        streamed = opened.streamed(by, **_options(order, no_order, known, max_gaussians, unknown))
        log_probs = streamed.log_probs(rows)
        labels: Any = list(streamed.lengths)
        lengths: Any = list(streamed.lengths.values())
    else:
        question = Question(opened, rows, by, known, unknown=unknown, order=order_of(order, no_order))
        log_probs = opened.score(question, max_gaussians)
        labels = question.sequences.labels
        lengths = question.sequences.lengths
    write_table(({} if by is None else {"sequence": labels}) | {"steps": lengths, "log_prob": log_probs}, output)


def filter_steps(
    model: common.ModelArgument,
    table: StepTable,
    output: common.OutputOption = None,
    by: By = None,
    order: Order = None,
    no_order: NoOrder = False,
    known: Known = None,
    stream: Streamed = None,
    max_gaussians: MaxGaussians = None,
    unknown: common.UnknownOption = "error",
) -> None:
    """Write each variable at each step, given the steps up to it.

    A discrete X has the columns X, its mode, and X=state. A number Y has Y, its mean, and Y.std.
    """
    from cgpdg.tables.io.writer import write_table
    from cgpdg.tables.partitions import Stream

    common.check_table_output(output, table)
    opened = open_dynamic_model(model)
    rows, by = open_streamed_steps(table, by, opened, stream)
    found = opened.filter(rows, by, **_options(order, no_order, known, max_gaussians, unknown))
    write_table(found if isinstance(rows, Stream) else found.to_frame(), output)


def smooth(
    model: common.ModelArgument,
    table: StepTable,
    output: common.OutputOption = None,
    by: By = None,
    order: Order = None,
    no_order: NoOrder = False,
    known: Known = None,
    max_gaussians: MaxGaussians = None,
    unknown: common.UnknownOption = "error",
) -> None:
    """Write each variable at each step, given its whole sequence. The columns are those of filter."""
    from cgpdg.tables.io.writer import write_table

    opened, rows, by = _opened(model, table, by, output)
    write_table(opened.smooth(rows, by, **_options(order, no_order, known, max_gaussians, unknown)).to_frame(), output)


def decode(
    model: common.ModelArgument,
    table: StepTable,
    output: common.OutputOption = None,
    by: By = None,
    order: Order = None,
    no_order: NoOrder = False,
    known: Known = None,
    segments: Annotated[
        bool | None,
        typer.Option("--segments/--steps", help="A row for each run of a state (the default for FASTA), or each step."),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each state's smoothed probability to each step.")
    ] = False,
    max_gaussians: MaxGaussians = None,
    unknown: common.UnknownOption = "error",
) -> None:
    """Write the likeliest path of the hidden variables.

    Steps keep the table's cells as they were typed. A segment runs from step `start`, counted from 0, to just before
    `stop`.
    """
    import warnings

    import pyarrow as pa

    from cgpdg.cli import refilling
    from cgpdg.cli.step_columns import as_letters, path_labels
    from cgpdg.core.names import unused_column
    from cgpdg.tables.arrow import to_array, to_arrow
    from cgpdg.tables.files import held_values
    from cgpdg.tables.io.writer import write_table

    if segments and probabilities:
        raise DataError("--probabilities are for steps, not segments. Give one of the two options.")
    options = _options(order, no_order, known, max_gaussians, unknown)
    if segments or (segments is None and is_fasta(table) and not probabilities):
        opened, rows, by = _opened(model, table, by, output)
        write_table(opened.decode(rows, by, **options).segments(), output)
        return
    if is_fasta(table):
        opened, rows, by = _opened(model, table, by, output)
        values = kept = to_arrow(as_letters(rows.copy(), table))
    else:
        common.check_table_output(output, table)
        opened = open_dynamic_model(model)
        source = common.open_source(table, with_inputs(opened))
        rows = values = held_values(source, as_typed=True)
        kept = pa.concat_tables(refilling.refilled(source, refilling.parts_of(source, rows), output))
    decoding = opened.decode(rows, by, **options)
    labels = path_labels(opened, values, table)
    added = {label: decoding[name] for name, label in labels.items()}
    if probabilities:
        with warnings.catch_warnings(action="ignore", category=Notice):  # decode has given each already
            smoothed = opened.smooth(rows, by, **options)
        for name in filter(opened.template.n_states, labels):
            answer = smoothed[name] if name in opened.variables else smoothed.state
            added |= {unused_column(f"{labels[name]}={s}", kept.column_names): answer[s] for s in answer.states}
    for label, cells in added.items():
        kept = kept.append_column(label, to_array(cells))
    write_table([kept], output)


def forecast(
    model: common.ModelArgument,
    table: StepTable,
    steps: Annotated[
        int | None, typer.Option("--steps", "-n", min=1, metavar="N", help="How far ahead: 1, or as far as the inputs.")
    ] = None,
    output: common.OutputOption = None,
    by: By = None,
    order: Order = None,
    no_order: NoOrder = False,
    inputs: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of the inputs of the steps to come.")
    ] = None,
    quantile: Annotated[
        list[float] | None,
        typer.Option(min=0, max=1, metavar="Q", help="Add this quantile of each number, as Y.q0.95."),
    ] = None,
    known: Known = None,
    max_gaussians: MaxGaussians = None,
    unknown: common.UnknownOption = "error",
) -> None:
    """Write each variable in the steps after each sequence. The columns are those of filter."""
    from cgpdg.cli.step_columns import with_plain_dates
    from cgpdg.tables.io.writer import write_table

    future = None if inputs is None else open_steps(inputs, None, open_dynamic_model(model))[0]
    opened, rows, by = _opened(model, table, by, output)
    ahead = opened.forecast(rows, steps, by, inputs=future, **_options(order, no_order, known, max_gaussians, unknown))
    numbers = [name for name in opened.template.variables if not opened.template.n_states(name)]
    quantiles = {f"{name}.q{q:g}": ahead[name].quantile(q) for name in numbers for q in quantile or ()}
    write_table(with_plain_dates(ahead.to_frame()).assign(**quantiles), output)


def impute(
    model: common.ModelArgument,
    table: StepTable,
    output: common.OutputOption = None,
    by: By = None,
    order: Order = None,
    no_order: NoOrder = False,
    joint: Annotated[bool, typer.Option("--joint", help="Fill the cells from the likeliest path.")] = False,
    random: Annotated[bool, typer.Option("--random", help="Fill each sequence with one exact draw.")] = False,
    seed: common.SeedOption = None,
    known: Known = None,
    max_gaussians: MaxGaussians = None,
    unknown: common.UnknownOption = "error",
) -> None:
    """Fill each missing cell by its mode or mean, given its whole sequence. All else stays as it was typed."""
    from cgpdg.cli import refilling
    from cgpdg.cli.step_columns import as_letters
    from cgpdg.tables.files import held_values
    from cgpdg.tables.io.writer import write_table

    options = _options(order, no_order, known, max_gaussians, unknown)
    options |= {"joint": joint, "random": random, "seed": seed}
    if is_fasta(table):
        opened, rows, by = _opened(model, table, by, output)
        write_table(as_letters(opened.impute(rows, by, **options), table), output)
        return
    opened = open_dynamic_model(model)
    source = common.open_source(table, with_inputs(opened))
    refilling.check_output(source, table, output)
    filled = opened.impute(held_values(source, as_typed=True), by, **options)
    refilling.write_filled(source, refilling.parts_of(source, filled), output)


def sample(
    model: common.ModelArgument,
    n: Annotated[
        int | None, typer.Option("--steps", "-n", min=0, metavar="N", help="A sequence's length: 100, or as --given.")
    ] = None,
    sequences: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Draw N, numbered in a first column.")
    ] = None,
    table: Annotated[
        str | None, typer.Option("--given", metavar="FILE", help="A table of the first steps, with any inputs.")
    ] = None,
    output: common.OutputOption = None,
    by: By = None,
    order: Order = None,
    no_order: NoOrder = False,
    seed: common.SeedOption = None,
    max_gaussians: MaxGaussians = None,
) -> None:
    """Write random steps, with their hidden variables."""
    from cgpdg.tables.io.writer import write_table

    if table is None:
        if by or order or no_order:
            raise DataError("--by and --order describe a table. Name it with --given.")
        drawn = open_dynamic_model(model).sample(_DEFAULT_LENGTH if n is None else n, seed, sequences=sequences)
    else:
        opened, rows, by = _opened(model, table, by, output)
        options = _options(order, no_order, None, max_gaussians, "error")
        drawn = opened.sample(n, seed, sequences=sequences, given=rows, by=by, **options)
    write_table(drawn, output)


def _opened(model: str, table: str, by: str | None, output: Path | None) -> tuple[Any, Any, str | None]:
    common.check_table_output(output, table)
    opened = open_dynamic_model(model)
    return opened, *open_steps(table, by, opened)


def _options(
    order: str | None, no_order: bool, known: str | None, max_gaussians: int | None, unknown: str
) -> dict[str, Any]:
    return {"order": order_of(order, no_order), "known": known, "max_gaussians": max_gaussians, "unknown": unknown}
