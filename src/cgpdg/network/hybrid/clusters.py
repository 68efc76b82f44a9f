"""What a cluster says of each case, and its own variables' posteriors in each."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.errors import DataError
from cgpdg.distributions.generalised_linear import GeneralisedLinear, by_configuration
from cgpdg.distributions.poisson import Poisson
from cgpdg.inference.integration.marginals import CountMarginal
from cgpdg.inference.integration.shocks import Affine, Tilt, lengths, times
from cgpdg.inference.integration.tilted import Tilted
from cgpdg.inference.marginal import Marginal
from cgpdg.network.hybrid.backbone import Backbone
from cgpdg.network.hybrid.block import ClusterBlock
from cgpdg.network.hybrid.cluster_plan import ClusterPlan
from cgpdg.network.hybrid.scope_cases import ScopeCases
from cgpdg.tables.coded import Coded

_LARGEST_LOG = 340.0  # its exponential can be squared


class Cluster(ABC):
    """`log_likelihood` is that of the nodes' outcomes in each case, and `error` its relative error.

    Answers have the cases as their last axis. A count is a variable of the cluster if it is one of its leaves.
    """

    log_likelihood: Floats
    error: Floats | None = None
    """`None` if it is exact."""

    def __init__(self, backbone: Backbone, coded: Coded, plan: ClusterPlan) -> None:
        self._backbone = backbone
        self._accuracy = coded.accuracy
        self.plan = plan
        self.cases = ScopeCases(backbone, coded, plan.scope, is_cheap=not plan.members)

    @cached_property
    def _families(self) -> dict[str, tuple[tuple[int, ...], Ints]]:
        """The shape of each node's discrete parents, and their configuration in each case."""
        scopes = {name: self._backbone.discrete_parents(name) for name in self.plan.nodes}
        return {name: (self._backbone.shape(own), self.cases.configurations(own)) for name, own in scopes.items()}

    @cached_property
    def _outcomes(self) -> dict[str, Array]:
        return {name: self.cases.column(name) for name in self.plan.nodes}

    def refine(self, allowed: Floats) -> None:  # noqa: B027
        """Bring each case's error within what is allowed, if that can be done."""

    def answer(self, name: str, allowed: Floats | None) -> tuple[Floats, Floats | None]:
        """A variable's probabilities, or its mean and variance, and any further error, kept within what is allowed."""
        outcomes = self._outcomes[name]
        if size := self._backbone.sizes.get(name):
            values, error = self._probabilities(name, allowed)
            if outcomes.max() >= 0:
                values = np.where(outcomes < 0, values, outcomes == np.arange(size)[:, None])
            return values, error
        first, second, error = self._count_moments(name, allowed)
        is_open = np.isnan(outcomes)
        if (is_open & (np.maximum(first**2, second) >= math.exp(2 * _LARGEST_LOG - 1))).any():
            raise DataError(
                f"The mean or the std of the count {name!r} passes 1e147. Check its weights, and its parents' units."
            )
        return np.array([np.where(is_open, first, outcomes), is_open * (first + second)]), error

    def marginal(self, name: str) -> Marginal:
        """A count's posterior in the cases that do not see it."""
        terms, log_mass, linear = self._context(name)
        mean, variance = self.answer(name, np.full(self.cases.n_cases, self._accuracy.tolerance))[0]
        return CountMarginal(name, self._accuracy, terms, linear, log_mass, mean, variance, self._rates(name))

    def covariances(self, names: Sequence[str]) -> Floats:
        """Of some continuous variables that are not seen: a matrix for each case."""
        assert len(names) == 1
        return self.answer(names[0], None)[0][1:].T[..., None]

    def draws(self, cases: Ints, rng: np.random.Generator) -> dict[str, Array]:
        """The unseen members, once from each of these cases."""
        return {}

    def _rates(self, name: str) -> Floats:
        distribution = self._backbone.pointwise[name]
        assert isinstance(distribution, Poisson)
        shape, configurations = self._families[name]
        return by_configuration(distribution.rate, shape)[configurations]

    @abstractmethod
    def _probabilities(self, name: str, allowed: Floats | None) -> tuple[Floats, Floats | None]:
        """A leaf's, where it is not seen, and their error."""

    @abstractmethod
    def _count_moments(self, name: str, allowed: Floats | None) -> tuple[Floats, Floats, Floats | None]:
        """The mean and the variance of a Poisson's mean, and their error."""

    @abstractmethod
    def _context(self, name: str) -> tuple[Sequence[Tilt], Floats, Affine]:
        """The terms on the shocks, the log of their mass, and a node's predictors."""


