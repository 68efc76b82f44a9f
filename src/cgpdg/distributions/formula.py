"""A continuous variable that is a formula of its parents and of random numbers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.errors import ModelError
from cgpdg.core.variables import Continuous, Discrete, check_plain
from cgpdg.distributions.checks import Parents
from cgpdg.distributions.conditional import Conditional
from cgpdg.distributions.expressions.binding import bound
from cgpdg.distributions.expressions.evaluation import (
    Evaluator,
    Noise,
    NoValueError,
    branches,
    chosen_branch,
    selectors,
)
from cgpdg.distributions.expressions.functions import CHOICES
from cgpdg.distributions.expressions.laws import LAWS
from cgpdg.distributions.expressions.linear_forms import NotLinearError, linear
from cgpdg.distributions.expressions.parser import parse, with_names
from cgpdg.distributions.expressions.tree import Call, Draw, Expression, FormulaError, Name, draws_in, names_in, walk
from cgpdg.distributions.gaussian import Gaussian

_MOST_CONFIGURATIONS = 1 << 20  # past this, a sum of discrete parents is cheaper in parts than as one array
_MOST_AXES = 32  # that NumPy broadcasts over
_EXCERPT = 30  # characters on either side of a fault


@dataclass(frozen=True, eq=False)
class Formula(Conditional):
    """A variable given by an `expression` in GeNIe's syntax. Its parents are the names that it uses.

    >>> Formula("Max(0, Lognormal(Mu, 0.5) - Excess)").parents
    ('Mu', 'Excess')
    """

    expression: str
    _name: str = field(default="", kw_only=True, repr=False)
    _kinds: Parents = field(default_factory=dict, kw_only=True, repr=False)

    record_tag: ClassVar = "formula"
    record_fields: ClassVar = {"expression": str}

    def __post_init__(self) -> None:
        if not isinstance(self.expression, str):
            raise ModelError(f"A formula is text, and this is a {type(self.expression).__name__}. Put it in quotes.")
        with self.located():
            self._written  # noqa: B018

    @cached_property
    def parents(self) -> tuple[str, ...]:
        return names_in(self._written)

    @cached_property
    def tree(self) -> Expression:
        """The checked formula, in which a discrete parent stands for the position of its state."""
        return bound(self._written, self._kinds)

    @cached_property
    def draws(self) -> tuple[Draw, ...]:
        """Its random numbers, in order. With none, the parents determine it."""
        return draws_in(self.tree)

    @cached_property
    def gaussian(self) -> Gaussian | None:
        """The same distribution as a checked `Gaussian`, if it is linear with normal noise or none."""
        with suppress(NotLinearError):
            if (grid := self._grid) is not None:
                found = linear(self.tree, grid)
                weights = {parent: found.weights.get(parent, 0.0) for parent in self._kinds if parent not in grid}
                return Gaussian(found.intercept, found.std, weights).checked(self._name, Continuous(), self._kinds)
        return None

    def variable(self) -> Continuous:
        return Continuous()

    def place_of(self, name: str, parent: Any) -> str:
        at = next(part.at for part in walk(self._written) if isinstance(part, Name) and part.name == parent)
        return self._place(name, at)

    def checked(self, name: str, variable: Any, parents: Parents) -> "Formula":
        check_plain(parents, f"The formula of {name!r} cannot read")
        formula = Formula(self.expression, _name=name, _kinds=dict(parents))
        with formula.located(formula._grid):
            if not formula.gaussian:
                formula._check_ranges(formula.tree, np.True_)
        return formula

    def with_parents(self, names: Sequence[str], renamed: Mapping[str, str]) -> "Formula":
        kinds = {renamed.get(parent, parent): kind for parent, kind in self._kinds.items()}
        return Formula(with_names(self.expression, renamed), _name=self._name, _kinds=kinds)

    def evaluate(self, values: Mapping[str, Any], scores: Sequence[Any] = ()) -> Floats:
        """The value for arrays that broadcast together: each parent's numbers, or the positions of its states.

        Each of the `draws` needs an array of `scores`: it is at the quantile of the standard normal that they are.
        """
        by_draw = dict(zip(self.draws, scores, strict=True))
        return self._evaluated(values, lambda draw, parameters: LAWS[draw.law].at_score(by_draw[draw], *parameters))

    def draw(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> Floats:
        """Discrete parents may be among the `values` too, as they must be if their configurations pass 64 bits."""
        if self._kinds.keys() - values.keys():
            discrete = [parent for parent, kind in self._kinds.items() if isinstance(kind, Discrete)]
            states: Any = np.unravel_index(configurations, shape)
            values = {**values, **dict(zip(discrete, states, strict=True))}
        return self.draw_given(values, len(configurations), rng)

    def draw_given(self, values: Mapping[str, Any], n: int, rng: np.random.Generator) -> Floats:
        """A value for each of `n` rows, from the parents' `values` as `evaluate` takes them."""
        drawn = self._evaluated(values, lambda draw, parameters: LAWS[draw.law].draw(rng, (n,), *parameters))
        return np.broadcast_to(drawn, n).copy()

    @contextmanager
    def located(self, values: Mapping[str, Any] | None = None) -> Iterator[None]:
        """Begin each error of the block with its place in the formula, and with the parents' `values` there."""
        try:
            yield
        except FormulaError as error:
            case = self._case(values, error.where) if values and isinstance(error, NoValueError) else ""
            raise ModelError(f"{self._place(self._name, error.at)}{case}: {error}") from None

    @cached_property
    def _written(self) -> Expression:
        return parse(self.expression)

    @cached_property
    def _grid(self) -> dict[str, Floats] | None:
        """The positions of each discrete parent's states along an axis of its own, unless they are too many."""
        sizes = {parent: len(kind.states) for parent, kind in self._kinds.items() if isinstance(kind, Discrete)}
        if len(sizes) > _MOST_AXES or math.prod(sizes.values()) > _MOST_CONFIGURATIONS:
            return None
        return dict(zip(sizes, np.indices(list(sizes.values()), float, sparse=True), strict=True))

    def _evaluated(self, values: Mapping[str, Any], noise: Noise) -> Floats:
        with self.located(values):
            return np.asarray(Evaluator(values, noise)(self.tree), np.float64)

    def _check_ranges(self, expression: Expression, where: Any) -> None:
        """Work out all that the discrete parents settle, in the branches that they are sure to reach."""
        grid = self._grid or {}
        evaluate = Evaluator(grid)

        def settled(*parts: Expression) -> bool:
            return not any(draws_in(part) or set(names_in(part)) - grid.keys() for part in parts)

        if settled(expression):
            evaluate(expression, where)
        elif isinstance(expression, Draw) and settled(*expression.arguments):
            evaluate.parameters(expression, where)
        elif isinstance(expression, Call) and expression.function in CHOICES:
            if settled(*selectors(expression)):
                chosen = chosen_branch(expression, *(evaluate(part, where) for part in selectors(expression)))
                if ((chosen < 0) & where).any():
                    evaluate(expression, (chosen < 0) & where)
                for position, branch in enumerate(branches(expression)):
                    self._check_ranges(branch, where & (chosen == position))
        elif isinstance(expression, Call | Draw):
            for argument in expression.arguments:
                self._check_ranges(argument, where)

    def _place(self, name: str, at: int) -> str:
        text = self.expression
        excerpt = (
            "…" * (at > _EXCERPT) + text[max(at - _EXCERPT, 0) : at + _EXCERPT] + "…" * (at + _EXCERPT < len(text))
        )
        return f"{f'Variable {name!r}, formula' if name else 'Formula'} {excerpt!r}, character {at + 1}"

    def _case(self, values: Mapping[str, Any], where: Any) -> str:
        """The parents' values in the first row that has no value."""
        words = []
        for parent in (parent for parent in self.parents if parent in values):
            column, rows = np.broadcast_arrays(values[parent], where)
            kind = self._kinds[parent]
            value = column[rows][0]
            words.append(
                f"{parent} = {kind.states[int(value)]!r}" if isinstance(kind, Discrete) else f"{parent} = {value:g}"
            )
        return f", with {', '.join(words[:8])}" if words else ""


def with_gaussians(distributions: Mapping[str, Any]) -> dict[str, Any]:
    """Checked distributions, with its `Gaussian` in place of each linear formula."""
    return {name: (isinstance(given, Formula) and given.gaussian) or given for name, given in distributions.items()}
