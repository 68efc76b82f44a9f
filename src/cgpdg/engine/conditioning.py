"""Conditioning a Gaussian block on 16 rows at once, each with its own observed members.

Everything is a noisy linear equation, 0 = constant + weights · x + noise. A member's regression is one,
and an observation is one without noise. A square-root-free Givens rotation, which is arc reversal, turns
two equations in x into one that has x and one that does not. So evidence moves from the leaves to the
root, each regression becomes its posterior, and what has no variable left is the likelihood. Only the
contexts are touched, and a variance of 0 needs no division.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from cgpdg.core.arrays import Floats
from cgpdg.engine.layout import CONSTANT, HEAD, LOG_DEVIATION, PRECISION, VARIANCE, WIDTH, Cells, Tables
from cgpdg.engine.simd.arithmetic import Wide
from cgpdg.engine.simd.elementary import LOG_2, log
from cgpdg.engine.simd.jit import allocating, checkpoint, chosen_by, inlined, step
from cgpdg.engine.simd.loops import few, span
from cgpdg.engine.simd.vector import Lanes, exponent, larger, load, mantissa, some, splat, store, where

# A point mass is hit, and a weight has cancelled, within this fraction of the terms that were added.
TOLERANCE = 1e-12
_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)

# An equation's row is laid out as a member's numbers, with these two in place of the derived ones.
LEAD, SIZE = PRECISION, LOG_DEVIATION
# `Space.rows` has, for each member, its regression, an equation waiting for it, and its covariances.
OWN, WAITING, COVARIANCE, _N_ROWS = range(4)
# `Space.each` has these for each member. MOVING is the weights of the equation on its way up.
VALUE, HIDDEN, MOVING, MEAN, SPREAD, SUM, MIXED_MEAN, MIXED_SPREAD, _N_EACH = range(9)

Equation = tuple[Lanes, Lanes, Lanes]  # constant, variance, and the size of the terms in the constant


class Space(NamedTuple):
    """Scratch memory for one block. WAITING and MOVING are 0 between uses."""

    rows: Floats
    each: Floats


@allocating
def make_space(tables: Tables) -> Space:
    """Room for the largest block."""
    numbers = members = 0
    for layer in tables.layers:
        numbers, members = max(numbers, layer.numbers), max(members, layer.members)
    return Space(np.zeros((_N_ROWS, numbers, WIDTH)), np.zeros((_N_EACH, members, WIDTH)))


def _choose_parameter(numbers: Any, copy: Any, at: Any) -> Any:
    def gather(numbers: Floats, copy: Any, at: int) -> Lanes:
        first, lanes = copy
        for lane in range(WIDTH):
            lanes[lane] = numbers[first[lane] + at]
        return load(lanes)

    return (lambda numbers, copy, at: splat(numbers[copy + at])) if isinstance(copy, types.Integer) else gather


@chosen_by(_choose_parameter)
def _parameter(numbers: Floats, copy: Any, at: int) -> Lanes:
    """A number of the copy that begins at `copy`; with an array of those, each lane has its own copy."""


@step
def observe(tables: Tables, layer: Any, cells: Cells, row: int, space: Space) -> bool:
    """Read a block's evidence in the tile that starts at `row`. Says whether there is any."""
    informed = False
    for j in range(layer.members):
        member = tables.members[layer.first_member + j]
        column = cells.column[member.variable]
        value = load(cells.values, column, row) if column >= 0 else splat(math.nan)
        seen = value == value
        store(space.each, VALUE, j, where(seen, value, 0.0))
        store(space.each, HIDDEN, j, where(seen, 0.0, 1.0 - member.input))
        informed |= some(seen)
    return informed


@step
def regressors_are_known(tables: Tables, layer: Any, space: Space) -> bool:
    """Whether no lane has anything to condition, so that `known_density` and `known_moments` apply."""
    for j in range(layer.members):
        member = tables.members[layer.first_member + j]
        for i in few(0, member.width):
            if some(load(space.each, HIDDEN, tables.contexts[member.first_context + i]) > 0.0):
                return False
    return not layer.point_mass


