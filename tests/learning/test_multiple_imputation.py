"""`multiple_imputations` and `pool`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

import cgpdg
from cgpdg import DataError, multiple_imputations, pool

ESTIMATES = [1.02, 0.87, 1.15, 0.94, 1.08]
VARIANCES = [0.011, 0.013, 0.010, 0.012, 0.014]


def test_pool_matches_mice():
    """mice 3.19: `pool.scalar(ESTIMATES, VARIANCES, n = 40, k = 3)`, and the same with no n."""
    found = pool(ESTIMATES, VARIANCES, df=37).iloc[0]
    assert list(found[:4]) == pytest.approx([1.012, 0.1634747687, 7.1814437606, 0.6274146778])
    assert pool(ESTIMATES, VARIANCES)["df"].item() == pytest.approx(13.17684083)


def test_pool_matches_names_and_takes_equal_estimates():
    estimates = [pd.Series({"a": estimate, "b": 2.0}) for estimate in ESTIMATES]
    found = pool(estimates, [{"b": 1.0, "a": variance} for variance in VARIANCES])
    assert found.loc["a", "std_error"] == pytest.approx(0.1634747687)
    assert list(found.loc["b"]) == pytest.approx([2, 1, np.inf, 0.040036, 3.959964], abs=1e-6)


@pytest.mark.parametrize(
    ("estimates", "variances", "message"),
    [
        ([1.0], [1.0], "at least 2"),
        ([1, 2], [1, 2, 3], "one for each"),
        ([1, 2], [1, -1], "negative"),
        ([1, np.nan], [1, 1], "imputation 1"),
        ([{"a": 1}] * 2, [{"b": 1}] * 2, "Name both alike"),
        (np.ones((2, 2)), np.ones((2, 2, 2)), "flat list"),
    ],
)
def test_pool_refuses(estimates, variances, message):
    with pytest.raises(DataError, match=message):
        pool(estimates, variances)


def coefficients(rows, terms):
    design = np.column_stack([np.ones(len(rows)), *(rows.eval(term) for term in terms)]).astype(float)
    return np.linalg.lstsq(design, rows["y"].to_numpy(float))[0][1:]


@pytest.mark.parametrize("terms", [["a", "b", "a * b"], ["a", "g", "a * g", "h"], ["a", "a * a"]], ids=str)
def test_the_terms_of_an_analysis_survive(terms):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 4000))
    g = rng.random(4000) < 0.5
    rows = pd.DataFrame({"a": a, "b": b, "g": 1 * g, "h": 1 * (rng.random(4000) < 0.3 + 0.4 * g)})
    rows["y"] = sum(rows.eval(term) for term in terms) + noise
    chances = expit(rows["y"] / rows["y"].std() - 1)
    holed = rows.assign(**{name: rows[name].mask(rng.random(4000) < chances) for name in ("a", "g")})
    filled = multiple_imputations(holed, 5)
    found = np.mean([coefficients(one, terms) for one in filled], axis=0)
    assert found == pytest.approx(coefficients(rows, terms), abs=0.08)
    assert np.mean([one["g"].corr(one["h"]) for one in filled]) == pytest.approx(rows["g"].corr(rows["h"]), abs=0.03)


def test_the_pooled_error_of_a_mean_is_that_of_the_cells_that_are_there():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=600), "flag": 1.0 * (rng.random(600) < 0.4), "z": rng.normal(size=600)})
    rows.loc[200:, ["x", "flag"]] = np.nan
    filled = [one[["x", "flag"]] for one in multiple_imputations(rows, 60)]
    found = pool([one.mean() for one in filled], [one.sem() ** 2 for one in filled])
    assert list(found["std_error"]) == pytest.approx(list(rows[["x", "flag"]].sem()), rel=0.17)


def test_atoms_and_sums_hold():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(1, 5, (1000, 3)), columns=list("abc"))
    rows["total"] = rows.sum(axis=1)
    rows["refund"] = np.where(rng.random(1000) < 0.7, 0, rng.lognormal(3, 1, 1000).round(2))
    gaps = rng.random(rows.shape) < 0.15
    for one in multiple_imputations(rows.mask(gaps), 2):
        assert (one[list("abc")].sum(axis=1) == one["total"]).all()
        assert one["refund"].min() == 0
        assert (one["refund"][gaps[:, -1]] == 0).mean() == pytest.approx(0.7, abs=0.12)


def test_tables_come_back_as_they_came():
    penguins = cgpdg.example("penguins")
    first, second = multiple_imputations(penguins, 2)
    assert first.notna().all(axis=None)
    assert not first.equals(second)
    pd.testing.assert_frame_equal(first.where(penguins.notna()), penguins, check_dtype=False)
    pd.testing.assert_frame_equal(multiple_imputations(penguins, 1)[0], first)
    assert isinstance(multiple_imputations(pa.table(penguins), 1)[0], pa.Table)
    pd.testing.assert_frame_equal(multiple_imputations(first, 1)[0], first)
    assert None not in list(multiple_imputations({"pet": ["cat", "dog", None] * 5}, 1)[0]["pet"])


def test_gaps_that_follow_another_column_leave_no_bias():
    rng = np.random.default_rng(0)
    errors = []
    for seed in range(10):
        z = rng.normal(size=500)
        u = z + rng.normal(size=500)
        gaps = z > 0
        tables = cgpdg.multiple_imputations(pd.DataFrame({"z": z, "u": np.where(gaps, np.nan, u)}), 10, seed)
        likeliest = np.polyval(np.polyfit(z[~gaps], u[~gaps], 1), z).mean()
        errors.append(np.mean([table["u"].mean() for table in tables]) - likeliest)
    assert np.mean(errors) == pytest.approx(0, abs=0.15)  # the filled cells alone are 0.8 off


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_table_with_atoms_and_no_gaps_comes_back_as_it_is():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"tip": np.where(rng.random(200) < 0.6, 0, rng.gamma(2, 2, 200)), "x": rng.normal(size=200)})
    assert [table.equals(rows) for table in cgpdg.multiple_imputations(rows, 2)] == [True, True]
