"""Codes, coarse measurements, years, dates and marks for gaps are each taken for what they are."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cgpdg
from cgpdg import Between, Continuous, DataError, Discrete, Notice
from cgpdg.learning.data.columns import describe_columns
from cgpdg.tables.partitions import Stream
from tests.cli import running

N = 300
RNG = np.random.default_rng(0)
STEPS = RNG.integers(700, size=N)
DAYS = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(STEPS, "D"))
SALES = STEPS + RNG.normal(size=N)
GAPS = np.arange(N) % 10 == 0


def run(*words):
    result = running.cgpdg(*words)
    assert result.status == 0, result.err
    return result.out


def test_heights_to_five_centimetres():
    heights = 5 * np.clip(np.round(RNG.normal(34, 1.5, N)), 31, 37).astype(int)
    model = cgpdg.learn({"height": heights, "weight": heights - 100 + RNG.normal(size=N)}, members=2)
    assert model.query({"height": 171})["weight"].mean == pytest.approx(71, abs=1.5)
    assert not (model.sample(100, seed=0)["height"] % 5).any()


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("place", [10001, 10003, 10027, 11201, 19104, 30301, 33139, 60601, 73301, 90210, 94103, 98101]),
        ("place", [2134, 1002, 7030, 11201, 19104, 30301, 33139, 60601, 73301, 90210, 94103, 98101]),
        ("place", [f"{code:05}" for code in range(1002, 13000, 1000)]),
        ("ZipCode", list(range(100, 130, 2))),
        ("holder", [2**53 + 1, 2**53 + 3, 2**60 + 1]),
    ],
)
def test_a_gap_among_codes_gets_one_of_them(name, codes, tmp_path):
    which = RNG.integers(len(codes), size=N)
    cells = [None if gap else codes[i] for i, gap in zip(which, GAPS, strict=True)]
    rows = pd.DataFrame({name: pd.array(cells), "x": which + RNG.normal(size=N) / 5})
    assert set(cgpdg.learn(rows, members=1).impute(rows)[name]) == set(codes)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    filled = run("impute", tmp_path / "rows.csv").splitlines()[1:]
    assert {line.split(",")[0] for line in filled} == set(map(str, codes))


def test_measurements_and_small_codes_stay_what_they_were():
    rows = {"grams": RNG.integers(3000, 6000, N), "stars": RNG.integers(1, 6, N), "year": RNG.integers(2007, 2010, N)}
    rows["size"] = pd.Categorical(RNG.choice(["small", "large"], N), ["small", "medium", "large"], ordered=True)
    kinds = list(describe_columns(rows, times=True).variables.values())
    assert kinds == [Continuous(0, step=1), *map(Discrete, (range(1, 6), range(2007, 2010), ["small", "large"]))]


@pytest.mark.parametrize("whole", [1, 100])
def test_no_share_passes_the_whole(whole):
    shares = whole * np.random.default_rng(1).beta(2, 0.7, N)
    net = cgpdg.learn_network({"share": shares, "other": 0.9 * shares + whole * RNG.random(N) / 2})
    assert net.sample(2000, seed=0)["share"].max() <= whole
    assert net.variables["other"].high == np.inf


@pytest.mark.parametrize("learner", [cgpdg.learn_graph, cgpdg.learn_network])
def test_a_total_settles_a_missing_item(learner):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.integers(4, size=(N, 7)), columns=list("abcdefg"))
    rows["total"] = rows.sum(axis=1)
    model = learner(rows)
    assert (model.impute(rows.mask(np.eye(8, dtype=bool)[rng.integers(8, size=N)])) == rows).all(axis=None)
    filled = model.impute(rows.assign(a=np.nan, b=np.nan), random=True, seed=0)
    assert (filled.sum(axis=1) == 2 * filled["total"]).all()


def test_yes_in_several_words_is_one_state():
    with pytest.warns(Notice, match="took 'TRUE' as 'Yes'"):
        net = cgpdg.learn_network({"paid": ["Yes", "TRUE", "No", "Y"] * 10})
    assert net.query()["paid"]["Yes"] == pytest.approx(0.75, abs=0.01)


def test_years_beside_a_trend():
    rows = pd.DataFrame({"year": np.arange(1925, 2025), "level": np.arange(100) + RNG.normal(size=100)})
    filled = cgpdg.learn(rows, members=2).impute(pd.DataFrame({"year": [1926, 2023], "level": np.nan}))
    assert filled["level"].tolist() == pytest.approx([1, 98], abs=6)


@pytest.mark.parametrize(
    "written",
    [
        lambda days: days,
        lambda days: days.dt.tz_localize("Asia/Tokyo") + pd.Timedelta("5h"),
        lambda days: days.dt.date,
        lambda days: days.dt.strftime("%Y-%m-%d"),
        lambda days: days.dt.strftime("%d/%m/%Y"),
        lambda days: days.dt.strftime("%m/%d/%y 10:30"),
        lambda days: days.dt.strftime("%Y%m%d").astype("Int64"),
    ],
)
@pytest.mark.parametrize("kind", [pd.DataFrame, pa.Table.from_pandas, pl.from_pandas])
def test_dates_are_learned_and_imputed_as_they_are_written(written, kind):
    rows = pd.DataFrame({"day": written(DAYS).mask(GAPS), "sales": SALES})
    net = cgpdg.learn_network(Stream(lambda: iter([rows[:1], rows[1:3], rows[3:]])))
    filled = net.impute(kind(rows))
    assert type(filled) is type(kind(rows))
    assert pa.table(filled)["day"].type == pa.table(kind(rows))["day"].type
    assert pa.table(filled)["day"].null_count == 0
    assert net.predict(filled, ["sales"])["sales"].mean == pytest.approx(SALES, abs=4)
    assert np.isfinite(net.log_prob(net.sample(50, seed=0))).all()
    assert pa.types.is_timestamp(pa.table(net.predict(kind(rows), ["day"]).to_frame())["day"].type)


def test_dates_in_questions_and_samples(tmp_path):
    cgpdg.save(cgpdg.learn({"day": DAYS, "sales": SALES}, members=2), tmp_path / "model.json")
    model = cgpdg.load(tmp_path / "model.json")
    for day in ("2023-04-11", datetime.date(2023, 4, 11), np.datetime64("2023-04-11"), 20230411):
        assert model.query({"day": day})["sales"].mean == pytest.approx(100, abs=5)
    spring = Between(datetime.date(2023, 3, 1), datetime.date(2023, 5, 31))
    assert model.sample(200, {"day": spring}, seed=0)["day"].between("2023-03-01", "2023-05-31").all()
    answer = model.query({"sales": 100})["day"]
    assert answer.cdf(["2023-03-01", "2023-06-01"]) == pytest.approx([0, 1], abs=0.01)
    assert "mean 2023-04-" in repr(answer)
    assert "2023-04-" in model.query({"sales": 100})._repr_html_()
    assert "mean 2023-04-" in run("query", tmp_path / "model.json", "day=2023-03-01..2023-05-31")
    with pytest.raises(DataError, match="'2023-02-30' is not a date"):
        model.log_prob({"day": ["2023-02-28", "2023-02-30"]})


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%Y%m%d"])
def test_dates_in_a_file(form, tmp_path):
    pd.DataFrame({"day": DAYS.dt.strftime(form).mask(GAPS), "sales": SALES}).to_csv(tmp_path / "rows.csv", index=False)
    filled = [line.split(",")[0] for line in run("impute", tmp_path / "rows.csv").splitlines()[1:]]
    assert (pd.to_datetime(filled, format=form) - pd.DatetimeIndex(DAYS)).map(abs).max() < pd.Timedelta("30D")


@pytest.mark.parametrize(
    "written",
    [
        lambda day: f"{day:%Y-%m-%dT%H:%M:%S}Z",
        lambda day: f"{day:%Y-%m-%d %H:%M:%S}+09:00",
        lambda day: f"{day:%Y-%m-%dT%H:%M:%S}.000-0530",
        lambda day: f"{day.month}/{day.day}/{day.year}",
        lambda day: f"{day.day}.{day.month}.{day.year} {day.hour}:{day:%M}",
        lambda day: f"{day:%d-%b-%y}",
        lambda day: f"{day:%B} {day.day}, {day.year}",
    ],
)
def test_a_filled_date_has_the_zone_and_the_zeros_of_its_column(written, tmp_path):
    hours = STEPS * 7
    cells = [written(pd.Timestamp("2023-05-01") + pd.Timedelta(hours=hour)) for hour in hours]
    rows = pd.DataFrame({"day": pd.Series(cells).mask(GAPS), "hours": hours + RNG.normal(size=N) / 10})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    cgpdg.save(net := cgpdg.learn_network(rows), tmp_path / "net.json")
    run("impute", tmp_path / "rows.csv", "--model", tmp_path / "net.json", "-o", tmp_path / "filled.csv")
    for filled in (net.impute(rows), pd.read_csv(tmp_path / "filled.csv")):
        for new, true in zip(filled["day"][GAPS], np.array(cells)[GAPS].tolist(), strict=True):
            day, true_day = (pd.to_datetime(cell, dayfirst=cell.count(".") == 2) for cell in (new, true))
            assert new == written(day)
            assert abs(day - true_day) <= pd.Timedelta("1h" if ":" in true else "1D")


def test_days_that_could_be_months_are_not_guessed():
    with pytest.warns(Notice, match="either way round"):
        describe_columns({"day": ["01/02/2024", "03/04/2024"], "x": [1.5, 2.5]}, times=True)


@pytest.mark.parametrize("mark", [-999, 9999, -99.9])
def test_a_mark_for_gaps_harms_no_other_row(mark):
    x = RNG.normal(100, 10, N + 20).round(1)
    rows = pd.DataFrame({"x": np.r_[x[:N], [mark] * 20], "y": x + RNG.normal(0, 3, N + 20)})
    with pytest.warns(Notice, match=f"--missing {mark}"):
        model = cgpdg.learn(rows, members=2)
    assert np.std(model.predict(rows[:N], ["x"])["x"].mean - x[:N]) < 3.3
    assert model.impute(rows)["x"].equals(rows["x"])
    assert model.sample(1000, seed=0)["x"].between(0, 200).all()


@pytest.mark.parametrize(("width", "n_rows"), [(2, 300), (3, 300), (3, 200_000)])
def test_padded_codes_in_a_file_are_codes(tmp_path, width, n_rows):
    codes = [f"{code:0{width}}" for code in (1, 5, 17, 23, 24, 25, 42, 58, 60, 61, 77, 80, 93)]
    lines = (f"{codes[i % 13]},{i % 24:02},{i % 7}.5\n" for i in range(n_rows))
    (tmp_path / "rows.csv").write_text("".join(["store,hour,y\n", *lines]))
    rows = cgpdg.read_table(tmp_path / "rows.csv")[:300]
    assert rows["hour"].dtype == int
    assert list(cgpdg.learn_network(rows).variables["store"].states) == codes
    assert cgpdg.learn_network(rows, types={"store": "continuous"}).variables["store"].step == 1
