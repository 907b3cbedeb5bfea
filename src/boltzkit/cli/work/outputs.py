"""Writes the commands' results."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boltzkit import io
from boltzkit.cli.common import require_free, say
from boltzkit.cli.work.inputs import Input
from boltzkit.io.errors import counted
from boltzkit.io.formats import format_of, is_gzipped
from boltzkit.io.spelling import Copied
from boltzkit.io.writing import draft_of

_SHEETS = ("csv", "tsv", "txt", "xlsx")
_TABLES = (*_SHEETS, "parquet", "jsonl")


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
    data, names = found.data, found.data.row_names
    if is_table(path) and data.kind == "table" and data.has_header and not found.is_streamed:
        spare = data.unused().reset_index(drop=True).drop(columns=results.columns, errors="ignore")
        if format_of(path) in _SHEETS:
            if names:
                spare.insert(0, "", names)
            spare, names = _marked_as_copied(spare, spare.columns), None
        results = pd.concat([spare, results], axis=1)
    io.write(path, results, row_names=names)


def _marked_as_copied(table: pd.DataFrame, names: Any) -> pd.DataFrame:
    """So that the writer escapes little of their text, and puts no NA in their empty cells."""
    for name in names:
        if (column := table[name]).dtype.kind == "O" or column.isna().all():
            cells = column.astype(object).where(column.notna(), "").tolist()
            table[name] = pd.Series([Copied(x) if isinstance(x, str) else x for x in cells], table.index, object)
    return table


def is_copy_of(source: Path, path: Path) -> bool:
    """Whether two names say the same format, gzip apart. Excel opens macros only under their own suffix."""
    suffixes = {Path(each.name.lower().removesuffix(".gz")).suffix for each in (source, path)}
    form = format_of(source)
    if is_gzipped(path) and form in ("xlsx", "parquet", "npz", "mat", "hdf5"):
        return False
    return form == format_of(path) and (len(suffixes) == 1 or not (form is None or ".xlsm" in suffixes))


def write_filled(path: Path, filled: Any, found: Input, image_shape: tuple[int, ...] | None) -> int:
    """Write the file's rows with their gaps filled, and count those gaps."""
    data, filled = found.data, _unprepared(filled, found)
    if not (data.write_back and is_copy_of(found.path, path)):
        table = data.as_in_file(filled, verbatim=is_table(path))
        if format_of(path) in _SHEETS and table is not filled:
            table = _marked_as_copied(table, data.unused().columns)
        order = found.schema.order_of(path) if found.schema else "C"
        io.write(path, table, image_shape=image_shape, row_names=data.row_names, header=data.has_header, order=order)
        return _count_gaps(data.values) - _count_gaps(filled)
    fills = data.fills(filled)
    if n_left := _count_gaps(data.values) - _count_gaps(filled) - len(fills.rows):
        say(f"Left {counted(n_left, 'gap')} unfilled, to keep the formulas there.")
    with draft_of(path) as draft:
        data.write_back(draft, fills)
        if is_gzipped(path) != is_gzipped(found.path):
            content = draft.read_bytes()
            draft.write_bytes(gzip.compress(content, 6, mtime=0) if is_gzipped(path) else gzip.decompress(content))
    return len(fills.rows)


def _count_gaps(values: Any) -> int:
    return int(np.sum(np.asarray(pd.isna(values.data if sparse.issparse(values) else values))))


def _unprepared(filled: Any, found: Input) -> Any:
    """Undo `found.prepared` on a table whose gaps were filled."""
    values = found.data.values
    if isinstance(filled, pd.DataFrame) and found.schema:
        filled = filled[list(found.schema.like)]
    if found.pixel_scale == 1:
        return filled
    guesses = np.rint(np.asarray(filled) * found.pixel_scale)
    if isinstance(values, pd.DataFrame):  # known cells are taken from the file, so that no rounding touches them
        return values.mask(values.isna(), guesses)
    return np.where(pd.isna(values), guesses, values).astype(values.dtype)


def image_shape_of(model: Any) -> tuple[int, ...] | None:
    return tuple(shape) if (shape := model.notes_.get("image_shape")) else None
