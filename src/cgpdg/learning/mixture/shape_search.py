"""Choosing on held-out rows the shapes of a mixture's members, and the smoothing that keeps its own rows unknown."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from cgpdg.core.arrays import Floats
from cgpdg.core.threads import parallel_map
from cgpdg.core.variables import Variable
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.solver import Solver
from cgpdg.learning.data.source import Chunk, subset
from cgpdg.learning.estimation.em import EM, Fitted, Progress
from cgpdg.learning.mixture.hidden_trees import HiddenTree
from cgpdg.learning.mixture.members import MemberTrainer, held_out_weights
from cgpdg.learning.mixture.overview import Together
from cgpdg.learning.mixture.shapes import Shape
from cgpdg.learning.mixture.smoothing import LAST_RESORT
from cgpdg.tables.coded import Coded

_MOST_SPLITS = 3  # of a small table, into rows to train on and rows to hold out
_FEW_ROWS = 20  # are held out one at a time. No model that tells anything of so few can hide them.
_MOST_LONE_ROWS = 10
_ENOUGH_HELD_OUT = 150  # rows, below which another split is made
_LEAST_SHARE = 0.08  # of the mixture, for a shape to be worth a member
_COMPARED_ROWS = 500  # of those that were trained on, beside the held-out ones

# The AUC with which a row's score tells whether the row was trained on.
_SUSPECT_AUC = 0.57  # from one split, whose two sides differ by chance too
_MOST_AUC = 0.6
_AUC_ERROR = 0.35  # over the root of the rows: the margin for an estimate from so few
_NO_HELP = 0.005
_CAUTIONS = (1.7, 2.6, 4.0, 6.0, 9.0, 15.0, 30.0, LAST_RESORT, 300.0, 1000.0, 3000.0)


@dataclass(frozen=True)
class ShapeShares:
    """The shapes that held-out rows gave a share to, and the members that they were tried with."""

    shares: dict[Shape, float]
    trees: list[HiddenTree]
    history: tuple[float, ...] = ()
    """The held-out log likelihood of a row, as EM fitted the shares."""
    auc: float = 0.5
    """The chance that the mixture scores a row that it was trained on above one that it was not."""


@dataclass(frozen=True)
class _Trial:
    """A member of each shape, trained on all but the `held` part of each row's weight."""

    trainer: MemberTrainer
    held: Floats
    trees: list[HiddenTree]

    def scores(self, rows: Coded) -> Floats:
        """Log likelihoods, by member and row."""
        return np.array([Solver([tree.runner()]).answers(rows)[LOG_EVIDENCE] for tree in self.trees])

    def with_caution(self, shapes: Collection[Shape], caution: float) -> "_Trial":
        """Its members of these shapes, under more smoothing."""
        kept = [tree for tree in self.trees if tree.shape in shapes]
        return replace(self, trees=list(parallel_map(partial(self.trainer.with_caution, caution), kept)))


def _weighed(sample: Chunk, splits: Sequence[_Trial]) -> ShapeShares:
    """The best mixture of the shapes, each of which was tried on these splits of a sample."""
    held = np.array([split.held for split in splits])
    # Among several splits a row is compared with itself, which takes out most of the noise.
    is_scored = held.sum(axis=0) > 0
    is_scored[:_COMPARED_ROWS] |= len(splits) == 1
    rows = np.flatnonzero(is_scored)
    trained = (sample[1][rows] - held[:, rows]).ravel()
    held = held[:, rows].ravel()
    logs = np.hstack([split.scores(sample[0].take(rows)) for split in splits])
    fitted = _stacked(logs[:, held > 0], held[held > 0])
    kept = np.where(fitted.parameters >= _LEAST_SHARE, fitted.parameters, 0.0)
    kept /= kept.sum()
    shares = {tree.shape: share for tree, share in zip(splits[0].trees, kept.tolist(), strict=True) if share}
    trees = [tree for split in splits for tree in split.trees if tree.shape in shares and not tree.shape.is_plain]
    return ShapeShares(shares, trees, fitted.history, _auc(logsumexp(logs, axis=0, b=kept[:, None]), trained, held))


