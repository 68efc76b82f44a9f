"""New parameters for a dynamic network, a hidden Markov model, or a DAG with lagged nodes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cgpdg.core.arguments import check_not_negative, generator, whole_number
from cgpdg.core.errors import DataError
from cgpdg.distributions import Gaussian
from cgpdg.learning.data.columns import Types
from cgpdg.learning.data.source import row_weights, weights_column
from cgpdg.learning.estimation.em import EM, Progress
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.network.node_variables import Hidden, hidden_variables
from cgpdg.learning.sequence.blanks import StepColumns, centred
from cgpdg.learning.sequence.corpus import Corpus, check_whole, corpus_of
from cgpdg.learning.sequence.freedom import ABSURD, Freedom, anchors, has_few_rows, is_scarce, names_in
from cgpdg.learning.sequence.trainer import SequenceTrainer, Solution
from cgpdg.network.structure.dag import DAG
from cgpdg.sequence import HMM, DynamicNetwork
from cgpdg.sequence.dynamic import checked_bound
from cgpdg.sequence.question import Question
from cgpdg.sequence.template import Lagged, StepFamily
from cgpdg.sequence.time_order import find_column, time_column
from cgpdg.tables.encoder import Unknown
from cgpdg.tables.frames import Frame

DEFAULT_RESTARTS = 10


@dataclass(frozen=True)
class Settings:
    """The options that every fit of sequences takes."""

    prior: Prior
    em: EM
    restarts: int
    rng: np.random.Generator
    max_gaussians: int | None

    @classmethod
    def of(cls, prior: Prior | float, em: EM, restarts: int, seed: int | None, max_gaussians: int | None) -> "Settings":
        """From a user's arguments. A bare number is a prior's `count`."""
        if not isinstance(prior, Prior):
            check_not_negative(prior=prior)
            prior = Prior(count=prior)
        return cls(prior, em, whole_number("restarts", restarts, 1), generator(seed), checked_bound(max_gaussians))

    def solve(
        self, model: DynamicNetwork, corpus: Corpus, freedom: Freedom, afresh: Collection[str], keeps_own: bool = False
    ) -> Any:
        """The fitted model: from its own parameters, or from the best of some starts for the hidden variables `afresh`.

        If it `keeps_own`, its parameters are one of those starts.
        """
        trainer = SequenceTrainer(model, corpus, freedom, self.prior, self.max_gaussians)
        fitted = (
            self._restarted(trainer, afresh, keeps_own)
            if afresh
            else trainer.run(trainer.whole, self.em, trainer.given)
        )
        is_moved = len(fitted.history) > 1
        return trainer.result(trainer.completed(fitted) if is_moved and not isinstance(model, HMM) else fitted)

    def finish(self, model: Any, left_out: Mapping[str, str], scores: Mapping[str, float] | None = None) -> Any:
        """A fitted model with the rest of its report, and a notice if EM was cut short."""
        report = replace(model.report, left_out=left_out, scores={**model.report.scores, **(scores or {})})
        self.em.tell_if_unfinished(report.converged)
        return model.with_report(report)

    def _restarted(self, trainer: SequenceTrainer, names: Collection[str], keeps_own: bool) -> Solution:
        from cgpdg.learning.sequence.starts import starts

        template = trainer.template
        corpus = trainer.whole.corpus
        tables = [family for name in names for family in template.of(name) if family.has_table]
        may_cut = all(family.table.all() for family in tables if not family.start) and not template.static
        few = corpus.for_trials(may_cut, self.rng)
        trials = trainer.whole if few is corpus else trainer.e_step(few)
        is_labelled = corpus.steps.hints or any(map(corpus.shows, names))
        if is_labelled and not all(family.table.all() for family in tables):
            trainer.whole(trainer.given, count=False)  # a path that the zeros forbid is named by its place in the table
        candidates = chain([trainer.given] if keeps_own else [], starts(trainer, trials, names, self.rng))
        trial = None if few is corpus else partial(trainer.run, trials)
        return self.em.best_of(islice(candidates, self.restarts), partial(trainer.run, trainer.whole), trial=trial)


def fit_dynamic(
    structure: DynamicNetwork | DAG,
    rows: Any,
    hidden: Hidden | None = None,
    *,
    by: Any = None,
    order: Any = None,
    known: Any = None,
    weights: Any = None,
    types: Types | None = None,
    inputs: Iterable[str] = (),
    log_likelihoods: ArrayLike | None = None,
    unknown: Unknown = "error",
    fixed: Iterable[str] = (),
    tied: bool | Iterable[str] | None = None,
    prior: Prior | float = 0.0,
    max_gaussians: int | None = None,
    restarts: int | None = None,
    max_iterations: int = 1000,
    tolerance: float = 1e-7,
    seed: int | None = 0,
    progress: Progress | None = None,
) -> Any:
    """`fit` for a model of sequences. Its zeros stay zero."""
    em = EM.checked(max_iterations, tolerance, progress)
    settings = Settings.of(prior, em, DEFAULT_RESTARTS if restarts is None else restarts, seed, max_gaussians)
    check_whole(rows)
    if hidden is not None and isinstance(structure, HMM):
        raise DataError("An HMM has its one hidden state, so it takes no 'hidden'. Leave it out.")
    if isinstance(structure, DAG):
        model, order = _of_dag(structure, rows, hidden, types, names_in(inputs), by, order)
    elif types or names_in(inputs):
        raise DataError("The model already says what its variables and inputs are. Leave out types and inputs.")
    else:
        model = structure
    question = Question(model, rows, by, known, log_likelihoods, unknown, weights_column(weights), order=order)
    by_row = None
    if weights is not None:
        by_row = row_weights(Frame({"step": np.arange(question.n_rows)}) if rows is None else question.frame, weights)
    corpus = corpus_of(model, question, by_row, names_in(hidden or ()))
    families = model.template.families.values()
    freedom = Freedom.of(model.template, corpus, state_of(model), fixed, tied)
    unseen = [name for name in model.template.variables if not corpus.shows(name)]
    afresh = unseen if restarts and restarts > 1 else []
    if isinstance(structure, DAG):
        model = centred(model, corpus, families)
        afresh = unseen
    elif not isinstance(model, HMM):
        from cgpdg.learning.sequence.starts import indistinct

        afresh = afresh or indistinct(model.template, unseen)
        if not names_in(fixed):
            model = centred(model, corpus, [f for f in families if is_scarce(f, corpus) and _is_absurd(f, corpus)])
            freedom = replace(freedom, partly_fixed=anchors(model.template, corpus, set(unseen) - set(afresh)))
        if tied is None:
            freedom = replace(freedom, tied={f.key for f in families if _shares_some(f) and has_few_rows(f, corpus)})
    fitted = settings.solve(model, corpus, freedom, afresh, keeps_own=not isinstance(structure, DAG))
    fitted = fitted.with_annotations(model.annotations)
    return settings.finish(fitted, model.report.left_out if model.report else {})


def state_of(model: DynamicNetwork) -> str | None:
    """The variable that has a start and a transition, as that of an HMM does, with or without lags and inputs."""
    if isinstance(model, HMM):
        return model.state_name
    return next((name for name in model.first if name.rstrip("_") == "state"), None)


def _of_dag(
    dag: DAG, rows: Any, hidden: Hidden | None, types: Types | None, inputs: list[str], by: Any, order: Any
) -> tuple[DynamicNetwork, Any]:
    """A blank model of a DAG, and the column of time."""
    for node in (node for node in dag.nodes if Lagged.of(node).lag and dag.parents(node)):
        raise DataError(f"{node!r} is in an earlier step, so it can only be a parent. Drop the arcs into it.")
    names = list(dict.fromkeys(Lagged.of(node).name for node in dag.nodes))
    declared = hidden_variables(hidden, DAG([], names))
    for name in inputs:
        if name not in names or name in declared or (name in dag.nodes and dag.parents(name)):
            raise DataError(f"inputs: {name!r} must be a node with a column and no parents. Leave it out of inputs.")
    if len(declared) == len(names):
        raise DataError("The DAG has no node that could be a column. Give at least one that is not hidden.")
    frame = Frame(rows)
    label = time_column(frame, order, [*names, *([] if by is None else [find_column(frame, by, "by")])])
    columns = StepColumns.of(rows, types, (), [name for name in names if name not in declared])
    parents = {name: list(map(Lagged.of, dag.parents(name) if name in dag.nodes else ())) for name in names}
    model = columns.with_variables(declared).network({n: own for n, own in parents.items() if n not in inputs}, inputs)
    return model, order if label is not None else False


def _is_absurd(family: StepFamily, corpus: Corpus) -> bool:
    """Whether a Gaussian lies far from one of its rows in every configuration."""
    if not isinstance(family.distribution, Gaussian):
        return False
    panel = corpus.panel
    rows = panel.rows(family.start, family.stop)
    intercepts, weights, stds = family.regression
    means = intercepts[:, None] + weights @ np.reshape([*panel.regressors(family, rows).values()], (-1, len(rows)))
    return bool((np.abs(panel.cells(Lagged(family.name), rows) - means) > ABSURD * stds[:, None]).all(axis=0).any())


def _shares_some(family: StepFamily) -> bool:
    """Whether a Gaussian's configurations differ in some parameters, and so were meant to share the others."""
    given = family.distribution
    return isinstance(given, Gaussian) and given.n_parameters() > 2 + len(family.continuous)
