"""The builder's rules, and the paper's operations on its own examples."""

import itertools
import math

import pytest
from hypothesis import given
from pytest import approx  # noqa: PT013

import cgpdg
from cgpdg import GraphBuilder, ModelError
from tests import models
from tests.oracle import Truth

EDGES = [("v0", "v1", "A"), ("v0", "v2", "A-B"), ("v0", "v3", "A"), ("v0", "v4", "A-B"), ("v1", "v5", "no")]
EDGES += [("v1", "v6", "yes"), ("v2", "v7", "no"), ("v2", "v6", "yes"), ("v3", "v8"), ("v4", "v9")]


def figure_2(edges=EDGES):
    builder = GraphBuilder()
    builder.discrete("Route", ["A", "A-B"])
    builder.discrete("Jam", ["no", "yes"], "Route")
    builder.discrete("OnTime", ["no", "yes"], "Jam")
    builder.continuous("Fuel", "Route")
    builder.continuous("Cost", "Fuel")
    firsts = {"v0": 0.7, "v1": 0.99, "v2": 0.95, "v5": 0.05, "v6": 0.5, "v7": 0.2}
    for (label, p), variable in zip(firsts.items(), ["Route"] + ["Jam"] * 2 + ["OnTime"] * 3, strict=True):
        builder.node(label, variable, [p, 1 - p])
    builder.gaussian("v3", "Fuel", 5, 1)
    builder.gaussian("v4", "Fuel", 10, 1.2)
    builder.gaussian("v9", "Cost", 3, 0.5, {"Fuel": 1.1})
    builder.gaussian("v8", "Cost", 0, 0.5, {"Fuel": 1.1})
    for edge in edges:
        builder.edge(*edge)
    return builder


def test_example_3():
    graph = figure_2().build()
    late, nodes = graph.restrict({"OnTime": "no"}), [f"v{i}" for i in range(10)]
    assert [late.outflow(v) for v in nodes] == approx([0.10265, 0.0545, 0.215, 1, 1, 0.05, 0.5, 0.2, 1, 1])
    assert [late.inflow(v) for v in nodes] == approx(
        [1, 0.7, 0.3, 0.03815, 0.0645, 0.693, 0.022, 0.285, 0.03815, 0.0645]
    )
    assert late.function("v7") == approx([0.2, 0])
    assert late.total == approx(0.10265)
    assert graph.query({"OnTime": "no"})["Cost"].variance == approx(18.6668295)
    assert graph.n_parameters == 16


def test_reach_and_path():
    graph = figure_2().build()
    assert graph.reach("OnTime", {"Route": "A-B", "Jam": "no"}) == "v7"
    assert graph.reach("Cost", {"Route": "A-B"}) == graph.successor("v4", "Cost") == "v9"
    assert list(graph.path("v6")) == [{"Route": "A", "Jam": "yes"}, {"Route": "A-B", "Jam": "yes"}]
    assert list(graph.path("v3", ["Jam"])) == [{"Route": "A", "Jam": "no"}, {"Route": "A", "Jam": "yes"}]


@given(rng=models.generators)
def test_lemma_1(rng):
    """inflow × outflow is the evidence's probability over the configurations that reach the node."""
    graph = models.graph(rng)
    truth = Truth(graph, case := models.evidence(rng, graph))
    restricted = graph.restrict(case)
    assert restricted.total == approx(math.exp(truth.log_evidence), rel=1e-9, abs=0)
    for variable in graph.variables:
        for node in graph.nodes(variable):
            share = sum(
                w
                for w, states in zip(truth.weights, truth.states, strict=True)
                if graph.reach(variable, states) == node
            )
            assert restricted.inflow(node) * restricted.outflow(node) == approx(
                share * restricted.total, rel=1e-9, abs=0
            )


def test_flows_of_functions_that_are_not_distributions():
    builder = GraphBuilder()
    builder.discrete("A", [0, 1])
    builder.discrete("B", [0, 1], "A")
    builder.discrete("C", [0, 1])
    for label, variable, values in [("a", "A", [2, 3]), ("b0", "B", [0, 0]), ("b1", "B", [4, 1]), ("c", "C", [7, 0])]:
        builder.node(label, variable, values)
    builder.edge("a", "b0", 0)
    builder.edge("a", "b1", 1)
    graph = builder.build_functions()
    assert [graph.total, graph.outflow("a"), graph.inflow("a"), graph.inflow("b0"), graph.outflow("b0")] == approx(
        [105, 15, 7, 14, 0]
    )
    with pytest.raises(ModelError, match="Node 'a'.*sum to 5"):
        builder.build()


