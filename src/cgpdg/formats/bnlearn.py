"""The fitted networks of R's bnlearn, from `.rds` and `.rda` files. Nothing in them is evaluated."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from cgpdg.errors import Error, FileError, listing
from cgpdg.extras import require
from cgpdg.formats.draft import Draft, unsupported
from cgpdg.network.bayesian import Network
from cgpdg.network.distributions import Gaussian
from cgpdg.variables import Discrete

_MAGIC = (b"X\n", b"A\n", b"B\n", b"A\r", b"RDX", b"RDA", b"RDB")
_LATIN_1 = 4  # the flag on an R string in that encoding
_MOST_DEFERRED = 1 << 20


def read(data: bytes) -> Network:
    """The one `bn.fit` object in a file."""
    parser = require("rdata.parser", "r")
    if not data.startswith(_MAGIC):
        raise FileError("it is not an R data file. Write it with saveRDS or save.")
    try:
        with warnings.catch_warnings(action="ignore"):
            root = parser.parse_data(data, expand_altrep=False).object
        objects = dict(_pairs(root)) if data.startswith(b"RD") else {"": root}
        fitted = [name for name, value in objects.items() if "bn.fit" in _classes(value)]
        if len(fitted) > 1:
            raise FileError(f"it holds the networks {listing(fitted)}. Write one with saveRDS.")
        if not fitted:
            if any("bn" in _classes(value) for value in objects.values()):
                raise FileError("it holds a structure with no numbers. Fit it with bn.fit, and save that.")
            raise FileError("it holds no bn.fit object. Save a network that bnlearn has fitted.")
        return _network([_fields(node) for node in objects[fitted[0]].value])
    except Error:
        raise
    except Exception as error:  # rdata has no error class of its own
        raise FileError(
            f"its R objects are damaged or not bnlearn's ({type(error).__name__}). Save it again."
        ) from None


def _network(nodes: list[dict[str, Any]]) -> Network:
    draft, names = Draft(), [_strings(node["node"])[0] for node in nodes]
    for name, node in zip(names, nodes, strict=True):
        if "prob" not in node and "sd" not in node:
            raise unsupported(0, f"{name!r} is neither discrete nor Gaussian", "Fit it as one of those")
        draft.declare(0, name, _strings(_attributes(node["prob"])["dimnames"].value[0]) if "prob" in node else None)
    for name, node in zip(names, nodes, strict=True):
        (_table if "prob" in node else _gaussian)(draft, name, _strings(node["parents"]), node)
    return draft.build()


def _table(draft: Draft, name: str, parents: list[str], node: dict[str, Any]) -> None:
    """R's arrays run with the first axis fastest, and that is the variable's own."""
    levels = _attributes(node["prob"])["dimnames"]
    if parents and sorted(axes := list(_fields(levels))[1:]) == sorted(parents):
        parents = axes
    _check_levels(draft, name, parents, levels.value[1:])
    table = draft.shaped(0, [*parents[::-1], name], _numbers(node["prob"]))
    table = np.moveaxis(table.T, 0, -1)
    _check_estimated(draft, name, parents, np.isnan(table).any(axis=-1))
    draft.table(0, name, parents, table.ravel())


def _gaussian(draft: Draft, name: str, parents: list[str], node: dict[str, Any]) -> None:
    """`coefficients` has a column for each configuration, with the first discrete parent fastest."""
    axes = [parent for parent in parents if isinstance(draft.variable(0, parent), Discrete)]
    regressors = [parent for parent in parents if parent not in axes]
    if axes:
        _check_levels(draft, name, axes, [_fields(node["dlevels"])[parent] for parent in axes])
    shape, attributes = draft.shape(0, axes, 2 + len(regressors)), _attributes(node["coefficients"])
    rows = _strings(attributes["dimnames"].value[0] if axes else attributes["names"])[1:]
    coefficients = _numbers(node["coefficients"]).reshape((1 + len(regressors), *shape), order="F")
    std = _numbers(node["sd"]).reshape(shape, order="F")
    _check_estimated(draft, name, axes, np.isnan(coefficients).any(axis=0) | np.isnan(std))
    weights = dict(zip(rows if sorted(rows) == sorted(regressors) else regressors, coefficients[1:], strict=True))
    draft.define(0, name, Gaussian(coefficients[0], std, weights, parents))


def _check_levels(draft: Draft, name: str, parents: list[str], levels: list[Any]) -> None:
    for parent, listed in zip(parents, levels, strict=True):
        if tuple(_strings(listed)) != draft.states(0, parent):
            raise FileError(f"{name!r} and its parent {parent!r} list that parent's levels differently. Fit it again.")


def _check_estimated(draft: Draft, name: str, parents: list[str], absent: Any) -> None:
    for index in np.argwhere(absent)[:1]:
        where = f" for {draft.configuration(parents, index)}" if parents else ""
        raise FileError(
            f"{name!r} has NaN{where}, where bnlearn had too little data. "
            "Fit it again with replace.unidentifiable = TRUE."
        )


def _pairs(value: Any) -> Iterator[tuple[str, Any]]:
    """The items of a pairlist, which is how R keeps attributes and a workspace."""
    while value is not None and value.info.type.name == "LIST":
        symbol = value.tag.referenced_object or value.tag
        yield _text(symbol.value), value.value[0]
        value = value.value[1]


def _attributes(value: Any) -> dict[str, Any]:
    return dict(_pairs(value.value[2] if _is_compact(value) else value.attributes))


def _fields(value: Any) -> dict[str, Any]:
    return dict(zip(_strings(_attributes(value)["names"]), value.value, strict=True))


def _classes(value: Any) -> list[str]:
    return _strings(classes) if (classes := _attributes(value).get("class")) else []


def _is_compact(value: Any) -> bool:
    """Whether a vector is in one of R's compact forms, which we expand only where they are needed and small."""
    return bool(value.info.type.name == "ALTREP")


def _numbers(value: Any) -> Any:
    if not _is_compact(value):
        return np.ma.filled(np.ma.asarray(value.value).astype(np.float64), math.nan)
    state = value.value[1]
    if state.info.type.name == "LIST":  # a wrapper
        return _numbers(state.value[0])
    length, start, step = state.value
    if not 0 <= length <= _MOST_DEFERRED:
        raise FileError(f"it has a sequence of {length:g} numbers as levels or parameters. Save it again.")
    return start + step * np.arange(length)


def _strings(value: Any) -> list[str]:
    if not _is_compact(value):
        return [_text(item) for item in value.value or ()]
    form, inner = value.value[0].value[0], value.value[1].value[0]
    if _text((form.referenced_object or form).value) == "deferred_string":  # as.character of numbers
        return [f"{number:.15g}" for number in _numbers(inner)]
    return _strings(inner)


def _text(item: Any) -> str:
    return "NA" if item.value is None else str(item.value.decode("latin-1" if item.info.gp & _LATIN_1 else "utf-8"))
