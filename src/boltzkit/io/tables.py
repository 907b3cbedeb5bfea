"""Turns delimited text into typed columns. NumPy and pandas convert plain numbers, and `cells` judges the rest."""

import re
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io import spelling
from boltzkit.io.cells import LARGEST_EXACT, Column, Typist, narrowed
from boltzkit.io.data import Data
from boltzkit.io.delimited import Delimited
from boltzkit.io.errors import Refusal, listed
from boltzkit.io.matching import find_places

_SAMPLE_CELLS = 20_000
_MOST_SEPARATE_COLUMNS = 100  # pandas is slow with more blocks than this
_PLAIN_GAPS = ["", "NA", "NaN", "nan"]
# From 3.1, pandas always rounds correctly and deprecates the option.
_EXACT_FLOATS = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|average|mean|summe|gesamt|totale|итого|合计|总计|合計|합계")

Columns = dict[int, Any]
"""By position in the file."""


def read_table(table: Delimited) -> Data:
    typist, expected = _typist(table), _expectations(table)
    padded = _has_padded_number(table.body)
    labelled = {at for at, labels in expected.items() if labels is not None}
    matrix = None if padded or labelled else table.matrix()
    if matrix is not None and (matrix.dtype.kind != "f" or typist.trusts(".")):
        if not table.header:
            return Data(matrix, "array", notes=table.notes)
        if all(isinstance(name, str) for name in table.names) and _is_of_one_kind(matrix):
            frame = pd.DataFrame(matrix, columns=table.names, copy=False)
            return Data(frame, "table", has_header=True, notes=table.notes)
    columns, texts = _split(table, typist, matrix, labelled, padded)
    notes = table.notes + _drop_total(texts, columns)
    for at, column in texts.items():
        columns[at] = typist.convert(column, expected.get(at), at in expected)
    return _assemble(table, dict(sorted(columns.items())), set(expected), notes + typist.notes())


def _typist(table: Delimited) -> Typist:
    cells = islice((cell.strip() for row in table.sample for cell in row.cells), _SAMPLE_CELLS)
    marks = set(spelling.decimal_marks(cells))
    likely = table.hints.decimal or (next(iter(marks)) if len(marks) == 1 else None)
    return Typist(table.row_number, table.hints.decimal, likely, "," in marks or table.separator == ";")


def _expectations(table: Delimited) -> Columns:
    """The labels that a column should have, or None where the model has numbers."""
    like, expected = table.hints.like, {}
    if like is not None:
        kept = [at for at in range(table.width) if table.width <= len(like) or not _is_margin(table, at)]
        places = find_places([table.names[at] for at in kept], like, bool(table.header))
        expected = {kept[at]: labels for at, labels in zip(places, like.values(), strict=True)}
    by_name = {str(name): at for at, name in enumerate(table.names)} if table.hints.labels else {}
    if unknown := [name for name in table.hints.labels if str(name) not in by_name]:
        raise Refusal(f"It has no column {listed(unknown)}.")
    return dict.fromkeys((by_name[str(name)] for name in table.hints.labels), ()) | expected


def _is_margin(table: Delimited, at: int) -> bool:
    """Whether a column has no name, and looks empty or like row names."""
    if isinstance(table.names[at], str):
        return False
    return bool(table.header and at == 0) or not any(row.cells[at].strip() for row in table.sample)


def _is_of_one_kind(matrix: np.ndarray) -> bool:
    top = matrix[:100]
    return matrix.dtype.kind != "f" or bool((np.abs(top - np.rint(np.nan_to_num(top))) > 0).any(0).all())


def _split(
    table: Delimited, typist: Typist, matrix: np.ndarray | None, labelled: set[int], padded: bool
) -> tuple[Columns, dict[int, Column]]:
    """The columns that are plainly numbers, and the text of the others."""
    mark = "," if matrix is None and typist.likely_decimal == "," != table.separator else "."
    texts = labelled | _columns_with_words(table) if matrix is None else set()
    parsed: Columns = {}
    if matrix is not None:
        parsed = dict(enumerate(matrix.T))
    elif len(texts) < max(_MOST_SEPARATE_COLUMNS, table.width / 2):  # else one block of text is cheaper
        gaps = {at: _PLAIN_GAPS for at in range(table.width) if at not in texts} if texts else _PLAIN_GAPS
        frame = table.frame(dtype=dict.fromkeys(texts, object) or None, na_values=gaps, decimal=mark, **_EXACT_FLOATS)
        parsed = {at: series.to_numpy() for at, series in frame.items()}
    cells = {at: parsed.pop(at) for at in texts & parsed.keys()}
    found = ((at, _trusted(values, padded, typist.trusts(mark))) for at, values in parsed.items())
    numbers = {at: values for at, values in found if values is not None}
    if rest := [at for at in range(table.width) if at not in numbers and at not in cells]:
        chosen = {"usecols": rest} if len(rest) < table.width else {}
        cells |= dict(zip(rest, table.frame(dtype=object, na_filter=False, **chosen).to_numpy().T, strict=True))
    return numbers, {at: Column.of(table.names[at], cells[at]) for at in sorted(cells)}


