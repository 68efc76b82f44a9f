"""A program run forward on many points at once, for a network too tangled to be cut into pieces."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special

from cgpdg.core.arrays import Floats
from cgpdg.distributions.categorical import states_at
from cgpdg.distributions.expressions.evaluation import Evaluator
from cgpdg.distributions.expressions.tree import Name
from cgpdg.network.formulas.histograms import Histogram
from cgpdg.network.formulas.pieces import NONE
from cgpdg.network.formulas.refinement import Found
from cgpdg.network.formulas.steps import CaseProgram

_REPLICATES = 12  # independent scramblings, whose spread is the error
_STANDARD_ERRORS = 3.5
_FIRST_POINTS = 1 << 12
_POINTS_AT_ONCE = 1 << 15
_MOST_VALUES = 2e8  # of all variables at all points: some seconds
_FEWEST_EFFECTIVE = 1000  # points; with fewer, their spread says little
_EDGES = special.ndtr(np.linspace(-4.5, 4.5, 301))
_REPEATS = 3  # a value that so many of the first points share is a point mass


def gives_densities(program: CaseProgram) -> bool:
    """Whether some evidence may be weighed by a density, rather than by a probability."""
    return any(name not in program.whole for name in program.seen)


def run_forward(program: CaseProgram, n: int, scores: Callable[[], Floats]) -> tuple[dict[str, Floats], Floats]:
    """Each variable's values at `n` points, from as many normal `scores` at each call, and the points' log weights."""
    values: dict[str, Floats] = {}
    logs = np.zeros(n)
    names = list(program.discrete.variables)
    tables = iter(program.discrete.tables)
    for name in program.order:
        if name in program.seen:
            logs += log_likelihoods(program, name, values, n)
        elif name in program.steps:
            values[name] = outcomes(program, name, values, n, scores)
            logs[np.isnan(values[name])] = -np.inf
        while name not in values and name not in program.steps:  # a noisy-MAX has a chain of tables
            table = next(tables)
            rows = table.table[tuple(np.nan_to_num(values[names[parent]]).astype(int) for parent in table.scope[:-1])]
            if (evidence := program.likelihoods.get(names[table.child])) is not None:
                rows = rows * np.exp(evidence - evidence.max())
                with np.errstate(divide="ignore"):
                    logs += np.log(rows.sum(axis=-1))
            values[names[table.child]] = states_at(np.atleast_2d(rows).T, special.ndtr(scores())).astype(float)
        if name in program.steps and (evidence := program.likelihoods.get(name)) is not None:
            logs += (evidence - evidence.max())[np.nan_to_num(values[name]).astype(int)]
    return values, logs


def outcomes(
    program: CaseProgram, name: str, values: dict[str, Floats], n: int, scores: Callable[[], Floats]
) -> Floats:
    """A variable's value at each point, which is NaN where it has none."""
    result = np.full(n, np.nan)
    steps = program.steps[name]
    noise = scores() if any(step.law for step in steps) else result
    for step in steps:
        applies, arguments, valid = step.at(values)
        rows: Any = slice(None) if np.all(applies & valid) else np.broadcast_to(applies & valid, n)
        arguments = [np.broadcast_to(argument, n)[rows] for argument in arguments]
        with np.errstate(all="ignore"):
            result[rows] = step.law.at_score(noise[rows], *arguments) if step.law else arguments[0]
    return np.floor(result + 0.5) if name in program.whole else result


def log_likelihoods(program: CaseProgram, name: str, values: dict[str, Floats], n: int) -> Floats:
    """Of a seen variable's value. A function that is not whole is taken to fit."""
    seen = np.float64(program.seen[name])
    logs = np.full(n, -np.inf)
    for step in program.steps[name]:
        applies, arguments, valid = step.at(values)
        with np.errstate(all="ignore"):
            fits = np.floor(arguments[0] + 0.5) == seen if name in program.whole else True
            own = step.law.log_density(seen, *arguments) if step.law else np.where(fits, 0.0, -np.inf)
        logs = np.where(applies & valid, own, logs)
    return logs


def meanings_at(
    program: CaseProgram, names: Collection[str], values: Mapping[str, Floats], n: int
) -> dict[str, Floats]:
    """The values of some variables of the network."""
    evaluate = Evaluator(values, strict=False)
    return {name: np.broadcast_to(evaluate(program.meanings.get(name, Name(name))), n) for name in names}


