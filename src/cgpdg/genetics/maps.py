"""A map file's markers: PLINK's fixed columns, or the headed ones of Merlin, Mega2 and others."""

import re
from typing import NamedTuple

from cgpdg.core.errors import Notice, listing, notify
from cgpdg.core.names import repeats
from cgpdg.genetics.chromosomes import chromosomes_of_map
from cgpdg.genetics.fields import FieldLine, PathLike, field_lines
from cgpdg.genetics.newick import NUMBER
from cgpdg.genetics.relatives import plain_heading

_CHROMOSOME_HEADINGS = ("chromosome", "chrom", "chr")
_NAME_HEADINGS = ("marker", "markername", "name", "snp", "snpname", "snpid", "rsid", "markerid", "locus", "id")
_BIM_FIELDS = 6  # a map's four, and two alleles


class MappedMarker(NamedTuple):
    name: str
    chromosome: str | None
    excluded: bool


def read_map(path: PathLike, encoding: str | None, plink: bool) -> list[MappedMarker]:
    """The markers in the file's order. For `plink`, a negative base-pair position excludes one."""
    lines = field_lines(path, encoding)
    rows = [line for line in lines if not line.is_comment]
    if rows and _position(rows[0], _CHROMOSOME_HEADINGS) is not None:
        header: FieldLine | None = rows.pop(0)
    else:
        header = _commented_header(lines, rows[0]) if rows else None
    entries = _headed(header, rows) if header else [_plink_entry(row) for row in rows]
    chromosomes = chromosomes_of_map([entry.chromosome or "" for entry in entries], plink)
    names = _distinct([entry.name for entry in entries], path)
    return [
        MappedMarker(name, chromosome, plink and entry.excluded)
        for entry, name, chromosome in zip(entries, names, chromosomes, strict=True)
    ]


def _commented_header(lines: list[FieldLine], first_row: FieldLine) -> FieldLine | None:
    for line in lines[: lines.index(first_row)]:
        header = line._replace(fields=[field for field in line.fields if field != "#"])
        headed = None not in (_position(header, _CHROMOSOME_HEADINGS), _position(header, _NAME_HEADINGS))
        if headed and len(header.fields) == len(first_row.fields):
            return header
    return None


def _position(header: FieldLine, headings: tuple[str, ...]) -> int | None:
    spelled = [plain_heading(field) for field in header.fields]
    return next((spelled.index(heading) for heading in headings if heading in spelled), None)


def _headed(header: FieldLine, rows: list[FieldLine]) -> list[MappedMarker]:
    chromosome = _position(header, _CHROMOSOME_HEADINGS)
    name = _position(header, _NAME_HEADINGS)
    base_pair = _position(header, ("bp",))
    if chromosome is None or name is None:
        raise header.error(f"has the headings {listing(header.fields)}. Head the markers' names 'Marker'.")
    entries = []
    for row in rows:
        if not max(chromosome, name, base_pair or 0) < len(row.fields) <= len(header.fields):
            raise row.error(f"has {len(row.fields)} fields under {len(header.fields)} headings. Give one for each.")
        excluded = base_pair is not None and row.fields[base_pair].startswith("-")
        entries.append(MappedMarker(row.fields[name], row.fields[chromosome], excluded))
    return entries


def _plink_entry(row: FieldLine) -> MappedMarker:
    fields = row.fields[:-2] if len(row.fields) == _BIM_FIELDS else row.fields
    if (
        len(fields) < 2
        or not all(re.fullmatch(f"{NUMBER}|NA", field) for field in fields[2:])
        or _is_name_first(fields)
    ):
        raise row.error(
            "is not a chromosome, a marker's name and its position, in that order. Reorder the columns, or head "
            "them 'Chromosome', 'Marker' and 'Position'."
        )
    return MappedMarker(fields[1], fields[0], len(fields) > 2 and fields[-1].startswith("-"))


def _is_name_first(fields: list[str]) -> bool:
    first, second = (re.fullmatch(r"(?i)(chr)?(\d{1,2}|X|Y|XY|MT?)", field) for field in fields[:2])
    return bool(second and not first)


def _distinct(names: list[str], path: PathLike) -> list[str]:
    """PLINK lets markers share a name, such as a dot."""
    if repeated := dict.fromkeys(repeats(names)):
        notify(Notice(f"{path}: markers share the names {listing(repeated)}, so each has its number added, after '_'."))
    return [f"{name}_{number}" if name in repeated else name for number, name in enumerate(names, 1)]
