"""What the form of a formula shows, whatever its variables are."""

import math
from collections.abc import Iterable
from itertools import islice
from typing import TypeGuard

from cgpdg.distributions.expressions.evaluation import branches
from cgpdg.distributions.expressions.functions import CHOICES, COMPARISONS
from cgpdg.distributions.expressions.tree import Call, Draw, Expression, Number, draws_in, names_in, walk

_LARGEST_MEANING = 200  # parts; a longer chain of functions gets a variable of its own
TRUTHS = (*COMPARISONS, "And", "Or", "Xor", "Not")
BENDS = ("Max", "Min", "Abs", "Sign", "And", "Or", "Xor", "Not")  # each needs arguments that breaks can follow
_TOTAL = (*TRUTHS, *BENDS, "Sum", "Negative", "*", "If", "Exp", "Sin", "Cos", "Atan", "Tanh")  # always have a value


def with_noise_outermost(expression: Expression) -> Expression:
    """A sum with a normal term as one normal draw, which saves a variable."""
    if not (isinstance(expression, Call) and expression.function == "Sum"):
        return expression
    for i, term in enumerate(expression.arguments):
        if normal := _as_normal(term):
            mean = Call("Sum", (*expression.arguments[:i], normal[0], *expression.arguments[i + 1 :]))
            return Draw("Normal", (mean, normal[1]))
    return expression


def _as_normal(term: Expression) -> tuple[Expression, Expression] | None:
    match term:
        case Draw("Normal", (mean, std)):
            return mean, std
        case Call("Negative", (Draw("Normal", (mean, std)),)):
            return Call("Negative", (mean,)), std
        case Call("*", (Number(factor), Draw("Normal", (mean, std))) | (Draw("Normal", (mean, std)), Number(factor))):
            return Call("*", (Number(factor), mean)), Call("*", (Number(abs(factor)), std))
    return None


def is_short(expression: Expression) -> bool:
    return not any(islice(walk(expression), _LARGEST_MEANING, None))


def is_choice(expression: Expression) -> TypeGuard[Call]:
    return isinstance(expression, Call) and expression.function in CHOICES


def is_truth(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function in TRUTHS


def _functions(expressions: Iterable[Expression]) -> set[str]:
    return {part.function for expression in expressions for part in walk(expression) if isinstance(part, Call)}


def is_smooth(choice: Call) -> bool:
    """Whether its branches have no jump or bend."""
    return _functions(branches(choice)) <= {"Sum", "Negative", "*", "/", "^", "Exp", "Ln", "Sqrt"}


def can_fail(expression: Expression) -> bool:
    """Whether it may have no value for some values of its variables."""
    if any(isinstance(part, Number) and not math.isfinite(part.value) for part in walk(expression)):
        return True
    draws = draws_in(expression)
    is_fixed = not any(names_in(draw) or len(draws_in(draw)) > 1 for draw in draws)
    return not (is_fixed and _functions([expression]).issubset(_TOTAL))
