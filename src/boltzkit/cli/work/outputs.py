"""Writes the commands' results."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boltzkit import io
from boltzkit.cli.common import require_free
from boltzkit.cli.work.inputs import Input
from boltzkit.io.formats import format_of, is_gzipped

_TABLES = ("csv", "tsv", "txt", "xlsx", "parquet")
_MARK = np.dtype(np.complex64)  # no column that was read has it


def require_output(path: Path, force: bool) -> None:
    io.require_writable(path)
    require_free(path, force)


def require_for_results(path: Path, force: bool) -> None:
    require_output(path, force)
    if format_of(path) in ("fasta", "png"):
        raise ValueError(f"Cannot write numbers to {path}: choose a table or an array, such as .csv or .npy.")


def is_table(path: Path) -> bool:
    """Whether the format holds text beside numbers."""
    return format_of(path) in _TABLES


def numbered(path: Path, count: int) -> list[Path]:
    """filled.csv.gz gives filled-1.csv.gz, filled-2.csv.gz and so on."""
    ending = "".join(path.suffixes[-2:]) if is_gzipped(path) else path.suffix
    names = (f"{path.name.removesuffix(ending)}-{number}{ending}" for number in range(1, count + 1))
    return [path] if count == 1 else [path.with_name(name) for name in names]


def write_results(path: Path, results: pd.DataFrame, found: Input) -> None:
    """A table also gets the rows' names and the file's columns that the model does not use, to join on."""
    data = found.data
    if is_table(path) and data.kind == "table" and data.has_header and not found.is_streamed:
        marked = data.as_in_file(pd.DataFrame(np.zeros(data.values.shape, _MARK)))
        spare = marked.loc[:, (marked.dtypes != _MARK) & ~marked.columns.isin(results.columns)]
        results = pd.concat([spare.reset_index(drop=True), results], axis=1)
    io.write(path, results, row_names=data.row_names)


def as_in_file(filled: Any, found: Input) -> Any:
    """Undo `found.prepared` on a table whose gaps were filled."""
    values = found.data.values
    if isinstance(filled, pd.DataFrame) and found.schema:
        filled = filled[list(found.schema.like)]
    if found.pixel_scale != 1:  # known cells are taken from the file, so that no rounding touches them
        guesses = np.rint(np.asarray(filled) * found.pixel_scale)
        if isinstance(values, pd.DataFrame):
            filled = values.mask(values.isna(), guesses)
        else:
            filled = np.where(pd.isna(values), guesses, values).astype(values.dtype)
    return found.data.as_in_file(filled)


def image_shape_of(model: Any) -> tuple[int, ...] | None:
    return tuple(shape) if (shape := model.notes_.get("image_shape")) else None
