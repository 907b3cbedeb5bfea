"""A table's cells in Arrow arrays: all text, so that nothing is interpreted unseen."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from boltzkit.io import spelling

BATCH_CELLS = 500_000
_LARGEST_BLOCK = 2**30


class Grid(ABC):
    width: int
    n_rows: int
    """Lowering it drops the last rows."""

    @abstractmethod
    def row(self, at: int) -> list[str]: ...

    @abstractmethod
    def joined(self, places: Sequence[int]) -> pa.ChunkedArray:
        """These columns end to end, since one call for all is far quicker than one for each."""

    def column(self, at: int) -> list[str]:
        return list(self.joined([at]).to_pylist())

    def batches(self, places: Sequence[int]) -> Iterator[Sequence[int]]:
        """So that few cells are copied at a time."""
        step = 1 + BATCH_CELLS // self.n_rows
        return (places[start : start + step] for start in range(0, len(places), step))

    def has(self, at: int, ending: str) -> bool:
        """Whether a cell of the column ends with this text."""
        return bool(pc.any(pc.ends_with(self.joined([at]), ending)).as_py())

    def equal(self, text: str) -> np.ndarray:
        """For each column and row, whether its cell is this text."""
        cells = (pc.ascii_trim_whitespace(self.joined(places)) for places in self.batches(range(self.width)))
        return np.concatenate([pc.equal(batch, text).to_numpy() for batch in cells]).reshape(self.width, -1)

    def blank_rows(self) -> set[int]:
        for cells in (self.joined([at]) for at in (0, self.width - 1)):  # most tables need no closer look
            if pc.min(pc.binary_length(cells)).as_py() and not pc.any(pc.ascii_is_space(cells)).as_py():
                return set()
        return set(np.flatnonzero(self.equal("").all(0)).tolist())


class ParsedGrid(Grid):
    """Split by pyarrow, which skips empty lines and raises `ArrowInvalid` for rows of another width."""

    def __init__(self, text: memoryview, separator: str, width: int, longest_row: int, has_quotes: bool) -> None:
        names = list(map(str, range(width)))
        block = min(max(2**20, 1000 * longest_row), _LARGEST_BLOCK)  # each block costs kilobytes a column
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        self._columns, self.width, self.n_rows = table.columns, width, len(table)

    def row(self, at: int) -> list[str]:
        return [column[at].as_py() for column in self._columns]

    def joined(self, places: Sequence[int]) -> pa.ChunkedArray:
        return pa.chunked_array([chunk for at in places for chunk in self._columns[at][: self.n_rows].chunks])


class GatheredGrid(Grid):
    """From rows that are split already. It costs nothing for each column."""

    def __init__(self, rows: Iterator[list[str]], width: int) -> None:
        batches = iter(lambda: list(chain.from_iterable(islice(rows, 1 + BATCH_CELLS // width))), [])
        self._cells = pa.concat_arrays([pa.array(batch, pa.large_string()) for batch in batches])
        self.width, self.n_rows = width, len(self._cells) // width

    def row(self, at: int) -> list[str]:
        return list(self._cells.slice(at * self.width, self.width).to_pylist())

    def joined(self, places: Sequence[int]) -> pa.ChunkedArray:
        return pa.chunked_array([self._cells.take(np.add.outer(places, self.width * np.arange(self.n_rows)).ravel())])


class BitGrid(Grid):
    """Single digits 0 and 1 need no splitting, as each lies at a known place in its line."""

    def __init__(self, bits: np.ndarray) -> None:
        self.bits, (self.n_rows, self.width) = bits, bits.shape

    @classmethod
    def of(cls, text: memoryview, separator: str, width: int) -> Self | None:
        if len(text) % (2 * width):
            return None
        lines = np.frombuffer(text, np.uint8).reshape(-1, 2 * width)
        ends = np.frombuffer((separator * (width - 1) + "\n").encode(), np.uint8)
        bits = lines[:, ::2] - np.uint8(ord("0"))
        return cls(bits) if bits.max() <= 1 and (lines[:, 1::2] == ends).all() else None

    def row(self, at: int) -> list[str]:
        return list(map(str, self.bits[at].tolist()))

    def joined(self, places: Sequence[int]) -> pa.ChunkedArray:
        return pa.chunked_array([pa.array(["0", "1"]).take(self.bits[: self.n_rows, places].T.ravel())])


def distinct(cells: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The different cells, tidied, and each cell's place among them."""
    encoded = cells.dictionary_encode()
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
    return list(map(spelling.tidy, encoded.chunks[-1].dictionary.to_pylist())), codes
