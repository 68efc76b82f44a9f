"""A skeleton's parameters. Every node is drawn toward what all the nodes of its variable have in common."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints, starts
from cgpdg.distributions.categorical import TableEstimator
from cgpdg.distributions.gaussian import RegressionEstimator
from cgpdg.distributions.gaussian_algebra import Moments
from cgpdg.engine.parts import ROOT_ENTRY, Block, Layer, Part
from cgpdg.learning.data.profile import frequencies
from cgpdg.learning.estimation.fitter import Estimators
from cgpdg.learning.estimation.priors import likeliest_imaginary
from cgpdg.learning.graph.forest import elimination_tree
from cgpdg.learning.graph.kernels import block_logs
from cgpdg.learning.graph.skeleton import CompleteRows, Place, Skeleton
from cgpdg.learning.graph.tallies import grams, imagined_rows, scatters

_STRENGTHS = 2.0 ** np.arange(-2, 9)  # imaginary rows, from next to none to enough to make all nodes alike


def estimate(rows: CompleteRows, skeleton: Skeleton) -> tuple[Estimators, list[Part]]:
    """Each variable's estimator, by position, and the graph on these rows. A place with one node becomes a root."""
    estimators = Estimators()
    parts: list[Part] = []
    for place, (_, nodes) in zip(skeleton, rows.walk(skeleton), strict=True):
        place = place if place.n_nodes > 1 else replace(place, parent=-1, entry=ROOT_ENTRY)
        own, part = estimate_block(rows, place, nodes) if rows.is_block(place) else _estimate_layer(rows, place, nodes)
        estimators.update(zip(place.variables, own, strict=True))
        parts.append(part)
    return estimators, parts


def _estimate_layer(rows: CompleteRows, place: Place, nodes: Ints) -> tuple[list[TableEstimator], Layer]:
    """Imaginary counts are the states' overall frequencies, at the strength that makes the nodes' counts likeliest."""
    counts = rows.counts(place, nodes)
    margin = frequencies(counts.sum(axis=0))
    imaginary = likeliest_imaginary(_STRENGTHS[:, None, None] * margin, counts)[0] if len(counts) > 1 else margin
    estimator = TableEstimator(imaginary)
    return [estimator], Layer(place.variables[0], place.parent, place.entry, estimator.estimate(counts))


def estimate_block(rows: CompleteRows, place: Place, nodes: Ints) -> tuple[list[RegressionEstimator], Block]:
    """Each copy gets imaginary rows about its own means, with the covariance within all copies.

    A copy of very few rows may have its means from chance, or from cells that were drawn. Its *doubt* is a sum of
    squares that keeps it wide, so that other rows can still correct it. It fades fast with more rows.
    """
    columns = list(place.variables)
    scales = rows.scales[columns]
    squares = np.outer(scales, scales)
    standard, within = scatters(grams(rows, place, nodes, place.n_nodes))
    moments = Moments(standard.count, rows.means[columns] + scales * standard.mean, standard.scatter * squares)
    covariance = within * squares
    doubt = (place.n_nodes > 1) / (1 + moments.count) ** 2
    estimators = []
    found = []
    for j, regressors in enumerate(place.regressors):
        family = np.array([j, *regressors])
        own = moments.select(family)
        strength = imagined_rows(regressors)
        scatter = np.tile(strength * covariance[family[:, None], family], (place.n_nodes, 1, 1))
        scatter[:, 0, 0] += doubt * squares[j, j]
        # With no count of their own, they leave the means alone, and weigh on the variance as extra rows.
        imaginary = Moments(np.zeros(place.n_nodes), own.mean, scatter)
        estimators.append(RegressionEstimator(rows.floors[columns[j]] * squares[j, j], imaginary, extra_rows=strength))
        found.append(estimators[-1].estimate(own))
    arcs = np.array([(j, k) for j, some in enumerate(place.regressors) for k in some], np.int64).reshape(-1, 2)
    above = np.maximum(elimination_tree(place.regressors), [-1] + [0] * (len(columns) - 1))
    intercepts, weights, stds = map(np.column_stack, zip(*found, strict=True))
    return estimators, Block(place.variables, place.parent, place.entry, above, arcs, intercepts, weights, stds)


def log_likelihoods(rows: CompleteRows, skeleton: Skeleton, parts: Sequence[Part]) -> Floats:
    """Each row's log density, along its one path."""
    total = np.zeros(len(rows.weights))
    for place, part, (_, nodes) in zip(skeleton, parts, rows.walk(skeleton), strict=True):
        if isinstance(part, Layer):
            total += np.log(part.probabilities).ravel()[rows.edges(place, nodes)]
        else:
            total += block_log_densities(rows, place, part)[np.arange(len(nodes)), nodes]
    return total


def block_log_densities(rows: CompleteRows, place: Place, block: Block) -> Array:
    """The log density of a block's values, by row and copy."""
    members = np.arange(len(place.variables))
    children, regressors = block.arcs.T
    scales = rows.scales[list(place.variables)]
    means = rows.means[list(place.variables)]
    offsets = means - block.intercepts
    np.subtract.at(offsets.T, children, (block.weights * means[regressors]).T)
    # The terms of a member's error are a constant, the member itself and its regressors.
    owners = np.r_[members, members, children]
    sources = np.r_[0 * members, 1 + members, 1 + regressors]
    factors = np.hstack([offsets, scales + 0 * offsets, -block.weights * scales[regressors]]) / block.stds[:, owners]
    order = np.argsort(owners, kind="stable")
    logs = np.empty((len(rows.weights), block.n_nodes), np.float32)
    constants = -np.log(block.stds * math.sqrt(2 * math.pi)).sum(axis=1)
    block_logs(
        rows.values(place), starts(np.bincount(owners)), sources[order], factors.T[order].copy(), constants, logs
    )
    return logs
