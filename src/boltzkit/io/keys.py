"""Chooses among the arrays, sheets or subfolders of a file."""

import re
from collections.abc import Callable, Collection
from typing import Any

from boltzkit.io.errors import Refusal, listed

Loaders = dict[str, Callable[[], Any]]


def choose_key(names: Collection[str], key: str | None, prefer: str | None, noun: str) -> str:
    """The one asked for, the only one, or the preferred split."""
    if not names:
        raise Refusal(f"It has no {noun} of data.")
    if key is not None:
        if key in names or (key := key.lstrip("/")) in names:
            return key
        raise Refusal(f"It has no {noun} {key!r}. It has {listed(names, 20)}.")
    if len(names) == 1:
        return next(iter(names))
    if prefer in names:
        return str(prefer)
    split = re.compile(rf"(x_?)?{re.escape(prefer or '')}(ing)?([_/]?(x|data|images))?", re.IGNORECASE)
    if prefer and len(found := list(filter(split.fullmatch, names))) == 1:
        return found[0]
    raise Refusal(f"It has several {noun}s: {listed(names, 20)}. Choose one with the key option.")


def require_no_key(key: str | None) -> None:
    if key is not None:
        raise Refusal(f"It holds only one set of data, so there is no {key!r} to choose. Leave the key out.")
