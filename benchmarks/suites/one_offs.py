"""Jobs that are done once, and complete rows, on networks that no tuning used, beside pyAgrum and PyBNesian."""

import pickle
import tempfile
import warnings
from pathlib import Path

import pyagrum
import pybnesian
from numpy.testing import assert_allclose

import cgpdg
from benchmarks import networks
from benchmarks.harness import best_time, data, print_table

DISCRETE = "survey", "sachs", "munin3"
COMPLETE = {
    "child": "discrete/child.bif.gz",
    "magic-irri": "gaussian/original/magic-irri.rds",
    "sangiovese": "hybrid/original/sangiovese.rds",
}
N_ROWS = 200_000


def beside(ours, theirs, check=None):
    """Both times in milliseconds, and their ratio."""
    answers = ours(), theirs()
    if check:
        check(*answers)
    seconds = best_time(ours, 0.1)[0], best_time(theirs, 0.1)[0]
    return 1000 * seconds[0], 1000 * seconds[1], seconds[1] / seconds[0]


def agree(ours, theirs):
    assert_allclose(ours, theirs, atol=1e-9)


def files(net, peer, folder):
    for suffix in ("net", "xdsl", "bifxml", "uai"):
        ours, theirs = str(folder / f"ours.{suffix}"), str(folder / f"theirs.{suffix}")
        yield f"save .{suffix}", lambda p=ours: cgpdg.save(net, p), lambda p=theirs: pyagrum.saveBN(peer, p)
        yield f"load .{suffix}", lambda p=ours: cgpdg.load(p), lambda p=theirs: pyagrum.loadBN(p)
    yield "pickle and back", lambda: pickle.loads(pickle.dumps(net)), lambda: pickle.loads(pickle.dumps(peer))


def questions(net, peer):
    case = networks.cases(networks.evidence(net, "random", 3))[1]
    first, *others, last = (name for name in net.dag.topological_order() if name not in case)
    candidates = [first, *others][:20]

    def engine():
        found = pyagrum.LazyPropagation(peer)
        found.setEvidence(networks.indices(net, case))
        return found

    def joint():
        (found := engine()).addJointTarget({first, last})
        return found.jointPosterior({first, last}).reorganize([last, first]).toarray()

    def information():
        found = engine()
        return sorted(pyagrum.InformationTheory(found, name, last).mutualInformationXY() for name in candidates)

    def gains():
        return sorted(gain.bits for gain in cgpdg.rank_unobserved(net, last, case, candidates))

    def after_a_change():
        return net.replace({first: net.distributions[first]}).query(case)[last].probabilities

    def draws():
        (generator := pyagrum.BNDatabaseGenerator(peer)).drawSamples(1000)
        return generator.to_pandas()

    yield "a joint posterior", lambda: net.query(case).joint(first, last).probabilities, joint, agree
    yield "`rank_unobserved`", gains, information, agree
    yield "`replace`, then `query`", after_a_change, lambda: engine().posterior(last).toarray(), agree
    yield "1,000 draws", lambda: net.sample(1000), draws
    yield "`table`", lambda: net.table(last), lambda: peer.cpt(last).topandas()
    yield "a CPDAG", lambda: cgpdg.DAG(net.dag.arcs).cpdag(), lambda: pyagrum.EssentialGraph(peer)
    yield "a moral graph", net.dag.moral_graph, peer.moralGraph


def one_offs(wanted, folder):
    pyagrum.setNumberOfThreads(1)
    for name in filter(wanted, DISCRETE):
        peer = networks.to_agrum(net := networks.load(name))
        for label, *jobs in (*files(net, peer, folder), *questions(net, peer)):
            yield name, label, *beside(*jobs)


def complete_rows(name):
    """Each library scores the rows under its own fit to them, which differ by a regression's degrees of freedom."""
    net = cgpdg.load(data() / "networks" / COMPLETE[name])
    rows = net.sample(N_ROWS, seed=0)
    for column in rows.select_dtypes("category"):
        rows[column] = rows[column].cat.rename_categories(rows[column].cat.categories.astype(object))
    peer = pybnesian.CLGNetwork(list(rows), list(net.dag.arcs))
    peer.fit(rows)
    net = cgpdg.fit(net, rows)

    def check(ours, theirs):
        assert_allclose(ours.mean(), theirs.mean(), rtol=1e-5)

    return name, "`log_prob`", *beside(lambda: net.log_prob(rows), lambda: peer.logl(rows), check)


def run(wanted):
    header = ["Network", "Job", "cgpdg", "Peer", "Ratio"]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        print_table("Beside pyAgrum, milliseconds", header, one_offs(wanted, Path(folder)))
    title = f"{N_ROWS:,} complete rows beside PyBNesian, milliseconds"
    print_table(title, header, map(complete_rows, filter(wanted, COMPLETE)))
