"""Keeps a stream's real columns on a sound scale, though its first chunk was all that was measured."""

from dataclasses import replace

import numpy as np

from boltzkit.compute.arrays import dense
from boltzkit.rbm.data.encoding import Encoding
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.model import LOG_SIGMA
from boltzkit.rbm.train.state import Training

_FAR = 10  # standard deviations
_STRAY_SHARE, _LEAST_STRAYS, _DEVIATIONS_AT_THAT_SHARE = 0.01, 2, 2.6


def follow_scales(training: Training, encoding: Encoding, chunk: Rows, min_sigma: float) -> tuple[Encoding, Rows]:
    """A few far cells are outliers, and are learned as if they lay nearer. Many show that the column has grown."""
    span = encoding.gaussian
    if not span.stop:
        return encoding, chunk
    if encoding.whitener is None and (growth := _growth(training, chunk.take(slice(None))[:, span], span)).max() > 1:
        spread = encoding.spread.copy()
        spread[encoding.plain[span]] *= growth
        encoding = replace(encoding, spread=spread)
        _start_afresh(training, span, growth)
    encoding = _admitting(encoding, dense(chunk.values))
    training.learner.floors[LOG_SIGMA][:] = np.minimum(
        training.learner.floors[LOG_SIGMA], np.log(encoding.least_sigma(min_sigma)[span])
    )

    def to_units(values: np.ndarray) -> np.ndarray:
        units = encoding.to_units(values)
        units[:, span] = units[:, span].clip(-_FAR, _FAR)
        return units

    return encoding, replace(chunk, to_units=to_units)


def _growth(training: Training, units: np.ndarray, span: slice) -> np.ndarray:
    """The factor for each column's spread."""
    if not (np.abs(units) > _FAR).any():
        return np.ones(units.shape[1])
    if reservoir := training.reservoir:
        units = np.concatenate([units, reservoir.units[: reservoir.n_seen, span]])
    n_strays = max(int(_STRAY_SHARE * len(units)), _LEAST_STRAYS)
    sizes = np.sort(np.pad(np.nan_to_num(np.abs(units)), ((1, 0), (0, 0))), axis=0)[max(0, len(units) - n_strays)]
    return np.where(sizes >= _FAR, sizes / _DEVIATIONS_AT_THAT_SHARE, 1)


def _start_afresh(training: Training, span: slice, growth: np.ndarray) -> None:
    """What was learned of the columns that have grown is of no use on their new scale."""
    learner, model, grown = training.learner, training.result(np.float32), span.start + np.flatnonzero(growth > 1)
    if training.recipe.fit_intercept:
        model.hidden_bias[:] += (learner.visible_offset / model.visible.scale)[grown] @ model.weights[grown]
    learner.visible_offset[span] /= growth
    model.weights[grown], model.parameters[LOG_SIGMA][growth > 1] = 0, 0
    model.visible_bias[grown] = learner.visible_offset[grown] * training.recipe.fit_intercept
    training.adopt(model, None)
    if reservoir := training.reservoir:
        reservoir.units[: reservoir.n_seen, span] /= growth


def _admitting(encoding: Encoding, values: np.ndarray) -> Encoding:
    """With the range and the rounding of samples loosened to let these values through, outliers apart."""
    columns = encoding.plain[encoding.gaussian]
    centre, values = encoding.centre[columns], values[:, columns]
    values = np.where(np.abs(values - centre) <= _FAR * encoding.spread[columns], values, np.nan)
    low, high, whole = encoding.low.copy(), encoding.high.copy(), encoding.whole.copy()
    whole[columns] &= ~(values % 1 > 0).any(0)
    low[columns], high[columns] = (
        np.fmin(low[columns], np.fmin.reduce(values)),
        np.fmax(high[columns], np.fmax.reduce(values)),
    )
    if all(map(np.array_equal, (low, high, whole), (encoding.low, encoding.high, encoding.whole), strict=True)):
        return encoding
    return replace(encoding, low=low, high=high, whole=whole)
