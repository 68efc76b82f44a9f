"""The slow, plain answers: enumerate every discrete configuration, and condition one dense Gaussian in each."""

import itertools
import math

import numpy as np
from scipy import stats

from cgpdg import DecisionGraph, Discrete, Gaussian, Likelihood, MarkovNetwork, Mixture, OneOf
from cgpdg.engine.parts import Layer


def worlds(model):
    """Each discrete configuration of positive probability, with it and each continuous variable's regression."""
    if isinstance(model, Mixture):
        pairs = zip(model.members, model.weights, strict=True)
        return [(c, p * weight, r) for member, weight in pairs if weight for c, p, r in worlds(member)]
    discrete = {name: v.states for name, v in model.all_variables.items() if isinstance(v, Discrete)}
    read = _graph if isinstance(model, DecisionGraph) else _markov if isinstance(model, MarkovNetwork) else _network
    found = []
    for codes in itertools.product(*(range(len(states)) for states in discrete.values())):
        at = dict(zip(discrete, codes, strict=True))
        probability, regressions = read(model, at)
        if probability > 0:
            found.append(({name: discrete[name][code] for name, code in at.items()}, probability, regressions))
    total = sum(p for _, p, _ in found)
    return [(c, p / total, r) for c, p, r in found]


def _network(net, at):
    probability, regressions = 1.0, {}
    for name in net.dag.topological_order():
        d = net.distributions[name]
        index = [at[parent] for parent in d.parents if parent in at]

        def pick(array, index=index):
            return array[tuple(min(i, n - 1) for i, n in zip(index, array.shape, strict=False))]

        if isinstance(d, Gaussian):
            regressions[name] = pick(d.intercept), {p: pick(w) for p, w in d.weights.items()}, pick(d.std)
        else:
            probability *= pick(d.probabilities)[at[name]]
    return probability, regressions


def _markov(net, at):
    return math.prod(table[tuple(at[name] for name in names)] for names, table in net.factors), {}


def _graph(graph, at):
    names, nodes, probability, regressions = list(graph.all_variables), [], 1.0, {}
    for part in graph.parts:
        above = graph.parts[part.parent] if part.parent >= 0 else None
        node = part.entry[nodes[part.parent], at[names[above.variable]]] if above else 0
        nodes.append(node)
        if isinstance(part, Layer):
            probability *= part.probabilities[node, at[names[part.variable]]]
            continue
        members = [names[v] for v in part.variables]
        for j, name in enumerate(members):
            weights = {members[k]: w for (i, k), w in zip(part.arcs, part.weights[node], strict=True) if i == j}
            regressions[name] = part.intercepts[node, j], weights, part.stds[node, j]
    return probability, regressions


def dense_gaussian(regressions, names):
    """The mean, and a matrix L with covariance L Lᵀ."""
    means, loadings = {}, {}
    for name, (intercept, weights, std) in regressions.items():
        means[name] = intercept + sum(w * means[p] for p, w in weights.items())
        loadings[name] = std * (np.array(list(regressions)) == name) + sum(w * loadings[p] for p, w in weights.items())
    return np.array([means[n] for n in names]), np.array([loadings[n] for n in names]).reshape(
        len(names), len(regressions)
    )


def _weight(cell, state):
    if isinstance(cell, OneOf):
        return float(state in cell.states)
    return dict(cell.weights)[state] if isinstance(cell, Likelihood) else float(cell == state)


class Truth:
    """The posterior, as a list of configurations with a weight and a Gaussian each."""

    def __init__(self, model, given=None, known_worlds=None):
        given = {name: cell for name, cell in (given or {}).items() if cell is not None}
        self.variables = model.variables
        self.continuous = [name for name, v in model.variables.items() if not isinstance(v, Discrete)]
        terms = []
        for states, probability, regressions in known_worlds or worlds(model):
            factors = [
                probability,
                *(_weight(cell, states[name]) for name, cell in given.items() if name in states),
            ]
            if all(factors):
                matches, log_density, mean, loading = self._condition(regressions, given)
                if log_density > -math.inf:
                    terms.append((matches, np.log(factors).sum() + log_density, states, mean, loading @ loading.T))
        terms = (
            [term for term in terms if term[0] == max(other[0] for other in terms)]
            if any(t[0] for t in terms)
            else terms
        )
        self.log_evidence = np.logaddexp.reduce([term[1] for term in terms])
        self.weights = np.array([math.exp(term[1] - self.log_evidence) for term in terms])
        self.states, self.means, self.covariances = ([term[i] for term in terms] for i in (2, 3, 4))

    def _condition(self, regressions, given):
        mean, loading = dense_gaussian(regressions, self.continuous)
        matches, log_density = 0, 0.0
        for name in (name for name in regressions if name in given):
            j = self.continuous.index(name)
            variance, gap = loading[j] @ loading[j], given[name] - mean[j]
            if variance < 1e-20:
                matches, log_density = matches + 1, log_density if abs(gap) < 1e-9 else -math.inf
                continue
            log_density += -0.5 * (gap**2 / variance + math.log(2 * math.pi * variance))
            gain = loading @ loading[j] / variance
            mean, loading = mean + gain * gap, loading - np.outer(gain, loading[j])
        return matches, log_density, mean, loading

    def probabilities(self, *names):
        table = np.zeros([len(self.variables[name].states) for name in names])
        for weight, states in zip(self.weights, self.states, strict=True):
            table[tuple(self.variables[name].states.index(states[name]) for name in names)] += weight
        return table

    def moments(self, *names):
        index = [self.continuous.index(name) for name in names]
        means = np.array(self.means)[:, index]
        gaps = means - self.weights @ means
        within = np.tensordot(self.weights, np.array(self.covariances)[:, index][:, :, index], 1)
        return self.weights @ means, within + (gaps.T * self.weights) @ gaps

    def law(self, name):
        j = self.continuous.index(name)
        return stats.norm(np.array(self.means)[:, j], np.sqrt(np.array(self.covariances)[:, j, j]))

    def mode_probability(self, configuration=None):
        """The probability of a configuration of the visible discrete variables, or of the likeliest."""
        names, masses = [name for name in self.variables if name not in self.continuous], {}
        for weight, states in zip(self.weights, self.states, strict=True):
            key = tuple(states[name] for name in names)
            masses[key] = masses.get(key, 0) + weight
        return max(masses.values()) if configuration is None else masses.get(tuple(configuration[n] for n in names), 0)
