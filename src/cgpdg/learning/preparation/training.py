"""A table as the learners see it, and the way back from what they learn to a model of its columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.coding import Coding, Product, Sum
from cgpdg.core.errors import DataError, Notice, listing, notify
from cgpdg.core.tally import Tally
from cgpdg.core.variables import Continuous, Discrete, Variable, known_name, with_flags
from cgpdg.distributions import Gaussian
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.mixture import Mixture
from cgpdg.inference.report import Report
from cgpdg.learning.data.columns import Columns, Types, describe_columns
from cgpdg.learning.data.source import Chunk, Source, open_source, subset, weights_column
from cgpdg.learning.preparation.codings import FOR_MIXTURES, FOR_ONE_GAUSSIAN, choose_codings
from cgpdg.learning.preparation.derived import find_bands, find_products, noise_of
from cgpdg.learning.preparation.grafts import Rewiring
from cgpdg.learning.preparation.inner_rows import has_ranges, inner_rows, inner_source, log_likelihood, rescored
from cgpdg.learning.preparation.pooling import MANY_VALUES, pooled
from cgpdg.learning.preparation.regularities import find_bounds, find_sums
from cgpdg.learning.preparation.sharp import SharpRules
from cgpdg.network.bayesian import Network
from cgpdg.tables.coded import Coded

_SAMPLE_ROWS = 1 << 14
_SCORED_ROWS = 512
_NO_SPIKES = 1.5  # steps. Components any narrower would sit on the grid, where their densities add up to over 1.


@dataclass(frozen=True)
class Training:
    """`variables` are the columns as users see them. `source` has the inner variables, which a learner models."""

    variables: Mapping[str, Variable]
    left_out: Mapping[str, str]
    source: Source
    rules: SharpRules
    _seen: Source
    sample: Chunk | None
    """Some rows of the columns, in random order."""

    @property
    def targets(self) -> list[str]:
        """The inner variables that stand for the target columns."""
        return list(with_flags({name: self.variables[name] for name in self.rules.kept}))

    def graph(self, inner: DecisionGraph) -> DecisionGraph:
        """The graph of the columns, from one of the inner variables."""
        graph = self._graph(inner)
        return rescored(graph.with_report(self._report(inner.report)), self._seen)

    def network(self, inner: Network) -> Network:
        """The network of the columns, from one of the inner variables."""
        variables = with_flags(self.variables)
        distributions = {
            name: replace(own, support=variable)
            if isinstance(own := inner.distributions[name], Gaussian) and isinstance(variable, Continuous)
            else own
            for name, variable in variables.items()
        }
        net = Network(distributions, hidden=variables.keys() - self.variables.keys(), report=self._report(inner.report))
        return rescored(net, self._seen)

    def mixture(self, inner: Mixture) -> Mixture:
        """The mixture of the columns, from one of the inner variables. Its report's scores are of the columns too."""
        mixture = Mixture(map(self._graph, inner.members), inner.weights)
        report = self._report(inner.report)
        differs = not self.rules.is_empty or has_ranges(self.variables)
        if report.history and self.sample and differs:
            coded, weights = subset(self.sample, np.arange(min(self.sample[0].n_rows, _SCORED_ROWS)))
            learned = self.rules.with_choices(inner_rows(self.variables, 0, coded))
            shift = (log_likelihood(mixture, coded, weights) - log_likelihood(inner, learned, weights)) / weights.sum()
            scores = {name: score + shift * name.endswith("log_likelihood") for name, score in report.scores.items()}
            report = replace(report, history=tuple(score + shift for score in report.history), scores=scores)
        return mixture.with_report(report)

    def _graph(self, inner: DecisionGraph) -> DecisionGraph:
        variables = with_flags(self.variables)
        variables |= {name: variable for name, variable in inner.all_variables.items() if name not in variables}
        rewiring = Rewiring(inner)
        self.rules.build_into(rewiring)
        return DecisionGraph(
            variables, rewiring.parts(list(variables)), hidden=variables.keys() - self.variables.keys()
        )

    def _report(self, report: Report | None) -> Report:
        return replace(report or Report(), left_out=dict(self.left_out), learned_structure=True)


def prepare(
    rows: Any, types: Types | None, weights: Any, *, for_mixture: bool = False, targets: Collection[Any] = ()
) -> Training:
    """Settle what each column is, and code the rows inward. `targets` are never pooled, and stay with the learner."""
    columns = describe_columns(rows, types, skip=list(map(str, weights_column(weights))), times=True, strays=True)
    targets = [_target(label, columns) for label in targets]
    seen, left_out = _pooled_source(
        open_source(rows, columns.variables, weights, bulks=columns.bulks), columns, targets
    )
    variables = seen.variables
    rules = SharpRules(targets)
    if not for_mixture and not any(isinstance(variable, Continuous) for variable in variables.values()):
        return Training(variables, left_out, seen, rules, seen, None)
    sample = seen.shuffled(_SAMPLE_ROWS, np.random.default_rng(0), seen.lift)  # whatever the learner's seed
    sums = find_sums(variables, sample[0])
    variables = _with_codings(variables, columns, sample, sums, for_mixture, targets)
    if for_mixture:
        variables |= rules.take_sums(variables, sums, sample[0])
        busy = {
            *columns.listed,
            *columns.limits,
            *sums,
            *(term for total in sums.values() for term, _ in total.weights),
        }
        variables |= rules.take_prices(variables, sample[0], busy)
    source = inner_source(seen, variables, _NO_SPIKES if for_mixture else 1.0)
    if for_mixture:
        learned = rules.take_states(source.variables, variables, (inner_rows(variables, 0, sample[0]), sample[1]))
        source = source if rules.is_empty else source.mapped(learned, partial(_with_choices, rules))
    return Training(variables, left_out, source, rules, seen, sample)


