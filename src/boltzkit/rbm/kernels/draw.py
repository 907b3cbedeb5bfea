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
from boltzkit.rbm.kernels.layout import BERNOULLI, CATEGORICAL, GAUSSIAN, RECTIFIED, SPIN
from boltzkit.rbm.kernels.rectified import rectified_draw, rectified_log_partition, rectified_mean


@inline
def _choose_labels(edges: Any, scores: Any, row: int) -> None:
    """Replace each variable's scores by a one at the largest, and zeros elsewhere."""
    chosen = -1
    for variable in range(len(edges) - 1):
        start, stop = edges[variable], edges[variable + 1]
        best = fill(-np.inf)
        for column in range(start, stop, LANES):
            best = maximum(best, where(lane_numbers() < stop - column, load(scores, (row, column)), -np.inf))
        peak, label = max_lane(best), start
        for column in range(start, stop, LANES):
            found = mask_bits(load(scores, (row, column)) == peak)
            if found:
                label = column + lowest_one(found)
                break
        # The choice is parked one variable late: a store just before an overlapping load stalls it.
        if variable:
            scores[row, chosen] = np.inf
        chosen = label
    scores[row, chosen] = np.inf
    for column in range(edges[0], edges[-1], LANES):
        store(scores, (row, column), where(load(scores, (row, column)) == np.inf, 1.0, 0.0))


@inline
def draw(side: Any, sheet: Any, row: int, beta: float, key: Any) -> None:
    """Sample a row's incoming state from its inputs."""
    drawn, base_row = sheet.states.incoming, min(row, len(sheet.base) - 1)
    for block in range(len(side.blocks)):
        kind, start, stop = side.blocks[block, 0], side.blocks[block, 1], side.blocks[block, 2]
        for column in range(start, stop, LANES):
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
            else:
                state = field - log(0.0 - log(uniform(key, column)))
            store(drawn, (row, column), state)
        store(drawn, (row, stop), fill(0.0))
        if kind == CATEGORICAL:
            _choose_labels(side.edges, drawn, row)
    if len(sheet.known):
        for column in range(0, sheet.states.width, LANES):
            at = (row, column)
            store(drawn, at, where(load(sheet.known, at) != 0.0, load(sheet.states.values, at), load(drawn, at)))


@subroutine
def hidden_means(side: Any, sheet: Any, rows: Any, first: int, last: int, means: Any) -> None:
    """Set means[first:last] to the means of rows[first:last] of a hidden layer, which is one block."""
    kind, width = side.blocks[0, 0], sheet.states.width
    for target in range(first, last):
        for column in range(0, width, LANES):
            mean = load(sheet.inputs, (rows[target], column)) + load(side.bias, column)
            if kind == BERNOULLI:
                mean = sigmoid(mean)
            elif kind == SPIN:
                mean = 2.0 * sigmoid(2.0 * mean) - 1.0
            elif kind == RECTIFIED:
                mean = rectified_mean(mean)
            store(means, (target, column), mean)
        store(means, (target, width), fill(0.0))


@inline
def _log_partition(kind: int, field: Any) -> Any:
    """Of hidden units, up to a constant."""
    if kind == GAUSSIAN:
        return field * field * 0.5
    if kind == RECTIFIED:
        return rectified_log_partition(field)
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
            total += _log_partition(kind, field)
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
