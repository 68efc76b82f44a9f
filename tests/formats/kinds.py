"""One model of each kind, with every optional field in use. `version1` holds each as it was first saved."""

import math

from cgpdg import (
    HMM,
    Categorical,
    Continuous,
    DecisionGraph,
    Gaussian,
    GraphBuilder,
    MarkovNetwork,
    Mixture,
    Network,
    NoisyMax,
    Poisson,
)
from cgpdg.inference.report import Report

REPORT = Report((-math.inf, -2.5, -2.25), False, {"bic": -90.5, "held out": math.nan}, 40, {"id": "unique"}, True)


def network():
    distributions = {
        "H": Categorical([False, True], [0.25, 0.75]),
        "Ville": Categorical([0, "(1, 20]", "Zürich", 2.5], [[0.1, 0.2, 0.3, 0.4], [0.25] * 4], ["H"]),
        "N": NoisyMax(["present", "absent"], {"H": [[0, 1], [0.8, 0.2]]}, [0.1, 0.9], absent_last=True),
        "X": Gaussian([1, 1e9 + 0.1], [4, 0], parents=["H"], support=Continuous(low=0.0, step=0.1)),
        "Y": Gaussian(0, [[1], [2]], {"X": [[1, 2], [3, 1 / 3]]}, ["H", "X", "N"]),
    }
    return Network(distributions, hidden=["H"], report=REPORT)


def decision_graph(shift=0):
    builder = GraphBuilder()
    builder.discrete("H", ["a", "b", "c"])
    builder.discrete("D", [0, 1], parent="H")
    builder.continuous("X", parent="H")
    builder.continuous("Y", parent="X")
    builder.node("start", "H", [0.2, 0.3, 0.5])
    for i, states in enumerate([["a", "c"], ["b"]]):
        builder.node(f"d{i}", "D", [i / 4, 1 - i / 4])
        builder.gaussian(f"x{i}", "X", i + shift, 4)
        builder.gaussian(f"y{i}", "Y", 2, 1 + i, {"X": 0.5 - i})
        builder.edge("start", f"d{i}", *states)
        builder.edge("start", f"x{i}", *states)
        builder.edge(f"x{i}", f"y{i}")
    graph = builder.build()
    variables = {**graph.variables, "Y": Continuous(-5.0, 50.0)}
    return DecisionGraph(variables, graph.parts, labels=graph.labels, hidden=["H"], report=REPORT)


def mixture():
    return Mixture([decision_graph(), decision_graph(3).reduce()], [0.125, 0.875], report=REPORT)


def markov_network():
    factors = [(["B", "A"], [[1, 2], [0, 4], [5, 6]]), (["A"], [3, 1]), ([], 2)]
    return MarkovNetwork({"A": ["x", "y"], "B": [0, 1, 2]}, factors, report=REPORT)


def hmm():
    emissions = {
        "roll": Categorical([1, 2, 3], [[0.2, 0.3, 0.5], [0.6, 0.4, 0]]),
        "count": Poisson([2, 7.5]),
        "x": Gaussian([0, 5], 4, support=Continuous(step=0.5)),
        "y": Gaussian(1, [1, 2], {"x": [0.5, -1]}, ["x"]),
    }
    return HMM(["calm", "wild"], [0.75, 0.25], [[0.9, 0.1], [0.3, 0.7]], emissions, report=REPORT)


KINDS = [network, decision_graph, mixture, markov_network, hmm]
