"""Pedigrees and loci from the files that linkage programs use."""

from pathlib import Path

import pandas as pd

from cgpdg.core.errors import DataError, FileError, listing
from cgpdg.core.file_access import COMPRESSIONS
from cgpdg.genetics.chromosomes import chromosomes_of_map
from cgpdg.genetics.fields import PathLike
from cgpdg.genetics.loci import Locus, label
from cgpdg.genetics.ped import read_ped
from cgpdg.genetics.pedigree import Pedigree
from cgpdg.genetics.relatives import roles
from cgpdg.tables.files import open_source, read_table
from cgpdg.tables.io.open_table import Hints

_PED_SUFFIXES = (".ped", ".pre", ".ppd", ".fam")


def read_pedigree(
    path: PathLike, *, map: PathLike | None = None, dat: PathLike | None = None, encoding: str | None = None
) -> Pedigree:
    """Read a PLINK, Merlin or LINKAGE file (`.ped`, `.pre`, `.ppd`, `.fam`), or a table as `Pedigree` takes it.

    `map` gives the markers' names and chromosomes, and `dat` says what the fields are. By default they are the `.map`
    and `.dat` files of the same name, if there are any. Without `dat`, the sixth field is the locus `affection`.
    With neither, the markers are `M1`, `M2` and so on.
    """
    plain = Path(path).expanduser()
    if plain.suffix.lower() in COMPRESSIONS:
        plain = plain.with_suffix("")
    try:
        if map or dat or plain.suffix.lower() in _PED_SUFFIXES:
            return Pedigree(*read_ped(path, map or _beside(plain, ".map"), dat or _beside(plain, ".dat"), encoding))
        return Pedigree(_table(path, encoding))
    except DataError as error:
        raise type(error)(f"{path}: {error}") from None


def read_loci(loci: PathLike, phenotypes: PathLike | None = None, *, encoding: str | None = None) -> dict[str, Locus]:
    """Read OpenMendel's two tables: Locus, Allele, Frequency, Chromosome; and Locus, Phenotype, Genotypes."""
    frequencies: dict[str, dict[str, float]] = {}
    codes: dict[str, str] = {}
    for row in _records(loci, ("locus", "allele", "frequency"), encoding):
        if row["allele"] in frequencies.setdefault(row["locus"], {}):
            raise FileError(f"{loci} lists the allele {row['allele']!r} of {row['locus']!r} twice. Keep one row.")
        try:
            frequencies[row["locus"]][row["allele"]] = float(row["frequency"])
        except ValueError:
            raise FileError(f"{loci}: the allele {row['allele']!r} of {row['locus']!r} needs a frequency.") from None
        codes[row["locus"]] = row.get("chromosome") or codes.get(row["locus"], "")
    chromosomes = dict(zip(codes, chromosomes_of_map(list(codes.values())), strict=True))
    shown: dict[str, dict[str, list[str]]] = {name: {} for name in frequencies}
    for row in _records(phenotypes, ("locus", "phenotype", "genotypes"), encoding) if phenotypes else ():
        if row["locus"] not in shown:
            raise FileError(f"{phenotypes}: the locus {row['locus']!r} is not in {loci}. List its alleles there.")
        shown[row["locus"]].setdefault(row["phenotype"], []).extend(row["genotypes"].replace(",", " ").split())
    return {name: Locus(name, frequencies[name], shown[name], chromosome=chromosomes[name]) for name in frequencies}


def _beside(path: Path, suffix: str) -> Path | None:
    """The file of the same name with another suffix. A `.fam` file has its six fields, whatever lies beside it."""
    if path.suffix.lower() not in _PED_SUFFIXES or path.suffix.lower() == ".fam":
        return None
    endings = [case + packed for packed in ("", *COMPRESSIONS) for case in (suffix, suffix.upper())]
    return next(filter(Path.is_file, (path.with_suffix(ending) for ending in endings)), None)


def _table(path: PathLike, encoding: str | None) -> pd.DataFrame:
    """Names stay text, so that 1.10 is not 1.1. A parent is 7.0 where a program wrote 7 in a column with gaps.

    Words such as NA are kept, since `Pedigree` knows where they mean nobody or not known.
    """
    names = list(roles(open_source(path, {}, Hints(encoding=encoding)).names).values())
    table = read_table(path, missing=(), text=names, encoding=encoding)
    return table.assign(**{name: table[name].astype("string").str.removesuffix(".0") for name in names})


def _records(path: PathLike, needed: tuple[str, ...], encoding: str | None) -> list[dict[str, str]]:
    table = read_table(path, missing=(), encoding=encoding)
    names = [str(name).strip().casefold() for name in table.columns]
    if absent := [name for name in needed if name not in names]:
        raise FileError(f"{path} has no column {listing(absent)}. It needs {listing(needed)}.")
    records = [dict(zip(names, map(label, row), strict=True)) for row in table.itertuples(index=False)]
    return [record for record in records if any(record.values())]
