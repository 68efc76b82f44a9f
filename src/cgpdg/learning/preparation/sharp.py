"""What a mixture's smoothing would blur or overfit is kept from its members, and built into each one afterwards."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.coding import Coding, Range, Sum, flag_name
from cgpdg.core.names import unused_name
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.distributions.gaussian_algebra import variance_floor
from cgpdg.engine.layout import MISSING
from cgpdg.inference.scales import scales_of
from cgpdg.learning.data.profile import frequencies
from cgpdg.learning.data.source import Chunk
from cgpdg.learning.preparation.grafts import PartialSums, Rewiring, Totals
from cgpdg.learning.preparation.pooling import MANY_VALUES, unrelated
from cgpdg.learning.preparation.regularities import Dependency, find_exclusive, find_functions
from cgpdg.tables.coded import Coded

_ROWS_A_PRICE = 15  # on average, for a category to stand in for a number without loss
_MOST_SUMS = 256  # partial sums at one step, each of which is a node for every hidden state
_MOST_SUMS_OF_NUMBERS = 16  # likewise, where each is a copy of a block


@dataclass
class SharpRules:
    """The rules of one table. Columns in `kept` stay with the members, as they are."""

    kept: Collection[str] = ()
    totals: list[tuple[Totals, list[Ints], list[PartialSums]]] = field(default_factory=list)
    functions: list[Dependency] = field(default_factory=list)
    choices: dict[str, list[Dependency]] = field(default_factory=dict)
    """For each hidden variable that says which of some flags is set, those flags."""
    roots: dict[str, Floats] = field(default_factory=dict)
    unseen: list[str] = field(default_factory=list)
    """The numbers that are all atoms, so that no row has their Gaussians."""
    removed: set[str] = field(default_factory=set)
    """The inner variables that members do not learn."""
    _pooled: set[str] = field(default_factory=set)

    @property
    def together(self) -> list[list[str]]:
        """Groups of inner variables that must have one hidden parent in every member."""
        return [[*totals.drivers, *totals.numbers] for totals, _, _ in self.totals]

    def take_sums(
        self, variables: Mapping[str, Variable], sums: Mapping[str, Sum], sample: Coded
    ) -> dict[str, Variable]:
        """Take on the sums that stay small as nodes. Gives the variables of their totals."""
        sums = {
            name: total for name, total in sums.items() if name not in self.kept and _can_follow(variables, name, total)
        }
        linked = DisjointSet([*variables])
        for name, total in sums.items():
            for term, _ in total.weights:
                linked.merge(name, term)
        changed: dict[str, Variable] = {}
        for group in dict.fromkeys(linked[name] for name in sums):
            own = {name: total for name, total in sums.items() if linked[name] == group}
            stds = {
                name: math.hypot(
                    math.sqrt(variance_floor(variable, float(np.nanvar(sample.column(name))))),
                    _drift(variables, total) / 2,
                )
                for name, total in own.items()
                if isinstance(variable := variables[name], Continuous) and _has_numbers(variables, total)
            }
            totals = Totals(variables, own, stds)
            if steps := totals.steps(_MOST_SUMS_OF_NUMBERS if totals.numbers else _MOST_SUMS):
                for i, name in enumerate(own):
                    if name not in stds:
                        changed[name] = _with_values(variables[name], own[name], [end.sums[i] for end in steps[1]])
                self.totals.append((replace(totals, variables={**variables, **changed}), *steps))
                self.removed |= {*own, *map(flag_name, changed)}
        return changed

    def take_prices(
        self, variables: Mapping[str, Variable], sample: Coded, busy: Collection[str]
    ) -> dict[str, Variable]:
        """Numbers that a category settles, as a product does its price, become all atoms. Gives their variables."""
        parents = {
            name: variable
            for name, variable in variables.items()
            if isinstance(variable, Discrete)
            and not variable.is_pooled
            and _ROWS_A_PRICE * len(variable.states) <= sample.n_rows
        }
        most = max((len(variable.states) for variable in parents.values()), default=0)
        values = {}
        for name, variable in variables.items() if not self.kept else ():
            if isinstance(variable, Continuous) and name not in busy and flag_name(name) not in variables:
                cells = variable.snap(sample.column(name))
                if 1 < len(own := np.unique(cells[~np.isnan(cells)])) <= most:
                    values[name] = own
        flags = {flag_name(name): Discrete(range(len(own))) for name, own in values.items()}
        coded = sample.widened(list(flags))
        for name, own in values.items():
            cells = sample.column(name)
            coded.column(flag_name(name))[:] = np.where(
                np.isnan(cells), MISSING, np.searchsorted((own[1:] + own[:-1]) / 2, cells)
            )
        settled = (
            {f.child for f in find_functions(parents | flags, coded, flags) if f.parent in parents} if flags else set()
        )
        self.unseen += [name for name in values if flag_name(name) in settled]
        self.removed |= set(self.unseen)
        return {name: _all_atoms(variables[name], values[name].tolist()) for name in self.unseen}

    def take_states(
        self, inner: Mapping[str, Variable], columns: Collection[str], sample: Chunk
    ) -> dict[str, Variable]:
        """Find the rules among discrete inner variables. Gives the variables that members learn."""
        coded, weights = sample
        learned = {name: variable for name, variable in inner.items() if name not in self.removed}
        fixed = {*self.kept, *map(flag_name, self.kept), *(name for group in self.together for name in group)}
        sizes = {name: len(v.states) for name, v in learned.items() if isinstance(v, Discrete) and name not in fixed}
        self._pooled = {name for name, v in learned.items() if isinstance(v, Discrete) and v.is_pooled}
        for name in unrelated(learned, sample, [n for n in sizes if sizes[n] > MANY_VALUES or n in self._pooled]):
            if len(learned) > 1:
                seen = np.flatnonzero(coded.column(name) >= 0)
                self.roots[name] = frequencies(
                    np.bincount(coded.column(name)[seen], weights[seen], sizes.pop(name)).astype(np.float64)
                )
                del learned[name]
        # Training for a target weighs each column's evidence, and a function that took one over would undo that.
        functions = [] if self.kept else find_functions(learned, coded, sizes)
        linked = {name for function in functions for name in function[:2]}
        flags = [name for name in sizes if sizes[name] == 2 and name in columns and name not in linked]
        for group in find_exclusive(flags, coded):
            has_none = bool((np.array([coded.column(name) for name in group]) == 0).all(axis=0).any())
            choice = unused_name(f"which of {group[0]}", inner)
            learned = {name: variable for name, variable in learned.items() if name not in group}
            learned[choice] = Discrete(range(len(group) + has_none))
            is_set = np.eye(len(group) + has_none)
            self.choices[choice] = [
                Dependency(name, choice, np.c_[1 - is_set[i], is_set[i]]) for i, name in enumerate(group)
            ]
        self.functions = functions
        return learned

    def with_choices(self, coded: Coded) -> Coded:
        """Inner rows, with each group of exclusive flags as one cell. A gap in a flag may leave that vague."""
        if not self.choices:
            return coded
        coded = coded.widened(list(self.choices))
        for choice, flags in self.choices.items():
            allowed = np.ones((coded.n_rows, len(flags[0].counts)), bool)
            for flag in flags:
                cells = coded.column(flag.child)
                allowed &= (flag.counts.T[np.maximum(cells, 0)] > 0) | (cells < 0)[:, None]
            n_allowed = allowed.sum(axis=1)
            codes = np.where(n_allowed == 1, allowed.argmax(axis=1), MISSING)
            vague = (n_allowed > 1) & (n_allowed < allowed.shape[1])
            codes[vague] = coded.add_soft(np.where(allowed[vague], 0.0, -np.inf))
            coded.column(choice)[:] = codes
        return coded

    @property
    def is_empty(self) -> bool:
        return not (self.totals or self.functions or self.choices or self.roots or self.unseen)

    def build_into(self, graph: Rewiring) -> None:
        graph.absorb(self.functions)
        for totals in self.totals:
            graph.add_totals(*totals)
        children = {function.child for function in self.functions}
        for function in self.functions:
            graph.add_function(function, in_context=function.parent in self._pooled - children)
        for flag in (flag for flags in self.choices.values() for flag in flags):
            graph.add_function(flag)
        for name, probabilities in self.roots.items():
            graph.add_root(name, probabilities)
        for name in self.unseen:
            graph.add_unseen(name)


def _has_numbers(variables: Mapping[str, Variable], total: Sum) -> bool:
    return any(isinstance(variables[term], Continuous) for term, _ in total.weights)


def _drift(variables: Mapping[str, Variable], total: Sum) -> float:
    """How far the terms' Gaussians may add up from the total, since each skips the cells of the atoms below it."""
    numbers = [(v, weight) for term, weight in total.weights if isinstance(v := variables[term], Continuous)]
    return sum(abs(weight) * v.step * len(scales_of(v)[0].holes) for v, weight in numbers)


