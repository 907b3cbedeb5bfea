"""Loads an array from any of the formats that hold them, and writes it back. NumPy's and IDX are handled here."""

import contextlib
import functools
import io
import math
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from boltzkit.io import limits
from boltzkit.io.array_rows import fill
from boltzkit.io.csr import checked_csr
from boltzkit.io.data import Fills
from boltzkit.io.errors import Refusal, parsing
from boltzkit.io.formats import is_gzipped
from boltzkit.io.hdf5 import copy_hdf5, open_hdf5
from boltzkit.io.keys import Loaders, choose_key, require_no_key
from boltzkit.io.matlab import copy_mat, open_mat
from boltzkit.io.rewriting import open_draft
from boltzkit.io.text import open_bytes

KINDS = {
    "npy": "an .npy file",
    "npz": "an .npz file",
    "mat": "a .mat file",
    "hdf5": "an HDF5 file",
    "idx": "an IDX file",
}
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Any = "C"


def load(path: Path, form: str, key: str | None, prefer: str | None) -> tuple[Any, str | None]:
    """An array or CSR matrix, and its name if the format has names."""
    with parsing(KINDS[form]):
        if form in ("npy", "idx"):
            with open_bytes(path) as file:
                return _read_values(file, npy_header(file) if form == "npy" else _idx_header(file)), None
        with {"npz": _npz, "mat": open_mat, "hdf5": open_hdf5}[form](path) as loaders:
            if list(loaders) == [""]:
                require_no_key(key)
                return loaders[""](), None
            key = choose_key(loaders, key, prefer, "array")
            return loaders[key](), key


def write_back(form: str, key: str | None, source: Path, draft: Path, fills: Fills) -> None:
    """The array keeps its name, shape and type, and all that the file holds beside it is copied."""
    values = load(source, form, key, None)[0]
    fill(values, form, fills)
    if form == "npy":
        with open_draft(draft, is_gzipped(source)) as file:
            np.save(file, values, allow_pickle=False)
    else:
        {"npz": _copy_npz, "mat": copy_mat, "hdf5": copy_hdf5}[form](source, draft, key or "", values)


def npy_header(file: IO[bytes]) -> Header:
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise Refusal("It holds pickled Python objects, which could run code. Save an array of numbers, or a CSV file.")
    return Header(shape, dtype, "F" if fortran else "C")


def _idx_header(file: IO[bytes]) -> Header:
    start = file.read(4)
    if len(start) < 4 or any(start[:2]) or start[2] not in _IDX_TYPES:
        raise Refusal("It does not start as an IDX file does.")
    return Header(tuple(np.frombuffer(file.read(4 * start[3]), ">u4").tolist()), np.dtype(_IDX_TYPES[start[2]]))


def _read_values(file: Any, header: Header) -> np.ndarray:
    """Memory is touched only as data arrives, so a header that lies costs nothing."""
    limits.check_array(header.shape, header.dtype.itemsize)
    content = np.empty(math.prod(header.shape) * header.dtype.itemsize, np.uint8)
    for start in range(0, len(content), 2**22):
        if file.readinto(piece := content[start : start + 2**22].data) < len(piece):
            raise Refusal(f"It is truncated: it ends before its array of shape {header.shape} does.")
    if file.read(1):  # reaching the end also makes gzip and zip verify their checksums
        raise Refusal(f"It goes on after its array of shape {header.shape}. Save one array a file, or use .npz.")
    return content.view(header.dtype).reshape(header.shape, order=header.order)


@contextlib.contextmanager
def _npz(path: Path) -> Iterator[Loaders]:
    def member(name: str) -> np.ndarray:
        with archive.open(f"{name}.npy") as file:
            return _read_values(file, npy_header(file))

    def matrix() -> Any:
        limits.check_array((sum(item.file_size for item in archive.infolist()),), 1)
        limits.check_sparse(member("shape").tolist())
        return checked_csr(sparse.load_npz(path))

    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        is_sparse = {"format", "shape", "data"} <= set(names)
        yield {"": matrix} if is_sparse else {name: functools.partial(member, name) for name in names}


def _copy_npz(source: Path, draft: Path, key: str, values: Any) -> None:
    """With `values` in place of the array `key`, or of the members that make up a sparse matrix."""
    changed = io.BytesIO()
    if sparse.issparse(values):
        sparse.save_npz(changed, values.asformat(sparse.load_npz(source).format), compressed=False)
    else:
        with zipfile.ZipFile(changed, "w") as archive, archive.open(f"{key}.npy", "w", force_zip64=True) as member:
            np.save(member, values, allow_pickle=False)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(changed) as new, zipfile.ZipFile(draft, "w") as copy:
        copy.comment = old.comment
        for item in old.infolist():
            origin = new if item.filename in new.namelist() else old
            with origin.open(item.filename) as content, copy.open(item, "w", force_zip64=True) as member:
                shutil.copyfileobj(content, member)
