"""Learning hidden Markov models, with or without lags and inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgpdg.core.arguments import check_option, whole_number
from cgpdg.core.errors import DataError, listing, unknown
from cgpdg.core.limits import check_memory
from cgpdg.core.names import unused_column
from cgpdg.core.variables import Discrete, State, spelling
from cgpdg.distributions import Categorical, Gaussian
from cgpdg.learning.data.columns import Types, describe_columns
from cgpdg.learning.estimation.em import EM, Progress
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.sequence.blanks import StepColumns, centred
from cgpdg.learning.sequence.copied_lags import tell_of_copied_lags
from cgpdg.learning.sequence.fitting import DEFAULT_RESTARTS, Settings
from cgpdg.learning.sequence.freedom import Freedom, names_in
from cgpdg.learning.sequence.training_table import TrainingTable, check_lags
from cgpdg.sequence import HMM, DynamicNetwork
from cgpdg.sequence.hmm_checks import checked_chain
from cgpdg.sequence.template import Lagged
from cgpdg.tables.encoder import is_missing_mark
from cgpdg.tables.frames import Frame, distinct

Covariance = Literal["full", "diagonal", "tied"]
InputsOn = Literal["both", "transition", "emissions"]

_DEFAULT_STATES = 3
_PATIENCE = 2  # sizes past the best one that the search by BIC still tries


def learn_hmm(
    rows: Any,
    states: int | Iterable[State] | Literal["bic"] | None = None,
    *,
    by: Any = None,
    order: Any = None,
    known: Any = None,
    weights: Any = None,
    types: Types | None = None,
    covariance: Covariance = "full",
    lags: int = 0,
    inputs: Iterable[str] = (),
    inputs_on: InputsOn = "both",
    start: ArrayLike | None = None,
    transition: ArrayLike | None = None,
    fixed: Iterable[str] = (),
    prior: Prior | float = 0.0,
    max_states: int = 10,
    max_gaussians: int | None = None,
    restarts: int = DEFAULT_RESTARTS,
    max_iterations: int = 1000,
    tolerance: float = 1e-7,
    seed: int | None = 0,
    progress: Progress | None = None,
) -> Any:
    """A hidden Markov model of a table's columns, by Baum-Welch from the best of several starts.

    `states` is their number (3 by default), their names, or "bic" to choose the number, up to `max_states`. `by`
    splits sequences, and `order` names the column of time. `known` gives the states of some or all steps, as a
    column's name or a list, and then those are the default states. `types` gives the kinds of columns that should not
    be inferred, and "count" asks for a Poisson. The zeros of `start` and `transition` stay zero, and all of either
    stays if it is named in `fixed`. `prior` is a `Prior`, or the `count` of one. `weights` is a number for each row,
    or a column of them, and is the same throughout a sequence.

    With `lags`, each state has an autoregression of that order. `inputs` are columns, or lags such as "price[-1]",
    that are not modelled, and `inputs_on` says what depends on them. With either, the model is a `DynamicNetwork`
    that has a variable "state", and else an `HMM`.

    >>> hmm = learn_hmm({"level": [0.1, 0.2, 0.0, 5.1, 4.9, 5.0, 0.1, 0.1]}, states=2)
    >>> hmm.emissions["level"].intercept.round(2).tolist()
    [0.1, 5.0]
    """
    settings = Settings.of(prior, EM.checked(max_iterations, tolerance, progress), restarts, seed, max_gaussians)
    check_option("covariance", covariance, "full", "diagonal", "tied")
    if inputs_on not in ("both", "transition", "emissions"):
        raise unknown(inputs_on, "option", ["both", "transition", "emissions"], "inputs_on")
    table = TrainingTable(rows, by, order, weights, types, inputs, known)
    frame = table.frame
    check_lags(whole_number("lags", lags, 0), frame.n_rows)
    layout = _Dependence(table.columns, covariance, lags, table.inputs, inputs_on)
    known_cells = known if table.known_column is None else frame.column(table.known_column)
    labels = [] if known is None else _labels(known_cells)
    choosing = isinstance(states, str) and spelling(states) == "bic"
    if choosing and not (start is None and transition is None):
        raise DataError("A start or a transition fixes the number of states. Leave it out, or give that number.")
    given = transition if start is None else start
    default = len(labels) or (_DEFAULT_STATES if given is None else len(np.atleast_1d(np.array(given, object))))
    sizes = range(max(len(labels), 1), max(whole_number("max_states", max_states, 1), len(labels)) + 1)
    state = unused_column(
        "state", layout.emitted if layout.is_plain else {*map(str, frame.names)} - {table.known_column}
    )
    if known is not None and not layout.is_plain:
        rows = _with_column(frame, state, known_cells)
        known = None
    models: dict[int, DynamicNetwork] = {}
    for size in sizes if choosing else [default if states is None else states]:
        names = _state_names(size, labels, frame.n_rows)
        blank = layout.blank(state, names, start, transition)
        corpus = table.corpus(blank, known, rows)
        if not models:
            check_lags(lags, corpus.panel.lengths.max() if lags else 0)
            tell_of_copied_lags({name: table.columns.variables[name] for name in layout.emitted}, corpus)
        freedom = Freedom.of(blank.template, corpus, state, fixed, layout.tied)
        if wrong := [name for name in names_in(fixed) if name not in ("start", "transition")]:
            raise DataError(f"Only 'start' and 'transition' can be fixed here, not {listing(wrong)}. Use cgpdg.fit.")
        marks = [*corpus.steps.hints, *([] if layout.is_plain else [state])]
        is_settled = len(names) == 1 or any(not corpus.steps.coded.missing(name).any() for name in marks)
        own = replace(settings, restarts=1) if is_settled else settings
        blank = centred(blank, corpus, blank.template.families.values())
        models[len(names)] = own.solve(blank, corpus, freedom, [state])
        if len(models) - 1 - np.argmax([_bic(model) for model in models.values()]) >= _PATIENCE:
            break
    tried = {f"bic at states={k}": _bic(model) for k, model in models.items() if choosing}
    return settings.finish(max(models.values(), key=_bic), table.left_out, tried)


@dataclass(frozen=True)
class _Dependence:
    """What each column and the hidden state depend on."""

    columns: StepColumns
    covariance: Covariance
    lags: int
    inputs: list[Lagged]
    inputs_on: InputsOn

    @property
    def is_plain(self) -> bool:
        return not (self.lags or self.inputs)

    @property
    def emitted(self) -> list[str]:
        drivers = {driver.name for driver in self.inputs}
        return [name for name in self.columns.variables if name not in drivers]

    @property
    def gaussians(self) -> list[str]:
        variables = self.columns.variables
        return [n for n in self.emitted if not isinstance(variables[n], Discrete) and n not in self.columns.counts]

    @property
    def tied(self) -> list[str]:
        return self.gaussians if self.covariance == "tied" else []

    def blank(self, state: str, names: tuple[State, ...], start: Any, transition: Any) -> DynamicNetwork:
        """A model whose states all emit alike."""
        even = np.full((len(names), len(names)), 1 / len(names))
        chain = even[0] if start is None else start, even if transition is None else transition
        columns = self.columns.with_variables({state: Discrete(names)})
        if self.is_plain:
            emissions = {name: columns.blank(name, self._parents(name)) for name in self.emitted}
            return HMM(names, *chain, self._with_own_means(emissions, columns, state))
        moved_by = self.inputs if self.inputs_on != "emissions" else []
        if moved_by and transition is not None:
            raise DataError("The inputs decide the transition. Leave it out, or give inputs_on='emissions'.")
        parents = {name: [Lagged(state), *self._parents(name)] for name in self.emitted}
        drivers = dict.fromkeys(driver.name for driver in self.inputs)
        blank = columns.network({state: [Lagged(state, 1), *moved_by]} | parents, drivers)
        start, transition = checked_chain(Discrete(names), *chain)
        moves = {} if moved_by else {state: Categorical(names, transition, [str(Lagged(state, 1))])}
        return DynamicNetwork(
            self._with_own_means(blank.distributions, columns, state) | moves,
            self._with_own_means(blank.first, columns, state) | {state: Categorical(names, start)},
            inputs=blank.inputs,
        )

    def _parents(self, name: str) -> list[Lagged]:
        """Those of a column, apart from the state. A lagged count would make a log link explode."""
        gaussians = self.gaussians
        is_gaussian = name in gaussians
        earlier = gaussians[: gaussians.index(name)] if is_gaussian and self.covariance != "diagonal" else []
        remembered = gaussians if is_gaussian else [] if name in self.columns.counts else [name]
        past = [Lagged(other, lag) for lag in range(1, self.lags + 1) for other in remembered]
        return [*map(Lagged, earlier), *past, *(self.inputs if self.inputs_on != "transition" else [])]

    def _with_own_means(self, blanks: Mapping[str, Any], columns: StepColumns, state: str) -> dict[str, Any]:
        """Under a tied covariance, the states share only the stds and the weights within a step."""
        shaped = dict(blanks)
        gaussians = self.tied
        for name in (name for name in gaussians if name in blanks):
            given: Gaussian = blanks[name]
            axes = dict.fromkeys([state, *given.parents])
            kinds = (columns.variables[Lagged.of(label).name] for label in axes)
            zeros = np.zeros([len(kind.states) for kind in kinds if isinstance(kind, Discrete)])
            weights = {label: 0.0 if label in gaussians else zeros for label in given.weights}
            shaped[name] = replace(given, intercept=zeros, weights=weights)
        return shaped


def _with_column(frame: Frame, name: str, cells: Any) -> Any:
    if len(cells) != frame.n_rows:
        raise DataError(f"Give the states as a column's name, or as a state or None for all {frame.n_rows:,} rows.")
    if isinstance(frame.rows, pd.DataFrame):
        return frame.rows.assign(**{name: Frame({name: cells}).column(name)})
    return {label: frame.column(label) for label in frame.names} | {name: cells}


def _bic(model: DynamicNetwork) -> float:
    assert model.report
    return model.report.scores["bic"]


def _labels(cells: Any) -> list[State]:
    """The states that a column of known states mentions."""
    column = Frame({"known": cells}).column("known")
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in distinct(column)[1]]
    plain = [cell for cell in cells if isinstance(cell, State) and not is_missing_mark(cell)]
    if not plain:
        return []
    variable = describe_columns({"known": plain}, {"known": "discrete"}).variables["known"]
    assert isinstance(variable, Discrete)
    return list(variable.states)


def _state_names(states: Any, labels: list[State], n_rows: int) -> tuple[State, ...]:
    """The given names, or for a number the known states and then 0, 1, 2 and so on."""
    if not isinstance(states, Integral):
        if isinstance(states, str) or not isinstance(states, Iterable):
            raise DataError(f"states is {states!r}. Give their number, a list of their names, or 'bic'.")
        return Discrete(states).states
    k = whole_number("states", states, 1)
    check_memory(16.0 * k * (4 * k + n_rows), f"Learning {k:,} states from {n_rows:,} steps", "Ask for fewer states")
    if k < len(labels):
        raise DataError(f"The known states are {listing(labels)}, which are more than {k}. Ask for {len(labels)}.")
    if set(labels) <= set(range(k)):
        return tuple(range(k))
    taken = set(map(spelling, labels))
    return (*labels, *(i for i in range(k) if i not in taken))[:k]
