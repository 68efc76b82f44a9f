"""Which nodes a question needs, and how they fall into clusters."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cgpdg.core.arrays import Bools
from cgpdg.core.errors import TooLargeError, listing
from cgpdg.distributions.generalised_linear import GeneralisedLinear
from cgpdg.distributions.poisson import Poisson
from cgpdg.engine.layout import MISSING
from cgpdg.network.hybrid.backbone import Backbone, Scope
from cgpdg.network.structure.walks import linked_groups
from cgpdg.tables.coded import Coded

MOST_CONFIGURATIONS = 2048  # a selector's table is the square of this
_NUMBERS_AT_ONCE = 1 << 15  # for each array over a cluster's cases, so that it stays in the cache


class ClusterPlan(NamedTuple):
    """Pointwise `nodes`, and the Gaussian `members` that link them through unseen values, of which some are `unseen`.

    The `scope` is the discrete variables that they depend on, and that some row leaves open. It leaves out the
    `leaves`: nodes with no child that is needed, which say nothing in a row that does not see them.
    """

    nodes: tuple[str, ...]
    members: tuple[str, ...]
    unseen: tuple[str, ...]
    leaves: tuple[str, ...]
    scope: Scope


class QuestionPlan:
    """For some rows and targets. `seen` variables have an exact value in every row, `informed` ones something in some.

    With `all_in_scope`, no discrete node is a leaf.
    """

    def __init__(self, backbone: Backbone, coded: Coded, targets: Collection[str], all_in_scope: bool = False) -> None:
        self._backbone = backbone
        self._coded = coded
        codes = coded.codes[:, : coded.n_rows]
        least = dict(zip(coded.discrete, codes.min(axis=1, initial=0).tolist(), strict=True))
        most = dict(zip(coded.discrete, codes.max(axis=1, initial=MISSING).tolist(), strict=True))
        blank = np.isnan(coded.values[:, : coded.n_rows])
        n_blank = {name: np.count_nonzero(blank[row]) for name, row in coded.continuous.items()}
        vague = {name for name, code in least.items() if code < MISSING}
        self.seen = {name for name, code in least.items() if code >= 0} | {n for n, k in n_blank.items() if not k}
        self._ever_seen = {n for n, code in most.items() if code >= 0}
        self._ever_seen |= {name for name, count in n_blank.items() if count < coded.n_rows}
        self.informed = self._ever_seen | vague | coded.intervals.keys()
        self.needed = backbone.ancestors([*self.informed, *targets])
        inner = {parent for name in self.needed for parent in backbone.parents[name]} | vague | coded.intervals.keys()
        if all_in_scope:
            inner |= backbone.sizes.keys()
        nodes = [name for name in backbone.pointwise if name in self.needed]
        self._leaves = {name for name in nodes if name not in inner and name not in self.seen}
        numbers = [name for name in nodes if name not in backbone.sizes and name not in self.seen]
        for name in (name for name in numbers if not isinstance(backbone.pointwise[name], Poisson)):
            raise TooLargeError(f"There is no integral over {name!r}. Observe it, or use likelihood_weighting.")
        self._vague = vague
        self._counts = [name for name in numbers if name not in self._leaves]
        self.summed = next(iter(self._counts), None)
        """The first count that must be summed over, before there are any clusters."""
        self.clusters = [] if self.summed else self._clusters()

    @property
    def too_wide(self) -> ClusterPlan | None:
        """A cluster that has too many configurations."""
        return next((own for own in self.clusters if self._size(own) > MOST_CONFIGURATIONS), None)

    @property
    def rows_at_once(self) -> int:
        widths = [self._size(own) * (1 + len(own.members)) for own in self.clusters]
        return max(_NUMBERS_AT_ONCE // max(widths, default=1), 1)

    @cached_property
    def below_counts(self) -> set[str]:
        """The counts that are summed over, and their needed descendants."""
        below = set(self._counts)
        for name in self._backbone.order:
            if name in self.needed and not below.isdisjoint(self._backbone.parents[name]):
                below.add(name)
        return below

    @property
    def may_have_several_peaks(self) -> bool:
        """Whether the counts' posterior may."""
        return not self.below_counts.isdisjoint(self.informed) and self._mixes(self._backbone.ancestors(self.informed))

    @property
    def may_peak_at_far_rates(self) -> bool:
        """Whether some count's rate may be uncertain, and their likelihood has several peaks."""
        is_uncertain = any(set(self._backbone.continuous_parents(name)) - self.seen for name in self._counts)
        return is_uncertain and self._mixes(self.below_counts.difference(self._counts))

    def split(self) -> Bools | None:
        """Whether each row sees the variable that most of them see, among those that are costly in the others."""
        wide = self.too_wide
        costly = (*wide.scope, *wide.unseen) if wide else self._counts[:1]
        sees = [self._coded.exact(name) for name in costly if name in self._ever_seen]
        return max(sees, key=np.count_nonzero, default=None)

    def refusal(self, cluster: ClusterPlan) -> TooLargeError:
        return TooLargeError(
            f"The answer for {listing(cluster.nodes)} needs a sum over the {self._size(cluster):,} configurations of "
            f"{listing(cluster.scope)}, and the limit is {MOST_CONFIGURATIONS:,}. Observe some of those, or their "
            "continuous parents, or ask for an estimate with likelihood_weighting."
        )

    def _mixes(self, names: Collection[str]) -> bool:
        """Whether one of these depends on a state that is not seen, or on several counts at once."""
        families = (set(self._backbone.parents[name]) - self.seen for name in names)
        return not self._vague.isdisjoint(names) or any(
            not own.isdisjoint(self._backbone.sizes) or len(own & self.below_counts) > 1 for own in families
        )

    def _size(self, cluster: ClusterPlan) -> int:
        return math.prod(self._backbone.shape(cluster.scope))

    def _clusters(self) -> list[ClusterPlan]:
        """An unseen continuous variable links itself and its children."""
        backbone = self._backbone
        unseen = self.needed - self.seen - backbone.sizes.keys()

        def links(name: str) -> set[str]:
            return unseen.intersection((name, *backbone.parents[name]))

        names = [name for name in backbone.order if name in self.needed and (name in backbone.pointwise or links(name))]
        groups = linked_groups(names, links)
        return [self._cluster(group) for group in groups if not backbone.pointwise.keys().isdisjoint(group)]

    def _cluster(self, names: list[str]) -> ClusterPlan:
        backbone = self._backbone
        nodes = tuple(name for name in names if name in backbone.pointwise)
        members = tuple(name for name in names if name not in backbone.pointwise)
        unseen = tuple(name for name in members if name not in self.seen)
        for name in (name for name in nodes if unseen and not isinstance(backbone.pointwise[name], GeneralisedLinear)):
            raise TooLargeError(f"There is no integral over the parents of {name!r}. Observe them.")
        leaves = tuple(name for name in nodes if name in self._leaves)
        discrete = {parent for name in names for parent in backbone.discrete_parents(name)}
        discrete |= {name for name in nodes if name in backbone.sizes and name not in leaves}
        scope = tuple(sorted(discrete - self.seen, key=backbone.rank.__getitem__))
        return ClusterPlan(nodes, members, unseen, leaves, scope)
