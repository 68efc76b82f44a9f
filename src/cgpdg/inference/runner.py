"""One graph's circuit, reached by the names of its variables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.engine import run
from cgpdg.engine.circuit import Circuit
from cgpdg.engine.downward import FIRST_ANSWER, Answers
from cgpdg.engine.layout import WIDTH, Cells
from cgpdg.engine.parts import Part
from cgpdg.inference import shared_patterns
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.blocks import Conditioned
from cgpdg.tables.coded import Coded, padded

if TYPE_CHECKING:
    from cgpdg.inference.blend import Share
    from cgpdg.inference.components import Components
    from cgpdg.inference.integration.whitening import Boxed

_SLICE_NUMBERS = 1 << 20


class Runner:
    """Answers questions on one graph. Evidence on a name that it lacks is ignored."""

    def __init__(self, ids: Mapping[str, int], circuit: Circuit) -> None:
        """`ids` gives each name's variable in the circuit: 0, 1, 2 and so on."""
        self.ids = ids
        self.circuit = circuit
        self._nowhere = np.full(circuit.n_keys, -1, np.int32)
        self._latest_slots: tuple[AnswerLayout | None, Ints] = None, self._nowhere
        self._latest_solved: tuple[dict[int, bytes], Circuit] = {}, circuit

    @classmethod
    def of(cls, names: Sequence[str], parts: Sequence[Part]) -> "Runner":
        """The runner of a graph's parts."""
        return cls({name: i for i, name in enumerate(names)}, Circuit.of(parts, len(names)))

    @cached_property
    def names(self) -> list[str]:
        return list(self.ids)

    @cached_property
    def discrete(self) -> dict[str, int]:
        """Each discrete variable's part."""
        keys = self.circuit.tables.layers["variable"][1:].tolist()
        return {self.names[key]: i for i, key in enumerate(keys) if i not in self.circuit.blocks}

    @cached_property
    def homes(self) -> dict[str, tuple[int, int]]:
        """Each continuous variable's part, and its place among the members."""
        return {
            self.names[v]: (i, j) for i, block in self.circuit.blocks.items() for j, v in enumerate(block.variables)
        }

    def cells(self, coded: Coded) -> Cells:
        """The evidence as kernels read it. An interval becomes a likelihood on its block's copies."""
        column = self._nowhere.copy()
        entries = column.data  # NumPy takes several times as long to set a few
        for kind in (coded.discrete, coded.continuous):
            for name, row in kind.items():
                if (variable := self.ids.get(name)) is not None:
                    entries[variable] = row
        if not coded.intervals:
            return Cells(column, coded.codes, coded.values, coded.soft)
        parts = self._cut_parts(coded)
        tilted = coded.widened([f"\0{part}" for part in parts])
        for part in parts:
            logs = self._by_copy(self._every_copy(coded, part).log_mass, coded, part)
            tilted.column(f"\0{part}")[:] = tilted.add_soft(logs.T)
            column[self.circuit.n_variables + part] = tilted.discrete[f"\0{part}"]
        return Cells(column, tilted.codes, tilted.values, tilted.soft)

    def marginals(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int = 0) -> None:
        """Write the layout's answers into `out`, from column `offset` on."""
        slot = self._slots(layout)
        if not coded.intervals:
            run.marginals(self._circuit_for(coded), self.cells(coded), Answers(slot, out, offset))
            return
        for start, some in self.slices(coded):
            cells = self.cells(some)
            run.marginals(self.circuit, cells, Answers(slot, out, offset + start))
            columns = slice(offset + start, offset + start + some.n_rows)
            for part in self._cut_parts(some):
                if layout.targets.keys().isdisjoint(self._members(part)):
                    continue
                weights = self.copy_flows(some, part, cells)
                means, variances = (self._by_copy(m, some, part) for m in self._every_copy(some, part).moments())
                for j, name in enumerate(self._members(part)):
                    if name in layout.targets:
                        out[layout.rows[name], columns] = mixed_moments(weights, means[j], variances[j])

    def copy_flows(self, coded: Coded, part: int, cells: Cells | None = None) -> Floats:
        """The posterior of a block's copies, by copy and row."""
        return self._scored_flows(coded, part, cells)[FIRST_ANSWER:]

    def _scored_flows(self, coded: Coded, part: int, cells: Cells | None = None, name: str | None = None) -> Floats:
        """The rows' scores and the copies' flows, and then a named member's mean and its variance under each copy."""
        n_copies = self.circuit.blocks[part].n_nodes
        slot = self._nowhere.copy()
        slot[self.circuit.n_variables + part] = FIRST_ANSWER
        if name is not None:
            slot[self.ids[name]] = FIRST_ANSWER + n_copies
        out = np.empty((FIRST_ANSWER + n_copies * (1 if name is None else 3), padded(coded.n_rows)))
        run.marginals(self.circuit, cells or self.cells(coded), Answers(slot, out, 0))
        return out[:, : coded.n_rows]

    def components(self, coded: Coded, name: str) -> tuple["Share | Components", Floats]:
        """A continuous variable's posterior, with a term for each copy of its block, and the rows' scores."""
        from cgpdg.inference.blend import Share
        from cgpdg.inference.components import Components

        part, j = self.homes[name]
        # A seen variable may also be an input of other blocks, which would write their own answers over these.
        n_blocks = sum(self.ids[name] in block.variables for block in self.circuit.blocks.values())
        if n_blocks == 1 and part not in self._cut_parts(coded):
            found = self._scored_flows(coded, part, name=name)
            weights, means, variances = found[FIRST_ANSWER:].reshape(3, -1, coded.n_rows)
            return Components.uncut(weights, means, np.sqrt(variances)), found[:FIRST_ANSWER]
        scores, weights = np.split(self._scored_flows(coded, part), [FIRST_ANSWER])
        terms = np.arange(weights.size).reshape(weights.shape)
        return Share(self._every_copy(coded, part).marginal(j), terms, weights), scores

    def covariance(self, case: Coded, names: Sequence[str]) -> tuple[Floats, Floats]:
        """The means and the covariance of continuous variables, for one row."""
        parts = {part: self._every_copy(case, part) for part in {self.homes[name][0] for name in names}}
        flows = {part: self.copy_flows(case, part)[:, 0] for part in parts}
        homes = [self.homes[name] for name in names]
        by_copy = [parts[part].moments()[0][j, : len(flows[part])] for part, j in homes]
        means = np.array([flows[part] @ mean for (part, _), mean in zip(homes, by_copy, strict=True)])
        gaps = [mean - centre for mean, centre in zip(by_copy, means, strict=True)]
        covariance = np.empty((len(names), len(names)))
        for a, (part, j) in enumerate(homes):
            within = parts[part].covariances(j)[:, : len(flows[part])] @ flows[part]
            # E[gap × 1(copy)] for the copies of every block, which are all that link two blocks.
            linked = {other: self._linked(case, part, flows[part], gaps[a], other) for other in parts if other != part}
            linked[part] = flows[part] * gaps[a]
            covariance[a] = [linked[o] @ gaps[b] + (within[k] if o == part else 0) for b, (o, k) in enumerate(homes)]
        return means, (covariance + covariance.T) / 2

    def likeliest(self, coded: Coded) -> dict[str, Array]:
        """The likeliest configuration of all the discrete variables, for each row."""
        states = run.paths(self.circuit, self.cells(coded), None)[1]
        return {name: states[part, 0, : coded.n_rows] for name, part in self.discrete.items()}

    def draw(self, coded: Coded, rows: Ints, rng: np.random.Generator) -> dict[str, Array]:
        """One draw of every variable for each entry of `rows`."""
        seed, n = int(rng.integers(1 << 62)), len(rows)
        if coded.n_rows == 1:
            # One upward pass serves many draws.
            lanes = WIDTH * min(1 + n // 4096, 8)
            states = run.paths(self.circuit, self.cells(coded.take(np.zeros(lanes, int))), seed, -(-n // lanes))[1]
        else:
            states = run.paths(self.circuit, self.cells(coded.take(rows)), seed)[1]
        states = states.reshape(len(states), -1)
        draws: dict[str, Array] = {name: states[part, :n] for name, part in self.discrete.items()}
        evidence = coded.take(rows) if self.circuit.patterns else coded
        for part in self.circuit.patterns:
            values = self._conditioned(evidence, part, states[part, :n]).draws(rng)
            draws.update(zip(self._members(part), values[:, :n], strict=True))
        return draws

    def slices(self, coded: Coded) -> Iterator[tuple[int, Coded]]:
        """The rows in runs that are short enough to hold a number for every copy."""
        blocks = self.circuit.blocks.values()
        length = padded(1 + _SLICE_NUMBERS // max((block.intercepts.size for block in blocks), default=1))
        return zip(count(0, length), coded.in_runs(length))

    def _circuit_for(self, coded: Coded) -> Circuit:
        """The circuit, with each block solved beforehand if all rows observe the same members of it."""
        if coded.n_rows <= WIDTH or not self.circuit.blocks:
            return self.circuit
        patterns = {}
        for part, block in self.circuit.blocks.items():
            if shared_patterns.pays(block, coded.n_rows) and (seen := coded.pattern(self._members(part))) is not None:
                patterns[part] = seen.tobytes()
        latest, circuit = self._latest_solved
        if patterns and patterns != latest:
            blocks = dict(self.circuit.blocks)
            for part, pattern in patterns.items():
                blocks[part] = shared_patterns.solved(blocks[part], np.frombuffer(pattern, bool))
            circuit = self.circuit.with_blocks(blocks)
            self._latest_solved = patterns, circuit
        return circuit if patterns else self.circuit

    def _slots(self, layout: AnswerLayout) -> Ints:
        latest, slot = self._latest_slots
        if layout is not latest:
            slot = self._nowhere.copy()
            slot[[self.ids[name] for name in layout.targets]] = layout.firsts
            self._latest_slots = layout, slot
        return slot

    def _linked(self, case: Coded, part: int, flows: Floats, gaps: Floats, other: int) -> Floats:
        """Σ gap(copy) P(copy, other's copy), from two passes that weigh the copies by the gap's two signs."""
        signed = np.maximum([gaps, -gaps], 0.0)
        two = case.take(np.zeros(2, int))
        cells = self.cells(two)
        key, column = self.circuit.n_variables + part, cells.column.copy()
        with np.errstate(divide="ignore"):
            logs = np.log(signed)
        if column[key] >= 0:
            logs += cells.soft[-2 - cells.codes[column[key], 0] :][: len(gaps)]
        codes = np.full((1, WIDTH), -1, np.int32)
        codes[0, :2] = -2 - len(cells.soft) - np.arange(2) * len(gaps)
        column[key] = len(cells.codes)
        cells = Cells(column, np.vstack([cells.codes, codes]), cells.values, np.append(cells.soft, logs))
        linked: Floats = np.nan_to_num(self.copy_flows(two, other, cells)) @ ((signed @ flows) * [1, -1])
        return linked

    def _members(self, part: int) -> list[str]:
        return [self.names[v] for v in self.circuit.blocks[part].variables]

    def _cut_parts(self, coded: Coded) -> list[int]:
        return sorted({self.homes[name][0] for name in coded.intervals if name in self.homes})

    def _conditioned(self, coded: Coded, part: int, copies: Ints) -> "Conditioned | Boxed":
        column, members = self._nowhere.copy(), self._members(part)
        column[list(self.circuit.blocks[part].variables)] = [coded.continuous.get(name, -1) for name in members]
        intervals = {j: coded.intervals[name] for j, name in enumerate(members) if name in coded.intervals}
        cells = Cells(column, coded.codes, coded.values, coded.soft)
        copies = np.pad(copies, (0, -len(copies) % WIDTH))
        if len(intervals) > 1 and (~np.isnan([ends[0] for ends in intervals.values()])).sum(axis=0).max() > 1:
            from cgpdg.inference.integration.whitening import Boxed

            return Boxed(self.circuit, part, cells, copies, intervals, members, coded.accuracy)
        return Conditioned(self.circuit, part, cells, copies, intervals)

    def _every_copy(self, coded: Coded, part: int) -> "Conditioned | Boxed":
        copies, rows = np.divmod(np.arange(self.circuit.blocks[part].n_nodes * coded.n_rows), coded.n_rows)
        continuous = replace(coded, discrete={}, codes=coded.codes[:0])
        return self._conditioned(continuous.take(rows), part, copies)

    def _by_copy(self, flat: Floats, coded: Coded, part: int) -> Floats:
        n_copies = self.circuit.blocks[part].n_nodes
        return flat[..., : n_copies * coded.n_rows].reshape(*flat.shape[:-1], n_copies, coded.n_rows)


def mixed_moments(weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of mixtures, whose components run along the first axis."""
    centre = np.take_along_axis(means, weights.argmax(axis=0)[None], axis=0)[0]
    mean = centre + (weights * (means - centre)).sum(axis=0)
    return mean, (weights * (variances + (means - mean) ** 2)).sum(axis=0)
