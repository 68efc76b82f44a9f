"""Learning a Bayesian network from a table."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cgpdg.core.arguments import generator, whole_number
from cgpdg.core.coding import flag_name
from cgpdg.core.errors import DataError, Notice, TooLargeError, notify, unknown
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.learning.data.columns import Types, describe_columns
from cgpdg.learning.data.source import Source, open_source, pad, weights_column
from cgpdg.learning.estimation.em import Progress
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.network.constraints import Arcs, Constraints
from cgpdg.learning.network.logistic_arcs import LogisticScores, thinned
from cgpdg.learning.network.order_search import VariableOrder, search
from cgpdg.learning.network.parameters import DEFAULT_EM, LEARNED_PRIOR, Problem
from cgpdg.learning.network.pc_stable import LikelihoodRatio, OnSeenRows, pc_stable, strongest
from cgpdg.learning.network.repeats import repeated_rows
from cgpdg.learning.network.scores import FamilyScores, SearchRows
from cgpdg.learning.network.structural_em import Incomplete
from cgpdg.learning.preparation.training import prepare
from cgpdg.network.bayesian import Network
from cgpdg.network.structure.dag import DAG, PDAG
from cgpdg.tables.coded import Coded
from cgpdg.tables.frames import new_frame

if TYPE_CHECKING:
    import pandas as pd

_MOST_STATES = 1 << 16  # the search recodes cells in 16 bits
_TOLERANCE = 1e-5  # of the last EM, for each row: far below what the choice of arcs moves


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How a structure is found. See `learn_network`."""

    method: Literal["search", "pc"] = "search"
    score: Literal["bic", "bdeu"] = "bic"
    imaginary_rows: float = 1.0
    rounds: int = 5
    significance: float = 0.01
    max_given: int = 3
    required: Arcs = ()
    forbidden: Arcs = ()
    tiers: Iterable[Iterable[str]] = ()
    max_parents: int | None = None

    @classmethod
    def of(cls, options: dict[str, Any]) -> "SearchOptions":
        known = [field.name for field in fields(cls)]
        for name in (name for name in options if name not in known):
            raise unknown(name, "known option", known)
        return cls(**{name: value for name, value in options.items() if value is not None})

    def __post_init__(self) -> None:
        for name, choices in (("method", ("search", "pc")), ("score", ("bic", "bdeu"))):
            if getattr(self, name) not in choices:
                raise unknown(getattr(self, name), name, choices)
        for name, bound in (("imaginary_rows", math.inf), ("significance", 1)):
            if not (isinstance(value := getattr(self, name), Real) and 0 < float(value) < bound):
                raise DataError(f"{name} is {value!r}. Give a number above 0 and below {bound}.")
        for name in ("rounds", "max_given", "max_parents"):
            whole_number(name, getattr(self, name) or 0, 0)


