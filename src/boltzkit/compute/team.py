"""Lets threads inside one kernel share out the tasks of successive phases.

A thread waits only for tasks that another has begun, never for a thread. So a helper that starts
late or loses its core costs little, and one thread alone can do everything.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from boltzkit.compute.jit import inline

_LINE = 8  # counters a cache line apart
_SPINS_BEFORE_YIELDING = 20_000

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("boltzkit_yield", ctypes.cast(_yield, ctypes.c_void_p).value)


def new_board(most_tasks: int) -> np.ndarray:
    """Counters for one kernel call: the tasks finished, then the last phase that claimed each task."""
    return np.zeros((most_tasks + 1) * _LINE, np.int64)


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(_: Any, board: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, _element(context, builder, signature, args), args[2], "acq_rel")

        return types.int64(board, types.intp, types.int64), emit

    return update


_fetch_add, _fetch_max = _atomic("add"), _atomic("max")


@intrinsic
def _read(_: Any, board: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, args), "acquire", 8)

    return types.int64(board, types.intp), emit


@intrinsic
def _yield_core(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "boltzkit_yield"), [])

    return types.void(), emit


@inline
def claim(board: Any, task: int, phase: int) -> bool:
    """Whether the caller is the first to ask for this task in this phase. Phases count from 1."""
    slot = (task + 1) * _LINE
    return bool(_read(board, slot) < phase and _fetch_max(board, slot, phase) < phase)


@inline
def end_phase(board: Any, finished: int, total: int) -> None:
    """Report the caller's finished tasks, then wait until `total` are finished since the start."""
    if finished:
        _fetch_add(board, 0, finished)
    spins = 0
    while _read(board, 0) < total:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            _yield_core()
