"""Graph against distribution: which independencies hold in a model, and which DAGs show them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from cgpdg.analysis.comparison import same_posteriors
from cgpdg.core.errors import DataError, ModelError, TooLargeError, listing
from cgpdg.core.evidence import Between, Evidence, Given, Likelihood, OneOf
from cgpdg.core.variables import Discrete
from cgpdg.inference.model import Model
from cgpdg.inference.variations import Variations, findings
from cgpdg.network.factored import Factored
from cgpdg.network.structure.dag import DAG, PDAG
from cgpdg.network.structure.statements import Names, as_names, disjoint

TOLERANCE = 1e-9
MAX_CONFIGURATIONS = 2**20
"""The most configurations of the discrete variables that one test enumerates."""
MAX_PERFECT = 10
"""The most variables for a perfect map, which depends on every subset of them."""


def independent(
    model: Model, xs: Names, ys: Names, given: Names = (), *, context: Given = None, tolerance: float = TOLERANCE
) -> bool:
    """Whether `xs` are independent of `ys` in the model's distribution, for every value of `given`.

    `context` is evidence that holds throughout, and a dict in place of `given` is taken as such. Probabilities
    are equal if they agree to the relative `tolerance`, and distribution functions to the same absolute one.

    >>> from cgpdg import Categorical, Gaussian, Network
    >>> net = Network({"Calm": Categorical([0, 1], [0.5, 0.5]), "X": Gaussian(0, [3, 1], parents=["Calm"])})
    >>> independent(net, "Calm", "X")  # uncorrelated, but not independent
    False
    """
    if isinstance(given, Mapping):
        if context is not None:
            raise DataError("Both given and context are dicts. Put all values in context, and list names in given.")
        context = dict(given)
        given = ()
    tester = _Tester(model, tolerance, context)
    xs, ys, given = disjoint(model.variables, xs, ys, given, "variable")
    if both := [name for name in (*xs, *ys, *given) if name in tester.context]:
        raise DataError(f"The context has {listing(both)}, which is also in one of the sets. Drop it from one.")
    return tester.independent(xs, ys, given)


def is_i_map(dag: DAG, model: Model, *, tolerance: float = TOLERANCE) -> bool:
    """Whether every independence that the DAG asserts holds in the model."""
    tester = _Tester(model, tolerance)
    return tester.is_i_map(_matching(dag, model))


def minimal_i_map(model: Model, order: Names | None = None, *, tolerance: float = TOLERANCE) -> DAG:
    """The I-map with no arc to spare whose arcs follow `order`, by default that of the model's variables."""
    tester = _Tester(model, tolerance)
    names = tuple(model.variables) if order is None else tuple(map(str, as_names(order)))
    if len(model.inference.named(names)) < len(names) or len(names) < len(model.variables):
        absent = [name for name in model.variables if name not in names]
        raise DataError(
            f"The order {f'lacks {listing(absent)}' if absent else 'has a repeat'}. List each variable once."
        )
    arcs = []
    for i, name in enumerate(names):
        parents = tester.requisite([name], names[:i])
        for parent in parents.copy():
            if tester.independent([name], [parent], rest := [other for other in parents if other != parent]):
                parents = rest
        arcs += [(parent, name) for parent in parents]
    return DAG(arcs, names)


def is_perfect_map(dag: DAG, model: Model, *, tolerance: float = TOLERANCE) -> bool:
    """Whether the DAG asserts exactly the model's independencies. It takes up to `MAX_PERFECT` variables."""
    tester = _Tester(model, tolerance)
    _check_small(model)
    return tester.is_perfect_map(_matching(dag, model))


def perfect_map(model: Model, *, tolerance: float = TOLERANCE) -> DAG | None:
    """A perfect map, or `None` if no DAG is one. All others are I-equivalent to it.

    It takes up to `MAX_PERFECT` variables.
    """
    tester = _Tester(model, tolerance)
    _check_small(model)
    # If there is one, it joins the pairs that nothing separates, and its colliders are in no separator.
    names = list(model.variables)
    separators = {
        (x, y): next((given for given in _subsets(names, x, y) if tester.independent([x], [y], given)), None)
        for x, y in combinations(names, 2)
    }
    skeleton = PDAG((), [pair for pair, given in separators.items() if given is None], names)
    arcs = [
        (parent, child)
        for (x, y), given in separators.items()
        for child in names
        if given is not None and child not in given and {x, y} <= skeleton.neighbours(child)
        for parent in (x, y)
    ]
    try:
        dag = PDAG(arcs, [(a, b) for a, b in skeleton.edges if {(a, b), (b, a)}.isdisjoint(arcs)], names).to_dag()
    except ModelError:
        return None
    return dag if tester.is_perfect_map(dag) else None


