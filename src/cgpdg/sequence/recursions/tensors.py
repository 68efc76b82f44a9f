"""The tensors of one step: their layout, and the passes up and down the tree of products.

An axis has all its states where the cell is not seen, and one where it is, so a step costs only what it leaves open.

    up:    product(own) = Σ over the summed axes of left × right
    down:  posterior(left) = Σ posterior(product) × left × right / product, and likewise for the right
"""

import math
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import checkpoint, inlined, step
from cgpdg.sequence.panel import Runs
from cgpdg.sequence.recursions.contraction import END, KIND, LEFT, OWN, PRODUCT, RIGHT, SUMMED, StepProgram

PLAIN, IN_LOGS, MAXIMISING = range(3)
START, SIZE, LIST, BLOCK, BLOCKS, TERMS, BASE, CHOSEN = range(8)

_LONGEST_BLOCK = 128  # its lists of offsets stay in the nearest cache


class TensorLayout(NamedTuple):
    """The step at hand. Each axis has an extent and a code, and each tensor has `places`.

    A leaf's list has the offset of each entry in its source. A product runs in blocks of its last axes, and lists the
    offsets in its left and in its right child: within a block, and then of each term of each block.
    """

    extents: Ints
    codes: Ints
    strides: Ints
    places: Ints
    lists: Ints
    values: Floats
    posteriors: Floats


@inlined
def read_cells(program: StepProgram, runs: Runs, row: int, t: int, layout: TensorLayout) -> bool:
    """Set the axes by a row's cells. Gives whether any extent has changed."""
    has_changed = False
    for a in range(len(program.axes)):
        lag = program.axes[a, 1]
        code = runs.codes[program.axes[a, 0], row - lag] if lag <= t else 0
        extent = program.axes[a, 2] if code < 0 else 1
        has_changed |= extent != layout.extents[a]
        layout.extents[a] = extent
        layout.codes[a] = max(code, 0)
    return has_changed


@step
def lay_out(program: StepProgram, first: int, last: int, layout: TensorLayout) -> float:
    """Place a stage's tensors. Gives the room that they need, and has done nothing of use if that is too much."""
    n_values = 0.0
    n_listed = 0.0
    for k in range(first, last):
        tensor = program.tensors[k]
        size = _size(program, tensor[OWN], tensor[END], layout)
        terms = _size(program, tensor[SUMMED], tensor[OWN], layout)
        split = tensor[END]
        block = 1
        while split > tensor[OWN] and (
            block == 1 or block * layout.extents[program.scopes[split - 1, 0]] <= _LONGEST_BLOCK
        ):
            split -= 1
            block *= layout.extents[program.scopes[split, 0]]
        outer = terms * size / block
        own_list = 2 * (block + outer) if tensor[KIND] == PRODUCT else size
        if max(n_values + size, n_listed + own_list) + WIDTH <= len(layout.values):
            place = layout.places[k]
            place[START] = n_values
            place[SIZE] = size
            place[LIST] = n_listed
            place[BLOCK] = block
            place[BLOCKS] = size / block
            place[TERMS] = terms
            _list(program, k, split, layout)
        n_values += size
        n_listed += own_list
    return max(n_values, n_listed) + WIDTH  # lanes may run past the last tensor


@inlined
def _size(program: StepProgram, first: int, last: int, layout: TensorLayout) -> float:
    size = 1.0
    for i in range(first, last):
        size *= layout.extents[program.scopes[i, 0]]
    return size


@inlined
def _list(program: StepProgram, k: int, split: int, layout: TensorLayout) -> None:
    tensor = program.tensors[k]
    place = layout.places[k]
    if tensor[KIND] != PRODUCT:
        for i in range(tensor[OWN], tensor[END]):
            layout.strides[program.scopes[i, 0]] = program.scopes[i, 1]
        _expand(program, tensor[OWN], tensor[END], layout, place[LIST])
        return
    outer = place[TERMS] * place[BLOCKS]
    for side in range(2):
        child = program.tensors[tensor[LEFT + side]]
        for i in range(tensor[SUMMED], tensor[END]):
            layout.strides[program.scopes[i, 0]] = 0
        stride = 1
        for i in range(child[END] - 1, child[OWN] - 1, -1):
            layout.strides[program.scopes[i, 0]] = stride
            stride *= layout.extents[program.scopes[i, 0]]
        _expand(program, split, tensor[END], layout, place[LIST] + side * place[BLOCK])
        _expand(program, tensor[SUMMED], split, layout, place[LIST] + 2 * place[BLOCK] + side * outer)


@step
def _expand(program: StepProgram, first: int, last: int, layout: TensorLayout, at: int) -> None:
    """List the offset of each configuration of some axes, the last of which changes fastest."""
    lists = layout.lists
    lists[at] = 0
    done = 1
    for i in range(last - 1, first - 1, -1):
        axis = program.scopes[i, 0]
        for state in range(1, layout.extents[axis]):
            for j in range(done):
                lists[at + state * done + j] = lists[at + j] + np.uint32(state * layout.strides[axis])
        done *= layout.extents[axis]


