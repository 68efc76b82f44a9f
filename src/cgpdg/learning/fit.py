"""New parameters on a given structure."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

from cgpdg.core.errors import DataError, unknown
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.mixture import Mixture
from cgpdg.inference.base import BaseModel
from cgpdg.learning.network.node_variables import Hidden
from cgpdg.learning.network.parameters import fit_network
from cgpdg.network.bayesian import Network
from cgpdg.network.structure.dag import DAG
from cgpdg.tables.frames import Frame
from cgpdg.tables.partitions import is_partitioned


def fit(dag_or_model: Any, rows: Any, hidden: Hidden | None = None, *, weights: Any = None, **options: Any) -> Any:
    """A new model, with the structure of a `DAG` or of a model, fitted to the rows.

    `hidden` maps each variable that has no column to its states. `weights` is a number for each row, or the name
    of a column of them. Missing cells and hidden variables go through exact EM, and `report` says how it went.
    In a DAG, a discrete child of a continuous parent gets a `Logistic`. Gaps above one go through Monte Carlo EM.
    A `Formula` or a `Piecewise` stays as it is written, with a notice.

    Every kind takes a `Prior` as `prior`, and `progress`. A DAG or a network is fitted by maximum likelihood, and takes
    these options:

    - `prior`: a `Prior`, or its number of imaginary rows. A network from `learn_network` keeps its 1;
    - `tied`: `True`, or some names, to give the copies in a plate one set of parameters;
    - `types`: for a DAG, the kinds of columns that should not be inferred;
    - `unknown`: `"missing"` takes a cell that is not a state as missing;
    - `max_iterations`, and `tolerance` on the gain for each row;
    - `restarts` and `seed`, for the random starts of hidden variables;
    - `progress`: a function that is told of each iteration.

    A `DynamicNetwork`, an `HMM`, or a DAG with lags such as `"X[-1]"` among its nodes, also takes `by`, `order`,
    `max_gaussians` and `fixed`, which names what stays as it is: a variable, "first", or a Gaussian's "X.intercept",
    "X.weights" or "X.std". There, `tied` keeps a parameter shared by the configurations that share it now.

    >>> net = fit(DAG([("Route", "Fuel")]), {"Route": ["A", "A", "B", "B"], "Fuel": [4.1, 6.1, 9.2, 11.2]})
    >>> net.distributions["Fuel"].intercept.round(3).tolist()
    [5.1, 10.2]
    """
    fitter = _fitter(dag_or_model, rows)
    options |= {name: value for name, value in (("hidden", hidden), ("weights", weights)) if value is not None}
    known = _options(fitter)
    for name in (name for name in options if name not in known):
        raise unknown(name, "known option", known, f"Fitting a {type(dag_or_model).__name__}")
    return fitter(dag_or_model, rows, **options)


@functools.cache
def _options(fitter: Callable[..., Any]) -> list[str]:
    return [p.name for p in inspect.signature(fitter).parameters.values() if p.default is not p.empty]


@functools.singledispatch
def _fitter(model: object, rows: Any) -> Callable[..., Any]:
    """The function that fits a kind of model. Each is imported when it is needed, since it brings its own kernels."""
    raise _unfittable(model)


@_fitter.register
def _of_network(model: Network, rows: Any) -> Callable[..., Any]:
    return fit_network


@_fitter.register
def _of_dag(dag: DAG, rows: Any) -> Callable[..., Any]:
    """A node such as `X[-1]` is a lag, unless the table has that column."""
    lags = {node for node in dag.nodes if isinstance(node, str) and re.fullmatch(r".+\[-[1-9][0-9]*\]", node)}
    if not lags or is_partitioned(rows) or not lags.isdisjoint(Frame(rows).names):
        return fit_network
    from cgpdg.learning.sequence.fitting import fit_dynamic

    return fit_dynamic


@_fitter.register
def _of_graphs(model: DecisionGraph | Mixture, rows: Any) -> Callable[..., Any]:
    from cgpdg.learning.graph.fitting import fit_graph

    return fit_graph


@_fitter.register
def _of_other_model(model: BaseModel, rows: Any) -> Callable[..., Any]:
    from cgpdg.learning.sequence.fitting import fit_dynamic
    from cgpdg.sequence import DynamicNetwork

    if not isinstance(model, DynamicNetwork):
        raise _unfittable(model)
    return fit_dynamic


def _unfittable(model: object) -> DataError:
    return DataError(
        f"A {type(model).__name__} cannot be fitted. Give a DAG, a Network, a DecisionGraph, a Mixture, "
        "a DynamicNetwork or an HMM, and then the rows."
    )
