"""The column of time, and tables that come in parts."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import cgpdg
from cgpdg import HMM, Categorical, DynamicNetwork, Gaussian, Notice
from cgpdg.tables.files import stream_table
from cgpdg.tables.partitions import Stream

WALK = DynamicNetwork(
    {"x": Gaussian(0, 1, {"x[-1]": 0.9}, ["x[-1]"]), "y": Gaussian(0, 1, {"x": 1}, ["x"])}, {"x": Gaussian(0, 2)}
)
CHAIN = HMM(["a", "b"], [0.3, 0.7], [[0.9, 0.1], [0.4, 0.6]], {"y": Gaussian([0, 2], 1)})
REGIMES = DynamicNetwork(
    {
        "s": Categorical(["a", "b"], [[0.9, 0.1], [0.3, 0.7]], ["s[-1]"]),
        "y": Gaussian([0, 2], 1, {"y[-2]": [0.5, -0.2]}, ["s", "y[-2]"]),
    },
    {"s": Categorical(["a", "b"], [0.5, 0.5]), "y": Gaussian(0, 1)},
)
Y = np.random.default_rng(0).normal(size=12)
KEPT = [9, 3, 0, 1, 2, 7, 8, 4, 11, 10]
models = pytest.mark.parametrize("model", [WALK, CHAIN, REGIMES], ids=["walk", "chain", "regimes"])
CALENDARS = {
    "years": np.arange(1990, 2004),
    "every fifth": np.arange(14) * 5,
    "twelfths": np.round(1990 + np.arange(14) / 12, 3),
    "days": pd.date_range("2024-02-25", periods=14),
    "days over a change of clocks": pd.date_range("2024-03-26", periods=14, tz="Europe/Paris"),
    "hours over one": pd.date_range("2024-10-26 22:00", periods=14, freq="h", tz="Europe/Paris"),
    "weekdays": pd.bdate_range("2024-01-01", periods=14),
    "months": pd.date_range("2023-11-01", periods=14, freq="MS"),
    "month ends": pd.date_range("2023-11-30", periods=14, freq="ME"),
    "quarters": pd.period_range("2020Q1", periods=14, freq="Q"),
    "first weekdays": pd.date_range("2023-11-01", periods=14, freq="BMS"),
    "last weekdays": pd.date_range("2023-11-01", periods=14, freq="BME"),
    "months in digits": pd.date_range("2023-07-01", periods=14, freq="MS").strftime("%Y%m").astype(int),
    "month ends in digits": pd.date_range("2023-07-01", periods=14, freq="ME").strftime("%Y%m%d").astype(int),
    "weekdays in digits": pd.bdate_range("2023-12-25", periods=14).strftime("%Y%m%d").astype(int),
    "quarters in digits": pd.period_range("2020Q1", periods=14, freq="Q").strftime("%Y%q").astype(int),
    "a counter": np.arange(200_005, 200_019),
    "durations": pd.to_timedelta(np.arange(14) * 90, unit="s"),
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_shuffled_rows_with_skipped_steps(calendar):
    times = pd.Index(CALENDARS[calendar])
    rows = pd.DataFrame({"when": times[:12], "y": Y}).iloc[KEPT]
    plain = {"y": np.where(np.isin(np.arange(12), KEPT), Y, np.nan)}
    assert_allclose(WALK.smooth(rows, order="when")["x"].mean, WALK.smooth(plain)["x"].mean[KEPT])
    future = WALK.forecast(rows, 2, order="when").to_frame()["when"].tolist()
    assert future == (pytest.approx(times[12:].tolist(), abs=2e-3) if calendar == "twelfths" else times[12:].tolist())


@models
@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("spell", [lambda day: day, str, lambda day: day.strftime("%d/%m/%Y")])
def test_a_lone_date_orders_each_sequence(model, kind, spell):
    days = [spell(datetime.date(2024, 1, 9 + t)) for t in KEPT]
    rows = kind({"who": ["p", "q"] * 10, "Date": np.repeat(days, 2).tolist(), "y": Y[KEPT].repeat(2).tolist()})
    plain = {"y": np.where(np.isin(np.arange(12), KEPT), Y, np.nan)}
    with pytest.warns(Notice, match="order of 'Date', and 4 skipped"):
        smoothed = model.smooth(rows, "who")
    name = next(iter(model.distributions))
    expected = model.smooth(plain).to_frame()[name].to_numpy()[KEPT].repeat(2)
    assert list(pa.table(smoothed.to_frame())[name].to_pylist()) == pytest.approx(expected.tolist())
    assert_allclose(smoothed.log_prob, model.log_prob(plain)[0])
    forecast = model.forecast(rows, 2, "who", order="date").to_frame()
    assert forecast[["who", "step"]].to_numpy().tolist() == [["p", 1], ["p", 2], ["q", 1], ["q", 2]]
    assert forecast["Date"].dt.day.tolist() == [21, 22, 21, 22]


@pytest.mark.parametrize("as_index", [False, True])
@pytest.mark.parametrize(
    ("name", "frequency", "form"),
    [
        ("quarter", "Q", "%YQ%q"),
        ("when", "Q", "%Y-Q%q"),
        ("when", "Q", "Q%q %Y"),
        ("when", "M", "%YM%m"),
        ("when", "M", "%Y-%m"),
        ("date", "M", "%b %Y"),
        ("date", "M", "1 %b %Y"),
        ("date", "M", "%Y%m"),
        ("Year", "Y", "%Y"),
    ],
)
def test_periods_in_text(name, frequency, form, as_index):
    times = pd.period_range("2023-08", periods=12, freq=frequency).strftime(form)  # the first that is kept is in May
    rows = pd.DataFrame({name: times, "y": Y}).iloc[KEPT]
    with pytest.warns(Notice, match=f"order of '{name}', and 2 skipped"):
        ahead = WALK.forecast(rows.set_index(name) if as_index else rows)
    assert_allclose(ahead["y"].mean, WALK.forecast({"y": np.where(np.isin(np.arange(12), KEPT), Y, np.nan)})["y"].mean)
    assert name in ahead.to_frame()


def test_an_index_of_several_levels_is_not_taken_backwards():
    rows = pd.DataFrame({"who": "p", "year": [2001, 2002, 2003], "y": Y[:3]}).set_index(["who", "year"])
    assert WALK.log_prob(rows) == WALK.log_prob({"y": Y[:3]})
    with pytest.raises(cgpdg.DataError, match=r"not in order of time by 'year'.*reset_index"):
        WALK.log_prob(rows[::-1])


@pytest.mark.parametrize("learn", [cgpdg.learn_hmm, cgpdg.learn_dynamic_network])
def test_a_year_and_its_parts_are_not_learned(learn):
    y = np.random.default_rng(0).normal(size=80)
    rows = pd.DataFrame({"year": np.arange(2000, 2020).repeat(4), "quarter": [1, 2, 3, 4] * 20, "y": y})
    with pytest.warns(Notice, match="'year', 'quarter' only tell the time"):
        assert list(learn(rows).variables) == ["y"]
    with pytest.raises(cgpdg.DataError, match="not in order of time by 'year', 'quarter'"):
        learn(rows[::-1])


def test_a_leap_in_numbered_times_is_told():
    with pytest.warns(Notice, match="skip 48 steps, as between 202352 and 202401"):
        WALK.log_prob({"week": [202350, 202351, 202352, 202401], "y": Y[:4]}, order="week")


@pytest.mark.parametrize("by", [None, "who"])
def test_inputs_to_come_are_put_in_order(by):
    model = DynamicNetwork({"y": Gaussian(0, 1, {"u": 1}, ["u"])}, inputs=["u"])
    who = {"who": ["p"] * 2} if by else {}
    rows = {"t": [1, 2], "u": [0, 0], "y": [0, 0], **who}
    ahead = model.forecast(rows, by=by, order="t", inputs={"t": [4, 3], "u": [40, 30], **who})
    assert_allclose(ahead["y"].mean, [30, 40])


def test_what_is_taken_for_the_time():
    backwards = WALK.log_prob({"y": Y[2::-1]})
    with pytest.warns(Notice, match="order of"):
        assert WALK.log_prob(pd.DataFrame({"y": Y[:3]}, pd.date_range("2024-01-01", periods=3)[::-1])) == backwards
    with pytest.warns(Notice, match="not evenly spaced"):
        assert WALK.log_prob({"y": Y[:3], "t": [7.3, 0.4, 0]}, order="t") == backwards
    for others in ({"year": [2, 1, 1], "month": [1, 12, 11]}, {"date": [3, 2, 1], "timestamp": [3, 2, 1]}):
        with pytest.raises(cgpdg.DataError, match=r"not in order of time.*order="):
            WALK.log_prob({"y": Y[:3], **others})
    for others in ({"year": [1, 1, 2], "month": [11, 12, 1]}, {"date": [3, 2, 1], "timestamp": [1, 2, 3]}):
        with pytest.warns(Notice, match="not used"):
            assert WALK.log_prob({"y": Y[:3], **others}) == WALK.log_prob({"y": Y[:3]})
    with pytest.warns(Notice, match="not used"):
        assert WALK.log_prob({"y": Y[:3], "year": [3, 2, 1]}, order=False) == WALK.log_prob({"y": Y[:3]})


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1, 2, 1], "row 2, column 'date': the time 1 is also in row 0.*by=.*order=False"),
        ([1, None, 3], "row 1.*time is missing"),
        (["01/02/2024", "02/02/2024", "03/02/2024"], "day or the month first"),
        (["soon", "later", "never"], "not all numbers"),
        (["2024-01-01", "2024-01-02", "2024-13-03"], "'2024-13-03', are not all"),
        ([1, 2, 10**15], "skips.*mistyped"),
    ],
)
def test_bad_times(times, message):
    with pytest.raises(cgpdg.Error, match=message):
        WALK.smooth({"date": times, "y": Y[:3]})


def panel(model):
    rows = model.sample(30, seed=0, sequences=5)[["sequence", "y"]].assign(t=np.tile(np.arange(30), 5))
    return rows.sort_values("t", kind="stable").drop(index=[25, 26, 70]).reset_index(drop=True)


@models
@pytest.mark.parametrize("by", ["sequence", None])
def test_a_stream_answers_as_the_whole(model, by):
    rows = panel(model)
    rows = rows if by else rows[rows["sequence"] == 0].drop(columns="sequence")
    stream = Stream(lambda: (rows[start : start + 13] for start in range(0, len(rows), 13)))
    assert_allclose(model.log_prob(stream, by, order="t"), model.log_prob(rows, by, order="t"))
    pd.testing.assert_frame_equal(
        pd.concat(model.filter(stream, by, order="t")), model.filter(rows, by, order="t").to_frame()
    )
    with pytest.raises(cgpdg.DataError, match="must be in order of time"):
        model.log_prob(Stream(lambda: iter([rows[13:], rows[:13]])), by, order="t")


@models
@pytest.mark.parametrize("layout", ["by sequence", "one goes on late", "one time in each part"])
@pytest.mark.parametrize("dated", [False, True])
def test_a_stream_of_short_sequences_answers_as_the_whole(model, layout, dated):
    rows = model.sample(4, seed=0, sequences=12)[["sequence", "y"]].assign(t=np.tile([0, 1, 2, 3], 12))
    rows = rows.drop(index=[6, 21, 22])
    if layout == "one goes on late":
        rows = pd.concat([rows.drop(index=7), rows.loc[[7]]])
    if layout == "one time in each part":
        rows = rows.sort_values("t", kind="stable")
    if dated:
        rows["t"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows["t"], "D")
    rows = rows.reset_index(drop=True)
    stream = Stream(lambda: (rows[start : start + 11] for start in range(0, len(rows), 11)))
    assert_allclose(model.log_prob(stream, "sequence", order="t"), model.log_prob(rows, "sequence", order="t"))
    pd.testing.assert_frame_equal(
        pd.concat(model.filter(stream, "sequence", order="t")), model.filter(rows, "sequence", order="t").to_frame()
    )


def test_a_file_streams(tmp_path):
    rows = panel(WALK).drop(columns="t")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert_allclose(WALK.log_prob(stream_table(tmp_path / "rows.csv"), "sequence"), WALK.log_prob(rows, "sequence"))


@models
def test_dask_splits_by_sequence(model):
    rows = panel(model).drop(columns="t")
    parts = dd.from_pandas(rows, npartitions=3)
    assert_allclose(model.log_prob(parts, "sequence").compute().sort_index(), model.log_prob(rows, "sequence"))
    for method in (model.smooth, model.decode):
        pd.testing.assert_frame_equal(
            method(parts, "sequence").compute().sort_index(),
            method(rows, "sequence").to_frame(),
            check_categorical=False,
        )
    assert len(model.forecast(parts, 2, "sequence").compute()) == 10
    assert_allclose(model.log_prob(parts[["y"]]), model.log_prob(rows[["y"]]))
