import numpy as np
import pandas as pd
import pytest

import cgpdg

checks = pytest.importorskip("sklearn.utils.estimator_checks")

from sklearn.metrics import adjusted_rand_score  # noqa: E402

from cgpdg.sklearn import Classifier, Clusterer, Imputer, Regressor  # noqa: E402


@pytest.fixture(scope="module")
def penguins():
    return cgpdg.example("penguins")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimator", [Classifier(members=1), Regressor(members=1), Imputer(members=1), Clusterer(2, restarts=1)], ids=repr
)
def test_scikit_learns_own_checks(estimator):
    # As in scikit-learn's forests and boosting, a weight of 2 and a repeated row give other random folds and batches.
    # test_targets.py checks what does hold of weights.
    inexact = {"check_sample_weight_equivalence_on_dense_data": "equal only in distribution"}
    results = checks.check_estimator(estimator, on_fail=None, expected_failed_checks=inexact)
    assert len(results) > 30
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []


def test_an_unseen_category_is_missing(penguins):
    features = penguins.drop(columns="species")
    classifier = Classifier(members=1).fit(features, penguins["species"])
    assert classifier.score(features, penguins["species"]) > 0.98
    unseen, blank = (classifier.predict_proba(features.assign(island=cell)) for cell in ("Mars", None))
    np.testing.assert_array_equal(unseen, blank)


def test_the_regressor_finds_a_line_and_its_noise():
    x = np.arange(400.0)[:, None]
    y = 3 * x[:, 0] + np.random.default_rng(0).normal(0, 20, 400)
    mean, std = Regressor(members=3).fit(x, y).predict([[100.0], [300.0], [np.nan]], return_std=True)
    assert mean == pytest.approx([300, 900, 600], rel=0.04)
    assert std == pytest.approx([20, 20, y.std()], rel=0.3)


def test_the_imputer_fills_only_what_is_blank(penguins):
    new = penguins[:6].assign(island=["Mars", None, *penguins["island"][2:6]], year=[2030, *penguins["year"][1:6]])
    filled = Imputer(members=1).fit(penguins).transform(new)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.where(new.notna()), new, check_dtype=False)


def test_the_clusterer_finds_the_number_of_clusters():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=300)
    rows = pd.DataFrame(rng.normal(size=(300, 3)) + 7 * np.eye(3)[truth]).assign(kind=np.array(list("abb"))[truth])
    clusterer = Clusterer(restarts=3).fit(rows.rename(columns=str).mask(rng.random(rows.shape) < 0.05))
    assert clusterer.n_clusters_ == 3
    assert adjusted_rand_score(truth, clusterer.labels_) > 0.95


def test_the_clusterer_parts_unequal_clusters_in_a_table_longer_than_its_trials():
    rng = np.random.default_rng(0)
    truth = rng.choice(5, 12_000, p=[0.7, 0.2, 0.06, 0.03, 0.01])
    clusterer = Clusterer(5).fit(rng.normal(size=(len(truth), 5)) + 10 * np.eye(5)[truth])
    assert adjusted_rand_score(truth, clusterer.labels_) > 0.999
    assert clusterer.model_.report.n_rows == len(truth)
