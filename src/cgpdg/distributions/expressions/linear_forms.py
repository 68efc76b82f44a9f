"""The formulas that are linear in their continuous parents, with normal noise."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cgpdg.distributions.expressions.evaluation import Evaluator, branches, chosen_branch, selectors
from cgpdg.distributions.expressions.functions import CHOICES
from cgpdg.distributions.expressions.tree import Call, Draw, Expression, FormulaError, Name, Number, walk


class NotLinearError(FormulaError):
    """The cause names what is not linear."""


@dataclass
class LinearNormal:
    """`intercept` + the sum of `weights[parent]` × parent + `std` × a standard normal of its own.

    The numbers may be arrays, with an axis for each discrete parent.
    """

    intercept: Any = 0.0
    weights: dict[str, Any] = field(default_factory=dict)
    std: Any = 0.0

    def times(self, factor: Any) -> "LinearNormal":
        weights = {parent: factor * weight for parent, weight in self.weights.items()}
        return LinearNormal(factor * self.intercept, weights, abs(factor) * self.std)

    def add(self, other: "LinearNormal") -> None:
        self.intercept = self.intercept + other.intercept
        self.std = np.hypot(self.std, other.std)
        for parent, weight in other.weights.items():
            self.weights[parent] = self.weights.get(parent, 0.0) + weight


def linear(expression: Expression, fixed: Mapping[str, Any]) -> LinearNormal:
    """A bound formula as a linear function of the parents whose values are not `fixed`."""
    with np.errstate(all="ignore"):  # what overflows is refused with the distribution
        return _Linearizer(fixed).of(expression, np.True_)


class _Linearizer:
    def __init__(self, fixed: Mapping[str, Any]) -> None:
        self._fixed = fixed
        self._evaluate = Evaluator(fixed)

    def of(self, expression: Expression, where: Any) -> LinearNormal:
        if self._is_fixed(expression):
            return LinearNormal(self._evaluate(expression, where))
        match expression:
            case Name(name):
                return LinearNormal(weights={name: 1.0})
            case Draw("Normal", (mean, std), at):
                spread = self._constant(std, where, expression, "the spread of a Normal")
                self._evaluate.parameters(Draw("Normal", (mean if self._is_fixed(mean) else Number(0), std), at), where)
                total = self.of(mean, where)
                total.add(LinearNormal(std=spread))
                return total
            case Call("Sum", terms):
                total = LinearNormal()
                for term in terms:
                    total.add(self.of(term, where))
                return total
            case Call("Negative", (term,)):
                return self.of(term, where).times(-1.0)
            case Call("*", (left, right)):
                factor, term = (left, right) if self._is_fixed(left) else (right, left)
                return self.of(term, where).times(self._constant(factor, where, expression, "a product"))
            case Call("/", (term, divisor)):
                return self.of(term, where).times(1 / self._constant(divisor, where, expression, "a quotient"))
            case Call(function) if function in CHOICES:
                return self._choice(expression, where)
        assert isinstance(expression, Call | Draw)
        function = expression.function if isinstance(expression, Call) else expression.law
        kind = f"function {function}" if function.isalnum() else f"operator {function!r}"
        raise NotLinearError(expression.at, f"the {kind}")

    def _choice(self, call: Call, where: Any) -> LinearNormal:
        deciding = [self._constant(part, where, call, f"the choice of {call.function}") for part in selectors(call)]
        chosen = chosen_branch(call, *deciding)
        if ((chosen < 0) & where).any():
            self._evaluate(call, (chosen < 0) & where)  # to word the error
        result = LinearNormal()
        for position, option in enumerate(branches(call)):
            if not (here := chosen == position).any():
                continue
            value = self.of(option, here & where)
            result.intercept = np.where(here, value.intercept, result.intercept)
            result.std = np.where(here, value.std, result.std)
            for parent, weight in value.weights.items():
                result.weights[parent] = np.where(here, weight, result.weights.get(parent, 0.0))
        return result

    def _is_fixed(self, expression: Expression) -> bool:
        return not any(
            isinstance(part, Draw) or (isinstance(part, Name) and part.name not in self._fixed)
            for part in walk(expression)
        )

    def _constant(self, expression: Expression, where: Any, within: Call | Draw, role: str) -> Any:
        if not self._is_fixed(expression):
            raise NotLinearError(within.at, f"a continuous variable in {role}")
        return self._evaluate(expression, where)
