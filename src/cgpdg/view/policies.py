"""A solution's policies as HTML, for notebooks and reports."""

from cgpdg.decision.policy_rules import rules_of
from cgpdg.decision.solution import Solution
from cgpdg.view import style
from cgpdg.view.choices import SolvedBeliefs, amount
from cgpdg.view.markup import Html, beside, more, section, table, tag

_MOST_DECISIONS = 24
_MOST_RULES = 16
_MOST_OPTIONS = 12
_MOST_WORTH_KNOWING = 8


def policy_tables(solution: Solution) -> list[str]:
    """The likeliest rules of the first decisions that are still open."""
    names = [name for name in solution.policies if name not in solution.given]
    return [beside(*(_policy(solution, name) for name in names[:_MOST_DECISIONS])), more(len(names[_MOST_DECISIONS:]))]


def decision_sections(now: SolvedBeliefs) -> list[Html]:
    """What a report says of the decisions."""
    solution = now.solution
    introduction = f"These policies have an expected utility of {amount(solution.expected_utility)}. " + (
        "No others have more."
        if solution.is_optimal
        else f"The search ran out of time, and better ones may have up to {amount(solution.bound)}."
    )
    sections = [
        section("What to do", f"{introduction} Cases that never come about are left out.", *policy_tables(solution))
    ]
    if decisions := now.diagram.decisions[:_MOST_DECISIONS]:
        introduction = "The expected utility if the option is taken whatever is seen first, and all else is done best."
        sections.append(
            section("What each option is worth", introduction, beside(*(_offers(now, d) for d in decisions)))
        )
    if gains := now.worth_knowing():
        introduction = "What the expected utility would gain if a variable were known to all that does not affect it."
        rows = [[name, amount(gain)] for name, gain in gains[:_MOST_WORTH_KNOWING]]
        sections.append(
            section("What is worth finding out", introduction, table(["variable", "gain"], rows, len(gains)))
        )
    return sections


def _policy(solution: Solution, name: str) -> Html:
    rules, n_rules = rules_of(solution, name, _MOST_RULES)
    rows = [[*rule.given.values(), tag("b", rule.option), style.percent(rule.probability)] for rule in rules]
    return table([*rules[0].given, f"→ {name}", "how often"], rows, n_rules)


def _offers(now: SolvedBeliefs, name: str) -> Html:
    offers = now.offers(name)
    return table([name, "expected utility"], [[o.option, o.text] for o in offers[:_MOST_OPTIONS]], len(offers))
