"""What the recursions found, as an answer for each variable."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cgpdg.core.arrays import Array, Bools, Floats, Ints, places_within
from cgpdg.core.variables import Continuous, Discrete
from cgpdg.inference.answers import Answer, ContinuousAnswer, DiscreteAnswer
from cgpdg.sequence.count_answer import CountAnswer
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.recursions.part import CountTerms, NormalTerms, OtherTerms, StepFindings
from cgpdg.sequence.sequence_scores import POSSIBLE
from cgpdg.sequence.template import Template

if TYPE_CHECKING:
    from cgpdg.inference.components import Components

StepAnswer = Answer | CountAnswer

_TERMS_AT_ONCE = 1 << 20


class StepAnswers:
    """Gives a variable's answer for some `rows` of a panel, or for all. An impossible sequence has NaN."""

    def __init__(self, template: Template, panel: Panel, found: StepFindings, rows: Ints | None) -> None:
        self._template = template
        self._panel = panel
        self._found = found
        self._rows = rows

    def __call__(self, name: str) -> StepAnswer:
        variable = self._template.variables[name]
        if isinstance(variable, Discrete):
            return DiscreteAnswer(name, variable, self._blanked(self._probabilities(name)))
        if name in self._found.numbers:
            terms = self._found.numbers[name]()
        elif name in self._template.counts:
            terms = CountTerms(np.empty(0, np.intp), np.empty(0), np.empty(0))
        else:
            seen = self._panel.coded.column(name)
            terms = NormalTerms(None, np.empty(0), seen.copy(), np.zeros(len(seen)))
        if isinstance(terms, NormalTerms) and terms.rows is None:
            mean = self._blanked(self._chosen(terms.means))
            variance = self._blanked(self._chosen(terms.variances))
            return ContinuousAnswer(name, variable, mean, variance, partial(normal_mixtures, 1.0, mean, variance))
        self._panel.write_blanks()
        if isinstance(terms, OtherTerms):
            answer = terms.answer(self._chosen(np.arange(self._panel.coded.n_rows)))
            mean = self._blanked(answer.mean.copy())
            variance = self._blanked(answer.variance.copy())
            return ContinuousAnswer(name, variable, mean, variance, answer.marginals)
        cells = self._chosen(self._panel.coded.column(name))
        if isinstance(terms, CountTerms):
            rows, weights, rates = self._with_seen(cells, terms.rows, (terms.weights, 1.0), (terms.rates, 0.0))
            weights, rates = _by_row(rows, len(cells), weights, rates)
            return CountAnswer(name, self._blanked(weights.T), rates.T, np.nan_to_num(cells))
        return self._normal_answer(name, variable, cells, terms)

    def one(self, name: str) -> StepAnswer:
        """The answer for the one row, without an axis of rows."""
        assert self._rows is not None
        variable = self._template.variables[name]
        if name in self._found.states and isinstance(variable, Discrete):
            return DiscreteAnswer(name, variable, self._found.states[name][self._rows[0]])
        terms = self._found.numbers[name]() if name in self._found.numbers else None
        if isinstance(terms, NormalTerms) and terms.rows is None and isinstance(variable, Continuous):
            mean = terms.means.item(self._rows[0])
            variance = terms.variances.item(self._rows[0])
            return ContinuousAnswer(name, variable, mean, variance, partial(normal_mixtures, 1.0, mean, variance))
        answer = self(name)
        if isinstance(answer, DiscreteAnswer):
            return DiscreteAnswer(name, answer.variable, answer.probabilities[0])
        if isinstance(answer, CountAnswer):
            return answer.of_row(0)
        return ContinuousAnswer(name, answer.variable, answer.mean.item(), answer.variance.item(), answer.marginals)

    def _chosen(self, by_row: Array) -> Array:
        return by_row if self._rows is None else by_row.take(self._rows, axis=0)

    def _blanked(self, answers: Floats) -> Floats:
        if (failed := self._found.scores.failures != POSSIBLE).any():
            answers[self._chosen(failed.repeat(self._panel.lengths))] = np.nan
        return answers

    def _probabilities(self, name: str) -> Floats:
        states = self._found.states
        return self._chosen(states[name] if name in states else seen_states(self._template, self._panel, name))

    def _with_seen(self, cells: Floats, rows: Ints, *fields: tuple[Floats, Floats | float]) -> list[Array]:
        """The chosen rows' terms, by their place among those. Where a cell is seen, it has one of the other values."""
        if self._rows is not None:
            places = np.full(self._panel.coded.n_rows, -1)
            places[self._rows] = np.arange(len(self._rows))
            rows = places[rows]
        is_kept: Bools = np.append(np.isnan(cells), False)[rows] & (fields[0][0] > 0)
        seen = np.flatnonzero(~np.isnan(cells))
        added = [np.broadcast_to(other, cells.shape)[seen] for _, other in fields]
        return [
            np.append(rows[is_kept], seen),
            *(np.append(f[0][is_kept], a) for f, a in zip(fields, added, strict=True)),
        ]

    def _flat(self, cells: Floats, terms: NormalTerms) -> list[Array]:
        """Each term's row, weight, mean, variance and, if any is cut, its ends."""
        assert terms.rows is not None
        ends = zip(terms.cuts or (), (-np.inf, np.inf), strict=False)
        return self._with_seen(
            cells, terms.rows, (terms.weights, 1.0), (terms.means, cells), (terms.variances, 0.0), *ends
        )

    def _normal_answer(self, name: str, variable: Continuous, cells: Floats, terms: NormalTerms) -> ContinuousAnswer:
        rows, weights, means, variances, *ends = self._flat(cells, terms)
        if ends:
            from cgpdg.distributions.truncation import Truncated

            shift, shrinkage = Truncated(*ends).moments
            means = means + np.sqrt(variances) * shift
            variances = variances * shrinkage
        mean = np.bincount(rows, weights * means, len(cells)).astype(np.float64)
        variance = np.bincount(rows, weights * (variances + (means - mean[rows]) ** 2), len(cells)).astype(np.float64)
        mixtures = _Mixtures(self, cells, terms)
        return ContinuousAnswer(name, variable, self._blanked(mean), self._blanked(variance), mixtures)

    def components(self, cells: Floats, terms: NormalTerms) -> Iterator["Components"]:
        """The mixtures of one run of rows after another."""
        from cgpdg.inference.components import Components

        rows, *fields = self._flat(cells, terms)
        order = rows.argsort(kind="stable")
        length = 1 + _TERMS_AT_ONCE // np.bincount(rows, minlength=1).max(initial=1)
        possible = self._blanked(np.ones(len(cells)))
        for start in range(0, len(cells), length):
            own = order[slice(*rows.searchsorted([start, start + length], sorter=order))]
            shares = possible[start : start + length]
            weights, means, variances, *ends = _by_row(rows[own] - start, len(shares), *(f[own] for f in fields))
            stds = np.sqrt(variances)
            zeros = np.zeros_like(means)
            slopes = np.where(np.isfinite(ends).any(axis=0), stds, 0.0) if ends else zeros
            yield Components(weights * shares, means, stds - slopes, slopes, *(ends or (zeros, zeros)))


