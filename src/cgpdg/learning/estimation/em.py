"""The one EM loop, and the one way to restart it. Graphs, networks and hidden Markov models each bring two steps."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from cgpdg.core.arguments import check_not_negative, whole_number
from cgpdg.core.errors import ImpossibleEvidenceError, Notice, notify
from cgpdg.inference.report import Report

_P = TypeVar("_P")
_S = TypeVar("_S")

Progress = Callable[[str], None]

_TRIAL_ITERATIONS = 20  # enough for a good start to pull ahead of a poor one


@dataclass(frozen=True)
class Fitted(Generic[_P, _S]):
    """The last parameters, the statistics under them, and the objective of each set of parameters tried."""

    parameters: _P
    statistics: _S
    history: tuple[float, ...]
    converged: bool

    def report(
        self, log_likelihood: float, n_parameters: int, n_rows: int, total_weight: float, before: Report | None = None
    ) -> Report:
        """How the fit went. What `before` says of the model's structure and columns still holds."""
        scores = fit_scores(log_likelihood, n_parameters, total_weight)
        return replace(before or Report(), history=self.history, converged=self.converged, scores=scores, n_rows=n_rows)


def fit_scores(log_likelihood: float, n_parameters: int, n_rows: float) -> dict[str, float]:
    """The scores that a fit reports. For both, higher is better."""
    return {"log_likelihood": log_likelihood, "bic": log_likelihood - n_parameters * math.log(max(n_rows, 1.0)) / 2}


@dataclass(frozen=True)
class EM:
    """When EM stops, and who hears of its iterations.

    It has converged when an iteration gains no more than `tolerance`; with `None`, it never has. `deadline` is on
    `time.monotonic`. It is first looked at after one iteration, so that every row counts.
    """

    max_iterations: int = 200
    tolerance: float | None = 1e-6
    progress: Progress | None = None
    deadline: float = math.inf

    @classmethod
    def checked(cls, max_iterations: int, tolerance: float, progress: Progress | None) -> "EM":
        """From a user's arguments."""
        check_not_negative(tolerance=tolerance)
        return cls(whole_number("max_iterations", max_iterations, 0), tolerance, progress)

    def run(
        self,
        start: _P,
        expect: Callable[[_P], tuple[_S, float]],
        maximise: Callable[[_P, _S], _P],
        leap: Callable[[_P, _S, _P], Iterable[_P]] | None = None,
    ) -> Fitted[_P, _S]:
        """Alternate the two steps. `expect` gives the statistics, and the objective per row with its penalties.

        `leap` proposes parameters further on than the M step's, given those before it, their statistics, and its own.
        The first that gains more than the tolerance is taken, so a run converges only on a plain step.
        """
        parameters = start
        statistics, objective = expect(parameters)
        history = [objective]
        converged = False
        while not converged and len(history) <= self.max_iterations:
            plain = maximise(parameters, statistics)
            leapt = leap and _first_above(
                objective + (self.tolerance or 0.0), leap(parameters, statistics, plain), expect
            )
            parameters, statistics, objective = leapt or (plain, *expect(plain))
            converged = self.tolerance is not None and objective - history[-1] <= self.tolerance
            history.append(objective)
            if self.progress:
                self.progress(f"EM: objective {objective:.6f} a row")
            if time.monotonic() > self.deadline:
                break
        return Fitted(parameters, statistics, tuple(history), converged)

    def best_of(
        self,
        starts: Iterable[_P],
        run: Callable[["EM", _P], Fitted[_P, _S]],
        *,
        trial: Callable[["EM", _P], Fitted[_P, _S]] | None = None,
        trial_iterations: int = _TRIAL_ITERATIONS,
        head_start: float = 0.0,
    ) -> Fitted[_P, _S]:
        """Give each start a few iterations, and the best of them all that it needs.

        `run(em, start)` is one run. `trial` makes the short ones instead, on fewer rows, and they then stay out of
        the history. A rival must beat the first start by `head_start`.
        """
        short = replace(self, max_iterations=min(trial_iterations, self.max_iterations))
        trials = enumerate((trial or run)(short, start) for start in starts)
        _, best = max(trials, key=lambda pair: pair[1].history[-1] + (0.0 if pair[0] else head_start))
        if trial:
            return run(self, best.parameters)
        if best.converged:
            return best
        before = best.history[:-1]
        rest = run(replace(self, max_iterations=self.max_iterations - len(before)), best.parameters)
        return replace(rest, history=before + rest.history)

    def tell_if_unfinished(self, converged: bool) -> None:
        """Give a notice for a fit that the cap on iterations cut short."""
        if not converged:
            cap = f"{self.max_iterations:,} iterations"
            notify(Notice(f"EM had not converged after {cap}. Raise max_iterations to go on."))


def _first_above(
    least: float, proposals: Iterable[_P], expect: Callable[[_P], tuple[_S, float]]
) -> tuple[_P, _S, float] | None:
    """The first proposal whose objective is above the `least`, with its statistics and that objective."""
    for parameters in proposals:
        with suppress(ImpossibleEvidenceError):  # as where a weight above 1 overflows in a long gap
            statistics, objective = expect(parameters)
            if objective > least:
                return parameters, statistics, objective
    return None
