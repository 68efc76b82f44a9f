"""`cgpdg info`: what a model holds, and how large it is."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cgpdg.cli import common
from cgpdg.cli.terminal import aligned, printable
from cgpdg.cli.words import continuous_text
from cgpdg.core.errors import listing

if TYPE_CHECKING:
    from cgpdg.inference.base import BaseModel
    from cgpdg.sequence.template import Template


def command(
    model: common.ModelArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every state.")] = False,
) -> None:
    """Describe a model: its size, how it was fitted, and its variables. A network is not compiled."""
    from cgpdg.core.limits import in_units, memory_limit

    opened = common.open_model(model)
    facts = _facts(opened)
    variables = {name: _about(opened, name) for name in _variables(opened)}
    if as_json:
        print(json.dumps(facts | {"variables": variables}, indent=2))
        return
    if memory := facts.get("estimated_memory"):
        past = f", past the limit of {in_units(memory_limit())}; evidence may bring it under"
        facts["estimated_memory"] = in_units(memory) + past * (memory > memory_limit())
    _print({key.replace("_", " ").capitalize(): _shown(value) for key, value in facts.items()})
    print()
    _print({name: _described(about, _variables(opened)[name]) for name, about in variables.items()})


def _facts(model: "BaseModel") -> dict[str, Any]:
    facts: dict[str, Any] = {"kind": type(model).__name__, **model.sizes()}
    if (report := model.report) is not None:
        if report.n_rows:
            facts |= {"fitted_to_rows": report.n_rows, "converged": report.converged}
        facts |= {name: score for name, score in report.scores.items() if math.isfinite(score)}
        if report.left_out:
            facts["left_out"] = dict(report.left_out)
    return facts


def _template(model: "BaseModel") -> "Template | None":
    """The step of a dynamic network, but for an HMM, whose columns all follow its state."""
    from cgpdg.formats.slices import is_dynamic

    return model.template if is_dynamic(model) and model.variables == model.template.variables else None


def _variables(model: "BaseModel") -> Mapping[str, Any]:
    return template.columns if (template := _template(model)) else model.variables


def _about(model: "BaseModel", name: str) -> dict[str, Any]:
    from cgpdg.core.variables import Discrete
    from cgpdg.decision.diagram import InfluenceDiagram
    from cgpdg.network.bayesian import Network

    variable = _variables(model)[name]
    if isinstance(variable, Discrete):
        about: dict[str, Any] = {"kind": "discrete", "states": variable.states}
    else:
        ends = {"low": variable.low, "high": variable.high, "step": variable.step or math.inf}
        about = {"kind": "continuous"} | {key: value for key, value in ends.items() if math.isfinite(value)}
        about |= {"dates": variable.dates} if variable.dates else {}
    if isinstance(model, InfluenceDiagram):
        kind = "decision" if name in model.decisions else "utility" if name in model.utilities else about["kind"]
        return about | {"kind": kind, "parents": model.known(name) if kind == "decision" else model.dag.parents(name)}
    if template := _template(model):
        if name in template.inputs:
            return about | {"role": "input"}
        role = {"role": "static"} if name in template.static else {}
        return about | role | {"parents": list(template.of(name)[-1].distribution.parents)}
    return about | ({"parents": model.dag.parents(name)} if isinstance(model, Network) else {})


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return "; ".join(f"{name} ({reason})" for name, reason in value.items())
    if isinstance(value, int | float):
        return f"{int(value):,}" if abs(value) < 1e15 and value % 1 == 0 else f"{value:,.7g}"
    return str(value)


def _described(about: dict[str, Any], variable: Any) -> str:
    values = listing(about["states"]) if "states" in about else continuous_text(variable)
    values = {"decision": f"decision: {values}", "utility": "utility"}.get(about["kind"], values)
    values = f"{about['role']}: {values}" if "role" in about else values
    return values + (f"  (given {', '.join(about['parents'])})" if about.get("parents") else "")


def _print(rows: dict[str, str]) -> None:
    print(printable("\n".join(aligned(rows.items()))))
