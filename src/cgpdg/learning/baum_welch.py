"""The two steps of EM for a hidden Markov model."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cgpdg.arrays import Floats
from cgpdg.engine.layout import WIDTH
from cgpdg.learning.em import Fitted, expectation_maximisation
from cgpdg.learning.regression import regress, variance_floor
from cgpdg.learning.summaries import summarise
from cgpdg.network.distributions import Categorical, Gaussian
from cgpdg.sequence import HMM, Poisson
from cgpdg.sequence.answering import tell_of_impossible
from cgpdg.sequence.emitter import GAUSSIANS
from cgpdg.sequence.parameters import Emission
from cgpdg.sequence.passes import POSSIBLE, Scores
from cgpdg.sequence.steps import Sequences, Steps
from cgpdg.sequence.tracks import Tracks, plan
from cgpdg.threads import parallel_map
from cgpdg.variables import Continuous

_TRACE = 1e-12  # a count that keeps possible whatever was possible, even if the rows never show it
_PROBE_ROWS = 2048


class Tally(NamedTuple):
    """Expected counts of first states, of moves and of steps in each state, and the emitter's totals."""

    log_likelihood: float
    starts: Floats
    moves: Floats
    visits: Floats
    totals: dict[str, Floats]

    def plus(self, other: "Tally") -> "Tally":
        return Tally(
            self.log_likelihood + other.log_likelihood,
            self.starts + other.starts,
            self.moves + other.moves,
            self.visits + other.visits,
            {name: total + other.totals[name] for name, total in self.totals.items()},
        )


