"""A network's expected statistics over all the rows of a source."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import DataError, listing
from cgpdg.core.tally import Tally
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions.conditional import Estimator
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.inference.parameter_map import Expected
from cgpdg.inference.runner import Runner
from cgpdg.inference.solver import Solver
from cgpdg.learning.data.source import Chunk, Source, joined, pad
from cgpdg.learning.network.counting import tally
from cgpdg.learning.network.families import Family, Parameters, by_owner
from cgpdg.learning.network.first_pass import FirstPass
from cgpdg.learning.network.regions import Region, linked_families
from cgpdg.tables.coded import Coded

_HELD_CELLS = 1 << 24  # the incomplete rows of a stream stay in memory if they are no more than this


class Expectation:
    """The E step. What can be counted is counted once; only rows with gaps go through inference."""

    def __init__(
        self,
        families: Sequence[Family],
        variables: Mapping[str, Variable],
        source: Source,
        first_pass: FirstPass,
        estimators: Mapping[str, Estimator],
        largest: float,
    ) -> None:
        self._source = source
        self._variables = variables
        self._first_pass = first_pass
        self._estimators = estimators
        gaps = first_pass.profile.gaps
        groups = linked_families(families, dict.fromkeys(name for name in variables if gaps.get(name, 1)))
        # An empty cell with no children and complete parents says nothing, so only the other rows count.
        self._barren = [] if first_pass.has_soft_cells else [group for group in groups if len(group) == 1]
        self.regions = [Region(g, variables, first_pass, largest) for g in groups if len(g) > 1 or not self._barren]
        self._counted = first_pass.seen
        self._held = None
        if self.regions:
            cells = sum(
                len(region.variables) * min(source.n_rows, sum(gaps.get(n, math.inf) for n in region.variables))
                for region in self.regions
            )
            hold = source.in_memory or cells <= _HELD_CELLS
            split = source.sum(partial(_split, self.regions, hold))
            self._counted = by_owner(families, Tally(first_pass.by_child | split["complete"]))
            if hold:
                chunks: list[list[Chunk]] = [split[f"region {i}"] for i in range(len(self.regions))]
                self._held = [[joined(some)] if len(some) > 1 else some for some in chunks]

    def __call__(self, parameters: Parameters) -> Expected:
        """The expected statistics of each owner, and the log likelihood."""
        counted = sum(
            own.log_likelihood(parameters[name], self._counted[name]) for name, own in self._estimators.items()
        )
        total = Expected(self._counted, counted)
        runners = [region.runner(parameters) for region in self.regions]
        if self._held is not None:
            return total + _expected(self.regions, runners, self._held)
        return total + self._source.sum(partial(_of_chunk, self.regions, runners)) if self.regions else total

    def completed(self, parameters: Parameters, coded: Coded, rng: np.random.Generator) -> Coded:
        """Some rows with every gap and hidden variable drawn from its posterior."""
        whole = Coded.blank(coded.n_rows, self._variables)
        for name in (*coded.discrete, *coded.continuous):
            whole.column(name)[:] = coded.column(name)
        for region in self._every_region:
            if len(rows := np.flatnonzero(region.has_gap(coded))):
                draws = region.runner(parameters).draw(region.cut(coded, rows), np.arange(len(rows)), rng)
                for family in region.families:
                    whole.column(family.child)[rows] = draws[family.child]
        return whole

    @cached_property
    def _every_region(self) -> list[Region]:
        return self.regions + [Region(group, self._variables, self._first_pass) for group in self._barren]


def _split(regions: Sequence[Region], hold: bool, coded: Coded, weights: Floats) -> Tally:
    """Each region's statistics in its complete rows, and if they are to be held, its other rows."""
    split = Tally(complete=Tally())
    for i, region in enumerate(regions):
        rows = np.flatnonzero(~region.has_gap(coded))
        split["complete"] |= tally(region.families, region.cut(coded, rows), pad(weights[rows]))
        split[f"region {i}"] = region.incomplete_rows(coded, weights) if hold else []
    return split


def _of_chunk(regions: Sequence[Region], runners: Sequence[Runner], coded: Coded, weights: Floats) -> Expected:
    return _expected(regions, runners, [region.incomplete_rows(coded, weights) for region in regions])


def _expected(regions: Sequence[Region], runners: Sequence[Runner], chunks: Sequence[list[Chunk]]) -> Expected:
    statistics = Tally()
    log_likelihood = 0.0
    for region, runner, some in zip(regions, runners, chunks, strict=True):
        for coded, weights in some:
            found = region.expected(runner, coded, weights)
            if found.log_likelihood == -math.inf:
                row = int(Solver([runner]).answers(coded)[LOG_EVIDENCE].argmin())
                remedy = "If a noisy-MAX is present there with no cause, give it a leak; otherwise correct the row"
                raise impossible_row(coded, row, region.variables, remedy)
            statistics.add(found.statistics.items())
            log_likelihood += found.log_likelihood
    return Expected(statistics, log_likelihood)


def impossible_row(coded: Coded, row: int, variables: Mapping[str, Variable], remedy: str) -> DataError:
    """The error for a row that no parameters could explain."""
    cells = {name: coded.column(name)[row] for name in variables if coded.exact(name)[row]}
    shown = [f"{name}={v.states[x] if isinstance(v := variables[name], Discrete) else x}" for name, x in cells.items()]
    return DataError(f"The row with {listing(shown)} is impossible whatever the parameters are. {remedy}.")
