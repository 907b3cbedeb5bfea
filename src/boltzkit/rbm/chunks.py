"""What `partial_fit` does with a chunk of rows."""

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.rbm.anchors import drop_anchors
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.feed import Shuffled
from boltzkit.rbm.modes.balance import balance_if_due
from boltzkit.rbm.monitor import Monitor
from boltzkit.rbm.rows import Rows
from boltzkit.rbm.trainer import Trainer
from boltzkit.rbm.training import Reservoir, Training

_GROWTH_WORTH_A_RECORD = 0.1
_CELLS_KEPT, _LEAST_KEPT, _MOST_KEPT = 1_000_000, 64, 2000


def learn_chunk(training: Training, rows: Rows, engine: Engine) -> None:
    trainer = Trainer(training, rows, engine)
    trainer.feed = Shuffled(trainer.rows, training.draws_for(rows))
    reservoir = _keep_some(training, trainer.rows, trainer.feed.n_draws)
    # Looks at the model take their rows from the whole stream, and wait for some after a model is loaded.
    kept = Trainer(training, Rows(reservoir.units[: reservoir.n_seen], rows.n_units), engine)
    has_enough = len(kept.rows) >= (1 if training.anchors is None else min(_LEAST_KEPT, training.streamed_rows))
    for _ in trainer.advance():
        if reservoir.gauge:
            training.shift(reservoir.gauge.correction(training.learner))
        if has_enough:
            balance_if_due(kept)
    training.gap_values = None
    # Chunks may be too small to be worth a record each.
    if training.epoch * (1 - _GROWTH_WORTH_A_RECORD) > training.history.get("epoch", [0])[-1]:
        Monitor(trainer).record()
        if has_enough:
            drop_anchors(kept)


def _keep_some(training: Training, rows: Rows, n_draws: int) -> Reservoir:
    """Reservoir sampling, in which a row's chance grows with its place in the stream."""
    if training.reservoir is None:
        size = max(min(_CELLS_KEPT // rows.n_units, _MOST_KEPT), _LEAST_KEPT)
        training.reservoir = Reservoir(np.empty((size, rows.n_units), np.float32))
    reservoir, random = training.reservoir, generator(training.key, "reservoir", training.epoch)
    size, seen = len(reservoir.units), reservoir.n_seen
    n_new = min(n_draws, max(size - seen, 0))
    count = min(n_new + random.binomial(n_draws - n_new, min(1, 2 * size / (seen + n_draws + 1))), size)
    if count:
        chances = None if rows.weights is None else rows.weights / rows.weights.sum()
        picks = random.choice(len(rows), count, replace=chances is not None, p=chances)
        others = random.choice(max(min(seen, size), count - n_new), count - n_new, replace=False)
        reservoir.units[np.append(np.arange(seen, seen + n_new), others)] = rows.take(picks)
    reservoir.n_seen += n_draws
    return reservoir
