"""Products of discrete states and weights, on a GPU's float16 matrix units.

Such states are exact in float16. Training rounds the weights to it. All else adds the product with what that
rounding lost, which restores 22 of float32's 24 bits.
"""

import contextlib
import functools
from typing import Any, NamedTuple

import torch
import triton

from boltzkit.compute.arrays import Array
from boltzkit.compute.product import round_up
from boltzkit.rbm.backend.cuda import kernels

PADDING = 128
_MOST_STAGES = 4


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int


_TILES = Tile(128, 256, 64, 8), Tile(128, 128, 64, 8), Tile(64, 128, 64, 4), Tile(64, 64, 128, 4), Tile(64, 32, 128, 4)


class Halves(NamedTuple):
    """A padded matrix in float16, with what its rounding lost, if that is kept."""

    rounded: Array
    rest: Array = None

    @classmethod
    def of(cls, matrix: Array) -> Halves:
        rounded, rest = padded(matrix.shape, matrix), padded(matrix.shape, matrix)
        corner(rounded, matrix)[...] = matrix
        corner(rest, matrix)[...] = matrix - corner(rounded, matrix)
        return cls(rounded, rest)

    @property
    def T(self) -> Halves:
        return Halves._make(part if part is None else part.T for part in self)


def padded(shape: tuple[int, ...], beside: Array) -> Array:
    return beside.new_zeros([round_up(size, PADDING) for size in shape], dtype=torch.float16)


def corner(room: Array, matrix: Array) -> Array:
    return room[: matrix.shape[0], : matrix.shape[1]]


def launch(kernel: Any, n_programs: int, first: Array, *arguments: Any, **options: Any) -> None:
    """Triton uses the calling thread's current GPU, wherever the arrays are."""
    with torch.cuda.device(first.device) if first.is_cuda else contextlib.nullcontext():
        kernel[n_programs,](first, *arguments, enable_fp_fusion=True, **options)


@functools.cache
def _capacity(device: Any) -> tuple[int, int]:
    """The multiprocessors, and the bytes of shared memory that a program may have."""
    if device.type != "cuda":  # Triton's interpreter
        return 1, 2**16
    found = torch.cuda.get_device_properties(device)
    return found.multi_processor_count, found.shared_memory_per_block_optin


class Product:
    """left @ right, of which `shape` gives the rows, the depth and the width that are not padding."""

    def __init__(self, left: Array, right: Halves, shape: tuple[int, ...]) -> None:
        (self.n_rows, depth, self.width), (processors, memory) = shape, _capacity(left.device)
        for tile in _TILES:  # the largest that keeps most of the GPU busy
            self.n_tiles = triton.cdiv(self.width, tile.columns)
            self.n_programs = triton.cdiv(self.n_rows, tile.rows) * self.n_tiles
            stages = memory // (2 * tile.depth * (tile.rows + tile.columns * (1 if right.rest is None else 2)))
            if self.n_programs >= 0.8 * processors and stages >= 3 and right.rounded.shape[1] % tile.columns == 0:
                break
        self.left, self.stride = left, right.rounded.shape[1]
        strides = (*left.stride(), *right.rounded.stride())
        self.operands = left, *right, strides, round_up(depth, tile.depth), self.n_tiles
        self.options = {"ROWS": tile.rows, "COLUMNS": tile.columns, "DEPTH": tile.depth, "num_warps": tile.warps}
        self.options["num_stages"] = min(stages, _MOST_STAGES)

    def launch(self, kernel: Any, *arguments: Any) -> None:
        launch(kernel, self.n_programs, *self.operands, *arguments, **self.options)

    def result(self, bias: Array = None, scale: float = 1.0) -> Array:
        """In float32."""
        room = self.left.new_empty((round_up(self.n_rows, PADDING), self.stride), dtype=torch.float32)
        self.launch(kernels.multiply, room, self.stride, self.width, bias, scale)
        return room[: self.n_rows, : self.width]
