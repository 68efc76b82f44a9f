"""Exact draws of all that a panel leaves unseen."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.arguments import whole_number
from cgpdg.core.arrays import Ints, ranges
from cgpdg.core.errors import DataError
from cgpdg.core.names import unused_column
from cgpdg.core.variables import Discrete
from cgpdg.sequence.impossible import tell_of_impossible, tell_of_merges
from cgpdg.sequence.panel import Panel, check_steps
from cgpdg.sequence.question import Question
from cgpdg.sequence.recursions.part import DRAW, FILTER, SCORE, Gaps, NormalTerms, Request, StepFindings
from cgpdg.sequence.recursions.plan import gaps_of
from cgpdg.sequence.sequence_scores import POSSIBLE, Scores
from cgpdg.sequence.step_inference import StepInference
from cgpdg.sequence.template import Template

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS_BESIDE_CELLS = 5  # for each step: the noise, and the indices of rows


def draw(inference: StepInference, panel: Panel, rng: np.random.Generator, max_gaussians: int | None) -> StepFindings:
    """Fill a panel's cells, but for those of an impossible sequence, which are of no use.

    Up to the last evidence, the discrete cells are drawn backwards, and then the linked Gaussians given those. All the
    rest follow from their own distributions.
    """
    template = inference.template
    _check_inputs(inference, panel)
    lengths = _informed_lengths(template, panel)
    found = StepFindings(Scores.blank(len(lengths)))
    if lengths.any():
        informed = panel.resized(lengths)
        request = Request(DRAW, max_gaussians, rng)
        has_states = any(map(template.n_states, gaps_of(template, informed).unseen))
        found = inference.run(informed, request if has_states else Request(SCORE))
        is_possible = found.scores.failures == POSSIBLE
        informed = informed.resized(lengths := lengths * is_possible)
        _draw_intervals(inference, informed, rng)
        inference.run(informed, request)
        rows = ranges(panel.origins, lengths)
        for name in template.variables:
            panel.coded.column(name)[rows] = informed.coded.column(name)
        panel.hold(template.static)
    inference.ancestral.fill(panel, rng, is_blank=not lengths.any())
    return found


def sample(
    inference: StepInference,
    given: Question | None,
    n: int | None,
    copies: int | None,
    rng: np.random.Generator,
    max_gaussians: int | None,
) -> "pd.DataFrame":
    """A frame of `n` steps for each copy of each sequence that is given, or of a blank one."""
    from cgpdg.tables.frames import new_frame, states_column

    template = inference.template
    n_copies = 1 if copies is None else whole_number("sequences", copies, 0)
    lengths = _lengths(given, n)
    n_steps = float(lengths.sum(dtype=float)) * n_copies
    check_steps(n_steps, len(template.columns) + _NUMBERS_BESIDE_CELLS, "Drawing", "Draw fewer")
    sources = np.arange(len(lengths) * n_copies) % max(len(lengths), 1)
    panel = given.panel().resized(lengths[sources], sources) if given else Panel.blank(template, lengths[sources])
    panel.hold(template.static)
    is_given = {name: ~panel.unseen(name) for name in panel.coded.continuous if given}
    columns: dict[Any, Any] = {}
    if not given:
        _check_inputs(inference, panel)
        inference.ancestral.fill(panel, rng, is_blank=True)
    else:
        found = draw(inference, panel, rng, max_gaussians)
        tell_of_merges(found.merged)
        tell_of_impossible(Scores._make(field[: len(lengths)] for field in found.scores), given.sequences, refuse=True)
        columns |= _keys(given, sources, panel)
    for name, variable in template.columns.items():
        cells = panel.coded.column(name)
        if isinstance(variable, Discrete):
            columns[name] = states_column(variable, cells)
        elif name in template.counts:
            columns[name] = cells.astype(np.int64)
        else:
            columns[name] = np.where(is_given[name], cells, variable.snap(cells)) if given else variable.snap(cells)
    if copies is not None:
        columns = {unused_column("sequence", map(str, columns)): np.arange(n_copies).repeat(lengths.sum())} | columns
    return new_frame(columns)


def _lengths(given: Question | None, n: int | None) -> Ints:
    """The steps to draw of each sequence."""
    if given is None:
        return np.array([whole_number("n", n, 0)], np.int64)
    lengths = given.sequences.lengths
    if n is not None and whole_number("n", n, 0) < lengths.max(initial=0):
        raise DataError(
            f"n is {n:,}, and {lengths.max():,} steps are given. n counts the steps of a draw, so leave it out or "
            "give at least so many. For several draws, pass sequences=."
        )
    return lengths if n is None else np.full(len(lengths), n, np.int64)


def _check_inputs(inference: StepInference, panel: Panel) -> None:
    if inference.template.inputs:
        inference.plan(Gaps(frozenset())).check(panel)


def _keys(given: Question, sources: Ints, panel: Panel) -> dict[Any, Any]:
    """The label and the time of each step, where there are such."""
    sequences = given.sequences
    owners = sources.repeat(panel.lengths)
    keys = {} if sequences.labels is None else {given.by: sequences.labels[owners]}
    if sequences.time is not None:
        steps = np.arange(len(owners)) - panel.origins.repeat(panel.lengths)
        if (times := sequences.times_from_last(owners, steps - sequences.lengths[owners] + 1)) is not None:
            keys[sequences.time] = times
        elif (steps < sequences.lengths[owners]).all():
            keys[sequences.time] = sequences.times[
                sequences.arranged(np.arange(given.n_rows), 0)[sequences.origins[owners] + steps]
            ]
    return keys


def _informed_lengths(template: Template, panel: Panel) -> Ints:
    """For each sequence, the steps up to its last with any evidence."""
    has_evidence = np.zeros(panel.coded.n_rows, bool)
    for name in template.variables:
        rows = panel.rows(0, 1) if name in template.static else slice(None)
        has_evidence[rows] |= ~panel.coded.missing(name)[rows]
    ends = np.append(0, np.flatnonzero(has_evidence) + 1)
    lengths: Ints = ends[ends.searchsorted(panel.origins + panel.lengths, side="right") - 1] - panel.origins
    return lengths.clip(0)


def _draw_intervals(inference: StepInference, panel: Panel, rng: np.random.Generator) -> None:
    """Once the discrete cells are filled, each interval cuts one Gaussian."""
    from cgpdg.distributions.truncation import Truncated

    if panel.coded.intervals:
        numbers = inference.run(panel, Request(FILTER)).numbers
        for name in (name for name in panel.coded.intervals if name in numbers):
            terms = numbers[name]()
            assert isinstance(terms, NormalTerms)
            assert terms.cuts
            scores = Truncated(*terms.cuts).quantile(rng.random(len(terms.means)))
            panel.coded.column(name)[terms.rows] = terms.means + np.sqrt(terms.variances) * scores
        panel.coded.intervals = {}
