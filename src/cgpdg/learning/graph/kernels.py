"""Sums by group, and the greedy merging of groups whose statistics add."""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.engine.simd.jit import checkpoint, kernel, step

CENTROID, LAYER, BLOCK = range(3)

SPREAD = np.dtype(
    [
        ("strength", "f8"),  # the number of imaginary rows
        ("floor", "f8"),  # the least variance
        ("usual", "f8"),  # the imaginary rows' residual variance
    ]
)


class Scoring(NamedTuple):
    """How to read a group's statistics, which are one row of a table.

    - `CENTROID`: a count, then sums of features.
    - `LAYER`: for each state, a count and then the log likelihood below under each node of each child. `bounds`
      says where each child's nodes start. `prior` has each state's imaginary count.
    - `BLOCK`: for each member, the sums of products of (1, regressors, member), which start at `bounds`. `prior`
      has those of the imaginary rows. `spreads` has a `SPREAD` for each member.
    """

    kind: int
    bounds: Ints
    prior: Floats
    spreads: Array = np.empty(0, SPREAD)


@kernel
def sum_by(values: Array, columns: Ints, groups: Ints, weights: Floats, out: Floats) -> None:
    """Add some columns of each row, weighted, to its group's row of `out`."""
    for row in range(len(groups)):
        checkpoint()
        cells = values[row]
        sums = out[groups[row]]
        weight = weights[row]
        for j in range(len(columns)):
            sums[j] += weight * cells[np.uint64(columns[j])]


@kernel
def add_successors(below: Array, entry: Ints, states: Ints, out: Array) -> None:
    """To `out[row, node]`, add `below` at the successor for the row's state. `entry` is by state and node."""
    for row in range(len(states)):
        checkpoint()
        successors = entry[states[row]]
        cells = below[row]
        sums = out[row]
        for node in range(len(sums)):
            sums[node] += cells[np.uint64(successors[node])]


@kernel
def block_logs(values: Floats, first_term: Ints, sources: Ints, factors: Floats, constants: Floats, out: Array) -> None:
    """`out[row, copy]` is the copy's constant, less half of each member's squared error.

    An error is a sum of terms, from `first_term[member]` on: `values[row, sources[term]] * factors[term, copy]`.
    """
    errors = np.empty(len(constants))
    logs = np.empty(len(constants))
    for row in range(len(values)):
        checkpoint()
        for copy in range(len(logs)):
            logs[copy] = constants[copy]
            errors[copy] = 0.0
        for member in range(len(first_term) - 1):
            for term in range(first_term[member], first_term[member + 1]):
                value = values[row, sources[term]]
                for copy in range(len(logs)):
                    errors[copy] += value * factors[term, copy]
            for copy in range(len(logs)):
                logs[copy] = logs[copy] - errors[copy] * errors[copy] / 2
                errors[copy] = 0.0
        for copy in range(len(logs)):
            out[row, copy] = logs[copy]


@kernel
def merge_all(table: Floats, scoring: Scoring, fewest: int, spare: Floats, pairs: Ints, totals: Floats) -> None:
    """Merge the two groups that lose least by it, until `fewest` are left. This overwrites `table`.

    After t merges the total score is `totals[t]`, and `pairs[t]` is the next: the second joins the first.
    `spare` is a row of room.
    """
    n = len(table)
    own = np.empty(n)
    least = np.empty(n)
    nearest = np.empty(n, np.int64)
    losses = np.empty((n, n))
    totals[0] = 0.0
    for i in range(n):
        checkpoint()
        own[i] = _score(table[i], table[i], 0.0, scoring, spare)
        losses[i, i] = math.inf
        totals[0] += own[i]
        for j in range(i if n > fewest else 0):
            checkpoint()
            losses[i, j] = losses[j, i] = own[i] + own[j] - _score(table[i], table[j], 1.0, scoring, spare)
    for i in range(n if n > fewest else 0):
        nearest[i] = _lowest(losses[i])
        least[i] = losses[i, nearest[i]]
    for t in range(n - fewest):
        checkpoint()
        i = _lowest(least)
        j = nearest[i]
        pairs[t, 0] = i
        pairs[t, 1] = j
        totals[t + 1] = totals[t] - least[i]
        for k in range(table.shape[1]):
            table[i, k] += table[j, k]
        own[i] = _score(table[i], table[i], 0.0, scoring, spare)
        least[j] = math.inf
        nearest[j] = -1
        for k in range(n):
            checkpoint()
            losses[k, j] = math.inf
            if nearest[k] >= 0 and k != i:
                losses[i, k] = losses[k, i] = own[i] + own[k] - _score(table[i], table[k], 1.0, scoring, spare)
        for k in range(n):
            checkpoint()
            if nearest[k] >= 0 and (nearest[k] == i or nearest[k] == j or losses[k, i] < least[k]):
                nearest[k] = _lowest(losses[k])
                least[k] = losses[k, nearest[k]]


