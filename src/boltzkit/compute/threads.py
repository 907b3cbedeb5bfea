"""Ordinary threads for kernels that release the GIL.

Numba's own parallel regions crawl when another process takes a core, and do not survive a fork or
concurrent callers.
"""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from boltzkit.compute.checks import JOBS

_MOST_THREADS = 256


@functools.cache
def _usable_cores() -> int:
    return int(joblib.cpu_count())


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="boltzkit")


def count_threads(n_jobs: int | None) -> int:
    """Read `n_jobs`: None and -1 mean every usable core, -2 all but one."""
    JOBS.require("n_jobs", n_jobs)
    if n_jobs is None or n_jobs < 0:
        return max(1, _usable_cores() + 1 + (n_jobs or -1))
    return min(n_jobs, _MOST_THREADS)


def run_team(work: Callable[[int], object], size: int) -> None:
    """Call `work(member)` on up to `size` threads. Member 0, the caller, must be able to do it all."""
    helpers = [_pool().submit(work, member) for member in range(1, size)]
    try:
        work(0)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def for_each_slice(work: Callable[[slice], object], total: int, length: int, threads: int) -> None:
    """Cover range(total) with slices of `length`, each given to `work` on whichever thread is free."""
    if 0 < total <= length:
        work(slice(0, total))
        return
    starts = list(range(0, total, length))[::-1]

    def take_slices(_: int) -> None:
        try:
            while True:
                try:
                    start = starts.pop()
                except IndexError:
                    return
                work(slice(start, min(start + length, total)))
        finally:
            starts.clear()  # an error or Ctrl-C stops the other threads too

    run_team(take_slices, min(threads, len(starts)))


class _SerialBlas:
    """Counts its users, because the BLAS thread limit belongs to the whole process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limits: list[int] = []

    @functools.cached_property
    def libraries(self) -> list[Any]:
        """Set one by one: the controller's own `limit` takes longer than a small call's work."""
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limits = [library.get_num_threads() for library in self.libraries]
                for library in self.libraries:
                    library.set_num_threads(1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                for library, limit in zip(self.libraries, self.limits, strict=True):
                    library.set_num_threads(limit)


_blas = _SerialBlas()


def serial_blas() -> _SerialBlas:
    """Keep BLAS on the calling thread: its pool would spin beside ours, and change the rounding."""
    return _blas


def _forget_parents_threads() -> None:
    _pool.cache_clear()
    _blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_threads)
