"""`predict` on one thread and on two, each in a process of its own."""

import os
import subprocess
import sys
import zlib

import numpy as np

import cgpdg
from benchmarks import networks
from benchmarks.harness import best_time, figure, print_table

ROWS = {"alarm": 1_000_000, "waste": 1_000_000, "hailfinder": 200_000, "andes": 5_000}


def measure(name):
    """Print the rows a second, and a checksum of every answer."""
    net, n = cgpdg.example(name) if name == "waste" else networks.load(name), ROWS[name]
    rows = networks.evidence(net, "random", n)
    net.predict(rows)
    seconds, predictions = best_time(lambda: net.predict(rows), 3)
    print(n / seconds, zlib.crc32(np.ascontiguousarray(predictions.to_frame().select_dtypes("float"))))


def rows(wanted):
    for name in filter(wanted, ROWS):
        command = [sys.executable, "-m", __name__, name]
        (one, answers), (two, others) = (
            map(float, subprocess.check_output(command, env=os.environ | {"NUMBA_NUM_THREADS": count}).split())
            for count in "12"
        )
        assert answers == others
        yield name, one, two, f"{figure(two / one)}x", "1.7x"


def run(wanted):
    header = ["Network", "One thread", "Two threads", "Ratio", "Target"]
    print_table(
        "Threads: all marginals on random evidence, rows a second, with identical answers", header, rows(wanted)
    )


if __name__ == "__main__":
    measure(sys.argv[1])
