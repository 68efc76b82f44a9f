"""Filling a panel's missing cells with draws, each from its own distribution given its parents."""

import math
from collections.abc import Collection, Iterator
from graphlib import TopologicalSorter

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.errors import ModelError
from cgpdg.distributions import Categorical
from cgpdg.engine.simd.jit import checkpoint, inlined, kernel
from cgpdg.network.structure.walks import reached
from cgpdg.sequence.packing import (
    COLUMN,
    NUMBERS,
    PLACE,
    START,
    STATES,
    STOP,
    Entry,
    Packed,
    configuration_at,
    normal_at,
    pack,
)
from cgpdg.sequence.panel import EVERY_ROW, Panel, Runs
from cgpdg.sequence.template import FOREVER, StepFamily, Template


class Ancestral:
    """A template's variables in sets that descend from each other, ancestors first.

    A variable on no loop is drawn for all steps at once, and a loop of tables and Gaussians by a kernel.
    """

    def __init__(self, template: Template) -> None:
        self._template = template
        self._sets = dict(_components(template))
        self._families = {names: [family for name in names for family in template.of(name)] for names in self._sets}
        self._packed = {
            names: _packed(template, names)
            for names, families in self._families.items()
            if self._sets[names] and all(f.gaussian or isinstance(f.distribution, Categorical) for f in families)
        }

    def fill(self, panel: Panel, rng: np.random.Generator, is_blank: bool) -> None:
        """Draw every missing cell. No cell that is seen may descend from one."""
        template = self._template
        for names, is_loop in self._sets.items():
            if names in self._packed:
                noise = np.empty((len(names), panel.coded.n_rows))
                for name, row in zip(names, noise, strict=True):
                    (rng.random if template.n_states(name) else rng.standard_normal)(out=row)
                _walk(self._packed[names], panel.runs, noise)
            elif is_loop:
                _draw_step_by_step(template, names, panel, rng)
            elif is_blank and (family := self._families[names][0]).stop == FOREVER:
                _draw(family, panel, EVERY_ROW, rng)
            else:
                for family in self._families[names]:
                    _draw_missing(family, panel, panel.rows(family.start, family.stop), rng)
            panel.hold(template.static.intersection(names))


def _components(template: Template) -> Iterator[tuple[tuple[str, ...], bool]]:
    """The sets of variables that descend from each other, ancestors first, and whether they do so at all."""
    parents: dict[str, list[str]] = {name: [] for name in template.variables}
    for family in template.families.values():
        parents[family.name] += [name for name, _ in family.parents if name in parents]
    ancestors = {name: reached([name], parents) for name in parents}
    sets = {a: tuple(b for b in parents if a == b or (b in ancestors[a] and a in ancestors[b])) for a in parents}
    above = {names: [sets[p] for name in names for p in parents[name] if p not in names] for names in sets.values()}
    for names in TopologicalSorter(above).static_order():
        yield names, names[0] in ancestors[names[0]]


def _draw_missing(family: StepFamily, panel: Panel, rows: Ints, rng: np.random.Generator) -> None:
    cells = panel.coded.column(family.name).take(rows)
    _draw(family, panel, rows[np.isnan(cells) if cells.dtype.kind == "f" else cells < 0], rng)


def _draw(family: StepFamily, panel: Panel, rows: Ints | slice, rng: np.random.Generator) -> None:
    column = panel.coded.column(family.name)
    try:
        configurations = panel.configurations(family, rows)
        column[rows] = family.distribution.draw(family.shape, configurations, panel.regressors(family, rows), rng)
    except ModelError as error:
        raise ModelError(f"Variable {family.name!r}: {error}") from None


def _draw_step_by_step(template: Template, names: Collection[str], panel: Panel, rng: np.random.Generator) -> None:
    for stage in template.stages:
        families = [family for family in stage.families if family.name in names]
        for t in range(stage.start, min(stage.stop, int(panel.lengths.max(initial=0)))):
            rows = panel.origins[panel.lengths > t] + t
            for family in families:
                _draw_missing(family, panel, rows, rng)


def _packed(template: Template, names: tuple[str, ...]) -> Packed:
    stages = [(stage, family) for stage in template.stages for family in stage.families if family.name in names]
    return pack(template, [Entry(f, stage.start, stage.stop, names.index(f.name)) for stage, f in stages])


@kernel
def _walk(packed: Packed, runs: Runs, noise: Floats) -> None:
    """The families of each stage are listed together."""
    families = packed.families
    for s in range(len(runs.lengths)):
        first = 0
        while first < len(families):
            last = first + 1
            while last < len(families) and families[last, START] == families[first, START]:
                last += 1
            origin = runs.origins[s]
            for row in range(origin + families[first, START], origin + min(families[first, STOP], runs.lengths[s])):
                checkpoint()
                for f in range(first, last):
                    _draw_cell(packed, families[np.uint64(f)], runs, row, noise[families[f, PLACE], np.uint64(row)])
            first = last


@inlined
def _draw_cell(packed: Packed, family: Ints, runs: Runs, row: int, noise: float) -> None:
    column = family[COLUMN]
    configuration = configuration_at(packed, family, runs, row)
    if family[STATES] == 0:
        if math.isnan(runs.values[column, row]):
            mean, std, _ = normal_at(packed, family, configuration, runs, row)
            runs.values[column, row] = mean + std * noise
    elif runs.codes[column, row] < 0:
        first = family[NUMBERS] + configuration * family[STATES]
        state = np.uint64(first)
        while packed.numbers[state] <= noise:
            state += np.uint64(1)
        runs.codes[column, row] = np.int64(state) - first
