"""The model file: one safetensors file with a format version, a description in JSON and a checksum."""

import contextlib
import hashlib
import json
import math
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

FORMAT_VERSION = 2
_DESCRIPTION = "description"
Migration = Callable[[str, dict[str, Any]], dict[str, Any]]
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
    """`content` is JSON data, with NumPy arrays anywhere inside. Each becomes a tensor, named after its place."""
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any, place: str) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, dict):
            return {key: plain(item, f"{place}{key}.") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [item if type(item) is str else plain(item, f"{place}{at}.") for at, item in enumerate(value)]
        if isinstance(value, np.ndarray):
            name = place[:-1] if place[:-1] not in arrays and place[:-1] != _DESCRIPTION else f"{place}{len(arrays)}"
            # safetensors writes an array's memory as it lies, whatever its strides.
            arrays[name] = np.array(value, value.dtype.newbyteorder("="), order="C")
            return {"__array__": name}
        if value is not None and not isinstance(value, str | int | float):
            raise TypeError(f"A model file cannot hold {value!r}.")
        return {"__float__": str(value)} if isinstance(value, float) and not math.isfinite(value) else value

    # The header, where safetensors keeps metadata, is limited to 100 MB.
    description = json.dumps({"kind": kind, "content": plain(content, "")})
    metadata = {"boltzkit_format": str(FORMAT_VERSION), "sha256": _checksum(description, arrays)}
    arrays[_DESCRIPTION] = np.frombuffer(description.encode(), np.uint8)
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, metadata))


def read(path: PathLike, migrate: Migration = lambda kind, content: content) -> tuple[str, dict[str, Any]]:
    """Return the kind of model and its content. That of a format 1 file goes through `migrate`."""
    Path(path).open("rb").close()  # for Python's own errors about missing files and folders
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = _checked_version(path, metadata.get("boltzkit_format", ""))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, TypeError) as error:
        raise ModelFileError(f"{path} is truncated, damaged or not a boltzkit model ({error}).") from None
    description = (
        metadata.get(_DESCRIPTION, "")
        if version == 1
        else bytes(arrays.pop(_DESCRIPTION, b"")).decode(errors="replace")
    )
    if _checksum(description, arrays) != metadata.get("sha256"):
        raise ModelFileError(f"{path} is damaged or was altered: its checksum does not match.")

    def revived(item: dict[str, Any]) -> Any:
        if "__array__" in item:
            return arrays[item["__array__"]]
        return float(item["__float__"]) if "__float__" in item else item

    with interpreting(path):
        found = json.loads(description, object_hook=revived)
        kind, content = str(found["kind"]), found["content"]
        return kind, migrate(kind, content) if version == 1 else content


@contextlib.contextmanager
def interpreting(path: PathLike) -> Iterator[None]:
    """Turn the failures of a description that makes no sense into one error."""
    try:
        yield
    except ModelFileError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} does not describe a valid model ({error!r}).") from None


def _checked_version(path: PathLike, version: str) -> int:
    if not version.isdecimal():
        raise ModelFileError(f"{path} is a safetensors file, but not a boltzkit model.")
    if int(version) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade boltzkit."
        )
    if int(version) < 1:
        raise ModelFileError(f"{path} is damaged or was altered: there is no format {version}.")
    return int(version)


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