class _Tester:
    """Tests on one model in one context, each of which is run once."""

    def __init__(self, model: Model, tolerance: float, context: Given = None) -> None:
        self.model = model
        self.tolerance = tolerance
        if not (isinstance(tolerance, float) and 0 < tolerance < 1):
            raise DataError(f"The tolerance is {tolerance!r}. Give a number between 0 and 1, such as 1e-9.")
        self.context: dict[str, Evidence] = findings(model, context)
        self._results: dict[tuple[frozenset[str], ...], bool] = {}

    def is_i_map(self, dag: DAG) -> bool:
        """It is enough that each node is independent of the earlier ones given its parents."""
        order = dag.topological_order()
        for i, name in enumerate(order):
            parents = dag.parents(name)
            if not self.independent([name], [other for other in order[:i] if other not in parents], parents):
                return False
        return True

    def is_perfect_map(self, dag: DAG) -> bool:
        """Pairs are enough: sets are independent only if their pairs are, and separated if their pairs are."""
        return self.is_i_map(dag) and all(
            dag.d_separated(x, y, given) or not self.independent([x], [y], given)
            for x, y in combinations(dag.nodes, 2)
            for given in _subsets(dag.nodes, x, y)
        )

    def requisite(self, xs: Sequence[str], seen: Sequence[str]) -> list[str]:
        """The seen variables, without those that the model's own graph shows to have no bearing on xs."""
        vague = any(isinstance(cell, OneOf | Likelihood | Between) for cell in self.context.values())
        if vague or not isinstance(self.model, Factored):
            return list(seen)
        return [name for name in self.model.requisite(xs, [*seen, *self.context]) if name not in self.context]

    def independent(self, xs: Sequence[str], ys: Sequence[str], given: Sequence[str]) -> bool:
        """One test, on the least sets that the model's graph allows."""
        ys = [name for name in self.requisite(xs, [*ys, *given]) if name not in given]
        if not ys:
            return True
        given = self.requisite([*xs, *ys], given)
        key = frozenset(xs), frozenset(ys), frozenset(given)
        if key not in self._results:
            self._results[key] = self._compare(xs, ys, given)
        return self._results[key]

    def _compare(self, xs: Sequence[str], ys: Sequence[str], given: Sequence[str]) -> bool:
        variables = self.model.inference.named([*given, *ys, *xs])
        size = math.prod(len(v.states) for v in variables.values() if isinstance(v, Discrete))
        if size > MAX_CONFIGURATIONS:
            raise TooLargeError(
                f"A test of independence among {listing(variables)} has about 2^{math.log2(size):.0f} discrete "
                f"configurations, and the limit is 2^{math.log2(MAX_CONFIGURATIONS):.0f}. Use fewer variables, "
                "fix some in the context, or ask the graph with d_separated."
            )
        cases = Variations(self.model, self.context, list(variables))
        # Far out on a continuous value, one side's posterior can round to certainty where the other's does not.
        sides = [(xs, ys)] if all(isinstance(v, Discrete) for v in variables.values()) else [(xs, ys), (ys, xs)]
        return all(same_posteriors(cases, *side, self.tolerance) for side in sides)


def _subsets(names: Sequence[str], x: str, y: str) -> Iterator[tuple[str, ...]]:
    others = [name for name in names if name not in (x, y)]
    return (given for size in range(len(others) + 1) for given in combinations(others, size))


def _matching(dag: DAG, model: Model) -> DAG:
    if not isinstance(dag, DAG):
        raise DataError(f"A {type(dag).__name__} is not a DAG. For a network, give net.dag.")
    nodes = model.inference.named(dag.nodes)
    if absent := [name for name in model.variables if name not in nodes]:
        raise DataError(f"The DAG lacks {listing(absent)}. Add each as a node, with or without arcs.")
    return dag.named_by_text()


def _check_small(model: Model) -> None:
    if len(model.variables) > MAX_PERFECT:
        raise TooLargeError(
            f"A perfect map depends on every subset of the {len(model.variables):,} variables, and the limit is "
            f"{MAX_PERFECT}. Use minimal_i_map, or test single statements with independent."
        )
