"""The hidden Markov model."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import listing
from cgpdg.core.names import unused_column
from cgpdg.core.variables import Discrete, State
from cgpdg.distributions import Categorical, Emission
from cgpdg.inference.base import BaseModel
from cgpdg.inference.report import Report
from cgpdg.sequence.chain_inference import ChainInference
from cgpdg.sequence.dynamic import DynamicNetwork, StepOptions
from cgpdg.sequence.hmm_checks import checked_chain, checked_emissions
from cgpdg.sequence.impossible import tell_of_impossible
from cgpdg.sequence.results import StateTrajectory, Trajectory
from cgpdg.sequence.template import FOREVER, Lagged, StepFamily, Template
from cgpdg.sequence.tiled.emitter import Emitter
from cgpdg.sequence.tiled.passes import Passes


class HMM(DynamicNetwork):
    """The simplest dynamic network: a Markov chain of hidden states, each step of which emits one row of a table.

    `emissions` maps each column to a `Categorical`, `Gaussian` or `Poisson` whose first axis is the hidden state.
    A Gaussian may have other Gaussian columns as its `parents`, which gives a full covariance. `variables` has the
    columns alone, and `decode` sums over their missing cells. The methods take two more keywords:

    - `known`: the hidden states that are known, as a column's name or a list, with gaps for the rest.
    - `log_likelihoods`: a matrix by step and state, in place of the rows or as further evidence.

    >>> from cgpdg import Categorical
    >>> die = Categorical([1, 2, 3, 4, 5, 6], [[1 / 6] * 6, [0.1] * 5 + [0.5]])
    >>> hmm = HMM(["fair", "loaded"], [0.5, 0.5], [[0.95, 0.05], [0.05, 0.95]], {"roll": die})
    >>> hmm.decode({"roll": [6, 6, None, 6]}).path.tolist()
    ['loaded', 'loaded', 'loaded', 'loaded']
    """

    _trajectory: ClassVar[type[Trajectory]] = StateTrajectory

    def __init__(
        self,
        states: Iterable[State],
        start: ArrayLike,
        transition: ArrayLike,
        emissions: Mapping[str, Emission],
        *,
        report: Report | None = None,
    ) -> None:
        self._state = Discrete(states)
        self._start, self._transition = checked_chain(self._state, start, transition)
        self._emissions = checked_emissions(self._state, emissions)
        BaseModel.__init__(self, {name: emission.variable() for name, emission in self._emissions.items()}, (), report)
        self._template = self._as_template()

    @property
    def states(self) -> tuple[State, ...]:
        """The hidden states."""
        return self._state.states

    @property
    def start(self) -> Floats:
        """The probability of each state at the first step."""
        return self._start

    @property
    def transition(self) -> Floats:
        """The probability of going from the row's state to the column's."""
        return self._transition

    @property
    def emissions(self) -> Mapping[str, Emission]:
        """Each column's distribution. The first axis is the hidden state, or has length 1 where all share it."""
        return MappingProxyType(self._emissions)

    @property
    def state_name(self) -> str:
        """What samples, answers and `unroll` call the hidden state: "state", unless a column has that name."""
        return unused_column("state", self._emissions)

    def sizes(self) -> dict[str, float]:
        return BaseModel.sizes(self) | {"hidden_states": len(self.states)}

    @cached_property
    def passes(self) -> Passes:
        """The recursions under these parameters. It serves cgpdg's own tools, and may change in any release."""
        return Passes(self._start, self._transition, Emitter.of(len(self.states), self._emissions))

    @cached_property
    def inference(self) -> ChainInference:
        return ChainInference(self.template, self.passes)

    def log_joint(self, rows: Any, path: Any, by: Any = None, **options: Unpack[StepOptions]) -> Floats:
        """log P(rows, path) for each sequence. `path` is a column's name, or a state or None for each row."""
        question, _ = self._ask(rows, by, options, [path] if isinstance(path, str) else [])
        question.add_path(path)
        return self.score(question)

    def log_posterior(self, rows: Any, path: Any, by: Any = None, **options: Unpack[StepOptions]) -> Floats:
        """log P(path | rows) for each sequence."""
        question, _ = self._ask(rows, by, options, [path] if isinstance(path, str) else [])
        evidence = self.inference.score(question, None).scores
        tell_of_impossible(evidence, question.sequences, refuse=by is None)
        question.add_path(path)
        joint = self.inference.score(question, None).scores
        with np.errstate(invalid="ignore"):
            gaps = np.minimum(joint.log_probs - evidence.log_probs, 0.0)
        # A path that hits fewer point masses than the rows can has no share of the posterior.
        return np.where(joint.matches < evidence.matches, -np.inf, gaps)

    def _as_template(self) -> Template:
        name = self.state_name
        shape = (len(self.states),)
        before = Lagged(name, 1)
        families = [
            StepFamily(name, Categorical(self.states, self._start), 0, 1, (), (), ()),
            StepFamily(
                name, Categorical(self.states, self._transition, (str(before),)), 1, FOREVER, (before,), (), shape
            ),
        ]
        for column, emission in self._emissions.items():
            distribution = emission.with_parents([name, *emission.parents], {})
            regressors = tuple(map(Lagged, emission.parents))
            families.append(StepFamily(column, distribution, 0, FOREVER, (Lagged(name),), regressors, shape))
        return Template({name: self._state, **self._all}, {}, frozenset(), {family.key: family for family in families})

    def __repr__(self) -> str:
        columns = listing(self._emissions, 6) or "no columns"
        return f"<HMM of {len(self.states):,} states, {self.n_parameters:,} parameters: {columns}>"
