"""The least xlsx file that spreadsheets open."""

import zipfile
from xml.sax.saxutils import escape

MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def write_workbook(path, **sheets):
    """Each sheet is a dict from places such as "A1" to cells, or a list of rows."""
    listed = "".join(f'<sheet name="{name}" sheetId="{i}" r:id="s{i}"/>' for i, name in enumerate(sheets, 1))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", _links([("book", "officeDocument", "xl/workbook.xml")]))
        archive.writestr("xl/workbook.xml", f'<workbook {MAIN} xmlns:r="{OFFICE}"><sheets>{listed}</sheets></workbook>')
        parts = [(f"s{i}", "worksheet", f"worksheets/sheet{i}.xml") for i in range(1, len(sheets) + 1)]
        archive.writestr("xl/_rels/workbook.xml.rels", _links(parts))
        for (*_, part), cells in zip(parts, sheets.values(), strict=True):
            if isinstance(cells, list):
                cells = {f"{chr(65 + c)}{r}": cell for r, row in enumerate(cells, 1) for c, cell in enumerate(row)}
            xml = "".join(_cell(place, cell) for place, cell in cells.items() if cell is not None)
            archive.writestr(f"xl/{part}", f"<worksheet {MAIN}><sheetData><row>{xml}</row></sheetData></worksheet>")
    return path


def _links(links):
    items = "".join(f'<Relationship Id="{name}" Type="{OFFICE}/{kind}" Target="{to}"/>' for name, kind, to in links)
    return (
        f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{items}</Relationships>'
    )


def _cell(place, cell):
    if not isinstance(cell, str):
        return f'<c r="{place}"><v>{cell}</v></c>'
    if cell.startswith("#"):
        return f'<c r="{place}" t="e"><v>{cell}</v></c>'
    return f'<c r="{place}" t="inlineStr"><is><t>{escape(cell)}</t></is></c>'
