"""Reads a file in the format that its name says."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io import arrays, limits, matching
from boltzkit.io.cells import respell
from boltzkit.io.data import Data, Hints, Like
from boltzkit.io.errors import Refusal, naming, quoted
from boltzkit.io.flattening import Flattening
from boltzkit.io.formats import format_of, is_gzipped
from boltzkit.io.images import read_images
from boltzkit.io.keys import require_no_key
from boltzkit.io.parquet import read_parquet
from boltzkit.io.records import named_separator
from boltzkit.io.sequences import read_fasta
from boltzkit.io.tabular import read_delimited, read_delimited_numbers, read_sheet
from boltzkit.io.text import read_text
from boltzkit.storage import PathLike

_TEXT_FORMATS = ("csv", "tsv", "txt", None)
_REFUSED = {
    "pickle": "A pickle could run code, so it is not opened. Save the data as .npy, CSV or Parquet.",
    "foreign": "This format is not read. Save the data as CSV, .xlsx, Parquet, .npy, .npz, .mat, HDF5 or FASTA.",
    **dict.fromkeys(("png", "picture"), "It is one image. Give the folder that holds the images."),
}
_FOREIGN_TEXT = re.compile(
    r"(?P<Clustal>CLUSTAL\b)|(?P<Stockholm># STOCKHOLM \d)|(?P<MatrixMarket>%%MatrixMarket)"
    r"|(?P<Weka>(?:%.*+\n|\n)*+(?i:@relation) )|(?P<LIBSVM>(?:[-+]?[\d.]++(?: [1-9]\d*+:[-+.\deE]++){2,}+ *+\n){2})"
)


def read(
    path: PathLike,
    *,
    key: str | None = None,
    prefer: str | None = "train",
    like: Like | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    labels: Collection[Any] = (),
    encoding: str | None = None,
) -> Data:
    """Read a table, an array, an alignment or a folder of images, one sample a row.

    Parameters
    ----------
    path : path
        Its suffix gives the format; an unknown one means delimited text.
    key : str, optional
        The array, sheet or subfolder to read.
    prefer : str
        The one to read where there are several and no `key`.
    like : mapping, optional
        A model's column names (or positions), each with its list of labels or None. A table then has just
        these columns, in this order, with labels spelled as here. `Data.as_in_file` leads back.
    header : bool, optional
        Whether text or a sheet has a row of column names. It is detected by default, as are the next two.
    separator : str, optional
        One character, "tab" or "space".
    decimal : {".", ","}, optional
    labels : collection of column names
        Columns of text or a sheet to read as labels, even if they look like numbers.
    encoding : str, optional
        Such as "cp1250", for text that is not Unicode and is guessed wrongly.

    Returns
    -------
    Data

    Raises
    ------
    FileError
        A ValueError, if the file is damaged, ambiguous or past a limit. The message names the cause.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    hints = Hints(like, header, separator and named_separator(separator), decimal, labels, encoding)
    path = Path(path)
    with naming(path):
        data = read_images(path, key, prefer, like) if path.is_dir() else _read_file(path, key, prefer, hints)
        return replace(matching.select(data, like), source=path.name or str(path))


def read_array(path: PathLike, *, key: str | None = None) -> tuple[np.ndarray, str | None]:
    """Read numbers as they are stored: of any shape, and perhaps complex. Text is always 2-D.

    Returns the array, and its name if the format has names. A file with several arrays needs `key`.
    """
    path = Path(path)
    with naming(path):
        form = _checked_format(path, key)
        if form in arrays.KINDS:
            values, key = arrays.load(path, form, key, None)
        elif form in _TEXT_FORMATS:
            values = read_delimited_numbers(path, form)
        else:
            data = _read_file(path, key, None, Hints())
            values, key = data.values, data.key
        return as_numbers(values), key


