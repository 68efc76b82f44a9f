"""Files as people save them give the clean table, or a message that names the cause."""

import csv
import gzip
import io
import lzma
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cgpdg
from cgpdg import Categorical, Gaussian, Network, read_table
from cgpdg.tables.files import stream_table, write_table
from cgpdg.tables.io import delimited, typed
from tests.tables.workbooks import write_workbook

HEADER = "town,weight,count\n"
BODY = "Zürich,1234.5,3\nSt John's,,12\nOslo,-0.25,0\n"
CLEAN = pd.DataFrame({"town": ["Zürich", "St John's", "Oslo"], "weight": [1234.5, None, -0.25], "count": [3, 12, 0]})
MODEL = Network({"town": Categorical(list(CLEAN["town"]), [0.2, 0.3, 0.5]), "weight": Gaussian(0, 1)})


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture(params=["whole", "by block"])
def either_size(request, monkeypatch):
    """Small files are read in many batches too."""
    if request.param == "by block":
        monkeypatch.setattr("cgpdg.tables.io.rows._HEAD_ROWS", 8)
        monkeypatch.setattr(delimited, "BLOCK", 200)


def european(text):
    return text.replace(",", ";").replace(".", ",")


UNTIDY = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "decimal commas": european,
    "quoted decimal commas": lambda text: text.replace("1234.5", '"1234,5"').replace("-0.25", '"-0,25"'),
    "thousands points": lambda text: european(text).replace("1234", "1.234"),
    "thousands spaces": lambda text: european(text).replace("1234", "1\u00a0234"),
    "thousands commas": lambda text: text.replace("1234.5", '"1,234.5"'),
    "minus sign": lambda text: text.replace("-", "\u2212"),
    "exponent": lambda text: text.replace("1234.5", "1.2345E+03"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "xz": lambda text: lzma.compress(text.encode()),
    "dollars": lambda text: text.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "euros": lambda text: european(text).replace("1234,5", "€ 1.234,50").replace("-0,25", "-0,25\u00a0€"),
    "per cent": lambda text: text.replace("4.5", "4.5%").replace("25", "25 %"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace("3\n", "3\r\n"),
    "no last line end": str.rstrip,
    "blank rows": lambda text: "\n\n" + text.replace("3\n", "3\n\n") + "\n\n",
    "rows of spaces": lambda text: text.replace("12\n", "12\n  \n"),
    "title": lambda text: "Weights by town\n\n" + text,
    "padded title": lambda text: "Report 2024,,\n,,\n" + text,
    "title of two lines": lambda text: '"Report\r\nof 2024",,\r\n' + text,
    "comments": lambda text: "# Exported: 2024-01-31\n# By: a; b\n" + text,
    "separator hint": lambda text: "sep=;\n" + european(text),
    "spaces": lambda text: text.replace(",", " , ").replace("\n", " \n"),
    "spaces and quotes": lambda text: text.replace("Oslo,", '"Oslo" , ').replace(",12\n", ', "12"\n'),
    "last separator": lambda text: text.replace("\n", ",\n"),
    "margin": lambda text: "".join(f",{line}\n" for line in text.splitlines()),
    "decomposed accent": lambda text: text.replace("ü", "u\u0308"),
    **{
        f"mark {mark}": lambda text, mark=mark: text.replace(",,", f",{mark},")
        for mark in ["NA", "n/a", "?", "NaN", "null", ".", ".a"]
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("change", UNTIDY)
def test_untidy_files_give_the_clean_table(change, saved, either_size):
    for model, repeats in ((None, 1), (MODEL, 1), (None, 30), (MODEL, 30)):
        path = saved(UNTIDY[change](HEADER + BODY * repeats))
        expected = pd.concat([CLEAN] * repeats, ignore_index=True)
        pd.testing.assert_frame_equal(read_table(path, model), expected)
    pd.testing.assert_frame_equal(pd.concat(stream_table(path).frames()), expected)


WORDS = st.sampled_from(
    ["red", "a b", "it's", "x, y", "p;q", 'say "hi"', "two\nlines", "a|b", "é", "'90s", "c:\\", "#1"]
)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(WORDS, st.floats(-1e6, 1e6), WORDS, st.integers(-99, 99)), min_size=1, max_size=8),
    st.permutations(range(4)),
    st.integers(2, 4),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, order, width, separator, quoting):
    frame = pd.DataFrame(rows, columns=["word", "real", "other word", "whole"]).iloc[:, order[:width]]
    path = tmp_path_factory.mktemp("csv") / "rows.csv"
    frame.to_csv(path, sep=separator, quoting=quoting, index=False)
    pd.testing.assert_frame_equal(read_table(path, decimal="."), frame, check_exact=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4: '3' splits into 1 at ',', and the table has 2 columns"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: '3,4,5' splits into 3"),
        ("a,b\n5,1,2\n6,3,4\n", "line 2: '5,1,2' splits into 3"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2: a quote is left open"),
        ('a,b\n1,"x\n2,"y\n3,z\n', "line 2: a quote is left open"),
        ("a,a\n1,2\n", "more than one column is named 'a'"),
        (b"a,b\nZ\x81rich,2\n", "cannot be decoded.*encoding="),
        (b"%PDF-1.7\n1,2\n", "is a PDF"),
        (b"SQLite format 3\0", "is an SQLite database"),
        (b"\1\0\2,\3\n", "is not text"),
        (b'{"a": {"0": 1, "1": 2}}', "is JSON, but not rows"),
        (b'{"a": 1}\n{"a": \n', "cannot be read as JSON.*line 3"),
        ("a,b\n" + "x,$1\n" * 9 + "x,€2\n", "line 11, column 'b': '€2' is not a number"),
        (gzip.compress(b"a,b\n1,2\n" * 9)[:-9], "cannot be read"),
        (b"PAR1\x15 and no more", "cannot be read"),
        (b"PK\x03\x04 and no more", "cannot be read"),
        (b"\xd0\xcf\x11\xe0", "Save it again as xlsx"),
        ('a,b\nx,"1,234"\ny,5\n', "line 2, column 'b': in '1,234', the mark could be"),
        ("a;b\nx;950\ny;1.250\n", "line 3, column 'b': in '1.250', the mark could be"),
        ('T\n\na,b\n"x\ny",1\n\nx,2\nx,about 3\nx,4\n', "line 8, column 'b': 'about 3' is not a number"),
        ("a,b\nkg,m\n" + "1,2\n" * 9, "line 2, column 'a': 'kg' is not a number"),
        ("a,b\n" + "".join(f"x,{i}\nx,{i}.5\ny,-\n" for i in range(30)), "line 4, column 'b': '-' is not a number"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4, column 'a': 'Total' seems to begin a row of totals"),
        ("a,b,\n" + "x,1,\n" * 400 + "x,1,late\n", "line 402, column 'column_3': this cell is outside"),
        ("a,b\n" + "x,1\n" * 400 + "x\n", "line 402: 'x' splits"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_message_names_the_cause(text, message, saved, either_size):
    with pytest.raises(cgpdg.Error, match=f"rows.csv.*{message}"):
        read_table(saved(text))


def test_bare_separators_are_missing_cells_among_gaps_and_else_blank_rows(saved, either_size):
    gappy = read_table(saved("a,b\n" + ",\nx,\n\n,1\n" * 40 + ",\n"))
    assert gappy.isna().all(axis=1).tolist() == [True, False, False] * 40 + [True]
    with pytest.raises(cgpdg.DataError, match="line 163, column 'b'"):
        read_table(saved("a,b\n" + ",\nx,\n\n,1\n" * 40 + ",\n,one\n"))
    with pytest.warns(cgpdg.Notice, match="bare separators were skipped") as notices:
        full = read_table(saved(HEADER + BODY + ",,\n" + BODY * 30 + ",,\n,,\n"))
    assert len(notices) == 1
    pd.testing.assert_frame_equal(full, pd.concat([CLEAN] * 31, ignore_index=True))


def test_bare_separators_are_blank_where_one_column_is_always_filled(saved):
    with pytest.warns(cgpdg.Notice, match="bare separators were skipped"):
        assert len(read_table(saved("id,a,b\n" + "x,1,\ny,,2\n" * 9 + ",,\n"))) == 18


def test_columns_between_spaces(saved, either_size):
    frame = read_table(saved('name  size\n"a b" 1.5\nc       2 \n'))
    assert frame.to_dict("list") == {"name": ["a b", "c"], "size": [1.5, 2]}
    assert read_table(saved("full name\nAda Byron\n")).shape == (1, 1)


def test_a_single_column(saved):
    assert read_table(saved('word\na|b\n"x, y"\nz\n'))["word"].tolist() == ["a|b", "x, y", "z"]
    assert read_table(saved('size\n"1,5"\n"2,5"\n""\n'))["size"].fillna(0).tolist() == [1.5, 2.5, 0]
    with pytest.warns(cgpdg.Notice, match="blank lines were skipped"):
        assert len(read_table(saved("size\n1\n\n2\n"))) == 2


def test_hints_settle_what_is_ambiguous(saved):
    path = saved("a;b\n1;1.250\n2;950\n3+;7\n")
    assert read_table(path, decimal=",", text="a").to_dict("list") == {"a": ["1", "2", "3+"], "b": [1250, 950, 7]}
    assert read_table(path, decimal=".", text=["a"])["b"][0] == 1.25
    assert list(read_table(saved("name,2019,2020\nx,1,2\n"), header=True)) == ["name", "2019", "2020"]
    assert read_table(saved("x,y\nz,w\n"), header=False).shape == (2, 2)
    with pytest.raises(cgpdg.DataError, match="'c' is not a column"):
        read_table(saved("a,b\n1,2\n"), text="c")


def test_other_columns_show_the_decimal_mark(saved):
    assert read_table(saved("a;b\n1,5;1.250\n2,25;950\n"))["b"].tolist() == [1250, 950]
    assert read_table(saved("a;b\n0.5;1.250\n2.25;950\n"))["b"].tolist() == [1.25, 950]


def test_dollars_have_a_decimal_point_whatever_other_columns_hold(saved):
    assert read_table(saved('pressure,pay\n"111,66","$2,863"\n"120,80",$950\n'))["pay"].tolist() == [2863, 950]


def test_what_is_not_a_measurement_stays_text(saved):
    frame = read_table(saved("doors,id\n" + "2,\n4,12345678901234567891\n5more,1\n" * 3))
    assert frame["doors"].tolist()[:3] == ["2", "4", "5more"]
    assert frame["id"][1] == "12345678901234567891"
    with pytest.warns(cgpdg.Notice, match="'0.5 kg' are not plain numbers"):
        read_table(saved("a\n" + "".join(f"{i}.5 kg\n" for i in range(9))))


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n3,4\n",
        "7.5\n8\n",
        "rare,5\n" + "x,1\ny,2\n" * 3,
        "x,u\nx,v\ny,u\n",
        "?,?,3\n1,2,3\n",
        "'40-49','a, b'\n'40-49','c'\n",
        "0,1,2\n0,1,2\n1,1,0\n",
    ],
)
def test_a_first_row_of_data_is_never_swallowed(text, saved):
    with pytest.warns(cgpdg.Notice, match="no header"):
        frame = read_table(saved(text))
    assert len(frame) == text.count("\n")
    assert list(frame) == [f"column_{i + 1}" for i in range(frame.shape[1])]


@pytest.mark.filterwarnings("ignore::cgpdg.Notice")
@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("abalone.csv", (4177, 9), "M"),
        ("adult-test.csv.gz", (16281, 15), 25),
        ("auto_imports.csv", (201, 26), 3),
        ("breast-cancer.csv", (286, 10), "40-49"),
        ("crx.csv", (690, 16), "b"),
        ("german.csv", (1000, 21), "A11"),
        ("horse-colic.csv", (300, 28), 2),
        ("sick.csv", (2799, 30), 41),
        ("ksl.txt", (1083, 9), 116),
        ("titanic.csv", (891, 11), 0),
    ],
)
def test_public_tables(name, shape, first, data):
    frame = read_table(data / "tables" / name)
    assert (frame.shape, frame.iloc[0, 0]) == (shape, first)


