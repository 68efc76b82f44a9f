"""The values of one input at which a step jumps, bends or turns, or has a given value."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.distributions.expressions.evaluation import Evaluator, selectors
from cgpdg.distributions.expressions.functions import CHOICES, COMPARISONS
from cgpdg.distributions.expressions.tree import Call, Expression, Number, names_in, walk
from cgpdg.network.formulas.pieces import NONE, Pieces, distinct

_SCAN = np.arange(8) / 8  # the places in each cell at which a change of sign is sought
_SECTIONS = np.linspace(0, 1, 65)
_ROUNDS = 9  # of cutting a bracket into those, which use up a double's digits
_MOST_COMBINATIONS = 4096  # of the other inputs' states
_MOST_BRACKETS = 2000
_MONOTONE = {"Sum", "Negative", "Exp", "Ln", "Log10", "Log2", "Sqrt", "Atan", "Tanh", "Erf", "Max", "Min", "*", "/"}

Function = Callable[[dict[str, Any]], Any]


def bends(expression: Expression) -> Iterator[Expression]:
    """The expressions whose sign changes where this one jumps or bends."""
    for call in (part for part in walk(expression) if isinstance(part, Call)):
        arguments = call.arguments
        if call.function in (*COMPARISONS, "Max", "Min", "Trim"):
            yield from (_minus(a, b) for i, a in enumerate(arguments) for b in arguments[i + 1 :])
        elif call.function in ("Abs", "Sign", "Ln", "Log", "Log10", "Log2", "Sqrt"):
            yield arguments[0]
        elif call.function == "/":
            yield arguments[1]
        elif call.function in ("Floor", "Ceil", "Truncate", "Round", "Mod"):
            units = Call("/", arguments) if call.function == "Mod" else arguments[0]
            yield Call("Cos" if call.function == "Round" else "Sin", (Call("*", (Number(np.pi), units)),))
        elif call.function in CHOICES and call.function != "If":
            yield from (_minus(arguments[0], key) for key in selectors(call)[1:])


def solutions(expression: Expression, level: float, name: str, inputs: Mapping[str, Pieces]) -> Floats:
    """The values of `name` at which the expression passes a level, wherever the other inputs are in their states."""
    if name not in names_in(expression):
        return NONE
    return _roots(lambda values: Evaluator(values, strict=False)(expression) - level, name, _read(expression, inputs))


def turns(expression: Expression, name: str, inputs: Mapping[str, Pieces]) -> Floats:
    """Those at which it stops rising or falling."""
    uses = [part for part in walk(expression) if names_in(part) == (name,) and not isinstance(part, Call)]
    functions = {part.function for part in walk(expression) if isinstance(part, Call) and name in names_in(part)}
    if not uses or (len(uses) == 1 and functions <= _MONOTONE) or functions & set(COMPARISONS):
        return NONE
    nudge = 1e-5 * float(np.median(np.diff(inputs[name].edges)))

    def slope(values: dict[str, Any]) -> Any:
        before, after = (
            Evaluator(values | {name: values[name] + side}, strict=False)(expression) for side in (-nudge, nudge)
        )
        return after - before

    return _roots(slope, name, _read(expression, inputs), exactly=False)


def _roots(function: Function, name: str, inputs: Mapping[str, Pieces], *, exactly: bool = True) -> Floats:
    edges = inputs[name].edges
    others = {other: pieces for other, pieces in inputs.items() if other != name}
    if len(edges) < 2 or np.prod([float(pieces.size) for pieces in others.values()]) > _MOST_COMBINATIONS:
        return NONE
    states = np.indices([pieces.size for pieces in others.values()]).reshape(len(others), -1 if others else 1)
    centres = {other: pieces.centres[row] for (other, pieces), row in zip(others.items(), states, strict=True)}
    moved = {
        other: centres[other] + pieces.widths[row] / 4
        for (other, pieces), row in zip(others.items(), states, strict=True)
    }

    def at(x: Floats, where: Mapping[str, Floats], rows: Any) -> Floats:
        values = function({other: column[rows, None] for other, column in where.items()} | {name: x})
        return np.broadcast_to(values, (len(rows), x.shape[1]))

    def steady(rows: Ints, brackets: Floats) -> tuple[Ints, Floats]:
        """A root that moves with another input lies across the boxes, and no break can follow it."""
        if not len(rows):
            return rows, brackets
        stays = (at(brackets, centres, rows) == at(brackets, moved, rows)).any(axis=1)
        return rows[stays], brackets[stays]

    scan = np.append((edges[:-1, None] + _SCAN * np.diff(edges)[:, None]).ravel(), edges[-1])
    with np.errstate(all="ignore"):
        values = at(scan[None], centres, np.arange(states.shape[1]))
        rows: Ints
        rows, places = np.nonzero(np.abs(np.diff(np.sign(values))) > 0)
        brackets = np.column_stack([scan[places], scan[places + 1]])
        if exactly:
            rows, brackets = steady(rows, brackets)
            dip_rows, dips = steady(*_dips(scan, values))
            if 0 < len(dips) <= _MOST_BRACKETS:
                crossed, halves = _split_at_bottoms(lambda x: at(x, centres, dip_rows), dips)
                rows = np.append(rows, dip_rows[crossed])
                brackets = np.vstack([brackets, halves])
        if not 0 < len(rows) <= _MOST_BRACKETS:
            return NONE
        for _ in range(_ROUNDS if exactly else _ROUNDS // 2):
            x = brackets[:, :1] + _SECTIONS * np.diff(brackets)
            x[:, -1] = brackets[:, 1]
            signs = np.sign(at(x, centres, rows))
            first = np.maximum((signs != signs[:, :1]).argmax(axis=1), 1)
            brackets = np.take_along_axis(x, first[:, None] + [-1, 0], axis=1)
        # The plainest number wins a tie, so that a root at 0.3 is 0.3.
        size = np.abs(brackets).max(axis=1, keepdims=True) + np.diff(edges).min()
        digits = 10.0 ** (np.floor(-np.log10(size)) + (13 if exactly else 6))
        candidates = np.hstack([np.round(brackets[:, :1] * digits) / digits, brackets])
        misses = np.nan_to_num(np.abs(at(candidates, centres, rows)), nan=np.inf if exactly else 0.0)
        roots = np.take_along_axis(candidates, misses.argmin(axis=1)[:, None], axis=1)
        if exactly:
            return distinct(roots[(at(roots, centres, rows) == at(roots, moved, rows))[:, 0], 0])
        around = roots + 1e-4 * np.median(np.diff(edges)) * np.array([-1, 1])
        return distinct(np.round(roots[at(around, moved, rows).prod(axis=1) < 0, 0], 9))


def _dips(scan: Floats, values: Floats) -> tuple[Ints, Floats]:
    """The rows and the stretches in which a function nears 0 and leaves again. It may pass 0 twice there, unseen."""
    sizes = values * np.sign(np.roll(values, -1, axis=1))  # positive if the next has the same sign
    before, middle, after, later = (sizes[:, i : len(scan) - 3 + i] for i in range(4))
    rows, places = np.nonzero((middle > 0) & (before > middle) & (np.abs(after) >= middle) & (later != middle))
    return rows, np.column_stack([scan[places], scan[places + 2]])


def _split_at_bottoms(function: Callable[[Floats], Floats], dips: Floats) -> tuple[Ints, Floats]:
    """The two halves of each dip that passes 0, after the dip that each belongs to."""
    sign = np.sign(function(dips[:, :1]))
    around = dips
    for _ in range(_ROUNDS):
        x = around[:, :1] + _SECTIONS * np.diff(around)
        lowest = np.nan_to_num(sign * function(x), nan=np.inf).argmin(axis=1)[:, None]
        around = np.take_along_axis(x, np.clip(np.add(lowest, [-1, 1]), 0, len(_SECTIONS) - 1), axis=1)
    bottoms = np.take_along_axis(x, lowest, axis=1)
    crossed = np.flatnonzero(sign * function(bottoms) < 0)
    points = np.hstack([dips[:, :1], bottoms, dips[:, 1:]])[crossed]
    return np.tile(crossed, 2), np.vstack([points[:, :2], points[:, 1:]])


def _read(expression: Expression, inputs: Mapping[str, Pieces]) -> dict[str, Pieces]:
    return {name: inputs[name] for name in names_in(expression)}


def _minus(left: Expression, right: Expression) -> Expression:
    return Call("Sum", (left, Call("Negative", (right,))))
