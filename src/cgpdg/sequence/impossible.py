"""Telling of sequences that have probability zero, and of answers that are approximate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import ImpossibleEvidenceError, Notice, notify
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores
from cgpdg.sequence.sequences import Sequences

_NAMED_AT_MOST = 5


class ImpossibleSequences(Notice):
    """Some sequences have probability zero. `steps` gives each one's first impossible step, from 0, by its label."""

    def __init__(self, message: str, steps: Mapping[Any, int]) -> None:
        super().__init__(message, steps)
        self.steps = steps

    def __str__(self) -> str:
        return str(self.args[0])


def impossible(scores: Scores, sequences: Sequences) -> ImpossibleSequences | None:
    """The notice that names the first impossible step of each impossible sequence, if there is any."""
    (failed,) = (scores.failures != POSSIBLE).nonzero()
    if not len(failed):
        return None
    steps = scores.failures[failed].tolist()
    remedy = "Change that row, or give the model a path to it."
    if sequences.labels is None:
        message = f"The sequence is impossible under the model from step {steps[0]} on, counted from 0. {remedy}"
        return ImpossibleSequences(message, {None: steps[0]})
    labels = sequences.labels[failed].tolist()
    named = zip(failed[:_NAMED_AT_MOST], labels, steps, strict=False)
    places = ", ".join(f"{label!r} from step {t}{_row(sequences, s, t)}" for s, label, t in named)
    more = f" and {len(failed) - _NAMED_AT_MOST:,} more" if len(failed) > _NAMED_AT_MOST else ""
    message = f"These sequences are impossible under the model, counting from 0: {places}{more}. {remedy}"
    return ImpossibleSequences(message, dict(zip(labels, steps, strict=True)))


def tell_of_impossible(scores: Scores, sequences: Sequences, *, refuse: bool) -> None:
    """Issue that notice, or raise it as an error."""
    if notice := impossible(scores, sequences):
        if refuse:
            raise ImpossibleEvidenceError(str(notice))
        notify(notice)


def _row(sequences: Sequences, s: int, t: int) -> str:
    """A streamed sequence, and a step that was skipped, have no row to name."""
    row = sequences.row(s, t) if s < len(sequences.origins) else -1
    return f" (row {row})" * (row >= 0)


def tell_of_merges(merged: Floats | None, unit: str = "steps") -> None:
    """Say how much `max_gaussians` has merged, if anything."""
    if merged is not None and merged.any():
        notify(
            Notice(
                f"The answer is approximate: max_gaussians merged Gaussians at {np.count_nonzero(merged):,} of "
                f"{len(merged):,} {unit}, with at most {merged.max():.2g} of a step's probability. Raise it to see "
                "whether the answer has settled."
            )
        )
