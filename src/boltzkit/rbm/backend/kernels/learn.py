"""The gradient and the optimiser's step, fused so that each weight is read and written once."""

from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.jit import inline, subroutine
from boltzkit.compute.product import Operand, accept_rows, multiply
from boltzkit.compute.simd import LANES, fill, lane_numbers, load, sqrt, store, sum_lanes, transpose, where
from boltzkit.compute.vector_math import exp, maximum, minimum
from boltzkit.rbm.backend.kernels.double_rectified import double_statistics
from boltzkit.rbm.backend.kernels.layout import mirror
from boltzkit.rbm.backend.kernels.whiten import Whitener
from boltzkit.rbm.backend.update import ACTIVITY_DECAY, ADAM_EPSILON, LEAST_ACTIVITY_VARIANCE, SQUARE_DECAY
from boltzkit.rbm.units.base import MOST_STEP

# Rows of the two tables of vectors, one for each layer. Both start with the optimiser's memory of the bias.
VELOCITY, SQUARE, OFFSET, GRADIENT = range(4)
ACTIVITY, BATCH_ACTIVITY, L1_NORM = 4, 5, 6
LOG_SIGMA, SIGMA_VELOCITY, SIGMA_SQUARE, LEAST_LOG_SIGMA, SCALE, SIGMA_GRADIENT, SHIFT, IS_GAUSSIAN = range(4, 12)
GROWTH, CORRECTION, TABLE_ROWS = 12, 13, 14
# Each own parameter of the hidden units has these rows of a third table, after the optimiser's two.
FLOOR, OWN_ROWS = 2, 4


class Memory(NamedTuple):
    """What the phases of an update share."""

    visible: np.ndarray
    hidden: np.ndarray
    own: np.ndarray
    mask: np.ndarray  # like the weights, or without rows
    velocity: np.ndarray
    square: np.ndarray
    members: np.ndarray  # the rows of the sheets that enter the gradient: batch, negatives, rivals
    pull: np.ndarray  # for each member, its hidden means, then its weighted and centred ones
    shares: np.ndarray  # each member's weight in the gradient
    shifts: np.ndarray  # for each block of visible units, what its step takes from the hidden biases
    numbers: np.ndarray  # 0, 1, 2, ...
    gradient: np.ndarray  # of all the weights, if processes must sum it; otherwise it has no rows
    whitener: Whitener


class Scratch(NamedTuple):
    """One thread's room for a block of visible units."""

    columns: Operand
    gradient: np.ndarray
    axes: Operand
    correction: np.ndarray  # what whitening takes off the gradient; without it, no rows


@inline
def _direction(
    gradient: Any, rule: Any, momentum: Any, velocity: Any, velocity_at: Any, square: Any, square_at: Any
) -> Any:
    direction = gradient
    if rule.has_momentum or rule.adam:
        gradient += 1e-15  # keeps the averages of a zero gradient from decaying to slow subnormal numbers
    if rule.has_momentum:
        direction = load(velocity, velocity_at) * momentum + gradient
        store(velocity, velocity_at, direction)
    if rule.adam:
        average = load(square, square_at)
        average += (gradient * gradient - average) * (1 - SQUARE_DECAY)
        store(square, square_at, average)
        direction = direction / (sqrt(average) + ADAM_EPSILON)
    return direction


@inline
def _vector_direction(table: Any, source: int, memory: int, column: int, rule: Any, momentum: Any) -> Any:
    return _direction(
        load(table, (source, column)), rule, momentum, table, (memory, column), table, (memory + 1, column)
    )


