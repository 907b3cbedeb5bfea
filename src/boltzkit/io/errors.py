"""How readers say what is wrong with a file."""

import contextlib
import errno
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any


class FileError(ValueError):
    """A file is damaged, ambiguous or past a limit, or cannot hold what was to be written."""


class Refusal(ValueError):
    """A fault in a file, in words for its owner. `naming` adds the file's name."""


@contextlib.contextmanager
def naming(path: object) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise FileError(f"{path}: {refusal}") from None


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Libraries raise almost anything on a damaged file, so turn it all into one refusal."""
    try:
        yield
    except Refusal, FileError, ImportError, MemoryError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL is a seek to nowhere
            raise
        raise Refusal(f"It is truncated, damaged or not {kind} ({str(error)[:200] or type(error).__name__}).") from None


def quoted(item: Any) -> str:
    text = repr(item)
    return text if len(text) <= 60 else f"{text[:56]}...{text[-1]}"


def listed(items: Collection[Any], most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, islice(items, most))) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
