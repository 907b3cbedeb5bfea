"""Opens files that may be gzipped, and turns their bytes into text."""

import gzip
import re
from pathlib import Path
from typing import IO, cast

import charset_normalizer

from boltzkit.io import limits
from boltzkit.io.errors import Refusal, parsing
from boltzkit.io.formats import is_gzipped

# What spreadsheets and editors save. Among all the codecs there are, a few accents fit too many.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "cp1251", "gb18030", "cp932"]
_REMEDY = "Save it as UTF-8 or, if it is in another format, give it that suffix, such as .xlsx or .csv.gz."


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if is_gzipped(path) else path.open("rb")


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """The file's text with every kind of line end as a line feed, and a note if its encoding is a guess."""
    with parsing("a gzip file"), open_bytes(path) as file:
        limits.check_bytes(_unpacked_size(path), limits.MOST_TEXT_BYTES)
        content = file.read()
    codec = encoding or _guess_encoding(content)
    try:
        text = content.decode(codec).lstrip("\ufeff").replace("\0", "").rstrip("\x1a")
    except (UnicodeError, LookupError) as error:
        raise Refusal(f"It is not text in {codec} ({error}). {_REMEDY}") from None
    if re.search("[\x01-\x08]", text[:4096]):
        raise Refusal(f"It is not text. {_REMEDY}")
    if not text or text.isspace():
        raise Refusal("It is empty.")
    certain = encoding or codec.startswith(("ascii", "utf"))
    notes = [] if certain else [f"guessed the encoding {codec} (if labels look wrong, set the encoding option)"]
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, notes


def _guess_encoding(content: bytes) -> str:
    # Symbols and codes make true text look messy, so none is turned down for that.
    matches = charset_normalizer.from_bytes(content, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    if not matches:
        raise Refusal(f"It is not text in a common encoding. {_REMEDY}")
    # Nothing is UTF-8 by chance, but `matches.best()` takes a UTF-8 column of да and нет for Chinese.
    return min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset).encoding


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
