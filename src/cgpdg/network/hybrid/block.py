"""The circuit on which the engine conditions a cluster's Gaussians."""

import math
from collections.abc import Sequence

import numpy as np

from cgpdg.core.arrays import Ints
from cgpdg.engine.circuit import Circuit
from cgpdg.engine.layout import Cells
from cgpdg.engine.parts import ROOT_ENTRY, Layer
from cgpdg.inference.integration.whitening import Whitened
from cgpdg.network.compile.arrangement import outlines
from cgpdg.network.compile.factors import GaussianFactor
from cgpdg.network.hybrid.backbone import Backbone, Scope
from cgpdg.network.hybrid.scope_cases import ScopeCases
from cgpdg.tables.coded import padded

_MOST_COPIES_KEPT = 1024  # with more configurations, a block has a copy only for those that occur


class ClusterBlock:
    """A cluster's Gaussians as one block. Seen parents outside it are roots, and a spare root joins them all."""

    def __init__(self, backbone: Backbone, members: tuple[str, ...]) -> None:
        self._backbone = backbone
        names = list(backbone.ids)
        ids = {backbone.ids[name] for name in members}
        own = [regression for regression in backbone.factors.regressions if regression.child in ids]
        inputs = sorted({parent for regression in own for parent in regression.weights} - ids)
        own += [GaussianFactor(parent, (), np.zeros(()), np.ones(()), {}) for parent in inputs]
        if len(outlines(own)) > 1:
            hub = len(names)
            own = [r if r.weights else r._replace(weights={hub: np.zeros([1] * len(r.scope))}) for r in own]
            own.append(GaussianFactor(hub, (), np.zeros(()), np.ones(()), {}))
        (self._outline,) = outlines(own)
        self._scope: Scope = tuple(names[v] for v in self._outline.scope)
        self.names = {names[r.child]: j for j, r in enumerate(self._outline.regressions) if r.child < len(names)}
        """Each variable's place among the block's members."""
        shape = backbone.shape(self._scope)
        self._whole = None
        if math.prod(shape) <= _MOST_COPIES_KEPT:
            self._whole = self._circuit(np.indices(shape).reshape(len(shape), math.prod(shape)))

    def conditioned(self, cases: ScopeCases, anchors: Sequence[str]) -> Whitened:
        """Its posterior in each case."""
        if (circuit := self._whole) is not None:
            copies = cases.configurations(self._scope)
        else:
            states, copies = np.unique([cases.column(name) for name in self._scope], axis=1, return_inverse=True)
            circuit = self._circuit(states)
        column = np.full(circuit.n_keys, -1, np.int32)
        values = np.full((len(self.names), padded(cases.n_cases)), np.nan)
        for row, name in enumerate(self.names):
            column[self._backbone.ids[name]] = row
            values[row, : cases.n_cases] = cases.column(name)
        cells = Cells(column, np.empty((0, values.shape[1]), np.int32), values, np.empty(0))
        return Whitened(circuit, 1, cells, copies.ravel(), [self.names[name] for name in anchors])

    def _circuit(self, states: Ints) -> Circuit:
        """With a copy for each column of the scope's states, as part 1."""
        n_copies = states.shape[1]
        spare = len(self._backbone.ids) + 1
        above = Layer(spare, -1, ROOT_ENTRY, np.full((1, n_copies), 1 / n_copies))
        entry = np.arange(n_copies, dtype=np.int32)[None]
        block = self._outline.block(0, entry, dict(zip(self._outline.scope, states, strict=True)), n_copies)
        return Circuit.of([above, block], spare + 1)
