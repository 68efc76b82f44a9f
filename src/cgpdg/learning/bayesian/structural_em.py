"""Structure search on rows with missing cells (Friedman, 1997), with exact draws in place of expectations."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from cgpdg.errors import TooLargeError
from cgpdg.learning.bayesian.constraints import Constraints
from cgpdg.learning.bayesian.parameters import Problem, Progress
from cgpdg.learning.bayesian.priors import Prior
from cgpdg.learning.bayesian.scores import Sample
from cgpdg.learning.source import Source, pad
from cgpdg.tables.coded import Coded
from cgpdg.variables import Variable

Search = Callable[[Sample, Constraints], tuple[list[int], list[int]]]
"""Gives each variable's parents, and an order to go on from."""

_MOST_ROUNDS = 20
_PATIENCE = 2
_DRAWN_ROWS = 20_000  # a short table is completed several times, which averages the draws' noise out
_MOST_COPIES = 10
_AFFORDABLE = 2e8  # entries times rows, in one E step
_SMALL = 1e4  # entries that are affordable with any number of rows


def structural_em(
    coded: Coded,
    variables: Mapping[str, Variable],
    constraints: Constraints,
    search: Search,
    rng: np.random.Generator,
    *,
    thrifty: bool,
    progress: Progress | None = None,
) -> tuple[list[int], int]:
    """The parents with the best BIC on the seen cells, and the limit on parents that they were found under.

    Each round completes the rows from the last network, and searches on them. If `thrifty`, the limit falls
    whenever a structure would make exact inference slow.
    """
    source = Source(variables, [(coded, pad(np.ones(coded.n_rows)))])
    copies = min(_MOST_COPIES, math.ceil(_DRAWN_ROWS / coded.n_rows))
    repeated = coded.take(np.tile(np.arange(coded.n_rows), copies))
    largest = max(_AFFORDABLE / coded.n_rows, _SMALL) if thrifty else math.inf

    def problem_of(parents: list[int], largest: float) -> Problem:
        return Problem(constraints.dag(parents, variables), variables, source, Prior(1.0), largest=largest)

    parents, problem = constraints.required, problem_of(constraints.required, math.inf)
    best, best_score, failures = parents, -math.inf, 0
    least = max(1, *(required.bit_count() for required in constraints.required))
    for round_ in range(_MOST_ROUNDS + 1):
        fitted = problem.solve(rng, max_iterations=20, tolerance=1e-3)
        report = problem.network(fitted).report
        assert report is not None
        score = report.scores["bic"]
        failures = 0 if score > best_score + 1e-3 * coded.n_rows else failures + 1
        if score > best_score:
            best, best_score = parents, score
        if progress:
            progress(f"Structural EM, round {round_}: BIC {best_score:,.1f}")
        if failures == _PATIENCE or round_ == _MOST_ROUNDS:
            break
        sample = Sample.of(problem.expectation.completed(fitted.parameters, repeated, rng), variables, 1 / copies)
        while True:
            parents, order = search(sample, constraints)
            most = max(own.bit_count() for own in parents)
            try:
                problem = problem_of(parents, largest if most > least else math.inf)
                break
            except TooLargeError:
                if not thrifty or most <= least:
                    raise
                constraints = replace(constraints, max_parents=most - 1)
        constraints = replace(constraints, order=order)
    return best, max(constraints.max_parents, *(own.bit_count() for own in best))
