"""A network with stand-ins in place of its piecewise variables and formulas, which is exact."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.names import unused_name
from cgpdg.core.variables import Continuous, Variable
from cgpdg.distributions import Categorical, Gaussian
from cgpdg.distributions.checks import Parents
from cgpdg.distributions.conditional import discrete_shape
from cgpdg.distributions.generalised_linear import by_configuration
from cgpdg.distributions.piecewise import Piecewise
from cgpdg.distributions.pointwise import Pointwise
from cgpdg.distributions.threshold import Threshold
from cgpdg.inference.coded_inference import Inference
from cgpdg.inference.piece_states import PieceStates
from cgpdg.inference.stand_ins import StandIn, StandInInference
from cgpdg.network.compile.factors import Factors
from cgpdg.network.formulas.formula_states import FormulaStates
from cgpdg.network.inference import FactorInference

_UNIT_DENSITY = 1 / math.sqrt(2 * math.pi)  # the std of the normal whose density peaks at 1


@dataclass(frozen=True, eq=False)
class _Input(Pointwise):
    """A variable that every row sees, and that its stand-in weighs. It is here for its children."""

    def variable(self) -> Variable:
        return Continuous()

    def checked(self, name: str, variable: Any, parents: Parents) -> "_Input":
        return self

    def log_density(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], outcomes: Array
    ) -> Floats:
        return np.zeros(np.shape(outcomes))

    def quantile(
        self, shape: tuple[int, ...], configurations: Ints, values: Mapping[str, Floats], uniforms: Floats
    ) -> Array:
        return np.zeros(len(configurations))


def cuts_pieces(distribution: Any) -> bool:
    """Whether it only says between which cuts its one continuous parent lies."""
    return isinstance(distribution, Threshold) and len(distribution.weights) == 1 and not distribution.std.any()


def piece_states(
    name: str, variables: Mapping[str, Variable], piecewise: Piecewise, children: Sequence[Any]
) -> PieceStates:
    """The stand-in of a piecewise variable, split at the cuts of those of its children that have them."""
    cuts = [
        _cuts(child, discrete_shape({parent: variables[parent] for parent in child.parents}))
        for child in children
        if cuts_pieces(child)
    ]
    label = unused_name(f"the piece of {name}", variables)
    return PieceStates(name, label, piecewise.densities, np.concatenate([np.empty(0), *cuts]))


def rewritten(
    visible: Mapping[str, Variable],
    variables: Mapping[str, Variable],
    distributions: Mapping[str, Any],
    stand_ins: Mapping[str, StandIn],
) -> Inference:
    """The inference on these distributions, in which any child of a stand-in's variable cuts it, or finds it seen."""
    inner: dict[str, Any] = {}
    for name, distribution in distributions.items():
        if isinstance(stand_in := stand_ins.get(name), PieceStates):
            table = stand_in.probabilities[distribution.choices]
            inner[stand_in.label] = Categorical(stand_in.variable.states, table, distribution.parents)
        elif isinstance(stand_in, FormulaStates):
            inner |= _of_formula(stand_in)
        elif cuts_pieces(distribution) and isinstance(cut := stand_ins.get(*distribution.weights), PieceStates):
            inner[name] = _as_table(distribution, cut, variables)
        else:
            inner[name] = distribution
    inner |= {parent: _Input() for own in list(inner.values()) for parent in own.parents if parent in stand_ins}
    kinds = {name: variables.get(name) or own.variable() for name, own in inner.items()}
    return StandInInference(
        visible, _plain(kinds, inner), [stand_ins[name] for name in distributions if name in stand_ins]
    )


def _plain(variables: Mapping[str, Variable], distributions: Mapping[str, Any]) -> Inference:
    if any(isinstance(distribution, Pointwise) for distribution in distributions.values()):
        from cgpdg.network.hybrid.inference import HybridInference

        return HybridInference(variables, variables, distributions)
    return FactorInference(variables, Factors.of_network(variables, distributions))


def _of_formula(stand_in: FormulaStates) -> dict[str, Any]:
    n = stand_in.n_configurations
    copies = 1 + len(stand_in.flags)
    table = np.tile(np.eye(n), copies).reshape(*stand_in.axes.values(), -1) / copies
    stds = np.repeat([0.0, _UNIT_DENSITY], n)
    flags = {flag: Gaussian(np.zeros(1), stds, {}, (stand_in.label,)) for flag in stand_in.flags}
    return {stand_in.label: Categorical(stand_in.variable.states, table, tuple(stand_in.axes)), **flags}


def _cuts(threshold: Threshold, shape: tuple[int, ...]) -> Floats:
    """The least double past each cut, so that a seen value and its piece agree on the state."""
    (weights,) = (by_configuration(weight, shape)[:, None] for weight in threshold.weights.values())
    cuts, weights = np.broadcast_arrays(by_configuration(threshold.cuts, shape), weights)
    cuts = cuts[weights != 0]
    weights = weights[weights != 0]
    near = cuts / weights + np.arange(-2, 3)[:, None] * np.abs(np.spacing(cuts / weights))
    return near[((weights * near >= cuts) == (weights > 0)).argmax(axis=0), np.arange(len(cuts))]  # type: ignore[no-any-return]


def _as_table(threshold: Threshold, pieces: PieceStates, variables: Mapping[str, Variable]) -> Categorical:
    shape = discrete_shape({parent: variables[parent] for parent in threshold.parents})
    lows, highs = pieces.shapes[:2]
    inside = np.where(np.isfinite(lows), lows, np.minimum(2 * highs, 0.0) - 1)
    configurations = np.arange(math.prod(shape)).repeat(len(inside))
    table = threshold.probabilities_at(shape, configurations, {pieces.name: np.tile(inside, math.prod(shape))})
    parents = (*(parent for parent in threshold.parents if parent != pieces.name), pieces.label)
    return Categorical(threshold.states, np.ascontiguousarray(table.T).reshape(*shape, len(inside), -1), parents)
