"""Writes results in the format that the file's name says."""

import contextlib
import csv
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from boltzkit.io import spelling
from boltzkit.io.array_rows import column_by_column, require_order
from boltzkit.io.errors import Refusal, naming
from boltzkit.io.fasta import fasta_text
from boltzkit.io.formats import format_of, is_gzipped, library_for
from boltzkit.io.json_lines import save_json_lines
from boltzkit.io.matrix_market import save_matrix
from boltzkit.io.reading import as_numbers
from boltzkit.io.rewriting import open_draft
from boltzkit.io.tiles import tile
from boltzkit.io.workbook import write_sheet
from boltzkit.storage import PathLike, replacing

_STREAMS = ("csv", "tsv", "txt", "jsonl", "fasta", "a2m", "npy", "mtx")
_ARCHIVES = ("npz", "mat", "hdf5")
_ONLY_READ = {
    **dict.fromkeys(("stockholm", "clustal", "aln"), ".fasta"),
    **dict.fromkeys(("vcf", "arff"), ".csv or .parquet"),
    "libsvm": ".mtx or .npz",
    "idx": ".npy",
}
_BLOCK_CELLS = 4_000_000
_LEAST_PICTURE_SIDE = 512


def require_writable(path: PathLike, *, several: bool = False) -> None:
    """Refuse, before any work, an unknown suffix, or a format that is only read or lacks its library.

    Parameters
    ----------
    path : path
    several : bool
        Whether the format must also hold named arrays, as `write_arrays` needs.
    """
    path = Path(path)
    form = format_of(path)
    if several and (form not in _ARCHIVES or is_gzipped(path)):
        raise ValueError(f"Cannot write several arrays to {path}: end the name in .npz, .mat or .h5.")
    if form in _ONLY_READ:
        raise ValueError(f"Cannot write {path}: its format is only read. End the name in {_ONLY_READ[form]}.")
    known = _STREAMS if is_gzipped(path) else (*_STREAMS, *_ARCHIVES, "xlsx", "parquet", "png")
    if form is None or form not in known or path.suffix.lower() == ".xlsm":
        raise ValueError(
            f"Cannot tell how to write {path}: end the name in .csv, .tsv, .txt, .jsonl, .fasta, .npy or .mtx "
            "(each may add .gz), or .xlsx, .parquet, .npz, .mat, .h5 or .png."
        )
    library_for(form)


def write(
    path: PathLike,
    values: Any,
    *,
    image_shape: tuple[int, ...] | None = None,
    row_names: Sequence[str] | None = None,
    header: bool = True,
    order: str = "C",
) -> None:
    """Write rows. An earlier file is replaced only once the new one is complete.

    Parameters
    ----------
    path : path
        Its suffix gives the format. In .npz, .mat and HDF5 the array is called "data".
    values : ndarray, sparse matrix or DataFrame
    image_shape : tuple, optional
        The shape of each tile of a .png; see `tile`.
    row_names : sequence of str, optional
        The names in FASTA, the index in Parquet, and with `header` an unnamed first column in text and sheets.
    header : bool
        Whether text and sheets start with column names, and JSON Lines has objects, not lists. An array has names
        (0, 1, ...) only with `row_names`.
    order : {"C", "F"}
        With "F", each row is an image of `image_shape`, and its pixels are stored column by column, as in MATLAB.
    """
    require_writable(path)
    require_order(order)
    form, zipped = format_of(Path(path)), is_gzipped(Path(path))
    values = values if hasattr(values, "shape") else np.asarray(values)
    if row_names is not None and len(row_names) != values.shape[0]:
        raise ValueError(f"There are {len(row_names):,} row names for {values.shape[0]:,} rows.")
    names = None if row_names is None else list(map(str, row_names))
    header = header and (isinstance(values, pd.DataFrame) or names is not None)
    with draft_of(path) as draft:
        if order == "F" and form != "png":
            values = column_by_column(as_numbers(values), image_shape)
        if form in _STREAMS:
            with open_draft(draft, zipped) as file:
                _write_stream(file, form, values, names, header)
        elif form == "npz" and hasattr(values, "tocsr"):
            from scipy import sparse

            with draft.open("wb") as file:
                sparse.save_npz(file, values.tocsr())
        elif form in _ARCHIVES:
            _write_archive(draft, form, {"data": values})
        elif form == "png":
            _write_picture(draft, as_numbers(values), image_shape)
        elif form == "xlsx":
            frame = _frame(values)
            write_sheet(draft, _with_names(frame, names) if header else frame, header, _gap(frame) or None)
        else:
            frame = _frame(values).rename(columns=str)
            (frame.set_axis(names) if names else frame).to_parquet(draft, engine="pyarrow", index=bool(names))


def write_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    """Write named arrays of numbers to .npz, .mat or HDF5. An earlier file is replaced only once it is complete.

    Parameters
    ----------
    path : path
    arrays : mapping from name to array
    """
    require_writable(path, several=True)
    with draft_of(path) as draft:
        _write_archive(draft, format_of(Path(path)), arrays)


@contextlib.contextmanager
def draft_of(path: PathLike) -> Iterator[Path]:
    """Errors name the user's file, not the draft."""
    with naming(f"Cannot write {path}"), replacing(path) as draft:
        try:
            yield draft
        except OSError as error:
            raise OSError(error.errno, error.strerror or f"Writing failed ({error})", str(path)) from None


