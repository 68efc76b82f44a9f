"""Learning a network's structure and parameters, and clusters, beside PyBNesian, pyAgrum, R bnlearn and sklearn."""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import cgpdg
from benchmarks import networks
from benchmarks.harness import best_time, data, print_table, timed

RSCRIPT = os.environ.get("CGPDG_RSCRIPT") or shutil.which("Rscript")
R_CLOCK = 'sum(time[c("user.self", "sys.self")])' if os.environ.get("CGPDG_CLOCK") == "cpu" else 'time[["elapsed"]]'
BY_SCORE = [
    ("alarm", 100_000),
    ("andes", 20_000),
    ("sangiovese", 20_000),
    ("child", 200),
    ("child", 50_000),
    ("magic-irri", 200),
    ("magic-irri", 50_000),
    ("wide", 2000),
]
BY_TESTS = [("child", 200), ("child", 50_000), ("magic-irri", 5000), ("wide", 2000)]
COUNTED = [
    ("alarm", 100_000),
    ("sangiovese", 100_000),
    ("child", 200),
    ("child", 50_000),
    ("magic-irri", 200),
    ("magic-irri", 10_000),
    ("magic-irri", 50_000),
    ("healthcare", 200),
    ("healthcare", 500_000),
    ("wide", 20_000),
]
R_FILES = {"sangiovese": "hybrid", "healthcare": "hybrid", "magic-irri": "gaussian"}


def wide():
    """300 Gaussians, each with up to three parents."""
    rng = np.random.default_rng(0)
    distributions = {}
    for i in range(300):
        parents = [f"x{j}" for j in rng.choice(i, min(i, rng.integers(4)), replace=False)] if i else []
        weights = {parent: rng.uniform(0.3, 0.8) * rng.choice([-1, 1]) for parent in parents}
        distributions[f"x{i}"] = cgpdg.Gaussian(0, 1, weights, parents)
    return cgpdg.Network(distributions)


def truth_and_rows(name, n):
    """A network and rows from it. Categories are of dtype object, which PyBNesian needs."""
    if name in R_FILES:
        net = cgpdg.load(data() / f"networks/{R_FILES[name]}/original/{name}.rds")
    else:
        net = wide() if name == "wide" else networks.load(name)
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


def pybnesian_network(rows, arcs=()):
    """One of the narrowest kind that holds the columns."""
    import pybnesian

    are_numbers = [kind.kind == "f" for kind in rows.dtypes]
    if all(are_numbers):
        return pybnesian.GaussianNetwork(list(rows), list(arcs))
    return (pybnesian.CLGNetwork if any(are_numbers) else pybnesian.DiscreteBN)(list(rows), list(arcs))


def pybnesian_structure(rows):
    import pybnesian

    kind = pybnesian_network(rows).type()
    seconds, found = best_time(lambda: pybnesian.hc(rows, bn_type=kind, score="bic", operators=["arcs"]))
    return seconds, cgpdg.DAG(found.arcs(), list(rows))


def structure(name, n):
    truth, rows = truth_and_rows(name, n)
    cgpdg.learn_network(rows[:200].iloc[:, :8])
    seconds, net = best_time(lambda: cgpdg.learn_network(rows), 1.5)
    found = {"cgpdg": (seconds, net.dag), "PyBNesian `hc`": pybnesian_structure(rows)}
    if name != "wide" and (peer := bnlearn(rows, "hc(rows)", "modelstring(result)")):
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


def skeletons(name, n):
    """The links that are wrong or missing are counted, since PyBNesian may point one both ways."""
    import pybnesian

    truth, rows = truth_and_rows(name, n)
    test = pybnesian.LinearCorrelation if rows.dtypes.iloc[0].kind == "f" else pybnesian.ChiSquare
    cgpdg.learn_network(rows[:200].iloc[:, :8], method="pc")
    ours, net = best_time(lambda: cgpdg.learn_network(rows, method="pc"))
    theirs, peer = best_time(lambda: pybnesian.PC().estimate(test(rows), alpha=0.01))
    true_links = set(map(frozenset, truth.dag.arcs))
    errors = (len(true_links ^ set(map(frozenset, links))) for links in (net.dag.arcs, peer.arcs() + peer.edges()))
    return name, n, 1000 * ours, 1000 * theirs, theirs / ours, 2, *errors


def clusters(n):
    from sklearn.datasets import make_blobs
    from sklearn.mixture import GaussianMixture

    from cgpdg.sklearn import Clusterer

    points, _ = make_blobs(n, 6, centers=5, cluster_std=3, random_state=0)
    Clusterer(5).fit(points[:100])
    for starts in (1, 8):
        ours, own = best_time(partial(Clusterer(5, restarts=starts).fit, points))
        theirs, peer = best_time(partial(GaussianMixture(5, n_init=starts, random_state=0).fit, points))
        gap = own.model_.report.scores["log_likelihood"] / n - peer.score(points)
        yield n, starts, 1000 * ours, 1000 * theirs, theirs / ours, 2, gap


def counting(name, n):
    truth, rows = truth_and_rows(name, n)

    def peer_fit():
        peer = pybnesian_network(rows, truth.dag.arcs)
        peer.fit(rows)
        return peer

    for label, given in (("a DAG", truth.dag), ("a network", truth)):
        cgpdg.fit(given, rows)
        (theirs, peer), (ours, net) = best_time(peer_fit), best_time(lambda: cgpdg.fit(given, rows))  # noqa: B023
        # PyBNesian divides squared errors by the degrees of freedom, and we by the rows.
        # It has no floor for the variance of a constant, which healthcare has.
        if name != "healthcare":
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
        (row for name, n in BY_SCORE if wanted(name) for row in structure(name, n)),
    )
    if wanted("pc"):
        print_table("PC-stable on 20,000 rows of alarm", ["Library", "Seconds", "÷ ours", "SHD"], by_tests())
        print_table(
            "PC-stable on short, long and wide tables",
            ["Network", "Rows", "cgpdg, ms", "PyBNesian, ms", "Ratio", "Target", "Our wrong links", "Its"],
            (skeletons(name, n) for name, n in BY_TESTS),
        )
    if wanted("clusters"):
        print_table(
            "Five clusters in six columns",
            [
                "Rows",
                "Starts",
                "cgpdg, ms",
                "GaussianMixture, ms",
                "Ratio",
                "Target",
                "Our log likelihood less its, a row",
            ],
            (row for n in (500, 50_000) for row in clusters(n)),
        )
    if wanted("counting"):
        print_table(
            "Parameters from complete rows",
            ["Network", "Rows", "Given", "cgpdg, ms", "PyBNesian, ms", "Ratio", "Target"],
            (row for name, n in COUNTED for row in counting(name, n)),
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
