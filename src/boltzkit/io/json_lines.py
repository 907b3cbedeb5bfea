"""JSON Lines: a record a line, as an object or as a list."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from boltzkit.io import limits
from boltzkit.io.cells import respell
from boltzkit.io.data import Data, Fills, Hints
from boltzkit.io.errors import Refusal, counted, listed, parsing, quoted
from boltzkit.io.lines import damaged_line, filled_lines
from boltzkit.io.rewriting import Splice, splice_text
from boltzkit.io.typed import is_exact, number_column

ONLY_LINES = "JSON is read only as JSON Lines, with one record a line. Save the data so, or as CSV."
_KIND = "JSON Lines"
_ROW_NAMES = ""  # the key of an unnamed first column
_KINDS = {int: "number", float: "number", bool: "truth value", str: "text", list: "nested", dict: "nested"}
_BETWEEN = re.compile(r"[\s,:]*")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_BLOCK_CELLS = 1_000_000

Cells = dict[int, Any]
"""A column's known cells, by the number of their line."""


def read_json_lines(path: Path, text: str, hints: Hints) -> Data:
    """A null, or a key that a record lacks, is a gap."""
    lines, found, names = _parse(text)
    limits.check_columns(len(found))
    limits.check_array((len(lines), len(found)), 8)
    as_labels = {*map(str, hints.labels), *(str(key) for key, known in (hints.like or {}).items() if known is not None)}
    with parsing(_KIND):
        frame = pd.DataFrame({key: _column(key, cells, lines, str(key) in as_labels) for key, cells in found.items()})
    write_back = functools.partial(_write_back, path)
    has_header = isinstance(frame.columns[0], str)
    if not has_header and all(dtype.kind in "if" for dtype in frame.dtypes):
        values = frame.to_numpy(float, na_value=np.nan) if frame.isna().any(axis=None) else frame.to_numpy()
        return Data(values, "array", write_back=write_back)
    nested = [key for key, cells in found.items() if "nested" in _kinds(cells)]
    notes = [f"read nested values as labels in {listed(nested)}"] * bool(nested)
    row_names = None if names is None else [_label(names.get(line, "")) for line in lines]
    return Data(frame, "table", row_names=row_names, has_header=has_header, notes=notes, write_back=write_back)


def _parse(text: str) -> tuple[list[int], dict[Any, Cells], Cells | None]:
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
    if len(lines) == 1 and 0 in columns and all(_kinds(cells) == {"nested"} for cells in columns.values()):
        raise Refusal(ONLY_LINES)
    has_names = len(columns) > 1 and next(iter(columns)) == _ROW_NAMES
    return lines, columns, columns.pop(_ROW_NAMES) if has_names else None


def _kinds(cells: Cells) -> set[str]:
    return {_KINDS[kind] for kind in set(map(type, cells.values()))}


def _label(cell: Any) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def _column(key: Any, cells: Cells, lines: list[int], may_be_mixed: bool) -> Any:
    kinds, column = _kinds(cells), list(map(cells.get, lines))
    if kinds <= {"number"} and all(map(is_exact, cells.values())):
        return number_column(column)
    if kinds == {"truth value"}:
        return np.array(column) if len(cells) == len(lines) else pd.array(column, "boolean")
    if "number" in kinds and len(kinds) > 1 and not may_be_mixed:
        line, cell = next((line, cell) for line, cell in cells.items() if _KINDS[type(cell)] != "number")
        raise Refusal(
            f"Line {line:,}, column {quoted(key)} has {quoted(cell)} among numbers. "
            "Correct it, make it null, or have the column read as labels."
        )
    return [None if cell is None else _label(cell) for cell in column]


def _write_back(source: Path, draft: Path, fills: Fills) -> None:
    def splices(text: str) -> Iterator[Splice]:
        @functools.cache
        def escapes(label: str) -> bool:
            return label.isascii() or json.dumps(label, ensure_ascii=False) not in text

        def dump(value: Any) -> str:
            """Letters beyond ASCII are escaped, which suits any encoding, unless the file has the same text plain."""
            return json.dumps(value, ensure_ascii=not isinstance(value, str) or escapes(value))

        columns, new = _parse(text)[1], defaultdict[int, dict[Any, Any]](dict)
        keys = list(columns)
        for at, own in pd.Series(range(len(fills.rows))).groupby(fills.columns):
            cells = _like_column(fills.values[own], columns[keys[at]])
            for row, cell in zip(fills.rows[own].tolist(), cells, strict=True):
                new[row][keys[at]] = cell
        for row, line in enumerate(re.finditer(r"\S.*", text)):
            for start, end, cell in _record_splices(line[0], new[row], dump) if row in new else ():
                yield line.start() + start, line.start() + end, cell

    splice_text(source, draft, splices)


def _like_column(values: np.ndarray, cells: Cells) -> list[Any]:
    """In the type and spelling of the column's other cells."""
    kinds, known = _kinds(cells), dict[str, Any]()
    # A float32 keeps its few digits.
    plain = [float(str(value)) if isinstance(value, np.floating) else np.asarray(value).item() for value in values]
    if kinds - {"number", "truth value"} or any(isinstance(value, str) for value in plain):
        known = {_label(cell): cell for cell in cells.values()}
        plain = respell(plain, list(known))
    are_whole = all(isinstance(cell, int) for cell in cells.values())

    def typed(value: Any) -> Any:
        if value in known:
            return known[value]
        if isinstance(value, str):
            return json.loads(value) if kinds == {"number"} and _NUMBER.fullmatch(value) else value
        if kinds == {"truth value"} and value in (0, 1):
            return bool(value)
        return int(value) if are_whole and isinstance(value, float) and value.is_integer() else value

    return list(map(typed, plain))


def _record_splices(line: str, new: dict[Any, Any], dump: Callable[[Any], str]) -> Iterator[Splice]:
    """Replace the record's own values, and add the keys that it lacks at its end."""
    tokens, end, decoder = [], 1, json.JSONDecoder()
    while line[start := _BETWEEN.match(line, end).end()] not in "]}":  # type: ignore[union-attr]
        token, end = decoder.raw_decode(line, start)
        tokens.append((token, start, end))
    keys: Sequence[Any] = range(len(tokens)) if line[0] == "[" else [key for key, _, _ in tokens[::2]]
    for key, (_, *span) in zip(keys, tokens if line[0] == "[" else tokens[1::2], strict=True):
        if key in new:
            yield span[0], span[1], dump(new[key])
    comma, colon = (", ", ": ") if '": ' in line else (",", ":")
    present = set(keys)
    if added := [dump(key) + colon + dump(cell) for key, cell in new.items() if key not in present]:
        yield end, end, comma * bool(tokens) + comma.join(added)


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
