"""Long table files: `read_table` beside pandas, and whole commands from a file to a file."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from numpy.testing import assert_allclose

import cgpdg
from benchmarks import networks
from benchmarks.harness import best_time, data, pinned, print_table
from benchmarks.suites.interfaces import MAIN, least

N_ROWS = 1_000_000


def reading(folder):
    rng = np.random.default_rng(0)
    doubles = pd.DataFrame(rng.normal(size=(N_ROWS, 8))).add_prefix("x")
    short = doubles.round(2).assign(**{name: rng.integers(0, 1000, N_ROWS) for name in doubles.columns[::2]})
    for label, rows in (
        ("17 digits", doubles),
        ("17 digits, a fifth missing", doubles.mask(rng.random(doubles.shape) < 0.2 * (np.arange(8) > 0))),
        ("whole numbers and 2 decimals", short),
    ):
        pl.from_pandas(rows).write_csv(path := folder / "numbers.csv")
        ours, table = best_time(lambda: cgpdg.read_table(path), 1.5)
        theirs, _ = best_time(lambda: pd.read_csv(path), 1.5)
        pd.testing.assert_frame_equal(table, rows, check_exact=True)
        yield f"8 columns of {label}", path.stat().st_size / 1e6, ours, theirs, theirs / ours, 1
    for name in ("diamonds.csv.gz", "titanic.csv"):
        rows = pd.read_csv(data() / "tables" / name).sample(N_ROWS, replace=True, random_state=0)
        pl.from_pandas(rows).write_csv(path := folder / "mixed.csv")
        ours, table = best_time(lambda: cgpdg.read_table(path), 1.5)
        theirs, other = best_time(lambda: pd.read_csv(path), 1.5)
        assert (table.isna() == other.isna()).all(axis=None)
        yield f"the numbers and text of {name}", path.stat().st_size / 1e6, ours, theirs, theirs / ours, ""


def predicting(folder):
    net, model = networks.load("alarm"), networks.path_of("alarm")
    rows = networks.evidence(net, "random", N_ROWS)
    pl.from_pandas(rows).write_csv(source := folder / "alarm.csv")
    for suffix, scan, target in ((".csv", pl.scan_csv, 5), (".parquet", pl.scan_parquet, 3)):
        seconds = least(MAIN, "predict", model, source, "-o", output := folder / f"out{suffix}", runs=1)
        written = scan(output).select("log_evidence").head(1000).collect()
        assert_allclose(written["log_evidence"], net.log_prob(rows[:1000]), atol=1e-12)
        output.unlink()
        yield f"`predict` on alarm, to {suffix}", seconds, f"{target} with `--threads 2`"


def imputing(folder):
    net = cgpdg.example("delivery")
    rows = networks.evidence(net, "random", N_ROWS)
    for label, style in (("bare", {}), ("quoted, as R writes it", {"quote_style": "non_numeric", "null_value": "NA"})):
        pl.from_pandas(rows).write_csv(source := folder / "trips.csv", **style)
        seconds = least(MAIN, "impute", source, "--model", "delivery", "-o", output := folder / "out.csv", runs=2)
        assert_allclose(pl.read_csv(output)["Cost"], net.impute(rows)["Cost"])
        yield f"`impute` on delivery, {label}", seconds, ""


def run(wanted):
    with tempfile.TemporaryDirectory() as name:
        if wanted("read"):
            header = ["Columns", "MB", "`read_table`", "pandas", "Ratio", "Target"]
            with pinned():  # pandas reads on every core that it may use
                print_table(f"Reading {N_ROWS:,} rows of CSV, seconds", header, reading(Path(name)))
        if jobs := [job for word, job in (("predict", predicting), ("impute", imputing)) if wanted(word)]:
            lines = (line for job in jobs for line in job(Path(name)))
            print_table(f"Commands on {N_ROWS:,} rows of CSV", ["Command", "Seconds", "Target"], lines)
