"""Reads and writes .xlsx. A sheet is read through its text, so that it is judged as a CSV file is."""

import contextlib
import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from boltzkit.io import limits, spelling
from boltzkit.io.errors import Refusal, parsing, quoted
from boltzkit.io.formats import library_for
from boltzkit.io.keys import choose_key

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')


class Sheet:
    """One sheet's `name`, its `rows` of values, and the `markup` in its `part` of the archive."""

    def __init__(self, path: Path, key: str | None, prefer: str | None) -> None:
        openpyxl = library_for("xlsx")
        with parsing("an .xlsx workbook"), zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            limits.check_bytes(sum(member.file_size for member in archive.infolist()), limits.MOST_WORKBOOK_BYTES)
            with (
                path.open("rb") as file,
                contextlib.closing(openpyxl.load_workbook(file, True, data_only=True)) as book,
            ):
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # many programs record them wrongly
                self.name = choose_key(book.sheetnames if key else _sheets_with_tables(book), key, prefer, "sheet")
                self.rows = _rectangle(list(map(list, islice(book[self.name].values, _MOST_ROWS))))
                # openpyxl's streaming mode shows neither merged cells nor whether a formula has a result.
                self.part = book[self.name]._worksheet_path
                self.markup = archive.read(self.part)
            if formula := _UNCALCULATED.search(self.markup):
                raise Refusal(
                    f"Cell {formula[1].decode()} of sheet {self.name!r} has a formula that was never calculated. "
                    "Open the workbook in a spreadsheet program and save it."
                )
            for letters, top, bottom in _MERGED.findall(self.markup):
                column = openpyxl.utils.column_index_from_string(letters.decode()) - 1
                _fill_down(self.rows[int(top) - 1 : int(bottom)], column)

    def as_csv(self) -> bytes:
        """A record for each row, from the first. A row without content is an empty line."""
        text, rows = io.StringIO(), (list(map(_as_text, row)) for row in self.rows)
        csv.writer(text, lineterminator="\n").writerows(row if any(map(str.strip, row)) else [] for row in rows)
        return text.getvalue().encode(errors="replace")


def _sheets_with_tables(book: Any) -> list[str]:
    """Leave out hidden sheets, and those with only a column of notes."""
    shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    tops = {s.title: [sum(cell is not None for cell in row) for row in islice(s.values, 100)] for s in shown}
    tables = [name for name, counts in tops.items() if sum(count > 1 for count in counts) > 1]
    return tables or [name for name, counts in tops.items() if any(counts)]


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value}0" if spelling.is_ambiguous(repr(value)) else repr(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")


def _rectangle(rows: list[list[Any]]) -> list[list[Any]]:
    for row in rows:
        while row and row[-1] in (None, ""):
            row.pop()
    width = max(map(len, rows), default=0)
    if width * sum(map(bool, rows)) > limits.MOST_SHEET_CELLS:
        raise Refusal(f"The sheet spans more than the limit of {limits.MOST_SHEET_CELLS:,} cells.")
    return [row and row + [None] * (width - len(row)) for row in rows]


def _fill_down(rows: list[list[Any]], column: int) -> None:
    """A cell merged over several rows holds for each."""
    for row in rows[1:]:
        if column < min(len(row), len(rows[0])):
            row[column] = rows[0][column]


def cell_name(number: int, column: int) -> str:
    return f"{library_for('xlsx').utils.get_column_letter(column + 1)}{number}"


def check_text(number: int, cells: Iterable[tuple[int, Any]]) -> None:
    """Refuse what would make a workbook that no program opens. `cells` are a row's columns and values."""
    for column, value in cells:
        if isinstance(value, str) and (len(value) >= _MOST_CHARACTERS or _NOT_XML.search(value)):
            raise Refusal(
                f"Cell {cell_name(number, column)} has {quoted(value)}, and a sheet cannot hold control characters, "
                "U+FFFE, U+FFFF or very long text. Use .csv."
            )


def write_sheet(draft: Path, frame: pd.DataFrame, header: bool, gap: str | None) -> None:
    openpyxl = library_for("xlsx")
    if len(frame) + header > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise Refusal(f"A sheet holds at most {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. Use .csv or .parquet.")
    rows = [frame.columns.tolist()] * header + frame.to_numpy(object, na_value=None).tolist()
    for number, row in enumerate(rows, 1):
        check_text(number, enumerate(row))
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("data")

    def as_cell(value: Any) -> Any:
        if value is None:
            return gap
        if isinstance(value, spelling.Copied) and not value:
            return None
        if isinstance(value, int | float) and abs(value) < (2**53 if isinstance(value, int) else float("inf")):
            return value
        if isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None):
            return value
        text = value if isinstance(value, str) else str(value)
        cell = openpyxl.cell.WriteOnlyCell(sheet, spelling.escape(text, formulas=False))
        cell.data_type = "s"  # openpyxl would store text that starts with = as a formula
        return cell

    for row in rows:
        sheet.append([as_cell(value) for value in row])
    book.save(draft)
