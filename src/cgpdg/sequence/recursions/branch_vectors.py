"""The Gaussian vector of each branch, given the rows up to it or all of them."""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Bools, Floats, Ints, ranges
from cgpdg.core.errors import TooLargeError
from cgpdg.distributions.gaussian_algebra import Moments
from cgpdg.sequence.recursions.switching_kernels import AFTER, BEFORE, ROW, SHARE, WEIGHT, Branches


class Vectors(NamedTuple):
    """Weighted Gaussians, each of one of the `branches`."""

    branches: Ints
    weights: Floats
    means: Floats
    covariances: Floats

    def take(self, index: Array) -> "Vectors":
        """Some of them."""
        return Vectors._make(field[index] for field in self)


def filtered(branches: Branches, n: int, chosen: Ints) -> Vectors:
    """Those of some branches, as the forward pass left them. The state has `n` entries."""
    vectors = branches.vectors[chosen]
    loadings = vectors[:, 1 : 1 + n]
    covariances = vectors[:, 1 + n :] + loadings.swapaxes(1, 2) @ loadings
    return Vectors(chosen, branches.weights[chosen, WEIGHT], vectors[:, 0], covariances)


def smoothed(branches: Branches, carried: Ints, is_last: Bools, most: int | None) -> Vectors:
    """One for each branch, with the right mean and covariance; or up to the `most` at a row, one for each path on.

    Later rows say nothing more of a step after which the state is known. The other steps are taken by their distance
    from the next such one, so that all gaps are smoothed at once.
    """
    n = len(carried)
    possible = np.flatnonzero(branches.weights[:, WEIGHT] > 0)
    rows = branches.records[possible, ROW]
    is_open = np.zeros(len(is_last), bool)
    is_open[rows[branches.vectors[possible, 1 : 1 + n].any(axis=(1, 2))]] = True
    closed = np.flatnonzero(~is_open | is_last)
    distances = np.append(-1, closed[closed.searchsorted(np.arange(len(is_last)))] - np.arange(len(is_last)))
    levels = distances[1 + rows]
    by_level = np.split(possible[levels.argsort(kind="stable")], np.bincount(levels, minlength=1).cumsum()[:-1])
    found = [filtered(branches, n, by_level[0])]
    for level, own in enumerate(by_level[1:], 1):
        later = found[-1].take(distances[branches.records[found[-1].branches, ROW]] == level)
        found.append(_step_back(branches, carried, own, later, most))
    return Vectors(*map(np.concatenate, zip(*found, strict=True)))


def _step_back(branches: Branches, carried: Ints, own: Ints, later: Vectors, most: int | None) -> Vectors:
    n = len(carried)
    order = branches.records[later.branches, BEFORE].argsort(kind="stable")
    nodes = branches.records[later.branches[order], BEFORE]
    weights = later.weights[order]
    means = later.means[order, :n]
    covariances = later.covariances[order, :n, :n]
    if most is None:
        nodes, labels = np.unique(nodes, return_inverse=True)
        pooled = Moments(weights, means, covariances * weights[:, None, None]).pooled(labels, len(nodes))
        weights = pooled.count
        means = pooled.mean
        covariances = pooled.scatter / pooled.count[:, None, None]
    firsts = nodes.searchsorted(branches.records[own, AFTER])
    counts = nodes.searchsorted(branches.records[own, AFTER], side="right") - firsts
    if most is not None and np.bincount(branches.records[own, ROW], counts).max(initial=0) > most:
        raise too_many(most)
    own = own.repeat(counts)
    partners = ranges(firsts, counts)
    vectors = branches.vectors[own]
    loadings = vectors[:, 1 : 1 + n]
    root = loadings[:, :, carried]
    # A coordinate that adds no noise has no loadings, so that any pivot will do for it.
    gains = np.linalg.solve(root + np.eye(n) * (root.diagonal(0, 1, 2) == 0)[:, None], loadings)
    shifts = (means[partners] - vectors[:, 0, carried])[:, None] @ gains
    spread = vectors[:, 1 + n :] + gains.swapaxes(1, 2) @ covariances[partners] @ gains
    found = Vectors(own, branches.weights[own, SHARE] * weights[partners], vectors[:, 0] + shifts[:, 0], spread)
    return found.take(found.weights > 0)


def too_many(most: int, place: str = "") -> TooLargeError:
    """The refusal of an exact answer that has grown too far."""
    return TooLargeError(
        f"The exact answer{place} is a mixture of more than {most:,} Gaussians. They multiply at each step in which a "
        "number that later steps depend on is not seen, and neither is a discrete variable above it. Give more of "
        "those cells, or pass max_gaussians=64 to merge the least likely ones and be told what was merged."
    )
