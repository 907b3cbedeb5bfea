"""Writes the commands' results."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boltzkit import io
from boltzkit.cli.common import require_free
from boltzkit.cli.work.inputs import Input
from boltzkit.io.formats import format_of

_TABLES = ("csv", "tsv", "txt", "xlsx", "parquet")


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


def write_results(path: Path, results: pd.DataFrame, found: Input) -> None:
    """A table also gets the rows' names and the file's columns that the model does not use, to join on."""
    data = found.data
    if is_table(path) and data.kind == "table" and data.has_header and not found.is_streamed:
        is_modelled = pd.DataFrame(np.ones((found.n_rows, data.values.shape[1]), bool))
        marked = data.as_in_file(is_modelled.astype(pd.CategoricalDtype([True])))
        spare = marked.loc[:, [dtype != pd.CategoricalDtype([True]) for dtype in marked.dtypes]].reset_index(drop=True)
        results = pd.concat([spare.loc[:, ~spare.columns.isin(results.columns)], results], axis=1)
    io.write(path, results, row_names=data.row_names)


def image_shape_of(model: Any) -> tuple[int, ...] | None:
    return tuple(shape) if (shape := model.notes_.get("image_shape")) else None
