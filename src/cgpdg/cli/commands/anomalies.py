"""`cgpdg anomalies`: a table's most surprising rows."""

from typing import Annotated

import typer

from cgpdg.cli import common
from cgpdg.cli.terminal import progress
from cgpdg.core.errors import DataError


def command(
    table: common.TableArgument,
    model: common.ModelOption = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="How many rows to list. 0 lists all.")] = 20,
    output: common.OutputOption = None,
    seed: common.SeedOption = 0,
    unknown: common.UnknownOption = "error",
) -> None:
    """List the most surprising rows: each one's place in the file, its score, the cells to blame, and the row."""
    import pandas as pd

    from cgpdg.analysis.anomalies import anomalies
    from cgpdg.tables.files import read_source, stream_source
    from cgpdg.tables.io.writer import write_table
    from cgpdg.tables.partitions import map_partitions

    common.check_table_output(output, table)
    judge = None if model is None else common.open_joint_model(model)
    source = common.open_source(table, judge)
    parts = list[pd.DataFrame]()
    # The table's own columns give way, so that scripts can rely on these names.
    names = {name: f"{name} (table)" for name in (source.unit, "score", "cells")}

    def scored(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([anomalies(rows, judge, seed=seed, unknown=unknown), rows.rename(columns=names)], axis=1)

    with progress("Looking for anomalies"):
        for part in map_partitions(scored, read_source(source) if judge is None else stream_source(source)):
            parts = [pd.concat([*parts, part]).nlargest(top, "score")] if top else [*parts, part]
    if not parts:
        raise DataError(f"{table} has no rows. Give at least one.")
    ranked = pd.concat(parts).sort_index()
    ranked.insert(0, source.unit, source.places(ranked.index.tolist()))
    write_table(ranked.sort_values("score", ascending=False, kind="stable"), output)
