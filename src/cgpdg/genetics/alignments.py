"""Aligned DNA or RNA sequences, as a table with a row for each site."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpdg.core.arrays import Array, Floats
from cgpdg.core.errors import DataError, listing
from cgpdg.core.evidence import OneOf
from cgpdg.core.names import repeats
from cgpdg.core.variables import Discrete
from cgpdg.genetics.substitution_models import BASES
from cgpdg.tables.coded import Coded

if TYPE_CHECKING:
    import pandas as pd

AMBIGUOUS = {
    "R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG",
}  # fmt: skip
_UNKNOWN = "N-?X.~"
_INVALID = -2
_CODES = np.full(256, _INVALID, np.int8)
for _code, _letters in [*enumerate(["A", "C", "G", "TU", *AMBIGUOUS]), (-1, _UNKNOWN)]:
    _CODES[list((_letters + _letters.lower()).encode())] = _code

NamedSequences = list[tuple[str, str]]


class Alignment:
    """Sequences of one length by taxon, from a dict of text, pairs of name and text, or Biopython's records.

    `codes[taxon, site]` counts through A, C, G, T and the IUPAC ambiguity codes, with -1 for a gap or an N.
    """

    def __init__(self, sequences: Any) -> None:
        try:
            records = sequences.items() if isinstance(sequences, Mapping) else sequences
            pairs = [record if isinstance(record, tuple) else (record.id, record.seq) for record in records]
            texts = [(str(name), str(sequence)) for name, sequence in pairs]
        except (AttributeError, TypeError, ValueError):
            raise DataError("Give an alignment as a file, a dict from taxa to sequences, or Biopython's.") from None
        self.taxa = tuple(name for name, _ in texts)
        if not texts or not texts[0][1]:
            raise DataError("The alignment is empty. Give at least one sequence with one site.")
        if repeated := repeats(self.taxa):
            raise DataError(f"More than one sequence is named {listing(repeated)}. Give each its own name.")
        self.codes: Array = np.empty((len(texts), len(texts[0][1])), np.int8)
        for row, (name, text) in zip(self.codes, texts, strict=True):
            if len(text) != len(row):
                raise DataError(
                    f"{name!r} has {len(text):,} sites and {self.taxa[0]!r} has {len(row):,}. Align the sequences."
                )
            _CODES.take(np.frombuffer(text.encode("ascii", "backslashreplace"), np.uint8)[: len(row)], out=row)
            if row.min() == _INVALID:
                site = int(row.argmin())
                raise DataError(
                    f"{name!r}, site {site + 1:,}: {text[site]!r} is not a base, an ambiguity code or a gap. "
                    "Give DNA or RNA."
                )
        self.codes.flags.writeable = False

    def frequencies(self, taxa: Iterable[int] | None = None) -> Floats:
        """The shares of A, C, G and T among the unambiguous bases, of all taxa or of those at some positions."""
        codes = self.codes if taxa is None else self.codes[list(taxa)]
        counts = np.array([np.count_nonzero(codes == base) for base in range(len(BASES))], np.float64)
        shares: Floats = counts / counts.sum() if counts.any() else np.full(4, 0.25)
        return shares

    def __repr__(self) -> str:
        return f"<Alignment of {len(self.taxa):,} taxa and {self.codes.shape[1]:,} sites: {listing(self.taxa, 6)}>"


def with_matches_filled(sequences: NamedSequences, match: str = ".") -> NamedSequences:
    """The sequences with the first one's letter wherever they have `match`. They must be of one length."""
    if not any(match in letters for _, letters in sequences):
        return sequences
    table = np.array([np.frombuffer(letters.encode("utf-32-le"), "<u4") for _, letters in sequences])
    table = np.where(table == ord(match), table[0], table).astype("<u4")
    return [(name, row.tobytes().decode("utf-32-le")) for (name, _), row in zip(sequences, table, strict=True)]


def as_rows(taxa: Iterable[str], codes: Array) -> "pd.DataFrame":
    """Coded sequences as a table of evidence: a gap is a missing cell, and an ambiguity code a `OneOf`."""
    import pandas as pd

    plain = pd.CategoricalDtype(list(BASES))
    vague = pd.CategoricalDtype(pd.Index([*BASES, *(OneOf(*bases) for bases in AMBIGUOUS.values())], dtype=object))
    columns = {
        name: pd.Categorical.from_codes(row, dtype=vague if top >= len(BASES) else plain, validate=False)
        for name, row, top in zip(taxa, codes, codes.max(axis=1).tolist(), strict=True)
    }
    return pd.DataFrame(columns, copy=False)


def as_coded(taxa: Sequence[str], codes: Array) -> Coded:
    """The same evidence as `as_rows`, as the engine reads it. A frame of many short columns costs more than it does."""
    coded = Coded.blank(codes.shape[1], dict.fromkeys(taxa, Discrete(BASES)))
    coded.codes[:, : coded.n_rows] = codes
    if (vague := codes >= len(BASES)).any():
        allowed = [[base in bases for base in BASES] for bases in AMBIGUOUS.values()]
        pointers = coded.add_soft(np.where(allowed, 0.0, -np.inf))
        coded.codes[:, : coded.n_rows][vague] = pointers[codes[vague] - len(BASES)]
    return coded
