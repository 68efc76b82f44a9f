"""A FASTA file as a table of steps for a hidden Markov model."""

import os
from typing import Any

import numpy as np
import pandas as pd

from cgpdg.core.errors import DataError, FileError, Notice, listing, notify, unknown
from cgpdg.core.evidence import OneOf
from cgpdg.core.file_access import read_text
from cgpdg.core.names import repeats, unused_column
from cgpdg.core.variables import Discrete
from cgpdg.genetics.alignment_files import fasta_sequences
from cgpdg.genetics.alignments import AMBIGUOUS
from cgpdg.sequence import HMM

_GAPS = "-.~*X"
_MOSTLY = 0.9  # the share of plain bases that makes letters nucleotides, since proteins use the same ones


def read_fasta(path: str | os.PathLike[str], hmm: HMM | None = None, *, encoding: str | None = None) -> pd.DataFrame:
    """A row for each letter of a FASTA file, which may be gzipped, in the columns "sequence" and "letter".

    Case does not matter. A gap, an X or a nucleotide's N is a missing cell, and an ambiguous base is a `OneOf`.
    With `hmm`, the letters are the states of its one discrete column, and the column takes that name.
    """
    records = _records(path, encoding)
    names = list(records)
    lengths = [len(letters) for letters in records.values()]
    letters = np.frombuffer("".join(records.values()).encode("latin-1", "replace").upper(), np.uint8)
    counts = {chr(byte): int(count) for byte, count in enumerate(np.bincount(letters)) if count}
    name, variable = ("letter", _alphabet(counts, path)) if hmm is None else _column_of(hmm)
    categories = list[Any](variable.states)
    codes = np.full(256, -1, np.int32)
    for letter in counts:
        try:
            meaning = _meaning(letter, variable)
        except DataError as error:
            row = int((letters == ord(letter)).argmax())
            record = int(np.cumsum(lengths).searchsorted(row, side="right"))
            place = f"{path}, sequence {names[record]!r}, letter {row - sum(lengths[:record]) + 1:,}"
            raise DataError(f"{place}: {error}") from None
        if meaning is not None:
            categories += [meaning] * (meaning not in categories)
            codes[ord(letter)] = categories.index(meaning)
    owners = np.arange(len(names), dtype=np.min_scalar_type(-len(names))).repeat(lengths)
    return pd.DataFrame(
        {
            unused_column("sequence", [name]): pd.Categorical.from_codes(owners, pd.Index(names)),
            name: pd.Categorical.from_codes(codes[letters], pd.Index(categories, dtype=object)),
        },
        copy=False,
    )


def _records(path: str | os.PathLike[str], encoding: str | None) -> dict[str, str]:
    text = read_text(path, encoding).lstrip()
    if not text.startswith(">"):
        raise FileError(f"{path} is not FASTA. Begin each sequence with a line such as '>name'.")
    parsed = fasta_sequences(text)
    if repeated := repeats(name for name, _ in parsed):
        raise FileError(f"{path} has more than one sequence named {listing(repeated)}. Give each its own name.")
    records = {name: "".join(letters.split()) for name, letters in parsed}
    if not any(records.values()):
        raise FileError(f"{path} has names but no letters. Put each sequence on the lines below its name.")
    if empty := [name for name, letters in records.items() if not letters]:
        notify(Notice(f"{path}: these sequences have no letters, and so no rows: {listing(empty)}."))
    return {name: letters for name, letters in records.items() if letters}


def _alphabet(counts: dict[str, int], path: str | os.PathLike[str]) -> Discrete:
    """The four bases, or else every letter and digit that occurs."""
    counts = {
        letter: count
        for letter, count in counts.items()
        if letter.isascii() and letter.isalnum() and letter not in _GAPS
    }
    if not counts:
        raise FileError(f"{path} has only gaps. Give sequences with letters.")
    if sum(counts.get(base, 0) for base in "ACGTUN") >= _MOSTLY * sum(counts.values()):
        return Discrete(list("ACGU" if "U" in counts and "T" not in counts else "ACGT"))
    return Discrete(sorted(counts))


def _column_of(hmm: HMM) -> tuple[str, Discrete]:
    discrete = [(name, variable) for name, variable in hmm.variables.items() if isinstance(variable, Discrete)]
    if len(discrete) != 1:
        raise DataError(f"A FASTA file gives one discrete column, and the model has {len(discrete)}. Give a table.")
    return discrete[0]


def _meaning(letter: str, variable: Discrete) -> Any:
    """A letter's state, or its set of states, or None if it says nothing."""
    if (position := variable.find(letter)) is not None:
        return variable.states[position]
    if letter in _GAPS:
        return None
    bases = {str(state).upper().replace("U", "T"): state for state in variable.states}
    if bases.keys() == set("ACGT"):
        if letter == "N":
            return None
        if letter in "TU":
            return bases["T"]
        if letter in AMBIGUOUS:
            return OneOf(*(bases[base] for base in AMBIGUOUS[letter]))
    raise unknown(letter, "state", variable.states)