@step
def _lowest(values: Floats) -> int:
    best, lowest = 0, math.inf
    for i in range(len(values)):
        if values[i] < lowest:
            best, lowest = i, values[i]
    return best


@step
def _score(first: Floats, second: Floats, share: float, scoring: Scoring, both: Floats) -> float:
    for k in range(len(first)):
        both[k] = first[k] + share * second[k]
    if scoring.kind == LAYER:
        return _layer_score(both, scoring.bounds, scoring.prior)
    if scoring.kind == BLOCK:
        return _block_score(both, scoring.bounds, scoring.prior, scoring.spreads)
    squares = 0.0
    for k in range(1, len(both)):
        squares += both[k] * both[k]
    return float(squares / (2 * both[0]))


@step
def _layer_score(sums: Floats, bounds: Ints, prior: Floats) -> float:
    """The Dirichlet marginal likelihood, and for each edge in use its best successors less the cost of naming them."""
    score = count = strength = 0.0
    for state in range(len(prior)):
        cells = sums[state * bounds[-1] :]
        count = count + cells[0]
        strength = strength + prior[state]
        if cells[0] > 0:
            score += math.lgamma(cells[0] + prior[state]) - math.lgamma(prior[state])
            for child in range(len(bounds) - 1):
                best = -math.inf
                for node in range(np.uint64(bounds[child]), np.uint64(bounds[child + 1])):
                    best = cells[node] if cells[node] > best else best
                score += best - math.log(bounds[child + 1] - bounds[child])
    return score + math.lgamma(strength) - math.lgamma(count + strength)


@step
def _block_score(sums: Floats, bounds: Ints, prior: Floats, spreads: Array) -> float:
    """Each regression's log likelihood with the imaginary rows, less half a log count for each parameter.

    The first row only sets the intercept, and so scores as it would under the column's own margin.
    """
    score = 0.0
    for member in range(len(bounds) - 1):
        products = sums[bounds[member] : bounds[member + 1]]
        imagined = prior[bounds[member] : bounds[member + 1]]
        strength = spreads[member].strength
        floor = spreads[member].floor
        usual = spreads[member].usual
        size = int(math.sqrt(len(products)))
        count = products[0]
        for i in range(1, size):
            for j in range(1, i + 1):
                products[i * size + j] += imagined[i * size + j]
        # Elimination on the lower triangle leaves the residual sum of squares in the last corner.
        for pivot in range(size - 1):
            if products[pivot * size + pivot] > 1e-12 * count * (pivot > 0):
                for i in range(pivot + 1, size):
                    ratio = products[i * size + pivot] / products[pivot * size + pivot]
                    for j in range(pivot + 1, i + 1):
                        products[i * size + j] -= ratio * products[j * size + pivot]
        first = min(count, 1.0)
        residual = max(products[-1], 0.0) / (count - first + strength)
        variance = max(residual, floor)
        score -= (count - first + strength) * (math.log(variance) + residual / variance) / 2
        score += strength * (math.log(max(usual, floor)) + min(usual / floor, 1.0)) / 2
        score -= count * math.log(2 * math.pi) / 2 + (size - 1) * math.log1p(count / strength) / 2
        score -= (first + math.log(max(count, 1.0))) / 2
    return score
