"""Named parameters go to a circuit's edges and copies, and expected statistics come back the same way.

A parameter is a table, `probabilities[configuration, state]`, whose statistics are counts of the same shape; or a
`Regression`, whose statistics are `Moments`. One name in several links is a tied parameter, and its statistics add.
The graph must not be merged: nodes that are equal now may not be after a step.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.tally import Tally
from cgpdg.distributions.gaussian_algebra import Moments, Regression
from cgpdg.engine.circuit import Circuit, Pattern
from cgpdg.engine.flat import Flat
from cgpdg.engine.parts import Block, Layer, Part
from cgpdg.engine.statistics import Statistics
from cgpdg.inference.runner import Runner
from cgpdg.tables.coded import Coded

Numbers = Mapping[Any, Any]
"""A table or a regression for each name."""


class TableLink(NamedTuple):
    """A table is a factor of a layer's weights. `cells[node, state]` is a position in the flattened table."""

    name: str
    shape: tuple[int, int]
    part: int
    cells: Ints


class RegressionLink(NamedTuple):
    """A regression sets one member of a block, and its `arcs`. Or several: its intercepts and stds then have columns.

    Its moments are of the members in `measured`. `configurations` has each copy's, unless each copy is its own.
    """

    name: str
    part: int
    members: int | list[int]
    arcs: list[int]
    measured: list[int]
    configurations: Ints | None = None
    n_configurations: int = 0


@dataclass(frozen=True)
class Expected:
    """The expected statistics of each name over some rows, and those rows' log likelihood."""

    statistics: Tally
    log_likelihood: float

    def __add__(self, other: "Expected") -> "Expected":
        return Expected(self.statistics + other.statistics, self.log_likelihood + other.log_likelihood)

    def __mul__(self, factor: float) -> "Expected":
        scaled = Tally({name: statistics * factor for name, statistics in self.statistics.items()})
        return Expected(scaled, self.log_likelihood * factor)


class ParameterMap:
    """A graph's structure, and where each parameter goes in it. The arguments before the links are a `Circuit`'s.

    A cell weighs the product of the tables that are linked to it. Members with no link keep their block's numbers.
    """

    def __init__(
        self,
        ids: Mapping[str, int],
        flat: Flat,
        variables: Ints,
        blocks: Mapping[int, Block],
        tables: Sequence[TableLink],
        regressions: Sequence[RegressionLink],
    ) -> None:
        self.tables = tables
        self.regressions = regressions
        self._ids = ids
        self._flat = flat._replace(first_value=(flat.nodes * flat.states).cumsum() - flat.nodes * flat.states)
        self._variables = variables
        self._blocks = blocks
        patterns = {part: Pattern.of(block) for part, block in blocks.items()}
        self._places = [patterns[link.part].moment_places(link.measured) for link in regressions]
        self._circuit: Circuit | None = None

    def runner(self, numbers: Numbers) -> Runner:
        """The graph with these parameters.

        The circuit is laid out for the first ones, without their zeros, since EM keeps those. If later ones need a
        dropped edge, it is laid out once more, with every edge.
        """
        weights = self._weights(numbers)
        if self._circuit is None:
            self._circuit = self._laid_out(weights)
        elif not self._circuit.has_edges_for(weights):
            self._circuit = self._laid_out(np.ones_like(weights))
        return Runner(self._ids, self._circuit.with_numbers(weights, self.blocks(numbers)))

    def expected(self, runner: Runner, coded: Coded, row_weights: Floats) -> Expected:
        """One E step, on a graph that `runner` gave. An impossible row makes the log likelihood -inf."""
        # Moments that are taken about each copy's own means keep their digits.
        centres = {part: block.means() for part, block in runner.circuit.blocks.items()}
        flows = Statistics.of(runner.circuit, runner.cells(coded), row_weights, centres)
        found: list[tuple[str, Any]] = [
            (name, np.bincount(cells.ravel(), flows.counts(part).ravel(), shape[0] * shape[1]).reshape(shape))
            for name, shape, part, cells in self.tables
        ]
        for link, places in zip(self.regressions, self._places, strict=True):
            moments = Moments.about(flows.counts(link.part), *flows.sums_at(link.part, *places))
            if link.configurations is not None:
                moments = moments.pooled(link.configurations, link.n_configurations)
            found.append((link.name, moments))
        statistics = Tally()
        statistics.add(found)
        return Expected(statistics, flows.log_likelihood)

    def blocks(self, numbers: Numbers) -> dict[int, Block]:
        """The blocks with these parameters."""
        blocks = {
            part: replace(old, intercepts=old.intercepts.copy(), weights=old.weights.copy(), stds=old.stds.copy())
            for part, old in self._blocks.items()
        }
        for link in self.regressions:
            intercepts, weights, stds = numbers[link.name]
            copies = slice(None) if link.configurations is None else link.configurations
            block = blocks[link.part]
            block.intercepts[:, link.members] = intercepts[copies]
            block.weights[:, link.arcs] = weights[copies]
            block.stds[:, link.members] = stds[copies]
        return blocks

    def _weights(self, numbers: Numbers) -> Floats:
        firsts = self._flat.first_value.tolist()
        weights = np.ones(self._flat.nodes @ self._flat.states)
        for name, _, part, cells in self.tables:
            weights[firsts[part + 1] :][: cells.size] *= numbers[name].take(cells.ravel())
        return weights

    def _laid_out(self, weights: Floats) -> Circuit:
        return Circuit(self._flat._replace(values=weights), self._variables, self._blocks, len(self._ids))


