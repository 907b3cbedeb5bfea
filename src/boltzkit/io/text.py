"""Opens files that may be gzipped, and turns their bytes into text."""

import gzip
from pathlib import Path
from typing import IO, cast

import charset_normalizer

from boltzkit.io import limits
from boltzkit.io.errors import Refusal, parsing

# What spreadsheets and editors save. Among all the codecs there are, a few accents fit too many.
_ENCODINGS = "ascii utf_8 utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1250 cp1251 gb18030 cp932 cp949 big5".split()  # noqa: SIM905
_GZIP = b"\x1f\x8b"
_MOST_GZIP_RATIO = 1032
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


def read_text(path: Path) -> str:
    """The file's text, with every kind of line end as a line feed."""
    with parsing("a gzip file"), open_bytes(path) as file:
        _check_size(path, file)
        content = file.read()
    for start, other in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise Refusal(f"It is not text but {other}. Give it its right suffix, or save it as CSV.")
    match = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise Refusal("It is not text in a common encoding. Save it as UTF-8.")
    text = str(match).lstrip("\ufeff").replace("\0", "").rstrip("\x1a")
    if not text or text.isspace():
        raise Refusal("It is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _starts_as_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP


def _check_size(path: Path, file: IO[bytes]) -> None:
    size = path.stat().st_size
    if _starts_as_gzip(path) and size * _MOST_GZIP_RATIO > limits.MOST_TEXT_BYTES:
        size = 0  # gzip records a size only modulo 4 GiB, so count it
        while size <= limits.MOST_TEXT_BYTES and (piece := file.read(2**20)):
            size += len(piece)
        file.seek(0)
    limits.check_bytes(size, limits.MOST_TEXT_BYTES)
