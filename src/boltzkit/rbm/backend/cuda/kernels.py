"""The Triton kernels. Matrices of float16 are padded with zeros to whole tiles, so that they need no masks."""

import triton
import triton.language as tl

from boltzkit.rbm.backend import update

_SQUARE_GAIN, _ADAM_EPSILON = tl.constexpr(1 - update.SQUARE_DECAY), tl.constexpr(update.ADAM_EPSILON)
LARGEST_HALF = tl.constexpr(65504.0)
NO_BASE, SHARED_BASE, OWN_BASE = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)


@triton.jit
def _places(n_tiles: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """This program's rows, its tile of columns, and those columns. The grid has one axis, since only that is long."""
    tile = tl.program_id(0) % n_tiles
    rows = (tl.program_id(0) // n_tiles).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    return rows, tile, tile * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit
def _product(
    left: tl.tensor, right: tl.tensor, rest: tl.tensor, strides: tl.tuple, depth: tl.tensor,
    rows: tl.tensor, columns: tl.tensor, DEPTH: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """A tile of left @ (right + rest), summed in float32. `rest` may be None."""
    inner = tl.arange(0, DEPTH)
    left += rows[:, None] * strides[0] + inner[None, :] * strides[1]
    at = inner[:, None] * strides[2] + columns[None, :] * strides[3]
    total = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
    for _ in range(0, depth, DEPTH):
        states = tl.load(left)
        total = tl.dot(states, tl.load(right + at), total)
        right += DEPTH * strides[2]
        if rest is not None:
            total = tl.dot(states, tl.load(rest + at), total)
            rest += DEPTH * strides[2]
        left += DEPTH * strides[1]
    return total


@triton.jit(do_not_specialize=["n_tiles", "width"])
def multiply(
    left: tl.tensor, right: tl.tensor, rest: tl.tensor, strides: tl.tuple, depth: tl.tensor, n_tiles: tl.tensor,
    result: tl.tensor, stride: tl.tensor, width: tl.tensor, bias: tl.tensor, scale: tl.tensor,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    rows, _, columns = _places(n_tiles, ROWS, COLUMNS)
    total = _product(left, right, rest, strides, depth, rows, columns, DEPTH) * scale
    if bias is not None:
        total += tl.load(bias + columns, columns < width, 0.0)[None, :]
    tl.store(result + rows[:, None] * stride + columns[None, :], total)


@triton.jit
def _subkey(key: tl.tensor, number: tl.tensor) -> tl.tensor:
    """As `vector_math.subkey`."""
    z = key.to(tl.uint64) + (number + 1).to(tl.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


@triton.jit
def _uniform(keys: tl.tensor, columns: tl.tensor) -> tl.tensor:
    """As `vector_math.uniform`, with a key for each row. Triton's own generator would cost more than the product."""
    x = (columns.to(tl.uint32) * 0x9E3779B9)[None, :] + keys.to(tl.uint32)[:, None]
    x = (x ^ (x >> 16)) * 0x7FEB352D + (keys >> 32).to(tl.uint32)[:, None]
    x = (x ^ (x >> 15)) * 0x846CA68B
    return (((x ^ (x >> 16)) >> 8) | 1).to(tl.float32) * 2.0**-24


@triton.jit(do_not_specialize=["n_tiles", "width", "n_rows", "number", "step"])
def draw_bits(
    left: tl.tensor, right: tl.tensor, rest: tl.tensor, strides: tl.tuple, depth: tl.tensor, n_tiles: tl.tensor,
    states: tl.tensor, stride: tl.tensor, width: tl.tensor, n_rows: tl.tensor, bias: tl.tensor,
    key: tl.tensor, clock: tl.tensor, number: tl.tensor, streams: tl.tensor,
    base: tl.tensor, betas: tl.tensor, place: tl.tensor, step: tl.tensor, ladder: tl.tensor,
    known: tl.tensor, advantages: tl.tensor,
    LOW: tl.constexpr, BASE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """`Sweeper.draw` for units that are LOW or 1. Each tile of columns notes its own part of the advantages."""
    rows, tile, columns = _places(n_tiles, ROWS, COLUMNS)
    field = _product(left, right, rest, strides, depth, rows, columns, DEPTH)
    is_unit, at = columns < width, rows[:, None] * stride + columns[None, :]
    chains = tl.minimum(rows, n_rows - 1)  # the padding repeats the last chain
    cells = chains[:, None] * width + columns[None, :]
    field += tl.load(bias + columns, is_unit, 0.0)[None, :]
    own = field
    if BASE != NO_BASE:
        if BASE == SHARED_BASE:
            floor = tl.load(base + columns, is_unit, 0.0)[None, :]
        else:
            floor = tl.load(base + cells, is_unit[None, :], 0.0)
        own = field - floor
        field = floor + (tl.load(betas + tl.load(place) + step) * tl.load(ladder + chains))[:, None] * own
    keys = _subkey(_subkey(tl.load(key), 2 * tl.load(clock) + number), tl.load(streams + chains))
    odds_against = tl.exp(tl.minimum((LOW - 1) * field, 40.0))
    drawn = tl.where(_uniform(keys, columns) * (1 + odds_against) < 1, 1.0, LOW)
    drawn = tl.where(is_unit[None, :], drawn, 0.0)
    if known is not None:
        drawn = tl.where(tl.load(known + cells, is_unit[None, :], 0) != 0, tl.load(states + at).to(tl.float32), drawn)
    tl.store(states + at, drawn.to(tl.float16))
    if advantages is not None:
        tl.store(advantages + rows * n_tiles + tile, tl.sum(drawn * own, 1), rows < n_rows)


@triton.jit
def _change(gradient: tl.tensor, memory: tl.tuple, at: tl.tensor, inside: tl.tensor, rates: tl.tensor) -> tl.tensor:
    """As `ArrayUpdater._change`. `memory` is the velocity and the square, and `rates` as `Rates`."""
    direction = gradient
    if memory[0] is not None:
        direction = tl.load(rates + 2) * tl.load(memory[0] + at, inside, 0.0) + gradient
        tl.store(memory[0] + at, direction, inside)
    if memory[1] is not None:
        square = tl.load(memory[1] + at, inside, 0.0)
        square += _SQUARE_GAIN * (gradient * gradient - square)
        tl.store(memory[1] + at, square, inside)
        direction = direction / (tl.sqrt(square) + _ADAM_EPSILON)
    return tl.where(inside, tl.load(rates) * direction, 0.0)


@triton.jit(do_not_specialize=["n_tiles", "n_visible"])
def step_weights(
    weights: tl.tensor, velocity: tl.tensor, square: tl.tensor, n_visible: tl.tensor, n_hidden: tl.tensor,
    n_tiles: tl.tensor, gradient: tl.tensor, gradient_stride: tl.tensor, halves: tl.tensor, half_stride: tl.tensor,
    of_biases: tl.tuple, offsets: tl.tuple, shifts: tl.tuple, rates: tl.tensor, decay: tl.tensor,
    l1: tl.tensor, l1_stride: tl.tensor, mask: tl.tensor,
    CENTRED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """One pass over the weights. Each tile notes what its step takes from either bias."""
    rows, tile, columns = _places(n_tiles, ROWS, COLUMNS)
    is_row, is_column = rows < n_visible, columns < n_hidden
    inside, at = is_row[:, None] & is_column[None, :], rows[:, None] * n_hidden + columns[None, :]
    weight = tl.load(weights + at, inside, 0.0)
    slope = tl.load(gradient + rows[:, None] * gradient_stride + columns[None, :], inside, 0.0)
    visible_offset = tl.load(offsets[0] + rows, is_row, 0.0)[:, None] * CENTRED
    hidden_offset = tl.load(offsets[1] + columns, is_column, 0.0)[None, :] * CENTRED
    slope -= visible_offset * tl.load(of_biases[1] + columns, is_column, 0.0)[None, :]
    slope -= tl.load(of_biases[0] + rows, is_row, 0.0)[:, None] * hidden_offset
    signs = tl.where(weight > 0, 1.0, tl.where(weight < 0, -1.0, 0.0))
    slope -= decay * weight + tl.load(l1 + columns * l1_stride, is_column, 0.0)[None, :] * signs
    change = _change(slope, (velocity, square), at, inside, rates)
    if mask is not None:
        change *= tl.load(mask + at, inside, 0.0)
    weight += change
    tl.store(weights + at, weight, inside)
    if halves is not None:
        half = tl.clamp(weight, -LARGEST_HALF, LARGEST_HALF).to(tl.float16)
        tl.store(halves + rows[:, None] * half_stride + columns[None, :], half)
    tl.store(shifts[0] + tile * n_visible + rows, tl.sum(change * hidden_offset, 1), is_row)
    tl.store(
        shifts[1] + (tl.program_id(0) // n_tiles) * n_hidden + columns, tl.sum(change * visible_offset, 0), is_column
    )


@triton.jit(do_not_specialize=["size", "n_shifts"])
def step_bias(
    bias: tl.tensor, velocity: tl.tensor, square: tl.tensor, size: tl.tensor, gradient: tl.tensor,
    shifts: tl.tensor, n_shifts: tl.tensor, rates: tl.tensor, UNITS: tl.constexpr, SHIFTS: tl.constexpr,
) -> None:  # fmt: skip
    units = tl.program_id(0) * UNITS + tl.arange(0, UNITS)
    inside, taken = units < size, tl.zeros((SHIFTS, UNITS), tl.float32)
    for first in range(0, n_shifts, SHIFTS):
        numbers = (first + tl.arange(0, SHIFTS))[:, None]
        taken += tl.load(shifts + numbers * size + units[None, :], (numbers < n_shifts) & inside[None, :], 0.0)
    change = _change(tl.load(gradient + units, inside, 0.0), (velocity, square), units, inside, rates)
    tl.store(bias + units, tl.load(bias + units, inside) + (change - tl.sum(taken, 0)), inside)
