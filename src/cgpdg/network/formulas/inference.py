"""The inference of a network with formulas or piecewise densities, which sends each row the quickest exact way."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from cgpdg.core.arrays import Array, Bools, Floats, Ints
from cgpdg.core.names import unused_name
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.distributions import Categorical
from cgpdg.distributions.expressions.parser import quoted
from cgpdg.distributions.expressions.tree import Number
from cgpdg.distributions.formula import Formula
from cgpdg.distributions.piecewise import Piecewise
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE, MATCHES
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.coded_inference import Inference
from cgpdg.inference.marginal import Marginal
from cgpdg.inference.quadrature import Law
from cgpdg.inference.solver import NothingPossible, Solver
from cgpdg.inference.stand_ins import StandIn
from cgpdg.network.formulas.formula_states import FormulaStates
from cgpdg.network.formulas.integrated_case import IntegratedCase
from cgpdg.network.formulas.refinement import Found
from cgpdg.network.formulas.rewriting import cuts_pieces, piece_states, rewritten
from cgpdg.network.sampling import draw_forward
from cgpdg.network.structure.dag import DAG
from cgpdg.tables.coded import Coded

_REMEMBERED = 256  # cases, whose densities are asked for after their means
_CASE_COST = 1e6  # about that of one case on pieces, in edges


def formula_inference(
    visible: Mapping[str, Variable], variables: Mapping[str, Variable], distributions: Mapping[str, Any], dag: DAG
) -> Inference:
    """For checked distributions, of which the linear formulas have become Gaussians."""
    solver = _FormulaSolver(variables, {name: distributions[name] for name in dag.topological_order()}, dag)
    if not solver.general:
        return rewritten(visible, variables, distributions, solver.stand_ins)
    return _FormulaInference(visible, solver)


class _FormulaInference(Inference):
    refines_each_case = True

    def __init__(self, visible: Mapping[str, Variable], solver: "_FormulaSolver") -> None:
        super().__init__(visible)
        self._solver = solver

    @property
    def has_zeros(self) -> bool:
        return not self._solver.counts_trials

    def solver(self, coded: Coded, targets: Collection[str]) -> Solver:
        return self._solver

    def drawer(self, case: Coded, rng: np.random.Generator) -> Callable[[int], dict[str, Array]]:
        return lambda n: self._solver.draw(case, np.zeros(n, np.intp), list(self.variables), rng)


class _FormulaSolver(Solver):
    """The `general` variables are the formulas, and the piecewise ones whose children do more than cut them."""

    def __init__(self, variables: Mapping[str, Variable], distributions: Mapping[str, Any], dag: DAG) -> None:
        super().__init__([], [])
        self._variables = variables
        self._distributions = distributions
        self._dag = dag
        self.general: set[str] = set()
        self.stand_ins: dict[str, StandIn] = {}
        self._inputs: list[str] = []  # the general variables that the engine's own kinds read
        for name, distribution in distributions.items():
            if not isinstance(distribution, Formula | Piecewise):
                continue
            children = [distributions[child] for child in dag.children(name)]
            if isinstance(distribution, Piecewise):
                self.stand_ins[name] = piece_states(name, variables, distribution, children)
                if all(map(cuts_pieces, children)):
                    continue
            else:
                label = unused_name(f"the case of {name}", variables)
                states = FormulaStates(name, label, distribution, variables, partial(self._law, name))
                self.stand_ins |= {name: states} if states.is_invertible else {}
            self.general.add(name)
            self._inputs += [name] * any(not isinstance(child, Formula) for child in children)
        below = self.general | dag.descendants(list(self.general))
        self._below = [name for name in distributions if name in below]
        self._exact: dict[frozenset[str], Inference] = {}
        self._found: dict[tuple[Any, frozenset[str]], Found] = {}

    @property
    def cost(self) -> float:
        return _CASE_COST

    @property
    def counts_trials(self) -> bool:
        """Whether a number of trials is a variable, in whose place a mean would be out of range."""
        draws = (draw for own in self._distributions.values() if isinstance(own, Formula) for draw in own.draws)
        return any(draw.law == "Binomial" and not isinstance(draw.arguments[0], Number) for draw in draws)

    def marginals(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int = 0) -> None:
        columns = out[:, offset : offset + coded.n_rows]
        hard_evidence, hard_targets = self._hard(coded, layout.targets)
        hard = np.any([hard_evidence, *hard_targets.values()], axis=0)
        for rows, inference in self._routes(coded, np.flatnonzero(~hard)):
            if len(rows) == coded.n_rows:
                inference.marginals(coded, layout, out, offset)
            else:
                columns[:, rows] = inference.answers(coded.take(rows), layout)
        for row in np.flatnonzero(hard):
            targets = [
                name
                for name in layout.targets
                if hard_evidence[row] or (name in hard_targets and hard_targets[name][row])
            ]
            self._answer_case(coded.take(np.array([row])), layout, targets, hard_evidence[row], columns[:, row])

    def components(self, coded: Coded, name: str) -> Iterator[Marginal]:
        hard_evidence, hard_targets = self._hard(coded, [name])
        hard = hard_evidence | hard_targets.get(name, False)
        routes = np.full(coded.n_rows, -1)
        inferences: list[Inference] = []
        for rows, inference in self._routes(coded, np.flatnonzero(~hard)):
            routes[rows] = len(inferences)
            inferences.append(inference)
        for rows in np.split(np.arange(coded.n_rows), np.flatnonzero((np.diff(routes) != 0) | hard[1:]) + 1):
            if not hard[rows[0]]:
                yield from inferences[routes[rows[0]]].components([coded.take(rows)], name)()
            elif (found := self._refined(case := coded.take(rows), [name], any_with=name)).posteriors:
                yield found.posteriors[name].marginal()
            else:
                yield from NothingPossible().components(case, name)

    def covariance(self, case: Coded, names: Sequence[str]) -> tuple[Floats, Floats]:
        """Where it is not exact, from the variance of each two's sum."""
        hard_evidence, hard_targets = self._hard(case, names)
        if not np.any([hard_evidence, *hard_targets.values()]):
            ((_, inference),) = self._routes(case, np.zeros(1, int))
            return inference.solver(case, names).covariance(case, names)
        means, variances = (
            self.answers(case, AnswerLayout(dict.fromkeys(names, Continuous())))[FIRST_ANSWER:, 0].reshape(-1, 2).T
        )
        stds = np.sqrt(variances)
        covariance = np.diag(variances)
        total = unused_name("the sum", self._variables)
        for i, j in zip(*np.nonzero(np.triu(np.outer(stds, stds), 1)), strict=True):
            pair = {names[k]: self._variables[names[k]] for k in (i, j)}
            formula = Formula(" + ".join(f"{quoted(names[k])} / {float(stds[k])!r}" for k in (i, j))).checked(
                total, None, pair
            )
            distributions = self._needed(case, pair) | {total: formula}
            found = IntegratedCase({**self._variables, total: Continuous()}, distributions, case, [total]).answers()
            correlation = np.clip(found.posteriors[total].moments()[1] / 2 - 1, -1, 1)
            covariance[i, j] = covariance[j, i] = correlation * stds[i] * stds[j]
        return means, covariance

    def draw(self, coded: Coded, rows: Ints, names: Sequence[str], rng: np.random.Generator) -> dict[str, Array]:
        """The evidence's ancestors are drawn given it. The rest follow from their own distributions."""
        hard = self._hard(coded, ())[0]
        for name in self.general & coded.intervals.keys():
            hard |= ~np.isnan(coded.intervals[name][0, : coded.n_rows])
        wanted = {*names, *self._dag.ancestors(names)}
        drawn = {
            name: np.empty(len(rows), np.int32 if isinstance(self._variables[name], Discrete) else float)
            for name in names
        }

        def finish(places: Array, columns: dict[str, Array]) -> None:
            for name in self._distributions:
                if name in wanted and name not in columns:
                    columns = draw_forward(self._variables, self._distributions, [name], len(places), rng, columns)
                    if name in coded.continuous:
                        seen = coded.column(name)[rows[places]]
                        columns[name] = np.where(np.isnan(seen), columns[name], seen)
            for name in names:
                drawn[name][places] = columns[name]

        used = np.zeros(coded.n_rows, bool)
        used[rows] = True
        for own, inference in self._routes(coded, np.flatnonzero(used & ~hard)):
            some = coded.take(own)
            places = np.flatnonzero(np.isin(rows, own))
            above = [name for name in self._needed(some, ()) if name in wanted and name not in self.general]
            solver = inference.solver_for_draws(some, above)
            finish(places, solver.draw(some, own.searchsorted(rows[places]), above, rng) if above else {})
        order = rows.argsort(kind="stable")
        for row in np.flatnonzero(used & hard):
            places = order[slice(*rows[order].searchsorted([row, row + 1]))]
            case = coded.take(np.array([row]))
            distributions = self._needed(case, ())
            one = IntegratedCase(
                self._variables, distributions, case, [name for name in distributions if name in wanted]
            )
            finish(places, one.draws(one.answers().log_evidence, len(places), rng))
        return drawn

    def _hard(self, coded: Coded, targets: Collection[str]) -> tuple[Bools, dict[str, Bools]]:
        """The rows whose evidence needs an integral, and for some targets those in which asking for it does."""
        nowhere = np.zeros(coded.n_rows, bool)

        def unseen(name: str) -> Bools:
            return np.isnan(coded.column(name)) if name in coded.continuous else ~nowhere

        hard_evidence = nowhere.copy()
        hard_targets = {}
        passed_on: dict[str, Bools] = {}
        for name in self._below:
            parents = self._distributions[name].parents
            hard = nowhere.copy()
            for parent in parents:
                hard |= passed_on.get(parent, False)
                if name in self.general and not isinstance(self._variables[parent], Discrete):
                    hard |= unseen(parent)
            passed_on[name] = hard | unseen(name) if name in self.general else hard
            stand_in = self.stand_ins.get(name)
            told = ~coded.missing(name) if name in coded.discrete or name in coded.continuous else nowhere
            hard_evidence |= told & (hard | (name in self.general and stand_in is None))
            if name in targets and name in self.general and isinstance(self._distributions[name], Formula):
                hard = hard | (
                    unseen(name) & (told | (not isinstance(stand_in, FormulaStates) or not stand_in.has_moments))
                )
            if name in targets:
                hard_targets[name] = hard
        return hard_evidence, hard_targets

    def _routes(self, coded: Coded, rows: Array) -> Iterator[tuple[Array, Inference]]:
        """Some rows that need no integral, in groups that see the same inputs."""
        if not len(rows):
            return
        gaps = np.array(
            [np.isnan(coded.column(name)[rows]) if name in coded.continuous else rows >= 0 for name in self._inputs]
        )
        patterns = gaps.reshape(-1, len(rows))[:, :1]
        groups = [rows]
        if len(gaps) and (gaps != patterns).any():
            patterns, kinds, counts = np.unique(gaps, axis=1, return_inverse=True, return_counts=True)
            groups = np.split(rows[kinds.ravel().argsort(kind="stable")], counts.cumsum()[:-1])
        for pattern, group in zip(patterns.T, groups, strict=True):
            unseen = frozenset(name for name, is_unseen in zip(self._inputs, pattern, strict=True) if is_unseen)
            if unseen not in self._exact:
                self._exact[unseen] = self._without_children_of(unseen)
            yield group, self._exact[unseen]

    def _without_children_of(self, unseen: Collection[str]) -> Inference:
        uninverted = self.general - self.stand_ins.keys()
        dropped = uninverted | self._dag.descendants([*unseen, *uninverted])
        kept = {name: own for name, own in self._distributions.items() if name not in dropped}
        if not kept:
            kept = {"": Categorical([0], np.ones(1))}
        return rewritten({name: own.variable() for name, own in kept.items()}, self._variables, kept, self.stand_ins)

    def _answer_case(self, case: Coded, layout: AnswerLayout, hard: list[str], is_all_hard: bool, out: Floats) -> None:
        out[FIRST_ANSWER:] = np.nan
        if not is_all_hard:
            easy = AnswerLayout({name: kind for name, kind in layout.targets.items() if name not in hard})
            ((_, inference),) = self._routes(case, np.zeros(1, int))
            answers = inference.answers(case, easy)[:, 0]
            out[:FIRST_ANSWER] = answers[:FIRST_ANSWER]
            for name, rows in easy.rows.items():
                out[layout.rows[name]] = answers[rows]
            if answers[LOG_EVIDENCE] == -math.inf:
                return
        found = self._refined(case, hard)
        if is_all_hard:
            out[MATCHES] = found.matches
            out[LOG_EVIDENCE] = found.log_evidence
        for name, posterior in found.posteriors.items():
            if isinstance(variable := self._variables[name], Discrete):
                out[layout.rows[name]] = posterior.point_masses_at(np.arange(float(len(variable.states))))
            else:
                out[layout.rows[name]] = posterior.moments()

    def _refined(self, case: Coded, targets: Collection[str], any_with: str | None = None) -> Found:
        """The answers on pieces. With `any_with`, the latest that included that variable will do."""
        evidence = self._identity(case)
        key = evidence, frozenset(targets)
        if any_with:
            key = next(
                (known for known in reversed(list(self._found)) if known[0] == evidence and any_with in known[1]), key
            )
        if (found := self._found.get(key)) is None:
            found = IntegratedCase(self._variables, self._needed(case, targets), case, targets).answers()
            self._found = dict(list(self._found.items())[-_REMEMBERED:]) | {key: found}
        case.accuracy.record(found.error, "", "")
        return found

    def _identity(self, case: Coded) -> tuple[Any, ...]:
        """What is equal for two cases that have the same answers."""
        cells = [case.values[:, 0], *(ends[:, 0] for ends in case.intervals.values())]
        for name in case.discrete:
            states = np.arange(len(cast(Discrete, self._variables[name]).states))
            cells.append(case.log_likelihood(name, states))
        names = (*case.discrete, *case.continuous, *case.intervals)
        return names, case.accuracy.tolerance, *(own.tobytes() for own in cells)

    def _needed(self, coded: Coded, targets: Collection[str]) -> dict[str, Any]:
        """The distributions of the evidence, the targets and their ancestors."""
        needed = {name for name in (*coded.discrete, *coded.continuous) if not coded.missing(name).all()} | set(targets)
        for name in reversed(list(self._distributions)):
            if name in needed:
                needed.update(self._distributions[name].parents)
        return {name: own for name, own in self._distributions.items() if name in needed}

    def _law(self, name: str, case: Coded) -> Law:
        return self._refined(case, [name], any_with=name).posteriors[name].marginal().law()
