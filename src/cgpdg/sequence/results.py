"""What a model of steps says about each row, about the steps to come, and about the likeliest path."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.display import Displayed
from cgpdg.core.errors import DataError, listing
from cgpdg.core.limits import Bounded
from cgpdg.core.names import unused_column
from cgpdg.core.variables import Discrete, State, Variable, known_name
from cgpdg.inference.answer_layout import modes
from cgpdg.inference.answers import DiscreteAnswer
from cgpdg.sequence.sequence_scores import Scores

if TYPE_CHECKING:
    import pandas as pd

    from cgpdg.sequence.question import Question


class Answered(NamedTuple):
    """A question's scores, and a function from each variable's name to what is known of it.

    `hidden` lists the discrete variables of which no cell is seen. `merged` is by step.
    """

    scores: Scores
    answer: Callable[[str], Any]
    hidden: tuple[str, ...]
    merged: Floats | None = None


class _Result(Bounded, Displayed, Mapping[str, Any]):
    """Something for each variable, by name."""

    def __init__(self, variables: Mapping[str, Variable], question: "Question", answered: Answered) -> None:
        self._variables = variables
        self._question = question
        self._answered = answered
        self._answers: dict[str, Any] = {}
        self.log_prob: Floats = answered.scores.log_probs
        self.sequences: Array | None = question.sequences.labels
        """The labels of the sequences under `by`."""

    @property
    def labels(self) -> Array | None:
        """The sequence of each row, under `by`."""
        sequences = self._question.sequences
        return None if self.sequences is None else sequences.restored(self.sequences.repeat(sequences.lengths))

    @property
    def times(self) -> Any:
        """The time of each row, if a column has put them in order."""
        return self._question.sequences.times

    @property
    def merged(self) -> Floats:
        """For each row, the probability of the Gaussians that `max_gaussians` merged into others. 0 is exact."""
        merged = self._answered.merged
        return np.zeros(self._question.n_rows) if merged is None else self._question.sequences.restored(merged)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def _answer(self, label: Any) -> Any:
        name = known_name(label, self._variables)
        if name not in self._answers:
            self._answers[name] = self._answered.answer(name)
        return self._answers[name]

    def _state_name(self) -> str:
        if len(hidden := self._answered.hidden) != 1:
            found = f"{listing(hidden)} are" if hidden else "no discrete variable is"
            raise DataError(f"There is no one hidden state, since {found} wholly unseen. Ask for a variable by name.")
        return hidden[0]

    def _table(self, columns: dict[str, Any]) -> Any:
        """The kind of table that came in, or for a dict a pandas frame, with the sequence and the time first."""
        from cgpdg.tables.frames import new_frame

        frame = self._question.frame
        keys: list[Any] = [name for name in (self._question.by, self._question.sequences.time) if name in frame.names]
        columns = {name: frame.column(name) for name in keys if name not in columns} | columns
        return new_frame(columns) if isinstance(frame.rows, Mapping) else frame.like(columns)


class Trajectory(_Result):
    """Each variable's posterior by name, with a leading axis of rows. `log_prob` has that of each sequence."""

    def __getitem__(self, name: Any) -> Any:
        """A `DiscreteAnswer`, a `ContinuousAnswer` or a `CountAnswer`."""
        return self._answer(name)

    @property
    def state(self) -> DiscreteAnswer:
        """The answer for the one discrete variable that is hidden."""
        answer: DiscreteAnswer = self._answer(self._state_name())
        return answer

    def to_frame(self) -> Any:
        """The sequence and the time of each row, and the answers.

        A discrete `X` has the columns `X` (its mode) and `X=state`. A number `Y` has `Y` (its mean) and `Y.std`.
        """
        from cgpdg.tables.frames import states_column

        columns: dict[str, Any] = {}
        for name in self._variables:
            answer = self._answer(name)
            if isinstance(answer, DiscreteAnswer):
                own = {name: states_column(answer.variable, modes(answer.probabilities.T))}
                own |= {f"{name}={state}": answer.probabilities[:, i] for i, state in enumerate(answer.states)}
            else:
                own = {name: answer.mean, f"{name}.std": answer.std}
            if repeated := columns.keys() & own.keys():
                raise DataError(f"Two answers would share the column {listing(repeated)}. Read them by name instead.")
            columns |= own
        return self._table(columns)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {listing(self._variables)} for {len(self.merged):,} steps>"


class StateTrajectory(Trajectory, DiscreteAnswer):
    """That of an `HMM`, which is also the answer for its hidden state: `[state]` comes before `[name]`."""

    def __init__(self, variables: Mapping[str, Variable], question: "Question", answered: Answered) -> None:
        Trajectory.__init__(self, variables, question, answered)
        state = answered.answer(answered.hidden[0])
        DiscreteAnswer.__init__(self, state.name, state.variable, state.probabilities)

    def __getitem__(self, key: Any) -> Any:
        if key in self._variables and key not in self.states:
            return self._answer(key)
        return DiscreteAnswer.__getitem__(self, key)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.states)

    def __len__(self) -> int:
        return len(self.states)

    def __contains__(self, key: object) -> bool:
        return key in self.states or key in self._variables


