"""Writes new cells into the bytes of delimited text, and copies all the others."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator

from boltzkit.io.delimited import Delimited
from boltzkit.io.errors import Refusal, quoted
from boltzkit.io.imitation import Edit
from boltzkit.io.records import SPACE
from boltzkit.io.text import PADDING


def spliced(content: bytes, codec: str, table: Delimited, edits: list[Edit]) -> bytes:
    """`table` is what was read from `content`."""
    codec = _without_mark(codec, content)
    text = content.decode(codec)
    wanted: dict[int | None, set[int]] = defaultdict(set)
    for edit in edits:
        wanted[edit.row].add(edit.column)
        wanted[edit.example].add(edit.column)
    cells: dict[tuple[int | None, int], re.Match[str]] = {
        (row, at): cell
        for row, start in enumerate(_row_starts(text, table))
        if row in wanted
        for at, cell in zip(range(max(wanted[row]) + 1), _cells(text, start, table.separator), strict=False)
        if at in wanted[row]
    }
    pieces, position, offset = [], 0, 0
    for edit in sorted(edits, key=lambda edit: (edit.row, edit.column)):
        gap = cells[edit.row, edit.column]
        new = _framed(edit.text, gap, cells.get((edit.example, edit.column)), table.separator)
        # Some code pages have two codes for one character, so encoding only measures what is copied.
        end = offset + len(text[position : gap.start()].encode(codec))
        try:
            pieces += [content[offset:end], new.encode(codec)]
        except UnicodeError:
            raise Refusal(f"The file's encoding, {codec}, cannot hold {quoted(edit.text)}. Save it as UTF-8.") from None
        position, offset = gap.end(), end + len(gap[0].encode(codec))
    return b"".join([*pieces, content[offset:]])


def _without_mark(codec: str, content: bytes) -> str:
    """The codec that takes a byte-order mark for a character, and so adds none."""
    name = codecs.lookup(codec).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        return name + ("-be" if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else "-le")
    return name


def _row_starts(text: str, table: Delimited) -> Iterator[int]:
    """The table was read from another encoding and other line ends, but from the same lines."""
    starts = [len(text) - len(text.lstrip("\ufeff")), *(end.end() for end in re.finditer(r"\r\n?|\n", text))]
    line = position = 0
    for row in table.rows():
        line, position = line + table.text.count(b"\n", position, row.start), row.start
        yield starts[line]


def _cells(text: str, start: int, separator: str) -> Iterator[re.Match[str]]:
    """A record's cells, split as the csv module does. Group 1 is the space before the content."""
    space, ends = (" \t", " \t") if separator == SPACE else (" ", re.escape(separator))
    pattern = re.compile(rf'([{space}]*+)(?:"(?:[^"]++|"")*+")?(?:[^{ends}\r\n{PADDING}]++|[{PADDING}]++(?!\Z))*+')
    while cell := pattern.match(text, start):
        yield cell
        start = cell.end() + 1


def _framed(text: str, gap: re.Match[str], example: re.Match[str] | None, separator: str) -> str:
    """With the quotation marks of its column, and the spaces around the gap."""
    old = gap[0][len(gap[1]) :]
    usual = example[0][len(example[1]) :] if example else ""
    was_needed = re.search(rf'[{re.escape(separator)}"\r\n]', usual.strip()[1:-1])
    if (usual.startswith('"') and not was_needed) or re.search(rf'[{re.escape(separator)}\r\n]|^"', text):
        # Few programs allow spaces around quotation marks.
        return gap[1] * usual.startswith('"') + '"' + text.replace('"', '""') + '"'
    if old:
        return gap[1] + text + old[len(old.rstrip()) :]
    return (example[1] + text + usual[len(usual.rstrip()) :]) if example and gap[1] else text