class Corpus:
    """Training sequences, laid out once for all the iterations."""

    def __init__(self, steps: Steps, sequences: Sequences, n_states: int) -> None:
        self.steps, self.sequences, self.n_rows = steps, sequences, steps.coded.n_rows
        self._batches = [(steps.laid(some), some) for some in plan(sequences.origins, sequences.lengths, n_states)]

    def tally(self, hmm: HMM, count: bool = True) -> Tally:
        """The E step, or without `count` only its log likelihood. An impossible sequence is an error."""
        passes, scores = hmm._passes, Scores.blank(len(self.sequences.lengths))

        def job(batch: tuple[Steps, Tracks]) -> Tally:
            steps, tracks = batch
            part, weights, moves = passes.sweep(steps, tracks, smooth=count, count=count)
            scores.failures[tracks.sequences] = part.failures
            if part.failures.max() != POSSIBLE:
                weights.fill(0.0)
            starts = weights[tracks.firsts // WIDTH, :, tracks.firsts % WIDTH].sum(axis=0)
            totals = passes.emitter.totals(steps.coded, weights) if count else {}
            return Tally(float(part.log_probs.sum()), starts, moves, starts + moves.sum(axis=0), totals)

        tallies = parallel_map(job, self._batches)
        total = next(tallies)
        for tally in tallies:
            total = total.plus(tally)
        tell_of_impossible(scores, self.sequences, refuse=True)
        return total


@dataclass(frozen=True)
class Trainer:
    """The M step. `prior` is added to the count of every discrete outcome that the model allows."""

    floors: dict[str, float]
    fixed: Collection[str] = ()
    prior: float = 0.0

    def run(
        self, hmm: HMM, corpus: Corpus, max_iterations: int, tolerance: float, progress: Callable[[str], None] | None
    ) -> Fitted[HMM, Tally]:
        """Baum-Welch from a model."""

        done = itertools.count()

        def expect(hmm: HMM) -> tuple[Tally, float]:
            tally = corpus.tally(hmm, count=next(done) < max_iterations)  # no M step follows the last
            objective = (tally.log_likelihood + self._log_prior(hmm)) / corpus.n_rows
            if progress:
                progress(f"{len(hmm.states)} states: objective {objective:.6f} a step")
            return tally, objective

        return expectation_maximisation(hmm, expect, self.maximise, max_iterations=max_iterations, tolerance=tolerance)

    def maximise(self, hmm: HMM, tally: Tally) -> HMM:
        """The best parameters for a tally that was taken under `hmm`."""
        return HMM(
            hmm.states,
            hmm.start if "start" in self.fixed else self._shares(tally.starts, hmm.start),
            hmm.transition if "transition" in self.fixed else self._shares(tally.moves, hmm.transition),
            {n: e if n in self.fixed else self._emission(hmm, n, tally) for n, e in hmm.emissions.items()},
        )

    def n_parameters(self, hmm: HMM) -> int:
        """How many parameters were free: neither fixed nor structural zeros."""
        tables = sum(np.count_nonzero(table) - table.size // table.shape[-1] for table in self._free_tables(hmm))
        others = [e for n, e in hmm.emissions.items() if n not in self.fixed and not isinstance(e, Categorical)]
        return int(tables) + sum(emission.n_parameters() for emission in others)

    def _emission(self, hmm: HMM, name: str, tally: Tally) -> Emission:
        old, emitter = hmm.emissions[name], hmm._passes.emitter
        if isinstance(old, Categorical):
            return Categorical(old.states, self._shares(tally.totals[name], emitter.tables[name]))
        if isinstance(old, Poisson):
            (steps, total), rates = tally.totals[name].T, emitter.rates[name]
            return Poisson(np.where(steps > _TRACE, (total + _TRACE * (rates > 0)) / np.maximum(steps, _TRACE), rates))
        assert emitter.gaussians
        sums = emitter.gaussians.sums(tally.totals[GAUSSIANS], [name, *old.parents])
        intercept, weights, std = regress(tally.visits, *sums, floor=self.floors[name])
        seen = tally.visits > _TRACE
        return replace(
            old,
            intercept=np.where(seen, intercept, old.intercept),
            std=np.where(seen, std, old.std),
            weights={p: np.where(seen, weights[:, j], old.weights[p]) for j, p in enumerate(old.parents)},
        )

    def _shares(self, counts: Floats, old: Floats) -> Floats:
        """Counts as probabilities, with the old zeros. A row that nothing reached stays much as it was."""
        counts = (old > 0) * (counts + self.prior + _TRACE * (old + _TRACE))
        shares: Floats = counts / counts.sum(axis=-1, keepdims=True)
        return shares

    def _free_tables(self, hmm: HMM) -> list[Floats]:
        tables = [("start", hmm.start), ("transition", hmm.transition)]
        tables += [(name, e.probabilities) for name, e in hmm.emissions.items() if isinstance(e, Categorical)]
        return [table for name, table in tables if name not in self.fixed]

    def _log_prior(self, hmm: HMM) -> float:
        if not self.prior:
            return 0.0
        k = len(hmm.states)  # a row that the states share counts once for each
        tables = [
            table if table.ndim == 1 else np.broadcast_to(table, (k, table.shape[1]))
            for table in self._free_tables(hmm)
        ]
        return self.prior * sum(float(np.log(table[table > 0]).sum()) for table in tables)


def variance_floors(hmm: HMM, steps: Steps) -> dict[str, float]:
    """The least variance of each Gaussian column, from its resolution and its spread in rows from all over."""
    floors = {}
    for name, emission in hmm.emissions.items():
        if isinstance(emission, Gaussian):
            column = steps.coded.column(name)
            probe = column[:: 1 + len(column) // _PROBE_ROWS]
            if np.isnan(probe).any() or probe.min() == probe.max():
                probe = column[~np.isnan(column)]
            variable, spread = emission.support, 0.0
            if len(probe):
                # The median keeps one wild value from raising the floor of every state.
                spread = float(np.median(np.square(probe - np.median(probe))) or probe.var())
                variable = Continuous(step=variable.step or summarise(probe, name).step)
            floors[name] = variance_floor(variable, spread)
    return floors
