"""Turns a grid of text into typed columns. pyarrow converts plain numbers, and `cells` judges the rest."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from boltzkit.io import spelling
from boltzkit.io.cells import LARGEST_EXACT, USUAL_GAPS, Column, Typist, narrowed
from boltzkit.io.data import Data
from boltzkit.io.delimited import Delimited
from boltzkit.io.errors import Refusal, listed
from boltzkit.io.grid import BitGrid, Grid, distinct
from boltzkit.io.matching import find_places

_SAMPLE_CELLS, _SAMPLE_LABELS = 20_000, 100
_WIDE = 100  # past this, work that is done for each column costs more than that for each cell

Columns = dict[int, Any]
"""By position in the file."""


class TypedTable:
    """`columns` holds the values, and `kept` lists those that are data: not margins or row names."""

    def __init__(self, table: Delimited) -> None:
        self.table, self.grid, self.expected = table, table.grid, _expectations(table)
        rows = [list(map(str.strip, row.cells)) for row in table.sample[: 1 + _SAMPLE_CELLS // table.width]]
        cells = set().union(*rows)
        marks, words = set(spelling.decimal_marks(cells)), set(filter(spelling.is_word, cells))
        wordy = {at for row in rows for at, cell in enumerate(row) if cell in words}
        likely = table.hints.decimal or (next(iter(marks)) if len(marks) == 1 else None)
        gaps_are_empty = functools.cache(lambda: _gaps_are_empty(table.grid))
        may_group = "," in marks or table.separator == ";"
        self.typist = Typist(table.row_number, table.hints.decimal, likely, may_group, gaps_are_empty)
        self.columns: Columns = {}
        plain = [at for at in range(table.width) if at not in wordy and self.expected.get(at) is None]
        if len(plain) == table.width and isinstance(self.grid, BitGrid):
            self.columns = dict(enumerate(self.grid.bits.T))
        else:
            self._in_parallel(self._cast, list(self.grid.batches(plain)))
            self._in_parallel(self._judge, self._alike([at for at in range(table.width) if at not in self.columns]))
        self.kept, self.row_names = self._data_columns()

    def _in_parallel(self, work: Callable[[Sequence[int], Typist], None], groups: Sequence[Sequence[int]]) -> None:
        """Arrow releases the GIL. Each group has its own remarks, so that their order is fixed."""
        typists = [replace(self.typist, remarks=defaultdict(list)) for _ in groups]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(work, groups, typists))
        unused = {name for at, name in enumerate(self.table.names) if self._is_unused(at)}
        for remark, names in chain.from_iterable(typist.remarks.items() for typist in typists):
            if used := [name for name in names if name not in unused]:
                self.typist.remarks[remark] += used

    def _cast(self, places: Sequence[int], typist: Typist) -> None:
        """Convert those of the columns that hold only plain numbers and gaps."""
        if (numbers := self._plain_numbers(places, typist)) is not None:
            self.columns.update(zip(places, numbers, strict=True))
        elif half := len(places) // 2:
            self._cast(places[:half], typist)
            self._cast(places[half:], typist)

    def _plain_numbers(self, places: Sequence[int], typist: Typist) -> list[Any] | None:
        """None if any cell's text may mean more than pyarrow would make of it."""
        cells, markers = self.grid.joined(places), set()
        if typist.likely_decimal != "." and (typist.likely_decimal or typist.points_may_group):
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".") if typist.likely_decimal else cells
        if (numbers := _floats(cells)) is None:
            cells = pc.ascii_trim_whitespace(cells)
            gaps = pc.is_in(cells, pa.array(spelling.GAPS))
            markers = set(cells.filter(gaps).unique().to_pylist()) - USUAL_GAPS
            if (numbers := _floats(pc.if_else(gaps, None, cells))) is None:
                return None
        numbers = numbers.reshape(len(places), -1)
        if max(-np.fmin.reduce(numbers, None), np.fmax.reduce(numbers, None)) >= LARGEST_EXACT:
            return None
        top = numbers[:, :100]
        has_fractions = (np.abs(top - np.rint(np.nan_to_num(top))) > 0).any(1)
        if not has_fractions.all() and _has_padded_number(cells):
            return None
        for marker in sorted(markers):
            found = pc.equal(cells, marker).to_numpy().reshape(numbers.shape).any(1)
            typist.note_gaps([self.table.names[places[at]] for at in np.flatnonzero(found).tolist()], {marker})
        return [row if fractions else narrowed(row) for row, fractions in zip(numbers, has_fractions, strict=True)]

    def _alike(self, places: list[int]) -> list[list[int]]:
        """Groups of columns with the same distinct cells and expectations, as a wide table of labels has."""
        if len(places) < _WIDE:
            return [[at] for at in places]
        groups = defaultdict(list)
        for at, codes in zip(places, distinct(self.grid.joined(places))[1].reshape(len(places), -1), strict=True):
            groups[frozenset(codes.tolist()), repr(self.expected.get(at, ...))].append(at)
        return list(groups.values())

    def _judge(self, places: Sequence[int], typist: Typist) -> None:
        column, first = Column([self.table.names[at] for at in places], *distinct(self.grid.joined(places))), places[0]
        try:
            values = typist.convert(column, self.expected.get(first), first in self.expected)
        except Refusal:
            if not self._is_unused(first):
                raise
            values = typist.convert(column, ())
        for at, start in zip(places, range(0, len(values), n_rows := self.grid.n_rows), strict=True):
            self.columns[at] = values[start : start + n_rows]

    def _is_unused(self, at: int) -> bool:
        return self.table.hints.like is not None and at not in self.expected

    def _data_columns(self) -> tuple[list[int], list[str] | None]:
        table = self.table
        spare = {at for at, name in enumerate(table.names) if not isinstance(name, str) and at not in self.expected}
        empty = {at for at in spare if not table.sample[0].cells[at].strip() and pd.isna(self.columns[at]).all()}
        kept = [at for at in range(table.width) if at not in empty]
        if not table.header:  # then an empty column inside the table still holds its place
            return list(range(kept[0], kept[-1] + 1)), None
        if len(kept) > 1 and kept[0] in spare:
            names = [spelling.unescape(spelling.tidy(cell)) for cell in self.grid.column(kept[0])]
            if len(set(filter(None, names))) == len(names) - table.n_blank:
                return kept[1:], names
        return kept, None

    def data(self) -> Data:
        table, columns = self.table, [self.columns[at] for at in self.kept]
        notes = (
            table.notes + self.typist.notes() + ["took the unnamed first column as row names"] * bool(self.row_names)
        )
        dtypes = {column.dtype for column in columns}
        if not table.header and all(dtype.kind in "buif" for dtype in dtypes):
            plain = [c if isinstance(c, np.ndarray) else c.to_numpy(float, na_value=np.nan) for c in columns]
            return Data(np.ascontiguousarray(np.array(plain).T), "array", notes=notes)
        if len(dtypes) == 1 and columns[0].dtype in (np.uint8, np.int64, np.float64):
            frame = pd.DataFrame(np.array(columns).T, copy=False)
        else:
            frame = pd.DataFrame(dict(enumerate(columns)), copy=len(columns) > _WIDE)
        if table.header:
            frame.columns = [
                name if isinstance(name := table.names[at], str) else f"column {at + 1}" for at in self.kept
            ]
        written = {place: self._as_written(at) for place, at in enumerate(self.kept) if self._is_unused(at)}
        return Data(frame, "table", None, None, self.row_names, bool(table.header), notes, _written=written)

    def _as_written(self, at: int) -> list[Any]:
        """A column's own text, or its numbers if they print as that."""
        cells = [cell or None for cell in self.grid.column(at)]
        values = pd.Series(self.columns[at]).to_numpy(object, na_value=None).tolist()
        prints_so = self.columns[at].dtype.kind in "buif" and cells == [x if x is None else str(x) for x in values]
        return values if prints_so else cells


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


def _gaps_are_empty(grid: Grid) -> bool:
    """Whether cells are empty outside blank rows and columns, while NA stands only among labels."""
    empty = grid.equal("")
    with_na = (grid.joined([at]).unique()[:_SAMPLE_LABELS] for at in np.flatnonzero(grid.equal("NA").any(1)).tolist())
    return bool(empty[~empty.all(1)][:, ~empty.all(0)].any()) and all(
        any(spelling.is_label(spelling.tidy(cell)) for cell in cells.to_pylist()) for cells in with_na
    )


def _floats(cells: pa.ChunkedArray) -> np.ndarray | None:
    with contextlib.suppress(pa.ArrowInvalid):
        return np.concatenate([chunk.to_numpy(False) for chunk in cells.cast(pa.float64()).chunks])
    return None


def _has_padded_number(cells: pa.ChunkedArray) -> bool:
    zeros = cells.filter(pc.starts_with(cells, "0"))
    return bool(pc.any(pc.and_(pc.ascii_is_decimal(zeros), pc.not_equal(zeros, "0"))).as_py())
