"""One case of a network that no exact way answers."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from cgpdg.core.accuracy import TOLERANCE
from cgpdg.core.arrays import Array
from cgpdg.core.errors import TooLargeError, listing
from cgpdg.core.variables import Discrete, Variable
from cgpdg.network.formulas.cut_network import CutNetwork
from cgpdg.network.formulas.draws import drawn
from cgpdg.network.formulas.forms import can_fail
from cgpdg.network.formulas.lowering import lowered
from cgpdg.network.formulas.refinement import Found, Refinement
from cgpdg.network.formulas.simulation import simulated
from cgpdg.network.sampling import draw_forward
from cgpdg.tables.coded import Coded

# Work is in table entries, of which a second does some tens of millions.
_SLIGHT_WORK = 2e7  # up to this, the tails and the evidence are refined too
_MODEST_WORK = 6e7  # past this, simulation is tried first
_MOST_WORK = 6e8
_MOST_TRIALS = 1 << 20  # of whether a formula always has a value
_REMEDY = "observe more of the variables that the formulas use, or ask about fewer"


class IntegratedCase:
    """`distributions` are those of the evidence, the targets and their ancestors, parents first."""

    def __init__(
        self, variables: Mapping[str, Variable], distributions: Mapping[str, Any], case: Coded, targets: Collection[str]
    ) -> None:
        self._variables = variables
        self._distributions = distributions
        self._case = case
        self._targets = targets
        self._tolerance = case.accuracy.tolerance
        self._program = lowered(variables, distributions, case)
        self._pieces: CutNetwork | None = None

    def answers(self) -> Found:
        """To the case's tolerance, or else an error."""
        found = self._best()
        self._case.accuracy.record(found.error, f"Integrating over {listing(self._unseen(), 6)}", _REMEDY)
        return found

    def draws(self, log_evidence: float, n: int, rng: np.random.Generator) -> dict[str, Array]:
        """Of the targets, after `answers`."""
        values = drawn(self._program, log_evidence, self._pieces, self._targets, n, rng)
        return {
            name: own.astype(np.int32) if isinstance(self._variables[name], Discrete) else own
            for name, own in values.items()
        }

    def _best(self) -> Found:
        check_values = cache(self._check_values)
        if any(map(can_fail, self._program.meanings.values())):  # these have no table that would show it
            check_values()
        refinement = Refinement(self._program, self._targets, check_values)
        best = Found(0, 0, {}, math.inf, math.inf)
        n_states = {
            name: len(v.states) if isinstance(v := self._variables[name], Discrete) else 0 for name in self._targets
        }
        simulation = cache(lambda: check_values() or simulated(self._program, n_states, self._tolerance))
        spent = 0.0
        with suppress(TooLargeError):
            for found in refinement.rounds():
                if found and (found.error <= self._tolerance or found.error < best.error):
                    best = found
                    self._pieces = refinement.latest
                work = refinement.next_work
                spent += work / 2  # it is told of each pass twice
                if best.error <= self._tolerance and (
                    best.finer_error <= max(self._tolerance, TOLERANCE) or work > _SLIGHT_WORK
                ):
                    return best
                if (
                    work > _MODEST_WORK
                    and best.error > 2 * self._tolerance
                    and (points := simulation())
                    and points.error <= self._tolerance
                ):
                    self._pieces = None
                    return points
                if spent + work / 2 > _MOST_WORK:
                    break
        if best.error > self._tolerance and (points := simulation()) and points.error < best.error:
            self._pieces = None
            return points
        return best

    def _check_values(self) -> None:
        """Draw enough cases that a formula which lacks a value often enough to matter raises its error."""
        n = min(int(20 / self._tolerance), _MOST_TRIALS)
        seen = {name: self._case.column(name) for name in (*self._case.discrete, *self._case.continuous)}
        seen = {
            name: cell for name, cell in seen.items() if (cell >= 0 if name in self._case.discrete else cell == cell)
        }
        rng = np.random.default_rng(0)
        columns: dict[str, Array] = {}
        for name in self._distributions:
            columns = draw_forward(self._variables, self._distributions, [name], n, rng, columns)
            if name in seen:
                columns[name] = seen[name].repeat(n)

    def _unseen(self) -> list[str]:
        return [name for name in self._program.meanings if name not in self._program.seen]
