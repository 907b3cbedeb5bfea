"""The model file: one safetensors file whose metadata holds a format version, a description and a checksum."""

import contextlib
import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

FORMAT_VERSION = 1
PathLike = str | os.PathLike[str]


class ModelFileError(ValueError):
    """A file is not a whole boltzkit model that this release can read."""


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a draft beside `path`, with the same suffixes, that takes its place only once complete."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    draft = target.with_name(f".draft-{secrets.token_hex(4)}-{target.name}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """`content` is JSON data, with NumPy arrays anywhere inside."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A model file cannot hold {value!r}.")
        # safetensors writes an array's memory as it lies, whatever its strides.
        arrays[name := str(len(arrays))] = np.array(value, value.dtype.newbyteorder("="), order="C")
        return {"__array__": name}

    description = json.dumps({"kind": kind, "content": content}, default=set_aside)
    metadata = {
        "boltzkit_format": str(FORMAT_VERSION),
        "description": description,
        "sha256": _checksum(description, arrays),
    }
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, metadata))


def read(path: PathLike) -> tuple[str, dict[str, Any]]:
    """Return the kind of model and its content."""
    Path(path).open("rb").close()  # for Python's own errors about missing files and folders
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata.get("boltzkit_format", ""))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, TypeError) as error:
        raise ModelFileError(f"{path} is truncated, damaged or not a boltzkit model ({error}).") from None
    description = metadata.get("description", "")
    if _checksum(description, arrays) != metadata.get("sha256"):
        raise ModelFileError(f"{path} is damaged or was altered: its checksum does not match.")
    with interpreting(path):
        found = json.loads(
            description, object_hook=lambda item: arrays[item["__array__"]] if "__array__" in item else item
        )
        return str(found["kind"]), found["content"]


@contextlib.contextmanager
def interpreting(path: PathLike) -> Iterator[None]:
    """Turn the failures of a description that makes no sense into one error."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} does not describe a valid model ({error!r}).") from None


def _check_version(path: PathLike, version: str) -> None:
    if not version.isdecimal():
        raise ModelFileError(f"{path} is a safetensors file, but not a boltzkit model.")
    if int(version) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade boltzkit."
        )
    if int(version) < 1:
        raise ModelFileError(f"{path} is damaged or was altered: there is no format {version}.")


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
