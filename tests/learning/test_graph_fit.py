import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgpdg import (
    Between,
    Categorical,
    DataError,
    DecisionGraph,
    Gaussian,
    Mixture,
    Network,
    Notice,
    fit,
    learn_graph,
    learn_network,
)
from cgpdg.distributions.gaussian_algebra import Moments, regress
from cgpdg.engine.circuit import Circuit
from cgpdg.learning.estimation.priors import Prior
from cgpdg.tables.partitions import Stream
from tests import models
from tests.oracle import Truth


def holed(rows, share=0.25):
    return rows.mask(np.random.default_rng(0).random(rows.shape) < share)


def test_complete_rows_give_frequencies_and_least_squares():
    graph = models.delivery().compile()
    rows = graph.sample(400, seed=0)
    fitted, own = fit(graph, rows, prior=0), rows[rows["Route"] == "A"]
    slope, intercept = np.polyfit(own["Fuel"], own["Cost"], 1)
    cost = fitted.query({"Route": "A", "Fuel": 3.0})["Cost"]
    assert fitted.query()["Route"]["A"] == pytest.approx(len(own) / 400)
    assert cost.mean == pytest.approx(intercept + 3 * slope)
    assert cost.std == pytest.approx(np.std(own["Cost"] - slope * own["Fuel"]))
    assert fitted.report.converged


@pytest.mark.filterwarnings("ignore::cgpdg.Notice")
@given(
    st.integers(0, 10**6), st.sampled_from([models.graph, models.mixture]), st.sampled_from([0, 0.5, 5, Prior(3, 1)])
)
def test_em_never_lowers_its_objective(seed, kind, prior):
    rng = np.random.default_rng(seed)
    model = kind(rng)
    rows, weights = holed(model.sample(96, seed=seed)), rng.integers(4, size=96)
    fitted = fit(model, rows, weights=weights, prior=prior, max_iterations=4, restarts=1)
    assert np.diff(fitted.report.history).min() > -1e-8
    used = weights > 0
    assert fitted.report.scores["log_likelihood"] == pytest.approx(fitted.log_prob(rows[used]) @ weights[used])


def test_the_likelihood_with_missing_cells_is_exact_and_at_a_maximum():
    graph = models.delivery().compile()
    rows = holed(graph.sample(150, seed=1))
    fitted = fit(graph, rows, prior=0, tolerance=1e-10)
    exact = sum(Truth(fitted, row.dropna().to_dict()).log_evidence for _, row in rows.iterrows())
    assert fitted.report.scores["log_likelihood"] == pytest.approx(exact)
    assert exact > graph.log_prob(rows).sum()


