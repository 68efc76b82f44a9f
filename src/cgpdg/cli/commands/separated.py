"""`cgpdg separated`: whether a network's graph separates two sets of variables."""

import json
from typing import Annotated, Any

import typer

from cgpdg.cli import common
from cgpdg.cli.terminal import printable
from cgpdg.cli.words import listed_names
from cgpdg.core.errors import DataError


def command(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A network's file, an example's name, or a string like '[A][B|A]'.")
    ],
    xs: Annotated[str, typer.Argument(metavar="X", help="A variable, or several with commas between.")],
    ys: Annotated[str, typer.Argument(metavar="Y", help="The same, for the other side.")],
    given: Annotated[
        list[str] | None,
        typer.Option("--given", "-g", metavar="NAMES", help="The observed variables. May be repeated."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say whether the graph alone makes X and Y independent. If not, show a trail and a set that would."""
    import cgpdg

    graph = cgpdg.DAG.from_model_string(model) if common.is_model_string(model) else common.open_model(model)
    if not isinstance(graph, cgpdg.DAG | cgpdg.Network | cgpdg.MarkovNetwork):
        raise DataError(f"Separation needs a Bayesian or Markov network, and {model} is a {type(graph).__name__}.")
    known = graph.nodes if isinstance(graph, cgpdg.DAG) else graph.variables
    first, second, seen = (listed_names(words, known) for words in ([xs], [ys], given))
    result: dict[str, Any] = {"xs": first, "ys": second, "given": seen}
    if isinstance(graph, cgpdg.MarkovNetwork):
        result["separated"] = graph.separated(first, second, seen)
    else:
        dag = graph if isinstance(graph, cgpdg.DAG) else graph.dag
        trail = dag.active_trail(first, second, seen)
        separator = dag.minimal_separator(first, second, known)
        result["separated"] = trail is None
        result["active_trail"] = trail and {"nodes": trail.nodes, "text": str(trail)}
        result["minimal_separator"] = None if separator is None else [name for name in known if name in separator]
    print(json.dumps(result, indent=2) if as_json else printable(_text(result)))


def _text(result: dict[str, Any]) -> str:
    xs, ys, given = (", ".join(result[key]) for key in ("xs", "ys", "given"))
    verdict = "Yes: the graph separates" if result["separated"] else "No: the graph does not separate"
    lines = [f"{verdict} {xs} from {ys} given {given or 'nothing'}."]
    if trail := result.get("active_trail"):
        separator = result["minimal_separator"]
        lines.append(f"An active trail: {trail['text']}")
        if separator is None:
            lines.append("No set of variables separates them.")
        else:
            lines.append(f"They are separated given {', '.join(separator) or 'nothing'}.")
    return "\n".join(lines)
