import datetime
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cgpdg
from cgpdg import Continuous, DataError, Discrete, Notice
from cgpdg.learning.data.columns import describe_columns
from cgpdg.tables.partitions import Stream

N = 60
RNG = np.random.default_rng(0)
KEPT = {
    "text": (["b", " a", "a", "NA"] * 15, Discrete(["NA", "a", "b"])),
    "genotype": (["AA", "Aa", "aa"] * 20, Discrete(["AA", "Aa", "aa"])),
    "flag": ([True, False] * 30, Discrete([False, True])),
    "code": ([3.0, 1.0, None, 2.0] * 15, Discrete([1, 2, 3])),
    "zip": (["007", "010"] * 30, Discrete(["007", "010"])),
    "count": ([*range(15)] * 4, Continuous(0, 14, 1)),
    "price": (np.arange(1, N + 1) * 0.05, Continuous(0, np.inf, 0.05)),
    "single": ((np.arange(N) / 10 - 2).astype(np.float32), Continuous(step=0.1)),
    "typed": ([f"{i / 4}" for i in range(N - 1)] + ["?"], Continuous(0, np.inf, 0.25)),
    "real": (RNG.normal(size=N), Continuous()),
}
LEFT_OUT = {
    "n": (RNG.permutation(N), "an ID"),
    "customer_id": (RNG.integers(10**6, size=N), "an ID"),
    "name": ([f"person {i}" for i in range(N)], "IDs or free text"),
    "day": ([datetime.date(2020, 1, 1 + i % 9) for i in range(N)], "dates or times"),
    "stamp": (pd.date_range("2020", periods=N).to_numpy(), "dates or times"),
    "written": (["2020-01-02", "2020-01-03"] * 30, "dates or times"),
    "same": (["x"] * N, "constant"),
    "blank": ([None] * N, "empty"),
    "lists": ([[i] for i in range(N)], "neither text nor numbers"),
    "typo": ([f"{i}.5" for i in range(N - 1)] + ["12kg"], "numbers mixed with text, such as '12kg'"),
}
TABLE = pd.DataFrame({name: cells for name, (cells, _) in (KEPT | LEFT_OUT).items()})


@pytest.mark.parametrize(
    "rows",
    [
        TABLE,
        pa.Table.from_pandas(TABLE),
        pl.from_pandas(TABLE),
        Stream(lambda: iter([TABLE[:1], TABLE[:0], TABLE[1:]])),
    ],
    ids=["pandas", "arrow", "polars", "stream"],
)
def test_columns_are_taken_as_they_come(rows):
    with pytest.warns(Notice, match=r"'n' \(an ID\)"):
        columns = describe_columns(rows)
    assert columns.variables == {name: variable for name, (_, variable) in KEPT.items()}
    assert columns.left_out == {name: reason for name, (_, reason) in LEFT_OUT.items()}


def test_a_word_in_another_case_is_the_same_state():
    with pytest.warns(Notice, match="took 'MALE' as 'male'"):
        columns = describe_columns(
            {"sex": ["male", "female", "MALE", "male"], "gene": ["AABB", "aabb", "AaBb", "aabb"]}
        )
    assert columns.variables == {"sex": Discrete(["female", "male"]), "gene": Discrete(["AABB", "AaBb", "aabb"])}


def test_types_overrule():
    types = {"N": "continuous", "count": "Discrete", "text": ["b", "a", "c"], "real": "ignore"}
    columns = describe_columns(TABLE[["n", "count", "text", "real"]], types)
    assert list(columns.variables.values()) == [Continuous(0, step=1), Discrete(range(15)), Discrete(["b", "a", "c"])]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": {"txet": "discrete"}}, "Did you mean 'text'"),
        ({"types": {"text": "continuous"}}, "Column 'text' holds 'b'"),
        ({"types": {"text": "ordinal"}}, "column 'text': 'ordinal' is not a kind"),
        ({"types": {"blank": "discrete"}}, "Column 'blank' is empty"),
        ({"names": ["text", "day"]}, "Column 'day' cannot be a variable: dates"),
        ({"names": ["text", "absent"]}, "'absent' is not a column"),
    ],
)
def test_mistakes_name_the_column(options, message):
    with pytest.raises(DataError, match=message):
        describe_columns(TABLE, **options)


@pytest.mark.parametrize("learner", [partial(cgpdg.learn, members=1), cgpdg.learn_graph, cgpdg.learn_network])
@pytest.mark.parametrize("strays", [[1e12], [-1e6, 1e7, 1e12]])
def test_stray_cells_are_learned_as_missing_ones(learner, strays):
    rows = cgpdg.example("penguins")[::4].reset_index(drop=True)[["species", "bill_length_mm"]]
    blank, wild = rows.copy(), rows.copy()
    blank.iloc[: len(strays), 1], wild.iloc[: len(strays), 1] = np.nan, strays
    with pytest.warns(cgpdg.Notice, match="'bill_length_mm' runs from 3"):
        model = learner(wild)
    assert model.query()["bill_length_mm"].mean == pytest.approx(learner(blank).query()["bill_length_mm"].mean)


def test_only_a_few_cells_beyond_a_vast_gap_are_strays():
    x = np.arange(100) + 0.5
    rows = {"stray": [*x, 1e6], "tail": 1.5 ** np.arange(101), "cluster": [*x[:91], *[1e6] * 10], "kept": [*x, 1e6]}
    types = {"kept": cgpdg.Continuous(high=1e6)}
    frame = pd.DataFrame(rows)
    for table in (frame, Stream(lambda: iter([frame[:2], frame[2:]]))):
        with pytest.warns(cgpdg.Notice, match="'stray' runs from"):
            assert describe_columns(table, types, strays=True).bulks == {"stray": (0.5, 99.5)}


def test_a_long_column_is_described_from_all_of_its_cells():
    x = np.random.default_rng(0).uniform(1, 2, 30_000)
    rows = {"capped": np.r_[x, [2.0] * 200], "stray": np.r_[x, x[:199], -1e9]}
    assert describe_columns(rows).variables == {"capped": cgpdg.Continuous(0, 2), "stray": cgpdg.Continuous()}
    with pytest.warns(cgpdg.Notice, match="'stray' runs from"):
        assert describe_columns(rows, strays=True).bulks == {"stray": (x.min(), x.max())}
    with pytest.raises(DataError, match="row 30001, column 'x': inf"):
        describe_columns({"x": np.r_[np.nan, x, np.inf]})
