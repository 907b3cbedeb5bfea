"""Samples and means of each unit type, one row of a layer at a time."""

import math
from typing import Any

import numpy as np

from boltzkit.compute.jit import inline, subroutine
from boltzkit.compute.simd import (
    LANES,
    fill,
    lane_numbers,
    load,
    lowest_one,
    mask_bits,
    max_lane,
    store,
    sum_lanes,
    where,
)
from boltzkit.compute.vector_math import exp, log, maximum, normal, scalar_uniform, sigmoid, softplus, subkey, uniform
from boltzkit.rbm.backend.kernels.double_rectified import double_draw, double_log_partition, double_mean
from boltzkit.rbm.backend.kernels.layout import BERNOULLI, CATEGORICAL, DOUBLE_RECTIFIED, GAUSSIAN, RECTIFIED, SPIN
from boltzkit.rbm.backend.kernels.rectified import rectified_draw, rectified_log_partition, rectified_mean

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@inline
def _largest(scores: Any, row: int, start: int, stop: int) -> Any:
    best = fill(-np.inf)
    for column in range(start, stop, LANES):
        best = maximum(best, where(lane_numbers() < stop - column, load(scores, (row, column)), -np.inf))
    return max_lane(best)


@inline
def _choose_labels(edges: Any, scores: Any, known: Any, row: int) -> None:
    """Replace each unknown variable's scores by a one at the largest, and zeros elsewhere."""
    chosen = edges[-1]  # the padding
    for variable in range(len(edges) - 1):
        start, stop = edges[variable], edges[variable + 1]
        if len(known) and known[row, start]:
            continue
        peak, label = _largest(scores, row, start, stop), start
        for column in range(start, stop, LANES):
            found = mask_bits(load(scores, (row, column)) == peak)
            if found:
                label = column + lowest_one(found)
                break
        # The choice is parked one variable late: a store just before an overlapping load stalls it.
        scores[row, chosen], chosen = np.inf, label
    scores[row, chosen], scores[row, edges[-1]] = np.inf, 0
    for column in range(edges[0], edges[-1], LANES):
        store(scores, (row, column), where(load(scores, (row, column)) == np.inf, 1.0, 0.0))


@inline
def draw(side: Any, sheet: Any, row: int, beta: float, key: Any) -> None:
    """Sample a row's incoming state from its inputs."""
    drawn, base_row, is_clamped = sheet.states.incoming, min(row, len(sheet.base) - 1), len(sheet.known) > 0
    for block in range(len(side.blocks)):
        kind, start, stop = side.blocks[block, 0], side.blocks[block, 1], side.blocks[block, 2]
        for column in range(start, stop, LANES):
            if is_clamped and not mask_bits(load(sheet.known, (row, column)) == 0.0):
                continue
            field = load(sheet.inputs, (row, column)) + load(side.bias, column)
            if beta != 1:
                field = field * beta + load(sheet.base, (base_row, column)) * (1 - beta)
            if kind == BERNOULLI:
                state = where(uniform(key, column) * (1.0 + exp(0.0 - field)) < 1.0, 1.0, 0.0)
            elif kind == SPIN:
                state = where(uniform(key, column) * (1.0 + exp(-2.0 * field)) < 1.0, 1.0, -1.0)
            elif kind == GAUSSIAN:
                state = field + normal(key, column)
            elif kind == RECTIFIED:
                state = rectified_draw(field, key, column)
            elif kind == DOUBLE_RECTIFIED:
                state = double_draw(field, side.own, key, column)
            else:
                state = field - log(0.0 - log(uniform(key, column)))
            store(drawn, (row, column), state)
        store(drawn, (row, stop), fill(0.0))
        if kind == CATEGORICAL:
            _choose_labels(side.edges, drawn, sheet.known, row)
    for column in range(0, sheet.states.width * is_clamped, LANES):
        at = (row, column)
        store(drawn, at, where(load(sheet.known, at) != 0.0, load(sheet.states.values, at), load(drawn, at)))


