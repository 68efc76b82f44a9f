"""What the passes leave out, and what rounding may not do, over many tiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cgpdg
from cgpdg import Categorical, Gaussian, Network
from cgpdg.engine import run
from cgpdg.engine.downward import FIRST_ANSWER, Answers
from tests import models
from tests.oracle import Truth


def test_a_sure_state_has_exactly_1_and_none_has_more():
    net = cgpdg.example("asia")
    rows = net.sample(500, seed=0)
    is_seen = np.random.default_rng(0).random(rows.shape) < 0.5
    answers = net.predict(rows.where(is_seen))
    for name, seen in zip(net.variables, is_seen.T, strict=True):
        assert answers[name].probabilities.max() == 1
        assert (answers[name].probabilities[seen].max(axis=1) == 1).all()
    assert net.query({"lung": "yes", "xray": "no"})["either"]["yes"] == 1


@pytest.mark.parametrize("seed", range(6))
def test_each_tile_may_see_other_columns_in_full(seed):
    rng = np.random.default_rng(seed)
    net = models.network(rng, n_continuous=0)
    rows = net.sample(80, seed=0)
    is_seen = (rng.random((5, rows.shape[1])) < 0.5).repeat(16, axis=0) | (rng.random(rows.shape) < 0.2)
    rows = rows.where(is_seen)
    answers = net.compile().predict(rows)
    for row in range(0, len(rows), 7):
        truth = Truth(net, rows.iloc[row].dropna().to_dict())
        for name, answer in answers.items():
            assert_allclose(answer.probabilities[row], truth.probabilities(name), atol=1e-12)


@pytest.mark.parametrize("rare", [1e-3, 1e-16, 1e-40])
def test_a_long_chain_of_rare_steps_keeps_its_digits(rare):
    steps = {f"x{t}": Categorical([0, 1], [[1 - rare, rare], [rare, 1 - rare]], [f"x{t - 1}"]) for t in range(1, 201)}
    graph = Network({"x0": Categorical([0, 1], [0.5, 0.5])} | steps).compile()
    posterior = graph.query({f"x{t}": t % 2 for t in range(200)})
    assert posterior.log_evidence == pytest.approx(np.log(0.5) + 199 * np.log(rare), rel=1e-12)
    assert posterior["x200"][0] == pytest.approx(rare, rel=1e-9, abs=0)


def test_a_block_with_a_slot_gives_its_members_moments_under_each_copy():
    net = Network(
        {
            "a": Categorical([0, 1], [0.5, 0.5]),
            "x": Gaussian([0, 4], 1, parents=["a"]),
            "y": Gaussian(0, 1, {"x": 1}, ["x"]),
        }
    )
    runner = net.inference.planner.whole().runners[0]
    slot = np.full(runner.circuit.n_keys, -1, np.int32)
    slot[runner.circuit.n_variables + runner.homes["x"][0]] = FIRST_ANSWER
    slot[runner.ids["x"]] = FIRST_ANSWER + 2
    out = np.empty((FIRST_ANSWER + 6, 16))
    run.marginals(runner.circuit, runner.cells(net.coded_table({"a": [0], "y": [2.0]}).coded()), Answers(slot, out, 0))
    assert_allclose(out[FIRST_ANSWER:, 0], [1, 0, 1, 3, 0.5, 0.5])
