"""Decorators that compile kernels with Numba and cache them safely."""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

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
    function.__qualname__ += "_" + _digest_of_sources(function.__module__.split(".")[1])
    try:
        return numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """For users' arrays: Numba would compile a kernel again for one that differs in this flag."""
    view = array.view()
    view.flags.writeable = False
    return view


@functools.cache
def _digest_of_sources(subpackage: str) -> str:
    paths = [path for folder in ("compute", subpackage) for path in (_PACKAGE / folder).rglob("*.py")]
    sources = sorted(path.read_bytes() for path in paths)
    compiled = (source for source in sources if b"compute.jit import" in source or b"numba" in source)
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:12]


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
