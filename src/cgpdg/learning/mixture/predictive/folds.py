"""Which rows each member trains on, and which it is checked on."""

import numpy as np
import pandas as pd

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.learning.data.source import Chunk, subset
from cgpdg.learning.mixture.predictive.features import REAL

_MOST_CHECKED = 6000  # rows, which tell two stages of training apart well enough
_HEAVY = 0.02  # of the whole weight. Such a row stands for many, and is split among all folds
_MOST_UNLABELLED = 0.25  # of a batch
_MOST_COPIES = 10  # that a row counts for against the penalties
_NEARLY_UNIQUE = 0.8  # distinct values, for each distinct row


def without_copies(sample: Chunk) -> Chunk:
    """Copies of a row as one heavier row, since held out apart they would reward learning it by heart.

    Rows also agree by chance. They count as copies only if some number hardly ever recurs in any other way.
    """
    coded, weights = sample
    numbers = coded.values[:, : coded.n_rows]
    cells = pd.DataFrame(np.vstack([numbers, coded.codes[:, : coded.n_rows]]).T)
    _, firsts, owners = np.unique(
        pd.util.hash_pandas_object(cells, index=False), return_index=True, return_inverse=True
    )
    if len(firsts) == coded.n_rows or all(len(np.unique(own)) < _NEARLY_UNIQUE * len(firsts) for own in numbers):
        return sample
    totals = np.bincount(owners, weights[: coded.n_rows]).astype(np.float64)
    return subset((coded, totals[owners]), np.sort(firsts))


class Folds:
    """Rows in random order. Each member but the last holds one fold out, and the last trains on every row."""

    def __init__(self, weights: Floats, is_labelled: Bools, n_folds: int) -> None:
        self.weights = weights
        labelled_weight = weights[is_labelled].sum()
        self.n_rows = float(min(labelled_weight, _MOST_COPIES * is_labelled.sum()))
        self.checked = np.flatnonzero(is_labelled)[:_MOST_CHECKED]
        self.checked_weights = weights[self.checked] / weights[self.checked].sum()
        self.held = np.zeros((n_folds + 1, len(weights)), REAL)
        """The share of each row that each member holds out."""
        self.held[np.arange(len(self.checked)) % n_folds, self.checked] = 1
        is_heavy = weights[self.checked] > max(_HEAVY * labelled_weight, n_folds)
        self.held[:-1, self.checked[is_heavy]] = 1 / n_folds
        self.trained = 1 - self.held
        unlabelled_weight = max(weights[~is_labelled].sum(), _MOST_UNLABELLED * labelled_weight)
        self._bounds = np.where(
            is_labelled, weights, weights * _MOST_UNLABELLED * labelled_weight / unlabelled_weight
        ).cumsum()

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        """Random rows, by their weights."""
        return np.asarray(np.searchsorted(self._bounds, rng.random(size) * self._bounds[-1]))
