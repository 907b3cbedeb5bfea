"""What readers return."""

import functools
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boltzkit.compute.arrays import dense
from boltzkit.io.errors import Refusal, counted

Like = Mapping[Any, Sequence[Any] | None]


class Fills(NamedTuple):
    """New values for some cells. Rows and columns count as in the reader's own values, before `like` picks any."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


WriteBack = Callable[[Path, Fills], None]
"""Writes a copy of the file that was read, in which only the given cells differ."""


def writer_of_copies(path: Path, fill: Callable[[Path, Path, Fills], None]) -> WriteBack:
    """`fill(path, draft, fills)` reads the file again, so that its content need not stay in memory."""
    return functools.partial(_write_copy, path.absolute(), _version(path), fill)


def _write_copy(path: Path, version: Any, fill: Callable[[Path, Path, Fills], None], draft: Path, fills: Fills) -> None:
    if _version(path) != version:
        raise Refusal(f"{path.name} has changed since it was read.")
    if len(fills.rows):
        fill(path, draft, fills)
    else:
        shutil.copyfile(path, draft)


def _version(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Hints:
    """What the caller knows about a table; `read` describes each."""

    like: Like | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    labels: Collection[Any] = ()
    encoding: str | None = None


@dataclass
class Data:
    """The rows of a file, and how they were read.

    Attributes
    ----------
    values : 2-D ndarray, CSR matrix or DataFrame
        One sample a row. Images are flattened.
    kind : {"table", "array", "images", "sequences"}
    key : str or None
        The array, sheet or subfolder that was read.
    image_shape : (height, width), (height, width, 3) or None
    row_names : list of str or None
        Names of sequences or image files, or a table's unnamed first column.
    has_header : bool
        Whether the file names its columns.
    notes : list of str
        What was skipped or interpreted.
    write_back : callable or None
        Given a path and `Fills`, writes a copy of the file in which only those cells differ.
    """

    values: Any
    kind: str
    key: str | None = None
    image_shape: tuple[int, ...] | None = None
    row_names: list[str] | None = None
    has_header: bool = False
    notes: list[str] = field(default_factory=list)
    source: str = ""
    write_back: WriteBack | None = field(default=None, repr=False)
    _whole: pd.DataFrame | None = field(default=None, repr=False)
    _places: Sequence[int] = field(default=(), repr=False)
    _written: Mapping[int, Any] = field(default_factory=dict, repr=False)
    """Unused columns that reading would alter, as the file has them. Counted as in `Fills`."""
    _formulas: Collection[tuple[int, int]] = field(default=(), repr=False)
    """The rows and columns of gaps that a formula yields, and that filling would destroy."""

    @property
    def description(self) -> str:
        """One line that says what was read."""
        return "; ".join([describe(self.source, self.key, self.values.shape, self.image_shape), *self.notes])

    def as_in_file(self, values: Any, *, verbatim: bool = False) -> Any:
        """Give a changed copy of `values` the file's own column names and order, and its unused columns.

        Parameters
        ----------
        values : array or DataFrame
            Of the shape of `self.values`.
        verbatim : bool
            Give the unused columns as `unused` does.

        Returns
        -------
        array or DataFrame
        """
        if self._whole is None:
            return values
        changed = pd.DataFrame(values).set_axis(self._places, axis=1).set_axis(self._whole.index)
        merged = pd.concat([changed, self._unused(verbatim)], axis=1)
        return merged.sort_index(axis=1).set_axis(self._whole.columns, axis=1)

    def unused(self) -> pd.DataFrame:
        """The columns that `like` left out, uninterpreted: text such as 1.10, +44 or NA stays that text.

        Returns
        -------
        DataFrame
        """
        if self._whole is None:
            return pd.DataFrame(index=range(self.values.shape[0]))
        return self._unused(True).set_axis(self._whole.columns.delete(list(self._places)), axis=1)

    def _unused(self, verbatim: bool) -> pd.DataFrame:
        assert self._whole is not None
        unused = self._whole.set_axis(range(self._whole.shape[1]), axis=1).drop(columns=self._places)
        for at in unused.columns.intersection(list(self._written)) if verbatim else ():
            unused[at] = pd.Series(self._written[at], unused.index, object)
        return unused

    def fills(self, filled: Any) -> Fills:
        """What a completed copy of `values` has in its gaps, for `write_back`. A formula is not a gap.

        Parameters
        ----------
        filled : array or DataFrame
            Of the shape of `self.values`.

        Returns
        -------
        Fills
        """
        gaps = np.asarray(pd.isna(dense(self.values))) & np.asarray(pd.notna(filled))
        rows, columns = np.nonzero(gaps)
        if isinstance(filled, pd.DataFrame):
            changed, among = np.unique(columns, return_inverse=True)
            values = filled.iloc[:, changed].astype(object).to_numpy()[rows, among]
        else:
            values = filled[rows, columns]
        columns = columns if self._whole is None else np.asarray(self._places)[columns]
        cells = zip(rows.tolist(), columns.tolist(), strict=True)
        free = [cell not in self._formulas for cell in cells] if self._formulas else slice(None)
        return Fills(rows[free], columns[free], values[free])


def describe(source: str, key: str | None, shape: tuple[int, ...], image_shape: tuple[int, ...] | None) -> str:
    where = source if key is None else f"{source}, key {key!r}"
    pictures = f" (images of {' x '.join(map(str, image_shape))})" if image_shape else ""
    return f"{where}: {counted(shape[0], 'row')}, {counted(shape[1], 'column')}{pictures}"
