"""Figures that the commands save."""

import contextlib
from collections.abc import Iterator

from matplotlib.figure import Figure

from boltzkit.storage import PathLike, replacing


@contextlib.contextmanager
def drawing(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    """A figure of this size in inches, which replaces the file once it is complete."""
    yield (figure := Figure((width, height), layout="constrained"))
    with replacing(path) as draft:
        figure.savefig(draft)
