"""The distributions of the network that equals a multivariate normal, or a decision graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.errors import ModelError
from cgpdg.core.limits import check_memory
from cgpdg.core.names import unused_name
from cgpdg.core.variables import Continuous, Discrete
from cgpdg.distributions import Categorical, Distribution, Gaussian
from cgpdg.distributions.checks import finite
from cgpdg.engine.parts import Block, Layer
from cgpdg.graph.decision_graph import DecisionGraph

_SINGULAR = 1e-13  # a variance that is left with less than this share of itself is 0


def of_gaussian(names: Sequence[str], mean: ArrayLike, covariance: ArrayLike) -> dict[str, Gaussian]:
    """Each variable's regression on those before it."""
    means = finite(mean, "The Gaussian", "mean")
    matrix = finite(covariance, "The Gaussian", "covariance")
    n = len(names)
    if means.shape != (n,) or matrix.shape != (n, n) or len(set(names)) < n:
        raise ModelError(f"For {n} different names, give a mean of shape ({n},) and a covariance of shape ({n}, {n}).")
    scale = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
    for j, k in np.argwhere(np.abs(matrix - matrix.T) > 1e-9 * scale)[:1]:
        raise ModelError(
            f"The covariance of {names[j]!r} and {names[k]!r} differs across the diagonal. Make it symmetric."
        )
    # Gaussian elimination. Row j of `residuals` writes what is unexplained of variable j in the variables.
    residuals = np.eye(n)
    distributions = {}
    for j, name in enumerate(names):
        variance = matrix[j, j]
        links = matrix[j + 1 :, j]
        exact = variance <= _SINGULAR * scale[j, j]
        if variance < -1e-9 * scale[j, j] or (exact and (np.abs(links) > 1e-6 * scale[j + 1 :, j]).any()):
            raise ModelError(f"The covariance is not positive semidefinite at {name!r}. Check its row.")
        spreads = np.sqrt(scale.diagonal()[:j])
        weights = np.where(np.abs(residuals[j, :j]) * spreads > _SINGULAR * scale[j, j] ** 0.5, -residuals[j, :j], 0.0)
        by_name = {names[k]: weights[k] for k in np.flatnonzero(weights).tolist()}
        distributions[name] = Gaussian(
            means[j] - weights @ means[:j], 0 if exact else variance**0.5, by_name, list(by_name)
        )
        if not exact:
            residuals[j + 1 :] -= np.outer(links / variance, residuals[j])
            matrix[j + 1 :, j + 1 :] -= np.outer(links / variance, links)
    return distributions


class _Selector(NamedTuple):
    """The variables that decide a part's node, and that node for each of their configurations."""

    names: tuple[str, ...]
    nodes: Ints

    def narrowed(self) -> "_Selector":
        """The same, without the variables that make no difference."""
        varies = [bool(np.diff(self.nodes, axis=axis).any()) for axis in range(self.nodes.ndim)]
        kept = tuple(name for name, keep in zip(self.names, varies, strict=True) if keep)
        return _Selector(kept, np.asarray(self.nodes[tuple(slice(None) if keep else 0 for keep in varies)]))


def of_graph(graph: DecisionGraph) -> dict[str, Distribution]:
    """The graph's variables, then the hidden ones that say which node of a variable is reached (Jaeger, 2004).

    A node follows from the node and the state above it. It needs a variable of its own only where both matter
    and nodes below depend on it, so no variable has more than two discrete parents.
    """
    names = list(graph.all_variables)
    above = {part.parent for part in graph.parts}
    selectors: list[_Selector] = []
    found: dict[str, Distribution] = {}
    for i, part in enumerate(graph.parts):
        name = names[part.variables[0]]
        selector = _Selector((), np.zeros((), np.int32))
        if part.parent >= 0:
            upper = selectors[part.parent]
            parent = names[graph.parts[part.parent].variables[0]]
            selector = _Selector((*upper.names, parent), part.entry[upper.nodes]).narrowed()
        if len(selector.names) > 1 and i in above:
            label = unused_name(f"node of {name}", graph.all_variables, found)
            _check_size(selector, part.n_nodes, label)
            table = selector.nodes[..., None] == np.arange(part.n_nodes)
            found[label] = Categorical(graph.nodes(name), table, selector.names)
            selector = _Selector((label,), np.arange(part.n_nodes))
        selectors.append(selector)
        if isinstance(part, Layer):
            _check_size(selector, part.probabilities.shape[1], name)
            variable = graph.all_variables[name]
            assert isinstance(variable, Discrete)
            found[name] = Categorical(variable.states, part.probabilities[selector.nodes], selector.names)
        else:
            found.update(_of_block(graph, names, part, selector))
    return {name: found[name] for name in [*names, *found]}


def _of_block(graph: DecisionGraph, names: list[str], block: Block, selector: _Selector) -> dict[str, Gaussian]:
    members = [names[v] for v in block.variables]
    _check_size(selector, 2 * len(members) + len(block.arcs), members[0])
    weights: list[dict[str, Floats]] = [{} for _ in members]
    for arc, (j, k) in enumerate(block.arcs.tolist()):
        weights[j][members[k]] = block.weights[selector.nodes, arc]
    found = {}
    for j, name in enumerate(members):
        intercept, std = block.intercepts[selector.nodes, j], block.stds[selector.nodes, j]
        support = graph.all_variables[name]
        assert isinstance(support, Continuous)
        found[name] = Gaussian(intercept, std, weights[j], [*selector.names, *weights[j]], support=support)
    return found


def _check_size(selector: _Selector, width: int, name: str) -> None:
    check_memory(24.0 * selector.nodes.size * width, f"The table of {name!r}", "Keep the model as a decision graph")
