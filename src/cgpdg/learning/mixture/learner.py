"""`learn`: a mixture of decision graphs with hidden variables, from a table as it comes."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cgpdg.core.arguments import generator, seconds_allowed, whole_number
from cgpdg.core.arrays import Floats
from cgpdg.core.tally import Tally
from cgpdg.core.threads import parallel_map
from cgpdg.core.variables import Variable
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.graph.mixture import Mixture
from cgpdg.inference.report import Report
from cgpdg.learning.data.columns import Types
from cgpdg.learning.data.source import Chunk, Source, subset
from cgpdg.learning.estimation.em import Progress
from cgpdg.learning.mixture.exclusions import Exclusion, find_exclusions, masked
from cgpdg.learning.mixture.hidden_trees import HiddenTree, maximise
from cgpdg.learning.mixture.members import SAMPLE_ROWS, MemberTrainer, sample_of
from cgpdg.learning.mixture.nesting import Nesting, find_nestings, share_in_groups, with_groups
from cgpdg.learning.mixture.predictive.learner import learn_targets
from cgpdg.learning.mixture.shape_search import ShapeShares, choose
from cgpdg.learning.mixture.shapes import Shape, affordable_members, shapes_for
from cgpdg.learning.preparation.training import Training, prepare
from cgpdg.tables.coded import Coded

_MANY_ROWS = 50_000  # one pass over so many is as good as two
_TIMED_ROWS = 2048
_MOST_WEIGHT = 10  # that a row counts for in the sizes of the shapes
_NESTED_MEMBERS = 0.6  # their share in number, on a table with groups. Their weight is greater.

# The share of the time that is left which each stage may take.
_FOR_SHAPES = 0.5
_FOR_GUESSES = 0.2
_FOR_TRAINING = 0.7


def learn(
    rows: Any,
    seed: int | None = 0,
    *,
    targets: Iterable[str] | None = None,
    types: Types | None = None,
    time_limit: float | None = None,
    weights: Any = None,
    members: int | None = None,
    hide_rows: bool = True,
    progress: Progress | None = None,
) -> Mixture:
    """One model of a whole table, to impute, classify, score and sample with.

    `rows` may be any table that a model takes, with missing cells anywhere. The kind of each column is inferred,
    unless `types` gives it as `"discrete"`, `"continuous"`, `"ignore"` or a list of states. IDs, free text,
    and constant or empty columns are left out with a notice. `weights` says how many rows each row stands for, or
    names the column that does. `time_limit` is in seconds; without one, a seed always gives the same model.
    `members` sets the number of graphs: more are better and slower, and 1 also skips the search for a shape.
    `hide_rows` smooths a small table until its rows score like new ones. A model that is never shared can do without.

    With `targets`, the model is trained to predict those columns from any subset of the others. It still answers
    every question, but describes the other columns more roughly.

    >>> rows = {"pet": ["cat", "dog"] * 50, "kg": [4 + 20 * (i % 2) + i / 100 for i in range(100)]}
    >>> learn(rows).most_probable({"kg": 24.5})["pet"]
    'dog'
    """
    deadline = time.monotonic() + seconds_allowed(time_limit)
    whole_number("members", 1 if members is None else members, 1)
    rng = generator(seed)
    labels = [targets] if isinstance(targets, str | int) else [] if targets is None else list(targets)
    training = prepare(rows, types, weights, for_mixture=True, targets=labels)
    tell = progress or (lambda _: None)
    if training.targets:
        return training.mixture(learn_targets(training, rng, members, deadline, tell))
    return training.mixture(_learn(training, rng, members, hide_rows, deadline, tell))


def _learn(
    training: Training,
    rng: np.random.Generator,
    members: int | None,
    hide_rows: bool,
    deadline: float,
    progress: Progress,
) -> Mixture:
    """Choose shapes and train members on a sample, then refine them all on every row."""
    source = training.source
    rules = training.rules
    variables = source.variables
    scale = source.lift
    sample = sample_of(source, rng, scale)
    nestings = [] if members == 1 else _nestings(training)
    nested = [nesting.names for nesting in nestings]
    ruled = {name for function in rules.functions for name in function[:2]}.union(rules.choices, *rules.together)
    exclusions = find_exclusions(variables, sample, ruled.union(*nested))
    together = [*rules.together, *(exclusion.names for exclusion in exclusions)]
    shapes = shapes_for(variables, min(sample[1].sum(), _MOST_WEIGHT * sample[0].n_rows))
    choice = ShapeShares({shapes[0]: 1.0}, [])
    if members != 1:
        choice = choose(variables, sample, shapes, rng, _part_way(deadline, _FOR_SHAPES), progress, together, hide_rows)
    trainer = MemberTrainer(variables, sample, together, nested)
    size = members or affordable_members(variables, source.n_rows, choice.shares)
    shares = _with_nested(choice.shares, _NESTED_MEMBERS) if nestings else choice.shares
    trees, shapes = _allotted(shares, choice.trees, size)
    size = len(trees) + len(shapes)
    finished = time.monotonic() < deadline
    if shapes and (finished or not trees):
        trainer.guess_gaps(trees, shapes[0], rng, _part_way(deadline, _FOR_GUESSES))
        trees += trainer.train_all(shapes, rng, _part_way(deadline, _FOR_TRAINING), progress, "training member")
    finished &= len(trees) == size
    n_rows = sample[0].n_rows
    whole = (Source(variables, trainer.batches), 1.0) if source.n_rows <= SAMPLE_ROWS else (source, scale)
    for _ in range(2 if source.n_rows <= _MANY_ROWS else 1):
        if not _has_time(trees, sample, source.n_rows, deadline):
            finished = False
            break
        progress(f"refining on all {source.n_rows:,} rows")
        trees = _refined(trees, *whole)
        n_rows = source.n_rows
    counts = Counter(tree.shape for tree in trees)
    shares = _with_nested(choice.shares, share_in_groups(nestings)) if nestings else choice.shares
    weights = np.array([shares[tree.shape] / counts[tree.shape] for tree in trees])
    scores = {"held_out_log_likelihood": choice.history[-1]} if choice.history else {}
    report = Report(choice.history, finished, scores, n_rows)
    graphs = [_graph(tree, variables, exclusions, nestings) for tree in trees]
    return Mixture(graphs, weights / weights.sum(), report=report)


def _nestings(training: Training) -> list[Nesting]:
    """A set of exclusive flags counts as one column."""
    assert training.sample is not None
    coded, weights = training.sample
    learned = training.source.variables
    variables = {**training.variables, **{name: learned[name] for name in training.rules.choices}}
    return find_nestings(variables, (training.rules.with_choices(coded), weights), learned, training.rules.together)


def _with_nested(shares: Mapping[Shape, float], part: float) -> dict[Shape, float]:
    """So much of each shape's share goes to its twin that knows the groups."""
    twins = {replace(shape, is_nested=True): part * share for shape, share in shares.items() if shape.can_nest}
    return {shape: share * (1 - part * shape.can_nest) for shape, share in shares.items()} | twins


