"""The variables that the nodes of a structure stand for."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cgpdg.core.coding import flag_name
from cgpdg.core.errors import DataError, ModelError, UnknownNameError, unknown
from cgpdg.core.variables import Continuous, Discrete, State, Variable, spelling, with_flags
from cgpdg.learning.data.columns import Types, describe_columns
from cgpdg.learning.data.source import Source
from cgpdg.learning.preparation.codings import FOR_ONE_GAUSSIAN, choose_codings
from cgpdg.network.bayesian import Network
from cgpdg.network.structure.dag import DAG
from cgpdg.tables.encoder import is_missing_mark

Hidden = Mapping[str, Iterable[State] | int | Variable]

_NO_ATOMS: Variable = Discrete(["other"])
_SAMPLE_ROWS = 1 << 14
_DASK_UNKNOWN = "__UNKNOWN_CATEGORIES__"


def hidden_variables(hidden: Hidden | None, dag: DAG) -> dict[str, Variable]:
    """Each one's variable, given as that, as its states or as their number."""
    if hidden is not None and not isinstance(hidden, Mapping):
        raise DataError(f"hidden is {hidden!r}. Give a dict from each name to its states, such as {{'H': [0, 1]}}.")
    variables: dict[str, Variable] = {}
    for label, states in (hidden or {}).items():
        name = str(label)
        if name not in dag.nodes:
            raise unknown(name, "variable", dag.nodes, "hidden")
        try:
            given = range(states) if isinstance(states, int | np.integer) else states
            variables[name] = given if isinstance(given, Discrete | Continuous) else Discrete(given)
        except ModelError as error:
            raise DataError(f"hidden, variable {name!r}: {error}") from None
    return variables


def of_network(net: Network, hidden: Mapping[str, Variable], types: Types | None) -> dict[str, Variable]:
    """A network's own variables, which the options may not contradict."""
    if types:
        raise DataError("A network already says what its variables are. Leave types out, or fit its dag.")
    for name in (name for name, variable in hidden.items() if variable != net.all_variables[name]):
        raise DataError(f"hidden gives {name!r} other states than the network has. Give the same, or fit its dag.")
    return dict(net.all_variables)


def of_dag(
    dag: DAG, rows: Any, hidden: Mapping[str, Variable], types: Types | None, centre: object
) -> dict[str, Variable]:
    """Variables from the columns. A prior's `centre`, or else declared categories, give the states, seen or not."""
    if len(hidden) == len(dag.nodes):
        raise DataError("The DAG has no node that could be a column. Give at least one that is not hidden.")
    declared = _declared(rows)
    if isinstance(centre, Network):
        for name, variable in centre.all_variables.items():
            if isinstance(variable, Discrete) or (variable.coding and not variable.coding.is_plain):
                declared[name] = variable
    for name in types if isinstance(types, Mapping) else ():
        declared = {other: kind for other, kind in declared.items() if spelling(other) != spelling(name)}
    known = dict.fromkeys(flags_in(dag.nodes), _NO_ATOMS) | declared | dict(hidden)
    if (names := [name for name in dag.nodes if name not in known]) or types:
        try:
            known = describe_columns(rows, types, names or None, times=True).variables | known
        except UnknownNameError as error:
            raise UnknownNameError(f"{error} A node that has no column goes in hidden, with its states.") from None
    return {name: known[name] for name in dag.nodes}


def flags_in(nodes: Collection[str]) -> dict[str, str]:
    """The nodes that are flags, as a learned network's are, each with its column."""
    names = set(nodes)
    return {flag_name(name): name for name in nodes if flag_name(name) in names}


def with_atoms(variables: Mapping[str, Variable], source: Source) -> dict[str, Variable]:
    """The variables, with atoms and a scale from the rows for each column whose flag is a node."""
    columns = {name: variables[name] for flag, name in flags_in(variables).items() if variables[flag] == _NO_ATOMS}
    if not columns:
        return dict(variables)
    sample = source.sample(_SAMPLE_ROWS, np.random.default_rng(0))
    codings = choose_codings(source.variables, sample, FOR_ONE_GAUSSIAN, (), split=False)
    coded = {name: replace(v, coding=codings[name]) for name, v in columns.items() if isinstance(v, Continuous)}
    return {**variables, **with_flags(coded)}


def _declared(rows: Any) -> dict[str, Variable]:
    """The pandas and Dask categoricals, and the Polars enums, whose categories can all be states."""
    declared: dict[str, Variable] = {}
    for name, dtype in (
        zip(rows.columns, rows.dtypes, strict=True) if hasattr(rows, "dtypes") and hasattr(rows, "columns") else ()
    ):
        states = dtype.categories.to_list() if hasattr(getattr(dtype, "categories", None), "to_list") else []
        is_plain = all(isinstance(state, State) and not is_missing_mark(state) for state in states)
        if states and is_plain and _DASK_UNKNOWN not in states:
            declared[str(name)] = Discrete(states)
    return declared