@inlined
def _known_mean(tables: Tables, member: Any, numbers: Floats, space: Space) -> Lanes:
    """intercept + Σ weight × value(regressor)."""
    context = span(tables.contexts, member.first_context, member.width)
    mean = splat(numbers[CONSTANT])
    for i in few(0, member.width):
        mean += numbers[HEAD + i] * load(space.each, VALUE, context[i])
    return mean


@inlined
def known_density(tables: Tables, layer: Any, copy: int, space: Space) -> Wide:
    """The likelihood under one copy, as the product of the observed members' normal densities."""
    members = span(tables.members, layer.first_member, layer.members)
    log_density = splat(0.0)
    for j in few(0, len(members)):
        seen = load(space.each, HIDDEN, j) == 0.0
        if some(seen) and not members[j].input:
            numbers = span(tables.numbers, copy + members[j].row, HEAD + members[j].width)
            gap = load(space.each, VALUE, j) - _known_mean(tables, members[j], numbers, space)
            log_peak = -(numbers[LOG_DEVIATION] + _LOG_ROOT_2PI)
            log_density += where(seen, log_peak - 0.5 * numbers[PRECISION] * (gap * gap), 0.0)
    return splat(0.0), log_density


@inlined
def known_moments(tables: Tables, layer: Any, copy: int, space: Space) -> None:
    """Each member's MEAN and SPREAD under one copy: those of its own regression, unless it is observed."""
    members = span(tables.members, layer.first_member, layer.members)
    for j in few(0, len(members)):
        hidden = load(space.each, HIDDEN, j) > 0.0
        numbers = span(tables.numbers, copy + members[j].row, HEAD + members[j].width)
        mean = load(space.each, VALUE, j)
        if some(hidden):
            mean = where(hidden, _known_mean(tables, members[j], numbers, space), mean)
        store(space.each, MEAN, j, mean)
        store(space.each, SPREAD, j, where(hidden, numbers[VARIANCE], 0.0))


@step
def condition(tables: Tables, layer: Any, copy: Any, space: Space) -> Wide:
    """The likelihood of the evidence under one copy, or +inf on overflow. Leaves the posterior regressions in OWN."""
    rows, each = space
    matches, log_density = splat(0.0), splat(0.0)
    determinant, doublings = splat(1.0), splat(0.0)  # a mantissa and its exponent
    variances = splat(0.0)
    rotated = False
    for j in range(layer.members - 1, -1, -1):
        checkpoint()
        member = tables.members[layer.first_member + j]
        coupled = _absorb(tables, member, copy, space)
        value, seen = load(each, VALUE, j), load(each, HIDDEN, j) == 0.0
        waiting = load(rows, WAITING, member.row + LEAD) != 0.0
        if member.input or not some(seen | waiting):
            continue
        log_density -= where(seen, _LOG_ROOT_2PI, 0.0)
        if not (layer.point_mass or some(waiting | (seen & coupled))):
            # Every regressor is known, so this is the plain normal density.
            mean, variance = load(rows, OWN, member.row + CONSTANT), load(rows, OWN, member.row + VARIANCE)
            square = (value - mean) * (value - mean) * _parameter(tables.numbers, copy, member.row + PRECISION)
            log_deviation = _parameter(tables.numbers, copy, member.row + LOG_DEVIATION)
            log_density -= where(seen, 0.5 * square + log_deviation, 0.0)
            store(rows, OWN, member.row + CONSTANT, where(seen, value, mean))
            store(rows, OWN, member.row + VARIANCE, where(seen, 0.0, variance))
            continue
        residual, variance, size = _pass_up(tables, layer, j, space)
        exact = variance == 0.0
        hit = where(abs(residual) <= TOLERANCE * size, _LOG_ROOT_2PI, -math.inf)
        log_density += where(exact, hit, -0.5 * residual * residual / variance)
        matches += where(exact, 1.0, 0.0)
        determinant *= where(exact, 1.0, variance)
        doublings += exponent(determinant)
        variances += variance
        determinant = mantissa(determinant)
        rotated = True
    if rotated:
        log_density -= 0.5 * (log(determinant) + doublings * LOG_2)
        log_density = where(variances < math.inf, log_density, math.inf)
    return matches, log_density


