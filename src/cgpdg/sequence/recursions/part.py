"""What each recursion is asked, and what it finds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.tally import Tally
from cgpdg.inference.answers import ContinuousAnswer
from cgpdg.sequence.panel import Panel
from cgpdg.sequence.sequence_scores import Scores
from cgpdg.sequence.template import Template

# The jobs. Those from SMOOTH on go back through each sequence, and the last two fill the cells of a panel.
SCORE, FILTER, SMOOTH, EXPECT, DECODE, DRAW = range(6)


class Gaps(NamedTuple):
    """The variables of which some cell is missing or vague, some discrete cell is vague, and every cell is missing."""

    unseen: frozenset[str]
    vague: frozenset[str] = frozenset()
    blank: frozenset[str] = frozenset()


class Request(NamedTuple):
    """A job with its options."""

    job: int
    max_gaussians: int | None = None
    rng: np.random.Generator | None = None
    horizon: int = 0
    """So many steps at the end of each sequence are a forecast, and only they are wanted."""
    scales: Floats = np.empty(0)
    """What each row counts for in the statistics."""


class NormalTerms(NamedTuple):
    """A number's posterior as weighted Gaussians, each of one of the `rows`, or without those one for each row.

    Each may be cut to an interval, in standard units. If they have only the right mean and variance, `exact` finds
    the true ones.
    """

    rows: Ints | None
    weights: Floats
    means: Floats
    variances: Floats
    cuts: tuple[Floats, Floats] | None = None
    exact: "Callable[[], NormalTerms] | None" = None


class CountTerms(NamedTuple):
    """A count's posterior as weighted Poissons."""

    rows: Ints
    weights: Floats
    rates: Floats


class OtherTerms(NamedTuple):
    """Any other number's posterior, as a function from some rows to their answer."""

    answer: Callable[[Ints], ContinuousAnswer]


NumberPosterior = NormalTerms | CountTerms | OtherTerms


@dataclass(slots=True)
class StepFindings:
    """The posteriors of the variables that have gaps, by row of a panel, or the families' statistics.

    `carry` takes the last sequence up again. `merged` has the probability that was merged at each row, if any was.
    """

    scores: Scores
    carry: Any = None
    states: dict[str, Floats] = field(default_factory=dict)
    numbers: dict[str, Callable[[], NumberPosterior]] = field(default_factory=dict)
    statistics: Tally = field(default_factory=Tally)
    merged: Floats | None = None


class Part(ABC):
    """Some variables that, given the columns which are always seen, are independent of the rest."""

    @abstractmethod
    def refit(self, template: Template) -> None:
        """Take the numbers of another template of the same structure."""

    @abstractmethod
    def run(self, panel: Panel, request: Request, carry: Any = None) -> StepFindings:
        """Do a job, from the start or from the `carry` of earlier steps."""
