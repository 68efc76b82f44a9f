"""Some of a network's factors, laid out to score rows in which all their variables are seen."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, starts
from cgpdg.core.threads import parallel_map
from cgpdg.engine.complete_rows import INTERCEPT, LOG_FACTOR, STD, WEIGHT, Terms, add_scores
from cgpdg.engine.elimination.domains import TableProduct
from cgpdg.engine.layout import Cells
from cgpdg.network.compile.factors import Factor, GaussianFactor

_JOB = 1 << 14  # rows


class Scorer:
    """The product of these tables and regressions."""

    def __init__(self, tables: Iterable[Factor], regressions: Iterable[GaussianFactor]) -> None:
        with np.errstate(divide="ignore"):
            terms = list(_terms(tables, regressions))
        axes = [term.axes() for term in terms]
        product = TableProduct(
            starts(map(len, axes)),
            np.array([v for own in axes for v in own], np.int64),
            np.array([stride for own in axes for stride in own.values()], np.int64),
            starts(term.numbers.size for term in terms),
            np.concatenate([np.empty(0), *(term.numbers.ravel() for term in terms)]),
        )
        roles = np.array([term.role for term in terms], np.int64)
        self._terms = Terms(product, roles, np.array([term.variable for term in terms], np.int64))

    def add_to(self, matches: Floats, logs: Floats, cells: Cells) -> None:
        """Add how many point masses each row meets, and the log of its density or of its hitting those."""
        ranges = [(start, min(start + _JOB, len(logs))) for start in range(0, len(logs), _JOB)]
        list(parallel_map(lambda rows: add_scores(self._terms, cells, rows, matches, logs), ranges))


class _Term(NamedTuple):
    role: int
    scope: tuple[int, ...]
    numbers: Floats
    variable: int = -1

    def axes(self) -> dict[int, int]:
        """The stride of each variable that the numbers vary with."""
        shape = self.numbers.shape
        return {v: math.prod(shape[i + 1 :]) for i, v in enumerate(self.scope) if shape[i] > 1}


def _terms(tables: Iterable[Factor], regressions: Iterable[GaussianFactor]) -> Iterator[_Term]:
    for table in tables:
        yield _Term(LOG_FACTOR, table.scope, np.log(table.table))
    for child, scope, intercept, std, weights, _ in regressions:
        yield _Term(LOG_FACTOR, scope, np.where(std > 0, -np.log(std * math.sqrt(2 * math.pi)), 0.0))
        yield _Term(INTERCEPT, scope, intercept)
        for parent, weight in weights.items():
            yield _Term(WEIGHT, scope, weight, parent)
        yield _Term(STD, scope, std, child)
