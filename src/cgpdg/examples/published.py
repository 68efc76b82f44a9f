"""The examples, with their numbers as published."""

from importlib import resources
from typing import TYPE_CHECKING

import numpy as np

from cgpdg.distributions import Categorical, Gaussian
from cgpdg.graph.decision_graph import DecisionGraph
from cgpdg.network.bayesian import Network

if TYPE_CHECKING:
    import pandas as pd

    from cgpdg.decision.diagram import InfluenceDiagram
    from cgpdg.sequence import HMM


def delivery() -> Network:
    """Nielsen and Salmerón (2010), Examples 1 and 2."""
    on_time = [[[0.05, 0.95], [0.5, 0.5]], [[0.2, 0.8], [0.5, 0.5]]]
    return Network(
        {
            "Route": Categorical(["A", "A-B"], [0.7, 0.3]),
            "Jam": Categorical(["no", "yes"], [[0.99, 0.01], [0.95, 0.05]], ["Route"]),
            "OnTime": Categorical(["no", "yes"], on_time, ["Route", "Jam"]),
            "Fuel": Gaussian([5, 10], [1, 1.2], parents=["Route"]),
            "Cost": Gaussian([0, 3], 0.5, {"Fuel": 1.1}, ["Route", "Fuel"]),
        }
    )


def waste() -> Network:
    """Lauritzen (1992), who gives variances.

    The burning regime B, the filter's state F and the type of waste W decide the filter's efficiency E, the
    CO2 concentration C, the dust D, the light's penetrability L, and the metal in the waste and in the emission.
    """
    return Network(
        {
            "B": Categorical(["stable", "unstable"], [0.85, 0.15]),
            "F": Categorical(["intact", "defect"], [0.95, 0.05]),
            "W": Categorical(["industrial", "household"], [2 / 7, 5 / 7]),
            "E": Gaussian([[-3.9, -0.4], [-3.2, -0.5]], np.sqrt([[2e-5, 1e-4], [2e-5, 1e-4]]), parents=["W", "F"]),
            "C": Gaussian([-2, -1], np.sqrt([0.1, 0.3]), parents=["B"]),
            "D": Gaussian([[6.5, 6], [7.5, 7]], np.sqrt([[0.03, 0.04], [0.1, 0.1]]), {"E": 1}, ["B", "W", "E"]),
            "Min": Gaussian([0.5, -0.5], np.sqrt([0.01, 0.005]), parents=["W"]),
            "L": Gaussian(3, np.sqrt(0.25), {"D": -0.5}, ["D"]),
            "Mout": Gaussian(0, np.sqrt(0.002), {"D": 1, "Min": 1}, ["D", "Min"]),
        }
    )


def asia() -> Network:
    """Lauritzen and Spiegelhalter (1988)."""
    states = ["yes", "no"]
    return Network(
        {
            "asia": Categorical(states, [0.01, 0.99]),
            "tub": Categorical(states, [[0.05, 0.95], [0.01, 0.99]], ["asia"]),
            "smoke": Categorical(states, [0.5, 0.5]),
            "lung": Categorical(states, [[0.1, 0.9], [0.01, 0.99]], ["smoke"]),
            "bronc": Categorical(states, [[0.6, 0.4], [0.3, 0.7]], ["smoke"]),
            "either": Categorical(states, [[[1, 0], [1, 0]], [[1, 0], [0, 1]]], ["lung", "tub"]),
            "xray": Categorical(states, [[0.98, 0.02], [0.05, 0.95]], ["either"]),
            "dysp": Categorical(states, [[[0.9, 0.1], [0.8, 0.2]], [[0.7, 0.3], [0.1, 0.9]]], ["bronc", "either"]),
        }
    )


def parity(bits: int = 8) -> DecisionGraph:
    """Fair bits, and whether an odd number of them are 1. Each needs two nodes, where a table doubles."""
    from cgpdg.graph.builder import GraphBuilder

    names = [*(f"X{i + 1}" for i in range(bits)), "Parity"]
    builder = GraphBuilder()
    words = ["even", "odd"]
    for i, name in enumerate(names):
        builder.discrete(name, [0, 1] if i < bits else words, names[i - 1] if i else None)
        for odd in range(2 if i else 1):
            builder.node(f"{name} {words[odd]}", name, [0.5, 0.5] if i < bits else [1 - odd, odd])
    for i, name in enumerate(names[:-1]):
        for odd in range(2 if i else 1):
            for bit in (0, 1):
                builder.edge(f"{name} {words[odd]}", f"{names[i + 1]} {words[odd ^ bit]}", bit)
    graph = builder.build()
    assert isinstance(graph, DecisionGraph)
    return graph


def lecture() -> Network:
    """P(a, b, c, d) = P(a) P(b) P(c | a, b) P(d | c), from Eric Xing's lecture on directed graphical models."""
    return Network(
        {
            "A": Categorical(["a0", "a1"], [0.75, 0.25]),
            "B": Categorical(["b0", "b1"], [0.33, 0.67]),
            "C": Categorical(["c0", "c1"], [[[0.45, 0.55], [1, 0]], [[0.9, 0.1], [0.7, 0.3]]], ["A", "B"]),
            "D": Categorical(["d0", "d1"], [[0.3, 0.7], [0.5, 0.5]], ["C"]),
        }
    )


def casino() -> "HMM":
    """A fair die and a loaded one, swapped once in 20 rolls on average."""
    from cgpdg.sequence import HMM

    roll = Categorical(range(1, 7), [[1 / 6] * 6, [0.1] * 5 + [0.5]])
    return HMM(["fair", "loaded"], [0.5, 0.5], [[0.95, 0.05], [0.05, 0.95]], {"roll": roll})


def oil() -> "InfluenceDiagram":
    """Raiffa (1968), in thousands of dollars: whether to pay for seismic soundings, and then whether to drill."""
    from cgpdg.decision.diagram import InfluenceDiagram
    from cgpdg.decision.nodes import Decision, Utility

    soundings = [[0.1, 0.3, 0.6, 0], [0.3, 0.4, 0.3, 0], [0.5, 0.4, 0.1, 0]]
    return InfluenceDiagram(
        {
            "Oil": Categorical(["dry", "wet", "soaking"], [0.5, 0.3, 0.2]),
            "Test": Decision(["no", "yes"]),
            "Seismic": Categorical(
                ["closed", "open", "diffuse", "untested"], [[[0, 0, 0, 1]] * 3, soundings], ["Test", "Oil"]
            ),
            "Drill": Decision(["no", "yes"], ["Seismic"]),
            "Fee": Utility([0, -10], ["Test"]),
            "Profit": Utility([[0, 0, 0], [-70, 50, 200]], ["Drill", "Oil"]),
        },
        remember=True,
    )


def penguins() -> "pd.DataFrame":
    """344 penguins of the Palmer Archipelago. The credit is in `penguins.txt`, beside the table."""
    return _table("penguins")


def nile() -> "pd.DataFrame":
    """A century of the Nile's flow. The credit is in `nile.txt`, beside the table."""
    return _table("nile")


def _table(name: str) -> "pd.DataFrame":
    import pandas as pd

    with resources.files(__package__).joinpath(f"{name}.csv").open("rb") as table:
        return pd.read_csv(table)
