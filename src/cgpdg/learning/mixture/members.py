"""Training the members of a mixture on a sample in memory."""

import itertools
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.threads import parallel_map
from cgpdg.core.variables import Discrete, Variable
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.parameter_map import Expected
from cgpdg.inference.solver import Solver
from cgpdg.learning.data.profile import refuse_intervals
from cgpdg.learning.data.source import Chunk, Source, subset
from cgpdg.learning.estimation.em import EM, Progress
from cgpdg.learning.mixture.hidden_trees import HiddenTree, maximise, random_tree
from cgpdg.learning.mixture.overview import Overview, Together
from cgpdg.learning.mixture.shapes import Shape

SAMPLE_ROWS = 1 << 15
_BATCH_ROWS = 2048
_SMALL_BATCH_ROWS = 512
_LEAST_STEPS = 8  # of EM, on a table of few batches
_PLAIN_STEPS = 18  # a lone Gaussian cannot overfit, and is slow to see a line through gaps
_EPOCHS = 4
_CAUTIOUS_STEPS = 2
_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = 3000  # rows, which tell shapes apart well enough
_MOST_GUESSED_STATES = 100  # each takes a row of answers


class MemberTrainer:
    """Trains members on some rows, which are in random order."""

    def __init__(
        self, variables: Mapping[str, Variable], chunk: Chunk, together: Together = (), nested: Together = ()
    ) -> None:
        self._chunk = chunk
        self.overview = Overview(variables, chunk, together, nested)
        self.batches = _batches(chunk, _BATCH_ROWS)
        self._small_batches = _batches(chunk, _SMALL_BATCH_ROWS) if len(self.batches) > 2 else self.batches
        self._gaps = {
            name: variable
            for name, variable in variables.items()
            if chunk[0].missing(name).any()
            and not (isinstance(variable, Discrete) and len(variable.states) > _MOST_GUESSED_STATES)
        }

    def guess_gaps(self, trees: list[HiddenTree], scout: Shape, rng: np.random.Generator, deadline: float) -> None:
        """Start later members from the imputations of these, or of a scout. EM still sees only the true cells.

        A small cluster may have no filled cell in some column, and EM would never move it from where it began.
        """
        if not self._gaps or time.monotonic() > deadline:
            return
        runners = [tree.runner() for tree in trees or [self.train(scout, rng, deadline)]]
        solver = Solver(runners, [0.0] * len(runners))
        layout = AnswerLayout(self._gaps)
        coded = self._chunk[0]
        filled = coded.copy()
        for rows in np.array_split(np.arange(coded.n_rows), len(self.batches)):
            some = coded.take(rows)
            answers = solver.answers(some, layout)
            for name, place in layout.rows.items():
                guesses = answers[place].argmax(axis=0) if name in coded.discrete else answers[place][0]
                filled.column(name)[rows] = np.where(some.missing(name), guesses, some.column(name))
        self.overview.start_from(filled)

    def train(self, shape: Shape, rng: np.random.Generator, deadline: float) -> HiddenTree:
        """A member, after a fixed number of EM steps. Stopping early is part of what keeps it from overfitting.

        With many rows, each step sees one batch, and blends its statistics with those of the steps before.
        """
        # News travels one link in each step, so a deep tree gains more from many steps than from precise ones.
        batches = self.batches if shape.merged else self._small_batches
        turns = itertools.cycle(batches)
        blend: list[Expected] = []

        def step(tree: HiddenTree) -> tuple[Expected, float]:
            coded, weights = next(turns)
            new = tree.expect(coded, weights) * (self._chunk[1].sum() / weights.sum())
            blend[:] = [(blend[0] + new) * 0.5 if blend and len(batches) > 1 else new]
            return blend[0], new.log_likelihood

        steps = max(_PLAIN_STEPS if shape.is_plain else _LEAST_STEPS, _EPOCHS * len(batches))
        fitted = EM(steps - 1, None, deadline=deadline).run(random_tree(self.overview, shape, rng), step, maximise)
        return maximise(fitted.parameters, fitted.statistics)

    def with_caution(self, caution: float, tree: HiddenTree) -> HiddenTree:
        """A trained member, after a few more steps under this smoothing."""
        shape = replace(tree.shape, caution=caution)
        cautious = replace(tree, shape=shape, smoother=replace(tree.smoother, shape=shape))
        for _ in range(_CAUTIOUS_STEPS):
            cautious = maximise(cautious, cautious.expect(*self._chunk))
        return cautious

    def train_all(
        self,
        shapes: list[Shape],
        rng: np.random.Generator,
        deadline: float,
        progress: Progress,
        job_name: str,
    ) -> list[HiddenTree]:
        """A member for each shape in turn, on all threads, until the deadline. The first is always trained."""
        generators = rng.spawn(len(shapes))
        trees: list[HiddenTree] = []

        def job(i: int) -> HiddenTree | None:
            return None if i and time.monotonic() > deadline else self.train(shapes[i], generators[i], deadline)

        for tree in itertools.takewhile(bool, parallel_map(job, range(len(shapes)))):
            assert tree is not None
            trees.append(tree)
            progress(f"{job_name} {len(trees)} of {len(shapes)}")
        return trees


def held_out_weights(weights: Floats, rng: np.random.Generator) -> Floats:
    """The weight of each row that is held out. A row that stands for many is split between the two sides."""
    copies = np.minimum(np.ceil(weights), 1e15).astype(np.int64)
    return np.asarray(weights * (rng.binomial(copies, min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(weights))) / copies))


def sample_of(source: Source, rng: np.random.Generator, scale: float = 1.0) -> Chunk:
    """Rows in random order, with their weights times `scale`."""
    sample = source.shuffled(SAMPLE_ROWS, rng, scale)
    refuse_intervals(sample[0])
    return sample


def _batches(chunk: Chunk, length: int) -> list[Chunk]:
    """Runs of rows, each sorted by its missing numbers. Rows that share those share the work of conditioning."""
    n_rows = chunk[0].n_rows
    gaps = np.isnan(chunk[0].values)
    runs = np.array_split(np.arange(n_rows), max(round(n_rows / length), 1))
    return [subset(chunk, rows[np.lexsort(gaps[:, rows])] if len(gaps) else rows) for rows in runs]
