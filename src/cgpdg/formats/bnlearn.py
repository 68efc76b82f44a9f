"""The fitted networks of R's bnlearn, from `.rds` and `.rda` files. Nothing in them is evaluated."""

from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import Error, FileError, listing
from cgpdg.core.variables import Discrete
from cgpdg.distributions import Gaussian
from cgpdg.formats import r_objects
from cgpdg.formats.network_builder import NetworkBuilder
from cgpdg.formats.parsing import unsupported
from cgpdg.formats.r_objects import attributes_of, classes_of, fields_of, numbers_of, strings_of
from cgpdg.network.bayesian import Network

_UNIFORM = (
    "bnlearn left NaN in the tables of {}, for configurations of their parents that no row showed. "
    "Those rows were read as uniform."
)
_AVERAGED = (
    "bnlearn left NaN in the regressions of {}, for configurations of their parents with too few rows. "
    "What it could not estimate there was read as the average of the other configurations."
)
_DROPPED = "bnlearn left NA in the regressions of {}, as the weight of a collinear parent. It was read as 0, as R does."


def read(data: bytes) -> Network:
    """The one `bn.fit` object in a file."""
    try:
        objects = r_objects.objects(data)
        fitted = [name for name, value in objects.items() if "bn.fit" in classes_of(value)]
        if len(fitted) > 1:
            raise FileError(f"it holds the networks {listing(fitted)}. Write one with saveRDS.")
        if not fitted:
            if any("bn" in classes_of(value) for value in objects.values()):
                raise FileError("it holds a structure with no numbers. Fit it with bn.fit, and save that.")
            raise FileError("it holds no bn.fit object. Save a network that bnlearn has fitted.")
        return _network([fields_of(node) for node in objects[fitted[0]].value])
    except Error:
        raise
    except Exception as error:  # rdata has no error class of its own
        kind = type(error).__name__
        if r_objects.is_workspace(data):
            raise FileError(
                f"this workspace cannot be read ({kind}): it is not whole, or an object in it is of a rare type. "
                "Write the network alone with saveRDS."
            ) from None
        raise FileError(f"its R object is damaged or not bnlearn's ({kind}). Write it again with saveRDS.") from None


def _network(nodes: list[dict[str, Any]]) -> Network:
    builder = NetworkBuilder()
    names = [strings_of(node["node"])[0] for node in nodes]
    for name, node in zip(names, nodes, strict=True):
        if "prob" not in node and "sd" not in node:
            raise unsupported(0, f"{name!r} is neither discrete nor Gaussian", "Fit it as one of those")
        builder.declare(
            0, name, strings_of(attributes_of(node["prob"])["dimnames"].value[0]) if "prob" in node else None
        )
    for name, node in zip(names, nodes, strict=True):
        (_table if "prob" in node else _gaussian)(builder, name, strings_of(node["parents"]), node)
    return builder.network()


def _table(builder: NetworkBuilder, name: str, parents: list[str], node: dict[str, Any]) -> None:
    """R's arrays run with the first axis fastest, and that is the variable's own."""
    levels = attributes_of(node["prob"])["dimnames"]
    axes = list(fields_of(levels))[1:] if "names" in attributes_of(levels) else []
    if len(levels.value) - 1 != len(parents):
        raise FileError(
            f"{name!r} has {len(parents)} parents, and a table with {len(levels.value) - 1}: {listing(axes)}. "
            "Make its arcs agree with its table, and fit it again."
        )
    if sorted(axes) == sorted(parents):
        parents = axes
    _check_levels(builder, name, parents, levels.value[1:])
    table = builder.shaped(0, [*parents[::-1], name], numbers_of(node["prob"]))
    table = np.moveaxis(table.T, 0, -1)
    if (unseen := np.isnan(table).all(axis=-1, keepdims=True)).any():
        table = np.where(unseen, 1 / table.shape[-1], table)
        builder.notice(_UNIFORM, name)
    builder.table(0, name, parents, table.ravel())


def _gaussian(builder: NetworkBuilder, name: str, parents: list[str], node: dict[str, Any]) -> None:
    """`coefficients` has a column for each configuration, with the first discrete parent fastest."""
    axes = [parent for parent in parents if isinstance(builder.variable(0, parent), Discrete)]
    regressors = [parent for parent in parents if parent not in axes]
    if axes:
        _check_levels(builder, name, axes, [fields_of(node["dlevels"])[parent] for parent in axes])
    shape = builder.shape(0, axes, 2 + len(regressors))
    attributes = attributes_of(node["coefficients"])
    rows = strings_of(attributes["dimnames"].value[0] if axes else attributes["names"])[1:]
    coefficients = numbers_of(node["coefficients"]).reshape((1 + len(regressors), *shape), order="F")
    std = numbers_of(node["sd"]).reshape(shape, order="F")
    coefficients, std = _completed(builder, name, coefficients, std)
    weights = dict(zip(rows if sorted(rows) == sorted(regressors) else regressors, coefficients[1:], strict=True))
    builder.define(0, name, Gaussian(coefficients[0], std, weights, parents))


def _check_levels(builder: NetworkBuilder, name: str, parents: list[str], levels: list[Any]) -> None:
    for parent, listed in zip(parents, levels, strict=True):
        if tuple(strings_of(listed)) != builder.states(0, parent):
            raise FileError(f"{name!r} and its parent {parent!r} list that parent's levels differently. Fit it again.")


def _completed(builder: NetworkBuilder, name: str, coefficients: Floats, std: Floats) -> tuple[Floats, Floats]:
    """Regressions with a number wherever bnlearn had too little data for one."""
    has_mean = ~np.isnan(coefficients[0])
    has_std = ~np.isnan(std)
    if not (has_mean.any() and has_std.any()):
        raise FileError(f"{name!r} has NaN for every configuration. Fit it again, to more complete rows.")
    if (collinear := np.isnan(coefficients) & has_mean).any():
        coefficients = np.where(collinear, 0.0, coefficients)
        builder.notice(_DROPPED, name)
    if not (has_mean & has_std).all():
        with np.errstate(all="ignore"):  # what overflows is refused with the distribution
            average = coefficients.mean(axis=tuple(range(1, coefficients.ndim)), keepdims=True, where=has_mean)
            coefficients = np.where(has_mean, coefficients, average)
            std = np.where(has_std, std, np.sqrt(np.square(std).mean(where=has_std)))
        builder.notice(_AVERAGED, name)
    return coefficients, std