def _write_stream(file: IO[bytes], form: str, values: Any, names: list[str] | None, header: bool) -> None:
    if form == "npy":
        np.save(file, as_numbers(values), allow_pickle=False)
    elif form == "mtx":
        is_sparse = hasattr(values, "tocsr")
        save_matrix(file, values if is_sparse else as_numbers(values).reshape(len(values), -1))
    elif form == "jsonl":
        save_json_lines(file, _with_names(_frame(values), names) if header else _frame(values), header)
    elif form in ("fasta", "a2m"):
        file.write(fasta_text(_frame(values), names).encode())
    elif header or isinstance(values, pd.DataFrame) or values.dtype.kind not in "buif":
        _write_table(file, "," if form == "csv" else "\t", _frame(values), names, header)
    else:
        _write_numbers(file, {"csv": ",", "tsv": "\t", "txt": " "}[form], values)


def _frame(values: Any) -> pd.DataFrame:
    if isinstance(values, pd.DataFrame | pd.Series):
        return pd.DataFrame(values).reset_index(drop=True)
    values = as_numbers(values) if hasattr(values, "toarray") else values
    return pd.DataFrame(values.reshape(len(values), -1) if values.ndim > 2 else values)


def _with_names(frame: pd.DataFrame, names: list[str] | None) -> pd.DataFrame:
    return frame if names is None else pd.concat([pd.Series(names, name=""), frame], axis=1)


def _gap(frame: pd.DataFrame) -> str:
    """Readers skip a row of empty cells, and a column of them at the edge of a table without names."""
    gaps = frame.isna().to_numpy()
    return "NA" if gaps.all(1).any() or gaps.all(0).any() else ""


def _write_table(file: IO[bytes], separator: str, frame: pd.DataFrame, names: list[str] | None, header: bool) -> None:
    gap = _gap(frame)
    frame = (_with_names(frame, names) if header else frame).copy(deep=False)
    texts = [str(name) for name in frame.columns] if header else []
    titles = [name and spelling.escape(name) for name in texts]
    for at in [at for at, dtype in enumerate(frame.dtypes) if dtype.kind not in "buifcmM"]:
        codes, labels = pd.factorize(frame.iloc[:, at])
        cells = [spelling.escape(label) if isinstance(label, str) else label for label in labels.tolist()]
        frame.isetitem(at, pd.Series([*cells, None], dtype=object).to_numpy()[codes])
        texts += [cell for cell in cells if isinstance(cell, str)]
    text = "".join(texts)
    if separator == "," and not text.isascii():
        file.write("\ufeff".encode())  # without it, Excel does not read UTF-8
    # A program that splits at another separator must not find a formula after it.
    risky = re.search(r"[;|\t,\r]", text) or (frame.shape[1] == 1 and " " in text)
    quoting = csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL
    options = {"sep": separator, "na_rep": gap, "quoting": quoting, "lineterminator": "\n"}
    frame.to_csv(file, header=titles or False, index=False, chunksize=1 + _BLOCK_CELLS // frame.shape[1], **options)


def _write_numbers(file: IO[bytes], separator: str, values: Any) -> None:
    values = values.tocsr() if hasattr(values, "tocsr") else values.reshape(len(values), -1)
    step = 1 + _BLOCK_CELLS // max(values.shape[1], 1)
    for start in range(0, values.shape[0], step):
        block = as_numbers(values[start : start + step])
        if np.isin(block, (0, 1)).all():  # samples of binary models, a hundred times faster
            line = np.full((len(block), 2 * block.shape[1]), ord(separator), np.uint8)
            line[:, ::2], line[:, -1] = block + ord("0"), ord("\n")
            file.write(line.tobytes())
        else:
            options = {"sep": separator, "na_rep": "nan", "lineterminator": "\n", "chunksize": step}
            pd.DataFrame(block).to_csv(file, header=False, index=False, **options)


def _write_archive(draft: Path, form: str | None, arrays: Mapping[str, Any]) -> None:
    def checked(values: Any) -> Any:
        if form == "mat" and hasattr(values, "tocsc"):
            return values.tocsc()
        return as_numbers(
            values if isinstance(values, pd.DataFrame) or hasattr(values, "toarray") else np.asarray(values)
        )

    arrays = {name: checked(values) for name, values in arrays.items()}
    with draft.open("w+b") as file:
        if form == "npz":
            with zipfile.ZipFile(file, "w") as archive:  # numpy.savez keeps some names for its own arguments
                for name, values in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, values, allow_pickle=False)
        elif form == "mat":
            _write_mat(file, arrays)
        else:
            with library_for("hdf5").File(file, "w") as store:
                store.update(arrays)


def _write_mat(file: IO[bytes], arrays: Mapping[str, Any]) -> None:
    from scipy.io import matlab

    for name, values in arrays.items():
        if not re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII):
            raise Refusal(f"{name!r} cannot name a MATLAB variable.")
        if values.size * values.dtype.itemsize >= 2**31:
            raise Refusal("A .mat variable holds at most 2 GiB. Use .h5, which MATLAB reads too.")
    matlab.savemat(file, arrays, oned_as="column")


def _write_picture(draft: Path, values: np.ndarray, image_shape: tuple[int, ...] | None) -> None:
    from PIL import Image

    if values.dtype.kind == "c":
        raise Refusal("A picture cannot show complex numbers. Use .npy.")
    grid = tile(values, image_shape or values.shape[1:] if values.ndim > 2 else image_shape)
    finite = grid[np.isfinite(grid)]
    low, high = finite.min(initial=0), finite.max(initial=0)
    high = 1 if low == 0 and high <= 1 else high
    shades = np.nan_to_num((grid - low) / (high - low), nan=0.5).clip(0, 1)
    picture = Image.fromarray(np.rint(255 * shades).astype(np.uint8))
    zoom = -(-_LEAST_PICTURE_SIDE // max(picture.size))  # viewers blur small pictures
    picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST).save(draft, "PNG")