def _allotted(
    shares: Mapping[Shape, float], tried: list[HiddenTree], size: int
) -> tuple[list[HiddenTree], list[Shape]]:
    """The tried members to keep and the shapes of those to train, so that a shape's number follows its share."""
    counts = Counter[Shape]()
    spare = list(tried)
    kept, shapes = [], []
    for _ in range(size):
        # The first member must answer for new groups too.
        candidates = [shape for shape in shares if counts or not shape.is_nested]
        shape = max(candidates, key=lambda shape: shares[shape] / (counts[shape] + 0.5))
        counts[shape] += 1
        if shape.is_plain and counts[shape] > 1:
            continue  # its members would all be the same
        if (i := next((i for i, tree in enumerate(spare) if tree.shape == shape), None)) is None:
            shapes.append(shape)
        else:
            kept.append(spare.pop(i))
    return kept, shapes


def _part_way(deadline: float, share: float) -> float:
    now = time.monotonic()
    return now + share * (deadline - now)


def _has_time(trees: list[HiddenTree], sample: Chunk, n_rows: int, deadline: float) -> bool:
    """Whether a pass over all rows would end in time, going by one member's pass over a few."""
    if deadline == math.inf:
        return True
    began = time.monotonic()
    few = subset(sample, np.arange(min(sample[0].n_rows, _TIMED_ROWS)))
    trees[0].expect(*few)
    return began + (time.monotonic() - began) * len(trees) * n_rows / few[0].n_rows < deadline


def _expect_all(trees: list[HiddenTree], scale: float, coded: Coded, weights: Floats) -> Tally:
    return Tally(enumerate(parallel_map(lambda tree: tree.expect(coded, weights * scale), trees)))


def _refined(trees: list[HiddenTree], source: Source, scale: float) -> list[HiddenTree]:
    """One EM step of every member, in one pass over the rows."""
    totals = source.sum(partial(_expect_all, trees, scale))
    return [maximise(tree, totals[i]) for i, tree in enumerate(trees)]


def _graph(
    tree: HiddenTree, visible: Mapping[str, Variable], exclusions: list[Exclusion], nestings: list[Nesting]
) -> DecisionGraph:
    parts = masked(tree.parts(), list(tree.variables), exclusions)
    variables, parts = with_groups(tree, parts, nestings) if tree.shape.is_nested else (tree.variables, parts)
    return DecisionGraph(variables, parts, hidden=variables.keys() - visible.keys())