def _columns_with_words(table: Delimited) -> set[int]:
    rows = [row.cells for row in table.sample[: 1 + _SAMPLE_CELLS // table.width]]
    words = {cell for cell in set().union(*rows).difference(_PLAIN_GAPS) if not spelling.is_number(cell.strip())}
    return {at for row in rows for at, cell in enumerate(row) if cell in words}


def _trusted(values: np.ndarray, padded: bool, trusts_fractions: bool) -> Any:
    """The numbers that a library found, or None if their text may have meant more."""
    if values.dtype.kind not in "uif" or (values >= LARGEST_EXACT).any() or (values <= -LARGEST_EXACT).any():
        return None
    if values.dtype.kind != "f":
        return None if padded else values
    if not trusts_fractions:
        return None
    numbers = narrowed(values)
    return None if padded and numbers is not values else numbers


def _has_padded_number(body: bytes) -> bool:
    """Whether a cell may start as 007 does. A regular expression would take longer than the parsing."""
    if re.match(rb"0\d", body):
        return True
    for start in range(0, len(body), 2**18):
        codes = np.frombuffer(body[start : start + 2**18 + 2], np.uint8)
        digit = codes - np.uint8(ord("0")) < 10
        zeros = np.flatnonzero((codes[1:-1] == ord("0")) & digit[2:] & ~digit[:-2] & (codes[:-2] != ord(".")))
        before = codes[zeros]
        if ((before < ord("A")) | (before > ord("z")))[~np.isin(before, list(b"+-:/"))].any():
            return True
    return False


def _drop_total(texts: dict[int, Column], numbers: Columns) -> list[str]:
    """A last row that calls itself a total, and has no other text, is not a sample."""
    last = [(column, column.cells[column.codes[-1]]) for column in texts.values()]
    words = [(column, cell) for column, cell in last if cell and not spelling.is_number(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(spelling.folded(words[0][1]).rstrip(":")):
        return []
    column, word = words[0]
    if column.counts[column.codes[-1]] > 1 or len(column.codes) < 3 or len(texts | numbers) == 1:
        return []
    for at, text in texts.items():  # cells are numbered as they first appear
        texts[at] = Column(text.name, text.cells[: text.codes[:-1].max() + 1], text.codes[:-1])
    for at in numbers:
        kept = numbers[at][:-1]
        numbers[at] = kept if kept.dtype == np.int64 else narrowed(pd.array(kept).to_numpy(float, na_value=np.nan))
    return [f"skipped the last row ({word!r})"]


def _assemble(table: Delimited, columns: Columns, wanted: set[int], notes: list[str]) -> Data:
    spare = {at for at in columns if not isinstance(table.names[at], str) and at not in wanted}
    filled = [at for at in columns if at not in spare or not _is_empty(table, at, columns[at])]
    # Without a header, an empty column inside the table still holds its place.
    kept = filled if table.header else list(range(filled[0], filled[-1] + 1))
    row_names = None
    if table.header and len(kept) > 1 and kept[0] in spare and pd.Index(columns[kept[0]]).is_unique:
        row_names = list(map(str, columns[kept.pop(0)].tolist()))
        notes = [*notes, "took the unnamed first column as row names"]
    if not table.header and all(columns[at].dtype.kind in "buif" for at in kept):
        plain = (c if isinstance(c := columns[at], np.ndarray) else c.to_numpy(float, na_value=np.nan) for at in kept)
        return Data(np.stack(list(plain), axis=1), "array", notes=notes)
    frame = pd.DataFrame(dict(enumerate(columns[at] for at in kept)), copy=len(kept) > _MOST_SEPARATE_COLUMNS)
    if table.header:
        frame.columns = [name if isinstance(name := table.names[at], str) else f"column {at + 1}" for at in kept]
    return Data(frame, "table", row_names=row_names, has_header=bool(table.header), notes=notes)


def _is_empty(table: Delimited, at: int, values: Any) -> bool:
    return not table.sample[0].cells[at].strip() and bool(pd.isna(values).all())
