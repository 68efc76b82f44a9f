"""`learn(rows, targets=...)`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import cgpdg
from cgpdg.core.coding import flag_name
from cgpdg.learning.data.profile import Profile
from cgpdg.learning.data.source import open_source
from cgpdg.learning.mixture.predictive import gates
from cgpdg.learning.mixture.predictive.features import FeatureMatrix
from cgpdg.learning.mixture.predictive.linear_starts import fit_linear
from cgpdg.sklearn import Classifier, Regressor


def table(n, seed):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n))
    group = rng.integers(3, size=n)
    return pd.DataFrame(
        {
            "a": 50 + 10 * a,
            "b": b,
            "group": np.array(list("pqr"))[group],
            "linear": 2 * a - b + group + 0.5 * noise,
            "logistic": rng.random(n) < expit(1.5 * a - b),
            "crossed": (a * b > 0) ^ (rng.random(n) < 0.05),
        }
    )


FEATURES = ["a", "b", "group"]
FRESH = table(2000, 1)


def learned(*targets, **options):
    return cgpdg.learn(table(1500, 0)[[*FEATURES, *targets]], targets=targets, **options)


def test_a_logistic_target_gets_its_true_probabilities_with_and_without_a_cell():
    model = learned("logistic")
    a, b = (FRESH["a"] - 50) / 10, FRESH["b"]
    whole = model.predict(FRESH[FEATURES], ["logistic"])["logistic"].probabilities[:, 1]
    assert np.abs(whole - expit(1.5 * a - b)).mean() < 0.03
    without_b = expit(1.5 * a.to_numpy()[:, None] - b.to_numpy()[:200]).mean(axis=1)
    assert np.abs(model.predict(FRESH[["a"]], ["logistic"])["logistic"].probabilities[:, 1] - without_b).mean() < 0.04


def test_rows_at_an_atom_get_the_linear_models_answer():
    rng = np.random.default_rng(0)
    age = rng.normal(size=1500)
    income = np.where(rng.random(1500) < 0.5, 0, np.exp(0.3 * age + 0.1 * rng.normal(size=1500)))
    rows = pd.DataFrame({"age": age, "income": income})
    y = rng.random(1500) < expit(2 * income - 1)
    found = logit(Classifier().fit(rows, y).predict_proba(rows)[income == 0, 1])
    line = np.polyfit(age[income == 0], found, 1)
    assert np.abs(found - np.polyval(line, age[income == 0])).max() < 0.005
    assert line == pytest.approx([0, -1], abs=0.2)


def test_an_interaction_is_found_and_the_held_out_score_is_honest():
    model = learned("crossed")
    chances = model.predict(FRESH[FEATURES], ["crossed"])["crossed"].probabilities[:, 1]
    assert np.mean((chances > 0.5) == FRESH["crossed"]) > 0.91
    fresh = 1 - np.mean((chances - FRESH["crossed"]) ** 2) / FRESH["crossed"].var()
    assert model.report.scores["held_out_r2"] == pytest.approx(fresh, abs=0.06)


def test_several_targets_in_one_model_that_answers_other_questions_and_saves(tmp_path):
    cgpdg.save(learned("linear", "logistic"), tmp_path / "model.json")
    model = cgpdg.load(tmp_path / "model.json")
    answers = model.predict(FRESH[FEATURES], ["linear", "logistic"])
    assert np.std(answers["linear"].mean - FRESH["linear"]) < 0.6
    assert np.mean((answers["logistic"].probabilities[:, 1] > 0.5) == FRESH["logistic"]) > 0.75
    assert model.query()["linear"].mean == pytest.approx(table(1500, 0)["linear"].mean(), abs=0.05)
    assert model.query()["a"].std == pytest.approx(10, abs=0.5)
    shares = table(1500, 0)["group"].value_counts(normalize=True).sort_index()
    assert model.query()["group"].probabilities == pytest.approx(shares.to_numpy(), abs=0.02)
    backwards = model.predict(FRESH[["b", "group", "linear"]], ["a"])["a"].mean
    assert np.std(backwards - FRESH["a"]) < 4


def test_a_nearly_exact_line_is_kept_and_extended():
    x = np.random.default_rng(0).normal(size=(300, 3))
    y = x @ [3, -2, 1] + 0.01 * np.random.default_rng(1).normal(size=300)
    assert Regressor().fit(x, y).predict([[0, 0, 0], [4, -4, 4]]) == pytest.approx([0, 24], abs=0.1)


def test_a_gap_among_collinear_regressors_gets_the_joint_gaussians_answer():
    rng = np.random.default_rng(0)
    mixing = np.array([[1, 0, 0], [1, 0.1, 0], [0.5, 0, 1]])
    x = rng.normal(size=(1500, 3)) @ mixing.T
    slopes = np.array([10, -10, 1])
    model = Regressor().fit(x[:1000], x[:1000] @ slopes + 0.1 * rng.normal(size=1000))
    covariance = mixing @ mixing.T
    for gap in range(3):
        seen = np.arange(3) != gap
        truth = x[1000:, seen] @ np.linalg.solve(covariance[seen][:, seen], covariance[seen] @ slopes)
        assert np.abs(model.predict(np.where(seen, x[1000:], np.nan)) - truth).mean() < 0.15


def jagged(n, seed):
    """Forty prices, each with its own effect, which no smooth curve follows."""
    effects = np.random.default_rng(9).normal(size=40)
    rng = np.random.default_rng(seed)
    which = rng.integers(40, size=n)
    x, noise = rng.normal(size=(2, n))
    rows = pd.DataFrame({"price": 1 + 0.37 * which**1.5, "x": x, "sold": effects[which] + x + 0.3 * noise})
    return rows.round(2).assign(good=rows["sold"] > 0)


def test_a_number_with_a_jagged_effect_is_followed_and_still_described(tmp_path):
    rows = jagged(1500, 0).drop(columns="good")
    fresh = jagged(1000, 1)
    cgpdg.save(cgpdg.learn(rows, targets=["sold"]), tmp_path / "model.json")
    model = cgpdg.load(tmp_path / "model.json")
    assert np.std(model.predict(fresh[["price", "x"]], ["sold"])["sold"].mean - fresh["sold"]) < 0.4
    assert np.std(model.predict(fresh[["x"]], ["sold"])["sold"].mean - fresh["sold"]) < 1.2
    assert model.query()["price"].mean == pytest.approx(rows["price"].mean(), rel=0.03)
    assert model.sample(4000, seed=0)["price"].std() == pytest.approx(rows["price"].std(), rel=0.05)
    assert model.log_prob({"price": np.linspace(2, 87, 200)}).min() > -10  # between the prices


def test_a_number_far_from_all_bins_counts_as_the_nearer_end():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=30)
    effects[[0, -1]] = -3, 3
    which = rng.integers(30, size=1000)
    regressor = Regressor(types={0: "gaussian"}).fit(
        1.01 ** which[:, None] ** 1.5, effects[which] + rng.normal(0, 0.1, 1000)
    )
    assert regressor.predict([[-3], [9]]) == pytest.approx([-3, 3], abs=0.5)


def test_a_jagged_label_and_a_smooth_one():
    rows = jagged(1500, 0)
    fresh = jagged(1000, 1)
    assert Classifier().fit(rows[["price", "x"]], rows["good"]).score(fresh[["price", "x"]], fresh["good"]) > 0.9
    assert len(learned("linear").members[0].hidden) == 1  # no bins


def test_quantiles_cover():
    rows = table(1000, 0)
    regressor = Regressor().fit(rows[FEATURES], rows["linear"])
    for given in (FRESH[FEATURES], FRESH[FEATURES].assign(b=np.nan)):
        low, high = regressor.predict_quantiles(given, [0.05, 0.95]).T
        assert 0.86 < FRESH["linear"].between(low, high).mean() < 0.95


def test_weights_count_as_rows():
    counts = pd.DataFrame({"x": ["u", "u", "v", "v"], "y": [0, 1, 0, 1], "n": [900, 100, 300, 700]})
    classifier = Classifier().fit(counts[["x"]], counts["y"], sample_weight=counts["n"])
    assert classifier.predict_proba(counts[["x"]])[::2, 1] == pytest.approx([0.1, 0.7], abs=0.03)
    rows = table(600, 0)
    wrong = rows.assign(linear=-rows["linear"])
    both = pd.concat([rows, wrong])
    regressor = Regressor().fit(both[FEATURES], both["linear"], sample_weight=np.repeat([1, 0], 600))
    assert regressor.score(FRESH[FEATURES], FRESH["linear"]) > 0.93


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_a_row_of_no_weight_is_absent_and_a_heavier_one_is_as_its_copies(estimator):
    rows = table(600, 0)
    y = rows["logistic" if estimator is Classifier else "linear"]
    weights = np.random.default_rng(0).integers(3, size=600) * np.where(y > 0, 2, 1)

    def predicted(x, y, weights=None):
        fitted = estimator(members=1).fit(x[FEATURES], y, weights)
        return (
            fitted.predict_proba(FRESH[FEATURES])[:, 1] if estimator is Classifier else fitted.predict(FRESH[FEATURES])
        )

    kept = weights > 0
    found = predicted(rows.assign(b=rows["b"].where(kept, 1e6), group=rows["group"].where(kept, "s")), y, weights)
    assert np.array_equal(found, predicted(rows[kept], y[kept], weights[kept]))
    copies = rows.index.repeat(weights)
    repeated = predicted(rows.loc[copies], y[copies])
    assert np.abs(found - repeated).mean() < 0.15 * found.std()
    assert found.mean() == pytest.approx(repeated.mean(), abs=0.05 * found.std())


def test_rows_without_the_target_and_tiny_tables():
    rows = table(1500, 0)[[*FEATURES, "linear"]]
    model = cgpdg.learn(rows.assign(linear=rows["linear"].where(rows.index < 150)), targets="linear")
    assert model.report.n_rows == 1500
    assert np.std(model.predict(FRESH[FEATURES], ["linear"])["linear"].mean - FRESH["linear"]) < 0.7
    alone = cgpdg.learn({"y": ["a", "b", "b", "b"] * 25}, targets=["y"])
    assert alone.query()["y"].probabilities == pytest.approx([0.25, 0.75], abs=0.04)


def test_members_seeds_and_time_limits():
    assert len(learned("crossed", members=2).members) == 2
    assert np.array_equal(*(learned("crossed").log_prob(FRESH[:5][FEATURES]) for _ in range(2)))
    assert not learned("crossed", time_limit=1e-6).report.converged


def test_a_bad_target_is_named():
    rows = table(50, 0).assign(same="x")
    with pytest.raises(cgpdg.DataError, match="Did you mean 'linear'"):
        cgpdg.learn(rows, targets=["liner"])
    with pytest.raises(cgpdg.DataError, match="target 'group' was left out"):
        cgpdg.learn(rows, targets=["group"], types={"group": "ignore"})
    with pytest.raises(cgpdg.DataError, match="No row shows the target 'group'"):
        cgpdg.learn(rows.assign(group=None), targets=["group"], types={"group": ["p", "q"]})


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    rows = table(40, 0)[FEATURES].mask(rng.random((40, 3)) < 0.3)
    rows = rows.rename(columns={"group": flag_name("b")})
    variables = {"a": cgpdg.Continuous(), "b": cgpdg.Continuous(), flag_name("b"): cgpdg.Discrete(list("pqr"))}
    source = open_source(rows, variables)
    features = FeatureMatrix(variables, source.chunks[0], Profile.of(source), {"b": [-3.0, 3.0]}, {})
    batch = features.batch(np.arange(40))
    heights = {gates.BIAS: 1, gates.LOGITS: 3, gates.STATE_TILTS: 3}
    heights |= dict.fromkeys([gates.MEANS, gates.LOG_STDS, gates.NUMBER_TILTS], 2)
    values = {name: rng.normal(0, 0.5, (height, 2, 4)) for name, height in heights.items()}
    flows = rng.normal(size=(2, 4, 40))
    by_means, by_log_stds = rng.normal(size=(2, 2, 2, 4))

    def objective(values):
        found = gates.Gates(features, values)
        direct = by_means * found.means + by_log_stds * np.log(found.variances) / 2
        return (flows * found.log_joint(batch)).sum() + direct.sum()

    gradients = gates.Gates(features, values).gradients(flows, batch, by_means, by_log_stds)
    for name, value in values.items():
        step = 1e-6 * rng.normal(size=value.shape)
        change = objective(values | {name: value + step}) - objective(values | {name: value - step})
        assert change / 2 == pytest.approx((gradients[name] * step).sum(), rel=1e-4)


def test_the_linear_start_is_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 4000))
    y = rng.random(4000) < expit([1, -2, 0] @ x + 0.5)

    def loss(scores):
        return np.logaddexp(0, scores[:, 0]) - scores[:, 0] * y, expit(scores) - y, 0.2

    held = np.array([np.arange(4000) % 2, np.zeros(4000)])
    intercepts, slopes = fit_linear(x, loss, np.zeros(1), 1 - held, held)
    peer = LogisticRegression().fit(x.T, y)
    assert [*intercepts[1], *slopes[1, 0]] == pytest.approx([*peer.intercept_, *peer.coef_[0]], abs=0.1)


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_skewed_predictor_is_drawn_at_its_atom_as_often_as_it_is_there(is_whole):
    rng = np.random.default_rng(0)
    x = np.maximum(rng.lognormal(3, 1, 4000).round(), 1) if is_whole else rng.lognormal(0, 1.5, 4000)
    x[:80] = 0
    model = cgpdg.learn({"x": x, "y": x / x.std() + rng.normal(size=4000)}, targets=["y"])
    assert (model.sample(40_000, seed=0)["x"] == 0).mean() == pytest.approx(0.02, abs=0.005)