def _auc(scores: Floats, above: Floats, below: Floats) -> float:
    """The chance that a row drawn by the first weights has a higher score than one drawn by the second."""
    _, ranks = np.unique(scores, return_inverse=True)
    counts = np.bincount(ranks, below)
    return (
        float(np.average((counts.cumsum() - counts / 2)[ranks], weights=above) / counts.sum()) if above.any() else 0.5
    )


def choose(
    variables: Mapping[str, Variable],
    sample: Chunk,
    shapes: list[Shape],
    rng: np.random.Generator,
    deadline: float,
    progress: Progress,
    together: Together,
    hide_rows: bool,
) -> ShapeShares:
    """Try each shape, and weigh them as a mixture on held-out rows. A small table gives several random splits."""
    coded = sample[0]
    weights = sample[1][: coded.n_rows]
    splits: list[_Trial] = []
    choice = ShapeShares({shapes[0]: 1.0}, [])
    is_tiny = weights.sum() < _FEW_ROWS
    for held in _each_row(weights) if is_tiny else (held_out_weights(weights, rng) for _ in range(_MOST_SPLITS)):
        if not held.any() or np.count_nonzero(weights - held) < 2:
            continue
        trainer = MemberTrainer(variables, subset((coded, weights - held), np.flatnonzero(weights - held)), together)
        trainer.guess_gaps([], shapes[0], rng, deadline)
        tried = trainer.train_all(shapes, rng, deadline, progress, "trying shape")
        if len(tried) < len(shapes) and splits:
            break
        shapes = shapes[: len(tried)]
        splits.append(_Trial(trainer, held, tried))
        choice = _weighed(sample, splits)
        is_enough = sum(split.held.sum() for split in splits) >= _ENOUGH_HELD_OUT
        if (is_enough and (len(splits) > 1 or choice.auc < _SUSPECT_AUC)) or time.monotonic() > deadline:
            break
    return _cautious(sample, splits, choice, progress) if hide_rows and not is_tiny else choice


def _cautious(sample: Chunk, splits: list[_Trial], first: ShapeShares, progress: Progress) -> ShapeShares:
    """The same shapes with the least smoothing that hides their rows or, failing that, after which no more helps."""
    margin = _AUC_ERROR / math.sqrt(sample[0].n_rows)
    choices = [first]
    for before, caution in pairwise((1.0, *_CAUTIONS)):
        if choices[-1].auc <= _MOST_AUC - margin:
            return choices[-1]
        if before == LAST_RESORT and choices[-1].auc <= _MOST_AUC + margin / 2:
            break  # so much is lost from here on that the leak must be clear
        progress("smoothing more, so that no row is given away")
        splits = [split.with_caution(choices[-1].shares, caution) for split in splits]
        choices.append(_weighed(sample, splits))
    least = min(choice.auc for choice in choices)
    return next(choice for choice in choices if choice.auc <= least + _NO_HELP)


def _each_row(weights: Floats) -> Floats:
    """By split, the weights that hold one row out."""
    return np.asarray(np.eye(min(len(weights), _MOST_LONE_ROWS), len(weights)) * np.minimum(weights, 1.0))


def _stacked(logs: Floats, weights: Floats) -> Fitted[Floats, Floats]:
    """The mixture of fixed models that best fits some rows, from `logs[model, row]`."""
    weights = weights / weights.sum()
    peaks = logs.max(axis=0)
    likelihoods = np.exp(logs - peaks)

    def memberships(shares: Floats) -> tuple[Floats, float]:
        totals = shares @ likelihoods
        return shares * (likelihoods @ (weights / totals)), float((np.log(totals) + peaks) @ weights)

    uniform = np.full(len(logs), 1 / len(logs))
    return EM(tolerance=1e-4).run(uniform, memberships, lambda _, shares: shares / shares.sum())
