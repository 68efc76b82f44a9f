"""Phylogenies and pedigrees, built as networks."""

from cgpdg.genetics.alignment_files import read_alignment
from cgpdg.genetics.alignments import Alignment
from cgpdg.genetics.fasta import read_fasta
from cgpdg.genetics.loci import Locus
from cgpdg.genetics.pedigree import Pedigree
from cgpdg.genetics.pedigree_files import read_loci, read_pedigree
from cgpdg.genetics.phylogeny import Phylogeny
from cgpdg.genetics.relatives import Person
from cgpdg.genetics.substitution_models import GTR, HKY85, JC69, K80, Gamma

__all__ = [
    "GTR",
    "HKY85",
    "JC69",
    "K80",
    "Alignment",
    "Gamma",
    "Locus",
    "Pedigree",
    "Person",
    "Phylogeny",
    "read_alignment",
    "read_fasta",
    "read_loci",
    "read_pedigree",
]
