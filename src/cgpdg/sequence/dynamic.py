"""The dynamic Bayesian network."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict, Unpack

from numpy.typing import ArrayLike

from cgpdg.core.arguments import generator, whole_number
from cgpdg.core.arrays import Floats
from cgpdg.core.errors import DataError, listing
from cgpdg.core.variables import Variable
from cgpdg.distributions.conditional import Conditional
from cgpdg.inference.base import BaseModel
from cgpdg.inference.report import Report
from cgpdg.network.bayesian import Network
from cgpdg.sequence import dask_frames, draws, step_tables, unrolling
from cgpdg.sequence.impossible import tell_of_impossible, tell_of_merges
from cgpdg.sequence.question import Question
from cgpdg.sequence.results import Answered, Decoding, Forecast, Trajectory
from cgpdg.sequence.step_inference import StepInference
from cgpdg.sequence.streams import Streamed
from cgpdg.sequence.template import First, Inputs, Template
from cgpdg.sequence.tracker import Tracker
from cgpdg.tables.coded import Extra
from cgpdg.tables.encoder import Unknown
from cgpdg.tables.partitions import Stream, is_dask, is_partitioned

if TYPE_CHECKING:
    import pandas as pd


class StepOptions(TypedDict, total=False):
    """The keywords that every question about steps takes. `DynamicNetwork` and `HMM` describe them."""

    order: Any
    unknown: Unknown
    max_gaussians: int | None
    known: Any
    log_likelihoods: ArrayLike | None


class DynamicNetwork(BaseModel):
    """Each variable's distribution at every step, given parents in that step and, as `X[-k]`, k steps back.

    `first` stands in until a variable's lagged parents exist. `static` holds the variables that do not change, and
    `inputs` names the columns that are always given and never modelled, with the states of any that is discrete.

    The methods take `rows`, a table with a row for each step, in which any cell may be missing, and these keywords:

    - `by`: the column that names each row's sequence. Sequences are answered in order of first appearance.
    - `order`: the column of time. By default it is a lone date or year, and `False` keeps the table's order.
    - `unknown="missing"`: take a cell that is not one of its column's states as missing.
    - `max_gaussians`: merge a mixture down to so many, where the exact one would be refused for its size.

    A Dask frame is split by sequence, and gives a lazy `to_frame()`. `log_prob` and `filter` also take a stream, and
    `filter` then gives a frame for each of its parts.

    >>> from cgpdg import Gaussian
    >>> walk = DynamicNetwork(
    ...     {"level": Gaussian(0, 1, {"level[-1]": 1}, ["level[-1]"]), "y": Gaussian(0, 1, {"level": 1}, ["level"])},
    ...     first={"level": Gaussian(0, 1)},
    ... )
    >>> walk.smooth({"y": [2, None, 9]})["level"].mean.round(2).tolist()
    [2.14, 4.43, 6.71]
    """

    _trajectory: ClassVar[type[Trajectory]] = Trajectory

    def __init__(
        self,
        distributions: Mapping[str, Conditional],
        first: First | None = None,
        static: Mapping[str, Conditional] | None = None,
        inputs: Inputs = (),
        *,
        report: Report | None = None,
    ) -> None:
        self._template = Template.checked(distributions, first or {}, static or {}, inputs)
        super().__init__(self._template.variables, (), report)

    @property
    def template(self) -> Template:
        """The checked step. It serves cgpdg's own tools, and may change in any release."""
        return self._template

    @property
    def distributions(self) -> Mapping[str, Conditional]:
        """The distribution of each variable that changes, once its lagged parents exist."""
        return MappingProxyType({name: own[-1] for name, own in self._successions().items()})

    @property
    def first(self) -> Mapping[str, Conditional | Sequence[Conditional]]:
        """What stands in until then: a distribution, or several that take over from each other."""
        earlier = {name: own[:-1] for name, own in self._successions().items()}
        return MappingProxyType({name: own if own[1:] else own[0] for name, own in earlier.items() if own})

    @property
    def static(self) -> Mapping[str, Conditional]:
        """The distribution of each variable that does not change."""
        families = self.template.families.values()
        return MappingProxyType({f.name: f.distribution for f in families if f.name in self.template.static})

    @property
    def inputs(self) -> Mapping[str, Variable]:
        """The columns that are always given and never modelled."""
        return MappingProxyType(self.template.inputs)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return sum(family.distribution.n_parameters() for family in self.template.families.values())

    def sizes(self) -> dict[str, float]:
        template = self.template
        own = {
            "lags": max(template.lags.values()),
            "static_variables": len(template.static),
            "inputs": len(template.inputs),
        }
        return super().sizes() | {name: size for name, size in own.items() if size}

    @cached_property
    def inference(self) -> StepInference:
        """The answers to checked questions. It serves cgpdg's own tools, and may change in any release."""
        return StepInference(self.template)

    def log_prob(self, rows: Any = None, by: Any = None, **options: Unpack[StepOptions]) -> Floats:
        """The natural log of each sequence's probability or density, given its inputs.

        An impossible sequence gets -inf, and a warning names its first impossible step.
        """
        if is_dask(rows) and by is not None:
            return dask_frames.by_sequence(self.log_prob, rows, by, options)  # type: ignore[no-any-return]
        if is_partitioned(rows):
            return self.streamed(by, **options).log_probs(_in_turn(rows))
        return self.score(*self._ask(rows, by, options))

    def filter(self, rows: Any = None, by: Any = None, **options: Unpack[StepOptions]) -> Trajectory:
        """Each variable at each step given the steps up to it, with a leading axis of rows.

        A lone sequence that is impossible is an `ImpossibleEvidenceError`. With `by`, it gets NaN and a warning.
        """
        if is_dask(rows) and by is not None:
            return dask_frames.by_sequence(self.filter, rows, by, options)  # type: ignore[no-any-return]
        if is_partitioned(rows):
            return self.streamed(by, **options).frames(_in_turn(rows))  # type: ignore[return-value]
        return self._posteriors(*self._ask(rows, by, options), smooth=False)

    def smooth(self, rows: Any = None, by: Any = None, **options: Unpack[StepOptions]) -> Trajectory:
        """Each variable at each step given its whole sequence. Otherwise as `filter`."""
        if is_dask(rows):
            return dask_frames.by_sequence(self.smooth, rows, by, options)  # type: ignore[no-any-return]
        return self._posteriors(*self._ask(rows, by, options), smooth=True)

    def decode(self, rows: Any = None, by: Any = None, **options: Unpack[StepOptions]) -> Decoding:
        """The likeliest path of the discrete variables through each sequence (Viterbi), with the numbers summed out."""
        if is_dask(rows):
            return dask_frames.by_sequence(self.decode, rows, by, options)  # type: ignore[no-any-return]
        question, bound = self._ask(rows, by, options)
        return Decoding(self.template.variables, question, _told(question, self.inference.decode(question, bound)))

    def forecast(
        self,
        rows: Any = None,
        steps: int | None = None,
        by: Any = None,
        *,
        inputs: Any = None,
        **options: Unpack[StepOptions],
    ) -> Forecast:
        """Each variable's distribution in the next `steps` steps after each sequence.

        `inputs` is a table with a row for each of those steps. `steps` is its length unless given, or else 1.
        """
        if is_dask(rows):
            return dask_frames.by_sequence(self.forecast, rows, by, {"steps": steps, "inputs": inputs, **options})  # type: ignore[no-any-return]
        question, bound = self._ask(rows, by, options)
        horizon = None if steps is None else whole_number("steps", steps, 1)
        future = None
        if inputs is not None:
            horizon, future = step_tables.future_inputs(self.template, question, inputs, horizon)
        answered = _told(question, self.inference.forecast(question, horizon or 1, future, bound))
        return Forecast(self.template.variables, question, answered, horizon or 1)

    def impute(
        self,
        rows: Any,
        by: Any = None,
        *,
        joint: bool = False,
        random: bool = False,
        seed: int | None = None,
        **options: Unpack[StepOptions],
    ) -> Any:
        """The same table, with each missing cell filled by its mode or mean given its whole sequence.

        Where those would make an impossible sequence, or with `joint`, the cells come from the likeliest path. With
        `random`, each sequence gets one exact draw of them.
        """
        if joint and random:
            raise DataError("impute takes the joint mode or a random draw. Set only one of joint and random.")
        question, bound = self._ask(rows, by, options)
        answered = step_tables.imputed(self.inference, question, bound, joint, generator(seed) if random else None)
        return step_tables.filled_table(self.template, question, _told(question, answered))

    def sample(
        self,
        n: int | None = None,
        seed: int | None = None,
        *,
        sequences: int | None = None,
        given: Any = None,
        by: Any = None,
        **options: Unpack[StepOptions],
    ) -> "pd.DataFrame":
        """`n` steps of every variable. With `sequences`, so many runs, numbered in a first column.

        `given` is a table of the first steps, with any inputs. The draws are then exact given its cells, and by default
        as long as it is.
        """
        question, bound = (None, None) if given is None else self._ask(given, by, options)
        if question is None and (by is not None or options):
            raise DataError(
                f"{listing(options or ['by'])} would describe the rows that are given. Pass those as given=."
            )
        return draws.sample(self.inference, question, n, sequences, generator(seed), bound)

    def tracker(
        self, *, unknown: Unknown = "error", extra: Extra = "error", max_gaussians: int | None = None
    ) -> Tracker:
        """A filter whose `update(row)` takes one step. `unknown` and `extra` are as for `query`."""
        hidden = self.template.variables.keys() - self._all.keys()
        return Tracker(self.inference, unknown, extra, checked_bound(max_gaussians), hidden)

    def score(self, question: Question, max_gaussians: int | None = None) -> Floats:
        """`log_prob` of a checked question. It serves cgpdg's own tools, and may change in any release."""
        found = self.inference.score(question, max_gaussians)
        tell_of_impossible(found.scores, question.sequences, refuse=False)
        tell_of_merges(found.merged)
        return found.scores.log_probs

    def streamed(self, by: Any = None, **options: Unpack[StepOptions]) -> Streamed:
        """One pass through a stream. It serves cgpdg's own tools, and may change in any release."""
        return Streamed(self, self.inference, by, *_split(options))

    def unroll(self, steps: int) -> Network:
        """The first steps as a Bayesian network over `X[0]`, `X[1]` and so on. A static variable keeps its name.

        Each input is a root, standard normal or uniform, to be given as evidence.
        """
        return unrolling.unroll(self.template, steps)

    def _ask(
        self, rows: Any, by: Any, options: StepOptions, expected: Sequence[Any] = ()
    ) -> tuple[Question, int | None]:
        """The checked question, and the bound on a mixture."""
        if is_partitioned(rows):
            raise DataError("This question needs each sequence whole. Give a table, as from read_table or compute().")
        rest, bound = _split(options)
        return Question(self, rows, by, expected=expected, **rest), bound

    def _posteriors(self, question: Question, bound: int | None, smooth: bool) -> Trajectory:
        answered = _told(question, self.inference.posteriors(question, smooth, bound))
        return self._trajectory(self.template.variables, question, answered)

    def _successions(self) -> dict[str, tuple[Conditional, ...]]:
        template = self.template
        changing = [name for name in template.variables if name not in template.static]
        return {name: tuple(family.distribution for family in template.of(name)) for name in changing}

    def __repr__(self) -> str:
        sizes = f"{len(self._all):,} variables, {self.n_parameters:,} parameters"
        return f"<DynamicNetwork of {sizes}: {listing(self._all, 6)}>"


def _split(options: StepOptions) -> tuple[dict[str, Any], int | None]:
    """The options of a `Question`, and the bound on a mixture."""
    rest: dict[str, Any] = dict(options)
    bound = checked_bound(rest.pop("max_gaussians", None))
    for name in (name for name in rest if name not in StepOptions.__annotations__):
        raise TypeError(f"{name!r} is not an option. The options are {listing(StepOptions.__annotations__)}.")
    return rest, bound


def _in_turn(rows: Any) -> Stream:
    return rows if isinstance(rows, Stream) else dask_frames.in_turn(rows)


def checked_bound(max_gaussians: int | None) -> int | None:
    """That on a mixture, from a user's argument."""
    return None if max_gaussians is None else whole_number("max_gaussians", max_gaussians, 1)


def _told(question: Question, answered: Answered) -> Answered:
    """A lone sequence that is impossible has no answer. Among several, the others are answered."""
    tell_of_impossible(answered.scores, question.sequences, refuse=question.by is None)
    tell_of_merges(answered.merged)
    return answered
