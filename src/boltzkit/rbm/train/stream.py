"""Training on data larger than memory: loads of many small blocks, shuffled, and read ahead.

A source is anything with `shape`, `nbytes` and `source[start:stop]`: a memory map, an HDF5 data set, or
what `boltzkit.io.open_rows` gives.
"""

import itertools
import math
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.compute.random import generator
from boltzkit.rbm.data.choose import MOST_LABELS
from boltzkit.rbm.data.encoding import Encoding
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.data.table import Table
from boltzkit.rbm.train.feed import Batches, updates_an_epoch

LOAD_BYTES = 2**26
_BLOCKS_A_LOAD = 1024  # so that a load of a file sorted by class has each class in its share
_LOADS_THAT_FIT_IN_MEMORY = 4
_MOST_ROWS_A_LOAD = 1_000_000


def is_source(X: Any) -> bool:
    is_lazy = hasattr(X, "edges") or hasattr(X, "read_direct")
    return isinstance(X, np.memmap) or (is_lazy and not isinstance(X, pd.DataFrame))


def is_large(source: Any) -> bool:
    return len(source.shape) == 2 and source.nbytes > _LOADS_THAT_FIT_IN_MEMORY * LOAD_BYTES


def _rows_a_load(source: Any) -> int:
    return int(np.clip(LOAD_BYTES * source.shape[0] // source.nbytes, 1, _MOST_ROWS_A_LOAD))


def pieces_of(source: Any) -> Iterator[Any]:
    """The whole source in order, cut where that is cheap."""
    cuts, edges = np.arange(0, source.shape[0], _rows_a_load(source)), getattr(source, "edges", None)
    if edges is not None and len(edges) >= len(cuts) / _LOADS_THAT_FIT_IN_MEMORY:
        cuts = np.unique(edges[np.searchsorted(edges, cuts, side="right") - 1])
    return (source[start:stop] for start, stop in itertools.pairwise([*cuts.tolist(), source.shape[0]]))


def take(piece: Any, rows: np.ndarray) -> Any:
    return piece.iloc[rows] if isinstance(piece, pd.DataFrame) else piece[rows]


def joined(parts: list[Any]) -> Any:
    return pd.concat(parts, ignore_index=True) if isinstance(parts[0], pd.DataFrame) else np.concatenate(parts)


def survey(source: Any, visible: Any, key: int) -> tuple[Any, Any]:
    """In one pass: a random sample of the rows, and the same with rows for every label and extreme value."""
    share, random = _rows_a_load(source) / source.shape[0], generator(key, "survey")
    sample, witnesses, record = [], [], _Record(source.shape[1], visible)
    for piece in pieces_of(source):
        sample.append(take(piece, np.flatnonzero(random.random(len(piece)) < share)))
        witnesses.append(take(piece, record.news(Table(piece))))
    return joined(sample), joined(sample + witnesses)


class _Record:
    """The extremes and the labels met so far."""

    def __init__(self, n_columns: int, visible: Any) -> None:
        self.visible, self.labels = visible, [set[Any]() for _ in range(n_columns)]
        self.low, self.high = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)

    def news(self, table: Table) -> np.ndarray:
        """The rows that show something new."""
        rows: list[int] = []
        kinds = self.visible if isinstance(self.visible, Mapping) else {}
        labelled = np.array([kinds.get(table.name(at), self.visible) == "categorical" for at in range(table.n_columns)])
        changed = np.ones(table.n_columns, bool)
        if table.matrix is not None:
            changed = (np.fmin.reduce(table.matrix) < self.low) | (np.fmax.reduce(table.matrix) > self.high)
        for column in np.flatnonzero(changed | labelled).tolist():
            values = table.column(column)
            if labelled[column] or values.dtype == object:
                firsts = pd.Series(values).dropna().drop_duplicates()
                firsts = firsts[~firsts.isin(self.labels[column])].head(MOST_LABELS + 1 - len(self.labels[column]))
                self.labels[column].update(firsts)
                rows += firsts.index.tolist()
            elif not np.isnan(values).all():
                rows += (ends := [int(np.nanargmin(values)), int(np.nanargmax(values))])
                self.low[column] = min(self.low[column], values[ends[0]])
                self.high[column] = max(self.high[column], values[ends[1]])
        return np.unique(rows).astype(int)


class Stream:
    """A feed. A source that cannot be read in small blocks is first copied, as numbers, to a temporary file."""

    def __init__(self, source: Any, encoding: Encoding, owner: str) -> None:
        self.n_draws, self.encoding, self.owner = source.shape[0], encoding, owner
        self.spooled: Rows | None = None
        edges = getattr(source, "edges", None)
        has_large_blocks = edges is not None and self.n_draws / len(edges) > 4 * _rows_a_load(source) / _BLOCKS_A_LOAD
        if has_large_blocks or isinstance(source[0:1], pd.DataFrame):
            source = self._spool(source)
        self.source, self.reader = source, ThreadPoolExecutor(1, "boltzkit-reader")
        self.ahead: tuple[tuple[int, ...], Future[Batches]] | None = None

    def _encode(self, piece: Any) -> Rows:
        return self.encoding.encode(self.encoding.read(piece, self.owner))

    def _spool(self, source: Any) -> np.memmap:
        encoding, has_gaps = self.encoding, False
        with tempfile.TemporaryFile() as file:
            dtype: type = np.float64 if encoding.bins or not encoding.layer.is_discrete else np.float32
            dtype = np.uint8 if (first := self._encode(source[0:1]).values.dtype) in (bool, np.uint8) else dtype
            for rows in map(self._encode, pieces_of(source)):
                if dtype is np.uint8 and rows.values.dtype != first:  # gaps have turned up
                    raise ValueError("The file's whole numbers have gaps in places. Store them as floats to stream it.")
                file.write(np.ascontiguousarray(rows.values, dtype).data)
                has_gaps |= rows.has_gaps
                self.spooled = replace(rows, values=None, has_gaps=has_gaps)
            file.flush()
            return np.memmap(file, dtype, "r", shape=source.shape)

    def runs(self, key: int, epoch: int, n_epochs: int, batch_size: int, first: int, length: int) -> Iterator[Batches]:
        for now in range(epoch, epoch + n_epochs):
            loads = self._loads(key, now, batch_size)
            for number, blocks in enumerate(loads):
                size = updates_an_epoch(int(np.ptp(blocks, axis=1).sum()), batch_size)
                if first < size:
                    following = (now, number + 1) if number + 1 < len(loads) else (now + 1, 0)
                    yield from self._take((key, now, number, batch_size), (key, *following, batch_size)).runs(
                        first, length
                    )
                first = max(0, first - size)

    def _loads(self, key: int, epoch: int, batch_size: int) -> list[np.ndarray]:
        """Each load's blocks, as starts and stops. It takes them from all along the file, and whole batches."""
        rows_a_load = max(_rows_a_load(self.source), batch_size)
        block = max(1, rows_a_load // _BLOCKS_A_LOAD)
        multiple = batch_size // math.gcd(block, batch_size)
        count = max(multiple, rows_a_load // block // multiple * multiple)
        n_blocks, n_loads = self.n_draws // block, math.ceil(self.n_draws / block / count)
        numbers = np.arange(n_blocks)
        # Each stretch of neighbouring blocks is dealt out to different loads, in random order.
        dealt = np.lexsort((generator(key, "blocks", epoch).random(n_blocks), numbers // n_loads))
        starts = np.r_[dealt[np.argsort(numbers % n_loads, kind="stable")], n_blocks] * block
        blocks = np.c_[starts, np.minimum(starts + block, self.n_draws)]
        return [part for part in np.split(blocks, range(count, len(blocks), count)) if np.ptp(part, axis=1).any()]

    def _take(self, wanted: tuple[int, ...], following: tuple[int, ...]) -> Batches:
        batches = self.ahead[1].result() if self.ahead and self.ahead[0] == wanted else self._read(*wanted)
        self.ahead = following, self.reader.submit(self._read, *following)
        return batches

    def _read(self, key: int, epoch: int, number: int, batch_size: int) -> Batches:
        blocks = np.sort(self._loads(key, epoch, batch_size)[number], axis=0).tolist()
        edges = np.cumsum([0, *(stop - start for start, stop in blocks)]).tolist()
        values = np.empty((edges[-1], self.source.shape[1]), self.source[0:1].dtype)
        for (start, stop), at in zip(blocks, edges, strict=False):  # one at a time, while each is in cache
            values[at : at + stop - start] = self.source[start:stop]
        rows = replace(self.spooled, values=values) if self.spooled is not None else self._encode(values)
        return Batches.of(rows, generator(key, "load", epoch, number).permutation(len(values)), batch_size)
