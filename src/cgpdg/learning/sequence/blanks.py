"""Distributions that say nothing yet, on which a structure is learned."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.errors import DataError
from cgpdg.core.evidence import OneOf
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete, Matcher, State, Variable, spelling
from cgpdg.distributions import Categorical, Gaussian, Poisson
from cgpdg.distributions.conditional import Conditional
from cgpdg.distributions.logistic import Logistic
from cgpdg.learning.data.columns import Types, describe_columns
from cgpdg.learning.sequence.corpus import Corpus
from cgpdg.learning.sequence.trainer import rebuilt
from cgpdg.sequence import DynamicNetwork
from cgpdg.sequence.template import Lagged, StepFamily
from cgpdg.tables.frames import Frame

_BYTES_PER_NUMBER = 64.0  # with its statistics and their copies


@dataclass(frozen=True)
class StepColumns:
    """The variable of each column, which of them are `counts`, and why others were `left_out`."""

    variables: Mapping[str, Variable]
    counts: Collection[str]
    left_out: Mapping[str, str]

    @classmethod
    def of(cls, rows: Any, types: Types | None, skip: Iterable[Any], names: list[str] | None = None) -> "StepColumns":
        """Those of a table, or of just some `names`. `types` may also say "count"."""
        counts = []
        types = {} if types is None else types
        if isinstance(types, Mapping):
            types = {**_declared(Frame(rows), types), **types}
            counts = [name for name, kind in types.items() if spelling(kind) in ("count", "counts", "poisson")]
            types = {**types, **dict.fromkeys(counts, "continuous")}
        columns = describe_columns(rows, types, names, skip=[str(label) for label in skip if label is not None])
        matcher = Matcher(columns.variables)
        counted = {matcher.find(name) for name in counts}
        counts = [name for position, name in enumerate(columns.variables) if position in counted]
        return cls(columns.variables, counts, columns.left_out)

    def check_inputs(self, names: Iterable[str]) -> None:
        """Refuse an input that is not a variable, or inputs that leave nothing to model."""
        inputs = set(names)
        for name in inputs.difference(self.variables):
            raise DataError(f"Column {name!r} cannot be an input: {self.left_out[name]}. Give its kind in types.")
        if inputs.issuperset(self.variables):
            raise DataError("Every column is an input, so nothing is left to model. Name fewer inputs.")

    def with_variables(self, others: Mapping[str, Variable]) -> "StepColumns":
        """With some that have no column."""
        return replace(self, variables={**others, **self.variables})

    def blank(self, name: str, parents: Sequence[Lagged]) -> Any:
        """A distribution of the kind that suits a variable and its parents, on which they have no effect."""
        variable = self.variables[name]
        labels = list(map(str, parents))
        kinds = [self.variables[parent.name] for parent in parents]
        regressors = [label for label, kind in zip(labels, kinds, strict=True) if not isinstance(kind, Discrete)]
        if parents:
            sizes = [float(len(kind.states)) for kind in (variable, *kinds) if isinstance(kind, Discrete)]
            size = _BYTES_PER_NUMBER * math.prod(sizes) * (1 + len(regressors)) ** 2
            check_memory(size, f"Fitting the parameters of {name!r}", "Give it fewer discrete parents or lags")
        if isinstance(variable, Discrete):
            even = np.full(len(variable.states), 1 / len(variable.states))
            if regressors:
                return Logistic(variable.states, 0 * even, dict.fromkeys(regressors, 0 * even), labels)
            return Categorical(variable.states, even, labels)
        if name in self.counts:
            return Poisson(1.0, dict.fromkeys(regressors, 0.0), labels)
        return Gaussian(0.0, 1.0, dict.fromkeys(regressors, 0.0), labels, support=variable)

    def network(
        self, parents: Mapping[str, Sequence[Lagged]], inputs: Collection[str] = (), static: Collection[str] = ()
    ) -> DynamicNetwork:
        """Blank distributions with these parents. Until its lagged ones exist, a variable has only the others."""
        changing = {name: own for name, own in parents.items() if name not in static}
        lagging = {name: own for name, own in changing.items() if any(parent.lag for parent in own)}
        return DynamicNetwork(
            {name: self.blank(name, own) for name, own in changing.items()},
            {name: self.blank(name, [parent for parent in own if not parent.lag]) for name, own in lagging.items()},
            {name: self.blank(name, parents[name]) for name in static},
            {name: self.variables[name] for name in inputs},
        )


def centred(model: DynamicNetwork, corpus: Corpus, families: Iterable[StepFamily]) -> Any:
    """A model in which these families, if they are Gaussians or counts, follow their column as a whole."""
    changed: dict[Any, Conditional] = {}
    for family in families:
        given = family.distribution
        if isinstance(given, Gaussian):
            (mean,), (variance,) = corpus.profile.spread([family.name])
            weights = {parent: 0 * weight for parent, weight in given.weights.items()}
            spread = {"intercept": 0 * given.intercept + mean, "std": 0 * given.std + variance**0.5}
            changed[family.key] = replace(given, weights=weights, **spread)
        elif isinstance(given, Poisson) and len(model.template.of(family.name)) > 1:
            changed[family.key] = replace(given, rate=0 * given.rate + (corpus.profile.mean(family.name) or 1.0))
    if not changed:
        return model
    return rebuilt(model, model.template.with_distributions(changed), model.report).with_annotations(model.annotations)


def _declared(frame: Frame, types: Types) -> dict[str, list[State]]:
    """The states of categorical columns that have sets among their categories, as ambiguous bases are."""
    declared = {}
    matcher = Matcher(types)
    for name in frame.names:
        cells = frame.cells(name) if matcher.find(name) is None else None
        if isinstance(cells, pd.Categorical) and any(isinstance(category, OneOf) for category in cells.categories):
            declared[name] = [category for category in cells.categories if isinstance(category, State)]
    return declared