class SeenCluster(Cluster):
    """One node, whose continuous parents are all seen."""

    def __init__(self, backbone: Backbone, coded: Coded, plan: ClusterPlan, informed: Collection[str]) -> None:
        super().__init__(backbone, coded, plan)
        (name,) = plan.nodes
        self._distribution = backbone.pointwise[name]
        if name not in informed and plan.leaves:
            self.log_likelihood = np.zeros(self.cases.n_cases)
        elif isinstance(self._distribution, GeneralisedLinear):
            scope = backbone.discrete_parents(name)
            values = {parent: self.cases.sparse(parent) for parent in self._distribution.weights}
            parents = backbone.shape(scope), self.cases.configurations(scope, sparse=True), values
            self.log_likelihood = self.cases.flat(self._distribution.log_density(*parents, self.cases.sparse(name)))
        else:
            self.log_likelihood = self._distribution.log_density(*self._parents, self._outcomes[name])

    @cached_property
    def _parents(self) -> tuple[tuple[int, ...], Ints, dict[str, Floats]]:
        (name,) = self.plan.nodes
        return *self._families[name], {p: self.cases.column(p) for p in self._backbone.continuous_parents(name)}

    def _probabilities(self, name: str, allowed: Floats | None) -> tuple[Floats, None]:
        return self._distribution.probabilities_at(*self._parents), None

    def _count_moments(self, name: str, allowed: Floats | None) -> tuple[Floats, Floats, None]:
        assert isinstance(self._distribution, Poisson)
        means = np.minimum(self._distribution.means(*self._parents), math.exp(_LARGEST_LOG))
        return means, np.zeros(len(means)), None

    def _context(self, name: str) -> tuple[Sequence[Tilt], Floats, Affine]:
        assert isinstance(self._distribution, GeneralisedLinear)
        centres = self._distribution.predictors(*self._parents).T
        return [], np.zeros(len(centres)), Affine(centres, np.zeros((*centres.shape, 1)))


