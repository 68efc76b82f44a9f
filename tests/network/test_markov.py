"""What Markov networks add to the shared methods."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

from cgpdg import DataError, MarkovNetwork, ModelError
from tests import models
from tests.models import generators
from tests.oracle import Truth


@given(generators)
def test_the_partition_function_is_the_sum_over_configurations(rng):
    net = models.markov_network(rng)
    shape = [len(variable.states) for variable in net.variables.values()]
    configurations = (dict(zip(net.variables, codes, strict=True)) for codes in np.ndindex(*shape))
    total = sum(math.prod(t[tuple(at[name] for name in names)] for names, t in net.factors) for at in configurations)
    assert net.log_partition == pytest.approx(math.log(total))


def test_an_ising_ring_whose_sum_overflows_a_double():
    n, coupling = 1000, 1.5
    bond = np.exp(coupling * np.array([[1, -1], [-1, 1]]))
    ring = MarkovNetwork({f"S{i}": [-1, 1] for i in range(n)}, {(f"S{i}", f"S{(i + 1) % n}"): bond for i in range(n)})
    assert ring.log_partition == pytest.approx(n * math.log(2 * math.cosh(coupling)))
    assert ring.markov_blanket("S0") == {"S1", "S999"}
    assert ring.separated("S0", "S500", ["S1", "S999"])
    assert not ring.separated("S0", "S500", "S1")


@given(generators)
def test_separation_is_a_cut_and_implies_independence(rng):
    net = models.markov_network(rng)
    truth, graph = Truth(net), nx.Graph(pair for names, _ in net.factors for pair in itertools.combinations(names, 2))
    graph.add_nodes_from(net.variables)
    assert sorted(map(sorted, net.edges)) == sorted(map(sorted, graph.edges))
    for x, y in itertools.combinations(net.variables, 2):
        seen = [name for name in net.variables if name not in (x, y) and rng.random() < 0.4]
        assert net.separated(x, y, seen) != nx.has_path(nx.restricted_view(graph, seen, []), x, y)
        if net.separated(x, y, seen):
            p = truth.probabilities(x, y, *seen)
            assert np.allclose(p * p.sum(axis=(0, 1)), p.sum(axis=0) * p.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ([(["A", "b"], np.ones((2, 2)))], "Did you mean 'B'"),
        ([(["A", "A"], np.ones((2, 2)))], "twice"),
        ([(["A", "B"], [1, 2])], r"Give it the shape \(2, 2\)"),
        ([("A", [1, -1])], "0 or more"),
        ([("A", [0, 0])], "0 everywhere"),
        ([("A", [1, 0]), ("A", [0, 1])], "0 everywhere"),
        ([np.ones((2, 2))], "a list of names and a table"),
        ([({"A", "B"}, np.ones((2, 2)))], "a list of names and a table"),
    ],
)
def test_mistakes_are_named(factors, message):
    with pytest.raises(ModelError, match=message):
        MarkovNetwork({"A": [0, 1], "B": [0, 1]}, factors).query()


def test_overlapping_sets_are_refused():
    with pytest.raises(DataError, match="have 'A'"):
        MarkovNetwork({"A": [0, 1], "B": [0, 1]}, []).separated("A", "B", "A")
