"""Reads a file in the format that its name or its head says."""

import functools
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boltzkit.io import alignments, arrays, json_filling, limits, matching, matrix_market
from boltzkit.io.arff import read_arff
from boltzkit.io.array_rows import as_images, as_rows, require_order
from boltzkit.io.cells import respell
from boltzkit.io.data import Data, Hints, Like, writer_of_copies
from boltzkit.io.errors import Refusal, naming, quoted
from boltzkit.io.fasta import read_fasta
from boltzkit.io.formats import format_of, is_gzipped
from boltzkit.io.images import read_images
from boltzkit.io.json_lines import ONLY_LINES, read_json_lines
from boltzkit.io.keys import require_no_key
from boltzkit.io.libsvm import read_libsvm
from boltzkit.io.parquet import read_parquet
from boltzkit.io.records import named_separator
from boltzkit.io.signatures import sniff_format
from boltzkit.io.tabular import read_delimited, read_delimited_numbers, read_sheet
from boltzkit.io.text import read_text
from boltzkit.io.vcf import read_vcf
from boltzkit.storage import PathLike

_DELIMITED = ("csv", "tsv", "txt", None)
_ALIGNMENTS = {"stockholm": alignments.read_stockholm, "clustal": alignments.read_clustal, "aln": alignments.read_plain}
_REFUSED = {
    "pickle": "A pickle could run code, so it is not opened. Save the data as .npy, CSV or Parquet.",
    "foreign": "This format is not read. Save the data as CSV, .xlsx, Parquet, .npy, .npz, .mat, HDF5, FASTA or VCF.",
    "json": ONLY_LINES,
    **dict.fromkeys(("png", "picture"), "It is one image. Give the folder that holds the images."),
}


class _Conventions(NamedTuple):
    """What a file may leave open; `read` describes each."""

    zero_based: bool | None = None
    haplotypes: bool | None = None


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
    image_shape: tuple[int, ...] | None = None,
    order: str = "C",
    zero_based: bool | None = None,
    haplotypes: bool | None = None,
) -> Data:
    """Read a table, an array, an alignment, genotypes or a folder of images, one sample a row.

    Parameters
    ----------
    path : path
        Its suffix gives the format. Other text is recognised by its first lines, or else is delimited.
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
    image_shape : (height, width) or (height, width, 3), optional
        If an array's rows are flattened images.
    order : {"C", "F"}
        Whether their pixels run row by row, or column by column as MATLAB flattens them. They are returned row by
        row. "F" needs `image_shape`, unless the images are square.
    zero_based : bool, optional
        Whether LIBSVM's indices start at 0. By default they do if the file has that index.
    haplotypes : bool, optional
        Whether a VCF gives a row for each haplotype, or genotypes. By default it gives haplotypes if it is phased,
        unless `like` lists genotypes.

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
    require_order(order)
    hints = Hints(like, header, separator and named_separator(separator), decimal, labels, encoding)
    path = Path(path)
    with naming(path):
        if path.is_dir():
            data = read_images(path, key, prefer, like)
        else:
            form = _checked_format(path, key, separator)
            data = _read_file(path, form, key, prefer, hints, _Conventions(zero_based, haplotypes))
        return replace(matching.select(as_images(data, image_shape, order), like), source=path.name or str(path))


def read_array(path: PathLike, *, key: str | None = None) -> tuple[np.ndarray, str | None]:
    """Read numbers as they are stored: of any shape, and perhaps complex. Text is always 2-D.

    Parameters
    ----------
    path : path
    key : str, optional
        The array to read, where the file has several.

    Returns
    -------
    values : array
    key : str or None
        Its name, if the format has names.
    """
    path = Path(path)
    with naming(path):
        form = _checked_format(path, key)
        if form in arrays.KINDS:
            values, key = arrays.load(path, form, key, None)
        elif form == "mtx":
            values = matrix_market.load_matrix(read_text(path, None)[0])
        elif form in _DELIMITED:
            values = read_delimited_numbers(path, form)
        else:
            data = _read_file(path, form, key, None, Hints(), _Conventions())
            values, key = data.values, data.key
        return as_numbers(values), key


def as_numbers(values: Any) -> np.ndarray:
    """A dense array of numbers, from an array, a sparse matrix or a DataFrame."""
    if isinstance(values, pd.DataFrame):
        # Categories may be numbers, as genotypes are.
        dtypes = [each.categories.dtype if isinstance(each, pd.CategoricalDtype) else each for each in values.dtypes]
        if texts := [name for name, dtype in zip(values.columns, dtypes, strict=True) if dtype.kind not in "buifc"]:
            raise Refusal(f"Only numbers will do here, but column {quoted(texts[0])} holds labels.")
        dtype = np.result_type(*{getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes})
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


def _checked_format(path: Path, key: str | None, separator: str | None = None) -> str | None:
    path.open("rb").close()  # for Python's own errors about missing files and folders
    form = format_of(path)
    if path.is_file() and not (separator and form in _DELIMITED):
        form = _recognised(path, form)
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


def _recognised(path: Path, named: str | None) -> str | None:
    """The format that the file's head shows, where its name leaves that open."""
    if named in _DELIMITED:
        found = sniff_format(path)
        return named if found is None or (found in ("fasta", "aln") and named in ("csv", "tsv")) else found
    return (sniff_format(path) or named) if named in ("json", "fasta", *_ALIGNMENTS) else named


def _read_file(
    path: Path, form: str | None, key: str | None, prefer: str | None, hints: Hints, conventions: _Conventions
) -> Data:
    if form in _DELIMITED:
        return read_delimited(path, form, hints)
    if form == "xlsx":
        return read_sheet(path, key, prefer, hints)
    if form in arrays.KINDS:
        values, key = arrays.load(path, form, key, prefer)
        write_back = None if form == "idx" else writer_of_copies(path, functools.partial(arrays.write_back, form, key))
        data = replace(as_rows(values, form), key=key, write_back=write_back)
    elif form == "parquet":
        data = read_parquet(path)
    else:
        text, notes = read_text(path, hints.encoding)
        data = _read_text(path, form, text, hints, conventions)
        data = replace(data, notes=notes + data.notes)
    return data if data.kind == "sequences" else _with_known_labels(data, hints.like)


def _read_text(path: Path, form: str | None, text: str, hints: Hints, conventions: _Conventions) -> Data:
    if form in ("fasta", "a2m"):
        return read_fasta(path, text, hints.like, has_insertions=form == "a2m")
    if form in _ALIGNMENTS:
        return _ALIGNMENTS[form](text, hints.like)
    if form == "vcf":
        return read_vcf(text, hints.like, conventions.haplotypes)
    if form == "libsvm":
        return read_libsvm(text, hints.like, conventions.zero_based)
    if form == "mtx":
        data = as_rows(matrix_market.load_matrix(text), form)
        return replace(data, write_back=writer_of_copies(path, matrix_market.write_back))
    if form == "jsonl":
        return replace(read_json_lines(text, hints), write_back=writer_of_copies(path, json_filling.write_back))
    return read_arff(text)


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
