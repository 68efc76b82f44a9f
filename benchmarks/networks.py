"""The standard networks, evidence drawn from them, and pyAgrum at its best."""

import gzip
import multiprocessing
import resource
from pathlib import Path

import numpy as np

import cgpdg
from benchmarks.harness import clock, data

PEER_SECONDS, PEER_BYTES = 45, 8 << 30


def path_of(name):
    return data() / "networks" / "discrete" / f"{name}.bif.gz"


def evidence(net, kind, n):
    """Rows drawn from the model: each cell seen with probability 0.3 (random), or every childless one (leaves)."""
    rows = net.sample(n, seed=1)
    if kind == "leaves":
        return rows.drop(columns=list({parent for parent, _ in net.dag.arcs}))
    return rows.mask(np.random.default_rng(2).random(rows.shape) >= 0.3)


def cases(rows):
    """Each row as a dict of its filled cells."""
    return [{k: v for k, v in row.items() if isinstance(v, str)} for row in rows.to_dict("records")]


def to_agrum(net):
    """The same network with the same doubles. pyAgrum's own reader rounds to float32."""
    import pyagrum

    peer = pyagrum.BayesNet()
    for name, variable in net.variables.items():
        peer.add(pyagrum.LabelizedVariable(name, name, list(variable.states)))
    for name, distribution in net.distributions.items():
        for parent in reversed(distribution.parents):
            peer.addArc(parent, name)
        peer.cpt(name).fillWith(
            np.broadcast_to(distribution.probabilities, peer.cpt(name).shape[::-1]).ravel().tolist()
        )
    return peer


def engines():
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    return pyagrum.ShaferShenoyInference, pyagrum.LazyPropagation


def indices(net, case):
    return {name: net.variables[name].states.index(state) for name, state in case.items()}


def _rate(net, some_cases, engine_number, ask, prepare, budget):
    """Rows a second with one engine, built once, and its answers."""
    engine = engines()[engine_number](to_agrum(net))
    prepare(engine)
    answers, coded, start = [], [indices(net, case) for case in some_cases], clock()
    for case in coded:
        engine.setEvidence(case)
        answers.append(ask(engine))
        if clock() - start > budget:
            break
    return len(answers) / (clock() - start), answers


def agrum(net, some_cases, ask, prepare=lambda engine: None, budget=1.5, which=(0, 1)):
    """The faster engine's rows a second and its answers, or (0, []) if neither finishes a row."""
    results = [guarded(lambda i=i: _rate(net, some_cases, i, ask, prepare, budget)) or (0, []) for i in which]
    return max(results, key=lambda result: result[0])


def guarded(job):
    """A job's result from a forked process, or None if it passes the peer's limits on time or memory."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run():
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + PEER_BYTES,) * 2)
        try:
            sender.send(job())
        except Exception:  # pyAgrum reports a failed allocation in several ways
            sender.send(None)

    process = context.Process(target=run)
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(PEER_SECONDS) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def all_marginals(names):
    def ask(engine):
        engine.makeInference()
        return [engine.posterior(name).toarray() for name in names]

    return ask


def unzipped(name, folder):
    """A plain BIF file that both libraries read."""
    path = Path(folder) / f"{name}.bif"
    path.write_bytes(gzip.decompress(path_of(name).read_bytes()))
    return path


def load(name):
    return cgpdg.load(path_of(name))
