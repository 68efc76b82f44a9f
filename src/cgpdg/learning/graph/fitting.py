"""New parameters for a given decision graph or mixture, by exact EM on the engine's flows."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import chain
from typing import Any, Literal, TypeVar

import numpy as np

from cgpdg.core.arguments import generator, whole_number
from cgpdg.core.coding import flag_name
from cgpdg.core.errors import DataError, Notice, listing, notify
from cgpdg.core.variables import known_name
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.mixture import Mixture
from cgpdg.graph.mixture_map import SHARES, MixtureParameters
from cgpdg.inference.parameter_map import GraphParameters, Numbers
from cgpdg.learning.data.profile import Profile
from cgpdg.learning.data.source import open_source
from cgpdg.learning.estimation.em import EM, Progress
from cgpdg.learning.estimation.fitter import Fitter
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.graph.node_priors import estimators_for
from cgpdg.learning.graph.refitting import Ensemble, refit
from cgpdg.learning.graph.starts import Margins, margins_for, near_given, scattered
from cgpdg.learning.mixture.predictive.learner import HELD_OUT_R2
from cgpdg.learning.preparation.broken_rules import tell_of_broken_rules
from cgpdg.learning.preparation.inner_rows import inner_source, log_likelihood, rescored
from cgpdg.tables.encoder import Unknown

_M = TypeVar("_M", DecisionGraph, Mixture)

_NODE_ROWS = 0.5
_CLEARLY_BETTER = 1e-2  # nats a row, for a random start to replace the one that gives hidden states their meaning
_EVEN_SHARE = 1e-3  # of the first weights, since EM could never raise a member from 0


def fit_graph(
    model: _M,
    rows: Any,
    *,
    hidden: Collection[str] | None = None,
    weights: Any = None,
    unknown: Unknown = "error",
    prior: Prior | float | Literal["auto"] | None = "auto",
    max_iterations: int = 500,
    tolerance: float = 1e-7,
    restarts: int = 3,
    seed: int | None = 0,
    progress: Progress | None = None,
) -> _M:
    """The same structure with the parameters of greatest posterior density, and a report.

    `prior` is a `Prior`, to which a variable's nodes are what parent configurations are in a network, or a number of
    imaginary rows for each node. By default it is half a row, but a mixture from `learn` moves from its own
    parameters only as far as held-out rows gain. EM starts near the given parameters. With hidden variables, it also
    makes short runs from `restarts - 1` random starts. The columns of the variables in `hidden` are not read.
    """
    em = EM.checked(max_iterations, tolerance, progress)
    whole_number("restarts", restarts, 1)
    rng = generator(seed)
    scores = model.report.scores if model.report and model.report.learned_structure else None
    is_smoothed = isinstance(model, Mixture) and scores is not None and prior == "auto"
    if is_smoothed and HELD_OUT_R2 in (scores or ()):
        raise DataError("This mixture was trained to predict, which fit would undo. Call learn with targets again.")
    structure = MixtureParameters(model)
    names = list(dict.fromkeys(name for graph in structure.graphs for name in graph.all_variables))
    unread = {known_name(label, names) for label in hidden or ()}
    visible = {name: variable for name, variable in model.variables.items() if name not in unread}
    seen = open_source(rows, visible, weights, unknown=unknown)
    tell_of_broken_rules(seen)
    source = inner_source(seen, visible)
    sizes = source.n_rows, source.total_weight
    profile = Profile.of(source)
    if absent := [name for name in visible if not (profile.shows(name) or profile.shows(flag_name(name)))]:
        notify(Notice(f"No row shows {listing(absent)}, so each was fitted as a hidden variable."))
    margins = [margins_for(member, profile, source.variables) for member in structure.members]
    if isinstance(model, Mixture) and is_smoothed:
        fitted = refit(Ensemble(model), source, margins, em, rng)
        moved: _M = structure.model(fitted.parameters)
        report = fitted.report(seen.sum(partial(log_likelihood, moved)), moved.n_parameters, *sizes, model.report)
        return moved.with_report(report)
    if isinstance(model, Mixture) and model.n_parameters > source.total_weight:
        size = f"{model.n_parameters:,} parameters for {source.total_weight:,.0f} rows"
        notify(Notice(f"The mixture has {size}, so this fit will overfit. For a model of these rows, use learn."))
    shares = (1 - _EVEN_SHARE) * structure.shares + _EVEN_SHARE / len(margins)

    def started(how: Callable[[GraphParameters, Margins, np.random.Generator], Numbers]) -> Numbers:
        return {i: how(member, margins[i], rng) for i, member in enumerate(structure.members)} | {SHARES: shares}

    first = started(near_given)
    fitter = Fitter(
        structure, estimators_for(structure, _NODE_ROWS if prior == "auto" else prior, margins, source, first), source
    )
    if restarts > 1 and (len(margins) > 1 or not all(map(profile.shows, names))):
        rivals = (started(scattered) for _ in range(restarts - 1))
        fitted = em.best_of(chain([first], rivals), fitter.run, head_start=_CLEARLY_BETTER)
    else:
        fitted = fitter.run(em, first)
    em.tell_if_unfinished(fitted.converged)
    new: _M = structure.model(fitted.parameters)
    report = fitted.report(fitted.statistics.log_likelihood, new.n_parameters, *sizes, model.report)
    return rescored(new.with_report(report), seen)
