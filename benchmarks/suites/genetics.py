"""Phylogenies beside R's phangorn, and pedigrees, with their published values.

phangorn is timed if `CGPDG_PHANGORN` names an Rscript that has it.
"""

import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks.harness import best_time, data, print_table, timed
from cgpdg.genetics import HKY85, JC69, K80, Gamma, Locus, Phylogeny, read_loci, read_pedigree

FREQUENCIES = [0.3, 0.2, 0.2, 0.3]
PHANGORN = """
suppressMessages(library(phangorn)); a <- commandArgs(TRUE); k <- as.integer(a[3])
fit <- function() pml(read.tree(a[1]), read.phyDat(a[2], format = "fasta"), bf = c(.3, .2, .2, .3),
                      Q = c(1, 4, 1, 1, 4, 1), k = k, shape = 0.5)
clock <- if (Sys.getenv("CGPDG_CLOCK") == "cpu") 1:2 else 3
seconds <- min(replicate(2, sum(system.time(f <<- fit())[clock])))
cat(seconds, sprintf("%.6f", f$logLik))
"""


def run(wanted):
    with warnings.catch_warnings(action="ignore"):
        if wanted("published"):
            print_table("Genetics: published values", ["Case", "Published", "cgpdg", "ms"], published())
        if wanted("trees"):
            header = ["Taxa", "Sites", "Rates", "Likelihood, s", "Target", "phangorn, s", "Ratio", "Ancestors, s"]
            print_table("Phylogenies under HKY85, from the files", header, trees())
        if wanted("scan"):
            print_table("Two-point linkage, from the file", ["People", "Markers", "Fractions", "s"], scan())


def published():
    folder = data() / "sequences"
    files = folder / "phylogeny/primates6.nwk", folder / "phylogeny/primates6.fasta"
    families = read_pedigree(folder / "pedigree/radin_pedigree.csv")
    loci = read_loci(folder / "pedigree/radin_loci.csv", folder / "pedigree/radin_phenotypes.csv")

    def primates(*model):
        return lambda: Phylogeny(*files, *model).log_likelihood

    def radin(marker):
        return lambda: families.lod_scores(loci["RADIN"], [loci[marker]]).max(axis=None)

    for name, value, job in [
        ("primates6, JC69", "-1992.20564", primates(JC69())),
        ("primates6, K80", "-1856.30305", primates(K80(27.402591))),
        ("primates6, HKY85", "-1825.21317", primates(HKY85(29.739445))),
        ("primates6, HKY85 + gamma", "-1789.75936", primates(HKY85(38.829740), Gamma(0.137064, median=True))),
        ("Radin and PGM1, LOD", "3.6911166", radin("PGM1")),
        ("Radin and RH, LOD", "5.7025585", radin("RH")),
    ]:
        job()
        seconds, result = best_time(job, 0.2)
        yield name, value, f"{result:.{len(value.partition('.')[2])}f}", 1000 * seconds


def trees():
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder) / "tree.nwk", Path(folder) / "sites.fasta"
        for n_taxa, n_sites in [(100, 2_000), (1_000, 10_000)]:
            simulate(n_taxa, n_sites, *files)
            for gamma in (None, Gamma(0.5)):
                yield n_taxa, n_sites, *one_tree(files, gamma)


def one_tree(files, gamma):
    def build():
        return Phylogeny(*files, HKY85(4, FREQUENCIES), gamma)

    seconds, log_likelihood = best_time(lambda: build().log_likelihood, 2)
    assert np.isfinite(log_likelihood)
    ancestors, _ = timed(lambda: build().ancestral_states())
    n_rates, peer = gamma.categories if gamma else 1, ["not run", ""]
    if rscript := os.environ.get("CGPDG_PHANGORN"):
        command = [rscript, "-e", PHANGORN.strip().replace("\n    ", " "), *map(str, files), str(n_rates)]
        theirs, value = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
        assert np.isclose(value, log_likelihood, rtol=1e-7), (value, log_likelihood)
        peer = [theirs, theirs / seconds]
    return n_rates, seconds, "seconds", *peer, ancestors


def simulate(n_taxa, n_sites, tree_file, alignment_file):
    rng, taxa = np.random.default_rng(0), [f"t{i}" for i in range(n_taxa)]
    clades = [f"{name}:{rng.exponential(0.05):.6f}" for name in taxa]
    while len(clades) > 3:
        left, right = (clades.pop(rng.integers(len(clades))) for _ in range(2))
        clades.append(f"({left},{right}):{rng.exponential(0.05):.6f}")
    tree_file.write_text(f"({','.join(clades)});\n")
    network = Phylogeny(tree_file, dict.fromkeys(taxa, "A"), HKY85(4, FREQUENCIES), Gamma(0.5)).network
    sites, letters = network.sample(n_sites, seed=0), np.frombuffer(b"ACGT", np.uint8)
    alignment_file.write_text("".join(f">{t}\n{letters[sites[t].cat.codes].tobytes().decode()}\n" for t in taxa))


def scan():
    path, trait = data() / "sequences/pedigree/dominant.ped", Locus.disease(1e-5, [0, 1, 1])
    seconds, scores = best_time(lambda: read_pedigree(path).lod_scores(trait))
    yield len(read_pedigree(path).families["1"]), *scores.shape, seconds
