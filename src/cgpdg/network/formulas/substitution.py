"""A seen function of some numbers, solved for one of them in the other formulas that read them all.

Given A + B = 4, A / B is A / (4 - A). Cells of A and B would lose that only a line through each box is possible.
"""

from collections.abc import Collection, Mapping

from cgpdg.distributions.expressions.laws import LAWS
from cgpdg.distributions.expressions.tree import (
    Call,
    Draw,
    Expression,
    Name,
    Number,
    draws_in,
    names_in,
    substituted,
    walk,
)


def with_solutions(formulas: Mapping[str, Expression], seen: Mapping[str, float]) -> dict[str, Expression]:
    """The same formulas given the `seen` values, with fewer inputs where that can be."""
    formulas = dict(formulas)
    functions = [name for name in seen if not draws_in(formulas[name])]
    for function in functions:
        inputs = [name for name in names_in(formulas[function]) if name not in seen]
        # Rounding in a solution would miss an atom.
        smooth = [name for name in inputs if name in formulas and _has_a_density(formulas[name])]
        if len(smooth) < 2:
            continue
        for name, formula in formulas.items():
            if name not in functions and set(inputs) <= set(names_in(formula)):
                # A divisor stays, since only its own cells are fine where it nears 0.
                free = [own for own in smooth if own not in _divisors(formula)]
                formulas[name] = substituted(formula, _solution(formulas[function], seen[function], free))
    return formulas


def ratio_of_draws(
    formula: Expression, formulas: Mapping[str, Expression], seen: Collection[str]
) -> tuple[Expression, Name] | None:
    """The two sides of a formula that divides some unseen variables by another, if all have densities."""
    match formula:
        case Call("*", (Number() as factor, rest) | (rest, Number() as factor)):
            if ratio := ratio_of_draws(rest, formulas, seen):
                return Call("*", (factor, ratio[0])), ratio[1]
        case Call("/", (top, Name() as bottom)) if names_in(top) and bottom.name not in names_in(top):
            names = *names_in(top), bottom.name
            if not draws_in(top) and all(
                name in formulas and name not in seen and _has_a_density(formulas[name]) for name in names
            ):
                return top, bottom
    return None


def _divisors(formula: Expression) -> set[str]:
    """The names in a divisor that is no sum of several, or in the base of a power that may be negative."""
    names: set[str] = set()
    for part in walk(formula):
        match part:
            case Call("/", (_, Call("Sum", terms))) if sum(isinstance(term, Name) for term in terms) > 1:
                pass
            case Call("^", (_, Number(power))) if power >= 0:
                pass
            case Call("/", (_, divisor)) | Call("^", (divisor, _)):
                names.update(names_in(divisor))
    return names


def _has_a_density(formula: Expression) -> bool:
    if not isinstance(formula, Draw) or formula.law not in LAWS or LAWS[formula.law].counts:
        return False
    # A spread that is 0, or that varies and so may be, leaves a point.
    spread = formula.arguments[1:]
    if formula.law in ("Normal", "Lognormal"):
        return isinstance(spread[0], Number) and spread[0].value > 0
    return formula.law not in ("Uniform", "Triangular") or (
        not names_in(formula) and formula.arguments[0] != spread[-1]
    )


def _solution(function: Expression, value: float, names: Collection[str]) -> dict[str, Expression]:
    """For the first of these names that it can be solved for, or for none."""
    uses = [part.name for part in walk(function) if isinstance(part, Name)]
    for name in names:
        if uses.count(name) == 1 and (solved := _solved(function, Number(value), name)):
            return {name: solved}
    return {}


def _solved(side: Expression, value: Expression, name: str) -> Expression | None:
    """What the name is, if one side of an equation has it once, and has this value."""
    if not isinstance(side, Call):
        return value
    place = next(i for i, argument in enumerate(side.arguments) if name in names_in(argument))
    others = side.arguments[:place] + side.arguments[place + 1 :]
    # A product or a ratio that may be 0 does not say what each of its parts is.
    is_safe = any(isinstance(part, Number) and part.value != 0 for part in (value, *others))
    match side.function, place:
        case "Negative", _:
            value = Call("Negative", (value,))
        case "Sum", _:
            value = Call("Sum", (value, *(Call("Negative", (other,)) for other in others)))
        case "*", _ if is_safe:
            value = Call("/", (value, *others))
        case "/", 0:
            value = Call("*", (value, *others))
        case "/", 1 if is_safe:
            value = Call("/", (*others, value))
        case _:
            return None
    return _solved(side.arguments[place], value, name)
