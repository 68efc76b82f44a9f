"""Where the steps of sequences stand in tiles of 16 *slots*.

Arrays over steps and states have the shape (tiles, states, 16). A long sequence runs *along* the lanes, 16
steps to a tile. Sixteen sequences of like length run *across* them, one step of each to a tile.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel

LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)

_BATCH_NUMBERS = 1 << 18  # a batch stays near the cache, and still outweighs the calls that run it
_GROUP_NUMBERS = 1 << 22  # longer sequences go one by one, so that memory holds one and not 16
_LEAST_FILL = 0.5


class Tracks(NamedTuple):
    """A batch. Step t of its sequence s is row `origins[s] + t`, and has slot `firsts[s] + t * stride`."""

    sequences: Ints
    origins: Ints
    lengths: Ints
    firsts: Ints
    stride: int
    n_slots: int

    def only(self, chosen: Array) -> "Tracks":
        """The same layout, in which the other sequences have no steps."""
        return self._replace(lengths=self.lengths * chosen)


def plan(origins: Ints, lengths: Ints, n_states: int) -> list[Tracks]:
    """Batches that hold every sequence."""
    if len(lengths) == 1:
        return [single(int(lengths[0]), int(origins[0]))]
    by_length = np.argsort(-lengths, kind="stable")
    grouped = len(lengths) - len(lengths) % WIDTH
    groups = by_length[:grouped].reshape(-1, WIDTH)
    spans = lengths[groups[:, 0]] * WIDTH
    full = (lengths[groups].sum(axis=1) >= _LEAST_FILL * spans) & (spans * n_states <= _GROUP_NUMBERS)
    singles = np.concatenate([groups[~full].ravel(), by_length[grouped:]])

    def batches(members: Ints, slots: Ints) -> Iterator[Tracks]:
        stride = members.shape[1]
        firsts = np.cumsum(slots) - slots
        cuts = np.flatnonzero(np.diff(firsts * n_states // _BATCH_NUMBERS, prepend=-1)).tolist()
        for a, b in zip(cuts, [*cuts[1:], len(slots)], strict=False):
            chosen = members[a:b].ravel()
            places = (firsts[a:b, None] - firsts[a] + np.arange(stride)).ravel()
            yield Tracks(chosen, origins[chosen], lengths[chosen], places, stride, int(slots[a:b].sum()))

    return [*batches(groups[full], spans[full]), *batches(singles[:, None], -(-lengths[singles] // WIDTH) * WIDTH)]


def single(length: int, origin: int = 0) -> Tracks:
    """A batch of one sequence."""
    zero = np.zeros(1, np.int64)
    return Tracks(zero, zero + origin, np.array([length], np.int64), zero, 1, length + -length % WIDTH)


@inlined
def locate(tracks: Tracks, s: Any, t: int) -> tuple[Any, Any]:
    """The tile and the lane of a step. They are unsigned, which spares each index a test."""
    slot = np.uint64(tracks.firsts[s] + t * tracks.stride)
    return slot // np.uint64(WIDTH), slot % np.uint64(WIDTH)


@kernel
def to_slots(tracks: Tracks, by_row: Array, by_slot: Array) -> None:
    """Copy cells, of which each array has a row for each column of the table."""
    for column in range(len(by_row)):
        for s in range(len(tracks.lengths)):
            checkpoint()
            origin = tracks.origins[s]
            first = tracks.firsts[s]
            for t in range(tracks.lengths[s]):
                by_slot[column, np.uint64(first + t * tracks.stride)] = by_row[column, np.uint64(origin + t)]


@kernel
def to_rows(tracks: Tracks, tiles: Floats, by_row: Floats) -> None:
    """Copy a number for each step and state into `by_row[row, state]`."""
    for s in range(len(tracks.lengths)):
        for t in range(tracks.lengths[s]):
            checkpoint()
            tile, lane = locate(tracks, s, t)
            row = np.uint64(tracks.origins[s] + t)
            for i in range(tiles.shape[1]):
                by_row[row, i] = tiles[tile, i, lane]
