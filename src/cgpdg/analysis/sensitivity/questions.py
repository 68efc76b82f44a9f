"""The answers whose sensitivity can be asked for, and how they move."""

import functools
import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgpdg.analysis.sensitivity.covariation import ParameterList
from cgpdg.analysis.sensitivity.derivatives import NEAR_ZERO, Derivatives, TableDerivatives
from cgpdg.core.accuracy import TOLERANCE, Accuracy
from cgpdg.core.arrays import Bools, Floats
from cgpdg.core.errors import DataError, ImpossibleEvidenceError, ModelError
from cgpdg.core.evidence import Between, Given
from cgpdg.core.variables import Discrete, known_name, with_flags
from cgpdg.distributions import Categorical, Formula, Gaussian, NoisyMax, Piecewise
from cgpdg.engine.downward import LOG_EVIDENCE, MATCHES
from cgpdg.inference.solver import NO_TARGETS
from cgpdg.inference.variations import findings
from cgpdg.network.bayesian import Network
from cgpdg.tables.coded import Coded, encode_case

_TIGHT = 1e-8  # of an integral, whose error a difference magnifies
_STEP = 1e-4  # of a parameter's scale: it balances a five-point difference's own error against rounding
_LONG_STEP = 0.1
_CENTRAL = np.array([1, -8, 0, 8, -1]) / 12
_FORWARD = np.array([-25, 48, -36, 16, -3]) / 12
_NOISE = 10  # tolerances, which errors may add up to in a third difference
_FLOAT_NOISE = 1e-12  # of an answer: what rounding may add
_SMOOTH = 1e-3  # of the five points' spread: the most that their third differences may be
_ROUNDING = 1e-16
_NOTHING = 1e-50  # a derivative below this is only what NEAR_ZERO left


class Slopes(NamedTuple):
    """The `answer` is a ratio, whose denominator is the evidence's probability as a share of what it is now.

    These are the derivatives of its two sides by each parameter. Both sides are linear in any one probability.
    """

    answer: float
    numerator: Floats
    denominator: Floats

    @property
    def derivatives(self) -> Floats:
        return self.numerator - self.answer * self.denominator


