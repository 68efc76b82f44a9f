"""GeNIe's equation nodes, and the intervals by which its tables depend on them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import FileError
from cgpdg.core.variables import Discrete
from cgpdg.distributions import Categorical, Formula, Gaussian, Threshold
from cgpdg.distributions.expressions.binding import bound
from cgpdg.distributions.expressions.linear_forms import NotLinearError, linear
from cgpdg.distributions.expressions.parser import Dialect, Parser
from cgpdg.distributions.expressions.spelling import spelled
from cgpdg.distributions.expressions.tree import Call, Expression, FormulaError, Label, Name, Number, with_arguments
from cgpdg.formats.elements import Element
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import LineError, numbers
from cgpdg.network.bayesian import Network

_GENIE = Dialect(signs_first=True)
_MOST_AXES = 32  # that NumPy broadcasts over
_MOST_CONFIGURATIONS = 1 << 20  # past this, a linear equation stays a formula, and is not spelled out as arrays
_NOT_IN_GENIE = ("Floor", "Ceil", "Mod")
_DRAWS_FOR_BOUNDS = 2000
_INTERVAL = "{} interval"  # no name in GeNIe has a space


@contextmanager
def at_lines(text: str, line: int, name: str) -> Iterator[None]:
    """Give each error in a variable's formulas, which begin at `line`, its own line and the text there."""
    try:
        yield
    except FormulaError as error:
        here = text[error.at :].partition("\n")[0][:30].strip()
        raise LineError(line + text.count("\n", 0, error.at), f"Variable {name!r}, at {here!r}: {error}") from None


def distribution(builder: NetworkBuilder, definition: Element, name: str, parents: list[str]) -> Gaussian | Formula:
    """An equation node's distribution, which is a `Gaussian` if it can be."""
    kinds = {parent: builder.variable(definition.line, parent) for parent in parents}
    sizes = {parent: len(kind.states) for parent, kind in kinds.items() if isinstance(kind, Discrete)}
    with at_lines(definition.text, definition.line, name):
        parser = Parser(definition.text, _GENIE)
        if parser.next.text.lower() != name.lower():
            raise parser.unexpected(repr(name))
        parser.take()
        parser.expect("=")
        written = parser.expression()
        parser.expect("", "the equation's end")
        tree = bound(written, kinds)
        if len(sizes) <= _MOST_AXES and math.prod(sizes.values()) <= _MOST_CONFIGURATIONS:
            with suppress(NotLinearError):
                builder.shape(definition.line, list(sizes), 2 + len(kinds) - len(sizes))
                found = linear(
                    tree, dict(zip(sizes, np.indices(list(sizes.values()), float, sparse=True), strict=True))
                )
                weights = {parent: found.weights.get(parent, 0.0) for parent in kinds if parent not in sizes}
                return Gaussian(found.intercept, found.std, weights, parents)
    saved = {p: builder.trailer.saved_states(p, builder.states(0, p)) for p in sizes if p in builder.trailer.states}
    numbered = {p: states for p, states in saved.items() if not any(isinstance(state, str) for state in states)}
    return Formula(spelled(_by_value(tree, numbered) if saved else written))


def _by_value(expression: Expression, numbered: Mapping[str, Sequence[Any]]) -> Expression:
    """A formula of positions, for parents that will stand for their states, which are numbers."""
    match expression:
        case Call("Choose", (Name(name) as parent, *values)) if values == [
            Number(float(s)) for s in numbered.get(name, ())
        ]:
            return parent
        case Name(name) if name in numbered and list(numbered[name]) != list(range(len(numbered[name]))):
            cases = [part for i, state in enumerate(numbered[name]) for part in (Label(str(state)), Number(float(i)))]
            return Call("Switch", (expression, *cases))
    return with_arguments(expression, lambda argument: _by_value(argument, numbered))


