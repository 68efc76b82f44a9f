"""One plan, run on some rows: the clusters' likelihoods go to the engine, and its posteriors weigh their answers."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from cgpdg.core.arrays import Array, Floats, Ints
from cgpdg.core.errors import listing
from cgpdg.engine.downward import FIRST_ANSWER, LOG_EVIDENCE
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.blend import Share
from cgpdg.inference.components import Components
from cgpdg.inference.integration.marginals import LEAST_AIM
from cgpdg.inference.marginal import with_rows
from cgpdg.inference.runner import mixed_moments
from cgpdg.network.hybrid.backbone import Backbone, Scope, selector
from cgpdg.network.hybrid.block import ClusterBlock
from cgpdg.network.hybrid.cluster_plan import QuestionPlan
from cgpdg.network.hybrid.clusters import Cluster, GaussianCluster, SeenCluster
from cgpdg.tables.coded import Coded

_AIM = 0.45  # of the tolerance: once for the evidence's integrals, and once for a leaf's own
_MOST_ROUNDS = 4  # the weights that share out the error can move as it falls
_SLIGHT = 1e-30


class Propagation:
    """`homes` has the cluster of each variable that the engine cannot answer."""

    def __init__(
        self,
        backbone: Backbone,
        blocks: Callable[[tuple[str, ...]], ClusterBlock],
        coded: Coded,
        plan: QuestionPlan,
        targets: Collection[str],
    ) -> None:
        self._backbone = backbone
        self._coded = coded
        self._plan = plan
        self._clusters: list[Cluster] = [
            GaussianCluster(backbone, coded, own, blocks(own.members), targets)
            if own.members
            else SeenCluster(backbone, coded, own, plan.informed)
            for own in plan.clusters
        ]
        self.homes = {name: own for own in self._clusters for name in (*own.plan.unseen, *own.plan.leaves)}
        self._scopes = tuple(sorted({own.plan.scope for own in self._clusters} - {()}))
        self._engine = backbone.inference(self._scopes)
        asked = {self.homes[name] for name in targets if name in self.homes}
        self._weighed = [own for own in self._clusters if own in asked or own.error is not None]
        self._given = [name for name in targets if name in plan.seen and name not in backbone.sizes]
        self._passed = [name for name in targets if name not in self.homes and name not in self._given]
        self._settle()

    def answers(self, layout: AnswerLayout, out: Floats) -> None:
        """Write the answers for the targets into `out`, which has a column for each row."""
        out[:FIRST_ANSWER] = self._answers[:FIRST_ANSWER]
        for name in self._passed:
            out[layout.rows[name]] = self._answers[self._layout.rows[name]]
        for name in self._given:
            out[layout.rows[name].start] = self._coded.column(name)
            out[layout.rows[name].start + 1] = 0.0
        for name in (name for name in layout.targets if name in self.homes):
            out[layout.rows[name]] = self._answer(name)
        if not self._is_possible.all():
            out[FIRST_ANSWER:, ~self._is_possible] = np.nan

    def shares(self, name: str) -> list[Share]:
        """A continuous target's posterior."""
        n_rows = self._coded.n_rows
        if name in self._passed:
            runs = self._engine.solver(self._evidence, [name]).components(self._evidence, name)
            return [Share.of_entries(run, rows, np.ones(len(rows)), n_rows) for run, rows in with_rows(runs)]
        is_count = name in self._backbone.pointwise
        found = []
        is_seen = np.zeros(n_rows, bool)
        if name in self._given or (is_count and name in self._coded.continuous):
            values = self._coded.column(name)
            is_seen = ~np.isnan(values)
            points = Components(np.ones((1, n_rows)), np.nan_to_num(values)[None], *np.zeros((4, 1, n_rows)))
            found.append(Share(points, np.arange(n_rows)[None], 1.0 * (is_seen & self._is_possible)[None]))
        if home := self.homes.get(name):
            found.append(Share(home.marginal(name), home.cases.numbers(), self._weights(home) * ~is_seen))
        return found

    def covariance(self, names: Sequence[str], means_given: Callable[[Coded], Floats]) -> Floats:
        """For one row. `means_given` has the names' means in other rows.

        Given its scope's configuration, a cluster is independent of all else.
        """
        matrix = np.zeros((len(names), len(names)))
        if passed := [i for i, name in enumerate(names) if name in self._passed]:
            own = [names[i] for i in passed]
            matrix[np.ix_(passed, passed)] = self._engine.solver(self._evidence, own).covariance(self._evidence, own)[1]
        for cluster in dict.fromkeys(self.homes[name] for name in names if name in self.homes):
            inside = [i for i, name in enumerate(names) if self.homes.get(name) is cluster]
            weights = cluster.cases.gathered(self._weights(cluster))
            cases = np.flatnonzero(weights > 0)
            weights = weights[cases]
            rows = self._coded.widened(list(cluster.plan.scope)).take(np.zeros(len(cases), np.intp))
            for name in cluster.plan.scope:
                rows.column(name)[:] = cluster.cases.column(name)[cases]
            means = means_given(rows)
            gaps = means - (means @ weights)[:, None]
            matrix[inside] = (gaps[inside] * weights) @ gaps.T
            matrix[:, inside] = matrix[inside].T
            within = cluster.covariances([names[i] for i in inside])[cases]
            matrix[np.ix_(inside, inside)] += np.tensordot(weights, within, 1)
        return matrix

    def draws(self, rows: Ints, rng: np.random.Generator) -> dict[str, Array]:
        """A draw of all that is needed, but for the leaves, from each of these rows."""
        given = [name for name in self._coded.continuous if name in self._plan.seen]
        drawn = {name: self._coded.column(name)[rows] for name in given}
        names = [n for n in self._backbone.order if n in self._plan.needed and n not in self.homes and n not in drawn]
        if names:
            drawn |= self._engine.solver_for_draws(self._evidence, names).draw(self._evidence, rows, names, rng)
        for cluster in (own for own in self._clusters if own.plan.unseen):
            scope = cluster.plan.scope
            states = np.ravel_multi_index([drawn[name] for name in scope], self._backbone.shape(scope)) if scope else 0
            drawn |= cluster.draws(cluster.cases.numbers()[states, rows], rng)
        return drawn

    def likeliest(self, names: Collection[str]) -> dict[str, int] | None:
        """For one row, the joint mode of discrete variables that the engine has, or `None` if it is impossible."""
        fixed = [selector(scope) for scope in self._scopes if set(scope) <= set(names)]
        variables = {name: self._engine.variables[name] for name in (*names, *fixed)}
        mode = self._engine.likeliest(self._evidence, variables) if self._is_possible[0] else None  # type: ignore[arg-type]
        return None if mode is None else {name: int(mode.column(name)[0]) for name in names}

    def _settle(self) -> None:
        """Run the engine, and refine the integrals that matter by its posterior, until the error is small enough."""
        selectors = dict.fromkeys(selector(own.plan.scope) for own in self._weighed if own.plan.scope)
        self._layout = AnswerLayout({name: self._engine.variables[name] for name in (*self._passed, *selectors)})
        inexact = [own for own in self._clusters if own.error is not None]
        aim = _AIM * self._coded.accuracy.tolerance
        before = np.inf
        for _ in range(_MOST_ROUNDS):
            self._run()
            self._errors = np.zeros(self._coded.n_rows)
            for own in inexact:
                assert own.error is not None
                self._errors += own.cases.mixed(self._weights(own), own.error)
            if not aim < self._errors.max() < before:
                break
            before = self._errors.max()
            for own in inexact:
                own.refine(self._allowed(own, np.where(self._errors > aim, aim / len(inexact), np.inf)))
        if inexact:
            self._record(self._errors.max(), inexact)

    def _run(self) -> None:
        coded = self._coded
        leaves = {name for own in self._clusters for name in own.plan.leaves}
        evidence = coded.only(self._backbone.ids.keys() - leaves, [selector(s) for s in self._scopes])
        evidence.intervals = {name: ends for name, ends in evidence.intervals.items() if name not in self.homes}
        logs: dict[Scope, Floats] = {}
        for own in self._clusters:
            spread = own.cases.spread(own.log_likelihood, -np.inf)
            logs[own.plan.scope] = logs[own.plan.scope] + spread if own.plan.scope in logs else spread
        # `add_soft` would copy all the earlier likelihoods for each selector.
        start = len(coded.soft)
        evidence.soft = np.empty(start + sum(logs[scope].size for scope in self._scopes))
        evidence.soft[:start] = coded.soft
        for scope in self._scopes:
            stop = start + logs[scope].size
            evidence.soft[start:stop].reshape(coded.n_rows, -1)[:] = logs[scope].T
            evidence.column(selector(scope))[:] = np.arange(-2 - start, -2 - stop, -len(logs[scope]), dtype=np.int32)
            start = stop
        self._evidence = evidence
        self._answers = self._engine.answers(evidence, self._layout)
        stand_ins = self._backbone.log_stand_ins
        self._answers[LOG_EVIDENCE] += logs.get((), np.zeros((1, 1)))[0] - sum(
            stand_ins[name] for name in stand_ins if name in self._plan.needed and name not in leaves
        )
        self._is_possible = self._answers[LOG_EVIDENCE] > -np.inf

    def _weights(self, cluster: Cluster) -> Floats:
        """The posterior of its scope, by configuration and row, which is 0 in an impossible row."""
        if not cluster.plan.scope:
            return np.array(self._is_possible[None], float)
        weights = self._answers[self._layout.rows[selector(cluster.plan.scope)]]
        return weights if self._is_possible.all() else np.where(self._is_possible, weights, 0.0)

    def _allowed(self, cluster: Cluster, aim: Floats | float) -> Floats:
        """An error for each case, such that their mean in a row is the aim. Light cases get more."""
        roots = np.sqrt(self._weights(cluster))
        return cluster.cases.gathered(aim / np.maximum(roots * roots.sum(axis=0), _SLIGHT))

    def _answer(self, name: str) -> Floats:
        cluster = self.homes[name]
        weights = self._weights(cluster)
        allowed = self._allowed(cluster, _AIM * self._coded.accuracy.tolerance) if cluster.plan.unseen else None
        values, error = cluster.answer(name, allowed)
        is_discrete = name in self._backbone.sizes
        if error is not None:
            self._record((self._errors + cluster.cases.mixed(weights, error)).max(), [cluster])
        if not is_discrete and (cluster.error is not None or (cluster.plan.unseen and name in cluster.plan.leaves)):
            self._record(LEAST_AIM * self._coded.accuracy.tolerance, [cluster])  # that of a cdf, which is found later
        if is_discrete or not cluster.plan.scope:
            return cluster.cases.mixed(weights, values)
        return np.array(mixed_moments(weights, *cluster.cases.spread(values)))

    def _record(self, error: float, clusters: Sequence[Cluster]) -> None:
        job = f"Integrating over {listing(name for own in clusters for name in own.plan.unseen)}"
        self._coded.accuracy.record(error, job, "observe some of those, or use likelihood_weighting")
