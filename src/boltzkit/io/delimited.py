"""The structure of delimited text: its titles, its names, and its cells as NumPy or pandas split them."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io import spelling
from boltzkit.io.data import Hints
from boltzkit.io.errors import Refusal, counted, listed, quoted
from boltzkit.io.layout import find_layout
from boltzkit.io.records import SPACE, Record, records

_SAMPLE_ROWS = 200
_LEAST_SAMPLE_ROWS = 24
_WIDE = 2000
_LONGEST_FOOTER = 2000


class Delimited:
    """The text of a table. `body` has only its rows of data, and `sample` is the first of them."""

    def __init__(self, text: str, separator: str, hints: Hints) -> None:
        self.text = re.sub(r"\n```\s*\Z", "\n", text) if text.startswith("```") else text
        self.separator, self.hints = separator, hints
        top = _first_records(records(self.text, separator))
        _uncomment_header(top)
        layout = find_layout(top, hints)
        self.titles, self.width = top[: layout.n_titles], layout.width
        self.header = top[layout.n_titles] if layout.has_header else None
        self.units = top[layout.n_titles + 1] if layout.has_units else None
        self.sample = top[layout.n_titles + layout.has_header + layout.has_units :]
        if not self.sample:
            raise Refusal("It has column names but no rows.")
        self.footer = self._cut_footer()
        self._check_widths(self.sample)
        self._check_lone_column()
        self.names = self._names(self.header) if self.header else list(range(self.width))
        self.body = self._without_blank_rows().encode()
        self._check_header_stands_once()

    @property
    def notes(self) -> list[str]:
        notes = [] if self.header else ["no header"]
        if self.titles:
            first = quoted(" ".join(filter(None, self.titles[0].cells)))
            notes.append(f"skipped {counted(len(self.titles), 'title row')} ({first})")
        if self.units:
            notes.append(f"skipped row {self.units.number}, of units or dashes")
        if self.footer:
            notes.append(f"skipped the notes below the table ({quoted(self.footer)})")
        return notes

    def row_number(self, at: int) -> int:
        """The number in the file of the data row `at`."""
        return next(islice(self._rows(), at, None), self.sample[-1]).number

    def matrix(self) -> np.ndarray | None:
        """The body, if it is all plain numbers and NumPy reads it faster or smaller than pandas: wide, or 0/1."""
        delimiter = None if self.separator == SPACE else self.separator
        bits = set(self.sample[0].cells + self.sample[-1].cells) <= {"0", "1"}
        if not bits and self.width < _WIDE:
            return None
        for dtype in (np.uint8, np.int64, np.float64)[not bits :]:
            try:
                with warnings.catch_warnings(action="error"):  # before 2.3, NumPy truncates 1.5 with only a warning
                    return np.loadtxt(io.BytesIO(self.body), dtype, None, delimiter, ndmin=2, encoding="ascii")
            except (ValueError, Warning):
                continue
        return None

    def complex_matrix(self) -> np.ndarray | None:
        """The body, if it has imaginary numbers as NumPy or MATLAB writes them."""
        if not (b"j" in self.body or b"i" in self.body) or not re.search(rb"[\d.][ij]\b", self.body):
            return None
        cells = self.frame(dtype=object, na_filter=False).to_numpy()
        try:
            numbers = [complex(cell.replace(" ", "").replace("+-", "-").replace("i", "j")) for cell in cells.flat]
        except ValueError:
            raise Refusal("It must hold only numbers, such as 1.5 or 1.5-2j.") from None
        return np.reshape(numbers, cells.shape)

    def frame(self, **options: Any) -> pd.DataFrame:
        """The body, through `pandas.read_csv` with these options."""
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    io.BytesIO(self.body),
                    sep=r"\s+" if self.separator == SPACE else self.separator,
                    header=None,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    low_memory=self.width < _WIDE,
                    **options,
                )
        except (ValueError, OverflowError) as error:
            self._check_widths(self._rows())
            raise Refusal(f"It cannot be split into cells; a quotation mark may be left open ({error}).") from None
        if "usecols" not in options:
            if self.body.count(self.separator.encode()) != len(frame) * (self.width - 1):
                self._check_widths(self._rows())  # pandas fills short rows with gaps
            if frame.shape[1] != self.width:
                raise Refusal(f"Its rows do not split evenly at {self.separator!r}. Check its quotation marks.")
        return frame

    def _cut_footer(self) -> str:
        """Rows with one cell of words, which a blank row sets apart from the end of the table, are not data."""
        if self.width < 3 or self.separator == SPACE:
            return ""
        mark = re.escape(self.separator)
        blank, note = rf"\n[ {mark}]*+", rf'\n(?=[^\n]*[^\W\d_]:? )(?:"[^"\n]*+"|[^"\n{mark}]++){mark}*+'
        pattern = re.compile(rf"{blank}{note}(?:{note}|{blank}){{0,20}}+\Z")
        found = pattern.search(self.text, max(self.sample[0].end - 1, len(self.text) - _LONGEST_FOOTER))
        if not found:
            return ""
        self.text = self.text[: found.start() + 1]
        self.sample = [row for row in self.sample if row.start <= found.start()]
        return found[0].strip(f'\n "{self.separator}')

    def _check_header_stands_once(self) -> None:
        header = self.header
        if header and self.hints.header is None and self.width > 1 and not all(map(spelling.is_number, header.cells)):
            line = "\n" + self.text[header.start : header.end]
            copies = (row for row in self._rows() if row.cells == header.cells)
            if self.text.find(line, header.end - 1) > 0 and (copy := next(copies, None)):
                raise Refusal(
                    f"Row {copy.number:,} repeats the header, as where files were joined. "
                    "Delete that row or, if there is no header, set the header option."
                )

    def _without_blank_rows(self) -> str:
        rest = self.text[self.sample[0].start : len(self.text) - self.text.endswith("\n")]
        body, n_blank = re.subn(rf'\n(?:[^\S\n]|{re.escape(self.separator)}|""(?!"))*+(?=\n|\Z)', "", rest)
        if n_blank and '"' in body:  # a blank line may be part of a quoted cell
            return "".join(self.text[row.start : row.end] for row in self._rows())
        return body

    def _rows(self) -> Iterator[Record]:
        return records(self.text, self.separator, self.sample[0].start, self.sample[0].number)

    def _check_widths(self, rows: Iterable[Record]) -> None:
        for row in rows:
            if len(row.cells) != self.width:
                raise Refusal(
                    f"Row {row.number:,} has {counted(len(row.cells), 'cell')} where the table has {self.width:,}, "
                    f"with {self.separator!r} as the separator. It starts with {quoted(row.cells[0])}."
                )

    def _check_lone_column(self) -> None:
        """One name above rows such as 1,5 is either a title, or a column with decimal commas."""
        above = self.titles[-1] if self.titles and not self.header else None
        if above and (len(above.cells), self.width, self.separator) == (1, 2, ",") and not self.hints.separator:
            joined = (",".join(row.cells) for row in self.sample)
            adjacent = above.number + 1 == self.sample[0].number and not above.cells[0].startswith("#")
            if adjacent and all(map(spelling.is_number, joined)):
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


def _uncomment_header(top: list[Record]) -> None:
    """Above numbers with spaces between them, numpy.savetxt writes names as `# a b`."""
    for above, below in pairwise(top):
        if above.cells[0] not in ("#", "%"):
            return
        if len(above.cells) == len(below.cells) + 1 and all(map(spelling.is_number, below.cells)):
            del above.cells[0]


def _first_records(rows: Iterator[Record]) -> list[Record]:
    top = list(islice(rows, _LEAST_SAMPLE_ROWS))
    if not top:
        raise Refusal("It is empty.")
    return top + list(islice(rows, _SAMPLE_ROWS - len(top))) if len(top[-1].cells) < _WIDE else top
