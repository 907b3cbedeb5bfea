"""Reads a folder of images."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from boltzkit.io import limits
from boltzkit.io.data import Data, Like
from boltzkit.io.errors import Refusal, counted, naming, parsing
from boltzkit.io.formats import format_of
from boltzkit.io.keys import choose_key

_PILLOW_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP"]  # not EPS, which Pillow would have run


def read_images(folder: Path, key: str | None, prefer: str | None, like: Like | None) -> Data:
    subfolders = sorted(path.name for path in folder.iterdir() if path.is_dir() and _is_shown(path.name))
    if key is not None or {"train", "training", "test", "testing"} & set(map(str.lower, subfolders)):
        key = choose_key(subfolders, key, prefer, "subfolder")
        folder = folder / key
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    files = [path for path in files if all(map(_is_shown, path.parts))]
    names = sorted((path.as_posix() for path in files if format_of(path) in ("png", "picture")), key=_natural_order)
    if not names:
        raise Refusal("It is a folder without images. Give a file, or a folder of PNG, JPEG or similar images.")
    stack = _stack(folder, names)
    wants_colour = like is not None and len(like) == 3 * stack.shape[1] * stack.shape[2]
    if wants_colour and stack.ndim == 3:
        stack = np.repeat(stack[..., None], 3, axis=3)
    elif not wants_colour and stack.ndim == 4 and all((image == image[..., :1]).all() for image in stack):
        stack = stack[..., 0]
    notes = [f"skipped {counted(len(files) - len(names), 'other file')}"] * (len(files) > len(names))
    return Data(np.ascontiguousarray(stack).reshape(len(stack), -1), "images", key, stack.shape[1:], names, notes=notes)


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _natural_order(name: str) -> tuple[list[Any], str]:
    """2.png before 10.png."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))], name


def _stack(folder: Path, names: list[str]) -> np.ndarray:
    images: list[np.ndarray] = []
    for name in names:
        with naming(folder / name), parsing("an image"):
            image = _pixels(folder / name, len(names))
        first = images[0] if images else image
        if image.shape[:2] != first.shape[:2]:
            sizes = [f"{pixels.shape[1]} x {pixels.shape[0]}" for pixels in (first, image)]
            raise Refusal(f"Images must have one size, but {names[0]} is {sizes[0]} and {name} is {sizes[1]}.")
        if image.itemsize != first.itemsize:
            raise Refusal(f"Images must have one bit depth, but {names[0]} and {name} differ.")
        images.append(image)
    if all(image.dtype == bool for image in images):
        return np.stack(images).astype(np.uint8)
    images = [image * np.uint8(255) if image.dtype == bool else image for image in images]
    if any(image.ndim == 3 for image in images):
        images = [np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3)) for image in images]
    return np.stack(images)


def _pixels(path: Path, n_images: int) -> np.ndarray:
    from PIL import Image, ImageOps

    with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_PILLOW_FORMATS) as file:
        limits.check_columns(file.width * file.height)
        limits.check_array((n_images, file.height, file.width), 2 * len(file.getbands()))
        if file.format != "MPO" and getattr(file, "n_frames", 1) > 1:  # MPO is a photograph with a preview
            raise Refusal("It has several frames. Save each as a file.")
        image = ImageOps.exif_transpose(file)
        if image.has_transparency_data and not image.mode.startswith("I"):
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return np.asarray(image if image.mode[0] in "1IF" or image.mode == "L" else image.convert("RGB"))
