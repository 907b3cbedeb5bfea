"""Opens files that may be gzipped, and turns their bytes into text."""

import codecs
import gzip
import re
from pathlib import Path
from typing import IO, cast

from boltzkit.io import limits
from boltzkit.io.errors import Refusal, parsing
from boltzkit.io.formats import is_gzipped

PADDING = "\0\x1a"
"""What some programs leave at the end of a file."""
_REMEDY = "Save it as UTF-8 or, if it is in another format, give it that suffix, such as .xlsx or .csv.gz."


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if is_gzipped(path) else path.open("rb")


def read_bytes(path: Path) -> bytes:
    with parsing("a gzip file"), open_bytes(path) as file:
        limits.check_bytes(_unpacked_size(path), limits.MOST_TEXT_BYTES)
        return file.read()


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """The file's text with every kind of line end as a line feed, and a note if its encoding is a guess."""
    text, codec = as_utf8(read_bytes(path), encoding)
    return text.decode(), encoding_notes(codec, encoding)


def as_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text with every kind of line end as a line feed, and the encoding that it had."""
    is_ascii = content.isascii() and b"\0" not in content[:4]  # UTF-16 can consist of such bytes too
    codec = encoding or ("utf-8" if is_ascii else _guess_encoding(content))
    try:
        if not (is_ascii and codec == "utf-8"):
            content = content.decode(codec).lstrip("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise Refusal(f"It is not text in {codec} ({error}). {_REMEDY}") from None
    text = content.replace(b"\0", b"").rstrip(PADDING.encode())
    if re.search(b"[\x01-\x08]", text[:4096]):
        raise Refusal(f"It is not text. {_REMEDY}")
    if not text or text.isspace():
        raise Refusal("It is empty.")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text, codec


def encoding_notes(codec: str, given: str | None) -> list[str]:
    is_certain = given or codec.startswith("utf")
    return [] if is_certain else [f"guessed the encoding {codec} (if labels look wrong, set the encoding option)"]


def _guess_encoding(content: bytes) -> str:
    import chardet

    found = chardet.detect(
        content, encoding_era=~chardet.EncodingEra.MAINFRAME, max_bytes=len(content), prefer_superset=True
    )
    if not found["encoding"]:
        raise Refusal(f"It is not text. {_REMEDY}")
    return codecs.lookup(found["encoding"]).name


def _unpacked_size(path: Path) -> int:
    """Counted as far as the limit, because gzip records a size only modulo 4 GiB."""
    if not is_gzipped(path):
        return path.stat().st_size
    size = 0
    with path.open("rb") as packed, gzip.open(packed) as file:
        while size <= limits.MOST_TEXT_BYTES and (piece := file.read(2**20)):
            size += len(piece)
            if size > max(limits.FREE_GZIP_BYTES, limits.MOST_GZIP_RATIO * packed.tell()):
                raise Refusal(f"It unpacks to more than the limit of {limits.MOST_GZIP_RATIO} times its size.")
    return size
