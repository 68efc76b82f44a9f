"""Reversible models of how one base replaces another, and of how the rate varies among sites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import ModelError
from cgpdg.distributions.checks import finite

BASES = ("A", "C", "G", "T")
PAIRS = ("AC", "AG", "AT", "CG", "CT", "GT")
_ROUNDED_FREQUENCIES = 0.021  # how far from 1 four roundings to two decimals can take a sum
_EIGENVALUE_NOISE = 1e-14  # relative to the fastest rate; a stationary eigenvalue must be exactly 0
_MOST_CATEGORIES = 256  # each is a pass over the tree, and more gain nothing

Numbers = Mapping[str, float] | Sequence[float] | Floats


class GTR:
    """The general time-reversible model, scaled to one expected substitution per unit of branch length.

    `rates` are those of AC, AG, AT, CG, CT and GT, and `frequencies` those of A, C, G and T, in that order or by
    name. With no frequencies, the alignment's are used.
    """

    def __init__(self, rates: Numbers, frequencies: Numbers | None = None) -> None:
        place = type(self).__name__
        self.rates = _ordered(rates, PAIRS, place, "rates")
        self.frequencies = None if frequencies is None else _ordered(frequencies, BASES, place, "frequencies")
        if self.frequencies is not None:
            if abs((total := self.frequencies.sum()) - 1) > _ROUNDED_FREQUENCIES:
                raise ModelError(f"{place}: the frequencies sum to {total:g}. Make them sum to 1.")
            self.frequencies = self.frequencies / total

    def transitions(self, lengths: Floats, frequencies: Floats) -> Floats:
        """exp(Q t) for each length t, with two more axes: the old base and the new."""
        exchange = np.zeros((4, 4))
        exchange[np.triu_indices(4, 1)] = self.rates
        exchange += exchange.T
        leaving = exchange @ frequencies
        roots = np.sqrt(frequencies)
        # Q is similar to this symmetric matrix, since the process is reversible.
        values, vectors = np.linalg.eigh(exchange * np.outer(roots, roots) - np.diag(leaving))
        values[values > -_EIGENVALUE_NOISE * leaving.max()] = 0
        values /= (frequencies @ leaving) or 1.0
        left = np.divide(vectors, roots[:, None], out=np.zeros((4, 4)), where=roots[:, None] > 0)
        terms = np.einsum("ik,jk,j->kij", left, vectors, roots)
        # expm1 keeps the digits of a very short branch.
        changes = np.tensordot(np.expm1(lengths[..., None] * values), terms, 1)
        probabilities: Floats = np.maximum(np.eye(4) + changes, 0.0)
        return probabilities


class HKY85(GTR):
    """Transitions (A with G, C with T) are `kappa` times as fast as transversions."""

    def __init__(self, kappa: float, frequencies: Numbers | None = None) -> None:
        kappa = _positive(kappa, type(self).__name__, "kappa")
        super().__init__([1, kappa, 1, 1, kappa, 1], frequencies)


class K80(HKY85):
    """`HKY85` with equal frequencies."""

    def __init__(self, kappa: float) -> None:
        super().__init__(kappa, [0.25] * 4)


class JC69(K80):
    """Every change is equally fast."""

    def __init__(self) -> None:
        super().__init__(1.0)


@dataclass(frozen=True)
class Gamma:
    """Rates among sites from a gamma distribution of mean 1, cut into equally likely `categories`.

    Each category has its mean rate, or with `median=True` its rescaled median, as in BEAST.
    """

    shape: float
    categories: int = 4
    median: bool = False

    def __post_init__(self) -> None:
        _positive(self.shape, "Gamma", "shape")
        if not isinstance(self.categories, Integral) or not 1 <= int(self.categories) <= _MOST_CATEGORIES:
            raise ModelError(
                f"Gamma: categories is {self.categories!r}. Give a whole number from 1 to {_MOST_CATEGORIES}."
            )

    @property
    def rates(self) -> Floats:
        """The rate of each category, slowest first."""
        from scipy.special import gammainc, gammaincinv

        cuts = np.linspace(0, 1, self.categories + 1)
        if self.median:
            rates = gammaincinv(self.shape, (cuts[1:] + cuts[:-1]) / 2)
        else:
            rates = np.diff(gammainc(self.shape + 1, gammaincinv(self.shape, cuts)))
        if not rates.sum() > 0:
            raise ModelError(f"Gamma: the shape {self.shape:g} leaves every rate at 0. Give a larger one.")
        scaled: Floats = rates / rates.mean()
        return scaled


def _positive(value: Any, place: str, what: str) -> float:
    number = finite(value, place, what)
    if number.ndim or number <= 0 or isinstance(value, str):
        raise ModelError(f"{place}: {what} is {value!r}. Give one number above 0.")
    return float(number)


def _ordered(values: Numbers, names: tuple[str, ...], place: str, what: str) -> Floats:
    if isinstance(values, Mapping):
        by_name = {"".join(sorted(str(key).upper().replace("U", "T"))): value for key, value in values.items()}
        values = [by_name[name] for name in names] if by_name.keys() == set(names) else []
    numbers = finite(values, place, what, signed=False)
    if numbers.shape != (len(names),) or not numbers.any():
        raise ModelError(f"{place}: give the {what} of {', '.join(names)}, in that order or by name, and not all 0.")
    return numbers
