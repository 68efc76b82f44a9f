"""The members for nested groups and for common factors, and the smoothing that keeps training rows unknown."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import cgpdg
from cgpdg.learning.mixture.hidden_trees import random_tree
from cgpdg.learning.mixture.members import sample_of
from cgpdg.learning.mixture.overview import Overview
from cgpdg.learning.mixture.shapes import Shape
from cgpdg.learning.preparation.training import prepare


def holed(rows):
    return rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)


def pupils(schools, seed):
    """A row for each of these schools' numbers. The schools are the same whatever the seed."""
    rng = np.random.default_rng(0)
    wealth = rng.normal(size=200)
    about = pd.DataFrame({"wealth": wealth.round(5), "fees": np.exp(6 + wealth / 2 + rng.normal(0, 0.1, 200)).round(2)})
    about["size"] = rng.integers(100, 900, 200)
    about["kind"] = rng.choice(["state", "church", "private"], 200)
    rows = about.iloc[schools].reset_index(drop=True)
    return rows.assign(mark=rows["wealth"] + np.random.default_rng(seed).normal(size=len(rows)))


@pytest.fixture(scope="module")
def schools():
    """Sixty of fifteen pupils, and then five of one."""
    return pupils([*np.arange(60).repeat(15), *range(60, 65)], 1)


@pytest.fixture(scope="module")
def nested(schools):
    return cgpdg.learn(holed(schools), members=5)


@pytest.mark.parametrize("name", ["wealth", "fees", "size"])
def test_a_groups_columns_are_filled_from_each_other(nested, name):
    rows = pupils(np.arange(60), 2)
    filled = nested.impute(rows.assign(**{name: None}, kind=None))
    assert filled["kind"].tolist() == rows["kind"].tolist()
    assert filled[name].tolist() == pytest.approx(rows[name].tolist(), rel=0.02, abs=0.02)


def test_samples_keep_to_the_groups_and_score_as_often_as_they_come(nested, schools):
    about = ["wealth", "fees", "size", "kind"]
    assert len(nested.sample(2000, seed=0).merge(schools[about].drop_duplicates())) > 0.95 * 2000
    sizes = schools[["size"]][:900].drop_duplicates()
    assert np.exp(nested.log_prob(sizes)).sum() == pytest.approx(1, abs=0.05)


def test_groups_keep_their_tie_to_the_rows_own_columns_and_their_frequencies(nested, schools):
    rows = pupils(np.arange(60).repeat(10), 2)
    assert np.std(nested.impute(rows.assign(mark=None))["mark"] - rows["wealth"]) < 0.4
    assert nested.query()["kind"]["state"] == pytest.approx((schools["kind"] == "state").mean(), abs=0.05)


def test_a_new_group_is_answered_from_those_like_it(nested):
    rows = pupils(np.arange(100, 200), 2)
    assert np.std(nested.impute(rows.assign(wealth=None))["wealth"] - rows["wealth"]) < 0.75
    assert np.median(nested.log_prob(rows)) > -60


def test_a_groups_own_value_is_no_anomaly(nested, schools):
    rows = schools[:900].copy()
    rows.loc[0, "size"] += 50
    found = cgpdg.anomalies(rows, nested)
    assert found["score"].idxmax() == 0
    assert found["cells"][0].startswith("size=")
    assert (found["cells"] != "").mean() < 0.03
    assert abs(found["score"].median()) < 0.75


def test_a_group_of_one_is_not_saved(nested, schools, tmp_path):
    cgpdg.save(nested, tmp_path / "model.json")
    loaded = cgpdg.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.log_prob(schools), nested.log_prob(schools))
    lone = schools[["wealth"]][-5:]
    assert np.abs(loaded.log_prob(lone) - loaded.log_prob(lone + 0.001)).max() < 0.1


def test_a_text_key_settles_numbers_too(schools):
    rows = schools[["wealth", "mark"]].assign(school="school " + schools["size"].astype(str))
    filled = cgpdg.learn(holed(rows), members=3).impute(rows[:900].assign(wealth=None), unknown="missing")
    assert np.quantile(abs(filled["wealth"] - rows["wealth"][:900]), 0.9) < 0.02


def ratings(n_rows, seed):
    """Forty answers and a number, from four factors."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_rows, 4))
    chances = expit(factors @ np.random.default_rng(0).normal(0, 0.6, (4, 40)))
    rows = pd.DataFrame(rng.random(chances.shape) < chances).add_prefix("q").astype(int)
    return rows.assign(age=40 + 10 * factors[:, 0] + rng.normal(0, 5, n_rows))


def test_classes_on_common_factors_beat_the_other_shapes(monkeypatch):
    rows = holed(ratings(2000, 1))
    test = ratings(1000, 2)
    factored = cgpdg.learn(rows, members=3).log_prob(test).mean()
    monkeypatch.setattr("cgpdg.learning.mixture.shapes._FEWEST_FACTORED", 100)
    assert factored > cgpdg.learn(rows, members=3).log_prob(test).mean() + 0.1


@pytest.mark.parametrize("prepared", [holed, pd.DataFrame.copy])
def test_the_dense_e_step_is_the_engines(prepared):
    source = prepare(prepared(ratings(300, 1)), None, None, for_mixture=True).source
    rng = np.random.default_rng(0)
    coded, weights = sample_of(source, rng)
    weights = weights * rng.random(len(weights))
    tree = random_tree(Overview(source.variables, (coded, weights)), Shape(1, 7, is_factored=True), rng)
    dense = tree.expect(coded, weights)
    engine = tree.structure.expected(tree.runner(), coded, weights)
    assert dense.log_likelihood == pytest.approx(engine.log_likelihood)
    assert dense.statistics["hidden 0"] == pytest.approx(engine.statistics["hidden 0"])
    if prepared is not holed:  # the engine also counts each gap, as what its class expects there
        assert dense.statistics["q39"] == pytest.approx(engine.statistics["q39"])
        assert dense.statistics["age"].mean == pytest.approx(engine.statistics["age"].mean)
        assert dense.statistics["age"].scatter == pytest.approx(engine.statistics["age"].scatter)


def test_a_short_questionnaire_is_not_given_away_by_its_scores():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(1200, 3)) @ rng.normal(0, 0.6, (3, 32)) + rng.normal(0, 0.7, (1200, 32))
    rows = pd.DataFrame(np.clip(cells.round(), -2, 2).astype(int))
    assert roc_auc_score(np.arange(1200) < 200, cgpdg.learn(rows[:200]).log_prob(rows, unknown="missing")) < 0.64


def test_a_small_table_is_not_given_away_by_its_scores():
    rng = np.random.default_rng(0)
    cells = np.tanh(rng.normal(size=(1150, 3)) @ rng.normal(size=(3, 12))) + rng.normal(0, 0.1, (1150, 12))
    rows = pd.DataFrame(cells)
    aucs = [
        roc_auc_score(np.arange(1000) < 150, cgpdg.learn(part[:150]).log_prob(part[:1000]))
        for part in (rows, rows[::-1])
    ]
    assert np.mean(aucs) < 0.62


def test_a_model_that_need_not_hide_its_rows_imputes_a_small_table_better():
    rng = np.random.default_rng(0)
    cells = np.tanh(rng.normal(size=(150, 3)) @ rng.normal(size=(3, 12))) + rng.normal(0, 0.1, (150, 12))
    rows = holed(pd.DataFrame(cells))
    hidden, bare = (
        ((cgpdg.learn(rows, hide_rows=h).impute(rows) - cells) ** 2).to_numpy().sum() for h in (True, False)
    )
    assert bare < hidden
