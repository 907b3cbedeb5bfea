"""The probability of each variable given all the others, and the pseudo-likelihood that those make."""

from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.arrays import dense
from boltzkit.compute.random import row_keys
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.rows import States
from boltzkit.rbm.model import Model, Moves
from boltzkit.rbm.units import Layer

_GRID_STEP = 0.75
_GRID = np.arange(-8, 9) * _GRID_STEP  # around a Gaussian unit's value, to integrate its conditional
_TERMS_A_BLOCK, _MOVES_A_COMPILED_BLOCK = 100_000, 20_000


class Choices(NamedTuple):
    """The other levels of some cells, whose variables have equally many."""

    cells: np.ndarray
    moves: Moves
    base_gain: np.ndarray
    log_step: np.ndarray


class Conditionals:
    """The levels of a layer's variables. A grid stands in for those of a Gaussian one."""

    def __init__(self, layer: Layer) -> None:
        self.layer, levels = layer, layer.levels
        self.is_continuous = levels.counts == 0
        self.counts = np.where(self.is_continuous, len(_GRID), levels.counts)
        grids = levels.first_units[self.is_continuous]
        self.starts = layer.level_starts.copy()
        self.starts[self.is_continuous] = len(levels.units) + len(_GRID) * np.arange(len(grids))
        self.units = np.concatenate([levels.units, np.repeat(grids, len(_GRID))])
        self.values = np.concatenate([levels.values, np.tile(_GRID, len(grids))])

    def choices(self, states: Any, rows: np.ndarray, variables: np.ndarray, dtype: Any) -> list[Choices]:
        """Of the cells at these rows and variables."""
        found, counts = [], self.counts[variables]
        for count in np.flatnonzero(np.bincount(counts)):
            chosen = np.flatnonzero(counts == count)
            row, variable = rows[chosen, None], variables[chosen]
            levels = self.starts[variable, None] + np.arange(count)
            units, continuous = self.units[levels], self.is_continuous[variable, None]
            now = dense(states[row, units])
            values = (self.values[levels] + continuous * now).astype(dtype)
            is_own = np.arange(count) == np.abs(now - values).argmin(1)[:, None]
            own_unit, own = units[is_own][:, None], values[is_own][:, None]
            unit, value = (array[~is_own].reshape(len(chosen), count - 1) for array in (units, values))
            base_gain = self.layer.log_base_at(unit, value) - self.layer.log_base_at(own_unit, own)
            log_step = continuous[:, 0] * np.log(_GRID_STEP)
            found.append(Choices(chosen, Moves(row, own_unit, own, unit, value), base_gain, log_step))
        return found


def conditional_log_probabilities(model: Model, fields: np.ndarray, choices: list[Choices]) -> np.ndarray:
    """log p(variable | the rest) of each cell. `fields` are the rows' hidden fields."""
    result, own_sums = np.empty(sum(len(group.cells) for group in choices)), model.log_hidden_sum(fields)
    for cells, moves, base_gain, log_step in choices:
        gain = model.log_hidden_sum(fields, moves) - own_sums[moves.row] + base_gain
        gain += moves.value * model.visible_bias[moves.unit] - moves.own * model.visible_bias[moves.own_unit]
        result[cells] = -np.logaddexp.reduce(gain, axis=1, initial=0) - log_step
    return result


def pseudo_log_likelihood(engine: Engine, model: Model, states: States, exact: bool) -> np.ndarray:
    """The sum over variables of log p(variable | the rest), or one variable's times their number."""
    conditionals, scorer = Conditionals(model.visible), engine.scorer(model)
    n_variables, most_levels = len(conditionals.counts), conditionals.counts.max()
    block = max(1, (_TERMS_A_BLOCK // model.hidden.size if scorer is model else _MOVES_A_COMPILED_BLOCK) // most_levels)

    def compute(piece: slice) -> np.ndarray:
        visible = dense(states[piece]) if exact else states[piece]
        fields, n_rows = scorer.hidden_field(visible), visible.shape[0]
        if exact:
            rows, variables = np.divmod(np.arange(n_rows * n_variables), n_variables)
        else:
            rows, variables = np.arange(n_rows), (row_keys(visible) % np.uint64(n_variables)).astype(int)
        blocks = (slice(start, start + block) for start in range(0, len(rows), block))
        choices = (conditionals.choices(visible, rows[at], variables[at], float) for at in blocks)
        found = np.concatenate([conditional_log_probabilities(scorer, fields, each) for each in choices])
        return np.asarray(found.reshape(n_rows, -1).sum(1) if exact else n_variables * found)

    cells = model.size + 20 * conditionals.counts.sum() if exact else states.cost(model.hidden.size) + 20 * most_levels
    return engine.by_slices(compute, len(states), cells)