@subroutine
def weigh_hidden(memory: Any, rule: Any, first: int, last: int, batch: int) -> None:
    """Turn the members' hidden means into their pull on these hidden units."""
    table, pull = memory.hidden, memory.pull
    for column in range(first, last, LANES):
        activity = load(table, (ACTIVITY, column))
        offset = activity if rule.centering else fill(0.0)
        variance = maximum(activity * (1.0 - activity), LEAST_ACTIVITY_VARIANCE)
        slope = (rule.sparsity_target - activity) * (rule.sparsity_cost / rule.batch_size) / variance
        total = seen = fill(0.0)
        for member in range(len(pull)):
            mean = load(pull, (member, column))
            centred = (mean - offset) * memory.shares[member]
            if member < batch:
                seen += mean
                if rule.sparsity_cost:
                    centred += slope * mean * (1.0 - mean)
            total += centred
            store(pull, (member, column), centred)
        store(table, (GRADIENT, column), total)
        store(table, (OFFSET, column), offset)
        store(table, (BATCH_ACTIVITY, column), seen / batch)


@subroutine
def weigh_own(hidden: Any, h: Any, memory: Any, first: int, last: int) -> None:
    """The gradients of double rectified units' parameters."""
    for column in range(first, last, LANES):
        for number in range(len(hidden.own)):
            store(memory.own, (OWN_ROWS * number + GRADIENT, column), fill(0.0))
        for member in range(len(memory.pull)):
            field = load(h.inputs, (memory.members[member], column)) + load(hidden.bias, column)
            statistics = double_statistics(field, hidden.own, column)
            for number in range(len(hidden.own)):
                at = (OWN_ROWS * number + GRADIENT, column)
                store(memory.own, at, load(memory.own, at) + statistics[number] * memory.shares[member])


@subroutine
def measure_weights(weights: Any, memory: Any, first: int, last: int) -> None:
    """The L1 norms of these hidden units."""
    for column in range(first, last, LANES):
        total = fill(0.0)
        for unit in range(len(weights)):
            weight = load(weights, (unit, column))
            total += maximum(weight, 0.0 - weight)
        store(memory.hidden, (L1_NORM, column), total)


@inline
def _step_weights(
    weights: Any, memory: Any, rule: Any, gradients: Any, row: int, unit: int, block: int, width: int, rates: Any
) -> None:
    """Step the weights of one visible unit, and note what that means for its bias and σ."""
    rate, _, momentum, l1, l1_squared = rates
    table, hidden, (gradient, correction) = memory.visible, memory.hidden, gradients
    offset = table[OFFSET, unit] if rule.centering else np.float32(0)
    bias_gradient = table[GRADIENT, unit]
    shift = coupling = fill(0.0)
    for column in range(0, width, LANES):
        at, hidden_offset = (unit, column), load(hidden, (OFFSET, column))
        weight, centred = load(weights, at), load(gradient, (row, column))
        if rule.learn_sigma:
            coupling += weight * (centred + hidden_offset * bias_gradient)
        centred -= load(hidden, (GRADIENT, column)) * offset
        if len(correction):
            centred -= load(correction, (row, column))
        if rule.weight_decay or l1 or l1_squared:
            slope = load(hidden, (L1_NORM, column)) * (2 * l1_squared) + l1
            centred -= weight * rule.weight_decay + where(weight > 0.0, slope, where(weight < 0.0, 0.0 - slope, 0.0))
        change = _direction(centred, rule, momentum, memory.velocity, at, memory.square, at) * rate
        if len(memory.mask):
            change *= load(memory.mask, at)
        store(weights, at, weight + change)
        shift += change * hidden_offset
        store(memory.shifts, (block, column), load(memory.shifts, (block, column)) + change * offset)
    table[SHIFT, unit] = sum_lanes(shift)
    if rule.learn_sigma:  # once for the states, which σ divides, and once for the weights, which grow as it shrinks
        table[SIGMA_GRADIENT, unit] -= 2 * sum_lanes(coupling)