class AnswerFunction(ABC):
    """An answer as a function of a model's parameters. Only the `relevant` ones can move it."""

    is_ratio = True
    """Whether `Slopes` give the answer however far a probability moves."""

    def __init__(self, description: str, parameters: ParameterList, relevant: Mapping[str, object]) -> None:
        self.description = description
        # Nonlinear formulas are cut into pieces or simulated, and neither can be made as fine as a quadrature.
        self._is_rough = any(
            isinstance(own, Piecewise) or (isinstance(own, Formula) and own.gaussian is None)
            for own in relevant.values()
        )
        self.tolerance = TOLERANCE if self._is_rough else _TIGHT
        self.parameters = parameters
        self.relevant: Bools = np.zeros(len(parameters.values), bool)
        for name in parameters.places.keys() & relevant:
            self.relevant[parameters.places[name]] = True
        self.relevant &= parameters.is_free

    @abstractmethod
    def under(self, changed: Mapping[str, Any]) -> tuple[float, float]:
        """The answer and the log of the evidence's probability, with some distributions changed."""

    def at(self, i: int, value: float) -> float:
        """The answer with one parameter moved, or NaN if that is no valid model or makes the evidence impossible."""
        try:
            return self.exact(self.parameters.moved(i, value))
        except (ImpossibleEvidenceError, ModelError):
            return math.nan

    def exact(self, changed: Mapping[str, Any]) -> float:
        """The answer after a change of any size."""
        return self.under(changed)[0]

    def slopes(self) -> Slopes:
        """From asking again: once for each probability, which is exact, and by differences for other parameters."""
        answer, log_evidence = self.under({})
        numerator, denominator = np.zeros((2, len(self.relevant)))
        for i in np.flatnonzero(self.relevant).tolist():
            if not self.parameters.is_probability[i]:
                numerator[i] = self._difference(i, answer)
                continue
            value = self.parameters.values[i]
            step = 0.25 if value < 0.5 else -0.25  # far enough for every digit, and inside (0, 1)
            moved, log_moved = self.under(self.parameters.moved(i, value + step))
            weight = math.exp(log_moved - log_evidence)
            numerator[i] = (moved * weight - answer) / step
            denominator[i] = (weight - 1) / step
        return Slopes(answer, numerator, denominator)

    def _difference(self, i: int, answer: float) -> float:
        """A five-point difference, at the first step over which the answer is smooth, or else at the smoothest."""
        noise = _NOISE * self.tolerance * min(abs(answer), 1.0) + _FLOAT_NOISE * abs(answer)
        tried: list[tuple[float, float]] = []
        for step in self._steps(i):
            try:
                points, weights = self._stencil(i, step, answer)
            except ImpossibleEvidenceError:
                return math.nan  # the evidence lies on a point mass that the parameter moves
            except ModelError:
                continue
            slope = float(weights @ (points - answer) / step)
            roughness = np.abs(np.diff(points, 3)).max()
            if roughness <= _SMOOTH * np.ptp(points) + noise:
                return slope
            tried.append((roughness / np.ptp(points), slope))
        return min(tried)[1] if tried else math.nan

    def _steps(self, i: int) -> Floats:
        """Ever shorter ones. A rough answer may be simulated, so they begin long enough to stand out from its noise."""
        size = abs(self.parameters.values[i])
        largest = self.parameters.largest_beside(i)
        if self._is_rough:
            return _LONG_STEP * largest / 3.0 ** np.arange(12)
        return _STEP * max(size, largest / 100) / 30.0 ** np.arange(4)

    def _stencil(self, i: int, step: float, answer: float) -> tuple[Floats, Floats]:
        """Five answers a step apart, and the weights that make them a derivative."""

        def points(first: int) -> Floats:
            value = self.parameters.values[i]
            moves = range(first, first + 5)
            return np.array([self.under(self.parameters.moved(i, value + k * step))[0] if k else answer for k in moves])

        try:
            return points(-2), _CENTRAL
        except ModelError:
            return points(0), _FORWARD  # a std of 0 can only grow


@functools.singledispatch
def answer_function(model: object, target: Any, given: Given) -> AnswerFunction:
    """The function that a model, a target and evidence describe."""
    raise DataError(f"A {type(model).__name__} has no named parameters. Give a Network or an InfluenceDiagram.")


@answer_function.register
def _of_network(net: Network, target: Any, given: Given) -> AnswerFunction:
    if isinstance(target, Mapping) and target:
        return _Probability(net, target, given)
    if isinstance(target, str | int):
        name = known_name(target, net.variables)
        if not isinstance(variable := net.variables[name], Discrete):
            return _Mean(net, name, given)
        state = variable.states[-1]
        raise DataError(
            f"The target {name!r} is discrete. Name its state too: {{{name!r}: {state!r}}}, or --target {name}={state}."
        )
    raise DataError(
        f"The target is {target!r}. Give a dict of names and states, or a continuous variable's name (--target)."
    )


class _Kept:
    """What is worth keeping of a network between questions."""

    def __init__(self, net: Network) -> None:
        self.parameters = ParameterList(net.distributions, net.all_variables)
        has_only_tables = all(isinstance(own, Categorical) for own in net.distributions.values())
        self.tables = TableDerivatives(net, self.parameters) if has_only_tables else None


_kept = weakref.WeakKeyDictionary[Network, _Kept]()


class _OfNetwork(AnswerFunction):
    def __init__(self, description: str, net: Network, targets: list[str], given: Given) -> None:
        self._net = net
        case = encode_case(net.variables, given)
        cells = {str(label): cell for label, cell in dict(given or {}).items()}
        self._given = {name: cells[name] for name in (*case.discrete, *case.continuous)}
        if not self._given.keys().isdisjoint(targets):
            findings(net, self._given, targets)  # refuses that
        named = with_flags({name: net.variables[name] for name in (*targets, *self._given)})
        self._names = net.dag.ancestors(list(named)).union(named)
        self._kept = _kept.get(net) or _kept.setdefault(net, _Kept(net))
        super().__init__(description, self._kept.parameters, {name: net.distributions[name] for name in self._names})

    def _changed(self, changed: Mapping[str, Any]) -> Network:
        return self._ancestral.replace(changed) if changed else self._ancestral

    @functools.cached_property
    def _ancestral(self) -> Network:
        return self._net.ancestral(self._names)


