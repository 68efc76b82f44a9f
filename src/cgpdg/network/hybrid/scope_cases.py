"""Each row of evidence, under each configuration of a scope that it allows."""

import math

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.engine.layout import MISSING
from cgpdg.network.hybrid.backbone import Backbone, Scope
from cgpdg.tables.coded import Coded

_FEW_CONFIGURATIONS = 6  # picking cases out costs about as much as a few more of them


class ScopeCases:
    """An array over the cases is flat. `spread` gives it an axis of configurations and one of rows."""

    def __init__(self, backbone: Backbone, coded: Coded, scope: Scope, is_cheap: bool = False) -> None:
        """If a case `is_cheap`, a small scope keeps those that a row rules out, and the engine drops them."""
        self._backbone = backbone
        self._coded = coded
        self.scope = scope
        sizes = backbone.shape(scope)
        self.shape = math.prod(sizes), coded.n_rows
        self._states = dict(zip(scope, np.indices(sizes).reshape(len(scope), self.shape[0]), strict=True))
        allowed = None
        tested = () if is_cheap and self.shape[0] <= _FEW_CONFIGURATIONS else scope
        for name in (name for name in tested if name in coded.discrete):
            codes = coded.column(name)
            if codes.max() >= 0:
                agrees = (codes < 0) | (codes == self._states[name][:, None])
                allowed = agrees if allowed is None else allowed & agrees
        self._kept = None if allowed is None else np.flatnonzero(allowed)
        self.n_cases = math.prod(self.shape) if self._kept is None else len(self._kept)
        self._places = None if self._kept is None else np.divmod(self._kept, coded.n_rows)

    def column(self, name: str) -> Array:
        """A variable's state or value in each case, which is -1 or NaN if it has none."""
        if name in self._states:
            states: Array = self._states[name]
            return states.repeat(self.shape[1]) if self._places is None else states[self._places[0]]
        if name in self._coded.discrete or name in self._coded.continuous:
            return self.of_rows(self._coded.column(name))
        return np.full(self.n_cases, MISSING if name in self._backbone.sizes else np.nan)

    def sparse(self, name: str) -> Array:
        """A column that the scope or the rows have. If every case is kept, it only broadcasts to the spread shape."""
        if self._kept is not None:
            return self.column(name)
        return self._states[name][:, None] if name in self._states else self._coded.column(name)[None]

    def flat(self, sparse: Floats) -> Floats:
        """An array over the cases, from one that was made of `sparse` columns."""
        if self._kept is not None:
            return sparse
        return (sparse if sparse.shape == self.shape else np.broadcast_to(sparse, self.shape)).ravel()

    def of_rows(self, values: Array) -> Array:
        """Each case's entry of an array whose last axis is the rows."""
        if self._places is not None:
            return values.take(self._places[1], axis=-1)
        return np.tile(values, self.shape[0]) if self.scope else values

    def configurations(self, scope: Scope, sparse: bool = False) -> Ints:
        """Each case's configuration of some discrete variables that all have states."""
        if not scope:
            return np.zeros((1, 1) if sparse and self._kept is None else self.n_cases, np.intp)
        column = self.sparse if sparse else self.column
        configurations: Ints = column(scope[0]).astype(np.intp)
        for name in scope[1:]:
            configurations = configurations * self._backbone.sizes[name] + column(name)
        return configurations

    def spread(self, values: Array, blank: float = 0) -> Array:
        """By configuration and row, after any axes that the values have in front."""
        if self._kept is not None:
            flat = values
            values = np.full((*flat.shape[:-1], math.prod(self.shape)), blank, flat.dtype)
            values[..., self._kept] = flat
        return values.reshape(*values.shape[:-1], *self.shape)

    def gathered(self, values: Floats) -> Floats:
        """The inverse of `spread`."""
        return values.ravel() if self._kept is None else values.ravel()[self._kept]

    def numbers(self) -> Ints:
        """Each case's own number, spread."""
        return self.spread(np.arange(self.n_cases))

    def mixed(self, weights: Floats, values: Floats) -> Floats:
        """Each row's mean of some values, under weights that are spread."""
        spread = self.spread(values)
        return np.asarray(np.einsum("cr,...cr->...r", weights, spread) if self.scope else spread[..., 0, :])
