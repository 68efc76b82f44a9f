"""Fitting and learning networks in which a discrete variable or a count has continuous parents."""

import math

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from cgpdg import (
    DAG,
    Categorical,
    DataError,
    Formula,
    Gaussian,
    Logistic,
    Network,
    Notice,
    Poisson,
    Threshold,
    credible_intervals,
    fit,
    learn_network,
)

QUITTING = DAG([("age", "quit"), ("quit", "gain"), ("age", "gain")])
X_TO_D = DAG([("x", "d")])


def smokers(n=1500):
    """The old quit more often and gain less weight, so the raw difference understates an effect of 3.1 kg."""
    rng = np.random.default_rng(0)
    age = rng.normal(44, 12, n)
    quits = rng.random(n) < special.expit(-2.4 + 0.03 * age)
    return pd.DataFrame({"age": age, "quit": quits, "gain": 9 - 0.16 * age + 3.1 * quits + rng.normal(0, 2, n)})


def patients(n=800):
    rng = np.random.default_rng(1)
    age = rng.normal(33, 11, n)
    bmi = rng.normal(29 + 0.1 * age, 6)
    diabetes = rng.random(n) < special.expit(-6 + 0.11 * bmi + 0.05 * age)
    return pd.DataFrame(
        {"age": age, "BMI": bmi, "diabetes": np.where(diabetes, "yes", "no"), "noise": rng.normal(size=n)}
    )


def regression(x, y, weights=None):
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, y, weights)
    return np.append(peer.intercept_, peer.coef_)


def test_a_confounder_is_fitted_as_it_is_drawn():
    rows = smokers()
    net = fit(QUITTING, rows)
    quits = net.distributions["quit"]
    assert_allclose([quits.intercept[1], quits.weights["age"][1]], regression(rows[["age"]], rows["quit"]), rtol=1e-6)
    gains = [net.do({"quit": state}).query()["gain"].mean for state in (False, True)]
    assert gains[1] - gains[0] == pytest.approx(3.1, abs=0.2)
    assert rows.groupby("quit")["gain"].mean().diff().iloc[1] < 2.7
    assert net.report.scores["log_likelihood"] == pytest.approx(net.log_prob(rows).sum())
    assert net.report.scores["bic"] == pytest.approx(net.log_prob(rows).sum() - 10 * math.log(1500) / 2)
    lazy = fit(QUITTING, dd.from_pandas(rows, 3)).distributions["quit"]
    assert_allclose(lazy.intercept, quits.intercept, rtol=1e-9)


def test_weights_and_gaps_in_a_last_child_need_no_em():
    rows = patients()[["BMI", "diabetes"]]
    weights = np.random.default_rng(0).integers(0, 4, len(rows))
    net = fit(DAG([("BMI", "diabetes")]), rows.assign(diabetes=rows["diabetes"][:600]), weights=weights)
    own = net.distributions["diabetes"]
    expected = regression(rows[["BMI"]][:600], rows["diabetes"][:600], weights[:600])
    assert_allclose([own.intercept[1], own.weights["BMI"][1]], expected, rtol=1e-6)
    assert len(net.report.history) == 1


def test_gaps_that_depend_on_the_child_reach_the_maximum_likelihood():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    d = rng.random(1000) < special.expit(-0.5 + 2 * x)
    is_gap = rng.random(1000) < np.where(d, 0.7, 0.1)
    nodes, weights = special.roots_hermitenorm(60)

    def loss(p):
        mean, std, intercept, slope = p
        sign = 2.0 * d - 1
        seen = stats.norm.logpdf(x, mean, std) + special.log_expit(sign * (intercept + slope * x))
        chance = special.expit(intercept + slope * (mean + std * nodes)) @ weights / weights.sum()
        return -np.where(is_gap, np.log(np.where(d, chance, 1 - chance)), seen).sum()

    best = optimize.minimize(loss, [0, 1, 0, 1], bounds=[(-9, 9), (0.1, 9), (-9, 9), (-9, 9)])
    net = fit(X_TO_D, {"x": np.where(is_gap, np.nan, x), "d": d})
    parent, child = net.distributions.values()
    assert_allclose([parent.intercept, parent.std, child.intercept[1], child.weights["x"][1]], best.x, atol=0.03)
    assert net.report.scores["log_likelihood"] == pytest.approx(-best.fun, abs=0.05)
    assert abs(x[~is_gap].mean() - best.x[0]) > 0.2


def test_gaps_everywhere():
    rows = smokers()
    net = fit(QUITTING, rows.astype({"quit": object}).mask(np.random.default_rng(0).random(rows.shape) < 0.25))
    gains = [net.do({"quit": state}).query()["gain"].mean for state in (False, True)]
    assert gains[1] - gains[0] == pytest.approx(3.1, abs=0.3)
    assert net.report.converged


