"""Reading BIF files, beside pyAgrum, and our own JSON of the same networks."""

import gzip
import tempfile
from pathlib import Path

import numpy as np

import cgpdg
from benchmarks.harness import best_time, data, print_table

TARGETS = {"alarm": "", "hepar2": "", "pathfinder": "1x; goal 2x", "diabetes": "1x; goal 2x", "munin": "", "barley": ""}


def compare(name, folder):
    import pyagrum

    path, native = folder / f"{name}.bif", folder / f"{name}.json"
    path.write_bytes(gzip.decompress((data() / f"networks/discrete/{name}.bif.gz").read_bytes()))
    cgpdg.save(cgpdg.load(path), native)
    ours, net = best_time(lambda: cgpdg.load(path), 0.7)
    theirs, peer = best_time(lambda: pyagrum.loadBN(str(path)), 1.2)
    for variable, distribution in net.distributions.items():
        table = peer.cpt(variable).reorganize([variable, *distribution.parents[::-1]]).toarray()
        np.testing.assert_allclose(distribution.probabilities, table, atol=1e-5)  # pyAgrum rounds to float32
    from_json = best_time(lambda: cgpdg.load(native), 0.3)[0]
    size = path.stat().st_size / 1e6
    return name, size, ours * 1e3, theirs * 1e3, f"{theirs / ours:.1f}x", TARGETS[name], from_json * 1e3


def run(wanted):
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Reading a BIF file",
            ["Network", "MB", "cgpdg, ms", "pyAgrum, ms", "Ratio", "Target", "Our JSON, ms"],
            (compare(name, Path(folder)) for name in TARGETS if wanted(name)),
        )
