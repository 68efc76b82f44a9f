"""Draws of a program's variables given its evidence."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import TooLargeError
from cgpdg.network.formulas.cut_network import CutNetwork
from cgpdg.network.formulas.simulation import gives_densities, log_likelihoods, meanings_at, outcomes, run_forward
from cgpdg.network.formulas.steps import CaseProgram

_MOST_TRIED = 3e8  # values drawn in all for the few that are kept: some seconds
_AT_ONCE = 1 << 16
_NEWTON_STEPS = 8
_MOST_ROUNDS = 100
_FIT = 1e-10  # of a function to its seen value, as a share of that or of its inputs' cells

Batch = Callable[[int], tuple[dict[str, Floats], Any]]
"""Values at about as many points as are asked for, and which of them to keep."""


def drawn(
    program: CaseProgram,
    log_evidence: float,
    pieces: CutNetwork | None,
    names: Collection[str],
    n: int,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """Exact draws by rejection if the evidence has a probability, and not too small a one. Else from the pieces."""
    log_chance = log_evidence - sum(logs.max() for logs in program.likelihoods.values())
    if not gives_densities(program) and math.log(max(n, 1) * len(program.order) / _MOST_TRIED) < log_chance:
        batch = _by_rejection(program, log_chance, rng)
    elif pieces:
        batch = _from_pieces(program, pieces, rng)
    else:
        batch = _by_pilot(program, rng)
    parts: list[dict[str, Floats]] = []
    left = n
    fruitless = 0
    while left > 0 or not parts:
        values, kept = batch(max(left, 1))
        rows = np.flatnonzero(kept)[:left]
        parts.append({name: column[rows] for name, column in meanings_at(program, names, values, len(kept)).items()})
        left -= len(rows)
        fruitless = 0 if len(rows) else fruitless + 1
        if fruitless * len(kept) * len(program.order) > 20 * _MOST_TRIED or (pieces and fruitless > 100 * _MOST_ROUNDS):
            raise TooLargeError("No draw fits this evidence. Give less of it, or an interval for an exact value.")
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def _by_rejection(program: CaseProgram, log_chance: float, rng: np.random.Generator, log_bound: float = 0.0) -> Batch:
    def batch(n: int) -> tuple[dict[str, Floats], Any]:
        size = int(min(1.1 * n * math.exp(-log_chance) + 16, _AT_ONCE))
        values, logs = run_forward(program, size, lambda: rng.standard_normal(size))
        return values, logs - log_bound > -rng.standard_exponential(size)

    return batch


def _by_pilot(program: CaseProgram, rng: np.random.Generator) -> Batch:
    """Rejection, under the largest weight that many points show."""
    logs = np.concatenate([run_forward(program, _AT_ONCE, lambda: rng.standard_normal(_AT_ONCE))[1] for _ in range(16)])
    return _by_rejection(program, math.log(np.exp(logs - logs.max()).mean()), rng, float(logs.max()))


def _from_pieces(program: CaseProgram, network: CutNetwork, rng: np.random.Generator) -> Batch:
    """What is drawn lies evenly in its cell, and is then moved until the functions of it fit the evidence."""
    functions = program.seen_functions

    def batch(n: int) -> tuple[dict[str, Floats], Any]:
        n = min(n + n // 10 + 16, _AT_ONCE)
        states = network.draw_states(n, rng)
        widths = {name: pieces.widths[states[name]] for name, pieces in network.pieces.items()}
        start = {
            name: own.centres[states[name]] + (rng.random(n) - 0.5) * widths[name]
            for name, own in network.pieces.items()
        }
        start |= {name: np.round(start[name]) for name in start.keys() & program.whole}
        values = _followed(program, start, n)
        free = [name for name in program.steps if name in start and name not in program.whole and widths[name].any()]
        free = [name for name in free if any(step.law for step in program.steps[name])]
        for _ in range(_NEWTON_STEPS if functions and free else 0):
            misses = _misses(program, functions, values, n)
            if not (np.abs(misses) > 1e-3 * _FIT).any():
                break
            nudged = (_followed(program, values | {name: values[name] + 1e-4 * widths[name]}, n) for name in free)
            slopes = np.stack([(_misses(program, functions, other, n) - misses) / 1e-4 for other in nudged], axis=-1)
            moves = np.linalg.pinv(np.nan_to_num(slopes), 1e-7) @ np.nan_to_num(misses)[..., None]
            values = _followed(
                program, values | {name: values[name] - moves[:, i, 0] * widths[name] for i, name in enumerate(free)}, n
            )
        kept = (np.abs(_misses(program, functions, values, n)) <= _FIT).all(axis=1)
        for name, steps in program.steps.items():
            if name in program.seen:
                kept &= log_likelihoods(program, name, values, n) > -np.inf
            elif name in program.discrete.variables:  # tables below it were read at the state that was drawn
                kept &= values[name] == start[name]
            for step in (step for step in steps if step.law and name not in program.seen):
                applies, arguments, valid = step.at(values)
                with np.errstate(all="ignore"):
                    kept &= ~applies | (valid & (step.law.log_density(values[name], *arguments) > -np.inf))  # type: ignore[union-attr]
        return values, kept

    return batch


def _followed(program: CaseProgram, start: dict[str, Floats], n: int) -> dict[str, Floats]:
    """The same values of what is drawn, with each function worked out anew."""
    values = dict(start)
    for name, steps in program.steps.items():
        if name not in program.seen and not all(step.law for step in steps):
            is_drawn = np.any([np.broadcast_to(step.at(values)[0], n) for step in steps if step.law], axis=0)
            values[name] = np.where(is_drawn, start[name], outcomes(program, name, values, n, lambda: np.zeros(n)))
    return values


def _misses(program: CaseProgram, names: list[str], values: dict[str, Floats], n: int) -> Floats:
    """By point and seen function, how far it is from its value, as a share of that and of its inputs."""
    misses = np.zeros((n, len(names)))
    for i, name in enumerate(names):
        for step in (step for step in program.steps[name] if not step.law):
            applies, (value,), _ = step.at(values)
            scale = abs(program.seen[name]) + sum(np.abs(values[source]).mean() for source in step.inputs)
            misses[:, i] = np.where(applies, (value - program.seen[name]) / (scale or 1.0), misses[:, i])
    return misses
