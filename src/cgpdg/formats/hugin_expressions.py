"""Hugin's expressions: the means of its continuous nodes, and the formulas from which it generates tables."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import DataError
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.distributions import Gaussian
from cgpdg.distributions.expressions.binding import bound
from cgpdg.distributions.expressions.evaluation import Evaluator
from cgpdg.distributions.expressions.inversion import Inversion, NotInvertibleError
from cgpdg.distributions.expressions.linear_forms import LinearNormal, NotLinearError, linear
from cgpdg.distributions.expressions.parser import Dialect, Parser, call, check_count
from cgpdg.distributions.expressions.tree import (
    Call,
    Expression,
    FormulaError,
    Label,
    Number,
    draws_in,
    names_in,
    substituted,
    walk,
)
from cgpdg.formats.equations import at_lines
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError
from cgpdg.formats.tokenizer import Attributes

Arguments = tuple[Expression, ...]

_SAMPLES_PER_INTERVAL = 25  # Hugin's default
_UNCOVERED = 1e-6  # the most probability that may lie outside a node's states
_BYTES_PER_ENTRY = 100.0
_MOST_PARENTS = 15  # that one expression reads; each takes two of NumPy's axes
_OUTERMOST = ("Distribution", "NoisyOR", "truncate")


def _with_variance(law: str, arguments: Arguments, at: int) -> Expression:
    check_count(law, arguments, 2, 2, at)
    mean, variance = arguments
    if isinstance(variance, Number) and variance.value < 0:
        raise FormulaError(at, f"this {law} has a negative variance. Make it 0 or more.")
    return call(law, (mean, Call("Sqrt", (variance,), at)), at)


def _stretched(unit: Expression, low: Expression, high: Expression) -> Expression:
    return Call("Sum", (low, Call("*", (_minus(high, low), unit))))


def _minus(left: Expression, right: Expression) -> Expression:
    return Call("Sum", (left, Call("Negative", (right,))))


def _beta(arguments: Arguments, at: int) -> Expression:
    return (
        _stretched(call("Beta", arguments[:2], at), *arguments[2:])
        if len(arguments) == 4
        else call("Beta", arguments, at)
    )


def _pert(arguments: Arguments, at: int) -> Expression:
    check_count("PERT", arguments, 3, 4, at)
    low, mode, high, weight = (*arguments, Number(4.0))[:4]
    shares = (Call("/", (side, _minus(high, low)), at) for side in (_minus(mode, low), _minus(high, mode)))
    return _stretched(
        call("Beta", [Call("Sum", (Number(1.0), Call("*", (weight, share)))) for share in shares], at), low, high
    )


def _outermost(function: str, fewest: int, most: float, arguments: Arguments, at: int) -> Expression:
    check_count(function, arguments, fewest, most, at)
    return Call(function, arguments, at)


_HUGIN = Dialect(
    {
        "normal": partial(_with_variance, "Normal"),
        "lognormal": partial(_with_variance, "Lognormal"),
        "beta": _beta,
        "pert": _pert,
        "weibull": lambda arguments, at: call("Weibull", arguments[::-1], at),
        "distribution": partial(_outermost, "Distribution", 1, math.inf),
        "noisyor": partial(_outermost, "NoisyOR", 2, math.inf),
        "truncate": partial(_outermost, "truncate", 2, 3),
    },
    signs_first=False,
)


def gaussian(builder: NetworkBuilder, line: int, name: str, parents: list[str], start: int, text: str) -> Gaussian:
    """`text`, which begins at the line `start`, has a normal distribution for each configuration."""
    regressors = {p: kind for p in parents if not isinstance(kind := builder.variable(line, p), Discrete)}
    shape = builder.shape(line, [p for p in parents if p not in regressors], 2 + len(regressors))
    normals: list[LinearNormal] = []
    with at_lines(text, start, name):
        parser = Parser(text, _HUGIN)
        while token := parser.next.text:
            if token in ("(", ")"):
                parser.take()
            elif token.lower() != "normal":
                raise parser.unexpected("normal(mean, variance)")
            else:
                try:
                    normals.append(linear(bound(_inner(parser.expression()), regressors), {}))
                except NotLinearError as error:
                    raise FormulaError(error.at, f"the mean of {name!r} has {error}. Make it linear.") from None
    if len(normals) != math.prod(shape):
        raise LineError(
            line,
            f"{name!r} has {len(normals)} normal distributions. "
            f"Give one for each of the {math.prod(shape)} configurations of its discrete parents.",
        )
    weights = {p: np.reshape([normal.weights.get(p, 0.0) for normal in normals], shape) for p in regressors}
    intercept = np.reshape([normal.intercept for normal in normals], shape)
    std = np.reshape([normal.std for normal in normals], shape)
    return Gaussian(intercept, std, weights, parents)


def generated_table(
    builder: NetworkBuilder,
    line: int,
    name: str,
    parents: list[str],
    potential: Attributes,
    nodes: Mapping[str, Attributes],
) -> Floats:
    """A discrete node's table from its expressions, of which there is one for each configuration of the model nodes.

    An interval parent stands for evenly spaced values in its interval, or for the one end of an unbounded one.
    """
    shape = builder.shape(line, [*parents, name])
    start, text = potential["model_data"]
    model_nodes = potential.words("model_nodes")
    for stranger in (node for node in model_nodes if node not in parents):
        raise LineError(line, f"the model node {stranger!r} is not a parent of {name!r}. Make it one, or remove it.")
    samples = potential.numbers("samples_per_interval") or [_SAMPLES_PER_INTERVAL]
    if not 1 <= samples[0] <= 1e6:
        raise LineError(line, f"{name!r} has {samples[0]:g} samples per interval. Give it from 1 to a million.")
    family = {
        member: _StateValues(builder, line, member, nodes.get(member, Attributes())) for member in (*parents, name)
    }
    table = np.empty(shape)
    configurations = list(itertools.product(*(range(shape[parents.index(node)]) for node in model_nodes)))
    with at_lines(text, start, name):
        expressions = _listed(text)
        if len(expressions) != len(configurations):
            raise LineError(start, f"{name!r} has {len(expressions)} expressions. Give it {len(configurations)}.")
        for configuration, (at, expression) in zip(configurations, expressions, strict=True):
            states = dict(zip(model_nodes, configuration, strict=True))
            index = tuple(slice(states[p], states[p] + 1) if p in states else slice(None) for p in parents)
            generator = _Generator(family[name], {p: family[p] for p in parents}, index, int(samples[0]), at)
            table[index] = generator.table(expression)
    return table


class _StateValues:
    """A discrete node, with the `numbers` of its states or the `edges` of its intervals if it has them."""

    def __init__(self, builder: NetworkBuilder, line: int, name: str, attributes: Attributes) -> None:
        self.variable = Discrete(builder.states(line, name))
        self.size = len(self.variable.states)
        subtype = attributes.words("subtype")
        given = np.array(attributes.numbers("state_values"))
        self.is_labelled = subtype not in (["interval"], ["number"])
        self.edges = given if subtype == ["interval"] else None
        self.numbers = np.arange(1.0 * self.size) if self.is_labelled else given
        if len(self.numbers) != self.size + (self.edges is not None) or not (np.diff(self.numbers) >= 0).all():
            raise LineError(
                line, f"the state_values of {name!r} do not fit its states. Give them all, in rising order."
            )

    def values(self, n_samples: int) -> Floats:
        """By state and sample."""
        if self.edges is None:
            return self.numbers[:, None]
        lows = np.where(np.isfinite(self.edges[:-1]), self.edges[:-1], np.nextafter(self.edges[1:], -np.inf))
        highs = np.where(np.isfinite(self.edges[1:]), self.edges[1:], lows)
        return lows[:, None] + (highs - lows)[:, None] * (np.arange(n_samples) + 0.5) / n_samples  # type: ignore[no-any-return]


class _Generator:
    """The rows of one expression. Its arrays have an axis of states and one of samples for each parent read."""

    def __init__(
        self, child: _StateValues, parents: Mapping[str, _StateValues], index: Sequence[slice], n_samples: int, at: int
    ) -> None:
        self._child = child
        self._parents = parents
        self._index = dict(zip(parents, index, strict=True))
        self._n_samples = n_samples
        self._at = at
        self._values: dict[str, Floats] = {}

    def table(self, expression: Expression) -> Floats:
        truths = {word: Number(float(i)) for i, word in enumerate(("false", "true")) if word not in self._parents}
        kinds: dict[str, Variable] = {
            p: own.variable if own.is_labelled else Continuous() for p, own in self._parents.items()
        }
        tree = bound(self._with_positions(substituted(expression, dict(truths))), kinds)
        read = [parent for parent in self._parents if parent in names_in(tree)]
        if len(read) > _MOST_PARENTS:
            raise FormulaError(self._at, f"this reads more than {_MOST_PARENTS} parents. Generate its table in Hugin.")
        for axis, parent in enumerate(read):
            values = self._parents[parent].values(self._n_samples)[self._index[parent]]
            self._values[parent] = values.reshape(*values.shape, *[1] * (2 * (len(read) - axis) - 1))
        shape = np.broadcast_shapes((self._child.size,), *(values.shape for values in self._values.values()))
        check_memory(
            _BYTES_PER_ENTRY * math.prod(map(float, shape)), "Generating a table", "Take fewer samples per interval"
        )
        rows = np.broadcast_to(self._chances(tree, np.True_), shape)
        if not (np.abs(rows.sum(axis=-1) - 1) <= _UNCOVERED).all():
            raise FormulaError(self._at, "this can have a value that no state holds. Add states, or truncate it.")
        means = rows.mean(axis=tuple(range(1, 2 * len(read), 2)))
        lengths = iter(means.shape)
        return np.reshape(means, (*(next(lengths) if parent in read else 1 for parent in self._parents), -1))

    def _with_positions(self, expression: Expression) -> Expression:
        """A label that is a result, and is not compared with a parent, is one of the child's states."""
        match expression:
            case Label(text, at):
                try:
                    return Number(float(self._child.variable.index(text)))
                except DataError as error:
                    raise FormulaError(at, str(error)) from None
            case Call("If", (condition, *results), at):
                return Call("If", (condition, *map(self._with_positions, results)), at)
        return expression

    def _chances(self, expression: Expression, where: Any) -> Any:
        """Of each state, on the last axis."""
        evaluate = Evaluator(self._values)
        match expression:
            case Call("If", (condition, first, second)):
                holds = evaluate(_settled(condition), where) != 0
                return np.where(holds, self._chances(first, where & holds), self._chances(second, where & ~holds))
            case Call("Distribution", arguments, at):
                check_count("Distribution", arguments, self._child.size, self._child.size, at)
                weights = np.concatenate(
                    np.broadcast_arrays(*(evaluate(_settled(a), where) + np.zeros(1) for a in arguments)), -1
                )
                with np.errstate(all="ignore"):
                    return np.where(weights < 0, np.nan, weights) / weights.sum(axis=-1, keepdims=True)
            case Call("NoisyOR", arguments, at):
                if len(arguments) % 2 or self._child.size != 2:
                    raise FormulaError(at, "give NoisyOR pairs of a cause and its inhibitor, in a boolean node.")
                values = [evaluate(_settled(argument), where) for argument in arguments]
                off = math.prod(
                    np.where(cause != 0, own, 1.0) for cause, own in zip(values[::2], values[1::2], strict=True)
                )
                return np.where([True, False], off, 1 - off)
            case Call("truncate", (inner, *ends), at):
                low, high = (*(evaluate(_settled(end), where) for end in ends), np.inf)[:2]
                if self._child.edges is None:
                    raise FormulaError(at, "only an interval node can be truncated. Remove truncate.")
                masses = np.diff(self._inverted(inner, np.clip(self._child.edges, low, high), where).below)
                with np.errstate(all="ignore"):
                    return masses / (self._inverted(inner, high, where).below - self._inverted(inner, low, where).below)
        return self._of_value(expression, where)

    def _of_value(self, expression: Expression, where: Any) -> Any:
        found = self._inverted(expression, self._child.numbers, where)
        below, at, above = np.broadcast_arrays(found.below, np.exp(found.log_mass), found.above, self._child.numbers)[
            :3
        ]
        if self._child.edges is None:
            is_last = np.arange(self._child.size) == self._child.size - 1
            return at + above * (is_last & any(draw.law == "Poisson" for draw in draws_in(expression)))
        # An interval holds its lower end, unless one of no width before it does. The last holds both.
        is_point = np.diff(self._child.edges) == 0
        takes_end = np.append(False, is_point) | (np.arange(len(self._child.edges)) == self._child.size)
        return np.diff(below + at * takes_end)

    def _inverted(self, expression: Expression, x: Any, where: Any) -> Any:
        try:
            return Inversion(_inner(expression), self._values).chances(
                np.clip(x, -1e300, 1e300), tails=True, where=where
            )
        except NotInvertibleError:
            raise FormulaError(
                self._at, "this does arithmetic on a distribution. Give the distribution alone."
            ) from None


def _inner(expression: Expression) -> Expression:
    for part in (part for part in walk(expression) if isinstance(part, Call) and part.function in _OUTERMOST):
        raise FormulaError(part.at, f"{part.function} is not a number. Give it alone, or as a branch of if.")
    return expression


def _settled(expression: Expression) -> Expression:
    for draw in draws_in(_inner(expression)):
        raise FormulaError(draw.at, f"{draw.law} is not a number. Give it alone, or as a branch of if.")
    return expression


def _listed(text: str) -> list[tuple[int, Expression]]:
    """Each expression of a list in brackets, with its place."""
    parser = Parser(text, _HUGIN)
    parser.expect("(")
    found = []
    while parser.next.text != ")":
        found.append((parser.next.at, parser.expression()))
        if parser.next.text == ",":
            parser.take()
    return found
