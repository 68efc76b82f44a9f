"""A file of plain numbers that is read at once gives just what the general reader gives."""

import math
import random
import warnings
from decimal import Decimal

import numpy as np
import pytest

import cgpdg
from cgpdg.tables.files import open_source
from cgpdg.tables.io import plain
from cgpdg.tables.io.open_table import Hints

N_FILES = 150
N_NUMBERS = 10_000
CELLS = [
    lambda draw: str(draw.randint(-999, 999)),
    lambda draw: repr(draw.gauss(0, 1) * 10.0 ** draw.randint(-30, 30)),
    lambda draw: f"{draw.uniform(1, 9):.3f}",
    lambda draw: f"{draw.random():.25f}",
]
ODD_CELLS = [
    *["NA", "NAN", "N", "nan", "?", ".", "-", "-.", "+", "inf", "1e400", "1e-400", "+3", "-0", "-0.0", "007", ".5"],
    *["5.", "1e3", "1E+2", "1e", "e3", "1d3", "0x10", "1_0", "$5", "5%", "x", "#1", "1.2.3", "--1"],
    *["", " ", " 3", "3 ", "\t3", "3\r", "\r3", '"3"', "1,5", "1;5", "1 234", "\u22123", "3\0", "\ufeff3", "3\n"],
    *map(str, [2**53 + 1, 2**63 - 1, -(2**63), 2**64]),
]


def text_of(draw):
    """A table with up to two oddities, most of which lie below its head."""
    makers = draw.choices(CELLS, k=draw.randint(1, 4))
    gap, share = draw.choice(["", "NA"]), draw.choice([0, 0, 0.05])
    rows = [[gap if draw.random() < share else make(draw) for make in makers] for _ in range(20)]
    for _ in range(draw.randrange(3)):
        row = draw.choice(rows)
        match draw.randrange(8):
            case 0:
                del row[draw.randrange(len(makers)) :]
            case 1:
                row.append(draw.choice(["", "1"]))
            case 2:
                row[:] = [""] * len(makers)
            case _ if row:
                row[draw.randrange(len(row))] = draw.choice(ODD_CELLS)
    above = [["A title"]] * (draw.random() < 0.1) + [list("abcd"[: len(makers)])] * (draw.random() < 0.8)
    separator, end = draw.choice(",,,;\t|"), draw.choice(["\n", "\n", "\n", "\r\n", "\r\n", "\r"])
    return (
        "\ufeff" * (draw.random() < 0.1) + end.join(map(separator.join, above + rows)) + end * draw.choice([0, 1, 1, 2])
    )


def outcome(path):
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        try:
            rows = cgpdg.read_table(path)
        except cgpdg.Error as error:
            return str(error)
    return repr(rows.to_dict("list")), rows.dtypes.to_dict(), [str(notice.message) for notice in notices]


def test_both_readers_agree(tmp_path, monkeypatch):
    monkeypatch.setattr("cgpdg.tables.io.rows._HEAD_ROWS", 6)
    tables = []
    monkeypatch.setattr(
        "cgpdg.tables.io.cells.plain_numbers", lambda *given: tables.append(plain.plain_numbers(*given)) or tables[-1]
    )
    for seed in range(N_FILES):
        (path := tmp_path / "rows.csv").write_bytes(text_of(random.Random(seed)).encode())
        monkeypatch.setattr(plain, "LONG", 1 << 40)
        expected = outcome(path)
        monkeypatch.setattr(plain, "LONG", 0)
        assert outcome(path) == expected, seed
    assert sum(table is not None for table in tables) > N_FILES / 8


@pytest.mark.parametrize("hints", [{"missing": [2]}, {"text": ["a"]}, {"decimal": ","}])
def test_hints_go_to_the_general_reader(hints, tmp_path, monkeypatch):
    monkeypatch.setattr(plain, "LONG", 0)
    (path := tmp_path / "rows.csv").write_text("a,b\n1,2.500\n2,3.500\n")
    assert open_source(path, {}, Hints()).at_once() is not None
    assert open_source(path, {}, Hints(**hints)).at_once() is None


def test_every_number_is_the_nearest_double():
    draw = random.Random(0)
    doubles = [draw.uniform(1, 10) * 10.0 ** draw.randint(-323, 307) for _ in range(N_NUMBERS)]
    # The hardest numbers to round lie at, or just beside, the middle between two doubles.
    middles = [(Decimal(x) + Decimal(math.nextafter(x, 0))) / 2 for x in doubles]
    cells = [*map(repr, doubles), *(f"-{middle:.{draw.randint(14, 22)}e}" for middle in middles)]
    cells += [f"{draw.getrandbits(draw.randint(1, 70))}e{draw.randint(-25, 25)}" for _ in range(N_NUMBERS)]
    cells += ["9007199254740993", "1e23", "0e999", "1e999", "9999999999999999999", "0." + "0" * 400 + "1"]
    values = plain.block_of_numbers("\n".join(cells).encode(), ",", np.zeros(1, bool))
    assert values[0].tolist() == list(map(float, cells))
