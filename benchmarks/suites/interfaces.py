"""The same jobs through pandas, Polars and the command line; start-up; and a file larger than memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import cgpdg
from benchmarks import networks
from benchmarks.harness import best_time, clock, figure, print_table

SIZES = (1, 1000, 1_000_000)
STREAM_ROWS, STREAM_CAP = 20_000_000, 2_000_000_000

# The child reports its own peak, since the system's count for it would begin at this process's size.
CAPPED = f"""
import atexit, pathlib, re, resource, sys
resource.setrlimit(resource.RLIMIT_AS, ({STREAM_CAP}, {STREAM_CAP}))
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1], file=sys.stderr))
"""
MAIN = "from cgpdg.cli import main; main()"


def process(code, *words, **environment):
    """The seconds that a Python process takes, and what it says on standard error."""
    # An installed package has its bytecode, whatever this shell says.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | environment
    now = time.perf_counter if clock is time.perf_counter else lambda: sum(os.times()[2:4])
    start = now()
    done = subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    return now() - start, done.stderr.decode()


def least(code, *words, runs=4):
    return min(process(code, *words)[0] for _ in range(runs))


def start_up(folder):
    numba, query = least("import numba"), ("query", "delivery", "OnTime=no")
    yield "`cgpdg --help`", least(MAIN, "--help"), ""
    yield "`import numba`", numba, ""
    yield "A warm `cgpdg query`", least(MAIN, *query), f"{figure(numba + 0.5)} (Numba and 0.5)"
    learn = "learn", "penguins", "-o", folder / "penguins.json"
    for label, words, target in (("query", query, 3), ("learn penguins", learn, 8)):
        kernels = folder / f"kernels of {words[0]}"
        seconds, said = process(MAIN, *words, NUMBA_CACHE_DIR=str(kernels), NUMBA_NUM_THREADS="1")
        assert said.count("Compiling") == 1
        yield f"The first `cgpdg {label}` ever", seconds, target
        while any(kernels.glob("*/claim.*")):
            time.sleep(0.1)  # the rest is being compiled in the background
        assert "Compiling" not in process(MAIN, *words, NUMBA_CACHE_DIR=str(kernels))[1]
    first = "import cgpdg; cgpdg.example('delivery').query({'OnTime': 'no'})['Cost']"
    yield "The first `query` ever in Python", process(first, NUMBA_CACHE_DIR=str(folder / "kernels"))[0], ""


def in_memory(net, rows):
    """Each interface's seconds for `predict` with its frame, `log_prob` and `impute`."""
    expected = net.log_prob(rows)
    for label, convert in (
        ("pandas, categories", lambda: rows),
        ("pandas, text", lambda: rows.astype(dict.fromkeys(rows.select_dtypes("category"), "string[pyarrow]"))),
        ("Polars, text", lambda: pl.from_pandas(rows).cast({pl.Categorical: pl.String})),
    ):
        table = convert()
        assert_allclose(net.log_prob(table), expected, atol=1e-12)
        jobs = (lambda rows: net.predict(rows).to_frame(), net.log_prob, net.impute)
        for job in jobs:
            job(table[:1000])
        yield label, *(best_time(lambda job=job, table=table: len(job(table)), 0.3)[0] for job in jobs)


def on_the_command_line(net, model, rows, folder):
    """The seconds of whole processes, from a file to a file."""
    for suffix, write in (("csv", pl.DataFrame.write_csv), ("parquet", pl.DataFrame.write_parquet)):
        source, output, runs = folder / f"rows.{suffix}", folder / f"out.{suffix}", 1 + (len(rows) == 1)
        write(pl.from_pandas(rows), source)
        impute = least(MAIN, "impute", source, "--model", model, "-o", output, runs=runs)
        predict = least(MAIN, "predict", model, source, "-o", output, runs=runs)
        written = (pl.scan_csv if suffix == "csv" else pl.scan_parquet)(output).select("log_evidence").collect()
        assert_allclose(written["log_evidence"], net.log_prob(rows), atol=1e-12)
        yield f"command line, {'CSV' if suffix == 'csv' else 'Parquet'}", predict, "", impute


def interfaces(wanted, folder):
    for name in filter(wanted, ("alarm", "waste")):
        model = networks.path_of(name) if name == "alarm" else name
        net, peer = cgpdg.load(model) if name == "alarm" else cgpdg.example(name), 0
        every = networks.evidence(net, "random", max(SIZES))
        if name == "alarm":
            ask = networks.all_marginals(list(net.variables))
            peer, answers = networks.agrum(net, networks.cases(every[:1000]), ask, budget=0.5)
            ours = net.predict(every[: len(answers)])
            assert_allclose(np.hstack([ours[v].probabilities for v in ours]), [*map(np.hstack, answers)], atol=1e-9)
        for n in SIZES:
            for label, *seconds in (*in_memory(net, every[:n]), *on_the_command_line(net, model, every[:n], folder)):
                ratio = f"{figure(n / seconds[0] / peer)}x" if peer and "command" not in label else ""
                yield name, n, label, *(cell and 1000 * cell for cell in seconds), ratio


def stream(folder):
    net, source, repeats = cgpdg.example("delivery"), folder / "long.csv", 20
    rows = networks.evidence(net, "random", STREAM_ROWS // repeats).round(3)
    text = pl.from_pandas(rows).write_csv().encode()
    with source.open("wb") as file:
        file.writelines([text, *[text.partition(b"\n")[2]] * (repeats - 1)])
    logs, filled = net.log_prob(rows), net.impute(rows)
    for words, output, column, expected in (
        (("predict", "delivery", source), folder / "long.parquet", "log_evidence", logs),
        (("impute", source, "--model", "delivery"), folder / "filled.csv", "Cost", filled["Cost"].round(3)),
        (("fit", "delivery", source, "--max-iterations", 1), folder / "model.json", None, None),
    ):
        seconds, said = process(CAPPED + MAIN, *words, "-o", output)
        if column:
            scan = (pl.scan_csv if output.suffix == ".csv" else pl.scan_parquet)(output)
            assert_allclose(scan.select(pl.col(column).sum()).collect().item(), repeats * expected.sum(), rtol=1e-9)
        else:
            assert cgpdg.load(output).report.n_rows == STREAM_ROWS
        output.unlink()
        job = f"`{words[0]}` to {output.suffix}" if column else "`fit`, one iteration"
        yield job, seconds, STREAM_ROWS / seconds, int(said.split()[-1]) * 1024 / 1e6, STREAM_CAP / 1e6


def run(wanted):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if wanted("start"):
            print_table("Start-up, seconds", ["Process", "Seconds", "Target"], start_up(folder))
        header = ["Model", "Rows", "Interface", "`predict`", "`log_prob`", "`impute`", "`predict` against pyAgrum"]
        if wanted("alarm") or wanted("waste"):
            print_table("Interfaces, milliseconds", header, interfaces(wanted, folder))
        if wanted("stream"):
            header = ["Command", "Seconds", "Rows a second", "Peak memory, MB", "Cap on address space, MB"]
            print_table(f"A CSV file of {STREAM_ROWS:,} rows", header, stream(folder))
