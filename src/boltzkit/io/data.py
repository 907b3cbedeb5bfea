"""What readers return."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boltzkit.io.errors import counted

Like = Mapping[Any, Sequence[Any] | None]


class Fills(NamedTuple):
    """New values for some cells. Rows and columns count as in the reader's own values, before `like` picks any."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


WriteBack = Callable[[Path, Fills], None]
"""Writes a copy of the file that was read, in which only the given cells differ."""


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

    @property
    def description(self) -> str:
        """One line that says what was read."""
        return "; ".join([describe(self.source, self.key, self.values.shape, self.image_shape), *self.notes])

    def as_in_file(self, values: Any) -> Any:
        """Give a changed copy of `values` the file's own column names and order, and its unused columns."""
        if self._whole is None:
            return values
        whole = self._whole.set_axis(range(self._whole.shape[1]), axis=1)
        changed = pd.DataFrame(values).set_axis(self._places, axis=1).set_axis(whole.index)
        merged = pd.concat([changed, whole.drop(columns=self._places)], axis=1)
        return merged.sort_index(axis=1).set_axis(self._whole.columns, axis=1)


def describe(source: str, key: str | None, shape: tuple[int, ...], image_shape: tuple[int, ...] | None) -> str:
    where = source if key is None else f"{source}, key {key!r}"
    pictures = f" (images of {' x '.join(map(str, image_shape))})" if image_shape else ""
    return f"{where}: {counted(shape[0], 'row')}, {counted(shape[1], 'column')}{pictures}"
