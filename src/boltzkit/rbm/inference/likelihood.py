"""Scores of rows: unnormalised log-probability, and the probabilities of a label."""

import numpy as np

from boltzkit.compute.arrays import dense
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.encoding import Encoding
from boltzkit.rbm.data.rows import Rows, States, binarised
from boltzkit.rbm.inference.gaps import Completer
from boltzkit.rbm.inference.mode_map import ModeMap
from boltzkit.rbm.model import Model


def log_masses(
    engine: Engine, model: Model, mode_map: ModeMap | None, states: States, patient: bool = True
) -> np.ndarray:
    """Minus each row's free energy. Gaps are summed out, which needs `mode_map`."""
    scorer, cells = engine.scorer(model), states.cost(model.hidden.size)
    masses = engine.by_slices(lambda rows: -scorer.free_energy(states[rows]), len(states), cells, float)
    if mode_map and states.rows.has_gaps:
        for numbers, _, found in Completer(engine, model, mode_map, patient=patient).each_piece(states):
            masses[numbers] = found.log_mass
    return masses


def label_log_probabilities(engine: Engine, model: Model, mode_map: ModeMap | None, states: States) -> np.ndarray:
    """log p(each level of the last variable | the known cells of the others)."""
    first, scorer = int(model.visible.first_units[-1]), engine.scorer(model)
    cells = first + (model.visible.size - first) * model.hidden.size
    result = engine.by_slices(lambda rows: scorer.label_log_probabilities(dense(states[rows])), len(states), cells)
    if mode_map and states.rows.has_gaps:
        completer = Completer(engine, model, mode_map, means="visible")
        for numbers, _, found in completer.each_piece(states, also_missing=slice(first, None)):
            shares = found.mean[:, first:] + 1e-300
            result[numbers] = np.log(shares / shares.sum(1, keepdims=True))
    return result


def independent_scores(
    engine: Engine, encoding: Encoding, rows: Rows, means: np.ndarray, sigma: np.ndarray, n_rows: float
) -> np.ndarray:
    """Each row's log-likelihood under independent columns, whose units had these means and deviations in `n_rows`."""
    layer = encoding.layer
    field = layer.field_for_mean(means / sigma, n_rows)

    def compute(piece: slice) -> np.ndarray:
        states = binarised(layer, rows.take(piece)) / sigma
        return np.asarray(np.nansum(states * field + layer.log_base(states) - layer.log_partition(field), axis=1))

    return engine.by_slices(compute, len(rows), rows.n_units) + encoding.log_density_offset(rows, sigma)
