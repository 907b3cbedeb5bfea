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
    """Hold Ctrl-C back until the given function is called, where state is whole. A second one acts at once.

    `agree` lets several processes stop at the same place.
    """
    pressed = []

    def on_signal(*_: object) -> None:
        pressed.append(True)
        if len(pressed) > 1:
            raise KeyboardInterrupt

    def allow() -> None:
        if agree(bool(pressed)):
            raise KeyboardInterrupt

    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if is_ours:
        signal.signal(signal.SIGINT, on_signal)
    try:
        yield allow
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    allow()
