"""The score of rows in which every variable is seen. It is the product of the factors, and needs no graph."""

from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.engine.conditioning import TOLERANCE
from cgpdg.engine.elimination.domains import TableProduct
from cgpdg.engine.layout import Cells
from cgpdg.engine.simd.jit import checkpoint, kernel, step

# What a table's numbers are. A regression is an INTERCEPT, a WEIGHT for each regressor, and then its child's STD.
LOG_FACTOR, INTERCEPT, WEIGHT, STD = range(4)

_RUN = 512  # rows that go through a table together


class Terms(NamedTuple):
    """Tables, each with its role, and the continuous variable that a WEIGHT or a STD is of."""

    tables: TableProduct
    roles: Ints
    variables: Ints


@kernel
def add_scores(terms: Terms, cells: Cells, rows: tuple[int, int], matches: Floats, logs: Floats) -> None:
    """Add how many point masses each row meets, and the log of its density or of its hitting those."""
    places = np.empty(_RUN, np.uint64)
    numbers, means, sizes = np.empty(_RUN), np.empty(_RUN), np.empty(_RUN)
    for start in range(rows[0], rows[1], _RUN):
        n = min(_RUN, rows[1] - start)
        own_matches = matches[start:]
        own_logs = logs[start:]
        for f, role in enumerate(terms.roles):
            checkpoint()
            _look_up(terms.tables, f, cells, start, places[:n], numbers)
            if role == LOG_FACTOR:
                for i in range(n):
                    own_logs[i] += numbers[i]
            elif role == INTERCEPT:
                for i in range(n):
                    means[i] = numbers[i]
                    sizes[i] = abs(numbers[i])
            elif role == WEIGHT:
                x = cells.values[cells.column[terms.variables[f]], start:]
                for i in range(n):
                    means[i] += numbers[i] * x[i]
                    sizes[i] += abs(numbers[i] * x[i])
            else:
                x = cells.values[cells.column[terms.variables[f]], start:]
                for i in range(n):
                    gap = x[i] - means[i]
                    is_point = numbers[i] == 0
                    is_hit = is_point & (abs(gap) <= TOLERANCE * (abs(x[i]) + sizes[i]))
                    score = gap / numbers[i]  # which is infinite beside a point mass
                    own_logs[i] -= 0.0 if is_hit else 0.5 * score * score
                    own_matches[i] += is_point


@step
def _look_up(tables: TableProduct, f: int, cells: Cells, start: int, places: Ints, out: Floats) -> None:
    """A table's number in each row from `start` on."""
    values = tables.values[tables.first_value[f] :]
    if tables.first_axis[f] == tables.first_axis[f + 1]:
        only = values[0]
        for i in range(len(places)):  # Numba's own slice assignment is several times slower
            out[i] = only
        return
    for i in range(len(places)):
        places[i] = 0
    for axis in range(tables.first_axis[f], tables.first_axis[f + 1]):
        states = cells.codes[cells.column[tables.axes[axis]], start:]
        stride = np.uint32(tables.strides[axis])
        for i in range(len(places)):
            places[i] += np.uint32(states[i]) * stride
    for i in range(len(places)):
        out[i] = values[places[i]]
