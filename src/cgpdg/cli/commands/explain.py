"""`cgpdg explain`: which evidence moves a target, and what to observe next."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from cgpdg.cli import common
from cgpdg.cli.terminal import printable, progress
from cgpdg.cli.words import listed_names, parse_evidence, plain_evidence, variable_name
from cgpdg.core.errors import DataError


def command(
    model: common.ModelArgument,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The variable to explain.")],
    evidence: common.EvidenceArgument = None,
    candidate: Annotated[
        list[str] | None,
        typer.Option("--candidate", "-c", metavar="NAMES", help="Rank only these unobserved variables: A,B."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON. Infinite information is null.")] = False,
) -> None:
    """Rank the evidence by its effect on a target, and the unobserved variables by what they would tell."""
    from cgpdg.analysis.explanation import rank_evidence, rank_unobserved
    from cgpdg.tables.evidence_syntax import evidence_text

    joint = common.open_joint_model(model)
    if "=" in target and target not in joint.variables:
        raise DataError(f"{target!r} looks like evidence. Name the target first: cgpdg explain MODEL TARGET {target}")
    name = variable_name(joint, target)
    given = parse_evidence(joint, evidence)
    candidates = listed_names(candidate, joint.variables) or None
    with progress("Ranking"):
        effects = rank_evidence(joint, name, given)
        gains = rank_unobserved(joint, name, given, candidates)
    if as_json:
        values = plain_evidence(joint, given)
        result = {
            "target": name,
            "evidence": [each._asdict() | {"value": values[each.name]} for each in effects],
            "unobserved": [{"name": gain.name, "bits": gain.bits if gain.bits < math.inf else None} for gain in gains],
        }
        print(json.dumps(result, indent=2))
        return
    found = [
        (f"{each.name}={evidence_text(joint.variables[each.name], each.value)}", each.effect, each.alone)
        for each in effects
    ]
    lines = [
        repr(joint.query(given)[name]),
        *_table(["Evidence", "Effect", "Alone"], found),
        *_table(["Unobserved", "Bits"], list(gains)),
    ]
    print(printable("\n".join(lines)))


def _table(header: list[str], rows: "Sequence[tuple[str, *tuple[float, ...]]]") -> Iterator[str]:
    """A blank line, then the header and the rows, unless there are none."""
    cells = [header, *([label, *(f"{number:.4f}" for number in numbers)] for label, *numbers in rows)]
    width = max(len(row[0]) for row in cells)
    if rows:
        yield ""
        yield from (label.ljust(width) + "".join(cell.rjust(9) for cell in rest) for label, *rest in cells)
