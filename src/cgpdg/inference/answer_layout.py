"""The one array that holds the answers to a question, with a column for each row of evidence."""

from collections.abc import Mapping

import numpy as np

from cgpdg.core.arrays import Floats, Ints, starts
from cgpdg.core.limits import check_memory
from cgpdg.core.variables import Discrete, Variable
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE, MATCHES
from cgpdg.engine.layout import WIDTH
from cgpdg.engine.run import aligned
from cgpdg.tables.coded import padded


class AnswerLayout:
    """Which rows belong to each target: one for each state, or a mean and a variance."""

    def __init__(self, targets: Mapping[str, Variable]) -> None:
        self.targets = targets
        sizes = [len(variable.states) if isinstance(variable, Discrete) else 2 for variable in targets.values()]
        bounds = FIRST_ANSWER + starts(sizes)
        self.firsts = bounds[:-1]
        self.sizes = np.diff(bounds)
        self.height = int(bounds[-1])
        self.rows = dict(zip(targets, map(slice, bounds.tolist(), bounds[1:].tolist()), strict=True))
        self.means = [self.rows[name].start for name, v in targets.items() if not isinstance(v, Discrete)]

    def blank(self, n_rows: int) -> Floats:
        """Room for the answers."""
        if n_rows == 1:
            return np.empty((self.height, WIDTH))
        job = f"Answering {n_rows:,} rows"
        check_memory(8.0 * self.height * n_rows, job, "Name fewer targets, or pass the rows in parts")
        return aligned(self.height * padded(n_rows)).reshape(self.height, padded(n_rows))

    def merge(self, total: Floats, part: Floats) -> None:
        """Add one more term of a mixture to `total`, with variances by the law of total variance."""
        (old, new), total[MATCHES], total[LOG_EVIDENCE] = shares(np.stack([total[:FIRST_ANSWER], part[:FIRST_ANSWER]]))
        # Shares that add up to exactly 1 keep a sure state at 1, and any other below it.
        np.subtract(1, new, out=old, where=old > new)
        np.subtract(1, old, out=new, where=new >= np.maximum(old, np.finfo(float).tiny))
        # An impossible term has NaN for its answers, which a share of 0 would not remove.
        np.copyto(total[FIRST_ANSWER:], part[FIRST_ANSWER:], where=old == 0)
        np.copyto(part[FIRST_ANSWER:], total[FIRST_ANSWER:], where=new == 0)
        variances = [row + 1 for row in self.means]
        means = total[self.means]
        gaps = part[self.means] - means
        total[FIRST_ANSWER:] *= old
        total[FIRST_ANSWER:] += new * part[FIRST_ANSWER:]
        total[self.means] = means + new * gaps
        total[variances] += (old * gaps) * (new * gaps)


def modes(probabilities: Floats) -> Ints:
    """The likeliest state along the first axis, or -1 where that is NaN. The first of equals wins."""
    best: Ints = np.negative(np.isnan(probabilities[0]), dtype=np.int32)
    top = probabilities[0].copy()
    for state, row in enumerate(probabilities[1:], 1):
        np.maximum(best, (row > top) * np.int32(state + 1) - 1, out=best)
        np.maximum(top, row, out=top)
    return best


def shares(terms: Floats) -> tuple[Floats, Floats, Floats]:
    """Each term's share of a sum, then the sum's matches and log, from `terms[term, MATCHES or LOG_EVIDENCE]`."""
    logs = terms[:, LOG_EVIDENCE]
    counts = np.where(logs > -np.inf, terms[:, MATCHES], -1)
    matches = counts.max(axis=0)
    logs = np.where(counts == matches, logs, -np.inf)
    top = logs.max(axis=0)
    weights = np.exp(logs - np.where(top > -np.inf, top, 0.0))
    total = np.maximum(weights.sum(axis=0), 1.0)
    return weights / total, matches, top + np.log(total)
