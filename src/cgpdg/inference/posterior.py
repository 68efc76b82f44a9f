"""What a model believes about one case."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.accuracy import TOLERANCE, Accuracy, ToleranceError
from cgpdg.core.arrays import Floats
from cgpdg.core.display import Displayed
from cgpdg.core.errors import DataError, TooLargeError
from cgpdg.core.evidence import Evidence, Given
from cgpdg.core.limits import Bounded, bounded, check_memory
from cgpdg.core.variables import Discrete, State, Variable, known_name
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.answers import ContinuousAnswer, DiscreteAnswer
from cgpdg.inference.coded_inference import HasInference
from cgpdg.inference.solver import NO_TARGETS
from cgpdg.tables.coded import encode_case

if TYPE_CHECKING:
    import pandas as pd

PERCENTILES = (5, 25, 50, 75, 95)
"""Those that sum up a continuous answer."""


@dataclass(frozen=True, eq=False)
class Joint:
    """The joint posterior of several variables."""

    discrete: dict[str, tuple[State, ...]]
    """The discrete names, in the order of the axes of `probabilities`, with their states."""
    probabilities: Floats
    continuous: tuple[str, ...]
    """The continuous names, in the order of `mean` and `covariance`."""
    mean: Floats
    """The means, over all discrete configurations."""
    covariance: Floats


class Posterior(Bounded, Displayed, Mapping[str, Any]):
    """Each variable's answer by name, given the evidence."""

    def __init__(self, model: HasInference, given: Given, tolerance: float = TOLERANCE) -> None:
        self._model = model
        inference = model.inference
        self._variables = inference.variables
        self._case = encode_case(self._variables, given)
        self._case.accuracy = Accuracy.checked(tolerance)
        self._layout = inference.first_layout(self._case)
        try:
            self._answers = inference.possible(self._case, self._layout, given)
        except TooLargeError as error:
            if not self._layout.targets or isinstance(error, ToleranceError):
                raise
            self._layout = NO_TARGETS  # it may be only some variables that are out of reach
            self._answers = inference.possible(self._case, self._layout, given)
        self._given = {} if given is None else dict(given)
        self.log_evidence = float(self._answers[LOG_EVIDENCE])
        """The natural log of the evidence's probability, or of its density if any of it is continuous."""
        self._later: dict[str, Floats] = {}

    @cached_property
    def given(self) -> Mapping[str, Evidence]:
        """The evidence."""
        return {str(name): cell for name, cell in self._given.items()}

    @property
    def variables(self) -> Mapping[str, Variable]:
        """What each answer is about."""
        return self._variables

    @property
    def error(self) -> float:
        """An estimate of the largest error in a probability or a `cdf`. It is 0 if the answers are exact."""
        return self._case.accuracy.error

    def __getitem__(self, name: str) -> Any:
        """A `DiscreteAnswer` or a `ContinuousAnswer`."""
        if (variable := self._variables.get(name)) is None:
            return self[known_name(name, self._variables)]
        rows = self._layout.rows.get(name)
        values = self._answers[rows] if rows else self._answer_later(name)
        if isinstance(variable, Discrete):
            return DiscreteAnswer(name, variable, values)
        mean, variance = values.tolist()
        return ContinuousAnswer(name, variable, mean, variance, self._model.inference.components([self._case], name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __contains__(self, name: object) -> bool:
        return str(name) in self._variables

    def prior(self) -> "Posterior":
        """What the model believes without the evidence."""
        return Posterior(self._model, None, self._case.accuracy.tolerance)

    def joint(self, *names: str) -> Joint:
        """The joint posterior of the named variables."""
        variables = self._model.inference.named(names)
        if not names or len(variables) < len(names):
            raise DataError(f"joint was given {names!r}. Name one or more variables, each once.")
        discrete = {name: v for name, v in variables.items() if isinstance(v, Discrete)}
        continuous = tuple(name for name in variables if name not in discrete)
        moments = np.empty(0), np.empty((0, 0))
        if continuous:
            moments = self._model.inference.solver(self._case, continuous).covariance(self._case, continuous)
        states = {name: variable.states for name, variable in discrete.items()}
        return Joint(states, self._probabilities(discrete), continuous, *moments)

    @bounded
    def to_frame(self) -> "pd.DataFrame":
        """The answers as a pandas frame, with a row for each state and for each continuous variable.

        A state has a `probability`. A continuous variable has a `mean`, a `std`, and percentiles from `5%` to `95%`.
        """
        import pandas as pd

        rows: list[dict[str, Any]] = []
        labels = [f"{percent}%" for percent in PERCENTILES]
        for name, answer in self.items():
            if isinstance(answer, DiscreteAnswer):
                pairs = zip(answer.states, answer.probabilities.tolist(), strict=True)
                rows += [{"variable": name, "state": state, "probability": p} for state, p in pairs]
            else:
                percentiles = dict(zip(labels, answer.quantile(np.divide(PERCENTILES, 100)), strict=True))
                rows.append({"variable": name, "state": None, "mean": answer.mean, "std": answer.std} | percentiles)
        frame = pd.DataFrame(rows, columns=["variable", "state", "probability", "mean", "std", *labels])
        return frame.assign(state=pd.Series([row["state"] for row in rows], dtype=object))

    def _answer_later(self, name: str) -> Floats:
        """A large network answers only what is asked. The second request suggests that all will be."""
        if name not in self._later and len(self._later) == 1:
            with suppress(TooLargeError):  # some other variable may be the one that is out of reach
                self._answer(self._model.inference.full_layout)
        if name not in self._later:
            self._answer(AnswerLayout(self._model.inference.named([name])))
        return self._later[name]

    def _answer(self, layout: AnswerLayout) -> None:
        answers = self._model.inference.answers(self._case, layout)[:, 0]
        self._later.update((target, answers[rows]) for target, rows in layout.rows.items())

    def _probabilities(self, variables: Mapping[str, Discrete]) -> Floats:
        """The chain rule, with a row of evidence for each possible configuration so far."""
        shape = [len(variable.states) for variable in variables.values()]
        size = math.prod(shape) * (24.0 + 4 * (len(self._case.discrete) + len(shape)) + 8 * len(self._case.continuous))
        check_memory(size, f"The joint of {len(shape)} discrete variables", "Name fewer variables")
        solver = self._model.inference.solver(self._case, list(variables))
        coded = self._case.widened(list(variables))
        cells = np.zeros(1, np.intp)
        masses = np.ones(1)
        for name, variable in variables.items():
            conditional = solver.answers(coded, AnswerLayout({name: variable}))[FIRST_ANSWER:].T
            rows, states = np.nonzero(conditional > 0)
            cells = cells[rows] * len(variable.states) + states
            masses = masses[rows] * conditional[rows, states]
            coded = coded.take(rows)
            coded.column(name)[:] = states
        probabilities = np.zeros(math.prod(shape))
        probabilities[cells] = masses
        return probabilities.reshape(shape)

    def __repr__(self) -> str:
        names = list(self)
        lines = [f"  {self[name]!r}" for name in names[:20]] + [f"  and {len(names) - 20:,} more"] * (len(names) > 20)
        error = f", error {self.error:.1g}" if self.error else ""
        return "\n".join([f"Posterior given {dict(self.given)!r}, log evidence {self.log_evidence:.6g}{error}", *lines])
