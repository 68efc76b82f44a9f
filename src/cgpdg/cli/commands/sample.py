"""`cgpdg sample`: random rows from a model."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from cgpdg.cli import common
from cgpdg.cli.words import parse_evidence
from cgpdg.core.errors import DataError


def command(
    model: common.ModelArgument,
    evidence: common.EvidenceArgument = None,
    n: Annotated[int, typer.Option("--rows", "-n", min=0, metavar="N", help="How many rows to draw.")] = 10,
    output: common.OutputOption = None,
    seed: common.SeedOption = None,
) -> None:
    """Draw exact, independent rows, given any evidence. From a hidden Markov model, draw one sequence."""
    from cgpdg.cli.streaming import rows_at_once, showing
    from cgpdg.decision.diagram import InfluenceDiagram
    from cgpdg.inference.model import Model
    from cgpdg.tables.io.writer import write_table
    from cgpdg.tables.partitions import part_seed

    opened = common.open_model(model)
    if evidence and evidence[0].isdecimal():
        raise DataError(f"{evidence[0]!r} is not evidence. For so many rows, write -n {evidence[0]}.")
    if isinstance(opened, InfluenceDiagram):
        opened = opened.solve(parse_evidence(opened, evidence)).network
    if not isinstance(opened, Model):
        if evidence:
            raise DataError("A sequence is drawn without evidence. Leave it out.")
        write_table(opened.sample(n, seed=seed), output)
        return
    given = parse_evidence(opened, evidence)
    length = rows_at_once(len(opened.variables))

    def frames() -> Iterator[Any]:
        with showing("Sampling", output, n) as update:
            for start in range(0, max(n, 1), length):
                yield opened.sample(min(length, n - start), given, part_seed(seed, start) if start else seed)
                update(start + length)

    write_table(frames(), output)