def test_a_hidden_number_behind_discrete_answers():
    items = {f"q{i}": Logistic([0, 1], [0, i - 1.5], {"a": [0, 1.5]}, ["a"]) for i in range(4)}
    truth = Network({"a": Gaussian(0, 1)} | items, hidden=["a"])
    rows = truth.sample(1000, seed=0)
    blank = Logistic([0, 1], [0, 0], {"a": [0, 0]}, ["a"])
    net = fit(Network({"a": Gaussian(0, 1)} | dict.fromkeys(items, blank), hidden=["a"]), rows, tolerance=1e-4)
    assert net.log_prob(rows).sum() > truth.log_prob(rows).sum() - 1


def test_separated_classes():
    x = np.linspace(0, 10, 60)
    with pytest.warns(Notice, match="'d'.*separated"):
        net = fit(X_TO_D, {"x": x, "d": x > 5})
    chances = net.predict({"x": [0.0, 4, 6, 10]}, ["d"])["d"][True]
    assert 1e-6 < chances[0] < chances[1] < 0.25
    assert 0.75 < chances[2] < chances[3] < 1 - 1e-6


def test_a_network_keeps_its_kinds():
    truth = Network({
        "g": Categorical(["a", "b"], [0.5, 0.5]),
        "x": Gaussian(1, 1),
        "visits": Poisson(2, {"x": 0.4}, ["x"]),
        "calls": Poisson([1, 3], parents=["g"]),
        "grade": Threshold(["C", "B", "A"], [0, 3], {"x": 2}, 2, ["x"]),
        "sign": Threshold(["-", "+"], 0, {"x": 1}, 0, ["x"]),
        "noisy": Formula("Normal(x * x, 1)"),
    })  # fmt: skip
    rows = truth.sample(4000, seed=0)
    with pytest.warns(Notice, match="do not change 'noisy', since"):
        own = fit(truth, rows).distributions
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(rows[["x"]], rows["visits"])
    assert_allclose([np.log(own["visits"].rate), own["visits"].weights["x"]], [peer.intercept_, *peer.coef_], rtol=1e-6)
    assert_allclose(own["calls"].rate, rows.groupby("g", observed=True)["calls"].mean(), rtol=1e-6)
    assert_allclose([*own["grade"].cuts, own["grade"].weights["x"], own["grade"].std], [0, 3, 2, 2], atol=0.15)
    assert own["sign"].cuts == 0
    assert isinstance(own["noisy"], Formula)
    with pytest.raises(DataError, match="'visits': 2.5 is not a count"):
        fit(truth, rows.assign(visits=2.5))
    with pytest.raises(DataError, match="sign=-.*impossible"):
        fit(truth, rows.assign(sign="-"))
    with pytest.raises(DataError, match="only for tables and Gaussians"):
        credible_intervals(truth, rows)


def test_tied_copies_share_one_regression():
    plate = Network({"x": Gaussian(0, 1), "d": Logistic([0, 1], [0, 1], {"x": [0, 2]}, ["x"])}).replicate(["x", "d"], 3)
    rows = plate.sample(100, seed=0)
    own = fit(plate, rows, tied=True).distributions["d[2]"]
    x, d = (rows.filter(like=name).to_numpy(float).ravel() for name in "xd")
    assert_allclose([own.intercept[1], own.weights["x[2]"][1]], regression(x[:, None], d), rtol=1e-6)


@pytest.mark.parametrize("method", ["search", "pc"])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_tiers_give_a_disease_its_continuous_causes(method, gaps):
    rows = patients()
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < gaps)
    net = learn_network(rows, method=method, tiers=[["age", "noise"], ["BMI"], ["diabetes"]])
    assert set(net.dag.parents("diabetes")) == {"age", "BMI"}
    lean, heavy = (net.query({"BMI": bmi})["diabetes"]["yes"] for bmi in (22, 44))
    assert lean < 0.17
    assert heavy > 0.55
    assert net.query({"diabetes": "yes"})["BMI"].mean > net.query()["BMI"].mean + 1


def test_only_constraints_call_for_a_continuous_parent():
    rows = patients()
    assert not learn_network(rows).dag.parents("diabetes")
    assert learn_network(rows, required=[("noise", "diabetes")]).dag.parents("diabetes") == ("noise",)
    assert learn_network(rows, forbidden=[("diabetes", "BMI")]).dag.parents("diabetes") == ("BMI",)


def test_a_learned_network_is_thinned_until_it_answers():
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=2000)}
    last = 0
    for i in range(11):
        rows[f"d{i}"] = last = rng.random(2000) < special.expit(1.5 * rows["x"] + 2 * last - 1)
    with pytest.warns(Notice, match="weakest arcs"):
        net = learn_network(rows, tiers=[[name] for name in rows])
    assert net.query({"d10": True})["x"].mean == pytest.approx(rows["x"][last].mean(), abs=0.1)
