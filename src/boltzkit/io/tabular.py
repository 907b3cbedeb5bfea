"""Reads delimited text and sheets."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boltzkit.io.data import Data, Hints
from boltzkit.io.delimited import Delimited
from boltzkit.io.records import sniff_separator
from boltzkit.io.tables import read_table
from boltzkit.io.text import read_text
from boltzkit.io.workbook import sheet_as_csv


def read_sheet(path: Path, key: str | None, prefer: str | None, hints: Hints) -> Data:
    text, key = sheet_as_csv(path, key, prefer)
    return replace(read_table(Delimited(text, ",", hints)), key=key)


def read_delimited(path: Path, form: str | None, hints: Hints) -> Data:
    text, notes = read_text(path, hints.encoding)
    if not (hints.header or hints.labels) and (bits := _bit_strings(text)) is not None:
        return Data(bits, "array", notes=["each digit is a column"])
    data = read_table(_delimited(text, form, hints))
    return replace(data, notes=notes + data.notes)


def read_delimited_numbers(path: Path, form: str | None) -> Any:
    """They may be complex."""
    table = _delimited(read_text(path, None)[0], form, Hints())
    return read_table(table).values if (found := table.complex_matrix()) is None else found


def _bit_strings(text: str) -> np.ndarray | None:
    """Lines such as 01101, all of one length, as samplers and quantum computers write them."""
    if not re.fullmatch(r"(?:[01]{4,}+\n*+)++", text) or len(set(map(len, lines := text.splitlines())) - {0}) > 1:
        return None
    digits = np.frombuffer("".join(lines).encode(), np.uint8) - np.uint8(ord("0"))
    return digits.reshape(len(lines) - lines.count(""), -1)


def _delimited(text: str, form: str | None, hints: Hints) -> Delimited:
    return Delimited(text, hints.separator or sniff_separator(text, form not in ("csv", "tsv")), hints)