def simulated(program: CaseProgram, targets: Mapping[str, int], tolerance: float) -> Found | None:
    """Answers from scrambled Sobol points, doubled until they settle, unless they would not do so in time.

    Each of the `targets` has its number of states, which is 0 for a number.
    """
    from scipy.stats import qmc

    n_scores = sum(name not in program.seen for name in program.order) + len(program.discrete.tables)
    n_scores -= sum(
        not any(step.law for step in steps) for name, steps in program.steps.items() if name not in program.seen
    )
    if program.seen_functions or n_scores > qmc.Sobol.MAXDIM:
        return None
    engines = [qmc.Sobol(max(n_scores, 1), rng=seed) for seed in range(_REPLICATES)]

    def batches(n: int) -> Iterator[tuple[int, dict[str, Floats], Floats]]:
        for replicate, engine in enumerate(engines):
            for size in [min(n, _POINTS_AT_ONCE)] * max(n // _POINTS_AT_ONCE, 1):
                columns = iter(engine.random(size).T)
                values, logs = run_forward(program, size, lambda: special.ndtri(next(columns) + 2.0**-31))  # noqa: B023
                yield replicate, meanings_at(program, targets, values, size), logs

    first = list(batches(_FIRST_POINTS))
    logs = np.concatenate([logs for *_, logs in first])
    if (top := float(logs.max())) == -math.inf:
        return None
    tallies = {
        name: _Bins(np.concatenate([values[name] for _, values, _ in first]), np.exp(logs - top), n_states)
        for name, n_states in targets.items()
    }
    totals = np.zeros((2, _REPLICATES))
    n = _FIRST_POINTS
    some: Any = first
    while True:
        for replicate, values, logs in some:
            weights = np.exp(np.minimum(logs - top, 300))
            totals[:, replicate] += weights.sum(), weights @ weights
            for name, tally in tallies.items():
                tally.add(replicate, values[name], weights)
        evidence_error = _STANDARD_ERRORS * float(totals[0].std(ddof=1) / totals[0].mean()) / math.sqrt(_REPLICATES)
        error = max((tally.error() for tally in tallies.values()), default=evidence_error)
        effective = totals[0].sum() ** 2 / totals[1].sum()
        error = max(error, _STANDARD_ERRORS / effective) if effective >= _FEWEST_EFFECTIVE else 1.0
        room = _MOST_VALUES / (n * _REPLICATES * len(program.order))
        # At best, the error falls as fast as the points grow.
        if error <= tolerance or room < 2 or (error < 1 and error / room > tolerance):
            log_evidence = top + math.log(totals[0].mean() / n) + sum(own.max() for own in program.likelihoods.values())
            matches = program.n_numbers - sum(name not in program.whole for name in program.seen)
            return Found(
                matches, log_evidence, {name: tally.histogram() for name, tally in tallies.items()}, error, error
            )
        some = batches(n)
        n *= 2


class _Bins:
    """Weights by replicate and bin. The bins are, in turn, the cell below a knot, and the knot itself."""

    def __init__(self, values: Floats, weights: Floats, n_states: int) -> None:
        values = values[weights > 0]
        order = values.argsort()
        shares = weights[weights > 0][order].cumsum()
        distinct, counts = np.unique(values, return_counts=True)
        quantiles = values[order][shares.searchsorted(_EDGES * shares[-1])]
        atoms = np.union1d(distinct[counts >= min(_REPEATS, len(values))], np.arange(n_states))
        self._knots = np.union1d(quantiles, atoms)
        self._bins = np.zeros((_REPLICATES, 2 * len(self._knots) + 1))
        # Below the first knot and above the last: the weight, and the sum of the values.
        self._moments = np.zeros((2, 2))
        self._is_atom = np.isin(self._knots, atoms)

    def add(self, replicate: int, values: Floats, weights: Floats) -> None:
        places = self._knots.searchsorted(values)
        on_knot = np.append(self._knots, np.nan)[places] == values
        self._bins[replicate] += np.bincount(2 * places + on_knot, weights, self._bins.shape[1])
        for sums, outside in zip(self._moments, (values < self._knots[0], values > self._knots[-1]), strict=True):
            sums += weights[outside].sum(), weights[outside] @ values[outside]

    def error(self) -> float:
        below = self._bins.cumsum(axis=1)
        gaps = (below - below[:, -1:] * (below.sum(axis=0) / below[:, -1].sum())) / below[:, -1].mean()
        return _STANDARD_ERRORS * float(gaps.std(axis=0, ddof=1).max()) / math.sqrt(_REPLICATES)

    def histogram(self) -> Histogram:
        bins = self._bins.sum(axis=0) / self._bins.sum()
        masses = bins[::2].copy()
        masses[1:] += bins[1::2] * ~self._is_atom
        # Each outer cell is as wide as gives its values their mean.
        ends = self._knots[[0, -1]]
        weights, sums = self._moments.T
        reach = 2 * np.abs(np.where(weights > 0, sums / np.maximum(weights, 1e-300) - ends, 0.0)) + 1e-9 * (
            np.abs(ends) + 1
        )
        edges = np.concatenate([ends[:1] - reach[0], self._knots, ends[1:] + reach[1]])
        points = self._knots[self._is_atom], bins[1::2][self._is_atom]
        return Histogram(*points, edges, masses, edges) if masses.any() else Histogram(*points, NONE, NONE, NONE)
