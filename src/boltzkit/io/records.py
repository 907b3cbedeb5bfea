"""Splits delimited text into records, and finds its separator."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from boltzkit.io import limits, spelling
from boltzkit.io.errors import Refusal

SPACE = " "
_PREFERRED = ["\t", ";", "|", ","]  # commas come last because they also stand inside numbers
_ALL_BUT_MARKS = bytes(code for code in range(256) if chr(code) not in _PREFERRED)
_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACE, "whitespace": SPACE}
_LINES_TO_SNIFF = 60
_WINDOW = 10


@dataclass(frozen=True)
class Record:
    number: int
    """Counted from 1, as a spreadsheet would show it."""
    start: int
    end: int
    cells: list[str]


def _lines(text: str, start: int = 0) -> Iterator[str]:
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def records(text: str, separator: str, start: int = 0, number: int = 1) -> Iterator[Record]:
    """The records that are not blank."""
    position = start

    def feed() -> Iterator[str]:
        nonlocal position
        for line in _lines(text, position):
            position += len(line)
            if len(line) > limits.MOST_COLUMNS:
                limits.check_columns(len(line.split()) if separator == SPACE else line.count(separator) + 1)
            yield line.replace("\t", " ").strip(" \n") + "\n" if separator == SPACE else line

    try:
        for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True):
            if text.find("\n", start, position - 1) >= 0:  # two stray quotation marks would swallow the rows between
                lines = (line.strip(" \n") for line in _lines(text[start:position]))
                next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
            if any(map(str.strip, cells)):
                yield Record(number, start, position, cells)
            number, start = number + 1, position
    except csv.Error as error:
        raise Refusal(f"Row {number:,} cannot be split; a quotation mark may be left open ({error}).") from None


def named_separator(name: str) -> str:
    separator = _NAMES.get(name, name)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise ValueError(f"The separator must be one character, 'tab' or 'space', not {name!r}.")
    return separator


def sniff_separator(text: str, spaces_are_usual: bool) -> str:
    if hint := re.match(r'"?sep=([\t;|,])"?\n', text):
        return hint[1]
    head = "".join(islice(filter(str.strip, _lines(text)), _LINES_TO_SNIFF))
    # The sniffer sees only the marks outside quotes: its own search for quotes takes apostrophes for them.
    head = re.sub(r'"(?<![^\s;|,]")[^"]*+(?:""[^"]*+)*+"', "x", head)
    lines = [line for line in head.split("\n") if line.strip(" \t;|,")]
    spaced = [line.split(None, 50)[:50] for line in lines[len(lines) // 2 :]]
    are_numbers = all(spelling.is_number(word) or word in spelling.GAPS for words in spaced for word in words)
    if are_numbers and any(len(words) > 1 for words in spaced) and "\t" not in lines[-1].strip():
        return "\t" if re.search(r"\S\t+ *\S", "\n".join(lines)) else SPACE
    marks = [line.encode().translate(None, _ALL_BUT_MARKS).decode() + "x" for line in lines]
    if separator := _sniff(marks, _PREFERRED):
        return separator
    gaps = ["x " * (len(line.split()) - 1) + "x" for line in lines]
    return SPACE if spaces_are_usual and _sniff(gaps[len(gaps) // 2 :], [SPACE]) else ","


def _sniff(lines: list[str], candidates: list[str]) -> str | None:
    """The first run of lines that agree decides, so titles do not disturb it."""
    sniffer = csv.Sniffer()
    sniffer.preferred = candidates
    for start in range(len(lines)):
        if any(candidate in lines[start] for candidate in candidates):
            try:
                return sniffer.sniff("\n".join(lines[start : start + _WINDOW]), "".join(candidates)).delimiter
            except csv.Error:
                continue
    return None
