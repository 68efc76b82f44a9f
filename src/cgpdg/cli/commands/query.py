"""`cgpdg query`: the posteriors of one case."""

import json
import math
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from cgpdg.cli import common
from cgpdg.cli.terminal import aligned, printable
from cgpdg.cli.words import listed_names, parse_evidence, plain_evidence
from cgpdg.core.accuracy import TOLERANCE
from cgpdg.core.errors import DataError, Notice, notify

_BAR = 30
_FEW_DRAWS = 100


def command(
    model: common.ModelArgument,
    evidence: common.EvidenceArgument = None,
    target: Annotated[
        list[str] | None,
        typer.Option("--target", "-t", metavar="NAMES", help="Show only these variables: A,B."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, at full precision.")] = False,
    do: Annotated[
        list[str] | None,
        typer.Option("--do", metavar="NAME=VALUE", help="Set a network's variable from outside. May be repeated."),
    ] = None,
    assume_causal: Annotated[
        bool, typer.Option("--assume-causal", help="Allow --do on a network whose arcs were learned.")
    ] = False,
    most_probable: Annotated[
        bool,
        typer.Option("--most-probable", help="Show the likeliest configuration of the targets, not each posterior."),
    ] = False,
    estimate: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Approximate, from N weighted draws, with standard errors."),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="X", help="The error allowed in a probability that is not exact. By default, 0.001."),
    ] = None,
    seed: common.SeedOption = None,
) -> None:
    """Show the posterior of every variable, given the evidence."""
    import cgpdg

    if most_probable and estimate:
        raise DataError("--most-probable is exact, and cannot be estimated. Give only one of it and --estimate.")
    if tolerance is not None and (most_probable or estimate):
        raise DataError(
            "--tolerance is for posteriors that are integrated. Drop it, or --most-probable and --estimate."
        )
    joint: Any = common.open_joint_model(model)
    interventions = _interventions(joint, do or [])
    if interventions:
        if not isinstance(joint, cgpdg.Network):
            raise DataError(f"--do needs the arcs of a Bayesian network, and {model} is a {type(joint).__name__}.")
        joint = joint.do(interventions, assume_causal=assume_causal)
    given = parse_evidence(joint, evidence)
    names = listed_names(target, joint.variables) or list(joint.variables)
    result: dict[str, Any] = {"given": plain_evidence(joint, given)}
    if interventions:
        result["do"] = _with_dates(joint, interventions)
    if most_probable:
        result["most_probable"] = _with_dates(joint, joint.most_probable(given, names))
    elif estimate:
        result |= _estimated(cgpdg.likelihood_weighting(joint, given, n=estimate, seed=seed), names)
    else:
        posterior = joint.query(given, tolerance=TOLERANCE if tolerance is None else tolerance)
        answers = {name: _answer(posterior[name]) for name in names}
        result |= {"log_evidence": posterior.log_evidence, "error": posterior.error, "variables": answers}
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print(printable("\n".join(_lines(result))))


def _interventions(model: Any, words: list[str]) -> dict[str, Any]:
    from cgpdg.core.evidence import Between, Likelihood, OneOf
    from cgpdg.tables.evidence_syntax import evidence_text

    interventions: dict[str, Any] = parse_evidence(model, words)
    for name, value in interventions.items():
        if isinstance(value, OneOf | Between):
            typed = evidence_text(model.variables[name], value)
            raise DataError(f"--do cannot set {name!r} to {typed}. Give one value, or each state's weight.")
        if isinstance(value, Likelihood):
            interventions[name] = dict(value.weights)
    return interventions


def _with_dates(model: Any, values: dict[str, Any]) -> dict[str, Any]:
    from cgpdg.core.dates import given_date_text
    from cgpdg.core.variables import has_dates

    dated = {name: model.variables[name] for name in values if has_dates(model.variables[name])}
    return values | {name: given_date_text(float(own.snap(values[name]))) for name, own in dated.items()}


def _answer(answer: Any) -> dict[str, Any]:
    from cgpdg.core.dates import date_text
    from cgpdg.inference.answers import DiscreteAnswer
    from cgpdg.inference.posterior import PERCENTILES

    if isinstance(answer, DiscreteAnswer):
        return {"states": answer.states, "probabilities": answer.probabilities.tolist()}
    values = answer.quantile([percent / 100 for percent in PERCENTILES]).tolist() if answer.std else None
    percentiles = dict(zip(map(str, PERCENTILES), values or [answer.mean] * len(PERCENTILES), strict=True))
    if answer.variable.dates:
        dates = {level: date_text(days, answer.variable.step) for level, days in percentiles.items()}
        return {"mean": date_text(answer.mean, answer.variable.step), "std": answer.std, "percentiles": dates}
    return {"mean": answer.mean, "variance": answer.variance, "std": answer.std, "percentiles": percentiles}


def _estimated(estimate: Any, names: list[str]) -> dict[str, Any]:
    import numpy as np

    if (worth := estimate.effective_sample_size) < _FEW_DRAWS:
        notify(Notice(f"The draws are worth only {worth:.3g} independent ones, which is too few to trust. Draw more."))
    errors = {name: np.asarray(estimate.standard_error(name)).tolist() for name in names}
    answers = {name: _answer(estimate[name]) | {"standard_error": errors[name]} for name in names}
    return {"log_evidence": estimate.log_evidence, "effective_sample_size": worth, "variables": answers}


def _lines(result: dict[str, Any]) -> Iterator[str]:
    for key in ("do", "given"):
        if result.get(key):
            yield f"{key.title()} " + ", ".join(f"{name}={value}" for name, value in result[key].items())
    if result["given"] and "log_evidence" in result:
        yield f"Log evidence {result['log_evidence']:.7g}"
    if "effective_sample_size" in result:
        yield f"Estimated, with an effective sample size of {result['effective_sample_size']:,.0f}"
    if result.get("error"):
        yield f"Integrated, with an error of at most about {result['error']:.1g} in any probability"
    if result["given"] or "do" in result or "effective_sample_size" in result or result.get("error"):
        yield ""
    answers = result.get("variables") or result["most_probable"]
    if "most_probable" in result:
        yield from aligned([(name, f"{x:.10g}" if isinstance(x, float) else str(x)) for name, x in answers.items()])
        return
    state_width = max((len(str(state)) for answer in answers.values() for state in answer.get("states", ())), default=0)
    texts = {name: _states(own, state_width) if "states" in own else _numbers(own) for name, own in answers.items()}
    yield from aligned([("" if i else name, text) for name, own in texts.items() for i, text in enumerate(own)])


def _states(answer: dict[str, Any], width: int) -> Iterator[str]:
    block = "█" if "utf" in (sys.stdout.encoding or "").lower() else "#"
    for i, (state, probability) in enumerate(zip(answer["states"], answer["probabilities"], strict=True)):
        number = f"{probability:.1e}" if 0 < probability < 1e-4 else f"{probability:.4f}"  # rare is not impossible
        error = f" ± {answer['standard_error'][i]:.4f}" if "standard_error" in answer else ""
        yield f"{state!s:{width}}  {number:7}{error} {block * round(_BAR * probability)}"


def _numbers(answer: dict[str, Any]) -> Iterator[str]:
    mean = answer["mean"]
    std = answer["std"]
    if isinstance(mean, str):
        yield f"mean {mean}, std {std:.5g} days"
        yield from [", ".join(f"{level}% {day}" for level, day in answer["percentiles"].items())] * bool(std)
        return
    # A mean far from 0 needs more digits before those that its spread can move.
    digits = 6 + max(0, math.ceil(math.log10(abs(mean)) - math.log10(std)) - 2) if mean and std else 10
    error = f" ± {answer['standard_error']:.2g}" if "standard_error" in answer else ""
    yield f"mean {mean:.{min(digits, 15)}g}{error}, std {std:.5g}"
    if std:
        yield ", ".join(f"{level}% {x:.{min(digits - 2, 15)}g}" for level, x in answer["percentiles"].items())
