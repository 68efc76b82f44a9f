"""`write_report`: one file about a model, a case and a table, to send to someone who has no Python."""

import os
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from cgpdg.analysis.explanation import rank_evidence
from cgpdg.core.arguments import generator
from cgpdg.core.errors import DataError, FileError, MissingExtraError, Notice, notify
from cgpdg.core.evidence import Given
from cgpdg.core.file_access import atomic_path, check_writable
from cgpdg.core.variables import known_name
from cgpdg.decision.diagram import TIME_LIMIT, InfluenceDiagram
from cgpdg.graph.mixture import Mixture
from cgpdg.inference.model import Model
from cgpdg.inference.variations import findings
from cgpdg.network.structure.statements import as_names
from cgpdg.tables.encoder import Unknown
from cgpdg.view import cards, markup, notebook, style
from cgpdg.view.beliefs import Beliefs
from cgpdg.view.choices import SolvedBeliefs
from cgpdg.view.drawing import plot
from cgpdg.view.markup import Html, section, tag
from cgpdg.view.policies import decision_sections
from cgpdg.view.table_checks import table_checks
from cgpdg.view.variable_graph import VariableGraph

_MOST_CARDS = 60
_MOST_EXPLAINED = 3  # variables, where the user names none
_MOST_FINDINGS = 10  # in one explanation
_MOST_GAINS = 5
_MOST_LISTED = 500  # variables in the table that is folded away
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{css}</style>
</head>
{body}
</html>
"""


def write_report(
    model: Model | InfluenceDiagram,
    path: str | os.PathLike[str],
    *,
    given: Given = None,
    targets: str | Iterable[str] | None = None,
    rows: Any = None,
    title: str = "Model",
    seed: int | None = 0,
    unknown: Unknown = "error",
) -> None:
    """Write one HTML file that opens with no server, no network and no script.

    Args:
        model: A network, a decision graph or a mixture. Or an influence diagram, whose best policies come first.
        path: A file whose name ends in `.html`.
        given: Evidence. The report shows the posteriors over the priors, and which findings drove them.
        targets: The variables to explain, each with what to observe next. By default, the three that moved most.
        rows: A table to check the model against: its columns beside sampled ones, calibration, and the most
            surprising rows, which the report quotes. A pandas frame's index names them.
        title: The heading.
        seed: For the sampled rows.
        unknown: How to take a cell that is not one of its variable's states.
    """
    if not isinstance(model, Model | InfluenceDiagram):
        raise DataError(
            "A report is about a network, an influence diagram, a decision graph or a mixture, and this is of type "
            f"{type(model).__name__}. Draw it with plot instead."
        )
    check_report_path(path)
    if isinstance(model, InfluenceDiagram) and rows is not None:
        raise DataError(
            "A table can check only a model of how things are, and a diagram's decisions are open. Give none."
        )
    named = [known_name(label, model.variables) for label in dict.fromkeys(as_names(targets))]
    now: Beliefs
    if isinstance(model, InfluenceDiagram):
        now = SolvedBeliefs(model, style.seen(given), TIME_LIMIT)
        findings(now.model, given, named)
    else:
        now = Beliefs(model, findings(model, given, named))
    parts = [
        _heading(model, now, title),
        *(decision_sections(now) if isinstance(now, SolvedBeliefs) else ()),
        *_case(now, named),
        *_structure(model, now, named),
        *(() if rows is None else table_checks(now.model, rows, unknown, generator(seed))),
    ]
    css = Path(__file__).with_suffix(".css").read_text("utf-8")
    page = _PAGE.format(title=escape(title), css=css, body=tag("body", *parts))
    with atomic_path(path) as temporary:
        temporary.write_text(page, "utf-8", "replace")


def check_report_path(path: str | os.PathLike[str]) -> None:
    """Refuse before the work. The ending also keeps a report from replacing a model or a table."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise FileError(f"{path} cannot hold a report, which is a web page. End the file's name with .html.")
    check_writable(path)


def _heading(model: Model | InfluenceDiagram, now: Beliefs, title: str) -> Html:
    facts = [style.kind(model), *notebook.model_facts(model), *notebook.fit_facts(model.report)]
    parts = [tag("h1", title), tag("p", " · ".join(facts))]
    if given := now.posterior.given:
        label, value = now.evidence()
        parts.append(
            tag(
                "ul",
                *(tag("li", f"{name} {style.finding(cell, model.variables[name])}") for name, cell in given.items()),
            )
        )
        parts.append(tag("p", f"{label}: ", tag("b", value)))
    return tag("header", *parts)


