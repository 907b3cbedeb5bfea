"""Reads delimited text and sheets, and writes copies of them with their gaps filled."""

import functools
import gzip
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boltzkit.io import patching
from boltzkit.io.data import Data, Fills, Hints, writer_of_copies
from boltzkit.io.delimited import Delimited
from boltzkit.io.errors import Refusal
from boltzkit.io.formats import is_gzipped
from boltzkit.io.imitation import edits
from boltzkit.io.records import sniff_separator
from boltzkit.io.splicing import spliced
from boltzkit.io.tables import TypedTable
from boltzkit.io.text import as_utf8, encoding_notes, read_bytes
from boltzkit.io.workbook import Sheet


def read_sheet(path: Path, key: str | None, prefer: str | None, hints: Hints) -> Data:
    sheet = Sheet(path, key, prefer)
    table = TypedTable(Delimited(sheet.as_csv(), ",", hints))
    data = table.data()
    formulas = patching.formula_cells(sheet.markup)
    numbers = table.table.row_numbers() if formulas or data._written else []
    rows, columns = {number: at for at, number in enumerate(numbers)}, {c: at for at, c in enumerate(table.kept)}
    return replace(
        data,
        key=sheet.name,
        write_back=writer_of_copies(path, functools.partial(_fill_sheet, sheet.name, hints)),
        _written={at: [sheet.rows[number - 1][table.kept[at]] for number in numbers] for at in data._written},
        _formulas={(rows[number], columns[at]) for number, at in formulas if number in rows and at in columns},
    )


def _fill_sheet(key: str, hints: Hints, path: Path, draft: Path, fills: Fills) -> None:
    sheet = Sheet(path, key, None)
    table = TypedTable(Delimited(sheet.as_csv(), ",", hints))
    patching.write_patched(path, draft, sheet, table.table.row_numbers(), list(edits(table, fills)))


def read_delimited(path: Path, form: str | None, hints: Hints) -> Data:
    text, codec = as_utf8(read_bytes(path), hints.encoding)
    if not (hints.header or hints.labels) and (bits := _bit_strings(text)) is not None:
        data = Data(bits, "array", notes=["each digit is a column"])
    else:
        data = TypedTable(_delimited(text, form, hints)).data()
    write_back = writer_of_copies(path, functools.partial(_fill_delimited, form, replace(hints, encoding=codec)))
    return replace(data, notes=encoding_notes(codec, hints.encoding) + data.notes, write_back=write_back)


def _fill_delimited(form: str | None, hints: Hints, path: Path, draft: Path, fills: Fills) -> None:
    text, codec = as_utf8(content := read_bytes(path), hints.encoding)
    table = _delimited(text, form, hints)
    content = spliced(content, codec, table, list(edits(TypedTable(table), fills)))
    draft.write_bytes(gzip.compress(content, 6, mtime=0) if is_gzipped(path) else content)


def read_delimited_numbers(path: Path, form: str | None) -> Any:
    """They may be complex, as NumPy or MATLAB writes them."""
    table = _delimited(as_utf8(read_bytes(path), None)[0], form, Hints())
    body = table.text[table.sample[0].start :]
    if not (b"j" in body or b"i" in body) or not re.search(rb"[\d.][ij]\b", body):
        return TypedTable(table).data().values
    cells = table.grid.joined(range(table.width)).to_pylist()
    try:
        numbers = [complex(cell.replace(" ", "").replace("+-", "-").replace("i", "j")) for cell in cells]
    except ValueError:
        raise Refusal("It must hold only numbers, such as 1.5 or 1.5-2j.") from None
    return np.ascontiguousarray(np.reshape(numbers, (table.width, -1)).T)


def _bit_strings(text: bytes) -> np.ndarray | None:
    """Lines such as 01101, all of one length, as samplers and quantum computers write them."""
    if not re.fullmatch(rb"(?:[01]{4,}+\n*+)++", text) or len(set(map(len, lines := text.split()))) > 1:
        return None
    return (np.frombuffer(b"".join(lines), np.uint8) - np.uint8(ord("0"))).reshape(len(lines), -1)


def _delimited(text: bytes, form: str | None, hints: Hints) -> Delimited:
    return Delimited(text, hints.separator or sniff_separator(text, form not in ("csv", "tsv")), hints)
