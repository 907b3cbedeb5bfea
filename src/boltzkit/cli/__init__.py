"""The command line. Each command has a thin module, which imports the library only when it runs."""

import atexit
import gc
import importlib
import io
import signal
import sys
import warnings
from typing import Any

import typer

import boltzkit
from boltzkit.cli.common import say
from boltzkit.compute.progress import terminate

_UsageError: Any = typer.BadParameter.__base__  # Typer does not export it
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_COMMANDS = (
    "train",
    "evaluate",
    "sample",
    "impute",
    "transform",
    "report",
    "info",
    "export",
    "nmf",
    "separate",
    "phase",
    "demo",
)

app = typer.Typer(
    help="Restricted Boltzmann machines, NMF and phase retrieval.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name in _COMMANDS:
    app.command(_name)(importlib.import_module(f"boltzkit.cli.{_name}").run)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"boltzkit {boltzkit.__version__}")
        raise typer.Exit


@app.callback()
def _root(version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version.")) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. A user's mistake ends in one line, with status 2 for usage and otherwise 1."""
    if arguments is None:  # the process is ours, and scanning the libraries' objects takes a fifth of a short one
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        signal.signal(signal.SIGTERM, terminate)
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label must not fail on a terminal that lacks its letters
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            status = app(arguments, prog_name="boltzkit", standalone_mode=False) or 0
        except _UsageError as error:
            say(f"Error: {error.format_message()} See `{error.ctx.command_path if error.ctx else 'boltzkit'} --help`.")
            status = 2
        except (ValueError, OSError, ImportError, MemoryError) as error:
            say(f"Error: {_in_words(error)}")
            status = 1
    sys.exit(status)


def _in_words(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return " ".join(str(error).split()) or "There is not enough memory."
