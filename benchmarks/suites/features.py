"""Sampling, learning and sequences through pandas, Polars and the command line, at three sizes."""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import polars as pl

import cgpdg
from benchmarks.harness import best_time, print_table

SIZES = (1, 1_000, 1_000_000)


def milliseconds(job, n):
    """Small jobs are warmed up and repeated. A learner may rightly refuse one row."""
    try:
        if n < SIZES[-1]:
            job()
        return 1000 * best_time(job, 0.2)[0]
    except (cgpdg.Error, subprocess.CalledProcessError):
        if n > 1:
            raise
        return "refused"


def command(words, folder):
    program = Path(sys.executable).with_name("cgpdg")
    subprocess.run([program, *words.split()], cwd=folder, check=True, capture_output=True)


def rows(wanted, folder):
    waste, casino = cgpdg.example("waste"), cgpdg.example("casino")
    # The model that the rows come from, the call, the command, and the most rows.
    features = {
        "fit": (waste, partial(cgpdg.fit, waste), "fit waste in.csv -o out.json", SIZES[-1]),
        "learn_network": (waste, cgpdg.learn_network, "learn in.csv --network -o out.json", SIZES[-1]),
        "learn_graph": (waste, cgpdg.learn_graph, "learn in.csv --graph -o out.json", 1_000),
        "learn": (waste, cgpdg.learn, "learn in.csv -o out.json", 1_000),
        "hmm.log_prob": (casino, casino.log_prob, "hmm score casino in.csv", SIZES[-1]),
        "hmm.decode": (casino, casino.decode, "hmm decode casino in.csv -o out.csv", SIZES[-1]),
    }
    for n in SIZES if wanted("sample") else ():
        jobs = partial(waste.sample, n), partial(command, f"sample waste -n {n} -o out.csv", folder)
        yield "sample", n, milliseconds(jobs[0], n), "", milliseconds(jobs[1], n)
    for name, (model, call, words, most) in features.items():
        for n in (n for n in SIZES if n <= most and wanted(name)):
            table = model.sample(n, seed=0)[list(model.variables)]
            (polars := pl.from_pandas(table)).write_csv(Path(folder) / "in.csv")
            jobs = partial(call, table), partial(call, polars), partial(command, words, folder)
            yield name, n, *(milliseconds(job, n) for job in jobs)


def run(wanted):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        header = ["Feature", "Rows", "pandas", "Polars", "Command line, CSV"]
        print_table("Other features on the waste and casino examples, milliseconds", header, rows(wanted, folder))
