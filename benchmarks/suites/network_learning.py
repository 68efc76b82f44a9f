"""Learning a Bayesian network's structure and parameters, beside PyBNesian, pyAgrum and R bnlearn."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import cgpdg
from benchmarks import networks
from benchmarks.harness import best_time, data, print_table, timed

RSCRIPT = os.environ.get("CGPDG_RSCRIPT") or shutil.which("Rscript")
R_CLOCK = 'sum(time[c("user.self", "sys.self")])' if os.environ.get("CGPDG_CLOCK") == "cpu" else 'time[["elapsed"]]'
STRUCTURES = {"alarm": 100_000, "andes": 20_000, "sangiovese": 20_000}


def truth_and_rows(name, n):
    """A network and rows from it. Categories are of dtype object, which PyBNesian needs."""
    net = (
        cgpdg.load(data() / "networks/hybrid/original/sangiovese.rds") if name == "sangiovese" else networks.load(name)
    )
    rows = net.sample(n, seed=1)
    for column in rows.select_dtypes("category"):
        rows[column] = rows[column].cat.rename_categories(rows[column].cat.categories.astype(object))
    return net, rows


def punched(rows):
    return rows.mask(np.random.default_rng(2).random(rows.shape) < 0.2)


def bnlearn(rows, call, answer):
    """The seconds of an R call on `rows`, and an `answer` about its `result`. `None` without R bnlearn."""
    if not RSCRIPT or subprocess.run([RSCRIPT, "-e", "library(bnlearn)"], capture_output=True).returncode:
        return None
    classes = ", ".join('"numeric"' if kind.kind == "f" else '"factor"' for kind in rows.dtypes)
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(Path(folder) / "rows.csv", index=False)
        (Path(folder) / "job.R").write_text(
            "library(bnlearn)\n"
            f'rows <- read.csv("rows.csv", colClasses=c({classes}), na.strings="", check.names=FALSE)\n'
            f"time <- system.time(result <- {call})\ncat({R_CLOCK}, {answer})\n"
        )
        seconds, answer = subprocess.check_output(
            [RSCRIPT, "job.R"], cwd=folder, text=True, stderr=subprocess.DEVNULL
        ).split(" ", 1)
    return float(seconds), answer


def pybnesian_structure(rows):
    import pybnesian

    is_mixed = any(kind.kind == "f" for kind in rows.dtypes)
    kind = pybnesian.CLGNetworkType() if is_mixed else pybnesian.DiscreteBNType()
    seconds, found = timed(lambda: pybnesian.hc(rows, bn_type=kind, score="bic", operators=["arcs"]))
    return seconds, cgpdg.DAG(found.arcs(), list(rows))


def structure(name):
    truth, rows = truth_and_rows(name, STRUCTURES[name])
    cgpdg.learn_network(rows[:200].iloc[:, :8])
    seconds, net = best_time(lambda: cgpdg.learn_network(rows), 1.5)
    found = {"cgpdg": (seconds, net.dag), "PyBNesian `hc`": pybnesian_structure(rows)}
    if peer := bnlearn(rows, "hc(rows)", "modelstring(result)"):
        found["R bnlearn `hc`"] = peer[0], cgpdg.DAG.from_model_string(peer[1])
    true_bic = cgpdg.fit(truth.dag, rows).report.scores["bic"]
    for library, (own, dag) in found.items():
        gap = round(cgpdg.fit(dag, rows).report.scores["bic"] - true_bic)
        target = "2" if "PyBNesian" in library else ""
        yield name, len(rows), library, own, own / seconds, target, gap, dag.cpdag().distance(truth.dag.cpdag())


def by_tests():
    truth, rows = truth_and_rows("alarm", 20_000)
    seconds, net = best_time(lambda: cgpdg.learn_network(rows, method="pc"))
    yield "cgpdg", seconds, 1, net.dag.cpdag().distance(truth.dag.cpdag())
    if peer := bnlearn(rows, "pc.stable(rows, alpha=0.01)", "t(arcs(result))"):
        words = peer[1].split()
        arcs = set(zip(words[::2], words[1::2], strict=True))
        edges = [(x, y) for x, y in arcs if (y, x) in arcs and x < y]
        pattern = type(truth.dag.cpdag())([(x, y) for x, y in arcs if (y, x) not in arcs], edges, list(rows))
        yield "R bnlearn `pc.stable`", peer[0], peer[0] / seconds, pattern.distance(truth.dag.cpdag())


def counting(name, n):
    import pybnesian

    truth, rows = truth_and_rows(name, n)
    kind = pybnesian.CLGNetwork if name == "sangiovese" else pybnesian.DiscreteBN

    def peer_fit():
        peer = kind(list(rows), list(truth.dag.arcs))
        peer.fit(rows)
        return peer

    for label, given in (("a DAG", truth.dag), ("a network", truth)):
        cgpdg.fit(given, rows)
        (theirs, peer), (ours, net) = best_time(peer_fit), best_time(lambda: cgpdg.fit(given, rows))  # noqa: B023
        # PyBNesian divides squared errors by the degrees of freedom, and we by the rows.
        np.testing.assert_allclose(net.report.scores["log_likelihood"], peer.slogl(rows), rtol=1e-4)
        yield name, n, label, 1000 * ours, 1000 * theirs, theirs / ours, 2


def em_iteration():
    """pyAgrum's time is the difference of two runs on a few rows, which leaves its setup out."""
    import pyagrum

    truth, rows = truth_and_rows("alarm", 10_000)
    rows, few = punched(rows), 300

    def theirs(iterations):
        learner = pyagrum.BNLearner(rows[:few].astype(object).fillna("?"), networks.to_agrum(truth), ["?"])
        learner.setNumberOfThreads(1)
        learner.useSmoothingPrior(1e-3)
        learner.useEMWithDiffCriterion(1e-12)
        learner.EMsetMaxIter(iterations)
        seconds, _ = timed(lambda: learner.learnParameters(networks.to_agrum(truth).dag()))
        return seconds, learner.EMnbrIterations()

    (short, first), (long, last) = theirs(1), theirs(3)
    peer = (long - short) / (last - first) / few
    for some in (rows[:1000], rows):
        cgpdg.fit(truth, some[:100], tolerance=1)
        seconds, net = best_time(lambda: cgpdg.fit(truth, some, tolerance=1e-5))  # noqa: B023
        np.testing.assert_allclose(net.report.scores["log_likelihood"], net.log_prob(some).sum())
        ours = seconds / (len(net.report.history) - 1) / len(some)
        yield len(some), 1e6 * ours, 1e6 * peer, peer / ours, 500


