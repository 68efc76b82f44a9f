"""The `.ped` files of PLINK, Merlin and LINKAGE, as the columns of a `Pedigree`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cgpdg.core.errors import FileError, Notice, listing, notify
from cgpdg.core.names import repeats
from cgpdg.genetics.data_files import DataItem, ItemKind, marker_item, read_data_file
from cgpdg.genetics.fields import FieldLine, PathLike, field_lines
from cgpdg.genetics.makeped import before_makeped, is_after_makeped
from cgpdg.genetics.maps import read_map
from cgpdg.genetics.relatives import SEXES, is_nobody, is_sex, role_of

_ROLES = ("family", "person", "father", "mother", "sex")
_FIRST_ALLELE = len(_ROLES) + 1  # after the affection
_COMPOUND = re.compile(r"(?:\S ?\S )*+")  # pairs of one-letter alleles, joined or not
_AFFECTION = DataItem(ItemKind.AFFECTION, "affection")
_MERLIN_AFFECTION = {"x": "0", "u": "1", "n": "1", "a": "2", "d": "2", "y": "2"}
_NO_PARENT = ("x", "unknown")  # besides what `is_nobody` knows


class PedColumns(NamedTuple):
    """The cells by column, and the chromosome of each column that is a marker."""

    cells: dict[str, list[str]]
    markers: dict[str, str | None]


def read_ped(path: PathLike, map_path: PathLike | None, data_path: PathLike | None, encoding: str | None) -> PedColumns:
    lines = _people(path, encoding)
    if data_path:
        items = _placed(read_data_file(data_path, encoding), map_path, encoding)
    elif map_path and len(lines[0].fields) > _FIRST_ALLELE:
        items = [_AFFECTION, *_mapped(map_path, encoding)]
    else:
        items = _unnamed(lines)
    names = [*_ROLES, *(item.name for item in items if item.kind is not ItemKind.SKIPPED)]
    if repeated := repeats(names):
        raise FileError(f"{data_path or map_path} would make two columns named {listing(repeated)}. Rename one.")
    width = len(_ROLES) + sum(item.width for item in items)
    source = data_path or map_path or "the first line"
    rows = [_fitted(line, width, source, compound=not data_path) for line in lines]
    rows += _absent_parents(rows, path)
    fields = list(zip(*rows, strict=True))
    cells = {role: list(column) for role, column in zip(_ROLES, fields, strict=False)}
    cells["sex"] = [sex if sex.casefold() in SEXES else "0" for sex in cells["sex"]]
    start = len(_ROLES)
    for item in items:
        if item.kind is ItemKind.MARKER:
            cells[item.name] = _genotypes(fields[start], fields[start + 1], merlin=bool(data_path))
        elif item.kind is ItemKind.AFFECTION:
            cells[item.name] = [_MERLIN_AFFECTION.get(cell.casefold(), cell) for cell in fields[start]]
        elif item.kind is ItemKind.ZYGOSITY:
            cells[item.name] = [_twins(row, row[start]) for row in rows]
        start += item.width
    return PedColumns(cells, {item.name: item.chromosome for item in items if item.kind is ItemKind.MARKER})


def _people(path: PathLike, encoding: str | None) -> list[FieldLine]:
    """A line for each person, with every allele that a slash joins as a field of its own."""
    lines = []
    for line in field_lines(path, encoding):
        if len(line.fields) == 1 and line.fields[0].casefold() == "end":  # Merlin's
            break
        if line.is_comment:
            continue
        if len(line.fields) < len(_ROLES):
            raise line.error(f"has {len(line.fields)} fields. Begin with {listing(_ROLES)}, with blanks between them.")
        if line.fields[1] == "0":
            raise line.error("names a person 0, which means no parent. Give another name.")
        loci = line.fields[len(_ROLES) :]
        if "/" in (joined := " ".join(loci)):
            line.fields[len(_ROLES) :] = re.sub(r"^#?N/A(?!\S)", "0", joined).replace("/", " ").split()
        lines.append(line)
    if lines and _is_header(lines[0]):
        del lines[0]
    if not lines:
        raise FileError(f"{path} lists nobody. Give a line for each person.")
    return before_makeped(lines) if is_after_makeped(lines) else lines


def _is_header(line: FieldLine) -> bool:
    """People may be called father and mother, but they have a sex where a header has a word."""
    roles = [role_of(field) for field in line.fields[: len(_ROLES)]]
    sex = line.fields[_ROLES.index("sex")]
    if is_sex(sex) or len(sex) == 1 or not sex[0].isalpha() or not any(roles):
        return False
    parents = [position for position, role in enumerate(roles) if role in ("father", "mother")]
    if "sex" in roles[:-1] or any(_ROLES[position] not in ("father", "mother") for position in parents):
        raise line.error(f"heads columns that are not {listing(_ROLES)}. Reorder them, or save the table as CSV.")
    return True


def _placed(items: list[DataItem], map_path: PathLike | None, encoding: str | None) -> list[DataItem]:
    """With a data file, a map lists markers by name and in any order."""
    chromosomes = {m.name: m.chromosome for m in read_map(map_path, encoding, plink=False)} if map_path else {}
    markers = [item.name for item in items if item.kind is ItemKind.MARKER]
    if chromosomes and (unplaced := [name for name in markers if name not in chromosomes]):
        notify(Notice(f"{map_path} gives no chromosome for the markers {listing(unplaced)}."))
    return [item._replace(chromosome=item.chromosome or chromosomes.get(item.name)) for item in items]


def _mapped(map_path: PathLike, encoding: str | None) -> list[DataItem]:
    markers = read_map(map_path, encoding, plink=True)
    if excluded := [marker.name for marker in markers if marker.excluded]:
        notify(Notice(f"{map_path}: a negative position leaves a marker out, as in PLINK: {listing(excluded)}."))
    return [
        marker_item(m.name, m.chromosome)._replace(kind=ItemKind.SKIPPED if m.excluded else ItemKind.MARKER)
        for m in markers
    ]


def _unnamed(lines: Sequence[FieldLine]) -> list[DataItem]:
    """What the fields must be when no other file says. Two digits are one allele, unless some field is 00."""
    if len(lines[0].fields) == len(_ROLES):
        return []
    words = {word for line in lines for word in line.fields[_FIRST_ALLELE:]}
    n_fields = len(lines[0].fields) - _FIRST_ALLELE
    compound = all(re.fullmatch("[ACGTDIN0]{2}|BB|AB|BA|[1-4]{2}", word) for word in words) and any(
        word == "00" or word.isalpha() for word in words
    )
    if n_fields % 2 and not compound:
        raise lines[0].error(
            f"has {len(lines[0].fields)} fields. Give {listing(_ROLES)}, the affection and two alleles for each "
            "marker, without liability classes, or a Merlin .dat file that says what the fields are."
        )
    return [_AFFECTION, *(marker_item(f"M{i + 1}") for i in range(n_fields if compound else n_fields // 2))]


def _fitted(line: FieldLine, width: int, source: PathLike, compound: bool) -> list[str]:
    """The line's fields, where PLINK may write the alleles A and C as AC."""
    row = line.fields
    alleles = row[_FIRST_ALLELE:]
    if compound and len(row) < width and _COMPOUND.fullmatch(" ".join([*alleles, ""])):
        row = [*row[:_FIRST_ALLELE], *"".join(alleles)]
    if len(row) != width:
        raise line.error(
            f"has {len(line.fields)} fields, and {source} calls for {width}. Give two alleles for each marker, with 0 "
            "for one that is not known, and no liability classes."
        )
    return row


