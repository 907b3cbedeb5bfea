"""Sets rows aside to judge a model on."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.cli.work.inputs import Input
from boltzkit.cli.work.labels import unseen_labels
from boltzkit.compute.random import generator
from boltzkit.rbm.data.choose import fit_encoding
from boltzkit.rbm.data.encoding import Encoding
from boltzkit.rbm.data.table import Table
from boltzkit.rbm.train import stream
from boltzkit.rbm.train.stream import take

DEFAULT_SHARE, _MOST_BY_DEFAULT, _LEAST_BY_DEFAULT = 0.1, 2000, 10


class WithoutRows:
    """A row source less some of its rows. It keeps those as they go by, since seeking each would be slow."""

    def __init__(self, source: Any, hidden: np.ndarray, prepare: Callable[[Any], Any]) -> None:
        self.source, self.hidden, self.prepare = source, hidden, prepare
        self.shape = (source.shape[0] - len(hidden), source.shape[1])
        raw = source[0:1]
        self.nbytes = source.nbytes * (prepare(raw).itemsize // raw.itemsize if isinstance(raw, np.ndarray) else 1)
        self.edges = source.edges
        if self.edges is not None:
            self.edges = np.unique(self.edges - np.searchsorted(hidden, self.edges))
            self.edges = self.edges[self.edges < self.shape[0]]
        self._shown_before, self._seen = hidden - np.arange(len(hidden)), dict[int, Any]()

    def __getitem__(self, rows: slice) -> Any:
        start, stop = (self._place(at) for at in rows.indices(self.shape[0])[:2])
        piece = self.prepare(self.source[start:stop])
        inside = self.hidden[slice(*np.searchsorted(self.hidden, [start, stop]))]
        for row in inside.tolist():
            if row not in self._seen:
                self._seen[row] = take(piece, np.array([row - start]))
        return take(piece, np.delete(np.arange(stop - start), inside - start)) if len(inside) else piece

    def _place(self, at: int) -> int:
        """The file's row at which a piece starts, hidden rows before it included."""
        return self.source.shape[0] if at == self.shape[0] else at + int(np.searchsorted(self._shown_before, at))

    def hidden_rows(self) -> Any:
        """Known once every piece has been read."""
        return stream.joined([self._seen[row] for row in self.hidden.tolist()])


def draw_rows(found: Input, share: float | None, seed: int) -> np.ndarray:
    """The numbers of the rows to hold out, in order."""
    count = int(found.n_rows * (DEFAULT_SHARE if share is None else share))
    if share is None:
        count = min(count, _MOST_BY_DEFAULT) if count >= _LEAST_BY_DEFAULT else 0
    # Alignments repeat sequences, and a copy of a training row is no test.
    pool: Any = np.flatnonzero(~found.data.values.duplicated(keep=False)) if found.data.kind == "sequences" else None
    size = found.n_rows if pool is None else len(pool)
    rows = np.sort(generator(seed, "hold out").choice(size, min(count, size if pool is None else size // 2), False))
    return rows if pool is None else pool[rows]


def split(found: Input, held: np.ndarray) -> tuple[Any, Callable[[], Any]]:
    """The training rows, and a function that gives the held ones."""
    if found.is_streamed:
        rest = WithoutRows(found.data.values, held, found.prepared)
        return rest, rest.hidden_rows
    values = found.prepared(found.data.values)
    return take(values, np.delete(np.arange(found.n_rows), held)) if len(held) else values, lambda: take(values, held)


def settle(found: Input, held: np.ndarray, visible: Any, seed: int) -> tuple[np.ndarray, Encoding]:
    """Give back to training each held row that the model could not read. Also return the columns' encoding."""
    while True:
        rest, held_rows = split(found, held)
        rest = stream.survey(rest, visible, seed)[1] if found.is_streamed else rest
        with warnings.catch_warnings(action="ignore"):  # `fit` gives the same ones
            encoding = fit_encoding(Table(rest), visible, whiten=False)
        if not len(held) or not (strange := _strangers(held_rows(), rest, encoding, visible)).any():
            return held, encoding
        held = held[~strange]


def _strangers(held: Any, rest: Any, encoding: Encoding, visible: Any) -> np.ndarray:
    """Marks the held rows with a label, or a value for a column's type, that the rest do not show."""
    table, names = Table(held), encoding.names
    strange = np.zeros(table.n_rows, bool)
    for rows in unseen_labels(held, {names[at]: labels for at, labels in encoding.labels.items()}).values():
        strange |= rows
    for at, kind in enumerate(encoding.types.tolist()):
        if (visible.get(names[at], "auto") if isinstance(visible, Mapping) else visible) != "auto":
            continue
        known = ~pd.isna(values := table.column(at))
        if kind in ("bernoulli", "spin"):
            strange |= known & (values != 1) & (values != (0 if kind == "bernoulli" else -1))
        elif kind == "ignore" and known.any() and pd.isna(Table(rest).column(at)).all():
            strange |= known
    return strange
