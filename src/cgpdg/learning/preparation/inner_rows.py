"""Training rows, coded inward through the same map as evidence is."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar
from zlib import crc32

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.coding import Coding, flag_name
from cgpdg.core.variables import Continuous, Variable, with_flags
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.inward import inner_cells
from cgpdg.inference.model import Model
from cgpdg.inference.scales import scales_of
from cgpdg.learning.data.source import Source
from cgpdg.learning.estimation.em import fit_scores
from cgpdg.tables.coded import Coded

_M = TypeVar("_M", bound=Model)

_LINEAR_SLOPE = 1.5  # a cell that the scale widens by less than this is taken at its centre
_MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB  # those of SplitMix64


def inner_source(source: Source, variables: Mapping[str, Variable], coarseness: float = 1.0) -> Source:
    """The same rows, as flags and plain Gaussians. These keep only their step, which bounds how narrow they may be."""
    inner = {
        name: Continuous(step=coarseness * v.step, coding=Coding()) if isinstance(v, Continuous) else v
        for name, v in with_flags(variables).items()
    }
    return source.mapped(inner, partial(inner_rows, _coded(variables)))


def inner_rows(variables: Mapping[str, Variable], start: int, coded: Coded) -> Coded:
    """Some rows, of which the first has the position `start`. The rows that are given stay as they are."""
    if not (own := {name: v for name, v in _coded(variables).items() if name in coded.continuous}):
        return coded
    coded = coded.widened([flag_name(name) for name, variable in own.items() if variable.has_flag])
    coded.values = coded.values.copy()
    for name, variable in own.items():
        cells = coded.column(name)
        parts, gaussians, log_slopes = inner_cells(variable, cells)
        for i, scale in enumerate(scales_of(variable)):
            # Where the scale widens a cell, a Gaussian would fit its centre with a spike. So rows are spread over it.
            if variable.step:
                rows = np.flatnonzero((parts == i) & (log_slopes > np.log(_LINEAR_SLOPE)))
                spread = variable.snap(cells[rows]) + variable.step * _offsets(name, start + rows)
                gaussians[rows] = scale.inward(spread)
            if len(scale.heaps):
                rows = np.flatnonzero((parts == i) & (scale.heap_of(cells) >= 0))
                lows, highs = scale.cuts[scale.heap_of(cells[rows])].T
                gaussians[rows] = lows + (highs - lows) * (0.5 + _offsets(name, start + rows))
        cells[:] = gaussians
        if variable.has_flag:
            coded.column(flag_name(name))[:] = parts
    return coded


def log_likelihood(model: Model, coded: Coded, weights: Floats) -> float:
    """That of some weighted rows."""
    rows = np.flatnonzero(weights)
    return float(model.inference.answers(coded)[LOG_EVIDENCE, rows] @ weights[rows])


def rescored(model: _M, source: Source) -> _M:
    """A fitted model, with the scores of the rows as users see them where those differ from the inner ones."""
    if model.report is None or not has_ranges(model.variables):
        return model
    scores = fit_scores(source.sum(partial(log_likelihood, model)), model.n_parameters, source.total_weight)
    return model.with_report(replace(model.report, scores={**model.report.scores, **scores}))


def has_ranges(variables: Mapping[str, Variable]) -> bool:
    """Whether any row's likelihood may differ from that of its flags and Gaussians."""
    return any(variable.coding and variable.coding.ranges for variable in _coded(variables).values())


def _coded(variables: Mapping[str, Variable]) -> dict[str, Continuous]:
    """The variables whose cells may differ from their Gaussians."""
    numbers = {name: v for name, v in variables.items() if isinstance(v, Continuous)}
    return {
        name: v for name, v in numbers.items() if v.coding and (v.coding.ranges or np.isfinite(v.coding.bulk).any())
    }


def _offsets(name: str, positions: Ints) -> Floats:
    """Numbers spread evenly over (-0.5, 0.5). Each depends only on its cell, however the table is partitioned."""
    bits = positions.astype(np.uint64) + np.uint64(crc32(name.encode(errors="replace")) << 32)
    for mixer in _MIXERS:
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(mixer)
    return ((bits >> np.uint64(56)) + 0.5) / 256 - 0.5
