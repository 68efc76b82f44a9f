"""Random hidden Markov models and tables, and slow, plain answers about them."""

import itertools

import numpy as np
import pandas as pd
from scipy import special, stats

from cgpdg import HMM, Categorical, Gaussian, Poisson


def random_hmm(rng, k, zeros=False, counts=True):
    """A model with a discrete column, three linked Gaussians, a lone one and perhaps counts."""

    def rows(n, width):
        table = rng.dirichlet(np.ones(width), n)
        if zeros:
            table[table < rng.random((n, width)) * table.max(axis=1, keepdims=True)] = 0
        return table / table.sum(axis=1, keepdims=True)

    def gaussian(*parents):
        weights = {parent: rng.normal(size=k) for parent in parents}
        return Gaussian(rng.normal(size=k) * 2, rng.uniform(0.5, 2, k), weights, parents)

    emissions = {"z": gaussian("y", "x"), "d": Categorical(["a", "b", "c"], rows(k, 3)), "x": gaussian()}
    emissions |= {"y": gaussian("x"), "w": gaussian()} | ({"n": Poisson(rng.uniform(0, 9, k))} if counts else {})
    return HMM([f"s{i}" for i in range(k)], rows(1, k)[0], rows(k, k), emissions)


def random_table(rng, hmm, lengths, missing=0.0):
    """Draws from a model, with a column "id" and some cells removed."""
    drawn = hmm.sample(max(lengths), seed=int(rng.integers(1 << 30)), sequences=len(lengths))
    drawn = drawn[np.concatenate([np.arange(max(lengths)) < n for n in lengths])].reset_index(drop=True)
    cells = drawn[list(hmm.variables)]
    return pd.concat([drawn["sequence"].rename("id"), cells.mask(rng.random(cells.shape) < missing)], axis=1)


def moments(hmm, state):
    """The Gaussian columns' names, means and covariance in one state."""
    normal = {name: e for name, e in hmm.emissions.items() if isinstance(e, Gaussian)}
    weights = np.array([[e.weights[p][state] if p in e.weights else 0 for p in normal] for e in normal.values()])
    response = np.linalg.inv(np.eye(len(normal)) - weights)
    root = response * [e.std[state % len(e.std)] for e in normal.values()]
    return list(normal), response @ [e.intercept[state] for e in normal.values()], root @ root.T


def log_likelihoods(hmm, table):
    """By step and state, from SciPy's distributions."""
    logs = np.zeros((len(table), len(hmm.states)))
    for state in range(len(hmm.states)):
        for name, e in hmm.emissions.items():
            seen = table[name].notna().to_numpy()
            if isinstance(e, Poisson):
                logs[seen, state] += stats.poisson.logpmf(table[name][seen], e.rate[state])
            elif isinstance(e, Categorical):
                logs[seen, state] += log(e.probabilities[state, [e.states.index(v) for v in table[name][seen]]])
        if any(isinstance(e, Gaussian) for e in hmm.emissions.values()):
            names, mean, covariance = moments(hmm, state)
            values = table[names].to_numpy(float)
            for seen in np.unique(~np.isnan(values), axis=0):
                if seen.any():
                    alike = (~np.isnan(values) == seen).all(axis=1)
                    normal = stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
                    logs[alike, state] += normal.logpdf(values[np.ix_(alike, seen)])
    return logs


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(x)


def path_log_prob(hmm, logs, path):
    path = np.asarray(path)
    moves = log(hmm.transition)[path[..., :-1], path[..., 1:]].sum(axis=-1)
    return log(hmm.start)[path[..., 0]] + moves + logs[np.arange(len(logs)), path].sum(axis=-1)


def enumerated(hmm, logs):
    """The log evidence, the smoothed probabilities and the best path's log probability, from every path."""
    k = len(hmm.states)
    paths = np.array(list(itertools.product(range(k), repeat=len(logs))))
    joint = path_log_prob(hmm, logs, paths)
    return special.logsumexp(joint), np.tensordot(special.softmax(joint), np.eye(k)[paths], 1), joint.max()


def recursed(hmm, logs):
    """The log evidence, filtered and smoothed probabilities, best log probability and expected moves, in logs."""
    moves, forward, backward = log(hmm.transition), logs.copy(), np.zeros_like(logs)
    best = forward[0] = log(hmm.start) + logs[0]
    for t in range(1, len(logs)):
        forward[t] += np.logaddexp.reduce(forward[t - 1, :, None] + moves)
        best = logs[t] + (best[:, None] + moves).max(axis=0)
        backward[-1 - t] = np.logaddexp.reduce(moves + logs[-t] + backward[-t], axis=1)
    evidence = np.logaddexp.reduce(forward[-1])
    counts = np.exp(forward[:-1, :, None] + moves + (logs + backward)[1:, None] - evidence).sum(axis=0)
    return evidence, special.softmax(forward, axis=1), np.exp(forward + backward - evidence), best.max(), counts
