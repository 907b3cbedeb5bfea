"""JSON Lines: a record a line, as an object or as a list."""

import json
import re
from collections import defaultdict
from typing import IO, Any

import numpy as np
import pandas as pd

from boltzkit.io import limits
from boltzkit.io.data import Data, Hints
from boltzkit.io.errors import Refusal, counted, listed, parsing, quoted
from boltzkit.io.lines import damaged_line, filled_lines
from boltzkit.io.typed import is_exact, number_column

ONLY_LINES = "JSON is read only as JSON Lines, with one record a line. Save the data so, or as CSV."
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)?")  # 007 and 1E5 are codes
_KIND = "JSON Lines"
_ROW_NAMES = ""  # the key of an unnamed first column
_KINDS = {int: "number", float: "number", bool: "truth value", str: "text", list: "nested", dict: "nested"}
_BLOCK_CELLS = 1_000_000

Cells = dict[int, Any]
"""A column's known cells, by the number of their line."""


def read_json_lines(text: str, hints: Hints) -> Data:
    """A null, or a key that a record lacks, is a gap."""
    lines, found, names = parse_records(text)
    limits.check_columns(len(found))
    limits.check_array((len(lines), len(found)), 8)
    as_labels = {*map(str, hints.labels), *(str(key) for key, known in (hints.like or {}).items() if known is not None)}
    with parsing(_KIND):
        frame = pd.DataFrame({key: _column(key, cells, lines, str(key) in as_labels) for key, cells in found.items()})
    has_header = isinstance(frame.columns[0], str)
    if not has_header and all(dtype.kind in "if" for dtype in frame.dtypes):
        values = frame.to_numpy(float, na_value=np.nan) if frame.isna().any(axis=None) else frame.to_numpy()
        return Data(values, "array")
    nested = [key for key, cells in found.items() if "nested" in kinds_of(cells)]
    notes = [f"read nested values as labels in {listed(nested)}"] * bool(nested)
    row_names = None if names is None else [as_label(names.get(line, "")) for line in lines]
    return Data(frame, "table", row_names=row_names, has_header=has_header, notes=notes)


def parse_records(text: str) -> tuple[list[int], dict[Any, Cells], Cells | None]:
    """The numbers of the records' lines, the columns, and any row names."""
    lines: list[int] = []
    columns: dict[Any, Cells] = defaultdict(dict)
    usual = None
    for number, line in filled_lines(text):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = f"{error.msg}, at character {error.colno:,}" if isinstance(error, json.JSONDecodeError) else error
            raise damaged_line(number, _KIND, reason) from None
        if not isinstance(record, dict | list):
            raise damaged_line(number, _KIND, "a record must be an object or a list")
        layout = f"a list of {counted(len(record), 'value')}" if isinstance(record, list) else "an object"
        if layout != (usual := usual or layout):
            raise Refusal(f"Line {number:,} has {layout}, and the first has {usual}.")
        for key, cell in record.items() if isinstance(record, dict) else enumerate(record):
            cells = columns[key]
            if cell is not None and cell == cell:  # Python writes NaN, though JSON has none
                cells[number] = cell
        lines.append(number)
    if not columns:
        raise Refusal("Its records are empty.")
    if len(lines) == 1 and 0 in columns and all(kinds_of(cells) == {"nested"} for cells in columns.values()):
        raise Refusal(ONLY_LINES)
    has_names = len(columns) > 1 and next(iter(columns)) == _ROW_NAMES
    return lines, columns, columns.pop(_ROW_NAMES) if has_names else None


def kinds_of(cells: Cells) -> set[str]:
    return {_KINDS[kind] for kind in set(map(type, cells.values()))}


def as_label(cell: Any) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def as_number_cells(cells: Cells) -> Cells | None:
    """None if the column holds anything else. Converters from CSV quote numbers, and write gaps as empty text."""
    if kinds_of(cells) - {"number"}:
        if _first_non_number(cells):
            return None
        cells = {
            line: json.loads(cell) if isinstance(cell, str) else cell for line, cell in cells.items() if cell != ""
        }
    return cells if all(map(is_exact, cells.values())) else None


def _first_non_number(cells: Cells) -> tuple[int, Any] | None:
    """With its line."""
    for line, cell in cells.items():
        if not (type(cell) in (int, float) or cell == "" or (isinstance(cell, str) and NUMBER.fullmatch(cell))):
            return line, cell
    return None


def _column(key: Any, cells: Cells, lines: list[int], as_labels: bool) -> Any:
    kinds, column = kinds_of(cells), list(map(cells.get, lines))
    if (numbers := as_number_cells(cells)) is not None and not (as_labels and "text" in kinds):
        return number_column(list(map(numbers.get, lines)))
    if kinds == {"truth value"}:
        return np.array(column) if len(cells) == len(lines) else pd.array(column, "boolean")
    if "number" in kinds and not as_labels and (odd := _first_non_number(cells)):
        line, cell = odd
        raise Refusal(
            f"Line {line:,}, column {quoted(key)} has {quoted(cell)} among numbers. "
            "Correct it, make it null, or have the column read as labels."
        )
    return [None if cell is None else as_label(cell) for cell in column]


def save_json_lines(file: IO[bytes], frame: pd.DataFrame, header: bool) -> None:
    """Objects with `header`, and otherwise lists. pandas' own writer would round numbers to 15 digits."""
    keys, step = list(map(str, frame.columns)), 1 + _BLOCK_CELLS // frame.shape[1]
    if header and len(set(keys)) < len(keys):
        raise Refusal("A record cannot hold two columns of one name. Use .csv.")
    encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str)
    for start in range(0, len(frame), step):
        block = frame.iloc[start : start + step].astype(object)
        rows = block.where(block.notna(), None).to_numpy().tolist()
        try:
            text = "".join(encoder.encode(dict(zip(keys, row, strict=True)) if header else row) + "\n" for row in rows)
        except ValueError:
            raise Refusal("JSON cannot hold infinite numbers. Use .csv.") from None
        file.write(text.encode())