@inlined
def _absorb(tables: Tables, member: Any, copy: Any, space: Space) -> Any:
    """Put the observed regressors into a member's regression. Says where a hidden one is left."""
    rows, each = space
    constant = _parameter(tables.numbers, copy, member.row + CONSTANT)
    size = abs(constant)
    coupling = splat(0.0)
    for i in few(0, member.width):
        k, at = tables.contexts[member.first_context + i], member.row + HEAD + i
        weight = _parameter(tables.numbers, copy, at)
        known, hidden = weight * load(each, VALUE, k), weight * load(each, HIDDEN, k)
        constant += known
        size += abs(known)
        coupling += abs(hidden)
        store(rows, OWN, at, hidden)
    store(rows, OWN, member.row + CONSTANT, constant)
    store(rows, OWN, member.row + VARIANCE, _parameter(tables.numbers, copy, member.row + VARIANCE))
    store(rows, OWN, member.row + SIZE, size)
    return coupling > 0.0


@inlined
def _pass_up(tables: Tables, layer: Any, j: int, space: Space) -> Equation:
    """Fold what is known of member j into its regression, and leave the rest waiting for its ancestors.

    Gives what has no variable left. A lane with nothing to tell carries 0 = 0 + standard noise.
    """
    rows, each = space
    member = tables.members[layer.first_member + j]
    value, seen = load(each, VALUE, j), load(each, HIDDEN, j) == 0.0
    lead = load(rows, WAITING, member.row + LEAD)
    moving = (
        value + load(rows, WAITING, member.row + CONSTANT),
        where(seen, 0.0, where(lead != 0.0, load(rows, WAITING, member.row + VARIANCE), 1.0)),
        abs(value) + load(rows, WAITING, member.row + SIZE),
    )
    for i in few(0, member.width):
        store(
            each,
            MOVING,
            tables.contexts[member.first_context + i],
            load(rows, WAITING, member.row + HEAD + i),
        )
    for at in few(member.row, member.row + HEAD + member.width):
        store(rows, WAITING, at, 0.0)
    # A regression and an observation both have the weight -1 on their own member.
    kind = OWN
    held, brought = splat(1.0), where(seen, 1.0, -lead)
    while True:
        moving = _rotate(tables, member, space, kind, held, brought, moving, layer.point_mass)
        i = member.width - 1
        while i >= 0 and not some(load(each, MOVING, tables.contexts[member.first_context + i]) != 0.0):
            i -= 1
        if i < 0:
            return moving
        k = tables.contexts[member.first_context + i]
        member = tables.members[layer.first_member + k]
        kind = WAITING
        held, brought = load(rows, WAITING, member.row + LEAD), load(each, MOVING, k)
        store(each, MOVING, k, 0.0)
        if not some((held != 0.0) | (brought == 0.0)):
            _leave_waiting(tables, member, space, brought, moving)
            return splat(0.0), splat(1.0), splat(0.0)
        lead = larger(abs(held), abs(brought))
        store(rows, WAITING, member.row + LEAD, lead)
        store(
            rows,
            WAITING,
            member.row + VARIANCE,
            where(held != 0.0, load(rows, WAITING, member.row + VARIANCE), 1.0),
        )
        held, brought = where(lead > 0.0, held / lead, 1.0), where(lead > 0.0, brought / lead, 0.0)


@inlined
def _leave_waiting(tables: Tables, member: Any, space: Space, lead: Lanes, moving: Equation) -> None:
    """Where nothing waits in any lane, a rotation would only put the moving equation down."""
    rows, each = space
    store(rows, WAITING, member.row + LEAD, lead)
    store(rows, WAITING, member.row + CONSTANT, moving[0])
    store(rows, WAITING, member.row + VARIANCE, moving[1])
    store(rows, WAITING, member.row + SIZE, moving[2])
    for i in few(0, member.width):
        k = tables.contexts[member.first_context + i]
        store(rows, WAITING, member.row + HEAD + i, load(each, MOVING, k))
        store(each, MOVING, k, 0.0)


