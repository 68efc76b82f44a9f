"""Fused gates compute the same function, whatever their costs make of them."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from cgpdg import Categorical, Network
from cgpdg.engine import fusion
from cgpdg.network.compile import planner
from tests import models
from tests.oracle import Truth


def always_fuse(patch, node_cost):
    patch.setattr(planner, "_fused_if_it_pays", lambda solver, *_: solver.fused)
    patch.setattr(planner.Planner, "_read_off", lambda *_: None)
    patch.setattr(planner.Planner, "_whole_will_do", lambda *_: False)
    patch.setattr(fusion, "_NODE", node_cost)


@pytest.mark.parametrize("make", [models.network, models.degenerate_network, models.markov_network])
@given(rng=models.generators)
def test_against_enumeration(make, rng):
    net = make(rng)
    truth = Truth(net, case := models.evidence(rng, net))
    if truth.log_evidence == -np.inf:
        return
    with pytest.MonkeyPatch.context() as patch:
        always_fuse(patch, rng.choice([0.7, 30]))
        patch.setattr(fusion, "_SPARSEST_TABLE", rng.choice([0, 8]))
        patch.setattr(fusion, "_NODES_IN_CACHE", rng.choice([2, 2048]))
        posterior = net.query(case)
        assert_allclose(posterior.log_evidence, truth.log_evidence, atol=1e-9)
        for name, answer in posterior.items():
            if hasattr(answer, "probabilities"):
                assert_allclose(answer.probabilities, truth.probabilities(name), atol=1e-9)
            else:
                assert_allclose(answer.mean, truth.moments(name)[0][0], atol=1e-8)
        assert_allclose(truth.mode_probability(net.most_probable(case)), truth.mode_probability())


def test_tiny_weights_are_not_multiplied_into_zero(monkeypatch):
    always_fuse(monkeypatch, 30)
    rare = [[1.0, 1e-120], [1e-120, 1.0]]
    steps = {f"x{t}": Categorical([0, 1], rare, [f"x{t - 1}"]) for t in range(1, 6)}
    net = Network({"x0": Categorical([0, 1], [0.5, 0.5])} | steps)
    rows = {f"x{t}": [0, t % 2, 1 - t % 2] for t in range(6)} | {"x5": [0, None, None]}
    assert_allclose(net.predict(rows).log_evidence, np.log(0.5) + np.array([0, 4, 4]) * np.log(1e-120))