def spreads():
    truth = cgpdg.example("delivery")
    rows = punched(truth.sample(5000, seed=1))
    seconds, net = best_time(lambda: cgpdg.fit(truth.dag, rows))
    yield "true", "", *np.concatenate([np.broadcast_to(truth.distributions[n].std, 2) for n in ("Fuel", "Cost")])
    yield "cgpdg", seconds, *np.concatenate([net.distributions[name].std for name in ("Fuel", "Cost")])
    call = f'bn.fit(model2network("{truth.dag.to_model_string()}"), rows, method="hard-em-cg")'
    if peer := bnlearn(rows, call, "result$Fuel$sd, result$Cost$sd"):
        yield "R bnlearn, hard EM", peer[0], *map(float, peer[1].split())


def run(wanted):
    print_table(
        "Structure by score",
        ["Network", "Rows", "Library", "Seconds", "÷ ours", "Target", "BIC less the true graph's", "SHD"],
        (row for name in STRUCTURES if wanted(name) for row in structure(name)),
    )
    if wanted("pc"):
        print_table("PC-stable on 20,000 rows of alarm", ["Library", "Seconds", "÷ ours", "SHD"], by_tests())
    if wanted("counting"):
        print_table(
            "Parameters from complete rows",
            ["Network", "Rows", "Given", "cgpdg, ms", "PyBNesian, ms", "Ratio", "Target"],
            (row for name in ("alarm", "sangiovese") for row in counting(name, 100_000)),
        )
    if wanted("em"):
        print_table(
            "EM on alarm with 20% of cells missing, in µs for each row and iteration",
            ["Rows", "cgpdg, with its setup", "pyAgrum", "Ratio", "Target"],
            em_iteration(),
        )
        print_table(
            "Standard deviations from 5,000 delivery rows with 20% of cells missing",
            ["Library", "Seconds", "Fuel, A", "Fuel, A-B", "Cost, A", "Cost, A-B"],
            spreads(),
        )
