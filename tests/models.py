"""Awkward random models and evidence, each made from a NumPy generator."""

import numpy as np
from hypothesis import strategies

from cgpdg import (
    Categorical,
    DecisionGraph,
    Discrete,
    Gaussian,
    GraphBuilder,
    Likelihood,
    MarkovNetwork,
    Mixture,
    Network,
    NoisyMax,
    OneOf,
)

generators = strategies.integers(0, 2**32).map(np.random.default_rng)


def delivery():
    return Network({
        "Route": Categorical(["A", "A-B"], [0.7, 0.3]),
        "Jam": Categorical(["no", "yes"], [[0.99, 0.01], [0.95, 0.05]], parents=["Route"]),
        "OnTime": Categorical(["no", "yes"], [[[0.05, 0.95], [0.5, 0.5]], [[0.2, 0.8], [0.5, 0.5]]], ["Route", "Jam"]),
        "Fuel": Gaussian(intercept=[5, 10], std=[1, 1.2], parents=["Route"]),
        "Cost": Gaussian(intercept=[0, 3], std=0.5, weights={"Fuel": 1.1}, parents=["Route", "Fuel"]),
    })  # fmt: skip


def sprinkler():
    return Network({
        "C": Categorical([0, 1], [0.5, 0.5]),
        "S": Categorical([0, 1], [[0.5, 0.5], [0.9, 0.1]], ["C"]),
        "R": Categorical([0, 1], [[0.8, 0.2], [0.2, 0.8]], ["C"]),
        "W": Categorical([0, 1], [[[1, 0], [0.1, 0.9]], [[0.1, 0.9], [0.01, 0.99]]], ["S", "R"]),
    })  # fmt: skip


def table(rng, shape):
    """Distributions along the last axis, with zeros and repeated rows."""
    values = rng.choice([0, 1, 1, 2, rng.random(), rng.random()], size=shape)
    values[..., rng.integers(shape[-1])] += values.sum(axis=-1) == 0
    return values / values.sum(axis=-1, keepdims=True)


def _some(rng, names, most):
    return rng.permutation(list(names))[: rng.integers(most + 1)].tolist()


def _states(rng):
    return [f"s{i}" for i in range(rng.choice([1, 2, 2, 2, 3, 3]))]


def network(rng, n_discrete=5, n_continuous=5, point_masses=False):
    states = {f"D{i}": _states(rng) for i in range(rng.integers(1, n_discrete + 1))}
    distributions = {}
    for name in states:
        parents = _some(rng, distributions, 3)
        shape = [len(states[p]) for p in [*parents, name]]
        if parents and rng.random() < 0.15:
            effects = {p: table(rng, (n, shape[-1])) for p, n in zip(parents, shape, strict=False)}
            distributions[name] = NoisyMax(states[name], effects, table(rng, shape[-1:]), rng.random() < 0.5)
        else:
            distributions[name] = Categorical(states[name], table(rng, shape), parents)
    for i in range(rng.integers(n_continuous + 1)):
        switches, regressors = _some(rng, states, 2), _some(rng, [f"X{j}" for j in range(i)], 3)

        def numbers(switches=switches):
            return rng.normal(size=[rng.choice([1, len(states[p])], p=[0.2, 0.8]) for p in switches])

        std = 0.3 + np.abs(numbers())
        weights = {p: np.round(numbers(), 1) for p in regressors}
        if point_masses:
            # Weights of 1 or -1 leave no doubt about whose density a set of tied values has.
            std, weights = (
                std * (rng.random(std.shape) < 0.6),
                {p: np.where(w < 0, -1, 1) for p, w in list(weights.items())[:1]},
            )
        distributions[f"X{i}"] = Gaussian(np.round(numbers()), std, weights, [*switches, *weights])
    return Network({name: distributions[name] for name in rng.permutation(list(distributions)).tolist()})


def graph(rng, states=None, continuous=None, hidden=()):
    """A forest of several trees, with shared nodes."""
    states = states or {f"D{i}": _states(rng) for i in range(rng.integers(1, 6))}
    continuous = [f"X{i}" for i in range(rng.integers(6))] if continuous is None else continuous
    builder, nodes, ancestors = GraphBuilder(), {}, {}
    for name in [*rng.permutation(list(states)).tolist(), *rng.permutation(continuous).tolist()]:
        parent = str(rng.choice(list(nodes)[-3:])) if nodes and rng.random() < 0.85 else None
        edges = (
            [(node, *s) for node in nodes.get(parent, []) for s in zip(states[parent])]
            if parent in states
            else [(n,) for n in nodes.get(parent, [])]
        )
        targets = rng.integers(3, size=len(edges)).tolist() if parent in states else range(len(edges))
        nodes[name] = [f"{name}.{i}" for i in sorted(set(targets)) or [0]]
        if name in states:
            builder.discrete(name, states[name], parent)
            for node in nodes[name]:
                builder.node(node, name, table(rng, [len(states[name])]))
        else:
            ancestors[name] = [*ancestors[parent], parent] if parent in ancestors else []
            builder.continuous(name, parent)
            for node in nodes[name]:
                weights = {p: rng.normal() for p in _some(rng, ancestors[name], 3)}
                builder.gaussian(node, name, rng.integers(3), 0.5 + rng.integers(2), weights)
        for (source, *state), target in zip(edges, targets, strict=True):
            builder.edge(source, f"{name}.{target}", *state)
    built = builder.build()
    return DecisionGraph(built.variables, built.parts, labels=built.labels, hidden=hidden)


def mixture(rng):
    states, continuous = {f"D{i}": _states(rng) for i in range(3)}, ["X0", "X1"]
    members = [graph(rng, states | {"H": ["a", "b"]}, continuous, hidden=["H"]) for _ in range(3)]
    return Mixture(members, table(rng, [3]))


def markov_network(rng):
    states = {f"D{i}": _states(rng) for i in range(rng.integers(1, 7))}
    factors = []
    for _ in range(rng.integers(7)):
        names = _some(rng, states, 3)
        values = np.array(
            3 * rng.choice([0, 1, rng.random(), rng.random()], size=[len(states[name]) for name in names])
        )
        values[(0,) * len(names)] += 0.1
        factors.append((names, values))
    return MarkovNetwork(states, factors)


def degenerate_network(rng):
    return network(rng, point_masses=True)


KINDS = [network, degenerate_network, graph, mixture, markov_network]


def evidence(rng, model, vague=True):
    """A case that is mostly drawn from the model, with sets, likelihoods and sometimes an impossible cell."""
    row, given, seen = model.sample(1, seed=int(rng.integers(1000))).iloc[0], {}, rng.random()
    for name, variable in model.variables.items():
        kind = rng.random()
        if rng.random() > seen:
            continue
        if not isinstance(variable, Discrete):
            given[name] = float(row[name]) if kind < 0.8 else float(rng.integers(-2, 3))
        elif vague and kind < 0.2:
            given[name] = OneOf(*rng.choice(variable.states, 2).tolist())
        elif vague and kind < 0.4:
            given[name] = Likelihood({state: rng.choice([0, 3, rng.random()]) for state in variable.states})
        else:
            given[name] = row[name] if kind < 0.9 else str(rng.choice(variable.states))
    return given
