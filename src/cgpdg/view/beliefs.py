"""A posterior as the views need it: with its densities, and compared with another."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cgpdg.analysis.explanation import Gain, rank_unobserved
from cgpdg.core.evidence import Between, Given
from cgpdg.core.variables import Continuous
from cgpdg.inference.answers import DiscreteAnswer
from cgpdg.inference.model import Model
from cgpdg.view import style
from cgpdg.view.density_curves import Density, shared_range, shift

_NOTICEABLE = 0.005  # half a point of probability
_LEAST_PERCENTAGE = 0.001  # below this, `style.percent` says only "<0.1%"
_LEAST_BITS = 5e-5  # less would read as 0
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Movement(NamedTuple):
    """How far a belief moved, from 0 to 1, and in words: the state that rose most, or the mean."""

    name: str
    distance: float
    detail: str
    before: str
    now: str


class Beliefs:
    """A posterior that works out each density once."""

    def __init__(self, model: Model, given: Given = None) -> None:
        self.model = model
        self.posterior = model.query(given)
        self.density = functools.cache(lambda name: Density(self.posterior[name]))
        self.own_curve = functools.cache(lambda name: self.density(name).curve(*shared_range(self.density(name))))
        self._gains: dict[str, list[Gain]] = {}

    def prior(self) -> "Beliefs":
        """The beliefs without the evidence."""
        return Beliefs(self.model)

    def movements(self, baseline: "Beliefs", names: Iterable[str]) -> list[Movement]:
        """The beliefs that differ noticeably from those of a baseline, the farthest first."""
        movements = (self._movement(baseline, name) for name in names)
        return sorted((each for each in movements if each.distance >= _NOTICEABLE), key=lambda each: -each.distance)

    def gains(self, target: str, n_continuous: int | None = None) -> tuple[list[Gain], int]:
        """The unobserved variables that would tell something about a target, the most first, and how many are unranked.

        Each continuous one takes an integral, so a call may add only `n_continuous` of them to those ranked before.
        """
        known = self._gains.get(target, [])
        done = {target, *self.posterior.given, *(gain.name for gain in known)}
        names = [name for name in self.model.variables if name not in done]
        continuous = [name for name in names if isinstance(self.model.variables[name], Continuous)]
        later = set(() if n_continuous is None else continuous[n_continuous:])
        if candidates := [name for name in names if name not in later]:
            found = rank_unobserved(self.model, target, self.posterior.given, candidates)
            known = self._gains[target] = sorted(known + found, key=lambda gain: -gain.bits)
        return [gain for gain in known if gain.bits >= _LEAST_BITS], len(later)

    def evidence(self) -> tuple[str, str]:
        """What to call the weight of the evidence, and its value, however far that is past what a float can hold."""
        log = self.posterior.log_evidence
        is_density = any(
            isinstance(self.model.variables[name], Continuous) and not isinstance(value, Between)
            for name, value in style.seen(self.posterior.given).items()
        )
        label = f"{'Likelihood' if is_density else 'Probability'} of the evidence"
        if not is_density and log > math.log(_LEAST_PERCENTAGE):
            return label, style.percent(math.exp(log))
        exponent, fraction = divmod(log / math.log(10), 1)
        if is_density and abs(exponent) < 4:
            return label, f"{math.exp(log):.4g}"
        digits, carry = f"{10**fraction:.2e}".split("e")
        return label, f"{digits} × 10" + str(int(exponent) + int(carry)).translate(_SUPERSCRIPTS)

    def accuracy(self) -> str:
        """A sentence on the error of the answers that have been asked for, unless they are exact."""
        if not (error := self._error()):
            return ""
        return f"These answers are integrated, with an error of at most about {error:.1g} in any probability."

    def _error(self) -> float:
        return self.posterior.error

    def _movement(self, baseline: "Beliefs", name: str) -> Movement:
        before, now = baseline.posterior[name], self.posterior[name]
        if isinstance(now, DiscreteAnswer):
            state = int(np.argmax(now.probabilities - before.probabilities))
            texts = (style.percent(answer.probabilities[state]) for answer in (before, now))
            return Movement(name, shift(before, now), str(now.states[state]), *texts)
        texts = (style.quantity(answer.mean, answer.variable, before.std) for answer in (before, now))
        return Movement(name, self.density(name).distance(baseline.density(name)), "mean", *texts)
