"""How people spell numbers, gaps and labels in cells."""

import re
import unicodedata
from collections.abc import Iterable

SHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
GAPS = {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", *SHEET_ERRORS}
"""Missing in any column."""
TRUTH = {"true": True, "false": False}
_GAPS_AMONG_NUMBERS = {"na", "n/a", "n.a.", "nan", "-nan", "null", "none", "missing", "\\n", "-", "--", "–", "—", "."}


def _number(point: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{grouping} '’]\d{{3}})+|[1-9]\d?(?:{grouping}\d\d)+{grouping}\d{{3}}|\d+)"
    exponent = r"(?:[eE][-+]?\d+|D[-+]\d\d)"  # Fortran writes 1.5D+00
    return re.compile(rf"[-+]?(?:(?:{whole}(?:[{point}]\d*)?|[{point}]\d+){exponent}?|[iI]nf(?:inity)?)", re.A)


_NUMBERS = {".": _number(".", ","), ",": _number(",", r"\.")}
_DIGITS = {".": str.maketrans("D", "e", ", '’"), ",": str.maketrans(",D", ".e", ". '’")}
_REAL = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
COMPLEX = re.compile(rf"\(?(?:[-+]?{_REAL} ?(?=[-+]))?[-+]{{0,2}} ?{_REAL}[ij]\)?")
WITH_UNIT = re.compile(
    r"(-?)([$€£¥₹]? ?)([-+]?\d(?:[\d.,' ]{0,30}\d)?)( ?(?:[%$€£¥₹]|°?[^\W\d_]{1,8}(?:/\w{1,3})?|°)?)"
)
PADDED = re.compile(r"0\d+")
_FORMULA = re.compile(r"\s*(?:[=@]|[-+].)|[\t\r]", re.DOTALL)
_CALL = re.compile(r"\s*(?:=.|[-+@].*?(?:[|!]|[^\W\d_][\d.]{0,9} ?\())", re.DOTALL)


def tidy(cell: str) -> str:
    """Drop what the eye cannot see: surrounding space, and the two ways of storing an accent."""
    return cell.strip() if cell.isascii() else unicodedata.normalize("NFC", cell).strip("\u200b\ufeff").strip()


def plain(cell: str) -> str:
    """Full-width digits, no-break spaces and the minus sign, as ASCII."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


def _signed(cell: str) -> str:
    """Accounts write -1.5 as (1.5) or 1.5-."""
    cell = plain(cell)
    debit = cell.endswith((")", "-")) and re.fullmatch(r"\(([\d.,' ]+)\)|([\d.,' ]+)-", cell)
    return f"-{debit[1] or debit[2]}" if debit else cell


def folded(label: object) -> str:
    """The same for all the ways that people type one word."""
    return " ".join(plain(tidy(str(label))).casefold().split()).removesuffix(".")


def is_gap_among_numbers(cell: str) -> bool:
    return cell in GAPS or cell.lower() in _GAPS_AMONG_NUMBERS


def parse_number(cell: str, decimal: str) -> float | None:
    cell = _signed(cell)
    return float(cell.translate(_DIGITS[decimal])) if _NUMBERS[decimal].fullmatch(cell) else None


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    cell = _signed(cell)
    return bool(_NUMBERS["."].fullmatch(cell) or _NUMBERS[","].fullmatch(cell) or COMPLEX.fullmatch(cell))


def is_word(cell: str) -> bool:
    return not (is_gap_among_numbers(cell) or is_number(cell))


def is_number_with_any_unit(cell: str) -> bool:
    return is_number(cell) or bool(WITH_UNIT.fullmatch(plain(cell)))


def is_label(cell: str) -> bool:
    return not (is_gap_among_numbers(cell) or is_number_with_any_unit(cell) or cell.lower() in TRUTH)


def decimal_marks(cells: Iterable[str]) -> list[str]:
    """For each cell that is a number with only one of the two marks, that mark."""
    marked = (_signed(cell) for cell in cells if "," in cell or "." in cell)
    fits = ([mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)] for cell in marked)
    return [marks[0] for marks in fits if len(marks) == 1]


def is_ambiguous(cell: str) -> bool:
    """Whether it is a thousand times larger with one decimal mark than with the other."""
    return bool(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", _signed(cell)))


def _is_special(text: str) -> bool:
    return text.strip() in GAPS or bool(_FORMULA.match(text) and not _NUMBERS["."].fullmatch(text))


class Copied(str):
    """Text that goes from a user's file into a result, where it must still match its source."""


def escape(label: str, formulas: bool = True) -> str:
    """Put an apostrophe before text that would be read as a gap, or run as a formula.

    `Copied` text gets one only if it could call a function or reach outside its sheet.
    """
    if isinstance(label, Copied):
        return f"'{label}" if formulas and _CALL.match(label) else label
    if not formulas and label.strip() not in GAPS and not label.startswith("'"):
        return label
    return f"'{label}" if _is_special(label.lstrip("'")) else label


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_special(cell.lstrip("'")) else cell
