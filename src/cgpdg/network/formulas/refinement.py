"""Answers on ever finer pieces, placed where the posterior lies, until they settle.

The error of pieces falls with the square of their width, so two levels show it, and most of it is taken off.
"""

import math
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.distributions.expressions.tree import Name, Number, names_in
from cgpdg.network.formulas.cut_network import SLIVER, CutNetwork
from cgpdg.network.formulas.first_grids import FirstGrids, first_grids
from cgpdg.network.formulas.grids import Grid
from cgpdg.network.formulas.histograms import Histogram
from cgpdg.network.formulas.steps import CaseProgram

_LEVELS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_LIGHT_WORK = 2e4  # a first pass this small is better spent on a finer level
_ILL_PLACED = 2.0  # a cell that should be cut into more than this many calls for new grids
_ILL_PLACED_LATER = 2.5  # once levels have been compared or grids have often moved; it grows, so that they stop
_EASY_MOVES = 4
_FRINGE = 1e-7  # of a posterior, at the ends of what its grid spans
_RARE = -25.0  # in nats: rarer evidence may be better explained in the tails that the first grids leave out
_SAFETY = 2.0
_MEMORY = 0.7  # of the change before the last, since errors that are not smooth fall unevenly
_LUCK = 0.03  # two extrapolations may agree by chance, but are not trusted to beat their levels by more than this


class Found(NamedTuple):
    """The answers for one case. An impossible one has no `posteriors`."""

    matches: float
    log_evidence: float
    posteriors: dict[str, Histogram]
    error: float = 0.0
    finer_error: float = 0.0
    """The same, weighted up in the tails, or that of the log evidence if it is larger."""


IMPOSSIBLE = Found(-math.inf, -math.inf, {})


class _Pass(NamedTuple):
    level: int
    log_total: float
    posteriors: dict[str, Histogram]