def learn_network(
    rows: Any,
    *,
    types: Types | None = None,
    weights: Any = None,
    prior: Prior | float | None = LEARNED_PRIOR,
    seed: int | None = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Network:
    """One Bayesian network for a table.

    `types` overrules the inferred kinds of columns, and `prior` is for the parameters, as in `fit`. `weights`
    says how many times each row counts, in whole numbers. The options:

    - `method="search"` maximises `score`: `"bic"`, or `"bdeu"` with `imaginary_rows`. It makes up to `rounds`
      attempts on each arc to leave a local optimum. Missing cells go through structural EM.
    - `method="pc"` is PC-stable, at a `significance` level and with up to `max_given` conditions in a test.
    - `required` and `forbidden` list (parent, child) arcs. `tiers` lists groups of names, and no arc runs from a
      later group to an earlier one. `max_parents` bounds each variable's parents.

    A discrete variable gets continuous parents, and is then a `Logistic`, only where those constraints require the
    arc or rule out its reverse.

    >>> from cgpdg import example
    >>> rows = example("delivery").sample(5000, seed=0)
    >>> learn_network(rows, tiers=[["Route"], ["Fuel"], ["Cost"]]).dag.parents("Cost")
    ('Route', 'Fuel')
    """
    prior = Prior.of(prior)
    rng = generator(seed)
    search_options = SearchOptions.of(options)
    training = prepare(rows, types, weights)
    learner = _Learner(training.source, search_options, training.variables)
    dag = learner.structure(learner.coded, rng, progress)
    source = Source(learner.variables, [(learner.coded, pad(np.ones(learner.coded.n_rows)))])
    problem = Problem(dag, training.source.variables, source, prior)
    net = problem.fit(replace(DEFAULT_EM, tolerance=_TOLERANCE, progress=progress), rng)
    learner.tell_of_limit()
    return training.network(net)


def arc_strengths(
    rows: Any,
    resamples: int = 100,
    *,
    types: Types | None = None,
    weights: Any = None,
    seed: int | None = 0,
    progress: Progress | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """How often each arc is learned from bootstrap resamples of the rows, with the options of `learn_network`.

    The frame has a row for each pair that was ever linked, strongest first. `strength` is the share of resamples
    that link the pair, and `direction` the share of those that point from `parent` to `child`. Where a resample's
    equivalence class allows both directions, each counts for half.
    """
    whole_number("resamples", resamples, 1)
    rng = generator(seed)
    search_options = SearchOptions.of(options)
    columns = describe_columns(rows, types, skip=list(map(str, weights_column(weights))), times=True, strays=True)
    learner = _Learner(
        open_source(rows, columns.variables, weights, bulks=columns.bulks), search_options, columns.variables
    )
    n_rows = learner.coded.n_rows
    halves = Counter[tuple[str, str]]()
    for done in range(resamples):
        pattern = learner.pattern(learner.structure(learner.coded.take(rng.integers(n_rows, size=n_rows)), rng))
        halves.update([*pattern.arcs, *pattern.arcs, *pattern.edges, *((y, x) for x, y in pattern.edges)])
        if progress:
            progress(f"Resample {done + 1} of {resamples}")
    learner.tell_of_limit()
    totals = {(x, y): n + halves[y, x] for (x, y), n in halves.items() if (n, y) > (halves[y, x], x)}
    arcs = sorted(totals, key=lambda arc: (-totals[arc], arc))
    return new_frame({
        "parent": [parent for parent, _ in arcs],
        "child": [child for _, child in arcs],
        "strength": [totals[arc] / (2 * resamples) for arc in arcs],
        "direction": [halves[arc] / totals[arc] for arc in arcs],
    })  # fmt: skip


class _Learner:
    """A table's coded rows, with the variables in an order that does not depend on the columns' own."""

    def __init__(self, source: Source, options: SearchOptions, columns: Mapping[str, Variable]) -> None:
        self.options = options
        self.names = list(source.variables)
        ranked = sorted(source.variables.items(), key=lambda item: (isinstance(item[1], Continuous), item[0]))
        self.variables = dict(ranked)
        for name in (name for name, v in ranked if isinstance(v, Discrete) and len(v.states) > _MOST_STATES):
            raise TooLargeError(f"Column {name!r} has over {_MOST_STATES:,} states. Group them, or leave it out.")
        flags = {name: flag_name(name) for name, v in columns.items() if isinstance(v, Continuous) and v.has_flag}
        self.constraints = Constraints.of(
            self.variables, options.required, options.forbidden, options.tiers, options.max_parents, flags
        )
        self._unconstrained = Constraints.of(self.variables, flags=flags)
        self.limit = self.constraints.max_parents
        self._n_dropped = 0
        source = source.mapped(self.variables, lambda _, coded: coded)
        size = 32.0 * max(source.n_rows, source.total_weight) * len(ranked)
        check_memory(size, "Searching for a structure", "Search on a sample of the rows")
        self.coded = repeated_rows(source, "The search for a structure counts whole rows")

    def structure(self, coded: Coded, rng: np.random.Generator, progress: Progress | None = None) -> DAG:
        options = self.options
        constraints = self.constraints

        def climb(sample: SearchRows, constraints: Constraints) -> VariableOrder:
            return search(self._scores(sample, constraints), constraints, options.rounds, rng, progress)

        sample = SearchRows.of(coded, self.variables)
        is_complete = sample.codes.min(initial=0) >= 0 and not np.isnan(sample.values).any()
        completed = sample
        is_hybrid = _allows_logistics(sample, constraints)
        if is_hybrid and not is_complete:
            # A conditional Gaussian network completes the rows far sooner, and needs no true direction for that.
            free = Incomplete(coded, self.variables, self._unconstrained, thrifty=True)
            completed = free.completed(free.structural_em(climb, rng, progress), rng)
        gaps = Incomplete(coded, self.variables, constraints, thrifty=options.max_parents is None)
        if options.method == "pc":
            test = LikelihoodRatio(sample) if is_complete else OnSeenRows(sample)
            ranked = pc_stable(test, constraints, options.significance, options.max_given)
            parents = strongest(ranked, sample, constraints)
            while not (is_complete or gaps.problem(parents)):
                parents = strongest(ranked, sample, gaps.constraints)
        elif is_complete or is_hybrid:
            parents = climb(completed, constraints).parents
            while not (is_complete or gaps.problem(parents)):
                parents = climb(completed, gaps.constraints).parents
        else:
            parents = gaps.structural_em(climb, rng, progress)
        if is_hybrid:
            parents, self._n_dropped = thinned(parents, self._scores(completed, constraints), constraints)
        self.limit = min(self.limit, max(gaps.constraints.max_parents, *(own.bit_count() for own in parents)))
        return constraints.dag(parents, self.names)

    def _scores(self, sample: SearchRows, constraints: Constraints) -> FamilyScores:
        scores = FamilyScores.for_search(sample, self.options.imaginary_rows if self.options.score == "bdeu" else 0.0)
        return LogisticScores(scores, constraints.allowed) if _allows_logistics(sample, constraints) else scores

    def pattern(self, dag: DAG) -> PDAG:
        """A DAG's equivalence class, with the directions that the constraints settle."""
        ids = {name: v for v, name in enumerate(self.variables)}
        rules = self.constraints
        settled = set(dag.cpdag().arcs) | {
            (x, y) for x, y in dag.arcs if (rules.required[ids[y]] >> ids[x] | ~rules.allowed[ids[x]] >> ids[y]) & 1
        }
        return PDAG(sorted(settled), [arc for arc in dag.arcs if arc not in settled], dag.nodes).completed()

    def tell_of_limit(self) -> None:
        if self._n_dropped:
            notify(
                Notice(
                    f"The {self._n_dropped} weakest arcs around the discrete children of continuous variables were "
                    "dropped, so that any question can be answered. To keep an arc, list it in required."
                )
            )
        if self.limit < self.constraints.max_parents:
            notify(
                Notice(
                    f"The search was held to {self.limit} parents for each variable, since more would make exact "
                    "inference on the missing cells slow. To allow more, give max_parents."
                )
            )


def _allows_logistics(sample: SearchRows, constraints: Constraints) -> bool:
    """Whether some discrete variable may have a continuous parent."""
    n_discrete = len(sample.sizes)
    return any(allowed >> n_discrete for allowed in constraints.allowed[:n_discrete])
