"""A table of steps with its missing cells filled, and a table of the inputs of steps to come."""

from typing import Any

import numpy as np

from cgpdg.core.arrays import Ints
from cgpdg.core.errors import DataError
from cgpdg.core.variables import Continuous
from cgpdg.engine.layout import MISSING
from cgpdg.sequence import draws
from cgpdg.sequence.question import Question
from cgpdg.sequence.recursions.part import SCORE, Request
from cgpdg.sequence.results import Answered
from cgpdg.sequence.sequence_scores import POSSIBLE
from cgpdg.sequence.sequences import Sequences
from cgpdg.sequence.step_inference import StepInference, best_guess
from cgpdg.sequence.template import Template
from cgpdg.sequence.time_order import time_column
from cgpdg.sequence.times import times_of
from cgpdg.tables.coded import Coded
from cgpdg.tables.encoder import Table
from cgpdg.tables.frames import Frame


def imputed(
    inference: StepInference,
    question: Question,
    max_gaussians: int | None,
    joint: bool,
    rng: np.random.Generator | None,
) -> Answered:
    """Answers that are codes or numbers by step: draws, the likeliest path, or modes and means."""
    question.whole()  # which codes the table once for all that follows
    if joint:
        return inference.decode(question, max_gaussians)
    panel = question.panel()
    if rng:
        found = draws.draw(inference, panel, rng, max_gaussians)
        return Answered(found.scores, panel.coded.column, (), found.merged)
    template = inference.template
    smoothed = inference.posteriors(question, True, max_gaussians)
    failures = smoothed.scores.failures
    names = [name for name in _columns_of(template, question) if panel.coded.missing(name).any()]
    for name in names:
        blank = MISSING if template.n_states(name) else np.nan
        guesses = question.sequences.arranged(best_guess(smoothed.answer(name)), blank)
        np.copyto(panel.coded.column(name), guesses, where=panel.coded.missing(name))
    panel.hold(template.static)
    if names and _has_zeros(template):
        rounded = panel.copy()
        for name in set(template.counts).intersection(names):
            rounded.coded.column(name).round(out=rounded.coded.column(name))
        clashes = inference.run(rounded, Request(SCORE, max_gaussians)).scores.failures != failures
        if (steps := (clashes & (failures == POSSIBLE)).repeat(panel.lengths)).any():
            path = inference.decode(question, max_gaussians).answer
            for name in names:
                panel.coded.column(name)[steps] = path(name)[steps]
    return Answered(smoothed.scores, panel.coded.column, (), smoothed.merged)


def filled_table(template: Template, question: Question, answered: Answered) -> Any:
    """The question's table, where each missing cell of a possible sequence has its answer's code or number."""
    sequences = question.sequences
    is_possible = (answered.scores.failures == POSSIBLE).repeat(sequences.lengths)
    fills = {}
    for name, column in _columns_of(template, question).items():
        where = sequences.restored(question.whole().coded.missing(name) & is_possible)
        if question.table and where.any():
            variable = template.variables[name]
            new = sequences.restored(answered.answer(name))[where]
            fills[column] = (
                where,
                variable.snap(new) if isinstance(variable, Continuous) else question.table.spelled(name, new),
            )
    return question.frame.filled(fills)


def future_inputs(template: Template, question: Question, inputs: Any, horizon: int | None) -> tuple[int, Coded]:
    """The horizon, and the inputs by sequence and step. Without the column of sequences, they may serve for each."""
    if not template.inputs:
        raise DataError("The model has no inputs. Leave out inputs=.")
    time = question.sequences.time
    keys: list[Any] = [question.by, time]
    table = Table(inputs, template.inputs, expected=keys)
    labels = question.sequences.labels
    n_sequences = len(question.sequences.lengths)
    if labels is not None and question.by in table.frame.names:
        own = Sequences.of(table.frame.column(question.by), question.by)
        assert own.labels is not None
        places = dict(zip(own.labels.tolist(), range(len(own.labels)), strict=True))
        horizon = horizon or int(own.lengths.max(initial=1))
        for label in labels.tolist():
            if (count := own.lengths[places[label]] if label in places else 0) != horizon:
                raise DataError(
                    f"inputs has {count:,} rows of the sequence {label!r} for {horizon:,} steps. Give one each."
                )
        steps = own.origins[[places[label] for label in labels.tolist()], None] + np.arange(horizon)
        return horizon, table.coded().take(_by_time(own.arranged(np.arange(table.n_rows), 0)[steps], table.frame, time))
    horizon = horizon or max(table.n_rows, 1)
    if table.n_rows not in (horizon, horizon * n_sequences):
        raise DataError(f"inputs has {table.n_rows:,} rows for {horizon:,} steps. Give one each.")
    rows = np.arange(horizon * n_sequences).reshape(n_sequences, horizon) % table.n_rows
    return horizon, table.coded().take(_by_time(rows, table.frame, time))


def _by_time(rows: Ints, frame: Frame, time: Any) -> Ints:
    """The rows of each sequence, end to end. They are put in order if the inputs have the column of `time` too."""
    if time is None or (time not in frame.names and time != time_column(frame, None, frame.names)):
        return rows.ravel()
    ranks = times_of(frame, time).factorize(sort=True)[0]
    return np.take_along_axis(rows, ranks[rows].argsort(axis=1, kind="stable"), axis=1).ravel()


def _columns_of(template: Template, question: Question) -> dict[str, Any]:
    """The table's column of each variable that has one."""
    columns = question.table.columns if question.table else {}
    return {name: column for name, column in columns.items() if name in template.variables}


def _has_zeros(template: Template) -> bool:
    """Whether some cells may be impossible together."""
    return not all(
        family.table.all() if family.has_table else family.gaussian and family.regression.stds.all()
        for family in template.families.values()
    )
