"""Running the recursions on a batch: in plain arithmetic, then in logarithms for the sequences left unsure."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints, log_of
from cgpdg.core.limits import check_memory
from cgpdg.engine.layout import WIDTH
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores
from cgpdg.sequence.tiled import logarithmic, scaled, viterbi
from cgpdg.sequence.tiled.chain import Chain
from cgpdg.sequence.tiled.emitter import Emitter
from cgpdg.sequence.tiled.tracks import Tracks, single

if TYPE_CHECKING:
    from cgpdg.sequence.tiled.coded_steps import Steps

_WINDOW_NUMBERS = 1 << 18  # a window stays near the cache
_LARGE_BATCH = 1 << 20  # numbers; a smaller one is not worth a check
_ARRAYS_IN_LOGS = 4  # two planes of wide numbers, beside the two of the plain pass


class Sweep(NamedTuple):
    """The states' probabilities in tiles, and the expected count of each move if that was asked for."""

    scores: Scores
    probabilities: Floats
    moves: Floats


class Passes:
    """A model's parameters, made ready to run."""

    def __init__(self, start: Floats, transition: Floats, emitter: Emitter) -> None:
        self.emitter = emitter
        self.start = start
        self.transition = transition
        self._chain = Chain.of(start, transition)
        factors = np.append(transition, start)
        self._doubt = scaled.FAINT * bool(factors[factors > 0].min() < scaled.SMALL)

    @cached_property
    def _log_chain(self) -> Chain:
        return Chain.of(log_of(self.start), log_of(self.transition))

    def most_bytes(self, n_slots: int) -> float:
        """The most memory that a batch of this size can take."""
        return 8.0 * _ARRAYS_IN_LOGS * n_slots * len(self.start)

    def sweep(
        self,
        steps: "Steps",
        tracks: Tracks,
        *,
        smooth: bool = False,
        count: bool = False,
        weights: Floats | None = None,
    ) -> Sweep:
        """Filter or smooth a batch, whose steps are laid by slot.

        Smoothing is linear in the last step's probabilities, so scaling those gives each sequence its `weights`.
        """
        k = len(self.start)
        along = tracks.stride == 1
        self._check(tracks, 1 + smooth)
        scores = Scores.blank(len(tracks.lengths))
        moves = np.zeros((k, k))
        if self.emitter.has_point_mass:
            work = np.zeros((tracks.n_slots // WIDTH, k, WIDTH))
            sure = np.zeros(len(tracks.lengths), bool)
        else:
            work, from_logs = self.emitter.likelihoods(steps)
            predicted = self.emitter.tiles(tracks.n_slots * smooth)
            out = self._forward(scores, predicted)
            (scaled.forward_along if along else scaled.forward_across)(self._chain, tracks, work, from_logs, out)
            sure = out.doubts != scaled.UNSURE
            if smooth:
                if weights is not None:
                    work[_last_steps(tracks)] *= weights[:, None]
                backward = scaled.backward_along if along else scaled.backward_across
                backward(self._chain, tracks.only(sure), work, predicted, moves if count else moves[:0])
                moves = np.where(self.transition > 0, moves, 0.0) * self.transition
        if not sure.all():
            if along:  # the plain pass may have stopped before it cleared the spare slots of the last tile
                work[(tracks.firsts + tracks.lengths - 1)[~sure & (tracks.lengths > 0)] // WIDTH] = 0.0
            wide, possible = self._in_logs(steps, tracks, ~sure, scores, self._wide_start())
            if weights is not None:
                wide[logarithmic.LOG][_last_steps(tracks)] += np.log(weights)[:, None]
            logarithmic.backward(self._log_chain.into, possible, wide, smooth, work, moves)
        return Sweep(scores, work, moves)

    def decode(self, steps: "Steps", tracks: Tracks, path: Ints) -> Scores:
        """Write the likeliest state of each row of a batch."""
        self._check(tracks, 1)
        scores = Scores.blank(len(tracks.lengths))
        if self.emitter.has_point_mass:
            scores.log_probs[tracks.lengths > 0] = -np.inf
        else:
            decode = viterbi.decode_along if tracks.stride == 1 else viterbi.decode_across
            decode(self._log_chain, tracks, self.emitter.logs(steps), scores.log_probs, path)
        if (unsure := scores.log_probs == -np.inf).any():
            wide, possible = self._in_logs(steps, tracks, unsure, scores, self._wide_start(), maximise=True)
            logarithmic.trace(self._log_chain.into, possible, wide, path)
        return scores

    def stream(self, chunks: Callable[[], Iterable["Steps"]]) -> Scores:
        """Score one sequence a window at a time, in memory that does not grow with its length."""
        total = Scores.blank(1)
        part = Scores.blank(1)
        if not self.emitter.has_point_mass:
            chain = self._chain
            out = self._forward(part, self.emitter.tiles(0))
            for steps in self._windows(chunks()):
                scaled.forward_along(chain, single(steps.coded.n_rows), *self.emitter.likelihoods(steps), out)
                if out.doubts[0] == scaled.UNSURE:
                    break
                total.log_probs[0] += part.log_probs[0]
                chain = chain._replace(start=out.ahead.copy())
            else:
                return total
        total = Scores.blank(1)
        ahead = self._wide_start()
        done = 0
        for steps in self._windows(chunks()):
            self._in_logs(steps, single(steps.coded.n_rows), np.ones(1, bool), part, ahead)
            if part.failures[0] != POSSIBLE:
                return part._replace(failures=part.failures + done)
            total.log_probs[0] += part.log_probs[0]
            total.matches[0] += part.matches[0]
            done += steps.coded.n_rows
        return total

    def _windows(self, chunks: Iterable["Steps"]) -> Iterator["Steps"]:
        length = max(_WINDOW_NUMBERS // len(self.start), WIDTH)
        for steps in chunks:
            for start in range(0, steps.coded.n_rows, length):
                yield steps.laid(single(min(length, steps.coded.n_rows - start), start))

    def _forward(self, scores: Scores, predicted: Floats) -> scaled.ForwardOutput:
        doubts = np.full(len(scores.log_probs), self._doubt, np.int64)
        return scaled.ForwardOutput(scores.log_probs, doubts, predicted, np.zeros(len(self._chain.start)))

    def _wide_start(self) -> Floats:
        return np.array([np.zeros_like(self.start), log_of(self.start)])

    def _in_logs(
        self, steps: "Steps", tracks: Tracks, chosen: Bools, scores: Scores, ahead: Floats, maximise: bool = False
    ) -> tuple[Floats, Tracks]:
        """Go forward through some sequences. Gives the wide numbers, and the tracks of those that are possible."""
        self._check(tracks, _ARRAYS_IN_LOGS)
        wide = np.zeros((2, tracks.n_slots // WIDTH, len(self.start), WIDTH))
        self.emitter.logs(steps, wide[logarithmic.LOG], wide[logarithmic.MATCHES])
        logarithmic.forward(self._log_chain.into, tracks.only(chosen), wide, ahead, maximise, (*scores,))
        return wide, tracks.only(chosen & (scores.failures == POSSIBLE))

    def _check(self, tracks: Tracks, n_arrays: int) -> None:
        if (size := n_arrays * tracks.n_slots * len(self.start)) > _LARGE_BATCH:
            job = f"A sequence of {tracks.lengths.max():,} steps with {len(self.start):,} states"
            check_memory(8.0 * size, job, "Split it into sequences with `by`")


def _last_steps(tracks: Tracks) -> tuple[Ints, slice, Ints]:
    """An index into tiles that gives each sequence's last step, by sequence and state."""
    tiles, lanes = np.divmod(tracks.firsts + (tracks.lengths - 1) * tracks.stride, WIDTH)
    return tiles, slice(None), lanes
