"""`cgpdg report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cgpdg.cli import common
from cgpdg.cli.terminal import progress
from cgpdg.cli.words import listed_names, parse_evidence

if TYPE_CHECKING:
    import pandas as pd

    from cgpdg.inference.model import Model


def command(
    model: common.ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The .html file to write.")],
    evidence: common.EvidenceArgument = None,
    target: Annotated[
        list[str] | None,
        typer.Option("--target", "-t", metavar="NAMES", help="Explain A,B. By default, those that moved most."),
    ] = None,
    table: Annotated[str | None, typer.Option(metavar="FILE", help="Rows to check the model against.")] = None,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The heading. By default, the model's name.")
    ] = None,
    seed: common.SeedOption = 0,
    unknown: common.UnknownOption = "error",
) -> None:
    """Write one page about a model, a case and a table, which opens with no Python and no network."""
    from cgpdg.decision.diagram import InfluenceDiagram
    from cgpdg.view.html_report import check_report_path, write_report

    check_report_path(output)
    opened = common.open_model(model)
    if not isinstance(opened, InfluenceDiagram):
        opened = common.as_joint_model(opened, model)
    given = parse_evidence(opened, evidence)
    targets = listed_names(target, opened.variables)
    with progress("Writing the report"):
        rows = None if table is None else _numbered_rows(table, opened)
        write_report(
            opened, output,
            given=given, targets=targets, rows=rows, title=title or Path(model).name, seed=seed, unknown=unknown,
        )  # fmt: skip


def _numbered_rows(table: str, model: "Model") -> "pd.DataFrame":
    """The rows, each named by its place in the file."""
    import pandas as pd

    from cgpdg.tables.files import read_source

    source = common.open_source(table, model)
    rows = read_source(source)
    return rows.set_axis(pd.Index(source.places(range(len(rows))), name=source.unit)) if len(rows) else rows
