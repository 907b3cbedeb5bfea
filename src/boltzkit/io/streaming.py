"""Row sources: files that are read a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from boltzkit.io import arrays, parquet
from boltzkit.io.data import describe
from boltzkit.io.errors import naming, parsing
from boltzkit.io.flattening import Flattening
from boltzkit.io.formats import format_of, is_gzipped, library_for
from boltzkit.io.hdf5 import hdf5_items, require_own_storage
from boltzkit.io.keys import choose_key, require_no_key
from boltzkit.storage import PathLike

_BATCH_BYTES = 2**25


@dataclass
class RowSource:
    """A file's rows, read only when sliced: `source[start:stop]` is a 2-D ndarray or a DataFrame.

    Any thread may take slices.

    Attributes
    ----------
    shape : (rows, columns)
    nbytes : int
        The size of all rows once loaded.
    key : str or None
    image_shape : tuple or None
    edges : ndarray of int, or None
        The rows where reading is cheap to start, from 0; None if it is cheap anywhere.
    """

    path: Path
    shape: tuple[int, int]
    nbytes: int
    _read: Callable[[int, int], Any] = field(repr=False)
    key: str | None = None
    image_shape: tuple[int, ...] | None = None
    edges: np.ndarray | None = None

    @property
    def description(self) -> str:
        return describe(self.path.name, self.key, self.shape, self.image_shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("A row source takes only slices of consecutive rows.")
        start, stop, _ = rows.indices(len(self))
        with naming(self.path), parsing("readable"):
            return self._read(start, max(start, stop))


def open_rows(path: PathLike, *, key: str | None = None, prefer: str | None = "train") -> RowSource | None:
    """Open a .npy, HDF5 or Parquet file of any size without reading its rows.

    Parameters
    ----------
    path : path
    key, prefer : str, optional
        As for `read`.

    Returns
    -------
    RowSource or None
        None for other formats, and for arrays that are not dense real numbers.
    """
    path = Path(path)
    form = format_of(path)
    if form not in ("npy", "hdf5", "parquet") or is_gzipped(path) or path.is_dir():
        return None
    path.open("rb").close()  # for Python's own errors about missing files
    with naming(path), parsing(arrays.KINDS.get(form, parquet.KIND)):
        if form == "hdf5":
            return _open_hdf5(path, key, prefer)
        require_no_key(key)
        return _open_npy(path) if form == "npy" else _open_parquet(path)


def _array_source(path: Path, stored: Any) -> RowSource | None:
    if stored.dtype.kind not in "buif":
        return None
    rows = Flattening.of(stored.shape)

    def read(start: int, stop: int) -> np.ndarray:
        block = stored[start:stop]
        # Copying makes the reading thread, not the training one, wait for the disk.
        return rows.apply(np.array(block, order="C") if isinstance(block, np.memmap) else block)

    nbytes = rows.shape[0] * rows.shape[1] * stored.dtype.itemsize
    return RowSource(path, rows.shape, nbytes, read, image_shape=rows.image_shape)


def _open_npy(path: Path) -> RowSource | None:
    with path.open("rb") as file:
        header = arrays.npy_header(file)
        return _array_source(path, np.memmap(path, header.dtype, "r", file.tell(), header.shape, header.order))


def _open_hdf5(path: Path, key: str | None, prefer: str | None) -> RowSource | None:
    items = hdf5_items(library_for("hdf5").File(path, "r"))  # the file closes with its last data set
    key = choose_key(items, key, prefer, "array")
    dataset = items[key]
    if "MATLAB_class" in dataset.attrs or (source := _array_source(path, dataset)) is None:
        return None
    require_own_storage(dataset)
    source.key = key
    if dataset.chunks and dataset.chunks[0] > 1:
        source.edges = np.arange(0, len(source), dataset.chunks[0])
    return source


def _open_parquet(path: Path) -> RowSource:
    library = library_for("parquet")
    with library.ParquetFile(path) as file:
        names, nbytes, metadata = parquet.data_columns(file), parquet.loaded_size(file), file.metadata
        empty = file.schema_arrow.empty_table().select(names)
    bounds = np.cumsum([0, *(metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))])
    batch_size = max(1, _BATCH_BYTES * metadata.num_rows // nbytes)

    def read(start: int, stop: int) -> Any:
        groups = np.flatnonzero((bounds[:-1] < stop) & (bounds[1:] > start)).tolist()
        if start == stop:
            return parquet.to_frame(empty)
        position, batches = int(bounds[groups[0]]), []
        # One row group may itself be larger than memory, so it is decoded in batches.
        with library.ParquetFile(path, metadata=metadata, buffer_size=2**16, pre_buffer=False) as file:
            for batch in file.iter_batches(batch_size, groups, use_threads=False):
                if position + len(batch) > start:
                    batches.append(batch[max(start - position, 0) : stop - position])
                if (position := position + len(batch)) >= stop:
                    break
        return parquet.to_frame(type(empty).from_batches(batches).select(names))

    return RowSource(path, (metadata.num_rows, len(names)), nbytes, read, edges=np.unique(bounds)[:-1])
