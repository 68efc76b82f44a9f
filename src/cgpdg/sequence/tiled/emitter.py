"""The emissions of a hidden Markov model, applied to coded steps."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints, log_of
from cgpdg.distributions import Categorical, Emission, Gaussian
from cgpdg.distributions.poisson import Poisson
from cgpdg.engine.layout import MISSING, WIDTH
from cgpdg.engine.run import aligned
from cgpdg.sequence.tiled import densities
from cgpdg.sequence.tiled.gaussians import Gaussians
from cgpdg.sequence.tiled.scaled import SMALL
from cgpdg.tables.coded import Coded

if TYPE_CHECKING:
    from cgpdg.sequence.tiled.coded_steps import Steps

GAUSSIANS = ""  # the key of their moments among the totals, which no column can have


class Lookup(NamedTuple):
    """A discrete column's log likelihoods, `table[entries[slot], state]`.

    The table has a row for each value, then for each vague cell, and last for a missing one. A vague cell's
    posterior is `shares[cell, state, value]`.
    """

    entries: Ints
    table: Floats
    shares: Floats

    @classmethod
    def of(cls, coded: Coded, name: str, probabilities: Floats) -> "Lookup":
        index = coded.codes[coded.discrete[name]]
        n_states, n_values = probabilities.shape
        rows = [log_of(probabilities.T)]
        shares = np.empty((0, n_states, n_values))
        if len(coded.soft) and (vague := index < MISSING).any():
            cells, which = np.unique(index[vague], return_inverse=True)
            index = index.copy()
            index[vague] = n_values + which
            joint = coded.soft[(-2 - cells)[:, None, None] + np.arange(n_values)] + rows[0].T
            rows.append(np.logaddexp.reduce(joint, axis=2))
            shares = np.exp(joint - np.where(rows[1] > -np.inf, rows[1], 0.0)[..., None])
        return cls(index, np.ascontiguousarray(np.vstack([*rows, np.zeros(n_states)])), shares)


class Emitter:
    """Gives the steps' log likelihoods by state, and the totals that their posteriors imply."""

    def __init__(
        self, n_states: int, tables: dict[str, Floats], rates: dict[str, Floats], gaussians: Gaussians | None
    ) -> None:
        self.n_states = n_states
        self.tables = tables
        self.rates = rates
        self.gaussians = gaussians
        self.has_point_mass = bool(gaussians and gaussians.block.has_point_mass)
        self._symbols: Floats | None = None
        for table in tables.values():
            if len(tables) == 1 and not (rates or gaussians) and table[table > 0].min() >= SMALL:
                self._symbols = np.ascontiguousarray(np.vstack([table.T, np.ones(n_states)]))

    @classmethod
    def of(cls, n_states: int, emissions: Mapping[str, Emission]) -> "Emitter":
        """The emitter of checked distributions. Each state gets its own copy of what they share."""
        each = np.ones(n_states)
        tables = {name: e.probabilities * each[:, None] for name, e in emissions.items() if isinstance(e, Categorical)}
        rates = {name: e.rate * each for name, e in emissions.items() if isinstance(e, Poisson)}
        normal = {name: e for name, e in emissions.items() if isinstance(e, Gaussian)}
        return cls(n_states, tables, rates, Gaussians(n_states, normal) if normal else None)

    def logs(self, steps: "Steps", out: Floats | None = None, matches: Floats | None = None) -> Floats:
        """The log likelihoods in tiles. A model with point masses also needs `matches`."""
        coded = steps.coded
        logs = self.tiles(coded.codes.shape[1]) if out is None else out
        if self.gaussians:
            self.gaussians.write_logs(coded, logs, logs[:0] if matches is None else matches)
        elif not self.tables:
            logs.fill(0.0)
        for position, (name, probabilities) in enumerate(self.tables.items()):
            lookup = Lookup.of(coded, name, probabilities)
            densities.look_up(lookup.table, lookup.entries, logs, bool(position or self.gaussians))
        for name, rates in self.rates.items():
            densities.add_poisson(rates, log_of(rates), coded.values[coded.continuous[name]], logs)
        for name, table in steps.hints.items():
            densities.look_up(table, coded.codes[coded.discrete[name]], logs, True)
        return logs

    def likelihoods(self, steps: "Steps") -> tuple[Floats, bool]:
        """The likelihoods in tiles, and whether they are logs. One column of plain symbols needs none."""
        if self._symbols is None or steps.hints or len(steps.coded.soft):
            return self.logs(steps), True
        tiles = self.tiles(steps.coded.codes.shape[1])
        densities.look_up(self._symbols, steps.coded.codes[0], tiles, False)
        return tiles, False

    def tiles(self, n_slots: int) -> Floats:
        """Room for a number for each slot and state."""
        return aligned(n_slots * self.n_states).reshape(-1, self.n_states, WIDTH)

    def totals(self, coded: Coded, weights: Floats) -> dict[str, Floats]:
        """By state: each discrete column's counts, each Poisson's weight and sum, and the Gaussians' moments."""
        totals = {}
        for name, probabilities in self.tables.items():
            if not len(coded.soft):  # the cells are then the entries, and no logs are needed
                counts = np.zeros((probabilities.shape[1] + 1, self.n_states))
                densities.count_looked_up(coded.codes[coded.discrete[name]], weights, counts)
                totals[name] = counts[:-1].T
                continue
            lookup = Lookup.of(coded, name, probabilities)
            n_values = probabilities.shape[1]
            counts = np.zeros(lookup.table.shape)
            densities.count_looked_up(lookup.entries, weights, counts)
            totals[name] = counts[:n_values].T + np.einsum("cs,csv->sv", counts[n_values:-1], lookup.shares)
        for name in self.rates:
            values = coded.values[coded.continuous[name]].reshape(-1, WIDTH, 1)
            terms = np.concatenate([values == values, np.fmax(values, 0.0)], axis=2)
            totals[name] = (weights @ terms).sum(axis=0)
        if self.gaussians:
            totals[GAUSSIANS] = self.gaussians.moments(coded, weights)
        return totals
