"""`impute` gives back the file that it was given, with each gap filled as its column would write it."""

import gzip
import io
import random
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cgpdg import Categorical, Gaussian, Network, save
from cgpdg.core.dates import day_number
from cgpdg.tables.date_columns import dates_like
from cgpdg.tables.io import delimited
from cgpdg.tables.styles import spelled_like
from tests.cli.running import cgpdg

TOWNS = ["Zürich", "a, b; c", 'the "Hague"', "Oslo"]
NOTES = ["+44 20 7946 0000", "-ve", "-4.4%", "@me", "1,3", "605 884 365", "NA", "", "007", "two\nlines", "€|\t", "1e5"]
# How a column may write a number, with a decimal point.
STYLES = [
    "{:.2f}".format,
    "{:,.2f}".format,
    "${:,.2f}".format,
    "{:.1f} €".format,
    "{:.0f}%".format,
    "{:06.0f}".format,
    "{:+.1f}".format,
]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("seed", range(120))
def test_nothing_changes_but_the_gaps(seed, monkeypatch):
    """One table is written twice, with gaps and with the model's answers, in a dialect that is drawn at random."""
    draw = random.Random(seed)
    monkeypatch.setattr(delimited, "BLOCK", draw.choice([1500, 1 << 22]))
    town, amount = draw.choice(TOWNS), draw.uniform(1000, 9000)
    save(
        Network(
            {"town": Categorical(TOWNS, [0.7 if t == town else 0.1 for t in TOWNS]), "amount": Gaussian(amount, 1)}
        ),
        "m.json",
    )
    separator, end = draw.choice(",;\t|"), draw.choice(["\n", "\r\n", "\r"])
    style, marks = draw.choice(STYLES), draw.choice([{}, str.maketrans(",.", ".,")])
    quoted = draw.choice([(), ("town", "note"), ("town", "note", "amount")])
    gap, pad = draw.choice(["", "NA", "?"]), draw.choice(["", "", " "])
    names = draw.sample(["town", "amount", "note"], 3)

    def line(cells):
        def written(name):
            if (cell := cells[name]) is None:
                return gap
            is_quoted = name in quoted or any(mark in cell for mark in separator + '"\n')
            return '"' + cell.replace('"', '""') + '"' if is_quoted else cell

        return (separator + pad).join(map(written, names)) + ending

    ending = draw.choice(["", "", separator]) + end
    given = expected = draw.choice(["", f'# Units: 5" nails{end}', f"Sales{end}{end}"]) + line({n: n for n in names})
    for row in range(draw.randint(30, 150)):
        cells = {
            "town": TOWNS[row % 4],
            "amount": style(draw.uniform(1000, 9000)).translate(marks),
            "note": draw.choice(NOTES),
        }
        gappy = draw.choice([None, None, "town", "amount"]) if row > 12 else None
        extra = draw.choice([""] * 20 + [end, f"# checked{end}", f"# padded{separator * 2}{end}"])
        given += line(cells | {gappy: None}) + extra
        expected += line(cells | {gappy: town if gappy == "town" else style(amount).translate(marks)}) + extra
    mark, encoding = draw.choice(
        [("", "utf-8"), ("", "cp1252"), *(("\ufeff", e) for e in ("utf-8", "utf-16-le", "utf-16-be"))]
    )
    last = draw.choice([None, -len(end)])
    pack, unpack, name = draw.choice(
        [(bytes, bytes, "t.csv"), (bytes, bytes, "t.dat"), (gzip.compress, gzip.decompress, "t.csv.gz")]
    )
    Path(name).write_bytes(pack((mark + given[:last]).encode(encoding)))
    result = cgpdg("impute", name, "-m", "m.json", "-o", name)
    assert result.status == 0, result.err
    assert unpack(Path(name).read_bytes()).decode(encoding) == mark + expected[:last]