class Refinement:
    """`check_values` is called if a step has no value in some box, and raises if that can really happen."""

    def __init__(self, program: CaseProgram, targets: Collection[str], check_values: Callable[[], None]) -> None:
        self._program = program
        self._targets = targets
        self._check_values = check_values
        self._first = FirstGrids()
        self._n_densities: int | None = None
        self.next_work = 0.0
        """About what the next pass will cost, in table entries."""
        self.latest: CutNetwork | None = None

    def rounds(self) -> Iterator[Found | None]:
        """Ever better answers. It stops before each costly pass too, with `None`, so that the caller may give up."""
        for far in (False, True):
            self._first = first_grids(self._program, far=far)
            if not (yield from self._rounds_within_reach(far)):
                return
        yield IMPOSSIBLE if self.latest is None else Found(0, 0, {}, math.inf, math.inf)

    def _rounds_within_reach(self, far: bool) -> Generator[Found | None, None, bool]:
        """Returns whether the grids should reach farther."""
        grids = self._first.grids
        posteriors: dict[str, Histogram] = {}
        passes: list[_Pass] = []
        plain: list[Found] = []
        extrapolated: list[Found] = []
        changes: list[Floats] = []
        rank = 0
        moves = 0
        while rank < len(_LEVELS):
            level = _LEVELS[rank]
            network = CutNetwork(self._program, self._first, grids, level, posteriors)
            self.next_work = network.work
            yield None
            if network.has_gaps:
                self._check_values()
            log_total, posteriors = network.posteriors()
            self.latest = network if posteriors else None
            if log_total == -math.inf:
                return True
            if self._n_densities is None:
                self._n_densities = self._count_densities(grids, level, log_total)
            if not far and min(log_total, log_total - network.log_ceiling) - self._log_slivers < _RARE:
                return True
            adapted = {name: grid.adapted(posteriors[name], level) for name, grid in grids.items()}
            demand = max((demand for _, demand in adapted.values()), default=0.0)
            limit = _ILL_PLACED if moves < _EASY_MOVES and not passes else _ILL_PLACED_LATER * (1 + moves / _EASY_MOVES)
            is_placed = network.is_exact or demand <= limit
            if (is_placed or moves > 3) and self._is_at_a_fringe(posteriors):
                return True
            if not is_placed or not (moves or network.is_exact):
                grids = {name: grid for name, (grid, _) in adapted.items()}
                moves += 1
                rank += 2 * (rank == 0 and network.work < _LIGHT_WORK)
                passes = []
                plain = []
                extrapolated = []
                changes = []
                continue
            passes.append(_Pass(level, log_total, posteriors))
            plain.append(self._answers(log_total, posteriors))
            if network.is_exact:
                yield plain[-1]
                return False
            rank += 1
            self.next_work = network.work * (_LEVELS[min(rank, len(_LEVELS) - 1)] / level) ** self._dimension(network)
            if len(passes) > 1:
                onward = 1 / ((level / passes[-2].level) ** 2 - 1)
                extrapolated.append(self._extrapolated(passes[-2], passes[-1], onward))
                errors = (onward + 0.25) * self._distances(*plain[-2:])
                if len(extrapolated) > 1:
                    changes.append(self._distances(*extrapolated[-2:]))
                    change = np.maximum(_SAFETY * changes[-1], _MEMORY * changes[-2:][0])
                    errors = np.clip(change, _LUCK * errors, 2 * errors)
                error, finer_error = np.maximum(errors, network.lost_atom).tolist()
                yield extrapolated[-1]._replace(error=error, finer_error=finer_error)
            else:
                yield None
        return False

    @property
    def _log_slivers(self) -> float:
        return (self._n_densities or 0) * math.log(SLIVER)

    def _extrapolated(self, coarse: _Pass, fine: _Pass, onward: float) -> Found:
        sources = {
            source for name in self._targets for source in names_in(self._program.meanings.get(name, Name(name)))
        }
        posteriors = {name: fine.posteriors[name].extrapolated(coarse.posteriors[name], onward) for name in sources}
        return self._answers(fine.log_total + onward * (fine.log_total - coarse.log_total), posteriors)

    def _answers(self, log_total: float, posteriors: dict[str, Histogram]) -> Found:
        program = self._program
        found = {}
        for name in self._targets:
            match program.meanings.get(name, Name(name)):
                case Number(value):
                    found[name] = Histogram.of_points(np.array([value]), np.ones(1))
                case Name(source):
                    found[name] = posteriors[source].finished()
                case function:
                    (source,) = names_in(function)
                    found[name] = posteriors[source].finished().through(function, source, self._first.turns[name])
        n_densities = self._n_densities or 0
        n_drawn = sum(
            name not in program.whole and all(step.law for step in program.steps[name]) for name in program.seen
        )
        return Found(program.n_numbers - n_drawn - n_densities, log_total - self._log_slivers, found)

    def _distances(self, coarse: Found, fine: Found) -> Floats:
        evidence = abs(fine.log_evidence - coarse.log_evidence)
        gaps = [fine.posteriors[name].distance(coarse.posteriors[name]) for name in self._targets]
        return np.max([*gaps, (0.0 if gaps else evidence, evidence)], axis=0)  # type: ignore[no-any-return]

    def _count_densities(self, grids: Mapping[str, Grid], level: int, log_total: float) -> int:
        """How many slivers the evidence's probability has as factors, from how it moves with their width."""
        program = self._program
        if not program.seen_functions:
            return 0
        narrower = CutNetwork(program, self._first, grids, level, {}, SLIVER / math.e)
        return round(log_total - narrower.posteriors()[0])

    def _is_at_a_fringe(self, posteriors: dict[str, Histogram]) -> bool:
        for name, (low, high) in self._first.fringes.items():
            posterior = posteriors[name]
            cells = (posterior.edges[1:] <= low) | (posterior.edges[:-1] >= high)
            if posterior.masses[cells].sum() > _FRINGE:
                return True
        return False

    @staticmethod
    def _dimension(network: CutNetwork) -> float:
        """About how many variables' cells the largest tables span."""
        sizes = [pieces.size for pieces in network.pieces.values() if pieces.has_width]
        return min(max(math.log(network.work / len(sizes) + 1) / math.log(max(np.median(sizes), 2)), 1.0), 5.0)