def interval_of(builder: NetworkBuilder, node: Element) -> str:
    """The hidden variable that says in which of its intervals an equation node lies. The outer ones have no end."""
    name = node.attribute("id")
    label = _INTERVAL.format(name)
    if label not in builder.variables:
        intervals = [interval for part in node.all("discretization") for interval in part.all("interval")]
        cuts = numbers(" ".join(interval.attribute("upper") for interval in intervals[:-1]), node.line)
        if not cuts:
            raise LineError(node.line, f"{name!r} is a parent of a table and has no intervals. Discretize it in GeNIe.")
        builder.declare(node.line, label, range(len(cuts) + 1))
        builder.define(node.line, label, Threshold(range(len(cuts) + 1), cuts, {name: 1}, 0, [name]))
        builder.trailer.hidden.append(label)
    return label


def definition(name: str, formula: Formula) -> str:
    """A checked formula as GeNIe reads it."""

    def translated(expression: Expression) -> Expression:
        match expression := with_arguments(expression, translated):
            case Call("Not", (truth,)):
                return Call("=", (truth, Number(0.0)))
            case Call("Log", (value,)):
                return Call("Ln", (value,))
            case Call(function) if function in _NOT_IN_GENIE:
                raise FileError(
                    f"XDSL cannot hold the {function} in {name!r}. Use Truncate or Round, or save as .json."
                )
        return expression

    return spelled(translated(formula.tree))


def with_intervals(net: Network) -> tuple[Network, dict[str, str]]:
    """The same distribution as GeNIe has it, and the parent of each `Threshold` there, which is no node of its own.

    Each parent has one, with all the cuts, and what were thresholds are tables over it.
    """
    cuts: dict[str, dict[str, Floats]] = {}
    for name, own in ((name, own) for name, own in net.distributions.items() if isinstance(own, Threshold)):
        weights = [weight.item() for weight in own.weights.values() if weight.size == 1]
        if len(list(own.parents)) != 1 or len(weights) != 1 or weights[0] <= 0 or own.std.any():
            raise FileError(
                f"XDSL cannot hold the Threshold of {name!r}, which does more than cut one parent. Save it as .json."
            )
        cuts.setdefault(next(iter(own.parents)), {})[name] = own.cuts / weights[0]
    if not cuts:
        return net, {}
    distributions = dict(net.distributions)
    for parent, by_child in cuts.items():
        inner = np.unique(np.concatenate(list(by_child.values())))
        label = _INTERVAL.format(parent)
        for name, own_cuts in by_child.items():
            if name != label or len(own_cuts) < len(inner):
                table = np.eye(len(own_cuts) + 1)[own_cuts.searchsorted([-np.inf, *inner], "right")]
                states = cast(Discrete, net.all_variables[name]).states
                distributions[name] = Categorical(states, table, [label])
        if label in net.all_variables and not isinstance(distributions[label], Threshold):
            raise FileError(f"XDSL cannot hold the name {label!r}. Rename it, or save as .json.")
        distributions[label] = Threshold(range(len(inner) + 1), inner, {parent: 1}, 0, [parent])
    labels = {_INTERVAL.format(parent): parent for parent in cuts}
    return Network(distributions, hidden=net.hidden | labels.keys()).with_annotations(net.annotations), labels


def discretization(net: Network, name: str) -> tuple[str, list[str]]:
    """The attributes of an equation's definition, and the lines of its intervals, if a table needs them.

    GeNIe wants the outer intervals to end, so they are made to hold all of some thousands of draws.
    """
    if not isinstance(threshold := net.distributions.get(_INTERVAL.format(name)), Threshold):
        return "", []
    draws = Network(net.ancestral([name]).distributions).sample(_DRAWS_FOR_BOUNDS, seed=0)[name]
    values = np.append(threshold.cuts, draws)
    margin = float(np.ptp(values)) / 10 or 1.0
    uppers = [*threshold.cuts.tolist(), float(values.max()) + margin]
    lines = ["<discretization>", *(f'  <interval upper="{upper!r}" />' for upper in uppers), "</discretization>"]
    return f' lower="{float(values.min()) - margin!r}" upper="{uppers[-1]!r}"', [f"    {line}" for line in lines]
