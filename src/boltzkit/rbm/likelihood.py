"""Scores of rows of units: unnormalised log-probability and pseudo-likelihood."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from boltzkit.compute.random import row_keys, uniform_by_content
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.gaps import Completer
from boltzkit.rbm.model import Base, Model
from boltzkit.rbm.rows import Rows
from boltzkit.rbm.units import Bernoulli, Layer

_GRID_STEP = 0.75
_GRID = np.arange(-8, 9) * _GRID_STEP  # around a Gaussian unit's value, to integrate its conditional


def binarised(layer: Layer, units: np.ndarray) -> np.ndarray:
    """Grey values have no likelihood under Bernoulli units, so draw bits fixed by each row's content."""
    if not isinstance(layer.blocks[0], Bernoulli) or units.dtype.kind != "f":
        return units
    span = layer.spans[0]
    grey = (units[:, span] > 0) & (units[:, span] < 1)
    if grey.any():
        units = units.copy()
        units[:, span] = np.where(
            grey, uniform_by_content(units)[:, span] < units[:, span].astype(np.float32), units[:, span]
        )
    return units


def log_masses(
    engine: Engine,
    model: Model,
    sigma: np.ndarray,
    base: Base | None,
    rows: Rows,
    binarise: bool = True,
    patient: bool = True,
) -> np.ndarray:
    """Minus each row's free energy, with its gaps summed out."""

    def take(piece: slice | np.ndarray) -> np.ndarray:
        return np.asarray((binarised(model.visible, rows.take(piece)) if binarise else rows.take(piece)) / sigma)

    if rows.is_thin:
        return engine.fill(
            np.empty(len(rows)), lambda piece: -model.free_energy(rows.values[piece]), 4 * model.hidden.size
        )
    masses = engine.fill(np.empty(len(rows)), lambda piece: -model.free_energy(take(piece)), sum(model.weights.shape))
    if rows.has_gaps and base:
        completer, numbers = (
            Completer(engine, model, base, means=False, patient=patient),
            np.flatnonzero(np.isnan(masses)),
        )
        with serial_blas():
            for start in range(0, len(numbers), 4 * rows.piece):
                piece = numbers[start : start + 4 * rows.piece]
                masses[piece] = completer.complete(take(piece)).log_mass
    return masses


def label_log_probabilities(
    engine: Engine, model: Model, sigma: np.ndarray, base: Base | None, rows: Rows
) -> np.ndarray:
    """log p(each level of the last variable | the known cells of the others)."""
    first = int(model.visible.first_units[-1])
    labels = np.eye(model.visible.size - first)
    result = np.empty((len(rows), len(labels)))
    engine.fill(
        result,
        lambda piece: model.label_log_probabilities(rows.take(piece) / sigma),
        first + len(labels) * model.hidden.size,
    )
    if base is None:
        return result
    with_gaps = np.flatnonzero(np.isnan(result[:, 0]))
    for start in range(0, len(with_gaps), rows.piece):
        piece = with_gaps[start : start + rows.piece]
        units = rows.take(piece)
        units[:, first:] = np.nan
        shares = Completer(engine, model, base).complete(units / sigma).visible_mean[:, first:] + 1e-300
        result[piece] = np.log(shares / shares.sum(1, keepdims=True))
    return result


class Moves(NamedTuple):
    """For some cells, each a row's variable: the unit and value that it has, and those that it could have."""

    cells: np.ndarray
    row: np.ndarray
    own_unit: np.ndarray
    own: np.ndarray
    unit: np.ndarray
    value: np.ndarray
    base_gain: np.ndarray
    log_step: np.ndarray


class Conditionals:
    """The levels of a layer's variables. A grid stands in for those of a Gaussian one."""

    def __init__(self, layer: Layer) -> None:
        levels = layer.levels
        self.is_continuous = levels.counts == 0
        self.counts = np.where(self.is_continuous, len(_GRID), levels.counts)
        grids = levels.first_units[self.is_continuous]
        self.starts = layer.level_starts.copy()
        self.starts[self.is_continuous] = len(levels.units) + len(_GRID) * np.arange(len(grids))
        self.units = np.r_[levels.units, np.repeat(grids, len(_GRID))]
        self.values = np.r_[levels.values, np.tile(_GRID, len(grids))]

    def moves(self, states: Any, rows: np.ndarray, variables: np.ndarray) -> list[Moves]:
        """Grouped by the variables' numbers of levels."""
        found = []
        for count in np.unique(self.counts[variables]):
            chosen = np.flatnonzero(self.counts[variables] == count)
            row, variable = rows[chosen, None], variables[chosen]
            levels = self.starts[variable, None] + np.arange(count)
            units, continuous = self.units[levels], self.is_continuous[variable, None]
            now = states[row, units].toarray() if sparse.issparse(states) else states[row, units]
            values = (self.values[levels] + continuous * now).astype(states.dtype)
            is_own = np.arange(count) == np.abs(now - values).argmin(1)[:, None]
            own_unit, own = units[is_own][:, None], values[is_own][:, None]
            unit, value = (array[~is_own].reshape(len(chosen), count - 1) for array in (units, values))
            base_gain, log_step = continuous * (own**2 - value**2) / 2, continuous[:, 0] * np.log(_GRID_STEP)
            found.append(Moves(chosen, row, own_unit, own, unit, value, base_gain, log_step))
        return found


def conditional_log_probabilities(model: Model, fields: np.ndarray, moves: list[Moves]) -> np.ndarray:
    """log p(variable | the rest) of each cell. `fields` are the rows' hidden fields."""
    result = np.empty(sum(len(group.cells) for group in moves))
    own_total = model.hidden.log_partition(fields).sum(1)
    for cells, row, own_unit, own, unit, value, base_gain, log_step in moves:
        moved = fields[row] - own[..., None] * model.weights[own_unit] + value[..., None] * model.weights[unit]
        gain = model.hidden.log_partition(moved).sum(2) - own_total[row]
        gain += value * model.visible_bias[unit] - own * model.visible_bias[own_unit] + base_gain
        result[cells] = -np.logaddexp.reduce(gain, axis=1, initial=0) - log_step
    return result


def pseudo_log_likelihood(engine: Engine, model: Model, rows: Rows, exact: bool) -> np.ndarray:
    """The sum over variables of log p(variable | the rest), or one variable's times their number."""
    conditionals = Conditionals(model.visible)
    n_variables, stays_sparse = len(conditionals.counts), rows.is_thin and not exact
    block = max(1, 100_000 // (model.hidden.size * conditionals.counts.max()))

    def compute(piece: slice) -> np.ndarray:
        states = (rows.values[piece] if stays_sparse else binarised(model.visible, rows.take(piece))).astype(np.float64)
        fields, numbers = model.hidden_field(states), np.arange(states.shape[0])
        if not exact:
            variables = (row_keys(states) % np.uint64(n_variables)).astype(int)
            return n_variables * conditional_log_probabilities(
                model, fields, conditionals.moves(states, numbers, variables)
            )
        pairs = np.divmod(np.arange(len(states) * n_variables), n_variables)
        parts = [
            conditional_log_probabilities(
                model, fields, conditionals.moves(states, *(half[at : at + block] for half in pairs))
            )
            for at in range(0, len(pairs[0]), block)
        ]
        return np.asarray(np.concatenate(parts).reshape(len(states), -1).sum(1))

    return engine.fill(
        np.empty(len(rows)),
        compute,
        model.hidden.size * int(conditionals.counts.sum() if exact else conditionals.counts.max())
        + (0 if stays_sparse else model.visible.size),
    )
