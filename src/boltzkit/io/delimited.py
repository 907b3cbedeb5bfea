"""The parts of delimited text: titles, names, a grid of cells, and what stands below it."""

import contextlib
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse, islice, pairwise
from typing import Any

import pyarrow as pa

from boltzkit.io import spelling
from boltzkit.io.data import Hints
from boltzkit.io.errors import Refusal, counted, listed, quoted
from boltzkit.io.grid import BitGrid, GatheredGrid, Grid, ParsedGrid
from boltzkit.io.layout import find_layout
from boltzkit.io.records import SPACE, Record, records

_SAMPLE_ROWS, _LEAST_SAMPLE_ROWS, _WIDE = 200, 24, 2000
_LONGEST_FOOTER = 2000
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|average|mean|summe|gesamt|totale|итого|合计|总计|合計|합계")


class Delimited:
    """A table in UTF-8 text. Row i of `grid` is record i of `rows()`, and `sample` is its first rows with content."""

    def __init__(self, text: bytes, separator: str, hints: Hints) -> None:
        self.text = re.sub(rb"\n```\s*\Z", b"\n", text) if text.startswith(b"```") else text
        self.separator, self.hints = separator, hints
        top = _first_records(records(self.text, separator))
        layout = find_layout(top, hints)
        n_above = layout.n_titles + layout.has_header + layout.has_units
        self.width, self.sample = layout.width, top[n_above:]
        self.header = top[layout.n_titles] if layout.has_header else None
        if not self.sample:
            raise Refusal("It has column names but no rows.")
        above, first = top[n_above - 1], self.sample[0]
        self._start, self._number = (above.end, above.number + 1) if self.header else (first.start, first.number)
        self.notes = [] if self.header else ["no header"]
        if layout.n_titles:
            title = quoted(" ".join(filter(None, top[0].cells)))
            self.notes.append(f"skipped {counted(layout.n_titles, 'title row')} ({title})")
            self._check_lone_column(top[layout.n_titles - 1])
        if layout.has_units:
            self.notes.append(f"skipped row {above.number}, of units or dashes")
        self._cut_footer()
        self.grid = self._split()
        self.names = self._names(self.header) if self.header else list(range(self.width))
        self._check_header_stands_once()
        self._cut_last_rows()

    def rows(self) -> Iterator[Record]:
        """A line of bare separators is a record of gaps, if it has the table's width."""
        for row in records(self.text, self.separator, self._start, self._number):
            if len(row.cells) == self.width:
                yield row
            elif not row.is_blank:
                raise Refusal(
                    f"Row {row.number:,} has {counted(len(row.cells), 'cell')} where the table has {self.width:,}, "
                    f"with {self.separator!r} as the separator. It starts with {quoted(row.cells[0])}."
                )

    def row_number(self, at: int) -> int:
        return next(islice(self.rows(), at, None)).number

    def row_numbers(self) -> list[int]:
        return [row.number for row in islice(self.rows(), self.grid.n_rows)]

    def _split(self) -> Grid:
        """pyarrow takes long, regular text. The csv module takes the rest, and names the row of any fault."""
        text, start, has_quotes = self.text, self._start, self.text.find(b'"', self._start) >= 0
        longest = max(row.end - row.start for row in self.sample)
        if longest <= 2 * self.width and (grid := BitGrid.of(memoryview(text)[start:], self.separator, self.width)):
            return grid
        is_squat = self.width > _WIDE and len(text) < _WIDE * longest
        has_spaced_quotes = has_quotes and (self.separator == SPACE or text.find(b' "', start) >= 0)
        if not (is_squat or has_spaced_quotes):
            if self.separator == SPACE:
                text, start = b"\n".join(b" ".join(line.split()) for line in io.BytesIO(text[start:])), 0
            with contextlib.suppress(pa.ArrowInvalid):
                parsed = ParsedGrid(memoryview(text)[start:], self.separator, self.width, longest, has_quotes)
                n_lines = has_quotes and text.count(b"\n", start, -1) + 1
                # Quotation marks that take in a line's end may be stray ones.
                if not has_quotes or (parsed.n_rows == n_lines and "\n" not in parsed.row(n_lines - 1)[-1]):
                    return parsed
        return GatheredGrid((row.cells for row in self.rows()), self.width)

    def _cut_footer(self) -> None:
        """Rows with one cell of words, which a blank row sets apart from the end of the table, are not data."""
        if self.width < 3 or self.separator == SPACE:
            return
        mark = re.escape(self.separator)
        blank, note = rf"\n[ {mark}]*+", rf'\n(?=[^\n]*[^\W\d_]:? )(?:"[^"\n]*+"|[^"\n{mark}]++){mark}*+'
        tail = self.text[max(self.sample[0].end - 1, len(self.text) - _LONGEST_FOOTER) :].decode(errors="ignore")
        if found := re.search(rf"{blank}{note}(?:{note}|{blank}){{0,20}}+\Z", tail):
            self.text = self.text[: 1 - len(found[0].encode())]
            self.sample = [row for row in self.sample if row.start < len(self.text)]
            footer = found[0].strip(f'\n "{self.separator}')
            self.notes.append(f"skipped the notes below the table ({quoted(footer)})")

    def _cut_last_rows(self) -> None:
        """Blank rows at the end are not records, nor is one that calls itself a total and has no other text."""
        blank = self.grid.blank_rows()
        filled = (at for at in reversed(range(self.grid.n_rows)) if at not in blank)
        last = next(filled)
        if self.width > 1 and self.grid.n_rows - len(blank) > 2 and (word := self._total_in(last)):
            last = next(filled)
            self.notes.append(f"skipped the last row ({word!r})")
        self.grid.n_rows, self.n_blank = last + 1, sum(at < last for at in blank)
        if self.n_blank:
            self.notes.append(f"{counted(self.n_blank, 'row')} with only gaps")

    def _total_in(self, row: int) -> str | None:
        cells = list(map(spelling.tidy, self.grid.row(row)))
        word = next((cell for cell in cells if _TOTAL.fullmatch(cell.casefold().rstrip(".:： "))), None)
        if not word or sum(map(spelling.is_word, cells)) > 1:
            return None
        return word if list(map(spelling.tidy, self.grid.column(cells.index(word)))).count(word) == 1 else None

    def _check_header_stands_once(self) -> None:
        header = self.header
        if header and self.hints.header is None and self.width > 1 and not all(map(spelling.is_number, header.cells)):
            at = max(range(min(len(header.cells), self.width)), key=lambda at: len(header.cells[at]))
            copies = (row for row in self.rows() if row.cells == header.cells)
            if self.grid.has(at, header.cells[at]) and (copy := next(copies, None)):
                raise Refusal(
                    f"Row {copy.number:,} repeats the header, as where files were joined. "
                    "Delete that row or, if there is no header, set the header option."
                )

    def _check_lone_column(self, title: Record) -> None:
        """One name above rows such as 1,5 is either a title, or a column with decimal commas."""
        if not (self.header or self.hints.separator) and (len(title.cells), self.width, self.separator) == (1, 2, ","):
            adjacent = title.number + 1 == self.sample[0].number and not title.cells[0].startswith("#")
            if adjacent and all(spelling.is_number(",".join(row.cells)) for row in self.sample):
                raise Refusal(
                    "It could be two columns, or one with decimal commas. Set the separator option to ',' or ';'."
                )

    def _names(self, header: Record) -> list[Any]:
        """Columns without a name go by their position."""
        names = [spelling.unescape(spelling.tidy(cell)) for cell in header.cells]
        if names[0].startswith("# ") and all(map(spelling.is_number, self.sample[0].cells)):
            names[0] = names[0][2:]  # as numpy.savetxt writes a header
        if len(names) == self.width - 1:
            ends_empty = not any(row.cells[-1].strip() for row in self.sample)
            starts_unique = len({row.cells[0] for row in self.sample}) == len(self.sample)
            names = [*names, ""] if ends_empty else ["", *names] if starts_unique else names
        if len(names) < self.width or any(names[self.width :]):
            raise Refusal(
                f"The header in row {header.number:,} has {counted(len(names), 'name')}, but the rows have "
                f"{counted(self.width, 'cell')}, with {self.separator!r} as the separator."
            )
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise Refusal(f"The header in row {header.number:,} repeats {listed(repeated)}. Names must differ.")
        return [name or at for at, name in enumerate(names[: self.width])]


def _first_records(every: Iterator[Record]) -> list[Record]:
    rows = filterfalse(lambda row: row.is_blank, every)
    top = list(islice(rows, _LEAST_SAMPLE_ROWS))
    if not top:
        raise Refusal("It is empty.")
    for above, below in pairwise(top):  # above numbers with spaces between them, numpy.savetxt writes `# a b`
        if above.cells[0] not in ("#", "%"):
            break
        if len(above.cells) == len(below.cells) + 1 and all(map(spelling.is_number, below.cells)):
            del above.cells[0]
    return top + list(islice(rows, _SAMPLE_ROWS - len(top))) if len(top[-1].cells) < _WIDE else top
