"""One-hot variables with any number of labels each."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np

from boltzkit.compute.arrays import Array, like, logsumexp, namespace
from boltzkit.compute.random import Random
from boltzkit.rbm.units.base import Levels, Units


class Categorical(Units):
    name, layers = "categorical", ("visible",)
    values = (0.0, 1.0)

    def __init__(self, n_labels: Sequence[int]) -> None:
        super().__init__(sum(n_labels))
        self.n_labels = list(n_labels)
        self.edges = np.cumsum([0, *n_labels])
        self.owners = np.repeat(np.arange(len(n_labels)), self.n_labels)
        self.sizes = np.diff(self.edges)[self.owners]

    def _runs(self, array: Array) -> Iterator[Array]:
        """Neighbours with equally many labels, with an axis of variables and one of labels."""
        start = 0
        for labels, run in groupby(self.n_labels):
            count = len(list(run))
            part = array[..., start : (start := start + labels * count)]
            yield namespace(array).reshape(part, (*part.shape[:-1], count, labels))

    def _by_variable(self, function: Callable[[Array], Array], array: Array) -> Array:
        """Apply `function` along the labels."""
        xp = namespace(array)
        parts = (xp.broadcast_to(function(run), run.shape) for run in self._runs(array))
        return xp.concat([xp.reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1])) for x in parts], axis=-1)

    def largest(self, units: np.ndarray) -> np.ndarray:
        """The position of each variable's largest unit."""
        return np.concatenate([run.argmax(-1) for run in self._runs(units)], axis=-1)

    def _log_total(self, field: Array) -> Array:
        """For each unit, the log-partition of its variable."""
        if not isinstance(field, np.ndarray):
            return self._by_variable(lambda x: logsumexp(x)[..., None], field)
        # One pass for all variables, however unequal they are.
        peak = np.maximum.reduceat(field, self.edges[:-1], axis=-1)
        total = np.add.reduceat(np.exp(field - peak[..., self.owners]), self.edges[:-1], axis=-1)
        return (peak + np.log(total))[..., self.owners]

    def log_partition(self, field: Array) -> Array:
        return self._log_total(field) / like(self.sizes, field)

    def mean(self, field: Array) -> Array:
        return namespace(field).exp(field - self._log_total(field))

    def sample(self, field: Array, random: Random) -> Array:
        xp = namespace(field)

        def one_hot(x: Array) -> Array:
            return like(xp.argmax(x, axis=-1)[..., None] == xp.arange(x.shape[-1], device=x.device), x)

        return self._by_variable(one_hot, field - xp.log(-xp.log(random.uniform(field))))

    def field_for_mean(self, mean: np.ndarray, n_rows: Array) -> np.ndarray:
        return np.asarray(np.log((mean * n_rows + 0.5) / (n_rows + self.sizes / 2)))

    def part(self, chosen: np.ndarray) -> Units:
        return Categorical(np.compress(chosen[self.edges[:-1]], self.n_labels).tolist())

    def list_levels(self) -> Levels:
        return Levels(np.array(self.n_labels), self.edges[:-1], np.arange(self.size), np.ones(self.size))