class _Mean(_OfNetwork):
    def __init__(self, net: Network, name: str, given: Given) -> None:
        super().__init__(f"the mean of {name}", net, [name], given)
        self._name = name

    def under(self, changed: Mapping[str, Any]) -> tuple[float, float]:
        posterior = self._changed(changed).query(self._given, tolerance=self.tolerance)
        return posterior[self._name].mean, posterior.log_evidence


class _Probability(_OfNetwork):
    def __init__(self, net: Network, event: Mapping[str, Any], given: Given) -> None:
        from cgpdg.tables.evidence_syntax import evidence_text

        event = {known_name(label, net.variables): cell for label, cell in event.items()}
        for name, cell in event.items():
            if not isinstance(net.variables[name], Discrete) and not isinstance(cell, Between):
                raise DataError(
                    f"The target {name!r} is continuous. Give it a Between, or its name alone for its mean."
                )
        described = ", ".join(f"{name}={evidence_text(net.variables[name], cell)}" for name, cell in event.items())
        super().__init__(f"P({described})", net, list(event), given)
        self._cases = [encode_case(net.variables, cells) for cells in (self._given, self._given | event)]

    def under(self, changed: Mapping[str, Any]) -> tuple[float, float]:
        inference = self._changed(changed).inference
        given, both = (replace(case, accuracy=Accuracy.checked(self.tolerance)) for case in self._cases)
        below = inference.possible(given, NO_TARGETS, self._given)
        above = inference.answers(both)[:, 0]
        # Beside evidence that lies on a point mass, a density is nothing.
        answer = 0.0 if above[MATCHES] < below[MATCHES] else math.exp(above[LOG_EVIDENCE] - below[LOG_EVIDENCE])
        return answer, float(below[LOG_EVIDENCE])

    def slopes(self) -> Slopes:
        """From two E steps, for the evidence with and without the target, wherever the engine has those."""
        distributions = self._net.distributions
        if self._cases[1].intervals or not all(_has_e_step(distributions[name]) for name in self._names):
            return super().slopes()
        (log_below, below), (log_above, above) = map(self._partial, self._cases)
        if not (log_below > -math.inf and self._on_zeros(below) < _ROUNDING):
            return super().slopes()  # the evidence is impossible, or so unlikely that a near zero explains it better
        ratio = math.exp(log_above - log_below)
        answer = ratio if self._on_zeros(above) < _ROUNDING else self.under({})[0]
        numerator = ratio * self._in_proportion(above)
        numerator[np.abs(numerator) < _NOTHING * (answer or 1.0)] = 0.0
        return Slopes(answer, numerator, self._in_proportion(below))

    def _partial(self, case: Coded) -> tuple[float, Floats]:
        return (self._kept.tables and self._kept.tables.of(case)) or self._graph.of(case)

    @functools.cached_property
    def _graph(self) -> Derivatives:
        case = self._cases[0]
        exact = {name: int(code) for name in case.discrete if (code := case.column(name)[0]) >= 0}
        return Derivatives(self._ancestral, self.parameters, exact)

    def _on_zeros(self, partial: Floats) -> float:
        """How often the case is expected to pass through a probability of 0."""
        return NEAR_ZERO * float(partial @ self.parameters.is_zero)

    def _in_proportion(self, partial: Floats) -> Floats:
        return self.parameters.in_proportion(partial, NEAR_ZERO) * self.relevant


def _has_e_step(distribution: object) -> bool:
    if isinstance(distribution, Gaussian):
        return bool(distribution.std.all()) and distribution.support.is_gaussian
    return isinstance(distribution, Categorical | NoisyMax)
