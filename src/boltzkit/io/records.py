"""Splits delimited text into records, and finds its separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from boltzkit.io import limits, spelling
from boltzkit.io.errors import Refusal

SPACE = " "
_PREFERRED = "\t;|,"  # commas come last because they also stand inside numbers
_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACE, "whitespace": SPACE}
_LINES_TO_SNIFF = 60


class Record(NamedTuple):
    number: int
    """Counted from 1, as a spreadsheet would show it."""
    start: int
    end: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


def records(text: bytes, separator: str, start: int = 0, number: int = 1) -> Iterator[Record]:
    """The records of UTF-8 text, with their offsets in it."""
    stream, lines = io.BytesIO(text), []
    stream.seek(start)

    def feed() -> Iterator[str]:
        for line in map(bytes.decode, stream):
            if len(line) > limits.MOST_COLUMNS:
                limits.check_columns(len(line.split()) if separator == SPACE else line.count(separator) + 1)
            lines.append(line)
            yield line.replace("\t", " ").strip(" \n") + "\n" if separator == SPACE else line

    try:
        for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True):
            if len(lines) > 1 or (cells and "\n" in cells[-1]):  # stray quotation marks swallow the rows between
                stripped = (line.strip(" \n") for line in lines)
                next(csv.reader(stripped, delimiter=separator, skipinitialspace=True, strict=True))
            yield Record(number, start, stream.tell(), cells)
            number, start = number + 1, stream.tell()
            lines.clear()
    except csv.Error as error:
        raise Refusal(f"Row {number:,} cannot be split; a quotation mark may be left open ({error}).") from None


def named_separator(name: str) -> str:
    separator = _NAMES.get(name, name)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise ValueError(f"The separator must be one character, 'tab' or 'space', not {name!r}.")
    return separator


def sniff_separator(text: bytes, spaces_are_usual: bool) -> str:
    """The mark that most lines have equally often. Only the later lines vote, so titles do not disturb it."""
    head = b"".join(islice((line for line in io.BytesIO(text) if line.strip(b" \t;|,\n")), _LINES_TO_SNIFF)).decode()
    if hint := re.match(r'"?sep=([\t;|,])"?\n', head):
        return hint[1]
    lines = re.sub(r'"(?<![^\s;|,]")[^"]*+(?:""[^"]*+)*+"', "x", head).rstrip("\n").split("\n")
    later = lines[len(lines) // 2 :]
    words = [line.split(None, 50)[:50] for line in later]
    are_numbers = all(spelling.is_number(word) or word in spelling.GAPS for line in words for word in line)
    if are_numbers and any(len(line) > 1 for line in words) and "\t" not in lines[-1].strip():
        return "\t" if re.search(r"\S\t+ *\S", head) else SPACE

    def agreement(mark: str) -> int:
        counts = [len(line.split()) - 1 if mark == SPACE else line.count(mark) for line in lines]
        usual = Counter(filter(None, counts[-len(later) :])).most_common(1)
        return counts.count(usual[0][0]) if usual else 0

    best = max(_PREFERRED, key=agreement)
    if 2 * agreement(best) >= len(later):
        return best
    return SPACE if spaces_are_usual and agreement(SPACE) >= len(later) else ","
