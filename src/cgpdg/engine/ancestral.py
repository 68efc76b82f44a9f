"""Drawing a Bayesian network's discrete variables, parents first."""

import numpy as np

from cgpdg.core.arrays import Ints
from cgpdg.engine.elimination.domains import TableProduct
from cgpdg.engine.paths import uniform
from cgpdg.engine.simd.jit import checkpoint, kernel

_RUN = 512  # rows that go through a table together


@kernel
def draw_states(
    cumulative: TableProduct, tables: Ints, sizes: Ints, seed: int, rows: tuple[int, int], states: Ints
) -> None:
    """For each of `tables` in turn, write `states[child, row]`. Their rows hold cumulative probabilities."""
    places, draws = np.empty(_RUN, np.uint32), np.empty(_RUN)
    for start in range(rows[0], rows[1], _RUN):
        n = min(_RUN, rows[1] - start)
        for f in tables:
            checkpoint()
            last = cumulative.first_axis[f + 1] - 1
            child = cumulative.axes[last]
            counter = child * states.shape[1] + start
            out = states[child, start:]
            for i in range(n):
                draws[i] = uniform(seed, counter + i)
                places[i] = out[i] = 0
            for axis in range(cumulative.first_axis[f], last):
                parent, stride = states[cumulative.axes[axis], start:], np.int32(cumulative.strides[axis])
                for i in range(n):
                    places[i] += parent[i] * stride
            for state in range(sizes[child] - 1):
                checkpoint()
                bounds = cumulative.values[cumulative.first_value[f] + state :]
                for i in range(n):
                    out[i] += draws[i] >= bounds[places[i]]
