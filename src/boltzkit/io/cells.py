"""Decides whether a column of text holds numbers, truth values or labels, and converts it."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io import spelling
from boltzkit.io.errors import Refusal, listed, quoted

LARGEST_EXACT = 2**53
USUAL_GAPS = {"", "NA", "NaN", "nan"}
"""Among numbers, these need no remark."""
_UNITS = {"mm", "cm", "km", "mg", "kg", "ml", "ms", "min", "lb", "lbs", "ft", "Hz"}
_FEW_VALUES = 30
_MOST_REMARKS = 10
_RARE_SHARE = 0.05
_MOST_LABELS_TO_COMPARE = 1000


def narrowed(numbers: np.ndarray) -> Any:
    """Whole numbers as integers, which are nullable if there are gaps."""
    gaps = np.isnan(numbers)
    known = np.where(gaps, 0, numbers) if gaps.any() else numbers
    if gaps.all() or max(-known.min(), known.max()) >= LARGEST_EXACT or ((whole := known.astype(int)) != known).any():
        return numbers
    return pd.arrays.IntegerArray(whole, gaps) if gaps.any() else whole


@dataclass
class Column:
    """A column of text, as its distinct cells and each row's place among them.

    Several columns that hold the same distinct cells may lie end to end in it, to be judged at once.
    """

    names: list[Any]
    cells: list[str]
    codes: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.cells)) // len(self.names)

    def spread(self, values: Sequence[Any]) -> Any:
        """The column, given the value of each distinct cell or None."""
        if None in values and pd.api.types.infer_dtype(values, skipna=True) in ("integer", "boolean"):
            return pd.array(values).take(self.codes)
        series = pd.Series(values, dtype=object).infer_objects()
        return (series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array).take(self.codes)


@dataclass
class Typist:
    """Converts the columns of one table, and keeps a record of what it interpreted."""

    row_number: Callable[[int], int]
    decimal: str | None
    """The mark that the user gave."""
    likely_decimal: str | None
    """The mark for columns that do not show theirs, unless that is in doubt."""
    points_may_group: bool
    """Whether 1.234 could mean 1234 in this file."""
    gaps_are_empty: Callable[[], bool]
    """Whether this file marks its gaps by empty cells, and not by NA."""
    remarks: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))

    def notes(self) -> list[str]:
        notes = [f"{remark} in {listed(names, 3)}" for remark, names in islice(self.remarks.items(), _MOST_REMARKS)]
        more = [f"{len(self.remarks) - len(notes):,} more such remarks"] * (len(self.remarks) > len(notes))
        return ["decimal commas"] * (self.likely_decimal == ",") + notes + more

    def convert(self, column: Column, known: Sequence[Any] | None = None, expect_numbers: bool = False) -> Any:
        """`known` makes it a column of labels, spelled as these are."""
        if known is not None:
            return self._labels(column, known)
        filled = [cell for cell in column.cells if cell not in spelling.GAPS]
        if filled and all(cell.lower() in spelling.TRUTH for cell in filled):
            return column.spread([spelling.TRUTH.get(cell.lower()) for cell in column.cells])
        if filled and not any(map(spelling.is_number_with_any_unit, filled[:_MOST_LABELS_TO_COMPARE])):
            return self._labels(column, ())
        if not expect_numbers and any(spelling.PADDED.fullmatch(cell) for cell in filled):
            return self._labels(column, ())
        numbers = self._numbers(column, expect_numbers)
        return self._labels(column, ()) if numbers is None else numbers

    def _numbers(self, column: Column, expected: bool) -> Any:
        gaps = np.array([spelling.is_gap_among_numbers(cell) for cell in column.cells])
        cells, unit = without_unit(column.cells, gaps)
        if not (self.likely_decimal or spelling.decimal_marks(cells)):
            self._check_marks_are_clear(column, cells)
        decimal = self.decimal_of(cells)
        parsed = np.array([spelling.parse_number(cell, decimal) for cell in cells], float)
        odd, found = np.isnan(parsed) & ~gaps, parsed[~np.isnan(parsed)]
        fractional = bool((found != np.rint(found)).any())
        measured = expected or fractional or len(found) > _FEW_VALUES
        if not len(found):
            return parsed[column.codes] if set(cells) <= spelling.GAPS else None
        if odd.any():
            self._check_mixture(column, odd, ~odd & ~gaps, measured, fractional)
            return None
        if unit.isalpha() and not (expected or fractional or unit in _UNITS):  # labels such as 4th or 12B
            return None
        if not expected and any(cells[at].lstrip("-").isdigit() for at in np.flatnonzero(abs(parsed) >= LARGEST_EXACT)):
            return None  # identifiers, which floating point would round
        if unit:
            self.remarks[f"dropped the unit {unit.strip()!r}"].extend(column.names)
        if decimal == "," != self.likely_decimal:
            self.remarks["decimal commas"].extend(column.names)
        self.note_gaps(column.names, {cell for cell, gap in zip(cells, gaps, strict=True) if gap} - USUAL_GAPS)
        return narrowed(parsed[column.codes])

    def decimal_of(self, cells: list[str]) -> str:
        marks = spelling.decimal_marks(cells)
        return self.decimal or (max(".,", key=marks.count) if marks else self.likely_decimal or ".")

    def _check_marks_are_clear(self, column: Column, cells: list[str]) -> None:
        if all(spelling.is_number(cell) or spelling.is_gap_among_numbers(cell) for cell in cells):
            for at, cell in enumerate(cells):
                if spelling.is_ambiguous(cell) and ("," in cell or self.points_may_group):
                    raise Refusal(
                        f"{self._place(column, at)}, which could have a decimal mark or a thousands mark. "
                        "Set the decimal option to '.' or ','."
                    )

    def _check_mixture(
        self, column: Column, odd: np.ndarray, numeric: np.ndarray, measured: bool, fractional: bool
    ) -> None:
        """Stray text among numbers is a mistake; codes such as 1, 2, 3+ are labels."""
        n_odd, n_numbers = column.counts[odd].sum(), column.counts[numeric].sum()
        rare = n_odd == 1 or n_odd <= _RARE_SHARE * n_numbers
        if n_odd < n_numbers and (fractional or (rare and measured) or (n_odd == 1 and n_numbers > 5)):
            may_be_name = odd[0] and not isinstance(column.names[0], str)
            hint = " If that row names the columns, set the header option." if may_be_name else ""
            raise Refusal(
                f"{self._place(column, int(odd.argmax()))} among numbers. "
                f"Correct or empty that cell, or have the column read as labels.{hint}"
            )
        self.remarks["read a mixture of numbers and text as labels"].extend(column.names)

    def _place(self, column: Column, at: int) -> str:
        row = self.row_number(int((column.codes == at).argmax()))
        return f"Row {row:,}, column {quoted(column.names[0])} has {quoted(column.cells[at])}"

    def _labels(self, column: Column, known: Sequence[Any]) -> Any:
        gaps = spelling.GAPS - {label for label in known if isinstance(label, str)}
        if "NA" in column.cells and "NA" in gaps and self._na_is_a_label(column, known):
            gaps.remove("NA")
            self.remarks["'NA' is a label, as gaps are empty,"].extend(column.names)
        labels = [None if cell in gaps or not cell else spelling.unescape(cell) for cell in column.cells]
        self.note_gaps(column.names, gaps.intersection(column.cells))
        if known:
            return column.spread(respell(labels, known, self.likely_decimal or "."))
        if _MOST_LABELS_TO_COMPARE >= len(labels) > len(set(map(spelling.folded, labels))):
            usual = _usual_spellings(labels, column)
            for label in usual:
                self.remarks[f"read {quoted(label)} as {quoted(usual[label])}"].extend(column.names)
            labels = [label and usual.get(label, label) for label in labels]
        return column.spread(labels)

    def _na_is_a_label(self, column: Column, known: Sequence[Any]) -> bool:
        """Such as Namibia or North America."""
        if known and not any(isinstance(label, str) for label in known):
            return False
        are_codes = "" in column.cells and all(re.fullmatch("([A-Z]{2})?", cell) for cell in column.cells)
        return (are_codes and not known) or self.gaps_are_empty()

    def note_gaps(self, names: list[Any], markers: set[str]) -> None:
        for marker in sorted(markers - {""}):
            self.remarks[f"{marker!r} means missing"].extend(names)


def respell(labels: Sequence[Any], known: Sequence[Any], decimal: str = ".") -> list[Any]:
    """Each label as the known one that it can only mean; the rest stay as they are."""

    def value(label: Any) -> Any:
        number = spelling.parse_number(label, decimal) if isinstance(label, str) else label
        return number if isinstance(number, int | float) and abs(number) < LARGEST_EXACT else spelling.folded(label)

    tables: list[tuple[Callable[[Any], Any], dict[Any, list[Any]]]] = []
    for key in (str, spelling.folded, value):
        tables.append((key, defaultdict(list)))
        for label in known:
            tables[-1][1][key(label)].append(label)

    def find(label: Any) -> Any:
        candidates = (table.get(key(label), []) for key, table in tables)
        return next((found[0] for found in candidates if len(found) == 1), label)

    return [None if label is None else find(label) for label in labels]


def without_unit(cells: list[str], gaps: np.ndarray) -> tuple[list[str], str]:
    """Strip a unit or currency sign, if every cell has the same one."""
    bare, units = list(cells), set()
    for at in np.flatnonzero(~gaps):
        match = spelling.WITH_UNIT.fullmatch(spelling.plain(cells[at]))
        if match:
            bare[at] = match[1] + match[3]
            units.add(match[2] + match[4])
        if not match or len(units) > 1:
            return cells, ""
    return bare, "".join(units)


def _usual_spellings(labels: list[str | None], column: Column) -> dict[str, str]:
    """Map 'male' and 'Male.' to a commoner 'Male'. Case matters in short or mixed codes, such as AA, Aa and aa."""
    groups: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for label, count in zip(labels, column.counts.tolist(), strict=True):
        if label:
            groups[spelling.folded(label)][label] += count
    usual: dict[str, str] = {}
    for word, spellings in groups.items():
        commonest = max(spellings, key=spellings.__getitem__)
        others = [label for label in spellings if label != commonest]
        ordinary = (commonest.rstrip("."), word, word.upper(), word.capitalize(), word.title())
        if (len(word) > 2 or word == "no") and all(spelling.plain(x).rstrip(".") in ordinary for x in others):
            usual |= dict.fromkeys(others, commonest)
    return usual
