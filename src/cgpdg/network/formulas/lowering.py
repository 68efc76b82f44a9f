"""Splitting formulas into steps that read at most two wide variables, since a table has an axis for each."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions import Categorical, NoisyMax
from cgpdg.distributions.expressions.evaluation import Evaluator, branches, selectors
from cgpdg.distributions.expressions.functions import CHOICES, COMPARISONS, PAST_HALF
from cgpdg.distributions.expressions.laws import LAWS, ParametricLaw
from cgpdg.distributions.expressions.tree import (
    Call,
    Draw,
    Expression,
    Name,
    Number,
    draws_in,
    names_in,
    substituted,
)
from cgpdg.engine.layout import MISSING
from cgpdg.network.compile.factors import Factors
from cgpdg.network.formulas.adapters import as_formula
from cgpdg.network.formulas.forms import (
    BENDS,
    TRUTHS,
    can_fail,
    is_choice,
    is_short,
    is_smooth,
    is_truth,
    with_noise_outermost,
)
from cgpdg.network.formulas.steps import ALWAYS, CaseProgram, Step
from cgpdg.network.formulas.substitution import ratio_of_draws, with_solutions
from cgpdg.tables.coded import Coded

Guard = tuple[Expression, ...]
"""The conditions under which a part of a formula is reached."""

_ZERO = Number(0.0)
_FEW = 16  # values
_MOST_CONFIGURATIONS = (4096, 64, 8, 4)  # of a step's other inputs, by how many wide ones it has
_ASSOCIATIVE = ("Sum", "Max", "Min", "And", "Or", "Xor")
_POINTS = {"Normal": (1, None), "Lognormal": (1, None), "Uniform": (0, 1), "Triangular": (0, 2)}  # equal, or 0


def lowered(variables: Mapping[str, Variable], distributions: Mapping[str, Any], case: Coded) -> CaseProgram:
    """The program for one row. The distributions come parents first, and include those of all its evidence."""
    discrete = {name: kind for name in distributions if isinstance(kind := variables[name], Discrete)}
    tables = {name: given for name, given in distributions.items() if isinstance(given, Categorical | NoisyMax)}
    lowering = _Splitter(CaseProgram(Factors.of_network(discrete, tables)), variables)
    formulas = {
        name: as_formula(given, variables, lowering.laws) for name, given in distributions.items() if name not in tables
    }
    cells = {name: float(case.column(name)[0]) for name in formulas if name in case.continuous}
    seen = {name: cell for name, cell in cells.items() if not math.isnan(cell)}
    formulas = with_solutions(formulas, seen)
    for name in distributions:
        if name in discrete:
            lowering.add_discrete(name, formulas.get(name), case)
        elif (ratio := ratio_of_draws(formulas[name], formulas, seen)) and seen.get(name, 0.0) != 0:
            lowering.add_seen_ratio(name, *ratio, seen[name])
        else:
            lowering.add_continuous(name, formulas[name], case)
    return lowering.program


class _Splitter:
    def __init__(self, program: CaseProgram, variables: Mapping[str, Variable]) -> None:
        self.program = program
        self._variables = variables
        self.laws: dict[str, ParametricLaw] = dict(LAWS)
        self._meanings: dict[str, Expression] = {}
        self._made: dict[tuple[Expression, Guard], Expression] = {}
        self._definitions: dict[str, Expression] = {}  # of the variables that are one function of others
        self._keeps_variables = False  # while a seen function is split, which must bind the variables that it names
        self._room = 2  # for wide inputs

    def add_discrete(self, name: str, formula: Expression | None, case: Coded) -> None:
        program = self.program
        kind = self._variables[name]
        assert isinstance(kind, Discrete)
        if formula is None:
            program.order.append(name)
        else:
            self._define(name, self._steps(formula, ()))
        program.whole.add(name)
        program.sizes[name] = len(kind.states)
        if name in case.discrete and (code := int(case.column(name)[0])) != MISSING:
            program.likelihoods[name] = case.log_likelihood(name, np.arange(len(kind.states)))
            if code >= 0:
                self._meanings[name] = Number(float(code))

    def add_continuous(self, name: str, formula: Expression, case: Coded) -> None:
        program = self.program
        value = float(case.column(name)[0]) if name in case.continuous else math.nan
        self._keeps_variables = value == value and not draws_in(formula)
        steps = self._steps(formula, (), is_seen=value == value)
        self._keeps_variables = False
        meaning: Expression = Name(name)
        if value == value:
            meaning = Number(value)
            program.seen[name] = value
            program.n_numbers += 1
            self._define(name, steps)
        elif len(steps) == 1 and not steps[0].law and len(steps[0].inputs) < 2 and is_short(*steps[0].arguments):
            meaning = steps[0].arguments[0]
        else:
            self._define(name, steps)
        self._meanings[name] = program.meanings[name] = meaning
        if name in case.intervals and not np.isnan(ends := case.intervals[name][:, 0]).any():
            bounds = [Call(sign, (meaning, Number(float(end)))) for sign, end in zip((">=", "<="), ends, strict=True)]
            inside = self._new_name()
            program.seen[inside] = 1.0
            self._define(inside, [Step(ALWAYS, None, (Call("And", tuple(bounds)),))])

    def add_seen_ratio(self, name: str, top: Expression, bottom: Name, value: float) -> None:
        """As the line top = value × bottom, weighed by |bottom|, since cells never settle around the pole."""
        self.program.seen[name] = 0.0
        self.program.n_numbers += 1
        self._keeps_variables = True
        self._define(name, self._steps(Call("Sum", (top, Call("*", (Number(-value), bottom)))), (), is_seen=True))
        self._keeps_variables = False
        self._meanings[name] = self.program.meanings[name] = Number(value)
        weight = self._new_name()
        self.program.seen[weight] = 0.0  # where an exponential's density is its rate
        self._define(weight, [Step(ALWAYS, LAWS["Exponential"], (Call("Abs", (bottom,)),))])

    def _steps(self, expression: Expression, guard: Guard, outer: Guard = (), *, is_seen: bool = False) -> list[Step]:
        """Those of a variable that is this formula. They cover the `guard`, and matter only in the `outer` one."""
        expression = with_noise_outermost(expression)
        if isinstance(expression, Draw):
            return self._draw_steps(expression, guard, outer, is_seen)
        if is_choice(expression) and draws_in(expression):
            cases = self._cases(expression, outer + guard)
            return [s for case, part in cases for s in self._steps(part, guard + case, outer, is_seen=is_seen)]
        return [Step(self._condition(guard), None, (self._lower(expression, outer + guard),))]

    def _draw_steps(self, draw: Draw, guard: Guard, outer: Guard, is_seen: bool) -> list[Step]:
        # A seen variable's table has no axis of its own, which leaves room for another.
        room = self._room
        self._room = 3 if is_seen else 2
        arguments = self._unshared([self._lower(argument, outer + guard) for argument in draw.arguments])
        self._room = room
        n_varying = sum(bool(self._wide(argument)) for argument in arguments)
        if len(self._wide(*arguments)) > max(n_varying, 3 * is_seen):
            arguments = [self._narrowed(argument, outer + guard) for argument in arguments]
        steps = []
        if draw.law in _POINTS:
            first, second = _POINTS[draw.law]
            pair = arguments[first], _ZERO if second is None else arguments[second]
            if not self._wide(*pair) and self._can_hold(is_point := self._call("=", pair, outer + guard)):
                value = self._call("Exp", arguments[:1], outer + guard) if draw.law == "Lognormal" else arguments[0]
                if not self._can_hold(is_spread := self._call("Not", [is_point], ())):
                    return [Step(self._condition(guard), None, (self._narrowed(value, outer + guard, 2),))]
                steps.append(
                    Step(self._condition((*guard, is_point)), None, (self._narrowed(value, outer + guard, 2),))
                )
                guard = (*guard, is_spread)
        return [*steps, Step(self._condition(guard), self.laws[draw.law], tuple(arguments))]

    def _cases(self, choice: Call, guard: Guard) -> list[tuple[Guard, Expression]]:
        """Each branch that can be chosen, with the conditions for that."""
        subject, *keys = (self._lower(selector, guard) for selector in selectors(choice))
        options = list(branches(choice))
        if choice.function == "If":
            truth = subject if is_truth(subject) else self._call("<>", (subject, _ZERO), guard)
            truth = self._condition((truth,))
            conditions = [truth, self._call("Not", [truth], guard)]
        else:
            subject = self._narrowed(subject, guard)
            numbered = [Number(float(position)) for position in range(len(options))]
            pairs = [part for pair in zip(keys or numbered, numbered, strict=False) for part in pair]
            rest = Number(float(len(pairs) // 2))
            position = self._folded(Call("Switch", (subject, *pairs, rest)))
            if self._wide(position):
                position = self._variable(position, guard)
            options.append(Number(math.nan))
            conditions = [
                self._call("=", (position, number), guard) for number in (*numbered, rest)[: len(pairs) // 2 + 1]
            ]
        return [((case,), option) for case, option in zip(conditions, options, strict=False) if self._can_hold(case)]

    def _lower(self, expression: Expression, guard: Guard) -> Expression:
        """The same value with no draws, from few enough variables for one step."""
        if isinstance(expression, Name):
            return self._meanings.get(expression.name, expression)
        if isinstance(expression, Draw) or (is_choice(expression) and draws_in(expression)):
            return self._variable(expression, guard)
        if not isinstance(expression, Call):
            return expression
        if expression.function not in CHOICES:
            arguments = [self._lower(argument, guard) for argument in expression.arguments]
            return self._call(expression.function, arguments, guard)
        reach = self._reach(expression)
        if len(self._wide(*reach)) <= 1 and self._fits(reach, 1):
            return self._folded(substituted(expression, self._meanings))
        deciding = self._reach(*selectors(expression))
        if not self._wide(*deciding) and self._fits(reach, self._room) and is_smooth(expression):
            return self._folded(substituted(expression, self._meanings))
        cases = self._cases(expression, guard)
        return self._new(
            [Step(self._condition(case), None, (self._value(part, guard + case),)) for case, part in cases], guard
        )

    def _value(self, expression: Expression, guard: Guard) -> Expression:
        return self._narrowed(self._lower(expression, guard), guard, 2)

    def _call(self, function: str, arguments: Sequence[Expression], guard: Guard) -> Expression:
        """A function of lowered arguments."""
        arguments = self._unshared(arguments)
        if not self._wide(*arguments) and self._fits(arguments, 0):
            return self._folded(Call(function, tuple(arguments)))
        if rewritten := self._rewritten(function, arguments, guard):
            return rewritten
        if function in BENDS:
            arguments = [self._narrowed(argument, guard) for argument in arguments]
        if function in TRUTHS and len(self._wide(*arguments)) > 1:
            arguments = [self._condition((self._call("<>", (argument, _ZERO), guard),)) for argument in arguments]
        room = 2 if function in BENDS else self._room
        while function in _ASSOCIATIVE and len(arguments) > 2 and not self._fits(arguments, room):
            arguments = [self._partial(function, group, guard) for group in self._groups(arguments)]
        for i in sorted(range(len(arguments)), key=lambda i: -self._weight(arguments[i])):
            if not self._fits(arguments, room) and len(names_in(arguments[i])) > 1:
                arguments[i] = self._variable(arguments[i], guard)
        return Call(function, tuple(arguments))

    def _unshared(self, arguments: Sequence[Expression]) -> list[Expression]:
        """With a variable's definition in its place wherever that reads no more, as Y = X + T does in Y - X.

        Cells would lose how closely Y follows X.
        """
        wide = self._wide(*arguments)
        for name in () if self._keeps_variables else sorted(wide & self._definitions.keys()):
            definition = self._definitions[name]
            if len(self._wide(definition) - wide) <= 1 < len(self._wide(definition)):
                expanded = [substituted(argument, {name: definition}) for argument in arguments]
                if all(
                    is_short(own) and self._fits([own], max(self._room, len(self._wide(old))))
                    for own, old in zip(expanded, arguments, strict=True)
                ):
                    return self._unshared(expanded)
        return list(arguments)

    def _rewritten(self, function: str, arguments: list[Expression], guard: Guard) -> Expression | None:
        """A call whose jumps breaks could not follow, in terms of some whose jumps they can."""

        def call(function: str, *arguments: Expression) -> Expression:
            return self._call(function, arguments, guard)

        def nearest(value: Expression) -> Name:
            """A half goes up, since a whole number's cell holds its lower edge."""
            return self._new([Step(ALWAYS, None, (self._narrowed(value, guard, 2),))], guard, is_whole=True)

        first = arguments[0]
        if function in COMPARISONS and len(self._wide(*arguments)) > 1:
            difference = first if arguments[1] == _ZERO else call("Sum", first, call("Negative", arguments[1]))
            return Call(function, (self._variable(difference, guard), _ZERO))
        match function:
            case "Trim":
                return call("Min", call("Max", first, arguments[1]), arguments[2])
            case "SumSq":
                return call("Sum", *(call("^", argument, Number(2.0)) for argument in arguments))
            case "Floor":
                return nearest(call("Sum", first, Number(-0.5)))
            case "Ceil":
                return call("Negative", call("Floor", call("Negative", first)))
            case "Round":
                return nearest(call("*", first, Number(PAST_HALF)))
            case "Truncate":
                first = self._narrowed(first, guard)
                return call("*", self._variable(call("Sign", first), guard), call("Floor", call("Abs", first)))
            case "Mod":
                multiple = call("*", arguments[1], call("Floor", call("/", first, arguments[1])))
                return call("Sum", first, call("Negative", multiple))
        return None

    def _groups(self, arguments: list[Expression]) -> list[list[Expression]]:
        """Neighbours that fit in one step. Pairing them level by level makes the shortest chain of partial results."""
        groups = [arguments[:1]]
        for argument in arguments[1:]:
            if self._fits([*groups[-1], argument], 2):
                groups[-1].append(argument)
            else:
                groups.append([argument])
        if len(groups) < len(arguments) or any(len(names_in(argument)) > 1 for argument in arguments):
            return groups
        return [arguments[start : start + 2] for start in range(0, len(arguments), 2)]

    def _partial(self, function: str, group: list[Expression], guard: Guard) -> Expression:
        partial = group[0] if len(group) == 1 else Call(function, tuple(group))
        return self._variable(partial, guard) if len(names_in(partial)) > 1 else partial

    def _narrowed(self, expression: Expression, guard: Guard, room: int = 1) -> Expression:
        return expression if len(self._wide(expression)) <= room else self._variable(expression, guard)

    def _variable(self, expression: Expression, guard: Guard) -> Expression:
        """A variable that has this value: of a draw, of a choice among draws, or of a lowered expression."""
        if isinstance(expression, Name | Number):
            return expression
        if not can_fail(expression):
            guard = ()
        if (expression, guard) not in self._made:
            room = self._room
            self._room = 2
            if draws_in(expression):
                steps = self._steps(expression, (), guard)
            else:
                value = self._lower(expression, guard) if len(self._wide(expression)) > 2 else expression
                steps = [Step(ALWAYS, None, (value,))]
            self._room = room
            is_plain = len(steps) == 1 and not steps[0].law and isinstance(expression, Draw)
            self._made[expression, guard] = steps[0].arguments[0] if is_plain else self._new(steps, guard)
        return self._made[expression, guard]

    def _new(self, steps: list[Step], guard: Guard, *, is_whole: bool = False) -> Name:
        """A variable of these steps. Outside the guard, where they may have no value and none is needed, it is 0."""
        if guard:
            reached = self._condition(guard)
            steps = [Step(Call("And", (reached, step.condition)), step.law, step.arguments) for step in steps]
            steps.append(Step(Call("Not", (reached,)), None, (_ZERO,)))
        name = self._new_name()
        self._define(name, steps, is_whole=is_whole)
        return Name(name)

    def _define(self, name: str, steps: list[Step], *, is_whole: bool = False) -> None:
        program = self.program
        if len(steps) == 1 and not (
            steps[0].law or is_whole or name in program.seen or is_truth(steps[0].arguments[0])
        ):
            self._definitions[name] = steps[0].arguments[0]
            self._made.setdefault((steps[0].arguments[0], ()), Name(name))
        if is_whole or all(step.law.counts if step.law else self._is_whole(step.arguments[0]) for step in steps):
            program.whole.add(name)
        else:  # counts among other values are points, which only a step with no law can give
            steps = [
                Step(step.condition, None, (self._new([Step(ALWAYS, step.law, step.arguments)], (step.condition,)),))
                if step.law and step.law.counts
                else step
                for step in steps
            ]
        if (size := sum(map(self._most_values, steps))) <= _FEW:
            program.sizes[name] = int(size)
        program.steps[name] = steps
        program.order.append(name)

    def _condition(self, guard: Guard) -> Expression:
        """Whether they all hold, from variables of few values."""
        parts = [self._variable(part, ()) if self._wide(part) else part for part in guard if part != ALWAYS]
        return ALWAYS if not parts else parts[0] if len(parts) == 1 else Call("And", tuple(parts))

    def _new_name(self) -> str:
        name = f"\0{len(self._meanings)}"
        self._meanings[name] = Name(name)
        return name

    def _reach(self, *expressions: Expression) -> list[Expression]:
        """What the names in some formulas mean."""
        return [self._meanings.get(name, Name(name)) for part in expressions for name in names_in(part)]

    def _wide(self, *expressions: Expression) -> set[str]:
        return {name for part in expressions for name in names_in(part) if name not in self.program.sizes}

    def _configurations(self, *expressions: Expression) -> int:
        return math.prod(
            self.program.sizes.get(name, 1) for name in {n for part in expressions for n in names_in(part)}
        )

    def _weight(self, expression: Expression) -> float:
        return float(_MOST_CONFIGURATIONS[1] ** len(self._wide(expression)) * self._configurations(expression))

    def _fits(self, arguments: Collection[Expression], room: int) -> bool:
        """Whether one step can read them all, or splitting them would leave as many configurations."""
        if (n_wide := len(self._wide(*arguments))) > room:
            return False
        most = max(map(self._configurations, arguments), default=1)
        return self._configurations(*arguments) <= max(_MOST_CONFIGURATIONS[n_wide], most)

    def _can_hold(self, condition: Expression) -> bool:
        names = names_in(condition)
        if any(name not in self.program.discrete.variables for name in names) or not self._fits([condition], 0):
            return True
        grid = np.indices([self.program.sizes[name] for name in names], sparse=True)
        return bool(np.any(Evaluator(dict(zip(names, grid, strict=True)), strict=False)(condition)))

    def _most_values(self, step: Step) -> float:
        if step.law:
            return 2 if step.law is LAWS["Bernoulli"] else math.inf
        (value,) = step.arguments
        if is_truth(value):
            return 2
        if is_choice(value) and all(isinstance(option, Number) for option in branches(value)):
            return len(set(branches(value)))
        return math.inf if self._wide(value) else self._configurations(value)

    def _is_whole(self, expression: Expression) -> bool:
        match expression:
            case Number(value):
                return value.is_integer()
            case Name(name):
                return name in self.program.whole
            case Call("Sum" | "Negative" | "Max" | "Min" | "Abs", arguments):
                return all(map(self._is_whole, arguments))
        return is_truth(expression)

    @staticmethod
    def _folded(expression: Expression) -> Expression:
        return expression if names_in(expression) else Number(float(Evaluator({}, strict=False)(expression)))
