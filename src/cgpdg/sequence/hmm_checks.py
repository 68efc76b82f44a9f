"""Checks on the parts of a hidden Markov model."""

from collections.abc import Iterable, Mapping

from numpy.typing import ArrayLike

from cgpdg.core.arrays import Floats, frozen
from cgpdg.core.errors import ModelError, unknown
from cgpdg.core.names import unused_column
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions import Emission, Gaussian
from cgpdg.distributions.checks import finite, normalised
from cgpdg.distributions.conditional import variable_of
from cgpdg.network.structure.dag import DAG


def checked_chain(state: Discrete, start: ArrayLike, transition: ArrayLike) -> tuple[Floats, Floats]:
    """Read-only copies of the start and transition probabilities."""
    k = len(state.states)

    def table(values: ArrayLike, what: str, shape: tuple[int, ...]) -> Floats:
        numbers = finite(values, f"The {what}", "probabilities", signed=False)
        if numbers.shape != shape:
            raise ModelError(f"The shape of the {what} is {numbers.shape}. For {k} states, give it the shape {shape}.")
        return frozen(
            normalised(numbers, lambda row: f"The {what}" + "".join(f" from {state.states[i]!r}" for i in row))
        )

    return table(start, "start", (k,)), table(transition, "transition", (k, k))


def checked_emissions(state: Discrete, emissions: Mapping[str, Emission]) -> dict[str, Emission]:
    """Valid copies, whose arrays have the hidden state as their first axis."""
    if not isinstance(emissions, Mapping):
        raise ModelError("Give the emissions as a dict from each column's name to its distribution.")
    variables = {name: _variable(name, emission) for name, emission in emissions.items()}
    regressors = {name: _regressors(name, emissions) for name in emissions}
    DAG([(parent, name) for name in emissions for parent in regressors[name]], emissions)  # refuses a cycle
    hidden = unused_column("state", emissions)
    checked: dict[str, Emission] = {}
    for name, emission in emissions.items():
        parents = {hidden: state} | {parent: variables[parent] for parent in regressors[name]}
        checked[name] = emission.checked(name, variables[name], parents).with_parents(regressors[name], {})
    return checked


def _variable(name: str, emission: Emission) -> Variable:
    if not isinstance(name, str) or not name:
        raise ModelError(f"{name!r} cannot be a column's name. Use text that is not empty.")
    return variable_of(name, emission, Emission)


def _regressors(name: str, emissions: Mapping[str, Emission]) -> tuple[str, ...]:
    given = emissions[name].parents
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ModelError(f"Variable {name!r}: the parents are {given!r}. Give a list of names.")
    parents = tuple(given)
    for parent in parents:
        if not isinstance(parent, str) or parent not in emissions:
            error = unknown(parent, "column", emissions, f"The parents of {name!r}")
            raise ModelError(f"{error} The hidden state is always the first axis, so leave it out of parents.")
        if not (isinstance(emissions[name], Gaussian) and isinstance(emissions[parent], Gaussian)):
            raise ModelError(
                f"Variable {name!r} has the parent {parent!r}, and within a step only a Gaussian may depend on "
                "another Gaussian. Drop the parent, or join two discrete columns into one."
            )
    return tuple(dict.fromkeys(parents))
