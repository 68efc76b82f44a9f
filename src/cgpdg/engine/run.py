"""Running the kernels: on all threads in plain arithmetic, then in wide arithmetic for the unsure rows."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.errors import DataError
from cgpdg.core.limits import check_memory
from cgpdg.core.threads import parallel_map
from cgpdg.engine.circuit import Circuit
from cgpdg.engine.copies import Choice, condition_copies
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE, Answers, Counts, infer
from cgpdg.engine.layout import WIDTH, Cells
from cgpdg.engine.paths import follow

_R = TypeVar("_R")

_JOB_COST = 1_000_000  # a few milliseconds. Jobs do not depend on the threads, and so neither do sums
_DRAW_COST = 30  # in edges, for one layer of one path
_CONDITIONING_COST = 20  # in edges, for each number of a block
_LARGE_BUFFER = 1 << 20  # doubles; a smaller one is not worth a check
_CACHE_LINE = 64
_NOTHING = np.empty(0)
_NO_COUNTS = Counts(_NOTHING, _NOTHING, _NOTHING, _NOTHING)


def marginals(circuit: Circuit, cells: Cells, answers: Answers) -> None:
    """Write each row's log evidence and wanted posteriors. An impossible row gets -inf and NaN."""
    program = circuit.program
    n_rows = cells.codes.shape[1]
    out = answers.out[:, answers.offset : answers.offset + n_rows]

    def sweep(cells: Cells, answers: Answers, wide: bool) -> None:
        def job(rows: tuple[int, int], work: Floats) -> None:
            infer(circuit.tables, program, cells, rows, work, answers, _NO_COUNTS)

        list(_jobs(circuit, cells, wide, job))

    sweep(cells, answers, wide=False)
    if (unsure := _unsure(out)) is not None:
        again = np.empty((len(out), len(unsure)))
        sweep(_take(cells, unsure), Answers(answers.slot, again, 0), wide=True)
        if not (again[LOG_EVIDENCE] < np.inf).all():
            raise DataError(
                "A variance passes 1e308, as weights above 1 multiply along a chain of unobserved variables. "
                "Observe some of those, or change their units."
            )
        again[FIRST_ANSWER:, again[LOG_EVIDENCE] == -np.inf] = np.nan
        out[:, unsure] = again


def counts(circuit: Circuit, cells: Cells, row_weights: Floats, centres: Floats) -> tuple[Floats, Counts]:
    """Each row's log evidence, and the expected statistics of the possible rows."""
    tables, program = circuit.tables, circuit.program
    slot = np.full(circuit.n_keys, -1, np.int32)
    edges, moments = np.zeros(len(tables.edges)), np.zeros_like(tables.numbers)

    def sweep(cells: Cells, weights: Floats, wide: bool) -> Floats:
        answers = Answers(slot, np.empty((FIRST_ANSWER, len(weights))), 0)

        def job(rows: tuple[int, int], work: Floats) -> Counts:
            part = Counts(weights, centres, np.zeros_like(edges), np.zeros_like(moments))
            infer(tables, program, cells, rows, work, answers, part)
            return part

        for part in _jobs(circuit, cells, wide, job):
            np.add(edges, part.edges, out=edges)
            np.add(moments, part.moments, out=moments)
        return answers.out

    out = sweep(cells, row_weights, wide=False)
    if (unsure := _unsure(out)) is not None:
        is_first = np.diff(unsure, prepend=-1) > 0
        out[:, unsure] = sweep(_take(cells, unsure), row_weights[unsure] * is_first, wide=True)
    return out[LOG_EVIDENCE], Counts(row_weights, centres, edges, moments)


