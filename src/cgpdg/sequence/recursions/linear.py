"""Linear Gaussian variables whose discrete parents are seen."""

import math
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats, Ints, ranges
from cgpdg.core.limits import check_memory, has_room, out_of_memory
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.run import aligned
from cgpdg.sequence.panel import Panel, check_steps
from cgpdg.sequence.recursions.gaussian_block import GaussianBlock
from cgpdg.sequence.recursions.kalman import Ahead, Behind, Estimates, sweep
from cgpdg.sequence.recursions.kalman_across import Maps, sweep_across, write_maps
from cgpdg.sequence.recursions.memo import Memo
from cgpdg.sequence.recursions.part import (
    DECODE,
    DRAW,
    EXPECT,
    FILTER,
    SCORE,
    SMOOTH,
    Gaps,
    NormalTerms,
    Part,
    Request,
    StepFindings,
)
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores
from cgpdg.sequence.template import FOREVER, Template
from cgpdg.tables.coded import padded

_FEW_SLOTS = 1 << 8  # which stay in the cache. A sequence seldom comes back to an older one of its own
_MOST_SLOTS = 1 << 13
_MEMO_NUMBERS = 1 << 24  # only the slots that are used take memory
_SPARE_LINK_NUMBERS = 1 << 20  # for sequences to share
_MANY = 32  # sequences; with fewer, working out each step's matrices costs more than it saves
_NO_PLACES = np.empty(0, np.int64)
_NO_MATRIX = np.empty((0, 0))
_NO_MATRICES = np.empty((0, 0, 0))
_NO_WAY_BACK = Behind(_NO_MATRICES, _NO_PLACES, _NO_MATRIX, Memo.blank(0, 0), _NO_MATRICES, _NO_MATRICES)


