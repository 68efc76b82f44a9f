"""The columns that are not targets, as a dense matrix in which a latent class's log density is linear."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array, eye_array, hstack

from cgpdg.core.arrays import Array, Floats, Ints, starts
from cgpdg.core.coding import flag_name
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.distributions.gaussian_algebra import variance_floor
from cgpdg.learning.data.profile import Profile, frequencies
from cgpdg.learning.data.source import Chunk
from cgpdg.learning.mixture.predictive.bins import Bins

REAL = np.float32
"""Gradients are noisier than its rounding, and it is twice as quick."""

_THINNED = 0.4  # the share of training rows that lose cells
_MOST_DENSE = 4000  # entries
_OVERSHOOT = 1.15  # of the cube root of a row's chance of losing a cell: most lose a few, and an eighth lose all

# The heights of shapes over a column's states, beside 1 for an indicator. A lower shape is held back more.
_ORDER_HEIGHT = 0.7
_FLAG_HEIGHT = 0.3  # in a linear model, where the number's own slope already reaches its atoms
_RUN_HEIGHT = 0.7
_CURVE_HEIGHT = 0.3
_RUNS = (1, 4, 16)  # of bins that share a coefficient
_FARTHEST = 4.0  # standard deviations, beyond which the curve is flat


def quickest(matrix: csr_array) -> csr_array | Array:
    """The form of a matrix that multiplies soonest. A small one is quicker dense."""
    return matrix.toarray() if math.prod(matrix.shape) <= _MOST_DENSE else matrix


class Standardised(NamedTuple):
    """Continuous columns with a mean of 0 and a deviation of 1, as `cells[column, row]`. A gap is NaN."""

    cells: Array
    centres: Floats
    scales: Floats
    least_stds: Floats

    @classmethod
    def of(cls, variables: Mapping[str, Continuous], chunk: Chunk, profile: Profile) -> "Standardised":
        centres = np.array([profile.mean(name) for name in variables])
        variances = np.array([profile.variance(name) for name in variables])
        floors = np.array(list(map(variance_floor, variables.values(), variances, centres)))
        scales = np.sqrt(np.maximum(variances, floors))
        cells = np.empty((len(variables), chunk[0].n_rows), REAL)
        for j, name in enumerate(variables):
            cells[j] = (chunk[0].column(name) - centres[j]) / scales[j]
        return cls(cells, centres, scales, np.sqrt(floors) / scales)


class FeatureBatch(NamedTuple):
    """Some rows, and `matrix[feature, row]`, of which the later arrays are views. A gap's features are all 0."""

    rows: Ints
    drop_chances: Array
    matrix: Array
    seen: Array
    numbers: Array
    indicators: Array


