"""Copies of text files in which only some stretches differ."""

import contextlib
import gzip
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from boltzkit.io.errors import Refusal
from boltzkit.io.formats import is_gzipped
from boltzkit.io.text import open_bytes

Splice = tuple[int, int, str]
"""The start and end of a stretch, and its new text."""

_WIDE_CODECS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_AS_LINES = str.maketrans("\r\ufeff\0\x1a", "\n\n  ")


@contextlib.contextmanager
def open_draft(draft: Path, zipped: bool) -> Iterator[Any]:
    # Without the draft's name and the time inside, equal results make equal files.
    with draft.open("wb") as file, gzip.GzipFile("", "wb", 6, file, 0) if zipped else file as stream:
        yield stream


def splice_text(source: Path, draft: Path, find_splices: Callable[[str], Iterable[Splice]]) -> None:
    """Copy a file, with splices of ASCII or of its own text. Every other byte stays.

    `find_splices` sees white space in place of what `read_text` drops, and no carriage returns. It must yield
    them in order.
    """
    with open_bytes(source) as file:
        content = file.read()
    # The bytes of a code page pass through UTF-8 as escapes, so which one it is does not matter.
    codec = next((codec for codec in _WIDE_CODECS if content.startswith("\ufeff".encode(codec))), "utf-8")
    text, position = content.decode(codec, "surrogateescape"), 0
    if "\0" in text[:2]:
        raise Refusal("The data is UTF-16 or UTF-32 without a byte order mark. Save it as UTF-8.")
    with open_draft(draft, is_gzipped(source)) as file:
        for start, end, new in find_splices(text.translate(_AS_LINES)):
            file.write((text[position:start] + new).encode(codec, "surrogateescape"))
            position = end
        file.write(text[position:].encode(codec, "surrogateescape"))
