"""Noisy-MAX as a table and as a hidden chain, against its definition."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from cgpdg import Categorical, Gaussian, ModelError, Network, NoisyMax, TooLargeError
from tests import models
from tests.models import generators


def random_network(rng, n_parents, width):
    causes = {
        f"C{i}": Categorical(range(k), rng.dirichlet(np.ones(k))) for i, k in enumerate(rng.integers(2, 4, n_parents))
    }
    effects = {name: models.table(rng, (len(cause.states), width)) for name, cause in causes.items()}
    return Network(causes | {"Y": NoisyMax(range(width), effects, rng.dirichlet(np.ones(width)), rng.random() < 0.5)})


def noisy_or(n, prior, strength, leak):
    causes = {f"C{i}": Categorical([0, 1], [1 - prior, prior]) for i in range(n)}
    effects = dict.fromkeys(causes, ((1, 0), (1 - strength, strength)))
    return Network(causes | {"Y": NoisyMax([0, 1], effects, [1 - leak, leak])})


@given(generators)
def test_the_table_is_the_most_severe_of_independent_effects(rng):
    width = rng.integers(1, 4)
    noisy = random_network(rng, rng.integers(4), width).distributions["Y"]
    table = noisy.probabilities
    for states in np.ndindex(table.shape[:-1]):
        rows = [noisy.leak, *(effect[state] for effect, state in zip(noisy.effects.values(), states, strict=True))]
        expected = np.zeros(width)
        for outcomes in itertools.product(range(width), repeat=len(rows)):
            worst = min(outcomes) if noisy.absent_last else max(outcomes)
            expected[worst] += math.prod(row[outcome] for row, outcome in zip(rows, outcomes, strict=True))
        assert_allclose(table[states], expected, atol=1e-14)


@pytest.mark.parametrize("seed", range(6))
def test_the_hidden_chain_answers_as_the_table_does(seed):
    rng = np.random.default_rng(seed)
    net = random_network(rng, 9, 3)
    noisy = net.distributions["Y"]
    plain = Network({**net.distributions, "Y": Categorical(noisy.states, noisy.probabilities, noisy.parents)})
    assert net.compile().hidden
    assert net.compile().variables == plain.variables
    case = plain.sample(1, seed=seed)[["C2", "Y"]].iloc[0].to_dict()
    posterior, expected = net.query(case), plain.query(case)
    assert posterior.log_evidence == pytest.approx(expected.log_evidence)
    for name in net.variables:
        assert_allclose(posterior[name].probabilities, expected[name].probabilities, atol=1e-12)
    best, expected_best = (plain.query(model.most_probable(case)).log_evidence for model in (net, plain))
    assert best == pytest.approx(expected_best)
    assert list(net.sample(1, seed=0)) == list(plain.variables)


def test_hundreds_of_parents():
    net = noisy_or(300, prior=0.01, strength=0.5, leak=0.02)
    quiet = 0.98 * 0.995**300
    posterior = net.query({"Y": 1})
    assert posterior.log_evidence == pytest.approx(math.log(1 - quiet))
    assert posterior["C7"][1] == pytest.approx(0.01 * (1 - quiet / 0.995 * 0.5) / (1 - quiet))
    assert net.n_parameters == 601
    with pytest.raises(TooLargeError, match="Keep it as NoisyMax"):
        _ = net.distributions["Y"].probabilities


@pytest.mark.parametrize("n", [2, 1200])
def test_tiny_probabilities_keep_their_digits(n):
    assert noisy_or(n, 0.5, 1e-30, 0).query()["Y"][1] == pytest.approx(n * 0.5e-30, rel=1e-10, abs=0)


def test_a_table_of_45_binary_parents_is_refused_before_it_is_made():
    causes = {f"C{i}": Categorical([0, 1], [0.5, 0.5]) for i in range(45)}
    with pytest.raises(TooLargeError, match="NoisyMax"):
        Network(causes | {"Y": Categorical([0, 1], np.broadcast_to(0.5, [2] * 46), list(causes))})


@pytest.mark.parametrize(
    ("effects", "leak", "message"),
    [
        ({"C": [[1, 0]]}, None, r"effect of 'C' is \(1, 2\). Give it the shape \(2, 2\)"),
        ({"C": [[1, 0], [0.5, 0.7]]}, None, "effect of 'C', C = 'on': the probabilities sum to 1.2"),
        ({"C": np.eye(2)}, 0.1, "shape of the leak"),
        ({"X": np.eye(2)}, None, "'X' is continuous"),
        ({"c": np.eye(2)}, None, "Did you mean 'C'"),
        ([[1, 0], [0, 1]], None, "dict from each parent"),
        (None, None, "dict from each parent"),
    ],
)
def test_mistakes_are_named(effects, leak, message):
    with pytest.raises(ModelError, match=message):
        Network(
            {"C": Categorical(["off", "on"], [0.5, 0.5]), "X": Gaussian(0, 1), "Y": NoisyMax([0, 1], effects, leak)}
        )
