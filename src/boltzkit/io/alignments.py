"""Alignments in Stockholm's or Clustal's form, through Biopython, or with one sequence a line."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from boltzkit.io.data import Data, Like
from boltzkit.io.errors import Refusal, counted, quoted
from boltzkit.io.formats import library_for
from boltzkit.io.lines import filled_lines, line_at, parsing_lines
from boltzkit.io.sequences import aligned_letters, as_sites

_DOT = "\x01"  # stands in for the dots that mark insertions, of which Biopython would make gaps


def read_stockholm(text: str, like: Like | None) -> Data:
    if not re.search(r"^[ \t]*//", text, re.MULTILINE):
        raise Refusal(f"It is truncated or not Stockholm: it ends on line {line_at(text, len(text) - 1):,} without //.")
    # Only the reference annotation matters, so a flaw in another should not stop the reading.
    text = re.sub(r"^#=G(?!C[ \t]+RF\b).*", "", text, flags=re.MULTILINE)
    hidden = text.replace("\t", " ").replace(".", _DOT).replace(f"# STOCKHOLM 1{_DOT}0", "# STOCKHOLM 1.0")
    alignment = _parse(hidden, "stockholm")
    return _from_records(text, alignment, alignment.column_annotations.get("reference_annotation"), like)


def read_clustal(text: str, like: Like | None) -> Data:
    # Biopython checks the lines of conservation marks to the last blank, which editors strip.
    text = re.sub(r"^[ \t][ \t*:.]*+$|(?<![ \t])[ \t]++\d++[ \t]*+$", "", text, flags=re.MULTILINE)
    return _from_records(text, _parse(text + "\n", "clustal"), None, like)


def read_plain(text: str, like: Like | None) -> Data:
    numbers, sequences = zip(*filled_lines(text), strict=True)
    return _match_columns(aligned_letters(None, sequences, numbers.__getitem__), None, None, like)


def _parse(text: str, form: str) -> Any:
    parse, stream = library_for(form).parse, io.StringIO(text)
    stream.seek(len(text) - len(text.lstrip()))
    try:
        with parsing_lines(stream, form.title()):
            alignments = parse(stream, form)
            first, end = next(alignments, None), stream.tell()
            if first is None:
                raise Refusal("It has no sequences.")
            if text[end:].strip():
                raise Refusal(f"Another alignment starts on line {line_at(text, end - 1):,}. Save one a file.")
            return first
    except Refusal as refusal:  # Biopython may notice a wrong length only at the end
        raise next(_uneven_lines(text[: stream.tell()]), refusal) from None


def _uneven_lines(text: str) -> Iterator[Refusal]:
    """A refusal for each line that has more or fewer sites than is usual in its block."""
    for block in re.finditer(r"(?:^(?:#.*+|\S++[ \t]++\S++[ \t]*+)\n)++", text, re.MULTILINE):
        rows = list(re.finditer(r"^([^#\s]\S*+)[ \t]++(\S++)", block[0], re.MULTILINE))
        for usual, _ in Counter(len(row[2]) for row in rows).most_common(1):
            for row in (row for row in rows if len(row[2]) != usual):
                yield Refusal(
                    f"Line {line_at(text, block.start() + row.start()):,}: sequence {quoted(_dotted(row[1]))} "
                    f"has {counted(len(row[2]), 'site')} there, and most have {usual:,}."
                )


def _dotted(text: Any) -> str:
    return str(text).replace(_DOT, ".")


def _from_records(text: str, alignment: Any, reference: str | None, like: Like | None) -> Data:
    def first_line(row: int) -> int:
        found = re.search(rf"^[ \t]*{re.escape(names[row])}\s", text, re.MULTILINE)
        return line_at(text, found.start() if found else 0)

    names = [_dotted(record.id) for record in alignment]
    letters = aligned_letters(names, [_dotted(record.seq) for record in alignment], first_line)
    return _match_columns(letters, names, reference and _dotted(reference), like)


def _match_columns(letters: np.ndarray, names: list[str] | None, reference: str | None, like: Like | None) -> Data:
    """Insertions are where the reference has gaps; without one, where there are dots and small letters."""
    if reference:
        inserted = np.isin(list(reference), list(".-_~"))
    else:
        inserted = ((letters == ord(".")) | ((letters >= ord("a")) & (letters <= ord("z")))).any(0)
        has_capitals = ((letters >= ord("A")) & (letters <= ord("Z"))).any(0)
        # Some programs write every gap as a dot, or every letter small.
        inserted &= has_capitals.any() and not (inserted & has_capitals).any()
    if inserted.all():
        raise Refusal("Its #=GC RF line marks no column as a match.")
    notes = [f"skipped {counted(int(inserted.sum()), 'column')} of insertions"] * bool(inserted.any())
    return as_sites(letters[:, ~inserted], names, like, notes)
