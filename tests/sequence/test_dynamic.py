"""Dynamic networks where unrolling cannot follow: long, wide, extreme and approximate; and their errors."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cgpdg
from cgpdg import HMM, Between, Categorical, DynamicNetwork, Gaussian, Logistic, Notice, Poisson, Threshold
from cgpdg.sequence.expectation import StepExpectation
from cgpdg.sequence.question import Question
from tests.sequence import chains

COIN = Categorical([0, 1], [0.5, 0.5])
STICKY = Categorical([0, 1], [[0.9, 0.1], [0.2, 0.8]], ["s[-1]"])
NORMAL = Gaussian(0, 1)


def level(*, switching=False):
    x = (
        Gaussian([0, 1], [0.3, 1], {"x[-1]": 0.9}, ["s", "x[-1]"])
        if switching
        else Gaussian(0, 1, {"x[-1]": 0.9}, ["x[-1]"])
    )
    step = {"s": STICKY, "x": x, "y": Gaussian(0, 0.5, {"x": 1}, ["x"])}
    return DynamicNetwork(step, {"s": COIN, "x": NORMAL})


@pytest.mark.parametrize("gaps", ["none", "periodic", "rare", "many"])
def test_a_long_series_against_the_plain_recursion(gaps):
    """Covariances are reused once they settle, and with many gaps their memory fills and is emptied."""
    n = 20_000
    chance = np.random.default_rng(0).random(n)
    y = level().sample(n, seed=0)["y"].to_numpy().copy()
    y[{"none": chance < 0, "periodic": np.arange(n) % 3 > 0, "rare": chance < 0.01, "many": chance < 0.5}[gaps]] = (
        np.nan
    )
    means, variances = np.zeros(n), np.ones(n)
    for t, value in enumerate(y):
        if t:
            means[t], variances[t] = 0.9 * means[t - 1], 0.81 * variances[t - 1] + 1
        if value == value:
            gain = variances[t] / (variances[t] + 0.25)
            means[t], variances[t] = means[t] + gain * (value - means[t]), (1 - gain) * variances[t]
    for t in range(n - 2, -1, -1):
        ahead = 0.81 * variances[t] + 1
        gain = 0.9 * variances[t] / ahead
        means[t] += gain * (means[t + 1] - 0.9 * means[t])
        variances[t] += gain**2 * (variances[t + 1] - ahead)
    smoothed = level().smooth({"y": y})["x"]
    assert_allclose([smoothed.mean, smoothed.variance], [means, variances], atol=1e-10)


@pytest.mark.parametrize(("n_sequences", "missing"), [(1, 0.2), (300, 0.2), (40, 0)])
def test_a_system_wider_than_the_lanes_against_dense_algebra(n_sequences, missing):
    n, p, length = 19, 18, 6
    rng = np.random.default_rng(0)
    transition = rng.normal(size=(n, n)) / 5
    design = rng.normal(size=(p, n))
    xs, ys = [f"x{i}" for i in range(n)], [f"y{j}" for j in range(p)]

    def regressions(names, matrix, parents):
        weights = (dict(zip(parents, row, strict=True)) for row in matrix)
        return {name: Gaussian(0, 1, own, parents) for name, own in zip(names, weights, strict=True)}

    step = regressions(xs, transition, [f"{x}[-1]" for x in xs]) | regressions(ys, design, xs)
    model = DynamicNetwork(step, dict.fromkeys(xs, NORMAL))
    rows = model.sample(length, seed=0, sequences=n_sequences)[["sequence", *ys]]
    rows[ys] = rows[ys].mask(rng.random((len(rows), p)) < missing)
    values = rows[ys].to_numpy()[-length:].ravel()
    seen = values == values
    shocks = np.eye(length * n) - np.kron(np.eye(length, k=-1), transition)
    reading = np.kron(np.eye(length), design)[seen]
    covariance = np.linalg.inv(shocks.T @ shocks + reading.T @ reading)
    mean = covariance @ reading.T @ values[seen]
    smoothed = model.smooth(rows, "sequence")
    assert_allclose(np.transpose([smoothed[x].mean[-length:] for x in xs]).ravel(), mean, atol=1e-10)
    assert_allclose(np.transpose([smoothed[x].variance[-length:] for x in xs]).ravel(), covariance.diagonal())
    if n_sequences == 1:
        moments = StepExpectation(model.template, Question(model, rows, "sequence").panel()).run(model.template)[0]
        found = moments["x18", 1]
        products = (covariance + np.outer(mean, mean)).reshape(length, n, length, n)
        expected = sum(products[t, 18, t - 1] for t in range(1, length))
        assert_allclose(found.scatter[0, 0, 1:] + found.count * found.mean[0, 0] * found.mean[0, 1:], expected)


def test_going_back_takes_memory_only_for_steps_that_have_not_settled(monkeypatch):
    xs = [f"x{i}" for i in range(20)]
    step = {x: Gaussian(0, 1, {f"{x}[-1]": 0.5}, [f"{x}[-1]"]) for x in xs}
    model = DynamicNetwork(step | {"y": Gaussian(0, 1, dict.fromkeys(xs, 1), xs)}, dict.fromkeys(xs, NORMAL))
    y = np.random.default_rng(0).normal(size=4000)
    expected = model.smooth({"y": y})["x0"].variance
    monkeypatch.setenv("CGPDG_MEMORY_LIMIT", "10MB")
    assert_allclose(model.smooth({"y": y})["x0"].variance, expected)
    with pytest.raises(cgpdg.TooLargeError, match="Going back through 4,000 steps of 20 hidden numbers"):
        model.smooth({"y": np.where(y > 0, y, np.nan)})


def test_a_vague_start_and_no_noise_lose_no_digits():
    """A straight line under a prior that is all but flat is least squares."""
    trend = DynamicNetwork(
        {
            "slope": Gaussian(0, 0, {"slope[-1]": 1}, ["slope[-1]"]),
            "x": Gaussian(0, 0, {"x[-1]": 1, "slope": 1}, ["x[-1]", "slope"]),
            "y": Gaussian(0, 0.01, {"x": 1}, ["x"]),
        },
        {"slope": Gaussian(0, 1e4), "x": Gaussian(0, 1e4)},
    )
    y = np.random.default_rng(0).normal(np.arange(50.0), 0.01)
    slope = trend.smooth({"y": y})["slope"]
    assert_allclose(slope.mean, np.polyfit(np.arange(50), y, 1)[0], rtol=1e-9)
    assert_allclose(slope.variance, 1e-4 * float(Fraction(12, 50 * (50**2 - 1))), rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_an_hmm_answers_as_its_general_form(seed):
    """With zeros, and outliers that only logarithms survive."""
    rng = np.random.default_rng(seed)
    hmm = chains.random_hmm(rng, 3, zeros=True)
    table = chains.random_table(rng, hmm, [60, 1, 25], missing=0.2 * (seed % 2))
    table.loc[[7, 70], "w"] = 1000
    general = DynamicNetwork(hmm.distributions, hmm.first)
    assert_allclose(general.log_prob(table, "id"), hmm.log_prob(table, "id"), rtol=1e-12)
    for call in (
        lambda m: m.smooth(table, "id"),
        lambda m: m.filter(table, "id"),
        lambda m: m.forecast(table, 3, "id"),
    ):
        pd.testing.assert_frame_equal(call(general).to_frame(), call(hmm).to_frame(), atol=1e-9)
    filled = hmm.impute(table, "id")
    assert not filled.isna().any(axis=None)
    assert_allclose(filled["x"], hmm.smooth(table, "id")["x"].mean)
    assert pickle.loads(pickle.dumps(hmm.smooth(table, "id")))["n"].mean.shape == (86,)


def test_an_hmms_vague_cells_and_point_masses_answer_as_in_its_general_form():
    emissions = {"d": Categorical([0, 1, 2], [[0.7, 0.3, 0], [0.1, 0.4, 0.5]]), "x": Gaussian([0, 2], 1)}
    hmm = HMM([0, 1], [1, 0], [[0.6, 0.4], [0.3, 0.7]], emissions | {"rain": Gaussian([0, 3], [0, 1])})
    rows = {"d": [0, cgpdg.OneOf(1, 2), None, 1], "x": [0.5, None, Between(1, 4), 2], "rain": [0, None, None, 2.5]}
    general = DynamicNetwork(hmm.distributions, hmm.first).smooth(rows)
    pd.testing.assert_frame_equal(hmm.smooth(rows).to_frame(), general.to_frame(), atol=1e-12)
    for name in ("x", "rain"):
        assert_allclose(hmm.smooth(rows)[name].cdf(1.5), general[name].cdf(1.5))


def test_an_hmm_draws_given_rows_and_known_states():
    hmm = HMM(["a", "b"], [0.3, 0.7], [[0.9, 0.1], [0.4, 0.6]], {"x": Gaussian([0, 2], 1)})
    rows, known = {"x": [0.5, None, Between(3, 4)]}, [None, "a", None]
    drawn = hmm.sample(5, 0, sequences=5000, given=rows, known=known)
    expected = np.append(hmm.smooth(rows, known=known)["b"], hmm.forecast(rows, 2, known=known).state["b"])
    assert_allclose((drawn["state"] == "b").to_numpy().reshape(-1, 5).mean(axis=0), expected, atol=0.025)
    assert drawn["x"][2::5].between(3, 4).all()
    assert_allclose(drawn["x"][2::5].mean(), hmm.smooth(rows, known=known)["x"].mean[2], atol=0.02)


def test_any_distribution_whose_continuous_parents_are_seen():
    model = DynamicNetwork(
        {
            "s": Logistic([0, 1], [[0, -1], [0, 1]], {"y[-1]": [0, 0.8]}, ["s[-1]", "y[-1]"]),
            "y": Gaussian([0, 1], 1, parents=["s"]),
            "n": Poisson([1, 4], {"y": 0.3}, ["s", "y"]),
            "band": Threshold(["low", "high"], [0.5], {"y": 1}, 0.7, ["y"]),
            "z": Gaussian([0, 3], 1, {"n[-1]": 0.1}, ["s", "n[-1]"]),
        },
        {"s": COIN, "z": NORMAL},
    )
    rows = {"y": [0.2, 1.4, -0.3], "n": [0, 5, None], "band": ["low", None, "high"], "z": [None, Between(1, 2), 0.5]}
    given = {f"{name}[{t}]": cell for name, cells in rows.items() for t, cell in enumerate(cells)}
    expected, smoothed = model.unroll(3).query(given), model.smooth(rows)
    assert_allclose(smoothed.log_prob, [expected.log_evidence], atol=1e-9)
    for t in range(3):
        assert_allclose(
            [smoothed[n].probabilities[t] for n in ("s", "band")],
            [expected[f"{n}[{t}]"].probabilities for n in ("s", "band")],
            atol=1e-9,
        )
        assert_allclose([smoothed[n].mean[t] for n in "nz"], [expected[f"{n}[{t}]"].mean for n in "nz"], atol=1e-9)
    assert_allclose(smoothed["z"].cdf(1.5)[1], expected["z[1]"].cdf(1.5), atol=1e-9)
    assert smoothed["n"].quantile(0.5)[:2].tolist() == [0, 5]
    with pytest.raises(cgpdg.DataError, match="'n' depends on 'y', which is not seen at step 3.*sample"):
        model.forecast(rows | {"n": [0, 5, 1]})
    assert len(model.sample(9, seed=0, given=rows | {"n": [0, 5, 1]}).dropna()) == 9


def ring(n):
    rng = np.random.default_rng(n)
    step = {
        f"x{i}": Categorical([0, 1], rng.dirichlet([1, 1], [2, 2]), [f"x{i}[-1]", f"x{(i - 1) % n}[-1]"])
        for i in range(n)
    }
    return DynamicNetwork(step, dict.fromkeys(step, COIN))


def test_ten_coupled_chains_build_no_matrix():
    model = ring(10)
    rows = model.sample(50, seed=0)[["x0"]]
    model.smooth(rows[:2])
    tracemalloc.start()
    smoothed = model.smooth(rows)
    assert tracemalloc.get_traced_memory()[1] < 1024 * 1024 * 8
    tracemalloc.stop()
    expected = model.unroll(3).query({f"x0[{t}]": rows["x0"][t] for t in range(3)})
    assert_allclose(model.filter(rows)["x1"].probabilities[2], expected["x1[2]"].probabilities)
    assert_allclose(smoothed["x5"].probabilities[-1], model.filter(rows)["x5"].probabilities[-1])


def test_a_step_costs_only_what_it_leaves_open():
    model = ring(60)
    rows = model.sample(40, seed=0)
    gappy = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.05)
    assert (model.impute(gappy) == rows).to_numpy().mean() > 0.97
    with pytest.raises(cgpdg.TooLargeError, match="unseen discrete"):
        model.smooth(rows[["x0"]])


def test_a_mixture_is_exact_then_refused_or_merged():
    model = level(switching=True)
    rows = model.sample(200, seed=1)[["y"]]
    exact = model.smooth(rows[:12])
    assert not model.smooth(rows[:12], max_gaussians=4096).merged.any()
    errors = []
    for bound in (2, 64):
        with pytest.warns(Notice, match="approximate"):
            bounded = model.smooth(rows[:12], max_gaussians=bound)
        errors.append(max(abs(bounded["x"].mean - exact["x"].mean).max(), abs(bounded["s"][0] - exact["s"][0]).max()))
        assert bounded.merged.any()
    assert errors[1] < min(errors[0], 0.005)
    with pytest.raises(cgpdg.TooLargeError, match="max_gaussians"):
        model.log_prob(rows)
    tracker = model.tracker(max_gaussians=8)
    sizes = [(tracker.update({"y": y}), len(pickle.dumps(tracker)))[1] for y in rows["y"]]
    assert sizes[-1] < sizes[20] + 100
    with pytest.warns(Notice, match="approximate"):
        assert_allclose([tracker.log_prob], model.log_prob(rows, max_gaussians=8))


def test_gaps_under_a_regime_stay_cheap_and_far_forecasts_have_exact_moments():
    y = Gaussian([0, 2], 1, {"y[-1]": 0.5}, ["s", "y[-1]"])
    model = DynamicNetwork({"s": STICKY, "y": y}, {"s": COIN, "y": NORMAL})
    rows = model.sample(3000, seed=0)[["y"]]
    gappy = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)
    assert_allclose(model.smooth(gappy)["y"].mean[:5], model.smooth(gappy[:200])["y"].mean[:5])
    forecast = model.forecast(rows, 150)["y"]
    assert_allclose(forecast.mean[-1], (2 / 3) / 0.5)
    with pytest.raises(cgpdg.TooLargeError, match="max_gaussians"):
        forecast.quantile(0.9)


@pytest.mark.filterwarnings("ignore:The answer is approximate")
def test_a_mixture_is_refused_for_the_memory_that_it_needs_and_not_for_a_guess(monkeypatch):
    rows = level(switching=True).sample(2000, seed=0)[["y"]]
    expected = level(switching=True).filter(rows, max_gaussians=5)["x"].mean
    monkeypatch.setenv("CGPDG_MEMORY_LIMIT", "10MB")
    assert_allclose(level(switching=True).filter(rows, max_gaussians=5)["x"].mean, expected)
    with pytest.raises(cgpdg.TooLargeError, match="Keeping the Gaussians of 2,000 steps"):
        level(switching=True).filter(rows, max_gaussians=20)


def test_point_masses_and_impossible_sequences():
    y = Gaussian([0, 2], [0, 1], parents=["s"])
    model = DynamicNetwork({"s": Categorical([0, 1], np.eye(2), ["s[-1]"]), "y": y}, {"s": COIN})
    assert model.filter({"y": [0, 0, 1]})["s"][0].tolist() == [1, 1, 0]
    assert_allclose(model.log_prob({"y": [0, 1]}), [np.log(0.5 * stats.norm.pdf([-2, -1]).prod())])
    rows = {"id": [1, 1, 2], "s": [0, None, 1], "y": [0, 5, None]}
    with pytest.warns(Notice, match="1 from step 1"):
        assert_allclose(model.smooth(rows, "id")["y"].mean, [np.nan, np.nan, 2])
    with pytest.warns(Notice, match="1 from step 1"):
        assert model.decode(rows, "id")["s"].tolist() == [None, None, 1]
    for joint, random in ((False, False), (True, False), (False, True)):
        with pytest.warns(Notice, match="1 from step 1"):
            filled = model.impute(rows, "id", joint=joint, random=random, seed=0)
        assert filled["s"] == [0, None, 1]
        assert filled["y"][2] is not None
    tracker = model.tracker()
    tracker.update({"s": 0})
    with pytest.raises(cgpdg.ImpossibleEvidenceError, match="step 1"):
        tracker.update({"y": 5})
    assert (tracker.steps, tracker.update({"y": 0})["s"][0]) == (1, 1)


@pytest.mark.parametrize("switching", [False, True])
def test_no_steps(switching):
    model = level(switching=switching)
    assert model.log_prob({"y": []}).tolist() == [0]
    assert len(model.smooth({"y": [], "id": []}, "id").to_frame()) == len(model.decode({"y": []}).to_frame()) == 0
    assert_allclose(
        model.forecast({"y": []})["y"].variance, [1.25] if not switching else model.unroll(1).query()["y[0]"].variance
    )


def test_first_may_be_a_list():
    lags = [NORMAL, Gaussian(0, 1, {"x[-1]": 2}, ["x[-1]"])]
    model = DynamicNetwork({"x": Gaussian(0, 1, {"x[-3]": 5}, ["x[-3]"])}, {"x": lags})
    assert model.forecast({"x": [1]}, 4)["x"].mean.tolist() == [2, 4, 5, 10]


DRIVEN = DynamicNetwork({"y": Gaussian(0, 1, {"u": 1, "m": 1}, ["u", "m"])}, static={"m": NORMAL}, inputs=["u"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DynamicNetwork({"s": STICKY}), r"'s' depends on 's\[-1\]'.*first="),
        (lambda: DynamicNetwork({"x": Gaussian(0, 1, {"x": 1}, ["x"])}), r"cycle.*X\[-1\]"),
        (lambda: DynamicNetwork({"x": Gaussian(0, 1, {"u": 1}, ["u"])}), "'u' is not a variable.*inputs"),
        (lambda: DynamicNetwork({"s": STICKY}, {"s": Categorical(["a"], [1])}), "in first"),
        (lambda: DynamicNetwork({"s": COIN}, {"z": COIN}), "first: 'z'"),
        (lambda: DynamicNetwork({"s[-1]": COIN}), "only be a parent"),
        (lambda: DynamicNetwork({"z": STICKY}, {"z": COIN}, {"s": COIN}), "static. Write it as 's'"),
        (lambda: DynamicNetwork({"s": COIN}, inputs=["s"]), "listed twice"),
        (lambda: DynamicNetwork({"s": Categorical([0, 1], np.eye(2), ["u"])}, inputs=["u"]), "with its states"),
        (lambda: DynamicNetwork({}), "no variables"),
        (lambda: DRIVEN.smooth({"y": [1, 2], "u": [0, None]}), "input 'u' is missing at step 1"),
        (lambda: DRIVEN.forecast({"y": [1], "u": [0]}), "inputs="),
        (lambda: DRIVEN.forecast({"y": [1], "u": [0]}, 3, inputs={"u": [1]}), "1 rows for 3 steps"),
        (lambda: DRIVEN.sample(3), "input 'u' is missing"),
        (lambda: DRIVEN.sample(1, given={"u": [1, 2]}), "sequences="),
        (lambda: DRIVEN.smooth({"m": [1, 2], "u": [0, 0]}), "row 1, column 'm'.*static"),
        (lambda: level().smooth({"y": [1, Between(0, 1)]}), "interval at step 1"),
        (lambda: level().smooth({"y": [1]}, known=[0]), "HMM"),
        (lambda: level().smooth({"y": [1]}, max_gaussians=0), "max_gaussians is 0"),
        (lambda: level().forecast({"y": [1]}, 10**12), "memory"),
        (lambda: level().tracker().update({"yy": 1}), "Did you mean 'y'"),
        (lambda: ring(2).decode({"x0": [0], "x1": [1]}).path, "no one hidden state"),
    ],
)
def test_errors(make, message):
    with pytest.raises(cgpdg.Error, match=message):
        make()


def test_a_tracker_takes_the_rows_that_a_table_has():
    hmm = HMM(["a", "b"], [0.3, 0.7], [[0.9, 0.1], [0.4, 0.6]], {"x": Gaussian([0, 2], 1)})
    rows = hmm.sample(5, seed=0).assign(year=range(5))
    tracker = hmm.tracker()
    with pytest.warns(Notice, match="passes over 'year'"):
        beliefs = [tracker.update(row)["state"]["b"] for _, row in rows.iterrows()]
    assert_allclose(beliefs, hmm.filter(rows, order="year")["b"])


def test_other_kinds_of_distribution():
    model = DynamicNetwork(
        {
            "s": cgpdg.NoisyMax([0, 1], {"s[-1]": [[1, 0], [0.2, 0.8]]}, leak=[0.9, 0.1]),
            "wait": cgpdg.Piecewise([0, 1, 3], [[[(0.5, 0)], [(0.25, 0)]], [[(0.2, 0)], [(0.4, 0)]]], ["s"]),
            "x": cgpdg.Formula("0.5 * x[-1] + Normal(s, 1)"),
            "claim": cgpdg.Formula("Max(0, Lognormal(s, 0.5) - 1)"),
        },
        {"s": COIN, "x": NORMAL},
    )
    rows = {"wait": [0.5, None, 2], "x": [0.1, None, 2], "claim": [0, None, 1.5]}
    expected = model.unroll(3).query(
        {f"{name}[{t}]": cell for name, cells in rows.items() for t, cell in enumerate(cells)}
    )
    smoothed = model.smooth(rows)
    assert_allclose([smoothed["s"][1][1], smoothed["x"].mean[1]], [expected["s[1]"][1], expected["x[1]"].mean])
    assert_allclose(
        [smoothed["wait"].mean[1], smoothed["wait"].cdf(2)[1]], [expected["wait[1]"].mean, expected["wait[1]"].cdf(2)]
    )
    assert_allclose(smoothed["claim"].mean, [0, expected["claim[1]"].mean, 1.5])
    assert_allclose(smoothed.log_prob, [expected.log_evidence])
    assert not model.forecast(rows, 2).to_frame().isna().any(axis=None)
