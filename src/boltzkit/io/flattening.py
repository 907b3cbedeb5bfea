"""Arrays of any shape as rows."""

import math
from dataclasses import dataclass

import numpy as np

from boltzkit.io import limits
from boltzkit.io.errors import Refusal


@dataclass(frozen=True)
class Flattening:
    """How an array of some shape becomes rows."""

    shape: tuple[int, int]
    image_shape: tuple[int, ...] | None
    channels_first: bool

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> Flattening:
        if not shape or 0 in shape:
            raise Refusal(f"Its array has no rows of data: the shape is {shape}.")
        limits.check_columns(width := math.prod(shape[1:]))
        image = shape[1:]
        channels_first = len(image) == 3 and image[0] in (1, 3) and image[2] not in (1, 3)
        image = (*image[1:], image[0]) if channels_first else image
        image = image[:2] if image[2:] == (1,) else image
        is_image = len(image) == 2 or image[2:] == (3,)
        return cls((shape[0], width), image if is_image else None, channels_first)

    def channels_last(self, values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values, 1, -1) if self.channels_first else values

    def apply(self, values: np.ndarray) -> np.ndarray:
        values = self.channels_last(values)
        return np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(len(values), self.shape[1])
