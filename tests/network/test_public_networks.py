"""The standard networks, against pyAgrum and published values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cgpdg


@pytest.mark.parametrize("name", ["alarm", "hailfinder", "water", "pigs", "munin1"])
def test_marginals_agree_with_pyagrum(data, name):
    pytest.importorskip("pyagrum")
    from benchmarks import networks

    net = networks.load(name)
    rows = networks.evidence(net, "random", 3)
    engine, predictions = networks.engines()[1](networks.to_agrum(net)), net.predict(rows)
    for i, case in enumerate(networks.cases(rows)):
        engine.setEvidence({variable: net.variables[variable].states.index(state) for variable, state in case.items()})
        posterior = net.query(case)
        for variable in net.variables:
            assert_allclose(predictions[variable].probabilities[i], engine.posterior(variable).toarray(), atol=1e-9)
            assert_allclose(posterior[variable].probabilities, engine.posterior(variable).toarray(), atol=1e-9)
        assert_allclose(predictions.log_evidence[i], np.log(engine.evidenceProbability()), atol=1e-9)


def test_zeros_and_equal_nodes_shrink_the_graph(data):
    net = cgpdg.load(data / "networks/discrete/pathfinder.bif.gz")
    assert net.compile().n_edges < 10_000 < 100_000 < net.size_estimate().table_entries
