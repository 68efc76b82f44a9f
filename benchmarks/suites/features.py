"""Each feature that takes a table, through pandas, Polars and the command line, at three sizes."""

import contextlib
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import cgpdg
from benchmarks.harness import best_time, data, print_table
from benchmarks.suites.interfaces import MAIN, least

SIZES = (1, 1_000, 1_000_000)
LEARNED_SIZES = (1, 1_000, 30_000)


def milliseconds(job, n):
    """Small jobs are warmed up and repeated."""
    if n <= SIZES[1]:
        job()
    return 1000 * best_time(job, 0.2)[0]


def command(words, folder):
    with contextlib.chdir(folder):
        return 1000 * least(MAIN, *words.split(), runs=1)


def rows(wanted, folder):
    waste, casino = cgpdg.example("waste"), cgpdg.example("casino")
    oil = cgpdg.example("oil")
    # The model that the rows come from, the call, the command, and the most rows.
    features = {
        "fit": (waste, partial(cgpdg.fit, waste), "fit waste in.csv -o out.json", SIZES[-1]),
        "learn_network": (waste, cgpdg.learn_network, "learn in.csv --network -o out.json", SIZES[-1]),
        "learn_graph": (waste, cgpdg.learn_graph, "learn in.csv --graph -o out.json", 1_000),
        "learn": (waste, cgpdg.learn, "learn in.csv -o out.json", 1_000),
        "decide": (
            oil.solve().network.ancestral(["Seismic"]),
            partial(oil.decide, decision="Drill"),
            "decide oil --table in.csv --decision Drill -o out.csv",
            SIZES[-1],
        ),
        "hmm.log_prob": (casino, casino.log_prob, "hmm score casino in.csv", SIZES[-1]),
        "hmm.decode": (casino, casino.decode, "hmm decode casino in.csv -o out.csv", SIZES[-1]),
    }
    for n in SIZES if wanted("sample") else ():
        in_memory = milliseconds(partial(waste.sample, n), n)
        yield "sample", n, in_memory, "", command(f"sample waste -n {n} -o out.csv", folder)
    for name, (model, call, words, most) in features.items():
        for n in (n for n in SIZES if n <= most and wanted(name) and (n > 1 or not name.startswith("learn"))):
            table = model.sample(n, seed=0)[list(model.variables)]
            yield name, n, *through_each_interface(table, call, words, folder)


def through_each_interface(table, call, words, folder):
    (polars := pl.from_pandas(table)).write_csv(Path(folder) / "in.csv")
    yield from (milliseconds(partial(call, rows), len(table)) for rows in (table, polars))
    yield command(words, folder) if words else ""


def on_a_learned_model(folder):
    model = cgpdg.learn(cgpdg.read_table(data() / "tables" / "titanic.csv"))
    cgpdg.save(model, Path(folder) / "model.json")
    features = {
        "log_prob": (model.log_prob, ""),
        "predict": (lambda rows: model.predict(rows).to_frame(), "predict model.json in.csv -o out.csv"),
        "an interval": (lambda rows: model.predict(rows, ["age"])["age"].quantile([0.05, 0.95]), ""),
        "impute": (model.impute, "impute in.csv --model model.json -o out.csv"),
        "impute, joint": (partial(model.impute, joint=True), "impute in.csv --model model.json --joint -o out.csv"),
        "impute, random": (partial(model.impute, random=True), "impute in.csv --model model.json --draws 1 -o out.csv"),
        "anomalies": (partial(cgpdg.anomalies, model=model), "anomalies in.csv --model model.json"),
    }
    rows = model.sample(LEARNED_SIZES[-1], seed=0)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    for name, (call, words) in features.items():
        for n in LEARNED_SIZES:
            yield name, n, *through_each_interface(rows[:n], call, words, folder)


def run(wanted):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        header = ["Feature", "Rows", "pandas", "Polars", "Command line, CSV"]
        print_table("Other features on the bundled examples, milliseconds", header, rows(wanted, folder))
        if wanted("learned"):
            title = "A model learned from titanic, with 30% of the cells missing, milliseconds"
            print_table(title, header, on_a_learned_model(folder))
