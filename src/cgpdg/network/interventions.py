"""The distribution that an intervention gives to a variable."""

from collections.abc import Mapping

import numpy as np

from cgpdg.core.coding import flag_name
from cgpdg.core.errors import DataError, ModelError, listing
from cgpdg.core.evidence import Between, Likelihood, OneOf
from cgpdg.core.variables import Continuous, Discrete, State, Variable, check_plain, with_flags
from cgpdg.distributions import Categorical, Distribution, Gaussian
from cgpdg.distributions.checks import finite
from cgpdg.inference.inward import inner_cells
from cgpdg.tables.coded import number_for

Intervention = State | Mapping[State, float] | Distribution


def imposed_with_flag(name: str, variable: Variable, intervention: Intervention) -> dict[str, Distribution]:
    """The new distributions of a variable and of its flag. Its children go on reading it on its own scale."""
    new = imposed(name, variable, intervention)
    if not isinstance(variable, Continuous) or variable.coding is None or not variable.coding.ranges:
        return {name: new}
    if not isinstance(new, Gaussian) or new.weights or np.any(new.std) or np.ndim(new.intercept):
        check_plain({name: variable}, "An intervention can only set one number for")
        return {name: new}
    parts, gaussians, _ = inner_cells(variable, np.array([new.intercept], np.float64))
    if parts[0] < 0 or not variable.low <= new.intercept <= variable.high:
        raise DataError(f"The intervention on {name!r} is {new.intercept}, which it cannot be. Give one of its values.")
    # At an atom the Gaussian is unseen, and stays as it was.
    changed: dict[str, Distribution] = (
        {} if np.isnan(gaussians[0]) else {name: Gaussian(gaussians[0], 0, support=variable)}
    )
    if isinstance(flag := with_flags({name: variable}).get(flag_name(name)), Discrete):
        changed[flag_name(name)] = Categorical(flag.states, np.arange(len(flag.states)) == parts[0])
    return changed


def imposed(name: str, variable: Variable, intervention: Intervention) -> Distribution:
    """A distribution that can stand in for the variable's own: of its kind, with its states in their order."""
    place = f"The intervention on {name!r}"
    if isinstance(intervention, Between | Likelihood | OneOf):
        raise DataError(f"{place} is {intervention}, which is evidence. Give one value or a distribution.")
    if isinstance(variable, Discrete):
        return _discrete(place, variable, intervention)
    if isinstance(intervention, Mapping) or _is_of(intervention, Discrete):
        raise ModelError(f"{place} is discrete, and the variable is continuous. Give a number or a Gaussian.")
    if isinstance(intervention, Distribution):
        return intervention
    try:
        return Gaussian(number_for(variable, intervention), 0, support=Continuous(dates=variable.dates))
    except DataError:
        raise DataError(f"{place} is {intervention!r}. Give a finite number or a Gaussian.") from None


def _is_of(intervention: Intervention, kind: type[Variable]) -> bool:
    return isinstance(intervention, Distribution) and isinstance(intervention.variable(), kind)


def _discrete(place: str, variable: Discrete, intervention: Intervention) -> Distribution:
    if _is_of(intervention, Continuous):
        kind = type(intervention).__name__
        raise ModelError(f"{place} is a {kind}, and the variable is discrete. Give a state or a Categorical.")
    if isinstance(intervention, Distribution) and not isinstance(intervention, Categorical):
        if intervention.variable() != variable:
            raise ModelError(f"{place} has other states. Give it {listing(variable.states)}, in that order.")
        return intervention
    if isinstance(intervention, Mapping):
        intervention = Categorical(list(intervention), list(intervention.values()))
    if not isinstance(intervention, Categorical):
        return Categorical(variable.states, np.arange(len(variable.states)) == variable.index(intervention, place))
    # The children's tables are laid out by the variable's states, so those stay. Any that are not named get 0.
    columns = [variable.index(state, place) for state in intervention.variable().states]
    given = finite(intervention.probabilities, place, "probabilities", signed=False)
    if given.shape[-1:] != (len(set(columns)),) or len(set(columns)) < len(columns):
        raise ModelError(f"{place} has {len(columns)} states. Name each once, and give one probability for each.")
    table = np.zeros((*given.shape[:-1], len(variable.states)))
    table[..., columns] = given
    return Categorical(variable.states, table, intervention.parents)