def test_with_a_model_states_stay_states_and_codes_keep_their_zeros(saved, either_size):
    model = Network({"x": Categorical(["None", "NA", "0"], [0.2, 0.3, 0.5]), "y": Gaussian(0, 1)})
    frame = read_table(saved("X ,zip,y\nNone,00202,1\nNA,1,NA\n0,2,2\n?,3,3\n"), model)
    assert frame["zip"][0] == "00202"
    np.testing.assert_allclose(np.exp(model.log_prob(frame[["X"]])), [0.2, 0.3, 0.5, 1])
    with pytest.raises(cgpdg.DataError, match="line 2, column 'y': 'tall' is not a number"):
        read_table(saved("x,y\nNA,tall\n"), model)


def test_every_chunk_of_a_stream_has_the_same_types(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(typed, "BATCH_CELLS", 100)
    monkeypatch.setattr(delimited, "BLOCK", 200)
    path = saved("a,b,c\n" + "1,,1\n" * 300 + "2.5,x,\n")
    write_table(read_table(path).astype({"c": "Int64"}), tmp_path / "rows.parquet")
    for file in (path, tmp_path / "rows.parquet"):
        stream = stream_table(file)
        frames = list(stream.frames())
        assert len(frames) > 2
        assert len({str(frame.dtypes) for frame in frames}) == 1
        assert sum(map(len, stream.frames())) == 301


def test_workbooks(tmp_path):
    rows = [
        ["Report"],
        [],
        [None, *CLEAN],
        *([None, *row] for row in CLEAN.astype(object).replace(np.nan, None).values),
    ]
    path = write_workbook(tmp_path / "book.xlsx", Notes=[["Read me"]], Data=rows)
    with warnings.catch_warnings(action="error"):
        pd.testing.assert_frame_equal(read_table(path), CLEAN)
    write_workbook(path, One=rows, Two=[["a", "b"], [1.234, "1,5"], [2, "#DIV/0!"]])
    with pytest.raises(cgpdg.FileError, match="'One', 'Two'"):
        read_table(path)
    with pytest.warns(cgpdg.Notice, match="#DIV/0!"):
        assert read_table(path, sheet="Two").iloc[0].tolist() == [1.234, 1.5]
    assert read_table(write_workbook(path, One=[["a", "b"], ["2.948", "1,5"], [718, 2]]))["a"].tolist() == [2948, 718]


def test_limits_refuse_before_memory_runs_out(tmp_path, saved, monkeypatch):
    with pytest.raises(cgpdg.TooLargeError, match="Opening"):
        read_table(write_workbook(tmp_path / "far.xlsx", Data={"A1": 1, "XFD1048576": 1}))
    with pytest.raises(cgpdg.FileError, match="line 1: the line is longer"):
        read_table(saved(gzip.compress(b"a" * 10**7)))
    with pytest.raises(cgpdg.FileError, match="100,001 columns"):
        read_table(saved("1," * 100_000 + "1\n"))
    monkeypatch.setenv("CGPDG_MEMORY_LIMIT", "10MB")
    with pytest.raises(cgpdg.TooLargeError, match="Holding .* whole"):
        read_table(saved(gzip.compress(b"a,b\n" + b"1,2\n" * 10**7, 1)))


@pytest.mark.parametrize("name", ["absent.csv", "docs", "s3://bucket/rows.parquet"])
def test_only_local_files_are_read(name):
    with pytest.raises(cgpdg.FileError, match="cannot be read|folder"):
        read_table(name)


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "out.parquet"])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_written_tables_are_read_back(name, kind, tmp_path):
    frame = CLEAN.assign(weight=[0.1 + 0.2, None, 1e-300])
    write_table([kind(frame), kind(frame)], tmp_path / name)
    expected = pd.concat([frame, frame], ignore_index=True)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), expected, check_exact=True)