def _can_follow(variables: Mapping[str, Variable], name: str, total: Sum) -> bool:
    """A total with noise could not keep its own atoms."""
    variable = variables[name]
    if isinstance(variable, Continuous) and _has_numbers(variables, total):
        return not variable.has_flag
    return flag_name(name) not in variables and not _has_numbers(variables, total)


def _with_values(variable: Variable, total: Sum, sums: list[float]) -> Variable:
    """A total that can take just these values. A difference keeps to its column's, which terms may pass."""
    values = sorted(set(sums))
    is_difference = any(weight < 0 for _, weight in total.weights)
    if isinstance(variable, Discrete):
        new = [int(value) if value.is_integer() else value for value in values if variable.find(value) is None]
        return variable if is_difference or not new else Discrete(sorted([*variable.states, *new]))
    if is_difference:
        values = [value for value in values if variable.low <= value <= variable.high]
    return _all_atoms(variable, values)


def _all_atoms(variable: Variable, values: list[float]) -> Continuous:
    """Its one range lies beyond its bounds, and has no probability."""
    assert isinstance(variable, Continuous)
    beyond = values[-1] + variable.step / 2
    coding = Coding((Range(beyond, low_bend=beyond),), tuple(values))
    return Continuous(values[0], values[-1], variable.step, dates=variable.dates, coding=coding)