@inline
def _normalise(edges: Any, fields: Any, means: Any, row: int, start_of_row: int) -> None:
    """The softmax of each variable. A store that runs on is overwritten by the next."""
    for variable in range(len(edges) - 1):
        start, stop = edges[variable], edges[variable + 1]
        peak, total = _largest(fields, row, start, stop), fill(0.0)
        for column in range(start, stop, LANES):
            total += where(lane_numbers() < stop - column, exp(load(fields, (row, column)) - peak), 0.0)
        share = np.float32(1) / sum_lanes(total)
        for column in range(start, stop, LANES):
            store(means, start_of_row + column, exp(load(fields, (row, column)) - peak) * share)


@inline
def _mean(kind: int, field: Any, own: Any, column: int) -> Any:
    if kind == BERNOULLI:
        return sigmoid(field)
    if kind == SPIN:
        return 2.0 * sigmoid(2.0 * field) - 1.0
    if kind == DOUBLE_RECTIFIED:
        return double_mean(field, own, column)
    return rectified_mean(field) if kind == RECTIFIED else field


@subroutine
def hidden_means(side: Any, sheet: Any, rows: Any, first: int, last: int, means: Any) -> None:
    """Set means[first:last] to the means of rows[first:last] of a hidden layer, which is one block."""
    kind, width = side.blocks[0, 0], sheet.states.width
    for target in range(first, last):
        for column in range(0, width, LANES):
            field = load(sheet.inputs, (rows[target], column)) + load(side.bias, column)
            store(means, (target, column), _mean(kind, field, side.own, column))
        store(means, (target, width), fill(0.0))


@subroutine
def packed_means(side: Any, inputs: Any, count: int, means: Any) -> None:
    """Of any layer, into a flat array without gaps between rows. It overwrites `inputs`."""
    width = side.blocks[-1, 2]
    for row in range(count):
        for column in range(0, width, LANES):
            store(inputs, (row, column), load(inputs, (row, column)) + load(side.bias, column))
    for row in range(count):
        for block in range(len(side.blocks)):
            kind, start, stop = side.blocks[block, 0], side.blocks[block, 1], side.blocks[block, 2]
            if kind == CATEGORICAL:
                _normalise(side.edges, inputs, means, row, row * width)
                continue
            for column in range(start, stop, LANES):
                store(means, row * width + column, _mean(kind, load(inputs, (row, column)), side.own, column))


@inline
def log_partition(kind: int, field: Any, own: Any, column: int) -> Any:
    """Of hidden units."""
    if kind == GAUSSIAN:
        return field * field * 0.5 + _LOG_ROOT_TWO_PI
    if kind == RECTIFIED:
        return rectified_log_partition(field)
    if kind == DOUBLE_RECTIFIED:
        return double_log_partition(field, own, column)
    return softplus(2.0 * field) - field if kind == SPIN else softplus(field)


@subroutine
def draw_rival(visible: Any, hidden: Any, v: Any, h: Any, row: int, rival: int, key: Any) -> None:
    """Make row `rival` a copy of `row` whose label, the last variable, is drawn given the rest."""
    first, last, kind = visible.edges[-2], visible.edges[-1], hidden.blocks[0, 0]
    own = chosen = first
    for label in range(first, last):
        if v.states.values[row, label]:
            own = label
    best = -np.inf
    for label in range(first, last):
        total = fill(0.0)
        for column in range(0, h.states.width, LANES):
            field = load(h.inputs, (row, column)) + load(hidden.bias, column)
            field += load(visible.weights, (label, column)) - load(visible.weights, (own, column))
            total += log_partition(kind, field, hidden.own, column)
        score = sum_lanes(total) + visible.bias[label] - math.log(-math.log(scalar_uniform(subkey(key, label))))
        if score > best:
            best, chosen = score, label
    for column in range(0, v.states.width, LANES):
        store(v.states.values, (rival, column), load(v.states.values, (row, column)))
    v.states.values[rival, own] = 0
    v.states.values[rival, chosen] = 1
    for column in range(0, h.states.width, LANES):
        moved = load(visible.weights, (chosen, column)) - load(visible.weights, (own, column))
        store(h.inputs, (rival, column), load(h.inputs, (row, column)) + moved)