def test_a_learned_model_fills_a_pipe_in_its_own_style(monkeypatch):
    kinds = [
        'no;"Heroes" live;2;€ 0,',
        'Yes;"Heroes" live;1,3;€ 50,',
        'N;"Heroes" live;2;€ 0,',
        'Y;"Heroes" live;1,3;€ 50,',
    ]
    rows = [f"{kinds[i % 4]}{i:02}" for i in range(60)]
    text = "\r\n".join(["\ufeff# Units", "ok;title;answer;price", *rows, ";;;", 'Yes;"Heroes" live;;€ 50,30', ""])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert cgpdg("impute", "-").out == text.replace(";;€", ";1,3;€")


def test_another_kind_of_output_keeps_the_cells_text():
    Path("rows.csv").write_text("Route;Fuel;note\nA;5,50;-ve\nA-B;;=1+1\n")
    result = cgpdg("impute", "rows.csv", "-m", "delivery", "-o", "out.tsv")
    assert Path("out.tsv").read_text() == "Route\tFuel\tnote\nA\t5,50\t-ve\nA-B\t10,00\t'=1+1\n"
    assert "apostrophe" in result.err
    assert cgpdg("impute", "rows.csv", "-m", "delivery", "--draws", 1).out.startswith("draw;Route;Fuel;note\n1;A;5,50;")
    assert cgpdg("impute", "rows.csv", "-m", "delivery", "-o", "book.xlsx").status == 0
    assert "would replace the table" in cgpdg("impute", "book.xlsx", "-m", "delivery", "-o", "book.xlsx").err


def test_missing_and_encoding_are_options():
    Path("rows.csv").write_text("Route,Fuel,town\nA-B,-999,Łódź\n-,5,x\n", "cp1250")
    assert (
        cgpdg(
            "impute", "rows.csv", "-m", "delivery", "--missing", "-999,-", "--encoding", "cp1250", "-o", "rows.csv"
        ).status
        == 0
    )
    assert Path("rows.csv").read_text("cp1250") == "Route,Fuel,town\nA-B,10,Łódź\nA,5,x\n"


@pytest.mark.parametrize(
    ("cells", "values", "expected"),
    [
        (["$1,752.00", "($5.10)"], [12345.678, -2], ["$12,345.68", "($2.00)"]),
        (["\u22121.5", "2.0"], [-3, 0.125], ["\u22123.0", "0.125"]),
        (list(map(str, range(20))), [2.6, 1e12, -0.2], ["3", "1000000000000", "0"]),
        (["1", "2"], [2.5], ["2.5"]),
    ],
)
def test_new_cells_are_spelled_like_the_others(cells, values, expected):
    assert spelled_like(pa.array(cells), np.asarray(values)).to_pylist() == expected


@pytest.mark.parametrize(
    ("cells", "form", "moment", "expected"),
    [
        (["01/02/2024", "31/01/2024"], "%d/%m/%Y", "2024-03-04", "04/03/2024"),
        (["20240131"], "%Y%m%d", "2024-03-04", "20240304"),
        (["2024-01-31 09:30"], "iso", "2024-03-04T05:06", "2024-03-04 05:06"),
    ],
)
def test_new_dates_are_spelled_like_the_others(cells, form, moment, expected):
    assert dates_like(pd.array(cells), np.array([day_number(moment)]), form).options.tolist() == [expected]


def test_an_answer_with_a_comma_is_never_made_up():
    answers = ["1", "2", '"1,3"', ""] * 15
    Path("x.csv").write_text("choice,x\n" + "".join(f"{answer},{i / 7:.2f}\n" for i, answer in enumerate(answers)))
    result = cgpdg("impute", "x.csv")
    assert set(result.table(dtype=str)["choice"]) == {"1", "2", "1,3"}
    assert "--decimal" in result.err


def test_exponents_are_kept():
    cells = pa.array([f"{7.0**power:.2E}" for power in range(-9, 3)])
    assert spelled_like(cells, np.array([5.0951e-8])).to_pylist() == ["5.10E-08"]


def test_yes_and_no_are_spelled_as_the_column_has_them():
    Path("x.csv").write_text("Jam,OnTime\nN,TRUE\nY,FALSE\nN,\n,TRUE\n")
    assert cgpdg("impute", "x.csv", "-m", "delivery").out == "Jam,OnTime\nN,TRUE\nY,FALSE\nN,TRUE\nN,TRUE\n"
