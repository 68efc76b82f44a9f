"""Trained classes as decision graphs, in the columns' own units."""

from collections.abc import Mapping

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions.gaussian_algebra import chained
from cgpdg.engine.parts import ROOT_ENTRY, Block, Layer, Part
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.learning.mixture.hidden_trees import hidden_names
from cgpdg.learning.mixture.predictive.adam import Values
from cgpdg.learning.mixture.predictive.bins import Bins
from cgpdg.learning.mixture.predictive.correlations import Correlated, with_correlations
from cgpdg.learning.mixture.predictive.features import FeatureMatrix, Standardised
from cgpdg.learning.mixture.predictive.gates import Gates
from cgpdg.learning.mixture.predictive.margins import Classes, with_margins
from cgpdg.learning.mixture.predictive.targets import LabelTarget, NumberTarget, Target
from cgpdg.learning.mixture.shapes import WIDEST_BLOCK

_ENDS = [0, -1]
_BEYOND = 0.03  # of an end bin's probability. It goes to a broad copy, so that a far number counts as its nearer end


def graphs_of(
    variables: Mapping[str, Variable], features: FeatureMatrix, targets: list[Target], values: Values, count: int
) -> list[DecisionGraph]:
    """The last `count` members."""
    classes = with_margins(Gates(features, values), features, targets, values)
    numbers = [target for target in targets if isinstance(target, NumberTarget)]
    regressors = np.array([j for target in numbers for j in target.regressors], np.intp)
    # A number that is unseen at its atoms stays apart, or the common factor would not cancel there.
    linked = np.setdiff1d(regressors, features.flagged)[:WIDEST_BLOCK]
    correlated = with_correlations(classes, linked, features.standardised, features.weights)
    n_members, size = classes.shares.shape
    root, *bin_names = hidden_names(1 + len(features.bins), variables)
    by_column = np.split(classes.probabilities, features.bounds[1:-1])
    tables = dict(zip([*bin_names, *features.discrete], by_column, strict=False))
    tables |= {name: np.concatenate([tables[name], _BEYOND * tables[name][_ENDS]]) for name in bin_names}
    tables |= {target.name: target.probabilities(values) for target in targets if isinstance(target, LabelTarget)}
    hidden = {root: Discrete(range(size)), **{name: Discrete(range(len(tables[name]))) for name in bin_names}}
    ids = {name: i for i, name in enumerate([*variables, *hidden])}
    by_class = np.arange(size, dtype=np.int32)[None]
    binned = [
        _binned(ids[name], j, size, bins, features.binned) for j, (name, bins) in enumerate(features.bins.items())
    ]
    graphs = []
    for member in range(n_members - count, n_members):
        parts: list[Part] = [Layer(ids[root], -1, ROOT_ENTRY, _normalised(correlated.shares[member, None]))]
        parts += [Layer(ids[name], 0, by_class, _normalised(table[:, member].T)) for name, table in tables.items()]
        parts += binned
        if measured := tuple(ids[name] for name in (*features.continuous, *(target.name for target in numbers))):
            parts.append(
                _block(measured, by_class, features.standardised, classes, correlated, numbers, values, member)
            )
        graphs.append(DecisionGraph({**variables, **hidden}, parts, hidden=hidden))
    return graphs


def _binned(variable: int, j: int, n_classes: int, bins: Bins, columns: Standardised) -> Block:
    """The Gaussian of each bin of the column `j`, whatever the class. The bins' layers come first after the root."""
    means = columns.centres[j] + columns.scales[j] * np.append(bins.means, bins.means[_ENDS])[:, None]
    stds = columns.scales[j] * np.append(bins.stds, [max(bins.stds.max(), 1.0)] * len(_ENDS))[:, None]
    entry = np.tile(np.arange(len(means), dtype=np.int32), (n_classes, 1))
    return Block((variable,), 1 + j, entry, np.array([-1]), np.empty((0, 2), np.intp), means, means[:, :0], stds)


def _block(
    variables: tuple[int, ...],
    entry: Ints,
    columns: Standardised,
    classes: Classes,
    correlated: Correlated,
    targets: list[NumberTarget],
    values: Values,
    member: int,
) -> Block:
    """The features, of which only the correlated ones have arcs, and then each target's regression on some of them."""
    intercepts = [columns.centres + columns.scales * classes.means[:, member].T]
    stds = [columns.scales * np.sqrt(classes.variances[:, member].T)]
    linked = correlated.columns
    scales = columns.scales[linked]
    chain = chained(columns.centres[linked] + scales * correlated.means[member], scales, correlated.covariances[member])
    intercepts[0][:, linked] = chain.intercepts
    stds[0][:, linked] = chain.stds
    weights = [chain.weights]
    arcs = [(j, k) for j in linked for k in linked if k < j]
    for j, target in enumerate(targets, len(columns.centres)):
        own, slopes, variances = target.regressions(values)
        weights.append(slopes[:, member].T * target.column.scales / columns.scales[target.regressors])
        shifts = weights[-1] @ columns.centres[target.regressors]
        intercepts.append(target.column.centres + target.column.scales * own[member] - shifts)
        stds.append(target.column.scales * np.sqrt(variances[member]))
        arcs += [(j, k) for k in target.regressors]
    above = np.arange(len(variables)) - 1
    links = np.array(arcs, np.intp).reshape(-1, 2)
    return Block(
        variables, 0, entry, above, links, np.column_stack(intercepts), np.hstack(weights), np.column_stack(stds)
    )


def _normalised(rows: Floats) -> Floats:
    """In double precision."""
    precise = rows.astype(np.float64)
    return np.asarray(precise / precise.sum(axis=1, keepdims=True))
