"""`learn`: a mixture of decision graphs with hidden variables, from a table as it comes."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from cgpdg.arrays import Floats
from cgpdg.errors import DataError
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.mixture import Mixture
from cgpdg.inference.report import Report
from cgpdg.learning.bayesian.parameters import generator
from cgpdg.learning.columns import Types, describe_columns
from cgpdg.learning.expectation import Expected, expect
from cgpdg.learning.hidden_trees import HiddenTree, Recipe, maximise
from cgpdg.learning.members import Choice, Nursery, choose, subset
from cgpdg.learning.source import Chunk, Source, open_source
from cgpdg.learning.survey import Survey, T
from cgpdg.tables.coded import Coded
from cgpdg.threads import parallel_map
from cgpdg.variables import Variable

_SAMPLE_ROWS = 1 << 15


def learn(
    rows: Any,
    seed: int | None = 0,
    *,
    types: Types | None = None,
    time_limit: float | None = None,
    weights: Any = None,
    progress: Callable[[str], None] | None = None,
) -> Mixture:
    """One model of a whole table, to impute, classify, score and sample with.

    `rows` may be any table that a model takes, with missing cells anywhere. The kind of each column is inferred,
    unless `types` gives it as `"discrete"`, `"continuous"`, `"ignore"` or a list of states. IDs, free text, dates,
    and constant or empty columns are left out with a notice. `weights` says how many rows each row stands for, or
    names the column that does. `time_limit` is in seconds; without one, a seed always gives the same model.

    >>> rows = {"pet": ["cat", "dog"] * 50, "kg": [4 + 20 * (i % 2) + i / 100 for i in range(100)]}
    >>> learn(rows).most_probable({"kg": 24.5})["pet"]
    'dog'
    """
    began = time.monotonic()
    if not (time_limit is None or (isinstance(time_limit, Real) and time_limit > 0)):
        raise DataError(f"time_limit is {time_limit!r}. Give a positive number of seconds, or None.")
    rng = generator(seed)
    columns = describe_columns(rows, types, skip=[weights] if isinstance(weights, str) else [])
    source = open_source(rows, columns.variables, weights)
    deadline = math.inf if time_limit is None else began + time_limit
    return learn_from(source, rng, deadline, progress or (lambda _: None), columns.left_out)


def learn_from(
    source: Source,
    rng: np.random.Generator,
    deadline: float,
    progress: Callable[[str], None],
    left_out: Mapping[str, str],
) -> Mixture:
    """Choose shapes and train members on a sample, then refine them all on every row."""
    variables, scale = source.variables, max(1.0, source.n_rows / source.total_weight)
    sample = _sample(source, scale, rng)
    choice = choose(variables, sample, rng, _part_way(deadline, 0.5), progress)
    nursery, recipes = Nursery(variables, sample), _allotted(choice, T.get("M", 16))
    trees, finished = list(choice.trees), time.monotonic() < deadline
    if recipes and (finished or not trees):
        tell = lambda n: progress(f"training member {n} of {len(recipes)}")  # noqa: E731
        trees += nursery.train_all(recipes, rng, _part_way(deadline, 0.7), tell)
    finished &= len(trees) == len(choice.trees) + len(recipes)
    n_rows = sample[0].n_rows
    for _ in range(T.get("passes", 2) if source.n_rows <= 4 * _SAMPLE_ROWS else 1):
        if not _has_time(trees, sample, source.n_rows, deadline):
            finished = False
            break
        progress(f"refining on all {source.n_rows:,} rows")
        trees, n_rows = _refined(trees, source, scale, nursery.survey), source.n_rows
    counts = Counter(tree.recipe for tree in trees)
    shares = np.array([choice.shares[tree.recipe] / counts[tree.recipe] for tree in trees])
    scores = {"held_out_log_likelihood": choice.history[-1]} if choice.history else {}
    report = Report(choice.history, finished, scores, n_rows, dict(left_out), learned_structure=True)
    return Mixture([_graph(tree, variables) for tree in trees], shares / shares.sum(), report=report)


def _sample(source: Source, scale: float, rng: np.random.Generator) -> Chunk:
    """Rows in random order. They depend on the seed and the table, but not on how it is partitioned."""
    chosen = rng.choice(source.n_rows, min(source.n_rows, _SAMPLE_ROWS), replace=False)
    coded, weights = source.take(np.sort(chosen))
    if coded.intervals:
        raise DataError(f"Column {next(iter(coded.intervals))!r} holds intervals. To learn, give numbers or blanks.")
    if not weights.any():
        raise DataError("Nearly every row's weight is zero. Drop those rows.")
    return subset((coded, weights * scale), rng.permutation(np.flatnonzero(weights)))


def _allotted(choice: Choice, size: int) -> list[Recipe]:
    """The members still to train, so that each recipe's number of them follows its share."""
    counts, recipes = Counter(tree.recipe for tree in choice.trees), []
    while counts.total() < size:
        recipes.append(max(choice.shares, key=lambda recipe: choice.shares[recipe] / (counts[recipe] + 0.5)))
        counts[recipes[-1]] += 1
    return recipes


def _part_way(deadline: float, share: float) -> float:
    now = time.monotonic()
    return now + share * (deadline - now)


def _has_time(trees: list[HiddenTree], sample: Chunk, n_rows: int, deadline: float) -> bool:
    """Whether a pass over all rows would end in time, going by one member's pass over a few."""
    if deadline == math.inf:
        return True
    began, few = time.monotonic(), subset(sample, np.arange(min(sample[0].n_rows, 2048)))
    _Totals.of(trees[:1], 1.0, *few)
    return began + (time.monotonic() - began) * len(trees) * n_rows / few[0].n_rows < deadline


class _Totals(list[Expected]):
    """Each member's statistics."""

    @classmethod
    def of(cls, trees: list[HiddenTree], scale: float, coded: Coded, weights: Floats) -> "_Totals":
        return cls(parallel_map(lambda tree: expect(list(tree.variables), tree.parts, coded, weights * scale), trees))

    def __add__(self, other: "_Totals") -> "_Totals":  # type: ignore[override]
        return _Totals(a + b for a, b in zip(self, other, strict=True))


def _refined(trees: list[HiddenTree], source: Source, scale: float, survey: Survey) -> list[HiddenTree]:
    """One EM step of every member, in one pass over the rows."""
    totals = source.sum(partial(_Totals.of, trees, scale))
    return [maximise(tree, total, survey) for tree, total in zip(trees, totals, strict=True)]


def _graph(tree: HiddenTree, visible: Mapping[str, Variable]) -> DecisionGraph:
    return DecisionGraph(tree.variables, tree.parts, hidden=tree.variables.keys() - visible.keys())
