"""How close `learn_graph` comes to a known model, and how its time and memory grow with the rows."""

import resource

import numpy as np

import cgpdg
from benchmarks.harness import print_table, timed


def run(wanted):
    cgpdg.learn_graph(cgpdg.example("waste").sample(600, seed=0))
    if wanted("recovery"):
        header = ["Model", "Rows", "Seconds", "Nodes", "Nodes, compiled", "Nats a row lost", "Target"]
        print_table("learn_graph on samples of a known model", header, recovery())
    if wanted("growth"):
        header = ["Rows", "Seconds", "Times the last", "Target", "Peak of the process, GB", "Target"]
        print_table("learn_graph on 20 mixed columns", header, growth())


def recovery():
    for name, target in [("delivery", "0.005"), ("asia", ""), ("waste", "")]:
        truth = cgpdg.example(name)
        train, test = truth.sample(50_000, seed=0), truth.sample(200_000, seed=1)
        seconds, graph = timed(lambda train=train: cgpdg.learn_graph(train))
        lost = (truth.log_prob(test) - graph.log_prob(test)).mean()
        yield name, len(train), seconds, graph.n_nodes, truth.compile().n_nodes, lost, target


def growth():
    rng, distributions, last = np.random.default_rng(0), {}, None
    for i in range(10):
        parents = [f"d{k}" for k in rng.choice(i, min(i, 2), replace=False)]
        distributions[f"d{i}"] = cgpdg.Categorical(
            ["a", "b", "c"], rng.dirichlet([1] * 3, (3,) * len(parents)), parents
        )
        weights = {f"c{rng.integers(i)}": rng.normal()} if i else {}
        distributions[f"c{i}"] = cgpdg.Gaussian(rng.normal(size=3), 1, weights, [f"d{i}", *weights])
    for n_rows in (10_000, 100_000, 1_000_000):
        rows = cgpdg.Network(distributions).sample(n_rows, seed=0)
        seconds, _ = timed(lambda rows=rows: cgpdg.learn_graph(rows))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        yield n_rows, seconds, seconds / last if last else "", "12", peak, "4"
        last = seconds
