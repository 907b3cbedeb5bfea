"""The options and the output that all commands share."""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Force = Annotated[bool, Option("--force", help="Overwrite files that exist.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Threads = Annotated[int | None, Option(min=1, help="Threads to use; every core by default.")]
DeviceName = Annotated[str, Option("--device", help="cpu, or cuda with the gpu extra.")]
Key = Annotated[str | None, Option(help="The array or sheet to read, where the file has several.")]


def require_free(path: Path, force: bool) -> None:
    """Refuse an output file before the work, not after it."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a file's name.")
    if path.exists() and not force:
        raise FileExistsError(f"{path} exists. Pass --force to overwrite it.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    target = Path(os.path.realpath(path))
    try:  # only trying shows a read-only disk, or a name too long for the draft that writers fill first
        tempfile.NamedTemporaryFile(prefix=".draft-_", suffix=target.name, dir=target.parent).close()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}.") from None


def require_outputs(folder: Path, names: Sequence[str], inputs: Sequence[Path], force: bool) -> list[Path]:
    """The paths of a folder's new files, checked before the work. The folder is made only after it."""
    if not (nearest := next(path for path in (folder, *folder.parents) if path.exists())).is_dir():
        raise NotADirectoryError(f"{nearest} is a file. Give a folder's name.")
    paths = [folder / name for name in names]
    for path in filter(Path.exists, paths):
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise FileExistsError(f"{path} is an input, and would be overwritten. Choose another folder.")
        require_free(path, force)
    return paths


def say(words: str) -> None:
    """Progress goes to standard error."""
    print(words, file=sys.stderr)


def finish(as_json: bool, facts: dict[str, Any], *lines: str) -> None:
    """Print a command's result on standard output, as data or in words."""
    print(json.dumps(_plain(facts), allow_nan=False) if as_json else "\n".join(lines))


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not abs(value) < float("inf"):
        return None
    return str(value) if isinstance(value, Path) else value
