"""What one pass over the rows tells about a network's parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cgpdg.core.arrays import Floats
from cgpdg.core.errors import TooLargeError
from cgpdg.core.limits import check_memory
from cgpdg.core.tally import Tally
from cgpdg.core.variables import Continuous, Variable
from cgpdg.distributions.conditional import Estimator
from cgpdg.distributions.gaussian_algebra import variance_floor
from cgpdg.learning.data.profile import Profile
from cgpdg.learning.data.source import Source
from cgpdg.learning.estimation.priors import Pooling, Prior
from cgpdg.learning.network.counting import tally
from cgpdg.learning.network.families import Family, by_owner
from cgpdg.tables.coded import Coded

_LEAST_WITHIN = 1e-12  # of a column's variance: it gives a scale to configurations that each repeat one value


@dataclass(frozen=True)
class FirstPass:
    """The statistics of the rows that show a whole family, `by_child` and as `seen` by each owner.

    In the `profile`, tied copies have the totals of all their columns. `unit` is the weight that counts as one row.
    """

    by_child: Tally
    seen: Tally
    profile: Profile
    has_soft_cells: bool
    unit: float

    @classmethod
    def of(cls, families: Sequence[Family], source: Source) -> "FirstPass":
        sizes = {f.child: f.n_configurations * (f.n_states or (1 + len(f.measured)) ** 2) for f in families}
        largest = max(sizes, key=sizes.__getitem__)
        job = f"Fitting the parameters of {largest!r}"
        remedy = "Give it fewer discrete parents"
        check_memory(64.0 * sum(sizes.values()), job, remedy)
        if sizes[largest] >= 2**31:
            raise TooLargeError(f"{job} needs {sizes[largest]:,} numbers, and the limit is 2³¹. {remedy}.")
        found = source.sum(partial(_of_chunk, families, source.variables))
        totals = found.profile.totals
        measured = [family for family in families if not family.n_states and family.child in totals]
        pooled = by_owner(measured, totals)
        totals.update({f.child: pooled[f.owner] for f in families if f.owner in pooled})
        return found

    def __add__(self, other: "FirstPass") -> "FirstPass":
        has_soft_cells = self.has_soft_cells or other.has_soft_cells
        sums = self.by_child + other.by_child, self.seen + other.seen, self.profile + other.profile
        return FirstPass(*sums, has_soft_cells, min(self.unit, other.unit))

    def pooling(self, family: Family) -> Pooling:
        """The scale of a regression, and its floor."""
        assert isinstance(family.variable, Continuous)
        means, variances = self.profile.spread(family.measured)
        seen = self.seen[family.owner]
        variance = variances[0] if self.profile.shows(family.child) else self.profile.finest_variance
        # The spread between configurations says nothing of how narrow one of them can be.
        within = seen.scatter[:, 0, 0].sum() / seen.count.sum() if seen.count.any() else variance
        floor = variance_floor(family.variable, max(within, _LEAST_WITHIN * variance), means[0])
        return Pooling(means, variances, floor, self.unit)

    def estimator(self, family: Family, prior: Prior, expected: Any = None, **table: Any) -> Estimator:
        """A family's estimator. The last arguments are those of `Prior.for_table`."""
        if family.n_states:
            return prior.for_table((family.n_configurations, family.n_states), expected=expected, **table)
        scale = self.pooling(family)
        return prior.for_regression(
            self.seen[family.owner], scale.means, scale.variances, scale.floor, expected, self.unit
        )


def _of_chunk(
    families: Sequence[Family], variables: Mapping[str, Variable], coded: Coded, weights: Floats
) -> FirstPass:
    seen = tally(families, coded, weights)
    total = weights.sum()
    # A family that holds every row's weight met no gap, which saves a pass over its child's column.
    whole = [f for f in families if total and (seen[f.child] if f.n_states else seen[f.child].count).sum() == total]
    profile = Profile(
        Tally(
            {f.child: seen[f.child].sum(axis=0) if f.n_states else seen[f.child].select([0]).pooled() for f in whole}
        ),
        Tally({f.child: 0 for f in whole}),
    )
    profile += Profile.of_chunk({n: v for n, v in variables.items() if n not in profile.gaps}, coded, weights)
    unit = float(weights.min(initial=1.0, where=weights > 0))
    return FirstPass(seen, by_owner(families, seen), profile, len(coded.soft) > 0, unit)
