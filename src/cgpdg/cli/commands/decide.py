"""`cgpdg decide`: an influence diagram's best policies, or the best option for each row of a table."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cgpdg.cli import common
from cgpdg.cli.terminal import aligned, printable, progress
from cgpdg.cli.words import listed_names, parse_evidence
from cgpdg.core.errors import DataError, listing

if TYPE_CHECKING:
    from cgpdg.decision.solution import Solution

_MOST_ROWS = 40  # of one policy, on a screen


def command(
    model: common.ModelArgument,
    evidence: common.EvidenceArgument = None,
    table: Annotated[
        str | None, typer.Option(metavar="FILE", help="Cases to decide: write each option's expected utility for each.")
    ] = None,
    decision: Annotated[
        str | None,
        typer.Option("--decision", "-d", metavar="NAME", help="The decision for --table or --value-of, of several."),
    ] = None,
    output: common.OutputOption = None,
    value_of: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Also print what it is worth to know each of A,B first.")
    ] = None,
    risk: Annotated[bool, typer.Option("--risk", help="Also print the utility's std and quantiles.")] = False,
    network: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the network that has the policies in place.")
    ] = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a search under limited memory may take.")
    ] = 30.0,
    best_found: Annotated[
        bool, typer.Option("--best-found", help="When the time is up, give the best policies so far, and a bound.")
    ] = False,
    unknown: common.UnknownOption = "error",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every row of each policy.")] = False,
) -> None:
    """Find the best policy for each decision of an influence diagram, and their expected utility."""
    import cgpdg

    common.check_table_output(output, table)
    diagram = common.open_model(model)
    if not isinstance(diagram, cgpdg.InfluenceDiagram):
        raise DataError(f"{model} has no decisions or utilities. Use 'cgpdg query' with it, or try 'cgpdg decide oil'.")
    names = listed_names([decision] if decision else [], diagram.decisions, "decision")
    chosen = names[0] if names else None
    if table is not None:
        if evidence or value_of or risk or network or as_json:
            raise DataError("With --table, each row is a case and the answer is a table. Give no evidence or report.")
        if chosen is None and len(diagram.decisions) != 1:
            raise DataError(f"Name the decision with --decision. The diagram's are {listing(diagram.decisions)}.")
        from cgpdg.cli.streaming import write_answers

        def decided(rows: Any) -> Any:
            return diagram.decide(rows, chosen, unknown=unknown, time_limit=time_limit, best_found=best_found)

        n_options = len(diagram.options(chosen or diagram.decisions[0]))
        write_answers(common.open_source(table, diagram), table, decided, 1 + n_options, "Deciding", output)
        return
    if output is not None:
        raise DataError("--output is for the answers to --table. To keep the policies, use --json or --network.")
    given = parse_evidence(diagram, evidence)
    observed = listed_names(value_of, diagram.observable)
    with progress("Solving"):
        solution = diagram.solve(given, time_limit=time_limit, best_found=best_found)
        facts: dict[str, Any] = {"expected_utility": solution.expected_utility}
        if not solution.is_optimal:
            facts["bound"] = solution.bound
        if risk:
            levels = {"5%": 0.05, "50%": 0.5, "95%": 0.95}
            facts["std"] = solution.utility.std
            facts["quantiles"] = {label: solution.utility.quantile(level) for label, level in levels.items()}
        if observed:
            facts["value_of"] = {
                name: diagram.value_of_information(name, chosen, given, time_limit=time_limit) for name in observed
            }
    if network is not None:
        cgpdg.save(solution.network, network)
    if as_json:
        print(
            json.dumps(facts | {"policies": {name: _records(solution, name) for name in solution.policies}}, indent=2)
        )
    else:
        _print(solution, facts)


def _records(solution: "Solution", name: str) -> list[dict[str, Any]]:
    from cgpdg.decision.policy_rules import rules_of

    return [rule._asdict() for rule in rules_of(solution, name)[0]]


def _print(solution: "Solution", facts: dict[str, Any]) -> None:
    from cgpdg.decision.policy_rules import rules_of

    lines = [f"Expected utility: {facts['expected_utility']:.7g}"]
    if "bound" in facts:
        lines.append(f"These policies are not proved the best. None are worth more than {facts['bound']:.7g}.")
    if "std" in facts:
        quantiles = ", ".join(f"{label} {value:.7g}" for label, value in facts["quantiles"].items())
        lines.append(f"Standard deviation: {facts['std']:.7g}. Quantiles: {quantiles}")
    lines += [f"Value of knowing {name}: {value:.7g}" for name, value in facts.get("value_of", {}).items()]
    for name in (name for name in solution.policies if name not in solution.given):
        rules, n_rules = rules_of(solution, name, _MOST_ROWS)
        if not rules[0].given:
            lines += ["", f"{name}: {rules[0].option}"]
            continue
        rows = [[*rules[0].given, name, "probability"]]
        rows += [[*map(str, rule.given.values()), str(rule.option), f"{rule.probability:.4g}"] for rule in rules]
        lines += ["", f"{name}:", *("  " + line for line in aligned(rows))]
        if n_rules > len(rules):
            lines.append(f"  and {n_rules - len(rules):,} rarer cases, which --json lists")
    print(printable("\n".join(lines)))
