"""The command line. Each command has a thin module, which imports the library only when it runs."""

import importlib
import sys
import warnings

import typer

import boltzkit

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
    no_args_is_help=True,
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
    """Run a command and exit. A user's mistake ends in one line and status 1."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(arguments, prog_name="boltzkit")
        except (ValueError, OSError, ImportError, MemoryError) as error:
            sys.exit(f"Error: {_in_words(error)}")


def _in_words(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return " ".join(str(error).split()) or "There is not enough memory."
