"""Any question on a hybrid network, split into parts that one `Propagation` or one `CountSum` can answer."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.errors import TooLargeError
from cgpdg.core.variables import Continuous
from cgpdg.engine.downward import FIRST_ANSWER
from cgpdg.engine.layout import WIDTH
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.blend import Share, blended
from cgpdg.inference.marginal import Marginal
from cgpdg.inference.quadrature import NEGLIGIBLE
from cgpdg.inference.solver import NO_TARGETS, Solver
from cgpdg.network.hybrid.backbone import Backbone
from cgpdg.network.hybrid.block import ClusterBlock
from cgpdg.network.hybrid.cluster_plan import QuestionPlan
from cgpdg.network.hybrid.count_sums import MOST_TERMS, CountPrior, CountSum, OuterSum
from cgpdg.network.hybrid.propagation import Propagation
from cgpdg.network.sampling import draw_forward
from cgpdg.tables.coded import Coded, padded

_COST_OF_A_NODE = 20_000  # in edges
_ROWS_SUMMED_AT_ONCE = 256
_ROWS_IN_A_MARGINAL = 4096
_OUTERMOST = OuterSum()


class HybridSolver(Solver):
    """It plans anew for each set of rows."""

    def __init__(
        self, backbone: Backbone, blocks: Callable[[tuple[str, ...]], ClusterBlock], nesting: OuterSum = _OUTERMOST
    ) -> None:
        super().__init__([], [])
        self._backbone = backbone
        self._blocks = blocks
        self._nesting = nesting

    @property
    def cost(self) -> float:
        return _COST_OF_A_NODE * len(self._backbone.pointwise)

    def marginals(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int = 0) -> None:
        out = out[:, offset : offset + coded.n_rows]
        for rows, some, plan in self._parts(coded, layout.targets, may_be_wide=len(layout.targets) > 1):
            part = out[:, rows]
            names = list(layout.targets)
            halves = names[: len(names) // 2], names[len(names) // 2 :]  # each has fewer ancestors
            if plan.too_wide:
                self._in_groups(some, layout, halves, part)
            elif plan.summed and (groups := self._around(plan.summed, plan, names)):
                self._in_groups(some, layout, groups, part)
            elif plan.summed:
                try:
                    self._summed(some, plan, layout).split.write(layout, part)
                except TooLargeError:
                    if len(names) < 2 or self._nesting.terms > 1:
                        raise
                    self._in_groups(some, layout, halves, part)
            else:
                self.propagation(some, plan, layout.targets).answers(layout, part)
            if not isinstance(rows, slice):
                out[:, rows] = part

    def components(self, coded: Coded, name: str) -> Iterator[Marginal]:
        return (self.marginal(some, name) for some in coded.in_runs(_ROWS_IN_A_MARGINAL))

    def covariance(self, case: Coded, names: Sequence[str]) -> tuple[Floats, Floats]:
        layout = self._layout(names)
        means = self.answers(case, layout)[layout.means, 0]
        ((_, _, plan),) = self._parts(case, names)
        if not plan.summed:
            propagation = self.propagation(case, plan, names)
            return means, propagation.covariance(names, lambda rows: self.answers(rows, layout)[layout.means])
        summed = self._summed(case, plan, NO_TARGETS)
        covariance = np.zeros((len(names), len(names)))
        for row in np.flatnonzero(summed.split.weights > NEGLIGIBLE).tolist():
            own, within = self._inner(summed.inner).covariance(summed.coded.take(np.array([row])), names)
            covariance += summed.split.weights[row] * (within + np.outer(own - means, own - means))
        return means, covariance

    def draw(self, coded: Coded, rows: Ints, names: Sequence[str], rng: np.random.Generator) -> dict[str, Array]:
        """Only the evidence and its ancestors need the engine. The rest follow from their own distributions."""
        backbone = self._backbone
        drawn = {name: np.empty(len(rows), np.int32 if name in backbone.sizes else float) for name in names}
        needed = backbone.ancestors(names)
        for own, some, plan in self._parts(coded, ()):
            places = np.full(coded.n_rows, -1)
            places[own] = np.arange(some.n_rows)
            wanted = np.flatnonzero(places[rows] >= 0)
            inner = places[rows[wanted]]
            if not len(inner):
                continue
            if plan.summed:
                summed = self._summed(some, plan, NO_TARGETS)
                part = self._inner(summed.inner).draw(summed.coded, summed.split.drawn(inner, rng), names, rng)
            else:
                fixed = self.propagation(some, plan, ()).draws(inner, rng) if plan.needed else {}
                order = [name for name in backbone.order if name in needed]
                part = draw_forward(backbone.variables, backbone.distributions, order, len(inner), rng, fixed)
                for name in (name for name in names if name in plan.informed and name not in fixed):
                    part[name] = np.where(some.missing(name)[inner], part[name], some.column(name)[inner])
            for name in names:
                drawn[name][wanted] = part[name]
        return drawn

    def propagation(self, coded: Coded, plan: QuestionPlan, targets: Collection[str]) -> Propagation:
        return Propagation(self._backbone, self._blocks, coded, plan, targets)

    def _parts(
        self, coded: Coded, targets: Collection[str], may_be_wide: bool = False
    ) -> Iterator[tuple[Ints | slice, Coded, QuestionPlan]]:
        """Rows that can share a plan, in runs that fit the memory."""
        plan = QuestionPlan(self._backbone, coded, targets)
        if (sees := plan.split()) is not None:
            for group in (np.flatnonzero(sees), np.flatnonzero(~sees)):
                for rows, some, own in self._parts(coded.take(group), targets, may_be_wide):
                    yield group[rows], some, own
            return
        if (wide := plan.too_wide) and not may_be_wide:
            raise plan.refusal(wide)
        length = min(_ROWS_SUMMED_AT_ONCE, 1 + MOST_TERMS // self._nesting.terms) if plan.summed else plan.rows_at_once
        length = padded(length) if length > WIDTH else length
        if wide or coded.n_rows <= length:
            yield from [(slice(None), coded, plan)] * (coded.n_rows > 0)
            return
        for start in range(0, coded.n_rows, length):
            stop = min(start + length, coded.n_rows)
            yield slice(start, stop), _run_of(coded, start, stop), plan

    def _around(self, count: str, plan: QuestionPlan, targets: Sequence[str]) -> tuple[list[str], list[str]] | None:
        """The targets below a count and the others, if there are both and only the first need a sum over it."""
        ancestors = self._backbone.ancestors
        below = [name for name in targets if name != count and count in ancestors([name])]
        if count in ancestors(plan.informed) or len(below) in (0, len(targets)):
            return None
        return below, [name for name in targets if name not in below]

    def _in_groups(self, coded: Coded, layout: AnswerLayout, groups: Iterable[Sequence[str]], out: Floats) -> None:
        for names in groups:
            own = self._layout(names)
            answers = self.answers(coded, own)
            out[:FIRST_ANSWER] = answers[:FIRST_ANSWER]
            for name, rows in own.rows.items():
                out[layout.rows[name]] = answers[rows]

    def marginal(self, coded: Coded, name: str) -> Marginal:
        """A continuous variable's posterior in all these rows."""
        found = []
        for rows, some, plan in self._parts(coded, [name]):
            if plan.summed:
                summed = self._summed(some, plan, NO_TARGETS)
                inner = self._inner(summed.inner).marginal(summed.coded, name)
                own = [Share.of_entries(inner, summed.split.owners, summed.split.weights, some.n_rows)]
            else:
                own = self.propagation(some, plan, [name]).shares(name)
            for marginal, places, weights in own:
                found.append(Share(marginal, *(np.zeros((len(places), coded.n_rows), kind) for kind in (int, float))))
                found[-1].rows[:, rows] = places
                found[-1].weights[:, rows] = weights
        is_count = isinstance(variable := self._backbone.variables[name], Continuous) and variable.is_direct
        answers = partial(self.answers, coded, self._layout([name]))
        return blended(found, answers, None if is_count else coded.accuracy.tolerance)

    def _summed(self, coded: Coded, plan: QuestionPlan, layout: AnswerLayout) -> CountSum:
        assert plan.summed
        above = coded.only(plan.informed - plan.below_counts)
        ceilings = None
        outer = self._nesting
        if outer.depth is None and plan.may_have_several_peaks:
            outer = OuterSum(follows_rates=plan.may_peak_at_far_rates)
            ceilings = self.answers(above) + self._backbone.ceilings(coded, plan.informed & plan.below_counts)

        def answer(rows: Coded, nesting: OuterSum) -> Floats:
            return self._inner(nesting).answers(rows, layout)

        prior = CountPrior(self.components(above, plan.summed))
        return CountSum(coded, plan.summed, prior, answer, outer, ceilings)

    def _inner(self, nesting: OuterSum) -> "HybridSolver":
        return HybridSolver(self._backbone, self._blocks, nesting)

    def _layout(self, names: Sequence[str]) -> AnswerLayout:
        return AnswerLayout({name: self._backbone.variables[name] for name in names})


def _run_of(coded: Coded, start: int, stop: int) -> Coded:
    """Some rows in a row. Whole tiles need no copy, since one is made on the way to the engine."""
    if start % WIDTH or (stop % WIDTH and stop < coded.n_rows):
        return coded.take(np.arange(start, stop))
    run = slice(start, padded(stop))
    intervals = {name: ends[:, run] for name, ends in coded.intervals.items()}
    return replace(
        coded, n_rows=stop - start, codes=coded.codes[:, run], values=coded.values[:, run], intervals=intervals
    )