class Forecast(Trajectory):
    """Each variable's distribution in the steps to come: those of the first sequence, then of the second, and so on."""

    def __init__(
        self, variables: Mapping[str, Variable], question: "Question", answered: Answered, horizon: int
    ) -> None:
        super().__init__(variables, question, answered)
        self._horizon = horizon

    @property
    def steps(self) -> Ints:
        """How far ahead each row is, from 1."""
        return np.tile(np.arange(1, self._horizon + 1), len(self.log_prob))

    @property
    def labels(self) -> Array | None:
        return None if self.sequences is None else self.sequences.repeat(self._horizon)

    @property
    def times(self) -> Any:
        """The time of each row, if those of the table were evenly spaced."""
        return self._question.sequences.times_from_last(np.arange(len(self.log_prob)).repeat(self._horizon), self.steps)

    @property
    def merged(self) -> Floats:
        return np.zeros(len(self.steps)) if self._answered.merged is None else self._answered.merged

    def _table(self, columns: dict[str, Any]) -> Any:
        from cgpdg.tables.frames import new_frame

        keys = {self._question.by: self.labels, self._question.sequences.time: self.times}
        keys = {name: cells for name, cells in keys.items() if cells is not None and name not in columns}
        return new_frame(keys | {unused_column("step", [*columns, *map(str, keys)]): self.steps} | columns)


class Decoding(_Result):
    """The likeliest path: by name, each discrete variable's state in each row, and each number's mean given those.

    `log_prob` has the joint log probability of each sequence and its path. Where one variable is hidden, `path` has its
    state in each row, and `codes` the position of that in `states`. An impossible sequence has None, -1 and NaN.
    """

    def __getitem__(self, name: Any) -> Array:
        variable = self._variables[known_name(name, self._variables)]
        cells = self._question.sequences.restored(self._answer(name))
        return self._named(variable.states, cells) if isinstance(variable, Discrete) else cells

    @property
    def states(self) -> tuple[State, ...]:
        """Those of the hidden variable."""
        return self._states_of(self._state_name())

    @cached_property
    def path(self) -> Array:
        """Its state in each row."""
        return self[self._state_name()]

    @property
    def codes(self) -> Ints:
        """The position of that."""
        return self._question.sequences.restored(self.by_step)

    @property
    def by_step(self) -> Ints:
        """The codes with each sequence's steps together and in order, from its place in `origins` on."""
        codes: Ints = self._answer(self._state_name())
        return codes

    @property
    def origins(self) -> Ints:
        """Where each sequence begins in `by_step`."""
        return self._question.sequences.origins

    def segments(self, name: str | None = None) -> "pd.DataFrame":
        """Each run of one state, from step `start` of its sequence up to but not including step `stop`."""
        from cgpdg.tables.frames import new_frame

        name = self._state_name() if name is None else known_name(name, self._variables)
        states = self._states_of(name)
        codes = self._answer(name)
        heads = np.union1d(np.flatnonzero(np.diff(codes)) + 1, self.origins[: len(codes)])
        owners = self.origins.searchsorted(heads, side="right") - 1
        start = heads - self.origins[owners]
        columns = {} if self.sequences is None else {"sequence": self.sequences[owners]}
        stop = start + np.diff(heads, append=len(codes))
        return new_frame(columns | {"start": start, "stop": stop, "state": self._named(states, codes[heads])})

    def to_frame(self) -> Any:
        """The sequence and the time of each row, and a column for each variable."""
        from cgpdg.tables.frames import states_column

        columns = {name: self._question.sequences.restored(self._answer(name)) for name in self._variables}
        kinds = {name: kind for name, kind in self._variables.items() if isinstance(kind, Discrete)}
        return self._table(columns | {name: states_column(kind, columns[name]) for name, kind in kinds.items()})

    def _states_of(self, name: str) -> tuple[State, ...]:
        if not isinstance(variable := self._variables[name], Discrete):
            raise DataError(f"Variable {name!r} is continuous, so it has no runs of one state. Name a discrete one.")
        return variable.states

    def _named(self, states: tuple[State, ...], codes: Ints) -> Array:
        kinds = set(map(type, states))
        plain = len(kinds) == 1 and kinds != {str} and self.log_prob.min(initial=0.0) > -np.inf
        return (np.array(states) if plain else np.array([*states, None], object)).take(codes)

    def __repr__(self) -> str:
        return f"<Decoding of {self._question.n_rows:,} steps, log probability {self.log_prob.sum():.6g}>"
