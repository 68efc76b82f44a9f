"""The rules of a learned model that new rows break. A fit moves parameters only, so it would keep them."""

from collections.abc import Iterator, Mapping

import numpy as np

from cgpdg.core.arrays import Bools
from cgpdg.core.errors import Notice, listing, notify
from cgpdg.core.variables import Continuous, Variable
from cgpdg.inference.rules import PRINTED, as_numbers, banded_states, codings_of, solved
from cgpdg.learning.data.source import Source
from cgpdg.tables.coded import Coded

_SAMPLE_ROWS = 1 << 14
_MOST_BROKEN = 0.01  # of the rows, which may be typing errors
_CLEAR = 6.0  # standard deviations of a rule's rounding


def tell_of_broken_rules(source: Source) -> None:
    """Give a notice if the rows, as users see them, do not keep their variables' rules."""
    if not any(coding.equals or coding.at_most or coding.bands for coding in codings_of(source.variables).values()):
        return
    coded, weights = source.sample(_SAMPLE_ROWS, np.random.default_rng(0))
    most = _MOST_BROKEN * weights.sum()
    if names := [name for name, rows in _breaches(source.variables, coded) if weights[: coded.n_rows] @ rows > most]:
        cause = f"The rows break the rule that was learned for {listing(dict.fromkeys(names))}, and fit keeps it."
        notify(Notice(f"{cause} For a model of these rows, learn again."))


def _breaches(variables: Mapping[str, Variable], coded: Coded) -> Iterator[tuple[str, Bools]]:
    """For each rule among the columns, the one that it settles and the rows that break it. A gap breaks none."""
    shown = {*coded.discrete, *coded.continuous}
    numbers = {name: as_numbers(variables[name], coded.column(name)) for name in shown}
    for name, coding in codings_of(variables).items():
        variable = variables[name]
        if name not in shown or not isinstance(variable, Continuous):
            continue
        cells = numbers[name]
        if coding.equals and shown.issuperset(coding.equals.terms):
            slack = variable.step + _CLEAR * (coding.noise or 0.0) + PRINTED * np.nanmax(np.abs(cells), initial=0.0)
            yield name, np.abs(solved(coding.equals, name, name, variable, numbers) - cells) > slack
        for top in shown.intersection(coding.at_most):
            yield name, cells > numbers[top]
        for bands in (bands for bands in coding.bands if bands.name in shown):
            states = coded.column(bands.name)
            yield bands.name, (states >= 0) & ~np.isnan(cells) & (states != banded_states(bands, cells))