@pytest.mark.parametrize(
    ("edges", "change", "message"),
    [
        (EDGES[:-1], lambda b: None, "'v4' has no edge to a node of 'Cost'"),
        (EDGES[1:], lambda b: None, "'v0' has no edge to a node of 'Jam' for Route = 'A'"),
        (EDGES[:-1], lambda b: b.edge("v4", "v8"), "'v8' is reached from both 'v3' and 'v4'"),
        (EDGES, lambda b: b.edge("v0", "v2", "A"), "'v0' already leads to 'v1' for Route = 'A'"),
        (EDGES, lambda b: b.edge("v0", "v5", "A"), "'OnTime' is not a child of 'Route'"),
        (EDGES, lambda b: b.edge("v0", "v1", "B"), "'v0': 'B' is not a state"),
        (EDGES, lambda b: b.edge("v3", "v8", "A"), "'v3' is continuous"),
        (EDGES, lambda b: b.node("w", "Jam", [0.5, 0.5]), "'w' is not reached"),
        (EDGES, lambda b: b.node("w", "Route", [0.5, 0.5]), "'Route' is a root.*'w'"),
        (EDGES, lambda b: b.node("v1", "OnTime", [0.5, 0.5]), "'v1' is already a node of 'Jam'"),
        (EDGES, lambda b: b.node("w", "Jam", [1]), "'w'.*one number for each state"),
        (EDGES, lambda b: b.gaussian("w", "Fuel", 0, 1, {"Cost": 1}), "'w'.*'Cost'.*not a continuous ancestor"),
        (EDGES, lambda b: b.gaussian("w", "Fuel", 0, -1), "'w'.*std"),
        (EDGES, lambda b: b.discrete("Late", [0, 1], "Fuel"), "'Late' is discrete.*'Fuel' is continuous"),
        (EDGES, lambda b: b.continuous("Toll", "Route"), "'Toll' has no node"),
    ],
)
def test_each_rule_names_the_node_that_breaks_it(edges, change, message):
    def build():
        change(builder := figure_2(edges))
        builder.build()

    with pytest.raises(ModelError, match=message):
        build()


def parity(n_bits, key):
    """Even bits and then their parity, with a node for each `key` of the bits so far."""
    builder, level = GraphBuilder(), {key(()): ()}
    for i in range(n_bits + 1):
        builder.discrete(f"b{i}", [0, 1], f"b{i - 1}" if i else None)
        for name, bits in level.items():
            builder.node(f"{i}:{name}", f"b{i}", [0.5, 0.5] if i < n_bits else [1 - sum(bits) % 2, sum(bits) % 2])
        level = {key((*bits, bit)): (*bits, bit) for bits in level.values() for bit in (0, 1)}
    level = {key(()): ()}
    for i in range(n_bits):
        for (name, bits), bit in itertools.product(level.items(), (0, 1)):
            builder.edge(f"{i}:{name}", f"{i + 1}:{key((*bits, bit))}", bit)
        level = {key((*bits, bit)): (*bits, bit) for bits in level.values() for bit in (0, 1)}
    return builder.build()


def test_reduction_turns_a_tree_into_the_parity_graph():
    tree = parity(8, key=lambda bits: bits)
    assert (tree.n_nodes, tree.reduce().n_nodes) == (511, 17)


def test_parity_of_a_thousand_bits():
    graph = parity(1000, key=lambda bits: sum(bits) % 4).reduce()
    assert graph.n_nodes == 2001
    post = graph.query({f"b{i}": int(i < 7) for i in range(1000)})
    assert [post["b1000"][1], post.log_evidence] == approx([1, -1000 * math.log(2)])
    with pytest.raises(cgpdg.ImpossibleEvidenceError):
        graph.query({f"b{i}": 1 for i in range(1001)})


def test_the_compiler_finds_the_paper_s_graph():
    assert models.delivery().compile().n_nodes == 10