def _target(label: Any, columns: Columns) -> str:
    name = known_name(label, [*columns.variables, *columns.left_out])
    if name in columns.left_out:
        raise DataError(f"The target {name!r} was left out ({columns.left_out[name]}). Give its kind in types.")
    return name


def _with_codings(
    variables: Mapping[str, Variable],
    columns: Columns,
    sample: Chunk,
    sums: Mapping[str, Sum],
    for_mixture: bool,
    targets: Collection[str],
) -> dict[str, Variable]:
    free = {name: variable for name, variable in variables.items() if name not in columns.plain}
    summed = {*sums, *(term for total in sums.values() for term in total.terms)}
    linear = set(summed)
    piled = summed - sums.keys() if for_mixture else set()  # its members follow each term's flag to the total
    if targets:
        linear |= free.keys()  # scales would bend the linear models that training starts from
        piled = set()
    least_gain = FOR_MIXTURES if for_mixture else FOR_ONE_GAUSSIAN
    codings = choose_codings(free, sample, least_gain, linear, split=for_mixture, piled=piled)
    bounds = find_bounds(free, sample[0])
    rules: dict[str, Sum | Product] = dict(sums)
    bands = {}
    if for_mixture:  # the arcs of a network are there to be cut, which these rules would not know of
        kinds = {name: v for name, v in free.items() if name not in sums or isinstance(v, Continuous)}
        products = find_products(kinds, sample[0], summed)
        # On the plain scales of a target's predictors, draws come far too near 0 for a logarithm or a quotient.
        is_kept = {name: not targets or not {name, *own.terms}.isdisjoint(targets) for name, own in products.items()}
        rules |= {name: own for name, own in products.items() if is_kept[name]}
        bands = find_bands(kinds, sample[0], rules)
    coded = dict(variables)
    for name, coding in codings.items():
        ruled = replace(
            coding,
            bulk=columns.limits.get(name, Coding().bulk),
            at_most=bounds.get(name, ()),
            equals=rules.get(name),
            noise=noise_of(variables, sample[0], name, rules[name]) if for_mixture and name in rules else None,
            bands=bands.get(name, ()),
        )
        if isinstance(variable := variables[name], Continuous):
            coded[name] = replace(variable, coding=ruled)
    return coded


def _pooled_source(source: Source, columns: Columns, targets: Collection[str]) -> tuple[Source, dict[str, str]]:
    """The rows with each many-valued column's rare values as one state, and the columns that are left out."""
    many = {
        name: variable
        for name, variable in source.variables.items()
        if isinstance(variable, Discrete)
        and len(variable.states) > MANY_VALUES
        and name not in columns.listed
        and name not in targets
    }
    counts = source.sum(partial(_state_counts, many)) if many else {}
    found = {name: own for name, variable in many.items() if (own := pooled(variable, source.lift * counts[name]))}
    if not found:
        return source, columns.left_out
    all_rare = [name for name, (variable, _) in found.items() if not variable.is_pooled]
    variables = {
        name: found[name][0] if name in found else v for name, v in source.variables.items() if name not in all_rare
    }
    if not variables:
        raise DataError(f"No column can be learned from: every value of {listing(all_rare)} is rare. Give more rows.")
    if all_rare:
        cause = f"These columns were left out, as all their values are rare: {listing(all_rare)}."
        notify(Notice(f"{cause} To keep one, give its kind in types."))
    recoded = source.mapped(variables, partial(_recoded, {name: codes for name, (_, codes) in found.items()}))
    return recoded, columns.left_out | dict.fromkeys(all_rare, "all its values are rare")


def _state_counts(variables: Mapping[str, Discrete], coded: Coded, weights: Floats) -> Tally:
    seen = {name: np.flatnonzero(coded.column(name) >= 0) for name in variables}
    return Tally(
        {
            name: np.bincount(coded.column(name)[rows], weights[rows], len(variables[name].states))
            for name, rows in seen.items()
        }
    )


def _recoded(positions: Mapping[str, Ints], _start: int, coded: Coded) -> Coded:
    coded = replace(coded, codes=coded.codes.copy())
    for name, new in positions.items():
        coded.column(name)[:] = np.where(coded.column(name) >= 0, new[np.maximum(coded.column(name), 0)], -1)
    return coded


def _with_choices(rules: SharpRules, _start: int, coded: Coded) -> Coded:
    return rules.with_choices(coded)
