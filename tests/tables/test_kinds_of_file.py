"""Files other than text, read and written with every digit."""

import datetime
import decimal
import json
import os
import re
import threading
import zipfile
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pyreadstat
import pytest
import xlsxwriter
import xlwt
from python_calamine import CalamineWorkbook

import cgpdg
from cgpdg import Gaussian, Network, read_table
from cgpdg.tables.files import write_table
from tests.cli import running

ROWS = pd.DataFrame({"region": ["Zürich", "EU", None], "day": ["2024-01-31"] * 3, "size": [1.5, None, -2.25]})


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("rows")
    for row, cells in enumerate([list(ROWS), *ROWS.to_numpy()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, None if pd.isna(cell) else cell)
    book.save(path)


def write_folder(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for row, number in enumerate([1, 2, 10]):
        pyarrow.parquet.write_table(pa.table(ROWS)[row : row + 1], path / f"part.{number}.parquet")


WRITERS = {
    "rows.jsonl": lambda path: ROWS.to_json(path, orient="records", lines=True),
    "rows.jsonl.gz": lambda path: ROWS.to_json(path, orient="records", lines=True),
    "rows.json": lambda path: path.write_text(json.dumps(ROWS.to_dict("records"), indent=2)),
    "rows.feather": ROWS.to_feather,
    "rows.dta": lambda path: ROWS.to_stata(path, write_index=False, version=118),
    "old.dta": lambda path: ROWS.to_stata(path, write_index=False),
    "rows.sav": lambda path: pyreadstat.write_sav(ROWS.fillna({"region": ""}), path),
    "rows.xls": write_xls,
    "rows.ods": lambda path: ROWS.to_excel(path, index=False, engine="odf"),
    "rows.xlsx": lambda path: write_table(ROWS, path),
    "folder": write_folder,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_gives_the_same_table(name, tmp_path):
    WRITERS[name](tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name).replace("", None), ROWS, check_dtype=False)
    assert read_table(tmp_path / name, missing=["EU", -2.25]).replace("", None).count().tolist() == [1, 3, 1]
    assert running.cgpdg("impute", tmp_path / name, "--seed", 0).table()["size"].notna().all()


def test_a_folder_gives_its_partitions_as_a_column(tmp_path):
    ROWS[:2].to_parquet(tmp_path / "rows", partition_cols=["region"])
    assert read_table(tmp_path / "rows")["region"].tolist() == ["EU", "Zürich"]
    pd.DataFrame({"zip": ["007", "120"], "year": [2023, 2024], "x": 1}).to_parquet(
        tmp_path / "codes", partition_cols=["zip", "year"]
    )
    assert read_table(tmp_path / "codes").to_dict("list") == {"x": [1, 1], "zip": ["007", "120"], "year": [2023, 2024]}


def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["a,b\nx,1\nx,2\nx,two\n"]).start()
    with pytest.raises(cgpdg.DataError, match="pipe, line 4, column 'b'"):
        read_table(pipe)


def test_merged_cells_hold_their_value(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:D1", "Sales")
        sheet.write_row("B2", ["region", "n", "m"])
        sheet.merge_range("B3:B5", "north")
        sheet.merge_range("B6:B7", "south")
        sheet.write_column("C3", [1, 2, 3, 4])
        sheet.write_column("D3", [5, 6, 7, 8])
        sheet.merge_range("C7:D7", 9)
    expected = {"region": ["north"] * 3 + ["south"] * 2, "n": [1, 2, 3, 4, 9], "m": [5, 6, 7, 8, 9]}
    assert read_table(path).to_dict("list") == expected


def test_merged_cells_of_an_ods_file(tmp_path):
    def cell(value, **counts):
        kind = f'o:value-type="float" o:value="{value}"' if isinstance(value, int) else 'o:value-type="string"'
        numbers = " ".join(f't:number-{name.replace("_", "-")}="{n}"' for name, n in counts.items())
        return f"<t:table-cell {kind if value else ''} {numbers}><text:p>{value}</text:p></t:table-cell>"

    margin, covered = cell("", columns_repeated=2), "<t:covered-table-cell/>"
    rows = [
        (2, ""),
        (1, cell("region") + cell("n") + cell("m")),
        (1, cell("north", rows_spanned=3) + cell(1) + cell(2)),
        (2, covered + cell(3, columns_spanned=2) + covered),
        (1, cell("south") + cell(4, columns_repeated=2)),
    ]
    xml = "".join(f'<t:table-row t:number-rows-repeated="{n}">{margin}{cells}</t:table-row>' for n, cells in rows)
    xml = re.sub(r"\bo:", "office:", re.sub(r"\bt:", "table:", xml))
    ROWS.to_excel(tmp_path / "plain.ods", engine="odf")
    with zipfile.ZipFile(tmp_path / "plain.ods") as plain, zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        for name in plain.namelist():
            book.writestr(name, re.sub(b"<table:table-row.*</table:table-row>", xml.encode(), plain.read(name)))
    expected = {"region": ["north"] * 3 + ["south"], "n": [1, 3, 3, 4], "m": [2, 3, 3, 4]}
    assert read_table(tmp_path / "book.ods").to_dict("list") == expected
    ROWS.set_index(["day", "size"]).to_excel(tmp_path / "book.ods", engine="odf")
    assert read_table(tmp_path / "book.ods")["day"].tolist() == ROWS["day"].tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["// {}\n{}\n# more\n{}\n", "#{}\n```json\n[{},\n{}]\n```\n"])
def test_json_among_comments(form, encoding, tmp_path):
    text = form.format("rows " * 100, '{"a": 1, "b": "// x"}', '{"a": 2, "b": "#"}')
    (tmp_path / "rows").write_text(text, encoding)
    assert read_table(tmp_path / "rows").to_dict("list") == {"a": [1, 2], "b": ["// x", "#"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[1, 2, 3]", "JSON list"),
        ("[]", "JSON, but not rows"),
        ("{'a': 1}\n{'a': 2}", "as JSON"),
        ('{"a": 1, "a": 2}', "key 'a' more than once"),
        ("- a: 1\n- a: 2\n", "YAML"),
        ("| a | b |\n|---|---:|\n| x | u |\n", "Markdown"),
        ("% iris\n@RELATION iris\n@data\n1,2\n", "ARFF"),
        ("-- dump\nCREATE TABLE t (a int, b int);\n", "SQL"),
        ("{\\rtf1\na,b\n}", "rich text"),
        ("version https://git-lfs.github.com/spec/v1\nsize 5\n", "Git LFS"),
        ('"a" "b"\n"1" 1.5 2\n"2" 2.5 3\n', "line 2.* splits into 3"),
        ("a,b\n" + "x,u\ny,v\n" * 50 + "\ufeffa,b\nx,u\n", "line 102: the header is repeated"),
        ("a,b\n1,2\n3,4\na,b\n5,6\n", "line 4: the header is repeated"),
    ],
)
def test_what_is_not_one_table_is_never_read_as_csv(text, cause, tmp_path):
    (tmp_path / "rows.csv").write_text(text, "utf-8")
    with pytest.raises(cgpdg.FileError, match=cause):
        read_table(tmp_path / "rows.csv", header=True)


def test_years_can_name_columns(tmp_path):
    (tmp_path / "rows.csv").write_text("country,2019,2020\nPeru,1.5,2\nChad,3.5,4\n")
    assert list(read_table(tmp_path / "rows.csv")) == ["country", "2019", "2020"]
    (tmp_path / "rows.csv").write_text("Ada,1915,1952\nBob,1930,2001\n")
    with pytest.warns(cgpdg.Notice, match="no header"):
        assert len(read_table(tmp_path / "rows.csv")) == 2


def test_codes_that_look_numeric_are_carried_into_parquet(tmp_path):
    codes = {"phone": ["+34605", "+34606"], "version": ["1.10", "1.1"], "well": ["1E5", "2E3"], "icd": ["01.2", "12.5"]}
    codes["id"] = [str(2**53 + 1), "1.0"]
    write_table({"x": [1, None], "price": ["1.10", "2.25"], **codes}, tmp_path / "in.csv")
    cgpdg.save(Network({"x": Gaussian(2, 1)}), model := tmp_path / "model.json")
    for words in (["impute", "-m", model], ["predict", model]):
        assert running.cgpdg(*words, tmp_path / "in.csv", "-o", tmp_path / "out.parquet").status == 0
        written = pyarrow.parquet.read_table(tmp_path / "out.parquet", columns=["price", *codes])
        assert written.to_pydict() == {"price": [1.1, 2.25], **codes}


def test_impute_keeps_the_types_of_a_workbooks_cells(tmp_path):
    columns = {
        "day": [datetime.date(2024, 1, 31)] * 3,
        "when": [datetime.datetime(2024, 1, 31, hour) for hour in (0, 9, 10)],
        "code": ["100", "101", "NA"],
        "ok": [True, None, False],
        "x": [1.234, None, 2],
    }
    write_table(columns, tmp_path / "in.xlsx")
    net = Network({"ok": cgpdg.Categorical([False, True], [0.1, 0.9]), "x": Gaussian(2.5, 1)})
    cgpdg.save(net, tmp_path / "m.json")
    words = ["impute", tmp_path / "in.xlsx", "-m", tmp_path / "m.json"]
    assert running.cgpdg(*words).out.splitlines()[1].endswith(",100,true,1.234")
    assert running.cgpdg(*words, "-o", tmp_path / "out.xlsx").status == 0
    before, after = (
        CalamineWorkbook.from_path(tmp_path / name).get_sheet_by_index(0, load_merged_cells=False).to_python()
        for name in ("in.xlsx", "out.xlsx")
    )
    before[2][3:] = True, 2.5
    assert repr(after) == repr(before)


def test_a_sheet_holds_text_as_text(tmp_path):
    columns = {"text": ["=1+1", "007", "{=A1}"], "id": [2**60 + 1, 5, None], "x": [0.1, float("-inf"), 2.0]}
    write_table(pa.table(columns), tmp_path / "out.xlsx")
    rows = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert rows == [list(columns), ["=1+1", str(2**60 + 1), 0.1], ["007", 5, "-inf"], ["{=A1}", "", 2]]
    with pytest.raises(cgpdg.FileError, match="row 2, column 1 is past a sheet's limits"):
        write_table({"text": ["x" * 40_000]}, tmp_path / "long.xlsx")


@pytest.mark.parametrize("n_repeats", [1, 20])
def test_parquet_keeps_every_digit_and_type(n_repeats, tmp_path):
    amounts = [decimal.Decimal("12345678901234567890.12"), None, decimal.Decimal("0.10")]
    columns = {
        "big": pa.array([2**60 + 1, None, 3]),
        "small": pa.array([1, None, 3], pa.int8()),
        "amount": pa.array(amounts, pa.decimal128(25, 2)),
        "when": pa.array([1_700_000_000_123_456_789, None, 1], pa.timestamp("ns", "UTC")),
        "time": pa.array([123_456_789, None, 1], pa.time64("ns")),
        "span": pa.array([123_456_789, None, 1], pa.duration("ns")),
    }
    table = pa.concat_tables([pa.table(columns)] * n_repeats)
    pyarrow.parquet.write_table(table, path := tmp_path / "in.parquet")
    assert pa.table(read_table(path)).cast(table.schema).equals(table)
    net = Network({"big": Gaussian(2.25, 1), "small": Gaussian(2, 1), "amount": Gaussian(1 / 3, 1)})
    cgpdg.save(net, model := tmp_path / "model.json")
    assert running.cgpdg("impute", path, "-m", model, "-o", tmp_path / "out.parquet").status == 0
    filled = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    assert filled.drop_columns("small").schema == table.drop_columns("small").schema
    assert filled["big"].to_pylist()[:3] == [2**60 + 1, 2, 3]
    assert filled["amount"].to_pylist()[:2] == [amounts[0], decimal.Decimal("0.33")]
    assert filled.select(["when", "time", "span"]).equals(table.select(["when", "time", "span"]))
    for output in ("out.csv", "out.xlsx"):
        assert running.cgpdg("impute", path, "-m", model, "-o", tmp_path / output).status == 0
        first = read_table(tmp_path / output, text=list(columns)).iloc[0]
        assert (first["big"], first["amount"]) == (str(2**60 + 1), str(amounts[0]))
        assert all("123456789" in first[name] for name in ("when", "time", "span"))
    with pytest.warns(cgpdg.Notice, match="not used"):
        assert net.impute(read_table(path))["big"].tolist()[:3] == [2**60 + 1, 2, 3]


def test_a_closed_pipe_is_told_from_other_failures(monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb", buffering=0) as pipe, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", SimpleNamespace(buffer=pipe, flush=pipe.flush))
        with pytest.raises(BrokenPipeError):
            write_table(ROWS, None)
