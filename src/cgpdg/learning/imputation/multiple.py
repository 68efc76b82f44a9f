"""`multiple_imputations`: filled tables whose spread includes the doubt about the model."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arguments import generator, whole_number
from cgpdg.core.arrays import Array, Bools, Floats
from cgpdg.core.errors import DataError
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.imputation import Fills, fill, filled_table
from cgpdg.inference.model import Model
from cgpdg.inference.rules import codings_of, mend
from cgpdg.learning.data.columns import Types
from cgpdg.learning.imputation.gibbs import RegressionSampler
from cgpdg.learning.imputation.matrix import Matrix
from cgpdg.learning.imputation.terms import choose_equations, correlations
from cgpdg.learning.mixture.learner import learn
from cgpdg.tables.coded import Coded
from cgpdg.tables.partitions import is_partitioned

_REMEMBERED = 0.005  # the share of its start's errors that a chain may keep
_SWEEPS = (10, 80)
_OTHER_GAPS = 0.15  # what gaps in other columns add to the share of missing information, roughly
_BROKEN_RULE = 12.0  # nats by which a row falls below the mixture's own draw. An exception to a rule costs 18


def multiple_imputations(rows: Any, n: int = 20, seed: int | None = 0, *, types: Types | None = None) -> list[Any]:
    """`n` copies of a table, each with its missing cells filled at random. Analyse each, and `pool` the results.

    Their spread includes the doubt about the model, which draws from one learned model lack. Cells are taken to be
    missing at random, given the other columns. `types` is as for `learn`.

    >>> rows = {"x": [1.1, 2.0, 3.2, None, 5.1, 5.9], "y": [10.5, 20.1, 29.9, 40.2, 50.8, 60.3]}
    >>> len(multiple_imputations(rows, 5))
    5
    """
    n = whole_number("n", n, 1)
    if is_partitioned(rows):
        raise DataError("multiple_imputations needs the table in memory. Give a pandas, Polars or Arrow table.")
    model = starting_model(rows, seed, types)
    table = model.coded_table(rows)
    return [filled_table(table, drawn.fills(0, table.n_rows)) for drawn in imputations(model, table.coded(), n, seed)]


class Imputation(NamedTuple):
    """For each variable that has gaps: where they are, and all its codes or values."""

    gaps: dict[str, Bools]
    cells: dict[str, Array]

    def fills(self, start: int, n_rows: int) -> Fills:
        """Those of a run of rows."""
        rows = slice(start, start + n_rows)
        return {name: (gap[rows], self.cells[name][rows][gap[rows]]) for name, gap in self.gaps.items()}


def starting_model(rows: Any, seed: int | None, types: Types | None = None) -> Model:
    """The mixture that knows the columns and their rules, and gives each chain its start."""
    return learn(rows, seed, types=types, members=1)


def imputations(model: Model, coded: Coded, n: int, seed: int | None) -> Iterator[Imputation]:
    """Each from a chain of its own."""
    rng = generator(seed)
    gaps = {name: gap for name in model.variables if (gap := coded.missing(name)).any()}
    if not gaps:
        yield from [Imputation({}, {})] * n
        return
    matrix = Matrix(model.variables, coded)
    first = matrix.of(_drawn(model, coded, rng))
    sampler = RegressionSampler(matrix, choose_equations(matrix, first, rng), first)
    # At each sweep a chain keeps of its past about the share of information that is missing.
    kept = min(_missing_information(gaps, first) + _OTHER_GAPS, 0.99)
    n_sweeps = int(np.clip(math.log(_REMEMBERED) / math.log(kept), *_SWEEPS))
    if sampler.has_squares:  # a curve is set by its far ends, where nearly every cell may be a gap
        n_sweeps = _SWEEPS[1]
    for own in rng.spawn(n):
        start = _drawn(model, coded, own)
        features = matrix.of(start)
        sampler.run(features, n_sweeps, own)
        filled = _drawn(model, matrix.cells(features, gaps), own)
        mend(model.variables, {name: filled.column(name) for name in model.variables}, gaps, True)
        # Regressions know nothing of sums and other rules, and the mixture does.
        is_broken = (_scores(model, filled) < _scores(model, start) - _BROKEN_RULE).any(axis=0)
        cells = {name: np.where(is_broken, start.column(name), filled.column(name)) for name in gaps}
        yield Imputation(gaps, cells)


def _missing_information(gaps: dict[str, Bools], features: Floats) -> float:
    """Roughly, the most that a column loses. Gaps that follow another column hide more of a slope than their share."""
    is_gap = np.array(list(gaps.values()))
    links = np.abs(correlations(np.vstack([is_gap, features]))[: len(gaps), len(gaps) :])
    return float((is_gap.mean(axis=1) + is_gap.std(axis=1) * links.max(axis=1)).max())


def _scores(model: Model, filled: Coded) -> Floats:
    """The log likelihoods of rows' states, among which no density can hide an exception, and of whole rows.

    Those count only if a rule can bind a number, since they also fall where a regression leads beyond the filled cells.
    """
    may_bind = any(coding.atoms or coding.equals for coding in codings_of(model.variables).values())
    states = replace(filled, values=np.full_like(filled.values, np.nan))
    return np.array([model.inference.answers(cells)[LOG_EVIDENCE] for cells in [states, *[filled] * may_bind]])


def _drawn(model: Model, coded: Coded, rng: np.random.Generator) -> Coded:
    filled = coded.copy()
    if any(coded.missing(name).any() for name in model.variables):
        for name, (gap, cells) in fill(model.inference, coded, False, rng)[1].items():
            filled.column(name)[gap] = cells
    return filled