def paths(circuit: Circuit, cells: Cells, seed: int | None, n_draws: int = 1) -> tuple[Floats, Ints]:
    """Follow a path for each draw and row: at random, or with no seed the likeliest.

    Gives the rows MATCHES and LOG_EVIDENCE (the likeliest path's own, if that is what was followed), and
    `states[part, draw, row]`, which for a block is its copy. An impossible row's states are 0.
    """
    tables, program = circuit.tables, circuit.program
    stream = -1 if seed is None else seed

    def sweep(cells: Cells, wide: bool) -> tuple[Floats, Ints]:
        out = np.empty((FIRST_ANSWER, cells.codes.shape[1]))
        states = np.zeros((len(tables.layers), n_draws, out.shape[1]), np.int32)

        def job(rows: tuple[int, int], work: Floats) -> None:
            follow(tables, program, cells, rows, work, stream, out, states)

        list(_jobs(circuit, cells, wide, job, _DRAW_COST * n_draws * len(tables.layers)))
        return out, states[1:]

    out, states = sweep(cells, wide=False)
    if (unsure := _unsure(out)) is not None:
        stream += stream >= 0
        out[:, unsure], states[..., unsure] = sweep(_take(cells, unsure), wide=True)
    return out, states


def block_posterior(
    circuit: Circuit,
    part: int,
    cells: Cells,
    copies: Ints,
    shocks: Floats | None = None,
    covary: bool = False,
) -> tuple[Floats, Floats, Floats]:
    """A block's means and variances by member and row, under each row's copy, and its spread shocks.

    See `Choice` for `shocks` and `covary`.
    """
    order = circuit.patterns[part].order
    spread = np.empty((0, 0)) if shocks is None else np.ascontiguousarray(shocks[order])
    choice = Choice(part + 1, np.ascontiguousarray(copies, np.int32), spread, covary)
    out = np.empty((2, len(order), len(copies)))
    ranges = _ranges(len(copies), _CONDITIONING_COST * circuit.patterns[part].size)
    list(parallel_map(lambda rows: condition_copies(circuit.tables, cells, rows, choice, out), ranges))
    rank = np.argsort(order)
    return out[0, rank], out[1, rank], spread[rank] if len(spread) else spread


def _ranges(n_rows: int, cost: int) -> list[tuple[int, int]]:
    length = WIDTH * max(1, _JOB_COST // cost)
    return [(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def _jobs(
    circuit: Circuit,
    cells: Cells,
    wide: bool,
    job: Callable[[tuple[int, int], Floats], _R],
    extra_cost: int = 0,
) -> Iterator[_R]:
    """Call `job` on ranges of rows, each time with its thread's work buffer."""
    shape = (circuit.n_slots, 2, WIDTH) if wide else (circuit.n_slots, WIDTH)
    size = circuit.n_slots * WIDTH * (1 + wide)
    n_bytes = 8 * size if size > _LARGE_BUFFER else 0
    if n_bytes:
        check_memory(n_bytes, "Running this graph", "Ask about fewer variables")
    if cells.codes.shape[1] == WIDTH:
        return iter([job((0, WIDTH), aligned(size).reshape(shape))])
    buffers: dict[int, Floats] = {}

    def run(rows: tuple[int, int]) -> _R:
        thread = threading.get_ident()
        if thread not in buffers:
            buffers[thread] = aligned(size).reshape(shape)
        return job(rows, buffers[thread])

    return parallel_map(run, _ranges(cells.codes.shape[1], circuit.cost + extra_cost), n_bytes)


def aligned(size: int) -> Floats:
    """Doubles that begin on a cache line, so that no load straddles two."""
    padded = np.empty(size + _CACHE_LINE // 8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(padded.data)) % _CACHE_LINE // 8
    return padded[skip : skip + size]


def _unsure(out: Floats) -> Ints | None:
    """The rows that plain arithmetic could not settle, with the last repeated to fill a tile."""
    logs = out[LOG_EVIDENCE]
    if not len(logs) or logs[logs.argmax()] < np.inf:  # NaN counts as the largest
        return None
    rows = np.flatnonzero(~(logs < np.inf))
    return np.pad(rows, (0, -len(rows) % WIDTH), "edge")


def _take(cells: Cells, rows: Array) -> Cells:
    return cells._replace(codes=cells.codes.take(rows, axis=1), values=cells.values.take(rows, axis=1))
