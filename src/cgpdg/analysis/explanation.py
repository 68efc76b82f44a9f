"""Why a target has its posterior, and what to observe next."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from cgpdg.core.arrays import Array, Floats
from cgpdg.core.evidence import Evidence, Given
from cgpdg.core.variables import Discrete
from cgpdg.inference.blend import CountLaw
from cgpdg.inference.model import Model
from cgpdg.inference.quadrature import Law
from cgpdg.inference.variations import Columns, Variations, findings
from cgpdg.network.structure.statements import Names, as_names

_DIGITS = 12  # scores that agree so far are tied, and keep the order in which they were given


class Effect(NamedTuple):
    """How far one piece of evidence moves the target, as the largest change that it makes to a probability.

    That is the probability of any set of states, or for a continuous target of lying below any threshold.
    """

    name: str
    value: Evidence
    effect: float
    """The change when this is added to the rest of the evidence."""
    alone: float
    """The change when this is the only evidence. Findings that repeat each other show here."""


class Gain(NamedTuple):
    """The mutual information of an unobserved variable and the target, given the evidence."""

    name: str
    bits: float


def rank_evidence(model: Model, target: str, given: Given) -> list[Effect]:
    """Each piece of evidence with its effect on the target, the largest first.

    >>> import cgpdg
    >>> top = rank_evidence(cgpdg.example("asia"), "lung", {"smoke": "yes", "xray": "yes"})[0]
    >>> top.name, round(top.effect, 3)
    ('xray', 0.546)
    """
    found = findings(model, given, [target])
    target = str(target)
    everything = Variations(model, found, [target])
    nothing = Variations(model, {}, [target])
    effects = []
    for name, value in found.items():
        rest = Variations(model, {other: cell for other, cell in found.items() if other != name}, [target])
        only = Variations(model, {name: value}, [target])
        effects.append(Effect(name, value, _distance(everything, rest, target), _distance(only, nothing, target)))
    return sorted(effects, key=lambda each: (-each.effect, -each.alone))


def rank_unobserved(model: Model, target: str, given: Given = None, candidates: Names | None = None) -> list[Gain]:
    """Each unobserved variable, or each candidate, with what seeing it would tell about the target, the most first.

    Where either is continuous, the figure is integrated numerically to about 1e-6 bits, or 1e-2 in a network with
    nonlinear formulas. It is infinite if the variable can fix a continuous target exactly.
    """
    named = [] if candidates is None else list(map(str, as_names(candidates)))
    found = findings(model, given, [target, *named])
    target = str(target)
    pool = model.variables if candidates is None else dict.fromkeys(named)
    names = [name for name in pool if name != target and name not in found]
    cases = Variations(model, found, [target, *names])
    # Information is symmetric. Entropies of discrete variables are cheap, and one pass over the target gives them all.
    discrete = [name for name in names if isinstance(cases.variables[name], Discrete)]
    nats = dict(zip(discrete, _information(cases, target, discrete), strict=True)) if discrete else {}
    # A count has few values to pass over, too.
    is_count = not isinstance(cases.variables[target], Discrete) and isinstance(
        next(cases.components({}, target)).law(), CountLaw
    )
    for name in (name for name in names if name not in nats):
        nats[name] = (_information(cases, target, [name]) if is_count else _information(cases, name, [target]))[0]
    gains = [Gain(name, max(0.0, round(float(nats[name]) / math.log(2), _DIGITS))) for name in names]
    return sorted(gains, key=lambda gain: -gain.bits)


def _distance(first: Variations, second: Variations, target: str) -> float:
    """The total variation distance, or for a continuous target the Kolmogorov distance."""
    if isinstance(first.variables[target], Discrete):
        gaps = first.answers({}, [target])[target] - second.answers({}, [target])[target]
        return round(float(np.abs(gaps).sum() / 2), _DIGITS)
    laws = [next(cases.components({}, target)).law() for cases in (first, second)]
    points = np.concatenate([law.points for law in laws])
    edges = np.unique(np.concatenate([law.edges for law in laws]))
    # Step just past each point mass, whose place two posteriors may round differently.
    slack = 1e-11 * np.abs(points) + 1e-300
    grid = np.unique(np.concatenate([points - slack, points + slack, np.linspace(edges[:-1], edges[1:], 16).ravel()]))
    best = 0.0
    for _ in range(4):
        clear = (np.abs(grid[:, None] - points) > slack / 2).all(axis=1)
        gaps = clear * np.abs(first.cdf({}, target, grid[None]) - second.cdf({}, target, grid[None]))[0]
        best = max(best, float(gaps.max()))
        at = int(gaps.argmax())
        grid = np.linspace(grid[max(at - 1, 0)], grid[min(at + 1, len(grid) - 1)], 65)
    return round(best, _DIGITS)


def _information(cases: Variations, seen: str, names: Sequence[str]) -> Floats:
    """For each name, its entropy less its mean entropy once `seen` is known."""
    laws = {
        n: next(cases.components({}, n)).law() for n in (seen, *names) if not isinstance(cases.variables[n], Discrete)
    }
    before = _entropies(cases, {}, names, laws)[0]

    def drops(values: Array) -> Floats:
        return before - _entropies(cases, {seen: values}, names, laws)  # type: ignore[no-any-return]

    if seen in laws:
        return laws[seen].rough_expectation(drops) if cases.are_costly else laws[seen].expectation(drops)
    probabilities = cases.answers({}, [seen])[seen][:, 0]
    states = np.flatnonzero(probabilities)
    return probabilities[states] @ drops(states)


def _entropies(cases: Variations, columns: Columns, names: Sequence[str], priors: Mapping[str, Law]) -> Floats:
    """By row and name: of discrete variables, or of one continuous variable."""
    if (prior := priors.get(names[0])) is None:
        return np.stack([special.entr(p).sum(axis=0) for p in cases.answers(columns, names).values()], axis=1)
    laws = (some.law(row) for some in cases.components(columns, names[0]) for row in range(some.shape[1]))
    # A density that has shrunk to a new point has lost infinitely much entropy.
    return np.array([[law.entropy() if prior.has_points_of(law) else -math.inf] for law in laws])