class FeatureMatrix:
    """A row's features are: for each continuous column 1, z and z², and for each discrete state an indicator."""

    def __init__(
        self,
        variables: Mapping[str, Variable],
        chunk: Chunk,
        profile: Profile,
        atoms: Mapping[str, Sequence[float]],
        bins: Mapping[str, Bins],
    ) -> None:
        """A number that has `bins` counts as a discrete column, before the others.

        One that has `atoms` has a flag among the `variables`. Its z is seen only in the flag's first state.
        """
        coded = chunk[0]
        self.weights = weights = chunk[1][: coded.n_rows]
        numbers = {name: v for name, v in variables.items() if isinstance(v, Continuous)}
        self.bins = bins
        self.continuous = {name: v for name, v in numbers.items() if name not in self.bins}
        self.discrete = {name: v for name, v in variables.items() if isinstance(v, Discrete)}
        self.standardised = Standardised.of(self.continuous, chunk, profile)
        self.binned = Standardised.of({name: numbers[name] for name in self.bins}, chunk, profile)
        codes = [own.codes(cells) for own, cells in zip(bins.values(), self.binned.cells, strict=True)]
        margins = [frequencies(np.bincount(own + 1, weights)[1:].astype(np.float64)) for own in codes]
        trends = [own.means[:, None] for own in bins.values()]
        details = [_details(own.means) for own in bins.values()]
        for name, variable in self.discrete.items():
            codes.append(coded.column(name))
            margins.append(profile.frequencies(name))
            trends.append(_trends(variable, margins[-1]))
            details.append(np.empty((len(variable.states), 0)))
        self.bounds = starts(map(len, margins))
        """Where each discrete column's states begin, and then their number."""
        self.frequencies = np.concatenate([np.empty(0), *margins]).astype(REAL)
        self.trends = _stacked(trends)
        """As `[state, shape]`: the functions of the states that a linear model takes."""
        self.basis = hstack([self.trends, _stacked(details)], "csr")
        """Those, and then the finer ones that training adds."""
        places = {name: i for i, name in enumerate([*bins, *self.discrete])}
        self._atoms = {j: np.array(atoms[name]) for j, name in enumerate(self.continuous) if name in atoms}
        self._flags = np.array([places[flag_name(name)] for name in self.continuous if name in atoms], np.intp)
        self.flagged = np.array(list(self._atoms), np.intp)
        """The numbers that have atoms."""
        self.off_atoms = self.bounds[self._flags]
        """For each of those, the state in which z is seen."""
        n_states = len(self.frequencies)
        self._owners = np.arange(len(margins)).repeat(np.diff(self.bounds))
        self._adder = quickest(
            csr_array((np.ones(n_states, REAL), (self._owners, np.arange(n_states))), (len(margins), n_states))
        )
        stacked = np.array(codes, np.int32).reshape(len(codes), coded.n_rows)
        # A gap points at a spare feature, past the last.
        self._states = np.where(stacked >= 0, stacked + self.bounds[:-1, None].astype(np.int32), n_states)

    def batch(self, rows: Ints, rng: np.random.Generator | None = None) -> FeatureBatch:
        """Those rows' features. With a generator some rows lose cells, so that any subset can predict."""
        numbers = self.standardised.cells.take(rows, axis=1)
        states = self._states.take(rows, axis=1)
        drop_chances: Array = np.zeros(len(rows), REAL)
        if rng is not None:
            drop_chances = (_OVERSHOOT * np.maximum(1 - rng.random(len(rows), REAL) / _THINNED, 0)) ** 3
            loses_number = rng.random(numbers.shape, REAL) < drop_chances
            loses_state = rng.random(states.shape, REAL) < drop_chances
            loses_state[self._flags] = loses_number[self.flagged]
            numbers[loses_number] = np.nan
            states[loses_state] = len(self.frequencies)
        matrix = np.zeros((3 * len(numbers) + len(self.frequencies) + 1, len(rows)), REAL)
        seen, filled, squares, indicators = self.split(matrix)
        is_seen = numbers == numbers
        seen[:] = is_seen
        np.copyto(filled, numbers, where=is_seen)
        np.square(filled, out=squares)
        indicators[states, np.arange(len(rows))] = 1
        return FeatureBatch(rows, drop_chances, matrix[:-1], seen, filled, indicators[:-1])

    def split(self, by_feature: Array) -> tuple[Array, Array, Array, Array]:
        """The parts for 1, z, z² and the indicators."""
        n = len(self.continuous)
        return by_feature[:n], by_feature[n : 2 * n], by_feature[2 * n : 3 * n], by_feature[3 * n :]

    def centred(self, rows: Ints) -> Array:
        """z and the indicators, less their means, with a gap at the mean."""
        batch = self.batch(rows)
        is_seen = self.to_states(self.by_column(batch.indicators))
        return np.vstack([batch.numbers, batch.indicators - is_seen * self.frequencies[:, None]])

    def linear_basis(self) -> csr_array:
        """What a linear model takes, as `[z or state, term]`: each number, and then the trends.

        At an atom z is unseen, so there the number's term goes to the state of its flag.
        """
        n_numbers = len(self.continuous)
        numbers = eye_array(n_numbers + len(self.frequencies), n_numbers, format="lil")
        heights = np.ones(len(self.frequencies))
        for (j, atoms), first in zip(self._atoms.items(), self.off_atoms, strict=True):
            states = first + 1 + np.arange(len(atoms))
            places = (atoms - self.standardised.centres[j]) / self.standardised.scales[j]
            shares = self.frequencies[states]
            spread = np.sqrt(1 + shares @ (places**2 - 1) - (shares @ places) ** 2)
            numbers[np.append(j, n_numbers + states), j] = np.append(1, places) / spread
            heights[np.append(first, states)] = _FLAG_HEIGHT
        trends = block_diag([csr_array((n_numbers, 0)), self.trends * heights[:, None]])
        return csr_array(hstack([csr_array(numbers), trends])).astype(REAL)

    def by_column(self, by_state: Array) -> Array:
        """The sum over each discrete column's states, which are the first axis."""
        sums: Array = self._adder @ by_state.reshape(len(by_state), math.prod(by_state.shape[1:]))
        return sums.reshape(len(sums), *by_state.shape[1:])

    def to_states(self, by_column: Array) -> Array:
        """Each column's entry, for each of its states."""
        return by_column.take(self._owners, axis=0)


def _trends(variable: Discrete, shares: Floats) -> Floats:
    """An indicator of each state, and where the states are numbers, their standardised rank."""
    indicators = np.eye(len(shares))
    if len(shares) < 3 or any(isinstance(state, str) for state in variable.states):
        return indicators
    ranks = np.argsort(variable.states).argsort().astype(np.float64)
    ranks -= shares @ ranks
    return np.column_stack([indicators, _ORDER_HEIGHT * ranks / np.sqrt(shares @ ranks**2)])


def _details(means: Floats) -> Floats:
    """For bins: a parabola, and an indicator of each run of neighbours."""
    runs = [np.arange(len(means)) // length for length in _RUNS]
    curve = np.square(means.clip(-_FARTHEST, _FARTHEST)) - 1
    return np.column_stack([_CURVE_HEIGHT * curve, *(_RUN_HEIGHT * np.eye(run[-1] + 1)[run] for run in runs)])


def _stacked(blocks: list[Floats]) -> csr_array:
    return csr_array(block_diag(list(map(csr_array, [np.empty((0, 0)), *blocks])), dtype=REAL))
