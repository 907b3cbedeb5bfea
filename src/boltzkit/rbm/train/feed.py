"""The order in which training meets the rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from boltzkit.compute.random import derive, generator
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.inference.annealing import resample


class Batches(NamedTuple):
    """Batch t is rows.take(order[starts[t] : starts[t + 1]])."""

    rows: Rows
    order: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, rows: Rows, order: np.ndarray, batch_size: int, n_epochs: int = 1) -> Batches:
        """No batch reaches into the next epoch."""
        each = len(order) // n_epochs
        starts = each * np.arange(n_epochs)[:, None] + np.arange(0, each, batch_size)
        return cls(rows, order, np.append(starts, len(order)))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def runs(self, first: int, length: int) -> Iterator[Batches]:
        for start in range(first, self.size, length):
            edges = self.starts[start : start + length + 1]
            yield Batches(self.rows, self.order[edges[0] : edges[-1]], edges - edges[0])


class Feed(Protocol):
    @property
    def n_draws(self) -> int:
        """The rows of an epoch."""

    def runs(self, key: int, epoch: int, n_epochs: int, batch_size: int, first: int, length: int) -> Iterator[Batches]:
        """The batches of some epochs, from number `first` on, at most `length` at a time."""


class Shuffled(NamedTuple):
    """Rows in memory. Weighted rows are drawn in proportion, which keeps every step the same size."""

    rows: Rows
    n_draws: int

    def runs(self, key: int, epoch: int, n_epochs: int, batch_size: int, first: int, length: int) -> Iterator[Batches]:
        key, weights = derive(key, "order", epoch), self.rows.weights
        if weights is None or (np.ptp(weights) == 0 and self.n_draws == len(weights)):
            order = generator(key).permuted(np.tile(np.arange(self.n_draws), (n_epochs, 1)), axis=1).ravel()
        else:
            order = resample(np.log(weights), n_epochs * self.n_draws, key)
        return Batches.of(self.rows, order, batch_size, n_epochs).runs(first, length)


def updates_an_epoch(n_draws: int, batch_size: int) -> int:
    return math.ceil(n_draws / batch_size)
