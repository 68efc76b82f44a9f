"""Standard normal shocks, reweighted by a product of terms: its integral, its moments, and draws from it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cgpdg.core.arrays import Bools, Floats, Ints
from cgpdg.core.errors import TooLargeError
from cgpdg.distributions.potentials import Interval
from cgpdg.distributions.truncation import Truncated, standardised
from cgpdg.inference.integration.lattice import SIZES, n_points, replicates
from cgpdg.inference.integration.proposal import Proposal
from cgpdg.inference.integration.shocks import DEPENDENT, Affine, Tilt, lengths, times

_SHARP = 0.1  # an interval with less noise, beside the std of its predictor, is a bound on their sum
_STANDARD_ERRORS = 3.0  # in an error, which then bounds the true one about 99 times in 100
_POINTS_AT_ONCE = 1 << 14  # so that the arrays stay in the cache
_MOST_NUMBERS = 3_300_000  # points in a replicate, times dimensions: some seconds of work
_FIRST_LEVELS = {1: 0, 2: 1, 3: 2}  # by the number of dimensions; and 3 for more
_LEVEL_FOR_ZERO = 6  # a small region within several bounds may hold none of fewer points
_ROUNDING = 1e-15
_HEADROOM = 1.25  # over the largest weight on a lattice, to bound the weight anywhere
_LEAST_ACCEPTANCE = 1e-4


class Tilted:
    """For each case, `log_mass` is the log of the terms' expected product, and `error` its relative error.

    Only the directions that the terms depend on are integrated, and those are the `basis[case, direction, shock]`.
    Where that is one direction, which is only bounded, the answer is exact. Others start rough, until `refine`.
    """

    def __init__(self, terms: Sequence[Tilt], n_cases: int, n_shocks: int, *, moments: bool = True) -> None:
        self.terms = terms
        self.log_mass = np.zeros(n_cases)
        self.error = np.zeros(n_cases)
        self.is_exact = np.ones(n_cases, bool)
        self._has_moments = moments
        smooth, bounds, noises = self._sorted(terms, n_shocks)
        directions = [*noises, *(v for term in (*bounds, *smooth) for v in term.predictors.loadings.swapaxes(0, 1))]
        basis, ranks = _orthonormal(directions, n_cases, max(n_shocks + len(noises), 1))
        self._basis = basis
        self.basis = basis[..., :n_shocks]
        self._mean = np.zeros(basis.shape[:2])
        self._covariance = np.zeros((*basis.shape[:2], basis.shape[1]))
        self.cut = Truncated(np.full(n_cases, -np.inf), np.full(n_cases, np.inf))
        """The bounds on the first direction, in the exact cases."""
        self._groups: list[tuple[Ints, Proposal]] = []
        self._levels = np.zeros(n_cases, np.intp)
        self._log_top = np.zeros(n_cases)
        self._log_constant = self.log_mass.copy()
        is_smooth = sum((_varies(term) for term in smooth), np.zeros(n_cases, bool))
        kinds = np.where(self.log_mass > -np.inf, np.where((ranks == 1) & ~is_smooth, -1, ranks), 0)
        for kind in np.flatnonzero(np.bincount(kinds + 1)) - 1:
            self._start(np.flatnonzero(kinds == kind), int(kind), smooth, bounds)

    def refine(self, allowed: Floats | float) -> None:
        """Add points until each error is within what is `allowed`, or cannot get there."""
        allowed = np.broadcast_to(allowed, self.error.shape)
        for cases, proposal in self._groups:
            n_dimensions = proposal.centre.shape[1]
            last = int(np.searchsorted(SIZES, _MOST_NUMBERS / n_dimensions)) - 1
            for level in range(1, last + 1):
                is_due = (self._levels[cases] < level) & (self.error[cases] > allowed[cases])
                if n_dimensions > max(_FIRST_LEVELS):
                    # In many dimensions no error falls faster than this, so a lattice that cannot do is passed over.
                    best_gain = (SIZES[level] / np.take(SIZES, self._levels[cases])) ** 2
                    is_due &= self.error[cases] < 2 * best_gain * allowed[cases]
                if is_due.any():
                    self._sum(cases[is_due], proposal.of_cases(is_due), level)

    def moments(self, loadings: Floats) -> tuple[Floats, Floats]:
        """The means and variances of `loadings[case, variable]` times the shocks."""
        along, across = self._split(loadings)
        variances = np.square(across).sum(axis=-1) + (times(along, self._covariance) * along).sum(axis=-1)
        return times(along, self._mean[..., None])[..., 0], np.maximum(variances, 0.0)

    def covariances(self, left: Floats, right: Floats) -> Floats:
        """The covariances of two such sets of variables, as a matrix for each case."""
        along, across = self._split(left)
        along_right, across_right = self._split(right)
        return across @ across_right.swapaxes(1, 2) + along @ self._covariance @ along_right.swapaxes(1, 2)

    def moves(self, cases: Ints, shocks: Floats, rng: np.random.Generator) -> Floats:
        """What to add to standard normal `shocks[draw]`, so that they are draws from these cases."""
        n_noises = self._basis.shape[2] - shocks.shape[1]
        free = np.hstack([shocks, rng.standard_normal((len(cases), n_noises))])
        before = times(self._basis[cases], free[..., None])[..., 0]
        after = before.copy()
        cut = Truncated(self.cut.low[cases], self.cut.high[cases])
        if (is_cut := (cut.low > -np.inf) | (cut.high < np.inf)).any():
            after[is_cut, 0] = cut.quantile(rng.uniform(_ROUNDING, 1, len(cases)))[is_cut]
        for own, proposal in self._groups:
            draws = np.flatnonzero(np.isin(cases, own) & (self.log_mass[cases] > -np.inf))
            after[draws, : proposal.centre.shape[1]] = self._drawn(own, proposal, own.searchsorted(cases[draws]), rng)
        return times((after - before)[:, None], self.basis[cases])[:, 0]

    def _split(self, loadings: Floats) -> tuple[Floats, Floats]:
        """The coordinates along the basis, and what is left across it."""
        along = times(loadings, self.basis.swapaxes(1, 2))
        across = -times(along, self._basis)
        across[..., : loadings.shape[2]] += loadings
        return along, across

    def _sorted(self, terms: Sequence[Tilt], n_shocks: int) -> tuple[list[Tilt], list[Tilt], list[Floats]]:
        """The smooth terms, the hard bounds from the tightest on, and an axis for each noise that joins the shocks."""
        varying = [_varies(term) for term in terms]
        is_alone = np.sum(varying, axis=0) == 1
        smooth = []
        hard = []
        for (potential, (centres, loadings)), varies in zip(terms, varying, strict=True):
            if not varies.any():
                self.log_mass += potential.log_value(centres.T)
                continue
            predictors = Affine(centres, loadings * varies[:, None, None])
            if not isinstance(potential, Interval):
                self.log_mass[potential.log_value(centres.T) == -np.inf] = -np.inf
                smooth.append(Tilt(potential, predictors))
                continue
            if not varies.all():
                self.log_mass[~varies] += potential.of_rows(~varies).log_value(centres[~varies].T)
            is_hard = varies & (is_alone | (potential.noise <= _SHARP * lengths(loadings[:, 0])))
            if is_hard.any():
                hard.append(_only(potential, predictors, is_hard, 0.0))
            if (varies & ~is_hard).any():
                smooth.append(_only(potential, predictors, varies & ~is_hard, 1.0))
        if len(hard) > 1:
            hard.sort(key=lambda term: _standard(term, lengths(term.predictors.loadings[:, 0])).log_mass.mean())
        noisy = [i for i, term in enumerate(hard) if _interval(term).noise.any()]

        def widened(term: Tilt) -> Tilt:
            loadings = np.pad(term.predictors.loadings, ((0, 0), (0, 0), (0, len(noisy))))
            return Tilt(term.potential, Affine(term.predictors.centres, loadings))

        if noisy:
            smooth = list(map(widened, smooth))
            hard = list(map(widened, hard))
        axes = []
        for shock, i in enumerate(noisy, n_shocks):
            noise = _interval(hard[i]).noise
            hard[i].predictors.loadings[:, 0, shock] = noise
            # With the noise first, the bound falls on the predictor, and is then smooth in the noise.
            axes.append(np.outer((noise > 0) & ~is_alone, np.arange(n_shocks + len(noisy)) == shock).astype(float))
        return smooth, hard, axes

    def _start(self, cases: Ints, rank: int, smooth: Sequence[Tilt], bounds: Sequence[Tilt]) -> None:
        """Begin on cases of one rank, where -1 stands for one direction that is only bounded."""
        own: Ints | slice = cases if len(cases) < len(self.error) else slice(None)
        across = self._basis[own, : abs(rank)].swapaxes(1, 2)

        def in_basis(term: Tilt) -> Tilt:
            return Tilt(term.potential, Affine(term.predictors.centres, times(term.predictors.loadings, across)))

        kept = []
        for term in (term.of_cases(own) for term in smooth):
            if rank > 0 and _varies(term).any():
                kept.append(in_basis(term))
            else:
                self._log_constant[own] += term.potential.log_value(term.predictors.centres.T)
        self.log_mass[own] = self._log_constant[own]
        hard = [in_basis(term) for term in (term.of_cases(own) for term in bounds) if rank and _varies(term).any()]
        if rank < 0:
            self._bound(cases, hard)
        elif rank:
            proposal = Proposal.placed(kept, hard, len(cases), rank)
            self._groups.append((cases, proposal))
            self.is_exact[own] = False
            self._sum(cases, proposal, _FIRST_LEVELS.get(rank, len(_FIRST_LEVELS)))
            if len(hard) > 1 and rank > 1 and (is_zero := self.log_mass[own] == -np.inf).any():
                self._sum(cases[is_zero], proposal.of_cases(is_zero), _LEVEL_FOR_ZERO)

    def _bound(self, cases: Ints, bounds: Sequence[Tilt]) -> None:
        low = np.full(len(cases), -np.inf)
        high = np.full(len(cases), np.inf)
        for term in bounds:
            slope = term.predictors.loadings[:, 0, 0]
            own = _standard(term, np.abs(slope))
            low = np.maximum(low, np.where(slope < 0, -own.high, own.low))
            high = np.minimum(high, np.where(slope < 0, -own.low, own.high))
        is_empty = ~(low < high)
        cut = Truncated(np.where(is_empty, -np.inf, low), np.where(is_empty, np.inf, high))
        self.cut.low[cases] = cut.low
        self.cut.high[cases] = cut.high
        self.log_mass[cases] += np.where(is_empty, -np.inf, cut.log_mass)
        if self._has_moments:
            self._mean[cases, 0], self._covariance[cases, 0, 0] = cut.moments

    def _sum(self, cases: Ints, proposal: Proposal, level: int) -> None:
        """Integrate some cases on one level's lattice."""
        n_dimensions = proposal.centre.shape[1]
        for run in _runs(len(cases), _POINTS_AT_ONCE // n_points(level, n_dimensions)):
            some = proposal.of_cases(run)
            sums = [self._replicates(some, uniforms) for uniforms in replicates(level, n_dimensions)]
            tops = np.array([top for top, _ in sums])
            top = tops.max(axis=0)
            scales = np.exp(tops - np.where(top > -np.inf, top, 0.0))
            parts = [scale[:, None, None] * part for scale, (_, part) in zip(scales, sums, strict=True)]
            self._settle(cases[run], some, top, np.concatenate(parts, axis=1) / SIZES[level])
        self._levels[cases] = level

    def _replicates(self, proposal: Proposal, uniforms: Floats) -> tuple[Floats, Floats]:
        """The largest log weight and, by case and replicate, the weighted sums of 1, the offsets and their products."""
        n_dimensions, n_replicates, size = uniforms.shape
        offsets, logs = proposal.points(uniforms.reshape(1, n_dimensions, -1))
        top = logs.max(axis=1)
        logs -= np.where(top > -np.inf, top, 0.0)[:, None]
        weights = np.exp(logs, out=logs).reshape(-1, n_replicates, size)
        masses = (weights.reshape(-1, size) @ np.ones(size)).reshape(-1, n_replicates, 1)
        if not self._has_moments:
            return top, masses
        offsets = offsets.reshape(-1, n_dimensions, n_replicates, size).swapaxes(1, 2)
        weighted = offsets * weights[:, :, None]
        if n_dimensions == 1:
            products = np.einsum("crdp,crdp->crd", weighted, offsets)
        else:
            products = (weighted @ offsets.swapaxes(2, 3)).reshape(len(top), n_replicates, -1)
        return top, np.concatenate([masses, np.einsum("crdp->crd", weighted), products], axis=2)

    def _settle(self, cases: Ints, proposal: Proposal, top: Floats, sums: Floats) -> None:
        """The estimates from all the replicates together, and the error from their spread."""
        n_replicates = sums.shape[1]
        n_dimensions = proposal.centre.shape[1]
        totals = np.einsum("crs->cs", sums) / n_replicates
        mass = np.where(top > -np.inf, totals[:, 0], 1.0)
        self._log_top[cases] = top - np.log(mass)
        self.log_mass[cases] = self._log_constant[cases] + top + np.log(mass)
        gaps = (sums - totals[:, None]) / mass[:, None, None]
        spread = lengths(gaps[..., 0])
        if self._has_moments:
            mean = totals[:, 1 : 1 + n_dimensions] / mass[:, None]
            covariance = totals[:, 1 + n_dimensions :].reshape(-1, n_dimensions, n_dimensions) / mass[:, None, None]
            covariance -= mean[..., None] * mean[:, None]
            self._mean[cases, :n_dimensions] = proposal.centre + mean
            self._covariance[cases, :n_dimensions, :n_dimensions] = covariance
            # A normal's cdf moves by 0.4 for each standard deviation that its mean does.
            moved = lengths((gaps[..., 1 : 1 + n_dimensions] - gaps[..., :1] * mean[:, None]).swapaxes(1, 2))
            stds = np.sqrt(np.maximum(covariance.diagonal(0, 1, 2), np.square(DEPENDENT * mean) + 1e-300))
            spread = np.maximum(spread, 0.4 * (moved / stds).max(axis=1))
        standard_error = spread / math.sqrt(n_replicates * (n_replicates - 1))
        self.error[cases] = np.maximum(_STANDARD_ERRORS * standard_error, _ROUNDING)

    def _drawn(self, cases: Ints, proposal: Proposal, places: Ints, rng: np.random.Generator) -> Floats:
        """A draw for each of these places among a group's cases, by rejection."""
        n_dimensions = proposal.centre.shape[1]
        log_bounds = (self._log_top + self.log_mass - self._log_constant)[cases] + math.log(_HEADROOM)
        trials = np.exp(self._log_top[cases[places]])
        if trials.max(initial=0.0) * _LEAST_ACCEPTANCE > 1:
            raise TooLargeError(
                f"Drawing {n_dimensions} linked continuous variables under this evidence would take too long. "
                "Observe some of them, or give less evidence."
            )
        n_trials = math.ceil(2 * trials.mean()) if len(places) else 1
        drawn = np.empty((len(places), n_dimensions))
        for run in _runs(len(places), _POINTS_AT_ONCE // n_trials):
            pending = np.arange(len(places))[run]
            while len(pending):
                own = places[pending]
                offsets, logs = proposal.of_cases(own).points(rng.random((len(own), n_dimensions, n_trials)))
                np.maximum.at(log_bounds, own, logs.max(axis=1))
                is_kept = logs + rng.standard_exponential(logs.shape) > log_bounds[own, None]
                drawn[pending] = proposal.centre[own] + offsets[np.arange(len(own)), :, is_kept.argmax(axis=1)]
                pending = pending[~is_kept.any(axis=1)]
        return drawn


def _varies(term: Tilt) -> Bools:
    varies: Bools = term.potential.informs & term.predictors.loadings.any(axis=(1, 2))
    return varies


def _interval(term: Tilt) -> Interval:
    assert isinstance(term.potential, Interval)
    return term.potential


def _standard(bound: Tilt, std: Floats) -> Truncated:
    return standardised(_interval(bound).low, _interval(bound).high, bound.predictors.centres[:, 0], std)


def _only(interval: Interval, predictors: Affine, kept: Bools, other_noise: float) -> Tilt:
    """An interval that says nothing in the cases that are not kept."""
    low = np.where(kept, interval.low, -np.inf)
    high = np.where(kept, interval.high, np.inf)
    interval = replace(interval, low=low, high=high, noise=np.where(kept, interval.noise, other_noise))
    return Tilt(interval, Affine(predictors.centres, predictors.loadings * kept[:, None, None]))


def _orthonormal(directions: Sequence[Floats], n_cases: int, n_shocks: int) -> tuple[Floats, Ints]:
    """For each case, a basis by Gram and Schmidt, padded with zeros, and its size."""
    basis = np.zeros((n_cases, max(min(len(directions), n_shocks), 1), n_shocks))
    ranks = np.zeros(n_cases, np.intp)
    for direction in directions:
        rest = direction
        if used := ranks.max(initial=0):
            if ranks.min() == n_shocks:
                break
            earlier = basis[:, :used]
            rest = rest - times(times(earlier, rest[..., None]).swapaxes(1, 2), earlier)[:, 0]
        length = lengths(rest)
        new = np.flatnonzero((length > DEPENDENT * lengths(direction)) & (ranks < n_shocks))
        basis[new, ranks[new]] = rest[new] / length[new, None]
        ranks[new] += 1
    return basis[:, : ranks.max(initial=1)], ranks


def _runs(n: int, length: int) -> Iterator[slice]:
    return (slice(start, start + max(length, 1)) for start in range(0, n, max(length, 1)))