def _case(now: Beliefs, targets: list[str]) -> list[Html]:
    """The beliefs, and the reasons for some of them."""
    given = now.posterior.given
    prior = now.prior() if given else None
    free = [name for name in now.model.variables if name not in given]
    moved = [movement.name for movement in now.movements(prior, free)] if prior else []
    names = list(dict.fromkeys([*targets, *moved, *free, *given]))
    deck = [
        cards.answer_card(now.posterior[name], prior.posterior[name] if prior else None, observed=name in given)
        for name in names[:_MOST_CARDS]
    ]
    introduction = (
        "Colour is given the evidence, and grey is before it. What moved most comes first, after any targets."
        if given
        else "Each variable's distribution, with no evidence."
    )
    introduction = f"{introduction} {now.accuracy()}".strip()
    sections = [section("What the model believes", introduction, cards.deck(deck, len(names)))]
    # Taking a finding away would change a diagram's policies too, which these effects do not allow for.
    if given and not isinstance(now, SolvedBeliefs) and (explained := targets or moved[:_MOST_EXPLAINED]):
        introduction = (
            "The most that each finding changes a probability: when it is added to the others, and when it is alone. "
            "Findings that repeat each other are strong only alone."
        )
        sections.append(section("What drove it", introduction, markup.beside(*(_drivers(now, n) for n in explained))))
    if targets:
        introduction = "What seeing each variable is expected to tell. One bit is the answer to one even bet."
        sections.append(
            section("What to observe next", introduction, markup.beside(*(_gains(now, n) for n in targets)))
        )
    return sections


def _drivers(now: Beliefs, target: str) -> Html:
    effects = rank_evidence(now.model, target, now.posterior.given)
    rows = [
        [
            f"{each.name} {style.finding(each.value, now.model.variables[each.name])}",
            _points(each.effect),
            _points(each.alone),
        ]
        for each in effects[:_MOST_FINDINGS]
    ]
    return tag("div", tag("h3", target), markup.table(["finding", "added", "alone"], rows, len(effects)))


def _points(change: float) -> Html:
    return tag("div", cards.bar("", change, style.OBSERVED), css="width:64px")


def _gains(now: Beliefs, target: str) -> Html:
    gains, _ = now.gains(target)
    rows = [[name, style.bits(bits)] for name, bits in gains[:_MOST_GAINS]]
    ranking = markup.table(["variable", "bits"], rows, len(gains)) if gains else "No one variable would tell more."
    return tag("div", tag("h3", f"About {target}"), ranking)


def _structure(model: Model | InfluenceDiagram, now: Beliefs, targets: Sequence[str]) -> list[Html]:
    given = now.posterior.given
    variables = notebook.variable_table(model, _MOST_LISTED)
    if isinstance(model, Mixture):
        return [section("Structure", "A mixture weighs several graphs, so it has no one picture.", variables)]
    try:
        picture = plot(model, given=given or None, around=_centres(now, targets))
    except MissingExtraError as error:
        notify(Notice(f"The report lists the structure, and does not draw it. {error}"))
        return [section("Structure", "The model's variables.", variables)]
    introduction = "Boxes are discrete, and ellipses are continuous."
    if isinstance(model, InfluenceDiagram):
        introduction = "Boxes are decisions, ellipses chance, and diamonds utilities. A dashed arc says what is known."
    introduction += " Orange marks the evidence." * bool(given)
    if model.hidden:
        introduction += " Dashed variables are hidden: they are never seen, and always summed out."
    if model.report and model.report.learned_structure:
        introduction += " The arcs were learned from data, so they need not be causes."
    listed = tag("details", tag("summary", "The variables and their values"), variables)
    return [section("Structure", introduction, markup.image(picture.render("svg"), "The structure"), listed)]


def _centres(now: Beliefs, targets: Sequence[str]) -> list[str] | None:
    """What to draw around, if the model is too large to draw whole."""
    whole = VariableGraph.of(now.model)
    return None if whole.cut() is whole else [*targets, *now.posterior.given][:_MOST_FINDINGS] or None