class _Mixtures:
    """A number's exact mixtures, which are found when they are first asked for."""

    def __init__(self, answers: StepAnswers, cells: Floats, terms: NormalTerms) -> None:
        self._answers = answers
        self._cells = cells
        self._terms = terms

    def __call__(self) -> Iterator["Components"]:
        if self._terms.exact:
            self._terms = self._terms.exact()
        return self._answers.components(self._cells, self._terms)


def seen_states(template: Template, panel: Panel, name: str) -> Floats:
    """By row and state, 1 where that is the cell."""
    return np.asarray(panel.coded.column(name)[:, None] == np.arange(template.n_states(name)), np.float64)


def normal_mixtures(
    weights: Floats | float, means: Floats | float, variances: Floats | float
) -> Iterator["Components"]:
    """From arrays that broadcast to one by term and row."""
    from cgpdg.inference.components import Components

    weights, means, stds = np.broadcast_arrays(np.atleast_2d(weights), means, np.sqrt(variances))
    zeros = np.zeros(means.shape)
    yield Components(np.where(np.isnan(means), np.nan, weights), means + zeros, stds + zeros, zeros, zeros, zeros)


def _by_row(rows: Ints, n_rows: int, *fields: Floats) -> list[Floats]:
    """Terms as matrices by their rank within a row and by row, with 0 where a row has fewer."""
    order = rows.argsort(kind="stable")
    ranks = places_within(rows[order])
    matrices = np.zeros((len(fields), 1 + ranks.max(initial=0), n_rows))
    for matrix, field in zip(matrices, fields, strict=True):
        matrix[ranks, rows[order]] = field[order]
    return list(matrices)
