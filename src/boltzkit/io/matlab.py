"""Lists and loads the arrays of .mat files."""

import contextlib
import functools
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from boltzkit.io import limits
from boltzkit.io.csr import checked_csr
from boltzkit.io.errors import Refusal
from boltzkit.io.hdf5 import MATLAB_TYPES, open_hdf5
from boltzkit.io.keys import Loaders

_MATRIX, _COMPLEX = 14, 0x800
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
        flags = pair_at(position - 8)[0] if kind == _MATRIX else 0
        n_parts = _PARTS.get(flags & 0xFF, 0)
        for _ in range(n_parts and n_parts + bool(flags & _COMPLEX)):
            kind, size = pair_at(position)
            position += 8 if kind >> 16 else 8 + size + -size % 8  # small elements lie inside their tag
            if kind & 0xFFFF not in _ELEMENTS or position > start:
                raise Refusal("It is damaged: a variable's parts do not fit together.")