class LinearPart(Part):
    """A Kalman filter and smoother, which gives statistics if its block `is_whole`."""

    def __init__(self, template: Template, names: Collection[str], gaps: Gaps, is_whole: bool) -> None:
        self._block = block = GaussianBlock(template, names, gaps, is_whole)
        self._open_places = np.array([block.place(name) for name in block.open], np.int64)
        self._is_shared = not (is_whole or block.axes) and gaps.blank.issuperset(block.open)
        self._is_shared &= template.static.intersection(names) <= gaps.blank  # one that is seen is a point mass
        self._start = np.zeros((1 + block.n, block.n))

    def refit(self, template: Template) -> None:
        self._block.refit(template)

    def run(self, panel: Panel, request: Request, carry: Any = None) -> StepFindings:
        job = SCORE if request.job == DECODE else request.job  # there is no state to choose
        block = self._block
        is_short = len(panel.lengths) >= _MANY and 0 < panel.lengths.max() * _MANY <= panel.coded.n_rows
        if is_short and self._is_shared and job <= SMOOTH and (shared := self._run_across(panel, job)):
            return shared
        out = self._estimates(panel.coded.n_rows, job, request)
        found = self._sweep(panel, job, out, self._start if carry is None else carry)
        if job in (FILTER, SMOOTH):
            found.numbers = {name: partial(_terms, out, i) for i, name in enumerate(block.open)}
        elif job == EXPECT and (found.scores.failures == POSSIBLE).all():
            rows = panel.rows(0, FOREVER)
            found.statistics = block.statistics(
                panel, rows, out.configurations[rows], request.scales[rows], out.means[rows], out.scatter
            )
        elif job == DRAW:
            rows = panel.rows(0, FOREVER)
            for name, means in zip(block.open, out.means.T, strict=True):
                panel.coded.column(name)[rows] = means[rows]
        return found

    def _run_across(self, panel: Panel, job: int) -> StepFindings | None:
        """Sequences that have the same blocks go together, and take their variances from one of each length."""
        block = self._block
        system = block.system
        n_observed = len(system.observed)
        longest = int(panel.lengths.argmax())
        n_steps = int(panel.lengths[longest])
        n_givens = 1 + len(system.regressors) + block.n + n_observed
        shapes = (n_givens, block.size), ((n_observed + block.n) * (job == SMOOTH), block.size + block.n)
        if n_steps * sum(map(math.prod, shapes)) > _MEMO_NUMBERS:
            return None
        maps = Maps(np.empty((n_steps, *shapes[0])), np.empty((n_steps, *shapes[1])), np.empty(n_steps))
        if not write_maps(system, panel.runs, int(panel.origins[longest]), _room(block.block_shape(True)), maps):
            return None
        n_hidden = 0 if job == SCORE else block.size - n_observed
        check_steps(panel.coded.n_rows, 2 * n_hidden, "An answer for")
        means = np.empty((n_hidden, panel.coded.n_rows))
        height = (n_givens + block.size) | 1  # at a power of two, the steps would vie for the same cache lines
        tiles = _room((n_steps + 1, height, WIDTH))
        found = StepFindings(Scores.blank(len(panel.lengths)))
        sweep_across(system, panel.runs, maps, tiles, means, found.scores.log_probs)
        if job != SCORE:
            lengths, sources, kinds = np.unique(panel.lengths, return_index=True, return_inverse=True)
            examples = panel.resized(lengths, sources)
            out = self._estimates(examples.coded.n_rows, job, Request(job))
            self._sweep(examples, job, out, self._start)
            rows = ranges(examples.origins[kinds], panel.lengths) if len(lengths) > 1 else None
            for name, variances in zip(block.open, out.variances.T, strict=True):
                found.numbers[name] = partial(_shared_terms, means[block.place(name) - n_observed], variances, rows)
        return found

    def _estimates(self, n_rows: int, job: int, request: Request) -> Estimates:
        rng = request.rng
        block = self._block
        wanted = _NO_PLACES if job == SCORE else np.arange(block.size) if job == EXPECT else self._open_places
        check_steps(n_rows, 2 * len(wanted) + (block.n_sources + 2 * block.n) * (job >= SMOOTH), "An answer for")
        return Estimates(
            wanted,
            np.empty((n_rows, len(wanted))),
            np.empty((n_rows, len(wanted))) if job in (FILTER, SMOOTH) else _NO_MATRIX,
            np.empty(n_rows, np.int64) if job == EXPECT else _NO_PLACES,
            np.zeros((len(block.system.matrices), block.size, padded(block.size))) if job == EXPECT else _NO_MATRICES,
            request.scales,
            rng.standard_normal((n_rows, block.n + block.n_sources)) if job == DRAW and rng else _NO_MATRIX,
        )

    def _sweep(self, panel: Panel, job: int, out: Estimates, start: Floats) -> StepFindings:
        block = self._block
        is_alone = len(panel.lengths) == 1
        n_rows = int(panel.lengths[0]) if is_alone else panel.coded.n_rows
        shape = block.block_shape(job >= SMOOTH)
        useful = _FEW_SLOTS if is_alone else max(_FEW_SLOTS, 2 * int(panel.lengths.max(initial=0)))
        most = min(2 * n_rows - 1, useful, _MOST_SLOTS, 1 + _MEMO_NUMBERS // math.prod(shape))
        n_slots = 1 << (most | 1).bit_length() - 1
        spreads = _room((n_slots, block.size, padded(block.size))) if job == EXPECT else np.empty((n_slots, 0, 0))
        ahead = Ahead(Memo.blank(n_slots, block.n), _room((n_slots, *shape)), np.empty(n_slots), spreads)
        behind = self._behind(panel, job, n_slots) if job >= SMOOTH else _NO_WAY_BACK
        found = StepFindings(Scores.blank(len(panel.lengths)), start.copy())
        if not sweep(block.system, panel.runs, job, found.carry, ahead, behind, out, found.scores):
            longest = int(panel.lengths.max())
            needed = 8.0 * longest * behind.links[0].size
            going_back = f"Going back through {longest:,} steps of {block.n:,} hidden numbers"
            check_memory(needed, going_back, "Filter them, or split them with by")
            raise out_of_memory()
        return found

    def _behind(self, panel: Panel, job: int, n_slots: int) -> Behind:
        """There is a link for each step of a sequence if memory allows. One that settles needs far fewer."""
        block = self._block
        n = block.n
        longest = int(panel.lengths.max(initial=0))
        shape = n, block.size + 2 * n
        size = max(math.prod(shape), 1)
        n_links = min(panel.coded.n_rows, 2 * longest + _SPARE_LINK_NUMBERS // size)
        while n_links * size > max(_SPARE_LINK_NUMBERS, size) and not has_room(8.0 * n_links * size):
            n_links = longest if n_links > longest else n_links // 2
        links = np.empty(n_links * math.prod(shape) + WIDTH)[:-WIDTH]  # lanes run past the last
        return Behind(
            links.reshape(n_links, *shape),
            np.empty(longest, np.int64),
            np.empty((longest, n)),
            Memo.blank(n_slots, n),
            _room((n_slots, n, padded(n))),
            _room((n_slots, block.size if job == EXPECT else 1, padded(block.size))),
        )


def _room(shape: tuple[int, ...]) -> Floats:
    return aligned(math.prod(shape)).reshape(shape)


def _terms(out: Estimates, i: int) -> NormalTerms:
    return NormalTerms(None, _NO_MATRIX, out.means[:, i], out.variances[:, i])


def _shared_terms(means: Floats, variances: Floats, rows: Ints | None) -> NormalTerms:
    repeated = np.tile(variances, len(means) // len(variances)) if rows is None else variances[rows]
    return NormalTerms(None, _NO_MATRIX, means, repeated)
