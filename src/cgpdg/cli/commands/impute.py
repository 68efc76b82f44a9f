"""`cgpdg impute`: a table with its missing cells filled."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Annotated, Any

import typer

from cgpdg.cli import common
from cgpdg.cli.terminal import progress
from cgpdg.core.errors import DataError
from cgpdg.core.file_access import check_writable


def command(
    table: common.TableArgument,
    model: common.ModelOption = None,
    output: common.OutputOption = None,
    draws: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Write the table N times, filled at random, with a first column 'draw'."),
    ] = None,
    joint: Annotated[bool, typer.Option("--joint", help="Fill each row with its likeliest states together.")] = False,
    seed: common.SeedOption = None,
    unknown: common.UnknownOption = "error",
) -> None:
    """Fill a table's missing cells, each by its posterior mode or mean. All else stays as it was typed."""
    import pyarrow as pa

    import cgpdg
    from cgpdg.cli import refilling
    from cgpdg.cli.streaming import Passage
    from cgpdg.inference.answer_layout import AnswerLayout
    from cgpdg.inference.imputation import filled_table
    from cgpdg.inference.model import Model
    from cgpdg.learning.imputation.multiple import Imputation, imputations, starting_model
    from cgpdg.tables.files import read_source, stream_source
    from cgpdg.tables.io.writer import write_table
    from cgpdg.tables.partitions import part_seed

    if draws and joint:
        raise DataError("--draws fills cells at random, and --joint with their mode. Give only one of them.")
    if output is not None:
        check_writable(output)
    filler: Model | None = None if model is None else common.open_joint_model(model)
    source = common.open_source(table, filler)
    if draws:
        common.check_table_output(output, table)
    else:
        refilling.check_output(source, table, output)
    if draws and "draw" in source.names:
        raise DataError(f"{table} already has a column named 'draw'. Rename it.")
    chains = None
    if filler is None:
        with progress("Learning a model") as update:
            if draws:
                whole = read_source(source)
                filler = starting_model(whole, seed or 0)
                chains = imputations(filler, filler.coded_table(whole).coded(), draws, seed)
            else:
                filler = cgpdg.learn(
                    stream_source(source), seed or 0, hide_rows=False, progress=lambda note: update(note=note)
                )
        source = common.reopen_source(source, filler)
    if refilling.kept_text(source, output) is None:
        source.survey(source.batches(), as_typed=True)
    parts = count()
    n_filled = 0

    def fill(drawn: Imputation | None, rows: pa.Table) -> Any:
        nonlocal n_filled
        if source.gappy:
            rows = filler.coded_table(rows, unknown).widened(source.gappy)  # a late gap needs its type from the start
        if drawn:
            n_filled += len(rows)
            return filled_table(filler.coded_table(rows, unknown), drawn.fills(n_filled - len(rows), len(rows)))
        part = part_seed(seed, next(parts)) if draws else None
        return filler.impute(rows, unknown=unknown, joint=joint, random=bool(draws), seed=part)

    def filled(description: str) -> Iterator[refilling.Filled]:
        nonlocal n_filled
        n_filled = 0
        job = partial(fill, next(chains) if chains else None)
        passage = Passage(source, job, len(source.names) + AnswerLayout(filler.variables).height)
        for batch, values in passage.batches(description, output):
            yield batch, values, pa.concat_tables(passage.results(values))

    def tables(n_draws: int) -> Iterator[pa.Table]:
        for draw in range(1, n_draws + 1):
            for rows in refilling.refilled(source, filled(f"Draw {draw} of {n_draws}"), output):
                yield rows.add_column(0, "draw", pa.repeat(draw, len(rows)))

    if draws:
        write_table(tables(draws), output, separator=refilling.own_separator(source, output))
    else:
        refilling.write_filled(source, filled("Imputing"), output)
