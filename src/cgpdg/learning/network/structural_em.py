"""Structure search on rows with missing cells (Friedman, 1997), with exact draws in place of expectations."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from cgpdg.core.errors import TooLargeError
from cgpdg.core.variables import Variable
from cgpdg.learning.data.source import Source, pad
from cgpdg.learning.estimation.em import EM, Progress
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.network.constraints import Constraints
from cgpdg.learning.network.order_search import VariableOrder
from cgpdg.learning.network.parameters import Problem, Solution
from cgpdg.learning.network.scores import SearchRows
from cgpdg.learning.preparation.first_draws import with_first_draws
from cgpdg.tables.coded import Coded

Search = Callable[[SearchRows, Constraints], VariableOrder]

_MOST_ROUNDS = 20
_PATIENCE = 2
_TOLERANCE = 1e-3  # for each row
_ROUGH_EM = EM(max_iterations=20, tolerance=_TOLERANCE)  # the next round changes the structure anyway
_DRAWN_ROWS = 10_000  # a short table is completed several times, which averages the draws' noise out
_MOST_COPIES = 10
_AFFORDABLE = 2e8  # entries times rows, in one E step
_SMALL = 1e4  # entries that are affordable with any number of rows
_LARGE = 3e5  # entries that are too many with any number of rows


class Incomplete:
    """Rows with gaps, on which a structure must be fitted by EM.

    If `thrifty`, the limit on parents in `constraints` falls whenever a structure would make exact inference slow.
    """

    def __init__(
        self, coded: Coded, variables: Mapping[str, Variable], constraints: Constraints, thrifty: bool
    ) -> None:
        self.coded = coded
        self.variables = variables
        self.constraints = constraints
        self.thrifty = thrifty
        self._source = Source(variables, [(coded, pad(np.ones(coded.n_rows)))])

    def problem(self, parents: list[int]) -> Problem | None:
        """The fit of a structure, or `None` if the structure must be found again under a lower limit."""
        most = max(own.bit_count() for own in parents)
        can_fall = self.thrifty and most > max(1, *(own.bit_count() for own in self.constraints.required))
        largest = min(max(_AFFORDABLE / self.coded.n_rows, _SMALL), _LARGE) if can_fall else math.inf
        dag = self.constraints.dag(parents, self.variables)
        try:
            return Problem(dag, self.variables, self._source, Prior(1.0), largest=largest)
        except TooLargeError:
            if not can_fall:
                raise
        self.constraints = replace(self.constraints, max_parents=most - 1)
        return None

    def completed(self, parents: list[int], rng: np.random.Generator) -> SearchRows:
        """The rows with their gaps drawn under a structure, which `problem` must allow."""
        problem = self.problem(parents)
        assert problem is not None
        return self._drawn(problem, problem.solve(_ROUGH_EM, rng), rng)

    def _drawn(
        self, problem: Problem, fitted: Solution, rng: np.random.Generator, is_first: bool = False
    ) -> SearchRows:
        n_rows = self.coded.n_rows
        copies = min(_MOST_COPIES, math.ceil(_DRAWN_ROWS / n_rows))
        repeated = self.coded.take(np.tile(np.arange(n_rows), copies))
        if is_first:
            repeated = with_first_draws(self.variables, repeated, rng, copies)
        completed = problem.expectation.completed(problem.estimates(fitted), repeated, rng)
        return SearchRows.of(completed, self.variables, 1 / copies)

    def structural_em(self, search: Search, rng: np.random.Generator, progress: Progress | None = None) -> list[int]:
        """The parents with the best score. Each round completes the rows from the last network, and searches on them.

        A structure's score is the log likelihood of the seen cells, less what its complexity costs on the completed
        rows (Cheeseman and Stutz, 1996).
        """
        n_rows = self.coded.n_rows
        best = self.constraints.required
        best_score = -math.inf
        failures = 0
        parents = best
        problem = self.problem(parents)
        assert problem is not None
        fitted = problem.solve(_ROUGH_EM, rng)
        for done in range(_MOST_ROUNDS):
            sample = self._drawn(problem, fitted, rng, is_first=not done)
            order = search(sample, self.constraints)
            if order.parents != parents:  # the last rounds mostly find the same again
                while (problem := self.problem(order.parents)) is None:
                    order = search(sample, self.constraints)
                parents = order.parents
                fitted = problem.solve(_ROUGH_EM, rng)
            self.constraints = replace(self.constraints, order=order.variables)
            score = problem.log_likelihood(fitted, problem.estimates(fitted)) - order.climber.scores.complexity(parents)
            failures = 0 if score > best_score + _TOLERANCE * n_rows else failures + 1
            if score > best_score:
                best = parents
                best_score = score
            if progress:
                progress(f"Structural EM, round {done + 1}: score {best_score:,.1f}")
            if failures == _PATIENCE:
                break
        return best
