"""Run us beside the peers, check that the answers agree, and print the tables that the docs show."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

SUITES = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent / "suites")])]

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--only", nargs="+", metavar="CASE", help="run just these networks, tables or cases")
parser.add_argument("--threads", default="1", help="for us and for the peers")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")

# Libraries read these once, when they are imported.
for library in ("NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "POLARS_MAX"):
    os.environ[f"{library}_THREADS"] = arguments.threads

for suite in arguments.suites or SUITES:
    importlib.import_module(f"benchmarks.suites.{suite}").run(lambda case: not arguments.only or case in arguments.only)
