"""d-separation beside pyAgrum and NetworkX, and how graphs and plates grow with their size."""

import networkx as nx
import numpy as np
import pyagrum as gum

from benchmarks.harness import best_time, print_table, timed
from cgpdg import DAG, Gaussian, Network

TARGET = 5  # times pyAgrum, on 1,000 nodes
# Nodes, the most parents, how far back in the order they lie, and how many nodes are given.
GRAPHS = {
    "wide": (1000, 3, 1000, 5),
    "deep": (1000, 3, 20, 5),
    "dense": (1000, 8, 1000, 50),
    "tree": (1000, 1, 1000, 0),
    "small": (40, 3, 40, 3),
    "large": (100_000, 3, 100_000, 5),
}


def random_arcs(n, most_parents, reach, rng):
    children = np.arange(1, n).repeat(rng.integers(1, most_parents + 1, n - 1))
    parents = rng.integers(np.maximum(children - reach, 0), children)
    return sorted(set(zip(parents.tolist(), children.tolist(), strict=True)))


def named(arcs):
    return [(f"N{a}", f"N{b}") for a, b in arcs]


def separation(case):
    (n, most_parents, reach, n_given), rng = GRAPHS[case], np.random.default_rng(0)
    arcs = random_arcs(n, most_parents, reach, rng)
    dag, peer, graph = DAG(named(arcs)), gum.DAG(), nx.DiGraph(arcs)
    peer.addNodes(n)
    for arc in arcs:
        peer.addArc(*arc)
    # The peers get numbers and ready-made sets, which is their fastest way. We get names.
    drawn = [rng.choice(n, 2 + n_given, replace=False).tolist() for _ in range(200 if n <= 1000 else 4)]
    numbered = [({x}, {y}, set(given)) for x, y, *given in drawn]
    # Random nodes are hardly ever separated, and a search can stop at the first trail. So separate every other pair.
    for xs, ys, given in numbered[::2]:
        given |= set(graph.predecessors(max(xs | ys))) - xs - ys
    questions = [[[f"N{i}" for i in nodes] for nodes in question] for question in numbered]
    dag.d_separated(*questions[0])
    ours, answers = best_time(lambda: [dag.d_separated(*question) for question in questions], 0.2)
    agrum, agrums = best_time(lambda: [peer.dSeparation(*question) for question in numbered], 0.2)
    networkx, networkxs = timed(lambda: [nx.is_d_separator(graph, *question) for question in numbered[:2]])
    assert answers == agrums
    assert answers[:2] == networkxs
    rates = len(drawn) / ours, len(drawn) / agrum, 2 / networkx
    return case, n, len(arcs), f"{np.mean(answers):.0%}", *rates, agrum / ours, TARGET if n == 1000 else ""


def growth(n):
    arcs = named(random_arcs(n, 3, 20, np.random.default_rng(0)))
    building, dag = timed(lambda: DAG(arcs))
    first = timed(lambda: dag.active_trail("N0", f"N{n - 1}"))[0]
    separator = timed(lambda: dag.minimal_separator("N0", f"N{n - 1}"))[0]
    model = Network({"mu": Gaussian(0, 1), "Y": Gaussian(0, 1, {"mu": 1}, ["mu"])})
    copying, plated = timed(lambda: model.replicate("Y", n))
    given = {f"Y[{i}]": 1.0 for i in range(n)}
    asking, posterior = timed(lambda: plated.query(given)["mu"])
    assert abs(posterior.mean - n / (n + 1)) < 1e-9
    return n, *(1e6 * seconds / n for seconds in (building, first, separator, timed(dag.cpdag)[0], copying, asking))


def run(wanted):
    print_table(
        "d-separation, queries per second",
        ["Graph", "Nodes", "Arcs", "Separated", "cgpdg", "pyAgrum", "NetworkX", "÷ pyAgrum", "Target"],
        (separation(case) for case in GRAPHS if wanted(case)),
    )
    if wanted("growth"):
        growth(100)
        print_table(
            "Microseconds per node, which linear time keeps level",
            ["Nodes", "DAG", "First trail", "Minimal separator", "CPDAG", "replicate", "First query on the plate"],
            map(growth, (1000, 10_000, 100_000)),
        )