def as_numbers(values: Any) -> np.ndarray:
    """A dense array of numbers, from an array, a sparse matrix or a DataFrame."""
    if isinstance(values, pd.DataFrame):
        if texts := [name for name, dtype in values.dtypes.items() if dtype.kind not in "buifc"]:
            raise Refusal(f"Only numbers will do here, but column {quoted(texts[0])} holds labels.")
        dtype = np.result_type(*{getattr(dtype, "numpy_dtype", dtype) for dtype in values.dtypes})
        has_gaps = values.isna().to_numpy().any()
        values = (
            values.to_numpy(np.result_type(dtype, np.float32), na_value=np.nan) if has_gaps else values.to_numpy(dtype)
        )
    elif hasattr(values, "toarray"):
        limits.check_array(values.shape, values.dtype.itemsize)
        values = values.toarray()
    if values.dtype.kind not in "buifc":
        raise Refusal(f"Only numbers will do here, but the array holds {values.dtype}.")
    return np.asarray(values, values.dtype.newbyteorder("="))


def _checked_format(path: Path, key: str | None) -> str | None:
    path.open("rb").close()  # for Python's own errors about missing files and folders
    form = format_of(path)
    if form in _REFUSED:
        raise Refusal(_REFUSED[form])
    if not path.is_file():
        raise Refusal("It is a pipe or a device. Save the data as a file first.")
    if not path.stat().st_size:
        raise Refusal("It is empty.")
    if form not in ("npz", "mat", "hdf5", "xlsx"):
        require_no_key(key)
    if is_gzipped(path) and form in ("npz", "mat", "hdf5", "xlsx", "parquet"):
        raise Refusal("This format is not read through gzip. Unpack the file first.")
    return form


def _read_file(path: Path, key: str | None, prefer: str | None, hints: Hints) -> Data:
    form = _checked_format(path, key)
    if form in arrays.KINDS:
        values, key = arrays.load(path, form, key, prefer)
        return _with_known_labels(replace(_as_rows(values, form), key=key), hints.like)
    if form == "parquet":
        return _with_known_labels(read_parquet(path), hints.like)
    if form == "xlsx":
        return read_sheet(path, key, prefer, hints)
    text = read_text(path, hints.encoding)[0]
    if form in ("fasta", "a2m") or (form in ("txt", None) and re.match(r"\s*>.*\n[A-Za-z.-]+ *\n", text)):
        return read_fasta(text, hints.like, has_insertions=form == "a2m")
    if not hints.separator and (foreign := _FOREIGN_TEXT.match(text)):
        raise Refusal(f"It looks like a {foreign.lastgroup} file. {_REFUSED['foreign']}")
    return read_delimited(path, form, hints)


def _as_rows(values: Any, form: str | None) -> Data:
    if values.dtype.kind == "c":
        raise Refusal("It holds complex numbers. Save their magnitudes, or their real and imaginary parts.")
    if values.dtype.names and values.ndim == 1 and all(values.dtype[name].shape == () for name in values.dtype.names):
        Flattening.of((len(values), len(values.dtype.names)))
        return Data(
            pd.DataFrame({name: _native(values[name]) for name in values.dtype.names}), "table", has_header=True
        )
    notes = []
    if form == "mat" and values.ndim > 2 and values.shape[0] == values.shape[1] != values.shape[-1]:
        values, notes = np.moveaxis(values, -1, 0), ["the last axis counts the images"]
    rows = Flattening.of(values.shape)
    if not isinstance(values, np.ndarray):
        return Data(values, "array", notes=["sparse"])
    if values.dtype.kind not in "buif":
        return Data(pd.DataFrame(rows.apply(_native(values))), "table")
    notes += ["moved the colour channels last"] * (rows.channels_first and values.shape[1] == 3)
    return Data(
        rows.apply(values), "images" if rows.image_shape else "array", image_shape=rows.image_shape, notes=notes
    )


def _native(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "backslashreplace")
    if values.dtype.kind == "V" or (
        values.dtype == object and not all(isinstance(x, str | bytes) for x in values.flat)
    ):
        raise Refusal(f"Its array holds {values.dtype}, which is neither numbers nor labels.")
    return values.astype(values.dtype.newbyteorder("="))


def _with_known_labels(data: Data, like: Like | None) -> Data:
    """Spell a typed table's labels as the model does."""
    if like is None or not isinstance(frame := data.values, pd.DataFrame):
        return data
    for at, known in zip(matching.find_places(list(frame.columns), like, data.has_header), like.values(), strict=True):
        if known:
            codes, found = pd.factorize(frame.iloc[:, at])
            if (labels := respell(found.tolist(), known)) != found.tolist():
                frame.isetitem(at, pd.Series([*labels, None], dtype=object).take(codes).infer_objects().to_numpy())
    return data