def test_formulas_stay_text(tmp_path):
    risky, safe = (
        ["=1+1", "@SUM(A1)", "+cmd|'/c calc'!A0", "-2+Sheet!A1", "'=x"],
        ["-5", "+", "-ve", "a=b", "-4.4%", "+44 (0)20", "@me"],
    )
    frame = pd.DataFrame({"=name": risky + safe, "coded": pd.Categorical(risky + safe)})
    with pytest.warns(cgpdg.Notice, match="apostrophe"):
        write_table(frame, path := tmp_path / "out.csv")
    written = list(csv.reader(io.StringIO(path.read_text())))
    assert written == [["'=name", "coded"], *([f"'{cell}"] * 2 for cell in risky), *([cell] * 2 for cell in safe)]
    assert read_table(path).to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_interrupt_leaves_the_old_file_whole(name, saved):
    def frames():
        yield CLEAN
        raise KeyboardInterrupt

    path = saved("old", name)
    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_format_that_cannot_be_written_is_refused_first(tmp_path):
    with pytest.raises(cgpdg.FileError, match="cannot be written as '.ods'"):
        write_table(CLEAN, tmp_path / "out.ods")
    assert not list(tmp_path.iterdir())


def test_one_column_with_decimal_commas_is_not_split(saved, either_size):
    path = saved("weight\n5,5\nNA\n-6,25\n7\n8,125\n")
    with pytest.warns(cgpdg.Notice, match="one column of numbers with decimal commas"):
        assert read_table(path).fillna(0).to_dict("list") == {"weight": [5.5, 0, -6.25, 7, 8.125]}
    pairs = "5,5\n6,25\n7,75\n"
    with warnings.catch_warnings(action="ignore"):
        assert read_table(saved(pairs), decimal=",").to_numpy().tolist() == [[5.5], [6.25], [7.75]]
        assert read_table(saved(pairs)).to_numpy().tolist() == [[5, 5], [6, 25], [7, 75]]
        assert read_table(saved(f"A title\n{pairs}"), decimal=".").to_numpy().tolist() == [[5, 5], [6, 25], [7, 75]]


