"""What a long computation shows while it runs, and how it lets itself be stopped."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[float, str], None]]:
    """Give `report(share_done, words)`, which draws on standard error."""
    if not shown:
        yield lambda share, words: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, words: bar.update(task, completed=min(share, 1), description=words)


@contextlib.contextmanager
def deferred_interrupt(agree: Callable[[bool], bool] = bool) -> Iterator[Callable[[], None]]:
    """Hold Ctrl-C and SIGTERM back until the given function is called, where state is whole.

    It then raises KeyboardInterrupt, as a second Ctrl-C does at once. SIGTERM goes on to its former handler when
    the block has ended. `agree` lets several processes stop at the same place.
    """
    received: list[int] = []

    def on_signal(number: int, _: object) -> None:
        received.append(number)
        if received.count(signal.SIGINT) > 1:
            raise KeyboardInterrupt

    def allow() -> None:
        if agree(bool(received)):
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = signal.default_int_handler, signal.SIG_DFL, terminate  # a program's own handlers stay
    former = {number: signal.signal(number, on_signal) for number in numbers if signal.getsignal(number) in usual}
    try:
        yield allow
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
        if signal.SIGTERM in received:
            signal.raise_signal(signal.SIGTERM)
    allow()


def terminate(number: int, _: object) -> None:
    """A signal's handler that lets the program clean up, and then ends it with the status that shells give."""
    signal.signal(number, signal.SIG_IGN)  # a launcher may pass on the signal that its scheduler sent to all
    raise SystemExit(128 + number)
