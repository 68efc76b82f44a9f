"""Fitting dynamic networks and finding their arcs, against least squares, direct search and published fits."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import cgpdg
from cgpdg import (
    DAG,
    HMM,
    Categorical,
    Continuous,
    DynamicNetwork,
    Gaussian,
    Logistic,
    NoisyMax,
    Notice,
    Poisson,
    Prior,
    fit,
    learn_dynamic_network,
    learn_hmm,
)
from tests.sequence.networks import random_network, random_rows

LEVEL_STAYS = ["level.intercept", "level.weights", "flow.intercept", "flow.weights"]
STICKY = [[0.9, 0.1], [0.2, 0.8]]


def local_level(drift=1.0, noise=1.0, spread=1e7**0.5):
    level = Gaussian(0, drift, {"level[-1]": 1}, ["level[-1]"])
    flow = Gaussian(0, noise, {"level": 1}, ["level"])
    return DynamicNetwork({"level": level, "flow": flow}, {"level": Gaussian(0, spread)})


def switching(intercept=(0, 3), std=1.0, weight=0.5, transition=STICKY):
    return DynamicNetwork(
        {
            "regime": Categorical([0, 1], transition, ["regime[-1]"]),
            "y": Gaussian(intercept, std, {"y[-1]": weight}, ["regime", "y[-1]"]),
        },
        {"regime": Categorical([0, 1], [0.5, 0.5]), "y": Gaussian(0, 4)},
    )


def given_the_first(model, rows, n):
    return (model.log_prob(rows) - model.log_prob(rows[:n])).item()


def score(model):
    return model.report.scores["log_likelihood"]


def test_seen_columns_are_fitted_by_least_squares_and_counts():
    rows = switching(std=[1, 2]).sample(300, seed=0)
    fitted = fit(switching(), rows)
    y, regime = rows["y"].to_numpy(), rows["regime"].to_numpy()
    for state in (0, 1):
        steps = np.flatnonzero(regime[1:] == state) + 1
        weight, intercept = np.polyfit(y[steps - 1], y[steps], 1)
        std = np.std(y[steps] - weight * y[steps - 1])
        found = fitted.distributions["y"]
        assert_allclose(
            [found.weights["y[-1]"][state], found.intercept[state], found.std[state]], [weight, intercept, std]
        )
    assert_allclose(fitted.distributions["regime"].probabilities, pd.crosstab(regime[:-1], regime[1:], normalize=0))
    assert float(fitted.first["y"].std) == 4, "one row cannot show a spread"
    assert score(fitted) == pytest.approx(fitted.log_prob(rows)[0])


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize(
    "shared",
    [{"std": 1.0}, {"std": [1, 2]}, {"intercept": 1, "weight": [0.2, 0.6], "std": [1, 2]}, {"weight": [0.2, 0.6]}],
)
def test_tied_parameters_reach_the_maximum_of_a_direct_search(shared, offset):
    rows = switching(**shared).sample(150, seed=1)
    fitted = fit(switching(**shared), rows, tied=True, tolerance=1e-12).distributions["y"]
    parts = [fitted.intercept, fitted.weights["y[-1]"], fitted.std]
    given = switching(**shared).distributions["y"]
    assert [part.shape for part in parts] == [given.intercept.shape, given.weights["y[-1]"].shape, given.std.shape]
    y, regime = rows["y"].to_numpy(), rows["regime"].to_numpy()[1:]

    def loss(numbers):
        split = np.split(numbers, np.cumsum([part.size for part in parts])[:-1])
        intercept, weight, std = (np.broadcast_to(part, 2)[regime] for part in split)
        return (np.square((y[1:] - intercept - weight * y[:-1]) / std) / 2 + np.log(np.abs(std))).sum()

    found = np.concatenate(parts)
    assert loss(found) == pytest.approx(optimize.minimize(loss, found + 0.1).fun, abs=1e-6)
    if offset and fitted.intercept.size == 2:
        far = fit(switching(**shared), rows.assign(y=y + offset), tied=True, tolerance=1e-12).distributions["y"]
        assert_allclose(far.weights["y[-1]"], parts[1], atol=1e-5)


def test_hidden_regimes_are_found_from_a_start_that_tells_nothing():
    truth = switching(std=[0.5, 1.5])
    rows = truth.sample(400, seed=2)[["y"]]
    fitted = fit(switching(intercept=0, weight=0, transition=[0.5, 0.5]), rows)
    assert score(fitted) > truth.log_prob(rows)[0]
    assert_allclose(np.sort(fitted.distributions["y"].std), [0.5, 1.5], atol=0.15)
    assert np.diff(fitted.report.history).min() > -1e-12


def test_gaps_reach_the_maximum_of_a_direct_search():
    rows = local_level(1, 2, 3).sample(80, seed=3)[["flow"]]
    rows[np.random.default_rng(0).random(80) < 0.3] = np.nan
    fitted = fit(local_level(3, 3, 3), rows, fixed=LEVEL_STAYS, tolerance=1e-10)
    best = optimize.minimize(lambda stds: -local_level(*np.abs(stds), 3).log_prob(rows)[0], [1, 2])
    assert score(fitted) == pytest.approx(-best.fun, abs=1e-6)


def test_a_std_whose_best_value_is_zero_gets_there_in_a_few_iterations():
    rows = {"flow": np.diff(np.random.default_rng(0).normal(0, 2, 300)) + 10}  # it swings back, and never drifts
    fitted = fit(local_level(), rows, fixed=LEVEL_STAYS)
    best = optimize.minimize_scalar(lambda noise: -local_level(0, noise).log_prob(rows)[0], bounds=(1, 9))
    assert score(fitted) == pytest.approx(-best.fun, abs=1e-3)
    assert len(fitted.report.history) < 40


@pytest.mark.parametrize("prior", [0, Prior(rows=20)])
def test_leaps_end_where_plain_steps_do(prior):
    rows = switching().sample(300, seed=0)[["y"]]
    plain = switching((-1, 2))
    with warnings.catch_warnings(action="ignore", category=Notice):
        for _ in range(30):
            plain = fit(plain, rows, fixed="first", prior=prior, max_iterations=2)
    leapt = fit(switching((-1, 2)), rows, fixed="first", prior=prior, tolerance=1e-10)
    assert_allclose(leapt.distributions["y"].intercept, plain.distributions["y"].intercept, atol=1e-3)


def test_weights_count_as_copies_and_time_orders_the_rows():
    rows = switching().sample(30, seed=4, sequences=6).drop(columns="regime")
    rows["t"] = np.tile(np.arange(30), 6)
    counts = np.array([2, 0, 1, 1, 1, 1])
    again = rows[rows["sequence"] == 0].assign(sequence=1)
    copied = pd.concat([again, rows[rows["sequence"] != 1]]).drop(columns="t")
    options = {"by": "sequence", "tolerance": 1e-10, "fixed": "first"}
    shuffled = rows.assign(w=counts[rows["sequence"]]).sample(frac=1, random_state=0)
    weighted = fit(switching(), shuffled, order="t", weights="w", **options)
    assert score(weighted) == pytest.approx(score(fit(switching(), copied, **options)), abs=1e-5)


def test_every_kind_of_distribution_is_recovered():
    def model(slope, rates, leak, share):
        effect = [[1, 0], [1 - slope / 3, slope / 3]]
        return DynamicNetwork(
            {
                "on": Logistic([0, 1], [[0, -1], [0, 1]], {"x": [0, slope]}, ["on[-1]", "x"]),
                "calls": Poisson(rates, parents=["on"]),
                "sales": Poisson(2, {"x": slope / 4}, ["x"]),
                "alarm": NoisyMax([0, 1], {"on": effect, "kind": effect}, [1 - leak, leak]),
            },
            {"on": Categorical([0, 1], [0.5, 0.5])},
            {"kind": Categorical([0, 1], [1 - share, share])},
            ["x"],
        )

    rng = np.random.default_rng(0)
    given = pd.DataFrame({"x": rng.normal(size=4000), "id": np.arange(200).repeat(20)})
    rows = model(2, [1, 6], 0.1, 0.3).sample(given=given, by="id", seed=0)
    fitted = fit(model(1, [2, 3], 0.3, 0.5), rows.drop(columns="on"), by="id", tolerance=1e-4)
    found = fitted.distributions
    assert_allclose(found["on"].weights["x"][:, 1], 2, atol=0.3)
    assert_allclose(found["calls"].rate, [1, 6], atol=0.2)
    assert_allclose([found["sales"].weights["x"], found["alarm"].leak[1]], [0.5, 0.1], atol=0.03)
    assert fitted.static["kind"].probabilities[1] == pytest.approx(rows["kind"].astype(int).mean())


def test_a_prior_adds_counts_or_draws_toward_its_centre():
    rows = switching().sample(40, seed=5)
    regime = rows["regime"].to_numpy()
    counts = pd.crosstab(regime[:-1], regime[1:]).to_numpy() + 2
    assert_allclose(
        fit(switching(), rows, prior=2).distributions["regime"].probabilities, counts / counts.sum(1)[:, None]
    )
    centre = switching([1, 2], [2, 3], [0.1, 0.3], [[0.6, 0.4], [0.5, 0.5]])
    fitted = fit(switching(), rows, prior=Prior(1e9, centre=centre))
    assert_allclose(fitted.distributions["regime"].probabilities, [[0.6, 0.4], [0.5, 0.5]], atol=1e-5)
    found = fitted.distributions["y"]
    assert_allclose([found.intercept, found.std, found.weights["y[-1]"]], [[1, 2], [2, 3], [0.1, 0.3]], atol=1e-5)


def test_a_placeholder_for_the_first_step_gives_way_to_its_column():
    rows = switching().sample(100, seed=6)
    rows["y"] += 1000
    assert float(fit(switching(), rows).first["y"].intercept) == pytest.approx(rows["y"].mean())


def test_a_dag_with_lags_is_fitted_as_a_dynamic_network():
    rows = switching(std=[0.5, 1.5]).sample(300, seed=7)[["y"]]
    dag = DAG([("regime[-1]", "regime"), ("regime", "y"), ("y[-1]", "y")])
    fitted = fit(dag, rows, {"regime": 2})
    assert score(fitted) == pytest.approx(score(learn_hmm(rows, 2, lags=1)), abs=1e-3)
    assert isinstance(fit(DAG([("y[-1]", "y")]), rows.assign(**{"y[-1]": rows["y"].shift()})), cgpdg.Network)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": "y.mean"}, "'y.mean' is not a part"),
        ({"tied": ["z"]}, "'z' is not a variable"),
        ({"hidden": ["z"]}, "'z' is not a variable"),
        ({"known": "y"}, "state of an HMM"),
        ({"inputs": ["y"]}, "already says"),
        ({"prior": Prior(1, centre=local_level())}, "same structure"),
        ({"weights": [1, 2, 1]}, "changes within a sequence"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(cgpdg.Error, match=message):
        fit(switching(), {"y": [1, 2, 3]}, **options)


def test_a_tied_covariance_is_the_pooled_one():
    rng = np.random.default_rng(8)
    states = np.arange(300) // 10 % 3
    points = rng.normal(size=(300, 2)) @ [[1, 0.5], [0, 1]] + np.array([[0, 0], [3, 1], [1, 4]])[states]
    hmm = learn_hmm({"a": points[:, 0], "b": points[:, 1]}, known=states, covariance="tied")
    pooled = sum(np.cov(points[states == state].T, bias=True) for state in range(3)) / 3
    assert isinstance(hmm, HMM)
    assert_allclose(hmm.passes.emitter.gaussians.covariances, [pooled] * 3, atol=1e-6)
    assert hmm.n_parameters == 8 + 6 + 3


def test_a_column_of_numbered_states_gives_their_number():
    assert learn_hmm({"y": [1.1, 2, 3, 4], "known": [0, 0, 1, 1]}, known="known").states == (0, 1)


def test_known_states_with_lags():
    rows = switching(std=[1, 2]).sample(200, seed=9)
    learned = learn_hmm(rows, known="regime", lags=1)
    assert_allclose(learned.distributions["y"].std, fit(switching(), rows).distributions["y"].std)


def test_a_copied_lag_is_pointed_to_lags_which_forecast_well():
    model = DynamicNetwork({"y": Gaussian(0, 1, {"y[-1]": 0.95}, ["y[-1]"])}, {"y": Gaussian(0, 3)})
    rows = model.sample(500, seed=10)
    with pytest.warns(Notice, match="'before' is 'y' 1 step back.*lags=1"):
        learn_hmm(rows.assign(before=rows["y"].shift()), 2, restarts=1)
    ahead = learn_hmm(rows, "bic", lags=1, restarts=2).forecast(rows)["y"]
    assert_allclose([ahead.mean[0], ahead.std[0]], [0.95 * rows["y"].iloc[-1], 1], atol=0.2)


def test_a_year_orders_a_panel_and_is_no_variable():
    rows = switching([0, 6], weight=0).sample(20, seed=11, sequences=8).drop(columns="regime")
    dated = rows.assign(year=np.tile(np.arange(2000, 2020), 8))[::-1]
    with pytest.warns(Notice, match="order of 'year'"):
        learned = learn_hmm(dated, 2, by="sequence")
    assert list(learned.variables) == ["y"]
    assert score(learned) == pytest.approx(score(learn_hmm(rows, 2, by="sequence")), abs=1e-3)


@pytest.mark.parametrize("share_missing", [0, 0.02])
def test_arcs_are_found_across_and_within_steps(share_missing):
    truth = DynamicNetwork(
        {
            "mode": Categorical(["a", "b"], STICKY, ["mode[-1]"]),
            "x": Gaussian([0, 2], 1, {"x[-2]": 0.6, "u": 1}, ["mode", "x[-2]", "u"]),
            "y": Gaussian([0, 3], 1, {"x[-1]": 1}, ["kind", "x[-1]"]),
        },
        {"mode": Categorical(["a", "b"], [0.5, 0.5]), "x": Gaussian(0, 1), "y": Gaussian(0, 1)},
        {"kind": Categorical(["p", "q"], [0.5, 0.5])},
        ["u"],
    )
    rng = np.random.default_rng(12)
    given = pd.DataFrame({"u": rng.normal(size=1500), "id": np.arange(15).repeat(100)})
    rows = truth.sample(given=given, by="id", seed=0)
    for name in ("mode", "y"):
        rows.loc[rng.random(1500) < share_missing, name] = np.nan
    learned = learn_dynamic_network(rows, 2, by="id", inputs=["u"])
    assert list(learned.static) == ["kind"]
    for name, own in truth.distributions.items():
        assert set(learned.distributions[name].parents) == set(own.parents)
    assert score(learned) == pytest.approx(learned.log_prob(rows, "id").sum())
    assert score(learned) > truth.log_prob(rows, "id").sum() - 10


def test_constraints_reach_lags():
    rows = switching().sample(300, seed=13)
    learned = learn_dynamic_network(rows, forbidden=[("y[-1]", "y")], required=[("regime[-1]", "y")])
    assert {"regime[-1]"} == {"regime[-1]", "y[-1]"}.intersection(learned.distributions["y"].parents)
    with pytest.raises(cgpdg.DataError, match="No sequence has more than 300 steps"):
        learn_dynamic_network(rows, 300)
    with pytest.raises(cgpdg.DataError, match="No sequence has more than 3 steps"):
        learn_hmm(rows.assign(id=np.arange(300) // 3), 2, by="id", lags=3)


def test_the_nile(data):
    rows = pd.read_csv(data / "dynamic/nile.csv")
    fitted = fit(local_level(), rows, order="year", fixed=LEVEL_STAYS)
    assert_allclose([own.std**2 for own in fitted.distributions.values()], [1469.1, 15099], rtol=1e-3)
    free = fit(local_level(), rows, order="year")
    assert abs(free.smooth(rows, order="year")["level"].mean.mean() - rows["flow"].mean()) < 5
    dag = DAG([("level[-1]", "level"), ("level", "flow")])
    others = [fit(local_level(spread=1), rows, order="year"), fit(dag, rows, {"level": Continuous()}, order="year")]
    assert min(map(score, [fitted, free, *others])) > -641.58559


def test_published_switching_regressions(data):
    gnp = pd.read_csv(data / "dynamic/hamilton_gnp.csv")[["growth"]]
    assert given_the_first(learn_hmm(gnp, 2, lags=4, covariance="tied"), gnp, 4) > -181.26339
    funds = learn_hmm(pd.read_csv(data / "dynamic/fedfunds.csv"), 2, covariance="tied")
    assert score(funds) > -508.63592
    found = funds.emissions["fedfunds"]
    assert_allclose([*found.intercept, *found.std], [3.70877, 9.556793, 2.107562], atol=0.01)
    output = pd.read_csv(data / "dynamic/mar_filardo.csv")[["dlip", "dmdlleading"]]
    options = {"inputs": ["dmdlleading[-1]"], "inputs_on": "transition", "covariance": "tied", "restarts": 3}
    assert given_the_first(learn_hmm(output, 2, lags=4, **options), output, 5) > -586.5718


def test_depmixs_speed(data):
    rows = pd.read_csv(data / "dynamic/depmix_speed.csv").drop(columns="prev")
    assert score(learn_hmm(rows.drop(columns="Pacc"), 2, by="series")) > -296.115107
    learned = learn_hmm(rows, 2, by="series", inputs=["Pacc[-1]"], inputs_on="transition", restarts=3)
    assert score(learned) == pytest.approx(-248.972219, abs=1e-4)


@pytest.mark.parametrize(("n_discrete", "n_continuous"), [(3, 0), (0, 3), (1, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_em_never_loses_on_random_networks(n_discrete, n_continuous, seed):
    rng = np.random.default_rng(seed)
    model = random_network(rng, n_discrete, n_continuous, zeros=seed == 0)
    rows = pd.concat(pd.DataFrame(random_rows(rng, model, 4)).assign(id=i) for i in range(25))
    with warnings.catch_warnings(action="ignore", category=Notice):
        fitted = fit(model, rows, by="id", max_iterations=25, tied=seed == 1)
    assert np.diff(fitted.report.history).min() > -1e-9
    assert score(fitted) == pytest.approx(fitted.log_prob(rows, "id").sum())
    assert score(fitted) > model.log_prob(rows, "id").sum()


def test_fitting_a_network_loads_no_sequence_kernels():
    program = "import sys, cgpdg; cgpdg.fit; assert 'cgpdg.sequence' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_hidden_level_is_fitted_alike_in_any_unit():
    def walk(drift, noise):
        level = Gaussian(0, drift, {"level[-1]": 1}, ["level[-1]"])
        seen = Gaussian(0, noise, {"level": 1}, ["level"])
        return DynamicNetwork({"level": level, "seen": seen}, first={"level": Gaussian(0, noise)})

    rows = walk(1, 3).sample(300, seed=0)[["seen"]]
    plain, tiny = (
        fit(walk(5 * unit, 5 * unit), rows * unit, fixed=["seen.intercept", "seen.weights"]).distributions["level"].std
        / unit
        for unit in (1, 1e-8)
    )
    assert tiny == pytest.approx(plain, rel=1e-2)
