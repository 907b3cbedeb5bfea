"""The arguments that name a model and its data, and the options that say how to read the data."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from boltzkit.cli.common import Key

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model's file, as `train` writes it.")]
DataPath = Annotated[
    Path, Argument(metavar="DATA", help="A table, an array, an alignment, a VCF or a folder of images.")
]
SkipUnseen = Annotated[bool, Option("--skip-unseen", help="Count labels that training did not see as missing.")]


class Reading(NamedTuple):
    """As `boltzkit.io.read` takes them."""

    key: Key = None
    header: Annotated[bool | None, Option(help="Whether the first row names the columns; detected by default.")] = None
    separator: Annotated[str | None, Option(help="One character, tab or space; detected by default.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, . or , ; detected by default.")] = None
    encoding: Annotated[str | None, Option(help="Of text, such as cp1250; detected by default.")] = None
    order: Annotated[
        str | None, Option(help="Of the pixels in flattened images: C, row by row, or F, as MATLAB flattens them.")
    ] = None
    image_shape: str | None = None
    """No option of its own: `train` has one, and the other commands take the model's shape."""


_OPTIONS = {name: each for name, each in inspect.signature(Reading).parameters.items() if name != "image_shape"}


def reads_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Show the command's `reading` parameter to Typer as one option for each field of `Reading`."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        given = {name: options.pop(name) for name in _OPTIONS}
        command(reading=Reading(**given, image_shape=options.get("image_shape")), **options)

    own = [each for name, each in inspect.signature(command).parameters.items() if name != "reading"]
    run.__signature__ = inspect.Signature([*own, *_OPTIONS.values()])  # type: ignore[attr-defined]
    return run
