"""One case of a network as a program of small steps, each of which becomes one table over pieces."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.distributions.expressions.evaluation import Evaluator
from cgpdg.distributions.expressions.laws import ParametricLaw
from cgpdg.distributions.expressions.tree import Expression, Number, names_in
from cgpdg.network.compile.factors import Factors

ALWAYS = Number(1.0)


@dataclass(frozen=True, eq=False)
class Step:
    """Where the `condition` holds, a variable is drawn from a `law` of these `arguments`, or with none is the one.

    A variable's conditions read only variables of a few values, and exactly one of them holds.
    """

    condition: Expression
    law: ParametricLaw | None
    arguments: tuple[Expression, ...]

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in (self.condition, *self.arguments) for name in names_in(part)))

    def at(self, values: dict[str, Any]) -> tuple[Any, list[Any], Any]:
        """Where it applies, its arguments, and where those are valid, for arrays of the inputs' values."""
        evaluate = Evaluator(values, strict=False)
        arguments = [evaluate(argument) for argument in self.arguments]
        valid: Any = np.isfinite(arguments[0]) if self.law is None else self.law.allowed(*arguments)
        for argument in arguments:
            valid = valid & ~np.isnan(argument)
        return evaluate(self.condition) != 0, arguments, valid


@dataclass
class CaseProgram:
    """The variables that a question needs, and those into which their formulas were split."""

    discrete: Factors
    """The discrete variables, and the tables of those that have no `steps`, parents first."""
    order: list[str] = field(default_factory=list)
    """Those and the variables that have steps, parents first."""
    steps: dict[str, list[Step]] = field(default_factory=dict)
    whole: set[str] = field(default_factory=set)
    """The variables that take whole numbers, and tend to take those in between too."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The most values that a variable can have, if it is discrete or they are few. Any other is *wide*."""
    meanings: dict[str, Expression] = field(default_factory=dict)
    """Each continuous variable of the network, as a function of one variable here, or of none."""
    seen: dict[str, float] = field(default_factory=dict)
    """The values of the variables that have steps and are seen. No step reads them."""
    n_numbers: int = 0
    """How many continuous variables of the network are seen."""
    likelihoods: dict[str, Floats] = field(default_factory=dict)
    """The evidence on discrete variables, in logs."""

    @cached_property
    def readers(self) -> Counter[str]:
        """How many steps read each variable."""
        return Counter(name for steps in self.steps.values() for step in steps for name in step.inputs)

    @cached_property
    def seen_functions(self) -> list[str]:
        """The seen numbers that may be exact functions of others, which no draw of those would hit."""
        return [name for name in self.seen if name not in self.whole and not all(step.law for step in self.steps[name])]

    @cached_property
    def solitary(self) -> set[str]:
        """The variables that can be given their marginal in place of their table, since no evidence bears on them.

        Each has one step, whose inputs are such variables that only it reads. So those are independent.
        """
        informed = {*self.seen, *self.discrete.variables}
        for name in (name for name in reversed(self.steps) if name in informed):
            informed.update(source for step in self.steps[name] for source in step.inputs)
        found: set[str] = set()
        for name, (step, *others) in self.steps.items():
            if not (others or name in informed) and all(own in found and self.readers[own] == 1 for own in step.inputs):
                found.add(name)
        return found

    def wide_inputs(self, step: Step) -> list[str]:
        return [name for name in step.inputs if name not in self.sizes]
