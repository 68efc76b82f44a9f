"""The numerical test of independence.

X is independent of Y given Z if each variable of X, in turn, has the same posterior with and without Y.
That is checked on every possible discrete configuration. Between point masses the posteriors are analytic in
the continuous values, so those need only be probed: at seeded draws from every configuration and every Gaussian
component, and at crosses of these draws, which show dependence that typical values all but hide.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cgpdg.core.arrays import Array, Floats
from cgpdg.core.errors import TooLargeError, listing
from cgpdg.core.variables import Discrete
from cgpdg.inference.components import Components
from cgpdg.inference.variations import Columns, Variations

MAX_WORK = 2**20
"""The most probes (configurations and components) times the components of any one continuous variable."""
_DRAWS = 64  # at least so many probes of continuous values, and two for each configuration
_CROSSES = 4


def same_posteriors(cases: Variations, xs: Sequence[str], ys: Sequence[str], tolerance: float) -> bool:
    """Whether xs are independent of ys, given the other variables of `cases`."""
    rng = np.random.default_rng(0)
    probes = _probes(cases, xs[-1], rng)
    for i, x in enumerate(xs):
        typical = {name: cells for name, cells in probes.items() if name not in xs[i:]}
        for within in (typical, *_crosses(cases, typical, ys, rng)):
            without = {name: cells for name, cells in within.items() if name not in ys}
            # Far out, log densities are large, and their rounding shows in the posteriors.
            slack = tolerance + 1e-13 * np.abs(cases.scores(within)[1])
            if isinstance(cases.variables[x], Discrete):
                a, b = (cases.answers(columns, [x])[x] for columns in (without, within))
                if (np.abs(a - b) > slack * np.maximum(a, b) + 1e-100).any():
                    return False
            elif _laws_differ(cases, x, probes[x], without, within, slack[:, None]):
                return False
    return True


def _laws_differ(cases: Variations, name: str, draws: Floats, without: Columns, within: Columns, slack: Floats) -> bool:
    """Compare distribution functions at two points beside each mean and at two beside a draw."""
    mean, variance = cases.answers(within, [name])[name]
    # Means are rounded, so one function may lie a little to either side of the other.
    rounding = (1e-14 * np.maximum(np.abs(mean), np.abs(draws).max()) + 1e-12 * draws.std() + 1e-300)[:, None]
    drawn = np.resize(draws, len(mean))
    std = np.sqrt(variance)
    points = np.stack([mean - 0.4 * std, mean + 1.1 * std, drawn, drawn], axis=1) + rounding * [-4, 4, -4, 4]
    shifted = np.hstack([points - rounding, points + rounding])
    bounds = cases.cdf(without, name, shifted if without else shifted.reshape(1, -1)).reshape(shifted.shape)
    found = cases.cdf(within, name, points)
    return bool(((found < bounds[:, :4] - slack) | (found > bounds[:, 4:] + slack)).any())


def _probes(cases: Variations, last: str, rng: np.random.Generator) -> dict[str, Array]:
    """Possible values of all the variables. If all are discrete, the `last` is never evidence and is left out."""
    continuous = [name for name, variable in cases.variables.items() if not isinstance(variable, Discrete)]
    probes: dict[str, Array] = {}
    for name in cases.variables:
        if name not in continuous and (continuous or name != last):
            rows, states = np.nonzero(cases.answers(probes, [name])[name].T > 0)
            probes = {other: codes[rows] for other, codes in probes.items()} | {name: states}
    if not continuous:
        return probes
    n_configurations = max(map(len, probes.values()), default=1)
    mixtures = {name: next(cases.components({}, name)) for name in continuous}
    counts = [components.shape[0] for components in mixtures.values()]
    if (n_configurations + sum(counts)) * max(counts) > MAX_WORK:
        raise TooLargeError(
            f"A test of independence among {listing(cases.variables)} needs {n_configurations + sum(counts):,} probes "
            f"of {max(counts):,} Gaussian components, and the limit on their product is {MAX_WORK:,}. Use fewer "
            "variables, fix some in the context, or ask the graph with d_separated."
        )
    parts = [cases.draw(probes, max(2, _DRAWS // n_configurations), rng)]
    for name, components in mixtures.items():
        if isinstance(components, Components):
            values = components.typical_values(rng.uniform(0.2, 0.8, 1))[components.weights > 0]
        else:
            values = components.of_rows(np.zeros(_DRAWS, np.intp)).quantile(rng.random(_DRAWS))
        parts.append(cases.draw({name: values}, 2, rng))
    return {name: np.concatenate([part[name] for part in parts]) for name in cases.variables}


def _crosses(cases: Variations, typical: Columns, ys: Sequence[str], rng: np.random.Generator) -> Iterator[Columns]:
    """Rows with another row's discrete ys, and then with continuous values between the two rows' as well."""
    continuous = [name for name in typical if not isinstance(cases.variables[name], Discrete)]
    if not continuous:
        return
    own = np.arange(len(typical[ys[0]])).repeat(_CROSSES)
    other = rng.permutation(own)
    share = rng.random(len(own))
    swapped = {name: cells[other if name in ys and name not in continuous else own] for name, cells in typical.items()}
    between = swapped | {name: swapped[name] + share * (typical[name][other] - swapped[name]) for name in continuous}

    def matches(rows: Columns, names: Iterable[str]) -> Floats:
        """How many point masses these cells are on, or NaN if they are impossible."""
        counts, logs = cases.scores({name: rows[name] for name in names})
        return np.where(logs > -np.inf, counts, np.nan)

    # A row that leaves a point mass which a part of it is on has probability 0, whatever its density.
    given = [name for name in typical if name not in ys]
    crosses = [(between, (matches(between, typical) == 0) & (matches(between, given) == 0))]
    if any(name not in continuous for name in ys):
        crosses.append((swapped, matches(swapped, typical) == matches(swapped, [*given, *continuous])))
    for rows, usable in crosses:
        if usable.any():
            yield {name: cells[usable] for name, cells in rows.items()}
