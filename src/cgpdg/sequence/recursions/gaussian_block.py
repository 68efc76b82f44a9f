"""Gaussians that are linked through cells which are not seen, as one linear system."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.limits import check_memory
from cgpdg.core.tally import Tally
from cgpdg.distributions.gaussian_algebra import Moments
from cgpdg.engine.run import aligned
from cgpdg.sequence.packing import as_rows
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.recursions.gaussian_step import EXTRA_ROWS, System
from cgpdg.sequence.recursions.part import Gaps
from cgpdg.sequence.recursions.step_factors import moments_of
from cgpdg.sequence.template import FamilyKey, Lagged, Template, axis_strides
from cgpdg.tables.coded import padded


class _Equation(NamedTuple):
    """A family in one stage: the system's configurations, its `own` in each, and its child's and parents' `terms`."""

    key: FamilyKey
    span: slice
    own: Ints
    terms: Ints


class GaussianBlock:
    """Some `members`. The state has the `n` earlier values of those with gaps, and other parents are regressors.

    The *terms* are the state, the members and the regressors. If `is_whole`, as statistics need, the vector has the
    first two in that order. Else it has what is observed, what is carried, and the other members.
    """

    def __init__(self, template: Template, members: Collection[str], gaps: Gaps, is_whole: bool) -> None:
        self.open = [name for name in members if name in gaps.unseen]
        families = [family for family in template.families.values() if family.name in members]
        parents = dict.fromkeys(parent for family in families for parent in family.continuous)
        static = [name for name in members if name in template.static]
        lags = {name: int(name in static) for name in members if name in gaps.unseen or name in static}
        for name, lag in parents:
            if name in lags:
                lags[name] = max(lags[name], lag)
        state = [Lagged(name, lag) for name in lags for lag in range(1, lags[name] + 1)]
        carried = [Lagged(name, lag - 1) for name, lag in state]
        observed = [Lagged(name) for name in members if name not in gaps.blank]
        self._regressors = [parent for parent in parents if parent.name not in lags]
        whole = [*state, *map(Lagged, members)]
        vector = whole if is_whole else dict.fromkeys([*observed, *carried, *map(Lagged, members)])
        self.n = len(state)
        self.size = len(vector)
        self.n_sources = len(whole)
        self._places = {axis: i for i, axis in enumerate(vector)}
        self._own_terms = terms = {axis: i for i, axis in enumerate(whole)}
        self._parent_terms = terms | {axis: len(whole) + i for i, axis in enumerate(self._regressors)}
        self._entries = np.array([terms[axis] for axis in vector])
        self._held = [(terms[Lagged(name)], terms[Lagged(name, 1)]) for name in static]
        self.axes = list(dict.fromkeys(parent for family in families for parent in family.discrete))
        shape = tuple(template.n_states(name) for name, _ in self.axes)
        self._per_stage = math.prod(shape)
        n_terms = len(whole) + len(self._regressors)
        self._shape = len(template.stages) * self._per_stage, 1 + n_terms, padded(self.size + self.n)
        job = f"A system of {len(whole):,} Gaussians under {self._per_stage:,} configurations of their discrete parents"
        check_memory(24.0 * math.prod(self._shape), job, "Give them fewer discrete parents")
        self._equations = list(self._equations_of(template, members, shape))
        positions = template.positions
        self.system = System(
            self._matrices(template),
            np.array([stage.stop for stage in template.stages], np.int64),
            as_rows([(positions[a.name], a.lag, s) for a, s in zip(self.axes, axis_strides(shape), strict=True)], 3),
            as_rows([(positions[name], lag) for name, lag in self._regressors], 2),
            as_rows([(positions[axis.name], self._places[axis]) for axis in observed], 2),
            np.array([self._places[axis] for axis in carried], np.int64),
            self.size,
        )

    def refit(self, template: Template) -> None:
        """Take the numbers of another template of the same structure."""
        self.system = self.system._replace(matrices=self._matrices(template))

    def place(self, name: str) -> int:
        """That of a member in the vector."""
        return self._places[Lagged(name)]

    def block_shape(self, has_e: bool) -> tuple[int, int]:
        """That of a step's block. Only the way back through a Kalman filter needs e."""
        n_rows = len(self.system.observed) + self.n + self.n_sources + EXTRA_ROWS
        return n_rows, padded(self.size + self.n * has_e)

    def statistics(
        self, panel: Panel, rows: Ints, configurations: Ints, weights: Floats, means: Floats, scatter: Floats
    ) -> Tally:
        """Each family's moments, from weighted means of a whole vector, and its summed covariances by configuration."""
        # Where a regressor does not exist yet it has no weight, and any number will do.
        regressors = [panel.coded.column(name).take(rows - lag, mode="clip") for name, lag in self._regressors]
        points = np.column_stack([means, *map(np.nan_to_num, regressors)]) if regressors else means
        joint = moments_of(points, configurations, len(scatter), np.ascontiguousarray(weights[:, None]))
        joint.scatter[:, : self.size, : self.size] += scatter[:, :, : self.size]
        found = Tally()
        for key, span, own, terms in self._equations:
            some = Moments(joint.count[span], joint.mean[span], joint.scatter[span]).select(terms)
            found.add([(key, some.pooled(own, own[-1] + 1) if self.axes else some)])
        return found

    def _equations_of(
        self, template: Template, members: Collection[str], shape: tuple[int, ...]
    ) -> Iterator[_Equation]:
        """By stage, parents first."""
        count = self._per_stage
        states = dict(zip(self.axes, np.indices(shape).reshape(len(shape), count), strict=True))
        for k, stage in enumerate(template.stages):
            for family in (family for family in stage.families if family.name in members):
                shares = (states[p] * stride for p, stride in zip(family.discrete, family.strides, strict=True))
                own = sum(shares, np.zeros(count, np.intp))
                terms = np.array(
                    [self._own_terms[Lagged(family.name)], *map(self._parent_terms.get, family.continuous)]
                )
                yield _Equation(family.key, slice(k * count, (k + 1) * count), own, terms)

    def _matrices(self, template: Template) -> Floats:
        first_source = 1 + len(self._regressors)
        loadings = np.zeros((self._shape[0], self._shape[1] - 1, self._shape[1]))
        loadings[:, : self.n, first_source : first_source + self.n] = np.eye(self.n)
        loadings[:, self.n_sources :, 1:first_source] = np.eye(len(self._regressors))
        for now, before in self._held:
            loadings[self._per_stage :, now] = loadings[self._per_stage :, before]
        for key, span, own, terms in self._equations:
            intercepts, weights, stds = template.families[key].regression
            line = (weights.take(own, 0)[:, None] @ loadings[span].take(terms[1:], 1))[:, 0]
            line[:, 0] += intercepts[own]
            line[:, first_source + terms[0]] = stds[own]
            loadings[span, terms[0]] = line
        matrices = aligned(math.prod(self._shape)).reshape(self._shape)
        matrices[..., : self.size] = loadings.take(self._entries, 1).swapaxes(1, 2)
        matrices[..., self.size :] = 0.0
        return matrices
