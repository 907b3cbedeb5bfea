"""Lists, loads and replaces the arrays of .mat files."""

import contextlib
import functools
import io
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from boltzkit.io import limits
from boltzkit.io.csr import checked_csr
from boltzkit.io.errors import Refusal
from boltzkit.io.hdf5 import MATLAB_TYPES, copy_hdf5, open_hdf5
from boltzkit.io.keys import Loaders

_MATRIX, _COMPRESSED, _COMPLEX = 14, 15, 0x800
_HEADER_BYTES, _OBJECTS_OFFSET = 128, 116
_ELEMENTS = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16}
_PARTS = {5: 5} | dict.fromkeys(range(6, 16), 3)  # by class: shape, name, two indices if sparse, values


@contextlib.contextmanager
def open_mat(path: Path) -> Iterator[Loaders]:
    from scipy.io import matlab

    def variable(name: str, shape: tuple[int, ...], kind: str) -> Any:
        if kind == "sparse" or (kind == "logical" and len(shape) == 2):  # sparse logical matrices are called either
            limits.check_sparse(shape)
        else:
            limits.check_array(shape, MATLAB_TYPES[kind])
        values = matlab.loadmat(file, variable_names=[name], spmatrix=False)[name]
        if not isinstance(values, np.ndarray):
            return checked_csr(values)
        # MATLAB stores whole doubles as small integers. SciPy's mat_dtype option would drop imaginary parts.
        return values.astype(float) if kind == "double" and values.dtype.kind in "ui" else values

    with path.open("rb") as file:
        if (version := matlab.matfile_version(file)[0]) == 2:
            with open_hdf5(path) as loaders:
                yield loaders
        else:
            if version == 1:
                _check_mat_tags(file)
            found = (entry for entry in matlab.whosmat(file) if entry[2] in (*MATLAB_TYPES, "sparse"))
            yield {entry[0]: functools.partial(variable, *entry) for entry in found if not entry[0].startswith("__")}


def copy_mat(source: Path, draft: Path, key: str, values: Any) -> None:
    """With `values` as the variable `key`. The others are copied as bytes, since SciPy would alter some."""
    from scipy.io import matlab

    with source.open("rb") as file:
        if (version := matlab.matfile_version(file)[0]) == 2:
            return copy_hdf5(source, draft, key, values)
        header = file.read(_HEADER_BYTES)
        with draft.open("wb") as copy:
            if version == 0:  # which has only matrices of numbers and text
                return matlab.savemat(copy, matlab.loadmat(file, spmatrix=False) | {key: values}, format="4")
            if header[-2:] != np.uint16(0x4D49).tobytes():
                raise Refusal("The .mat file has another byte order than this machine. Write another format.")
            copy.write(header)
            objects_at = None
            for name, variable in matlab.varmats_from_mat(file):
                if name == key:
                    packed = int.from_bytes(variable.getvalue()[_HEADER_BYTES:][:4], sys.byteorder) == _COMPRESSED
                    matlab.savemat(variable := io.BytesIO(), {key: values}, do_compression=packed)
                objects_at = objects_at if name else copy.tell()
                copy.write(variable.getbuffer()[_HEADER_BYTES:])
            if objects_at:  # the header points to a nameless variable, which holds the content of tables and the like
                copy.seek(_OBJECTS_OFFSET)
                copy.write(objects_at.to_bytes(8, sys.byteorder))


def _check_mat_tags(file: IO[bytes]) -> None:
    """SciPy crashes on an unknown type of element. Compressed variables have a checksum; this guards the others."""
    file.seek(126)
    pair = struct.Struct("<II" if file.read(2) == b"IM" else ">II")

    def pair_at(position: int) -> tuple[int, ...]:
        file.seek(position)
        return pair.unpack(file.read(8))

    start, length = _HEADER_BYTES, file.seek(0, os.SEEK_END)
    while start < length:
        kind, size = pair_at(start)
        position, start = start + 24, start + 8 + size
        flags = pair_at(position - 8)[0] if kind == _MATRIX else 0
        n_parts = _PARTS.get(flags & 0xFF, 0)
        for _ in range(n_parts and n_parts + bool(flags & _COMPLEX)):
            kind, size = pair_at(position)
            position += 8 if kind >> 16 else 8 + size + -size % 8  # small elements lie inside their tag
            if kind & 0xFFFF not in _ELEMENTS or position > start:
                raise Refusal("It is damaged: a variable's parts do not fit together.")
