"""Decorators that compile kernels with Numba and cache them safely."""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

# Full fastmath would make NaN tests false. Kernels never allocate, so they go without reference
# counts, whose atomic updates would bounce between cores.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True, "_nrt": False}
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parents[1]


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. A call copies every array's header, so give it many rows."""
    return numba.njit(**_INTERNAL)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small function that is merged into each kernel that calls it."""
    return numba.njit(forceinline=True, **_INTERNAL)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point that releases the GIL, and cache it where a folder is writable."""
    # Numba names cache files after the function and watches only that function's own file.
    function.__qualname__ += "_" + _digest_of_sources(function.__module__)
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        compiled._cache = _MendingCache(function)
    return compiled


class _MendingCache(FunctionCache):
    """Numba's own would fail on a damaged file in every run, and on a full disk."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def read_only(array: np.ndarray) -> np.ndarray:
    """For users' arrays: Numba would compile a kernel again for one that differs in this flag."""
    view = array.view()
    view.flags.writeable = False
    return view


@functools.cache
def _digest_of_sources(module: str) -> str:
    """Of a module and all of ours that it imports, at any depth: their constants are compiled in too."""
    sources, waiting = dict[str, str](), [module]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name], imported = _source_of(name)
            waiting += imported
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]


@functools.cache
def _source_of(module: str) -> tuple[str, list[str]]:
    """A digest of its file, and the names that it imports which may be modules."""
    place = _PACKAGE.joinpath(*module.split(".")[1:])
    files = [path for path in (place.with_suffix(".py"), place / "__init__.py") if path.is_file()]
    text = files[0].read_text("utf-8") if files else ""
    names = []
    for parent, children in re.findall(r"^from (boltzkit[\w.]*) import (\([^)]*|.*)", text, re.MULTILINE):
        names += [parent, *(f"{parent}.{child}" for child in re.findall(r"\b[a-z]\w*", children))]
    return hashlib.sha256(text.encode()).hexdigest(), names


class _CompileNotice(event.Listener):
    """Explains the pause of a first run. Numba sends no event for a kernel read from the cache."""

    shown = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.shown and module.startswith("boltzkit."):
            self.shown = True
            print("boltzkit: compiling kernels for this processor (once; under 30 s)", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
