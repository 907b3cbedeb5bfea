"""Reads delimited text. NumPy and pandas parse what is plainly numbers; `cells` judges the rest."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io import spelling
from boltzkit.io.cells import LARGEST_EXACT, Column, Typist, narrowed
from boltzkit.io.data import Data, Hints
from boltzkit.io.errors import Refusal, counted, listed, quoted
from boltzkit.io.layout import find_layout
from boltzkit.io.matching import find_places
from boltzkit.io.records import SPACE, Record, records

_SAMPLE_ROWS = 200
_LEAST_SAMPLE_ROWS = 24
_SAMPLE_CELLS = 20_000
_WIDE = 2000
_PLAIN_GAPS = ["", "NA", "NaN", "nan"]
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|totale|итого|合计|总计|合計|합계")


class Delimited:
    """The text of a table, with its titles and header set aside."""

    def __init__(self, text: str, separator: str, hints: Hints) -> None:
        self.text = re.sub(r"\n```\s*\Z", "\n", text) if text.startswith("```") else text
        self.separator, self.hints = separator, hints
        top = _first_records(records(self.text, separator))
        if not top:
            raise Refusal("It is empty.")
        layout = find_layout([record.cells for record in top], hints)
        self.titles, self.width = top[: layout.n_titles], layout.width
        self.header = top[layout.n_titles] if layout.has_header else None
        self.sample = top[layout.n_titles + layout.has_header :]
        if not self.sample:
            raise Refusal("It has column names but no rows.")
        self._check_widths(iter(self.sample))
        self._check_lone_column()
        self.names = self._names()
        blank_rows = rf'\n(?:[ \t\xa0{re.escape(separator)}]|"")*+(?=\n|\Z)'
        self.body = re.sub(blank_rows, "", self.text[self.sample[0].start :]).encode()
        self.notes = []
        if self.titles:
            first = quoted(" ".join(filter(None, self.titles[0].cells)))
            self.notes.append(f"skipped {counted(len(self.titles), 'title row')} ({first})")
        if not self.header:
            self.notes.append("no header")

    def read(self) -> Data:
        typist = self._typist()
        has_padding = _has_padded_number(self.body)
        wants_labels = self.hints.labels or any(labels is not None for labels in (self.hints.like or {}).values())
        trusts_points = typist.likely_decimal == "." or not (typist.points_may_group or typist.likely_decimal)
        if trusts_points and not has_padding and not wants_labels and (matrix := self._matrix()) is not None:
            if not self.header:
                return Data(matrix, "array", notes=self.notes)
            return Data(
                pd.DataFrame(matrix, columns=self.names, copy=False), "table", None, None, None, True, self.notes
            )
        return self._table(typist, has_padding, trusts_points)

    def read_complex(self) -> np.ndarray:
        cells = self._parse(dtype=object, na_filter=False).to_numpy()
        try:
            return np.char.replace(np.char.replace(cells.astype(str), " ", ""), "i", "j").astype(object).astype(complex)
        except ValueError:
            raise Refusal("It must hold only numbers, such as 1.5 or 1.5-2j.") from None

    def _rows(self) -> Iterator[Record]:
        return records(self.text, self.separator, self.sample[0].start, self.sample[0].number)

    def _check_widths(self, rows: Iterator[Record]) -> None:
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
            if above.number + 1 == self.sample[0].number and all(map(spelling.is_number, joined)):
                raise Refusal(
                    "It could be two columns, or one with decimal commas. Set the separator option to ',' or ';'."
                )

    def _names(self) -> list[Any]:
        """Columns without a name go by their position."""
        if not self.header:
            return list(range(self.width))
        names = [spelling.unescape(spelling.tidy(cell)) for cell in self.header.cells]
        if len(names) > self.width and names[0] in ("#", "%"):
            del names[0]
        elif names[0].startswith("# ") and self.width > 1 and all(map(spelling.is_number, self.sample[0].cells)):
            names[0] = names[0][2:]  # as numpy.savetxt writes a header
        if len(names) == self.width - 1:
            ends_empty = not any(row.cells[-1].strip() for row in self.sample)
            starts_unique = len({row.cells[0] for row in self.sample}) == len(self.sample)
            names = [*names, ""] if ends_empty else ["", *names] if starts_unique else names
        if len(names) < self.width or any(names[self.width :]):
            raise Refusal(
                f"The header in row {self.header.number:,} has {counted(len(names), 'name')}, but the rows have "
                f"{counted(self.width, 'cell')}, with {self.separator!r} as the separator."
            )
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise Refusal(f"The header in row {self.header.number:,} repeats {listed(repeated)}. Names must differ.")
        return [name or at for at, name in enumerate(names[: self.width])]

    def _typist(self) -> Typist:
        cells = islice((cell.strip() for row in self.sample for cell in row.cells), _SAMPLE_CELLS)
        marks = set(spelling.decimal_marks(cells))
        likely = self.hints.decimal or (next(iter(marks)) if len(marks) == 1 else None)

        def row_number(at: int) -> int:
            return next(islice(self._rows(), at, None), self.sample[-1]).number

        return Typist(row_number, self.hints.decimal, likely, "," in marks or self.separator == ";")

    def _matrix(self) -> np.ndarray | None:
        """The table, if it is all numbers of one kind. On wide tables this is many times faster than pandas."""
        if self.header and not all(isinstance(name, str) for name in self.names):
            return None
        delimiter = None if self.separator == SPACE else self.separator
        bits = set(self.sample[0].cells + self.sample[-1].cells) <= {"0", "1"}
        for dtype in (np.uint8, np.int64, np.float64)[not bits :]:
            try:
                with warnings.catch_warnings(action="error"):  # before 2.3, NumPy truncates 1.5 with only a warning
                    matrix = np.loadtxt(io.BytesIO(self.body), dtype, None, delimiter, ndmin=2, encoding="ascii")
            except (ValueError, Warning):
                continue
            if (
                dtype is np.float64
                and self.header
                and not (np.abs(matrix[:_SAMPLE_ROWS] - np.rint(matrix[:_SAMPLE_ROWS])) > 0).any(0).all()
            ):
                return None
            return matrix if matrix.shape[1] == self.width else None
        return None

    def _parse(self, **options: Any) -> pd.DataFrame:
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
        # pandas fills short rows with gaps.
        if "usecols" not in options and self.body.count(self.separator.encode()) != len(frame) * (self.width - 1):
            self._check_widths(self._rows())
        return frame

    def _expectations(self) -> dict[int, Any]:
        """By position: the labels that a column should have, or None for numbers."""
        expected: dict[int, Any] = {}
        if self.hints.like is not None:
            kept = [at for at in range(self.width) if not self._is_padding(at, len(self.hints.like))]
            places = find_places([self.names[at] for at in kept], self.hints.like, bool(self.header))
            expected = {kept[at]: labels for at, labels in zip(places, self.hints.like.values(), strict=True)}
        by_name = {str(name): at for at, name in enumerate(self.names)} if self.hints.labels else {}
        if unknown := [name for name in self.hints.labels if str(name) not in by_name]:
            raise Refusal(f"It has no column {listed(unknown)}.")
        return dict.fromkeys((by_name[str(name)] for name in self.hints.labels), ()) | expected

    def _is_padding(self, at: int, n_wanted: int) -> bool:
        """Whether a column looks like row names or a margin, which do not count in a match by position."""
        if self.width <= n_wanted or isinstance(self.names[at], str):
            return False
        return bool(self.header and at == 0) or not any(row.cells[at].strip() for row in self.sample)

    def _table(self, typist: Typist, has_padding: bool, trusts_points: bool) -> Data:
        expected = self._expectations()
        texts = {at for at, labels in expected.items() if labels is not None}
        for row in self.sample[: 1 + _SAMPLE_CELLS // self.width]:
            texts.update(at for at, cell in enumerate(row.cells) if at not in texts and _is_word(cell))
        frame = self._parse(
            dtype=dict.fromkeys(texts, object),
            na_values={at: _PLAIN_GAPS for at in range(self.width) if at not in texts} if texts else _PLAIN_GAPS,
            decimal=typist.likely_decimal if typist.likely_decimal not in (None, self.separator) else ".",
            float_precision="round_trip",
        )
        columns: dict[int, Any] = {}
        for at, series in frame.items():
            if at not in texts:
                columns[at] = _trusted(series.to_numpy(), has_padding, trusts_points or bool(typist.likely_decimal))
        cells = {at: frame[at] for at in texts}
        if doubtful := [at for at, values in columns.items() if values is None]:
            cells |= dict(self._parse(usecols=doubtful, dtype=object, na_filter=False).items())
        text_columns = {at: Column.of(self.names[at], cells[at]) for at in sorted(cells)}
        self._drop_total(text_columns, columns)
        for at, column in text_columns.items():
            columns[at] = typist.convert(column, expected.get(at), at in expected)
        self.notes += typist.notes()
        return self._assemble(columns, set(expected))

    def _drop_total(self, texts: dict[int, Column], numbers: dict[int, Any]) -> None:
        """A last row that calls itself a total, and has no other text, is not a sample."""
        last = [(column, column.cells[column.codes[-1]]) for column in texts.values()]
        words = [(column, cell) for column, cell in last if cell and not spelling.is_number(cell)]
        if len(words) != 1 or not _TOTAL.fullmatch(spelling.folded(words[0][1]).rstrip(":")):
            return
        column, word = words[0]
        if column.counts[column.codes[-1]] == 1 and len(column.codes) > 2 and self.width > 1:
            self.notes.append(f"skipped the last row ({word!r})")
            for at, text in texts.items():
                texts[at] = Column(text.name, text.cells[: text.codes[:-1].max() + 1], text.codes[:-1])
            for at in numbers.keys() - texts.keys():
                numbers[at] = narrowed(pd.Series(numbers[at][:-1]).to_numpy(float, na_value=np.nan))

    def _assemble(self, columns: dict[int, Any], wanted: set[int]) -> Data:
        unnamed = [at for at in range(self.width) if not isinstance(self.names[at], str) and at not in wanted]
        filled = [
            at for at in range(self.width) if not (isinstance(self.names[at], int) and pd.isna(columns[at]).all())
        ]
        if not filled:
            raise Refusal("Every cell in it is missing.")
        for at in set(unnamed).difference(filled):
            # Without a header, an empty column inside the table still holds its place.
            if self.header or (not filled[0] < at < filled[-1] and not self.sample[0].cells[at].strip()):
                del columns[at]
        row_names = None
        if self.header and filled[0] in unnamed and len(columns) > 1 and pd.Index(columns[filled[0]]).is_unique:
            row_names = pd.Index(columns.pop(filled[0])).astype(str).tolist()
            self.notes.append("took the unnamed first column as row names")
        frame = pd.DataFrame(dict(enumerate(columns[at] for at in sorted(columns))), copy=self.width >= _WIDE)
        if self.header:
            frame.columns = [
                n if isinstance(n := self.names[at], str) else f"column {at + 1}" for at in sorted(columns)
            ]
        elif all(dtype.kind in "buif" for dtype in set(frame.dtypes)):
            has_gaps = frame.isna().to_numpy().any() or frame.dtypes.nunique() > 1
            return Data(
                frame.to_numpy(float, na_value=np.nan) if has_gaps else frame.to_numpy(), "array", notes=self.notes
            )
        return Data(frame, "table", row_names=row_names, has_header=bool(self.header), notes=self.notes)


def _first_records(rows: Iterator[Record]) -> list[Record]:
    top = list(islice(rows, _LEAST_SAMPLE_ROWS))
    return top + list(islice(rows, _SAMPLE_ROWS - len(top))) if top and len(top[-1].cells) < _WIDE else top


def _is_word(cell: str) -> bool:
    return cell not in _PLAIN_GAPS and not spelling.is_number(cell.strip())


def _trusted(values: np.ndarray, has_padding: bool, trusts_fractions: bool) -> Any:
    """The numbers that pandas found, or None if their text may have meant more."""
    if values.dtype.kind not in "if":
        return None
    if values.dtype.kind == "i":
        return None if has_padding else values
    if not trusts_fractions or (np.abs(values) >= LARGEST_EXACT).any():
        return None
    numbers = narrowed(values)
    return None if has_padding and numbers is not values else numbers


def _has_padded_number(body: bytes) -> bool:
    """Whether a cell may start as 007 does. A regular expression would take longer than the parsing."""
    if re.match(rb"0\d", body):
        return True
    for start in range(0, len(body), 2**18):
        codes = np.frombuffer(body[start : start + 2**18 + 2], np.uint8)
        digit = codes - np.uint8(ord("0")) < 10
        zeros = np.flatnonzero((codes[1:-1] == ord("0")) & digit[2:] & ~digit[:-2] & (codes[:-2] != ord(".")))
        if not np.isin(codes[zeros], list(b"+-:/")).all():
            return True
    return False
