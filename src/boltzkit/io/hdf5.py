"""Lists, loads and replaces the arrays of HDF5 files, MATLAB's among them."""

import contextlib
import functools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.io import limits
from boltzkit.io.csr import checked_csr
from boltzkit.io.errors import Refusal
from boltzkit.io.formats import library_for
from boltzkit.io.keys import Loaders

MATLAB_TYPES = {"double": 8, "single": 4, "logical": 1} | {
    f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)
}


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
            if (kind.decode() if isinstance(kind, bytes) else kind) in MATLAB_TYPES:
                items[name] = item

    file.visititems(visit)
    return items


def require_own_storage(dataset: Any) -> None:
    if dataset.external:
        raise Refusal(f"The values of {dataset.name!r} lie in another file, which is not opened.")


@contextlib.contextmanager
def open_hdf5(path: Path) -> Iterator[Loaders]:
    with library_for("hdf5").File(path, "r") as file:
        yield {name: functools.partial(_hdf5_values, item) for name, item in hdf5_items(file).items()}


def _hdf5_values(item: Any) -> Any:
    if "MATLAB_sparse" in item.attrs:
        limits.check_sparse(shape := (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1))
        data, rows, starts = (
            _hdf5_values(item[part]) if part in item else np.zeros(0) for part in ("data", "ir", "jc")
        )
        return checked_csr(sparse.csc_matrix((data, rows, starts), shape))
    require_own_storage(item)
    limits.check_array(item.shape, item.dtype.itemsize)
    values = item.asstr()[()] if library_for("hdf5").check_string_dtype(item.dtype) else item[()]
    if values.dtype.names == ("real", "imag"):
        values = values["real"] + 1j * values["imag"]
    return values.T if "MATLAB_class" in item.attrs else values  # MATLAB stores columns first


def copy_hdf5(source: Path, draft: Path, key: str, values: Any) -> None:
    """With `values` written into the data set `key`, which so keeps its type, chunks and attributes."""
    shutil.copyfile(source, draft)
    with library_for("hdf5").File(draft, "r+") as file:
        item = file[key]
        if sparse.issparse(values):
            by_column = values.tocsc()
            parts = {f"{key}/data": by_column.data, f"{key}/ir": by_column.indices} if values.nnz else {}
        else:
            parts = {key: values.T if "MATLAB_class" in item.attrs else values}
        for name, part in parts.items():
            if file[name].is_virtual:  # writing to it would change those files
                raise Refusal(f"The values of {key!r} lie in other files. Write the result in another format.")
            file[name][...] = part
