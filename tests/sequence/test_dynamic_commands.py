"""`cgpdg dynamic`, and the commands of `cgpdg hmm` that it shares, against the library."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cgpdg import Categorical, DynamicNetwork, Gaussian, example, load, read_table, save
from cgpdg.tables.io import delimited
from tests.cli.running import cgpdg

MODEL = DynamicNetwork(
    {
        "regime": Categorical(["low", "high"], [[0.9, 0.1], [0.2, 0.8]], ["regime[-1]"]),
        "sales": Gaussian([0, 3], 1, {"sales[-1]": 0.5, "price": -1}, ["regime", "sales[-1]", "price"]),
    },
    {"regime": Categorical(["low", "high"], [0.5, 0.5]), "sales": Gaussian(0, 3)},
    inputs=["price"],
)
KEYS = ["--by", "shop", "--order", "week"]


@pytest.fixture
def rows():
    given = pd.DataFrame({"shop": np.repeat(["b", "a"], 60), "price": np.random.default_rng(0).normal(size=120)})
    drawn = MODEL.sample(given=given, by="shop", seed=0)
    return drawn[["shop", "price", "sales"]].assign(week=np.tile(np.arange(60), 2))


@pytest.fixture
def files(tmp_path, rows):
    save(MODEL, tmp_path / "model.json")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "model.json", tmp_path / "rows.csv"


@pytest.mark.parametrize("group", ["dynamic", "hmm"])
@pytest.mark.parametrize("stream", ["--stream", "--no-stream"])
def test_score_and_filter(files, rows, group, stream):
    scores = cgpdg(group, "score", *files, *KEYS, stream).table()
    assert (scores["sequence"].tolist(), scores["steps"].tolist()) == (["b", "a"], [60, 60])
    assert_allclose(scores["log_prob"], MODEL.log_prob(rows, "shop", order="week"))
    filtered = cgpdg(group, "filter", *files, *KEYS, stream).table()
    assert list(filtered)[:3] == ["shop", "week", "regime"]
    assert_allclose(filtered["regime=high"], MODEL.filter(rows, "shop", order="week")["regime"]["high"])


def test_rows_in_any_order(files, rows):
    rows[::-1].to_csv(files[1], index=False)
    smoothed = cgpdg("dynamic", "smooth", *files, *KEYS).table()
    assert_allclose(smoothed["regime=high"][::-1], MODEL.smooth(rows, "shop", order="week")["regime"]["high"])
    decoded = cgpdg("dynamic", "decode", *files, *KEYS, "--probabilities").table()
    assert decoded["regime"][::-1].tolist() == MODEL.decode(rows, "shop", order="week").path.tolist()
    assert_allclose(decoded["regime=high"], smoothed["regime=high"])
    assert "--no-stream" in cgpdg("dynamic", "filter", *files, *KEYS, "--stream").err


def test_decode_keeps_the_cells_as_typed(files, tmp_path):
    lines = ["shop,week,price,sales,note", "007,1,1.50,2.000,1e3", "007,2,0.10,,NA", "007,3,2,12345678901234567.0,0.10"]
    files[1].write_text("\n".join(lines))
    written = cgpdg("dynamic", "decode", *files, *KEYS).out.splitlines()
    assert [line.rsplit(",", 2)[0] for line in written] == lines
    assert cgpdg("dynamic", "decode", *files, *KEYS, "-o", tmp_path / "path.parquet").status == 0
    assert pd.read_parquet(tmp_path / "path.parquet").loc[0, ["shop", "price"]].tolist() == ["007", 1.5]


def test_forecast_with_inputs(files, rows, tmp_path):
    (future := tmp_path / "future.csv").write_text("price\n1\n2\n")
    ahead = cgpdg("dynamic", "forecast", *files, *KEYS, "--inputs", future, "--quantile", 0.9).table()
    expected = MODEL.forecast(rows, by="shop", order="week", inputs={"price": [1, 2]})["sales"]
    assert ahead[["shop", "week"]].to_numpy().tolist() == [["b", 60], ["b", 61], ["a", 60], ["a", 61]]
    assert_allclose(ahead[["sales", "sales.q0.9"]].T, [expected.mean, expected.quantile(0.9)])
    assert "price" in cgpdg("dynamic", "forecast", *files, *KEYS).err


def test_impute_and_sample(files, rows):
    rows.loc[5, "sales"] = np.nan
    rows.to_csv(files[1], index=False)
    filled = cgpdg("dynamic", "impute", *files, *KEYS).table()
    assert_allclose(filled["sales"], MODEL.smooth(rows, "shop", order="week")["sales"].mean)
    drawn = cgpdg("dynamic", "sample", files[0], "--given", files[1], *KEYS, "--seed", 0).table()
    assert_allclose(drawn["sales"].drop(5), rows["sales"].drop(5))


@pytest.mark.parametrize("block", [150, 1 << 22])
def test_impute_changes_nothing_but_the_gaps(block, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", block)
    walk = {"cost": Gaussian(0, 1, {"cost[-1]": 1}, ["cost[-1]"]), "town": Categorical(["Zürich", "Oslo"], [0.6, 0.4])}
    model, table = tmp_path / "walk.json", tmp_path / "costs.csv"
    save(DynamicNetwork(walk, {"cost": Gaussian(0, 100)}), model)
    lines = [f'007;{day}.01.2024;{day},50 €;Zürich;"+44; 1"' for day in range(31, 9, -1)]
    text = "\r\n".join(["# Costs", "shop;date;cost;town;note", *lines, ""])
    table.write_bytes(text.replace("13,50 €;Zürich", "NA;").replace("28,50 €", "").encode("cp1252"))
    for name in ("out.parquet", "out.tsv", "costs.csv"):
        result = cgpdg("dynamic", "impute", model, table, "--by", "shop", "-o", tmp_path / name)
        assert result.status == 0, result.err
    assert table.read_bytes().decode("cp1252") == text
    assert "007\t13.01.2024\t13,50 €\tZürich" in (tmp_path / "out.tsv").read_text()
    assert pd.read_parquet(tmp_path / "out.parquet").iloc[3, :3].tolist() == ["007", "28.01.2024", pytest.approx(28.5)]


@pytest.mark.parametrize(
    ("states", "cells", "filled"),
    [
        ([1, 2], "1 2", "2"),
        ([1, 2], "1 1", "2"),
        ([1, 2], "01 02", "02"),
        ([1, 2], "1.0 2.0", "2.0"),
        ([1, 2], "NA NA", "2"),
        ([1, 2.5], "1 1", "2.5"),
        ([0.5, 1.5], "0.50 1.50", "1.50"),
        ([False, True], "FALSE TRUE", "TRUE"),
        ([False, True], "0 1", "1"),
        (["1", "2"], "1 2", "2"),
        ([1, "many"], "1 1", "many"),
        (["a", "b"], "NA NA", "b"),
    ],
)
def test_impute_spells_a_state_as_its_column_does(states, cells, filled, tmp_path):
    model, table = tmp_path / "model.json", tmp_path / "rows.csv"
    save(DynamicNetwork({"x": Categorical(states, [0.1, 0.9])}), model)
    table.write_text("x,note\n" + "".join(f"{cell},a\n" for cell in [*cells.split(), ""]))
    assert cgpdg("dynamic", "impute", model, table).out.splitlines()[-1] == f"{filled},a"


@pytest.mark.parametrize(
    "times",
    [("2023Q3", "2023Q4", "2024Q1"), ("202311", "202312", "202401"), ("2023-12-30", "2023-12-31", "2024-01-01")],
)
def test_a_forecast_writes_its_time_plainly(times, tmp_path):
    path = tmp_path / "rolls.csv"
    path.write_text(f"date,roll\n{times[1]},6\n{times[0]},1\n")
    assert cgpdg("hmm", "forecast", "casino", path).out.splitlines()[1].startswith(f"{times[2]},1,")
    assert cgpdg("hmm", "forecast", "casino", path, "-o", tmp_path / "ahead.xlsx").status == 0
    assert str(read_table(tmp_path / "ahead.xlsx")["date"][0]).startswith(times[2])


def test_learn_and_fit(files, rows, tmp_path):
    output = tmp_path / "learned.json"
    assert (
        "sales <- price, sales[-1]" in cgpdg("dynamic", "learn", files[1], *KEYS, "--inputs", "price", "-o", output).out
    )
    options = ["--states", 2, "--lags", 1, "--inputs", "price", "--inputs-on", "emissions", "--covariance", "tied"]
    assert "2 states of 'sales'" in cgpdg("hmm", "learn", files[1], *KEYS, *options, "-o", output).out
    assert_allclose(load(output).distributions["sales"].weights["price"], -1, atol=0.4)
    assert cgpdg("dynamic", "fit", *files, *KEYS, "--tied", "--fixed", "sales.weights", "-o", output).status == 0
    fitted = load(output).distributions["sales"]
    assert (fitted.std.size, fitted.weights["price"].tolist()) == (1, [-1])


def test_an_hmm_has_the_same_commands(tmp_path):
    (path := tmp_path / "rolls.csv").write_text("date,roll\n2024-01-03,6\n2024-01-01,1\n2024-01-02,\n")
    result = cgpdg("hmm", "forecast", "casino", path, "-n", 2)
    assert "--no-order" in result.err
    assert_allclose(result.table()["roll=6"], example("casino").forecast({"roll": [1, None, 6]}, 2)["roll"][6])
    assert cgpdg("hmm", "impute", "casino", path).table()["roll"].tolist() == [6, 1, 6]
    assert "not a hidden Markov model" in cgpdg("dynamic", "smooth", "asia", path).err


def test_plot(files):
    assert "dasharray" in cgpdg("plot", files[0]).out
    assert "first of 2 sequences" in cgpdg("plot", files[0], "--table", files[1], *KEYS, "--kind", "filter").out
    assert "--table" in cgpdg("plot", files[0], "--kind", "filter").err


def test_info(files):
    about = json.loads(cgpdg("info", files[0], "--json").out)["variables"]
    assert (about["sales"]["parents"], about["price"]["role"]) == (["regime", "sales[-1]", "price"], "input")
    assert "(given regime[-1])" in cgpdg("info", files[0]).out
