"""Lists and loads the arrays of .npy, .npz, .mat, HDF5 and IDX files."""

import contextlib
import functools
import math
import os
import struct
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from boltzkit.io import limits
from boltzkit.io.errors import Refusal, parsing
from boltzkit.io.formats import library_for
from boltzkit.io.keys import choose_key, require_no_key
from boltzkit.io.text import open_bytes

KINDS = {
    "npy": "an .npy file",
    "npz": "an .npz file",
    "mat": "a .mat file",
    "hdf5": "an HDF5 file",
    "idx": "an IDX file",
}
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_MATLAB_TYPES = {"double": 8, "single": 4, "logical": 1} | {
    f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)
}

_MAT_MATRIX, _MAT_COMPLEX = 14, 0x800
_MAT_ELEMENTS = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16}
_MAT_PARTS = {5: 5} | dict.fromkeys(range(6, 16), 3)  # by class: shape, name, two indices if sparse, values

Loaders = dict[str, Callable[[], Any]]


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
        with {"npz": _npz, "mat": _mat, "hdf5": _hdf5}[form](path) as loaders:
            if list(loaders) == [""]:
                require_no_key(key)
                return loaders[""](), None
            key = choose_key(loaders, key, prefer, "array")
            return loaders[key](), key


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
        from scipy import sparse

        limits.check_array((sum(item.file_size for item in archive.infolist()),), 1)
        _check_sparse_shape(member("shape").tolist())
        return _checked_csr(sparse.load_npz(path))

    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        is_sparse = {"format", "shape", "data"} <= set(names)
        yield {"": matrix} if is_sparse else {name: functools.partial(member, name) for name in names}


def _check_sparse_shape(shape: Any) -> None:
    limits.check_columns(int(shape[1]))
    limits.check_array((int(shape[0]),), 8)


def _checked_csr(matrix: Any) -> Any:
    """SciPy's conversions trust the indices, and crash on bad ones."""
    from scipy import sparse

    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # which SciPy checks only if the last is positive
            raise Refusal("Its sparse matrix is damaged.")
    return sparse.csr_matrix(matrix)


@contextlib.contextmanager
def _mat(path: Path) -> Iterator[Loaders]:
    from scipy.io import matlab

    def variable(name: str, shape: tuple[int, ...], kind: str) -> Any:
        if kind == "sparse" or (kind == "logical" and len(shape) == 2):  # sparse logical matrices are called either
            _check_sparse_shape(shape)
        else:
            limits.check_array(shape, _MATLAB_TYPES[kind])
        values = matlab.loadmat(file, variable_names=[name], spmatrix=False)[name]
        if not isinstance(values, np.ndarray):
            return _checked_csr(values)
        # MATLAB stores whole doubles as small integers. SciPy's mat_dtype option would drop imaginary parts.
        return values.astype(float) if kind == "double" and values.dtype.kind in "ui" else values

    with path.open("rb") as file:
        if (version := matlab.matfile_version(file)[0]) == 2:
            with _hdf5(path) as loaders:
                yield loaders
        else:
            if version == 1:
                _check_mat_tags(file)
            found = (entry for entry in matlab.whosmat(file) if entry[2] in (*_MATLAB_TYPES, "sparse"))
            yield {entry[0]: functools.partial(variable, *entry) for entry in found if not entry[0].startswith("__")}


def _check_mat_tags(file: IO[bytes]) -> None:
    """SciPy crashes on an unknown type of element. Compressed variables have a checksum; this guards the others."""
    file.seek(126)
    pair = struct.Struct("<II" if file.read(2) == b"IM" else ">II")

    def pair_at(position: int) -> tuple[int, ...]:
        file.seek(position)
        return pair.unpack(file.read(8))

    start, length = 128, file.seek(0, os.SEEK_END)
    while start < length:
        kind, size = pair_at(start)
        position, start = start + 24, start + 8 + size
        flags = pair_at(position - 8)[0] if kind == _MAT_MATRIX else 0
        n_parts = _MAT_PARTS.get(flags & 0xFF, 0)
        for _ in range(n_parts and n_parts + bool(flags & _MAT_COMPLEX)):
            kind, size = pair_at(position)
            position += 8 if kind >> 16 else 8 + size + -size % 8  # small elements lie inside their tag
            if kind & 0xFFFF not in _MAT_ELEMENTS or position > start:
                raise Refusal("It is damaged: a variable's parts do not fit together.")


def hdf5_items(file: Any) -> dict[str, Any]:
    """The data sets and MATLAB sparse matrices. Links to other files are not followed."""
    h5py, items = library_for("hdf5"), {}

    def visit(name: str, item: Any) -> None:
        if "pandas_type" in item.attrs:
            raise Refusal("It is a pandas store, which can hold pickles. Save the table with to_parquet.")
        if name.startswith("#") or "MATLAB_sparse" in item.parent.attrs or "MATLAB_empty" in item.attrs:
            return
        if "MATLAB_sparse" in item.attrs or (isinstance(item, h5py.Dataset) and item.shape):
            kind = item.attrs.get("MATLAB_class", b"double")
            if (kind.decode() if isinstance(kind, bytes) else kind) in _MATLAB_TYPES:
                items[name] = item

    file.visititems(visit)
    return items


def require_own_storage(dataset: Any) -> None:
    if dataset.external:
        raise Refusal(f"The values of {dataset.name!r} lie in another file, which is not opened.")


@contextlib.contextmanager
def _hdf5(path: Path) -> Iterator[Loaders]:
    with library_for("hdf5").File(path, "r") as file:
        yield {name: functools.partial(_hdf5_values, item) for name, item in hdf5_items(file).items()}


def _hdf5_values(item: Any) -> Any:
    if "MATLAB_sparse" in item.attrs:
        from scipy import sparse

        _check_sparse_shape(shape := (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1))
        data, rows, starts = (
            _hdf5_values(item[part]) if part in item else np.zeros(0) for part in ("data", "ir", "jc")
        )
        return _checked_csr(sparse.csc_matrix((data, rows, starts), shape))
    require_own_storage(item)
    limits.check_array(item.shape, item.dtype.itemsize)
    values = item.asstr()[()] if library_for("hdf5").check_string_dtype(item.dtype) else item[()]
    if values.dtype.names == ("real", "imag"):
        values = values["real"] + 1j * values["imag"]
    return values.T if "MATLAB_class" in item.attrs else values  # MATLAB stores columns first


@dataclass(frozen=True)
class Flattening:
    """How an array of some shape becomes rows."""

    shape: tuple[int, int]
    image_shape: tuple[int, ...] | None
    channels_first: bool

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Flattening":
        if not shape or 0 in shape:
            raise Refusal(f"Its array has no rows of data: the shape is {shape}.")
        limits.check_columns(width := math.prod(shape[1:]))
        image = shape[1:]
        channels_first = len(image) == 3 and image[0] in (1, 3) and image[2] not in (1, 3)
        image = (*image[1:], image[0]) if channels_first else image
        image = image[:2] if image[2:] == (1,) else image
        is_image = len(image) == 2 or image[2:] == (3,)
        return cls((shape[0], width), image if is_image else None, channels_first)

    def apply(self, values: np.ndarray) -> np.ndarray:
        values = np.moveaxis(values, 1, -1) if self.channels_first else values
        return np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(len(values), self.shape[1])