@inlined
def _rotate(
    tables: Tables, member: Any, space: Space, kind: int, p: Lanes, q: Lanes, moving: Equation, exact: bool
) -> Equation:
    """Rotate a stored equation S and the moving one M, whose weights on `member` are as p to q.

    M becomes p M - q S, which is free of the member. S becomes a S + b M, whose noise is independent of it.
    """
    rows, each = space
    constant, variance, size = moving
    stored_variance = load(rows, kind, member.row + VARIANCE)
    total = p * p * variance + q * q * stored_variance
    noisy = total > 0.0
    keep = abs(p) == 1.0
    inverse = 1.0 / total
    a = where(noisy, p * variance * inverse, where(keep, p, 0.0))
    b = where(noisy, q * stored_variance * inverse, where(keep, 0.0, q))
    for i in few(0, member.width):
        k, at = tables.contexts[member.first_context + i], member.row + HEAD + i
        stored, weight = load(rows, kind, at), load(each, MOVING, k)
        rest = p * weight - q * stored
        if exact:
            rest = where(abs(rest) <= TOLERANCE * abs(q * stored), 0.0, rest)
        store(rows, kind, at, a * stored + b * weight)
        store(each, MOVING, k, rest)
    stored, stored_size = load(rows, kind, member.row + CONSTANT), load(rows, kind, member.row + SIZE)
    store(rows, kind, member.row + CONSTANT, a * stored + b * constant)
    store(rows, kind, member.row + VARIANCE, a * a * stored_variance + b * b * variance)
    store(rows, kind, member.row + SIZE, abs(a) * stored_size + abs(b) * size)
    return p * constant - q * stored, total, abs(p) * size + abs(q) * stored_size


@inlined
def copy_rows(source: Floats, target: Floats, count: int) -> None:
    """Set conditioned regressions aside, or bring them back."""
    for at in range(count):
        store(target, at, load(source, at))


@inlined
def regress(tables: Tables, member: Any, space: Space, field: int) -> Lanes:
    """A member's posterior weights times one field of its context."""
    result = splat(0.0)
    for i in few(0, member.width):
        k = tables.contexts[member.first_context + i]
        result += load(space.rows, OWN, member.row + HEAD + i) * load(space.each, field, k)
    return result


@step
def moments(tables: Tables, layer: Any, space: Space) -> None:
    """After `condition`: each member's MEAN, its variance as SPREAD, and its COVARIANCE with its context."""
    rows, each = space
    for j in range(layer.members):
        checkpoint()
        member = tables.members[layer.first_member + j]
        context = tables.contexts[member.first_context : member.first_context + member.width]
        hidden = load(each, HIDDEN, j) > 0.0
        for i in few(0, member.width):
            store(each, SUM, context[i], 0.0)
        if some(hidden):
            # SUM becomes Cov(context) · weights. Each covariance is stored with the lower of its members.
            for i in few(0, member.width):
                k, weight = context[i], load(rows, OWN, member.row + HEAD + i)
                store(each, MOVING, k, weight)
                if not some(load(each, SPREAD, k) > 0.0):
                    continue
                upper = tables.members[layer.first_member + k]
                row_sum = weight * load(each, SPREAD, k)
                for e in few(0, upper.width):
                    h = tables.contexts[upper.first_context + e]
                    covariance = load(rows, COVARIANCE, upper.row + HEAD + e)
                    row_sum += covariance * load(each, MOVING, h)
                    store(each, SUM, h, load(each, SUM, h) + covariance * weight)
                store(each, SUM, k, row_sum)
        for i in few(0, member.width):
            store(rows, COVARIANCE, member.row + HEAD + i, where(hidden, load(each, SUM, context[i]), 0.0))
            store(each, MOVING, context[i], 0.0)
        mean = load(rows, OWN, member.row + CONSTANT) + regress(tables, member, space, MEAN)
        variance = load(rows, OWN, member.row + VARIANCE) + regress(tables, member, space, SUM)
        store(each, MEAN, j, where(hidden, mean, load(each, VALUE, j)))
        variance = where(variance < math.inf, larger(variance, splat(0.0)), math.inf)  # overflow can also give NaN
        store(each, SPREAD, j, where(hidden, variance, 0.0))