class _Loops(NamedTuple):
    """A product's place and its children's. They are unsigned, which spares each index a test."""

    start: np.uint64
    left: np.uint64
    right: np.uint64
    listed: np.uint64
    block: np.uint64
    n_blocks: np.uint64
    n_terms: np.uint64


@inlined
def _loops(program: StepProgram, k: int, layout: TensorLayout) -> _Loops:
    places = layout.places
    return _Loops(
        np.uint64(places[k, START]),
        np.uint64(places[program.tensors[k, LEFT], START]),
        np.uint64(places[program.tensors[k, RIGHT], START]),
        np.uint64(places[k, LIST]),
        np.uint64(places[k, BLOCK]),
        np.uint64(places[k, BLOCKS]),
        np.uint64(places[k, TERMS]),
    )


@inlined
def _heads(loops: _Loops, lists: Ints, term: int, b: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Where a block of a product begins, and where one of its terms does in the left and in the right."""
    at = loops.listed + loops.block + loops.block + np.uint64(term) * loops.n_blocks + np.uint64(b)
    own = loops.start + np.uint64(b) * loops.block
    return own, loops.left + lists[at], loops.right + lists[at + loops.n_terms * loops.n_blocks]


@inlined
def _entry(loops: _Loops, lists: Ints, heads: tuple[np.uint64, ...], i: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """The same for entry i of the block."""
    at = loops.listed + np.uint64(i)
    return heads[0] + np.uint64(i), heads[1] + lists[at], heads[2] + lists[at + loops.block]


@inlined
def multiply(program: StepProgram, k: int, layout: TensorLayout, mode: int) -> None:
    """Compute a product from its children."""
    values = layout.values
    lists = layout.lists
    loops = _loops(program, k, layout)
    for b in range(loops.n_blocks):
        checkpoint()
        for term in range(loops.n_terms):
            heads = _heads(loops, lists, term, b)
            if mode != PLAIN:
                for i in range(loops.block):
                    own, left, right = _entry(loops, lists, heads, i)
                    values[own] = max(values[own] if term else -math.inf, values[left] + values[right])
            elif term:
                for i in range(loops.block):
                    own, left, right = _entry(loops, lists, heads, i)
                    values[own] += values[left] * values[right]
            else:
                for i in range(loops.block):
                    own, left, right = _entry(loops, lists, heads, i)
                    values[own] = values[left] * values[right]
        # So far each entry has the log of its largest term.
        for i in range(loops.block if mode == IN_LOGS and loops.n_terms > 1 else np.uint64(0)):
            total = 0.0
            for term in range(loops.n_terms):
                own, left, right = _entry(loops, lists, _heads(loops, lists, term, b), i)
                total += _share(values, own, left, right, mode)
            values[loops.start + np.uint64(b) * loops.block + np.uint64(i)] += math.log(total)


@inlined
def _share(values: Floats, own: np.uint64, left: np.uint64, right: np.uint64, mode: int) -> float:
    """One term's share of an entry of a product."""
    if mode == PLAIN:
        return float(values[left] * values[right] / values[own]) if values[own] > 0.0 else 0.0
    return math.exp(values[left] + values[right] - values[own]) if values[own] > -math.inf else 0.0


@inlined
def distribute(program: StepProgram, k: int, layout: TensorLayout, mode: int) -> None:
    """Add a product's posterior to those of its children. That spends it."""
    values = layout.values
    posteriors = layout.posteriors
    lists = layout.lists
    loops = _loops(program, k, layout)
    is_sum = loops.n_terms > 1
    for at in range(
        loops.start, loops.start + loops.block * loops.n_blocks if is_sum and mode == PLAIN else loops.start
    ):
        posteriors[at] = posteriors[at] / values[at] if values[at] > 0.0 else 0.0
    for b in range(loops.n_blocks):
        checkpoint()
        for term in range(loops.n_terms):
            heads = _heads(loops, lists, term, b)
            for i in range(loops.block):
                own, left, right = _entry(loops, lists, heads, i)
                flow = posteriors[own]
                if is_sum:
                    flow *= values[left] * values[right] if mode == PLAIN else _share(values, own, left, right, mode)
                posteriors[left] += flow
                posteriors[right] += flow


@inlined
def choose(program: StepProgram, k: int, layout: TensorLayout, mode: int, uniform: float) -> None:
    """Given a product's chosen entry, choose its children's: by the largest term, or else by a draw."""
    tensor = program.tensors[k]
    place = layout.places[k]
    loops = _loops(program, k, layout)
    best = 0.0
    for term in range(place[TERMS]):
        heads = _heads(loops, layout.lists, term, place[CHOSEN] // place[BLOCK])
        own, left, right = _entry(loops, layout.lists, heads, place[CHOSEN] % place[BLOCK])
        share = _share(layout.values, own, left, right, mode)
        if share > best and (mode == MAXIMISING or uniform >= 0.0):
            layout.places[tensor[LEFT], CHOSEN] = np.int64(left) - layout.places[tensor[LEFT], START]
            layout.places[tensor[RIGHT], CHOSEN] = np.int64(right) - layout.places[tensor[RIGHT], START]
            best = share if mode == MAXIMISING else 0.0
        uniform -= share
