"""`cgpdg sensitivity`: which parameters an answer depends on most."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cgpdg.cli import common
from cgpdg.cli.terminal import printable
from cgpdg.cli.words import parse_evidence, variable_name


def command(
    model: common.ModelArgument,
    evidence: common.EvidenceArgument = None,
    target: Annotated[
        list[str] | None,
        typer.Option(
            "--target",
            "-t",
            metavar="NAME[=STATE]",
            help="The event whose probability is the answer, or a continuous variable for its mean. A diagram's "
            "answer is its expected utility.",
        ),
    ] = None,
    share: Annotated[float, typer.Option(help="The share of itself by which each parameter moves.")] = 0.1,
    to: Annotated[
        float | None, typer.Option(metavar="VALUE", help="Show the single changes that bring the answer to this value.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The largest error of an answer that must be integrated.", show_default=False)
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many parameters to show.")] = 10,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write every parameter to a table, or draw a .svg, .png or .pdf."
        ),
    ] = None,
) -> None:
    """Rank a model's parameters by how far each moves an answer."""
    import cgpdg
    from cgpdg.analysis.sensitivity.one_way import by_swing
    from cgpdg.tables.files import write_table

    is_drawn = output is not None and output.suffix.lower() in (".svg", ".png", ".pdf")
    if is_drawn and to is not None:
        raise cgpdg.DataError("--to gives a table, and no tornado. Write it to a .csv, or drop --to.")
    opened = common.open_model(model)
    given = parse_evidence(opened, evidence)
    asked: Any = None
    if target:
        is_name = len(target) == 1 and ("=" not in target[0] or target[0] in opened.variables)
        asked = variable_name(opened, target[0]) if is_name else parse_evidence(opened, target)
    if to is None:
        frame = by_swing(cgpdg.sensitivity(opened, asked, given, share=share, tolerance=tolerance))
        answer = f"{frame.attrs['description']} is {frame.attrs['answer']:.6g}"
        title = f"{answer}. Each parameter moves by {share:.0%} of itself."
    else:
        frame = cgpdg.parameter_changes(opened, asked, given, to=to, tolerance=tolerance)
        title = f"{len(frame):,} parameters could each bring the answer to {to:g}."
    if output is None:
        shown = frame.head(top).to_string(index=False, float_format="{:.6g}".format) if len(frame) else ""
        print(printable(f"{title[0].upper()}{title[1:]}\n\n{shown}".rstrip()))
    elif is_drawn:
        cgpdg.plot(frame, output)
    else:
        write_table(frame, output)