@pytest.mark.filterwarnings("error")
def test_cells_and_headers_of_words_are_kept(saved):
    rows = read_table(saved("name,,town,k\nAda,x,Oslo,p\nBob,y,Rome,q\nCy,z,Bern,r\n"))
    assert (list(rows), len(rows)) == (["name", "column_2", "town", "k"], 3)
    titles = ['"Heroes" live', '12" single', 'the "best"']
    assert read_table(saved("title\tn\n" + "".join(f"{title}\t1\n" for title in titles)))["title"].tolist() == titles


def test_whole_numbers_with_gaps_keep_their_digits(saved):
    rows = read_table(saved(f"a,b\n{2**60 + 1},x\n,y\n+3,z\n"))
    assert rows["a"].tolist() == [2**60 + 1, pd.NA, 3]


def test_the_encoding_can_be_given(saved):
    assert read_table(saved("town\nŁódź\n".encode("cp1250")), encoding="cp1250")["town"][0] == "Łódź"


@pytest.mark.parametrize("n_copies", [2, 3000])
def test_cells_are_tidied_alike_in_short_and_long_columns(tmp_path, n_copies):
    lines = '" a ""b"" ",e\u0301\u00a0,\'=1+1,1\n"",x,it\'s,2\n'
    (path := tmp_path / "rows.csv").write_text("quoted,accented,guarded,n\n" + lines * n_copies, "utf-8")
    rows = read_table(path).fillna("gap").to_numpy().tolist()
    assert rows == [['a "b"', "é", "=1+1", 1], ["gap", "x", "it's", 2]] * n_copies
