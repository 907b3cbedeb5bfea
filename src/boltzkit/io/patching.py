"""Writes new cells into a sheet's own XML, and copies the rest of the workbook.

Saving through openpyxl would drop charts, shapes and the results of all formulas.
"""

import datetime
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

from boltzkit.io import spelling
from boltzkit.io.formats import library_for
from boltzkit.io.imitation import Edit
from boltzkit.io.workbook import Sheet, cell_name, check_text

_ELEMENT = rb"<(?P<prefix>(?:\w+:)?)%b(?P<attributes>\s[^>]*?)?(?:/>|>(?P<content>.*?)</(?P=prefix)%b\s*>)"
_ROW, _CELL = (re.compile(_ELEMENT % (name, name), re.DOTALL) for name in (b"row", b"c"))
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s/>]")
_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?")
Element = re.Match[bytes]


def formula_cells(markup: bytes) -> list[tuple[int, int]]:
    """The row, from 1, and the column, from 0, of each formula."""
    rows = _rows(markup) if _FORMULA.search(markup) else ()
    return [
        (number, at)
        for number, row in rows
        if _FORMULA.search(row[0])
        for at, cell in _cells(row).items()
        if _FORMULA.search(cell[0])
    ]


def write_patched(path: Path, draft: Path, sheet: Sheet, row_numbers: list[int], edits: list[Edit]) -> None:
    by_row = defaultdict(list)
    for edit in edits:
        by_row[row_numbers[edit.row]].append(edit)
    wanted = set(by_row) | {row_numbers[edit.example] for edit in edits if edit.example is not None}
    rows = {number: row for number, row in _rows(sheet.markup) if number in wanted}
    cells = {number: _cells(row) for number, row in rows.items()}
    pieces, position = [], 0
    for number in sorted(by_row):
        row = rows[number]
        new = {at: cell[0] for at, cell in cells[number].items()}
        for edit in by_row[number]:
            known = row_numbers[edit.example] if edit.example is not None else number
            gap, example = cells[number].get(edit.column), cells.get(known, {}).get(edit.column)
            new[edit.column] = _cell(row["prefix"], number, edit, gap, example, sheet.rows[known - 1][edit.column])
        # Spans are an optional hint, which a new cell can make untrue.
        attributes = re.sub(rb"""\sspans=["'][^"']*["']""", b"", row["attributes"] or b"")
        content = b"".join(new[at] for at in sorted(new)) + _CELL.sub(b"", row["content"] or b"").strip()
        pieces += [sheet.markup[position : row.start()], _element(row["prefix"], b"row", attributes, content)]
        position = row.end()
    with zipfile.ZipFile(path) as old, draft.open("wb") as file, zipfile.ZipFile(file, "w") as copy:
        for member in old.infolist():
            content = (
                b"".join([*pieces, sheet.markup[position:]]) if member.filename == sheet.part else old.read(member)
            )
            copy.writestr(member, _recalculating(content) if member.filename == "xl/workbook.xml" else content)


def _cell(prefix: bytes, number: int, edit: Edit, gap: Element | None, example: Element | None, usual: object) -> bytes:
    """A gap that has no format of its own takes its column's."""
    is_text = isinstance(edit.value, str) or (isinstance(usual, str) and not spelling.is_gap_among_numbers(usual))
    if edit.is_copy and example and example["content"] and not _FORMULA.search(example[0]):
        kind, content = _attribute(example, b"t"), example["content"]
    elif isinstance(usual, datetime.datetime) and _DATE.fullmatch(edit.text):
        kind, content = b"d", _element(prefix, b"v", b"", edit.text.replace(" ", "T").encode())
    elif is_text:
        text = spelling.escape(spelling.unescape(edit.text), formulas=False)
        check_text(number, [(edit.column, text)])
        kind, content = b"inlineStr", _element(prefix, b"is", b"", _element(prefix, b"t", b"", escape(text).encode()))
    elif isinstance(usual, bool) or isinstance(edit.value, bool):
        kind, content = b"b", _element(prefix, b"v", b"", b"%d" % bool(edit.value))
    else:
        kind, content = None, _element(prefix, b"v", b"", str(edit.value).encode())
    style = (gap and _attribute(gap, b"s")) or (example and _attribute(example, b"s"))
    named = {b"r": cell_name(number, edit.column).encode(), b"s": style, b"t": kind}
    attributes = b"".join(b' %b="%b"' % (name, value) for name, value in named.items() if value)
    return _element(prefix, b"c", attributes, content)


def _recalculating(workbook: bytes) -> bytes:
    """The saved results of formulas do not yet count the new cells."""
    return re.sub(rb"<(?:\w+:)?calcPr\b(?![^>]*fullCalcOnLoad)", rb'\g<0> fullCalcOnLoad="1"', workbook)


def _rows(markup: bytes) -> Iterator[tuple[int, Element]]:
    """A row or cell that does not say where it lies follows the one before."""
    number = 0
    for row in _ROW.finditer(markup):
        number = int(float(_attribute(row, b"r") or number + 1))
        yield number, row


def _cells(row: Element) -> dict[int, Element]:
    cells, at, column_of = {}, -1, library_for("xlsx").utils.column_index_from_string
    for cell in _CELL.finditer(row["content"] or b""):
        place = _attribute(cell, b"r")
        at = column_of(place.decode().rstrip("0123456789")) - 1 if place else at + 1
        cells[at] = cell
    return cells


def _attribute(element: Element, name: bytes) -> bytes | None:
    found = re.search(rb"""\s%b\s*=\s*["']([^"']*)""" % name, element["attributes"] or b"")
    return found[1] if found else None


def _element(prefix: bytes, name: bytes, attributes: bytes, content: bytes) -> bytes:
    return b"<%b%b>%b</%b>" % (prefix + name, attributes, content, prefix + name)
