"""Alignments from files: Biopython's readers, with what real PHYLIP and PAML files need besides."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise

from cgpdg.core.errors import DataError, FileError, MissingExtraError
from cgpdg.core.extras import require
from cgpdg.core.file_access import read_text
from cgpdg.genetics.alignments import Alignment, NamedSequences, with_matches_filled
from cgpdg.genetics.nexus_matrix import nexus_sequences

_OPENINGS = {">": "fasta", "#nexus": "nexus", "clustal": "clustal", "muscle": "clustal", "# stockholm": "stockholm"}
_PHYLIP_DIALECTS = ("phylip-relaxed", "phylip", "phylip-sequential")
_PHYLIP_HEADER = re.compile(r"(\d{1,9})[ \t]+(\d{1,12})\b.*")
_DOT = "\0"  # stands in for a dot, which Biopython's PHYLIP readers refuse


def read_alignment(
    path: str | os.PathLike[str], format: str | None = None, *, encoding: str | None = None
) -> Alignment:
    """Read FASTA, NEXUS, Clustal, Stockholm, PHYLIP or PAML, or any `format` that Biopython names."""
    text = read_text(path, encoding).lstrip()
    format = format or next((name for start, name in _OPENINGS.items() if text[: len(start)].lower() == start), None)
    try:
        if format is None or format in _PHYLIP_DIALECTS:
            return _phylip(text, format)
        if format == "fasta":
            return Alignment(fasta_sequences(text))
        return Alignment(nexus_sequences(text) if format == "nexus" else _parsed(text, format))
    except MissingExtraError:
        raise
    except (DataError, FileError) as error:
        raise FileError(f"{path}: {error}") from None
    except Exception as error:  # Biopython's parsers raise many kinds
        raise FileError(f"{path} cannot be read as {format}: {error}. Correct it, or save it as FASTA.") from None


def fasta_sequences(text: str) -> NamedSequences:
    """Each is named by the first word of its title, or by the whole title if first words repeat."""
    parsed = list(require("Bio.SeqIO.FastaIO", "genetics").SimpleFastaParser(io.StringIO(text)))
    names = [(title.split() or [""])[0] for title, _ in parsed]
    if len(set(names)) < len(names):
        names = [title.strip() for title, _ in parsed]
    return [(name, letters.replace("\t", "")) for name, (_, letters) in zip(names, parsed, strict=True)]


def _parsed(text: str, format: str) -> NamedSequences:
    return [
        (record.id, str(record.seq)) for record in require("Bio.SeqIO", "genetics").parse(io.StringIO(text), format)
    ]


def _phylip(text: str, dialect: str | None) -> Alignment:
    """PHYLIP's header does not say which dialect follows. The right one gives the size that it states."""
    if not (header := _PHYLIP_HEADER.match(text)):
        raise FileError("This is not FASTA, NEXUS, Clustal, Stockholm or PHYLIP. Name its format.")
    n_taxa, n_sites = map(int, header.groups())
    lines = [line for line in text[header.end() :].splitlines() if line.strip()]
    after_headers = (after for line, after in pairwise(lines) if _PHYLIP_HEADER.match(line.lstrip()))
    if any(after.split()[0] == lines[0].split()[0] for after in after_headers):
        raise FileError("It holds more than one alignment. Give each a file of its own.")
    for sequences in _phylip_readings(lines, n_taxa, n_sites, dialect):
        if len(sequences) == n_taxa and all(len(letters) == n_sites for _, letters in sequences):
            with suppress(DataError):
                return Alignment(with_matches_filled(sequences))
    raise FileError(
        f"The first line promises {n_taxa} DNA sequences of {n_sites} sites, each with its own name, and they do not "
        "follow in any PHYLIP or PAML layout. Correct the line, or save the alignment as FASTA."
    )


def _phylip_readings(lines: list[str], n_taxa: int, n_sites: int, dialect: str | None) -> Iterator[NamedSequences]:
    tidy = "\n".join([f"{n_taxa} {n_sites}", *lines]).replace(".", _DOT)
    for format in [dialect] if dialect else _PHYLIP_DIALECTS:
        with suppress(ValueError, IndexError):
            yield [(name.replace(_DOT, "."), letters.replace(_DOT, ".")) for name, letters in _parsed(tidy, format)]
    for separator in () if dialect else ("  ", " "):
        sequences = list(islice(_paml(lines, n_sites, separator), n_taxa + 1))
        # Notes may follow the sequences, but one more sequence may not.
        if len(sequences) > n_taxa and not re.fullmatch(rf"(?i)[ACGTUN?.-]{{{n_sites}}}", sequences[-1][1]):
            sequences.pop()
        yield sequences


def _paml(lines: list[str], n_sites: int, separator: str) -> Iterator[tuple[str, str]]:
    """The sequential layout with names of any length, which Biopython lacks. Digits are rulers."""
    rest = iter(lines)
    for line in rest:
        name, _, more = line.strip().replace("\t", "  ").partition(separator)
        pieces = []
        length = 0
        while True:
            pieces.append(re.sub(r"[\s\d]", "", more))
            length += len(pieces[-1])
            if length >= n_sites or not (more := next(rest, "")):
                break
        yield name, "".join(pieces)
