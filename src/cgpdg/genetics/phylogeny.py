"""A tree of DNA sequences as a network, whose rows are the sites of an alignment."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.arrays import Floats, frozen
from cgpdg.core.errors import DataError, ImpossibleRows, ModelError, Notice, listing, notify, unknown
from cgpdg.core.names import unused_name
from cgpdg.core.variables import Matcher
from cgpdg.distributions import Categorical
from cgpdg.distributions.categorical import uniform
from cgpdg.engine.downward import LOG_EVIDENCE
from cgpdg.genetics.alignment_files import read_alignment
from cgpdg.genetics.alignments import Alignment, as_coded, as_rows
from cgpdg.genetics.substitution_models import BASES, GTR, JC69, Gamma
from cgpdg.genetics.trees import branches
from cgpdg.inference.predictions import Predictions
from cgpdg.network.bayesian import Network

if TYPE_CHECKING:
    import pandas as pd

_CELLS_AT_ONCE = 1 << 22  # bounds the memory that coded sites take


class Phylogeny:
    """A tree with branch lengths, the alignment at its tips, and a model of substitution (`JC69` unless given).

    The tree is Newick text, a file or a Biopython tree. The alignment is a file, a dict or Biopython's.
    `encoding` is that of the files.

    >>> tree = Phylogeny("((a:0.1,b:0.2):0.05,c:0.3);", {"a": "ACGT", "b": "ACRT", "c": "AT-T"})
    >>> round(tree.log_likelihood, 3)
    -9.603
    """

    def __init__(
        self,
        tree: Any,
        alignment: Any,
        model: GTR | None = None,
        gamma: Gamma | None = None,
        *,
        encoding: str | None = None,
    ) -> None:
        model = JC69() if model is None else model
        if not isinstance(model, GTR) or not isinstance(gamma, Gamma | None):
            raise ModelError("Give the model as JC69(), K80(...), HKY85(...) or GTR(...), and gamma as Gamma(shape).")
        if isinstance(alignment, str | os.PathLike):
            alignment = read_alignment(alignment, encoding=encoding)
        elif not isinstance(alignment, Alignment):
            alignment = Alignment(alignment)
        nodes = branches(tree, encoding)
        self.parents = {node.name: node.parent for node in nodes}
        """Each node's parent, with the root first."""
        self.taxa = tuple(node.name for node in nodes if node.is_tip)
        self.ancestors = tuple(node.name for node in nodes if not node.is_tip)
        positions = _positions(self.taxa, alignment.taxa)
        self._codes = alignment.codes[positions]
        self.frequencies = alignment.frequencies(positions) if model.frequencies is None else model.frequencies
        """The frequencies of A, C, G and T that the model uses."""
        self.rates = gamma.rates if gamma else np.ones(1)
        """The rate of each category of sites."""
        self._rate = unused_name("rate", self.parents)
        tables = model.transitions(np.outer([node.length for node in nodes], self.rates), self.frequencies)
        distributions = {self._rate: uniform(range(len(self.rates)))}
        for node, table in zip(nodes, tables, strict=True):
            distributions[node.name] = (
                Categorical(BASES, table, [self._rate, node.parent])
                if node.parent
                else Categorical(BASES, self.frequencies)
            )
        self.network = Network(distributions)
        """One site: a variable for each node of the tree, and `rate` for the site's category."""

    @cached_property
    def sites(self) -> "pd.DataFrame":
        """The alignment as evidence for `network`, with a row for each site."""
        return as_rows(self.taxa, self._codes)

    @cached_property
    def site_log_likelihoods(self) -> Floats:
        """The natural log of each site's probability."""
        patterns = np.ascontiguousarray(self._codes.T).view(f"V{len(self.taxa)}").ravel()
        _, firsts, which = np.unique(patterns, return_index=True, return_inverse=True)
        chunks = np.array_split(firsts, min(len(firsts), 1 + len(firsts) * len(self.taxa) // _CELLS_AT_ONCE))
        coded = (as_coded(self.taxa, self._codes.take(sites, axis=1)) for sites in chunks)
        logs: Floats = np.concatenate([self.network.inference.answers(some)[LOG_EVIDENCE] for some in coded])[which]
        if (impossible := np.flatnonzero(logs == -np.inf)).size:
            notify(ImpossibleRows(impossible.tolist()))
        return frozen(logs)

    @property
    def log_likelihood(self) -> float:
        """The natural log of the alignment's probability."""
        return float(self.site_log_likelihoods.sum())

    def ancestral_states(self, ancestors: Iterable[str] | None = None) -> Predictions:
        """The posterior of the base at each site, for every ancestor or for the named ones."""
        return self.network.predict(self.sites, self.ancestors if ancestors is None else ancestors)

    def site_rates(self) -> Floats:
        """The posterior mean of each site's rate."""
        rates: Floats = self.network.predict(self.sites, [self._rate])[self._rate].probabilities @ self.rates
        return rates

    def common_ancestor(self, name: str, *others: str) -> str:
        """The name of the most recent common ancestor of some nodes."""
        lineage = self._lineage(name)
        for other in others:
            shared = set(self._lineage(other))
            lineage = [node for node in lineage if node in shared]
        return lineage[0]

    def _lineage(self, name: str) -> list[str]:
        if name not in self.parents:
            raise unknown(name, "node", self.parents)
        lineage = [name]
        while parent := self.parents[lineage[-1]]:
            lineage.append(parent)
        return lineage

    def __repr__(self) -> str:
        return f"<Phylogeny of {len(self.taxa):,} taxa and {self._codes.shape[1]:,} sites>"


def _positions(tips: tuple[str, ...], taxa: tuple[str, ...]) -> list[int]:
    """Each tip's sequence. Newick writes a space as an underscore."""
    exact = {name: i for i, name in enumerate(taxa)}
    loose = Matcher(name.replace("_", " ") for name in taxa)
    tip_of: dict[int, str] = {}
    for tip in tips:
        position = exact.get(tip) if tip in exact else loose.find(tip.replace("_", " "))
        if position is None:
            raise unknown(tip, "sequence", taxa, "A tip of the tree is absent from the alignment")
        if tip_of.setdefault(position, tip) != tip:
            raise DataError(f"The tips {tip_of[position]!r} and {tip!r} both match {taxa[position]!r}. Rename one.")
    if unused := [name for i, name in enumerate(taxa) if i not in tip_of]:
        notify(Notice(f"These sequences are not tips of the tree, and were not used: {listing(unused)}."))
    return list(tip_of)
