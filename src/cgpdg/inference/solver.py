"""Questions on a weighted sum of graphs, which is what every model becomes."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.variables import Continuous
from cgpdg.distributions.categorical import states_at
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE
from cgpdg.inference.answer_layout import AnswerLayout, shares
from cgpdg.inference.runner import Runner
from cgpdg.tables.coded import Coded, padded

if TYPE_CHECKING:
    from cgpdg.inference.marginal import Marginal

NO_TARGETS = AnswerLayout({})


class Solver:
    """Runners, each with the log of its weight."""

    def __init__(self, runners: Sequence[Runner], log_weights: Sequence[float] = (0.0,)) -> None:
        self.runners = list(runners)
        self.log_weights = list(log_weights)

    @cached_property
    def fused(self) -> "Solver":
        """The same answers, sooner, once its gates have been rewritten."""
        return Solver([Runner(runner.ids, runner.circuit.fused()) for runner in self.runners], self.log_weights)

    @property
    def cost(self) -> float:
        """The work for one row, in edges."""
        return sum(runner.circuit.cost for runner in self.runners)

    def marginals(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int = 0) -> None:
        """Write the layout's answers into `out`, from column `offset` on."""
        self.runners[0].marginals(coded, layout, out, offset)
        if self.log_weights == [0.0]:
            return
        total = out[:, offset : offset + padded(coded.n_rows)]
        total[LOG_EVIDENCE] += self.log_weights[0]
        part = np.empty(total.shape) if len(self.runners) > 1 else total
        for runner, log_weight in zip(self.runners[1:], self.log_weights[1:], strict=True):
            runner.marginals(coded, layout, part)
            part[LOG_EVIDENCE] += log_weight
            layout.merge(total, part)

    def answers(self, coded: Coded, layout: AnswerLayout = NO_TARGETS) -> Floats:
        """The layout's answers, with a column for each row."""
        out = layout.blank(coded.n_rows)
        self.marginals(coded, layout, out)
        return out[:, : coded.n_rows]

    def memberships(self, coded: Coded) -> Floats:
        """The posterior of the graphs, by graph and row."""
        if len(self.runners) < 2:
            return np.ones((1, coded.n_rows))
        terms = np.empty((len(self.runners), FIRST_ANSWER, padded(coded.n_rows)))
        for runner, log_weight, term in zip(self.runners, self.log_weights, terms, strict=True):
            runner.marginals(coded, NO_TARGETS, term)
            term[LOG_EVIDENCE] += log_weight
        return shares(terms)[0][:, : coded.n_rows]

    def components(self, coded: Coded, name: str) -> Iterator["Marginal"]:
        """A continuous variable's posterior, for one run of rows after another."""
        from cgpdg.inference.blend import blended
        from cgpdg.inference.components import Components

        widest = max(self.runners, key=lambda runner: len(runner.circuit.tables.numbers))
        layout = AnswerLayout({name: Continuous()})
        for _, some in widest.slices(coded):
            terms, by_runner = zip(*(runner.components(some, name) for runner in self.runners), strict=True)
            scores = np.array(by_runner)
            scores[:, LOG_EVIDENCE] += np.array(self.log_weights)[:, None]
            for term, share in zip(terms, shares(scores)[0], strict=True):
                term.weights[:] *= share
                for field in term[:3] if isinstance(term, Components) else [term.weights]:
                    field[:, share == 0] = 0.0  # an impossible row has NaN
            yield blended(terms, partial(self.answers, some, layout), some.accuracy.tolerance)

    def covariance(self, case: Coded, names: Sequence[str]) -> tuple[Floats, Floats]:
        """The means and the covariance of continuous variables, for one possible row."""
        weights = self.memberships(case)[:, 0]
        terms = [runner.covariance(case, names) for runner, w in zip(self.runners, weights, strict=True) if w > 0]
        weights = weights[weights > 0]
        means, covariances = map(np.array, zip(*terms, strict=True))
        gaps = means - weights @ means
        return weights @ means, np.tensordot(weights, covariances, 1) + (gaps.T * weights) @ gaps

    def draw(self, coded: Coded, rows: Ints, names: Sequence[str], rng: np.random.Generator) -> dict[str, Array]:
        """One draw of the named variables for each entry of `rows`, which must be possible rows."""
        if len(self.runners) == 1:
            draws = self.runners[0].draw(coded, rows, rng)
            return {name: draws[name] for name in names}
        chosen = states_at(self.memberships(coded)[:, rows], rng.random(len(rows)))
        terms = [r.draw(coded, rows[chosen == i], rng) for i, r in enumerate(self.runners) if (chosen == i).any()]
        places = np.argsort(np.argsort(chosen, kind="stable"))
        return {name: np.concatenate([term[name] for term in terms])[places] for name in names}


class NothingPossible(Solver):
    """The solver for rows that are all impossible."""

    def __init__(self) -> None:
        super().__init__([], [])

    def marginals(self, coded: Coded, layout: AnswerLayout, out: Floats, offset: int = 0) -> None:
        columns = out[:, offset : offset + coded.n_rows]
        columns[:FIRST_ANSWER] = -np.inf
        columns[FIRST_ANSWER:] = np.nan

    def components(self, coded: Coded, name: str) -> Iterator["Marginal"]:
        from cgpdg.inference.components import Components

        yield Components(np.full((1, coded.n_rows), np.nan), *np.zeros((5, 1, coded.n_rows)))