@subroutine
def find_gradient(
    visible: Any, v: Any, memory: Any, columns: Any, gradient: Any, first: int, last: int, width: int
) -> None:
    """Of all that belongs to a block of visible units. The weights' goes to the first rows of `gradient`."""
    table = memory.visible
    for unit in range(first, last, LANES):
        total = squares = fill(0.0)
        for member in range(columns.width):
            state = load(v.states.values, (memory.members[member], unit))
            weighted = state * memory.shares[member]
            total += weighted
            squares += weighted * state
        store(table, (GRADIENT, unit), total)
        store(table, (SIGMA_GRADIENT, unit), squares - 2.0 * total * load(visible.bias, unit))
        for member in range(0, columns.width, LANES):
            transpose(v.states.values, memory.members, member, unit, columns.incoming, unit - first)
    accept_rows(columns, first - first, last - first)
    multiply(columns, first - first, last - first, memory.pull, width, gradient)


@subroutine
def step_block(
    visible: Any,
    hidden: Any,
    memory: Any,
    rule: Any,
    gradients: Any,
    block: int,
    first: int,
    last: int,
    width: int,
    rates: Any,
) -> None:
    rate, sigma_rate, momentum = rates[:3]
    table = memory.visible
    for unit in range(first, last):
        _step_weights(visible.weights, memory, rule, gradients, unit - first, unit, block, width, rates)
    for unit in range(first, last, LANES):
        store(table, (GRADIENT, unit), load(table, (GRADIENT, unit)) - load(table, (CORRECTION, unit)))
        change = _vector_direction(table, GRADIENT, VELOCITY, unit, rule, momentum) * rate
        change = where(lane_numbers() < (last - unit) * rule.fit_intercept, change - load(table, (SHIFT, unit)), 0.0)
        store(visible.bias, unit, load(visible.bias, unit) + change)
        if rule.learn_sigma:
            change = _vector_direction(table, SIGMA_GRADIENT, SIGMA_VELOCITY, unit, rule, momentum)
            change = minimum(maximum(change * sigma_rate, -MOST_STEP), MOST_STEP)
            log_sigma = load(table, (LOG_SIGMA, unit)) + change * load(table, (IS_GAUSSIAN, unit))
            log_sigma = maximum(log_sigma, load(table, (LEAST_LOG_SIGMA, unit)))
            growth = exp(load(table, (LOG_SIGMA, unit)) - log_sigma)
            store(table, (LOG_SIGMA, unit), log_sigma)
            store(table, (SCALE, unit), exp(0.0 - log_sigma))
            store(table, (GROWTH, unit), growth)
            store(visible.bias, unit, load(visible.bias, unit) * growth)
    for unit in range(first, last if rule.learn_sigma else first):
        for column in range(0, width, LANES):
            store(visible.weights, (unit, column), load(visible.weights, (unit, column)) * table[GROWTH, unit])
    mirror(visible.weights, hidden.weights, memory.numbers, first, last)


@subroutine
def step_hidden(hidden: Any, memory: Any, rule: Any, width: int, rates: Any) -> None:
    rate, _, momentum = rates[:3]
    for column in range(0, width, LANES):
        change = _vector_direction(memory.hidden, GRADIENT, VELOCITY, column, rule, momentum) * rate
        for block in range(len(memory.shifts)):
            change -= load(memory.shifts, (block, column))
            store(memory.shifts, (block, column), fill(0.0))
        if rule.fit_intercept:
            store(hidden.bias, column, load(hidden.bias, column) + change)
        for number in range(len(hidden.own)):
            rows = OWN_ROWS * number
            change = _vector_direction(memory.own, rows + GRADIENT, rows + VELOCITY, column, rule, momentum) * rate
            moved = load(hidden.own, (number, column)) + minimum(maximum(change, -MOST_STEP), MOST_STEP)
            store(hidden.own, (number, column), maximum(moved, load(memory.own, (rows + FLOOR, column))))
        activity = load(memory.hidden, (ACTIVITY, column))
        activity += (load(memory.hidden, (BATCH_ACTIVITY, column)) - activity) * (1 - ACTIVITY_DECAY)
        store(memory.hidden, (ACTIVITY, column), activity)