def _absent_parents(rows: list[list[str]], path: PathLike) -> list[list[str]]:
    """A row for each parent who is named and has no line. As in PLINK, their children are siblings."""
    people = {(row[0], row[1]) for row in rows}
    absent: dict[tuple[str, str], None] = {}
    for row in rows:
        for side in (_ROLES.index("father"), _ROLES.index("mother")):
            if (row[0], row[side]) in people:
                continue
            if is_nobody(row[side]) or row[side].casefold() in _NO_PARENT:
                row[side] = "0"
            else:
                absent[row[0], row[side]] = None
    if absent:
        names = listing(f"{family} {name}" for family, name in absent)
        notify(Notice(f"{path}: these parents have no line, and were added as founders with nothing known: {names}."))
    return [[family, name, *["0"] * (len(rows[0]) - 2)] for family, name in absent]


def _genotypes(firsts: Sequence[str], seconds: Sequence[str], merlin: bool) -> list[str]:
    """The alleles are sorted, since N/A would be a missing cell. Merlin's x is an unknown allele."""
    pairs = list(zip(firsts, seconds, strict=True))
    unknown = ("x", "X", "NA") if merlin else ()
    cells = {pair: "/".join(sorted("0" if allele in unknown else allele for allele in pair)) for pair in set(pairs)}
    return [cells[pair] for pair in pairs]


def _twins(row: list[str], zygosity: str) -> str:
    """The label of identical twins: siblings with MZ, or with the same odd number."""
    is_identical = re.fullmatch(r"(?i)MZ|\d*[13579]", zygosity)
    return " ".join([*row[2:4], zygosity.upper()]) if is_identical else ""