def test_weights_are_repeats_and_a_stream_is_the_table():
    graph = models.delivery().compile()
    rows = holed(graph.sample(90, seed=2)).assign(w=np.arange(90) % 3)
    expected = fit(graph, rows.loc[rows.index.repeat(rows["w"])].drop(columns="w")).report.history
    for table in (rows, Stream(lambda: iter([rows[:7], rows[:0], rows[7:]]))):
        np.testing.assert_allclose(fit(graph, table, weights="w").report.history, expected, rtol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_a_hidden_parent_leaves_a_symmetric_start(offset):
    def two(intercept):
        return Network({"H": Categorical([0, 1], [0.3, 0.7]), "X": Gaussian(intercept, 1.0, parents=["H"])}).compile()

    start, rows = two([0, 1e-6]), two([offset - 3, offset + 3]).sample(1500, seed=0)[["X"]]
    fitted = fit(DecisionGraph(start.variables, start.parts), rows, hidden={"H": [0, 1]})
    means = sorted(fitted.query({"H": state})["X"].mean - offset for state in (0, 1))
    assert means == pytest.approx([-3, 3], abs=0.15)


@pytest.fixture
def layouts(monkeypatch):
    """An entry for each circuit that is laid out."""
    made, lay_out = [], Circuit.__init__
    monkeypatch.setattr(Circuit, "__init__", lambda *arguments: made.append(lay_out(*arguments)))
    return made


@pytest.mark.parametrize("n_members", [1, 2])
def test_em_builds_each_circuit_once(layouts, n_members):
    graph = models.delivery().compile()
    rows = holed(graph.sample(400, seed=0))
    layouts.clear()
    told = []
    fitted = fit(Mixture([graph] * 2) if n_members > 1 else graph, rows, tolerance=1e-3, progress=told.append)
    assert len(told) >= len(fitted.report.history) - 1 > 2
    assert len(layouts) == n_members


def levels(share=0.3, intercept=(0.0, 4.0)):
    return Network(
        {
            "A": Categorical(["x", "y"], [share, 1 - share]),
            "B": Categorical([0, 1], [[0.9, 0.1], [0.4, 0.6]], ["A"]),
            "X": Gaussian(intercept, [1.0, 2.0], parents=["A"]),
        }
    )


@pytest.mark.parametrize("centred", [False, True])
def test_a_prior_means_what_it_does_on_a_network(centred):
    net = levels()
    rows = net.sample(30, seed=0)
    centre = levels(0.8, (3.0, -1.0)) if centred else None
    graph = net.compile()
    expected = fit(net, rows, prior=Prior(6, 1, centre))
    found = fit(graph, rows, prior=Prior(6, 1, centre and centre.compile()))
    np.testing.assert_allclose(found.log_prob(rows), expected.log_prob(rows), rtol=1e-9)


def test_a_centre_needs_the_structure_of_the_model():
    graph = levels().compile()
    for centre in (levels(), models.delivery().compile()):
        with pytest.raises(DataError, match="centre must have the nodes and edges"):
            fit(graph, graph.sample(10, seed=0), prior=Prior(1, centre=centre))


def test_pandas_own_labels_name_columns():
    rows = pd.DataFrame(np.random.default_rng(0).integers(30, size=(90, 2)) % [3, 30])
    graph = learn_graph(rows, types={0: "continuous", 1: "discrete"})
    assert len(graph.variables["1"].states) == rows[1].nunique()
    assert fit(graph, rows, hidden=[0]).report.converged


def test_an_iteration_cap_is_not_convergence():
    graph = models.delivery().compile()
    with pytest.warns(Notice, match="had not converged"):
        assert not fit(graph, holed(graph.sample(200, seed=0), 0.5), max_iterations=2).report.converged


def test_a_row_that_the_given_graph_rules_out_still_counts():
    graph = Network({"A": Categorical(["x", "y"], [1, 0])}).compile()
    assert fit(graph, {"A": ["x", "y", "y", "y"]}, prior=0).query()["A"]["y"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"Fuel": [Between(1, 2), 3.0]}, {}, "'Fuel' holds intervals"),
        ({"Fuel": [1.0, 2.0]}, {"weights": [1, -1]}, "row 1, column 'weights'"),
        ({"Fuel": [1.0, 2.0]}, {"weights": [0, 0]}, "weight is zero"),
        ({"Fuel": []}, {}, "no rows"),
        (Stream(lambda: iter([pd.DataFrame({"Route": [r]}) for r in ("A", "C")])), {}, "row 1, column 'Route'"),
    ],
)
def test_bad_rows_are_named(rows, options, message):
    with pytest.raises(DataError, match=message):
        fit(models.delivery().compile(), rows, **options)


def test_collinear_regressors_share_a_weight_and_an_empty_copy_is_finite():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    d = np.column_stack([2 * x + noise, x, x])
    moments = np.array([d.sum(axis=0), np.zeros(3)]), np.array([d.T @ d, np.zeros((3, 3))])
    intercepts, weights, stds = regress(Moments.about(np.array([200.0, 0.0]), np.zeros((2, 3)), *moments), floor=0.01)
    slope, intercept = np.polyfit(x, d[:, 0], 1)
    np.testing.assert_allclose(weights, [[slope / 2] * 2, [0, 0]], atol=1e-4)
    np.testing.assert_allclose([intercepts, stds], [[intercept, 0], [np.std(d[:, 0] - slope * x), 0.1]], atol=1e-8)


@pytest.mark.parametrize("learner", [learn_graph, learn_network])
def test_rows_that_are_all_at_atoms_show_their_column(learner, recwarn):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"refund": np.where(rng.random(300) < 0.7, 0, rng.lognormal(3, 1, 300))})
    refitted = fit(learner(rows), rows[rows["refund"] == 0])
    assert refitted.query()["refund"].atoms[0] > 0.99
    assert not [warning for warning in recwarn if warning.category is Notice]
