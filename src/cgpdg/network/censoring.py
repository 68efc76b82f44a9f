"""Gaussians that are written with bounds or a step, and that other variables read as they are seen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cgpdg.core.names import unused_name
from cgpdg.core.variables import Continuous, step_ratio
from cgpdg.distributions import Distribution, Gaussian
from cgpdg.distributions.formula import Formula


def censored_parents(distributions: Mapping[str, Distribution]) -> list[str]:
    """Those Gaussians. A fitted one is not among them: its children were fitted to the Gaussian itself."""
    written = [name for name, own in distributions.items() if isinstance(own, Gaussian) and own.support.is_censored]
    parents = {parent for own in distributions.values() for parent in own.parents} if written else set()
    return [name for name in written if name in parents]


def as_formulas(distributions: Mapping[str, Distribution]) -> dict[str, Distribution]:
    """The same network, in which each of them is a formula of a new variable, the Gaussian before it is cut."""
    spelled = dict(distributions)
    for name in censored_parents(distributions):
        own = distributions[name]
        assert isinstance(own, Gaussian)
        uncut = unused_name(f"{name} (uncut)".replace("`", "'"), spelled)
        spelled[uncut] = replace(own, support=Continuous())
        spelled[name] = _Cut(_snapped(f"`{uncut}`", own.support), support=own.support)
    return spelled


@dataclass(frozen=True, eq=False)
class _Cut(Formula):
    """A formula whose variable keeps the bounds, the step and the dates of the Gaussian that it stands for."""

    support: Continuous = field(kw_only=True)

    def variable(self) -> Continuous:
        return replace(self.support, is_direct=True)


def _snapped(text: str, support: Continuous) -> str:
    """`Continuous.snap` as a formula, with the same roundings, so that a value is equal to the one that users type."""
    if step := float(support.step):
        numerator, denominator = step_ratio(step)
        text = f"Round({text} / {step!r}) * {numerator!r} / {denominator!r}"
    for function, bound in (("Max", support.low), ("Min", support.high)):
        text = f"{function}({float(bound)!r}, {text})" if math.isfinite(bound) else text
    return text
