"""Keeps a sample of a stream's rows, on which its modes are weighed."""

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.train.modes.state import Reservoir
from boltzkit.rbm.train.state import Training

_CELLS_KEPT, _LEAST_KEPT, _MOST_KEPT = 1_000_000, 64, 2000


def keep_some(training: Training, rows: Rows, n_draws: int) -> Rows:
    """Reservoir sampling, in which a row's chance grows with its place in the stream."""
    if training.modes.reservoir is None:
        size = max(min(_CELLS_KEPT // rows.n_units, _MOST_KEPT), _LEAST_KEPT)
        training.modes.reservoir = Reservoir(np.empty((size, rows.n_units), np.float32))
    reservoir, random = training.modes.reservoir, generator(training.key, "reservoir", training.clock.epoch)
    size, seen = len(reservoir.units), reservoir.n_seen
    n_new = min(n_draws, max(size - seen, 0))
    count = min(n_new + random.binomial(n_draws - n_new, min(1, 2 * size / (seen + n_draws + 1))), size)
    if count:
        chances = None if rows.weights is None else rows.weights / rows.weights.sum()
        picks = random.choice(len(rows), count, replace=chances is not None, p=chances)
        others = random.choice(max(min(seen, size), count - n_new), count - n_new, replace=False)
        reservoir.units[np.append(np.arange(seen, seen + n_new), others)] = rows.take(picks)
    reservoir.n_seen += n_draws
    return Rows(reservoir.units[: reservoir.n_seen], rows.n_units)
