"""What `partial_fit` learns from: each chunk, and earlier rows beside it where the stream is not shuffled."""

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.train.state import Reservoir, Training

_CELLS_KEPT, _LEAST_KEPT, _MOST_KEPT = 1_000_000, 64, 2000
_RECENT_ROWS = 32
_BEYOND_CHANCE, _REPLAY_GAIN, _MOST_REPLAY = 8, 10, 4


def take_in(training: Training, chunk: Rows) -> tuple[Rows, int, Rows]:
    """The rows to learn from, how many to draw from them, and a sample of the whole stream without gaps."""
    n_draws, random = training.draws_for(chunk), generator(training.key, "reservoir", training.clock.epoch)
    if training.reservoir is None:
        size = max(min(_CELLS_KEPT // chunk.n_units, _MOST_KEPT), _LEAST_KEPT)
        training.reservoir = Reservoir(np.empty((size, chunk.n_units), np.float32), np.zeros(chunk.n_units))
    reservoir, offset, rows = training.reservoir, training.learner.visible_offset, chunk
    earlier, n_replayed = reservoir.units[: reservoir.n_seen], 0
    if training.recipe.balancing:  # the textbook algorithm sees only what it is given
        drift = _drift(reservoir, chunk.sample(len(reservoir.units), training.key), offset)
        n_replayed = int(n_draws * min(_REPLAY_GAIN * drift, _MOST_REPLAY)) if len(earlier) else 0
    if n_replayed:
        rows = _joined(chunk, n_draws, random.choice(earlier, min(n_replayed, len(earlier)), replace=False), n_replayed)
    _keep_some(reservoir, chunk, n_draws, random)
    kept = reservoir.units[: reservoir.n_seen]
    return rows, n_draws + n_replayed, Rows(_filled(kept, offset) if reservoir.has_gaps else kept, chunk.n_units)


def _filled(units: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(units), means, units)


def _drift(reservoir: Reservoir, rows: Rows, stream_mean: np.ndarray) -> float:
    """The squared distance of the latest rows' mean from the stream's, over their variance, beyond chance."""
    units = np.asarray(rows.take(slice(None)), np.float32, order="C")
    units = _filled(units, stream_mean) if rows.has_gaps else units
    if rows.weights is not None:
        units = stream_mean + (units - stream_mean) * rows.relative_weights[:, None]
    window = min(max(_RECENT_ROWS, len(units)), reservoir.n_seen + len(units))
    reservoir.recent_mean += (units.mean(0) - reservoir.recent_mean) * len(units) / window
    reservoir.recent_square += (np.vdot(units, units) - len(units) * reservoir.recent_square) / window
    variance = reservoir.recent_square - reservoir.recent_mean @ reservoir.recent_mean
    distance = np.sum((reservoir.recent_mean - stream_mean) ** 2)
    return max(0.0, float(distance / max(variance, 1e-6) - _BEYOND_CHANCE / window))


def _joined(chunk: Rows, n_draws: int, earlier: np.ndarray, n_replayed: int) -> Rows:
    units = np.concatenate([chunk.take(slice(None)), earlier], dtype=np.float32)
    weights = np.r_[chunk.relative_weights * n_draws / len(chunk), np.full(len(earlier), n_replayed / len(earlier))]
    return Rows(units, chunk.n_units, has_gaps=bool(np.isnan(units).any()), weights=weights)


def _keep_some(reservoir: Reservoir, rows: Rows, n_draws: int, random: np.random.Generator) -> None:
    """Reservoir sampling, in which a row's chance grows with its place in the stream."""
    size, seen = len(reservoir.units), reservoir.n_seen
    n_new = min(n_draws, max(size - seen, 0))
    count = min(n_new + random.binomial(n_draws - n_new, min(1, 2 * size / (seen + n_draws + 1))), size)
    if count:
        chances = None if rows.weights is None else rows.weights / rows.weights.sum()
        picks = random.choice(len(rows), count, replace=chances is not None, p=chances)
        others = random.choice(max(min(seen, size), count - n_new), count - n_new, replace=False)
        reservoir.units[np.append(np.arange(seen, seen + n_new), others)] = rows.take(picks)
    reservoir.n_seen += n_draws
    reservoir.has_gaps |= rows.has_gaps
