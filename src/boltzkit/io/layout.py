"""Finds, in the first rows of a table, where its titles end and whether it has a header."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from boltzkit.io import spelling
from boltzkit.io.data import Hints
from boltzkit.io.matching import name_key
from boltzkit.io.records import Record

_MOST_COLUMNS_TO_JUDGE = 200
_MOST_TITLES = 30
_MOSTLY_DATA = 0.9


@dataclass(frozen=True)
class Layout:
    n_titles: int
    has_header: bool
    width: int
    has_units: bool = False
    """Whether the row below the header holds units or a rule, and no data."""


def find_layout(top: list[Record], hints: Hints) -> Layout:
    """`top` are the first records that are not blank."""
    rows = [record.cells for record in top]
    lengths = Counter(len(row) for row in rows[len(rows) // 2 :])
    width = max(lengths, key=lambda length: (lengths[length], length == len(rows[0]), length))
    sample = _Sample(rows, width)
    if hints.header is not False and (at := _row_of_known_names(rows, hints)) is not None:
        return Layout(at, True, width, sample.is_units(at + 1))
    start = _end_of_preamble(top, sample)
    first = next((at for at in range(start, min(len(rows), _MOST_TITLES)) if sample.spans_the_table(at)), start)
    if hints.header is False or not sample.is_header(first, hints):
        # A header may leave names out, and the first rows of data may have gaps.
        first = next((at for at in range(start, first) if not sample.is_title(at)), first)
    has_header = sample.is_header(first, hints) if hints.header is None else hints.header
    return Layout(first, has_header, width, has_header and sample.is_units(first + 1))


def _end_of_preamble(top: list[Record], sample: _Sample) -> int:
    """Short rows of words that a blank row sets apart from the rest are not the table."""
    blank_after = [below.number > above.number + 1 for above, below in pairwise(top[:_MOST_TITLES])]
    end = 0
    for at, blank in enumerate(blank_after[:-1]):
        if not sample.words[at, 0] or sample.filled[at].sum() >= sample.used.sum():
            break
        if blank and not blank_after[at + 1]:  # some files have a blank row after every row
            end = at + 1
    return end


def _row_of_known_names(rows: list[list[str]], hints: Hints) -> int | None:
    names = {name_key(name) for name in hints.like or () if isinstance(name, str) and not spelling.is_number(name)}
    if len(rows[0]) > 2 and [cell.strip() for cell in rows[0]] == list(hints.like or ()):  # names may be numbers
        return 0
    for at, row in enumerate(rows[:_MOST_TITLES] if names else ()):
        if 2 * len(names.intersection(map(name_key, set(row)))) > len(names):
            return at
    return None


class _Sample:
    def __init__(self, rows: list[list[str]], width: int) -> None:
        self.lengths, self.width = [len(row) for row in rows], width
        self.places = np.unique(np.linspace(0, width - 1, _MOST_COLUMNS_TO_JUDGE).astype(int)).tolist()
        cells = [[spelling.tidy(row[at]) if at < len(row) else "" for at in self.places] for row in rows]
        self.cells = np.array(cells, object)
        self.filled = self.cells != ""
        self.numbers = np.vectorize(_is_value, otypes=[bool])(self.cells)
        self.words = ~self.numbers & ~np.vectorize(spelling.is_gap_among_numbers, otypes=[bool])(self.cells)
        self.used = self.filled[len(rows) // 2 :].any(0)

    def spans_the_table(self, at: int) -> bool:
        """Only the first column, of row names, may lack a cell."""
        used = np.flatnonzero(self.used)
        lacking = self.used & ~self.filled[at]
        if len(used) > 1 and not self.is_comment(at):
            lacking[used[0]] = False
            lacking[-1] &= self.lengths[at] != self.width - 1 or self.width == 2  # R leaves that cell out
        return not lacking.any() and not (self.is_comment(at) and self.lengths[at] != self.width)

    def is_comment(self, at: int) -> bool:
        return bool(self.cells[at, 0].startswith(("#", "%", "```")))

    def is_title(self, at: int) -> bool:
        if self.lengths[at] != self.width:
            return bool(self.words[at].any())
        if self.filled[at].sum() != 1 or not self.words[at].any():
            return False
        column = self.words[at].argmax()
        below = self.cells[at + 1 :, column][self.words[at + 1 :, column]].tolist()
        lists_names = 2 * len(set(below)) > len(self.cells)  # where a new word is no surprise
        return self.cells[at, column] not in below and (int(self.used.sum()) > 3 or not lists_names)

    def is_units(self, at: int) -> bool:
        if at + 2 >= len(self.cells) or self.numbers[at].any():
            return False
        row, filled = self.cells[at], self.filled[at]
        if all(re.fullmatch(":?-{3,}:?", cell) for cell in row[filled]) and filled.sum() > 1:  # a rule, as in Markdown
            return not (self.cells[at + 1 :] == row)[:, filled].any()
        numeric = self.numbers[at + 1 :].any(0) & ~self.words[at + 1 :].any(0)
        marked = self.words[at] | [set(cell) == {"-"} for cell in row]
        enough = 1 if filled.sum() == numeric.sum() == 1 and self.used.sum() > 2 else 2
        return bool((marked & numeric).sum() >= enough and not ((self.cells[at + 1 :] == row).any(0) & filled).any())

    def is_header(self, at: int, hints: Hints) -> bool:
        row, body = self.cells[at], self.cells[at + 1 :]
        numeric = self.numbers[at + 1 :].sum(0) > self.words[at + 1 :].sum(0)
        differs = (body != row).any(1)
        if (numeric & self.words[at]).any() or (self.width > 2 and differs.sum() > _MOSTLY_DATA * len(body)):
            body = body[differs]  # joined files repeat their header
        recurs = (body == row).any(0) & self.filled[at]
        if hints.like and len(hints.like) == self.width:
            labels = list(hints.like.values())
            recurs |= [cell in map(str, labels[place] or ()) for cell, place in zip(row, self.places, strict=True)]
        names, values = (numeric & self.words[at] & ~recurs).sum(), (numeric & self.numbers[at]).sum()
        if names and (names >= values or not (recurs.any() or self._is_like_the_rest(at, numeric))):
            return True
        if values:
            return self._counts_columns(at, numeric)
        if (numeric & ~self.words[at] & ~self.numbers[at])[int(not row[0]) :].any():  # a gap where numbers belong
            return False
        if {"?", "NA"} & set(row[recurs]):
            return False
        judged = self.words[at] | self.numbers[at]
        if not len(body):
            return bool(not self.numbers[at].any() and not recurs.any() and judged.any())
        return bool(2 * (recurs & judged).sum() < judged.sum() and len(set(row[judged])) == judged.sum())

    def _numbers_from(self, at: int, numeric: np.ndarray) -> np.ndarray:
        """This row and those below, in the numeric columns where this row has a number."""
        cells = self.cells[at:, numeric & self.numbers[at]]
        return np.array([[spelling.parse_number(cell.replace(",", "."), ".") for cell in row] for row in cells], float)

    def _is_like_the_rest(self, at: int, numeric: np.ndarray) -> bool:
        """Whether a row's numbers could be data with a slip beside them: most lie within their columns' ranges."""
        table = self._numbers_from(at, numeric)
        return bool(((table[1:] <= table[0]).any(0) & (table[1:] >= table[0]).any(0)).mean() >= 0.5)

    def _counts_columns(self, at: int, numeric: np.ndarray) -> bool:
        """Whether a row of numbers is names such as 0, 1, 2 or 2020, 2021, 2022, unlike the rows below."""
        if self.cells[at].tolist() == ["", *(str(place - 1) for place in self.places[1:])]:  # as pandas writes
            return bool(self.filled[at + 1 :, 0].all())
        table = self._numbers_from(at, numeric)
        if table.shape[1] < 2 or not np.isfinite(table[0]).all() or not np.isfinite(table[1:]).any():
            return False
        table[~(np.abs(table) < 1e300)] = np.nan
        steps = np.diff(table) / np.diff(np.array(self.places)[numeric & self.numbers[at]])
        even = (steps[:, 0] > 0) & np.isclose(steps, steps[:, :1]).all(1)
        names, body = table[0], table[1:][np.isfinite(table[1:])]
        if not even[0] or not len(body) or (names != np.rint(names)).any() or 2 * even[1:].sum() > len(even) - 1:
            return False
        from_zero = names[0] == 0 and steps[0, 0] == 1
        if (body != np.rint(body)).mean() > 0.5:
            return bool(from_zero or len(names) > 2)
        outside = len(table) > 4 and len(names) > 2 and not body.min() <= names[-1] <= body.max()
        counts_up = names[0] in (0, 1) and steps[0, 0] == 1
        is_labelled = len(names) > 2 and (numeric & self.words[at]).any()
        return bool(len(names) >= (5 if counts_up else 8) or outside or is_labelled)


def _is_value(cell: str) -> bool:
    return spelling.is_number(cell) or cell.lower() in spelling.TRUTH
