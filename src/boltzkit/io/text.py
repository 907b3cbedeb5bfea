"""Opens files that may be gzipped, and turns their bytes into text."""

import gzip
import re
from pathlib import Path
from typing import IO, Any, cast

import charset_normalizer

from boltzkit.io import limits
from boltzkit.io.errors import Refusal, parsing

# What spreadsheets and editors save. Among all the codecs there are, a few accents fit too many.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "cp1251", "gb18030", "cp932", "cp949"]
_GZIP = b"\x1f\x8b"
_OTHER_FORMATS = {
    b"PK\x03\x04": "an .xlsx, .npz or other zip file",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "an .npy file",
    b"PAR1\x15": "a Parquet file",
    b"MATLAB 5.0 MAT": "a .mat file",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
}


def open_bytes(path: Path) -> IO[bytes]:
    """Browsers unpack downloads and keep the name, so the content decides whether it is gzipped."""
    return cast(IO[bytes], gzip.open(path)) if _starts_as_gzip(path) else path.open("rb")


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """The file's text with every kind of line end as a line feed, and a note if its encoding is a guess."""
    with parsing("a gzip file"), open_bytes(path) as file:
        _check_size(path, file)
        content = file.read()
    for start, other in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise Refusal(f"It is not text but {other}. Give it its right suffix, or save it as CSV.")
    # Symbols and codes make true text look messy, so none is turned down for that. Nothing is UTF-8 by chance.
    matches = charset_normalizer.from_bytes(
        content, threshold=100, cp_isolation=[encoding] if encoding else _ENCODINGS, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if match is None or re.search("[\x01-\x08]", str(match)[:4096]):
        raise Refusal(f"It is not text in {encoding or 'a common encoding'}. Save it as UTF-8.")
    text = str(match).lstrip("\ufeff").replace("\0", "").rstrip("\x1a")
    if not text or text.isspace():
        raise Refusal("It is empty.")
    certain = encoding or match.encoding.startswith(("ascii", "utf"))
    notes = [] if certain else [f"guessed the encoding {match.encoding} (if labels look wrong, save it as UTF-8)"]
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, notes


def _starts_as_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP


def _check_size(path: Path, file: Any) -> None:
    size = path.stat().st_size
    if _starts_as_gzip(path):
        size = 0  # gzip records a size only modulo 4 GiB, so count it
        while size <= limits.MOST_TEXT_BYTES and (piece := file.read(2**20)):
            size += len(piece)
            if size > max(limits.FREE_GZIP_BYTES, limits.MOST_GZIP_RATIO * file.fileobj.tell()):
                raise Refusal(f"It unpacks to more than the limit of {limits.MOST_GZIP_RATIO} times its size.")
        file.seek(0)
    limits.check_bytes(size, limits.MOST_TEXT_BYTES)
