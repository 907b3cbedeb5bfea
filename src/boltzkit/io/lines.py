"""Line numbers, for messages about damaged text."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any

from boltzkit.io.errors import Refusal


def line_at(text: Any, offset: int) -> int:
    """The line, counted from 1, of a place in a string or in bytes."""
    return int(text.count("\n" if isinstance(text, str) else b"\n", 0, offset)) + 1


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers. Unlike `splitlines`, it holds one at a time."""
    for number, match in enumerate(re.finditer(r"^.*", text, re.MULTILINE), 1):
        if line := match[0].strip():
            yield number, line


def damaged_line(number: int, kind: str, reason: object) -> Refusal:
    reason = " ".join(str(reason).split())[:200].rstrip(".")
    return Refusal(f"Line {number:,} is damaged or not {kind}{f' ({reason})' if reason else ''}.")


@contextlib.contextmanager
def parsing_lines(stream: io.StringIO | io.BytesIO, kind: str) -> Iterator[None]:
    """As `errors.parsing`, for a library that reads the stream by lines: it names the last that was read."""
    try:
        yield
    except Refusal, MemoryError:
        raise
    except Exception as error:
        raise damaged_line(line_at(stream.getvalue(), max(stream.tell() - 1, 0)), kind, error) from None