class GraphParameters(ParameterMap):
    """A decision graph's own parameters, by the names of its variables. Each node is a configuration.

    With `whole_blocks`, each block is one parameter under its first member's name, and has the moments of all its
    members. Each must then regress on all those before it.
    """

    def __init__(self, names: Sequence[str], parts: Sequence[Part], whole_blocks: bool = False) -> None:
        self.first_parts = parts
        self.measured: dict[str, list[str]] = {}
        """For each regression, the variables of its moments."""
        flat = Flat.of(parts)
        blocks = {i: part for i, part in enumerate(parts) if isinstance(part, Block)}
        variables = np.array([part.variables[0] for part in parts])
        tables = []
        regressions = []
        for i, first in enumerate(variables.tolist()):
            if i not in blocks:
                table = flat.table(i + 1)
                tables.append(TableLink(names[first], table.shape, i, np.arange(table.size).reshape(table.shape)))
            elif whole_blocks:
                members = list(range(len(blocks[i].variables)))
                regressions.append(RegressionLink(names[first], i, members, list(range(len(blocks[i].arcs))), members))
            else:
                for j, arcs in enumerate(blocks[i].own_arcs()):
                    measured = [j, *blocks[i].arcs[arcs, 1].tolist()]
                    regressions.append(RegressionLink(names[blocks[i].variables[j]], i, j, arcs, measured))
        for link in regressions:
            self.measured[link.name] = [names[blocks[link.part].variables[j]] for j in link.measured]
        super().__init__({name: i for i, name in enumerate(names)}, flat, variables, blocks, tables, regressions)

    def given(self) -> dict[str, Any]:
        """The parameters that the parts came with."""
        numbers: dict[str, Any] = {link.name: self._flat.table(link.part + 1) for link in self.tables}
        for link in self.regressions:
            old = self._blocks[link.part]
            own = old.intercepts[:, link.members], old.weights[:, link.arcs], old.stds[:, link.members]
            numbers[link.name] = Regression(*own)
        return numbers

    def given_means(self) -> dict[str, Floats]:
        """The mean of each regression's variable at each of its nodes, under those parameters."""
        means = {part: block.means() for part, block in self._blocks.items()}
        return {link.name: means[link.part][:, link.members] for link in self.regressions}

    def parts(self, numbers: Numbers) -> list[Part]:
        """The graph with these parameters."""
        parts: dict[int, Part] = {**self.blocks(numbers)}
        for name, _, i, _ in self.tables:
            old = self.first_parts[i]
            parts[i] = Layer(old.variables[0], old.parent, old.entry, numbers[name])
        return [parts[i] for i in range(len(parts))]
