"""The shapes that a member may take, and how many members a table gets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from cgpdg.core.variables import Discrete, Variable

WIDEST_BLOCK = 40
_MOST_LINKED_STATES = 40  # a link costs their square
_ALWAYS_AFFORDABLE = 6  # hidden states, however wide the table
_SMALL_TABLE = 5000  # rows
_FEWEST_FACTORED = 30  # discrete columns, of which fewer do not show their factors
_ROWS_A_FACTORED_CLASS = 8
_MOST_FACTORED_CLASSES = 1000

# Averaging members takes away noise, of which a longer table has less.
_FEWEST_MEMBERS = 8
_MOST_MEMBERS = 12
_LONG_TABLE = 100_000  # rows, from which there are only the fewest

# Work is counted in the engine's edges, never timed, so that every machine learns the same model.
_WORK_A_PART = 250_000  # to lay out and update one layer or block
_WORK_A_ROW = 50_000  # that one member may spend in a pass
_WORK_A_TABLE = 5e7  # more for the whole pass, so that a short table is not held back
_FACTORED_WORK_A_ROW = 200_000
_MOST_FACTORED_WORK = 1000  # for one state, since more leaves too few classes
_BUDGET_A_COLUMN = 1e7  # for a pass of all members
_BUDGET_A_CELL = 1e4


@dataclass(frozen=True)
class Shape:
    """The shape of a member."""

    merged: float
    """The share of the tree's links, strongest first, whose two ends share a hidden variable."""
    size: int
    """How many states each hidden variable has."""
    caution: float = 1.0
    """The factor on its smoothing."""
    is_factored: bool = False
    """Whether its classes shrink toward a few common factors, and not toward their neighbours."""
    is_nested: bool = False
    """Whether the columns that describe a group of rows have a place of their own."""

    @property
    def is_plain(self) -> bool:
        """Whether it is one Gaussian, which is barely smoothed. A few rows on a line can show no more than that."""
        return self.size == 1

    @property
    def can_nest(self) -> bool:
        return not (self.is_plain or self.is_factored)


def shapes_for(variables: Mapping[str, Variable], n_rows: float) -> list[Shape]:
    """The shapes worth trying, the safest first. Hidden variables grow with the rows, as far as work allows."""
    classes = math.sqrt(n_rows)  # a lone hidden variable has a parameter for each state and column
    links = n_rows ** (1 / 3)  # linked ones have one for each pair of states
    other = links / 2 if n_rows < _SMALL_TABLE else links * 1.6
    wanted = [(1, classes / 2), (0, links), (0.6, 1.5 * links), (1, 2 * classes), (0, other), (1, links / 2.5)]

    def capped(merged: float, size: float) -> Shape:
        work_a_row = _WORK_A_ROW + _WORK_A_TABLE / n_rows
        affordable = max(_ALWAYS_AFFORDABLE, work_a_row / _work_a_state(variables, merged))
        most = min(affordable, math.inf if merged == 1 else _MOST_LINKED_STATES)
        return Shape(merged, round(max(2, min(size, most))))

    n_continuous = sum(not isinstance(variable, Discrete) for variable in variables.values())
    plain = [Shape(1, 1)] if n_continuous > 1 and n_rows < _SMALL_TABLE else []
    return [*dict.fromkeys(capped(*shape) for shape in wanted), *plain, *_factored(variables, n_rows)]


def _factored(variables: Mapping[str, Variable], n_rows: float) -> list[Shape]:
    work = _work_a_state(variables, 0)
    n_discrete = sum(isinstance(variable, Discrete) for variable in variables.values())
    size = round(max(2, min(n_rows / _ROWS_A_FACTORED_CLASS, _FACTORED_WORK_A_ROW / work, _MOST_FACTORED_CLASSES)))
    return [Shape(1, size, is_factored=True)] if n_discrete >= _FEWEST_FACTORED and work <= _MOST_FACTORED_WORK else []


def affordable_members(variables: Mapping[str, Variable], n_rows: int, shares: Mapping[Shape, float]) -> int:
    """As many members as fit in a budget that grows with the table's cells."""
    work = 0.0
    for shape, share in shares.items():
        places = 1 + (1 - shape.merged) * (len(variables) - 1)
        a_row = shape.size * (_work_a_state(variables, shape.merged) + (places - 1) * shape.size)
        work += share * (n_rows * a_row + _WORK_A_PART * (places + len(variables)))
    budget = len(variables) * (_BUDGET_A_COLUMN + _BUDGET_A_CELL * n_rows)
    most = _MOST_MEMBERS if n_rows < _LONG_TABLE else _FEWEST_MEMBERS
    return round(min(max(budget / work, _FEWEST_MEMBERS), most))


def _work_a_state(variables: Mapping[str, Variable], merged: float) -> float:
    """The work of one row under one state of every hidden variable."""
    states = [len(variable.states) for variable in variables.values() if isinstance(variable, Discrete)]
    n_continuous = len(variables) - len(states)
    width = min(max(merged * n_continuous, 1), WIDEST_BLOCK)
    return sum(states) + n_continuous * (30 + 3 * width + 0.4 * width**2)
