"""Spells new values as the other cells of their column are spelled."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boltzkit.io import spelling
from boltzkit.io.cells import without_unit
from boltzkit.io.data import Fills
from boltzkit.io.grid import distinct
from boltzkit.io.tables import TypedTable

_MOST_EXAMPLES = 200
_ENOUGH_EXAMPLES = 10  # fewer may all be round by chance
_NUMBERS = {
    mark: re.compile(
        rf"(?P<sign>[-+−(]?)(?P<before>[^\d.,+−-]*+)[-+−]?(?P<whole>\d*+(?:[^\w{mark}]\d{{2,3}})*+)"
        rf"(?:[{mark}](?P<fraction>\d*+))?(?:(?P<e>[eED])[-+]?\d+)?(?P<after>(?:[^\d.,].*?)??)(?P<debit>[-)]?)"
    )
    for mark in ".,"
}


class Edit(NamedTuple):
    """A new cell. Its row counts among the table's records, and its column among the file's."""

    row: int
    column: int
    value: Any
    text: str
    example: int | None
    """A row whose cell in this column is known: one with the same text, if there is any."""
    is_copy: bool
    """Whether there is."""


def edits(table: TypedTable, fills: Fills) -> Iterator[Edit]:
    by_column = defaultdict(list)
    for row, column, value in zip(*(part.tolist() for part in fills), strict=True):
        by_column[table.kept[column]].append((row, value))
    for at, cells in by_column.items():
        style = _Style(table, at)
        yield from (Edit(row, at, value, *style.spell(value), value in style.known) for row, value in cells)


class _Style:
    def __init__(self, table: TypedTable, at: int) -> None:
        cells, codes = distinct(table.grid.joined([at]))
        _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        firsts = firsts[np.argsort(counts, kind="stable")]  # so that the commonest spelling is entered last
        values = pd.Series(table.columns[at]).iloc[firsts].dropna()
        self.known = {value: (cells[codes[row]], row) for row, value in zip(values.index, values.tolist(), strict=True)}
        self.example = int(values.index[-1]) if len(values) else None
        self.examples = [cells[codes[row]] for row in values.index[-_MOST_EXAMPLES:]]
        self.is_truth = values.dtype.kind == "b" and bool(self.examples)
        bare, _ = without_unit(self.examples, np.zeros(len(self.examples), bool))
        self.numbers = _NumberStyle(self.examples, table.typist.decimal_of(bare))

    def spell(self, value: Any) -> tuple[str, int | None]:
        if value in self.known:
            return self.known[value]
        if isinstance(value, str):
            return spelling.escape(value), self.example
        if self.is_truth or isinstance(value, bool):
            word, usual = str(bool(value)), "".join(self.examples)
            return word.upper() if usual.isupper() else word.lower() if usual.islower() else word, self.example
        return self.numbers.spell(value), self.example


class _NumberStyle:
    def __init__(self, examples: list[str], mark: str) -> None:
        found = [parts.groupdict("") for cell in examples if (parts := _NUMBERS[mark].fullmatch(cell))]

        def usual(texts: Any) -> str:
            return str(max(counts := Counter(texts), key=counts.__getitem__, default=""))

        self.mark = mark
        self.before, self.after, self.e = (usual(parts[key] for parts in found) for key in ("before", "after", "e"))
        self.group = usual(sign for parts in found for sign in re.findall(r"\D", parts["whole"]))
        self.digits = max(
            (len(parts["whole"]) for parts in found if spelling.PADDED.fullmatch(parts["whole"])), default=1
        )
        signs = [f"{parts['sign']}{{}}{parts['debit']}" for parts in found]
        self.negative = usual(sign for sign in signs if sign not in ("{}", "+{}")) or "-{}"
        self.positive = usual(sign for sign in signs if sign in ("{}", "+{}")) or "{}"
        places = [len(parts["fraction"]) for parts in found if parts["e"] == self.e]
        self.least_places = min(places, default=0)
        self.most_places = max(places) if len(places) >= _ENOUGH_EXAMPLES else None

    def spell(self, value: float) -> str:
        write = np.format_float_scientific if self.e else np.format_float_positional
        number, _, exponent = (
            str(abs(value)) if isinstance(value, int) and not self.e else write(abs(float(value)), self.most_places)
        ).partition("e")
        whole, _, fraction = number.partition(".")
        fraction = fraction.rstrip("0").ljust(self.least_places, "0")
        text = f"{int(whole):,}".replace(",", self.group).zfill(self.digits) + self.mark * bool(fraction) + fraction
        sign = self.negative if value < 0 and float(number) else self.positive
        return sign.format(self.before + text + self.e + exponent + self.after)
