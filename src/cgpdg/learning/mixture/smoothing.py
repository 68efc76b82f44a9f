"""The parameters of a member from its statistics. Those of each hidden state shrink toward its neighbours'."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.tally import Tally
from cgpdg.distributions.categorical import TableEstimator
from cgpdg.distributions.gaussian_algebra import Moments, Regression, chained
from cgpdg.inference.parameter_map import GraphParameters, Numbers
from cgpdg.learning.estimation.priors import likeliest_imaginary
from cgpdg.learning.mixture.overview import FAR, Overview
from cgpdg.learning.mixture.shapes import Shape

# The imaginary rows that each hidden state borrows from its neighbours, by what they smooth.
_LINK_ROWS = 6.0
_LEAF_ROWS = 0.5
_SCALE_ROWS = 5.0
_MEAN_ROWS = 1.3  # for each unit of caution beyond 1
_STRENGTHS = np.array([0.25, 1.0, 4.0])  # among which a column that shares its place chooses, beside the usual
_DOUBT_ROWS = 8.0
_FACTOR_ROWS = 300.0
_PLAIN_ROWS = 0.05  # for each column of a lone Gaussian
# Many rows can show that a link is all but certain, and over a deep tree even light smoothing adds up.
_FULLY_SMOOTHED = 2000  # rows
_LIGHTEST = 0.2
_NO_ROWS = 1e-9  # keeps the shares of an empty state defined
_SURE_ROWS = 10  # for each column of a block. With more, its correlations are shrunk less, so that a line stays thin.

LAST_RESORT = 100.0
"""The caution beyond which all states become neighbours."""
_WIDENING = 400.0  # further caution, at which a state is as close to all as to its nearest


class _Stack(NamedTuple):
    """Parts of one kind and size, which are estimated at once. A member has many small ones."""

    names: list[str]
    columns: Ints
    """By part, the positions of its variables."""
    near: Floats
    """By part, or once for all, how much each state of its parent borrows from each other."""


@dataclass(frozen=True)
class Smoother:
    """The M step of one member."""

    overview: Overview
    shape: Shape
    _links: list[_Stack]
    _leaves: list[_Stack]
    _blocks: list[_Stack]

    @classmethod
    def of(
        cls, structure: GraphParameters, closeness: Mapping[int, Floats], overview: Overview, shape: Shape
    ) -> "Smoother":
        """`closeness` has the borrowing among states, by the part of each hidden variable."""
        parts = structure.first_parts

        def stacks(keyed: Iterable[tuple[object, str, int]]) -> Iterator[_Stack]:
            alike = defaultdict[object, dict[str, int]](dict)
            for key, name, i in keyed:
                alike[key][name] = i
            for own in alike.values():
                parents = [parts[i].parent for i in own.values()]
                near = [closeness[parent] for parent in (parents if len(set(parents)) > 1 else parents[:1])]
                yield _Stack(list(own), np.array([parts[i].variables for i in own.values()]), np.array(near))

        links = stacks((t.shape, t.name, t.part) for t in structure.tables if t.name not in overview.variables)
        leaves = stacks((t.shape, t.name, t.part) for t in structure.tables if t.name in overview.variables)
        blocks = stacks((len(r.measured), r.name, r.part) for r in structure.regressions)
        return cls(overview, shape, list(links), list(leaves), list(blocks))

    def estimate(self, statistics: Tally) -> Numbers:
        """A table or a regression for each name."""
        (by_root,) = statistics[self._links[0].names[0]]
        lightness = min(max(_FULLY_SMOOTHED / by_root.sum(), _LIGHTEST), 1.0)
        caution = self.shape.caution
        numbers: dict[str, Floats | Regression] = {}
        for stack in map(self._widened, self._links):
            counts = np.array([statistics[name] for name in stack.names])
            imaginary = _LINK_ROWS * caution * lightness * _around(stack.near, counts)
            numbers.update(zip(stack.names, TableEstimator(imaginary).estimate(counts), strict=True))
        filtered = self.overview.factors.filtered(statistics, by_root, caution) if self.shape.is_factored else {}
        for stack in map(self._widened, self._leaves):
            counts = np.array([statistics[name] for name in stack.names])
            if filtered:
                imaginary = _FACTOR_ROWS * caution * np.array([filtered[name] for name in stack.names])
            else:
                imaginary = self._for_leaves(counts, _around(stack.near, counts), lightness)
            numbers.update(zip(stack.names, TableEstimator(imaginary).estimate(counts), strict=True))
        for stack in map(self._widened, self._blocks):
            chains = self._chains(stack, [statistics[name] for name in stack.names])
            numbers.update(zip(stack.names, map(Regression, *chains), strict=True))
        return numbers

    def _widened(self, stack: _Stack) -> _Stack:
        """As a last resort all states are neighbours, since the average of a few still gives their rows away."""
        return stack._replace(near=stack.near + (max(self.shape.caution - LAST_RESORT, 0) / _WIDENING) ** 2)

    def _for_leaves(self, counts: Floats, around: Floats, lightness: float) -> Floats:
        """A column alone at its place is smoothed by the link above. One that shares its place is not."""
        merged = self.shape.merged
        shared = np.maximum(3.0, 0.8 * np.sqrt(counts.sum(axis=(1, 2), keepdims=True) / counts.shape[1]))
        imaginary: Floats = around * (merged * shared + (1 - merged) * _LEAF_ROWS * lightness)
        # A column that the states settle stays sharp.
        chosen = likeliest_imaginary(np.multiply.outer(_STRENGTHS, imaginary), counts) if merged else imaginary
        return chosen * self.shape.caution

    def _chains(self, stack: _Stack, moments: list[Moments]) -> Regression:
        """Each column's regression on all before it, from a covariance whose scales and correlations are shrunk apart.

        Arrays are by block and copy, and then by column.
        """
        caution = self.shape.caution
        rows = np.array([own.count for own in moments])[..., None] + _NO_ROWS
        means = np.array([own.mean for own in moments])
        scatters = np.array([own.scatter for own in moments])
        floors = self.overview.floors[stack.columns][:, None]
        spreads = self.overview.spreads[stack.columns][:, None]
        local = stack.near * rows.mT
        local /= local.sum(axis=2, keepdims=True)
        # A mean that few rows have placed would give them away.
        shifts = (local @ means - means) * (1 - rows / (rows + _MEAN_ROWS * (caution - 1)))
        means += shifts
        scatters += rows[..., None] * shifts[..., None] * shifts[..., None, :]
        squares = np.maximum(scatters.diagonal(0, 2, 3), 0.0) + rows * floors
        pooled = np.minimum(squares.sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True), spreads + floors)
        # A geometric mean over the neighbours, since a skewed column's widest state would swamp the rest.
        typical = np.exp(local @ np.log((squares + pooled) / (rows + 1)))
        scale_rows = _SCALE_ROWS * caution
        scales = np.sqrt((squares + scale_rows * typical) / (rows + scale_rows))
        # A new row lies further from a state's regression than its own rows do, which placed it.
        stds = scales * np.hypot(1, _DOUBT_ROWS * (not self.shape.is_plain) / (rows + _SCALE_ROWS))
        if (size := means.shape[2]) == 1:
            return Regression(means, means[..., :0], np.maximum(stds, np.sqrt(floors)))
        standard = scatters / scales[..., None] / scales[..., None, :]
        correlations = self._correlations(standard, rows, stack.near) + 1e-9 * np.eye(size)
        chain = chained(means, scales, correlations)
        return chain._replace(stds=np.maximum(chain.stds * stds / scales, np.sqrt(floors)))

    def _correlations(self, scatters: Floats, rows: Floats, near: Floats) -> Floats:
        """They shrink in three stages: a state's to its neighbours', theirs to all states', and those to none."""
        size = scatters.shape[-1]
        caution = self.shape.caution
        all_rows = rows.sum(axis=1, keepdims=True)
        unrelated = size * (_PLAIN_ROWS if self.shape.is_plain else min(1, _SURE_ROWS * size / all_rows.mean()))
        overall = _shrunk(scatters.sum(axis=1, keepdims=True), all_rows, np.eye(size), unrelated * math.sqrt(caution))
        nearby = (near @ scatters.reshape(*rows.shape[:2], -1)).reshape(scatters.shape)
        around = _shrunk(nearby, near @ rows, overall, 10 * size * caution)
        return _shrunk(scatters, rows, around, (3 + 2 * size) * caution)


def _around(near: Floats, counts: Floats) -> Floats:
    """The frequencies among each state's neighbours."""
    borrowed = near @ counts + 0.5 * FAR
    frequencies: Floats = borrowed / borrowed.sum(axis=2, keepdims=True)
    return frequencies


def _shrunk(scatters: Floats, rows: Floats, target: Floats, imaginary_rows: float) -> Floats:
    shrunk: Floats = (scatters + imaginary_rows * target) / (rows + imaginary_rows)[..., None]
    return shrunk
