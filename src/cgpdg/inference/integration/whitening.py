"""A block's posterior as linear functions of a few independent shocks, and then under terms on those shocks."""

from collections.abc import Mapping, Sequence

import numpy as np

from cgpdg.core.accuracy import Accuracy
from cgpdg.core.arrays import Floats, Ints
from cgpdg.distributions.potentials import Interval
from cgpdg.engine import run
from cgpdg.engine.circuit import Circuit
from cgpdg.engine.layout import WIDTH, Cells
from cgpdg.inference.integration.marginals import LEAST_AIM, linear_marginal
from cgpdg.inference.integration.shocks import DEPENDENT, Affine, Tilt, times
from cgpdg.inference.integration.tilted import Tilted
from cgpdg.inference.marginal import Marginal

_AIM = 0.25  # of the tolerance, which leaves room for other blocks


class Whitened:
    """A block under one copy for each case, given the values in `cells`.

    There is a shock for each of the `anchors`, which are members. Every member is its mean, plus its
    `loadings[case, member]` times the shocks, plus a rest that is independent of them and has the variance `rests`.
    """

    def __init__(self, circuit: Circuit, part: int, cells: Cells, copies: Ints, anchors: Sequence[int]) -> None:
        self._circuit = circuit
        self._part = part
        self._cells = cells
        self._copies = copies
        self._anchors = anchors
        self.n_cases = len(copies)
        self._n_members = len(circuit.blocks[part].variables)
        loadings = np.zeros((len(anchors), self._n_members, self.n_cases))
        for shock, anchor in enumerate(anchors):
            self.means, variances, covariances = self._with_covariances(anchor)
            covariances -= np.einsum("smc,sc->mc", loadings[:shock], loadings[:shock, anchor])
            pivot = covariances[anchor]
            loadings[shock] = covariances / np.sqrt(np.where(pivot > DEPENDENT**2 * variances[anchor], pivot, np.inf))
            loadings[shock, list(anchors[:shock])] = 0.0
        rests = variances - np.square(loadings).sum(axis=0)
        self.rests = np.where(rests > DEPENDENT**2 * variances, rests, 0.0)
        self.loadings = loadings.T

    def linear(self, members: Sequence[int]) -> Affine:
        """Some members, without their rests."""
        return Affine(self.means[list(members)].T, self.loadings[:, members])

    def intervals(self, ends: Mapping[int, Floats]) -> list[Tilt]:
        """The terms for some anchors' lower and upper ends, which are NaN where there are none."""
        zeros = np.zeros(self.n_cases)
        return [
            Tilt(Interval(np.fmax(low, -np.inf), np.fmin(high, np.inf), zeros, zeros > 0), self.linear([member]))
            for member, (low, high) in ends.items()
        ]

    def tilted(self, terms: Sequence[Tilt], *, moments: bool = True) -> Tilted:
        """The shocks under these terms."""
        return Tilted(terms, self.n_cases, len(self._anchors), moments=moments)

    def moments(self, tilted: Tilted, members: Sequence[int]) -> tuple[Floats, Floats]:
        """The means and the variances, by member and case."""
        shifts, variances = tilted.moments(self.loadings[:, members])
        return self.means[list(members)] + shifts.T, self.rests[list(members)] + variances.T

    def covariances(self, tilted: Tilted, member: int) -> Floats:
        """Each member's covariance with one of them."""
        explained = np.einsum("cms,cs->mc", self.loadings, self.loadings[:, member])
        covariances: Floats = self._with_covariances(member)[2] - explained
        return covariances + tilted.covariances(self.loadings, self.loadings[:, [member]])[..., 0].T

    def marginal(self, tilted: Tilted, member: int, name: str, accuracy: Accuracy) -> Marginal:
        """One member's posterior, with a row for each case."""
        return linear_marginal(name, tilted, self.linear([member]), np.sqrt(self.rests[member]), accuracy)

    def draws(self, tilted: Tilted, cases: Ints, rng: np.random.Generator) -> Floats:
        """A draw of every member from each of these cases: one that ignores the terms, moved by its shocks' moves."""
        padded = np.pad(cases, (0, -len(cases) % WIDTH))
        cells = self._cells._replace(values=self._cells.values.take(padded, axis=1))
        normal = rng.standard_normal((self._n_members, len(padded)))
        distances = run.block_posterior(self._circuit, self._part, cells, self._copies[padded], normal)[2]
        distances = distances[:, : len(cases)]
        loadings = self.loadings[cases]
        shocks = rng.standard_normal((len(cases), len(self._anchors)))
        for shock, anchor in enumerate(self._anchors):
            rest = distances[anchor] - (loadings[:, anchor, :shock] * shocks[:, :shock]).sum(axis=1)
            np.divide(rest, loadings[:, anchor, shock], out=shocks[:, shock], where=loadings[:, anchor, shock] != 0)
        moves = times(loadings, tilted.moves(cases, shocks, rng)[..., None])[..., 0]
        return np.asarray(self.means[:, cases] + (distances + moves.T))

    def _with_covariances(self, member: int) -> tuple[Floats, Floats, Floats]:
        """The means, the variances, and the covariances with one member."""
        copies = np.pad(self._copies, (0, -self.n_cases % WIDTH))
        unit = np.zeros((self._n_members, len(copies)))
        unit[member] = 1
        found = run.block_posterior(self._circuit, self._part, self._cells, copies, unit, covary=True)
        means, variances, covariances = (array[:, : self.n_cases] for array in found)
        return means, variances, covariances


class Boxed:
    """Like `Conditioned`, for a block that has several intervals in one row. Equal rows are integrated once."""

    def __init__(
        self,
        circuit: Circuit,
        part: int,
        cells: Cells,
        copies: Ints,
        intervals: Mapping[int, Floats],
        names: Sequence[str],
        accuracy: Accuracy,
    ) -> None:
        keys = np.vstack([copies, cells.values.view(np.int64), *(ends.view(np.int64) for ends in intervals.values())])
        order = np.lexsort(keys)
        is_first = np.diff(keys[:, order], prepend=-1).any(axis=0)
        firsts = order[is_first]
        self._cases = np.empty(len(copies), np.intp)
        self._cases[order] = is_first.cumsum() - 1
        values = cells.values.take(np.pad(firsts, (0, -len(firsts) % WIDTH)), axis=1)
        self._whitened = Whitened(circuit, part, cells._replace(values=values), copies[firsts], list(intervals))
        ends = {member: ends[:, firsts] for member, ends in intervals.items()}
        self._tilted = self._whitened.tilted(self._whitened.intervals(ends))
        self._tilted.refine(_AIM * accuracy.tolerance)
        self._names = names
        self._accuracy = accuracy
        if not self._tilted.is_exact.all():
            job = f"Integrating over the intervals on {', '.join(repr(names[member]) for member in intervals)}"
            error = max(self._tilted.error.max(), LEAST_AIM * accuracy.tolerance)
            accuracy.record(error, job, "give numbers in place of some")
        self.log_mass = self._tilted.log_mass[self._cases]

    def moments(self) -> tuple[Floats, Floats]:
        means, variances = self._whitened.moments(self._tilted, range(len(self._names)))
        return means[:, self._cases], variances[:, self._cases]

    def covariances(self, member: int) -> Floats:
        return self._whitened.covariances(self._tilted, member)[:, self._cases]

    def marginal(self, member: int) -> Marginal:
        return self._whitened.marginal(self._tilted, member, self._names[member], self._accuracy).of_rows(self._cases)

    def draws(self, rng: np.random.Generator) -> Floats:
        return self._whitened.draws(self._tilted, self._cases, rng)
