"""Learning the arcs of a dynamic network, by the search of `learn_network` on windows of steps."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from cgpdg.core.arguments import whole_number
from cgpdg.core.arrays import Ints
from cgpdg.core.errors import DataError, Notice, TooLargeError, listing, notify
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete, Variable
from cgpdg.distributions import Gaussian
from cgpdg.engine.layout import MISSING
from cgpdg.learning.data.columns import Types
from cgpdg.learning.estimation.em import EM, Progress
from cgpdg.learning.estimation.priors import Prior
from cgpdg.learning.network.constraints import Arcs
from cgpdg.learning.network.learner import SearchOptions, learn_network
from cgpdg.learning.network.parameters import fit_network
from cgpdg.learning.sequence.copied_lags import tell_of_copied_lags
from cgpdg.learning.sequence.corpus import Corpus
from cgpdg.learning.sequence.fitting import Settings
from cgpdg.learning.sequence.freedom import Freedom, has_few_rows
from cgpdg.learning.sequence.training_table import TrainingTable, check_lags
from cgpdg.network.bayesian import Network
from cgpdg.network.structure.dag import DAG
from cgpdg.sequence import DynamicNetwork
from cgpdg.sequence.template import FOREVER, Lagged
from cgpdg.tables.frames import states_column

_EM = EM(max_iterations=200, tolerance=1e-5)  # far below what the choice of arcs moves
_WEIGHTS = "\0weights"


def learn_dynamic_network(
    rows: Any,
    lags: int = 1,
    *,
    by: Any = None,
    order: Any = None,
    inputs: Iterable[str] = (),
    types: Types | None = None,
    weights: Any = None,
    prior: Prior | float | None = 1.0,
    max_gaussians: int | None = None,
    seed: int | None = 0,
    progress: Progress | None = None,
    **options: Any,
) -> DynamicNetwork:
    """A dynamic network of a table's columns, with arcs within a step and from up to `lags` steps back.

    `by` splits sequences, and `order` names the column of time. `inputs` are columns that may be parents and are not
    modelled. A column that never changes within a sequence becomes static. The rest is as for `learn_network`, whose
    `required` and `forbidden` arcs may come from a lag, as in `("rain[-1]", "flow")`.

    >>> import numpy as np
    >>> rain = np.random.default_rng(0).normal(size=300)
    >>> net = learn_dynamic_network({"rain": rain[1:], "flow": 2 * rain[:-1] + np.sin(np.arange(299) ** 2)})
    >>> net.distributions["flow"].parents
    ('rain[-1]',)
    """
    lags = whole_number("lags", lags, 1)
    SearchOptions.of(options)
    settings = Settings.of(Prior.of(prior), replace(_EM, progress=progress), 1, seed, max_gaussians)
    if settings.prior.centre:
        raise DataError("A prior's centre has a structure of its own. Give the prior no centre, or fit that model.")
    table = TrainingTable(rows, by, order, weights, types, inputs)
    columns = table.columns
    drivers = list(dict.fromkeys(driver.name for driver in table.inputs))
    if columns.counts:
        raise DataError(f"The search takes no counts, such as {listing(columns.counts)}. Give them as 'continuous'.")
    modelled = [name for name in columns.variables if name not in drivers]
    corpus = table.corpus(columns.network(dict.fromkeys(modelled, ()), drivers))
    tell_of_copied_lags({name: columns.variables[name] for name in modelled}, corpus)
    windows = _Windows(corpus, columns.variables, drivers, lags)
    search = {"prior": settings.prior, "seed": seed, "progress": progress}
    model = windows.model(windows.step_network(search | options), search)
    with warnings.catch_warnings(action="ignore", category=Notice):  # each has been given
        corpus = table.corpus(model)
    scarce = [key for key, f in model.template.families.items() if f.stop < FOREVER and has_few_rows(f, corpus)]
    try:
        model = settings.finish(settings.solve(model, corpus, Freedom(scarce), ()), {})
    except TooLargeError:
        notify(
            Notice(
                "Exact inference on the gaps in these sequences is too large, so the parameters were fitted to each "
                f"window of {lags + 1} steps on its own. To refine them on whole sequences, give max_gaussians."
            )
        )
    assert model.report
    report = replace(model.report, n_rows=corpus.n_rows, left_out=table.left_out, learned_structure=True)
    return model.with_report(report)


class _Windows:
    """A corpus as a table, with a row for each step that has all its lags."""

    def __init__(self, corpus: Corpus, variables: Mapping[str, Variable], inputs: Collection[str], lags: int) -> None:
        self._corpus = corpus
        self._variables = variables
        self._inputs = inputs
        self._rows = corpus.panel.rows(lags, FOREVER)
        check_lags(lags, corpus.panel.lengths.max())
        check_memory(16.0 * len(self._rows) * len(variables) * (lags + 1), f"Holding {lags:,} lags", "Give fewer")
        modelled = [name for name in variables if name not in inputs]
        self._static = [name for name in modelled if self._is_static(name)]
        self._changing = [name for name in modelled if name not in self._static]
        if not self._changing:
            raise DataError("No column changes within a sequence. Check by, or use learn_network.")
        past = [Lagged(name, lag) for lag in range(1, lags + 1) for name in (*self._changing, *inputs)]
        self._given = [*map(Lagged, (*self._static, *inputs)), *past]

    def step_network(self, options: Mapping[str, Any]) -> Network:
        """A network over one step and all that it may depend on."""
        nodes = [*self._given, *map(Lagged, self._changing)]
        given = list(map(str, self._given))
        tiers = list(options.get("tiers") or ())
        ranked = {str(name) for tier in tiers for name in ([tier] if isinstance(tier, str) else tier)}
        forbidden: Arcs = [*(options.get("forbidden") or ()), *product(self._changing, given)]
        # Arcs among the earlier steps only serve to fill their gaps.
        if not any(self._corpus.panel.unseen(name).any() for name in self._variables):
            forbidden = [*forbidden, *((a, b) for a, b in product(given, given) if a != b)]
        rules = {"forbidden": forbidden, "tiers": [[name for name in given if name not in ranked], *tiers]}
        return learn_network(**self._table(nodes, self._rows), **{**options, **rules})

    def model(self, step: Network, search: Mapping[str, Any]) -> DynamicNetwork:
        """With the arcs of a `step_network`. A first distribution has those within the step, fitted to all steps."""
        lagging = [name for name in self._changing if any(Lagged.of(p).lag for p in step.dag.parents(name))]
        arcs = [(p, name) for name in lagging for p in step.dag.parents(name) if not Lagged.of(p).lag]
        first: Mapping[str, Any] = {}
        if lagging:
            dag = DAG(arcs, lagging)
            table = self._table(list(map(Lagged, dag.nodes)), self._corpus.panel.rows(0, FOREVER))
            first = fit_network(dag, **table, prior=search["prior"]).distributions
        static: Mapping[str, Any] = {}
        if self._static:
            table = self._table(list(map(Lagged, self._static)), self._corpus.panel.origins)
            static = learn_network(**table, **search).distributions
        return DynamicNetwork(
            self._supported(step.distributions, self._changing),
            self._supported(first, lagging),
            self._supported(static, self._static),
            {name: self._variables[name] for name in self._inputs},
            report=replace(step.report, history=(), scores={}) if step.report else None,
        )

    def _supported(self, distributions: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
        """Some distributions, with their columns' own bounds and steps."""
        own = {name: distributions[name] for name in names}
        supports: Mapping[str, Any] = self._variables
        return own | {n: replace(d, support=supports[n]) for n, d in own.items() if isinstance(d, Gaussian)}

    def _table(self, nodes: list[Lagged], rows: Ints) -> dict[str, Any]:
        """The arguments that give a learner of networks these nodes in these rows."""
        corpus = self._corpus
        table: dict[str, Any] = {}
        for node in nodes:
            variable = self._variables[node.name]
            cells = corpus.panel.cells(node, rows)
            table[str(node)] = states_column(variable, cells.clip(MISSING)) if isinstance(variable, Discrete) else cells
        kinds = {str(node): self._variables[node.name] for node in nodes}
        types = {label: kind if isinstance(kind, Discrete) else "gaussian" for label, kind in kinds.items()}
        if corpus.weights is None:
            return {"rows": table, "types": types}
        table[_WEIGHTS] = corpus.weights.repeat(corpus.sequences.lengths)[corpus.used_rows[rows]]
        return {"rows": table, "types": types, "weights": _WEIGHTS}

    def _is_static(self, name: str) -> bool:
        panel = self._corpus.panel
        rows = panel.rows(0, FOREVER)
        is_seen = ~panel.unseen(name)[rows]
        cells = panel.coded.column(name)[rows][is_seen]
        owners = np.arange(len(panel.lengths)).repeat(panel.lengths)[is_seen]
        within = np.diff(owners) == 0
        return len(panel.lengths) > 1 and bool(within.any()) and not np.diff(cells)[within].any()