class GaussianCluster(Cluster):
    """Nodes with unseen Gaussian parents. The engine conditions those on what is seen, and the nodes tilt them."""

    def __init__(
        self, backbone: Backbone, coded: Coded, plan: ClusterPlan, block: ClusterBlock, targets: Collection[str]
    ) -> None:
        super().__init__(backbone, coded, plan)
        regressors = {parent for name in plan.nodes for parent in backbone.continuous_parents(name)}
        anchors = [name for name in plan.unseen if name in regressors or name in coded.intervals]
        self._members = block.names
        self._whitened = block.conditioned(self.cases, anchors)
        self._predictors = {name: self._linear(name) for name in plan.nodes}
        ends = {
            self._members[name]: self.cases.of_rows(coded.intervals[name][:, : coded.n_rows])
            for name in plan.unseen
            if name in coded.intervals
        }
        terms = self._whitened.intervals(ends)
        own = (self._term(name, outcomes) for name, outcomes in self._outcomes.items())
        terms += [term for term in own if term.potential.informs.any()]
        self._tilted = self._whitened.tilted(terms, moments=any(name in targets for name in plan.unseen))
        self._read()

    def refine(self, allowed: Floats) -> None:
        self._tilted.refine(allowed)
        self._read()

    def answer(self, name: str, allowed: Floats | None) -> tuple[Floats, Floats | None]:
        if name in self._outcomes:
            return super().answer(name, allowed)
        return np.concatenate(self._whitened.moments(self._tilted, [self._members[name]])), None

    def marginal(self, name: str) -> Marginal:
        if name in self._outcomes:
            return super().marginal(name)
        return self._whitened.marginal(self._tilted, self._members[name], name, self._accuracy)

    def covariances(self, names: Sequence[str]) -> Floats:
        """A count's follow from E[count × X], which is its mean times that of X under its `_size_biased` shocks."""
        allowed = np.full(self.cases.n_cases, self._accuracy.tolerance / 4)
        means, variances = np.array([self.answer(name, allowed)[0] for name in names]).swapaxes(0, 1)
        gaussians = [i for i, name in enumerate(names) if name in self._members]
        members = [self._members[names[i]] for i in gaussians]
        matrix = np.zeros((len(names), len(names), self.cases.n_cases))
        for i, name in enumerate(names):
            if name in self._members:
                matrix[i, gaussians] = self._whitened.covariances(self._tilted, self._members[name])[members]
                continue
            _, biased, shift = self._size_biased([name], allowed, moments=True)
            moved = (
                self._whitened.linear(members).shifted(shift).centres
                + biased.moments(self._whitened.loadings[:, members])[0]
            )
            matrix[i, gaussians] = matrix[gaussians, i] = means[i] * (moved.T - means[gaussians])
            for j in (j for j in range(i) if j not in gaussians):
                matrix[i, j] = matrix[j, i] = self._size_biased([name, names[j]], allowed)[0] - means[i] * means[j]
            matrix[i, i] = variances[i]
        return matrix.T

    def draws(self, cases: Ints, rng: np.random.Generator) -> dict[str, Array]:
        values = self._whitened.draws(self._tilted, cases, rng)
        return {name: values[self._members[name]] for name in self.plan.unseen}

    def _read(self) -> None:
        self.log_likelihood = self._tilted.log_mass
        self.error = None if self._tilted.is_exact.all() else self._tilted.error

    def _distribution(self, name: str) -> GeneralisedLinear:
        distribution = self._backbone.pointwise[name]
        assert isinstance(distribution, GeneralisedLinear)
        return distribution

    def _linear(self, name: str) -> Affine:
        """A node's predictors."""
        distribution = self._distribution(name)
        shape, configurations = self._families[name]
        places = {parent: self._members[parent] for parent in distribution.weights if parent in self.plan.unseen}
        means = {
            parent: self._whitened.means[places[parent]] if parent in places else self.cases.column(parent)
            for parent in distribution.weights
        }
        weights = distribution.coefficients(shape).weights[..., [parent in places for parent in distribution.weights]]
        loadings = times(weights[configurations], self._whitened.loadings[:, list(places.values())])
        return Affine(distribution.predictors(shape, configurations, means).T, loadings)

    def _term(self, name: str, outcomes: Array) -> Tilt:
        return Tilt(self._distribution(name).potential(*self._families[name], outcomes), self._predictors[name])

    def _relative(self, tilted: Tilted, cases: Ints | slice = slice(None)) -> Floats:
        """The log of another mass over our own."""
        own = self._tilted.log_mass[cases]
        return np.asarray(tilted.log_mass - np.where(own > -np.inf, own, np.inf))

    def _probabilities(self, name: str, allowed: Floats | None) -> tuple[Floats, Floats | None]:
        """Each state is one more term. The likeliest takes what the others leave, which spares an integral."""
        size = self._backbone.sizes[name]
        every = np.arange(self.cases.n_cases)
        centres = self._predictors[name].centres.T
        at_centre = [self._term(name, np.full(len(every), state)).potential.log_value(centres) for state in range(size)]
        likeliest = np.argmax(at_centre, axis=0)
        probabilities = np.zeros((size, len(every)))
        errors = np.zeros(len(every))
        for step in range(1, size):
            states = (likeliest + step) % size
            term = self._term(name, np.where(self._outcomes[name] < 0, states, -1))
            tilted = self._whitened.tilted([*self._tilted.terms, term], moments=False)
            if allowed is not None:
                tilted.refine(
                    allowed / np.clip((size - 1) * np.exp(self._relative(tilted)), 1e-300, None).clip(allowed)
                )
            probabilities[states, every] = own = np.minimum(np.exp(self._relative(tilted)), 1.0)
            errors += own * tilted.error
        others = probabilities.sum(axis=0)
        probabilities[likeliest, every] = np.maximum(1 - others, 0.0)
        if (is_slight := (others > 1 - 1e-2)).any():
            # Other evidence has moved the predictors far from their centres, and a difference would lose the digits.
            term = self._term(name, np.where(is_slight & (self._outcomes[name] < 0), likeliest, -1))
            terms = [term.of_cases(is_slight) for term in (*self._tilted.terms, term)]
            tilted = Tilted(terms, is_slight.sum(), term.predictors.loadings.shape[2], moments=False)
            tilted.refine(np.inf if allowed is None else allowed[is_slight])
            probabilities[likeliest[is_slight], is_slight] = np.exp(self._relative(tilted, np.flatnonzero(is_slight)))
        total = probabilities.sum(axis=0)
        return probabilities / np.where(total > 0, total, 1.0), errors if errors.any() else None

    def _count_moments(self, name: str, allowed: Floats | None) -> tuple[Floats, Floats, Floats | None]:
        first, once, _ = self._size_biased([name], allowed)
        second, twice, _ = self._size_biased([name, name], allowed)
        errors = np.maximum(once.error, twice.error)
        return first, np.maximum(second - first**2, 0.0), errors if errors.any() else None

    def _size_biased(
        self, counts: Sequence[str], allowed: Floats | None, moments: bool = False
    ) -> tuple[Floats, Tilted, Floats]:
        """The expected product of some Poissons' means. Weighing by it shifts the shocks: these, by this much."""
        shift = sum(self._predictors[name].loadings[:, 0] for name in counts)
        assert isinstance(shift, np.ndarray)
        tilted = self._whitened.tilted([term.shifted(shift) for term in self._tilted.terms], moments=moments)
        tilted.refine(np.inf if allowed is None else allowed)
        with np.errstate(divide="ignore"):
            logs = sum(np.log(self._rates(name)) + self._predictors[name].centres[:, 0] for name in counts)
        logs = logs + lengths(shift) ** 2 / 2 + self._relative(tilted)
        return np.exp(np.minimum(logs, len(counts) * _LARGEST_LOG)), tilted, shift

    def _context(self, name: str) -> tuple[Sequence[Tilt], Floats, Affine]:
        return self._tilted.terms, self._tilted.log_mass, self._predictors[name]
